//! Assembles kernels in batches, so that one which ptxas refuses costs only itself.

use crate::sass::{Function, parse_listing};
use crate::{BuildError, module_text};
use picojoule_toolkit::{ToolError, Toolkit};
use picojoule_types::{Arch, Module, Verdict};
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap};

/// nvdisasm is slow to start, so kernels share modules; several modules keep all cores busy.
const LINES_PER_MODULE: usize = 16_000;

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

fn refuses_empty_module(arch: Arch, least_version: &str, toolkit: &Toolkit) -> bool {
    toolkit.ptxas.assemble(&module_text(arch, least_version, []), arch).is_err()
}

/// Assembles `units` as one module, and again without those that ptxas refuses.
fn batch(units: &[&Unit], arch: Arch, toolkit: &Toolkit) -> Result<Assembled, BuildError> {
    let Some(first) = units.first() else { return Ok(Assembled::default()) };
    let ptx = module_text(arch, first.ptx_version, units.iter().map(|unit| unit.text.as_str()));
    let log = match toolkit.build(&ptx, arch) {
        Ok(assembly) => {
            let ids = units.iter().map(|unit| unit.id.to_owned()).collect();
            let functions = parse_listing(&assembly.listing);
            let module = Module { ptx, cubin: Some(assembly.cubin) };
            return Ok(Assembled { modules: vec![(module, ids)], functions, refused: HashMap::new() });
        }
        Err(ToolError::Failed { tool: "ptxas", log }) => log,
        Err(error) => return Err(error.into()),
    };
    let complaints = complaints(&log);
    let header_lines = module_text(arch, "", []).lines().count();
    let mut refused = blamed_units(units, &complaints, header_lines);
    let blames_header = complaints.iter().any(|each| each.line.is_some_and(|line| line <= header_lines));
    if refused.is_empty() || blames_header {
        let version = toolkit.ptxas.version.clone();
        let first_complaint = complaints.first().map_or(log.trim(), |first| first.message);
        if refuses_empty_module(arch, "", toolkit) {
            return Err(BuildError::UnknownArch { arch, version, log: first_complaint.into() });
        }
        let verdict = if refuses_empty_module(arch, first.ptx_version, toolkit) {
            let reason = format!("it needs PTX {}, which is newer than ptxas {version}", first.ptx_version);
            Verdict::ToolkitTooOld { reason }
        } else if units.len() == 1 {
            refusal(first_complaint)
        } else {
            // Nothing says which unit is at fault, so halve until one is left.
            let (front, back) = units.split_at(units.len() / 2);
            return Ok(batch(front, arch, toolkit)?.and(batch(back, arch, toolkit)?));
        };
        refused = units.iter().map(|unit| (unit.id.to_owned(), verdict.clone())).collect();
    }
    let rest: Vec<&Unit> = units.iter().copied().filter(|unit| !refused.contains_key(unit.id)).collect();
    Ok(batch(&rest, arch, toolkit)?.and(Assembled { refused, ..Assembled::default() }))
}

/// Assembles `units` in parallel, in modules of one PTX version and about equal size.
pub fn assemble(units: &[Unit], arch: Arch, toolkit: &Toolkit) -> Result<Assembled, BuildError> {
    let mut by_version: BTreeMap<&str, Vec<&Unit>> = BTreeMap::new();
    for unit in units {
        by_version.entry(unit.ptx_version).or_default().push(unit);
    }
    let mut batches: Vec<&[&Unit]> = Vec::new();
    for alike in by_version.values() {
        let lines: usize = alike.iter().map(|unit| unit.text.lines().count()).sum();
        let modules = lines.div_ceil(LINES_PER_MODULE).max(1);
        batches.extend(alike.chunks(alike.len().div_ceil(modules)));
    }
    let outcomes = batches.par_iter().with_max_len(1).map(|units| batch(units, arch, toolkit));
    let done: Vec<Assembled> = outcomes.collect::<Result<_, _>>()?;
    Ok(done.into_iter().fold(Assembled::default(), Assembled::and))
}
