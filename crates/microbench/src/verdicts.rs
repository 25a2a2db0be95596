//! The audit's verdict on each chosen recipe, as a report.

use crate::{BuildError, Catalogue, Entry, Extras, Tools, build};
use picojoule_toolkit::Toolkit;
use picojoule_types::{Arch, Benchmark, Companion, MemoryLevel, Verdict};
use serde::Serialize;
use std::collections::BTreeMap;

/// The verdicts on `chosen`. Their companions are audited too, but not returned.
pub fn verdicts(
    catalogue: &Catalogue,
    chosen: &[&Entry],
    tools: Tools,
    extras: Extras,
) -> Result<Vec<Benchmark>, BuildError> {
    let mut benchmarks = build(&catalogue.completed(chosen, &[]), tools, extras)?.benchmarks;
    benchmarks.retain(|benchmark| chosen.iter().any(|entry| entry.id == benchmark.id));
    Ok(benchmarks)
}

/// What ptxas and nvdisasm made of some recipes.
#[derive(Debug, Serialize)]
pub struct Audit {
    /// What they were assembled for.
    pub arch: Arch,
    /// Versions by tool name.
    pub tools: BTreeMap<String, String>,
    /// No loop was rejected.
    pub passed: bool,
    /// Those that have machine code of their own.
    pub benchmarks: Vec<Audited>,
    /// Recipes whose machine code is another's.
    pub aliases: Vec<Audited>,
}

/// One recipe's loop, and the verdict on it.
#[derive(Debug, Serialize)]
pub struct Audited {
    /// Its row.
    pub id: String,
    /// The instruction that it measures.
    pub opcode: String,
    /// The group that lists show it in.
    pub family: String,
    /// The memory that it is meant to reach.
    pub level: Option<MemoryLevel>,
    /// How often a trip of the loop executes the opcode.
    pub ops_per_iteration: u32,
    /// What else the loop needs to keep its values alive.
    pub companions: Vec<Companion>,
    /// The interpreter cannot run it.
    pub values_unchecked: bool,
    /// Of its results' bits, from one step to the next.
    pub toggled_share: Option<f64>,
    /// The row with the same machine code, which is measured in its place.
    pub alias_of: Option<String>,
    /// Whether its machine code is what its PTX says.
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl From<Benchmark> for Audited {
    fn from(benchmark: Benchmark) -> Self {
        Self {
            id: benchmark.id,
            opcode: benchmark.opcode,
            family: benchmark.family,
            level: benchmark.level,
            ops_per_iteration: benchmark.ops_per_iteration,
            companions: benchmark.companions,
            values_unchecked: benchmark.is_unemulated,
            toggled_share: benchmark.toggled_share,
            alias_of: benchmark.alias_of,
            verdict: benchmark.verdict,
        }
    }
}

impl Audit {
    /// Assembles and audits `chosen`.
    pub fn new(catalogue: &Catalogue, chosen: &[&Entry], toolkit: &Toolkit) -> Result<Self, BuildError> {
        let audited =
            verdicts(catalogue, chosen, Tools::Auditing(toolkit), Extras::default())?.into_iter().map(Audited::from);
        let (aliases, benchmarks): (Vec<Audited>, Vec<Audited>) = audited.partition(|each| each.alias_of.is_some());
        let passed = !benchmarks.iter().any(|each| matches!(each.verdict, Verdict::Rejected { .. }));
        Ok(Self { arch: toolkit.arch, tools: toolkit.versions(), passed, benchmarks, aliases })
    }
}
