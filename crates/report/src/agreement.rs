//! The page that sets NVML against a meter.

use crate::chart::{LineChart, Picture, Spacing};
use crate::grid::{Cell, Column, Grid, columns};
use crate::page::Facts;
use askama::Template;
use picojoule_types::{Agreement, Alignment, LoadError, Origin, Quantity, ReadingAgreement, Record};

const BLANK: &str = "________________________";
/// In the order of [`ReadingAgreement::quantities`].
const HEADINGS: [&str; 6] = ["Gain", "Offset, W", "Update period, ms", "Window, ms", "Lag, ms", "Rise, ms"];

#[derive(Template)]
#[template(path = "agreement.html")]
struct AgreementPage<'a> {
    title: &'static str,
    is_simulated: bool,
    agreement: &'a Agreement,
    record: Facts,
    loads: Grid,
    readings: Grid,
    notes: Vec<String>,
    traces: Option<Picture>,
    pairs: Option<Picture>,
    residuals: Option<Picture>,
    window_fits: Option<Picture>,
    unknowns: Vec<String>,
    sources: &'a [String],
}

fn with_decimals(value: f64, decimals: usize) -> String {
    let scale = 10_f64.powi(decimals as i32);
    // Adding zero turns -0 into 0.
    let rounded = (value * scale).round() / scale + 0.0;
    format!("{rounded:.decimals$}")
}

/// A quantity's value and its interval, to the digits that suit its JSON `name`. `None` if it is unknown.
pub fn describe_quantity(name: &str, quantity: &Quantity) -> Option<(String, String)> {
    let estimate = quantity.as_ref().ok()?;
    let decimals = match name {
        "gain" => 3,
        "offset_w" | "update_period_ms" => 1,
        _ => 0,
    };
    let interval = format!("{} to {}", with_decimals(estimate.low, decimals), with_decimals(estimate.high, decimals));
    Some((with_decimals(estimate.value, decimals), interval))
}

/// How two logs were brought onto one clock, and what that leaves in doubt, in three sentences.
pub fn describe_alignment(alignment: &Alignment) -> String {
    let clocks = match (alignment.clock_difference_s, alignment.time_zone_hours) {
        (Some(seconds), Some(0.0)) => format!("The logs' clocks agree to {seconds:+.3} s."),
        (Some(seconds), Some(hours)) => format!(
            "NVML's clock is {hours:+} h from the meter's, a time zone, and {:+.3} s more.",
            seconds - hours * 3600.0
        ),
        (Some(seconds), None) => format!(
            "NVML's clock is {seconds:+.3} s from the meter's, which is no time zone, so the logs were lined up by shape."
        ),
        _ => format!(
            "The logs were lined up by shape: the meter's starts at {:+.3} s of NVML's.",
            alignment.meter_starts_after_s
        ),
    };
    let caveat = match alignment.time_zone_hours {
        Some(_) => "Any lag includes the error between the clocks.",
        None => "Two runs of one program would match in shape as well, so make sure that these are of one run.",
    };
    let drift = match alignment.drift_percent {
        0.0 => "No drift was needed".into(),
        percent => format!("The meter's clock drifts by {percent:+.3} %"),
    };
    format!("{clocks} {drift}; they overlap for {:.1} s. {caveat}", alignment.overlap_s)
}

/// The quantities that one reason keeps from being known.
#[derive(PartialEq)]
struct Unknown<'a> {
    reason: &'a str,
    quantities: Vec<&'static str>,
}

fn unknowns_of(reading: &ReadingAgreement) -> Vec<Unknown<'_>> {
    let mut unknowns: Vec<Unknown> = Vec::new();
    for (heading, (_, quantity)) in HEADINGS.into_iter().zip(reading.quantities()) {
        let Err(reason) = quantity else { continue };
        let name = heading.split_once(',').map_or(heading, |(name, _unit)| name);
        match unknowns.iter_mut().find(|unknown| unknown.reason == reason) {
            Some(unknown) => unknown.quantities.push(name),
            None => unknowns.push(Unknown { reason, quantities: vec![name] }),
        }
    }
    unknowns
}

/// A sentence for each reason why quantities are unknown, which names the readings unless it holds for all.
pub fn describe_unknowns(readings: &[ReadingAgreement]) -> Vec<String> {
    let mut shared: Vec<(Unknown, Vec<&str>)> = Vec::new();
    for reading in readings {
        for unknown in unknowns_of(reading) {
            match shared.iter_mut().find(|(other, _)| *other == unknown) {
                Some((_, names)) => names.push(&reading.name),
                None => shared.push((unknown, vec![&reading.name])),
            }
        }
    }
    let mut sentences = Vec::new();
    for (Unknown { reason, quantities }, names) in shared {
        let whose = if names.len() == readings.len() { String::new() } else { format!(" of {}", names.join(", ")) };
        sentences.push(format!("Could not find the {}{whose}: {reason}.", quantities.join(" and the ").to_lowercase()));
    }
    sentences
}

fn quantity_cell(name: &str, quantity: &Quantity) -> Cell {
    match describe_quantity(name, quantity) {
        Some((value, interval)) => Cell { note: Some(interval), ..value.into() },
        None => Cell { is_faint: true, ..String::from("unknown").into() },
    }
}

fn reading_grid(readings: &[ReadingAgreement]) -> Grid {
    let mut grid = Grid::new(columns("Reading", &HEADINGS));
    grid.columns.push(Column::text("Verdict"));
    for reading in readings {
        let mut cells: Vec<Cell> = vec![reading.name.clone().into()];
        cells.extend(reading.quantities().map(|(name, quantity)| quantity_cell(name, quantity)));
        cells.push(reading.verdict.to_string().into());
        grid.add(cells);
    }
    grid
}

/// What is not known gets a line to be filled in by hand.
fn record_facts(record: &Record, gpu_uuid: Option<&str>) -> Facts {
    let or_blank = |value: Option<&str>| value.unwrap_or(BLANK).to_owned();
    let mut facts = Facts::default();
    facts.add("Date", record.date.replacen('T', " ", 1).replace('Z', " UTC"));
    facts.add("Operator", or_blank(record.operator.as_deref()));
    facts.add("Host", or_blank(record.host.as_deref()));
    let card: Vec<&str> = record.card.as_deref().into_iter().chain(gpu_uuid).collect();
    facts.add("Card", if card.is_empty() { BLANK.into() } else { card.join(", ") });
    facts.add("Card's serial", or_blank(record.card_serial.as_deref()));
    facts.add("Driver", or_blank(record.driver.as_deref()));
    for meter in &record.meters {
        facts.add("Meter", &meter.name);
        facts.add("Meter's serial", or_blank(meter.serial.as_deref()));
        facts.add("Its calibration is due", or_blank(meter.calibration_due.as_deref()));
    }
    facts.add("Software", format!("picojoule {}", record.picojoule_version));
    facts
}

fn load_grid(loads: &[LoadError]) -> Grid {
    let headings = ["Meter, W", "NVML, W", "Error, W", "Error, %", "Values"];
    let mut grid = Grid::new(columns("Load", &headings));
    for (load, number) in loads.iter().zip(1..) {
        let figures = [load.meter_w, load.nvml_w, load.error_w, 100.0 * load.error_w / load.meter_w];
        let mut cells: Vec<Cell> = vec![format!("{number}").into()];
        cells.extend(figures.map(|value| with_decimals(value, 1).into()));
        cells.push(load.values.to_string().into());
        grid.add(cells);
    }
    grid
}

/// An HTML page that prints as a record on one sheet of A4, with four charts after it. `sources` name the card and rig, or the logs.
pub fn agreement_page(
    agreement: &Agreement,
    record: &Record,
    gpu_uuid: Option<&str>,
    origin: Origin,
    sources: &[String],
) -> String {
    let plots = &agreement.plots;
    let names: Vec<&str> = agreement.readings.iter().map(|reading| reading.name.as_str()).collect();
    let traces = LineChart {
        x_title: "seconds",
        y_title: "watts",
        spacing: Spacing::Linear,
        lines: &plots.traces,
        dots: &[],
        coloured: &names,
    };
    let pairs = LineChart {
        x_title: "meter, watts",
        y_title: "NVML, watts",
        lines: &plots.lines,
        dots: &plots.pairs,
        ..traces
    };
    let residuals = LineChart { y_title: "NVML minus its line, watts", lines: &[], dots: &plots.residuals, ..pairs };
    let window_fits = LineChart {
        x_title: "window, milliseconds",
        y_title: "misfit, watts rms",
        spacing: Spacing::Logarithmic,
        lines: &plots.window_fits,
        ..traces
    };
    let mut notes: Vec<String> = agreement.alignment.iter().map(describe_alignment).collect();
    notes.extend(agreement.notes.iter().map(ToString::to_string));
    let page = AgreementPage {
        title: "NVML against a meter",
        is_simulated: origin == Origin::Simulated,
        agreement,
        record: record_facts(record, gpu_uuid),
        loads: load_grid(&agreement.loads),
        readings: reading_grid(&agreement.readings),
        notes,
        traces: traces.picture(),
        pairs: pairs.picture(),
        residuals: residuals.picture(),
        window_fits: window_fits.picture(),
        unknowns: describe_unknowns(&agreement.readings),
        sources,
    };
    page.to_string()
}
