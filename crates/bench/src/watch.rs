//! A rig's sensors alone. No CUDA context is made, because one would hold the card above idle.

use crate::host::start_worker;
use crate::live::LiveSensors;
use crate::sensors::{connect_meter, probe, probe_simulator};
use crate::sieve::{Sieve, Sifted, most_watts};
use crate::simulated::{PacedClock, USUAL_SEED, simulated_card, start_simulator};
use crate::{
    BenchError, BenchWarning, Discarded, Host, RigSpec, SensorError, SensorFault, Sensors, Sharing, Tally,
    quickest_reading,
};
use picojoule_gpu::{CounterReading, GpuError, Launcher, NvmlTelemetry};
use picojoule_types::{
    Clock, Device, MeasuringPoint, MeterConfig, NvmlSample, Origin, Readings, Rig, SourceTotal, SystemClock, Warning,
    Warnings, Window,
};
use std::time::Duration;

pub(crate) const CABLES_AND_SLOT: &str = "cables + slot";
pub(crate) const UNBEGUN: Window = Window { start_s: f64::INFINITY, end_s: f64::INFINITY };
const WAITING_STEP_S: f64 = 0.005;
/// Published cards are within a tenth and 23 W of a meter.
const LIKE_SHARE: f64 = 0.15;
const LIKE_W: f64 = 25.0;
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
    /// The same for the windows, which have tallies of their own.
    pub(crate) unwindowed: Option<Readings>,
    /// What is read.
    pub rig: Rig,
    sensors: Box<dyn Sensors>,
    sharing: Option<Sharing>,
    /// For the list of processes. A simulated card has none.
    nvml: Option<NvmlTelemetry>,
    /// The polls that the sieve had emptied when the tally began.
    discarded_before: u64,
    tally: Tally,
    pub(crate) blank_tally: Tally,
    /// The longest that a live source takes to report a moment.
    pub(crate) delay_s: f64,
}

/// What is known of the card before the watch begins.
struct Watched {
    gpu: Option<Device>,
    probes: Vec<NvmlSample>,
    highest_limit_w: Option<f64>,
    sharing: Option<Sharing>,
    nvml: Option<NvmlTelemetry>,
}

fn is_nvml(total: &SourceTotal) -> bool {
    total.name.starts_with("nvml-")
}

/// The name of the source to go by: of those with a figure, the board's before others, the whole before the patchy,
/// and a meter before NVML.
pub fn best_source(totals: &[SourceTotal]) -> Option<String> {
    let usable = totals.iter().filter(|total| total.mean_w.is_some());
    let longest_s = usable.clone().map(|total| total.covered_s).fold(0.0, f64::max);
    let best =
        usable.min_by_key(|total| (total.point != MeasuringPoint::Board, !total.covers(longest_s), is_nvml(total)))?;
    Some(best.name.clone())
}

fn meter_unlike_nvml(totals: &[SourceTotal]) -> Option<BenchWarning> {
    let board = || totals.iter().filter(|total| total.point == MeasuringPoint::Board);
    let meter_w = board().filter(|total| !is_nvml(total)).find_map(|total| total.mean_w)?;
    let nvml_w = board().filter(|total| is_nvml(total)).find_map(|total| total.mean_w)?;
    if (meter_w - nvml_w).abs() <= LIKE_W + LIKE_SHARE * nvml_w {
        return None;
    }
    Some(BenchWarning::MeterUnlikeNvml { meter_w, nvml_w })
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
        Self::open_on(SystemClock::start(), spec, with_gpu, host)
    }

    /// The same on a clock that other watches share.
    pub(crate) fn open_on(
        clock: SystemClock,
        spec: &RigSpec,
        with_gpu: bool,
        host: &mut dyn Host,
    ) -> Result<Self, BenchError> {
        let rig = &spec.rig;
        if let Some(parameters) = &simulated_card(spec, USUAL_SEED)? {
            let mut simulator = start_simulator(spec, parameters, USUAL_SEED, 0)?;
            let card = Watched {
                probes: probe_simulator(&mut simulator),
                gpu: Some(simulator.device().clone()),
                highest_limit_w: Some(parameters.power.limit_w),
                sharing: Sharing::simulated(parameters),
                nvml: None,
            };
            let clock = PacedClock::start(simulator.clone());
            return Self::new(spec, simulator, Box::new(clock), card);
        }
        let found = if with_gpu { find_gpu_if_any(spec, host)? } else { None };
        let (gpu, mut nvml) = found.unzip();
        let card = Watched {
            probes: nvml.as_mut().map(|nvml| probe(nvml)).unwrap_or_default(),
            highest_limit_w: nvml.as_ref().and_then(NvmlTelemetry::highest_limit_w),
            sharing: nvml.as_ref().and_then(Sharing::of),
            nvml: gpu.as_ref().map(|gpu| NvmlTelemetry::open(&gpu.uuid)).transpose()?,
            gpu,
        };
        let meters = rig.meters.iter().map(connect_meter).collect::<Result<_, _>>()?;
        let sensors = LiveSensors::start(clock, nvml, Duration::from_millis(rig.nvml_poll_ms.into()), meters)?;
        Self::new(spec, sensors, Box::new(clock), card)
    }

    fn new(
        spec: &RigSpec,
        sensors: impl Sensors + 'static,
        clock: Box<dyn Clock>,
        card: Watched,
    ) -> Result<Self, BenchError> {
        let meters = &spec.rig.meters;
        let has_counter = card.probes.iter().any(|sample| sample.energy_j.is_some());
        let reading = quickest_reading(&card.probes);
        let mut tally =
            Tally::new(UNBEGUN, reading, has_counter, meters.iter().map(MeterConfig::source)).with_rails(meters);
        tally.most_w = most_watts(card.highest_limit_w);
        if tally.totals().is_empty() {
            return Err(BenchError::NoPowerSource);
        }
        Ok(Self {
            sensors: Box::new(Sifted { sensors, sieve: Sieve::new(tally.most_w) }),
            rig: spec.rig.clone(),
            clock,
            live_sources: meters.len() + usize::from(card.gpu.is_some()),
            gpu: card.gpu,
            sharing: card.sharing,
            nvml: card.nvml,
            blank_tally: tally.clone(),
            tally,
            discarded_before: 0,
            delay_s: SLOWEST_REPLY_S
                + f64::from(spec.rig.nvml_poll_ms) / 100.0
                + 2.0 * picojoule_meter::slowest_meter_s(&spec.rig),
            faults: Vec::new(),
            unsaved: None,
            unwindowed: None,
        })
    }

    /// The NVIDIA driver's version, if NVML gives it.
    pub fn driver(&self) -> Option<String> {
        self.nvml.as_ref()?.driver_version()
    }

    /// Notes processes that have come onto the card since it was opened, and that are not our children.
    pub fn look_for_strangers(&mut self) {
        if self.sharing.is_none() {
            self.sharing = self.nvml.as_ref().and_then(Sharing::strangers);
        }
    }

    /// Forgets who was on the card, and notes who is there now besides this process and its children.
    pub(crate) fn look_afresh(&mut self) {
        if let Some(nvml) = &self.nvml {
            self.sharing = Sharing::beside_us(nvml);
        }
    }

    /// Whether others' work has been seen.
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.sharing, Some(Sharing::Partitioned | Sharing::SharedGpu(_)))
    }

    /// What the sieve has taken out so far.
    pub(crate) fn discarded(&self) -> Discarded {
        self.sensors.discarded()
    }

    /// What casts doubt on `totals`, and why those without figures have none.
    pub fn warnings(&self, totals: &[SourceTotal]) -> Warnings {
        let mut warnings = Warnings::default();
        warnings.add_all(self.sharing.clone().map(|why| BenchWarning::OthersWork { figures: "figures", why }));
        warnings.add_all(Some(self.sensors.discarded()).filter(|it| it.polls > 0).map(BenchWarning::ReadingsDiscarded));
        for SourceTotal { name, reason, .. } in totals {
            let said =
                |reason: &Warning| Warning { text: format!("{name} has no figure: {reason}."), ..reason.clone() };
            warnings.add_all(reason.as_ref().map(said));
        }
        warnings.add_all(meter_unlike_nvml(totals));
        warnings
    }

    /// For each source whose figures in `totals` leave much of the last tally out.
    pub fn partly_covered(&self, totals: &[SourceTotal]) -> Vec<BenchWarning> {
        let duration_s = self.tally.window.duration_s();
        let patchy = totals.iter().filter(|total| total.mean_w.is_some() && self.has_long_gaps(total));
        patchy
            .map(|it| BenchWarning::PartlyCovered { name: it.name.clone(), covered_s: it.covered_s, duration_s })
            .collect()
    }

    fn has_long_gaps(&self, total: &SourceTotal) -> bool {
        total.name != Tally::COUNTER && !total.covers(self.tally.window.duration_s())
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
        let all = self.sensors.discarded();
        self.tally.discarded = Discarded { polls: all.polls - self.discarded_before, ..all };
        self.tally.forget_latest_before(self.clock.now_s().min(end_s) - self.delay_s);
        if let Some(unwindowed) = &mut self.unwindowed {
            unwindowed.append(readings.clone());
        }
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

    fn wait_until(&mut self, has_happened: impl Fn(&Tally) -> bool, host: &mut dyn Host) {
        let give_up_s = self.clock.now_s() + self.delay_s;
        let end_s = self.tally.window.end_s;
        self.collect(end_s, host);
        while !has_happened(&self.tally) && self.clock.now_s() < give_up_s && self.live_sources > 0 {
            self.clock.sleep_s(WAITING_STEP_S);
            self.collect(end_s, host);
        }
    }

    /// Returns when it asked.
    pub(crate) fn ask_for_counter(&mut self) -> f64 {
        let asked_s = self.clock.now_s();
        self.sensors.read_counter(CounterReading::Once);
        asked_s
    }

    /// All are asked before any is waited for, so that they count from the same moment.
    fn read_counters(watches: &mut [&mut Self], host: &mut dyn Host) {
        let asked: Vec<f64> = watches.iter_mut().map(|watch| watch.ask_for_counter()).collect();
        for (watch, asked_s) in watches.iter_mut().zip(asked) {
            watch.wait_until(|tally| tally.has_counted(asked_s), host);
        }
    }

    /// Starts a new tally once every source is delivering, and returns its start.
    pub fn begin(&mut self, host: &mut dyn Host) -> f64 {
        Self::begin_all(&mut [self], host);
        self.start_s()
    }

    /// Starts them all at one moment.
    pub(crate) fn begin_all(watches: &mut [&mut Self], host: &mut dyn Host) {
        for watch in watches.iter_mut() {
            watch.tally = watch.blank_tally.clone();
            watch.wait_until(|tally| tally.has_passed(f64::MIN), host);
        }
        Self::read_counters(watches, host);
        for watch in watches {
            watch.discarded_before = watch.sensors.discarded().polls;
            watch.tally.window.start_s = watch.clock.now_s();
        }
    }

    /// Of the tally, on its clock.
    pub fn start_s(&self) -> f64 {
        self.tally.window.start_s
    }

    /// Ends the tally at `end_s`, once every source has reported that moment.
    pub fn finish(&mut self, end_s: f64, host: &mut dyn Host) -> Vec<SourceTotal> {
        let duration_s = end_s - self.start_s();
        Self::finish_all(&mut [self], duration_s, host);
        self.totals()
    }

    /// Ends each one's tally after so many seconds.
    pub(crate) fn finish_all(watches: &mut [&mut Self], duration_s: f64, host: &mut dyn Host) {
        for watch in watches.iter_mut() {
            watch.tally.window.end_s = watch.start_s() + duration_s;
        }
        Self::read_counters(watches, host);
        for watch in watches {
            let end_s = watch.tally.window.end_s;
            watch.wait_until(|tally| tally.has_passed(end_s), host);
        }
    }

    /// What is wrong with any source over the last tally, with its name.
    pub fn sensor_faults(&self) -> Vec<(String, SensorFault)> {
        let mut faults = Vec::new();
        for (total, fault) in self.tally.totals().into_iter().zip(self.tally.faults()) {
            let gaps = Some(SensorFault::Gaps).filter(|_| self.has_long_gaps(&total));
            faults.extend(fault.or(gaps).map(|fault| (total.name, fault)));
        }
        faults
    }

    /// Each source, and the sum of the meters on the cables and the slot where there are both.
    pub fn totals(&self) -> Vec<SourceTotal> {
        self.with_sums(self.tally.totals())
    }

    /// The same from any tally's totals.
    pub(crate) fn with_sums(&self, mut totals: Vec<SourceTotal>) -> Vec<SourceTotal> {
        let is_at = |point| totals.iter().any(|total| total.point == point);
        if is_at(MeasuringPoint::Cables) && is_at(MeasuringPoint::Slot) {
            let is_part = |total: &&SourceTotal| matches!(total.point, MeasuringPoint::Cables | MeasuringPoint::Slot);
            let sum = totals.iter().filter(is_part).cloned().reduce(|a, b| add(CABLES_AND_SLOT, a, b));
            totals.extend(sum);
        }
        for total in &mut totals {
            total.shared = self.is_shared();
        }
        totals
    }
}

/// Two parts of the same power. Their sum has a figure only if both do.
pub(crate) fn add(name: &str, a: SourceTotal, b: SourceTotal) -> SourceTotal {
    let sum = |value: fn(&SourceTotal) -> Option<f64>| Some(value(&a)? + value(&b)?);
    SourceTotal {
        name: name.into(),
        point: MeasuringPoint::Board,
        samples: a.samples + b.samples,
        mean_w: sum(|total| total.mean_w),
        energy_j: sum(|total| total.energy_j),
        latest_w: sum(|total| total.latest_w),
        covered_s: a.covered_s.min(b.covered_s),
        gaps: a.gaps + b.gaps,
        reason: a.reason.or(b.reason),
        shared: a.shared || b.shared,
        rails: Vec::new(),
        gap_spans_s: [a.gap_spans_s, b.gap_spans_s].concat(),
    }
}
