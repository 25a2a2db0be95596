//! Compares what two sweeps found beside the energies: the floor, leakage, and each row's speed.

use super::Judge;
use picojoule_types::{Change, ComparedFigure, Estimate, Flag, Row, Table};

/// NVIDIA's stated accuracy. An offset cancels in a row, but not in the floor of another card or sensor.
const OFFSET_DOUBT_W: f64 = 5.0;
/// Leakage itself grows by up to this share for each degree.
const LEAKAGE_GROWTH_PER_C: f64 = 0.035;
/// Half the 95 % interval of a ratio of cycles. A sweep takes a rate this near the best for the best.
const CYCLES_NOISE: f64 = 0.02;

fn figure(what: &'static str, unit: &'static str, [a, b]: [f64; 2], verdict: Change) -> ComparedFigure {
    ComparedFigure { what, of: None, unit, a, b, verdict, note: None }
}

/// Both are brought to the temperature halfway between theirs.
fn floor(a: &Table, b: &Table, judge: Judge, is_one_card: bool) -> Option<ComparedFigure> {
    let floors_w = [a.board.floor_w?, b.board.floor_w?];
    let warmer_c = b.temperature_c.zip(a.temperature_c).map_or(0.0, |(b_c, a_c)| b_c - a_c);
    let none = Estimate { value: 0.0, low: 0.0, high: 0.0 };
    let [a_leakage, b_leakage] = [a, b].map(|table| table.board.fast_leakage_w_per_c.unwrap_or(none));
    let a_w = floors_w[0].value + a_leakage.value * warmer_c / 2.0;
    let b_w = floors_w[1].value - b_leakage.value * warmer_c / 2.0;
    let offset_w = if is_one_card && a.sensor == b.sensor { 0.0 } else { OFFSET_DOUBT_W };
    let noise_w = floors_w[0].half_width().hypot(floors_w[1].half_width());
    let heat_w = f64::midpoint(a_leakage.half_width(), b_leakage.half_width()) * warmer_c;
    let level_w = Some(f64::midpoint(a_w, b_w)).filter(|_| a_w > 0.0 && b_w > 0.0)?;
    let noise = if floors_w[0] == floors_w[1] { 0.0 } else { noise_w.hypot(heat_w) / level_w };
    let verdict = Judge { shared_doubt: judge.shared_doubt + offset_w / level_w, ..judge }.verdict(b_w / a_w, noise);
    let note = format!("{a_w:.1} and {b_w:.1} W at the same temperature");
    let note = if warmer_c == 0.0 { None } else { Some(note) };
    Some(ComparedFigure { note, ..figure("floor", "W", floors_w.map(|floor| floor.value), verdict) })
}

fn leakage(a: &Table, b: &Table, judge: Judge) -> Option<ComparedFigure> {
    let [a_slope, b_slope] = [a.board.fast_leakage_w_per_c?, b.board.fast_leakage_w_per_c?];
    let level = Some(f64::midpoint(a_slope.value, b_slope.value)).filter(|level| *level > 0.0)?;
    let apart_c = a.temperature_c.zip(b.temperature_c).map_or(0.0, |(a_c, b_c)| (a_c - b_c).abs());
    let judge = Judge { shared_doubt: judge.shared_doubt + LEAKAGE_GROWTH_PER_C * apart_c, ..judge };
    let noise = if a_slope == b_slope { 0.0 } else { a_slope.half_width().hypot(b_slope.half_width()) / level };
    // A slope may be near zero, so the difference stands in for the logarithm.
    let verdict = judge.verdict(((b_slope.value - a_slope.value) / level).exp(), noise);
    Some(figure("leakage", "W/°C", [a_slope.value, b_slope.value], verdict))
}

pub fn of_board(a: &Table, b: &Table, judge: Judge, is_one_card: bool) -> Vec<ComparedFigure> {
    floor(a, b, judge, is_one_card).into_iter().chain(leakage(a, b, judge)).collect()
}

fn cycles(what: &'static str, row: &Row, both: [Option<f64>; 2], judge: Judge) -> Option<ComparedFigure> {
    let [a, b] = both.map(|cycles| cycles.filter(|cycles| *cycles > 0.0));
    let verdict = judge.verdict(b? / a?, CYCLES_NOISE);
    Some(ComparedFigure { of: Some(row.id.clone()), ..figure(what, "cycles", [a?, b?], verdict) })
}

/// Its best rate may not have been seen.
fn was_held_back(row: &Row) -> bool {
    row.flags.iter().any(|flag| matches!(flag, Flag::PowerCapped | Flag::OneRate))
}

pub fn of_rows(a: &Table, b: &Table, judge: Judge) -> Vec<ComparedFigure> {
    let mut found = Vec::new();
    for a_row in a.rows.iter().filter(|row| row.alias_of.is_none()) {
        let Some(b_row) = b.row(&a_row.id) else { continue };
        if let Some(mut throughput) =
            cycles("throughput", a_row, [a_row.throughput_cycles, b_row.throughput_cycles], judge)
        {
            let slower = if throughput.a > throughput.b { a_row } else { b_row };
            if throughput.verdict == Change::Changed && was_held_back(slower) {
                throughput.verdict = Change::CannotTell;
                throughput.note = Some("the slower one did not run at its full rate".into());
            }
            found.push(throughput);
        }
        found.extend(cycles("latency", a_row, [a_row.latency_cycles, b_row.latency_cycles], judge));
    }
    found
}
