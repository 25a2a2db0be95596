//! The shipped binary through cudarc, nvml-wrapper and serialport, in real time.

use crate::support::*;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use picojoule_testbed::{Mishap, Options, Testbed};
use picojoule_types::{Flag, Origin, Sensor, Status};

/// Sweeps, and compares each measured row with the hidden cost that the same seed gives on the virtual clock.
fn sweep_and_compare(workdir: &Workdir, testbed: &Testbed, arguments: &str) {
    exits(0, &mut workdir.command_on(testbed, &format!("sweep --budget 40s --out run {arguments}")));
    exits(0, &mut workdir.command(&format!("sweep --rig sim --out virtual {}", arguments.replace(" --jit", ""))));
    let (table, truth) = (workdir.table("run"), workdir.truth("virtual"));
    assert_eq!(table.origin, Origin::Simulated);
    for (id, true_pj) in truth {
        let energy = row(&table, &id).energy().unwrap();
        println!("{id}: {:.2} ± {:.2} pJ against {true_pj:.2} pJ", energy.value, energy.half_width());
        // In real time no seed fixes the noise, so a row is held to twice its own interval, which must be narrow.
        let allowed_pj = (2.0 * energy.half_width()).clamp(0.06 * true_pj, 0.15 * true_pj);
        assert!((energy.value - true_pj).abs() < allowed_pj, "{id}: {energy:?} against {true_pj}");
    }
}

fn assert_nothing_is_lost(workdir: &Workdir, testbed: &Testbed) {
    wait_until(|| testbed.world().processes.is_empty());
    let fitted = workdir.command("fit run").output().unwrap();
    let table = workdir.table("run");
    assert!(table.board.plateaus_recorded >= 5);
    // The sweep may have stopped before any row had a cost.
    assert_eq!(fitted.status.success(), table.rows.iter().any(|row| row.energy().is_some()));
}

#[test]
fn audited_cubins_are_swept_with_a_streaming_pmd_usb() {
    let (workdir, testbed) = (Workdir::new(), testbed(Some("pmd-usb")));
    sweep_and_compare(&workdir, &testbed, "--only {fma.rn.f32,ld.global.b32-dram,st.shared.b32}");
    let table = workdir.table("run");
    assert!(table.sensor == Sensor::Meter && row(&table, "fma.rn.f32").sass.as_deref() == Some("FFMA"));
    let world = testbed.world();
    assert!(world.cubins_loaded > 0 && world.meter.as_ref().unwrap().emulator.is_at_rest());
}

#[test]
fn the_jit_is_swept_with_a_pmd2_and_its_log_explains_a_refused_row() {
    let (workdir, testbed) = (Workdir::new(), testbed(Some("pmd2")));
    workdir.write("mine/a.toml", recipe("typo", "fmaa.rn.f32", "%x0, %x1, %x3, %x0"));
    sweep_and_compare(&workdir, &testbed, "--only {add.f64,typo} --recipes mine --jit");
    let table = workdir.table("run");
    assert_eq!(row(&table, "add.f64").sass.as_deref(), Some("DADD"));
    assert!(workdir.read("run/run.json").contains("\"driver\": \"13.0 ("));
    let typo = row(&table, "typo");
    assert!(typo.status == Status::Rejected && typo.reason.as_ref().unwrap().contains("'fmaa"), "{typo:?}");
}

#[test]
fn textures_are_made_through_the_driver_and_their_first_launches_are_compared() {
    let (workdir, testbed) = (Workdir::new(), testbed(None));
    testbed.world().mishap = Some(Mishap::Miscompute("tex_2d_v4_f32_f32"));
    exits(0, &mut workdir.command_on(&testbed, "sweep --only tex.* --budget 40s --out run"));
    let table = workdir.table("run");
    for (id, differs) in [("tex.1d.v4.u32.s32", false), ("tex.2d.v4.f32.f32", true)] {
        let found = row(&table, id);
        assert!(found.energy_pj.is_some(), "{found:?}");
        assert_eq!(found.flags.contains(&Flag::ResultsDiffer), differs, "{found:?}");
    }
}

#[test]
fn a_row_that_hangs_is_named_and_the_sweep_still_ends_within_its_time() {
    let workdir = Workdir::new();
    let testbed = Testbed::start(&Options::new(None).unwrap().hanging("sad_u32")).unwrap();
    exits(0, &mut workdir.command_on(&testbed, "sweep --only sad.u32 --within 60s --out run"));
    let table = workdir.table("run");
    assert!(row(&table, "sad.u32").reason.as_ref().unwrap().contains("did not finish"));
    assert!(table.warnings.iter().any(|warning| warning.text == "Hung on the card, and not measured: `sad.u32`."));
    assert!(row(&table, "mad.lo.s32").status == Status::Ok && !workdir.read("run/plateaus.csv").contains("sad.u32"));
    // Its two tries of 5 s came out of the budget.
    let info: serde_json::Value = serde_json::from_str(&workdir.read("run/run.json")).unwrap();
    assert!(info["order"]["budget_s"].as_f64().unwrap() < 46.0);
}

#[test]
fn nvml_follows_the_chosen_gpu_and_a_meter_on_another_is_caught() {
    let workdir = Workdir::new();
    let testbed = Testbed::start(&Options { gpus: 2, ..Options::new(Some("pmd-usb")).unwrap() }).unwrap();
    let uuid = testbed.world().gpus[1].device().uuid;
    let mut sweep = workdir.command_on(&testbed, &format!("sweep --only add.f32 --gpu {uuid}"));
    fails(&mut sweep, 3, "the meter does not see this card: a load moved NVML by +1", "`rails`");
}

#[test]
fn ctrl_c_finishes_the_plateau_and_puts_the_meter_back() {
    let (workdir, testbed) = (Workdir::new(), testbed(Some("pmd-usb")));
    let child = workdir.start_sweep(&testbed, "--patience 2s");
    killpg(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    assert_failed(&child.wait_with_output().unwrap(), 130, "interrupted", "picojoule fit");
    assert!(testbed.world().meter.as_ref().unwrap().emulator.is_at_rest());
    assert_nothing_is_lost(&workdir, &testbed);
}

#[test]
fn a_worker_stuck_in_the_driver_dies_with_its_parent() {
    let (workdir, testbed) = (Workdir::new(), testbed(None));
    let mut child = workdir.start_sweep(&testbed, "--patience 2s");
    testbed.world().mishap = Some(Mishap::Hang);
    // Long enough for the plateau under way to end, and the next to hang.
    std::thread::sleep(std::time::Duration::from_secs(4));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGKILL).unwrap();
    child.wait().unwrap();
    assert_nothing_is_lost(&workdir, &testbed);
}

fn sweep_until(break_it: fn(&mut picojoule_testbed::World), cause: &str, remedy: &str) {
    let (workdir, testbed) = (Workdir::new(), testbed(Some("pmd-usb")));
    let child = workdir.start_sweep(&testbed, "--patience 6s");
    break_it(&mut testbed.world());
    assert_failed(&child.wait_with_output().unwrap(), 3, cause, remedy);
    assert_nothing_is_lost(&workdir, &testbed);
}

#[test]
fn a_gpu_on_which_everything_faults_stops_the_sweep() {
    sweep_until(|world| world.mishap = Some(Mishap::Fault), "illegal memory access", "Xid");
}

#[test]
fn a_meter_that_stays_unplugged_stops_the_sweep() {
    sweep_until(|world| world.meter = None, "meter pmd-usb:", "USB cable");
}

#[test]
fn a_meter_that_falls_silent_stops_the_sweep() {
    sweep_until(|world| world.meter.as_mut().unwrap().is_mute = true, "stopped sending", "USB cable");
}

#[test]
fn nvml_that_is_lost_stops_the_sweep() {
    sweep_until(|world| world.is_nvml_lost = true, "NVML", "nvidia-smi");
}

#[test]
fn doctor_finds_other_processes_but_not_its_own_worker() {
    let (workdir, testbed) = (Workdir::new(), testbed(Some("pmd-usb")));
    let warnings = || {
        let report = json(0, &mut workdir.command_on(&testbed, "doctor"));
        let checks = report["checks"].as_array().unwrap().clone();
        assert_eq!(checks.len(), 13, "{report:#}");
        checks.into_iter().filter(|check| check["status"] != "ok").collect::<Vec<_>>()
    };
    assert!(warnings().is_empty());
    wait_until(|| testbed.world().processes.is_empty());
    testbed.world().processes.push((0, 4242));
    let found = warnings();
    assert!(
        found.len() == 1 && found[0]["detail"].as_str().unwrap().contains("[4242]") && found[0]["remedy"].is_string()
    );
    testbed.world().is_partitioned = true;
    assert!(warnings()[0]["detail"].as_str().unwrap().contains("MIG"));
}
