//! A list of launches and what was measured of them, as CSV.

use crate::PredictError;
use picojoule_kernel::{ArgumentSpec, Fill, LaunchSpec, Override, parse_override, parse_sizes};
use picojoule_tabular::{Cell, Heading, Number, Quantity, Sheet, SheetError, is_blank, plain_name};
use picojoule_types::{Format, Origin, Warnings};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

const MOST_LAUNCHES: usize = 20_000;
const FILE_COLUMNS: [&str; 4] = ["file", "ptx", "ptx_file", "path"];
const ARGUMENT_COLUMNS: [&str; 3] = ["args", "arg", "arguments"];
const TIME_STEMS: [&str; 2] = ["time", "duration"];
/// In seconds, joules or watts.
const MEASUREMENTS: Range<f64> = 1e-12..1e9;
/// A block of more threads is no block.
const MOST_BLOCK_THREADS: u64 = 1024;

/// A launch, and what was measured of it.
#[derive(Clone, Debug)]
pub struct Entry {
    /// For the report. Without one in the list, its file and line.
    pub name: String,
    /// The group that it is scored in.
    pub family: String,
    /// As it is written.
    pub file: String,
    /// Without one, the file's only kernel.
    pub kernel: Option<String>,
    /// Its sizes and its parsed arguments.
    pub launch: LaunchSpec,
    /// The arguments as they are written.
    pub args: String,
    /// What to assume of branches and loops, by their line.
    pub overrides: BTreeMap<u32, Override>,
    /// A device profile's name or file, if it has its own.
    pub device: Option<String>,
    /// Of one launch.
    pub time_s: Option<f64>,
    /// Of one launch, as given or from its power.
    pub energy_j: Option<f64>,
    /// Where its measurements came from, if the list says.
    pub origin: Option<Origin>,
}

/// The launches in a user's table.
pub struct Launches<'a> {
    sheet: &'a Sheet,
    /// The columns' plain names.
    names: Vec<String>,
    times: Vec<usize>,
    energies: Vec<usize>,
    powers: Vec<usize>,
}

/// Whether a list's header would have it.
pub fn is_known(heading: &Heading) -> bool {
    FILE_COLUMNS.iter().chain(&["kernel", "grid", "block"]).any(|name| heading.is_called(name))
}

/// Keeps the commas of sizes and arguments from passing for decimal marks.
pub fn mark_lists(sheet: &mut Sheet) {
    for name in ["grid", "block"].into_iter().chain(ARGUMENT_COLUMNS) {
        if let Some(column) = sheet.column(name) {
            sheet.mark_as_lists(column);
        }
    }
}

/// The columns with one of these stems, and a unit of `quantity` or one that was lost.
fn measured(sheet: &Sheet, stems: &[&str], quantity: Quantity) -> Vec<usize> {
    let has_stem = |column: &usize| stems.iter().any(|stem| sheet.headings[*column].has_stem(stem));
    let has_unit =
        |column: &usize| sheet.unit(*column).is_some_and(|it| [quantity, Quantity::Unclear].contains(&it.quantity));
    (0..sheet.headings.len()).filter(has_stem).filter(has_unit).collect()
}

/// A size as one number, if it may be one whose digits are grouped. `1,024` can be nothing else, but `16,384` can.
/// `is_tiled` says that the launch's block has several axes.
fn grouped_size(name: &str, text: &str, is_tiled: bool) -> Result<Option<u64>, String> {
    let Some(count) = Number::parse(text).and_then(|number| number.count()) else { return Ok(None) };
    let axes: Vec<&str> = text.split([',', ' ']).collect();
    let has_padded_group = axes.iter().any(|axis| axis.starts_with('0'));
    if axes.len() == 1 || has_padded_group {
        return Ok(Some(count));
    }
    let is_square = axes.iter().all(|axis| *axis == axes[0]);
    let are_powers_of_two = axes.iter().all(|axis| axis.parse().is_ok_and(u32::is_power_of_two));
    if is_square || (is_tiled && are_powers_of_two) || (name == "block" && count > MOST_BLOCK_THREADS) {
        return Ok(None);
    }
    let other = axes.join("x");
    Err(format!("{name} is `{text}`, which may be {count} or {other}; write it in one of these ways"))
}

fn parse_origin(text: &str) -> Result<Origin, String> {
    match plain_name(text).as_str() {
        "hardware" => Ok(Origin::Hardware),
        "imported" => Ok(Origin::Imported),
        "simulated" => Ok(Origin::Simulated),
        _ => Err(format!("origin is `{text}`, and not `hardware`, `imported` or `simulated`")),
    }
}

fn parse_arguments(text: &str) -> Result<Vec<ArgumentSpec>, String> {
    let words = text.split(|letter: char| letter.is_whitespace() || ";|,".contains(letter));
    let argument = |word: &str| word.parse().map_err(|problem| format!("the argument `{word}`: {problem}"));
    words.filter(|word| !matches!(*word, "" | "--arg")).map(argument).collect()
}

/// One row's cells, by their columns' names.
struct Cells<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Cells<'a> {
    fn text(&self, name: &str) -> Option<&'a str> {
        let (_, text) = self.0.iter().find(|(own, _)| *own == name)?;
        Some(text.strip_prefix('\'').unwrap_or(text)).filter(|text| !text.is_empty())
    }

    fn first_of(&self, names: &[&str]) -> Option<&'a str> {
        names.iter().find_map(|name| self.text(name))
    }

    fn count(&self, name: &str) -> Result<Option<u64>, String> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let count = Number::parse(text).and_then(|number| number.count());
        count.map(Some).ok_or_else(|| format!("{name} is `{text}`, which is no count"))
    }

    fn sizes(&self, name: &str, is_tiled: bool) -> Result<[u32; 3], String> {
        let Some(text) = self.text(name) else {
            let size = |axis: &str| self.count(&format!("{name}_{axis}"));
            let x = size("x")?.ok_or_else(|| format!("it has no {name}"))?;
            let text = format!("{x},{},{}", size("y")?.unwrap_or(1), size("z")?.unwrap_or(1));
            return parse_sizes(&text).map_err(|problem| format!("{name} is `{text}`; {problem}"));
        };
        let words = text.split(|letter: char| ",;xX×()[] ".contains(letter)).filter(|word| !word.is_empty());
        let axes: Vec<&str> = words.collect();
        // Here a comma parts axes or groups digits, and is never a decimal mark.
        let may_be_grouped = axes.iter().skip(1).all(|axis| axis.len() == 3);
        let count = if may_be_grouped { grouped_size(name, text, is_tiled)? } else { None };
        let plain = count.map_or_else(|| axes.join(","), |count| count.to_string());
        parse_sizes(&plain).map_err(|problem| format!("{name} is `{text}`; {problem}"))
    }

    /// All but what was measured.
    fn entry(&self, line: u64) -> Result<Entry, String> {
        if let Some(found) = self.count("format_version")? {
            Format::LaunchList.check(found).map_err(|newer| newer.to_string())?;
        }
        let file = self.first_of(&FILE_COLUMNS).ok_or("it names no file")?;
        let args = self.first_of(&ARGUMENT_COLUMNS).unwrap_or_default();
        let shared = self.count("shared")?.or(self.count("shared_bytes")?).unwrap_or(0);
        let overrides = self.text("assume").unwrap_or_default().split_whitespace().map(parse_override);
        let block = self.sizes("block", false)?;
        Ok(Entry {
            name: self.text("name").map_or_else(|| format!("{file} (line {line})"), String::from),
            family: self.text("family").unwrap_or("other").into(),
            file: file.into(),
            kernel: self.text("kernel").map(String::from),
            launch: LaunchSpec {
                grid: self.sizes("grid", block[1] > 1)?,
                block,
                shared_bytes: shared.try_into().map_err(|_| format!("shared is `{shared}`, which no GPU has"))?,
                arguments: parse_arguments(args)?,
            },
            args: args.into(),
            overrides: overrides.collect::<Result<_, _>>()?,
            device: self.text("device").map(String::from),
            time_s: None,
            energy_j: None,
            origin: self.text("origin").map(parse_origin).transpose()?,
        })
    }
}

impl<'a> Launches<'a> {
    /// `sheet` has been through [`mark_lists`].
    pub fn new(sheet: &'a Sheet) -> Self {
        Self {
            sheet,
            names: sheet.names().map(plain_name).collect(),
            times: measured(sheet, &TIME_STEMS, Quantity::Time),
            energies: measured(sheet, &["energy"], Quantity::Energy),
            powers: measured(sheet, &["power"], Quantity::Power),
        }
    }

    fn cells(&self, row: usize) -> Cells<'_> {
        let cells = self.sheet.rows[row].cells.iter().map(String::as_str);
        Cells(self.names.iter().map(String::as_str).zip(cells).collect())
    }

    /// Whether the row has a file or a grid. One that lacks the other must not pass for no launch.
    pub fn has_launch(&self, row: usize) -> bool {
        let cells = self.cells(row);
        FILE_COLUMNS
            .into_iter()
            .chain(["grid", "grid_x"])
            .filter_map(|name| cells.text(name))
            .any(|text| !is_blank(text))
    }

    /// From the first of `columns` that has one.
    fn measurement(&self, row: usize, columns: &[usize], quantity: Quantity) -> Result<Option<f64>, SheetError> {
        let sheet = self.sheet;
        let Some(&column) = columns.iter().find(|&&column| !is_blank(sheet.cell(row, column))) else { return Ok(None) };
        match sheet.amount(row, column, quantity, 1.0)? {
            Some(value) if MEASUREMENTS.contains(&value) => Ok(Some(value)),
            _ => {
                let name = &self.names[column];
                let text = sheet.cell(row, column);
                Err(sheet.fault_in(row, format!("{name} is `{text}`, which is no measurement of a launch")))
            }
        }
    }

    /// The launch in a row, with its paths made relative to the table's folder.
    pub fn entry(&self, row: usize) -> Result<Entry, SheetError> {
        let sheet = self.sheet;
        let entry = self.cells(row).entry(sheet.rows[row].line).map_err(|problem| sheet.fault_in(row, problem))?;
        let time_s = self.measurement(row, &self.times, Quantity::Time)?;
        let power_w = self.measurement(row, &self.powers, Quantity::Power)?;
        let from_power_j = time_s.zip(power_w).map(|(time_s, watts)| time_s * watts);
        let energy_j = self.measurement(row, &self.energies, Quantity::Energy)?.or(from_power_j);
        Ok(locate(Entry { time_s, energy_j, ..entry }, sheet.path.parent().unwrap_or(&sheet.path)))
    }

    fn check_header(&self) -> Result<(), String> {
        let has = |name: &str| self.names.iter().any(|own| own == name);
        if !FILE_COLUMNS.into_iter().any(has) {
            return Err("no line names the columns file, grid and block".into());
        }
        for (at, name) in self.names.iter().enumerate() {
            if !name.is_empty() && self.names[..at].contains(name) {
                return Err(format!("it has two columns `{name}`"));
            }
        }
        for name in ["grid", "block"] {
            if has(name) && ["x", "y", "z"].iter().any(|axis| has(&format!("{name}_{axis}"))) {
                return Err(format!("it has the column `{name}`, and also one for an axis of it"));
            }
        }
        for (name, columns) in [("time", &self.times), ("duration", &self.times), ("energy", &self.energies)] {
            if has(name) && columns.is_empty() {
                return Err(format!("its column `{name}` has no unit; call it time_s, time_ms, time_us or energy_j"));
            }
        }
        if self.times.is_empty() && self.energies.is_empty() {
            return Err("it has no column time_s, time_ms, time_us or energy_j".into());
        }
        Ok(())
    }
}

fn read_list(path: &Path) -> Result<(Vec<Entry>, Warnings), SheetError> {
    let mut sheet = Sheet::read(path, &is_known)?;
    mark_lists(&mut sheet);
    if sheet.rows.len() > MOST_LAUNCHES {
        return Err(sheet.fault(format!("it lists more than the limit of {MOST_LAUNCHES} launches")));
    }
    let launches = Launches::new(&sheet);
    launches.check_header().map_err(|problem| sheet.fault(problem))?;
    let entries = (0..sheet.rows.len()).map(|row| launches.entry(row)).collect::<Result<_, _>>()?;
    Ok((entries, sheet.warnings.into_iter().collect()))
}

/// A path in a list is relative to the list, unless only the current folder has it.
pub fn beside(folder: &Path, path: &Path) -> PathBuf {
    Some(folder.join(path)).filter(|beside| beside.exists() || !path.exists()).unwrap_or_else(|| path.to_owned())
}

fn locate(mut entry: Entry, folder: &Path) -> Entry {
    for argument in &mut entry.launch.arguments {
        if let ArgumentSpec::Buffer { fill: Fill::File(path), .. } = argument {
            *path = beside(folder, path);
        }
    }
    let file = entry.device.as_ref().map(|name| folder.join(name)).filter(|file| file.is_file());
    Entry { device: file.map(|file| file.display().to_string()).or(entry.device), ..entry }
}

/// Reads a user's list, and says which of its lines were left out.
pub fn read(path: &Path) -> Result<(Vec<Entry>, Warnings), PredictError> {
    read_list(path).map_err(|SheetError { path, problem }| PredictError::BadLaunchList { path, problem })
}

fn cells(entry: &Entry) -> [Cell; 11] {
    let sizes = |[x, y, z]: [u32; 3]| Cell::text(format!("{x}x{y}x{z}"));
    [
        Cell::text(&entry.name),
        Cell::text(&entry.family),
        Cell::text(&entry.file),
        Cell::text(entry.kernel.as_deref().unwrap_or_default()),
        sizes(entry.launch.grid),
        sizes(entry.launch.block),
        Cell::text(&entry.args),
        Cell::optional(entry.time_s),
        Cell::optional(entry.energy_j),
        Cell::optional(entry.origin),
        Cell::number(Format::LaunchList.version()),
    ]
}

/// A list that [`read`] takes.
pub fn to_csv(entries: &[Entry]) -> String {
    let header =
        ["name", "family", "file", "kernel", "grid", "block", "args", "time_s", "energy_j", "origin", "format_version"];
    picojoule_tabular::to_csv(&header, entries.iter().map(cells))
}
