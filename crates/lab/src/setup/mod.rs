//! From meters that are plugged in to a rig file: which they are, and which of their rails feed the card.

mod file;
mod wiring;

pub use picojoule_bench::RailRise;
pub use picojoule_meter::PortInfo;

use crate::experiment::record_run;
use crate::{Destination, Error, Host, Progress, RigSpec, Setup};
use picojoule_bench::{BenchError, LoadStep, quickest_reading};
use picojoule_meter::{MeterFault, identify, list_ports, model, slowest_meter_s};
use picojoule_sweep::Experiment;
use picojoule_types::{GpuLabel, MeasuringPoint, MeterConfig, Origin, Plateau, Purpose, Run};
use serde::Serialize;
use std::path::PathBuf;

/// What messages call the output.
pub const RIG_FILE: &str = "a rig file";

/// Why no rig file was written.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "setup-")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum SetupError {
    #[error("no meter was found: {ports}")]
    NoMeter { ports: String },
    #[error("the meter on {port} is `{identity}`, which has no driver of its own")]
    NeedsDialogue { port: String, identity: String },
    #[error("no rail of {meter} follows this card's load: {rails}")]
    NotThisCard { meter: String, rails: String },
    #[error("the meters rose by {meters_w:.0} W where NVML rose by {nvml_w:.0} W, so they see more than this card")]
    TooMuch { meters_w: f64, nvml_w: f64 },
    #[error("cannot make a temporary folder: {0}")]
    Scratch(std::io::Error),
}

/// What to set up.
#[derive(Clone, Debug)]
pub struct Request {
    /// The card, and any meters that are already known. What else a rig file says is kept.
    pub rig: RigSpec,
    /// Ports whose meters are to be identified. If neither these nor `rig` name a meter, every USB port is tried.
    pub ports: Vec<String>,
    /// What the DC meter sees, in place of what its rails suggest.
    pub point: Option<MeasuringPoint>,
    /// The rig file to write.
    pub out: Destination,
}

/// A port, and what was found on it.
#[derive(Debug, Serialize)]
pub struct Port {
    /// Its path.
    pub path: String,
    /// The meter, or why none is known, in words.
    pub found: String,
}

/// A meter, and what its rails did.
#[derive(Debug, Serialize)]
pub struct Meter {
    /// As it is written to the rig file.
    #[serde(flatten)]
    pub config: MeterConfig,
    /// What it says of itself.
    pub identity: String,
    /// Each input, from the floor to a full load.
    pub rises: Vec<RailRise>,
}

/// What `setup` found and wrote.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Measured or simulated.
    pub origin: Origin,
    /// The card that was loaded.
    pub gpu: GpuLabel,
    /// Those that were searched.
    pub ports: Vec<Port>,
    /// Those that the rig file now has.
    pub meters: Vec<Meter>,
    /// What the load added by NVML, if that has a reading.
    pub nvml_rise_w: Option<f64>,
    /// What was assumed, for the user to confirm.
    pub notes: Vec<String>,
    /// The rig file.
    pub rig: PathBuf,
}

/// The meter that answers on `port`, with all its rails, and what it says of itself.
fn meter_on(port: &str) -> Result<Option<(MeterConfig, String)>, Error> {
    let fault = |error| BenchError::from(MeterFault { name: port.to_owned(), error });
    let Some(found) = identify(port).map_err(fault)?.pop() else { return Ok(None) };
    let config = model(found.kind.as_str()).map_err(|error| fault(error.into()))?.usual_config(port);
    if picojoule_meter::check(&config).is_err() {
        return Err(SetupError::NeedsDialogue { port: port.to_owned(), identity: found.identity }.into());
    }
    Ok(Some((MeterConfig { baud: found.baud, ..config }, found.identity)))
}

/// A port that is not on USB is often a console, so it is tried only if it is named.
fn search(request: &Request, host: &mut dyn Host) -> (Vec<Port>, Vec<MeterConfig>) {
    let mut candidates: Vec<(String, Option<String>)> =
        request.ports.iter().map(|it| (it.clone(), Some(it.clone()))).collect();
    if candidates.is_empty() && request.rig.rig.meters.is_empty() {
        for port in list_ports() {
            let name = port.vendor_id.map(|_| port.stable_name.unwrap_or(port.path.clone()));
            candidates.push((port.path, name));
        }
    }
    let mut ports = Vec::new();
    let mut meters = Vec::new();
    for (path, name) in candidates {
        host.show(Progress { done_s: 0.0, planned_s: 0.0, doing: &format!("listening on {path}") });
        let found = match name.map(|name| meter_on(&name)) {
            None => "not on USB, so tried only with --port".into(),
            Some(Err(error)) => error.to_string(),
            Some(Ok(None)) => "nothing answers".into(),
            Some(Ok(Some((config, identity)))) => {
                meters.push(config);
                identity
            }
        };
        ports.push(Port { path, found });
    }
    (ports, meters)
}

fn load_step(run: &Run) -> LoadStep {
    let of = |purpose| run.plateaus.iter().filter(|it| it.purpose == purpose).map(Plateau::steady_window).collect();
    LoadStep { low: of(Purpose::Floor), high: of(Purpose::Row) }
}

fn nvml_rise_w(run: &Run, step: &LoadStep) -> Option<f64> {
    let sensor = quickest_reading(&run.readings.nvml)?.into();
    let level_w =
        |windows: &[_]| picojoule_stats::mean(windows.iter().filter_map(|it| run.readings.power_w(sensor, *it)));
    Some(level_w(&step.high)? - level_w(&step.low)?)
}

/// Steps the card's load with every rail recorded, and writes a rig file of the rails that followed.
///
/// ```
/// use picojoule_lab::setup::{Request, setup};
/// use picojoule_lab::{Destination, RigSpec, Unattended};
///
/// # let folder = tempfile::tempdir()?;
/// let out = Destination { path: folder.path().join("rig.toml"), force: false };
/// let request = Request { rig: RigSpec::load(Some("sim".as_ref()), None)?, ports: Vec::new(), point: None, out };
/// assert_eq!(setup(&request, &mut Unattended)?.meters[0].config.rails, ["pcie1", "pcie2", "eps1"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn setup(request: &Request, host: &mut dyn Host) -> Result<Report, Error> {
    request.out.check(RIG_FILE)?;
    let (ports, found) = search(request, host);
    let spec = request.rig.clone().with_meters(&found)?;
    if spec.rig.meters.is_empty() {
        let tried: Vec<String> = ports.iter().map(|port| format!("{}: {}", port.path, port.found)).collect();
        let ports = if tried.is_empty() { "this machine has no serial port".into() } else { tried.join("; ") };
        return Err(SetupError::NoMeter { ports }.into());
    }

    let scratch = tempfile::tempdir().map_err(SetupError::Scratch)?;
    let experiment = Experiment::Wiring { meter_interval_s: slowest_meter_s(&spec.rig) };
    let recording = Setup { out: Some(scratch.path().join("run")), ..Setup::new(spec.clone()) };
    let run = match record_run(&recording, experiment, false, host) {
        // The folder is about to go, so the error must not point to it.
        Err(Error::Stopped { cause, .. }) => return Err(*cause),
        recorded => recorded?.run,
    };

    let step = load_step(&run);
    let mut meters = Vec::new();
    for (config, identity) in spec.rig.meters.iter().zip(&run.info.meter_identities) {
        meters.push(Meter {
            rises: step.rises(config, &run.readings),
            config: config.clone(),
            identity: identity.clone(),
        });
    }
    let nvml_rise_w = nvml_rise_w(&run, &step);
    let notes = wiring::decide(&mut meters, nvml_rise_w, request.point)?;
    let gpu = run.info.gpu.label();
    let text = file::text(&spec, &gpu, &meters);
    RigSpec::parse(&text, &request.out.path.display().to_string())?;
    request.out.write(RIG_FILE, &text)?;
    Ok(Report { origin: run.info.origin, gpu, ports, meters, nvml_rise_w, notes, rig: request.out.path.clone() })
}
