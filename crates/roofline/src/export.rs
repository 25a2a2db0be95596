//! Reads a raw or a details page, as `ncu --csv` writes them or a spreadsheet saves them.

use crate::metric::{self, Meaning};
use crate::number::{Number, scale_of};
use crate::rates::{Counters, Reading};
use crate::{ExportError, Launch};
use memchr::memmem::Finder;
use picojoule_tabular::{Delimiter, Lines, LogError, trimmed};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::{io::Read, ops::Range, sync::LazyLock};

const GPU_NAME: &str = "device__attribute_display_name";
static KERNEL_NAME: LazyLock<Finder> = LazyLock::new(|| Finder::new("Kernel Name"));
const MOST_COMPLAINTS: usize = 5;

pub struct Export {
    pub launches: Vec<Launch>,
    pub warnings: Vec<String>,
}

struct Row<'a> {
    line: &'a [u8],
    cells: &'a [Range<usize>],
}

impl Row<'_> {
    fn bytes(&self, at: Option<usize>) -> &[u8] {
        at.and_then(|at| self.cells.get(at)).map_or(&[], |cell| trimmed(&self.line[cell.clone()]))
    }

    fn text(&self, at: Option<usize>) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(at))
    }
}

struct Header {
    delimiter: Delimiter,
    width: usize,
    /// ID, process, kernel, grid and block, which tell launches apart.
    identity: [Option<usize>; 5],
    capability: Option<usize>,
    gpu: Option<usize>,
    /// A details page's item, name, unit and value.
    details: [Option<usize>; 4],
    /// A raw page's columns, with the scales of their units.
    metrics: Vec<(usize, Meaning, f64)>,
    awaits_units: bool,
}

impl Header {
    fn of(line: &[u8]) -> Option<Self> {
        KERNEL_NAME.find(line)?;
        let mut cells = Vec::new();
        [b',', b';', b'\t'].map(Delimiter::Byte).into_iter().find_map(|delimiter| {
            delimiter.split(line, &mut cells);
            let row = Row { line, cells: &cells };
            let find = |name: &str| (0..cells.len()).find(|&at| row.bytes(Some(at)) == name.as_bytes());
            let (kernel, name) = (find("Kernel Name").filter(|_| cells.len() > 1)?, find("Metric Name"));
            let metrics = (0..cells.len()).filter_map(|at| Some((at, metric::meaning(&row.text(Some(at)))?, 1.0)));
            Some(Self {
                delimiter,
                width: cells.len(),
                identity: [find("ID"), find("Process ID"), Some(kernel), find("Grid Size"), find("Block Size")],
                capability: find("CC"),
                gpu: find(GPU_NAME),
                details: [find("Body Item Label"), name, find("Metric Unit"), find("Metric Value").or(find("Average"))],
                metrics: metrics.collect(),
                awaits_units: name.is_none(),
            })
        })
    }
}

/// A spreadsheet may have given it decimals, or grouped its digits.
fn launch_number(id: &str) -> Option<u64> {
    id.parse()
        .or_else(|_| id.trim_end_matches(".0").replace([',', '.', ' ', '\'', '\u{a0}', '\u{202f}'], "").parse())
        .ok()
}

#[derive(Default)]
struct Reader {
    header: Option<Header>,
    cells: Vec<Range<usize>>,
    launches: Vec<(Launch, Counters)>,
    /// Under the current header.
    places: FxHashMap<Vec<u8>, usize>,
    key: Vec<u8>,
    meanings: FxHashMap<Vec<u8>, Option<Meaning>>,
    /// Above zero, the file has decimal commas.
    votes: i64,
    complaints: Vec<String>,
    warnings: BTreeSet<&'static str>,
}

impl Reader {
    fn complain(&mut self, line: &[u8]) {
        let text: String = String::from_utf8_lossy(line).chars().filter(|it| !it.is_control()).take(300).collect();
        if self.complaints.len() < MOST_COMPLAINTS && !self.complaints.contains(&text) {
            self.complaints.push(text);
        }
    }

    fn take(&mut self, line: &[u8]) {
        if line.starts_with(b"==ERROR==") || line.starts_with(b"==WARNING==") {
            return self.complain(line);
        }
        if let Some(header) = Header::of(line) {
            self.header = Some(header);
            return self.places.clear();
        }
        let Some(header) = &mut self.header else { return };
        header.delimiter.split(line, &mut self.cells);
        let (row, [id, _, kernel, grid, block]) = (Row { line, cells: &self.cells }, header.identity);
        let [item, name, unit, value] = header.details;
        let is_whole = row.cells.len() >= value.map_or(header.width, |at| at + 1);
        if name.is_none() && self.places.is_empty() && is_whole && row.bytes(kernel).is_empty() {
            let has_unit = |it: &&mut (usize, Meaning, f64)| !row.bytes(Some(it.0)).is_empty();
            header
                .metrics
                .iter_mut()
                .filter(has_unit)
                .for_each(|(at, _, scale)| *scale = scale_of(&row.text(Some(*at))));
            return header.awaits_units = false;
        }
        let number = if id.is_some() { launch_number(&row.text(id)) } else { Some(self.places.len() as u64) };
        if row.bytes(kernel).is_empty() {
            return;
        }
        let Some(number) = number else {
            self.warnings.extend(is_whole.then_some("A row's ID is no number, so it is left out."));
            return;
        };
        if !is_whole {
            self.warnings.insert("A row is cut short, and left out.");
            return;
        }
        if header.awaits_units {
            self.warnings.insert("It has no row of units, so base units are assumed.");
        }
        self.key.clear();
        let identity = if id.is_some() { &header.identity[..2] } else { &header.identity };
        identity.iter().for_each(|&at| self.key.extend(row.bytes(at).iter().chain(b"\n")));
        let place = self.places.get(&self.key).copied().unwrap_or_else(|| {
            let [kernel, grid, block] = [kernel, grid, block].map(|at| row.text(at).replace("\"\"", "\""));
            let capability = row.text(header.capability).replace(',', ".").parse::<f64>().ok();
            let launch = Launch {
                id: number,
                kernel,
                grid,
                block,
                gpu: Some(row.text(header.gpu).into_owned()).filter(|name| !name.is_empty()),
                capability: capability.map(|it| (10.0 * it).round() as u32),
                ..Launch::default()
            };
            self.launches.push((launch, Counters::default()));
            self.places.insert(self.key.clone(), self.launches.len() - 1);
            self.launches.len() - 1
        });
        let (launch, counters) = &mut self.launches[place];
        let mut add = |meaning: &Meaning, at, scale: f64| {
            let number = Number::new(&row.text(at), scale * meaning.factor);
            self.votes += number.vote();
            counters.add(meaning, number);
        };
        header.metrics.iter().for_each(|(at, meaning, scale)| add(meaning, Some(*at), *scale));
        if !self.meanings.contains_key(row.bytes(name)) {
            self.meanings.insert(row.bytes(name).to_vec(), metric::meaning(&row.text(name)));
        }
        if let Some(Some(meaning)) = self.meanings.get(row.bytes(name)) {
            let path = (&*meaning.counter == "tensor").then(|| metric::within(meaning, &row.text(item))).flatten();
            add(path.as_ref().unwrap_or(meaning), value, scale_of(&row.text(unit)));
        } else if row.bytes(name) == GPU_NAME.as_bytes() {
            launch.gpu = Some(row.text(value).into_owned());
        }
    }
}

/// `file` is the name that its launches carry.
pub fn read(mut source: impl Read, file: &str) -> Result<Export, ExportError> {
    let (mut start, mut reader) = (Vec::new(), Reader::default());
    source.by_ref().take(4096).read_to_end(&mut start).map_err(LogError::from)?;
    let mut lines = Lines::new(start.as_slice().chain(source), &start);
    while let Some(line) = lines.next_line()? {
        reader.take(line);
    }
    // A last line without an ending is whole if its last cell is closed.
    match lines.rest().trim_ascii() {
        [] => {}
        rest @ ([.., b'"' | b',' | b';'] | [b'=', ..]) if rest.iter().filter(|&&it| it == b'"').count() % 2 == 0 => {
            reader.take(rest)
        }
        _ => drop(reader.warnings.insert("Its last line has no ending and may be cut short, so it is left out.")),
    }
    let Reader { header, launches, votes, complaints, mut warnings, .. } = reader;
    header.ok_or_else(|| ExportError::NoHeader(complaints.first().cloned()))?;
    let finish = |(mut launch, counters): (Launch, Counters)| {
        Reading { counters: &counters, has_decimal_comma: votes > 0 }.fill(&mut launch, &mut warnings);
        Launch { file: file.into(), ..launch }
    };
    let launches: Vec<Launch> = launches.into_iter().map(finish).collect();
    if launches.iter().all(|launch| launch.work.is_empty()) {
        return Err(ExportError::NoMetrics(complaints.into_iter().next()));
    }
    let warnings = complaints.iter().map(String::as_str).chain(warnings).map(|text| format!("{file}: {text}"));
    Ok(Export { launches, warnings: warnings.collect() })
}
