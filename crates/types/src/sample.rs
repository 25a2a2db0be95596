//! What the sensors read.

use crate::Source;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// One poll of NVML. A reading that failed is `None`, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NvmlSample {
    /// On the run's clock.
    pub time_s: f64,
    /// The board's latest power, on cards and drivers that give it.
    pub instant_w: Option<f64>,
    /// Its mean over about the last second.
    pub average_w: Option<f64>,
    /// `nvmlDeviceGetPowerUsage`: one of the two above, depending on card and driver.
    pub usage_w: Option<f64>,
    /// The counter since the driver was loaded.
    pub energy_j: Option<f64>,
    /// The SMs' clock now.
    pub sm_clock_mhz: Option<u32>,
    /// The memory's clock now.
    pub memory_clock_mhz: Option<u32>,
    /// The die's.
    pub temperature_c: Option<u32>,
    /// NVML's mask of what holds the clock down. See [`spoiling_reasons`].
    pub throttle_reasons: Option<u64>,
    /// How many processes have the GPU open, ours included.
    pub processes: Option<u32>,
}

impl NvmlSample {
    /// How many of the clock, the temperature and the throttle reasons it holds.
    pub fn state_readings(&self) -> u8 {
        u8::from(self.sm_clock_mhz.is_some())
            + u8::from(self.temperature_c.is_some())
            + u8::from(self.throttle_reasons.is_some())
    }
}

/// Mean power over the `span_s` that ends at `time_s`. Time that no sample spans is a gap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeterSample {
    /// On the run's clock.
    pub time_s: f64,
    /// How long the meter's readings in it stand for.
    pub span_s: f64,
    /// Summed over the meter's chosen rails.
    pub power_w: f64,
    /// How many of the meter's own readings were averaged.
    pub frames: u32,
    /// The mean of every input, chosen or not, in the order of `picojoule_meter::rail_names`. It is empty for a meter
    /// with one input. Serde leaves it out, because its columns depend on the meter.
    #[serde(skip)]
    pub rails_w: RailPowers,
}

/// The watts on each of a meter's inputs. They are kept in single precision, which is finer than any meter.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct RailPowers {
    watts: [f32; Self::MOST_RAILS],
    count: u8,
}

impl RailPowers {
    /// No meter has more inputs.
    pub const MOST_RAILS: usize = 12;

    /// Keeps the first [`Self::MOST_RAILS`] values.
    pub fn new(rails_w: impl IntoIterator<Item = f64>) -> Self {
        let mut powers = Self::default();
        for (slot, watts) in powers.watts.iter_mut().zip(rails_w) {
            *slot = watts as f32;
            powers.count += 1;
        }
        powers
    }

    /// The watts, in the order in which they were given.
    pub fn iter(&self) -> impl Iterator<Item = f64> {
        self.watts[..usize::from(self.count)].iter().map(|&watts| f64::from(watts))
    }

    /// Whether it holds no rail.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }
}

impl fmt::Debug for RailPowers {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.iter()).finish()
    }
}

/// Samples of all sources, each in time order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Readings {
    /// The card's own readings.
    pub nvml: Vec<NvmlSample>,
    /// A meter that never spoke has an empty list, which voids the sum of all.
    pub meters: BTreeMap<Source, Vec<MeterSample>>,
}

impl Readings {
    /// Adds the samples of the stretch that follows.
    pub fn append(&mut self, later: Self) {
        self.nvml.extend(later.nvml);
        for (source, samples) in later.meters {
            self.meters.entry(source).or_default().extend(samples);
        }
    }

    /// Drops the older samples, so that a long recording stays small.
    pub fn forget_before(&mut self, time_s: f64) {
        self.nvml.drain(..self.nvml.partition_point(|sample| sample.time_s < time_s));
        for samples in self.meters.values_mut() {
            samples.drain(..samples.partition_point(|sample| sample.time_s < time_s));
        }
    }
}

/// One of the three ways in which NVML gives power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NvmlPower {
    /// [`NvmlSample::instant_w`].
    Instant,
    /// [`NvmlSample::usage_w`].
    Usage,
    /// [`NvmlSample::average_w`].
    Average,
}

impl NvmlPower {
    /// Quickest first.
    pub const ALL: [Self; 3] = [Self::Instant, Self::Usage, Self::Average];

    /// Its watts in `sample`, if that has them.
    pub fn of(self, sample: &NvmlSample) -> Option<f64> {
        match self {
            Self::Instant => sample.instant_w,
            Self::Usage => sample.usage_w,
            Self::Average => sample.average_w,
        }
    }
}

/// A source of board power.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sensor {
    /// The sum of the rig's DC meters.
    Meter,
    /// [`NvmlSample::instant_w`].
    NvmlInstant,
    /// [`NvmlSample::usage_w`].
    NvmlUsage,
    /// [`NvmlSample::average_w`].
    NvmlAverage,
    /// Of imported measurements that do not say.
    #[default]
    Unstated,
}

impl Sensor {
    /// `None` unless it is one of NVML's.
    pub fn nvml_reading(self) -> Option<NvmlPower> {
        match self {
            Self::Meter | Self::Unstated => None,
            Self::NvmlInstant => Some(NvmlPower::Instant),
            Self::NvmlUsage => Some(NvmlPower::Usage),
            Self::NvmlAverage => Some(NvmlPower::Average),
        }
    }

    /// How long after a step a reading may still hold power from before it.
    pub fn memory_s(self) -> f64 {
        match self {
            // The meter itself is quick, but clock and temperature come from NVML.
            Self::Meter | Self::NvmlInstant => 0.2,
            Self::NvmlUsage | Self::NvmlAverage | Self::Unstated => 1.1,
        }
    }
}

/// Readings *ripple* if they scatter this many times as much under a load as the sensor does of itself.
pub const RIPPLING: f64 = 2.0;

impl From<NvmlPower> for Sensor {
    fn from(reading: NvmlPower) -> Self {
        match reading {
            NvmlPower::Instant => Self::NvmlInstant,
            NvmlPower::Usage => Self::NvmlUsage,
            NvmlPower::Average => Self::NvmlAverage,
        }
    }
}

impl fmt::Display for Sensor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Meter => "meter",
            Self::NvmlInstant => "nvml-instant",
            Self::NvmlUsage => "nvml-usage",
            Self::NvmlAverage => "nvml-average",
            Self::Unstated => "unstated",
        })
    }
}

/// The bit of an NVML throttle mask that says that the card is at its power limit.
pub const POWER_CAP_REASON: u64 = 0x04;

/// Names the reasons in an NVML throttle mask that pin the power or cut the clock.
pub fn spoiling_reasons(mask: u64) -> Vec<&'static str> {
    const SPOILING: [(u64, &str); 5] = [
        (POWER_CAP_REASON, "power cap"),
        (0x08, "hardware slowdown"),
        (0x20, "software thermal slowdown"),
        (0x40, "hardware thermal slowdown"),
        (0x80, "power brake"),
    ];
    SPOILING.iter().filter(|(bit, _)| mask & bit != 0).map(|(_, name)| *name).collect()
}
