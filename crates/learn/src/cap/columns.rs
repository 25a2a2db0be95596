//! Which of a user's columns hold a sweep's or a log's figures.

use picojoule_tabular::{SheetError, UserSheet, plain_name, units};

/// Each lists a column's names, the likeliest first.
pub const LIMIT: [&str; 6] = ["power_limit", "enforced_power_limit", "powercap", "power_cap", "cap", "limit"];
pub const TIME: [&str; 5] = ["time", "duration", "seconds", "runtime", "elapsed"];
pub const POWER: [&str; 4] = ["power_draw", "power", "pwr", "watts"];
pub const ENERGY: [&str; 2] = ["energy", "joules"];
pub const TEMPERATURE: [&str; 4] = ["temperature_gpu", "temperature", "gtemp", "temp"];
pub const UTILISATION: [&str; 4] = ["utilization_gpu", "gpu_utilization", "gpu_util", "sm"];
pub const MEMORY_UTILISATION: [&str; 4] = ["utilization_memory", "memory_utilization", "mem_util", "mem"];
pub const CLOCK: [&str; 5] = ["clocks_current_sm", "clocks_sm", "clocks_current_graphics", "frequency", "pclk"];
/// They leave a name's meaning as it is, which `peak`, `idle` or `std` do not.
const PLAIN_WORDS: [&str; 11] =
    ["mean", "average", "avg", "median", "total", "instant", "gpu", "wall", "c", "mhz", "percent"];
/// No GPU takes so many watts, so larger figures are milliwatts.
const MOST_WATTS: f64 = 5000.0;

fn is_named(column: &str, name: &str) -> bool {
    let column = plain_name(column);
    let whole = format!("_{}_", column.split("_per_").next().unwrap_or_default());
    let is_plain = |word: &str| word.is_empty() || PLAIN_WORDS.contains(&word) || units::is_unit(word);
    whole.split_once(&format!("_{name}_")).is_some_and(|(a, b)| a.split('_').chain(b.split('_')).all(is_plain))
}

fn named<'a>(sheet: &'a UserSheet, names: &'a [&str]) -> impl Iterator<Item = usize> + 'a {
    let exact = names.iter().filter_map(|name| sheet.sheet.column(name));
    let columns = &sheet.sheet.names;
    exact.chain(names.iter().flat_map(move |name| (0..columns.len()).filter(move |&at| is_named(&columns[at], name))))
}

pub fn find(sheet: &UserSheet, names: &[&str]) -> Option<usize> {
    named(sheet, names).find(|&at| sheet.is_numeric(at))
}

/// A column without numbers is given too, so that reading it names the cell at fault.
pub fn require(sheet: &UserSheet, names: &[&str]) -> Result<usize, SheetError> {
    find(sheet, names).or_else(|| named(sheet, names).next()).ok_or_else(|| sheet.lacks(&format!("`{}`", names[0])))
}

pub fn watts(sheet: &UserSheet, column: usize, notes: &mut Vec<String>) -> Result<Vec<f64>, SheetError> {
    let values = sheet.amounts(column, &units::POWER)?;
    let is_milliwatts = values.iter().all(|value| value.is_nan() || *value > MOST_WATTS);
    notes.extend(is_milliwatts.then(|| format!("`{}` is read as milliwatts.", sheet.sheet.names[column])));
    Ok(values.into_iter().map(|value| if is_milliwatts { value / 1000.0 } else { value }).collect())
}
