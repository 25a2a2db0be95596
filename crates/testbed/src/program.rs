//! A program of short kernels on a simulated card, with its profiler's trace, nvidia-smi's log, and the truth.

use picojoule_sim::{Finished, Parameters, SimulatedGpu, TICK_S};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

/// The date of the simulator's time zero.
pub const ZERO_UNIX_S: f64 = 1_790_000_000.0;
/// The card idles for so long before the program and after it.
const MARGIN_S: f64 = 3.0;
const KERNELS: usize = 6;
const DURATIONS_S: [f64; 2] = [20e-6, 1e-3];

/// How a program's kernels follow each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// Each runs many times over, for 20 to 300 ms.
    Bursts,
    /// They take turns at random, in proportions that change every 0.1 to 0.8 s.
    Mixed,
    /// The first three always run in one order, and so do the others. The two phases take turns.
    TwoPhases,
    /// All run in one order, with now and then a pause.
    Lockstep,
}

/// One that ran.
pub struct Launch {
    /// Its name is `kernel_` and this.
    pub kernel: usize,
    /// A burst, a mix or a phase, counted from 0.
    pub phase: usize,
    /// Its times, and the true energy.
    pub ran: Finished,
}

/// What happened.
pub struct Program {
    /// In order.
    pub launches: Vec<Launch>,
    /// Seconds, and NVML's instant and mean power.
    pub polls: Vec<[f64; 3]>,
    /// What a perfect meter would read at the end of each tick.
    pub meter_w: Vec<f64>,
    parameters: Parameters,
}

struct Kernel {
    watts: [f64; 2],
    duration_s: f64,
}

fn draw_kernel(random: &mut ChaCha8Rng, room_w: f64) -> Kernel {
    let work_w = room_w * random.random_range(0.1..1.0);
    let dram_share = random.random_range(0.0..0.5);
    let duration_s = DURATIONS_S[0] * (DURATIONS_S[1] / DURATIONS_S[0]).powf(random.random());
    Kernel { watts: [work_w * (1.0 - dram_share), work_w * dram_share], duration_s }
}

/// The kernels of one phase, in order.
fn draw_phase(pattern: Pattern, phase: usize, kernels: &[Kernel], random: &mut ChaCha8Rng) -> Vec<usize> {
    let mut left_s =
        if pattern == Pattern::Bursts { random.random_range(0.02..0.3) } else { random.random_range(0.1..0.8) };
    let only = random.random_range(0..KERNELS);
    let weights: Vec<f64> = kernels.iter().map(|it| random.random::<f64>().powi(3) / it.duration_s).collect();
    let mut order = Vec::new();
    while left_s > 0.0 {
        let round = match pattern {
            Pattern::Bursts => only..only + 1,
            Pattern::Mixed => {
                let mut left = random.random::<f64>() * weights.iter().sum::<f64>();
                let at = weights.iter().take_while(|weight| {
                    left -= **weight;
                    left > 0.0
                });
                let at = at.count().min(KERNELS - 1);
                at..at + 1
            }
            Pattern::TwoPhases => phase % 2 * 3..phase % 2 * 3 + 3,
            Pattern::Lockstep => 0..KERNELS,
        };
        left_s -= round.clone().map(|at| kernels[at].duration_s).sum::<f64>();
        order.extend(round);
    }
    order
}

impl Program {
    /// NVML is polled every `poll_ms`. Each launch's power strays by up to 5 % from its kernel's.
    pub fn run(parameters: &Parameters, pattern: Pattern, time_s: f64, poll_ms: u64, seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let room_w = 0.5 * parameters.power.limit_w;
        let kernels: Vec<Kernel> = (0..KERNELS).map(|_| draw_kernel(&mut random, room_w)).collect();
        let mut gpu = SimulatedGpu::new(parameters.clone(), seed, seed);
        let mut program =
            Self { launches: Vec::new(), polls: Vec::new(), meter_w: Vec::new(), parameters: parameters.clone() };
        let mut queued = Vec::new();
        let mut next_s = MARGIN_S;
        for phase in 0.. {
            if next_s > MARGIN_S + time_s {
                break;
            }
            program.wait_until(&mut gpu, next_s - TICK_S, poll_ms, &mut random);
            for kernel in draw_phase(pattern, phase, &kernels, &mut random) {
                let duration_s = kernels[kernel].duration_s * random.random_range(0.9..1.1);
                let share = random.random_range(0.95..1.05);
                gpu.launch_drawing(kernels[kernel].watts.map(|watts| watts * share), duration_s, next_s);
                queued.push((kernel, phase));
                next_s += duration_s + random.random_range(1e-6..6e-6);
            }
            if random.random_bool(0.2) {
                next_s += random.random_range(0.005..0.15);
            }
        }
        while gpu.finished().len() < queued.len() {
            let until_s = gpu.now_s() + TICK_S;
            program.wait_until(&mut gpu, until_s, poll_ms, &mut random);
        }
        let until_s = gpu.now_s() + MARGIN_S;
        program.wait_until(&mut gpu, until_s, poll_ms, &mut random);
        let launch = |((kernel, phase), ran): ((usize, usize), &Finished)| Launch { kernel, phase, ran: *ran };
        program.launches = queued.into_iter().zip(gpu.finished()).map(launch).collect();
        program
    }

    fn wait_until(&mut self, gpu: &mut SimulatedGpu, until_s: f64, poll_ms: u64, random: &mut ChaCha8Rng) {
        while gpu.now_s() < until_s {
            gpu.tick();
            self.meter_w.push(gpu.true_power_w());
            // nvidia-smi sleeps between polls, so each comes a little late.
            let wait_s = poll_ms as f64 * 1e-3 + random.random_range(0.0..0.003);
            if self.polls.last().is_none_or(|last| gpu.now_s() >= last[0] + wait_s) {
                let sample = gpu.nvml();
                let mean_w = sample.average_w.or(sample.usage_w).unwrap_or(f64::NAN);
                self.polls.push([gpu.now_s(), sample.instant_w.unwrap_or(mean_w), mean_w]);
            }
        }
    }

    /// Of the launches that are `chosen`, with NVML's gain and offset, which no fit can know.
    pub fn sensed_j(&self, chosen: impl Fn(&Launch) -> bool) -> f64 {
        let nvml = &self.parameters.nvml;
        let own = self.launches.iter().filter(|launch| chosen(launch)).map(|launch| launch.ran);
        own.map(|ran| nvml.gain * ran.energy_j + nvml.offset_w * (ran.end_s - ran.start_s)).sum()
    }

    /// The same of the board, from the first launch to the end of the last.
    pub fn sensed_whole_j(&self) -> f64 {
        let nvml = &self.parameters.nvml;
        let Some((first, last)) = self.launches.first().zip(self.launches.last()) else { return 0.0 };
        // The board's power lags its load by half of the ramp.
        let tick = |time_s: f64| ((time_s + self.parameters.power.ramp_s / 2.0) / TICK_S) as usize;
        let ticks = &self.meter_w[tick(first.ran.start_s)..tick(last.ran.end_s)];
        ticks.iter().map(|watts| (nvml.gain * watts + nvml.offset_w) * TICK_S).sum()
    }

    /// As PyTorch's profiler writes it, with an operator for each kernel, and the ranges `even` and `odd` by phase.
    pub fn write_trace(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(
            out,
            r#"{{"schemaVersion": 1, "deviceProperties": [{{"id": 0, "name": "Simulated GPU"}}], "traceEvents": ["#
        )?;
        let mut write = |category: &str, name: &str, [from_s, to_s]: [f64; 2], on_gpu: bool, number: usize| {
            let place = if on_gpu { r#""pid": 0, "tid": 7"# } else { r#""pid": 4321, "tid": 4321"# };
            let launch = if on_gpu { LAUNCH_ARGUMENTS } else { r#""cbid": 211"# };
            writeln!(
                out,
                r#"  {{"ph": "X", "cat": "{category}", "name": "{name}", {place}, "ts": {:.3}, "dur": {:.3}, "args": {{"External id": {number}, "correlation": {number}, {launch}}}}},"#,
                from_s * 1e6,
                (to_s - from_s) * 1e6
            )
        };
        // The host runs ahead of the card.
        let called_s = |launch: &Launch| launch.ran.start_s - 0.002;
        let mut number = 0;
        for phase in self.launches.chunk_by(|a, b| a.phase == b.phase) {
            let times_s = [called_s(&phase[0]) - 3e-6, called_s(&phase[phase.len() - 1]) + 3e-6];
            write("user_annotation", ["even", "odd"][phase[0].phase % 2], times_s, false, 0)?;
            for launch in phase {
                number += 1;
                let around = |reach_s: f64| [called_s(launch) - reach_s, called_s(launch) + reach_s];
                write("cpu_op", &format!("aten::op_{}", launch.kernel), around(2e-6), false, number)?;
                write("cuda_runtime", "cudaLaunchKernel", around(1e-6), false, number)?;
                write(
                    "kernel",
                    &format!("kernel_{}", launch.kernel),
                    [launch.ran.start_s, launch.ran.end_s],
                    true,
                    number,
                )?;
            }
        }
        writeln!(
            out,
            r#"  {{"ph": "i", "name": "Record Window End"}}], "baseTimeNanoseconds": {}}}"#,
            ZERO_UNIX_S as u64 * 1_000_000_000
        )
    }

    /// As nvidia-smi logs it, by a clock that is `ahead_s` of the trace's.
    pub fn log(&self, ahead_s: f64) -> String {
        let mut text = "timestamp, power.draw.instant [W], power.draw.average [W], origin\n".to_owned();
        for [time_s, instant_w, mean_w] in &self.polls {
            let date = UNIX_EPOCH + Duration::from_secs_f64(ZERO_UNIX_S + ahead_s + time_s);
            let date =
                humantime::format_rfc3339_millis(date).to_string().replace('-', "/").replace('T', " ").replace('Z', "");
            text += &format!("{date}, {instant_w:.2} W, {mean_w:.2} W, simulated\n");
        }
        text
    }
}

const LAUNCH_ARGUMENTS: &str = r#""queued": 0, "device": 0, "context": 1, "stream": 7, "registers per thread": 90, "shared memory": 49152, "blocks per SM": 0.5925926, "warps per SM": 2.3703704, "grid": [64, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 4"#;
