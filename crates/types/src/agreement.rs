//! How a card's NVML readings compare with a meter: `agreement.json`.

use crate::{Estimate, Origin, Record};
use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};
use std::{collections::BTreeMap, fmt};

/// An estimate, or why the data cannot give one.
pub type Quantity = Result<Estimate, String>;

/// Whether a card's own power readings can be trusted, judged against a meter.
#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    /// On the card as a whole.
    pub verdict: Judgement,
    /// The verdict and its grounds, in a sentence.
    pub summary: String,
    /// How far a gain may be from 1 and still agree.
    pub tolerance_percent: f64,
    /// How the verdict follows from the gain, the tolerance and the meter's uncertainty.
    pub decision_rule: String,
    /// What NVML did that no sound sensor does. The card then has no calibration.
    pub faults: Vec<String>,
    /// The quickest reading against the meter, from the lightest load up.
    pub loads: Vec<LoadError>,
    /// `None` if NVML was examined alone.
    pub meter: Option<MeterSummary>,
    /// How two logs were brought onto one clock.
    pub alignment: Option<Alignment>,
    /// One for each way in which NVML gives power or energy.
    pub readings: Vec<ReadingAgreement>,
    /// What was assumed, left out or noticed on the way.
    pub notes: Vec<String>,
    /// For the report. They are not stored.
    #[serde(skip)]
    pub plots: Plots,
}

/// What both instruments read at about one load.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LoadError {
    /// The meter's mean.
    pub meter_w: f64,
    /// NVML's mean.
    pub nvml_w: f64,
    /// NVML less the meter.
    pub error_w: f64,
    /// How many of NVML's values are in the means.
    pub values: usize,
}

/// Where a gain's interval lies against the tolerance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Judgement {
    /// Within it.
    Agree,
    /// Outside it.
    Disagree,
    /// The data cannot tell.
    Undetermined,
}

impl fmt::Display for Judgement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Agree => "agree",
            Self::Disagree => "disagree",
            Self::Undetermined => "undetermined",
        })
    }
}

/// What the meter read over the time that was compared.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeterSummary {
    /// Its kind and port, or its log.
    pub name: String,
    /// Of its gain, if its owner states that.
    pub uncertainty_percent: Option<f64>,
    /// Weighted by time.
    pub mean_w: f64,
    /// The integral of its power.
    pub energy_j: f64,
}

/// How a meter's log was laid over NVML's.
#[derive(Clone, Debug, Serialize)]
pub struct Alignment {
    /// When the meter's log begins, in seconds after NVML's.
    pub meter_starts_after_s: f64,
    /// How far NVML's clock is ahead of the meter's, where both logs have dates.
    pub clock_difference_s: Option<f64>,
    /// That difference, when it is a time zone's.
    pub time_zone_hours: Option<f64>,
    /// How much faster the meter's clock runs.
    pub drift_percent: f64,
    /// The time that both logs cover.
    pub overlap_s: f64,
}

/// One NVML reading, where NVML = gain x meter + offset.
#[derive(Clone, Debug)]
pub struct ReadingAgreement {
    /// Which of NVML's readings this is.
    pub name: String,
    /// On the gain alone: an offset cancels in a table.
    pub verdict: Judgement,
    /// NVML's watts for each of the meter's.
    pub gain: Quantity,
    /// What NVML would read where the meter reads nothing.
    pub offset_w: Quantity,
    /// From one new value to the next.
    pub update_period_ms: Quantity,
    /// The span that each value is the mean of.
    pub window_ms: Quantity,
    /// From the end of that span until the value can be read.
    pub lag_ms: Quantity,
    /// From the start of a load until the reading has made 90 % of its rise.
    pub rise_ms: Quantity,
    /// For the energy counter: its advance over the integral of the quickest power reading.
    pub over_integrated_power: Option<f64>,
}

impl ReadingAgreement {
    /// Each quantity with its JSON name.
    pub fn quantities(&self) -> [(&'static str, &Quantity); 6] {
        [
            ("gain", &self.gain),
            ("offset_w", &self.offset_w),
            ("update_period_ms", &self.update_period_ms),
            ("window_ms", &self.window_ms),
            ("lag_ms", &self.lag_ms),
            ("rise_ms", &self.rise_ms),
        ]
    }
}

/// Each quantity is a number or `null`. Its 95 % interval is under `intervals`, or its reason under `unknown`.
impl Serialize for ReadingAgreement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &self.name)?;
        map.serialize_entry("verdict", &self.verdict)?;
        let mut intervals = BTreeMap::new();
        let mut unknown = BTreeMap::new();
        for (name, quantity) in self.quantities() {
            map.serialize_entry(name, &quantity.as_ref().ok().map(|estimate| estimate.value))?;
            match quantity {
                Ok(estimate) => {
                    intervals.insert(name, [estimate.low, estimate.high]);
                }
                Err(reason) => {
                    unknown.insert(name, reason);
                }
            }
        }
        map.serialize_entry("over_integrated_power", &self.over_integrated_power)?;
        map.serialize_entry("intervals", &intervals)?;
        map.serialize_entry("unknown", &unknown)?;
        map.end()
    }
}

/// What later commands read back from `agreement.json`.
#[derive(Clone, Debug, Deserialize)]
pub struct StoredAgreement {
    /// Whether its readings came from hardware.
    pub origin: Origin,
    /// See [`Agreement::verdict`].
    pub verdict: Judgement,
    /// See [`Agreement::faults`].
    #[serde(default)]
    pub faults: Vec<String>,
    /// `None` if NVML was examined alone.
    pub meter: Option<MeterSummary>,
    /// The quickest comes first.
    pub readings: Vec<StoredReading>,
    /// Who checked which card, and when.
    #[serde(default)]
    pub record: Record,
    /// The card, if it is known.
    pub gpu_uuid: Option<String>,
    /// The file that was written. Without one, its gain may not be the whole board's.
    pub calibration: Option<String>,
}

/// A [`ReadingAgreement`] as it was stored.
#[derive(Clone, Debug, Deserialize)]
pub struct StoredReading {
    /// Which of NVML's readings this is.
    pub name: String,
    intervals: BTreeMap<String, [f64; 2]>,
    #[serde(flatten)]
    values: BTreeMap<String, StoredValue>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
enum StoredValue {
    Number(f64),
    Other(serde::de::IgnoredAny),
}

impl StoredReading {
    /// By a name of [`ReadingAgreement::quantities`]. `None` if it was not found.
    pub fn quantity(&self, name: &str) -> Option<Estimate> {
        let StoredValue::Number(value) = *self.values.get(name)? else { return None };
        let [low, high] = *self.intervals.get(name)?;
        Some(Estimate { value, low, high })
    }
}

/// What a report draws, already thinned to a size that a page can hold.
#[derive(Clone, Debug, Default)]
pub struct Plots {
    /// Watts against seconds on NVML's clock. A NaN breaks the line at a gap.
    pub traces: Vec<Series>,
    /// NVML's watts against the meter's, for the values that the gain was fitted to.
    pub pairs: Vec<Series>,
    /// The two ends of each fitted line.
    pub lines: Vec<Series>,
    /// Watts off that line, against the meter's watts.
    pub residuals: Vec<Series>,
    /// The misfit in watts, against the window in milliseconds.
    pub window_fits: Vec<Series>,
}

/// One line or cloud of points in a plot.
#[derive(Clone, Debug)]
pub struct Series {
    /// Its entry in the legend.
    pub name: String,
    /// Each is `(x, y)`.
    pub points: Vec<(f64, f64)>,
}
