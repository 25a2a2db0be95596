//! Registers and spills by ptxas, and the occupancy that follows.

use crate::file::{MOST_COMPLAINTS, Unit};
use crate::listing::machine_code;
use crate::{LaunchSpec, Objection};
use picojoule_ptx::{SmLimits, check::target_of};
use picojoule_toolkit::{Tool, ToolError};
use picojoule_types::Arch;
use picojoule_types::analysis::{KernelAnalysis, OccupancySummary, Resources};
use std::collections::BTreeMap;

/// The oldest that current toolkits assemble for.
pub const OLDEST_ARCH: Arch = Arch::new(75);
const FIRST_CURRENT_TARGET: u32 = 70;
/// ptxas takes about a second for this many.
const MOST_QUICK_INSTRUCTIONS: usize = 5000;

/// What ptxas made of a module. All of it is empty if there is no ptxas.
#[derive(Clone, Debug, Default)]
pub struct Assembled {
    /// By name.
    pub kernels: BTreeMap<String, Resources>,
    /// Why there are none.
    pub failure: Option<String>,
    /// The lines that it rejects, as every driver would.
    pub objections: Vec<Objection>,
}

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
            machine_code: machine_code(report, name),
        };
        kernels.insert(name.to_owned(), resources);
    }
    kernels
}

/// One line of ptxas's log, if it finds fault with the PTX itself.
fn objection(complaint: &str, unit: &Unit) -> Option<Objection> {
    let fix = "Correct the PTX at that line. No driver would load it.".into();
    if let Some((_, line)) = complaint.split_once("non-ASCII character encountered on line ") {
        let cause = "ptxas takes no letter beyond ASCII, not even in a comment".into();
        return Some(Objection { line: line.trim().parse().ok()?, cause, fix });
    }
    let (line, rest) = complaint.split_once("module.ptx, line ")?.1.split_once("; ")?;
    let (kind, cause) = rest.split_once(':')?;
    let line = line.parse().ok()?;
    // Another toolkit may know its header, and an older GPU may have what ours have dropped.
    let is_old = target_of(&unit.module).is_some_and(|(target, _)| target < FIRST_CURRENT_TARGET);
    let is_for_another = unit.module.header_lines.contains(&line) || is_old;
    if kind.trim() == "warning" || is_for_another {
        return None;
    }
    Some(Objection { line, cause: format!("ptxas rejects it: {}", cause.trim()), fix })
}

fn ask_ptxas(unit: &Unit, arch: Arch, kernel: Option<&str>, nvdisasm: Option<&Tool>) -> Assembled {
    match Tool::find("ptxas").and_then(|ptxas| ptxas.resource_report(&unit.ptx, arch, kernel, nvdisasm)) {
        Ok(report) => Assembled { kernels: read_report(&report, arch), ..Assembled::default() },
        Err(ToolError::NotFound(_)) => Assembled::default(),
        Err(error) => {
            let log = error.to_string();
            let is_too_new = log.contains("Unsupported .version");
            let objections = log.lines().filter(|_| !is_too_new).filter_map(|complaint| objection(complaint, unit));
            Assembled {
                kernels: BTreeMap::new(),
                failure: log.lines().next().map(|first| first.replace("ptxas module.ptx, ", "")),
                objections: objections.take(MOST_COMPLAINTS).collect(),
            }
        }
    }
}

/// Asks ptxas what one `kernel` of the module needs, or every one.
pub fn assemble(unit: &Unit, arch: Arch, kernel: Option<&str>) -> Assembled {
    ask_ptxas(unit, arch, kernel, None)
}

/// As [`assemble`], and with the machine code if nvdisasm is there.
pub fn assemble_and_list(unit: &Unit, arch: Arch, kernel: Option<&str>) -> Assembled {
    ask_ptxas(unit, arch, kernel, Tool::find("nvdisasm").ok().as_ref())
}

pub(super) fn attach(analysis: &mut KernelAnalysis, assembled: &mut Assembled) {
    analysis.resources = assembled.kernels.remove(&analysis.name);
    analysis.notes.extend(assembled.failure.iter().map(|why| format!("Its registers are not known, because {why}")));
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
