//! Scores predictions, ours and others', against measurements of the suite or of a user's own launches.

mod judge;
pub(crate) mod list;
mod measure;
mod samples;
pub(crate) mod walk;

use crate::predict::Basis;
use crate::recording::{new_folder, now};
use crate::{Error, Host, RigSpec, bench, calibration};
use list::Entry;
use picojoule_predict::{Model, Profile, Rivals, score};
use picojoule_store::{check_vacant, replace, write_json};
use picojoule_types::validation::{Predictor, Validation};
use picojoule_types::{Device, FORMAT_VERSION, Origin, Sensor, Table};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub enum Measurements {
    Listed(PathBuf),
    Suite(Box<Suite>),
}

#[derive(Clone, Debug)]
pub struct Suite {
    pub rig: RigSpec,
    pub short: bool,
    /// Families, kernels or launches. Without any, all.
    pub only: Vec<String>,
    /// Without one, the table's, which on the simulator is the same card.
    pub seed: Option<u64>,
    pub calibration: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub measurements: Measurements,
    pub basis: Basis,
    /// Measuring the suite always writes a folder: without this, a new one under `runs/`.
    pub out: Option<PathBuf>,
}

/// The scores of what was reached, and why it ended early if it did.
pub struct Outcome {
    pub validation: Validation,
    pub stopped: Option<Error>,
}

fn make_folder(folder: &Path) -> Result<(), Error> {
    std::fs::create_dir_all(folder).map_err(|source| Error::Unwritable { path: folder.to_owned(), source })
}

/// Why the table and the measurements may differ without any model being at fault.
fn mismatches(table: &Table, device: &Device, sensor: Sensor, is_calibrated: bool) -> Vec<String> {
    let is_same_card = table.sources.iter().any(|source| source.gpu_uuid == device.uuid);
    let found = [
        (table.gpu != device.name)
            .then(|| format!("The table is from another GPU, {}, and this is {}.", table.gpu, device.name)),
        (table.gpu == device.name && !is_same_card).then(|| {
            "The table is from another card of this model, whose sensor and chip differ from this one's.".into()
        }),
        ((table.sensor == Sensor::Meter || table.calibration_gain.is_some())
            != (sensor == Sensor::Meter || is_calibrated))
            .then(|| {
                "Only one of the table and the measurements is on a meter's scale, so NVML's gain is in every error."
                    .into()
            }),
    ];
    found.into_iter().flatten().collect()
}

fn measure_suite(
    suite: &Suite,
    table: Option<&Table>,
    folder: &Path,
    validation: &mut Validation,
    host: &mut dyn Host,
) -> Result<(Vec<Entry>, Option<Error>), Error> {
    let entries = measure::suite(suite.short, &suite.only)?;
    let seed = suite.seed.or(table.and_then(|table| Some(table.sources.first()?.seed))).unwrap_or(1);
    let mut open = bench::open(&suite.rig, seed, 0, host)?;
    let (device, sensor) = (open.bench.launcher.device().clone(), open.bench.sensor);
    let calibration = suite.calibration.as_deref().map(|path| calibration::load(path, &device)).transpose()?;
    let reading = calibration.as_ref().and_then(|calibration| calibration.of(sensor));
    validation
        .warnings
        .add_uncoded(open.shared.iter().map(|why| format!("Others' work may be in the energies: {why}.")));
    validation
        .warnings
        .add_uncoded(table.iter().flat_map(|table| mismatches(table, &device, sensor, reading.is_some())));
    validation.warnings.iter().for_each(|warning| host.warn(warning));
    validation.measured_by = format!("{sensor} on {}", device.name);
    let samples = samples::Samples::create(folder, &open)?;
    let correct = |watts| reading.map_or(watts, |reading| reading.board_w(watts));
    let mut session =
        measure::Session { open: &mut open, samples, folder, seed, short: suite.short, correct: &correct };
    let measured = session.measure(&entries, host);
    let (reached, throttled) = (measured.entries.len() + measured.failures.len(), measured.throttled);
    validation.failures = measured.failures;
    validation.warnings.add_uncoded(
        (throttled > 0).then(|| format!("The card throttled in {throttled} launches, which are scored as they ran.")),
    );
    validation.warnings.add_uncoded(
        (reached < entries.len()).then(|| format!("It stopped after {reached} of {} launches.", entries.len())),
    );
    Ok((measured.entries, measured.stopped))
}

fn models<'t>(
    entries: &[Entry],
    basis: &Basis,
    table: Option<&'t Table>,
) -> Result<BTreeMap<Option<String>, Model<'t>>, Error> {
    let mut models = BTreeMap::new();
    for entry in entries {
        if !models.contains_key(&entry.device) {
            let own = Basis { device: basis.device.clone().or(entry.device.clone()), ..basis.clone() };
            let is_its_fault = basis.device.is_none() && entries.iter().any(|other| other.device.is_some());
            let blame = |error| {
                if is_its_fault { Error::InLaunch { name: entry.name.clone(), cause: Box::new(error) } } else { error }
            };
            models.insert(entry.device.clone(), own.model(table).map_err(blame)?);
        }
    }
    Ok(models)
}

fn add_scores(
    validation: &mut Validation,
    entries: &[Entry],
    walker: &walk::Walker,
    rivals: Option<&Rivals>,
) -> Result<(), Error> {
    let (mut first_error, mut doubts) = (None, BTreeMap::<String, usize>::new());
    for (entry, verdict) in entries.iter().zip(walker.walk(entries, |stop| judge::judge(stop, rivals))) {
        match verdict {
            Ok(_) if entry.time_s.or(entry.energy_j).is_none() => {
                validation.failures.push(format!("{}: it has no measurement", entry.name))
            }
            Ok((launch, own)) => {
                own.into_iter().for_each(|doubt| *doubts.entry(doubt).or_default() += 1);
                validation.launches.push(launch);
            }
            Err(error) => {
                validation.failures.push(format!("{}: {error}", entry.name));
                first_error.get_or_insert(error);
            }
        }
    }
    first_error.filter(|_| validation.launches.is_empty()).map_or(Ok(()), Err)?;
    validation.warnings.add_uncoded(doubts.into_iter().map(|(doubt, count)| format!("{doubt} ({count} launches)")));
    score::add_constants(&mut validation.launches);
    validation.scores = score::scores(&validation.launches);
    validation.worst =
        [Predictor::Time, Predictor::Energy].map(|model| score::worst(&validation.launches, model)).concat();
    let has_energies = entries.iter().any(|entry| entry.energy_j.is_some());
    validation.warnings.add_uncoded(match rivals.map(Rivals::has_baselines).filter(|_| has_energies) {
        None if has_energies => Some("Energies are not predicted without --table."),
        Some(false) => Some("Baseline subtraction and differential repeat need a table from `sweep --baselines`."),
        _ => None,
    });
    Ok(())
}

/// For `model`.
fn feature_table(validation: &Validation) -> String {
    let rows = validation.launches.iter().map(|launch| {
        let power_w = launch.energy_j.zip(launch.time_s).map(|(energy_j, time_s)| (energy_j / time_s).to_string());
        let texts = vec![
            ("name", launch.name.clone()),
            ("kernel", launch.kernel.clone()),
            ("gpu", validation.gpu.clone()),
            ("origin", validation.origin.map(|origin| origin.to_string()).unwrap_or_default()),
            ("power_w", power_w.unwrap_or_default()),
        ];
        (texts, &launch.features)
    });
    crate::features::to_csv(&rows.collect::<Vec<_>>())
}

pub fn validate(request: &Request, host: &mut dyn Host) -> Result<Outcome, Error> {
    request.out.as_deref().map(check_vacant).transpose()?;
    let is_sustained = request.basis.is_sustained || matches!(request.measurements, Measurements::Suite(_));
    let (basis, table) = (&Basis { is_sustained, ..request.basis.clone() }, request.basis.read_table()?);
    let mut validation =
        Validation { format_version: FORMAT_VERSION, out: request.out.clone(), ..Validation::default() };
    let (folder, (entries, stopped)) = match &request.measurements {
        Measurements::Listed(path) => {
            validation.measured_by = format!("the list {}", path.display());
            (path.parent().map(Path::to_owned).unwrap_or_default(), (list::read(path)?, None))
        }
        Measurements::Suite(suite) => {
            // Minutes of measuring are not spent on a table that cannot predict.
            basis.model(table.as_ref())?;
            let folder = validation.out.get_or_insert_with(|| new_folder(&format!("validate-{}", now()))).clone();
            (folder.clone(), measure_suite(suite, table.as_ref(), &folder, &mut validation, host)?)
        }
    };
    let stopped = match stopped {
        Some(error) if entries.is_empty() => return Err(error),
        stopped => stopped,
    };
    let (models, rivals) = (models(&entries, basis, table.as_ref())?, table.as_ref().map(Rivals::new));
    let listed = |describe: fn(&Profile) -> &String| {
        models
            .values()
            .map(|it| describe(it.profile()).as_str())
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
            .join(", ")
    };
    (validation.gpu, validation.constants) = (listed(|it| &it.name), listed(|it| &it.source));
    let origins = || entries.iter().map(|entry| entry.origin);
    let is_simulated = origins().chain([table.as_ref().map(|it| it.origin)]).any(|it| it == Some(Origin::Simulated));
    validation.origin = if is_simulated { Some(Origin::Simulated) } else { origins().reduce(Option::and).flatten() };
    validation.warnings.add_all(models.values().flat_map(Model::warnings));
    add_scores(&mut validation, &entries, &walk::Walker { models: &models, basis, folder: &folder }, rivals.as_ref())?;
    if let Some(out) = &validation.out {
        make_folder(out)?;
        write_json(&out.join("validation.json"), &validation)?;
        replace(&out.join("features.csv"), feature_table(&validation).as_bytes())?;
        replace(&out.join("report.html"), picojoule_report::validation_page(&validation).as_bytes())?;
    }
    Ok(Outcome { validation, stopped })
}
