//! The simulated GPU: modules, memory, a queue of launches, and time.

use crate::board::{Board, OperatingPoint, POWER_CAP_REASON, THERMAL_REASON};
use crate::costs::HiddenCosts;
use crate::demand::{Demand, Repeating};
use crate::mishap::{Mishap, MishapKind, current};
use crate::nvml::PowerSensor;
use crate::random::{normal, stream};
use crate::{Parameters, memory::Memory, tally::Call, workload::Workload};
use picojoule_ptx::{Function, Module, parse};
use picojoule_types::{Device, NvmlSample, WARP_SIZE, details::Stamp};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::collections::{HashMap, HashSet, VecDeque};

/// Power, heat and sensors advance in steps of this length. Launches start and end between them.
pub const TICK_S: f64 = 0.001;
/// The power controller looks again this often.
const TICKS_PER_CONTROL: u64 = 20;
const MAX_THREADS_PER_BLOCK: u32 = 1024;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("the PTX cannot be simulated: {0}")]
    InvalidPtx(String),
    #[error("there is no such kernel")]
    NoSuchKernel,
    #[error("the grid or the block has an invalid size")]
    InvalidShape,
    #[error("an illegal memory access was encountered")]
    IllegalAddress,
    #[error("out of memory")]
    OutOfMemory,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SimulatedLaunch {
    pub module: usize,
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub arguments: Vec<u64>,
}

impl SimulatedLaunch {
    /// With 1 for its last argument.
    fn of_one_trip(&self) -> Self {
        let mut launch = self.clone();
        launch.arguments.last_mut().into_iter().for_each(|trips| *trips = 1);
        launch
    }

    /// What all shapes and lengths of it have in common.
    fn series(&self) -> Self {
        Self { grid: [1; 3], block: [1; 3], ..self.of_one_trip() }
    }
}

/// The launches of one loop on the same buffers.
struct Series {
    kernel: Repeating,
    seen: Vec<Workload>,
}

struct Queued {
    workload: Workload,
    not_before_s: f64,
    share_left: f64,
}

pub struct SimulatedGpu {
    parameters: Parameters,
    seed: u64,
    modules: Vec<Module>,
    memory: Memory,
    /// Each distinct launch so far.
    workloads: HashMap<SimulatedLaunch, Workload>,
    series: HashMap<SimulatedLaunch, Series>,
    within_bounds: HashSet<SimulatedLaunch>,
    queue: VecDeque<Queued>,
    /// When each finished launch ended.
    ends_s: Vec<f64>,
    /// The seconds and the cycles of the launch that is running, and of the last one that ended.
    running: (f64, f64),
    last_ran: (f64, f64),
    ticks: u64,
    point: OperatingPoint,
    pub locked_clock_mhz: Option<u32>,
    last_load_s: f64,
    visit_offset_w: f64,
    visit_random: ChaCha8Rng,
    board: Board,
    sensor: PowerSensor,
}

impl SimulatedGpu {
    /// `seed` draws the hidden costs, and `noise_seed` all else.
    pub fn new(parameters: Parameters, seed: u64, noise_seed: u64) -> Self {
        let board = Board::idle(&parameters, TICK_S);
        Self {
            sensor: PowerSensor::new(&parameters.nvml, stream(noise_seed, "nvml"), board.power_w, TICK_S),
            board,
            point: OperatingPoint::idle(&parameters),
            locked_clock_mhz: None,
            memory: Memory::new(u64::from(parameters.gpu.memory_gib) << 30),
            parameters,
            seed,
            modules: Vec::new(),
            workloads: HashMap::new(),
            series: HashMap::new(),
            within_bounds: HashSet::new(),
            queue: VecDeque::new(),
            ends_s: Vec::new(),
            running: (0.0, 0.0),
            last_ran: (0.0, 0.0),
            ticks: 0,
            last_load_s: f64::MIN,
            visit_offset_w: 0.0,
            visit_random: stream(noise_seed, "visits"),
        }
    }

    pub fn device(&self) -> Device {
        let gpu = &self.parameters.gpu;
        Device {
            name: format!("{} {} GPU", Device::SIMULATED, gpu.arch),
            uuid: format!("GPU-51d00000-0000-0000-{:04x}-{:012x}", self.seed >> 48, self.seed & 0xFFFF_FFFF_FFFF),
            arch: gpu.arch,
            sm_count: gpu.sm_count,
            max_threads_per_block: MAX_THREADS_PER_BLOCK,
            l2_bytes: u64::from(gpu.l2_mib) << 20,
            memory_bytes: u64::from(gpu.memory_gib) << 30,
            dram_bytes_per_s: Some(
                self.parameters.costs.dram.bytes * f64::from(gpu.sm_count) * f64::from(gpu.working_clock_mhz) * 1e6,
            ),
            cuda_version: "13.0".into(),
        }
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    pub fn set_power_limit_w(&mut self, limit_w: f64) {
        self.parameters.power.limit_w = limit_w;
    }

    pub fn usual_and_highest_mhz(&self) -> (u32, u32) {
        let gpu = &self.parameters.gpu;
        (gpu.working_clock_mhz, gpu.linger_clock_mhz.max(gpu.working_clock_mhz))
    }

    pub fn load(&mut self, ptx: &str) -> Result<usize, Fault> {
        let module = parse(ptx);
        if let Some(diagnostic) = module.diagnostics.first() {
            return Err(Fault::InvalidPtx(diagnostic.to_string()));
        }
        self.modules.push(module);
        Ok(self.modules.len() - 1)
    }

    pub fn module(&self, module: usize) -> Option<&Module> {
        self.modules.get(module)
    }

    pub fn kernel(&self, module: usize, name: &str) -> Result<&Function, Fault> {
        self.modules.get(module).and_then(|module| module.kernel(name)).ok_or(Fault::NoSuchKernel)
    }

    /// Returns the address. Only `live_bits` of each word are random, which lowers what kernels on it spend.
    pub fn allocate(&mut self, bytes: u64, live_bits: u32) -> Result<u64, Fault> {
        self.memory.allocate(bytes, live_bits)
    }

    /// Frees all modules and memory, as the end of a process does.
    pub fn reset_context(&mut self) {
        self.modules.clear();
        self.memory.clear();
        self.workloads.clear();
        self.series.clear();
        self.within_bounds.clear();
        self.abandon_queue();
    }

    pub(crate) fn abandon_queue(&mut self) {
        let now_s = self.now_s();
        self.ends_s.extend(self.queue.drain(..).map(|_| now_s));
    }

    /// Whether one allocation holds all of these bytes.
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        self.memory.from(address).is_some_and(|rest| bytes <= rest.bytes)
    }

    fn call<'a>(&'a self, launch: &'a SimulatedLaunch) -> Result<Call<'a>, Fault> {
        let (module, kernel) =
            (self.module(launch.module).ok_or(Fault::NoSuchKernel)?, self.kernel(launch.module, &launch.kernel)?);
        Ok(Call { module, kernel, arguments: &launch.arguments, memory: &self.memory, parameters: &self.parameters })
    }

    fn plan(&mut self, launch: &SimulatedLaunch) -> Result<Workload, Fault> {
        let product = |sizes: [u32; 3]| sizes.iter().fold(1_u64, |all, &size| all.saturating_mul(size.into()));
        let (call, blocks, threads) = (self.call(launch)?, product(launch.grid), product(launch.block));
        let most_threads = call.kernel.max_threads.unwrap_or(u64::MAX).min(MAX_THREADS_PER_BLOCK.into());
        if !(1..=most_threads).contains(&threads) || !(1..1 << 31).contains(&blocks) {
            return Err(Fault::InvalidShape);
        }
        let (hidden, sm_count) =
            (HiddenCosts { parameters: &self.parameters, seed: self.seed }, self.parameters.gpu.sm_count);
        let usable_sms = self.usable_sms();
        let workload = |warp: &Demand| Workload::new(warp, blocks, threads.div_ceil(WARP_SIZE.into()), usable_sms);
        // In a larger grid than a loop's, one warp does not stand for all.
        let may_repeat = blocks <= sm_count.into();
        if !may_repeat || !self.series.contains_key(&launch.series()) {
            let Some(kernel) = may_repeat.then(|| Repeating::of(&call, &hidden)).transpose()?.flatten() else {
                call.check_bounds(launch.grid, launch.block)?;
                return Ok(workload(&Demand::of(&call.tally(launch.grid, launch.block)?, &hidden)?));
            };
            self.series.insert(launch.series(), Series { kernel, seen: Vec::new() });
        }
        let Series { kernel, seen } = self.series.get_mut(&launch.series()).ok_or(Fault::NoSuchKernel)?;
        let planned = workload(
            &kernel.outside.clone().plus(&kernel.trip, launch.arguments.last().map_or(0.0, |&trips| trips as f64)),
        );
        seen.push(planned);
        Ok(planned)
    }

    /// Faults if the first trip of a loop that has been launched leaves its buffers. [`Self::launch`] spares loops this slow check.
    pub fn check_loop_bounds(&mut self, launch: &SimulatedLaunch) -> Result<(), Fault> {
        let first_trip = launch.of_one_trip();
        if self.series.contains_key(&launch.series()) && !self.within_bounds.contains(&first_trip) {
            self.call(&first_trip)?.check_bounds(launch.grid, launch.block)?;
            self.within_bounds.insert(first_trip);
        }
        Ok(())
    }

    pub(crate) fn workload(&mut self, launch: &SimulatedLaunch) -> Result<Workload, Fault> {
        if let Some(&known) = self.workloads.get(launch) {
            return Ok(known);
        }
        let workload = self.plan(launch)?;
        self.workloads.insert(launch.clone(), workload);
        Ok(workload)
    }

    pub(crate) fn mishap(&self, kind: MishapKind) -> Option<&Mishap> {
        current(&self.parameters.mishaps, kind, self.now_s())
    }

    /// Where an undisturbed load runs.
    fn working_point(&self) -> OperatingPoint {
        let clock_mhz = self.locked_clock_mhz.unwrap_or(self.parameters.gpu.working_clock_mhz);
        OperatingPoint::at(&self.parameters, clock_mhz.into(), 0)
    }

    fn allowed_point(&self) -> OperatingPoint {
        let working = self.working_point();
        match (self.mishap(MishapKind::Slowdown), self.mishap(MishapKind::ClockDrift)) {
            (Some(_), _) => OperatingPoint::at(&self.parameters, working.clock_mhz / 2.0, THERMAL_REASON),
            (_, Some(drift)) => OperatingPoint::at(&self.parameters, (working.clock_mhz - drift.size).max(100.0), 0),
            _ => working,
        }
    }

    /// Queues a launch that may start at `now_s`, and returns its number for [`Self::end_s`].
    pub fn launch(&mut self, launch: &SimulatedLaunch, now_s: f64) -> Result<usize, Fault> {
        let workload = self.workload(launch)?;
        let befalls = |kind| self.mishap(kind).is_some_and(|it| it.kernel.iter().all(|name| *name == launch.kernel));
        if befalls(MishapKind::Fault) {
            return Err(Fault::IllegalAddress);
        }
        let not_before_s = if befalls(MishapKind::Hang) { f64::MAX } else { now_s };
        if self.queue.is_empty() {
            self.visit_offset_w = normal(&mut self.visit_random, self.parameters.power.visit_offset_w);
        }
        self.queue.push_back(Queued { workload, not_before_s, share_left: 1.0 });
        Ok(self.ends_s.len() + self.queue.len() - 1)
    }

    fn usable_sms(&self) -> u64 {
        (self.parameters.gpu.sm_count - self.parameters.gpu.withheld_sms).into()
    }

    /// What each block of the last launch would have read from `%smid`, `%clock64` and `%globaltimer`.
    pub fn stamps(&self, blocks: u32) -> Vec<Stamp> {
        let (time_s, cycles) = self.last_ran;
        let end_ns = (self.ends_s.last().copied().unwrap_or(0.0) * 1e9) as u64;
        let times_ns = [end_ns.saturating_sub((time_s * 1e9) as u64), end_ns];
        (0..u64::from(blocks))
            .map(|block| Stamp { sm: block % self.usable_sms(), cycles: [0, cycles as u64], times_ns })
            .collect()
    }

    /// When a launch ended, if it has.
    pub fn end_s(&self, launch: usize) -> Option<f64> {
        self.ends_s.get(launch).copied()
    }

    pub fn now_s(&self) -> f64 {
        self.ticks as f64 * TICK_S
    }

    /// What a perfect meter would read.
    pub fn true_power_w(&self) -> f64 {
        self.board.power_w
    }

    fn govern(&mut self) {
        let parameters = &self.parameters;
        let running = self.queue.front().map(|queued| &queued.workload);
        let is_load = running.is_some_and(|workload| workload.duty(self.point.clock_mhz) > 0.5);
        if is_load {
            self.last_load_s = self.now_s();
        }
        let is_capped = self.point.throttle_reasons & POWER_CAP_REASON != 0;
        let is_starting = self.queue.front().is_some_and(|queued| queued.share_left == 1.0);
        self.point = match running {
            _ if !is_load && self.locked_clock_mhz.is_some() => self.allowed_point(),
            _ if !is_load && self.now_s() - self.last_load_s < parameters.gpu.linger_s => {
                OperatingPoint::lingering(parameters)
            }
            Some(_) if is_capped && !is_starting && !self.ticks.is_multiple_of(TICKS_PER_CONTROL) => self.point,
            Some(workload) => self.allowed_point().under_limit(parameters, workload, self.board.temperature_c),
            None => OperatingPoint::idle(parameters),
        };
    }

    pub fn tick(&mut self) {
        self.govern();
        let (mut at_s, end_s) = (self.now_s(), self.now_s() + TICK_S);
        let power_w = |workload| self.point.power_w(&self.parameters, workload, self.board.temperature_c);
        let resting_w = power_w(None);
        let others = [MishapKind::OtherProcess, MishapKind::HiddenLoad].map(|kind| self.mishap(kind));
        let mut demand_w = resting_w + others.into_iter().flatten().map(|other| other.size).sum::<f64>();
        demand_w += self.mishap(MishapKind::CreepingLoad).map_or(0.0, |it| it.size * (at_s - it.at_s) / it.for_s);
        while let Some(queued) = self.queue.front_mut().filter(|queued| queued.not_before_s.max(at_s) < end_s) {
            at_s = at_s.max(queued.not_before_s);
            let duration_s = queued.workload.duration_s(self.point.clock_mhz);
            let (needed_s, left_s) = (queued.share_left * duration_s, end_s - at_s);
            let busy_w = self.point.power_w(&self.parameters, Some(&queued.workload), self.board.temperature_c);
            demand_w += (busy_w + self.visit_offset_w - resting_w) * needed_s.min(left_s) / TICK_S;
            self.running.0 += needed_s.min(left_s);
            self.running.1 += needed_s.min(left_s) * self.point.clock_mhz * 1e6;
            if needed_s > left_s {
                queued.share_left -= left_s / duration_s;
                break;
            }
            at_s += needed_s;
            self.ends_s.push(at_s);
            self.last_ran = std::mem::take(&mut self.running);
            self.queue.pop_front();
        }
        self.ticks += 1;
        self.board.tick(&self.parameters, demand_w, TICK_S);
        self.sensor.tick(&self.parameters, self.now_s(), self.board.power_w, TICK_S);
    }

    /// The sensor's last updates after a time, as microseconds and watts.
    pub fn buffered_power(&self, after_us: u64) -> Vec<(u64, f64)> {
        self.sensor.buffer.iter().copied().filter(|(time_us, _)| *time_us > after_us).collect()
    }

    pub fn nvml(&self) -> NvmlSample {
        let fails = |errors: &Mishap| stream(self.ticks, "errors").random::<f64>() < errors.size;
        if self.mishap(MishapKind::NvmlErrors).is_some_and(fails) {
            return NvmlSample { time_s: self.now_s(), ..NvmlSample::default() };
        }
        let in_thousandths = |value: f64| Some((value * 1000.0).round() / 1000.0).filter(|value| *value > 0.0);
        let has_instant = self.parameters.nvml.has_instant;
        NvmlSample {
            time_s: self.now_s(),
            instant_w: in_thousandths(self.sensor.instant_w).filter(|_| has_instant),
            average_w: in_thousandths(self.sensor.average_w).filter(|_| has_instant),
            usage_w: in_thousandths(self.sensor.average_w),
            energy_j: in_thousandths(self.sensor.energy_j),
            sm_clock_mhz: Some((self.point.clock_mhz + self.parameters.nvml.clock_error_mhz) as u32),
            memory_clock_mhz: Some(2619),
            temperature_c: Some(self.board.temperature_c.round() as u32),
            throttle_reasons: Some(self.point.throttle_reasons),
            processes: Some(1 + u32::from(self.mishap(MishapKind::OtherProcess).is_some())),
        }
    }

    /// The hidden cost of `opcode` in the loop of `like`, as the noise-free slope of power against rate: from
    /// no work to the fastest launch seen that the limit allows, at the working clock and one temperature.
    pub fn true_cost_pj(
        &self,
        like: &SimulatedLaunch,
        opcode: &str,
        warps: Option<u32>,
        temperature_c: f64,
    ) -> Option<f64> {
        let (series, point) = (self.series.get(&like.series())?, self.working_point());
        let power_w = |workload: &Workload| point.power_w(&self.parameters, Some(workload), temperature_c);
        let work_w = |workload: &Workload| workload.energy_j / workload.duration_s(point.clock_mhz);
        let by_work = |a: &&Workload, b: &&Workload| work_w(a).total_cmp(&work_w(b));
        let seen = || series.seen.iter().filter(|each| warps.is_none_or(|warps| each.warps_per_block == warps.into()));
        let allowed = seen().filter(|workload| power_w(workload) <= self.parameters.power.limit_w);
        let fastest = allowed.max_by(by_work).or_else(|| seen().min_by(by_work))?;
        let rise_w = power_w(fastest) - power_w(&Workload { energy_j: 0.0, ..*fastest });
        Some(series.kernel.costs_pj.get(opcode)? * rise_w / work_w(fastest))
    }
}
