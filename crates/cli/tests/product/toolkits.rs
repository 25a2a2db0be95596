//! Machines with several toolkits, or with part of one.

use crate::support::*;
use picojoule_testbed::Testbed;
use picojoule_types::{Flag, Status};
use std::path::PathBuf;
use std::process::Command;

fn cuda_13() -> PathBuf {
    repository().join(".tools/nvidia/cu13")
}

fn cuda_12() -> PathBuf {
    repository().join(".tools/cuda-12.4/nvidia/cuda_nvcc")
}

/// With the ptxas of CUDA 12.4 on `PATH`, and all of CUDA 13 in `CUDA_HOME`.
fn with_both(workdir: &Workdir, arguments: &str) -> Command {
    let mut command = workdir.command(arguments);
    command.env("PATH", format!("{}/bin:/usr/bin:/bin", cuda_12().display())).env("CUDA_HOME", cuda_13());
    command
}

#[test]
fn the_first_ptxas_that_knows_the_architecture_is_used() {
    let workdir = Workdir::new();
    for (arch, version) in [("sm_90a", "12.4.131"), ("sm_120a", "13.0.88"), ("sm_100f", "13.0.88")] {
        let audit = json(0, &mut with_both(&workdir, &format!("audit --arch {arch} --only popc.b32")));
        assert_eq!(audit["tools"]["ptxas"], version);
        assert_eq!(audit["benchmarks"][0]["status"], "passed");
    }
    let unknown = "ptxas 12.4.131 and ptxas 13.0.88 cannot assemble for sm_990";
    fails(&mut with_both(&workdir, "audit --arch sm_990 --only popc.b32"), 2, unknown, "CUDA_HOME");
}

#[test]
fn a_card_is_assembled_with_its_own_features() {
    let workdir = Workdir::new();
    workdir.write_simulated_rig(&[("sm_90", "sm_120")]);
    exits(0, &mut with_both(&workdir, "sweep --rig rig.toml --only popc.b32 --out run"));
    assert!(row(&workdir.table("run"), "popc.b32").sass.is_some());
    exits(0, &mut workdir.command("generate --arch sm_120a --only popc.b32 --out ptx"));
    assert!(workdir.read("ptx/popc_b32.ptx").contains(".target sm_120a\n"));
}

#[test]
fn a_printed_recipe_passes_as_it_is_and_a_slip_in_it_gets_its_line() {
    let workdir = Workdir::new();
    let printed = workdir.command("recipe cvt.rn.f16.f32").output().unwrap();
    let text = String::from_utf8(printed.stdout).unwrap();
    let audit = "audit --arch sm_80 --recipes mine --only my-cvt.rn.f16.f32";
    workdir.write("mine/a.toml", &text);
    exits(0, &mut workdir.command(audit));

    workdir.write("mine/a.toml", text.replace("opcode = \"cvt.rn", "opcode = \"cvt.nearest"));
    let line = text.lines().position(|line| line.starts_with("opcode")).unwrap() + 1;
    let refused = json(1, &mut workdir.command(audit));
    let reason = refused["benchmarks"][0]["reason"].as_str().unwrap();
    assert!(reason.ends_with(&format!("(mine/a.toml, line {line})")), "{reason}");
}

fn sweep_with_a_typo(workdir: &Workdir, testbed: &Testbed, tools: &[&str]) {
    workdir.write("mine/a.toml", recipe("typo", "fmaa.rn.f32", "%x0, %x1, %x3, %x0"));
    std::fs::create_dir(workdir.path("bin")).unwrap();
    for tool in tools {
        std::os::unix::fs::symlink(cuda_13().join("bin").join(tool), workdir.path("bin").join(tool)).unwrap();
    }
    let mut sweep =
        workdir.command_on(testbed, "sweep --only {cvt.rn.f16.f32,typo} --recipes mine --budget 25s --out run");
    sweep.env("PATH", format!("{}:/usr/bin:/bin", workdir.path("bin").display())).env_remove("CUDA_HOME");
    exits(0, &mut sweep);
    let table = workdir.table("run");
    let typo = row(&table, "typo");
    assert_eq!(typo.status, Status::Rejected);
    assert!(typo.reason.as_ref().unwrap().contains("'fmaa"), "{typo:?}");
}

#[test]
fn without_nvdisasm_the_driver_gets_ptx_and_the_rows_say_so() {
    let (workdir, testbed) = (Workdir::new(), testbed(None));
    sweep_with_a_typo(&workdir, &testbed, &["ptxas"]);
    let table = workdir.table("run");
    assert!(row(&table, "cvt.rn.f16.f32").flags.contains(&Flag::Unaudited));
    assert!(table.warnings.iter().any(|warning| warning.text.starts_with("nvdisasm was not found")));
    assert_eq!(testbed.world().cubins_loaded, 0);
}

#[test]
fn without_ptxas_the_drivers_own_code_is_audited_and_launched() {
    let (workdir, testbed) = (Workdir::new(), testbed(None));
    sweep_with_a_typo(&workdir, &testbed, &["nvdisasm"]);
    let table = workdir.table("run");
    let conversion = row(&table, "cvt.rn.f16.f32");
    assert!(!conversion.flags.contains(&Flag::Unaudited));
    assert!(conversion.sass.as_ref().unwrap().starts_with("F2F"), "{conversion:?}");
    assert!(testbed.world().cubins_loaded > 0);
}
