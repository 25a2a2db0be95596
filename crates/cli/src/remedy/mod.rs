//! What to do about each error, and the exit status that it earns.

mod breakdown;
mod data;
mod kernel;
mod rig;

pub use rig::METERS_MISS;

use picojoule_lab::Error;
use picojoule_lab::errors::{Sharing, SweepError};
use picojoule_types::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    AnswerIsNo = 1,
    Input = 2,
    System = 3,
    Interrupted = 130,
}

type Remedy = (Exit, String);

fn input(remedy: &str) -> Remedy {
    (Exit::Input, remedy.into())
}

fn system(remedy: &str) -> Remedy {
    (Exit::System, remedy.into())
}

/// All that the user is told of a failure.
pub struct Diagnosis {
    pub exit: Exit,
    pub cause: String,
    pub remedy: String,
    pub code: String,
}

impl Diagnosis {
    pub fn of(error: &Error) -> Self {
        let (exit, remedy) = remedy(error);
        Self { exit, cause: error.to_string(), remedy, code: error.code().into() }
    }
}

pub fn sharing(why: &Sharing) -> Diagnosis {
    Diagnosis { exit: Exit::System, cause: why.to_string(), remedy: rig::sharing(why).into(), code: why.code().into() }
}

/// A run cannot be resumed with other rails, and these stop it before its first row.
fn needs_another_rig(cause: &Error) -> bool {
    matches!(cause, Error::Sweep(SweepError::ForgottenRail(_) | SweepError::MeterDisagrees { .. }))
}

fn remedy(error: &Error) -> Remedy {
    match error {
        Error::Agree(error) => data::agreement(error),
        Error::Bench(error) => rig::bench(error),
        Error::Breakdown(error) => breakdown::remedy(error),
        Error::Build(error) => kernel::build(error),
        Error::Catalogue(error) => kernel::catalogue(error),
        Error::Fit(error) => data::fit(error),
        Error::Gpu(error) => rig::gpu(error),
        Error::Import(error) => data::import(error),
        Error::Kernel(error) => kernel::kernel(error),
        Error::Learn(error) => data::learning(error),
        Error::Merge(error) => data::merge(error),
        Error::Method(_) => input("Correct --set. `picojoule sweep --help` lists the settings."),
        Error::Predict(error) => kernel::prediction(error),
        Error::Rails(_) => input(
            "Give --rails the names that head the run's rails-N.csv, as in pcie1,pcie2, or 2=pcie1,pcie2 for its second meter.",
        ),
        Error::Setup(error) => rig::setup(error),
        Error::Roofline(error) => data::roofline(error),
        Error::Store(error) => data::store(error),
        Error::Sweep(error) => rig::sweep(error),
        Error::Tool(error) => kernel::tool(error),
        Error::CannotResume { .. } => input(
            "Resume with the card, driver, tools, recipes and flags that it began with, or start anew with another --out.",
        ),
        Error::NothingToResume => input("Name the run's folder with --out."),
        Error::NotOneCard(_) => input("Choose one with --gpu and its UUID, as `picojoule runs` lists it."),
        Error::CommandFailed(_) => {
            (Exit::AnswerIsNo, "Make sure that it succeeds, and can be run several times over.".into())
        }
        Error::DefaultFailed(cause) => remedy(cause),
        Error::Stopped { cause, .. } if needs_another_rig(cause) => {
            let (exit, first) = remedy(cause);
            (exit, format!("{first}\n        Then start again, with another --out."))
        }
        Error::Stopped { folder, can_resume, cause } => {
            let (exit, first) = remedy(cause);
            let resuming = if *can_resume { "the same command with --resume takes it up, and " } else { "" };
            let folder = folder.display();
            (
                exit,
                format!(
                    "{first}\n        What was recorded is in {folder}; {resuming}`picojoule fit` makes a table of any rows in it."
                ),
            )
        }
    }
}
