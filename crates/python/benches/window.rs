//! `cargo bench --bench window`: what opening and closing a window costs, on the stand-ins.
//!
//! Zeus is timed beside it if `PYTHON` names an interpreter that has it.

#[path = "../tests/package/mod.rs"]
mod package;

use picojoule_testbed::{Options, Testbed};
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let site = package::stage()?;
    for options in [Options::new(None)?, Options::new(None)?.as_a_box()?] {
        let testbed = Testbed::start(&options)?;
        let status = testbed.attach(package::python(site.path()).arg("benches/window.py")).status()?;
        if !status.success() {
            return Err(format!("window.py ended with {status}").into());
        }
    }
    Ok(())
}
