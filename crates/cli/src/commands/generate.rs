//! `generate`.

use super::{Command, Context};
use crate::flags::{Force, Only};
use crate::output::Output;
use crate::remedy::Exit;
use clap::Args;
use picojoule_lab::Error;
use picojoule_lab::catalogue::{Manifest, generate};
use picojoule_types::Arch;
use std::path::{Path, PathBuf};

/// Write each row's loop as a stand-alone PTX file
#[derive(Args)]
pub struct Flags {
    /// The architecture, such as sm_90
    #[arg(long)]
    arch: Arch,
    /// The folder for the PTX files and manifest.json
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    only: Only,
}

impl Command for Flags {
    fn run(&self, context: &Context) -> Result<Output, Error> {
        let found = generate(&context.catalogue()?, &self.only.only, self.arch, &self.force.at(&self.out))?;
        let remedy = "Choose other rows with --only, or another --arch.";
        Ok(manifest(&found, &self.out).require(
            !found.benchmarks.is_empty(),
            Exit::Input,
            "every row was left out",
            remedy,
        ))
    }
}

fn manifest(manifest: &Manifest, folder: &Path) -> Output {
    let Manifest { arch, assembled, benchmarks, left_out, .. } = manifest;
    let mut lines: Vec<String> =
        left_out.iter().map(|each| format!("Left out {}: {}.", each.id, each.reason)).collect();
    lines.extend(
        benchmarks
            .iter()
            .filter_map(|each| Some(format!("The audit rejects {}: {}.", each.id, each.rejected.as_ref()?))),
    );
    lines.extend((!assembled).then(|| format!("No ptxas here knows {arch}, so the files were not checked.")));
    lines.push(format!("Wrote {} PTX file(s) for {arch} and manifest.json to {}.", benchmarks.len(), folder.display()));
    Output::new(lines, manifest)
}
