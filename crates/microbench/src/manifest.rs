//! Each loop as a PTX file that stands alone, and the list of those files.

use crate::{BuildError, Catalogue, Entry, Extras, Tools, module_text, verdicts};
use picojoule_toolkit::Toolkit;
use picojoule_types::{Arch, Benchmark, Companion, Format, MemoryLevel, Verdict};
use serde::Serialize;

/// `manifest.json`.
#[derive(Debug, Serialize)]
pub struct Manifest {
    /// See [`Format::Manifest`].
    pub format_version: u32,
    /// The files' target.
    pub arch: Arch,
    /// ptxas took these files for `arch`. Otherwise only the recipes decided what to leave out.
    pub assembled: bool,
    /// One for each file.
    pub benchmarks: Vec<Generated>,
    /// What is free, unsupported or an alias there.
    pub left_out: Vec<LeftOut>,
}

/// One loop's file.
#[derive(Debug, Serialize)]
pub struct Generated {
    /// Its row.
    pub id: String,
    /// The instruction that it measures.
    pub opcode: String,
    /// Its name, beside the manifest.
    pub file: String,
    /// The entry to launch.
    pub kernel: String,
    /// How often a trip of the loop executes the opcode.
    pub ops_per_iteration: u32,
    /// What else the loop needs to keep its values alive.
    pub companions: Vec<Companion>,
    /// The group that lists show it in.
    pub family: String,
    /// The memory that it is meant to reach.
    pub level: Option<MemoryLevel>,
    /// Why a sweep would not measure it. It is written all the same, so that its author can read it.
    pub rejected: Option<String>,
    /// The file's text.
    #[serde(skip)]
    pub ptx: String,
}

/// A recipe that has no file.
#[derive(Debug, Serialize)]
pub struct LeftOut {
    /// Its row.
    pub id: String,
    /// Why not.
    pub reason: String,
}

fn reason_to_leave_out(benchmark: &Benchmark) -> Option<String> {
    if matches!(benchmark.verdict, Verdict::Free | Verdict::Unsupported { .. }) {
        return benchmark.verdict.reason().map(str::to_owned);
    }
    Some(format!("its machine code is that of `{}`", benchmark.alias_of.as_ref()?))
}

impl Manifest {
    /// Only the assembler knows what is free. Where it is absent, or too old for `arch`, the recipes decide.
    pub fn new(
        catalogue: &Catalogue,
        chosen: &[&Entry],
        arch: Arch,
        toolkit: Option<&Toolkit>,
    ) -> Result<Self, BuildError> {
        let judge = |toolkit| verdicts(catalogue, chosen, Tools::of(toolkit, arch), Extras::default());
        let assembled = toolkit.and_then(|toolkit| judge(Some(toolkit)).ok());
        let mut manifest = Self {
            format_version: Format::Manifest.version(),
            arch,
            assembled: assembled.is_some(),
            benchmarks: Vec::new(),
            left_out: Vec::new(),
        };
        for benchmark in assembled.map_or_else(|| judge(None), Ok)? {
            let entry = chosen.iter().find(|entry| entry.id == benchmark.id);
            manifest.add(benchmark, entry.map_or("", |entry| &entry.recipe().ptx_version));
        }
        Ok(manifest)
    }

    fn add(&mut self, benchmark: Benchmark, ptx_version: &str) {
        if let Some(reason) = reason_to_leave_out(&benchmark) {
            self.left_out.push(LeftOut { id: benchmark.id, reason });
            return;
        }
        self.benchmarks.push(Generated {
            ptx: module_text(self.arch, ptx_version, [benchmark.ptx.as_str()]),
            file: format!("{}.ptx", benchmark.kernel),
            rejected: benchmark.verdict.reason().map(str::to_owned),
            id: benchmark.id,
            opcode: benchmark.opcode,
            kernel: benchmark.kernel,
            ops_per_iteration: benchmark.ops_per_iteration,
            companions: benchmark.companions,
            family: benchmark.family,
            level: benchmark.level,
        });
    }
}
