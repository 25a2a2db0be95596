//! The simulated RTX 3090 and H100 do what was measured on real ones.
#![cfg(test)]

use picojoule_sim::{Parameters, SimulatedGpu, SimulatedLaunch, TICK_S};

const RTX_3090: &str = include_str!("../../../rigs/sim-rtx-3090.toml");
const H100: &str = include_str!("../../../rigs/sim-h100.toml");
const FFMA: &str = "fma.rn.f32 %x, %y, %z, %y;";
const STEPS: u32 = 64;

struct Card(SimulatedGpu);

/// What NVML read over the last second of a load.
struct Held {
    power_w: f64,
    /// Of one thread through its loop, summed over all.
    trips_per_s: f64,
    counter_ratio: f64,
}

impl Card {
    /// Without noise or scatter, and with these further changes.
    fn new(rig: &str, changes: &[(&str, &str)]) -> Self {
        let text = changes.iter().fold(rig.to_owned(), |text, (from, to)| {
            assert!(text.contains(from), "{from}");
            text.replace(from, to)
        });
        let file: toml::Table = toml::from_str(&text).unwrap();
        let mut parameters: Parameters = file["simulation"].clone().try_into().unwrap();
        parameters.check().unwrap();
        parameters.power.visit_offset_w = 0.0;
        parameters.nvml.noise_w = 0.0;
        parameters.costs.scatter = 1.0;
        parameters.costs.context = 0.0;
        Self(SimulatedGpu::new(parameters, 1, 1))
    }

    /// A loop of `step`, in which `%y` holds `source` and `%a` steps through a large buffer by `stride` bytes a lane.
    fn launch(&mut self, step: &str, source: &str, stride: u32, [blocks, warps]: [u32; 2]) -> SimulatedLaunch {
        let ptx = format!(
            ".version 8.0\n.target sm_86\n.address_size 64\n.entry k(.param .u64 window, .param .u32 trips) {{
             .reg .b32 %x, %y, %z, %n; .reg .b64 %a; .reg .pred %p;
             ld.param.u64 %a, [window]; mov.u32 %x, %tid.x; mad.wide.u32 %a, %x, {stride}, %a;
             mov.u32 %y, {source}; mov.u32 %z, %y; ld.param.u32 %n, [trips];
             again: {} sub.u32 %n, %n, 1; setp.ne.u32 %p, %n, 0; @%p bra again; ret; }}",
            step.repeat(STEPS as usize)
        );
        let module = self.0.load(&ptx).unwrap();
        let window = self.0.allocate(1 << 30, u32::MAX).unwrap();
        let trips = if step.contains("nanosleep") { 2 } else { 2000 };
        let arguments = vec![window, trips];
        SimulatedLaunch { module, kernel: "k".into(), grid: [blocks, 1, 1], block: [32 * warps, 1, 1], arguments }
    }

    fn hold(&mut self, launch: &SimulatedLaunch, seconds: f64) -> Held {
        let gpu = &mut self.0;
        let end_s = gpu.now_s() + seconds;
        let mut numbers = Vec::new();
        let mut counted_j = 0.0;
        while gpu.now_s() < end_s {
            while numbers.len() < 32 || gpu.end_s(numbers[numbers.len() - 32]).is_some() {
                numbers.push(gpu.launch(launch, gpu.now_s()).unwrap());
            }
            if gpu.now_s() < end_s - 1.0 + TICK_S / 2.0 {
                counted_j = gpu.nvml().energy_j.unwrap();
            }
            gpu.tick();
        }
        let sample = gpu.nvml();
        let ends_s: Vec<f64> = numbers.iter().filter_map(|&number| gpu.end_s(number)).rev().take(2).collect();
        let trips = f64::from(launch.grid[0] * launch.block[0]) * launch.arguments[1] as f64;
        let power_w = sample.instant_w.unwrap();
        Held {
            power_w,
            trips_per_s: trips / (ends_s[0] - ends_s[1]),
            counter_ratio: (sample.energy_j.unwrap() - counted_j) / power_w,
        }
    }

    fn run(&mut self, step: &str, source: &str, stride: u32, shape: [u32; 2]) -> Held {
        let launch = self.launch(step, source, stride, shape);
        self.hold(&launch, 3.0)
    }
}

/// What a step seems to cost on a cold RTX 3090 that does not warm up, by the rise over sleeping warps.
fn apparent_pj(step: &str, source: &str, stride: u32, shape: [u32; 2]) -> f64 {
    let cold = [("fast_c_per_w = 0.06", "fast_c_per_w = 0.0"), ("slow_c_per_w = 0.11", "slow_c_per_w = 0.0")];
    let mut card =
        Card::new(RTX_3090, &[cold[0], cold[1], ("ambient_c = 33.0", "ambient_c = 50.0"), ("loaded_clock", "#")]);
    let floor = card.run("nanosleep.u32 100000;", "0", 0, [82, 32]);
    let load = card.run(step, source, stride, shape);
    (load.power_w - floor.power_w) / (load.trips_per_s * f64::from(STEPS)) * 1e12
}

#[track_caller]
fn assert_within(value: f64, low: f64, high: f64) {
    assert!((low..=high).contains(&value), "{value} is not {low} to {high}");
}

#[test]
fn the_floor_is_the_measured_one_and_the_counter_is_not_its_integral() {
    let mut card = Card::new(RTX_3090, &[("ambient_c = 33.0", "ambient_c = 48.0")]);
    let sleep = card.launch("nanosleep.u32 100000;", "0", 0, [82, 32]);
    let floor = card.hold(&sleep, 200.0);
    assert_eq!(card.0.nvml().temperature_c, Some(67));
    assert_within(floor.power_w, 113.0, 117.0);
    assert_within(floor.counter_ratio, 0.7, 0.85);
    assert_within(Card::new(RTX_3090, &[]).0.true_power_w(), 39.0, 43.0);
}

#[test]
fn light_loads_read_low() {
    let [all, quarter, five] = [82, 20, 5].map(|sms| apparent_pj(FFMA, "%tid.x", 0, [sms, 4]));
    // Measured: 8.4, 6.7 and 3.7 pJ.
    assert_within(quarter / all, 0.75, 0.9);
    assert_within(five / all, 0.35, 0.6);
}

#[test]
fn a_value_that_all_lanes_share_is_cheap() {
    let ratio = apparent_pj(FFMA, "%ctaid.x", 0, [82, 4]) / apparent_pj(FFMA, "%tid.x", 0, [82, 4]);
    assert_within(ratio, 0.33, 0.6);
}

#[test]
fn lone_sectors_cost_double_and_partial_stores_thirteen_times() {
    let load = |stride| apparent_pj("ld.global.b32 %x, [%a];", "%tid.x", stride, [82, 8]);
    // A lane of the first moves 32 bytes, and one of the second 4.
    assert_within(load(128) / 8.0 / load(4), 1.8, 2.2);
    let store = |stride| apparent_pj("st.global.b32 [%a], %y;", "%tid.x", stride, [82, 8]);
    assert_within(store(32) / store(4), 11.0, 14.0);
}

#[test]
fn a_stream_creeps_for_over_a_minute() {
    let mut card = Card::new(RTX_3090, &[("slow_c_per_w = 0.11", "slow_c_per_w = 0.0")]);
    let floor = card.run("nanosleep.u32 100000;", "0", 0, [82, 32]);
    let stream = card.launch("ld.global.b32 %x, [%a];", "%tid.x", 4, [82, 8]);
    let early_w = card.hold(&stream, 4.0).power_w;
    let late_w = card.hold(&stream, 80.0).power_w;
    // Measured: 7.6 %.
    assert_within((late_w - early_w) / (late_w - floor.power_w), 0.055, 0.09);
}

#[test]
fn tensor_cores_slow_the_clock_and_nvml_does_not_say() {
    let mut card = Card::new(H100, &[]);
    let product = "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%x, %z}, {%y, %y}, {%y}, {%y, %y};";
    card.run(product, "%tid.x", 0, [132, 4]);
    assert_eq!(card.0.nvml().sm_clock_mhz, Some(1980));
    let stamp = card.0.stamps(1)[0];
    assert_within(1e3 * stamp.cycles[1] as f64 / (stamp.times_ns[1] - stamp.times_ns[0]) as f64, 1795.0, 1805.0);
}

#[test]
fn the_clock_follows_the_load_and_gives_no_reason() {
    let mut card = Card::new(RTX_3090, &[("pj = 10.9", "pj = 14.0")]);
    card.run(FFMA, "%tid.x", 0, [82, 4]);
    assert_eq!(card.0.nvml().sm_clock_mhz, Some(1170));
    assert_eq!(card.0.nvml().throttle_reasons, Some(0));
    card.run(FFMA, "%tid.x", 0, [5, 4]);
    assert_eq!(card.0.nvml().sm_clock_mhz, Some(1200));
}
