//! Which GPU is measured, and by what.

use crate::{MeasuringPoint, MeterConfig};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The instruments around one GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rig {
    /// What tables and reports call it.
    pub name: String,
    /// Which of the machine's cards the meters are wired to.
    pub gpu: GpuChoice,
    /// The time between two readings of NVML.
    pub nvml_poll_ms: u32,
    /// Empty for a rig of NVML alone.
    pub meters: Vec<MeterConfig>,
}

impl Rig {
    /// Whether any meter is wired to exactly this point.
    pub fn has_meter_at(&self, point: MeasuringPoint) -> bool {
        self.meters.iter().any(|meter| meter.point == point)
    }

    /// The meters between the power supply and the card.
    pub fn dc_meters(&self) -> impl Iterator<Item = &MeterConfig> {
        self.meters.iter().filter(|meter| meter.point != MeasuringPoint::Wall)
    }

    /// The largest that any DC meter has, if all of them state one.
    pub fn dc_uncertainty_percent(&self) -> Option<f64> {
        let stated: Option<Vec<f64>> = self.dc_meters().map(|meter| meter.uncertainty_percent).collect();
        stated?.into_iter().reduce(f64::max)
    }

    /// Whether the DC meters, added up, see all that the board draws.
    pub fn meters_cover_board(&self) -> bool {
        let has_both_parts = self.has_meter_at(MeasuringPoint::Cables) && self.has_meter_at(MeasuringPoint::Slot);
        has_both_parts || self.has_meter_at(MeasuringPoint::Board)
    }
}

/// How a user picks one of a machine's GPUs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GpuChoice {
    /// CUDA's ordinal.
    Index(u32),
    /// A UUID, or the start of one.
    Uuid(String),
}

/// How a user picks several of a machine's GPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GpuList {
    /// Every one that CUDA sees.
    All,
    /// These, in this order.
    Listed(Vec<GpuChoice>),
}

impl GpuChoice {
    /// Whether this picks the card with that ordinal and UUID.
    pub fn picks(&self, ordinal: usize, uuid: &str) -> bool {
        match self {
            Self::Index(index) => ordinal == *index as usize,
            Self::Uuid(start) => uuid.to_lowercase().starts_with(&start.to_lowercase()),
        }
    }
}

impl Default for GpuChoice {
    fn default() -> Self {
        Self::Index(0)
    }
}

impl fmt::Display for GpuChoice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => index.fmt(out),
            Self::Uuid(uuid) => uuid.fmt(out),
        }
    }
}
