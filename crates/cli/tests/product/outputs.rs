//! An output replaces only what picojoule wrote, of the same kind, and unedited.

use crate::support::*;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

const LAUNCH: &str = "--grid 2 --block 32 --arg f32:2 --arg buf:f32:64 --arg buf:f32:64";

fn workdir() -> Workdir {
    let workdir = Workdir::new();
    let saxpy = fs::read_to_string(repository().join("examples/saxpy.ptx")).unwrap();
    workdir.write("other.ptx", saxpy.replace("saxpy", "other"));
    workdir.write("k.ptx", saxpy);
    workdir
}

#[test]
fn every_output_replaces_its_own_kind_and_nothing_else() {
    let workdir = workdir();
    let outputs = [
        ("analyze k.ptx --graph a.svg".to_owned(), "a.svg"),
        ("analyze k.ptx --save-ptx b.ptx".into(), "b.ptx"),
        ("instrument k.ptx --out c.ptx".into(), "c.ptx"),
        (format!("run k.ptx {LAUNCH} --emulate --count --profile d.json"), "d.json"),
        (format!("predict k.ptx {LAUNCH} --device t4 --html e.html"), "e.html"),
        (format!("roofline k.ptx {LAUNCH} --device t4 --out f.csv"), "f.csv"),
        ("compare a100 a100 --out g".into(), "g/report.html"),
        ("generate --arch sm_80 --only add.f32 --out h".into(), "h/add_f32.ptx"),
        ("generate --arch sm_80 --only add.f32 --out i".into(), "i/manifest.json"),
    ];
    let mut of_another_kind = "a user's notes".to_owned();
    for (command, file) in outputs {
        exits(0, &mut workdir.command(&command));
        let written = workdir.read(file);
        for foreign in [format!("{written} "), of_another_kind] {
            workdir.write(file, &foreign);
            fails(&mut workdir.command(&command), 2, file, "--force");
            assert_eq!(workdir.read(file), foreign);
        }
        exits(0, &mut workdir.command(&format!("{command} --force")));
        assert_eq!(workdir.read(file), written);
        exits(0, &mut workdir.command(&command.replace("k.ptx", "other.ptx").replace("sm_80", "sm_86")));
        assert!(workdir.read(file) != written || command.starts_with("compare"), "{command}");
        of_another_kind = written;
    }
}

#[test]
fn saving_a_copy_leaves_the_original_the_users() {
    let workdir = workdir();
    exits(0, &mut workdir.command("analyze k.ptx --save-ptx copy.ptx"));
    fails(&mut workdir.command("analyze other.ptx --save-ptx k.ptx"), 2, "k.ptx", "--force");
}

#[test]
fn one_refusal_writes_none_of_the_outputs() {
    let workdir = workdir();
    workdir.write("mine.csv", "mine");
    fails(
        &mut workdir.command(&format!("roofline k.ptx {LAUNCH} --device t4 --out a.svg --out mine.csv")),
        2,
        "mine.csv",
        "",
    );
    workdir.write("loops/mul_f32.ptx", "mine");
    fails(&mut workdir.command("generate --arch sm_80 --only {add,mul}.f32 --out loops"), 2, "mul_f32.ptx", "");
    assert!(!workdir.path("a.svg").exists() && fs::read_dir(workdir.path("loops")).unwrap().count() == 1);
}

#[test]
fn links_pipes_modes_and_neighbours_stay_as_they_are() {
    let workdir = workdir();
    workdir.write("kept/empty.svg", "");
    fs::set_permissions(workdir.path("kept/empty.svg"), fs::Permissions::from_mode(0o600)).unwrap();
    workdir.write("kept/empty.svg.partial", "mine");
    symlink("kept/empty.svg", workdir.path("link.svg")).unwrap();
    exits(0, &mut workdir.command("analyze k.ptx --graph link.svg"));
    assert!(workdir.path("link.svg").is_symlink() && workdir.read("kept/empty.svg").starts_with("<svg"));
    assert_eq!(workdir.path("link.svg").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(workdir.read("kept/empty.svg.partial"), "mine");
    assert!(exits(0, &mut workdir.command("analyze k.ptx --graph /proc/self/fd/1")).starts_with("<svg"));
    fails(&mut workdir.command("analyze k.ptx --graph kept --force"), 2, "is a folder", "");
}

#[test]
fn a_half_copied_run_keeps_its_table() {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("sweep --rig sim --only add.f32 --budget 25s --out run"));
    let table = workdir.read("run/table.json");
    for name in ["plateaus.csv", "nvml.csv", "meter.csv"] {
        let whole = workdir.read(&format!("run/{name}"));
        workdir.write(&format!("run/{name}"), &whole[..whole.len() * 3 / 4]);
        for command in ["report run", "fit run", "sweep --rig sim --resume --out run"] {
            fails(&mut workdir.command(command), 2, &format!("{name} is cut short"), "Copy the run folder again");
        }
        assert_eq!(workdir.read("run/table.json"), table);
        workdir.write(&format!("run/{name}"), whole);
    }
    exits(0, &mut workdir.command("report run"));
}

#[test]
fn the_page_of_an_agreement_is_not_replaced_by_a_tables() {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("agree --rig sim --short --tolerance 20 --out run"));
    let page = workdir.read("run/report.html");
    fails(&mut workdir.command("report run"), 2, "`agree`", "Open that page");
    assert_eq!(workdir.read("run/report.html"), page);
}
