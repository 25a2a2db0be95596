//! One GPU's log, as a few figures.

use super::Telemetry;
use super::columns::{CLOCK, ENERGY, Figure, LIMIT, MEMORY_UTILISATION, POWER, TEMPERATURE, UTILISATION};
use super::columns::{is_known, powers_w, watts};
use crate::warning::{CapWarning, left_out};
use picojoule_stats::{mean, quantile};
use picojoule_tabular::{ClockReader, Heading, Quantity, Row, Sheet, SheetError, is_blank};
use picojoule_types::Warnings;
use std::collections::BTreeSet;
use std::path::Path;

const BUSY_PERCENT: f64 = 10.0;
const FEW_ROWS: usize = 10;
/// The quantile of the power that stands for the work's heavy phases.
const HIGH: f64 = 0.95;
/// Work whose heavy phases draw this many times its mean is not described by means.
const BURSTY: f64 = 1.25;
const MOST_GPUS: usize = 16;
const LEAST_JUMP_C: f64 = 2.0;
const DEVICE_NAMES: [&str; 18] = [
    "gpu_index",
    "gpu_idx",
    "idx",
    "channel",
    "rail",
    "outlet",
    "uuid",
    "gpu_uuid",
    "pci_bus_id",
    "gpu",
    "gpu_id",
    "name",
    "serial",
    "entity",
    "device",
    "device_id",
    "card",
    "sensor",
];
/// What `nvidia-smi stats` calls the figures. Its power comes first.
const STATS_METRICS: [&str; 5] = ["pwrDraw", "gpuUtil", "memUtil", "temp", "procClk"];

fn kinds(sheet: &Sheet, column: usize) -> usize {
    sheet.labels(column).into_iter().filter(|cell| !is_blank(cell)).collect::<BTreeSet<_>>().len()
}

/// Whether it counts from 0 again and again, or holds a UUID or a bus id that changes.
fn tells_gpus_apart(sheet: &Sheet, column: usize) -> bool {
    let count = kinds(sheet, column);
    let is_index = sheet.texts(column).enumerate().all(|(row, cell)| cell.parse() == Ok(row % count.max(1)));
    let is_id = sheet.texts(column).all(|cell| cell.starts_with("GPU-") || cell.starts_with("00000000:"));
    (2..sheet.rows.len()).contains(&count) && (is_index || is_id)
}

/// Whether it jumps from row to row by more than a chip can warm, and is back a round later.
fn has_temperatures_by_turns(sheet: &Sheet) -> bool {
    let Some(Ok((degrees_c, _))) = TEMPERATURE.find(sheet).map(|column| sheet.numbers(column)) else { return false };
    let usual_step_c =
        |rows: usize| mean(degrees_c.windows(rows + 1).map(|run| (run[rows] - run[0]).abs()).filter(|it| !it.is_nan()));
    let Some(step_c) = usual_step_c(1).filter(|step_c| *step_c >= LEAST_JUMP_C) else { return false };
    (2..=MOST_GPUS.min(degrees_c.len() / 3)).filter_map(usual_step_c).any(|round_c| round_c < step_c / 3.0)
}

fn has_several_gpus(sheet: &Sheet) -> bool {
    if has_temperatures_by_turns(sheet) {
        return true;
    }
    if !sheet.has_names {
        return (0..sheet.headings.len()).any(|column| tells_gpus_apart(sheet, column));
    }
    let kinds = |name: &str| sheet.column(name).map_or(0, |column| kinds(sheet, column));
    // An index that never repeats counts rows.
    DEVICE_NAMES.iter().any(|name| kinds(name) > 1) || (2..sheet.rows.len()).contains(&kinds("index"))
}

/// `nvidia-smi stats` has a row of GPU, metric, time and value for each figure. This makes a row of each reading of
/// power, with the latest of the others.
fn stats_by_power(sheet: &Sheet) -> Sheet {
    let mut latest = STATS_METRICS.map(|_| String::new());
    let mut rows = Vec::new();
    for Row { line, cells } in &sheet.rows {
        let Some(metric) = STATS_METRICS.iter().position(|name| *name == cells[1]) else { continue };
        latest[metric] = cells[3].clone();
        if metric == 0 {
            rows.push(Row { line: *line, cells: latest.iter().chain([&cells[0]]).cloned().collect() });
        }
    }
    sheet.rearranged(STATS_METRICS.iter().chain(&["gpu"]).map(|name| Heading::new(name)).collect(), rows)
}

/// In `--format=csv,noheader`, the one column whose cells say W and change is the power.
fn name_the_power(sheet: &mut Sheet) -> Result<(), SheetError> {
    let is_watts = |column: &usize| sheet.unit(*column).is_some_and(|unit| unit.quantity == Quantity::Power);
    let mut columns: Vec<usize> = (0..sheet.headings.len()).filter(is_watts).collect();
    if columns.len() > 1 {
        columns.retain(|&column| kinds(sheet, column) > 1);
    }
    let [power] = columns[..] else {
        return Err(sheet.fault("it has no header, and its units do not show which column is the power"));
    };
    sheet.headings[power] = Heading::new("power");
    Ok(())
}

fn open(path: &Path) -> Result<Sheet, SheetError> {
    let mut sheet = Sheet::read_log(path, &is_known)?;
    if !sheet.has_names && sheet.headings.len() == 4 && sheet.texts(1).any(|metric| metric == STATS_METRICS[0]) {
        sheet = stats_by_power(&sheet);
    } else if !sheet.has_names {
        name_the_power(&mut sheet)?;
    }
    if has_several_gpus(&sheet) {
        return Err(sheet.fault("it has rows of several GPUs; log one, with `nvidia-smi -i`"));
    }
    Ok(sheet)
}

/// Each row's time, from dates or from numbers with a unit.
fn times_s(sheet: &Sheet) -> Result<Vec<Option<f64>>, SheetError> {
    let column = sheet.headings.iter().position(|heading| heading.stem.contains("time"));
    let column = column.ok_or_else(|| sheet.lacks("`power_draw`, and no time to go with its energy"))?;
    if !sheet.is_numeric(column) {
        let mut clock = ClockReader::default();
        return Ok(sheet.texts(column).map(|cell| clock.read(cell)).collect());
    }
    if sheet.unit(column).is_none() {
        return Err(sheet.fault(format!("its column `{}` has no unit; call it time_s or time_ms", sheet.name(column))));
    }
    (0..sheet.rows.len()).map(|row| sheet.amount(row, column, Quantity::Time, 1.0)).collect()
}

/// The rise of an energy counter since its last change, in each row in which it has risen.
fn rises_w(sheet: &Sheet, counter: usize) -> Result<Vec<f64>, SheetError> {
    let mut powers_w = vec![f64::NAN; sheet.rows.len()];
    let mut last = None;
    let mut falls = 0;
    for (row, time_s) in times_s(sheet)?.into_iter().enumerate() {
        let Some((time_s, joules)) = time_s.zip(sheet.amount(row, counter, Quantity::Energy, 1.0)?) else { continue };
        match last {
            // A zero may be a reading that failed, after which the counter goes on.
            Some((last_s, last_j)) if joules == last_j || joules == 0.0 || time_s == last_s => continue,
            Some((last_s, last_j)) if joules > last_j => powers_w[row] = (joules - last_j) / (time_s - last_s),
            Some(_) => falls += 1,
            None => {}
        }
        last = Some((time_s, joules));
    }
    if 10 * falls > powers_w.iter().filter(|watts| !watts.is_nan()).count() + 10 {
        return Err(
            sheet.fault(format!("its column `{}` often falls, so it is no counter of energy", sheet.name(counter)))
        );
    }
    Ok(powers_w)
}

fn logged_powers_w(sheet: &Sheet, warnings: &mut Warnings) -> Result<Vec<f64>, SheetError> {
    let powers_w = match (powers_w(sheet, warnings)?, ENERGY.find(sheet)) {
        (Some(powers_w), _) => powers_w,
        (None, Some(counter)) => return rises_w(sheet, counter),
        (None, None) => watts(sheet, POWER.require(sheet)?, warnings)?,
    };
    let blanks = powers_w.iter().filter(|watts| watts.is_nan()).count();
    if blanks > 0 {
        warnings.add(CapWarning::RowsWithoutPower(blanks));
    }
    Ok(powers_w)
}

fn optional(
    sheet: &Sheet,
    figure: &Figure,
    name: &'static str,
    warnings: &mut Warnings,
) -> Result<Vec<f64>, SheetError> {
    let Some(column) = figure.find(sheet) else {
        warnings.add(CapWarning::LogLacksColumn(name));
        return Ok(vec![f64::NAN; sheet.rows.len()]);
    };
    Ok(sheet.numbers(column)?.0)
}

/// The means over the rows in which the GPU was busy under the log's highest limit.
pub fn read_telemetry(path: &Path, limit_w: Option<f64>, warnings: &mut Warnings) -> Result<Telemetry, SheetError> {
    let sheet = open(path)?;
    warnings.add_all(left_out(&sheet));
    let powers_w = logged_powers_w(&sheet, warnings)?;
    let limits_w = LIMIT.find(&sheet).map(|column| watts(&sheet, column, warnings)).transpose()?.unwrap_or_default();
    let highest_w = limits_w.iter().copied().reduce(f64::max);
    let busy = optional(&sheet, &UTILISATION, "utilisation", warnings)?;
    let memory = optional(&sheet, &MEMORY_UTILISATION, "memory utilisation", warnings)?;
    let temperatures_c = optional(&sheet, &TEMPERATURE, "temperature", warnings)?;
    let clocks_mhz = optional(&sheet, &CLOCK, "clock", warnings)?;

    let is_busy = |row: &usize| busy[*row].is_nan() || busy[*row] >= BUSY_PERCENT;
    let is_measured = |row: &usize| limits_w.get(*row).copied() == highest_w && !powers_w[*row].is_nan();
    let rows: Vec<usize> = (0..powers_w.len()).filter(is_busy).filter(is_measured).collect();
    let high_w = quantile(rows.iter().map(|&row| powers_w[row]), HIGH);
    let high_w = high_w.ok_or_else(|| sheet.fault("the GPU is busy in none of its rows"))?;
    if rows.len() < FEW_ROWS {
        warnings.add(CapWarning::FewBusyRows(rows.len()));
    }
    let peak_w = powers_w.iter().copied().fold(0.0, f64::max).ceil();
    if limit_w.or(highest_w).is_none() {
        warnings.add(CapWarning::PeakForLimit(peak_w));
    }
    let mean_of =
        |values: &[f64]| mean(rows.iter().map(|&row| values[row]).filter(|it| !it.is_nan())).unwrap_or(f64::NAN);
    let power_w = mean_of(&powers_w);
    if high_w > BURSTY * power_w {
        warnings.add(CapWarning::BurstyWork { high_w, mean_w: power_w });
    }
    Ok(Telemetry {
        limit_w: limit_w.or(highest_w).unwrap_or(peak_w),
        power_w,
        high_w,
        utilisation_percent: mean_of(&busy),
        memory_utilisation_percent: mean_of(&memory),
        temperature_c: mean_of(&temperatures_c),
        clock_mhz: mean_of(&clocks_mhz),
    })
}
