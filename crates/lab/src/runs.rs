//! What is on disk, and how one card has changed over time.

pub use picojoule_store::RUNS;

use crate::catalogue::Catalogue;
use crate::{Destination, Error, tables};
use picojoule_store::{list_runs, read_agreement};
use picojoule_types::history::{HistoryPoint, ListedRun, RunKind, Scale};
use picojoule_types::{GpuChoice, Origin, Warnings};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const SECONDS_PER_DAY: f64 = 86_400.0;

/// Which runs to list.
#[derive(Clone, Debug)]
pub struct Request {
    /// It is searched with all that lies beneath it.
    pub folder: PathBuf,
    /// A card's UUID, or the start of one. Its history is then given too.
    pub uuid: Option<String>,
    /// The first day, as `2027-06-30`.
    pub since: Option<String>,
    /// A page for the history of the one card that is left.
    pub out: Option<Destination>,
}

/// The runs that were found.
#[derive(Debug, Serialize)]
pub struct Report {
    /// By card, and then by date.
    pub runs: Vec<ListedRun>,
    /// One card's sweeps and checks of NVML, the oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<HistoryPoint>>,
    /// What could not be read.
    #[serde(flatten)]
    pub warnings: Warnings,
}

fn is_wanted(run: &ListedRun, request: &Request) -> bool {
    let is_its = |start: &String| run.uuid.as_ref().is_some_and(|uuid| GpuChoice::Uuid(start.clone()).picks(0, uuid));
    request.uuid.as_ref().is_none_or(is_its)
        && request.since.as_ref().is_none_or(|day| run.started.as_ref() >= Some(day))
}

/// `None` for a run that has no figure to rely on.
fn point(run: &ListedRun, core: &BTreeSet<&str>) -> Result<Option<HistoryPoint>, Error> {
    let Some(started) = run.started.clone() else { return Ok(None) };
    let point = HistoryPoint { path: run.path.clone(), started, driver: run.driver.clone(), ..HistoryPoint::default() };
    if run.kind == RunKind::Agree {
        let of_the_board = read_agreement(&run.path)?.filter(|it| it.calibration.is_some());
        let gain = of_the_board.and_then(|it| it.readings.first()?.quantity("gain"));
        return Ok(gain.map(|gain| HistoryPoint { gain: Some(gain), ..point }));
    }
    if run.kind != RunKind::Sweep || matches!(run.verdict.as_deref(), Some("unfinished" | "repeat")) {
        return Ok(None);
    }
    let table = tables::load(&run.path)?;
    let sound =
        table.rows.iter().filter(|row| core.contains(&*row.id) && !row.flags.iter().any(|flag| flag.casts_doubt()));
    Ok(Some(HistoryPoint {
        scale: Some(Scale::of(&table)),
        clock_mhz: table.clock_mhz,
        temperature_c: table.temperature_c,
        floor_w: table.board.floor_w,
        rows_pj: sound.filter_map(|row| Some((row.id.clone(), row.energy_pj?))).collect(),
        ..point
    }))
}

fn history(runs: &[ListedRun], catalogue: &Catalogue, warnings: &mut Warnings) -> Result<Vec<HistoryPoint>, Error> {
    let entries = catalogue.matching(&[])?;
    let core = entries.iter().filter(|entry| entry.is_core).map(|entry| entry.id.as_str()).collect();
    let mut points = Vec::new();
    for run in runs {
        match point(run, &core) {
            Ok(point) => points.extend(point),
            Err(error) => warnings.add(error),
        }
    }
    let time = |point: &HistoryPoint| humantime::parse_rfc3339_weak(&point.started).ok();
    let first = points.first().and_then(time);
    let mut first_pj: BTreeMap<(bool, String), f64> = BTreeMap::new();
    for point in &mut points {
        let since = time(point).zip(first).and_then(|(own, first)| own.duration_since(first).ok());
        point.days = since.unwrap_or_default().as_secs_f64() / SECONDS_PER_DAY;
        for (id, &energy_pj) in &point.rows_pj {
            let key = (point.scale == Some(Scale::Nvml), id.clone());
            point.rows_over_first.insert(id.clone(), energy_pj / *first_pj.entry(key).or_insert(energy_pj));
        }
    }
    Ok(points)
}

/// Lists the results beneath a folder. One that is damaged is listed as that, and does not stop the others.
///
/// ```
/// use picojoule_lab::{catalogue, runs};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path().to_owned();
/// let request = runs::Request { folder, uuid: None, since: Some("2027-01-01".into()), out: None };
/// assert!(runs::list(&request, || catalogue::load(&[]))?.runs.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn list(request: &Request, catalogue: impl FnOnce() -> Result<Catalogue, Error>) -> Result<Report, Error> {
    let listing = list_runs(&request.folder)?;
    let mut runs: Vec<ListedRun> = listing.runs.into_iter().filter(|run| is_wanted(run, request)).collect();
    runs.sort_by_cached_key(|run| (run.uuid.is_none(), run.uuid.clone(), run.started.clone(), run.path.clone()));
    let mut report = Report { runs, history: None, warnings: listing.problems.into_iter().collect() };
    if request.uuid.is_none() && request.out.is_none() {
        return Ok(report);
    }
    let cards: BTreeSet<String> = report.runs.iter().filter_map(|run| run.uuid.clone()).collect();
    let [uuid] = &Vec::from_iter(&cards)[..] else {
        return if request.out.is_some() { Err(Error::NotOneCard(cards.into_iter().collect())) } else { Ok(report) };
    };
    let points = history(&report.runs, &catalogue()?, &mut report.warnings)?;
    if let Some(out) = &request.out {
        let is_simulated = report.runs.iter().any(|run| run.origin == Some(Origin::Simulated));
        let origin = if is_simulated { Origin::Simulated } else { Origin::Hardware };
        out.write("a history", &picojoule_report::history_page(uuid, origin, &points, &report.warnings))?;
    }
    report.history = Some(points);
    Ok(report)
}
