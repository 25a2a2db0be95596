//! Faults that pass, through the real worker, NVML and serial code.

use crate::support::*;
use picojoule_testbed::{Mishap, Testbed};
use picojoule_types::{Disturbance, Status};
use std::fs;

fn lines(workdir: &Workdir) -> usize {
    workdir.read("run/plateaus.csv").lines().count()
}

/// Lets the sweep reach its latencies, which come after every row, and fits what it has.
fn finish(workdir: &Workdir, testbed: &Testbed, mut child: std::process::Child) {
    let before = lines(workdir);
    wait_until(|| lines(workdir) > before + 4 && workdir.read("run/plateaus.csv").contains("\nlatency,"));
    child.kill().and_then(|()| child.wait()).unwrap();
    wait_until(|| testbed.world().processes.is_empty());
    exits(0, &mut workdir.command("fit run"));
    assert_eq!(row(&workdir.table("run"), "add.f32").status, Status::Ok);
}

fn wait_for(workdir: &Workdir, word: &str) {
    wait_until(|| workdir.read("run/plateaus.csv").contains(word));
}

#[test]
fn a_fault_and_a_hang_each_cost_a_plateau_and_a_new_worker() {
    let (workdir, testbed) = (Workdir::new(), testbed(None));
    let child = workdir.start_sweep(&testbed, "");
    for (mishap, word) in [(Mishap::FaultOnce, ",fault,"), (Mishap::HangOnce, ",hang,")] {
        let worker = testbed.world().processes[0];
        testbed.world().mishap = Some(mishap);
        wait_for(&workdir, word);
        let before = lines(&workdir);
        wait_until(|| lines(&workdir) > before);
        assert!(!testbed.world().processes.contains(&worker));
    }
    finish(&workdir, &testbed, child);
    assert_eq!([Disturbance::Fault, Disturbance::Hang].map(|cause| disturbed(&workdir.table("run"), cause)), [1, 1]);
}

#[test]
fn a_meter_comes_back_under_another_name_and_nvml_comes_back_too() {
    let (workdir, testbed) = (Workdir::new(), testbed(Some("pmd-usb")));
    let child = workdir.start_sweep(&testbed, "");
    testbed.world().meter = None;
    fs::remove_file(testbed.folder().join("meter")).unwrap();
    wait_for(&workdir, ",sensor-gap,");
    testbed.plug_meter("meter1").unwrap();
    wait_until(|| workdir.read("run/plateaus.csv").matches("\nload-step,").count() >= 4);

    let gaps = || workdir.read("run/plateaus.csv").matches(",sensor-gap,").count();
    let before = gaps();
    testbed.world().is_nvml_lost = true;
    wait_until(|| gaps() > before || workdir.read("run/nvml.csv").matches(",,,,,,,,,").count() > 60);
    testbed.world().is_nvml_lost = false;
    finish(&workdir, &testbed, child);
}

#[test]
fn another_process_is_waited_out_and_a_second_sweep_is_locked_out() {
    let (workdir, testbed) = (Workdir::new(), testbed(None));
    let child = workdir.start_sweep(&testbed, "");
    fails(&mut workdir.command_on(&testbed, "sweep --out second"), 3, "another picojoule", "Wait for it");
    fails(&mut workdir.command_on(&testbed, "sweep --out run --resume"), 3, "is writing to run", "Wait for it");
    assert!(exits(3, &mut workdir.command_on(&testbed, "doctor")).contains("another picojoule"));
    assert!(!workdir.path("second").exists() && testbed.world().processes.len() == 1);

    testbed.world().processes.push((0, 4242));
    wait_for(&workdir, ",other-process,");
    testbed.world().processes.retain(|(_, pid)| *pid != 4242);
    finish(&workdir, &testbed, child);
    assert!(workdir.table("run").warnings.iter().any(|warning| warning.contains("another process")));

    testbed.world().driver_version = "590.10".into();
    fails(&mut workdir.command_on(&testbed, "sweep --out run --resume"), 2, "the driver \"580.00", "began with");
}
