//! What a sweep tells its user on the way.

use picojoule_bench::BenchWarning;
use picojoule_gpu::GpuError;
use picojoule_types::Sensor;

/// Something went wrong, and the sweep goes on.
#[derive(Clone, Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum SweepWarning {
    #[error("{why}, so the loops are unaudited: the compiler may have folded them.")]
    Unaudited { why: String },
    #[error("`{id}` was given up: {error}.")]
    RowGivenUp { id: String, error: GpuError },
    #[error("{error}. Starting CUDA again.")]
    RestartingCuda { error: GpuError },
    #[error("{what}. Waiting up to {patience_s:.0} s.")]
    Waiting { what: String, patience_s: f64 },
    #[error(
        "The sensor is slow: with {sensor} a plateau takes {plateau_s:.1} s, {slowness:.1} times the usual, so {effect}."
    )]
    SlowSensor { sensor: Sensor, plateau_s: f64, slowness: f64, effect: &'static str },
    #[error(
        "The usual plateaus read {percent:.0} % of a step less than long ones, so each now settles for {settle_s:.1} s, and \
         fewer fit into a minute."
    )]
    PlateausLengthened { percent: f64, settle_s: f64 },
    #[error("The reference kernel's power moved and stayed there, so rows from before and after differ.")]
    ReferenceMoved,
    #[error(transparent)]
    #[strum(transparent)]
    Sensor(BenchWarning),
    #[error("The calibration is not used: the table is fitted to the meter itself.")]
    CalibrationUnused,
}

impl SweepWarning {
    /// It still matters once the sweep is over.
    pub fn lasts(&self) -> bool {
        !matches!(self, Self::RestartingCuda { .. } | Self::Waiting { .. })
    }
}
