//! Registers and spills by ptxas, and the occupancy that follows.

use crate::LaunchSpec;
use crate::file::Unit;
use picojoule_ptx::{SmLimits, check::target_of};
use picojoule_toolkit::{Tool, ToolError};
use picojoule_types::Arch;
use picojoule_types::analysis::{KernelAnalysis, OccupancySummary, Resources};
use std::collections::BTreeMap;

/// The oldest that current toolkits assemble for.
pub const OLDEST_ARCH: Arch = Arch::new(75);
/// ptxas takes about a second for this many.
const MOST_QUICK_INSTRUCTIONS: usize = 5000;

/// By kernel; or why there are none, which is nothing to remark on if ptxas is absent.
pub type Assembled = Result<BTreeMap<String, Resources>, String>;

/// The `wanted` one, or else the module's own target, but none that toolkits have dropped.
pub fn arch_for(unit: &Unit, wanted: Option<Arch>) -> Arch {
    match (wanted, target_of(&unit.module)) {
        (Some(wanted), _) => wanted,
        (None, Some((number, suffix))) => OLDEST_ARCH.max(Arch { number, suffix }),
        (None, None) => OLDEST_ARCH,
    }
}

pub(super) fn is_quick_to_assemble(unit: &Unit) -> bool {
    let count: usize = unit.module.functions.iter().map(|function| function.instructions.len()).sum();
    (1..=MOST_QUICK_INSTRUCTIONS).contains(&count)
}

/// Each figure stands before its words, and the kernel's own come first.
fn figure_before(section: &str, words: &str) -> Option<u64> {
    let (before, _) = section.split_once(words)?;
    before.rsplit(' ').next()?.parse().ok()
}

fn read_report(report: &str, arch: Arch) -> BTreeMap<String, Resources> {
    let mut kernels = BTreeMap::new();
    for section in report.split("Compiling entry function '").skip(1) {
        let Some((name, _)) = section.split_once('\'') else { continue };
        let Some(registers) = figure_before(section, " registers") else { continue };
        let resources = Resources {
            arch: arch.to_string(),
            registers,
            shared_bytes: figure_before(section, " bytes smem").unwrap_or(0),
            stack_bytes: figure_before(section, " bytes stack frame").unwrap_or(0),
            spill_store_bytes: figure_before(section, " bytes spill stores").unwrap_or(0),
            spill_load_bytes: figure_before(section, " bytes spill loads").unwrap_or(0),
        };
        kernels.insert(name.to_owned(), resources);
    }
    kernels
}

/// Asks ptxas what one `kernel` of the module needs, or every one.
pub fn assemble(unit: &Unit, arch: Arch, kernel: Option<&str>) -> Assembled {
    match Tool::find("ptxas").and_then(|ptxas| ptxas.resource_report(&unit.ptx, arch, kernel)) {
        Ok(report) => Ok(read_report(&report, arch)),
        Err(ToolError::NotFound(_)) => Ok(BTreeMap::new()),
        Err(error) => Err(error.to_string().lines().next().unwrap_or_default().replace("ptxas module.ptx, ", "")),
    }
}

pub(super) fn attach(analysis: &mut KernelAnalysis, assembled: &mut Assembled) {
    match assembled {
        Ok(all) => analysis.resources = all.remove(&analysis.name),
        Err(why) => analysis.notes.push(format!("Its registers are not known, because {why}")),
    }
}

pub(super) fn occupancy(
    arch: Arch,
    spec: &LaunchSpec,
    static_shared_bytes: u64,
    resources: Option<&Resources>,
) -> Option<OccupancySummary> {
    let warps = spec.block.iter().map(|&size| u64::from(size)).product::<u64>().div_ceil(32);
    let shared_bytes = resources.map_or(static_shared_bytes, |each| each.shared_bytes) + u64::from(spec.shared_bytes);
    let found = SmLimits::of(arch.number)?.occupancy(warps, resources.map(|each| each.registers), shared_bytes);
    Some(OccupancySummary {
        arch: arch.to_string(),
        blocks_per_sm: found.blocks_per_sm,
        share: found.share,
        limited_by: found.limited_by,
        counts_registers: resources.is_some(),
    })
}
