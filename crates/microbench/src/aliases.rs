//! Finds the other spellings of an opcode that have its machine code.

use crate::assemble::{Assembled, Unit, assemble};
use crate::{BuildError, Recipe, generate::Kernel, probe::Probe};
use picojoule_ptx::Instruction;
use picojoule_toolkit::Toolkit;
use picojoule_types::{Benchmark, Verdict};

const MOST_SPELLINGS: usize = 256;

/// The other spellings that a recipe claims. A dash leaves a modifier out.
pub fn claimed(recipe: &Recipe) -> Vec<String> {
    let mut spellings = vec![String::new()];
    for word in recipe.opcode.split('.') {
        let mut choices = vec![word];
        if let Some(others) = recipe.aliases.get(word) {
            choices.extend(others.split_whitespace());
        }
        spellings = extended(&spellings, &choices);
    }
    spellings.iter().skip(1).map(|spelling| spelling.trim_start_matches('.').to_owned()).collect()
}

/// Each of `heads` followed by each of `choices`.
fn extended(heads: &[String], choices: &[&str]) -> Vec<String> {
    let mut spellings = Vec::new();
    for head in heads {
        for &choice in choices {
            if spellings.len() == MOST_SPELLINGS {
                return spellings;
            }
            spellings.push(if choice == "-" { head.clone() } else { format!("{head}.{choice}") });
        }
    }
    spellings
}

fn respelled(instance: &Instruction, opcode: String) -> Instruction {
    let mut other = Instruction { opcode, ..instance.clone() };
    // A comparison that combines with no predicate has one operand less.
    if instance.stem() == "setp" && instance.has_modifier("and") && !other.has_modifier("and") {
        other.operands.pop();
    }
    other
}

/// A kernel's own opcode, or one that its recipe claims.
struct Spelling {
    /// The index of that kernel.
    claimant: usize,
    opcode: String,
    is_own: bool,
    probe: Probe,
    /// `None` until the probe is assembled, and if that fails.
    machine_code: Option<String>,
}

/// Gives each claimed spelling to the kernel whose probe compiles to what its own does.
pub fn confirm_spellings(kernels: &mut [Kernel], toolkit: &Toolkit) -> Result<(), BuildError> {
    let mut spellings = spellings_to_try(kernels);
    let mut units = Vec::new();
    for Spelling { claimant, probe, .. } in &spellings {
        let ptx_version = &kernels[*claimant].recipe.ptx_version;
        units.push(Unit { id: &probe.kernel, ptx_version, text: probe.ptx.clone() });
    }
    let assembled = assemble(&units, toolkit)?;
    for spelling in &mut spellings {
        spelling.machine_code = machine_code(&spelling.probe, &assembled);
    }
    for spelling in spellings.iter().filter(|each| !each.is_own) {
        if let Some(owner) = owner(spelling, &spellings, kernels) {
            kernels[owner].benchmark.aliases.push(spelling.opcode.clone());
        }
    }
    Ok(())
}

fn spellings_to_try(kernels: &[Kernel]) -> Vec<Spelling> {
    let mut spellings = Vec::new();
    for (claimant, kernel) in kernels.iter().enumerate() {
        let Some(instance) = kernel.targets().next() else { continue };
        let mut opcodes = claimed(&kernel.recipe);
        if opcodes.is_empty() || !matches!(kernel.benchmark.verdict, Verdict::Passed { .. } | Verdict::Free) {
            continue;
        }
        opcodes.insert(0, kernel.recipe.opcode.clone());
        for (number, opcode) in opcodes.into_iter().enumerate() {
            let name = format!("{}${number}", kernel.benchmark.kernel);
            let probe = Probe::new(&kernel.recipe, &name, &respelled(instance, opcode.clone()));
            let is_own = opcode == kernel.recipe.opcode;
            spellings.push(Spelling { claimant, opcode, is_own, probe, machine_code: None });
        }
    }
    spellings
}

fn machine_code(probe: &Probe, assembled: &Assembled) -> Option<String> {
    let function = assembled.functions.get(&probe.kernel)?;
    Some(probe.lowering(function).ok()?.machine_code)
}

/// A lone comparison may become its opposite, so a spelling can belong to another row than the one that claims it.
fn owner(spelling: &Spelling, spellings: &[Spelling], kernels: &[Kernel]) -> Option<usize> {
    let code = spelling.machine_code.as_ref()?;
    let claimant = &kernels[spelling.claimant].benchmark;
    let alike = spellings.iter().filter(|other| other.is_own && other.machine_code.as_ref() == Some(code));
    let owners = alike.map(|other| other.claimant).filter(|&at| is_same_kind(&kernels[at].benchmark, claimant));
    owners.min_by_key(|&at| at != spelling.claimant)
}

fn is_same_kind(a: &Benchmark, b: &Benchmark) -> bool {
    a.frame == b.frame && a.level == b.level && (a.verdict == Verdict::Free) == (b.verdict == Verdict::Free)
}
