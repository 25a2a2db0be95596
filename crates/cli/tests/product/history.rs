//! One card over time: `compare`, `runs`, and tables that have left their folders.

use crate::support::*;
use serde_json::Value;
use std::fs;

fn sweep(workdir: &Workdir, out: &str, changes: &[(&str, &str)]) {
    workdir.write_simulated_rig(changes);
    exits(0, &mut workdir.command(&format!("sweep --rig rig.toml --only fma.rn.f32 --only popc.b32 --out {out}")));
}

fn changed(comparison: &Value) -> Vec<String> {
    let figures = comparison["figures"].as_array().unwrap().iter().filter(|figure| figure["verdict"] == "changed");
    figures
        .map(|figure| format!("{} {}", figure["what"].as_str().unwrap(), figure["of"].as_str().unwrap_or("card")))
        .collect()
}

/// As if it had been made then, with that driver.
fn redate(workdir: &Workdir, run: &str, day: &str, driver: &str) {
    let path = format!("{run}/run.json");
    let mut info: Value = serde_json::from_str(&workdir.read(&path)).unwrap();
    info["started"] = format!("{day}T09:00:00Z").into();
    info["driver"] = driver.into();
    workdir.write(&path, info.to_string());
}

#[test]
fn compare_judges_the_floor_throughput_and_latency_and_says_what_differs() {
    let workdir = Workdir::new();
    let fma = r#"{ stems = "fma", pipe = "fma", lanes = 128.0, latency = 4,"#;
    sweep(&workdir, "before", &[]);
    sweep(&workdir, "floor", &[("board_w = ", "board_w = 62.0 # "), ("limit_w = 385.0", "limit_w = 450.0")]);
    sweep(&workdir, "slow", &[(fma, &fma.replace("128", "64").replace("= 4", "= 8"))]);
    redate(&workdir, "floor", "2030-01-01", "999.1");
    exits(0, &mut workdir.command("fit floor"));

    let floor = json(1, &mut workdir.command("compare before floor"));
    assert_eq!(changed(&floor), ["floor card"]);
    let differing: Vec<&str> =
        floor["differences"].as_array().unwrap().iter().map(|it| it["what"].as_str().unwrap()).collect();
    assert_eq!(differing[..3], ["date", "driver", "power limit"]);
    assert_eq!(
        changed(&json(1, &mut workdir.command("compare before slow"))),
        ["throughput fma.rn.f32", "latency fma.rn.f32"]
    );
    assert_eq!(json(0, &mut workdir.command("compare before before"))["verdict"], "same");
    fails(&mut workdir.command("merge before floor --out both"), 2, "contradict each other. Changed: floor", "compare");
}

#[test]
fn two_checks_of_nvml_are_compared() {
    let workdir = Workdir::new();
    for (out, change) in [
        ("before", ("gain = 0.95", "gain = 0.95")),
        ("gain", ("gain = 0.95", "gain = 0.98")),
        ("window", ("window_s = 0.025", "window_s = 0.1")),
    ] {
        workdir.write_simulated_rig(&[change]);
        assert!(
            workdir.command(&format!("agree --rig rig.toml --out {out}")).output().unwrap().status.code() < Some(2)
        );
    }
    assert_eq!(changed(&json(1, &mut workdir.command("compare before gain")))[0], "gain power.draw.instant");
    assert_eq!(changed(&json(1, &mut workdir.command("compare before window")))[0], "window power.draw.instant");
    assert_eq!(json(0, &mut workdir.command("compare before before --out page.html"))["verdict"], "same");
    fails(&mut workdir.command("compare h200 before"), 2, "folder of an `agree`", "another `agree`");
}

#[test]
fn runs_lists_what_is_on_disk_and_draws_one_card() {
    let workdir = Workdir::new();
    sweep(&workdir, "runs/a", &[]);
    sweep(&workdir, "runs/later/b", &[("board_w = ", "board_w = 62.0 # ")]);
    redate(&workdir, "runs/a", "2027-03-01", "580.1");
    redate(&workdir, "runs/later/b", "2027-03-11", "590.2");
    exits(0, &mut workdir.command("sweep --rig sim --seed 2 --only add.f32 --out runs/other"));
    exits(0, &mut workdir.command("agree --rig sim --short --out runs/checked"));
    redate(&workdir, "runs/checked", "2027-03-06", "580.1");
    workdir.write("runs/broken/run.json", "{");
    fs::create_dir(workdir.path("runs/empty")).unwrap();

    let all = json(0, &mut workdir.command("runs"));
    let lines = all["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| format!("{} {} {}", run["path"], run["kind"], run["verdict"]).replace('"', ""));
    assert_eq!(
        lines.collect::<Vec<_>>(),
        [
            "runs/a sweep use",
            "runs/checked agree undetermined",
            "runs/later/b sweep use",
            "runs/other sweep use",
            "runs/broken damaged null"
        ]
    );
    assert_eq!(all["warning_codes"], serde_json::json!(["damaged"]));
    let uuid = all["runs"][0]["uuid"].as_str().unwrap();
    let since = json(0, &mut workdir.command(&format!("runs --gpu {uuid} --since 2027-03-06")));
    assert_eq!(since["runs"].as_array().unwrap().len(), 2);

    let history = &json(0, &mut workdir.command(&format!("runs --gpu {uuid} --out card.html")))["history"];
    assert_near(&history[1]["gain"]["value"], 0.95, 0.01);
    assert_near(&history[2]["days"], 10.0, 1e-9);
    assert_eq!(history[2]["floor_w"]["value"], workdir.table("runs/later/b").board.floor_w.unwrap().value);
    assert_near(&history[2]["rows_over_first"]["fma.rn.f32"], 1.0, 0.05);
    assert_eq!(workdir.read("card.html").matches("<svg").count(), 3);
    fails(&mut workdir.command("runs --out all.html"), 2, "of one card", "--gpu");
    fails(&mut workdir.command("runs absent"), 2, "cannot read absent", "path");
}

#[test]
fn a_csv_or_parquet_file_predicts_alone_what_its_folder_does() {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("sweep --rig sim:h100 --profile quick --out swept"));
    exits(0, &mut workdir.command("report rtx-3090"));
    fs::copy(repository().join("examples/saxpy.ptx"), workdir.path("saxpy.ptx")).unwrap();
    let launch = "--grid 65536 --block 256 --arg f32:2 --arg buf:f32:16777216 --arg buf:f32:16777216";
    let predict = |table: &str| json(0, &mut workdir.command(&format!("predict saxpy.ptx {launch} --table {table}")));
    for folder in ["swept", "runs/rtx-3090"] {
        let whole = predict(folder);
        for ending in ["csv", "parquet"] {
            fs::copy(workdir.path(&format!("{folder}/table.{ending}")), workdir.path(&format!("mailed.{ending}")))
                .unwrap();
            let alone = predict(&format!("mailed.{ending}"));
            for figure in ["time_s", "energy_j"] {
                assert_near(&alone[figure], whole[figure].as_f64().unwrap(), 1e-9 * whole[figure].as_f64().unwrap());
            }
        }
    }
    let mut reader = csv::Reader::from_path(workdir.path("swept/table.csv")).unwrap();
    let last: std::collections::HashMap<String, String> = reader.deserialize().last().unwrap().unwrap();
    let table = workdir.table("swept");
    assert_eq!([&last["gpu"], &last["arch"], &last["started"]], [&table.gpu, "sm_90", &table.sources[0].started]);
    assert_eq!(last["floor_w"].parse::<f64>().unwrap(), table.board.floor_w.unwrap().value);
}

#[test]
fn another_sensor_is_no_change_of_the_card() {
    let workdir = Workdir::new();
    workdir.write_simulated_rig(&[
        (", \"eps1\"]", "]\nother_rails = { eps1 = \"the slot\" }"),
        ("\"board\"", "\"cables\""),
    ]);
    for (command, out, day) in [
        ("sweep --rig sim:h100 --only fma.rn.f32", "plain", "2027-03-01"),
        ("agree --rig sim --short", "board", "2027-03-02"),
        ("agree --rig rig.toml --short", "cables", "2027-03-03"),
        ("sweep --rig sim:h100 --only fma.rn.f32 --calibration runs/board/calibration.json", "true", "2027-03-04"),
    ] {
        exits(0, &mut workdir.command(&format!("{command} --out runs/{out}")));
        redate(&workdir, &format!("runs/{out}"), day, "580.1");
    }
    let history = json(0, &mut workdir.command("runs --gpu GPU-51d00000"))["history"].take();
    let [plain, board, calibrated] = &history.as_array().unwrap()[..] else { panic!("{history}") };
    assert_eq!([&plain["scale"], &calibrated["scale"]], ["nvml", "calibrated"]);
    assert_near(&board["gain"]["value"], 0.95, 0.01);
    assert_eq!(calibrated["rows_over_first"]["fma.rn.f32"], 1.0);
    assert_eq!(json(0, &mut workdir.command("compare runs/board runs/cables"))["verdict"], "cannot-tell");
}

#[test]
fn a_run_with_nvmls_gain_is_not_averaged_with_one_in_true_watts() {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("agree --rig sim --short --out check"));
    exits(0, &mut workdir.command("sweep --rig sim:h100 --only add.f32 --out plain"));
    exits(0, &mut workdir.command("sweep --rig sim:h100 --only add.f32 --calibration check --out true"));
    exits(0, &mut workdir.command("merge plain true --out merged"));
    let merged = workdir.table("merged");
    assert_eq!(row(&merged, "add.f32").energy_pj, row(&workdir.table("true"), "add.f32").energy_pj);
    assert!(merged.warnings.has("uncalibrated-run-left-out"));
}
