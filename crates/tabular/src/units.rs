//! The units that users' tables give power, time and energy in.

use crate::plain_name;

/// A kind of quantity, and what each of its units is in watts, seconds or joules.
pub struct Units {
    pub of: &'static str,
    scales: &'static [(&'static [&'static str], f64)],
}

pub const POWER: Units =
    Units { of: "power", scales: &[(&["w", "watts"], 1.0), (&["mw"], 1e-3), (&["uw"], 1e-6), (&["kw"], 1e3)] };
pub const TIME: Units = Units {
    of: "time",
    scales: &[
        (&["s", "sec", "secs", "seconds"], 1.0),
        (&["ms"], 1e-3),
        (&["us"], 1e-6),
        (&["ns"], 1e-9),
        (&["minutes"], 60.0),
        (&["h", "hours"], 3600.0),
    ],
};
pub const ENERGY: Units = Units {
    of: "energy",
    scales: &[
        (&["j", "joules"], 1.0),
        (&["mj"], 1e-3),
        (&["uj"], 1e-6),
        (&["kj"], 1e3),
        (&["wh"], 3600.0),
        (&["kwh"], 3.6e6),
    ],
};

impl Units {
    pub fn scale(&self, unit: &str) -> Option<f64> {
        let unit = plain_name(unit);
        self.scales.iter().find(|(names, _)| names.contains(&unit.as_str())).map(|(_, scale)| *scale)
    }

    /// Of the unit that a column's name ends with.
    pub fn in_name(&self, name: &str) -> Option<f64> {
        self.scale(plain_name(name).rsplit('_').next()?)
    }
}

pub fn is_unit(word: &str) -> bool {
    [POWER, TIME, ENERGY].iter().any(|units| units.scale(word).is_some())
}
