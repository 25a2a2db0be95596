use super::refusal;
use crate::Destination;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use tempfile::{TempDir, tempdir};

const PAGE: &str = "a page";

fn at(folder: &TempDir, name: &str) -> Destination {
    Destination { path: folder.path().join(name), force: false }
}

fn forced(out: &Destination) -> Destination {
    Destination { force: true, ..out.clone() }
}

fn text(out: &Destination) -> String {
    fs::read_to_string(&out.path).unwrap()
}

#[test]
fn an_output_replaces_its_own_kind_alone() {
    let folder = tempdir().unwrap();
    let out = at(&folder, "out");
    out.write(PAGE, "first").unwrap();
    out.write(PAGE, "second").unwrap();
    assert_eq!(refusal(out.write("a graph", "third")), "not-ours");
    assert_eq!(text(&out), "second");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn an_edited_or_a_copied_output_is_the_users_until_it_is_forced() {
    let folder = tempdir().unwrap();
    let edited = at(&folder, "edited");
    let copy = at(&folder, "copy");
    edited.write(PAGE, "ours").unwrap();
    fs::copy(&edited.path, &copy.path).unwrap();
    fs::write(&edited.path, "ours, with a note").unwrap();
    for (out, users) in [(edited, "ours, with a note"), (copy, "ours")] {
        assert_eq!(refusal(out.write(PAGE, "new")), "not-ours");
        assert_eq!(text(&out), users);
        forced(&out).write(PAGE, "new").unwrap();
        assert_eq!(text(&out), "new");
    }
}

#[test]
fn an_empty_file_is_filled_and_keeps_its_permissions() {
    let folder = tempdir().unwrap();
    let out = at(&folder, "out");
    fs::write(&out.path, "").unwrap();
    fs::set_permissions(&out.path, Permissions::from_mode(0o600)).unwrap();
    out.write(PAGE, "new").unwrap();
    assert_eq!(text(&out), "new");
    assert_eq!(out.path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_link_stays_a_link() {
    let folder = tempdir().unwrap();
    let file = at(&folder, "file");
    let link = at(&folder, "link");
    file.write(PAGE, "first").unwrap();
    symlink(&file.path, &link.path).unwrap();
    link.write(PAGE, "second").unwrap();
    assert!(link.path.is_symlink());
    assert_eq!(text(&file), "second");
}

#[test]
fn not_even_force_replaces_a_folder_or_an_input() {
    let folder = tempdir().unwrap();
    assert_eq!(refusal(forced(&at(&folder, "")).write(PAGE, "new")), "is-folder");

    let input = folder.path().join("input");
    let link = forced(&at(&folder, "link"));
    fs::write(&input, "data").unwrap();
    link.check_apart_from([&input]).unwrap();
    symlink(&input, &link.path).unwrap();
    assert_eq!(refusal(link.check_apart_from([&input])), "output-is-input");
}
