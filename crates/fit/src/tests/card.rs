//! A card whose power is a formula, and the run that visits to it make.

use picojoule_types::{
    Arch, Benchmark, Companion, Device, Format, Frame, GpuChoice, IssueRate, Method, Needs, NvmlSample, Origin,
    Plateau, Purpose, Readings, Rig, Role, Run, RunInfo, Sensor, Verdict, Warnings, Window,
};
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};
use std::collections::BTreeMap;

pub const SMS: u32 = 100;
pub const CLOCK_MHZ: u32 = 1500;
/// At [`USUAL_C`].
pub const FLOOR_W: f64 = 80.0;
pub const USUAL_C: u32 = 50;
pub const LEAKAGE_W_PER_C: f64 = 0.8;
pub const ACTIVITY_W_PER_SM: f64 = 0.12;
pub const CONTROL_PJ: f64 = 4.0;
pub const MAD_PJ: f64 = 9.0;
pub const FMA_PJ: f64 = 12.0;
pub const ADD_PJ: f64 = 3.0;
/// Of one warp, whatever its loop.
const INSTRUCTIONS_PER_S: f64 = 5e8;
const POLL_S: f64 = 0.125;
const POLLS_IN_A_PLATEAU: u32 = 8;

pub fn device() -> Device {
    Device {
        name: "Formula".into(),
        uuid: "GPU-1".into(),
        arch: Arch::new(80),
        sm_count: SMS,
        max_threads_per_block: 1024,
        l2_bytes: 1 << 25,
        memory_bytes: 1 << 35,
        dram_bytes_per_s: None,
        cuda_version: "13.0".into(),
    }
}

fn benchmark(id: &str, role: Role, ops_per_iteration: u32) -> Benchmark {
    Benchmark {
        id: id.into(),
        opcode: id.into(),
        family: String::new(),
        role,
        frame: Frame::Registers,
        level: None,
        kernel: id.into(),
        ops_per_iteration,
        companions: Vec::new(),
        control_per_iteration: 3,
        bytes_per_op: None,
        needs: Needs::default(),
        is_scattered: false,
        toggled_share: None,
        is_unemulated: false,
        alias_of: None,
        aliases: Vec::new(),
        derived_from: None,
        axis: None,
        window_bytes: None,
        verdict: Verdict::Unaudited,
        trouble: None,
        ptx: String::new(),
        sass_loop: None,
    }
}

/// `add` has two of `mad` beside each instance, and `mix` is `fma` and `mad` in equal parts.
fn benchmarks() -> Vec<Benchmark> {
    let mads = |per_iteration| vec![Companion { row: "mad".into(), per_iteration }];
    vec![
        benchmark("floor", Role::Floor, 0),
        benchmark("mad", Role::Reference, 96),
        benchmark("short", Role::LoopControl, 4),
        benchmark("fma.rn.f32", Role::Row, 96),
        Benchmark { companions: mads(64), ..benchmark("add", Role::Row, 32) },
        Benchmark { opcode: "fma.rn.f32".into(), companions: mads(48), ..benchmark("mix", Role::Mix, 48) },
    ]
}

fn info() -> RunInfo {
    RunInfo {
        format_version: Format::Run.version(),
        origin: Origin::Simulated,
        picojoule_version: String::new(),
        started: String::new(),
        command_line: Vec::new(),
        seed: 1,
        gpu: device(),
        driver: None,
        power_limit_w: None,
        tools: BTreeMap::new(),
        rig: Rig { name: "formula".into(), gpu: GpuChoice::default(), nvml_poll_ms: 125, meters: Vec::new() },
        rig_file: None,
        sensor: Sensor::NvmlInstant,
        gpu_serial: None,
        meter_identities: Vec::new(),
        warnings: Warnings::default(),
        calibration: None,
        order: None,
        method: Method::default(),
        locked_clock_mhz: None,
        cards_beside: 0,
        resumed: Vec::new(),
        finished: None,
    }
}

#[derive(Clone, Copy)]
pub struct Visit {
    pub id: &'static str,
    pub warps: u32,
    pub temperature_c: u32,
    pub clock_mhz: u32,
    /// On top of the formula.
    pub error_w: f64,
}

impl Visit {
    pub fn new(id: &'static str, warps: u32) -> Self {
        Self { id, warps, temperature_c: USUAL_C, clock_mhz: CLOCK_MHZ, error_w: 0.0 }
    }

    fn power_w(&self, benchmark: &Benchmark, trips_per_s: f64) -> f64 {
        let at_rest_w = FLOOR_W + LEAKAGE_W_PER_C * (f64::from(self.temperature_c) - f64::from(USUAL_C)) + self.error_w;
        let opcodes_pj = match benchmark.id.as_str() {
            "floor" => return at_rest_w,
            "mad" => 96.0 * MAD_PJ,
            "short" => 4.0 * MAD_PJ,
            "fma.rn.f32" => 96.0 * FMA_PJ,
            "add" => 32.0 * ADD_PJ + 64.0 * MAD_PJ,
            _ => 48.0 * FMA_PJ + 48.0 * MAD_PJ,
        };
        at_rest_w + ACTIVITY_W_PER_SM * f64::from(SMS) + trips_per_s * (opcodes_pj + 3.0 * CONTROL_PJ) * 1e-12
    }
}

/// Three rounds, at three temperatures, of the floor twice and each fitted loop at two rates. Shuffled, with noise.
pub fn visits(noise_w: f64, seed: u64) -> Vec<Visit> {
    let mut visits = Vec::new();
    for temperature_c in [USUAL_C - 10, USUAL_C, USUAL_C + 10] {
        for id in ["floor", "mad", "short", "fma.rn.f32", "add"] {
            visits.extend([1, 4].map(|warps| Visit { temperature_c, ..Visit::new(id, warps) }));
        }
    }
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    visits.shuffle(&mut random);
    for visit in &mut visits {
        let deviations: f64 = StandardNormal.sample(&mut random);
        visit.error_w = noise_w * deviations;
    }
    visits
}

/// Each visit lasts a second, of which the first half is dropped.
pub fn record(visits: &[Visit]) -> Run {
    let mut run = Run { info: info(), benchmarks: benchmarks(), plateaus: Vec::new(), readings: Readings::default() };
    for (at, visit) in visits.iter().enumerate() {
        let benchmark = run.benchmarks.iter().find(|each| each.id == visit.id).unwrap();
        let plateau = plateau(visit, benchmark, at as f64);
        let power_w = visit.power_w(benchmark, plateau.thread_trips_per_s());
        for poll in 0..POLLS_IN_A_PLATEAU {
            run.readings.nvml.push(NvmlSample {
                time_s: plateau.start_s + POLL_S * f64::from(poll),
                instant_w: Some(power_w),
                sm_clock_mhz: Some(visit.clock_mhz),
                temperature_c: Some(visit.temperature_c),
                throttle_reasons: Some(0),
                ..NvmlSample::default()
            });
        }
        run.plateaus.push(plateau);
    }
    run
}

fn plateau(visit: &Visit, benchmark: &Benchmark, start_s: f64) -> Plateau {
    let purpose = match benchmark.role {
        Role::Floor => Purpose::Floor,
        Role::Mix => Purpose::Mix,
        _ => Purpose::Row,
    };
    let companions: u32 = benchmark.companions.iter().map(|each| each.per_iteration).sum();
    let instructions = benchmark.ops_per_iteration + companions + benchmark.control_per_iteration;
    Plateau {
        blocks: SMS,
        warps_per_block: visit.warps,
        trips_per_launch: 1000,
        launches: 1,
        settle_s: 0.5,
        launch_s: 1000.0 * f64::from(instructions) / INSTRUCTIONS_PER_S,
        rate: Some(if visit.warps == 1 { IssueRate::Low } else { IssueRate::High }),
        ..Plateau::empty(purpose, visit.id, Window { start_s, end_s: start_s + 1.0 })
    }
}
