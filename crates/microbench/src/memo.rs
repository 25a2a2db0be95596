//! Remembers a whole build, because reading its listings and running its loops takes seconds.

use crate::{Build, BuiltModule};
use picojoule_toolkit::Toolkit;
use picojoule_types::{Benchmark, Module, Verdict};

/// The benchmarks, and each module's text and ids. The cubins stay in the assembly cache.
type Memo = (Vec<Benchmark>, Vec<(String, Vec<String>)>);

/// The build that this program made of `subject` before, with the same tools.
pub fn recall(subject: &str, toolkit: &Toolkit) -> Option<Build> {
    let (benchmarks, texts): Memo = serde_json::from_slice(&toolkit.recall(subject)?).ok()?;
    let mut modules = Vec::new();
    for (ptx, ids) in texts {
        let is_audited = benchmarks.iter().any(|each| ids.contains(&each.id) && !each.verdict.is_unaudited());
        let cubin = if is_audited { Some(toolkit.build(&ptx).ok()?.cubin) } else { None };
        modules.push(BuiltModule { module: Module { ptx, cubin }, benchmarks: ids });
    }
    Some(Build { benchmarks, modules })
}

/// Keeps `build` for [`recall`], unless ptxas refused a kernel: a full disk reads like that, and need not come again.
pub fn remember(subject: &str, build: &Build, toolkit: &Toolkit) {
    if build.benchmarks.iter().any(is_refused_by_ptxas) {
        return;
    }
    let modules: Vec<_> = build.modules.iter().map(|each| (&each.module.ptx, &each.benchmarks)).collect();
    if let Ok(note) = serde_json::to_vec(&(&build.benchmarks, modules)) {
        toolkit.note(subject, &note);
    }
}

fn is_refused_by_ptxas(benchmark: &Benchmark) -> bool {
    matches!(&benchmark.verdict, Verdict::Rejected { reason } if reason.starts_with("ptxas"))
}
