//! The simulated GPU in time: a queue of launches, a clock governor, and what NVML says of them.

use crate::board::{Board, Draw};
use crate::context::{Context, MAX_THREADS_PER_BLOCK};
use crate::costs::HiddenCosts;
use crate::mishap::{Mishap, MishapKind, current};
use crate::nvml::PowerSensor;
use crate::point::{OperatingPoint, POWER_CAP_REASON, THERMAL_REASON};
use crate::random::{normal, stream};
use crate::truth::{Stated, true_cost_pj};
use crate::workload::Workload;
use crate::{Fault, Parameters, SimulatedLaunch};
use picojoule_ptx::{Function, Module};
use picojoule_types::{Device, NvmlSample, details::Stamp};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::collections::VecDeque;

/// Power, heat and sensors advance in steps of this length. Launches start and end between them.
pub const TICK_S: f64 = 0.001;
/// The power controller looks again this often.
const TICKS_PER_CONTROL: u64 = 20;
/// A launch that issues for more than this share of its time is a load, after which the clock lingers.
const LOAD_DUTY: f64 = 0.5;
const SLOWEST_CLOCK_MHZ: f64 = 100.0;
/// Hot memory leaves this share of the clock.
const HOT_MEMORY_CLOCK_SHARE: f64 = 0.72;
const DRAM_JOULES_PER_BYTE: f64 = 130e-12;
const MEMORY_CLOCK_MHZ: u32 = 2619;

struct Queued {
    workload: Workload,
    not_before_s: f64,
    share_left: f64,
}

/// How long a launch has run.
#[derive(Clone, Copy, Default)]
struct Elapsed {
    time_s: f64,
    cycles: f64,
    energy_j: f64,
}

/// A launch that has ended.
#[derive(Clone, Copy, Debug)]
pub struct Finished {
    /// When it began.
    pub start_s: f64,
    /// When it ended.
    pub end_s: f64,
    /// What it asked of the board, which the board's ramp then spreads over time.
    pub energy_j: f64,
}

/// One card. Its time passes only through [`Self::tick`].
pub struct SimulatedGpu {
    /// Where a privileged caller has fixed the clock.
    pub locked_clock_mhz: Option<u32>,
    parameters: Parameters,
    seed: u64,
    context: Context,
    queue: VecDeque<Queued>,
    finished: Vec<Finished>,
    running: Elapsed,
    last_ran: Elapsed,
    ticks: u64,
    point: OperatingPoint,
    last_load_s: f64,
    visit_offset_w: f64,
    visit_random: ChaCha8Rng,
    board: Board,
    sensor: PowerSensor,
}

impl SimulatedGpu {
    /// A card that has idled for long. `seed` draws the hidden costs, and `noise_seed` all else.
    pub fn new(parameters: Parameters, seed: u64, noise_seed: u64) -> Self {
        let board = Board::idle(&parameters);
        Self {
            locked_clock_mhz: None,
            seed,
            context: Context::new(&parameters),
            queue: VecDeque::new(),
            finished: Vec::new(),
            running: Elapsed::default(),
            last_ran: Elapsed::default(),
            ticks: 0,
            point: OperatingPoint::idle(&parameters),
            last_load_s: f64::MIN,
            visit_offset_w: 0.0,
            visit_random: stream(noise_seed, "visits"),
            sensor: PowerSensor::new(&parameters.nvml, stream(noise_seed, "nvml"), board.power_w),
            board,
            parameters,
        }
    }

    /// What CUDA would say of it. The UUID follows from the seed and its place in a box.
    pub fn device(&self) -> Device {
        let gpu = &self.parameters.gpu;
        let dram_bytes_per_clock = self.parameters.costs.dram.bytes * f64::from(gpu.sm_count);
        let place = self.parameters.place.map_or(0, |index| index + 1);
        Device {
            name: format!("{} {} GPU", Device::SIMULATED, gpu.arch),
            uuid: format!(
                "GPU-51d0{place:04x}-0000-0000-{:04x}-{:012x}",
                self.seed >> 48,
                self.seed & 0xFFFF_FFFF_FFFF
            ),
            arch: gpu.arch,
            sm_count: gpu.sm_count,
            max_threads_per_block: MAX_THREADS_PER_BLOCK,
            l2_bytes: gpu.l2_bytes(),
            memory_bytes: gpu.memory_bytes(),
            dram_bytes_per_s: Some(dram_bytes_per_clock * f64::from(gpu.working_clock_mhz) * 1e6),
            cuda_version: "13.0".into(),
        }
    }

    /// Those that it was made with, and the power limit as it is now.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// What it draws above idle now, which warms its neighbours.
    pub fn load_w(&self) -> f64 {
        (self.board.power_w - self.board.idle_w).max(0.0)
    }

    /// The cards on either side of it now draw so much above idle.
    pub fn set_neighbours_w(&mut self, watts: f64) {
        self.board.neighbours_w = watts;
    }

    /// The power controller obeys it from its next look on.
    pub fn set_power_limit_w(&mut self, limit_w: f64) {
        self.parameters.power.limit_w = limit_w;
    }

    /// The default application clock, if it names one, and the highest that it ever runs at.
    pub fn usual_and_highest_mhz(&self) -> (Option<u32>, u32) {
        let gpu = &self.parameters.gpu;
        let usual_mhz = if self.parameters.nvml.hides_default_clock { None } else { Some(gpu.working_clock_mhz) };
        (usual_mhz, gpu.linger_clock_mhz.max(gpu.working_clock_mhz))
    }

    /// Parses a module, and returns its number.
    pub fn load(&mut self, ptx: &str) -> Result<usize, Fault> {
        self.context.load(ptx)
    }

    /// A loaded module, as it was parsed.
    pub fn module(&self, module: usize) -> Option<&Module> {
        self.context.module(module)
    }

    /// An `.entry` of a loaded module.
    pub fn kernel(&self, module: usize, name: &str) -> Result<&Function, Fault> {
        self.context.kernel(module, name)
    }

    /// Returns the address. Only `live_bits` of each word are random, which lowers what kernels on it spend.
    pub fn allocate(&mut self, bytes: u64, live_bits: u32) -> Result<u64, Fault> {
        self.context.memory.allocate(bytes, live_bits)
    }

    /// Whether one allocation holds all of these bytes.
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        self.context.memory.rest_from(address).is_some_and(|rest| bytes <= rest.bytes)
    }

    /// Frees all modules and memory, as the end of a process does.
    pub fn reset_context(&mut self) {
        self.context = Context::new(&self.parameters);
        self.abandon_queue();
    }

    pub(crate) fn abandon_queue(&mut self) {
        let now_s = self.now_s();
        self.finished.extend(self.queue.drain(..).map(|_| Finished { start_s: now_s, end_s: now_s, energy_j: 0.0 }));
    }

    /// Faults if the first trip of a loop that has been launched leaves its buffers. [`Self::launch`] spares loops
    /// this slow check.
    pub fn check_loop_bounds(&mut self, launch: &SimulatedLaunch) -> Result<(), Fault> {
        self.context.check_loop_bounds(launch, &self.parameters)
    }

    pub(crate) fn workload(&mut self, launch: &SimulatedLaunch) -> Result<Workload, Fault> {
        let hidden = HiddenCosts { parameters: &self.parameters, seed: self.seed };
        self.context.workload(launch, &hidden)
    }

    /// The mishap of this kind that is under way.
    pub(crate) fn mishap(&self, kind: MishapKind) -> Option<&Mishap> {
        current(&self.parameters.mishaps, kind, self.now_s())
    }

    fn befalls(&self, kind: MishapKind, launch: &SimulatedLaunch) -> bool {
        let Some(mishap) = self.mishap(kind) else { return false };
        mishap.kernel.as_ref().is_none_or(|name| *name == launch.kernel)
    }

    /// Queues a launch that may start at `now_s`, and returns its number for [`Self::end_s`].
    pub fn launch(&mut self, launch: &SimulatedLaunch, now_s: f64) -> Result<usize, Fault> {
        let workload = self.workload(launch)?;
        if self.befalls(MishapKind::Fault, launch) {
            return Err(Fault::IllegalAddress);
        }
        let not_before_s = if self.befalls(MishapKind::Hang, launch) { f64::MAX } else { now_s };
        Ok(self.enqueue(workload, not_before_s))
    }

    /// Queues a library's kernel, of which only the watts on the chip and in DRAM, and the time at the working clock, are known.
    pub fn launch_drawing(&mut self, [on_chip_w, dram_w]: [f64; 2], duration_s: f64, now_s: f64) -> usize {
        let workload = Workload {
            issue_clocks: duration_s * f64::from(self.parameters.gpu.working_clock_mhz) * 1e6,
            waiting_s: 0.0,
            sm_share: 1.0,
            warps_per_block: 32,
            energy_j: (on_chip_w + dram_w) * duration_s,
            dram_j: dram_w * duration_s,
            dram_bytes: dram_w * duration_s / DRAM_JOULES_PER_BYTE,
            ..Workload::NONE
        };
        self.enqueue(workload, now_s)
    }

    /// In the order of their numbers.
    pub fn finished(&self) -> &[Finished] {
        &self.finished
    }

    fn enqueue(&mut self, workload: Workload, not_before_s: f64) -> usize {
        if self.queue.is_empty() {
            self.visit_offset_w = normal(&mut self.visit_random, self.parameters.power.visit_offset_w);
        }
        self.queue.push_back(Queued { workload, not_before_s, share_left: 1.0 });
        self.finished.len() + self.queue.len() - 1
    }

    /// What each block of the last launch would have read from `%smid`, `%clock64` and `%globaltimer`.
    pub fn stamps(&self, blocks: u32) -> Vec<Stamp> {
        let end_s = self.finished.last().map_or(0.0, |launch| launch.end_s);
        let end_ns = (end_s * 1e9) as u64;
        let times_ns = [end_ns.saturating_sub((self.last_ran.time_s * 1e9) as u64), end_ns];
        let cycles = [0, self.last_ran.cycles as u64];
        let sms = self.parameters.gpu.usable_sms();
        let [cycles, times_ns] = [cycles, times_ns].map(|both| both.map(|count: u64| count as u32));
        (0..blocks).map(|block| Stamp { sm: block % sms as u32, cycles, times_ns }).collect()
    }

    /// When a launch ended, if it has.
    pub fn end_s(&self, launch: usize) -> Option<f64> {
        self.finished.get(launch).map(|launch| launch.end_s)
    }

    /// The time since it was made.
    pub fn now_s(&self) -> f64 {
        self.ticks as f64 * TICK_S
    }

    /// What a perfect meter would read.
    pub fn true_power_w(&self) -> f64 {
        self.board.power_w
    }

    /// Lets [`TICK_S`] pass.
    pub fn tick(&mut self) {
        if self.has_load() {
            self.last_load_s = self.now_s();
        }
        self.point = self.next_point();
        let draw = self.run_queue();
        self.ticks += 1;
        self.board.tick(&self.parameters, draw);
        self.sensor.tick(&self.parameters, self.now_s(), self.board.power_w, draw);
    }

    fn has_load(&self) -> bool {
        self.queue.front().is_some_and(|queued| queued.workload.duty(self.point.clock_mhz) > LOAD_DUTY)
    }

    /// Where the launch that is running would be, undisturbed.
    fn working_point(&self) -> OperatingPoint {
        if let Some(locked_mhz) = self.locked_clock_mhz {
            return OperatingPoint::at(&self.parameters, locked_mhz.into(), 0);
        }
        let running = self.queue.front().map_or(&Workload::NONE, |queued| &queued.workload);
        OperatingPoint::under_load(&self.parameters, running)
    }

    /// The working point, less what hot memory and mishaps take from it.
    fn allowed_point(&self) -> OperatingPoint {
        let working = self.working_point();
        if self.mishap(MishapKind::Slowdown).is_some() {
            return OperatingPoint::at(&self.parameters, working.clock_mhz / 2.0, THERMAL_REASON);
        }
        if self.parameters.dram.slowdown_w.is_some_and(|most_w| self.board.dram_heat_w > most_w) {
            return OperatingPoint::at(&self.parameters, working.clock_mhz * HOT_MEMORY_CLOCK_SHARE, THERMAL_REASON);
        }
        if let Some(drift) = self.mishap(MishapKind::ClockDrift) {
            return OperatingPoint::at(&self.parameters, (working.clock_mhz - drift.size).max(SLOWEST_CLOCK_MHZ), 0);
        }
        working
    }

    /// What the governor chooses for the coming tick.
    fn next_point(&self) -> OperatingPoint {
        if !self.has_load() {
            if self.locked_clock_mhz.is_some() {
                return self.allowed_point();
            }
            if self.now_s() - self.last_load_s < self.parameters.gpu.linger_s {
                return OperatingPoint::lingering(&self.parameters);
            }
        }
        let Some(running) = self.queue.front() else {
            return OperatingPoint::idle(&self.parameters);
        };
        let is_capped = self.point.throttle_reasons & POWER_CAP_REASON != 0;
        let controller_looks = running.share_left == 1.0 || self.ticks.is_multiple_of(TICKS_PER_CONTROL);
        if is_capped && !controller_looks {
            return self.point;
        }
        self.allowed_point().under_limit(&self.parameters, &running.workload, self.board.temperature_c)
    }

    /// The power that the card draws without any launch of ours, given its own share of it.
    fn background_w(&self, resting_w: f64) -> f64 {
        let steady = [MishapKind::OtherProcess, MishapKind::HiddenLoad];
        let steady_w: f64 = steady.into_iter().filter_map(|kind| self.mishap(kind)).map(|load| load.size).sum();
        let creeping_w = match self.mishap(MishapKind::CreepingLoad) {
            Some(load) => load.size * load.elapsed_s(self.now_s()).unwrap_or(0.0) / load.for_s,
            None => 0.0,
        };
        resting_w + steady_w + creeping_w
    }

    /// Works on the queue for one tick, and returns what the tick asks for.
    fn run_queue(&mut self) -> Draw {
        let temperature_c = self.board.temperature_c;
        let resting_w = self.point.power_w(&self.parameters, &Workload::NONE, temperature_c);
        let mut draw = Draw { all_w: self.background_w(resting_w), ..Draw::default() };
        let mut at_s = self.now_s();
        let end_s = at_s + TICK_S;
        while let Some(queued) = self.queue.front_mut() {
            at_s = at_s.max(queued.not_before_s);
            if at_s >= end_s {
                break;
            }
            let duration_s = queued.workload.duration_s(self.point.clock_mhz);
            let needed_s = queued.share_left * duration_s;
            let left_s = end_s - at_s;
            let busy_s = needed_s.min(left_s);
            let busy_w = self.point.power_w(&self.parameters, &queued.workload, temperature_c);
            let busy_share = busy_s / TICK_S;
            let unevenness = queued.workload.unevenness(queued.share_left, busy_s / duration_s);
            let uneven_w = unevenness * queued.workload.work_w(self.point.clock_mhz);
            draw.all_w += (busy_w + uneven_w + self.visit_offset_w - resting_w) * busy_share;
            draw.work_w += queued.workload.work_w(self.point.clock_mhz) * busy_share;
            draw.dram_w += queued.workload.dram_w(self.point.clock_mhz) * busy_share;
            self.running.time_s += busy_s;
            self.running.energy_j += (busy_w + self.visit_offset_w + self.board.slow_w) * busy_s;
            self.running.cycles += busy_s * queued.workload.clock_share * self.point.clock_mhz * 1e6;
            if needed_s > left_s {
                queued.share_left -= left_s / duration_s;
                break;
            }
            at_s += needed_s;
            self.finished.push(Finished {
                start_s: at_s - self.running.time_s,
                end_s: at_s,
                energy_j: self.running.energy_j,
            });
            self.last_ran = std::mem::take(&mut self.running);
            self.queue.pop_front();
        }
        draw
    }

    /// The sensor's last updates after a time, as microseconds and watts.
    pub fn buffered_power(&self, after_us: u64) -> Vec<(u64, f64)> {
        self.sensor.buffer.iter().copied().filter(|(time_us, _)| *time_us > after_us).collect()
    }

    /// What a poll of NVML gives now. A poll that fails has nothing but its time.
    pub fn nvml(&self) -> NvmlSample {
        if let Some(errors) = self.mishap(MishapKind::NvmlErrors)
            && stream(self.ticks, "errors").random::<f64>() < errors.size
        {
            return NvmlSample { time_s: self.now_s(), ..NvmlSample::default() };
        }
        let has_instant = self.parameters.nvml.has_instant;
        let wrong_w = self.mishap(MishapKind::WrongReading).map(|wrong| wrong.size);
        let average_w = as_reported(wrong_w.unwrap_or(self.sensor.average_w));
        let has_other_process = self.mishap(MishapKind::OtherProcess).is_some();
        NvmlSample {
            time_s: self.now_s(),
            instant_w: if has_instant { as_reported(wrong_w.unwrap_or(self.sensor.instant_w)) } else { None },
            average_w: if has_instant { average_w } else { None },
            usage_w: average_w,
            energy_j: self.mishap(MishapKind::CounterBlip).map_or(as_reported(self.sensor.energy_j), |_| Some(0.0)),
            sm_clock_mhz: Some((self.point.clock_mhz + self.parameters.nvml.clock_error_mhz) as u32),
            memory_clock_mhz: Some(MEMORY_CLOCK_MHZ),
            temperature_c: Some(self.board.temperature_c.round() as u32),
            throttle_reasons: Some(self.point.throttle_reasons),
            processes: Some(1 + u32::from(has_other_process)),
        }
    }

    /// The hidden cost of `opcode` in the loop of `like`, as a table would state it.
    pub fn true_cost_pj(&self, like: &SimulatedLaunch, opcode: &str, stated: Stated) -> Option<f64> {
        true_cost_pj(&self.parameters, self.context.series_of(like)?, opcode, stated)
    }
}

/// NVML counts in thousandths, and cannot say less than one.
fn as_reported(value: f64) -> Option<f64> {
    let rounded = (value * 1000.0).round() / 1000.0;
    if rounded > 0.0 { Some(rounded) } else { None }
}
