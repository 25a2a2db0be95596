//! The units that users' tables give their numbers in.

use crate::heading::{LOST, folded};

/// What to tell a user whose unit is [`Quantity::Unclear`].
pub const LOST_MICRO: &str =
    "a character of its unit was lost, and may have been a µ; save the file as UTF-8, or write u for µ";

/// What a unit measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Quantity {
    /// In watts.
    Power,
    /// In seconds.
    Time,
    /// In joules.
    Energy,
    /// In volts.
    Voltage,
    /// In amperes.
    Current,
    /// Percent, degrees, hertz, bytes and the like, which are never converted.
    Other,
    /// The file's encoding lost a character that may have been a µ, or only a no-break space.
    Unclear,
}

/// A unit that is known by name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit {
    /// What it measures.
    pub quantity: Quantity,
    /// How many of the quantity's base unit it is.
    pub scale: f64,
}

impl Unit {
    pub(crate) const UNCLEAR: Self = Self { quantity: Quantity::Unclear, scale: f64::NAN };

    /// Reads a symbol or a name in any case, perhaps in brackets. Nothing but a µ can be lost before a lone s, W or J.
    ///
    /// ```
    /// use picojoule_tabular::Unit;
    /// assert_eq!(Unit::named("[\u{fffd}s]").map(|unit| unit.scale), Some(1e-6));
    /// ```
    #[inline]
    pub fn named(text: &str) -> Option<Self> {
        Self::from_plain(text).or_else(|| Self::from_any(text))
    }

    fn from_any(text: &str) -> Option<Self> {
        let text = folded(text);
        let inner = text.trim().trim_matches(['[', ']', '(', ')']);
        let inner = inner.trim().trim_start_matches([LOST, '°']);
        // `m_w` is no milliwatt, but `Watt-Hour` is one unit.
        if inner.contains("hour") || inner.ends_with("w-h") || inner.contains(['%', '·']) {
            return Self::from_plain(&inner.replace([' ', '-', '_', '·'], ""));
        }
        Self::from_plain(inner)
    }

    /// The capitals are those of nvidia-smi's cells, which are many.
    fn from_plain(text: &str) -> Option<Self> {
        use Quantity::{Current, Energy, Other, Power, Time, Voltage};
        let (quantity, scale) = match text {
            "W" | "w" | "watt" | "watts" => (Power, 1.0),
            "mW" | "mw" | "milliwatt" | "milliwatts" => (Power, 1e-3),
            "uw" | "microwatt" | "microwatts" => (Power, 1e-6),
            "kw" | "kilowatt" | "kilowatts" => (Power, 1e3),
            "j" | "joule" | "joules" | "ws" => (Energy, 1.0),
            "mj" | "millijoule" | "millijoules" => (Energy, 1e-3),
            "uj" | "microjoule" | "microjoules" => (Energy, 1e-6),
            "nj" => (Energy, 1e-9),
            "pj" => (Energy, 1e-12),
            "kj" => (Energy, 1e3),
            "mwh" => (Energy, 3.6),
            "wh" | "watthour" | "watthours" => (Energy, 3600.0),
            "kwh" | "kilowatthour" | "kilowatthours" => (Energy, 3.6e6),
            "s" | "sec" | "secs" | "second" | "seconds" => (Time, 1.0),
            "ms" | "msec" | "msecond" | "millis" | "milliseconds" => (Time, 1e-3),
            "us" | "usec" | "usecond" | "micros" | "microseconds" => (Time, 1e-6),
            "ns" | "nsec" | "nsecond" | "nanos" | "nanoseconds" => (Time, 1e-9),
            "min" | "mins" | "minute" | "minutes" => (Time, 60.0),
            "h" | "hr" | "hrs" | "hour" | "hours" => (Time, 3600.0),
            "v" | "volt" | "volts" | "vdc" => (Voltage, 1.0),
            "mv" | "millivolts" => (Voltage, 1e-3),
            "uv" => (Voltage, 1e-6),
            "a" | "amp" | "amps" | "ampere" | "amperes" | "adc" => (Current, 1.0),
            "ma" | "milliamps" => (Current, 1e-3),
            "ua" => (Current, 1e-6),
            "%" | "%tdp" | "percent" | "c" | "degc" | "va" | "var" | "ah" | "mah" | "rpm" => (Other, 1.0),
            "hz" | "khz" | "mhz" | "ghz" | "kib" | "mib" | "gib" | "kb" | "mb" | "gb" => (Other, 1.0),
            _ => return None,
        };
        Some(Self { quantity, scale })
    }
}
