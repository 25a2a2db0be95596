//! `testbed none|KIND COMMAND...` runs a command on the testbed. `{rig}` stands for its rig file.
//! The variables `HANG` and `MISCOMPUTE` may each name a kernel that does so.

use picojoule_testbed::{Mishap, Options, Testbed};
use picojoule_types::MeterKind;
use std::{io, process::Command, process::ExitCode};

fn main() -> io::Result<ExitCode> {
    let usage = || io::Error::other("usage: testbed none|KIND COMMAND...");
    let mut arguments = std::env::args().skip(1);
    let meter: Option<MeterKind> = match arguments.next().ok_or_else(usage)?.as_str() {
        "none" => None,
        kind => Some(toml::Value::from(kind).try_into().map_err(|_| usage())?),
    };
    let options = std::env::var("HANG").iter().fold(Options::new(meter)?, |options, kernel| options.hanging(kernel));
    let testbed = Testbed::start(&options)?;
    testbed.world().mishap = std::env::var("MISCOMPUTE").ok().map(|kernel| Mishap::Miscompute(kernel.leak()));
    let rig = testbed.folder().join("rig.toml").display().to_string();
    let mut command = Command::new(arguments.next().ok_or_else(usage)?);
    let status = testbed.attach(command.args(arguments.map(|argument| argument.replace("{rig}", &rig)))).status()?;
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}
