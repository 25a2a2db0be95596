//! `coverage`.

use super::{Command, Context};
use crate::output::{Output, columns};
use crate::remedy::Exit;
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::catalogue::{Coverage, Match, coverage_by, coverage_on};
use picojoule_lab::kernel::KernelFile;
use picojoule_types::Arch;
use std::path::PathBuf;

/// Say which row stands for each instruction of some kernels
#[derive(Args)]
#[command(group = clap::ArgGroup::new("rows").required(true))]
pub struct Flags {
    /// PTX, .cu files, or programs and libraries that hold PTX
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Go by the rows that a sweep could measure on this architecture, such as sm_90a
    #[arg(long, group = "rows")]
    arch: Option<Arch>,
    /// Go by the rows that a sweep has measured: a run folder or its table
    #[arg(long, group = "rows", value_name = "TABLE")]
    table: Option<PathBuf>,
}

impl Flags {
    fn files(&self) -> Vec<KernelFile> {
        self.files
            .iter()
            .map(|path| KernelFile { path: path.clone(), arch: self.arch, ..KernelFile::default() })
            .collect()
    }
}

impl Command for Flags {
    fn run(&self, context: &Context) -> Result<Output, Error> {
        let found = match self.arch {
            Some(arch) => coverage_on(&context.catalogue()?, &self.files(), arch)?,
            None => coverage_by(&context.catalogue()?, &self.files(), &self.table.clone().unwrap_or_default())?,
        };
        Ok(coverage(&found).require(
            found.instructions > 0,
            Exit::Input,
            "there is nothing to cover",
            "Give a file with PTX code in it.",
        ))
    }
}

fn coverage(coverage: &Coverage) -> Output {
    let rows = coverage.spellings.iter().map(|each| {
        let kind = match each.kind {
            Match::Row => "row",
            Match::Alias => "alias",
            Match::Free => "free",
            Match::Nearest => "NEAREST",
            Match::None => "NONE",
        };
        [each.opcode.clone(), each.count.to_string(), kind.into(), each.row.clone().unwrap_or_default()]
    });
    let mut lines = columns(["opcode", ">written", "match", "row"], rows);
    lines.push(match coverage.instruction_share.zip(coverage.spelling_share) {
        Some((instructions, spellings)) => format!(
            "\n{:.2} % of {} instructions, and {:.1} % of {} spellings, have a row or an alias, or are free.",
            100.0 * instructions,
            coverage.instructions,
            100.0 * spellings,
            coverage.spellings.len()
        ),
        None => "\nThe files hold no instructions.".into(),
    });
    Output::new(lines, coverage)
}
