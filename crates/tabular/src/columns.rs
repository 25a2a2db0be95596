//! What a column holds, by its heading.

/// Words that make a power column something other than the board's draw.
const NOT_DRAW: [&str; 12] = [
    "limit",
    "cap",
    "management",
    "smoothing",
    "brake",
    "factor",
    "module",
    "memory",
    "reason",
    "state",
    "apparent",
    "reactive",
];
const DEVICE_NAMES: [&str; 13] = [
    "uuid",
    "gpu_uuid",
    "index",
    "gpu",
    "idx",
    "gpu_id",
    "pci.bus_id",
    "gpu_bus_id",
    "pci.bus",
    "serial",
    "gpu_serial",
    "minor_number",
    "source",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Watts(f64),
    Joules(f64),
    Seconds(f64),
    Other,
}

impl Unit {
    pub fn named(text: &str) -> Option<Self> {
        Some(match text.trim().trim_matches(['[', ']', '(', ')']).to_lowercase().as_str() {
            "w" | "watt" | "watts" => Self::Watts(1.0),
            "mw" | "milliwatts" => Self::Watts(1e-3),
            "uw" | "µw" | "μw" => Self::Watts(1e-6),
            "kw" => Self::Watts(1e3),
            "j" | "joules" => Self::Joules(1.0),
            "mj" => Self::Joules(1e-3),
            "kj" => Self::Joules(1e3),
            "wh" => Self::Joules(3600.0),
            "s" | "sec" | "secs" | "seconds" => Self::Seconds(1.0),
            "ms" | "msec" | "millis" | "milliseconds" => Self::Seconds(1e-3),
            "us" | "µs" | "μs" | "usec" | "micros" | "microseconds" => Self::Seconds(1e-6),
            "ns" | "nanos" | "nanoseconds" => Self::Seconds(1e-9),
            "min" | "minutes" => Self::Seconds(60.0),
            "v" | "mv" | "a" | "ma" | "va" | "%" | "c" | "°c" | "mhz" | "hz" | "mib" => Self::Other,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Heading {
    /// In lower case, without its unit.
    pub name: String,
    pub unit: Option<Unit>,
}

impl Heading {
    pub fn new(text: &str) -> Self {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        let split =
            text.rfind(['[', '(']).or_else(|| text.rfind(['_', ' ', '/'])).map(|at| (&text[..at], &text[at + 1..]));
        match split.and_then(|(name, unit)| Some((name.trim(), Unit::named(unit)?))) {
            Some((name, unit)) => Self { name: name.strip_suffix(" in").unwrap_or(name).into(), unit: Some(unit) },
            None => Self { unit: Unit::named(&text).filter(|unit| *unit != Unit::Other), name: text },
        }
    }

    fn says(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.name.contains(word))
    }

    pub fn is_power(&self) -> bool {
        let by_name = self.unit.is_none() && self.says(&["power", "pwr", "watt", "gpu_instant", "gpu_average"]);
        (by_name || matches!(self.unit, Some(Unit::Watts(_)))) && !self.says(&NOT_DRAW)
    }

    pub fn is_energy(&self) -> bool {
        matches!(self.unit, Some(Unit::Joules(_)))
    }

    pub fn is_total(&self) -> bool {
        self.says(&["total", "sum"])
    }

    pub fn is_time(&self) -> bool {
        let by_name =
            self.says(&["time", "date", "elapsed", "epoch"]) || ["t", "ts", "seconds"].contains(&self.name.as_str());
        by_name && matches!(self.unit, None | Some(Unit::Seconds(_)))
    }

    pub fn is_device(&self) -> bool {
        DEVICE_NAMES.contains(&self.name.as_str())
    }

    pub fn is_called(&self, wanted: &str) -> bool {
        let plain = |name: &str| name.replace([' ', '_', '.', '-'], "");
        plain(&self.name) == plain(&Self::new(wanted).name)
    }
}
