//! What can spoil a plateau.

use crate::{Plateau, Purpose};
use serde::{Deserialize, Serialize};
use std::fmt;

/// What befell a plateau, as the sweep saw it at the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Disturbance {
    /// Cut short at the power limit, and followed by a lower rate.
    PowerCap,
    /// Cut short by a thermal or hardware slowdown.
    Slowdown,
    /// It ran away from the working clock.
    ClockDrift,
    /// Its power never levelled off, so a long stretch was averaged.
    Unsteady,
    /// The GPU paused between launches.
    Stall,
    /// Something else had the GPU open.
    OtherProcess,
    /// The sensor missed too much of it.
    SensorGap,
    /// The sensor kept giving one value.
    StuckSensor,
    /// The reference kernel no longer drew what it had drawn before.
    ReferenceDrift,
    /// It did so for a moment only, or the fit found watts that no loop of ours drew.
    HiddenLoad,
    /// NVML's energy counter disagreed with its power readings.
    EnergyCounter,
    /// The kernel faulted.
    Fault,
    /// The kernel did not end by its deadline.
    Hang,
}

impl Disturbance {
    /// Whether the plateau's power must stay out of the fit.
    pub fn voids(self) -> bool {
        !matches!(self, Self::ClockDrift | Self::Unsteady)
    }

    /// Whether the card itself held the load back, so that a lower rate may succeed.
    pub fn is_throttling(self) -> bool {
        matches!(self, Self::PowerCap | Self::Slowdown)
    }

    /// Whether it shows only at the next reference, and so casts doubt on all since the one before.
    pub fn reaches_back(self) -> bool {
        matches!(self, Self::ReferenceDrift | Self::EnergyCounter)
    }

    /// One for each of `plateaus`: its own, or else that of the reference that ends its stretch.
    pub fn of_each(plateaus: &[Plateau]) -> Vec<Option<Self>> {
        let mut all = Vec::with_capacity(plateaus.len());
        // What the next reference found, and in which sitting.
        let mut ahead: Option<(u32, Self)> = None;
        for plateau in plateaus.iter().rev() {
            let own = plateau.disturbance;
            let is_void = own.is_some_and(Self::voids);
            match own {
                Some(own) if own.reaches_back() => ahead = Some((plateau.sitting, own)),
                _ if plateau.purpose == Purpose::Reference && !is_void => ahead = None,
                _ => {}
            }
            let reads_power = plateau.purpose != Purpose::Latency;
            match ahead {
                Some((sitting, cause)) if !is_void && reads_power && sitting == plateau.sitting => {
                    all.push(Some(cause));
                }
                _ => all.push(own),
            }
        }
        all.reverse();
        all
    }
}

impl fmt::Display for Disturbance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::PowerCap => "the power limit",
            Self::Slowdown => "a thermal or hardware slowdown",
            Self::ClockDrift => "a drifting clock",
            Self::Unsteady => "power that did not level off",
            Self::Stall => "a pause between launches",
            Self::OtherProcess => "another process on the GPU",
            Self::SensorGap => "gaps in the meter or NVML",
            Self::StuckSensor => "a stuck sensor",
            Self::ReferenceDrift => "a drifting reference kernel",
            Self::HiddenLoad => "a load that NVML does not list",
            Self::EnergyCounter => "an energy counter that disagreed with the power readings",
            Self::Fault => "a kernel that faulted",
            Self::Hang => "a kernel that hung",
        })
    }
}
