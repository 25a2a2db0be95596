//! Gives a kernel its verdict, from its machine code and its values.

use crate::assemble::Assembled;
use crate::audit::audit;
use crate::generate::Kernel;
use crate::liveness::liveness;
use crate::sass::Function;
use crate::{TrialError, probe::Probe};
use picojoule_types::{Role, Verdict};
use std::collections::HashMap;

/// Audits the kernel, and keeps its loop's listing. `done` holds the rows of its companions, by id.
pub fn judge_code(kernel: &mut Kernel, probe: Option<&Probe>, assembled: &Assembled, done: &HashMap<String, Kernel>) {
    let verdict = audit_assembled(kernel, probe, assembled, done);
    let benchmark = &mut kernel.benchmark;
    benchmark.verdict = verdict.unwrap_or_else(|reason| Verdict::Rejected { reason });
    if benchmark.role != Role::Latency
        && let Some(function) = assembled.functions.get(&benchmark.kernel)
        && let Some(body) = function.last_loop()
    {
        benchmark.sass_loop = Some(body.iter().map(|each| each.text.clone() + "\n").collect());
    }
}

/// Rejects a kernel whose values die. A latency does not depend on them.
pub fn judge_values(kernel: &mut Kernel) {
    if !kernel.benchmark.verdict.is_measurable() || kernel.benchmark.role == Role::Latency {
        return;
    }
    match liveness(kernel) {
        Ok(toggled_share) => kernel.benchmark.toggled_share = toggled_share,
        Err(TrialError::NotEmulated(_)) => kernel.benchmark.is_unemulated = true,
        Err(TrialError::Failed(reason)) => kernel.benchmark.verdict = Verdict::Rejected { reason },
    }
}

fn audit_assembled(
    kernel: &Kernel,
    probe: Option<&Probe>,
    assembled: &Assembled,
    done: &HashMap<String, Kernel>,
) -> Result<Verdict, String> {
    if let Some(verdict) = assembled.refused.get(&kernel.benchmark.id) {
        return Ok(verdict.clone());
    }
    let single = match probe {
        Some(probe) => Some(probe.lowering(function(assembled, &probe.kernel)?)?),
        None => None,
    };
    let mut companions = Vec::new();
    for companion in &kernel.benchmark.companions {
        companions.push(done.get(&companion.row).map_or(&Verdict::Unaudited, |row| &row.benchmark.verdict));
    }
    audit(kernel, function(assembled, &kernel.benchmark.kernel)?, single, &companions)
}

fn function<'a>(assembled: &'a Assembled, name: &str) -> Result<&'a Function, String> {
    assembled.functions.get(name).ok_or_else(|| format!("nvdisasm did not list `{name}`"))
}
