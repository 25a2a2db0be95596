//! Faults that pass, through the real worker, NVML and serial code.

use crate::support::*;
use picojoule_testbed::{Mishap, Testbed};
use picojoule_types::{Disturbance, Status};
use std::fs;

fn lines(desk: &Desk) -> usize {
    desk.read("run/plateaus.csv").lines().count()
}

/// Lets the sweep reach its latencies, which come after every row, and fits what it has.
fn finish(desk: &Desk, testbed: &Testbed, mut child: std::process::Child) {
    let before = lines(desk);
    wait_until(|| lines(desk) > before + 4 && desk.read("run/plateaus.csv").contains("\nlatency,"));
    child.kill().and_then(|()| child.wait()).unwrap();
    wait_until(|| testbed.world().processes.is_empty());
    exits(0, &mut desk.command("fit run"));
    assert_eq!(row(&desk.table("run"), "add.f32").status, Status::Ok);
}

fn wait_for(desk: &Desk, word: &str) {
    wait_until(|| desk.read("run/plateaus.csv").contains(word));
}

#[test]
fn a_fault_and_a_hang_each_cost_a_plateau_and_a_new_worker() {
    let (desk, testbed) = (Desk::new(), testbed(None));
    let child = desk.start_sweep(&testbed, "");
    for (mishap, word) in [(Mishap::FaultOnce, ",fault,"), (Mishap::HangOnce, ",hang,")] {
        let worker = testbed.world().processes[0];
        testbed.world().mishap = Some(mishap);
        wait_for(&desk, word);
        let before = lines(&desk);
        wait_until(|| lines(&desk) > before);
        assert!(!testbed.world().processes.contains(&worker));
    }
    finish(&desk, &testbed, child);
    assert_eq!([Disturbance::Fault, Disturbance::Hang].map(|cause| disturbed(&desk.table("run"), cause)), [1, 1]);
}

#[test]
fn a_meter_comes_back_under_another_name_and_nvml_comes_back_too() {
    let (desk, testbed) = (Desk::new(), testbed(Some("pmd-usb")));
    let child = desk.start_sweep(&testbed, "");
    testbed.world().meter = None;
    fs::remove_file(testbed.folder().join("meter")).unwrap();
    wait_for(&desk, ",sensor-gap,");
    testbed.plug_meter("meter1").unwrap();
    wait_until(|| desk.read("run/plateaus.csv").matches("\nload-step,").count() >= 4);

    let gaps = || desk.read("run/plateaus.csv").matches(",sensor-gap,").count();
    let before = gaps();
    testbed.world().is_nvml_lost = true;
    wait_until(|| gaps() > before || desk.read("run/nvml.csv").matches(",,,,,,,,,").count() > 60);
    testbed.world().is_nvml_lost = false;
    finish(&desk, &testbed, child);
}

#[test]
fn another_process_is_waited_out_and_a_second_sweep_is_locked_out() {
    let (desk, testbed) = (Desk::new(), testbed(None));
    let child = desk.start_sweep(&testbed, "");
    fails(&mut desk.command_on(&testbed, "sweep --out second"), 3, "another picojoule", "Wait for it");
    fails(&mut desk.command_on(&testbed, "sweep --out run --resume"), 3, "is writing to run", "Wait for it");
    assert!(exits(3, &mut desk.command_on(&testbed, "doctor")).contains("another picojoule"));
    assert!(!desk.path("second").exists() && testbed.world().processes.len() == 1);

    testbed.world().processes.push((0, 4242));
    wait_for(&desk, ",other-process,");
    testbed.world().processes.retain(|(_, pid)| *pid != 4242);
    finish(&desk, &testbed, child);
    assert!(desk.table("run").warnings.iter().any(|warning| warning.contains("another process")));

    testbed.world().driver_version = "590.10".into();
    fails(&mut desk.command_on(&testbed, "sweep --out run --resume"), 2, "the driver \"580.00", "began with");
}
