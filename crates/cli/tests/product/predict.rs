//! `predict`, with a simulated table and with profiles.

use crate::kernels::nvidia_tool;
use crate::support::*;
use picojoule_predict::suite::Case;
use picojoule_types::Table;
use serde_json::Value;
use std::process::Command;

const HEAD: &str = ".version 7.8\n.target sm_75\n.address_size 64\n";
const SPIN: &str = ".entry spin(.param .u64 p, .param .u32 trips) {\n.reg .b64 %a; .reg .b32 %n; .reg .f32 %x, %y; .reg .pred %p;\n\
    ld.param.u64 %a, [p]; ld.param.u32 %n, [trips]; ld.global.f32 %x, [%a]; mov.f32 %y, %x;\n\
    TOP:\nWORK\nadd.s32 %n, %n, -1; setp.gt.s32 %p, %n, 0; @%p bra TOP;\nadd.f32 %x, %x, %y; st.global.f32 [%a], %x; ret;\n}\n";
const SPIN_ARGS: &str = "--arg buf:f32:1 --arg u32:20000";

/// Sweeps a few rows into `run`.
pub fn small_table(workdir: &Workdir, flags: &str) -> Table {
    let rows =
        "{fma.rn.f32,add.s32,mad.lo.s32,ld.global.b32-l1,ld.global.cg.b32-l2,ld.global.b32-dram,st.global.b32-l2}";
    exits(0, &mut workdir.command(format!("sweep --rig sim --only {rows} --out run {flags}").trim()));
    workdir.table("run")
}

fn write_spin(workdir: &Workdir, step: &str) {
    workdir.write("spin.ptx", HEAD.to_owned() + &SPIN.replace("WORK", &step.repeat(32)));
}

pub fn suite_command(workdir: &Workdir, case: &Case, flags: &str) -> Command {
    workdir.write(&case.file, picojoule_predict::suite::file(&case.file).unwrap());
    let [grid, block] = [case.grid, case.block].map(|[x, y, z]| format!("{x},{y},{z}"));
    let (Case { file, kernel, .. }, args) = (case, case.args.join(" --arg "));
    workdir.command(&format!("predict {file} --kernel {kernel} --grid {grid} --block {block} --arg {args} {flags}"))
}

fn number(prediction: &Value, name: &str) -> f64 {
    prediction[name].as_f64().unwrap()
}

fn sum(prediction: &Value, list: &str) -> f64 {
    prediction[list].as_array().unwrap().iter().map(|part| number(part, "energy_j")).sum()
}

#[test]
fn energy_is_the_floor_plus_the_work_within_the_power_limit() {
    let workdir = Workdir::new();
    let table = small_table(&workdir, "");
    let (floor_w, fma_pj) = (table.board.floor_w.unwrap().value, row(&table, "fma.rn.f32").energy_pj.unwrap());
    write_spin(&workdir, "fma.rn.f32 %x, %x, %x, %y; fma.rn.f32 %y, %y, %y, %y;\n");
    let predict = |flags: &str| json(0, &mut workdir.command(&format!("predict spin.ptx {SPIN_ARGS} {flags}")));

    let lone = predict("--grid 1 --block 1 --table run");
    assert_near(&lone["energy_j"], floor_w * number(&lone, "time_s"), 0.005 * number(&lone, "energy_j"));
    assert!(lone["origin"] == "simulated" && lone["warnings"][0].as_str().unwrap().contains("SIMULATED"));

    let timed = predict("--grid 132 --block 128 --table run/table.csv --time 10ms");
    let work_j = 132.0 * 128.0 * 64.0 * 20_000.0 * fma_pj * 1e-12;
    assert_near(&timed["by_class"][0]["energy_j"], work_j, 0.001 * work_j);
    assert_near(&timed["terms"][0]["energy_j"], floor_w * 0.01, 1e-9);
    let [energy_j, low_j, high_j] = ["energy_j", "energy_low_j", "energy_high_j"].map(|name| number(&timed, name));
    assert!(timed["time_s"] == 0.01 && low_j < energy_j && energy_j < high_j && high_j < 1.1 * energy_j);
    assert!((sum(&timed, "terms") / energy_j - 1.0).abs() < 1e-9);
    for list in ["by_class", "by_loop", "by_line"] {
        let resting_j = number(&timed["terms"][0], "energy_j") + number(&timed["terms"][1], "energy_j");
        assert!(((sum(&timed, list) + resting_j) / energy_j - 1.0).abs() < 1e-9, "{list}");
    }
    assert!(
        (0.95..1.0).contains(&number(&timed, "coverage")) && timed["uncovered"].to_string().contains("setp.gt.s32")
    );

    workdir.write("capped.json", serde_json::to_string(&Table { power_limit_w: Some(150.0), ..table }).unwrap());
    for flags in ["", " --time 1ms"] {
        let capped = predict(&format!("--grid 1056 --block 256 --table capped.json{flags}"));
        // The clock falls in whole steps.
        assert_near(&capped["power_w"], 149.0, 1.0 + 1e-6);
        assert!(
            capped["power_capped"] == true && (sum(&capped, "terms") / number(&capped, "energy_j") - 1.0).abs() < 1e-9
        );
        assert_eq!(number(&capped, "time_s") > 1.2 * number(&capped, "modelled_time_s"), flags.is_empty());
    }
    let foreign = predict("--grid 320 --block 256 --table run --device t4");
    assert!(foreign["warnings"].to_string().contains("another GPU") && number(&foreign, "power_w") <= 70.0);

    let cases = picojoule_predict::suite::cases().unwrap();
    let [near, far] = ["decimate-32m-stride2", "decimate-3m-stride32"].map(|name| {
        let case = cases.iter().find(|case| case.name == name).unwrap();
        let threads = f64::from(case.grid[0]) * f64::from(case.block[0]);
        number(&json(0, &mut suite_command(&workdir, case, "--table run")), "energy_j") / threads
    });
    assert!(far > 3.0 * near);
}

#[test]
fn a_profile_alone_gives_time_only_and_states_what_it_assumes() {
    let workdir = Workdir::new();
    write_spin(&workdir, "fma.rn.f32 %x, %x, %x, %y;\n");
    workdir.write("data.ptx", workdir.read("spin.ptx").replace("ld.param.u32 %n, [trips]", "ld.global.u32 %n, [%a]"));
    let predict =
        |flags: &str| json(0, &mut workdir.command(&format!("predict {flags} {SPIN_ARGS} --grid 1 --block 32")));
    let known = predict("spin.ptx --device rtx-4090");
    assert!(["power_w", "energy_j", "coverage"].iter().all(|name| known.get(name) == Some(&Value::Null)));
    assert_eq!(known["occupancy"]["registers_are_estimated"], false);
    assert_near(&predict("spin.ptx --device rtx-4090 --clock 1260")["time_s"], 2.0 * number(&known, "time_s"), 1e-5);

    let guessed = predict("data.ptx --device rtx-4090 --no-ptxas");
    let flag =
        guessed["assumptions"][0].as_str().unwrap().rsplit_once("--assume ").unwrap().1.replace("=100", "=20000");
    assert!(number(&guessed, "time_high_s") > 2.0 * number(&guessed, "time_s"));
    assert_near(
        &predict(&format!("data.ptx --device rtx-4090 --assume {flag}"))["time_s"],
        number(&known, "time_s"),
        2e-5,
    );

    workdir.write(
        "mine.toml",
        std::fs::read_to_string(repository().join("data/devices/rtx-4090.toml")).unwrap().replace("alu = 4", "alu = 8"),
    );
    assert!(number(&predict("spin.ptx --device mine.toml"), "time_s") > 1.7 * number(&known, "time_s"));
}

#[test]
fn source_lines_are_named_and_stay_text() {
    let workdir = Workdir::new();
    workdir.write("<b>.cu", "__global__ void k(float* x) {\n  float y = x[threadIdx.x];\n  for (int i = 0; i < 9999; i++)\n    y = sqrtf(y + i);\n  x[0] = y;\n}\n");
    let mut command =
        workdir.command("predict <b>.cu --grid 500 --block 256 --arg buf:f32:256 --device t4 --html page.html");
    assert_eq!(json(0, &mut command)["by_line"][0]["name"], "<b>.cu:4");
    let page = workdir.read("page.html");
    assert!(page.contains("&lt;b&gt;.cu:4") && !page.contains("<b>.cu"));
}

#[test]
fn the_slow_path_of_a_sine_is_not_taken_and_an_overrun_is_warned_of() {
    let workdir = Workdir::new();
    workdir.write("k.cu", "__global__ void k(float* x) { x[threadIdx.x] = sinf(x[threadIdx.x]); }");
    let predict = |count| {
        json(0, &mut workdir.command(&format!("predict k.cu --grid 9 --block 32 --arg buf:f32:{count} --device t4")))
    };
    let sine = predict(32);
    assert!(sine["assumptions"].to_string().contains("ordinary") && !sine["by_level"].to_string().contains("local"));
    workdir.write("k.cu", "__global__ void k(float* x) { x[threadIdx.x] = 1; }");
    assert!(predict(31)["warnings"].to_string().contains("reaches outside") && predict(32)["warnings"][0].is_null());
}

/// Kernels without loops or calls execute each machine instruction once.
#[test]
fn the_instructions_that_are_issued_are_about_those_that_ptxas_emits() {
    let (workdir, mut errors) = (Workdir::new(), Vec::new());
    let mut cases = picojoule_predict::suite::cases().unwrap();
    cases.dedup_by(|a, b| a.kernel == b.kernel);
    for case in &cases {
        let prediction = json(0, &mut suite_command(&workdir, case, "--device a100-pcie-40gb --no-ptxas"));
        if prediction["by_loop"].as_array().unwrap().len() > 1 {
            continue;
        }
        let tool =
            |name: &str, arguments: &[&str]| exits(0, nvidia_tool(name).args(arguments).current_dir(workdir.path("")));
        tool("ptxas", &["-arch=sm_80", "-e", &case.kernel, "-o", "k.cubin", &case.file]);
        let listing = tool("nvdisasm", &["-c", "k.cubin"]);
        let code: Vec<&str> = listing.lines().filter(|line| line.contains("/*") && line.ends_with(';')).collect();
        let emitted = code.iter().position(|line| line.contains(" EXIT") && !line.contains('@')).unwrap() as f64 + 1.0;
        let warps = case.grid.iter().map(|&it| f64::from(it)).product::<f64>()
            * f64::from(case.block.iter().product::<u32>().div_ceil(32));
        let issued: f64 =
            prediction["by_class"].as_array().unwrap().iter().map(|part| number(part, "warp_instructions")).sum();
        println!("{}: {:.1} predicted, {emitted} emitted", case.kernel, issued / warps);
        errors.push((issued / warps / emitted - 1.0).abs());
    }
    assert!(errors.len() >= 10 && median(errors.clone()) < 0.2, "{errors:?}");
}

#[test]
fn bad_input_is_refused_with_its_remedy() {
    let workdir = Workdir::new();
    write_spin(&workdir, "");
    let profile = std::fs::read_to_string(repository().join("data/devices/t4.toml")).unwrap();
    workdir.write("hertz.toml", profile.replace("1590", "1590e6"));
    workdir.write("newer.toml", profile.replace("format_version = 1", "format_version = 2\nmore = 1"));
    workdir.write(
        "bare.csv",
        "id,opcode,status,flags,energy_pj,ci_low_pj,ci_high_pj,sensor,origin\na,add.f32,ok,,2,1,3,meter,simulated\n",
    );
    for (flags, cause, remedy) in [
        ("--device a100", "no device profile `a100`", "a100-pcie-40gb"),
        ("--device hertz.toml", "clock_mhz must lie between", "--device"),
        ("--device newer.toml", "format version 2", "--device"),
        ("--device t4 --shared 70000", "for lack of shared memory", "--shared"),
        ("--table bare.csv --device t4", "no floor", "table.json"),
        ("--device t4 --arg u32:1", "2 parameter(s), but 3", "--arg"),
    ] {
        fails(
            &mut workdir.command(&format!("predict spin.ptx --grid 1 --block 1 {SPIN_ARGS} {flags}")),
            2,
            cause,
            remedy,
        );
    }
    for flags in ["--device t4 --time 0", "--device t4 --time soon", "--no-ptxas"] {
        exits(2, &mut workdir.command(&format!("predict spin.ptx --grid 1 --block 1 {SPIN_ARGS} {flags}")));
    }
}

#[test]
fn one_threads_long_loop_holds_up_a_large_launch_and_a_page_replaces_only_a_page() {
    let workdir = Workdir::new();
    let source = "extern \"C\" __global__ void k(int n, int who, float *x) { int i = blockIdx.x * 256 + threadIdx.x; \
                  float y = x[i]; if (i == who) for (int k = 0; k < n; k++) y = y * y + 1; x[i] = y; }";
    workdir.write("k.cu", source);
    let predict = |grid: u32, who: u32, page: &str| {
        let launch = format!("--grid {grid} --block 256 --arg i32:30000 --arg i32:{who} --arg buf:f32:1048576");
        workdir.command(&format!("predict k.cu {launch} --device rtx-4090 --html {page}"))
    };
    let alone_s = json(0, &mut predict(1, 0, "page.html"))["time_s"].as_f64().unwrap();
    let others_s = json(0, &mut predict(4096, 2_000_000, "page.html"))["time_s"].as_f64().unwrap();
    assert_near(&json(0, &mut predict(4096, 200_000, "page.html"))["time_s"], alone_s + others_s, 0.25 * alone_s);
    fails(&mut predict(1, 0, "k.cu"), 2, "already exists", "another name");
    assert_eq!(workdir.read("k.cu"), source);
}

#[test]
fn a_cost_that_only_stands_in_does_not_slow_a_launch() {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("sweep --rig sim --only fma.rn.f32 --out run"));
    workdir.write("saxpy.ptx", std::fs::read(repository().join("examples/saxpy.ptx")).unwrap());
    let launch = "saxpy.ptx --grid 262144 --block 256 --arg f32:2 --arg buf:f32:67108864 --arg buf:f32:67108864";
    let found = json(0, &mut workdir.command(&format!("predict {launch} --table run")));
    assert_eq!(found["power_capped"], true);
    assert_eq!(found["time_s"], found["modelled_time_s"]);
    assert!(found["time_high_s"].as_f64().unwrap() > 1.6 * found["time_s"].as_f64().unwrap());
}

#[test]
fn a_card_that_starts_cold_says_so_when_it_is_taken_to_be_warm() {
    let workdir = Workdir::new();
    let text = |device: &str| {
        let launch = "--grid 64 --block 256 --arg f32:2 --arg buf:f32:16384 --arg buf:f32:16384";
        let mut predict = workdir.command(&format!("predict {launch} --device {device}"));
        exits(0, predict.arg(repository().join("examples/saxpy.ptx")))
    };
    assert!(text("a100-pcie-40gb").contains("765 MHz for its first"));
    assert!(!text("rtx-3090").contains("--cold-start"));
}
