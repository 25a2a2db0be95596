use crate::support::*;
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;

const OP: &str = "sass_thread_inst_executed_op";
const HOSTILE: &str = "=k<\"a\", &b>\u{1}</svg><script>(int)";

/// 2,500 FP32 FLOPs a cycle of 8,192 at 1.5 GHz, and 500 GB/s of 800.
fn metrics() -> Vec<(String, &'static str, &'static str)> {
    let rate = |op: &str, value| (format!("smsp__{OP}_{op}_pred_on.sum.per_cycle_elapsed"), "inst/cycle", value);
    vec![
        rate("fadd", "300"),
        rate("fmul", "200"),
        rate("ffma", "1,000.00"),
        rate("hadd", "no data"),
        rate("hmul", "no data"),
        rate("hfma", "7"),
        (format!("derived__sm__{OP}_ffma_pred_on_x2"), "inst", "8,192"),
        ("sm__cycles_elapsed.avg.per_second".into(), "cycle/nsecond", "1.500000"),
        ("dram__bytes.sum.per_second".into(), "Gbyte/second", "500.00"),
        ("dram__bytes.sum.peak_sustained".into(), "Kbyte/cycle", "1.600000"),
        ("dram__cycles_elapsed.avg.per_second".into(), "Mhz", "500.00"),
    ]
}

fn line<S: AsRef<str>>(cells: impl IntoIterator<Item = S>) -> String {
    let cells: Vec<_> = cells.into_iter().map(|it| format!("\"{}\"", it.as_ref().replace('"', "\"\""))).collect();
    cells.join(",") + "\n"
}

/// A launch for each way of changing the values.
pub fn raw(changes: &[fn(&str) -> String]) -> String {
    let row = |start: [&str; 3], rest: Vec<String>| line(start.map(String::from).into_iter().chain(rest));
    let head = row(["ID", "Kernel Name", "CC"], metrics().into_iter().map(|it| it.0).collect())
        + &row([""; 3], metrics().iter().map(|it| it.1.into()).collect());
    let launch = |(id, change): (usize, &fn(&str) -> String)| {
        row([&id.to_string(), HOSTILE, "9.0"], metrics().iter().map(|it| change(it.2)).collect())
    };
    head + &changes.iter().enumerate().map(launch).collect::<String>()
}

fn details(rows: &[[&str; 4]]) -> String {
    let head = line(["ID", "Kernel Name", "CC", "Body Item Label", "Metric Name", "Metric Unit", "Metric Value"]);
    head + &rows.iter().map(|row| line(["0", "k", "8.0"].iter().chain(row))).collect::<String>()
}

pub fn same(text: &str) -> String {
    text.into()
}

fn points(found: &Value) -> &Vec<Value> {
    found["points"].as_array().unwrap()
}

#[track_caller]
fn assert_within(value: &Value, expected: f64, share: f64) {
    assert_near(value, expected, expected * share);
}

#[test]
fn every_way_of_saving_an_export_gives_the_same_point() {
    let (workdir, plain) = (Workdir::new(), raw(&[same]));
    let german = raw(&[|it| it.replace(',', "_").replace('.', ",").replace('_', ".")]);
    let metrics = metrics();
    let spellings = [
        plain.clone().into_bytes(),
        german.replace("\",\"", "\";\"").into(),
        german.into(),
        plain.replace("\n\"0\",", "\n\"0.0\",").into(),
        plain.replace("Kernel Name", "kernel name").replace("dram__", "DRAM__").into(),
        format!("he said \"hello\n==PROF== Connected\n{}", plain.trim_end()).replace('\n', "\r\n").into(),
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        details(&metrics.iter().map(|it| ["", &it.0, it.1, it.2]).collect::<Vec<_>>()).into(),
    ];
    for spelling in spellings {
        workdir.write("export.csv", spelling);
        let found = json(0, &mut workdir.command("roofline export.csv"));
        let [point] = &points(&found)[..] else { panic!("{found:#}") };
        let expected = [
            ("flop_per_s", 3.75e12),
            ("flop_per_byte", 7.5),
            ("peak_flop_per_s", 12.288e12),
            ("peak_byte_per_s", 8e11),
        ];
        for (field, value) in expected.into_iter().chain([("ridge_flop_per_byte", 15.36), ("share_of_roof", 0.625)]) {
            assert_within(&point[field], value, 1e-9);
        }
        assert_eq!([&point["precision"], &point["level"], &point["limited_by"]], ["fp32", "dram", "dram"]);
        assert_eq!(found["not_drawn"][0]["reason"], "no data for hadd, hmul; at least 42.0 GFLOP/s");
    }
}

#[test]
fn a_duration_without_a_row_of_units_is_in_nanoseconds() {
    let workdir = Workdir::new();
    let names = format!("ID,Kernel Name,gpu__time_duration.sum,dram__bytes.sum,smsp__{OP}_ffma_pred_on.sum");
    let others = format!("smsp__{OP}_fadd_pred_on.sum,smsp__{OP}_fmul_pred_on.sum");
    workdir.write("e.csv", format!("{names},{others}\n0,k,40000,8000000,5000000,0,0\n"));
    let found = json(0, &mut workdir.command("roofline e.csv --device t4"));
    assert_within(&points(&found)[0]["time_s"], 40e-6, 1e-9);
}

#[test]
fn repeats_are_grouped_failures_are_listed_and_names_stay_text() {
    let workdir = Workdir::new();
    let idle = |it: &str| if ["300", "200", "1,000.00"].contains(&it) { "0".into() } else { same(it) };
    let export = raw(&[same, |_| "nan".into(), idle, |it| it.replace("300", "400"), same]);
    workdir.write("export.csv", format!("{export}==ERROR== LaunchFailed\n\"5\",\"cut\",\"9.0\",\"30"));
    let found = json(0, &mut workdir.command("roofline export.csv --out p.svg --out p.html --out p.csv --out p.json"));
    assert_eq!(points(&found).iter().map(|it| &it["launch"]).collect::<Vec<_>>(), [0, 3, 4]);
    assert_eq!((found["groups"].as_array().unwrap().len(), &found["groups"][0]["launches"]), (1, &3.into()));
    let text = exits(0, &mut workdir.command("roofline export.csv"));
    for words in ["launch 1: its profile failed", "launch 2, FP32: zero FLOPs", "LaunchFailed", "cut short"] {
        assert!(text.contains(words), "{text}");
    }
    for picture in [workdir.read("p.svg"), workdir.read("p.html")] {
        assert!(picture.contains("&lt;script&gt;") && !picture.contains("<script") && !picture.contains("NaN"));
    }
    assert!(!workdir.read("p.svg").contains('\u{1}'));
    let row = csv::Reader::from_path(workdir.path("p.csv")).unwrap().records().next().unwrap().unwrap();
    assert_eq!(row[2], format!("'{HOSTILE}"));
    assert_eq!(serde_json::from_str::<Value>(&workdir.read("p.json")).unwrap(), found);
    fails(&mut workdir.command("roofline export.csv --out export.csv"), 2, "overwritten", "--out");
    fails(&mut workdir.command("roofline export.csv --only nothing"), 2, "no kernel", "--only");
}

#[test]
fn labels_that_stand_for_several_metrics_are_told_apart() {
    let (workdir, per_cycle) =
        (Workdir::new(), |op| format!("Predicated-On {op} Thread Instructions Executed Per Cycle"));
    workdir.write(
        "export.csv",
        details(&[
            ["", "SM Frequency", "hz", "1000000000"],
            ["", &per_cycle("HADD"), "inst/cycle", "6.5"],
            ["", &per_cycle("HMUL"), "inst/cycle", "0"],
            ["", &per_cycle("HFMA"), "inst/cycle", "10"],
            ["DRAM Achieved Value", &per_cycle("HADD"), "inst", "13.00"],
            ["DRAM Achieved Value", "Predicated-On HFMA Operations Per Cycle", "inst", "40"],
            ["DRAM Achieved Value", "DRAM Bandwidth", "Gbyte/s", "1.00"],
            ["DRAM Roofline (Src:fp16 Dst:fp32)", "Theoretical Tensor Operations", "", "2000"],
            ["DRAM Achieved Value (Src:fp16 Dst:fp32)", "Tensor Operations Per Cycle", "", "500"],
            ["DRAM Roofline (Src:int8)", "Theoretical Tensor Operations", "", "4000"],
            ["DRAM Achieved Value (Src:int8)", "Tensor Operations Per Cycle", "", "0"],
        ]),
    );
    let found = json(0, &mut workdir.command("roofline export.csv"));
    let [half, tensor] = &points(&found)[..] else { panic!("{found:#}") };
    assert_within(&half["flop_per_byte"], 53.0, 1e-9);
    assert_eq!(tensor["precision"], "tensor_src_fp16_dst_fp32");
    assert_within(&tensor["flop_per_s"], 5e11, 1e-9);
    assert_within(&tensor["peak_flop_per_s"], 2e12, 1e-9);
}

#[test]
fn totals_take_their_roofs_from_a_profile() {
    let (workdir, total) = (Workdir::new(), |op| format!("sm__{OP}_{op}_pred_on.sum"));
    let clock = [
        ["", "sm__cycles_elapsed.avg", "cycle", "2,820,000"],
        ["", "sm__cycles_elapsed.avg.per_second", "hz", "1,410,000,000"],
    ];
    let counts = [
        ["", &total("dadd"), "inst", "0"],
        ["", &total("dmul"), "inst", "0"],
        ["", &total("dfma"), "inst", "1,000,000"],
    ];
    workdir.write("export.csv", details(&[&clock[..], &counts, &[["", "dram__bytes.sum", "Mbyte", "4.00"]]].concat()));
    let bare = json(0, &mut workdir.command("roofline export.csv"));
    assert!(points(&bare)[0]["peak_flop_per_s"].is_null() && bare["warnings"].to_string().contains("--device"));
    let found = json(0, &mut workdir.command("roofline export.csv --device a100-pcie-40gb"));
    assert_within(&points(&found)[0]["flop_per_s"], 1e9, 1e-9);
    assert_within(&points(&found)[0]["peak_flop_per_s"], 9.7e12, 0.01);
    assert!(exits(0, &mut workdir.command("roofline export.csv --device t4")).contains("another architecture"));
}

#[test]
fn what_cannot_be_read_comes_with_the_command_that_mends_it() {
    let workdir = Workdir::new();
    workdir.write("default.csv", details(&[["", "Duration", "us", "4.00"]]));
    fails(&mut workdir.command("roofline default.csv"), 2, "no roofline metrics", "ncu --set roofline");
    workdir.write("refused.csv", "==ERROR== ERR_NVGPUCTRPERM\n");
    fails(&mut workdir.command("roofline refused.csv"), 2, "ERR_NVGPUCTRPERM", "ncu --set roofline");
    workdir.write("it's.ncu-rep", "NVR\0");
    workdir.write("export.csv", raw(&[same]));
    let with_ncu = |script: &str| {
        workdir.write("bin/ncu", format!("#!/bin/sh\n[ \"$1\" = --version ] && exit\n{script}\n"));
        std::fs::set_permissions(workdir.path("bin/ncu"), PermissionsExt::from_mode(0o755)).unwrap();
        let mut command = workdir.command("roofline it's.ncu-rep");
        command.env("PATH", format!("{}:/usr/bin:/bin", workdir.path("bin").display()));
        command
    };
    fails(&mut with_ncu("echo too new; exit 1"), 2, "too new", "ncu --import 'it'\\''s.ncu-rep' --csv");
    let script = format!("[ \"$3\" = raw ] && [ -f \"$9\" ] && cat {}", workdir.path("export.csv").display());
    assert_eq!(points(&json(0, &mut with_ncu(&script))).len(), 1);
}

#[test]
fn a_table_adds_roofs_and_energy_and_ptx_adds_a_predicted_point() {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("sweep --rig sim --only fma.rn.f32 --only ld.global.b32-dram --out run"));
    workdir.write("export.csv", raw(&[same]).replace("no data", "0").replace("\"7\"", "\"0\""));
    workdir.write(
        "k.cu",
        "extern \"C\" __global__ void k(float *x) { int i = blockIdx.x * 256 + threadIdx.x; x[i] = x[i] * x[i] + 1; }",
    );
    let found = json(0, &mut workdir.command("roofline export.csv k.cu --grid 262144 --block 256 --arg buf:f32:67108864 --table run --level dram --out p.svg"));
    let ([profiled, predicted], table) = (&points(&found)[..], workdir.table("run")) else { panic!("{found:#}") };
    let resting_w = table.board.floor_w.unwrap().value + 132.0 * table.board.activity_w_per_sm.unwrap().value;
    let (fma, dram) = (row(&table, "fma.rn.f32"), row(&table, "ld.global.b32-dram"));
    let power_w = resting_w + 3.75 * fma.energy_pj.unwrap() / 2.0 + 0.5 * dram.energy_pj_per_byte.unwrap();
    assert_within(&profiled["estimated_flop_per_joule"], 3.75e12 / power_w, 1e-6);
    assert_within(&predicted["flop_per_byte"], 0.25, 0.1);
    assert!(predicted["predicted"] == true && profiled["predicted"] == false && predicted["peak_flop_per_s"].is_f64());
    let swept =
        found["roofs"].as_array().unwrap().iter().find(|it| it["source"] == "sweep" && it["precision"] == "fp32");
    assert_within(&swept.unwrap()["per_s"], 2.0 * fma.rate_per_s.unwrap(), 1e-9);
    assert!(["SIMULATED", "FLOP/J", "predicted"].iter().all(|word| workdir.read("p.svg").contains(word)));
}

#[test]
fn public_exports_give_the_reference_values_in_every_spelling() {
    let Some(data) = public_data("nsight-compute") else { return };
    let (workdir, mut checked) = (Workdir::new(), 0);
    for row in csv::Reader::from_path(data.join("expected.csv")).unwrap().records().map(Result::unwrap) {
        let spellings = ["raw", "raw_base", "raw_v2023", "details_all", "details_names"];
        for path in spellings.map(|it| data.join(format!("{}.{it}.csv", &row[0]))).into_iter().filter(|it| it.exists())
        {
            let (found, id) = (json(0, workdir.command("roofline").arg(&path)), row[1].parse::<u64>().unwrap());
            let is_its = |it: &&Value| it["launch"] == id && it["precision"] == row[2] && it["level"] == "dram";
            let point = points(&found).iter().find(is_its);
            assert_eq!(point.is_none(), &row[3] == "0.0", "{path:?} {row:?}");
            for (at, field) in ["flop_per_s", "peak_flop_per_s", "flop_per_byte", "peak_byte_per_s"].iter().enumerate()
            {
                point.inspect(|point| assert_within(&point[field], row[3 + at].parse().unwrap(), 0.005));
            }
            checked += usize::from(point.is_some());
        }
    }
    assert_eq!(checked, 30);
}
