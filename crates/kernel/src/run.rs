//! Runs a user's kernel once for its results, on a GPU or on the interpreter.

use crate::analyze::resources::{arch_for, assemble};
use crate::file::MOST_COMPLAINTS;
use crate::{ArgumentSpec, KernelError, KernelFile, KernelWarning, LaunchSpec, Number, Results, Unit, launch};
use picojoule_gpu::Launcher;
use picojoule_ptx::{Function, KernelLaunch, emulate};
use picojoule_types::{Launch, Warnings};
use serde::Serialize;
use std::path::PathBuf;

/// A buffer's values beyond these are only in its file.
const MOST_VALUES_LISTED: usize = 1 << 22;

/// A launch that has passed every check that needs no GPU.
pub struct Checked<'a> {
    pub(crate) file: &'a KernelFile,
    pub(crate) unit: &'a Unit,
    /// The kernel that it runs.
    pub kernel: &'a Function,
    spec: &'a LaunchSpec,
    seed: u64,
}

/// What one launch left behind.
#[derive(Default)]
pub struct Execution {
    /// Its buffers.
    pub results: Results,
    /// On a GPU: how long it took.
    pub time_s: Option<f64>,
    /// On a GPU: what to launch to run it again.
    pub launch: Option<Launch>,
    /// When emulated: its warp instructions.
    pub steps: u128,
    /// What it did otherwise than a user would expect.
    pub warnings: Warnings,
}

/// One buffer after a launch.
#[derive(Debug, Serialize)]
pub struct Buffer {
    /// Its place among the arguments, from 0.
    pub arg: usize,
    /// Of its values, such as `f32`.
    #[serde(rename = "type")]
    pub element: String,
    /// How many it holds.
    pub count: u64,
    /// The first four million.
    pub values: Vec<Number>,
    /// Where all its bytes were saved.
    pub file: Option<PathBuf>,
}

impl Buffer {
    /// A warning if some values are neither listed nor saved.
    pub fn lost_values(&self) -> Option<KernelWarning> {
        if self.count <= MOST_VALUES_LISTED as u64 || self.file.is_some() {
            return None;
        }
        Some(KernelWarning::ValuesCut { listed: MOST_VALUES_LISTED, arg: self.arg })
    }
}

impl<'a> Checked<'a> {
    /// Chooses the kernel among the file's `units`. `seed` fills the buffers that are random.
    pub fn new(
        file: &'a KernelFile,
        units: &'a [Unit],
        name: Option<&str>,
        spec: &'a LaunchSpec,
        seed: u64,
    ) -> Result<Self, KernelError> {
        let (unit, kernel) = file.choose(units, name)?;
        unit.refuse(spec.mistyped(kernel))?;
        let checked = Self { file, unit, kernel, spec, seed };
        launch::check(unit, kernel, &checked.fresh_launch()?, None)?;
        if unit.cubin.is_none() {
            unit.refuse(assemble(unit, arch_for(unit, file.arch), Some(&kernel.name)).objections)?;
        }
        Ok(checked)
    }

    /// With its buffers as they are before any run.
    pub(crate) fn fresh_launch(&self) -> Result<KernelLaunch, KernelError> {
        self.spec.resolve(Some(self.seed))
    }

    /// Statements that could not be read. On a GPU, the driver has the last word on them.
    pub fn unread_statements(&self) -> impl Iterator<Item = KernelWarning> {
        let unread = self.unit.module.diagnostics.iter().take(MOST_COMPLAINTS);
        unread.map(|each| KernelWarning::UnreadStatement { file: self.unit.name.clone(), complaint: each.to_string() })
    }

    /// Runs it on the interpreter, for at most so many warp instructions.
    pub fn emulate(&self, most_steps: u64) -> Result<Execution, KernelError> {
        let unit = self.unit;
        if unit.cubin.is_some() {
            let problem = "it is a cubin, and only PTX can be emulated".into();
            return Err(KernelError::BadKernelFile { path: self.file.path.clone(), problem });
        }
        unit.refuse_unread()?;
        let emulation = emulate(&unit.module, self.kernel, &self.fresh_launch()?, most_steps);
        let emulation = emulation.map_err(|error| unit.blame(error, true))?;
        let mut warnings = Warnings::from_iter(crate::constants::unset(&unit.module, self.kernel));
        warnings.add_all(emulation.skipped_calls.iter().map(|&line| KernelWarning::PrintfSkipped { line }));
        let instructions = unit.module.functions.iter().flat_map(|function| &function.instructions);
        let is_clock = |name: &&str| name.starts_with("%clock") || name.starts_with("%globaltimer");
        let mut executed = instructions.zip(&emulation.counts).filter(|(_, [warps, _])| *warps > 0);
        if let Some((instruction, _)) = executed.find(|(each, _)| each.read().iter().any(is_clock)) {
            warnings.add(KernelWarning::ClockEmulated { line: instruction.position.line });
        }
        Ok(Execution {
            steps: emulation.counts.iter().map(|[warps, _]| warps).sum(),
            warnings,
            results: emulation.buffers,
            ..Execution::default()
        })
    }

    /// Runs it on a GPU. Past `deadline_s` it counts as hung.
    pub fn launch(&self, launcher: &mut dyn Launcher, deadline_s: f64) -> Result<Execution, KernelError> {
        let loaded = launch::load(launcher, self.unit, self.kernel, self.fresh_launch()?)?;
        let time_s = loaded.run_once(launcher, deadline_s)?;
        Ok(Execution {
            results: loaded.download(launcher)?,
            time_s,
            launch: Some(loaded.launch),
            warnings: crate::constants::unset(&self.unit.module, self.kernel).into_iter().collect(),
            ..Execution::default()
        })
    }

    /// The `bytes` of argument `arg` as values, if that is a buffer.
    pub fn buffer(&self, arg: usize, bytes: &[u8]) -> Option<Buffer> {
        let &ArgumentSpec::Buffer { element, count, .. } = self.spec.arguments.get(arg)? else { return None };
        let values = bytes.chunks_exact(element.bytes()).take(MOST_VALUES_LISTED).map(|bytes| element.decode(bytes));
        Some(Buffer { arg, element: element.to_string(), count, values: values.collect(), file: None })
    }
}
