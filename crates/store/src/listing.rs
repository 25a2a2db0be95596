//! Finds the folders of results beneath a folder, and reads only as much of each as a list needs.

use crate::read::{damaged, read_json};
use crate::{StoreError, files};
use picojoule_types::history::{ListedRun, RunKind};
use picojoule_types::{Advice, GpuLabel, Origin, StoredAgreement, TableSource};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::{fmt, fs, io};

/// Enough for years, machines, cards and clocks.
const DEEPEST: u32 = 6;

/// What lies beneath a folder.
#[derive(Debug, Default)]
pub struct Listing {
    /// In no order.
    pub runs: Vec<ListedRun>,
    /// Why some are damaged, and some folders were not searched.
    pub problems: Vec<StoreError>,
}

/// Of `run.json` and `monitor.json`.
#[derive(Deserialize)]
struct Description {
    origin: Origin,
    started: Option<String>,
    gpu: Option<GpuLabel>,
    gpu_uuid: Option<String>,
    driver: Option<String>,
    order: Option<IgnoredAny>,
    finished: Option<IgnoredAny>,
}

/// Of `table.json`.
#[derive(Deserialize)]
struct MergedTable {
    origin: Origin,
    gpu: String,
    #[serde(default)]
    sources: Vec<TableSource>,
}

#[derive(Deserialize)]
struct OnlyOrigin {
    origin: Option<Origin>,
}

#[derive(Deserialize)]
struct Verdict {
    advice: Advice,
}

/// Stops at a table's verdict, which stands before its megabyte of rows.
struct VerdictSeeker<'a>(&'a mut Option<Option<Verdict>>);

impl<'de> Visitor<'de> for VerdictSeeker<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a table")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut fields: M) -> Result<(), M::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "verdict" => *self.0 = Some(fields.next_value()?),
                "sensor" => *self.0 = Some(None),
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
            if self.0.is_some() {
                break;
            }
        }
        Ok(())
    }
}

fn advice(path: &Path) -> Result<Option<Advice>, StoreError> {
    let file = fs::File::open(path).map_err(|source| StoreError::Read { path: path.to_owned(), source })?;
    let mut found = None;
    let outcome =
        serde_json::Deserializer::from_reader(io::BufReader::new(file)).deserialize_map(VerdictSeeker(&mut found));
    // Having stopped early is an error to the parser.
    match (found, outcome) {
        (None, Err(error)) => Err(damaged(path, error)),
        (verdict, _) => Ok(verdict.flatten().map(|verdict| verdict.advice)),
    }
}

fn described(path: &Path, kind: RunKind) -> Result<(ListedRun, Description), StoreError> {
    let mut about: Description = read_json(path)?;
    let (gpu, uuid) = about.gpu.take().map(|gpu| (gpu.name, gpu.uuid)).unzip();
    let run = ListedRun {
        kind,
        uuid: uuid.or(about.gpu_uuid.take()).filter(|uuid| !uuid.is_empty()),
        gpu,
        driver: about.driver.take(),
        started: about.started.take(),
        origin: Some(about.origin),
        ..ListedRun::default()
    };
    Ok((run, about))
}

fn agreement(folder: &Path, has_run: bool) -> Result<ListedRun, StoreError> {
    let StoredAgreement { origin, verdict, record, gpu_uuid, .. } = read_json(&folder.join(files::AGREEMENT))?;
    let run = if has_run {
        described(&folder.join(files::RUN), RunKind::Agree)?.0
    } else {
        let started = Some(record.date).filter(|date| !date.is_empty());
        ListedRun { uuid: gpu_uuid, gpu: record.card, driver: record.driver, started, ..ListedRun::default() }
    };
    Ok(ListedRun { kind: RunKind::Agree, verdict: Some(verdict.to_string()), origin: Some(origin), ..run })
}

fn sweep_or_experiment(folder: &Path, has_table: bool) -> Result<ListedRun, StoreError> {
    let (run, about) = described(&folder.join(files::RUN), RunKind::Sweep)?;
    if about.order.is_none() && !has_table {
        return Ok(ListedRun { kind: RunKind::Experiment, ..run });
    }
    if about.order.is_some() && about.finished.is_none() {
        return Ok(ListedRun { verdict: Some("unfinished".into()), ..run });
    }
    let advice = if has_table { advice(&folder.join(files::TABLE))? } else { None };
    Ok(ListedRun { verdict: advice.map(|advice| advice.to_string()), ..run })
}

fn merged(folder: &Path) -> Result<ListedRun, StoreError> {
    let MergedTable { origin, gpu, sources } = read_json(&folder.join(files::TABLE))?;
    let kind = if sources.len() < 2 { RunKind::Report } else { RunKind::Merge };
    let started = sources.into_iter().map(|source| source.started).max();
    Ok(ListedRun { kind, gpu: Some(gpu), started, origin: Some(origin), ..ListedRun::default() })
}

/// `None` if the folder, whose entries have these `names`, holds no result itself.
fn describe(folder: &Path, names: &HashSet<OsString>) -> Option<Result<ListedRun, StoreError>> {
    let has = |name: &str| names.contains(std::ffi::OsStr::new(name));
    let plain = |file: &str, kind| described(&folder.join(file), kind).map(|(run, _)| run);
    Some(if has(files::AGREEMENT) {
        agreement(folder, has(files::RUN))
    } else if has(files::MONITOR) {
        plain(files::MONITOR, RunKind::Monitor)
    } else if has(files::VALIDATION) {
        let found = read_json(&folder.join(files::VALIDATION));
        found.map(|OnlyOrigin { origin }| ListedRun { kind: RunKind::Validate, origin, ..ListedRun::default() })
    } else if has(files::RUN) && has(files::MEASUREMENTS) {
        plain(files::RUN, RunKind::Import)
    } else if has(files::RUN) && has(files::EXPERIMENT) {
        plain(files::RUN, RunKind::Experiment)
    } else if has(files::RUN) {
        sweep_or_experiment(folder, has(files::TABLE))
    } else if has(files::TABLE) {
        merged(folder)
    } else {
        return None;
    })
}

fn search(folder: &Path, depth: u32, listing: &mut Listing) -> Result<(), StoreError> {
    let entries = fs::read_dir(folder).map_err(|source| StoreError::Read { path: folder.to_owned(), source })?;
    let entries: Vec<fs::DirEntry> = entries.flatten().collect();
    if let Some(described) = describe(folder, &entries.iter().map(fs::DirEntry::file_name).collect()) {
        let run = described.map_err(|problem| listing.problems.push(problem)).unwrap_or_default();
        listing.runs.push(ListedRun { path: folder.to_owned(), ..run });
    }
    for entry in entries.iter().filter(|_| depth < DEEPEST) {
        // A link is not followed, as it may lead back up.
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Err(problem) = search(&entry.path(), depth + 1, listing)
        {
            listing.problems.push(problem);
        }
    }
    Ok(())
}

/// Every folder of results in `folder`, and up to six levels beneath it. Fails only if `folder` itself cannot be read.
pub fn list_runs(folder: &Path) -> Result<Listing, StoreError> {
    let mut listing = Listing::default();
    search(folder, 0, &mut listing)?;
    Ok(listing)
}
