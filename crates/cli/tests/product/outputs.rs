//! An output replaces only what picojoule wrote, of the same kind, and unedited.

use crate::support::*;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

const LAUNCH: &str = "--grid 2 --block 32 --arg f32:2 --arg buf:f32:64 --arg buf:f32:64";

fn desk() -> Desk {
    let desk = Desk::new();
    let saxpy = fs::read_to_string(repository().join("examples/saxpy.ptx")).unwrap();
    desk.write("other.ptx", saxpy.replace("saxpy", "other"));
    desk.write("k.ptx", saxpy);
    desk
}

#[test]
fn every_output_replaces_its_own_kind_and_nothing_else() {
    let desk = desk();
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
        exits(0, &mut desk.command(&command));
        let written = desk.read(file);
        for foreign in [format!("{written} "), of_another_kind] {
            desk.write(file, &foreign);
            fails(&mut desk.command(&command), 2, file, "--force");
            assert_eq!(desk.read(file), foreign);
        }
        exits(0, &mut desk.command(&format!("{command} --force")));
        assert_eq!(desk.read(file), written);
        exits(0, &mut desk.command(&command.replace("k.ptx", "other.ptx").replace("sm_80", "sm_86")));
        assert!(desk.read(file) != written || command.starts_with("compare"), "{command}");
        of_another_kind = written;
    }
}

#[test]
fn saving_a_copy_leaves_the_original_the_users() {
    let desk = desk();
    exits(0, &mut desk.command("analyze k.ptx --save-ptx copy.ptx"));
    fails(&mut desk.command("analyze other.ptx --save-ptx k.ptx"), 2, "k.ptx", "--force");
}

#[test]
fn one_refusal_writes_none_of_the_outputs() {
    let desk = desk();
    desk.write("mine.csv", "mine");
    fails(
        &mut desk.command(&format!("roofline k.ptx {LAUNCH} --device t4 --out a.svg --out mine.csv")),
        2,
        "mine.csv",
        "",
    );
    desk.write("loops/mul_f32.ptx", "mine");
    fails(&mut desk.command("generate --arch sm_80 --only {add,mul}.f32 --out loops"), 2, "mul_f32.ptx", "");
    assert!(!desk.path("a.svg").exists() && fs::read_dir(desk.path("loops")).unwrap().count() == 1);
}

#[test]
fn links_pipes_modes_and_neighbours_stay_as_they_are() {
    let desk = desk();
    desk.write("kept/empty.svg", "");
    fs::set_permissions(desk.path("kept/empty.svg"), fs::Permissions::from_mode(0o600)).unwrap();
    desk.write("kept/empty.svg.partial", "mine");
    symlink("kept/empty.svg", desk.path("link.svg")).unwrap();
    exits(0, &mut desk.command("analyze k.ptx --graph link.svg"));
    assert!(desk.path("link.svg").is_symlink() && desk.read("kept/empty.svg").starts_with("<svg"));
    assert_eq!(desk.path("link.svg").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(desk.read("kept/empty.svg.partial"), "mine");
    assert!(exits(0, &mut desk.command("analyze k.ptx --graph /proc/self/fd/1")).starts_with("<svg"));
    fails(&mut desk.command("analyze k.ptx --graph kept --force"), 2, "is a folder", "");
}

#[test]
fn a_half_copied_run_keeps_its_table() {
    let desk = Desk::new();
    exits(0, &mut desk.command("sweep --rig sim --only add.f32 --budget 25s --out run"));
    let table = desk.read("run/table.json");
    for name in ["plateaus.csv", "nvml.csv", "meter.csv"] {
        let whole = desk.read(&format!("run/{name}"));
        desk.write(&format!("run/{name}"), &whole[..whole.len() * 3 / 4]);
        for command in ["report run", "fit run", "sweep --rig sim --resume --out run"] {
            fails(&mut desk.command(command), 2, &format!("{name} is cut short"), "Copy the run folder again");
        }
        assert_eq!(desk.read("run/table.json"), table);
        desk.write(&format!("run/{name}"), whole);
    }
    exits(0, &mut desk.command("report run"));
}

#[test]
fn the_page_of_an_agreement_is_not_replaced_by_a_tables() {
    let desk = Desk::new();
    exits(0, &mut desk.command("agree --rig sim --short --tolerance 20 --out run"));
    let page = desk.read("run/report.html");
    fails(&mut desk.command("report run"), 2, "`agree`", "Open that page");
    assert_eq!(desk.read("run/report.html"), page);
}
