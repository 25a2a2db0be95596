//! A list of launches and what was measured of them, as CSV.

use crate::PredictError;
use picojoule_kernel::{ArgumentSpec, Fill, LaunchSpec, Override, parse_override, parse_sizes};
use picojoule_tabular::{Cell, plain_name, read_text};
use picojoule_types::{Format, Origin};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

const LARGEST_LIST_BYTES: u64 = 16 << 20;
const MOST_LAUNCHES: usize = 20_000;
pub const FILE_COLUMNS: [&str; 4] = ["file", "ptx", "ptx_file", "path"];
const TIME_COLUMNS: [(&str, f64); 4] = [("time_s", 1.0), ("time_ms", 1e-3), ("time_us", 1e-6), ("time_ns", 1e-9)];
const ENERGY_COLUMNS: [(&str, f64); 3] = [("energy_j", 1.0), ("energy_mj", 1e-3), ("energy_uj", 1e-6)];

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub family: String,
    /// As it is written.
    pub file: String,
    pub kernel: Option<String>,
    pub launch: LaunchSpec,
    /// The arguments as they are written.
    pub args: String,
    pub overrides: BTreeMap<u32, Override>,
    pub device: Option<String>,
    pub time_s: Option<f64>,
    pub energy_j: Option<f64>,
    pub origin: Option<Origin>,
}

/// One line, by the plain names of its columns.
pub struct Record<'a> {
    pub cells: HashMap<&'a str, &'a str>,
    pub has_decimal_commas: bool,
}

impl Record<'_> {
    pub fn text(&self, column: &str) -> Option<&str> {
        self.cells.get(column).map(|text| text.strip_prefix('\'').unwrap_or(text)).filter(|text| !text.is_empty())
    }

    fn measurement(&self, columns: &[(&str, f64)]) -> Result<Option<f64>, String> {
        let is_blank = |text: &&str| ["na", "n/a", "nan", "null", "none", "-"].contains(&text.to_lowercase().as_str());
        let found =
            columns.iter().find_map(|&(name, scale)| Some((name, self.text(name).filter(|it| !is_blank(it))?, scale)));
        let read = |(name, text, scale): (&str, &str, f64)| {
            let number = if self.has_decimal_commas { text.replace(',', ".").parse() } else { text.parse::<f64>() };
            let number = number.ok().map(|it| it * scale).filter(|it| (1e-12..1e9).contains(it));
            number.ok_or_else(|| format!("{name} is `{text}`, which is no measurement of a launch"))
        };
        found.map(read).transpose()
    }

    fn sizes(&self, name: &str) -> Result<[u32; 3], String> {
        let by_axis = || {
            let size = |axis: &str| self.text(&format!("{name}_{axis}"));
            Some([size("x")?, size("y").unwrap_or("1"), size("z").unwrap_or("1")].join(","))
        };
        let text = self.text(name).map(String::from).or_else(by_axis).ok_or(format!("it has no {name}"))?;
        let words = text.split(|letter: char| ",;xX×()[] ".contains(letter)).filter(|word| !word.is_empty());
        parse_sizes(&words.collect::<Vec<_>>().join(",")).map_err(|problem| format!("{name} is `{text}`; {problem}"))
    }

    pub fn entry(&self, line: u64) -> Result<Entry, String> {
        if let Some(text) = self.text("format_version") {
            let found: f64 = text.parse().map_err(|_| format!("its format version is `{text}`, which is no number"))?;
            Format::LaunchList.check(found as u64).map_err(|newer| newer.to_string())?;
        }
        let file = FILE_COLUMNS.into_iter().find_map(|name| self.text(name)).ok_or("it names no file")?;
        let args = ["args", "arg", "arguments"].into_iter().find_map(|name| self.text(name)).unwrap_or_default();
        let words = args.split(|letter: char| letter.is_whitespace() || ";|,".contains(letter));
        let argument = |word: &str| word.parse().map_err(|problem| format!("the argument `{word}`: {problem}"));
        let shared = self.text("shared").or(self.text("shared_bytes"));
        let shared = shared.map(|text| {
            text.trim_end_matches(".0").parse().map_err(|_| format!("shared is `{text}`, which is no count of bytes"))
        });
        let (time_s, power_w) = (self.measurement(&TIME_COLUMNS)?, self.measurement(&[("power_w", 1.0)])?);
        let origin = |text: &str| match text.to_lowercase().as_str() {
            "hardware" => Ok(Origin::Hardware),
            "imported" => Ok(Origin::Imported),
            "simulated" => Ok(Origin::Simulated),
            _ => Err(format!("origin is `{text}`, and not `hardware`, `imported` or `simulated`")),
        };
        Ok(Entry {
            name: self.text("name").map_or_else(|| format!("{file} (line {line})"), String::from),
            family: self.text("family").unwrap_or("other").into(),
            file: file.into(),
            kernel: self.text("kernel").map(String::from),
            launch: LaunchSpec {
                grid: self.sizes("grid")?,
                block: self.sizes("block")?,
                shared_bytes: shared.transpose()?.unwrap_or(0),
                arguments: words
                    .filter(|word| !matches!(*word, "" | "--arg"))
                    .map(argument)
                    .collect::<Result<_, _>>()?,
            },
            args: args.into(),
            overrides: self
                .text("assume")
                .unwrap_or_default()
                .split_whitespace()
                .map(parse_override)
                .collect::<Result<_, _>>()?,
            device: self.text("device").map(String::from),
            time_s,
            energy_j: self.measurement(&ENERGY_COLUMNS)?.or(time_s.zip(power_w).map(|(time_s, watts)| time_s * watts)),
            origin: self.text("origin").map(origin).transpose()?,
        })
    }
}

fn check_header(header: &[String]) -> Result<(), String> {
    let has = |name: &str| header.iter().any(|own| own == name);
    let twice = header.iter().enumerate().find(|(at, name)| !name.is_empty() && header[..*at].contains(name));
    twice.map_or(Ok(()), |(_, name)| Err(format!("it has two columns `{name}`")))?;
    let by_axis = ["grid", "block"]
        .into_iter()
        .find(|name| has(name) && ["x", "y", "z"].iter().any(|axis| has(&format!("{name}_{axis}"))));
    by_axis.map_or(Ok(()), |name| Err(format!("it has the column `{name}`, and also one for an axis of it")))?;
    let [has_time, has_energy] = [&TIME_COLUMNS[..], &ENERGY_COLUMNS].map(|all| all.iter().any(|(name, _)| has(name)));
    let bare = [("time", has_time), ("duration", has_time), ("energy", has_energy)];
    match bare.into_iter().find(|(name, has_unit)| has(name) && !has_unit).map(|(name, _)| name) {
        None if has_time || has_energy => Ok(()),
        Some(name) => Err(format!("its column `{name}` has no unit; call it time_s, time_ms, time_us or energy_j")),
        None => Err("it has no column time_s, time_ms, time_us or energy_j".into()),
    }
}

fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let is_header = |line: &str, delimiter: u8| {
        let names: Vec<String> = line.split(char::from(delimiter)).map(plain_name).collect();
        names.len() > 2 && names.iter().any(|name| FILE_COLUMNS.contains(&name.as_str()))
    };
    let mut candidates = text.lines().enumerate().flat_map(|(at, line)| b",;\t".map(|delimiter| (at, line, delimiter)));
    let (above, _, delimiter) = candidates
        .find(|&(_, line, delimiter)| !line.starts_with('#') && is_header(line, delimiter))
        .ok_or("no line names the columns file, grid and block")?;
    let body: String = text.split_inclusive('\n').skip(above).collect();
    let mut reader = csv::ReaderBuilder::new();
    let mut reader = reader.delimiter(delimiter).flexible(true).trim(csv::Trim::All).from_reader(body.as_bytes());
    let header: Vec<String> = reader.headers().map_err(|error| error.to_string())?.iter().map(plain_name).collect();
    check_header(&header)?;
    let mut entries = Vec::new();
    for record in reader.records() {
        let record = record.map_err(|error| error.to_string())?;
        let line = above as u64 + record.position().map_or(0, csv::Position::line);
        let is_remark = record.get(0).is_some_and(|cell| cell.starts_with('#'));
        if is_remark || record.iter().all(str::is_empty) || record.iter().map(plain_name).eq(header.iter().cloned()) {
            continue;
        }
        if record.len() < header.len() || record.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            let (cells, columns) = (record.len(), header.len());
            return Err(format!(
                "line {line} has {cells} cells, and the header {columns}; a size such as \"16,16\" needs its quotes"
            ));
        }
        let cells = header.iter().map(String::as_str).zip(&record).collect();
        let entry = Record { cells, has_decimal_commas: delimiter != b',' }.entry(line);
        entries.push(entry.map_err(|problem| format!("line {line}: {problem}"))?);
    }
    match entries.len() {
        0 => Err("it lists no launch".into()),
        1..=MOST_LAUNCHES => Ok(entries),
        _ => Err(format!("it lists more than the limit of {MOST_LAUNCHES} launches")),
    }
}

/// A path in a list is relative to the list, unless only the current folder has it.
pub fn beside(folder: &Path, path: &Path) -> PathBuf {
    Some(folder.join(path)).filter(|beside| beside.exists() || !path.exists()).unwrap_or_else(|| path.to_owned())
}

pub fn locate(mut entry: Entry, folder: &Path) -> Entry {
    for argument in &mut entry.launch.arguments {
        if let ArgumentSpec::Buffer { fill: Fill::File(path), .. } = argument {
            *path = beside(folder, path);
        }
    }
    let file = entry.device.as_ref().map(|name| folder.join(name)).filter(|file| file.is_file());
    Entry { device: file.map(|file| file.display().to_string()).or(entry.device), ..entry }
}

pub fn read(path: &Path) -> Result<Vec<Entry>, PredictError> {
    let text = read_text(path, LARGEST_LIST_BYTES).map_err(|error| error.to_string());
    let entries = text
        .and_then(|text| parse(&text))
        .map_err(|problem| PredictError::BadLaunchList { path: path.to_owned(), problem })?;
    Ok(entries.into_iter().map(|entry| locate(entry, path.parent().unwrap_or(path))).collect())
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
