//! Assembles kernels in batches, so that one which ptxas refuses costs only itself.

use crate::sass::{Function, parse_listing};
use crate::{BuildError, target::with_header};
use picojoule_toolkit::{ToolError, Toolkit};
use picojoule_types::{Module, Verdict, release};
use rayon::prelude::*;
use std::collections::HashMap;

/// nvdisasm takes as long to start as to read this much, so kernels share modules.
const LEAST_LINES_PER_MODULE: usize = 16_000;
/// Enough to keep all cores busy, though modules differ in the time that they take.
const MODULES_PER_CORE: usize = 2;

/// Kernels that stand or fall together.
pub struct Unit<'a> {
    pub id: &'a str,
    pub ptx_version: &'a str,
    pub text: String,
}

/// What came of some units: the code of those that ptxas took, and a verdict by id on the others.
#[derive(Default)]
pub struct Assembled {
    /// With the ids of the units in each.
    pub modules: Vec<(Module, Vec<String>)>,
    pub functions: HashMap<String, Function>,
    pub refused: HashMap<String, Verdict>,
}

impl Assembled {
    fn and(mut self, other: Self) -> Self {
        self.modules.extend(other.modules);
        self.functions.extend(other.functions);
        self.refused.extend(other.refused);
        self
    }
}

/// One of ptxas's errors.
struct Complaint<'a> {
    line: Option<usize>,
    message: &'a str,
}

fn complaints(log: &str) -> Vec<Complaint<'_>> {
    let mut complaints = Vec::new();
    for text in log.lines().filter(|text| text.contains("error") || text.contains("fatal")) {
        let message = text.split_once(" : ").map_or(text, |(_, message)| message);
        complaints.push(Complaint { line: line_number(text), message: message.trim() });
    }
    complaints
}

fn line_number(complaint: &str) -> Option<usize> {
    let (_, rest) = complaint.split_once(", line ")?;
    let (number, _) = rest.split_once(';')?;
    number.parse().ok()
}

fn refusal(complaint: &str) -> Verdict {
    let reason = format!("ptxas: {complaint}");
    if complaint.contains(".target") { Verdict::Unsupported { reason } } else { Verdict::Rejected { reason } }
}

/// A verdict, by id, on each unit that has a complaint about one of its own lines.
fn blamed_units(units: &[&Unit], complaints: &[Complaint], header_lines: usize) -> HashMap<String, Verdict> {
    let mut refused = HashMap::new();
    let mut last_line = header_lines;
    for unit in units {
        let first_line = last_line + 1;
        last_line = first_line + unit.text.lines().count();
        let lines = first_line..=last_line;
        if let Some(own) = complaints.iter().find(|each| each.line.is_some_and(|line| lines.contains(&line))) {
            refused.insert(unit.id.to_owned(), refusal(own.message));
        }
    }
    refused
}

/// The header names the assembler's own version, which is the only one sure to know the target.
fn module_of(units: &[&Unit], toolkit: &Toolkit) -> String {
    with_header(toolkit.arch, &toolkit.ptx_version, units.iter().map(|unit| unit.text.as_str()))
}

/// Assembles `units` as one module, and again without those that the assembler refuses.
fn batch(units: &[&Unit], toolkit: &Toolkit) -> Result<Assembled, BuildError> {
    let Some(first) = units.first() else { return Ok(Assembled::default()) };
    let ptx = module_of(units, toolkit);
    let log = match toolkit.build(&ptx) {
        Ok(assembly) => {
            let ids = units.iter().map(|unit| unit.id.to_owned()).collect();
            let functions = parse_listing(&assembly.listing);
            let module = Module { ptx, cubin: Some(assembly.cubin) };
            return Ok(Assembled { modules: vec![(module, ids)], functions, refused: HashMap::new() });
        }
        Err(ToolError::Failed { tool, log }) if tool == toolkit.assembler.name() => log,
        Err(error) => return Err(error.into()),
    };
    let complaints = complaints(&log);
    let mut refused = blamed_units(units, &complaints, module_of(&[], toolkit).lines().count());
    if refused.is_empty() {
        if units.len() > 1 {
            // Nothing says which unit is at fault, so halve until one is left.
            let (front, back) = units.split_at(units.len() / 2);
            return Ok(batch(front, toolkit)?.and(batch(back, toolkit)?));
        }
        let complaint = complaints.first().map_or(log.trim(), |first| first.message);
        refused.insert(first.id.to_owned(), refusal(complaint));
    }
    let rest: Vec<&Unit> = units.iter().copied().filter(|unit| !refused.contains_key(unit.id)).collect();
    Ok(batch(&rest, toolkit)?.and(Assembled { refused, ..Assembled::default() }))
}

fn too_old(unit: &Unit, toolkit: &Toolkit) -> Verdict {
    let assembler = &toolkit.assembler;
    let (name, version) = (assembler.name(), assembler.version());
    Verdict::ToolkitTooOld {
        reason: format!("it needs PTX {}, which is newer than {name} {version}", unit.ptx_version),
    }
}

/// Assembles `units` in parallel, in modules of about equal size.
pub fn assemble(units: &[Unit], toolkit: &Toolkit) -> Result<Assembled, BuildError> {
    let newest = release(&toolkit.ptx_version);
    let (known, too_new): (Vec<&Unit>, Vec<&Unit>) = units.iter().partition(|unit| release(unit.ptx_version) <= newest);
    let refused = too_new.into_iter().map(|unit| (unit.id.to_owned(), too_old(unit, toolkit))).collect();
    let lines: usize = known.iter().map(|unit| unit.text.lines().count()).sum();
    let modules = lines.div_ceil(LEAST_LINES_PER_MODULE).clamp(1, MODULES_PER_CORE * rayon::current_num_threads());
    let per_module = known.len().div_ceil(modules).max(1);
    let outcomes = known.par_chunks(per_module).with_max_len(1).map(|units| batch(units, toolkit));
    let done: Vec<Assembled> = outcomes.collect::<Result<_, _>>()?;
    Ok(done.into_iter().fold(Assembled { refused, ..Assembled::default() }, Assembled::and))
}
