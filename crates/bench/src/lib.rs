//! Puts NVML and meters on one clock. The channels are synchronous; [`LiveSensors`] drives them on tokio.
//! Knows nothing of what is running.

mod live;
mod simulated;
mod tally;

pub use live::LiveSensors;
pub use tally::Tally;

use picojoule_meter::MeterFault;
use picojoule_types::{Readings, details::Details};

#[derive(Debug, thiserror::Error)]
pub enum SensorError {
    #[error(transparent)]
    Meter(#[from] MeterFault),
    #[error("NVML stopped giving readings")]
    NvmlLost,
    #[error("cannot start the sampler: {0}")]
    Runtime(std::io::Error),
}

/// Sources that record all the time.
pub trait Sensors {
    /// Everything recorded since the last call. Every meter has an entry, even with no samples.
    fn drain(&mut self) -> Readings;

    /// How NVML's calls went, up to the last [`Self::drain`].
    fn take_details(&mut self) -> Details {
        Details::default()
    }

    /// Fails once for each source that has died. What it recorded before can still be drained.
    fn check(&mut self) -> Result<(), SensorError>;

    /// Tries once to bring back each source that has died, and fails while any is missing.
    fn revive(&mut self) -> Result<(), SensorError>;
}
