//! The jobs on recipes, which need no GPU.

pub use picojoule_microbench::{Audit, Audited, Catalogue, Entry, Manifest};
pub use picojoule_predict::Match;
pub use picojoule_predict::coverage::Coverage;

use crate::{Destination, Error, kernel::KernelFile};
use picojoule_microbench::{Extras, Tools, richest, verdicts};
use picojoule_predict::{Index, Listing, coverage};
use picojoule_toolkit::Toolkit;
use picojoule_types::{Arch, Verdict};
use std::path::{Path, PathBuf};

const MANIFEST: &str = "a manifest of loops";
const LOOP: &str = "a generated loop";

/// The built-in recipes, and every `*.toml` in `folders`.
///
/// ```
/// let catalogue = picojoule_lab::catalogue::load(&[])?;
/// assert_eq!(catalogue.matching(&["{add,mul}.f32".into()])?.len(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn load(folders: &[PathBuf]) -> Result<Catalogue, Error> {
    Ok(Catalogue::new(&picojoule_store::read_recipes(folders)?)?)
}

/// Checks that the machine code of each loop that `only` matches is what its PTX says. Needs ptxas and nvdisasm.
///
/// ```
/// use picojoule_lab::catalogue::{audit, load};
///
/// assert!(audit(&load(&[])?, &["popc.b32".into()], "sm_90".parse()?)?.passed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn audit(catalogue: &Catalogue, only: &[String], arch: Arch) -> Result<Audit, Error> {
    let chosen = catalogue.matching(only)?;
    Ok(Audit::new(catalogue, &chosen, &Toolkit::find(&[arch], None)?)?)
}

/// Writes one stand-alone PTX file per benchmark into the folder `out`, and `manifest.json`.
pub fn generate(catalogue: &Catalogue, only: &[String], arch: Arch, out: &Destination) -> Result<Manifest, Error> {
    let manifest_file = out.join("manifest.json");
    manifest_file.check(MANIFEST)?;
    let toolkit = Toolkit::find(&[arch], None).ok();
    let manifest = Manifest::new(catalogue, &catalogue.matching(only)?, arch, toolkit.as_ref())?;
    for benchmark in &manifest.benchmarks {
        out.join(&benchmark.file).check(LOOP)?;
    }
    picojoule_store::create_folder(&out.path)?;
    for benchmark in &manifest.benchmarks {
        out.join(&benchmark.file).write(LOOP, &benchmark.ptx)?;
    }
    manifest_file.write_json(MANIFEST, &manifest)?;
    Ok(manifest)
}

/// Which row would stand for each instruction of `files`, were the whole catalogue swept on `arch`.
pub fn coverage_on(catalogue: &Catalogue, files: &[KernelFile], arch: Arch) -> Result<Coverage, Error> {
    let written = coverage::written_opcodes(files)?;
    let extras = Extras { aliases: true, ..Extras::default() };
    // A sweep assembles for the card's own features, unless the suffix says otherwise.
    let richest = if arch.suffix.is_some() { arch } else { richest(arch) };
    let toolkit = Toolkit::find(&[richest, arch], None)?;
    let all = verdicts(catalogue, &catalogue.matching(&[])?, Tools::Auditing(&toolkit), extras)?;
    let usable = all.iter().filter(|each| matches!(each.verdict, Verdict::Passed { .. } | Verdict::Free));
    let listings = usable.map(|each| Listing {
        id: &each.id,
        opcode: &each.opcode,
        aliases: &each.aliases,
        alias_of: each.alias_of.as_deref(),
        is_free: each.verdict == Verdict::Free,
        is_pooled: false,
    });
    Ok(coverage::coverage(written, &Index::new(listings)))
}

/// Which row of `table` stands for each instruction of `files`. Where the table has none, the catalogue says what is free.
pub fn coverage_by(catalogue: &Catalogue, files: &[KernelFile], table: &Path) -> Result<Coverage, Error> {
    let written = coverage::written_opcodes(files)?;
    let rows = picojoule_store::read_table(table)?.rows;
    let unmeasured = catalogue.rows().filter(|entry| rows.iter().all(|row| row.id != entry.id));
    let free: Vec<_> = unmeasured.filter_map(|entry| Some((entry, entry.free_aliases()?))).collect();
    let free = free.iter().map(|(entry, aliases)| Listing {
        id: &entry.id,
        opcode: &entry.recipe().opcode,
        aliases,
        alias_of: None,
        is_free: true,
        is_pooled: false,
    });
    Ok(coverage::coverage(written, &Index::new(free.chain(rows.iter().filter_map(Listing::of)))))
}
