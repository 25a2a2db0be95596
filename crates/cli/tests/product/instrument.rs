use crate::support::*;
use serde_json::Value;
use std::process::Command;

const SOURCE: &str = r#"
__device__ __noinline__ unsigned advance(unsigned x) {
    if (x == 53) asm volatile("exit;");
    return x & 1 ? 3 * x + 1 : x / 2;
}
extern "C" __global__ void collatz(const unsigned *starts, unsigned *trips, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    for (unsigned x = starts[i] >> 24; x > 1; x = advance(x)) trips[i]++;
}
extern "C" __global__ void other(float *x) { x[threadIdx.x] = 1; }
"#;
const LAUNCH: &str =
    "k.cu --kernel collatz --grid 3 --block 40 --arg buf:u32:120=random --arg buf:u32:120 --arg i32:100";

fn workdir() -> Workdir {
    let workdir = Workdir::new();
    workdir.write("k.cu", SOURCE);
    workdir
}

fn assembles(workdir: &Workdir, file: &str, arch: &str) {
    exits(0, Command::new("ptxas").args(["-arch", arch, "-o", "/dev/null"]).arg(workdir.path(file)));
}

#[test]
fn a_profile_settles_what_analyze_and_predict_had_to_assume() {
    let workdir = workdir();
    let (plain, counted) =
        (format!("run {LAUNCH} --emulate"), format!("run {LAUNCH} --emulate --count --compare --trace 0,9"));
    let (plain, counted) = (json(0, &mut workdir.command(&plain)), json(0, &mut workdir.command(&counted)));
    assert_eq!((&plain["buffers"], &counted["warnings"]), (&counted["buffers"], &Value::Array(Vec::new())));
    let (differences, traces) = (&counted["counts"]["differences"], &counted["counts"]["profile"]["traces"]);
    assert!(differences["blocks"].as_u64() > Some(5) && differences["in_threads"] == 0 && differences["in_warps"] == 0);
    assert!(traces[0]["paths"][9]["calls"][1]["depth"] == 1 && traces[1]["events"] == 0);

    let trips: u64 = plain["buffers"][1]["values"].as_array().unwrap().iter().map(|it| it.as_u64().unwrap()).sum();
    let [assumed, settled] = ["", " --profile counts.json"]
        .map(|flag| json(0, &mut workdir.command(&format!("analyze {LAUNCH}{flag}")))["kernels"][0].take());
    assert_ne!(assumed["thread_counts"]["st.global.u32"], trips);
    assert_eq!(settled["thread_counts"]["st.global.u32"], trips);
    assert!(assumed["assumptions"][0].is_object() && settled["assumptions"][0].is_null() && settled["exact"] == false);
    let [assumed_s, settled_s] = ["", " --profile counts.json"].map(|flag| {
        json(0, &mut workdir.command(&format!("predict {LAUNCH} --device t4{flag}")))["time_s"].as_f64().unwrap()
    });
    assert!(settled_s > 1.5 * assumed_s, "{assumed_s} {settled_s}");

    let analyze = |launch: String| workdir.command(&format!("analyze {launch} --profile counts.json"));
    fails(&mut analyze(LAUNCH.replace("i32:100", "i32:99")), 2, "another launch", "--count");
    fails(&mut workdir.command(&format!("run {LAUNCH} --emulate --count --profile k.cu")), 2, "k.cu", "");
    workdir.write("k.cu", SOURCE.replace("53", "54"));
    fails(&mut analyze(LAUNCH.into()), 2, "other code", "--count");
    workdir
        .write("counts.json", workdir.read("counts.json").replace("\"format_version\": 1", "\"format_version\": 99"));
    fails(&mut analyze(LAUNCH.into()), 2, "99", "Update");
}

const UNEVEN: &str = r#"
__device__ __noinline__ void once(float *x, unsigned) { *x = 1; }
__device__ __noinline__ void often(float *x, unsigned n) {
    #pragma unroll 1
    for (unsigned i = 0; i < n; i++) x[i * 256] += 1;
}
__device__ __noinline__ void deeper(float *x, unsigned n) { if (n) { deeper(x + 256, n - 1); *x += 1; } }
#define KERNEL(name, body) extern "C" __global__ void name(const unsigned *counts, float *x) { \
    unsigned n = counts[threadIdx.x]; x += threadIdx.x; body; }
KERNEL(pointer, (n ? often : once)(x, n))
KERNEL(branch, if (n) often(x, n))
KERNEL(recursion, deeper(x, n))
"#;

#[test]
fn a_profile_keeps_the_traffic_of_pointers_recursion_and_work_that_few_warps_do() {
    let workdir = Workdir::new();
    workdir.write("k.cu", UNEVEN);
    workdir.write(
        "n.bin",
        (0..256).flat_map(|thread| u32::to_le_bytes(if thread < 32 { 200 } else { 0 })).collect::<Vec<_>>(),
    );
    for (kernel, sectors) in [("pointer", 828), ("branch", 800), ("recursion", 800)] {
        let launch =
            format!("k.cu --kernel {kernel} --grid 1 --block 256 --arg buf:u32:256=@n.bin --arg buf:f32:65536");
        exits(0, &mut workdir.command(&format!("run {launch} --emulate --count")));
        let launch = launch.replace("=@n.bin", "") + " --profile counts.json";
        let found = json(0, &mut workdir.command(&format!("analyze {launch}")))["kernels"][0].take();
        assert_eq!(found["global_store_sectors"], sectors, "{kernel}");
        let said = json(0, &mut workdir.command(&format!("predict {launch} --device t4")))["warnings"].to_string();
        assert!(kernel == "recursion" || said.contains("A few warps") && !said.contains("scheduled"), "{said}");
    }
}

#[test]
fn the_driver_gives_the_counts_that_the_emulator_does_and_overflow_is_told() {
    let (workdir, testbed) = (workdir(), testbed(None));
    let on_gpu = json(0, &mut workdir.command_on(&testbed, &format!("run {LAUNCH} --count")));
    let text =
        exits(0, &mut workdir.command(&format!("run {LAUNCH} --emulate --count --trace 1 --trace-events 3 --force")));
    assert!(text.contains("OVERFLOWED"), "{text}");
    let emulated: Value = serde_json::from_str(&workdir.read("counts.json")).unwrap();
    assert_eq!(on_gpu["counts"]["profile"]["functions"], emulated["functions"]);
    assert!(on_gpu["counts"]["profile"]["counted_on"].as_str().unwrap().contains("SIMULATED"));
}

#[test]
fn a_program_is_instrumented_by_kernel_and_its_counters_are_rebuilt() {
    let workdir = workdir();
    for (code, out) in [("compute_80", "with.o"), ("sm_80", "without.o")] {
        let flags = ["-c", "k.cu", "-arch=compute_80", &format!("-code={code}"), "-o", out];
        exits(0, Command::new("nvcc").args(flags).current_dir(workdir.path("")));
    }
    let found = json(
        0,
        &mut workdir
            .command("instrument with.o --kernel collatz --warps --guards --trace 2 --max-threads 1024 --out all.ptx"),
    );
    assert!(
        found["kernels"][0]["name"] == "collatz" && found["kernels"][1].is_null() && found["functions"][0].is_object()
    );
    assert_eq!(workdir.read("all.ptx").matches(".maxntid 1024").count(), 1);
    ["sm_80", "sm_120"].iter().for_each(|arch| assembles(&workdir, "all.ptx", arch));
    fails(&mut workdir.command("instrument without.o --out none.ptx"), 2, "holds no PTX", "");
    fails(&mut workdir.command("instrument all.ptx --out none.ptx"), 2, "instrumented already", "own PTX");
    fails(&mut workdir.command("instrument k.cu --out k.cu"), 2, "overwritten", "--out");
    workdir.write("mine.ptx", SOURCE);
    fails(&mut workdir.command("instrument k.cu --out mine.ptx"), 2, "already exists", "--force");
    assert!(!workdir.path("none.ptx").exists() && workdir.read("mine.ptx") == SOURCE);

    let found = json(0, &mut workdir.command("instrument with.o --kernel other --out other.ptx"));
    assert_eq!(["blocks", "edges", "counters"].map(|field| &found["kernels"][0][field]), [1; 3]);
    let fingerprint: u64 = workdir.read("other.ptx").split(['{', '}']).nth(1).unwrap().parse().unwrap();
    workdir.write("counts.bin", [fingerprint, 64].map(u64::to_le_bytes).concat());
    let profile =
        json(0, &mut workdir.command("instrument with.o --kernel other --rebuild counts.bin --out other.json"));
    assert_eq!(profile["functions"][0]["blocks"][0]["threads"], 64);
    fails(&mut workdir.command("instrument with.o --rebuild counts.bin --out other.json"), 2, "16 bytes", "same file");
}

#[test]
fn the_instrumented_suite_assembles() {
    let workdir = Workdir::new();
    for family in ["matmul", "memory", "scientific", "transformer"] {
        workdir.write("k.ptx", picojoule_predict::suite::file(&format!("{family}.ptx")).unwrap());
        exits(0, &mut workdir.command("instrument k.ptx --warps --guards --out counted.ptx"));
        assembles(&workdir, "counted.ptx", "sm_75");
    }
}
