//! `cargo bench --bench instrument -- [LIBRARY]`: counters, executed instructions and registers, on the suite and on a library.

use picojoule_stats::median;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::{error::Error, fs, path::Path, process::Command};

type Outcome<T> = Result<T, Box<dyn Error>>;

const MODES: [&str; 3] = ["", " --warps", " --warps --guards"];

fn run(folder: &Path, arguments: &str) -> Outcome<Value> {
    let output = Command::new(env!("CARGO_BIN_EXE_picojoule"))
        .args(arguments.split(' '))
        .arg("--json")
        .current_dir(folder)
        .output()?;
    output
        .status
        .success()
        .then_some(())
        .ok_or(format!("`{arguments}`: {}", String::from_utf8_lossy(&output.stderr)))?;
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn sum(reports: &[Value], field: &str) -> f64 {
    let lists = reports.iter().flat_map(|it| [&it["kernels"], &it["functions"]]).filter_map(Value::as_array);
    lists.flatten().filter_map(|it| it[field].as_f64()).sum()
}

fn spread(values: &[f64]) -> String {
    format!(
        "median {:.1}, most {:.1}, of {}",
        median(values.iter().copied()).unwrap_or(0.0),
        values.iter().copied().fold(0.0, f64::max),
        values.len()
    )
}

fn target(ptx: &str) -> Outcome<&str> {
    Ok(ptx.split(".target").nth(1).and_then(|rest| rest.split_whitespace().next()).ok_or("no target")?)
}

/// Each kernel's, by ptxas, which must assemble the whole file.
fn registers(file: &Path) -> Outcome<BTreeMap<String, f64>> {
    let text = fs::read_to_string(file)?;
    let output = Command::new("ptxas").args(["-v", "-arch", target(&text)?, "-o", "/dev/null"]).arg(file).output()?;
    let log = String::from_utf8(output.stderr)?;
    output.status.success().then_some(()).ok_or(log.clone())?;
    let read = |part: &str| {
        Some((part.split('\'').next()?.into(), part.split_once(" registers")?.0.rsplit(' ').next()?.parse().ok()?))
    };
    Ok(log.split("Compiling entry function '").skip(1).filter_map(read).collect())
}

fn survey(folder: &Path, name: &str, files: &BTreeSet<String>) -> Outcome<()> {
    let plain = files.iter().map(|file| registers(&folder.join(file))).collect::<Outcome<Vec<_>>>()?;
    for (at, mode) in MODES.iter().enumerate() {
        let (mut reports, mut added) = (Vec::new(), Vec::new());
        for (file, plain) in files.iter().zip(&plain) {
            reports.push(run(folder, &format!("instrument {file} --out {at}-{file}{mode}"))?);
            added.extend(
                registers(&folder.join(format!("{at}-{file}")))?.iter().map(|(kernel, count)| count - plain[kernel]),
            );
        }
        let (counters, blocks) = (sum(&reports, "counters"), sum(&reports, "blocks"));
        let fewer = 100.0 * (1.0 - counters / blocks);
        println!(
            "{name}{mode}: {counters} counters for {blocks} blocks, {fewer:.1} % fewer; more registers: {}",
            spread(&added)
        );
    }
    Ok(())
}

fn main() -> Outcome<()> {
    let (scratch, cases) = (tempfile::tempdir()?, picojoule_predict::suite::cases()?);
    let (folder, files): (_, BTreeSet<String>) = (scratch.path(), cases.iter().map(|it| it.file.clone()).collect());
    files
        .iter()
        .try_for_each(|file| fs::write(folder.join(file), picojoule_predict::suite::file(file).unwrap_or_default()))?;
    survey(folder, "suite", &files)?;
    let mut overheads = MODES.map(|_| Vec::new());
    for case in &cases {
        let ([grid, block], args) =
            ([case.grid, case.block].map(|[x, y, z]| format!("{x},{y},{z}")), case.args.join(" --arg "));
        let launch = format!("{} --kernel {} --grid {grid} --block {block} --arg {args}", case.file, case.kernel);
        let analyse = |prefix: String| {
            Ok::<_, Box<dyn Error>>(run(folder, &format!("analyze {prefix}{launch}"))?["kernels"][0].take())
        };
        let executed = |it: &Value| {
            it["warp_counts"].as_object().into_iter().flatten().filter_map(|it| it.1.as_f64()).sum::<f64>()
        };
        let plain = analyse(String::new())?;
        for (at, overheads) in overheads.iter_mut().enumerate().filter(|_| plain["loops"][0].is_object()) {
            overheads.push(100.0 * (executed(&analyse(format!("{at}-"))?) / executed(&plain) - 1.0));
        }
    }
    for (mode, overheads) in MODES.iter().zip(overheads) {
        println!("suite{mode}: percent more warp instructions in launches of looping kernels: {}", spread(&overheads));
    }
    if let Some(library) = std::env::args().skip(1).find(|it| !it.starts_with('-')) {
        let modules = tempfile::tempdir()?;
        Command::new("cuobjdump").args(["-xptx", "all", &library]).current_dir(&modules).output()?;
        let mut by_target = BTreeMap::<String, BTreeSet<String>>::new();
        for file in fs::read_dir(&modules)?.flatten() {
            let text = fs::read_to_string(file.path())?;
            if text.contains(".entry") {
                by_target.entry(target(&text)?.into()).or_default().insert(file.file_name().to_string_lossy().into());
            }
        }
        by_target
            .iter()
            .try_for_each(|(target, files)| survey(modules.path(), &format!("library, {target}"), files))?;
    }
    Ok(())
}
