//! One launch's predicted time and energy, and where they go.

use crate::page::{cautions, escape, facts, grid, list, page, paragraph};
use picojoule_types::prediction::{Part, Prediction};
use picojoule_types::{Origin, with_prefix};

const MOST_LINES: usize = 100;

/// Names and values, for a page or a terminal.
pub fn prediction_facts(prediction: &Prediction) -> Vec<(&'static str, String)> {
    let Prediction { occupancy, time_s, time_low_s, time_high_s, .. } = prediction;
    let range = |[value, low, high]: [f64; 3], unit| {
        let [value, low, high] = [value, low, high].map(|value| with_prefix(value, unit));
        format!("{value} ({low} to {high})")
    };
    let time = match prediction.time_is_measured {
        true => format!(
            "{}, as measured; the model gives {}",
            with_prefix(*time_s, "s"),
            with_prefix(prediction.modelled_time_s, "s")
        ),
        false => range([*time_s, *time_low_s, *time_high_s], "s"),
    };
    let energy = || {
        let sensor = prediction.sensor_uncertainty_percent.map(|it| format!(", and ±{it:.0} % for the sensor's gain"));
        Some(
            range([prediction.energy_j?, prediction.energy_low_j?, prediction.energy_high_j?], "J")
                + &sensor.unwrap_or_default(),
        )
    };
    let found = [
        ("GPU", Some(format!("{}, by {}", prediction.gpu, prediction.constants))),
        ("Costs", prediction.table_source.as_ref().map(|source| format!("imported from {source}"))),
        ("Time", Some(time)),
        ("Power", prediction.power_w.map(|watts| format!("{watts:.0} W"))),
        ("Energy", energy().or(Some("not known without a table".into()))),
        (
            "Coverage",
            prediction.coverage.map(|share| format!("{:.1} % of executed instructions", (1e3 * share).floor() / 10.0)),
        ),
        ("Bottleneck", Some(prediction.bottleneck.clone())),
        (
            "Occupancy",
            Some(format!(
                "{} block(s) and {} warp(s) an SM, limited by {}; {} registers; {:.2} waves",
                occupancy.blocks_per_sm,
                occupancy.warps_per_sm,
                occupancy.limited_by,
                occupancy.registers,
                occupancy.waves
            )),
        ),
    ];
    found.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn part_cells(part: &Part) -> [String; 4] {
    let energy = part.energy_j.map_or("-".into(), |joules| with_prefix(joules, "J"));
    [part.name.clone(), with_prefix(part.warp_instructions, ""), with_prefix(part.time_s, "s"), energy]
}

/// Each row is a name, a share of the whole, and what to say of it.
fn bars(rows: impl Iterator<Item = (String, f64, String)>) -> String {
    let row = |(name, share, label): (String, f64, String)| {
        let (name, width, label) = (escape(&name), 100.0 * share.clamp(0.0, 1.0), escape(&label));
        format!("<tr><td>{name}</td><td class=\"bar\"><i style=\"width: {width:.1}%\"></i></td><td>{label}</td></tr>\n")
    };
    format!("<table>\n{}</table>\n", rows.map(row).collect::<String>())
}

fn parts(title: &str, name: &str, parts: &[Part]) -> String {
    let rest = parts.len().checked_sub(MOST_LINES).filter(|&rest| rest > 0);
    let rest = rest.map(|rest| paragraph("aside", &format!("{rest} smaller ones are left out. --json has them all.")));
    let rows = parts.iter().take(MOST_LINES).map(part_cells);
    format!(
        "<h2>{title}</h2>\n{}{}",
        grid([name, "Warp instructions", "Time", "Energy"], rows),
        rest.unwrap_or_default()
    )
}

pub fn prediction_page(prediction: &Prediction) -> String {
    let percent = |share: f64| format!("{:.0} %", 100.0 * share);
    let mut body = vec![
        cautions(prediction.origin.unwrap_or(Origin::Hardware), &prediction.warnings),
        paragraph("aside", "A prediction from the PTX. The kernel was not run."),
        facts(prediction_facts(prediction)),
        format!("<h2>Assumptions</h2>\n{}", list(prediction.assumptions.iter().cloned())),
    ];
    if let Some(energy_j) = prediction.energy_j {
        let terms =
            prediction.terms.iter().map(|it| (it.name.into(), it.energy_j / energy_j, with_prefix(it.energy_j, "J")));
        body.push(format!("<h2>Where the energy goes</h2>\n{}", bars(terms)));
    }
    let usage = prediction.utilisation.iter().map(|it| (it.resource.into(), it.share, percent(it.share)));
    let levels = prediction.by_level.iter().map(|it| {
        [
            it.level.to_string(),
            with_prefix(it.bytes, "B"),
            it.energy_j.map_or("-".into(), |joules| with_prefix(joules, "J")),
        ]
    });
    body.extend([
        format!("<h2>How busy each resource is</h2>\n{}", bars(usage)),
        parts("By class", "Class", &prediction.by_class),
        paragraph("aside", "Time is shared out by how long warps issue or wait for each. Energy leaves out the floor."),
        format!("<h2>By level of memory</h2>\n{}", grid(["Level", "Bytes through it", "Energy that it adds"], levels)),
        parts("By loop", "Loop, without those inside it", &prediction.by_loop),
        parts("By line", "Line", &prediction.by_line),
    ]);
    if !prediction.uncovered.is_empty() {
        let rows = prediction.uncovered.iter().map(|it| {
            [it.opcode.clone(), format!("{:.2} %", 100.0 * it.share), it.row.clone().unwrap_or("a guess".into())]
        });
        body.push(format!(
            "<h2>Opcodes without a row</h2>\n{}",
            grid(["Opcode", "Of instructions", "Priced as"], rows)
        ));
    }
    page(&format!("Prediction for {}", prediction.kernel), &body.concat())
}
