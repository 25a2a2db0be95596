//! Where a table came from.

use crate::page::{escape, facts, grid};
use picojoule_types::{RunInfo, Table};

pub fn quoted(words: &[String]) -> String {
    let is_plain = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,".contains(c));
    let quote =
        |word: &String| if is_plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', "'\\''")) };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

pub fn of_run(info: &RunInfo) -> String {
    let gpu = &info.gpu;
    let tools: Vec<String> = info.tools.iter().map(|(tool, version)| format!("{tool} {version}")).collect();
    let resumed =
        info.resumed.iter().map(|each| ("Resumed", format!("{}: {}", each.started, quoted(&each.command_line))));
    let meters = info.rig.meters.iter().zip(&info.meter_identities);
    let known = [
        ("Origin", info.origin.to_string()),
        ("GPU", format!("{}, {}, {} SMs, {} MiB of L2", gpu.name, gpu.arch, gpu.sm_count, gpu.l2_bytes >> 20)),
        ("UUID", gpu.uuid.clone()),
        ("Driver", format!("{}, for CUDA {}", info.driver.as_deref().unwrap_or("unknown"), gpu.cuda_version)),
        ("Power limit", info.power_limit_w.map_or("unknown".into(), |limit_w| format!("{limit_w:.0} W"))),
        ("Clock", info.locked_clock_mhz.map_or("as found".into(), |mhz| format!("locked to {mhz} MHz"))),
        ("Tools", if tools.is_empty() { "none, so the loops are unaudited".into() } else { tools.join(", ") }),
        ("Rig", format!("{}; NVML polled every {} ms", info.rig.name, info.rig.nvml_poll_ms)),
        ("Calibration", info.calibration.as_ref().map(|it| format!("against {}", it.meter)).unwrap_or_default()),
        ("picojoule", format!("{}, format version {}", info.picojoule_version, info.format_version)),
        ("Command", quoted(&info.command_line)),
        ("Seed", info.seed.to_string()),
        ("Started", info.started.clone()),
        ("Finished", info.finished.clone().unwrap_or_default()),
    ];
    let meters = meters.map(|(meter, identity)| ("Meter", format!("{}: {identity}", meter.port)));
    let file = info
        .rig_file
        .as_ref()
        .map(|text| format!("<details><summary>The rig file</summary><pre>{}</pre></details>\n", escape(text)));
    facts(known.into_iter().chain(resumed).chain(meters)) + &file.unwrap_or_default()
}

pub fn of_merge(table: &Table) -> String {
    let runs = table
        .sources
        .iter()
        .cloned()
        .map(|run| [run.gpu_uuid, run.started, run.driver.unwrap_or("unknown".into()), run.rig]);
    grid(["Card", "Started", "Driver", "Rig"], runs)
}
