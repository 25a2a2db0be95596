//! The jobs that need no GPU: listing, generating and auditing benchmarks.

pub use picojoule_microbench::{Catalogue, Entry};

use crate::{Error, text_file::read_text};
use picojoule_microbench::{Extras, build, module_text};
use picojoule_store::Destination;
use picojoule_toolkit::Toolkit;
use picojoule_types::{Arch, Benchmark, Companion, FORMAT_VERSION, MemoryLevel, Verdict};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::{collections::BTreeMap, fs};

const MANIFEST: &str = "a manifest of loops";
const LOOP: &str = "a generated loop";

/// The built-in recipes, and every `*.toml` in `folders`.
pub fn load(folders: &[PathBuf]) -> Result<Catalogue, Error> {
    let mut files = Vec::new();
    for folder in folders {
        let unreadable = |problem: String| Error::Unreadable { path: folder.clone(), problem };
        let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.map_err(|error| unreadable(error.to_string()))?;
        let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        paths.retain(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")) && !is_hidden(path));
        paths.sort();
        if paths.is_empty() {
            return Err(unreadable("it holds no .toml file of recipes".into()));
        }
        for path in paths {
            files.push((path.display().to_string(), read_text(&path)?));
        }
    }
    Ok(Catalogue::new(&files)?)
}

/// The verdicts on `chosen`. Their companions are audited too, but not returned.
pub(crate) fn verdicts(
    catalogue: &Catalogue,
    chosen: &[&Entry],
    arch: Arch,
    toolkit: Option<&Toolkit>,
    extras: Extras,
) -> Result<Vec<Benchmark>, Error> {
    let mut benchmarks = build(&catalogue.completed(chosen, &[]), arch, toolkit, extras)?.benchmarks;
    benchmarks.retain(|benchmark| chosen.iter().any(|entry| entry.id == benchmark.id));
    Ok(benchmarks)
}

#[derive(Debug, Serialize)]
pub struct Audit {
    pub arch: Arch,
    pub tools: BTreeMap<String, String>,
    /// No loop was rejected.
    pub passed: bool,
    pub benchmarks: Vec<Audited>,
    /// Recipes whose machine code is another's.
    pub aliases: Vec<Audited>,
}

#[derive(Debug, Serialize)]
pub struct Audited {
    pub id: String,
    pub opcode: String,
    pub family: String,
    pub level: Option<MemoryLevel>,
    pub ops_per_iteration: u32,
    pub companions: Vec<Companion>,
    pub values_unchecked: bool,
    pub toggled_share: Option<f64>,
    /// The row with the same machine code, which is measured in its place.
    pub alias_of: Option<String>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

pub fn audit(catalogue: &Catalogue, only: &[String], arch: Arch) -> Result<Audit, Error> {
    let chosen = catalogue.matching(only)?;
    let toolkit = Toolkit::find()?;
    let audited =
        verdicts(catalogue, &chosen, arch, Some(&toolkit), Extras::default())?.into_iter().map(|each| Audited {
            id: each.id,
            opcode: each.opcode,
            family: each.family,
            level: each.level,
            ops_per_iteration: each.ops_per_iteration,
            companions: each.companions,
            values_unchecked: each.is_unemulated,
            toggled_share: each.toggled_share,
            alias_of: each.alias_of,
            verdict: each.verdict,
        });
    let (aliases, benchmarks): (Vec<Audited>, Vec<Audited>) = audited.partition(|each| each.alias_of.is_some());
    let passed = !benchmarks.iter().any(|each| matches!(each.verdict, Verdict::Rejected { .. }));
    Ok(Audit { arch, tools: toolkit.versions(), passed, benchmarks, aliases })
}

#[derive(Debug, Serialize)]
pub struct Manifest {
    pub format_version: u32,
    pub arch: Arch,
    /// ptxas took these files for `arch`. Otherwise only the recipes decided what to leave out.
    pub assembled: bool,
    pub benchmarks: Vec<Generated>,
    pub left_out: Vec<LeftOut>,
}

#[derive(Debug, Serialize)]
pub struct Generated {
    pub id: String,
    pub opcode: String,
    pub file: String,
    pub kernel: String,
    pub ops_per_iteration: u32,
    pub companions: Vec<Companion>,
    pub family: String,
    pub level: Option<MemoryLevel>,
    /// Why a sweep would not measure it.
    pub rejected: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct LeftOut {
    pub id: String,
    pub reason: String,
}

/// Writes one stand-alone PTX file per benchmark, and `manifest.json`.
pub fn generate(catalogue: &Catalogue, only: &[String], arch: Arch, out: &Destination) -> Result<Manifest, Error> {
    let manifest_file = out.join("manifest.json");
    manifest_file.check(MANIFEST)?;
    let chosen = catalogue.matching(only)?;
    // Only the assembler knows what is free. Where it is absent, or too old for `arch`, the recipes decide.
    let judged = |toolkit| verdicts(catalogue, &chosen, arch, toolkit, Extras::default());
    let toolkit = Toolkit::find().ok();
    let assembled = toolkit.as_ref().and_then(|toolkit| judged(Some(toolkit)).ok());
    let is_assembled = assembled.is_some();
    let benchmarks = assembled.map_or_else(|| judged(None), Ok)?;

    let mut loops = Vec::new();
    let mut manifest = Manifest {
        format_version: FORMAT_VERSION,
        arch,
        assembled: is_assembled,
        benchmarks: Vec::new(),
        left_out: Vec::new(),
    };
    for benchmark in benchmarks {
        let Benchmark {
            id, opcode, family, kernel, ops_per_iteration, companions, level, verdict, alias_of, ptx, ..
        } = benchmark;
        let alias = alias_of.map(|row| format!("its machine code is that of `{row}`"));
        // A rejected loop is written, so that its author can read it.
        let is_void = matches!(verdict, Verdict::Free | Verdict::Unsupported { .. });
        if let Some(reason) = verdict.reason().filter(|_| is_void).map(str::to_owned).or(alias) {
            manifest.left_out.push(LeftOut { id, reason });
            continue;
        }
        let rejected = verdict.reason().map(str::to_owned);
        let version = chosen.iter().find(|entry| entry.id == id).map_or("", |entry| &entry.recipe().ptx_version);
        let file = format!("{kernel}.ptx");
        loops.push((out.join(&file), module_text(arch, version, [ptx.as_str()])));
        manifest.benchmarks.push(Generated {
            id,
            opcode,
            file,
            kernel,
            ops_per_iteration,
            companions,
            family,
            level,
            rejected,
        });
    }
    loops.iter().try_for_each(|(file, _)| file.check(LOOP))?;
    fs::create_dir_all(&out.path).map_err(|source| Error::Unwritable { path: out.path.clone(), source })?;
    loops.iter().try_for_each(|(file, text)| file.write(LOOP, text))?;
    manifest_file.write_json(MANIFEST, &manifest)?;
    Ok(manifest)
}
