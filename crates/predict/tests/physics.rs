//! The time model against what any GPU must do.
#![cfg(test)]

use picojoule_predict::{DeviceProfile, LAUNCH_S, Model, PredictError, Subject};
use picojoule_ptx::{Argument, Contents, KernelLaunch, count, parse};
use picojoule_types::analysis::Resources;
use picojoule_types::{MemoryLevel, prediction::Prediction};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;

const MIB: f64 = 1_048_576.0;

/// A kernel with the buffers `%in` and `%out`, its thread's number in the grid in `%i`, and a shared `tile`.
#[derive(Clone)]
struct Case {
    body: String,
    blocks: u32,
    threads: u32,
    shared_bytes: u32,
    resources: Option<Resources>,
}

fn case(body: &str, blocks: u32, threads: u32) -> Case {
    Case { body: body.into(), blocks, threads, shared_bytes: 0, resources: None }
}

fn repeated(step: &str, times: usize, trips: u32) -> String {
    format!("mov.u32 %n, 0; TOP: {} add.s32 %n, %n, 1; setp.lt.u32 %p, %n, {trips}; @%p bra TOP;", step.repeat(times))
}

/// Each thread loads the word at `stride` times its number, and stores it at its number.
fn copy(stride: u32) -> String {
    format!("mad.wide.u32 %a, %i, {}, %in; ld.global.f32 %f0, [%a];", 4 * stride)
}

fn warm(name: &str) -> DeviceProfile {
    DeviceProfile { cold_start: None, ..DeviceProfile::built_in(name).unwrap() }
}

fn a100() -> DeviceProfile {
    warm("a100-pcie-40gb")
}

impl Case {
    fn try_on(&self, profile: &DeviceProfile) -> Result<Prediction, PredictError> {
        let module = parse(&format!(
            ".version 7.8\n.target sm_75\n.address_size 64\n.entry k(.param .u64 pin, .param .u64 pout) {{
             .reg .b32 %i, %n, %t, %b, %s; .reg .b64 %in, %out, %a; .reg .f32 %f<8>; .reg .f64 %d<2>; .reg .pred %p;
             .shared .align 16 .b8 tile[4096];
             ld.param.u64 %in, [pin]; ld.param.u64 %out, [pout];
             mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mad.lo.s32 %i, %b, {}, %t; mov.u32 %s, tile;\n{}
             mad.wide.u32 %out, %i, 4, %out; st.global.f32 [%out], %f0; ret; }}",
            self.threads, self.body
        ));
        assert_eq!(module.diagnostics, []);
        let arguments = vec![Argument::Buffer { bytes: 1 << 34, contents: Contents::Unknown }; 2];
        let (grid, block, overrides) = ([self.blocks, 1, 1], [self.threads, 1, 1], &BTreeMap::new());
        let (kernel, launch) =
            (&module.functions[0], &KernelLaunch { grid, block, shared_bytes: self.shared_bytes, arguments });
        let (model, counts) = (Model::new(profile.clone(), None, &[])?, count(&module, kernel, launch, overrides)?);
        let subject = Subject { module: &module, kernel, launch, overrides };
        Ok(model.time(subject, &counts, || self.resources.clone())?.predict(None))
    }

    fn on(&self, profile: &DeviceProfile) -> Prediction {
        self.try_on(profile).unwrap()
    }

    fn cycles(&self) -> f64 {
        (self.on(&a100()).time_s - LAUNCH_S) * a100().cycles_per_s()
    }

    fn instructions(&self) -> f64 {
        self.on(&a100()).by_class.iter().map(|part| part.warp_instructions).sum()
    }

    fn with(self, registers: u64, spill_bytes: u64) -> Self {
        let [spill_store_bytes, spill_load_bytes, stack_bytes] = [spill_bytes; 3];
        let arch = "sm_80".into();
        let resources = Resources {
            arch,
            registers,
            shared_bytes: 0,
            stack_bytes,
            spill_store_bytes,
            spill_load_bytes,
            machine_code: Vec::new(),
        };
        Self { resources: Some(resources), ..self }
    }
}

fn bytes(prediction: &Prediction, level: MemoryLevel) -> f64 {
    prediction.by_level.iter().find(|part| part.level == level).map_or(0.0, |part| part.bytes)
}

#[track_caller]
fn assert_ratio(value: f64, reference: f64, range: std::ops::RangeInclusive<f64>) {
    assert!(range.contains(&(value / reference)), "{value} is {} times {reference}", value / reference);
}

#[test]
fn a_copy_larger_than_l2_takes_its_bytes_over_the_bandwidth() {
    let wide = "mad.wide.u32 %a, %i, 16, %in; ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%a];
                st.global.v4.f32 [%a+8589934592], {%f0, %f1, %f2, %f3}; ret;";
    assert_eq!(DeviceProfile::names().len(), 10);
    for profile in
        DeviceProfile::names().into_iter().flat_map(|name| [warm(name), DeviceProfile::built_in(name).unwrap()])
    {
        let prediction = case(wide, 1 << 18, 256).on(&profile);
        assert_ratio(bytes(&prediction, MemoryLevel::Dram), 2048.0 * MIB, 0.99..=1.01);
        assert_ratio(
            prediction.time_s,
            2048.0 * MIB / (profile.dram_gb_per_s * 1e9 * profile.dram_reached_share),
            1.0..=1.1,
        );
        assert_eq!(prediction.bottleneck, "DRAM bandwidth", "{}", profile.name);
    }
}

#[test]
fn what_fits_in_l2_never_reaches_dram() {
    let prediction = case(&copy(1), 4096, 256).on(&a100());
    assert_eq!([MemoryLevel::L2, MemoryLevel::Dram].map(|level| bytes(&prediction, level)), [8.0 * MIB, 0.0]);
}

#[test]
fn strided_access_costs_more_than_coalesced() {
    let times_s = [1, 2, 8, 32].map(|stride| case(&copy(stride), 1 << 16, 256).on(&a100()).time_s);
    assert!(times_s.windows(2).all(|pair| pair[1] > 1.3 * pair[0]), "{times_s:?}");
}

#[test]
fn data_that_a_loop_comes_back_to_is_served_by_the_level_that_holds_it() {
    let sweep = |kib: u32| {
        let inner = format!(
            "mov.u32 %b, %t; IN: mad.wide.u32 %a, %b, 4, %in; ld.global.f32 %f1, [%a]; add.f32 %f0, %f0, %f1;
                             add.s32 %b, %b, 256; setp.lt.u32 %p, %b, {}; @%p bra IN;",
            kib * 256
        );
        let prediction = case(&repeated(&inner, 1, 100), 1, 256).on(&a100());
        [MemoryLevel::L2, MemoryLevel::Dram]
            .map(|level| (bytes(&prediction, level) / f64::from(kib * 1024) / 100.0).round())
    };
    assert_eq!([64, 4096, 1 << 18].map(sweep), [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0]]);
}

#[test]
fn independent_multiply_adds_reach_the_peak_and_no_more() {
    let step = "fma.rn.f32 %f0, %f0, %f4, %f1; fma.rn.f32 %f1, %f1, %f4, %f2; fma.rn.f32 %f2, %f2, %f4, %f3; fma.rn.f32 %f3, %f3, %f4, %f4;";
    for profile in DeviceProfile::names().into_iter().map(warm) {
        let prediction = case(&repeated(step, 32, 1000), 8 * profile.sm_count, 256).on(&profile);
        assert_ratio(prediction.time_s, 8.0 * 256.0 * 128e3 / profile.lanes.fp32 / profile.cycles_per_s(), 1.0..=1.1);
    }
}

#[test]
fn a_lone_chain_takes_its_latencies() {
    assert_ratio(case(&repeated("fma.rn.f32 %f0, %f0, %f0, %f1;", 200, 5000), 1, 1).cycles(), 4e6, 1.0..=1.05);
    let chase =
        format!("mov.b64 %a, %in; {}", repeated("ld.global.cg.u32 %b, [%a]; mad.wide.u32 %a, %b, 0, %in;", 1, 5000));
    let prediction = case(&(chase + "mov.b32 %f0, %b;"), 1, 1).on(&a100());
    assert!(
        prediction.bottleneck.starts_with("memory latency, with blocks for only 1 of 108"),
        "{}",
        prediction.bottleneck
    );
    assert_ratio(prediction.time_s * a100().cycles_per_s(), 5000.0 * 262.0, 1.0..=1.15);
}

#[test]
fn a_second_wave_doubles_the_time() {
    let wave = |blocks| {
        Case { shared_bytes: 100_000, ..case(&repeated("fma.rn.f32 %f0, %f0, %f0, %f1;", 50, 100), blocks, 128) }
            .cycles()
    };
    assert_ratio(wave(108), wave(1), 0.99..=1.01);
    assert_ratio(wave(109), wave(108), 1.98..=2.02);
}

#[test]
fn bank_conflicts_serialise() {
    let reads = |stride| {
        let step = "ld.volatile.shared.f32 %f1, [%s]; add.f32 %f0, %f0, %f1;";
        case(&format!("and.b32 %n, %t, 31; mad.lo.s32 %s, %n, {stride}, %s; {}", repeated(step, 32, 100)), 864, 256)
    };
    assert_ratio(reads(32).cycles(), reads(4).cycles(), 7.0..=8.1);
    assert_eq!(reads(32).on(&a100()).bottleneck, "shared memory and L1, with bank conflicts");
}

#[test]
fn registers_limit_the_warps_that_hide_latency_and_spills_cost_time() {
    let stream = case(&copy(1), 1 << 16, 256);
    assert!(stream.clone().with(255, 0).cycles() > 2.0 * stream.clone().with(32, 0).cycles());
    assert!(stream.clone().with(32, 256).cycles() > 2.0 * stream.with(32, 0).cycles());
    let refusal = case("", 1, 1024).with(128, 0).try_on(&a100()).unwrap_err();
    assert!(matches!(refusal, PredictError::DoesNotFit { lacks: "registers", .. }));
}

#[test]
fn what_the_assembler_fuses_or_removes_is_not_issued() {
    let extra = |body: &str| case(body, 1, 32).instructions() - case("cvt.rn.f32.u32 %f0, %t;", 1, 32).instructions();
    let start = "cvt.rn.f32.u32 %f1, %t;";
    assert_eq!(extra(&format!("{start} mul.f32 %f2, %f1, %f1; add.f32 %f0, %f2, %f1;")), 1.0);
    assert_eq!(extra(&format!("{start} mul.rn.f32 %f2, %f1, %f1; add.rn.f32 %f0, %f2, %f1;")), 2.0);
    assert_eq!(
        extra(&format!("{start} neg.f32 %f2, %f1; mov.f32 %f0, %f2; sqrt.rn.f32 %f3, %f1; ld.global.f32 %f4, [%in];")),
        0.0
    );
    assert_eq!(extra(&format!("{start} mov.f32 %f0, %f1; atom.global.add.f32 %f2, [%in], %f1;")), 1.0);
    let four =
        "ld.shared.f32 %f1, [%s]; ld.shared.f32 %f2, [%s+4]; ld.shared.f32 %f3, [%s+8]; ld.shared.f32 %f4, [%s+12];
                fma.rn.f32 %f5, %f1, %f2, %f3; fma.rn.f32 %f0, %f5, %f4, %f4;";
    assert_eq!(
        extra(&format!("mad.lo.s32 %s, %t, 4, %s; {four}")) - extra(&format!("mad.lo.s32 %s, %t, 16, %s; {four}")),
        3.0
    );
}

#[test]
fn a_card_that_starts_slowly_reaches_its_clock_in_a_long_launch() {
    let cold = DeviceProfile::built_in("a100-pcie-40gb").unwrap();
    let chain = |trips| case(&repeated("fma.rn.f32 %f0, %f0, %f0, %f1;", 200, trips), 1, 1);
    let [short, long] = [5000, 50_000_000].map(|trips| [&cold, &a100()].map(|profile| chain(trips).on(profile)));
    assert_ratio(short[0].time_s, short[1].time_s, 1.83..=1.85);
    assert!(short[0].time_low_s < short[1].time_s && short[0].assumptions[0].contains("--cold-start"));
    assert_ratio(long[0].time_s, long[1].time_s, 1.0..=1.01);
}

#[test]
fn idle_blocks_do_not_shorten_the_one_that_works() {
    let body = format!("setp.ne.u32 %p, %b, 0; @%p ret; {}", repeated("fma.rn.f32 %f0, %f0, %f0, %f1;", 50, 10_000));
    assert_ratio(case(&body, 10_000, 128).cycles(), case(&body, 1, 128).cycles(), 0.99..=1.02);
    assert!(case(&body, 10_000, 128).on(&a100()).bottleneck.ends_with("in the longest block"));
}

#[test]
fn every_byte_comes_from_dram_once_however_blocks_are_numbered() {
    let load = "mad.lo.s32 %n, %n, 256, %t; mad.wide.u32 %a, %n, 4, %in; ld.global.f32 %f0, [%a];";
    let by_parity = format!(
        "and.b32 %n, %b, 1; setp.eq.u32 %p, %n, 0; mov.u32 %n, %b; @%p bra EVEN; {load} bra DONE; EVEN: {load} DONE:"
    );
    for blocks in [300_000, 300_002, 300_004] {
        let written_bytes = 1024.0 * f64::from(blocks);
        for (body, read_share) in [(format!("div.u32 %n, %b, 3; {load}"), 1.0 / 3.0), (by_parity.clone(), 1.0)] {
            let moved_bytes = bytes(&case(&body, blocks, 256).on(&a100()), MemoryLevel::Dram);
            assert_ratio(moved_bytes, written_bytes * (1.0 + read_share), 0.99..=1.1);
        }
    }
}

#[test]
fn atomics_on_one_address_queue_whatever_else_is_in_their_buffer() {
    let prediction = case("red.global.add.f32 [%out], 1.0;", 65_536, 256).on(&a100());
    assert_eq!(prediction.bottleneck, "atomics on one address");
    assert_ratio(prediction.time_s * a100().cycles_per_s(), 65_536.0 * 256.0, 1.0..=1.01);
}

#[test]
fn stacks_reach_dram_only_when_what_is_used_of_them_outgrows_l2() {
    let through_stack = |words| {
        let fill = repeated("mad.lo.s32 %b, %n, 4, %s; st.local.f32 [%b], %f1;", 1, words);
        let prediction = case(&format!(".local .b32 stack[1024]; mov.u32 %s, stack; {fill}"), 8640, 256).on(&a100());
        bytes(&prediction, MemoryLevel::Dram) / bytes(&prediction, MemoryLevel::Local)
    };
    assert!(through_stack(8) < 0.01 && through_stack(1024) > 0.9);
}

#[test]
fn a_sleep_lasts_as_long_as_its_register_says() {
    assert_ratio(case("mov.u32 %n, 500000; nanosleep.u32 %n;", 1, 1).on(&a100()).time_s, 500e-6, 1.0..=1.01);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_launch_outruns_a_peak(
        device in 0..7_usize, blocks in 1..40_000_u32, threads in 1..=1024_u32, stride in 1..40_u32,
        singles in 0..40_usize, doubles in 0..8_usize, trips in 1..3000_u32,
    ) {
        let profile = warm(DeviceProfile::names()[device]);
        let step = "fma.rn.f32 %f0, %f0, %f0, %f1;".repeat(singles) + &"fma.rn.f64 %d0, %d0, %d0, %d1;".repeat(doubles);
        let body = format!("{} {} cvt.rn.f32.f64 %f2, %d0; add.f32 %f0, %f0, %f2;", copy(stride), repeated(&step, 1, trips));
        let prediction = case(&body, blocks, threads).on(&profile);
        let (all, per_lane) = (f64::from(blocks) * f64::from(threads), profile.cycles_per_s() * f64::from(profile.sm_count));
        let rate = |count: usize| all * count as f64 * f64::from(trips) / prediction.time_s / per_lane;
        prop_assert!(rate(singles) <= profile.lanes.fp32 && rate(doubles) <= profile.lanes.fp64);
        let moved_bytes = all * f64::from(4 + (4 * stride).min(32));
        prop_assert!(moved_bytes < profile.l2_mib * MIB || moved_bytes / prediction.time_s <= profile.dram_gb_per_s * 1e9);
        let shared_out_s: f64 = prediction.by_loop.iter().map(|part| part.time_s).sum();
        prop_assert!((shared_out_s / prediction.time_s - 1.0).abs() < 1e-6);
    }
}
