//! `run --emulate` against the same kernels written for the host.

use crate::kernels::*;
use crate::support::*;
use std::fs;

/// The values of each buffer, by its place among the buffers.
fn emulated(launch: &str) -> Vec<Vec<f64>> {
    let report = json(0, &mut launch_command(&desk_with_kernels(), "run --emulate", launch));
    let values = |buffer: &serde_json::Value| {
        buffer["values"].as_array().unwrap().iter().map(|value| value.as_f64().unwrap()).collect()
    };
    report["buffers"].as_array().unwrap().iter().map(values).collect()
}

fn singles(launch: &str) -> Vec<Vec<f32>> {
    emulated(&format!("classic.ptx {launch}"))
        .into_iter()
        .map(|values| values.into_iter().map(|value| value as f32).collect())
        .collect()
}

#[test]
fn saxpy_and_its_grid_stride_form() {
    for launch in ["saxpy 4 96 i32:333", "grid_stride 2 40 i64:333"] {
        let buffers = singles(&format!("{launch} f32:2.5 buf:f32:340=random buf:f32:340=0.25"));
        let expected: Vec<f32> = buffers[0]
            .iter()
            .enumerate()
            .map(|(at, x)| if at < 333 { 2.5_f32.mul_add(*x, 0.25) } else { 0.25 })
            .collect();
        assert_eq!(buffers[1], expected);
    }
}

#[test]
fn a_ragged_matrix_multiply() {
    let [a, b, c] = &singles("matmul 3,3 16,16 i32:37 buf:f32:1369=random buf:f32:1369=random buf:f32:1369")[..] else {
        panic!()
    };
    let product = |at: usize| (0..37).fold(0.0, |sum, k| a[at / 37 * 37 + k].mul_add(b[k * 37 + at % 37], sum));
    assert!(a != b && *c == (0..1369).map(product).collect::<Vec<f32>>());
}

#[test]
fn a_tree_reduction() {
    fn tree(values: &[f32]) -> f32 {
        let (low, high) = values.split_at(values.len() / 2);
        if low.is_empty() { high[0] } else { tree(&low.iter().zip(high).map(|(a, b)| a + b).collect::<Vec<_>>()) }
    }
    let buffers = singles("reduce 3 128 buf:f32:384=random buf:f32:3 --shared=512");
    assert_eq!(buffers[1], buffers[0].chunks(128).map(tree).collect::<Vec<_>>());
}

#[test]
fn the_nests() {
    let [x, out] = &singles("triangle 1 3 i32:11 buf:f32:11=random buf:f32:3")[..] else { panic!() };
    let pairs = || (0..11).flat_map(|i| (0..=i).map(move |j| (i, j)));
    assert_eq!(*out, [0.0, 1.0, 2.0].map(|start| pairs().fold(start, |sum, (i, j)| x[i].mul_add(x[j], sum))));
    let [x, out] = &singles("four_deep 1 2 i32:2 i32:3 i32:2 i32:7 buf:f32:84=random buf:f32:2")[..] else { panic!() };
    assert_eq!(*out, [0.0, 1.0].map(|start| x.iter().fold(start, |sum: f32, x| sum.mul_add(0.5, *x))));
}

#[test]
fn a_divergent_branch_and_a_call() {
    let [x, out] = &singles("diverge 2 50 buf:f32:100=random buf:f32:100")[..] else { panic!() };
    assert_eq!(
        *out,
        x.iter().enumerate().map(|(at, x)| if at % 3 == 0 { x.sqrt() } else { 1.0 / (x + 1.0) }).collect::<Vec<_>>()
    );
    let [x, out] = &singles("caller 1 40 i32:6 buf:f32:40=random buf:f32:40")[..] else { panic!() };
    assert_eq!(
        *out,
        x.iter().enumerate().map(|(at, x)| (0..6 + at % 2).fold(1.0, |all, _| all * x)).collect::<Vec<f32>>()
    );
}

#[test]
fn atomics_shuffles_and_counting_barriers() {
    let [x, bins, totals] = &emulated("awkward.ptx histogram 3 96 buf:u32:288=random buf:u32:8 buf:u32:2")[..] else {
        panic!()
    };
    let having = |modulus: f64, rest: f64| x.iter().filter(|x| *x % modulus == rest).count() as f64;
    assert_eq!(*bins, (0..8).map(|bin| having(8.0, bin.into())).collect::<Vec<_>>());
    assert_eq!(*totals, [x.iter().sum::<f64>() % 2_f64.powi(32), having(2.0, 1.0)]);
}

#[test]
fn recursion_function_pointers_structures_local_arrays_and_the_maths_library() {
    let [out, real] = &emulated("awkward.ptx medley 1 40 buf:i32:40 buf:f64:40")[..] else { panic!() };
    for t in 0..40 {
        let chosen = if t % 2 == 0 { [0, 1, 3, 8, 21][t % 10 / 2] } else { 2 * (t % 10) };
        assert_eq!(out[t], (chosen + 100 * [2, 3, 0, 5, 7, 11][(6 - t % 6) % 6] + 10_000 * (t * 3 / 2)) as f64);
        let x = t as f64;
        assert!((real[t] / ((x / 8.0).exp() + x.sin() + x.powf(1.5)) - 1.0).abs() < 1e-14);
    }
}

#[test]
fn faults_name_the_line_and_the_thread() {
    let workdir = desk_with_kernels();
    let run = |launch: &str| launch_command(&workdir, "run --emulate", launch);
    let cause =
        "thread 4,0,0 of block 3,0,0 reads 4 bytes at byte 400 of argument 2, which has 400 bytes (classic.cu:5)";
    fails(&mut run("classic.ptx saxpy 4 32 i32:101 f32:1 buf:f32:100 buf:f32:101"), 2, cause, "COUNT");
    fails(
        &mut run("classic.ptx reduce 1 64 buf:f32:64 buf:f32:1 --shared=128"),
        2,
        "byte 128 of shared memory",
        "--shared",
    );
    for (body, cause) in [
        ("st.global.b32 [%a+2], 1;", "no multiple of 4"),
        ("st.global.b32 [%a+-4], 1;", "byte -4 of argument 0"),
        ("mov.b64 %a, 0; ld.b32 %r0, [%a];", "no global memory"),
        (".local .b32 x; st.local.b32 [x+4096], 1;", "no local memory"),
        ("mov.u32 %r0, %tid.x; shr.u32 %r0, %r0, 5; bar.sync %r0;", "waits at a barrier"),
        ("trap;", "traps"),
        ("tex.1d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%a, {%r0}];", "cannot compute tex.1d"),
        ("top: ld.global.b32 %r0, [%a]; setp.eq.s32 %p, %r0, 0; @%p bra top;", "after 1000 warp instructions"),
    ] {
        workdir.write("k.ptx", kernel_around(body));
        let output = run("k.ptx k 1 64 buf:i32:4 --max-steps=1000").output().unwrap();
        assert_failed(&output, 2, "line 7: ", "");
        assert_failed(&output, 2, cause, "");
    }
}

#[test]
fn a_buffer_is_read_from_text_or_raw_bytes_and_saved() {
    let workdir = Workdir::new();
    workdir.write("k.ptx", kernel_around(""));
    workdir.write("a.csv", "\u{feff}1, -2\r\n0x10\r\n");
    let values = |argument: &str| {
        json(0, &mut launch_command(&workdir, "run --emulate", &format!("k.ptx k 1 1 {argument}")))["buffers"][0]["values"]
            .to_string()
    };
    assert_eq!([values("buf:i16:3=@a.csv --out=out"), values("buf:i16:3=@out/arg0.bin")], ["[1,-2,16]"; 2]);
    assert_eq!(values("buf:f16:1=inf"), r#"["inf"]"#);
    fails(
        &mut launch_command(&workdir, "run --emulate", "k.ptx k 1 1 buf:i16:4=@a.csv"),
        2,
        "3 numbers, not 4",
        "COUNT",
    );
    fails(
        &mut launch_command(&workdir, "run --emulate", "k.ptx k 1 1 buf:u16:3=@a.csv"),
        2,
        "`-2` is not a number that fits a u16",
        "",
    );
}

#[test]
fn a_matrix_multiply_on_tensor_cores() {
    let (workdir, kernel) = (Workdir::new(), repository().join("crates/cli/tests/kernels/wmma.cu"));
    fs::copy(kernel, workdir.path("wmma.cu")).unwrap();
    let launch =
        "wmma.cu multiply 2,1 32,2 i32:32 i32:32 i32:48 f32:2 buf:f16:1536=random buf:f16:1536=random buf:f32:1024=1";
    let report = json(0, &mut launch_command(&workdir, "run --emulate", launch));
    let value = |buffer: usize, at: usize| report["buffers"][buffer]["values"][at].as_f64().unwrap();
    for at in 0..1024 {
        let product: f64 = (0..48).map(|k| value(0, at / 32 * 48 + k) * value(1, at % 32 * 48 + k)).sum();
        assert!((value(2, at) - 2.0 * product - 1.0).abs() < 0.02, "{at}");
    }
}

/// By the ISA's figures for m8n8k16, lane 4g + t holds bytes 4t to 4t + 3 of row g of A and of column g of B, and
/// gets columns 2t and 2t + 1 of row g.
#[test]
fn the_lanes_of_an_mma_hold_what_the_isa_says() {
    let workdir = Workdir::new();
    let body = "mov.u32 %r0, %tid.x; mad.wide.u32 %a, %r0, 16, %a; ld.global.v2.b32 {%r0, %r1}, [%a];\n\
                mma.sync.aligned.m8n8k16.row.col.s32.s8.u8.s32 {%r2, %r3}, {%r0}, {%r1}, {0, 0};\n\
                st.global.v2.b32 [%a+8], {%r2, %r3};";
    workdir.write("k.ptx", kernel_around(body));
    let report = json(0, &mut launch_command(&workdir, "run --emulate", "k.ptx k 1 32 buf:i32:128=random"));
    let word = |lane: usize, at: usize| report["buffers"][0]["values"][4 * lane + at].as_i64().unwrap();
    let byte = |matrix: usize, line: usize, k: usize| word(4 * line + k / 4, matrix).to_le_bytes()[k % 4];
    for (row, column) in (0..64).map(|at| (at / 8, at % 8)) {
        let product: i64 =
            (0..16).map(|k| i64::from(byte(0, row, k).cast_signed()) * i64::from(byte(1, column, k))).sum();
        assert_eq!(word(4 * row + column / 2, 2 + column % 2), product);
    }
}
