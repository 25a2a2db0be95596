//! Counts against closed forms, and files that are odd or wrong.

use crate::kernels::*;
use crate::support::*;
use serde_json::Value;

const HUGE: &str = "buf:f32:100000000000";

/// Each name is an opcode, for its threads; `warps:` and an opcode; or a field.
#[track_caller]
fn assert_exact(launch: &str, expected: &[(&str, u64)]) -> Value {
    let kernel = analyzed(&desk_with_kernels(), &launch.replace('*', HUGE));
    for &(name, count) in expected {
        let found = name.strip_prefix("warps:").map(|opcode| &kernel["warp_counts"][opcode]).or(kernel.get(name));
        assert_eq!(found.unwrap_or(&kernel["thread_counts"][name]), count, "{name} in {launch}");
    }
    assert_eq!(kernel["exact"], true, "{kernel:#}");
    kernel
}

#[test]
fn saxpy_with_a_ragged_last_block() {
    let n = 1_000_003_u64;
    let expected = [
        ("fma.rn.f32", n),
        ("ret", 3907 * 256),
        ("warps:fma.rn.f32", n.div_ceil(32)),
        ("global_load_sectors", 2 * n.div_ceil(8)),
    ];
    let kernel = assert_exact("classic.ptx saxpy 3907 256 i32:1000003 f32:2 * *", &expected);
    assert_eq!(
        (&kernel["static_counts"]["ld.global.f32"], &kernel["buffers"][1]["footprint_bytes"]),
        (&2.into(), &(4 * n).into())
    );
    assert_eq!((&kernel["buffers"][1]["reuse"], &kernel["occupancy"]["share"]), (&2.0.into(), &1.0.into()));
}

#[test]
fn a_grid_stride_loop() {
    assert_exact("classic.ptx grid_stride 1000 256 i64:99999999999 f32:2 * *", &[("fma.rn.f32", 99_999_999_999)]);
    assert_exact(
        "classic.ptx grid_stride 7 96 i64:1000000 f32:2 * *",
        &[("st.global.f32", 1_000_000), ("global_store_sectors", 125_000)],
    );
}

#[test]
fn a_tiled_matrix_multiply() {
    let cube = 4096_u64.pow(3);
    let expected =
        [("fma.rn.f32", cube), ("ld.shared.f32", 2 * cube), ("global_load_sectors", cube / 64), ("bank_conflicts", 0)];
    assert_exact("classic.ptx matmul 256,256 16,16 i32:4096 * * *", &expected);
    assert_exact(
        "classic.ptx matmul 63,63 16,16 i32:1001 * * *",
        &[("ld.global.f32", 2 * 1001 * 1001 * 63), ("st.global.f32", 1001 * 1001)],
    );
}

#[test]
fn a_tree_reduction() {
    let expected = [
        ("add.f32", 1023 * 50_000),
        ("warps:add.f32", (31 + 5) * 50_000),
        ("warps:bar.sync", 11 * 32 * 50_000),
        ("st.global.f32", 50_000),
    ];
    assert_exact("classic.ptx reduce 50000 1024 * * --shared=4096", &expected);
}

#[test]
fn a_triangular_nest_and_a_four_deep_one() {
    assert_exact("classic.ptx triangle 1000 256 i32:777 * *", &[("fma.rn.f32", 777 * 778 / 2 * 256_000)]);
    let kernel = assert_exact(
        "classic.ptx four_deep 1000 256 i32:101 i32:103 i32:107 i32:1009 * *",
        &[("fma.rn.f32", 101 * 103 * 107 * 1009 * 256_000)],
    );
    assert_eq!(kernel["loops"].as_array().unwrap().iter().map(|each| each["depth"].as_u64().unwrap()).max(), Some(4));
}

#[test]
fn a_divergent_branch() {
    let (thirds, warps) = (256_000_000_u64.div_ceil(3), 8_000_000);
    assert_exact(
        "classic.ptx diverge 1000000 256 * *",
        &[
            ("sqrt.rn.f32", thirds),
            ("rcp.rn.f32", 256_000_000 - thirds),
            ("warps:sqrt.rn.f32", warps),
            ("warps:ret", warps),
        ],
    );
}

#[test]
fn a_call_that_is_not_inlined() {
    assert_exact(
        "classic.ptx caller 1000 256 i32:100001 * *",
        &[("call.uni", 256_000), ("mul.rn.f32", 128_000 * (100_001 + 100_002))],
    );
}

#[test]
fn sectors_and_bank_conflicts_at_each_stride() {
    for (stride, sectors, ways) in [(1, 4, 1), (2, 8, 2), (32, 32, 32)] {
        let expected = [
            ("global_load_sectors", 1000 * sectors),
            ("global_store_sectors", 4000),
            ("shared_wavefronts", 2000 * ways),
            ("bank_conflicts", 2000 * (ways - 1)),
        ];
        assert_exact(&format!("classic.ptx strided 1000 32 i32:{stride} * *"), &expected);
    }
}

#[test]
fn wide_and_broadcast_shared_loads_take_their_wavefronts() {
    let workdir = Workdir::new();
    for (shape, registers, step, wavefronts) in [
        ("", "%r1", 0, 1),
        (".v2", "{%r1, %r2}", 8, 2),
        (".v2", "{%r1, %r2}", 0, 1),
        (".v4", "{%r0, %r1, %r2, %r3}", 16, 4),
        (".v4", "{%r0, %r1, %r2, %r3}", 32, 8),
    ] {
        workdir.write(
            "k.ptx",
            kernel_around(&format!(
                "mov.u32 %r0, %tid.x; mul.lo.u32 %r0, %r0, {step}; ld.shared{shape}.b32 {registers}, [%r0];"
            )),
        );
        assert_eq!(analyzed(&workdir, "k.ptx k 1 32 u64:0")["shared_wavefronts"], wavefronts, "{shape} {step}");
    }
}

#[test]
fn a_billion_trips_on_a_million_blocks() {
    assert_exact("classic.ptx spin 1000000 256 i32:1000000000 *", &[("fma.rn.f32", 256_000_000 * 1_000_000_000)]);
}

#[test]
fn what_depends_on_data_is_named_and_can_be_overridden_or_settled() {
    let workdir = desk_with_kernels();
    let guessed = analyzed(&workdir, "awkward.ptx rectify 10 256 buf:f32:2560=random");
    let assumption = &guessed["assumptions"][0];
    assert!(
        guessed["exact"] == false
            && assumption["source"] == "awkward.cu:5"
            && guessed["thread_counts"]["sqrt.rn.f32"] == 1280,
        "{guessed:#}"
    );
    let told =
        analyzed(&workdir, &format!("awkward.ptx rectify 10 256 buf:f32:2560 --assume={}=75%", assumption["line"]));
    assert!(told["exact"] == false && told["thread_counts"]["sqrt.rn.f32"] == 640);
    workdir.write("x.txt", "-1 2 3 4 5\n".repeat(512));
    let settled = analyzed(&workdir, "awkward.ptx rectify 10 256 buf:f32:2560=@x.txt");
    assert!(settled["exact"] == true && settled["thread_counts"]["sqrt.rn.f32"] == 512);

    let guessed = analyzed(&workdir, "awkward.ptx repeat 100 32 buf:i32:1 buf:f32:3200");
    assert!(guessed["exact"] == false && guessed["thread_counts"]["fma.rn.f32"] == 32_000, "{guessed:#}");
    let told = analyzed(
        &workdir,
        &format!("awkward.ptx repeat 100 32 buf:i32:1 buf:f32:3200 --assume={}=123456789", guessed["loops"][0]["line"]),
    );
    assert_eq!(told["thread_counts"]["fma.rn.f32"], 123_456_789_u64 * 3200);
    assert_exact("awkward.ptx repeat 100000 32 buf:i32:1=777777 *", &[("fma.rn.f32", 777_777 * 3_200_000)]);
    assert_eq!(analyzed(&workdir, "awkward.ptx gather 1 32 buf:i32:32 buf:f32:32 buf:f32:32")["exact"], false);
}

#[test]
fn sampling_is_never_called_exact_and_stays_close() {
    let kernel = analyzed(&desk_with_kernels(), &format!("awkward.ptx scatter 100000 64 i32:4000 {HUGE} {HUGE}"));
    assert!(
        kernel["exact"] == false
            && kernel["notes"].to_string().contains("sample")
            && kernel["thread_counts"]["add.f32"] == 25_600_000_000_u64
    );
    assert_near(&kernel["global_load_sectors"], 25.6e9, 0.3e9);
}

#[test]
fn a_buffer_that_is_too_short_is_remarked_on() {
    let kernel = analyzed(&desk_with_kernels(), "classic.ptx saxpy 4 256 i32:1000 f32:2 buf:f32:1000 buf:f32:999");
    assert!(kernel["notes"][0].as_str().unwrap().contains("outside argument 3") && kernel["notes"][1].is_null());
}

#[test]
fn debug_builds_programs_and_mangled_names_are_read() {
    let workdir = Workdir::new();
    workdir.write("my $(kernels)/scale.h", "#define SCALE 3\n");
    workdir.write(
        "my $(kernels)/k.cu",
        "#include \"scale.h\"\n__global__ void fill(int *x) { for (int i = 0; i < TRIPS; i++) x[i] = SCALE * i; }\n",
    );
    let mut debug = workdir.command(
        "analyze --kernel fill --grid 1000 --block 32 --arg buf:i32:1000000 --nvcc-flag -G --nvcc-flag -DTRIPS=1000000",
    );
    assert_eq!(json(0, debug.arg("my $(kernels)/k.cu"))["kernels"][0]["global_store_sectors"], 1_000_000_000);
    workdir.write("k.cu", "__global__ void fill(int *x) { *x = 1; }\n__global__ void other() {}\n");
    exits(0, nvidia_tool("nvcc").args(["-c", "k.cu", "-o", "k.o"]).current_dir(workdir.path("")));
    assert_eq!(json(0, &mut workdir.command("analyze k.o"))["kernels"].as_array().unwrap().len(), 2);
    fails(&mut workdir.command("analyze k.o --kernel fil"), 2, "it has _Z", "--kernel");
    workdir.write("k.cu", "__global__ void broken( {");
    fails(&mut workdir.command("analyze k.cu"), 2, "k.cu(1): error", "nvcc");
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let (workdir, launch) = (desk_with_kernels(), "classic.ptx reduce 5 64 buf:f32:320 buf:f32:5 --shared=256");
    let (text, expected) = (workdir.read("classic.ptx"), analyzed(&workdir, launch));
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{}\0\0", text.replace('\n', "\r\n")).into_bytes(), utf16] {
        workdir.write("classic.ptx", bytes);
        assert_eq!(analyzed(&workdir, launch), expected);
    }
}

#[test]
fn a_bad_statement_is_reported_and_the_rest_counted() {
    let workdir = Workdir::new();
    workdir.write(
        "k.ptx",
        kernel_around("add.s32 %r1, %r1 1;\nadd.s32 %r1, %r1, 2\nadd.s32 %r1, %r1, 3;\nadd.s32 %r9, %r1, 4;"),
    );
    let mut command = launch_command(&workdir, "analyze", "k.ptx k 1 1 u64:0");
    // Where there is a ptxas, it refuses the file.
    let report = json(0, command.env("PATH", "/usr/bin:/bin").env("CUDA_HOME", "/nowhere"));
    let places: Vec<_> = report["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|each| format!("{}:{}", each["line"], each["column"]))
        .collect();
    assert_eq!(places, ["7:18", "8:20", "10:1"]);
    assert!(report["kernels"][0]["exact"] == false && report["kernels"][0]["static_counts"]["add.s32"] == 2);
}

#[test]
fn what_never_ends_or_is_no_ptx_gets_a_clear_message() {
    let workdir = Workdir::new();
    let recursion = format!("{HEADER}.func f() {{ call f; }}\n.entry k(.param .u64 p) {{ call f; }}");
    for (bytes, cause) in [
        (kernel_around("top: bra top;").into_bytes(), "line 7: this loop never ends"),
        (
            kernel_around("top: setp.eq.s32 %p, %r0, 0; add.s32 %r1, %r1, 1; @%p bra top;").into(),
            "this loop never ends",
        ),
        (recursion.into(), "line 4: calls are nested 512 deep"),
        (kernel_around(&"{".repeat(10_000)).into(), "nested more than 256 deep"),
        (kernel_around("bra nowhere;").into(), "line 7: ptxas rejects it: Unknown symbol 'nowhere'"),
        ((0..5000_u32).map(|at| (at * at) as u8).collect(), "it is binary"),
        (b"Dear diary".to_vec(), "it is not PTX"),
        (Vec::new(), "no PTX"),
    ] {
        workdir.write("k.ptx", bytes);
        fails(&mut launch_command(&workdir, "analyze", "k.ptx k 1 1 u64:0"), 2, cause, "");
    }
    std::fs::File::create(workdir.path("k.ptx")).unwrap().set_len(129 << 20).unwrap();
    fails(&mut workdir.command("analyze k.ptx"), 2, "limit of 128 MiB", "");
}

#[test]
fn the_picture_has_every_block_and_loop() {
    let workdir = desk_with_kernels();
    let kernel = analyzed(&workdir, &format!("classic.ptx triangle 1 32 i32:9 {HUGE} {HUGE} --graph=flow.svg"));
    let picture = workdir.read("flow.svg");
    assert_eq!(picture.matches("instruction(s)").count(), kernel["blocks"].as_array().unwrap().len());
    assert_eq!(picture.matches("class='back'").count(), kernel["loops"].as_array().unwrap().len());
}

#[test]
fn a_long_loop_whose_registers_come_round_is_exact() {
    let sectors = [("global_load_sectors", 40_000_000), ("global_store_sectors", 40_000_000)];
    let kernel = assert_exact("awkward.ptx ring 1 32 i32:10000000 * *", &sectors);
    assert_eq!(kernel["buffers"][0]["requested_bytes"], 1_280_000_000);
}

#[test]
fn a_shuffle_reaches_the_lanes_in_the_other_branch() {
    assert_exact("awkward.ptx parted 1 32 buf:i32:128", &[("atom.global.or.b32", (100..116).chain(216..232).sum())]);
}

#[test]
fn what_an_unknown_address_may_touch_is_not_known() {
    let workdir = desk_with_kernels();
    let kernel = analyzed(&workdir, "awkward.ptx gather 1 32 buf:i32:32 buf:f32:32 buf:f32:32");
    assert_eq!((&kernel["buffers"][0]["arg"], &kernel["buffers"][0]["footprint_bytes"]), (&0.into(), &Value::Null));
    let body = "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r0, %r1}, %a, %a, 1, 1, 1, 0, 0;";
    workdir.write("wide.ptx", kernel_around(body).replace("sm_90", "sm_90a"));
    assert_eq!(analyzed(&workdir, "wide.ptx k 1 128 buf:i32:1")["exact"], false);
}
