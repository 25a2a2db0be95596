//! `audit`.

use super::{Command, Context};
use crate::flags::Only;
use crate::output::{Output, columns};
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::catalogue::{self, Audit, Audited};
use picojoule_types::{Arch, Verdict};

/// Longer SASS expansions are cut in text; JSON has them whole.
const WIDEST_SASS: usize = 70;

/// Check with ptxas and nvdisasm that each loop's machine code is what its PTX says
#[derive(Args)]
pub struct Flags {
    /// The architecture, such as sm_90
    #[arg(long)]
    arch: Arch,
    #[command(flatten)]
    only: Only,
}

impl Command for Flags {
    fn run(&self, context: &Context) -> Result<Output, Error> {
        Ok(audit(&catalogue::audit(&context.catalogue()?, &self.only.only, self.arch)?))
    }
}

/// The verdict in a word, and what there is to say about it.
fn judgement(each: &Audited) -> (&'static str, String) {
    let sass = each.verdict.sass_summary().unwrap_or_default();
    let cut = sass.get(..WIDEST_SASS).and_then(|head| head.rsplit_once(" + ")).map(|(head, _)| format!("{head} + ..."));
    match (&each.verdict, &each.alias_of) {
        (_, Some(row)) => ("alias", format!("that of {row}")),
        (Verdict::Passed { .. }, _) if each.values_unchecked => {
            ("passed", format!("{} (values unchecked)", cut.unwrap_or(sass)))
        }
        (Verdict::Passed { .. }, _) => ("passed", cut.unwrap_or(sass)),
        (Verdict::Rejected { reason }, _) => ("REJECTED", reason.clone()),
        (Verdict::Unsupported { reason }, _) => ("unsupported", reason.clone()),
        (Verdict::ToolkitTooOld { reason }, _) => ("toolkit too old", reason.clone()),
        (Verdict::Free, _) => ("free", "nothing, or a modifier of its neighbour".into()),
        (Verdict::Unaudited, _) => ("unaudited", String::new()),
    }
}

fn audit(audit: &Audit) -> Output {
    let all = || audit.benchmarks.iter().chain(&audit.aliases);
    let rows = all().map(|each| {
        let (verdict, detail) = judgement(each);
        let size = if let Verdict::Passed { loop_instructions, .. } = each.verdict {
            loop_instructions.to_string()
        } else {
            String::new()
        };
        [each.id.clone(), verdict.into(), each.ops_per_iteration.to_string(), size, detail]
    });
    let mut lines = columns(["id", "verdict", ">ops", ">loop", "one instance is"], rows);
    let counts =
        ["passed", "alias", "free", "unsupported", "toolkit too old", "REJECTED"].into_iter().filter_map(|verdict| {
            Some(all().filter(|each| judgement(each).0 == verdict).count())
                .filter(|count| *count > 0)
                .map(|count| format!("{count} {verdict}"))
        });
    let tools: Vec<String> = audit.tools.iter().map(|(name, version)| format!("{name} {version}")).collect();
    lines.push(format!("\n{}, with {}: {}.", audit.arch, tools.join(" and "), counts.collect::<Vec<_>>().join(", ")));
    Output::new(lines, audit).answer_is_no(!audit.passed)
}
