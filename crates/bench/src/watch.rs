//! A rig's sensors alone. No CUDA context is made, because one would hold the card above idle.

use crate::host::start_worker;
use crate::live::LiveSensors;
use crate::sensors::{connect_meter, probe};
use crate::simulated::{PacedClock, start_simulator};
use crate::{BenchError, BenchWarning, Host, RigSpec, SensorError, Sensors, Tally, quickest_reading};
use picojoule_gpu::{GpuError, Launcher, NvmlTelemetry};
use picojoule_types::{
    Clock, Device, MeasuringPoint, MeterConfig, NvmlSample, Origin, Readings, SourceTotal, SystemClock, Window,
};
use std::time::Duration;

/// The simulated card that is watched: the one that the default seed gives.
const SEED: u64 = 1;
const UNBEGUN: Window = Window { start_s: f64::INFINITY, end_s: f64::INFINITY };
const WAITING_STEP_S: f64 = 0.02;
/// The second that a slow meter is given to answer, and time to pass the reading on.
const SLOWEST_REPLY_S: f64 = 1.2;

/// Running totals of every source.
pub struct Watch {
    /// The clock of every sample.
    pub clock: Box<dyn Clock>,
    /// `None` where only meters are read.
    pub gpu: Option<Device>,
    /// Why each source that has died did.
    pub faults: Vec<SensorError>,
    /// How many are left.
    pub live_sources: usize,
    /// The readings that have not been taken away to be saved, if they are wanted.
    pub unsaved: Option<Readings>,
    sensors: Box<dyn Sensors>,
    tally: Tally,
    blank_tally: Tally,
    /// The longest that a live source takes to report a moment.
    delay_s: f64,
}

fn find_gpu(spec: &RigSpec, host: &dyn Host) -> Result<(Device, NvmlTelemetry), GpuError> {
    let (_, device) = start_worker(host)?.find(&spec.rig.gpu)?;
    let nvml = NvmlTelemetry::open(&device.uuid)?;
    Ok((device, nvml))
}

/// A rig that has meters can do without a GPU.
fn find_gpu_if_any(spec: &RigSpec, host: &mut dyn Host) -> Result<Option<(Device, NvmlTelemetry)>, GpuError> {
    match find_gpu(spec, host) {
        Ok(found) => Ok(Some(found)),
        Err(error @ (GpuError::NoDriver | GpuError::NoGpu)) if !spec.rig.meters.is_empty() => {
            host.warn(&BenchWarning::MetersOnly { why: error.to_string() }.into());
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

impl Watch {
    /// Starts the meters, and NVML if it is wanted and there is a GPU.
    pub fn open(spec: &RigSpec, with_gpu: bool, host: &mut dyn Host) -> Result<Self, BenchError> {
        let rig = &spec.rig;
        if let Some(parameters) = &spec.simulation {
            let mut simulator = start_simulator(rig, parameters, SEED, 0)?;
            let probes = simulator.drain().nvml;
            let gpu = simulator.device().clone();
            let clock = PacedClock::start(simulator.clone());
            return Self::new(spec, Box::new(simulator), Box::new(clock), Some(gpu), &probes);
        }
        let found = if with_gpu { find_gpu_if_any(spec, host)? } else { None };
        let (gpu, mut nvml) = found.unzip();
        let probes = nvml.as_mut().map(|nvml| probe(nvml)).unwrap_or_default();
        let meters = rig.meters.iter().map(connect_meter).collect::<Result<_, _>>()?;
        let clock = SystemClock::start();
        let sensors = LiveSensors::start(clock, nvml, Duration::from_millis(rig.nvml_poll_ms.into()), meters)?;
        Self::new(spec, Box::new(sensors), Box::new(clock), gpu, &probes)
    }

    fn new(
        spec: &RigSpec,
        sensors: Box<dyn Sensors>,
        clock: Box<dyn Clock>,
        gpu: Option<Device>,
        probes: &[NvmlSample],
    ) -> Result<Self, BenchError> {
        let meters = &spec.rig.meters;
        let has_counter = probes.iter().any(|sample| sample.energy_j.is_some());
        let tally = Tally::new(UNBEGUN, quickest_reading(probes), has_counter, meters.iter().map(MeterConfig::source));
        if tally.totals().is_empty() {
            return Err(BenchError::NoPowerSource);
        }
        Ok(Self {
            sensors,
            clock,
            live_sources: meters.len() + usize::from(gpu.is_some()),
            gpu,
            blank_tally: tally.clone(),
            tally,
            delay_s: SLOWEST_REPLY_S
                + f64::from(spec.rig.nvml_poll_ms) / 100.0
                + 2.0 * picojoule_meter::slowest_meter_s(&spec.rig),
            faults: Vec::new(),
            unsaved: None,
        })
    }

    /// Whether the figures are measured or simulated.
    pub fn origin(&self) -> Origin {
        self.gpu.as_ref().map_or(Origin::Hardware, Device::origin)
    }

    /// Takes in what has arrived. Nothing after `end_s` counts.
    pub fn collect(&mut self, end_s: f64, host: &mut dyn Host) {
        let readings = self.sensors.drain();
        if self.clock.now_s() >= end_s {
            self.tally.window.end_s = end_s;
        }
        self.tally.add(&readings);
        self.tally.forget_latest_before(self.clock.now_s().min(end_s) - self.delay_s);
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.append(readings);
        }
        while let Err(fault) = self.sensors.check() {
            self.live_sources = self.live_sources.saturating_sub(1);
            if self.live_sources > 0 {
                host.warn(&BenchWarning::SourceLost { why: fault.to_string() }.into());
            }
            self.faults.push(fault);
        }
    }

    fn wait_until_passed(&mut self, time_s: f64, host: &mut dyn Host) {
        let give_up_s = self.clock.now_s() + self.delay_s;
        let end_s = self.tally.window.end_s;
        self.collect(end_s, host);
        while !self.tally.has_passed(time_s) && self.clock.now_s() < give_up_s && self.live_sources > 0 {
            self.clock.sleep_s(WAITING_STEP_S);
            self.collect(end_s, host);
        }
    }

    /// Starts a new tally once every source is delivering, and returns its start.
    pub fn begin(&mut self, host: &mut dyn Host) -> f64 {
        self.tally = self.blank_tally.clone();
        self.wait_until_passed(f64::MIN, host);
        self.tally.window.start_s = self.clock.now_s();
        self.tally.window.start_s
    }

    /// Ends the tally at `end_s`, once every source has reported that moment.
    pub fn finish(&mut self, end_s: f64, host: &mut dyn Host) -> Vec<SourceTotal> {
        self.tally.window.end_s = end_s;
        self.wait_until_passed(end_s, host);
        self.totals()
    }

    /// Each source, and the sum of the meters on the cables and the slot where there are both.
    pub fn totals(&self) -> Vec<SourceTotal> {
        let mut totals = self.tally.totals();
        let is_at = |point| totals.iter().any(|total| total.point == point);
        if is_at(MeasuringPoint::Cables) && is_at(MeasuringPoint::Slot) {
            let is_part = |total: &&SourceTotal| matches!(total.point, MeasuringPoint::Cables | MeasuringPoint::Slot);
            let sum = totals.iter().filter(is_part).cloned().reduce(add);
            totals.extend(sum);
        }
        totals
    }
}

fn add(a: SourceTotal, b: SourceTotal) -> SourceTotal {
    let sum = |value: fn(&SourceTotal) -> Option<f64>| Some(value(&a)? + value(&b)?);
    SourceTotal {
        name: "cables + slot".into(),
        point: MeasuringPoint::Board,
        samples: a.samples + b.samples,
        mean_w: sum(|total| total.mean_w),
        energy_j: sum(|total| total.energy_j),
        latest_w: sum(|total| total.latest_w),
        covered_s: a.covered_s.min(b.covered_s),
        gaps: a.gaps + b.gaps,
        gap_spans_s: [a.gap_spans_s, b.gap_spans_s].concat(),
    }
}
