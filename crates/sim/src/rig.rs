//! The simulated GPU and meters on a virtual clock, read through the real meter drivers and channels.

use crate::mishap::MishapKind;
use crate::{Air, Fault, Parameters, SimulatedGpu, SimulatedLaunch, Stated, TICK_S, emulator};
use picojoule_gpu::{Control, CounterReading, Extras, GpuError, Launcher, NvmlChannel, Telemetry};
use picojoule_meter::{Emulator, FIRST_BAUD, Link, MeterChannel, MeterFault};
use picojoule_types::details::Stamp;
use picojoule_types::{Arg, BufferId, Clock, Device, Launch, MeterConfig, Module, ModuleId, NvmlSample, Readings, Rig};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{cell::RefCell, collections::VecDeque, io, rc::Rc};

/// USB delivers a meter's bytes in bursts.
const TICKS_PER_BURST: u64 = 2;
/// What an operating system buffers for a port that nobody reads.
const PORT_BUFFER_BYTES: usize = 64 * 1024;

/// What a new CUDA context takes.
const RESTART_S: f64 = 2.0;

fn ticks_in(seconds: f64) -> u64 {
    (seconds / TICK_S).round() as u64
}

struct Port {
    meter: Box<dyn Emulator>,
    host_baud: u32,
    unread: VecDeque<u8>,
}

/// What exists whether or not anybody samples it.
struct Hardware {
    gpu: SimulatedGpu,
    ports: Vec<Port>,
    breath: Option<Breath>,
}

/// A card's share in the air of its box.
struct Breath {
    air: Arc<Air>,
    index: u32,
    /// Since the last exchange.
    ticks: u64,
    load_j: f64,
}

impl Breath {
    fn tick(&mut self, gpu: &mut SimulatedGpu) {
        self.ticks += 1;
        self.load_j += gpu.load_w() * TICK_S;
        if self.ticks == ticks_in(1.0) {
            gpu.set_neighbours_w(self.air.exchange(self.index, self.load_j));
            self.ticks = 0;
            self.load_j = 0.0;
        }
    }
}

/// The hardware, as NVML, the meters' links and the launcher each hold it.
#[derive(Clone)]
struct Shared(Arc<Mutex<Hardware>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Hardware> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tick(&self) {
        let Hardware { gpu, ports, breath } = &mut *self.lock();
        gpu.tick();
        if let Some(breath) = breath {
            breath.tick(gpu);
        }
        for port in ports {
            let mut bytes = Vec::new();
            port.meter.transmit(gpu.now_s(), gpu.true_power_w(), port.host_baud, &mut bytes);
            if port.unread.len() < PORT_BUFFER_BYTES {
                port.unread.extend(bytes);
            }
        }
    }
}

impl Clock for Shared {
    fn now_s(&self) -> f64 {
        self.lock().gpu.now_s()
    }

    fn sleep_s(&self, seconds: f64) {
        for _ in 0..ticks_in(seconds) {
            self.tick();
        }
    }
}

impl Telemetry for Shared {
    fn read(&mut self, _time_s: f64, extras: Extras) -> NvmlSample {
        let sample = self.lock().gpu.nvml();
        NvmlSample {
            energy_j: sample.energy_j.filter(|_| extras.counter),
            processes: sample.processes.filter(|_| extras.processes),
            ..sample
        }
    }
}

impl Control for Shared {
    fn usual_and_highest_mhz(&self) -> Result<(Option<u32>, u32), GpuError> {
        Ok(self.lock().gpu.usual_and_highest_mhz())
    }

    fn lock_clock(&mut self, mhz: u32) -> Result<(), GpuError> {
        self.lock().gpu.locked_clock_mhz = Some(mhz);
        Ok(())
    }

    fn unlock_clock(&mut self) -> Result<(), GpuError> {
        self.lock().gpu.locked_clock_mhz = None;
        Ok(())
    }

    fn power_limits_mw(&self) -> Result<picojoule_gpu::PowerLimits, GpuError> {
        Err(GpuError::Nvml { action: "give the power limit".into(), cause: "the rig file fixes it".into() })
    }

    fn set_power_limit_mw(&mut self, _milliwatts: u32) -> Result<(), GpuError> {
        Err(GpuError::Nvml { action: "set the power limit".into(), cause: "the rig file fixes it".into() })
    }
}

struct VirtualLink {
    hardware: Shared,
    port: usize,
}

impl Link for VirtualLink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let port = &mut self.hardware.lock().ports[self.port];
        port.meter.receive(bytes, port.host_baud);
        Ok(())
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        if self.hardware.lock().gpu.mishap(MishapKind::MeterUnplugged).is_some() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let until_s = self.hardware.now_s() + wait_s;
        while self.hardware.lock().ports[self.port].unread.is_empty() && self.hardware.now_s() < until_s {
            self.hardware.tick();
        }
        io::Read::read(&mut self.hardware.lock().ports[self.port].unread, buffer)
    }

    fn set_baud(&mut self, baud: u32) -> io::Result<()> {
        let port = &mut self.hardware.lock().ports[self.port];
        port.host_baud = baud;
        port.unread.clear();
        Ok(())
    }
}

struct Meter {
    config: MeterConfig,
    /// `None` once it has failed.
    channel: Option<MeterChannel>,
}

/// What a real bench's threads do beside the launches.
struct Sampling {
    nvml: NvmlChannel<Shared>,
    ticks_per_nvml_poll: u64,
    meters: Vec<Meter>,
    ticks: u64,
    readings: Readings,
    fault: Option<MeterFault>,
}

impl Sampling {
    fn tick(&mut self, hardware: &Shared) {
        if self.ticks.is_multiple_of(self.ticks_per_nvml_poll) {
            self.readings.nvml.push(self.nvml.poll(hardware));
        }
        if self.ticks.is_multiple_of(TICKS_PER_BURST) {
            self.poll_meters(hardware);
        }
        self.ticks += 1;
    }

    fn poll_meters(&mut self, hardware: &Shared) {
        for meter in &mut self.meters {
            let Some(channel) = &mut meter.channel else { continue };
            let samples = self.readings.meters.entry(channel.source().clone()).or_default();
            if let Err(fault) = channel.poll(hardware, 0.0, samples) {
                self.fault = Some(fault);
                meter.channel = None;
            }
        }
    }
}

/// Launches that were queued back to back.
#[derive(Default)]
struct Series {
    start_s: f64,
    unfinished: VecDeque<usize>,
}

fn plug_in(config: &MeterConfig, parameters: &Parameters, seed: u64) -> Result<Port, MeterFault> {
    match emulator(config, &parameters.meter, seed) {
        Ok(meter) => Ok(Port { meter, host_baud: FIRST_BAUD, unread: VecDeque::new() }),
        Err(error) => Err(MeterFault { name: config.source().name, error }),
    }
}

fn connect(hardware: &Shared, port: usize, config: &MeterConfig) -> Result<MeterChannel, MeterFault> {
    let link = VirtualLink { hardware: hardware.clone(), port };
    MeterChannel::connect(config, Ok(Box::new(link)))
}

/// A launcher, a clock and sensors in one. Clones share the rig.
#[derive(Clone)]
pub struct SimulatedRig {
    device: Device,
    hardware: Shared,
    /// Their addresses, by id.
    buffers: Rc<RefCell<Vec<u64>>>,
    series: Rc<RefCell<Series>>,
    sampling: Rc<RefCell<Sampling>>,
}

impl SimulatedRig {
    /// Powers the rig up, and connects its meters.
    ///
    /// Each later `sitting` finds the same card with fresh noise, and the mishaps over.
    pub fn new(rig: &Rig, parameters: &Parameters, seed: u64, sitting: u32) -> Result<Self, MeterFault> {
        let noise_seed = seed ^ (u64::from(sitting) << 40) ^ (u64::from(parameters.place.unwrap_or(0)) << 52);
        let mishaps = if sitting == 0 { parameters.mishaps.clone() } else { Vec::new() };
        let gpu = SimulatedGpu::new(Parameters { mishaps, ..parameters.clone() }, seed, noise_seed);
        let device = gpu.device();
        let mut ports = Vec::new();
        for config in &rig.meters {
            ports.push(plug_in(config, parameters, noise_seed)?);
        }
        let hardware = Shared(Arc::new(Mutex::new(Hardware { gpu, ports, breath: None })));
        let mut meters = Vec::new();
        for (port, config) in rig.meters.iter().enumerate() {
            meters.push(Meter { config: config.clone(), channel: Some(connect(&hardware, port, config)?) });
        }
        let sampling = Sampling {
            meters,
            nvml: NvmlChannel::new(hardware.clone()),
            ticks_per_nvml_poll: rig.nvml_poll_ms.max(1).into(),
            ticks: 0,
            readings: Readings::default(),
            fault: None,
        };
        Ok(Self {
            device,
            hardware,
            buffers: Rc::default(),
            series: Rc::default(),
            sampling: Rc::new(RefCell::new(sampling)),
        })
    }

    /// From now on a box's card warms its neighbours in `air`, and is warmed by them.
    pub fn share(&self, air: &Arc<Air>) {
        let mut hardware = self.hardware.lock();
        let place = hardware.gpu.parameters().place;
        hardware.breath = place.map(|index| Breath { air: air.clone(), index, ticks: 0, load_j: 0.0 });
    }

    /// What each meter that is still connected said about itself.
    pub fn meter_identities(&self) -> Vec<String> {
        let sampling = self.sampling.borrow();
        let channels = sampling.meters.iter().filter_map(|meter| meter.channel.as_ref());
        channels.map(MeterChannel::identity).collect()
    }

    /// A handle on the card's settings, which needs no privilege here.
    pub fn clock_control(&self) -> Box<dyn Control> {
        Box::new(self.hardware.clone())
    }

    /// Counts a launch among those that the truth is taken from, without running it.
    pub fn consider(&self, launch: &Launch) -> Result<(), Fault> {
        self.hardware.lock().gpu.workload(&self.resolved(launch)).map(drop)
    }

    /// See [`SimulatedGpu::true_cost_pj`].
    pub fn true_cost_pj(&self, like: &Launch, opcode: &str, stated: Stated) -> Option<f64> {
        self.hardware.lock().gpu.true_cost_pj(&self.resolved(like), opcode, stated)
    }

    /// See [`SimulatedGpu::check_loop_bounds`].
    pub fn check_loop_bounds(&self, launch: &Launch) -> Result<(), Fault> {
        self.hardware.lock().gpu.check_loop_bounds(&self.resolved(launch))
    }

    /// A buffer's address, or the first eight bytes of anything else.
    fn value_of(&self, arg: &Arg) -> u64 {
        match arg {
            Arg::U32(value) => u64::from(*value),
            Arg::Bytes(bytes) => bytes.iter().take(8).rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
            Arg::Structure(_, members) => members.first().map_or(0, |(_, first)| self.value_of(first)),
            Arg::Buffer(id) | Arg::Texture(id, _) => self.buffers.borrow().get(id.0).copied().unwrap_or(0),
        }
    }

    fn resolved(&self, launch: &Launch) -> SimulatedLaunch {
        let Launch { module, kernel, grid, block, args, .. } = launch;
        SimulatedLaunch {
            module: module.0,
            kernel: kernel.clone(),
            grid: *grid,
            block: *block,
            arguments: args.iter().map(|arg| self.value_of(arg)).collect(),
        }
    }

    fn tick(&self) {
        self.hardware.tick();
        self.sampling.borrow_mut().tick(&self.hardware);
    }

    /// Lets time pass until a launch has ended, and returns when it did. `None` if `is_overdue` comes first.
    fn wait_for(&self, launch: usize, is_overdue: impl Fn(f64) -> bool) -> Option<f64> {
        loop {
            if let Some(end_s) = self.hardware.lock().gpu.end_s(launch) {
                return Some(end_s);
            }
            if is_overdue(self.now_s()) {
                return None;
            }
            self.tick();
        }
    }
}

impl Clock for SimulatedRig {
    fn now_s(&self) -> f64 {
        self.hardware.now_s()
    }

    fn sleep_s(&self, seconds: f64) {
        for _ in 0..ticks_in(seconds) {
            self.tick();
        }
    }
}

impl SimulatedRig {
    /// Everything recorded since the last call.
    pub fn take_readings(&mut self) -> Readings {
        let Sampling { readings, meters, .. } = &mut *self.sampling.borrow_mut();
        for meter in meters {
            readings.meters.entry(meter.config.source()).or_default();
        }
        std::mem::take(readings)
    }

    /// Has a later poll read the energy counter.
    pub fn ask_for_counter(&self, when: CounterReading) {
        self.sampling.borrow().nvml.counter.ask(when);
    }

    /// Fails once for a meter that has died.
    pub fn check_meters(&mut self) -> Result<(), MeterFault> {
        self.sampling.borrow_mut().fault.take().map_or(Ok(()), Err)
    }

    /// Connects the meters that have died again.
    pub fn reconnect_meters(&mut self) -> Result<(), MeterFault> {
        let meters = &mut self.sampling.borrow_mut().meters;
        for (port, meter) in meters.iter_mut().enumerate() {
            if meter.channel.is_none() {
                meter.channel = Some(connect(&self.hardware, port, &meter.config)?);
            }
        }
        Ok(())
    }
}

impl Launcher for SimulatedRig {
    fn device(&self) -> &Device {
        &self.device
    }

    fn load(&mut self, module: &Module) -> Result<ModuleId, GpuError> {
        let loaded = self.hardware.lock().gpu.load(&module.ptx);
        loaded.map(ModuleId).map_err(|fault| GpuError::Load { cause: fault.to_string(), log: String::new() })
    }

    fn allocate(&mut self, bytes: u64, _seed: u64, live_bits: u32) -> Result<BufferId, GpuError> {
        let address = self.hardware.lock().gpu.allocate(bytes, live_bits);
        let mut buffers = self.buffers.borrow_mut();
        buffers.push(address.map_err(failed(format!("allocate {bytes} bytes")))?);
        Ok(BufferId(buffers.len() - 1))
    }

    fn upload(&mut self, bytes: Vec<u8>) -> Result<BufferId, GpuError> {
        self.allocate(bytes.len() as u64, 0, u32::MAX)
    }

    fn download(&mut self, _buffer: BufferId, _bytes: u64) -> Result<Vec<u8>, GpuError> {
        Err(GpuError::Cuda { action: "read a buffer".into(), cause: "simulated memory has no contents".into() })
    }

    fn stamps(&mut self, _results: BufferId, blocks: u32) -> Result<Vec<Stamp>, GpuError> {
        Ok(self.hardware.lock().gpu.stamps(blocks))
    }

    fn has_contents(&self) -> bool {
        false
    }

    fn feed(&mut self, launch: &Launch, count: u32, leave: u32, deadline_s: f64) -> Result<Vec<f64>, GpuError> {
        let resolved = self.resolved(launch);
        let asked_s = self.now_s();
        let Series { start_s, unfinished } = &mut *self.series.borrow_mut();
        if unfinished.is_empty() {
            *start_s = asked_s;
        }
        for _ in 0..count {
            let number = self.hardware.lock().gpu.launch(&resolved, asked_s);
            unfinished.push_back(number.map_err(failed(format!("run `{}`", launch.kernel)))?);
        }
        let mut ends_s = Vec::new();
        let awaited = unfinished.len().saturating_sub(leave as usize);
        for number in unfinished.drain(..awaited) {
            let Some(end_s) = self.wait_for(number, |now_s| now_s - asked_s > deadline_s) else {
                return Err(GpuError::Hung { action: format!("running `{}`", launch.kernel), deadline_s });
            };
            ends_s.push(end_s - *start_s);
        }
        Ok(ends_s)
    }

    fn restart(&mut self) -> Result<(), GpuError> {
        self.series.borrow_mut().unfinished.clear();
        self.hardware.lock().gpu.abandon_queue();
        self.sleep_s(RESTART_S);
        Ok(())
    }
}

fn failed(action: String) -> impl FnOnce(Fault) -> GpuError {
    move |fault| GpuError::Cuda { action, cause: fault.to_string() }
}
