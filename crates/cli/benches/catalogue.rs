//! `cargo bench --bench catalogue [-- OTHER]`: auditing one architecture, and a simulated sweep, cold and cached.
//! With another picojoule, such as an earlier release, each job is timed on both in turn.

use std::process::{Command, Stdio};
use std::{error::Error, path::Path, time::Instant};

fn time_s(binary: &str, arguments: &str, cache: &Path) -> Result<f64, Box<dyn Error>> {
    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    let mut command = Command::new(binary);
    command.args(arguments.split(' ')).env("PICOJOULE_CACHE", cache).current_dir(&folder);
    if !command.stdout(Stdio::null()).stderr(Stdio::null()).status()?.success() {
        return Err(format!("`{binary} {arguments}` failed").into());
    }
    Ok(start.elapsed().as_secs_f64())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut binaries = vec![env!("CARGO_BIN_EXE_picojoule").to_owned()];
    binaries.extend(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    for arguments in ["audit --arch sm_90a", "sweep --rig sim --profile quick", "sweep --rig sim"] {
        for binary in &binaries {
            let cache = tempfile::tempdir()?;
            let cold_s = time_s(binary, arguments, cache.path())?;
            let cached_s = time_s(binary, arguments, cache.path())?;
            println!("{cold_s:5.1} s cold, {cached_s:5.2} s cached: {binary} {arguments}");
        }
    }
    Ok(())
}
