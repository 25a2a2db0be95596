//! A table of energies.

use crate::output::{Output, banner, columns};
use crate::remedy::Exit;
use picojoule_lab::tables::Outcome;
use picojoule_report::{CARD_HEADINGS, card_cells};
use picojoule_stats::median;
use picojoule_types::{Estimate, Exception, LevelCost, MergedCard, Row, Sensor, Status, Table, TableVerdict, figure};
use std::collections::BTreeSet;

/// A longer table is summed up by family.
const MOST_ROWS_LISTED: usize = 64;
/// A load and a store.
const MOST_LEVEL_ROWS_NAMED: usize = 2;
const MOST_EXCEPTIONS_NAMED: usize = 4;

fn blank_or(value: Option<f64>) -> String {
    value.map(|value| figure(Some(value))).unwrap_or_default()
}

pub fn value(estimate: Option<Estimate>) -> String {
    figure(estimate.map(|estimate| estimate.value))
}

fn row_cells(row: &Row) -> [String; 7] {
    let interval = row.ci_low_pj.map(|_| format!("{} to {}", figure(row.ci_low_pj), figure(row.ci_high_pj)));
    let shares = [("data", row.data_share), ("lanes", row.lane_share)];
    let shares =
        shares.into_iter().filter_map(|(name, share)| Some(format!("{} % by {name}", (100.0 * share?).round() as i64)));
    let spread =
        row.spread_pj.zip(row.cards).map(|(pj, cards)| format!("spread {} over {cards} cards", figure(Some(pj))));
    let notes = match (&row.alias_of, &row.reason) {
        (Some(measured), _) => format!("alias of {measured}"),
        (_, Some(reason)) => format!("{}: {reason}", row.status),
        _ => row.flags.iter().map(ToString::to_string).chain(shares).chain(spread).collect::<Vec<_>>().join(", "),
    };
    let [per_byte, throughput, latency] =
        [row.energy_pj_per_byte, row.throughput_cycles, row.latency_cycles].map(blank_or);
    [row.id.clone(), figure(row.energy_pj), interval.unwrap_or_default(), per_byte, throughput, latency, notes]
}

fn family_cells(family: &str, table: &Table) -> [String; 6] {
    let rows = table.rows.iter().filter(|row| row.family == family);
    let energies = rows.clone().filter_map(Row::energy);
    let values_pj = energies.clone().map(|energy| energy.value);
    let range = values_pj.clone().reduce(f64::min).zip(values_pj.clone().reduce(f64::max));
    let widths = energies.map(|energy| energy.half_width() / energy.value).filter(|share| share.is_finite());
    let is_in_doubt = |row: &&Row| row.status == Status::Rejected || row.flags.iter().any(|flag| flag.casts_doubt());
    [
        family.to_owned(),
        values_pj.clone().count().to_string(),
        figure(median(values_pj)),
        range.map(|(low, high)| format!("{} to {}", figure(Some(low)), figure(Some(high)))).unwrap_or_default(),
        median(widths).map(|share| format!("±{:.1} %", 100.0 * share)).unwrap_or_default(),
        rows.filter(is_in_doubt).count().to_string(),
    ]
}

fn row_lines(table: &Table) -> Vec<String> {
    if table.rows.len() <= MOST_ROWS_LISTED {
        let mut lines = Vec::new();
        if table.imported.is_none() {
            lines.push("Pace is an SM's cycles per warp instruction, companions included; latency is in cycles".into());
        }
        lines.push(String::new());
        let headings = ["id", ">pJ", ">95 % interval", ">pJ/byte", ">pace", ">latency", "notes"];
        lines.extend(columns(headings, table.rows.iter().map(row_cells)));
        return lines;
    }
    let measured = table.rows.iter().filter(|row| matches!(row.status, Status::Ok | Status::Rejected));
    let families: BTreeSet<&str> = measured.map(|row| row.family.as_str()).collect();
    let mut lines = vec![format!(
        "table.csv and the report list {} rows, with those that are free or unsupported\n",
        table.rows.len()
    )];
    let headings = ["family", ">costs", ">median pJ", ">range", ">median interval", ">in doubt"];
    lines.extend(columns(headings, families.into_iter().map(|family| family_cells(family, table))));
    lines
}

fn exception_line(Exception { cause, remedy, rows }: &Exception) -> String {
    let named = rows[..rows.len().min(MOST_EXCEPTIONS_NAMED)].join(", ");
    let more = if rows.len() > MOST_EXCEPTIONS_NAMED { ", ..." } else { "" };
    format!("  {} {cause}: {named}{more}\n    {remedy}", rows.len())
}

fn verdict_lines(verdict: &TableVerdict) -> Vec<String> {
    let mut lines = vec![verdict.text.clone()];
    lines.extend(verdict.except.iter().map(exception_line));
    lines.push(String::new());
    lines
}

fn card_lines(cards: &[MergedCard]) -> Vec<String> {
    if cards.is_empty() {
        return Vec::new();
    }
    let in_mean = cards.iter().filter(|card| card.in_mean).count();
    let mut lines = vec![format!("The mean is of {in_mean} of {} cards.", cards.len())];
    for card in cards.iter().filter(|card| !card.in_mean) {
        lines.push(format!("  {} is left out: {}.", card.runs.join(", "), card.reasons.join("; ")));
    }
    lines.push(String::new());
    lines.extend(columns(CARD_HEADINGS, cards.iter().map(card_cells)));
    lines.push(String::new());
    lines
}

fn level_cells(cost: &LevelCost) -> [String; 6] {
    let confirmed = cost.confirmed.map_or("", |confirmed| if confirmed { "yes" } else { "NO" });
    [
        cost.level.to_string(),
        value(cost.load_pj_per_byte),
        value(cost.store_pj_per_byte),
        figure(Some(cost.bytes_per_s / 1e9).filter(|rate| *rate > 0.0)),
        confirmed.into(),
        cost.rows.iter().take(MOST_LEVEL_ROWS_NAMED).cloned().collect::<Vec<_>>().join(", "),
    ]
}

fn quality(table: &Table) -> impl Iterator<Item = String> {
    let width = table.median_half_width().map(|share| format!("The median interval is ±{:.1} %.", 100.0 * share));
    let time = table.time.map(|time| {
        let share = 100.0 * time.measuring_s / time.device_s;
        format!("It took {:.1} min of device time, {share:.0} % of it in plateaus.", time.device_s / 60.0)
    });
    let additivity = table.additivity.as_ref().map(|test| {
        format!(
            "The rows predict {} mixed kernels with an additivity error of {:.1} %.",
            test.mixes.len(),
            test.error_percent
        )
    });
    let fit = table.imported.as_ref().map(picojoule_report::describe_fit);
    [width, time, additivity, fit].into_iter().flatten()
}

/// A table without any cost earns the status `if_empty`, and a spoiled one the answer no.
pub fn table(outcome: &Outcome, if_empty: Exit) -> Output {
    let table = &outcome.table;
    let whole = |value: Option<f64>| value.map_or("unknown".into(), |value| format!("{value:.0}"));
    let sensor =
        if table.sensor == Sensor::Unstated { "sensor not stated".into() } else { format!("by {}", table.sensor) };
    let mut lines = vec![format!("{}: {}, {}", banner(table.origin), table.gpu, sensor)];
    lines.extend(table.verdict.iter().flat_map(verdict_lines));
    lines.extend(card_lines(&table.cards));
    lines.push(format!(
        "Marginal energy per thread and instruction, at {} MHz and {} °C",
        whole(table.clock_mhz),
        whole(table.temperature_c)
    ));
    if let Some(imported) = &table.imported {
        lines.push(format!("Source: {}. Operands: {}", imported.source, table.operands()));
    }
    lines.extend(row_lines(table));
    if !table.levels.is_empty() {
        lines.push(String::new());
        lines.extend(columns(
            ["level", ">load pJ/byte", ">store pJ/byte", ">GB/s", "confirmed", "from the rows"],
            table.levels.iter().map(level_cells),
        ));
    }
    let board = &table.board;
    lines.push(format!(
        "\nFloor {} W, activity {} W per SM, leakage {} W/°C. Visits at rest scatter by {} W; {} of {} {} were used.",
        value(board.floor_w),
        value(board.activity_w_per_sm),
        value(board.fast_leakage_w_per_c),
        figure(Some(board.visit_scatter_w)),
        board.plateaus_used,
        board.plateaus_recorded,
        if table.imported.is_some() { "lines" } else { "plateaus" },
    ));
    lines.extend(quality(table));
    lines.push(table.sensor_note.clone());
    lines.extend(table.warnings.iter().map(|warning| format!("Warning: {warning}")));
    lines.push(format!("The {} table and its report.html are in {}", table.origin, outcome.folder.display()));
    let has_cost = table.rows.iter().any(|row| row.energy().is_some());
    let remedy = "table.csv says why each row has none. A sweep goes on with --resume, and with a larger --budget.";
    Output::new(lines, outcome)
        .require(has_cost, if_empty, "no row has a cost", remedy)
        .answer_is_no(table.why_spoiled().is_some())
}
