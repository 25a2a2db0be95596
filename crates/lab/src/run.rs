//! Runs a user's kernel, on a GPU or on the interpreter, after checking all that can be checked.

pub use picojoule_kernel::instrument::{Counted, Counting};
pub use picojoule_kernel::{Number, run::Buffer};

use crate::kernel::{COUNTS, KernelFile, LaunchSpec};
use crate::recording::check_out;
use crate::{Destination, Error, Host, Progress, RigSpec};
use picojoule_bench::{Bench, BenchError, Repeat, SETTLE_S, open_launcher};
use picojoule_gpu::Launcher;
use picojoule_kernel::instrument::Runner;
use picojoule_kernel::run::{Checked, Execution};
use picojoule_store::{create_folder, replace};
use picojoule_types::{Origin, Sensor, Warnings};
use serde::Serialize;
use std::path::PathBuf;

const MEASURE_S: f64 = 5.0;

/// What runs the kernel.
#[derive(Clone, Debug)]
pub enum Where {
    /// The interpreter, which checks every access.
    Emulator {
        /// It gives up after so many warp instructions.
        most_steps: u64,
    },
    /// A card.
    Gpu {
        /// Which one, and its sensors.
        rig: Box<RigSpec>,
        /// A launch that takes longer has hung.
        deadline_s: f64,
        /// Then repeat the launch for some seconds, and measure its energy.
        with_energy: bool,
    },
}

/// A launch to run.
#[derive(Clone, Debug)]
pub struct Request {
    /// The kernels.
    pub file: KernelFile,
    /// Needed if the file has several.
    pub kernel: Option<String>,
    /// Its sizes and arguments.
    pub launch: LaunchSpec,
    /// Fills the buffers that are random.
    pub seed: u64,
    /// What runs it.
    pub place: Where,
    /// A new or empty folder for each buffer's raw bytes.
    pub out: Option<PathBuf>,
    /// Then run it again with counters, and write their profile there.
    pub counting: Option<(Counting, Destination)>,
}

/// What a launch did.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Its kernel's full name.
    pub kernel: String,
    /// `None` when emulated, as are the next two.
    pub gpu: Option<String>,
    /// Whether that card is real.
    pub origin: Option<Origin>,
    /// Of the first launch.
    pub time_s: Option<f64>,
    /// If it was asked for.
    pub energy: Option<Energy>,
    /// If they were asked for.
    pub counts: Option<SavedCounts>,
    /// After the first launch.
    pub buffers: Vec<Buffer>,
    /// Why these may not be what a user expects.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// Of one launch among many back to back.
#[derive(Debug, Serialize)]
pub struct Energy {
    /// The board's floor included.
    pub energy_j: f64,
    /// The board's mean.
    pub power_w: f64,
    /// How many it is the mean of.
    pub launches: u64,
    /// What read it.
    pub sensor: Sensor,
}

/// What the counters found, and where their profile is.
#[derive(Debug, Serialize)]
pub struct SavedCounts {
    /// The profile.
    pub file: PathBuf,
    /// What it holds, and what the counting cost.
    #[serde(flatten)]
    pub counted: Counted,
}

struct Job<'a> {
    request: &'a Request,
    checked: Checked<'a>,
    report: Report,
}

impl Job<'_> {
    fn count(&mut self, plain: &mut Execution, runner: Runner) -> Result<(), Error> {
        let Some((counting, out)) = &self.request.counting else { return Ok(()) };
        let counted = counting.count(&self.checked, plain, runner)?;
        out.write_json(COUNTS, &counted.profile)?;
        self.report.counts = Some(SavedCounts { file: out.path.clone(), counted });
        Ok(())
    }

    fn launch(
        &mut self,
        launcher: &mut dyn Launcher,
        deadline_s: f64,
        host: &mut dyn Host,
    ) -> Result<Execution, Error> {
        if !launcher.has_contents() {
            return Err(BenchError::NoContents.into());
        }
        for unread in self.checked.unread_statements() {
            host.warn(&unread.into());
        }
        let execution = self.checked.launch(launcher, deadline_s)?;
        self.report.gpu = Some(launcher.device().name.clone());
        self.report.origin = Some(launcher.device().origin());
        self.report.time_s = execution.time_s;
        Ok(execution)
    }

    fn execute(&mut self, host: &mut dyn Host) -> Result<Execution, Error> {
        match self.request.place {
            Where::Emulator { most_steps } => {
                let mut execution = self.checked.emulate(most_steps)?;
                self.count(&mut execution, Runner::Emulator)?;
                Ok(execution)
            }
            Where::Gpu { ref rig, deadline_s, with_energy: false } => {
                let mut launcher = open_launcher(rig, host)?;
                let mut execution = self.launch(launcher.as_mut(), deadline_s, host)?;
                self.count(&mut execution, Runner::Gpu(launcher.as_mut(), deadline_s))?;
                Ok(execution)
            }
            Where::Gpu { ref rig, deadline_s, with_energy: true } => {
                let mut bench = Bench::open(rig, self.request.seed, 0, host)?;
                self.report.warnings.add_all(bench.others_work("energy"));
                let mut execution = self.launch(bench.launcher.as_mut(), deadline_s, host)?;
                self.report.energy = energy(&mut bench, &execution, deadline_s, host)?;
                self.count(&mut execution, Runner::Gpu(bench.launcher.as_mut(), deadline_s))?;
                Ok(execution)
            }
        }
    }
}

fn show_energy(host: &mut dyn Host, done_s: f64) {
    host.show(Progress { done_s, planned_s: SETTLE_S + MEASURE_S, doing: "measuring energy" });
}

fn energy(bench: &mut Bench, first: &Execution, deadline_s: f64, host: &mut dyn Host) -> Result<Option<Energy>, Error> {
    let Some(launch) = &first.launch else { return Ok(None) };
    let repeat = Repeat { launch, once_s: first.time_s, settle_s: SETTLE_S, measure_s: MEASURE_S, deadline_s };
    let steady = repeat.measure(bench, host, show_energy)?;
    let energy_j = steady.power_w * steady.period_s;
    Ok(Some(Energy { energy_j, power_w: steady.power_w, launches: steady.launches, sensor: bench.sensor }))
}

/// Runs a launch once, and gives its buffers.
///
/// ```
/// use picojoule_lab::run::{Request, Where, run};
/// use picojoule_lab::kernel::{KernelFile, LaunchSpec};
///
/// let file = KernelFile { path: "../../examples/saxpy.ptx".into(), ..KernelFile::default() };
/// let arguments = vec!["f32:2".parse()?, "buf:f32:64=1".parse()?, "buf:f32:64=3".parse()?];
/// let launch = LaunchSpec { grid: [2, 1, 1], block: [32, 1, 1], shared_bytes: 0, arguments };
/// let place = Where::Emulator { most_steps: 1000 };
/// let request = Request { file, kernel: None, launch, seed: 1, place, out: None, counting: None };
/// let report = run(&request, &mut picojoule_lab::Unattended)?;
/// assert_eq!(report.buffers[1].values[0].real(), Some(2.0 * 1.0 + 3.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn run(request: &Request, host: &mut dyn Host) -> Result<Report, Error> {
    check_out(request.out.as_deref())?;
    let units = request.file.load()?;
    let checked = Checked::new(&request.file, &units, request.kernel.as_deref(), &request.launch, request.seed)?;
    if let Some((counting, out)) = &request.counting {
        out.check(COUNTS)?;
        counting.check(&checked)?;
    }
    let report = Report { kernel: checked.kernel.name.clone(), ..Report::default() };
    let mut job = Job { request, checked, report };
    let execution = job.execute(host)?;
    job.report.warnings.add_all(execution.warnings);
    for (arg, bytes) in execution.results {
        let Some(mut buffer) = job.checked.buffer(arg, &bytes) else { continue };
        if let Some(folder) = &request.out {
            create_folder(folder)?;
            replace(buffer.file.insert(folder.join(format!("arg{arg}.bin"))), &bytes)?;
        }
        job.report.warnings.add_all(buffer.lost_values());
        job.report.buffers.push(buffer);
    }
    Ok(job.report)
}
