//! Watches a rig's power live, and records it.

use crate::cards::card_name;
use crate::recording::check_out;
use crate::{Error, Host, Partial, Watches};
use picojoule_bench::{BenchWarning, CardWatch, Watch, best_source, what_the_meters_miss};
use picojoule_store::{SampleWriter, StoreError, files, new_folder, now, write_json};
use picojoule_types::{Device, Format, GpuLabel, Origin, Readings, Rig, SourceTotal, Warnings};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

const REFRESH_S: f64 = 0.2;
const REFRESHES_PER_SAVE: u64 = 5;

/// What to watch, and for how long.
#[derive(Clone, Debug)]
pub struct Request {
    /// Without one, until interrupted.
    pub duration_s: Option<f64>,
    /// A new or empty folder to record to. Without one, a new folder under `runs/`.
    pub out: Option<PathBuf>,
}

/// What each source measured: `monitor.json`.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// See [`Format::Monitor`].
    pub format_version: u32,
    /// Measured or simulated.
    pub origin: Origin,
    /// RFC 3339, UTC.
    pub started: String,
    /// The same more finely, to line the samples up with a trace.
    pub started_unix_s: Option<f64>,
    /// On the clock of the samples and the gaps.
    pub start_s: f64,
    /// How long it watched.
    pub duration_s: f64,
    /// `None` where only meters were read.
    pub gpu_uuid: Option<String>,
    /// The same card, with its name.
    pub gpu: Option<GpuLabel>,
    /// The name of the source to go by. `None` if none has a figure.
    #[serde(rename = "use")]
    pub best: Option<String>,
    /// What was read.
    pub rig: Rig,
    /// Each one's mean, energy and gaps. For several cards, their sums and the wall meters.
    pub sources: Vec<SourceTotal>,
    /// Each of several cards on its own, as in its own folder.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cards: Vec<Report>,
    /// CUDA's ordinal, for one of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    /// What the meters miss, and which sources were lost.
    pub notes: Vec<String>,
    /// Why a figure is missing, or may be off.
    #[serde(flatten)]
    pub warnings: Warnings,
    /// Where the samples are, if they could be saved.
    pub folder: Option<PathBuf>,
    /// It ended before the duration that was asked for.
    #[serde(skip)]
    pub was_cut_short: bool,
}

/// A box's cards have a folder each. Its wall meters, and a lone rig, are recorded in the folder itself.
fn part_folder(folder: &Path, part: &CardWatch) -> PathBuf {
    part.index.map_or(folder.to_owned(), |index| folder.join(card_name(index)))
}

fn create_writers(watches: &Watches, folder: &Path) -> Result<Vec<SampleWriter>, StoreError> {
    let create = |part: &CardWatch| {
        let Watch { gpu, rig, .. } = &part.watch;
        SampleWriter::create(&part_folder(folder, part), watches.origin(), gpu.is_some(), &rig.meters)
    };
    // The folder itself must still be empty when its own files are made.
    let mut writers: Vec<SampleWriter> = watches.parts.iter().rev().map(create).collect::<Result<_, _>>()?;
    writers.reverse();
    Ok(writers)
}

fn save(watches: &mut Watches, writers: &mut [SampleWriter]) -> Result<(), StoreError> {
    for (at, part) in watches.parts.iter_mut().enumerate() {
        let readings = part.watch.unsaved.replace(Readings::default()).unwrap_or_default();
        writers.get_mut(at).map_or(Ok(()), |writer| writer.append(&readings))?;
    }
    Ok(())
}

fn show(watches: &Watches, host: &mut dyn Host) {
    let totals = watches.totals();
    let mut lines = watches.whole(&totals);
    let after_sum = lines.len().min(1);
    lines.splice(after_sum..after_sum, watches.card_lines(&totals));
    host.show_totals(watches.origin(), watches.elapsed_s(), &lines);
}

/// Shows `host` the totals five times a second. A source that dies leaves the others running.
pub fn monitor(mut watches: Watches, request: &Request, host: &mut dyn Host) -> Result<Partial<Report>, Error> {
    monitor_with(&mut watches, request, host, &mut |_| ())
}

/// The same on sensors that others use too. `between` is called after each refresh.
pub(crate) fn monitor_with(
    watches: &mut Watches,
    request: &Request,
    host: &mut dyn Host,
    between: &mut dyn FnMut(&mut Watches),
) -> Result<Partial<Report>, Error> {
    check_out(request.out.as_deref())?;
    let folder = request.out.clone().unwrap_or_else(|| new_folder(&format!("{}-monitor", now())));
    let mut writers = match create_writers(watches, &folder) {
        Err(error) if request.out.is_none() => {
            host.warn(&BenchWarning::NotRecorded { why: error.to_string() }.into());
            Vec::new()
        }
        created => created?,
    };
    save(watches, &mut [])?;

    watches.begin(host);
    let started = SystemTime::now();
    let planned_s = request.duration_s.unwrap_or(f64::INFINITY);
    let mut refreshes = 0;
    let mut saved = Ok(());
    while watches.elapsed_s() < planned_s && watches.is_alive() && !host.is_interrupted() && saved.is_ok() {
        watches.sleep_s(REFRESH_S.min(planned_s - watches.elapsed_s()));
        watches.collect(planned_s, host);
        show(watches, host);
        between(watches);
        refreshes += 1;
        if refreshes % REFRESHES_PER_SAVE == 0 {
            saved = save(watches, &mut writers);
            watches.look_for_strangers();
        }
    }
    let duration_s = watches.elapsed_s().min(planned_s);
    let totals = watches.finish(duration_s, host);
    saved = saved.and_then(|()| save(watches, &mut writers));

    let folder = if writers.is_empty() { None } else { Some(folder.as_path()) };
    let mut parts = Vec::new();
    for (part, sources) in watches.parts.iter().zip(&totals.parts) {
        parts.push(part_report(part, sources, started, duration_s, folder));
    }
    let sources = watches.whole(&totals);
    let mut report = Report {
        origin: watches.origin(),
        best: watches.best(&sources),
        sources,
        notes: parts.iter().flat_map(|part| part.notes.clone()).collect(),
        warnings: watches.gather(parts.iter().map(|part| part.warnings.clone())),
        folder: folder.map(Path::to_owned),
        was_cut_short: planned_s.is_finite() && duration_s < planned_s,
        ..parts[parts.len() - 1].clone()
    };
    if watches.is_box() {
        parts.retain(|part| part.index.is_some());
        report = Report { gpu_uuid: None, gpu: None, index: None, cards: parts, ..report };
    }
    for own in report.cards.iter().chain([&report]) {
        if let Some(folder) = &own.folder {
            saved = saved.and_then(|()| write_json(&folder.join(files::MONITOR), own));
        }
    }
    let lost = watches.take_fault().map(|fault| Error::Bench(fault.into()));
    Ok(Partial { result: report, stopped: lost.or(saved.err().map(Error::from)) })
}

fn part_report(
    part: &CardWatch,
    sources: &[SourceTotal],
    started: SystemTime,
    duration_s: f64,
    folder: Option<&Path>,
) -> Report {
    let watch = &part.watch;
    let mut notes = Vec::from_iter(what_the_meters_miss(&watch.rig).map(String::from));
    notes.extend(watch.faults.iter().map(|fault| format!("Lost {fault}.")));
    let mut warnings = watch.warnings(sources);
    warnings.add_all(watch.partly_covered(sources));
    Report {
        format_version: Format::Monitor.version(),
        origin: watch.origin(),
        started: humantime::format_rfc3339_seconds(started).to_string(),
        started_unix_s: started.duration_since(UNIX_EPOCH).ok().map(|since| since.as_secs_f64()),
        start_s: watch.start_s(),
        duration_s,
        gpu_uuid: watch.gpu.as_ref().map(|gpu| gpu.uuid.clone()),
        gpu: watch.gpu.as_ref().map(Device::label),
        best: best_source(sources),
        warnings,
        rig: watch.rig.clone(),
        sources: sources.to_vec(),
        cards: Vec::new(),
        index: part.index,
        notes,
        folder: folder.map(|folder| part_folder(folder, part)),
        was_cut_short: false,
    }
}
