//! Long loops whose path turns on what they compute: a float that steps, a random generator, an orbit.
#![cfg(test)]

use picojoule_ptx::{Counts, Effort, KernelLaunch, count, count_by_following, count_with, parse};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;

fn kernel(body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() {{\n\
         .reg .b32 i, k, s, u; .reg .f32 a, b, x, y, t, w; .reg .f64 d; .reg .pred p, q;\n\
         mov.u32 i, %ctaid.x; mov.u32 u, %ntid.x; mov.u32 k, %tid.x; mad.lo.s32 i, i, u, k; mov.u32 k, 0;\n\
         {body}\nret;\n}}"
    )
}

fn launch(blocks: u32, threads: u32) -> KernelLaunch {
    KernelLaunch { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes: 0, arguments: Vec::new() }
}

/// Warps and threads of the one `brev`, which marks the place that a test is about.
fn marked(counts: &Counts) -> [f64; 2] {
    let own = counts.executions.iter().find(|each| each.instruction.stem() == "brev");
    own.map_or([0.0; 2], |own| [own.warps as f64, own.threads as f64])
}

fn quickly(body: &str, blocks: u32) -> ([f64; 2], u64) {
    let text = kernel(body);
    let module = parse(&text);
    let counts =
        count_with(&module, module.kernel("k").unwrap(), &launch(blocks, 256), &BTreeMap::new(), Effort::QUICK)
            .unwrap();
    assert!(counts.assumptions.is_empty(), "{body}");
    (marked(&counts), counts.steps)
}

#[test]
fn a_float_that_steps_is_skipped_to_the_very_trip() {
    let mut much_shorter = 0;
    for seed in 0..120 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let start: f32 = *[0.0, 1.0, -3.0, 0.37, 1e-41, 8_388_000.0, -16_777_000.0].choose(random).unwrap();
        // Halves and their like make ties.
        let size = *[0.5, 1.5, 0.75, 0.001, 1e-42, random.random_range(0.001..2.0)].choose(random).unwrap();
        let step = if random.random() { size } else { -size };
        let [turn, end] = [random.random_range(0.0..2000.0), 1800.0].map(|trips| start + trips * step);
        let is_double = seed % 3 == 0;
        let (ty, t) = if is_double { ("f64", "d") } else { ("f32", "t") };
        let literal = |value: f32| match is_double {
            true => format!("0d{:016X}", f64::from(value).to_bits()),
            false => format!("0f{:08X}", value.to_bits()),
        };
        let [start, by, against, turn, end, one] = [start, step, -step, turn, end, 1.0].map(literal);
        let sums = [
            format!("add.{ty} {t}, {t}, {by}"),
            format!("add.rn.{ty} {t}, {by}, {t}"),
            format!("sub.{ty} {t}, {t}, {against}"),
            format!("fma.rn.{ty} {t}, {by}, {one}, {t}"),
        ];
        let sum = sums.choose(random).unwrap();
        let relation = ["lt", "ge", "eq", "gtu"].choose(random).unwrap();
        let before = if step > 0.0 { "gt" } else { "lt" };
        let text = kernel(&format!(
            "mov.{ty} {t}, {start};\ntop: {sum}; setp.{relation}.{ty} p, {t}, {turn}; @p brev.b32 u, u;\n\
             add.s32 k, k, 1; setp.lt.s32 q, k, 2500; setp.{before}.and.{ty} p, {end}, {t}, q; @p bra top;"
        ));
        let module = parse(&text);
        let entry = module.kernel("k").unwrap();
        let [skipped, followed] =
            [count, count_by_following].map(|by| by(&module, entry, &launch(1, 32), &BTreeMap::new()).unwrap());
        let all = |counts: &Counts| counts.executions.iter().map(|each| each.threads).collect::<Vec<_>>();
        assert!(skipped.is_exact(), "{text}");
        assert_eq!(all(&skipped), all(&followed), "{text}");
        much_shorter += u32::from(3 * skipped.steps < followed.steps);
    }
    assert!(much_shorter > 60, "{much_shorter}");
}

#[test]
fn a_million_steps_of_a_float_are_counted_as_the_host_adds_them() {
    let trips = std::iter::successors(Some(0.0_f32), |t| Some(t + 1e-6)).take_while(|t| *t < 1.0).count();
    let body = "mov.f32 t, 0.0;\ntop: brev.b32 u, u; add.f32 t, t, 0f358637BD; setp.lt.f32 p, t, 1.0; @p bra top;";
    let ([warps, _], steps) = quickly(body, 100);
    assert_eq!(warps, 800.0 * trips as f64);
    assert!(steps < 10_000, "{steps}");
}

#[test]
fn a_branch_on_a_random_generator_is_taken_as_often_as_chance_has_it() {
    let body = "mad.lo.s32 s, i, 0x9E3779B1, 1; mov.f32 x, 1.0;\n\
        top: shl.b32 u, s, 13; xor.b32 s, s, u; shr.u32 u, s, 17; xor.b32 s, s, u; shl.b32 u, s, 5; xor.b32 s, s, u;\n\
        and.b32 u, s, 127; setp.ne.s32 p, u, 0; @p bra next;\n brev.b32 u, u; add.f32 x, x, 1.5; mov.b32 i, k;\n\
        next: add.s32 k, k, 1; setp.lt.s32 p, k, 1000000; @p bra top;";
    let ([warps, threads], steps) = quickly(body, 4096);
    let trips = 4096.0 * 8.0 * 1e6;
    assert!((warps / trips / (1.0 - (127.0_f64 / 128.0).powi(32)) - 1.0).abs() < 0.15, "{}", warps / trips);
    assert!((threads / trips * 4.0 - 1.0).abs() < 0.15, "{}", threads / trips);
    assert!(steps < 600_000, "{steps}");
}

#[test]
fn points_inside_the_mandelbrot_set_are_not_stepped_to_their_limit() {
    let body = "and.b32 u, i, 1023; cvt.rn.f32.s32 a, u; fma.rn.f32 a, a, 0.001953125, -1.5;\n\
        shr.u32 u, i, 10; cvt.rn.f32.s32 b, u; fma.rn.f32 b, b, 0.001953125, -1.0; mov.f32 x, 0.0; mov.f32 y, 0.0;\n\
        top: brev.b32 u, 1; mul.f32 t, y, y; neg.f32 t, t; fma.rn.f32 t, x, x, t; add.f32 w, x, x; fma.rn.f32 y, w, y, b;\n\
        add.f32 x, t, a; mul.f32 t, y, y; fma.rn.f32 t, x, x, t; add.s32 k, k, 1; setp.lt.s32 q, k, 1000000;\n\
        setp.lt.and.f32 p, t, 4.0, q; @p bra top;";
    let ([_, threads], steps) = quickly(body, 4096);
    // The set has an area of 1.5 in this picture of 4.
    let share = threads / (4096.0 * 256.0 * 1e6);
    assert!((share / 0.375 - 1.0).abs() < 0.2, "{share}");
    assert!(steps < 1_000_000, "{steps}");
}

#[test]
fn a_thread_that_will_leave_late_is_not_taken_to_have_come_round() {
    // x falls below 1 after 2,302 trips. A few threads start at infinity, and stay there.
    let body = "and.b32 u, i, 7; setp.eq.s32 p, u, 0; selp.f32 x, 0f7F800000, 10.0, p;\n\
        top: brev.b32 u, 1; mul.f32 x, x, 0.999; add.s32 k, k, 1; setp.lt.s32 q, k, 20000;\n\
        setp.gt.and.f32 p, x, 1.0, q; @p bra top;";
    let ([warps, threads], _) = quickly(body, 4);
    assert_eq!([warps, threads], [32.0 * 20_000.0, 128.0 * (20_000.0 + 7.0 * 2302.0)]);
}
