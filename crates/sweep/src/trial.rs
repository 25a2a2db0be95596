//! A loop's first launch: short, under its own deadline, and held against the interpreter, whose values the audit judged.

use picojoule_gpu::{GpuError, Launcher};
use picojoule_microbench::{Parameter, Trial};
use picojoule_types::details::{Details, Mismatch, TrialOutcome, TrialRecord};
use picojoule_types::{Arg, Benchmark, Launch, ModuleId, Role};

/// The launch takes microseconds, and loading its kernel milliseconds.
const DEADLINE_S: f64 = 5.0;

pub struct Tried {
    pub outcome: TrialOutcome,
    pub detail: String,
    mismatch: Option<Mismatch>,
}

impl Tried {
    fn plain(outcome: TrialOutcome) -> Self {
        Self { outcome, detail: String::new(), mismatch: None }
    }

    /// The CUDA process must then be started again.
    pub fn failed(error: &GpuError) -> Self {
        let outcome = if matches!(error, GpuError::Hung { .. }) { TrialOutcome::Hung } else { TrialOutcome::Failed };
        Self { detail: error.to_string(), ..Self::plain(outcome) }
    }

    pub fn note_in(self, details: &mut Details, benchmark: &Benchmark) {
        details.trials.push(TrialRecord {
            benchmark: benchmark.id.clone(),
            outcome: self.outcome,
            detail: self.detail,
        });
        details.mismatches.extend(self.mismatch);
    }
}

pub fn try_once(launcher: &mut dyn Launcher, benchmark: &Benchmark, module: ModuleId) -> Result<Tried, GpuError> {
    if !launcher.has_contents() {
        return Ok(Tried::plain(TrialOutcome::Ran));
    }
    let trial = Trial::for_comparison(benchmark);
    let argument = |&parameter: &Parameter| match parameter {
        Parameter::Word(word) | Parameter::Lanes(word) => Ok(Arg::U32(word)),
        Parameter::Texture(texture) => Ok(Arg::Texture(launcher.upload(trial.contents(parameter))?, texture)),
        buffer => launcher.upload(trial.contents(buffer)).map(Arg::Buffer),
    };
    let launch = Launch {
        module,
        kernel: benchmark.kernel.clone(),
        grid: [1; 3],
        block: [trial.threads, 1, 1],
        shared_bytes: 0,
        args: trial.parameters.iter().map(argument).collect::<Result<_, _>>()?,
    };
    launcher.run(&launch, 1, DEADLINE_S)?;
    if benchmark.is_unemulated || benchmark.role == Role::Latency {
        return Ok(Tried::plain(TrialOutcome::Ran));
    }
    let expected = match trial.emulate() {
        Ok(emulation) => emulation.buffers,
        Err(error) => return Ok(Tried { detail: error.to_string(), ..Tried::plain(TrialOutcome::Differs) }),
    };
    for (argument, interpreter) in expected {
        let Arg::Buffer(buffer) = launch.args[argument] else { continue };
        if matches!(trial.parameters[argument], Parameter::Seeds) {
            continue;
        }
        let gpu = launcher.download(buffer, interpreter.len() as u64)?;
        if let Some(difference) = trial.difference(&interpreter, &gpu) {
            return Ok(Tried {
                outcome: TrialOutcome::Differs,
                detail: format!("in argument {argument}, {difference}"),
                mismatch: Some(Mismatch { kernel: benchmark.kernel.clone(), argument, gpu, interpreter }),
            });
        }
    }
    Ok(Tried::plain(TrialOutcome::Same))
}

/// Tries again after a fault or a hang, and leaves the CUDA process fit for use.
pub fn try_twice(launcher: &mut dyn Launcher, benchmark: &Benchmark, module: ModuleId) -> Result<Tried, GpuError> {
    if let Ok(tried) = try_once(launcher, benchmark, module) {
        return Ok(tried);
    }
    launcher.restart()?;
    match try_once(launcher, benchmark, module) {
        // No run can do without the method's own kernels.
        Err(error) if !matches!(benchmark.role, Role::Floor | Role::Reference | Role::LoopControl) => {
            launcher.restart().map(|()| Tried::failed(&error))
        }
        outcome => outcome,
    }
}
