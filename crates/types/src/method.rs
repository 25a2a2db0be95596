//! The thresholds and times of the method that a user may change. A run saves them as one block.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Every setting of a sweep and of its fit.
///
/// ```
/// use picojoule_types::Method;
///
/// let mut method = Method::default();
/// method.set("fit.outlier_deviations", "6")?;
/// assert_eq!(method.differences(&Method::default()), ["`fit.outlier_deviations` is 6, not 4.5"]);
/// # Ok::<(), picojoule_types::MethodError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Method {
    /// Fixed once a run has begun.
    pub sweep: SweepSettings,
    /// A run can be fitted again with others.
    pub fit: FitSettings,
}

/// One setting, described for a listing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Setting {
    /// With its part, such as `fit.outlier_deviations`.
    pub name: &'static str,
    /// In the unit that the name ends with.
    pub value: f64,
    /// The lowest value allowed.
    pub least: f64,
    /// The highest value allowed.
    pub most: f64,
    /// Whether it is a count, which takes no fraction.
    pub is_whole: bool,
    /// What it does, in a sentence.
    pub meaning: &'static str,
}

/// Why a setting cannot be taken.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum MethodError {
    /// The name is not among those that can be set here.
    #[error("`{name}` is not one of the settings: {}", known.join(", "))]
    UnknownSetting {
        /// As it was given.
        name: String,
        /// The names that would do.
        known: Vec<&'static str>,
    },
    /// The value is no number, out of range, or a fraction of a count.
    #[error(
        "`{}` takes a {} from {} to {}, not `{given}`",
        setting.name,
        if setting.is_whole { "whole number" } else { "number" },
        setting.least,
        setting.most
    )]
    BadSettingValue {
        /// The setting, with the value that it keeps.
        setting: Setting,
        /// The text that was refused.
        given: String,
    },
}

/// Declares a part of the method. Each setting is written once: its meaning, name, type, default and range.
macro_rules! settings {
    (
        $(#[doc = $about:literal])+
        $part:ident in $prefix:literal {
            $(#[doc = $meaning:literal] $field:ident: $kind:ty = $default:literal, $least:literal..=$most:literal;)+
        }
    ) => {
        $(#[doc = $about])+
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(try_from = "BTreeMap<String, f64>")]
        pub struct $part {
            $(#[doc = $meaning] pub $field: $kind,)+
        }

        impl Default for $part {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl $part {
            /// Each setting of this part, with its present value.
            pub fn settings(&self) -> Vec<Setting> {
                vec![$(Setting {
                    name: concat!($prefix, ".", stringify!($field)),
                    value: f64::from(self.$field),
                    least: f64::from($least),
                    most: f64::from($most),
                    is_whole: stringify!($kind) != "f64",
                    meaning: $meaning.trim(),
                },)+]
            }

            /// As [`Method::set`], and with the same names, but only for this part.
            pub fn set(&mut self, name: &str, value: &str) -> Result<(), MethodError> {
                let value = find(&self.settings(), name)?.parse(value)?;
                $(if name == concat!($prefix, ".", stringify!($field)) {
                    self.$field = value as $kind;
                })+
                Ok(())
            }

            /// As [`Method::differences`], for this part alone.
            pub fn differences(&self, other: &Self) -> Vec<String> {
                differences(&self.settings(), &other.settings())
            }
        }

        /// What a file leaves out has its default.
        impl TryFrom<BTreeMap<String, f64>> for $part {
            type Error = MethodError;

            fn try_from(stored: BTreeMap<String, f64>) -> Result<Self, MethodError> {
                let mut part = Self::default();
                for (field, value) in stored {
                    part.set(&format!("{}.{field}", $prefix), &value.to_string())?;
                }
                Ok(part)
            }
        }
    };
}

settings! {
    /// How a sweep holds its plateaus, and how it watches for trouble.
    SweepSettings in "sweep" {
        /// How long one launch lasts. Keep it from being a multiple or a divisor of NVML's update period.
        launch_s: f64 = 0.037, 0.005..=0.1;
        /// How long power is taken to need for a change of load, until the sweep has timed that itself.
        ramp_s: f64 = 0.3, 0.0..=10.0;
        /// How long a card may keep a higher clock after a load. The floor waits that out.
        linger_s: f64 = 2.3, 0.0..=30.0;
        /// Steady readings may range over this many times the sensor's noise, plus the next two.
        band_noise_deviations: f64 = 5.0, 2.0..=50.0;
        /// Steady readings may also range over this share of the step that began the plateau.
        band_step_percent: f64 = 2.0, 0.0..=20.0;
        /// Steady readings may also range over this share of their level.
        band_level_percent: f64 = 1.0, 0.0..=10.0;
        /// A steady plateau is read until its mean has this standard error.
        target_error_w: f64 = 0.7, 0.01..=10.0;
        /// A steady plateau is read for at least this long, whatever else is set.
        shortest_read_s: f64 = 0.25, 0.2..=10.0;
        /// A noisy sensor is read for no longer than this.
        longest_read_s: f64 = 3.0, 0.2..=30.0;
        /// A plateau that is not steady this long after it was due to end is given up.
        overtime_s: f64 = 4.0, 1.0..=30.0;
        /// Plateaus are lengthened when a long one shows that they miss more than this share of a step.
        shortfall_percent: f64 = 3.0, 0.1..=100.0;
        /// The share of a row's high rate that its low rate aims for.
        low_rate_percent: f64 = 30.0, 15.0..=60.0;
        /// The reference row is visited again after this many visits.
        visits_between_references: u32 = 20, 1..=100;
        /// The reference has drifted when it is this far from its earlier visits, and is back within half of that.
        drift_deviations: f64 = 5.0, 2.0..=100.0;
        /// How often a disturbed visit is tried in one sitting.
        most_tries: u32 = 4, 1..=20;
    }
}

settings! {
    /// Which plateaus a fit uses, what it assumes, and when it flags a row.
    FitSettings in "fit" {
        /// Clocks this near each other are the same. The floor must be measured this near the working clock.
        clock_tolerance_percent: f64 = 1.0, 0.1..=10.0;
        /// A load this near the working clock is corrected to it. One further off is tried again, or flagged.
        clock_correction_percent: f64 = 4.0, 0.1..=10.0;
        /// A plateau with a shorter steady part is left out. The sweep goes by it too.
        shortest_window_s: f64 = 0.15, 0.05..=3.0;
        /// A visit or a step in the floor this far from the model is not noise.
        outlier_deviations: f64 = 4.5, 3.0..=100.0;
        /// Such a visit is left out if its loop has this many visits. With fewer, the row is flagged.
        outvoting_visits: u32 = 4, 4..=1000;
        /// How many steps in the floor may be fitted.
        most_floor_steps: u32 = 8, 0..=50;
        /// The mean of the prior of fast leakage.
        leakage_w_per_c: f64 = 0.5, 0.0..=10.0;
        /// The standard deviation of that prior.
        leakage_deviation_w_per_c: f64 = 0.3, 0.001..=100.0;
        /// The time constant of the temperature that slow leakage follows.
        slow_heat_s: f64 = 30.0, 5.0..=600.0;
        /// How long what ran before a plateau may still show in it.
        carry_over_s: f64 = 0.5, 0.05..=5.0;
        /// How much a companion's cost is assumed to vary from loop to loop, as a standard deviation.
        context_percent: f64 = 5.0, 0.1..=50.0;
        /// What the model is known to miss of any row, as a standard deviation. No interval shrinks past it.
        model_percent: f64 = 0.25, 0.0..=50.0;
        /// A row whose watts are less than this many times a visit's scatter is flagged `below-resolution`.
        resolution_deviations: f64 = 3.0, 0.0..=100.0;
        /// A row whose interval reaches further than this to either side is flagged `imprecise`.
        imprecise_percent: f64 = 45.0, 1.0..=1000.0;
        /// A row this many times off a published cost is flagged `implausible`.
        implausible_factor: f64 = 8.0, 1.0..=1000.0;
        /// Creep, and steps in the floor, are warned of above this size.
        notable_shift_w: f64 = 2.0, 0.0..=100.0;
    }
}

impl Method {
    /// Every setting, with its present value.
    pub fn settings(&self) -> Vec<Setting> {
        [self.sweep.settings(), self.fit.settings()].concat()
    }

    /// Changes the setting with a name such as `fit.outlier_deviations`. After an error nothing has changed.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), MethodError> {
        find(&self.settings(), name)?;
        if name.starts_with("sweep.") { self.sweep.set(name, value) } else { self.fit.set(name, value) }
    }

    /// A phrase for each setting that differs, with this one's value first: "`sweep.ramp_s` is 1, not 0.3".
    pub fn differences(&self, other: &Self) -> Vec<String> {
        differences(&self.settings(), &other.settings())
    }
}

impl FitSettings {
    /// [`Self::clock_tolerance_percent`] as a share of one.
    pub fn clock_tolerance(&self) -> f64 {
        self.clock_tolerance_percent / 100.0
    }

    /// [`Self::clock_correction_percent`] as a share of one, and never less than the tolerance.
    pub fn clock_correction(&self) -> f64 {
        self.clock_correction_percent.max(self.clock_tolerance_percent) / 100.0
    }

    /// [`Self::context_percent`] as a share of one.
    pub fn context(&self) -> f64 {
        self.context_percent / 100.0
    }
}

impl Setting {
    fn parse(self, text: &str) -> Result<f64, MethodError> {
        match text.trim().parse() {
            Ok(value) if self.allows(value) => Ok(value),
            _ => Err(MethodError::BadSettingValue { setting: self, given: text.to_owned() }),
        }
    }

    fn allows(&self, value: f64) -> bool {
        if self.is_whole && value.fract() != 0.0 {
            return false;
        }
        (self.least..=self.most).contains(&value)
    }
}

fn find(settings: &[Setting], name: &str) -> Result<Setting, MethodError> {
    if let Some(setting) = settings.iter().find(|setting| setting.name == name) {
        return Ok(*setting);
    }
    let known = settings.iter().map(|setting| setting.name).collect();
    Err(MethodError::UnknownSetting { name: name.to_owned(), known })
}

fn differences(own: &[Setting], others: &[Setting]) -> Vec<String> {
    let differing = own.iter().zip(others).filter(|(own, other)| own.value != other.value);
    differing.map(|(own, other)| format!("`{}` is {}, not {}", own.name, own.value, other.value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Result<Method, String> {
        serde_json::from_str(json).map_err(|error| error.to_string())
    }

    #[test]
    fn each_setting_is_set_alone_and_survives_a_file() {
        for setting in Method::default().settings() {
            assert!(setting.allows(setting.value), "{setting:?}");
            let mut method = Method::default();
            method.set(setting.name, &setting.most.to_string()).unwrap();
            let difference = format!("`{}` is {}, not {}", setting.name, setting.most, setting.value);
            assert_eq!(method.differences(&Method::default()), [difference]);
            assert_eq!(read(&serde_json::to_string(&method).unwrap()), Ok(method));
        }
    }

    #[test]
    fn an_unknown_name_lists_the_known_ones() {
        let message = Method::default().set("ramp_s", "1").unwrap_err().to_string();
        assert!(message.starts_with("`ramp_s` is not one of the settings: sweep.launch_s, sweep.ramp_s, "));
        assert!(message.ends_with("fit.notable_shift_w"));
    }

    #[test]
    fn the_fit_part_takes_no_setting_of_the_sweep() {
        let message = FitSettings::default().set("sweep.ramp_s", "1").unwrap_err().to_string();
        assert!(message.starts_with("`sweep.ramp_s` is not one of the settings: fit."));
    }

    #[test]
    fn a_bad_value_is_refused_and_changes_nothing() {
        let mut method = Method::default();
        for value in ["", "fast", "1s", "-1", "11", "NaN", "inf"] {
            let error = method.set("sweep.ramp_s", value).unwrap_err();
            assert_eq!(error.to_string(), format!("`sweep.ramp_s` takes a number from 0 to 10, not `{value}`"));
        }
        let error = method.set("sweep.most_tries", "2.5").unwrap_err();
        assert_eq!(error.to_string(), "`sweep.most_tries` takes a whole number from 1 to 20, not `2.5`");
        assert_eq!(method, Method::default());
    }

    #[test]
    fn a_file_may_leave_settings_out_but_is_checked() {
        assert_eq!(read("{}"), Ok(Method::default()));
        let partial = read(r#"{"fit": {"slow_heat_s": 60}}"#).unwrap();
        assert_eq!(partial.differences(&Method::default()), ["`fit.slow_heat_s` is 60, not 30"]);
        assert!(read(r#"{"fit": {"slow_heat_s": 0}}"#).unwrap_err().contains("from 5 to 600"));
        assert!(read(r#"{"fit": {"slow_heat": 60}}"#).unwrap_err().contains("not one of the settings"));
        assert!(read(r#"{"fitt": {}}"#).is_err());
    }

    #[test]
    fn the_manual_has_a_true_line_for_each_setting_and_no_others() {
        let line = |setting: &Setting| {
            let Setting { name, value, least, most, meaning, .. } = setting;
            format!("| `{name}` | {value} | {least} to {most} | {} |", meaning.trim_end_matches('.'))
        };
        let due: Vec<String> = Method::default().settings().iter().map(line).collect();
        let manual = include_str!("../../../docs/reference/sweep.md");
        let is_setting = |line: &&str| line.starts_with("| `sweep.") || line.starts_with("| `fit.");
        let found: Vec<&str> = manual.lines().filter(is_setting).collect();
        assert!(found == due, "the table should be:\n{}", due.join("\n"));
    }
}
