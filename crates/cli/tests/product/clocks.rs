//! `--lock-clocks`, and what is left of it after each way out.

use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use picojoule_testbed::Testbed;
use std::process::Child;

fn locked(testbed: &Testbed) -> Option<u32> {
    testbed.world().gpus[0].locked_clock_mhz
}

#[test]
fn a_sweep_over_clocks_finds_each_clocks_costs_and_can_be_resumed() {
    let workdir = Workdir::new();
    let command = "sweep --rig sim --only fma.rn.f32 --lock-clocks 1200,1980 --budget 3m --out run";
    exits(0, &mut workdir.command(command));
    let [slow, fast] = ["run/1200MHz", "run/1980MHz"].map(|run| {
        assert!(workdir.ratios(run).iter().all(|ratio| (ratio - 1.0).abs() < 0.04), "{:?}", workdir.ratios(run));
        workdir.table(run)
    });
    assert!(slow.clock_mhz == Some(1200.0) && slow.warnings.is_empty() && slow.time.unwrap().device_s <= 90.0);
    // The square of the simulated card's voltage there.
    let ratio = row(&slow, "mad.lo.s32").energy_pj.unwrap() / row(&fast, "mad.lo.s32").energy_pj.unwrap();
    assert!((ratio - 0.525).abs() < 0.02, "{ratio}");
    assert_eq!(workdir.read("run/clocks.csv").lines().count(), 1 + 2 * slow.rows.len());
    exits(0, &mut workdir.command(&format!("{command} --resume")));
    fails(&mut workdir.command("merge run/1200MHz run/1980MHz --out both"), 2, "the clock 1980 MHz", "one clock");
    fails(
        &mut workdir.command("sweep --rig sim --lock-clocks 1200,9000 --out other"),
        2,
        "9000 MHz",
        "SUPPORTED_CLOCKS",
    );
    assert!(!workdir.path("other").exists());
}

#[test]
fn the_lock_is_undone_after_an_error_and_one_or_two_interrupts() {
    let testbed = testbed(None);
    let no_such_file = "sweep --only add.f32 --lock-clocks --calibration absent.json";
    fails(&mut Workdir::new().command_on(&testbed, no_such_file), 2, "absent.json", "");
    assert_eq!(locked(&testbed), None);
    for signals in [&[Signal::SIGINT][..], &[Signal::SIGINT, Signal::SIGTERM]] {
        let workdir = Workdir::new();
        let child = workdir.start_sweep(&testbed, "--lock-clocks 1500");
        assert_eq!(locked(&testbed), Some(1500));
        signals.iter().for_each(|&signal| kill(Pid::from_raw(child.id() as i32), signal).unwrap());
        assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
        assert_eq!(locked(&testbed), None);
        wait_until(|| testbed.world().processes.is_empty());
    }
    assert!(!exits(0, &mut Workdir::new().command_on(&testbed, "doctor")).contains("locked to"));
}

#[test]
fn doctor_reports_a_killed_runs_lock_and_only_fix_undoes_it() {
    let (workdir, testbed) = (Workdir::new(), testbed(None));
    testbed.world().may_lock_clocks = false;
    fails(&mut workdir.command_on(&testbed, "sweep --lock-clocks"), 3, "no right to change", "root");
    testbed.world().may_lock_clocks = true;
    // Somebody else's lock is none of ours.
    testbed.world().gpus[0].locked_clock_mhz = Some(900);
    exits(0, &mut workdir.command_on(&testbed, "doctor --fix"));
    assert_eq!(locked(&testbed), Some(900));
    testbed.world().gpus[0].locked_clock_mhz = None;

    wait_until(|| testbed.world().processes.is_empty());
    let mut child = workdir.start_sweep(&testbed, "--lock-clocks 1500");
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(exits(0, &mut workdir.command_on(&testbed, "doctor")).contains("left the clock locked to 1500 MHz"));
    fails(&mut workdir.command_on(&testbed, "sweep --out run --resume"), 2, "needs --lock-clocks 1500", "flags");
    assert_eq!(locked(&testbed), Some(1500));
    assert!(exits(0, &mut workdir.command_on(&testbed, "doctor --fix")).contains("now undone"));
    assert_eq!(locked(&testbed), None);
}

fn interrupt(child: Child) {
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
}

#[test]
fn a_lock_that_was_there_is_put_back_also_after_a_kill() {
    let testbed = testbed(None);
    testbed.world().gpus[0].locked_clock_mhz = Some(600);
    let workdir = Workdir::new();
    let child = workdir.start_sweep(&testbed, "--lock-clocks 1500");
    assert_eq!(locked(&testbed), Some(1500));
    interrupt(child);
    assert_eq!(locked(&testbed), Some(600));

    wait_until(|| testbed.world().processes.is_empty());
    let workdir = Workdir::new();
    let mut child = workdir.start_sweep(&testbed, "--lock-clocks 1500");
    child.kill().and_then(|()| child.wait()).unwrap();
    exits(0, &mut workdir.command_on(&testbed, "doctor --fix"));
    assert_eq!(locked(&testbed), Some(600));
}

#[test]
fn a_clock_that_may_be_locked_or_not_is_left_alone() {
    let testbed = testbed(None);
    testbed.world().gpus[0].locked_clock_mhz = Some(1980);
    let workdir = Workdir::new();
    let sweep = "sweep --only add.f32 --lock-clocks 1500";
    fails(&mut workdir.command_on(&testbed, sweep), 3, "1980 MHz at rest, 1980 MHz under load", "nvidia-smi -rgc");
    assert_eq!(locked(&testbed), Some(1980));
}

#[test]
fn without_a_default_clock_a_bare_lock_takes_the_one_held_under_load() {
    let workdir = Workdir::new();
    workdir.write_simulated_rig(&[("has_instant = true", "hides_default_clock = true\nhas_instant = true")]);
    exits(0, &mut workdir.command("sweep --rig rig.toml --only add.f32 --lock-clocks --out run"));
    // Its highest is 2055 MHz.
    assert_eq!(workdir.table("run").locked_clock_mhz, Some(1980));
}
