//! `testbed none|KIND COMMAND...` runs a command on the testbed. `{rig}` stands for its rig file.
//! The variables `HANG` and `MISCOMPUTE` may each name a kernel that does so. With `BOX` set, it has eight cards.

use picojoule_testbed::{Mishap, Options, Testbed};
use std::{io, process::Command, process::ExitCode};

fn main() -> io::Result<ExitCode> {
    let usage = || io::Error::other("usage: testbed none|KIND COMMAND...");
    let mut arguments = std::env::args().skip(1);
    let meter_kind = arguments.next().ok_or_else(usage)?;
    let mut options = Options::new(if meter_kind == "none" { None } else { Some(&meter_kind) })?;
    if std::env::var_os("BOX").is_some() {
        options = options.as_a_box()?;
    }
    if let Ok(kernel) = std::env::var("HANG") {
        options = options.hanging(&kernel);
    }
    let testbed = Testbed::start(&options)?;
    testbed.world().mishap = std::env::var("MISCOMPUTE").ok().map(|kernel| Mishap::Miscompute(kernel.leak()));
    let rig = testbed.folder().join("rig.toml").display().to_string();
    let mut command = Command::new(arguments.next().ok_or_else(usage)?);
    command.args(arguments.map(|argument| argument.replace("{rig}", &rig)));
    let status = testbed.attach(&mut command).status()?;
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}
