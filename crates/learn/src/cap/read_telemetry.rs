//! One GPU's log, as a few figures.

use super::Telemetry;
use super::columns::{CLOCK, LIMIT, MEMORY_UTILISATION, POWER, TEMPERATURE, UTILISATION, find, require, watts};
use crate::stats;
use picojoule_tabular::{SheetError, UserSheet};
use std::{collections::BTreeSet, path::Path};

const BUSY_PERCENT: f64 = 10.0;
/// The quantile of the power that stands for the work's heavy phases.
const HIGH: f64 = 0.95;
/// Work whose heavy phases draw this many times its mean is not described by means.
const BURSTY: f64 = 1.25;

fn has_several_gpus(sheet: &UserSheet) -> bool {
    let kinds = |name: &str| sheet.sheet.column(name).map_or(0, |at| sheet.texts(at).collect::<BTreeSet<_>>().len());
    // An index that never repeats counts rows.
    ["uuid", "pci_bus_id", "gpu", "name", "serial"].iter().any(|name| kinds(name) > 1)
        || (2..sheet.sheet.rows.len()).contains(&kinds("index"))
}

/// The means over the rows in which the GPU was busy under the log's highest limit.
pub fn read_telemetry(path: &Path, limit_w: Option<f64>, notes: &mut Vec<String>) -> Result<Telemetry, SheetError> {
    let sheet = UserSheet::read(path)?;
    if has_several_gpus(&sheet) {
        return Err(sheet.fault("it has rows of several GPUs; log one, with `nvidia-smi -i`"));
    }
    let limit = find(&sheet, &LIMIT);
    let powers_w = watts(&sheet, require(&sheet, &POWER)?, notes)?;
    let limits_w = limit.map(|at| watts(&sheet, at, notes)).transpose()?.unwrap_or_default();
    let highest_w = limits_w.iter().copied().reduce(f64::max);
    let mut read = |starts: &[&str], name: &str| {
        let column = find(&sheet, starts);
        notes.extend(column.is_none().then(|| format!("The log has no {name}.")));
        column.map_or(Ok(vec![f64::NAN; powers_w.len()]), |at| Ok::<_, SheetError>(sheet.numbers(at)?.0))
    };
    let [busy, memory] = [read(&UTILISATION, "utilisation")?, read(&MEMORY_UTILISATION, "memory utilisation")?];
    let [temperatures_c, clocks_mhz] = [read(&TEMPERATURE, "temperature")?, read(&CLOCK, "clock")?];
    let counts = |&row: &usize| {
        (busy[row].is_nan() || busy[row] >= BUSY_PERCENT)
            && limits_w.get(row).copied() == highest_w
            && !powers_w[row].is_nan()
    };
    let rows: Vec<usize> = (0..powers_w.len()).filter(counts).collect();
    if rows.is_empty() {
        return Err(sheet.fault("the GPU is busy in none of its rows"));
    }
    notes.extend((rows.len() < 10).then(|| format!("The GPU is busy in only {} of the log's rows.", rows.len())));
    let mean = |values: &[f64]| {
        let known: Vec<f64> = rows.iter().map(|&row| values[row]).filter(|value| !value.is_nan()).collect();
        if known.is_empty() { f64::NAN } else { stats::mean(&known) }
    };
    let peak_w = powers_w.iter().copied().fold(0.0, f64::max).ceil();
    notes.extend(
        limit_w
            .or(highest_w)
            .is_none()
            .then(|| format!("The log has no power limit, so its peak of {peak_w} W stands in; --limit gives it.")),
    );
    let (power_w, high_w) =
        (mean(&powers_w), stats::quantile(&rows.iter().map(|&row| powers_w[row]).collect::<Vec<_>>(), HIGH));
    notes.extend((high_w > BURSTY * power_w).then(|| {
        format!("The work comes in bursts of {high_w:.0} W around a mean of {power_w:.0} W, so a limit may slow it more than foreseen.")
    }));
    Ok(Telemetry {
        limit_w: limit_w.or(highest_w).unwrap_or(peak_w),
        power_w,
        high_w,
        utilisation_percent: mean(&busy),
        memory_utilisation_percent: mean(&memory),
        temperature_c: mean(&temperatures_c),
        clock_mhz: mean(&clocks_mhz),
    })
}
