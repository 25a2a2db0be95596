//! Opens a rig, real or simulated, as a bench to measure on.

use crate::host::start_worker;
use crate::live::LiveSensors;
use crate::sensors::{choose_sensor, connect_meter, probe, probe_simulator};
use crate::settings::{self, Kind};
use crate::sieve::{Sieve, Sifted, most_watts};
use crate::simulated::{simulated_card, start_simulator};
use crate::state::RigLock;
use crate::{
    BenchError, BenchWarning, ClockChoice, ClockHabits, Host, OtherCards, RigSpec, Sensing, SensorFault, Sensors,
    Setting, Sharing, quickest_reading,
};
use picojoule_gpu::{Control, Extras, GpuError, Launcher, NvmlTelemetry, Telemetry};
use picojoule_meter::MeterChannel;
use picojoule_sim::{Parameters, SimulatedRig, Stated};
use picojoule_types::{
    Clock, Device, FrozenWatch, Launch, MeasuringPoint, NvmlPower, Readings, Rig, Sensor, SystemClock, Window,
};
use std::time::Duration;

/// The lowest that any card runs at.
const LOWEST_MHZ: u32 = 100;
/// Long enough for a few polls.
const FIRST_LISTEN_S: f64 = 0.25;
/// A new CUDA process frees users' buffers once they fill this share of the card.
const MOST_MEMORY_SHARE: f64 = 0.25;

/// A GPU and its sensors on one clock. No other picojoule gets the GPU until this is dropped.
pub struct Bench {
    /// What it was opened from.
    pub rig: Rig,
    /// Runs kernels.
    pub launcher: Box<dyn Launcher>,
    /// NVML and the meters.
    pub sensors: Box<dyn Sensors>,
    /// The clock of every sample.
    pub clock: Box<dyn Clock>,
    /// The source that a table will be fitted to.
    pub sensor: Sensor,
    /// The quickest power reading that NVML has here.
    pub nvml_power: Option<NvmlPower>,
    /// How many processes NVML should list on the GPU: our worker, and those that were there before it.
    pub processes_due: u32,
    /// The NVIDIA driver's version.
    pub driver: Option<String>,
    /// The number on the board, if NVML gives it.
    pub serial: Option<String>,
    /// The limit that the card enforces.
    pub power_limit_w: Option<f64>,
    /// What each meter said about itself.
    pub meter_identities: Vec<String>,
    /// What a killed run left the clock locked to, and the limit that it left lowered.
    left_locked_mhz: Option<u32>,
    owed_limit_mw: Option<u32>,
    sharing: Option<Sharing>,
    /// Of users' buffers on the card. A fault makes it the most there can be.
    uploaded_bytes: u64,
    simulator: Option<SimulatedRig>,
    /// The same as `clock`, on a real card.
    real_clock: Option<SystemClock>,
    _lock: Option<RigLock>,
}

impl Bench {
    /// Opens the GPU and starts every sensor. `sitting` counts the times that a run has been resumed.
    pub fn open(spec: &RigSpec, seed: u64, sitting: u32, host: &dyn Host) -> Result<Self, BenchError> {
        match simulated_card(spec, seed)? {
            Some(card) => open_simulated(spec, &card, seed, sitting),
            None => open_live(&spec.rig, host),
        }
    }

    /// The GPU.
    pub fn device(&self) -> &Device {
        self.launcher.device()
    }

    /// A warning that others' work may be in the named `figures`, if it may.
    pub fn others_work(&self, figures: &'static str) -> Option<BenchWarning> {
        Some(BenchWarning::OthersWork { figures, why: self.sharing.clone()? })
    }

    /// A warning if the sieve has taken readings out of NVML's polls.
    pub fn discarded(&self) -> Option<BenchWarning> {
        Some(self.sensors.discarded()).filter(|all| all.polls > 0).map(BenchWarning::ReadingsDiscarded)
    }

    /// Fails if another process came onto the card during `window`. One that is listed once may be our last worker.
    pub fn check_alone(&self, readings: &Readings, window: Window) -> Result<(), SensorFault> {
        let counts = readings.nvml_within(window).iter().filter_map(|poll| poll.processes);
        if counts.filter(|count| *count > self.processes_due).count() > 1 {
            Err(SensorFault::OtherProcess)
        } else {
            Ok(())
        }
    }

    /// Fails if what the bench's sensor read during `window` is not the power of our own launches.
    pub fn check_readings(&self, readings: &Readings, window: Window) -> Result<(), SensorFault> {
        self.check_alone(readings, window)?;
        let Some(reading) = self.sensor.nvml_reading() else { return Ok(()) };
        let polls = readings.nvml.iter().filter_map(|poll| Some((poll.time_s, reading.of(poll)?)));
        FrozenWatch::of(polls).within(window).map_or(Ok(()), |still| Err(still.into()))
    }

    /// Why the bench's sensor gave no mean.
    pub fn lack_of_readings(&self) -> BenchError {
        match self.sensors.discarded() {
            all if all.polls > 0 && self.sensor != Sensor::Meter => SensorFault::Impossible { watts: all.watts }.into(),
            _ => BenchError::Gaps,
        }
    }

    /// Counts buffers that stay on the card until [`Self::make_room`] frees them.
    pub fn note_uploads(&mut self, bytes: u64) {
        self.uploaded_bytes = self.uploaded_bytes.saturating_add(bytes);
    }

    /// Has the next [`Self::make_room`] replace a CUDA process that a launch may have ruined.
    pub fn note_fault(&mut self) {
        self.uploaded_bytes = u64::MAX;
    }

    /// Starts CUDA again after a fault, or once uploads fill much of the card. All uploads are then lost.
    pub fn make_room(&mut self) -> Result<(), GpuError> {
        if self.uploaded_bytes as f64 > MOST_MEMORY_SHARE * self.device().memory_bytes as f64 {
            self.launcher.restart()?;
            self.uploaded_bytes = 0;
        }
        Ok(())
    }

    fn control(&self) -> Result<Box<dyn Control>, BenchError> {
        match &self.simulator {
            Some(simulator) => Ok(simulator.clock_control()),
            None => Ok(Box::new(NvmlTelemetry::open(&self.device().uuid)?)),
        }
    }

    /// Starts to record the machine's other cards, if the rig has a wall meter, which sees those too.
    pub fn watch_other_cards(&self, host: &dyn Host) -> Result<OtherCards, BenchError> {
        match self.real_clock.filter(|_| self.rig.has_meter_at(MeasuringPoint::Wall)) {
            Some(clock) => OtherCards::start(&self.device().uuid, clock, host),
            None => Ok(OtherCards::default()),
        }
    }

    /// Names the settings that killed runs have left on the card.
    pub fn left_behind(&self) -> Vec<BenchWarning> {
        let locked = self.left_locked_mhz.map(|mhz| BenchWarning::LeftLocked { mhz });
        locked.into_iter().chain(self.owed_limit_mw.map(|owed_mw| BenchWarning::LeftCapped { owed_mw })).collect()
    }

    /// Fails for a clock that this card cannot run at, or if it cannot be asked. A lock then takes over any that a
    /// killed run left.
    pub fn expect_lock(&mut self, choice: ClockChoice) -> Result<(), BenchError> {
        let (_, highest_mhz) = self.control()?.usual_and_highest_mhz()?;
        if let ClockChoice::Mhz(mhz) = choice
            && !(LOWEST_MHZ..=highest_mhz).contains(&mhz)
        {
            return Err(BenchError::NoSuchClock { mhz, highest_mhz });
        }
        self.left_locked_mhz = None;
        Ok(())
    }

    /// Locks the clock until the setting is undone or dropped, and says to what.
    ///
    /// A lock that `habits` show is put back then. Fails if they show something that could not be.
    pub fn lock_clock(&mut self, choice: ClockChoice, habits: ClockHabits) -> Result<(u32, Setting), BenchError> {
        let mut control = self.control()?;
        let (usual_mhz, _) = control.usual_and_highest_mhz()?;
        let mhz = match choice {
            ClockChoice::Mhz(mhz) => mhz,
            ClockChoice::Usual => usual_mhz.or(habits.loaded_mhz).ok_or(BenchError::NoUsualClock)?,
        };
        // A simulated card ends with its process, and leaves nothing behind.
        if self.simulator.is_some() {
            control.lock_clock(mhz)?;
            return Ok((mhz, Setting::none()));
        }
        Ok((mhz, habits.lock(control, &self.device().uuid, mhz)?))
    }

    /// Times NVML's updates. Readings until then are dropped.
    pub fn sensing(&mut self) -> Sensing {
        let mut listen = |seconds| {
            self.clock.sleep_s(seconds);
            self.sensors.drain().nvml
        };
        let first = listen(FIRST_LISTEN_S);
        Sensing::find(self.sensor, first, listen)
    }

    /// Counts a launch of an earlier sitting among those that [`Self::true_cost_pj`] is taken from.
    pub fn recall(&self, launch: &Launch) {
        if let Some(simulator) = &self.simulator {
            // One that faults never ran then, either.
            let _ = simulator.consider(launch);
        }
    }

    /// What `opcode` truly costs in launches like this one. No real card tells.
    pub fn true_cost_pj(&self, like: &Launch, opcode: &str, stated: Stated) -> Option<f64> {
        self.simulator.as_ref()?.true_cost_pj(like, opcode, stated)
    }
}

/// The GPU and the sensor that a sweep would use, found without opening either.
pub fn survey(spec: &RigSpec, seed: u64, host: &dyn Host) -> Result<(Device, Sensing), BenchError> {
    if let Some(card) = simulated_card(spec, seed)? {
        let mut bench = open_simulated(spec, &card, seed, 0)?;
        return Ok((bench.device().clone(), bench.sensing()));
    }
    let (_, device) = start_worker(host)?.find(&spec.rig.gpu)?;
    let mut nvml = NvmlTelemetry::open(&device.uuid)?;
    let probes = probe(&mut nvml);
    let sensor = choose_sensor(&spec.rig, &probes, most_watts(nvml.highest_limit_w()))?;
    let clock = SystemClock::start();
    let listen = |seconds| {
        clock.sleep_s(seconds);
        vec![nvml.read(clock.now_s(), Extras::default())]
    };
    Ok((device, Sensing::find(sensor, probes, listen)))
}

/// The GPU alone, to run kernels for their results. Takes no lock and starts no sensor.
pub fn open_launcher(spec: &RigSpec, host: &dyn Host) -> Result<Box<dyn Launcher>, BenchError> {
    if spec.simulation.is_some() {
        return Err(BenchError::NoContents);
    }
    let mut worker = start_worker(host)?;
    let (ordinal, device) = worker.find(&spec.rig.gpu)?;
    Ok(Box::new(worker.open(ordinal, device)?))
}

fn open_live(rig: &Rig, host: &dyn Host) -> Result<Bench, BenchError> {
    let mut worker = start_worker(host)?;
    let (ordinal, device) = worker.find(&rig.gpu)?;
    let lock = RigLock::take(&device.uuid)?;
    let left_locked_mhz = settings::left_behind(&device.uuid, Kind::Clock);
    let owed_limit_mw = settings::left_behind(&device.uuid, Kind::Limit);
    let mut nvml = NvmlTelemetry::open(&device.uuid)?;
    let sharing = Sharing::of(&nvml);
    let processes_due = 1 + nvml.processes().unwrap_or_default().len() as u32;
    let probes = probe(&mut nvml);
    let most_w = most_watts(nvml.highest_limit_w());
    let sensor = choose_sensor(rig, &probes, most_w)?;
    let launcher = worker.open(ordinal, device)?;
    let meters: Vec<MeterChannel> = rig.meters.iter().map(connect_meter).collect::<Result<_, _>>()?;
    let clock = SystemClock::start();
    let poll = Duration::from_millis(rig.nvml_poll_ms.into());
    Ok(Bench {
        rig: rig.clone(),
        launcher: Box::new(launcher),
        clock: Box::new(clock),
        sensor,
        nvml_power: quickest_reading(&probes),
        processes_due,
        driver: nvml.driver_version(),
        power_limit_w: nvml.power_limit_w(),
        meter_identities: meters.iter().map(MeterChannel::identity).collect(),
        serial: nvml.serial(),
        sensors: Box::new(Sifted {
            sensors: LiveSensors::start(clock, Some(nvml.with_details()), poll, meters)?,
            sieve: Sieve::new(most_w),
        }),
        left_locked_mhz,
        owed_limit_mw,
        sharing,
        uploaded_bytes: 0,
        simulator: None,
        real_clock: Some(clock),
        _lock: Some(lock),
    })
}

fn open_simulated(spec: &RigSpec, parameters: &Parameters, seed: u64, sitting: u32) -> Result<Bench, BenchError> {
    let rig = &spec.rig;
    let mut simulator = start_simulator(spec, parameters, seed, sitting)?;
    let probes = probe_simulator(&mut simulator);
    let most_w = most_watts(Some(parameters.power.limit_w));
    Ok(Bench {
        rig: rig.clone(),
        launcher: Box::new(simulator.clone()),
        sensors: Box::new(Sifted { sensors: simulator.clone(), sieve: Sieve::new(most_w) }),
        serial: None,
        clock: Box::new(simulator.clone()),
        sensor: choose_sensor(rig, &probes, most_w)?,
        nvml_power: quickest_reading(&probes),
        processes_due: 1,
        driver: None,
        power_limit_w: Some(parameters.power.limit_w),
        meter_identities: simulator.meter_identities(),
        left_locked_mhz: None,
        owed_limit_mw: None,
        // Its other processes come and go, and are noticed by their number.
        sharing: Sharing::simulated(parameters).filter(|why| matches!(why, Sharing::Partitioned)),
        uploaded_bytes: 0,
        simulator: Some(simulator),
        real_clock: None,
        _lock: None,
    })
}
