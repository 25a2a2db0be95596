//! Watches a rig's power live, and records it.

use crate::recording::check_out;
use crate::{Error, Host, Partial, RigSpec};
use picojoule_bench::{BenchWarning, Watch, best_source, what_the_meters_miss};
use picojoule_store::{SampleWriter, StoreError, new_folder, now, write_json};
use picojoule_types::{Device, Format, GpuLabel, Origin, Readings, Rig, SourceTotal, Warnings};
use serde::Serialize;
use std::path::PathBuf;

const REFRESH_S: f64 = 0.2;
const REFRESHES_PER_SAVE: u64 = 5;

/// What to watch, and for how long.
#[derive(Clone, Debug)]
pub struct Request {
    /// Read NVML as well as the meters.
    pub with_gpu: bool,
    /// Without one, until interrupted.
    pub duration_s: Option<f64>,
    /// A new or empty folder to record to. Without one, a new folder under `runs/`.
    pub out: Option<PathBuf>,
}

/// What each source measured: `monitor.json`.
#[derive(Debug, Serialize)]
pub struct Report {
    /// See [`Format::Monitor`].
    pub format_version: u32,
    /// Measured or simulated.
    pub origin: Origin,
    /// RFC 3339, UTC.
    pub started: String,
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
    /// Each one's mean, energy and gaps.
    pub sources: Vec<SourceTotal>,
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

fn save(watch: &mut Watch, writer: &mut Option<SampleWriter>) -> Result<(), StoreError> {
    let readings = watch.unsaved.replace(Readings::default()).unwrap_or_default();
    writer.as_mut().map_or(Ok(()), |writer| writer.append(&readings))
}

/// Shows `host` the totals five times a second. A source that dies leaves the others running.
pub fn monitor(spec: &RigSpec, request: &Request, host: &mut dyn Host) -> Result<Partial<Report>, Error> {
    check_out(request.out.as_deref())?;
    let mut watch = Watch::open(spec, request.with_gpu, host)?;
    let folder = request.out.clone().unwrap_or_else(|| new_folder(&format!("{}-monitor", now())));
    let created = SampleWriter::create(&folder, watch.origin(), watch.gpu.is_some(), &spec.rig.meters);
    let mut writer = match created {
        Err(error) if request.out.is_none() => {
            host.warn(&BenchWarning::NotRecorded { why: error.to_string() }.into());
            None
        }
        created => Some(created?),
    };
    watch.unsaved = Some(Readings::default());

    let start_s = watch.begin(host);
    let started = now();
    let planned_end_s = start_s + request.duration_s.unwrap_or(f64::INFINITY);
    let mut refreshes = 0;
    let mut saved = Ok(());
    while watch.clock.now_s() < planned_end_s && watch.live_sources > 0 && !host.is_interrupted() && saved.is_ok() {
        watch.clock.sleep_s(REFRESH_S.min(planned_end_s - watch.clock.now_s()));
        watch.collect(planned_end_s, host);
        host.show_totals(watch.origin(), watch.clock.now_s() - start_s, &watch.totals());
        refreshes += 1;
        if refreshes % REFRESHES_PER_SAVE == 0 {
            saved = save(&mut watch, &mut writer);
            watch.look_for_strangers();
        }
    }
    let end_s = watch.clock.now_s().min(planned_end_s);
    let sources = watch.finish(end_s, host);
    saved = saved.and_then(|()| save(&mut watch, &mut writer));

    let mut notes = Vec::from_iter(what_the_meters_miss(&spec.rig).map(String::from));
    notes.extend(watch.faults.iter().map(|fault| format!("Lost {fault}.")));
    let mut warnings = watch.warnings(&sources);
    warnings.add_all(watch.partly_covered(&sources));
    let report = Report {
        format_version: Format::Monitor.version(),
        origin: watch.origin(),
        started,
        start_s,
        duration_s: end_s - start_s,
        gpu_uuid: watch.gpu.as_ref().map(|gpu| gpu.uuid.clone()),
        gpu: watch.gpu.as_ref().map(Device::label),
        best: best_source(&sources),
        warnings,
        rig: spec.rig.clone(),
        sources,
        notes,
        folder: writer.map(|_| folder),
        was_cut_short: planned_end_s.is_finite() && end_s < planned_end_s,
    };
    if let Some(folder) = &report.folder {
        saved = saved.and_then(|()| write_json(&folder.join("monitor.json"), &report));
    }
    let lost = watch.faults.pop().map(|fault| Error::Bench(fault.into()));
    Ok(Partial { result: report, stopped: lost.or(saved.err().map(Error::from)) })
}
