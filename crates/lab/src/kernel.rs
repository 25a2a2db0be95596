//! What a user's kernel holds and executes, by reading it or by putting counters into it.

pub use picojoule_kernel::analyze::{Report as Analysis, Subject};
pub use picojoule_kernel::instrument::{CountsProfile as Counts, Options as CounterOptions, Report as Instrumentation};
pub use picojoule_kernel::{ArgumentSpec, Constant, KernelFile, LaunchSpec, Override, parse_override, parse_sizes};

use crate::{Destination, Error};
use picojoule_kernel::analyze::Analyzer;
use picojoule_kernel::{features, instrument::Measured};
use picojoule_store::{append_features, check_vacant, create_folder, read_stored};
use picojoule_types::Format;
use std::path::{Path, PathBuf};

const GRAPH: &str = "a picture of control flow";
pub(crate) const COUNTS: &str = "a profile of counts";

pub(crate) fn read_counts(path: Option<&Path>) -> Result<Option<Measured>, Error> {
    let Some(path) = path else { return Ok(None) };
    Ok(Some(Measured::new(path, read_stored(path, Format::Counts)?)))
}

/// The files that an analysis reads and writes beside its kernel.
#[derive(Clone, Debug, Default)]
pub struct AnalysisFiles {
    /// A profile of the launch, whose counts replace the assumptions.
    pub counts: Option<PathBuf>,
    /// Where to draw the kernel's control flow.
    pub graph: Option<Destination>,
    /// Where to save the PTX that its line numbers refer to.
    pub save_ptx: Option<Destination>,
    /// A table to add the launch's features to, for a [model](crate::model).
    pub features: Option<PathBuf>,
}

/// Counts what a file's kernels hold, and what a launch of one executes.
///
/// ```
/// use picojoule_lab::kernel::{KernelFile, LaunchSpec, Subject, analyze};
///
/// let file = KernelFile { path: "../../examples/saxpy.ptx".into(), ..KernelFile::default() };
/// let arguments = vec!["f32:2".parse()?, "buf:f32:64=1".parse()?, "buf:f32:64=3".parse()?];
/// let launch = LaunchSpec { grid: [2, 1, 1], block: [32, 1, 1], shared_bytes: 0, arguments };
/// let subject = Subject { file, kernel: None, launch: Some(launch), overrides: Default::default() };
/// let analysis = analyze(&subject, &Default::default())?;
/// // Two arrays of 64 words, in sectors of 32 bytes.
/// assert_eq!(analysis.kernels[0].global_load_sectors.map(|count| count.0), Some(16));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn analyze(subject: &Subject, files: &AnalysisFiles) -> Result<Analysis, Error> {
    let measured = read_counts(files.counts.as_deref())?;
    let analyzer = Analyzer::load(subject, measured.as_ref())?;
    if let Some(out) = &files.graph {
        // A picture is of one kernel.
        analyzer.chosen_ptx()?;
        out.check(GRAPH)?;
    }
    // Saved first, since an error names its lines too.
    if let Some(out) = &files.save_ptx {
        out.write("saved PTX", analyzer.chosen_ptx()?)?;
    }
    let analysis = analyzer.analyze()?;
    let Some(kernel) = analysis.kernels.first() else { return Ok(analysis) };
    if let (Some(path), Some(found)) = (&files.features, &analysis.features) {
        append_features(path, &features::kernel_csv(&kernel.name, found))?;
    }
    if let Some(out) = &files.graph {
        out.write(GRAPH, &picojoule_report::flow_picture(kernel))?;
    }
    Ok(analysis)
}

/// Writes the file's PTX with counters in it. Several modules make `out` a folder.
pub fn instrument(file: &KernelFile, options: &CounterOptions, out: &Destination) -> Result<Instrumentation, Error> {
    out.check_apart_from([&file.path])?;
    let mut report = picojoule_kernel::instrument::instrument(file, options)?;
    let is_folder = report.modules.len() > 1;
    if is_folder {
        check_vacant(&out.path)?;
        create_folder(&out.path)?;
    }
    for module in &mut report.modules {
        let destination = if is_folder { out.join(&module.file) } else { out.clone() };
        destination.write("an instrumented module", &module.ptx)?;
        module.file = destination.path;
    }
    Ok(report)
}

/// Writes a profile to `out`, from the bytes of the counters of a module that was instrumented with these options.
pub fn rebuild(
    file: &KernelFile,
    options: &CounterOptions,
    counters: &Path,
    out: &Destination,
) -> Result<Counts, Error> {
    out.check_apart_from([&file.path, &counters.to_owned()])?;
    let counts = picojoule_kernel::instrument::rebuild(file, options, counters)?;
    out.write_json(COUNTS, &counts)?;
    Ok(counts)
}
