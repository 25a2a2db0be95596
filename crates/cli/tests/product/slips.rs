//! Slips of a user's hand, which must give neither a plausible wrong figure nor a lost file.

use crate::support::*;

#[test]
fn a_run_that_fails_is_not_averaged_in() {
    let workdir = Workdir::new();
    let mut command = workdir.command("measure --json --rig sim --repeat 3 --pause 0s --");
    let output = command.args(["sh", "-c", "test -e flag && exit 1; touch flag; sleep 0.5"]).output().unwrap();
    let found: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.code() == Some(1) && found["counted_runs"] == 1 && found["runs"][1]["exit_status"] == 1);
    assert_eq!(found["time_s"], found["runs"][0]["time_s"]);
}

#[test]
fn a_log_is_not_its_own_meter_and_columns_of_one_name_are_added() {
    let workdir = Workdir::new();
    let log = |header: &str, cells: fn(f64) -> String| {
        let watts = |at: u32| [60.0, 300.0, 140.0, 220.0, 90.0, 260.0][(at / 250 % 6) as usize] + f64::from(at / 5 % 3);
        header.to_owned()
            + &(0..3000).map(|at| format!("{},{}\n", f64::from(at) / 50.0, cells(watts(at)))).collect::<String>()
    };
    workdir.write("n.csv", log("time_s,power.draw [W]\n", |watts| watts.to_string()));
    workdir.write("m.csv", log("time_s,Power (W),Power (W)\n", |watts| format!("{},{}", 0.75 * watts, 0.25 * watts)));
    fails(&mut workdir.command("agree --nvml-log n.csv --meter-log n.csv"), 2, "agree with themselves", "");
    let found = json(0, &mut workdir.command("agree --nvml-log n.csv --meter-log m.csv --meter-column power"));
    assert_near(&found["readings"][0]["gain"], 1.0, 0.01);
}

#[test]
fn an_argument_of_the_wrong_kind_and_a_file_with_a_heading_are_refused() {
    let workdir = Workdir::new();
    let kernel = ".version 7.8\n.target sm_75\n.address_size 64\n.entry k(.param .u64 p, .param .f32 x) { ret; }";
    workdir.write("k.ptx", kernel);
    workdir.write("h.txt", "val\n1\n2\n3\n4.125\n");
    for command in ["run --emulate", "analyze", "predict --device t4"] {
        let line = format!("{command} k.ptx --grid 1 --block 1 --arg buf:f32:4 --arg i32:2");
        fails(&mut workdir.command(&line), 2, "`x` is a `.f32`", "");
    }
    fails(
        &mut workdir.command("run k.ptx --emulate --grid 1 --block 1 --arg buf:f32:4=@h.txt --arg f32:2"),
        2,
        "val",
        "",
    );
}

#[test]
fn a_comparison_replaces_only_a_comparison() {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("sweep --rig sim --only add.f32 --out a"));
    let page = workdir.read("a/report.html");
    for out in ["a/report.html", "a/table.csv"] {
        fails(&mut workdir.command(&format!("compare a a --out {out}")), 2, "already exists", "");
    }
    for _ in 0..2 {
        exits(0, &mut workdir.command("compare a a --out same.html"));
    }
    assert!(workdir.read("same.html").contains("Median") && workdir.read("a/report.html") == page);
}
