//! Plans and runs plateaus. Computes no cost.
//!
//! [`Kernels`] are loaded on a bench, a [`Session`] records what runs there into a [`Journal`], and either [`sweep`]
//! or an [`Experiment`] decides what that is.

#![warn(missing_docs)]

mod agenda;
mod buffers;
mod clock_lock;
mod experiment;
mod hold;
mod kernels;
mod ladder;
pub mod levels;
mod load_step;
mod long_holds;
mod loops;
mod plan;
mod rates;
mod recovery;
mod reference;
mod request;
mod response;
pub mod resume;
mod scripts;
mod series;
mod session;
mod settling;
mod sweep;
mod trace;
mod trial;
mod truth;
mod visits;
mod warning;

pub use clock_lock::lock_clock;
pub use experiment::Experiment;
pub use kernels::{Kernels, Loading, Shape};
pub use plan::{Outline, Part, Plan};
pub use request::{Request, Selection};
pub use session::{Journal, Session};
pub use sweep::sweep;
pub use truth::true_costs_pj;
pub use warning::SweepWarning;

use picojoule_bench::{Bench, Progress, SensorError};
use picojoule_gpu::GpuError;
use picojoule_types::Disturbance;

/// Why a sweep or an experiment cannot go on.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum SweepError {
    #[error(transparent)]
    #[strum(transparent)]
    Gpu(#[from] GpuError),
    #[error(transparent)]
    #[strum(transparent)]
    Sensor(#[from] SensorError),
    #[error("cannot save a plateau: {0}")]
    Journal(Box<dyn std::error::Error + Send + Sync>),
    #[error("the method needs the kernel `{id}`, which cannot run here: {reason}")]
    MissingKernel { id: String, reason: String },
    #[error("a sweep needs at least {least_s:.0} s, and the budget is {budget_s:.0} s")]
    BudgetTooSmall { budget_s: f64, least_s: f64 },
    #[error("the meter does not see this card: a load moved NVML by {nvml_w:+.0} W and the meter by {meter_w:+.0} W")]
    MeterDisagrees { nvml_w: f64, meter_w: f64 },
    #[error(transparent)]
    ForgottenRail(#[from] picojoule_bench::ForgottenRail),
    #[error("{sensor} does not follow this card: a full load moved it by {rise_w:+.1} W")]
    NoResponse { sensor: &'static str, rise_w: f64 },
    #[error("the card is throttled even with its warps asleep, so a load adds no power")]
    AlwaysThrottled,
    #[error("{0} has too many gaps to give a mean")]
    Gaps(&'static str),
    #[error("the sweep waited in vain for an end to {0}")]
    Disturbed(Disturbance),
    /// A sweep ends on this, and never returns it.
    #[error("the time is up")]
    OutOfTime,
    #[error("interrupted")]
    Interrupted,
}
