//! Runs the Python tests on the extension that Cargo has just built, with the stand-in libraries as their GPUs.

#![allow(clippy::unwrap_used)]

mod package;

use picojoule_testbed::{Options, Testbed};

/// Each call has a box to itself, so that they can wait side by side.
fn pytest(arguments: &[&str]) {
    let testbed = Testbed::start(&Options { gpus: 2, ..Options::new(Some("pmd2")).unwrap() }).unwrap();
    let site = package::stage().unwrap();
    let mut pytest = package::python(site.path());
    pytest.args(["-m", "pytest", "-q", "-ra", "-p", "no:cacheprovider"]).args(arguments);
    let output = testbed.attach(pytest.env("TESTBED_RIG", testbed.folder().join("rig.toml"))).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("{said}");
    assert!(output.status.success(), "pytest failed, or is missing; scripts/test installs it");
}

#[test]
fn windows() {
    pytest(&["tests/test_windows.py"]);
}

#[test]
fn pytorch() {
    pytest(&["tests/test_pytorch.py"]);
}

#[test]
fn the_rest() {
    pytest(&["tests", "--ignore=tests/test_windows.py", "--ignore=tests/test_pytorch.py"]);
}
