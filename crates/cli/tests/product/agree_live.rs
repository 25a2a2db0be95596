//! `agree` on a rig, and the calibration that it leaves.

use crate::support::*;
use picojoule_types::Sensor;
use serde_json::Value;

const CABLES: &str = "[[meter]]\nkind = 'powersensor3'\nport = 'a'\npoint = 'cables'\nrails = ['pcie1', 'pcie2']\n";
const SLOT: &str = "[[meter]]\nkind = 'pmd2'\nport = 'b'\npoint = 'slot'\nrails = ['atx12v']\n";
const WALL: &str = "[[meter]]\nkind = 'watts-up'\nport = 'c'\npoint = 'wall'\n";

fn agree(status: i32, changes: &[(&str, &str)], arguments: &str) -> (Workdir, Value) {
    let workdir = Workdir::new();
    workdir.write_simulated_rig(changes);
    let report = json(status, &mut workdir.command(format!("agree --rig rig.toml --out out {arguments}").trim()));
    (workdir, report)
}

fn instant(report: &Value) -> &Value {
    named(&report["readings"], "power.draw.instant")
}

#[test]
fn hidden_sensors_are_recovered_within_their_intervals() {
    for (seed, gain, offset_w, period_ms, window_ms) in
        [(1, 0.95, -3.0, 100.0, 25.0), (2, 1.04, -22.0, 104.0, 100.0), (3, 0.91, 6.0, 63.0, 50.0)]
    {
        let sensor = format!(
            "update_s = {}\nwindow_s = {}\ngain = {gain}\noffset_w = {offset_w:.1}",
            period_ms / 1e3,
            window_ms / 1e3
        );
        let changes = [("update_s = 0.1\nwindow_s = 0.025\ngain = 0.95\noffset_w = -3.0", sensor.as_str())];
        let (_, report) = agree(i32::from(gain < 0.94), &changes, &format!("--seed {seed}"));
        assert_near(&named(&report["readings"], "energy.counter")["gain"], gain, 0.025);
        for reading in &report["readings"].as_array().unwrap()[..3] {
            assert_near(&reading["gain"], gain, 0.003);
            assert_near(&reading["offset_w"], offset_w, 0.7);
        }
        assert_near(&instant(&report)["update_period_ms"], period_ms, 0.5);
        for (quantity, truth) in [("window_ms", window_ms), ("lag_ms", 0.0)] {
            let interval = &instant(&report)["intervals"][quantity];
            assert!(
                interval[0].as_f64().unwrap() <= truth && truth <= interval[1].as_f64().unwrap(),
                "{quantity} {interval}"
            );
        }
        assert_near(&named(&report["readings"], "power.draw.average")["window_ms"], 1000.0, 30.0);
    }
}

#[test]
fn a_worse_meter_passes_fewer_cards_and_the_offset_is_ignored() {
    let offset = ("offset_w = -3.0", "offset_w = -25.0");
    let worse = ("uncertainty_percent = 1.0", "uncertainty_percent = 3.0");
    assert_eq!(agree(0, &[offset], "--tolerance 6.5%").1["verdict"], "agree");
    assert_eq!(agree(0, &[worse], "--tolerance 6.5%").1["verdict"], "undetermined");
    assert_eq!(agree(1, &[], "--tolerance 3.5%").1["verdict"], "disagree");
}

#[test]
fn nvml_alone_gives_its_timing_and_says_why_there_is_no_gain() {
    let (workdir, report) = agree(0, &[(METER, "")], "");
    assert!(instant(&report)["gain"].is_null() && instant(&report)["unknown"]["gain"] == "there is no meter");
    assert_near(&instant(&report)["update_period_ms"], 100.0, 0.5);
    assert_near(&named(&report["readings"], "power.draw.average")["rise_ms"], 1100.0, 120.0);
    assert_near(&named(&report["readings"], "energy.counter")["over_integrated_power"], 1.0, 0.01);
    assert!(report["verdict"] == "undetermined" && !workdir.path("out/calibration.json").exists());
}

#[test]
fn cables_and_slot_add_up_and_the_wall_stays_apart() {
    let (_, report) = agree(0, &[(METER, &[CABLES, SLOT, WALL].concat())], "--tolerance 6%");
    assert_near(&instant(&report)["gain"], 0.95, 0.005);
    let mean_w = |name| named(&report["sources"], name)["mean_w"].as_f64().unwrap();
    assert!((mean_w("watts-up") * 0.9 - 110.0 - mean_w("powersensor3") - mean_w("pmd2")).abs() < 3.0, "{report:#}");
}

#[test]
fn a_partial_view_calibrates_only_under_a_stated_assumption() {
    for (meter, missed, assumption) in
        [(CABLES, "misses the slot", "slot_share = 0.12\n"), (WALL, "whole machine", "supply_efficiency = 0.9\n")]
    {
        let (workdir, report) = agree(0, &[(METER, meter)], "");
        assert!(report["summary"].as_str().unwrap().contains(missed) && !workdir.path("out/calibration.json").exists());
        let (workdir, report) = agree(0, &[(METER, &[meter, assumption].concat())], "--tolerance 7%");
        assert_near(&instant(&report)["gain"], 0.95, 0.01);
        assert!(instant(&report)["offset_w"].is_null() && workdir.read("out/calibration.json").contains("assumed"));
    }
}

#[test]
fn a_forgotten_cable_is_named_and_leaves_no_calibration() {
    let workdir = Workdir::new();
    workdir.write_simulated_rig(&[("\"pcie2\", ", "")]);
    fails(&mut workdir.command("agree --rig rig.toml --short --out out"), 3, "the rail pcie2", "`rails`");
    assert!(!workdir.path("out/calibration.json").exists());
}

#[test]
fn a_calibration_corrects_its_own_card_and_no_other() {
    let (workdir, _) = agree(0, &[], "");
    workdir.write_simulated_rig(&[(METER, "")]);
    let ratio = |run: &str| {
        let (table, truth) = (workdir.table(run), workdir.truth(run));
        assert_eq!(table.sensor, Sensor::NvmlInstant);
        median(table.rows.iter().filter_map(|row| Some(row.energy_pj? / truth[&row.id])).collect())
    };
    exits(0, &mut workdir.command("sweep --rig rig.toml --only {add,mul}.*f32 --out plain"));
    exits(
        0,
        &mut workdir
            .command("sweep --rig rig.toml --only {add,mul}.*f32 --out corrected --calibration out/calibration.json"),
    );
    // So few rows have a median that scatters by about 1 %. Only the same run, fitted again, shows the gain more closely.
    let plain = ratio("plain");
    assert!((plain - 0.95).abs() < 0.02 && (ratio("corrected") - 1.0).abs() < 0.02);
    assert!(workdir.table("corrected").sensor_uncertainty_percent.unwrap() < 1.5);
    exits(0, &mut workdir.command("fit plain --calibration out"));
    exits(0, &mut workdir.command("report plain"));
    assert!((plain / ratio("plain") - 0.95).abs() < 0.005);

    fails(
        &mut workdir.command("sweep --rig rig.toml --seed 2 --out other --calibration out"),
        2,
        "and this card is",
        "agree",
    );
    assert!(!workdir.path("other").exists());
    fails(&mut workdir.command("fit plain --calibration out/agreement.json"), 2, "no calibration file", "agree");
}

#[test]
fn a_calibration_of_format_version_one_still_opens() {
    let (workdir, file) = (Workdir::new(), repository().join("crates/cli/tests/format-1/calibration.json"));
    workdir.write_simulated_rig(&[(METER, "")]);
    let table = json(0, workdir.command("sweep --rig rig.toml --only add.f32 --calibration").arg(file));
    assert_near(&table["calibration_gain"], 0.95, 0.003);
}

#[test]
fn the_page_is_one_file_that_keeps_names_as_text() {
    let page =
        agree(0, &[("name = \"simulated\"", "name = '<script>x</script>'")], "--short").0.read("out/report.html");
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(
        page.contains("&lt;script&gt;")
            && !page.contains("<script")
            && !page.contains("src=")
            && page.contains("Simulated.")
    );
}

#[test]
fn it_runs_through_the_stand_ins() {
    let (workdir, testbed) = (Workdir::new(), testbed(Some("benchlab")));
    let report = json(0, &mut workdir.command_on(&testbed, "agree --short --tolerance 10%"));
    assert_near(&instant(&report)["gain"], 0.95, 0.02);
}
