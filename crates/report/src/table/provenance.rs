//! Where a table came from.

use crate::grid::{Column, Grid};
use crate::page::{Facts, Listing};
use picojoule_types::import::ImportInfo;
use picojoule_types::{RunInfo, Table};

pub enum Provenance<'a> {
    /// A run with its rig file, or an import with its device profile.
    Single { facts: Facts, file: Option<Listing<'a>> },
    /// A row for each run.
    Merged(Grid),
}

impl<'a> Provenance<'a> {
    pub fn of_run(info: &'a RunInfo) -> Self {
        let gpu = &info.gpu;
        let driver = info.driver.as_deref().unwrap_or("unknown");
        let mut facts = Facts::default();
        facts.add("Origin", info.origin);
        facts.add("GPU", format!("{}, {}, {} SMs, {} MiB of L2", gpu.name, gpu.arch, gpu.sm_count, gpu.l2_bytes >> 20));
        facts.add("UUID", &gpu.uuid);
        facts.add("Driver", format!("{driver}, for CUDA {}", gpu.cuda_version));
        facts.add("Power limit", info.power_limit_w.map_or("unknown".into(), |limit_w| format!("{limit_w:.0} W")));
        facts.add("Clock", info.locked_clock_mhz.map_or("as found".into(), |mhz| format!("locked to {mhz} MHz")));
        if info.cards_beside > 0 {
            facts.add("Swept beside", format!("{} other card(s)", info.cards_beside));
        }
        facts.add("Tools", describe_tools(info));
        facts.add("Rig", format!("{}; NVML polled every {} ms", info.rig.name, info.rig.nvml_poll_ms));
        if let Some(calibration) = &info.calibration {
            facts.add("Calibration", format!("against {}", calibration.meter));
        }
        facts.add("picojoule", format!("{}, format version {}", info.picojoule_version, info.format_version));
        facts.add("Command", command(&info.command_line));
        facts.add("Seed", info.seed);
        facts.add("Started", &info.started);
        if let Some(finished) = &info.finished {
            facts.add("Finished", finished);
        }
        for resumption in &info.resumed {
            facts.add("Resumed", format!("{}: {}", resumption.started, command(&resumption.command_line)));
        }
        for (meter, identity) in info.rig.meters.iter().zip(&info.meter_identities) {
            facts.add("Meter", format!("{}: {identity}", meter.port));
        }
        let file = info.rig_file.as_deref().map(|text| Listing { name: "The rig file", text });
        Self::Single { facts, file }
    }

    /// A table that has left its folder has no `info`.
    pub fn of_import(table: &'a Table, info: Option<&ImportInfo>) -> Self {
        let mut facts = Facts::default();
        facts.add("Origin", table.origin);
        if let Some(imported) = &table.imported {
            facts.add("Source", &imported.source);
        }
        facts.add("Operands", table.operands());
        facts.add("GPU", format!("{}, as its profile describes it", table.gpu));
        if let Some(info) = info {
            facts.add("picojoule", &info.picojoule_version);
            facts.add("Command", command(&info.command_line));
            facts.add("Fitted", &info.started);
        }
        let profile = table.imported.as_ref().map(|imported| imported.profile.as_str());
        Self::Single { facts, file: profile.map(|text| Listing { name: "The device profile", text }) }
    }

    pub fn of_merge(table: &Table) -> Self {
        let mut runs = Grid::new(["Card", "Started", "Driver", "Rig"].map(Column::text).into());
        for run in &table.sources {
            let driver = run.driver.as_deref().unwrap_or("unknown");
            runs.add([run.gpu_uuid.clone(), run.started.clone(), driver.into(), run.rig.clone()]);
        }
        Self::Merged(runs)
    }
}

fn describe_tools(info: &RunInfo) -> String {
    if info.tools.is_empty() {
        return "none, so the loops are unaudited".into();
    }
    let tools: Vec<String> = info.tools.iter().map(|(tool, version)| format!("{tool} {version}")).collect();
    tools.join(", ")
}

fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|character| character.is_alphanumeric() || "-_./=:,".contains(character));
    if is_plain && !word.is_empty() {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// As it would be typed into a shell.
fn command(words: &[String]) -> String {
    let quoted: Vec<String> = words.iter().map(|word| quote(word)).collect();
    quoted.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_can_be_pasted_into_a_shell() {
        let words = ["sweep", "--only", "ld.*", "", "it's", "--out=a/b"].map(String::from);
        assert_eq!(command(&words), r"sweep --only 'ld.*' '' 'it'\''s' --out=a/b");
    }
}
