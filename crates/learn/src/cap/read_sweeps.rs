//! Measured sweeps over power limits, from users' tables.

use super::columns::{ENERGY, LIMIT, POWER, TEMPERATURE, TIME, find, require, watts};
use super::{Point, Sweep};
use picojoule_tabular::{SheetError, UserSheet, plain_name, units};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Numbers in these columns count repeats.
const REPEATS: [&str; 7] = ["repeat", "repetition", "rep", "run", "trial", "seed", "iteration"];

pub struct Workload {
    /// The cells that tell it from the others.
    pub labels: BTreeMap<String, String>,
    pub sweep: Sweep,
}

/// The columns of text, but for stamps; and those of numbers that part rows of one limit and still leave sweeps.
fn label_columns(sheet: &UserSheet, used: &[Option<usize>], limits_w: &[f64]) -> Vec<usize> {
    let (rows, name) = (&sheet.sheet.rows, |at: usize| plain_name(&sheet.sheet.names[at]));
    let others = (0..sheet.sheet.names.len()).filter(|&at| !used.contains(&Some(at)) && name(at) != "origin");
    let (numbers, mut labels): (Vec<usize>, Vec<usize>) = others.partition(|&at| sheet.is_numeric(at));
    labels.retain(|&at| {
        let cells: BTreeSet<&str> = sheet.texts(at).collect();
        cells.len() < rows.len() || !cells.iter().all(|cell| cell.contains(|it: char| it.is_ascii_digit()))
    });
    let workloads_and_points = |columns: &[usize]| {
        let key = |cells: &Vec<String>| columns.iter().map(|&at| cells[at].clone()).collect::<Vec<_>>();
        let points: BTreeSet<_> =
            rows.iter().zip(limits_w).map(|((_, cells), it)| (key(cells), it.to_bits())).collect();
        (points.iter().map(|(key, _)| key).collect::<BTreeSet<_>>().len(), points.len())
    };
    for at in numbers.into_iter().filter(|&at| !REPEATS.contains(&name(at).as_str())) {
        let ((_, before), (workloads, points)) =
            (workloads_and_points(&labels), workloads_and_points(&[&labels[..], &[at]].concat()));
        labels.extend((points > before && points >= 2 * workloads).then_some(at));
    }
    labels
}

/// `names` are for a table without a header.
pub fn read_sweeps(path: &Path, names: &[String], notes: &mut Vec<String>) -> Result<Vec<Workload>, SheetError> {
    let mut sheet = UserSheet::read(path)?;
    if !sheet.sheet.has_header {
        let missing = format!("it has no header; name its {} columns with --columns", sheet.sheet.names.len());
        sheet.sheet.names = Some(names.to_vec())
            .filter(|_| names.len() == sheet.sheet.names.len())
            .ok_or_else(|| sheet.fault(missing))?;
    }
    let (limit, time) = (require(&sheet, &LIMIT)?, require(&sheet, &TIME)?);
    let [power, energy, temperature] = [&POWER[..], &ENERGY, &TEMPERATURE].map(|names| find(&sheet, names));
    let (limits_w, times) = (watts(&sheet, limit, notes)?, sheet.amounts(time, &units::TIME)?);
    let powers_w = match (power, energy) {
        (Some(power), _) => watts(&sheet, power, notes)?,
        (_, Some(energy)) => {
            sheet.amounts(energy, &units::ENERGY)?.iter().zip(&times).map(|(energy, time)| energy / time).collect()
        }
        _ => return Err(sheet.lacks("`power` or `energy`")),
    };
    let temperatures_c = temperature.map(|at| sheet.numbers(at)).transpose()?.map(|(values, _)| values);
    notes.extend(
        crate::model::is_simulated(&sheet)
            .then(|| "The sweep is SIMULATED, and says nothing about any real GPU.".into()),
    );
    let columns = label_columns(&sheet, &[Some(limit), Some(time), power, energy, temperature], &limits_w);
    let mut runs: BTreeMap<BTreeMap<String, String>, Vec<Point>> = BTreeMap::new();
    for (row, (line, cells)) in sheet.sheet.rows.iter().enumerate() {
        let temperature_c = temperatures_c.as_ref().map(|all| all[row]).filter(|it| !it.is_nan());
        let point = Point { cap_w: limits_w[row], time: times[row], power_w: powers_w[row], temperature_c };
        if (point.cap_w + point.time + point.power_w).is_nan() {
            notes.push(format!("Line {line} lacks a figure, and is left out."));
            continue;
        }
        runs.entry(columns.iter().map(|&at| (sheet.sheet.names[at].clone(), cells[at].clone())).collect())
            .or_default()
            .push(point);
    }
    let limits = |runs: &Vec<Point>| runs.iter().map(|it| it.cap_w.to_bits()).collect::<BTreeSet<_>>().len();
    let repeats: usize = runs.values().map(|runs| runs.len() - limits(runs)).sum();
    notes.extend((repeats > 0).then(|| format!("{repeats} row(s) repeat a workload's limit, and are averaged.")));
    let all: Vec<Workload> =
        runs.into_iter().map(|(labels, runs)| Workload { labels, sweep: Sweep::new(runs) }).collect();
    let defaults: BTreeSet<_> = all.iter().filter_map(|it| Some(it.sweep.points.last()?.cap_w.to_bits())).collect();
    notes.extend((defaults.len() > 1).then(|| {
        "The workloads' highest limits differ, and each is taken for its own default. Check the columns that name them.".into()
    }));
    let has_sweep = all.iter().any(|it| it.sweep.points.len() > 1);
    if has_sweep { Ok(all) } else { Err(sheet.fault("it has no workload under two limits or more")) }
}
