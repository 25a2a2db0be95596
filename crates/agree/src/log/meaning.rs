//! What a column holds, by its heading.

use picojoule_tabular::{Heading, Quantity, plain_name};

/// Parts of a name that make a column power.
const POWER: [&str; 6] = ["power", "pwr", "watt", "gpu_instant", "gpu_average", "leistung"];
/// Parts of a name, and then whole words, that make it something other than a draw.
const NOT_DRAW: [&str; 12] = [
    "limit",
    "viol",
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
const NOT_DRAW_WORDS: [&str; 14] = [
    "min", "minimum", "maximum", "set", "setpoint", "cap", "powercap", "percent", "pct", "profile", "profiles", "max",
    "peak", "range",
];
/// They say what kind of reading it is, and nothing of where it was taken.
const READING_WORDS: [&str; 39] = [
    "power",
    "pwr",
    "pwrdraw",
    "powerdraw",
    "watt",
    "watts",
    "w",
    "mw",
    "draw",
    "usage",
    "consumption",
    "instant",
    "average",
    "avg",
    "mean",
    "nvml",
    "dcgm",
    "fi",
    "dev",
    "active",
    "real",
    "energy",
    "totec",
    "counter",
    "voltage",
    "volt",
    "volts",
    "current",
    "amp",
    "amps",
    "leistung",
    "u",
    "v",
    "i",
    "urms",
    "vrms",
    "irms",
    "pf",
    "factor",
];
const BOARD_WORDS: [&str; 5] = ["board", "card", "graphics", "tbp", "tgp"];
const TOTAL_WORDS: [&str; 2] = ["total", "sum"];
/// With digits or without, they name an input of a meter that may feed the card.
const RAIL_WORDS: [&str; 22] = [
    "", "power", "p", "pcie", "pci", "slot", "pin", "v", "aux", "vhpwr", "hpwr", "input", "ch", "channel", "rail",
    "sensor", "analyzer", "cable", "a", "b", "c", "l",
];
const OTHER_PARTS: [&str; 7] = ["cpu", "eps", "package", "pkg", "dram", "fan", "chip"];
const DEVICE_NAMES: [&str; 23] = [
    "uuid",
    "gpu_uuid",
    "index",
    "gpu",
    "idx",
    "gpu_id",
    "gpu_index",
    "gpu_idx",
    "pci_bus_id",
    "gpu_bus_id",
    "pci_bus",
    "serial",
    "gpu_serial",
    "minor_number",
    "source",
    "device",
    "device_id",
    "device_index",
    "entity",
    "card",
    "meter",
    "host",
    "hostname",
];
/// Such a column says which reading its row holds.
const SENSOR_NAMES: [&str; 11] = [
    "sensor",
    "sensor_id",
    "sensor_name",
    "metric",
    "metric_name",
    "channel",
    "ch",
    "rail",
    "field",
    "variable",
    "outlet",
];

/// Where a reading says that it was taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Board,
    Gpu,
    /// Its name says only that it is power.
    Unsaid,
    Total,
    Rail,
    /// The CPU, say, or the GPU's chip alone.
    OtherPart,
    Unknown,
}

fn words(heading: &Heading) -> Vec<String> {
    plain_name(&heading.stem).split('_').map(String::from).collect()
}

fn says(heading: &Heading, parts: &[&str]) -> bool {
    parts.iter().any(|part| heading.stem.contains(part))
}

fn has_word(heading: &Heading, wanted: &[&str]) -> bool {
    words(heading).iter().any(|word| wanted.contains(&word.as_str()))
}

pub fn may_be_draw(heading: &Heading) -> bool {
    !says(heading, &NOT_DRAW) && !has_word(heading, &NOT_DRAW_WORDS) && !heading.stem.contains('%')
}

pub fn is_power(heading: &Heading) -> bool {
    let is_by_name = matches!(heading.quantity(), None | Some(Quantity::Unclear)) && says(heading, &POWER);
    (is_by_name || heading.quantity() == Some(Quantity::Power)) && may_be_draw(heading)
}

pub fn is_energy(heading: &Heading) -> bool {
    heading.quantity() == Some(Quantity::Energy)
}

/// The drop across a shunt is no supply's voltage.
pub fn is_voltage(heading: &Heading) -> bool {
    let is_by_name = heading.unit.is_none() && (says(heading, &["volt"]) || heading.stem == "u");
    (is_by_name || heading.quantity() == Some(Quantity::Voltage)) && !says(heading, &["shunt"])
}

pub fn is_current(heading: &Heading) -> bool {
    // nvidia-smi has `clocks.current.sm`.
    let says_current = heading.stem.starts_with("current") || heading.stem.ends_with("current");
    let is_by_name = heading.unit.is_none() && (says_current || has_word(heading, &["amps"]) || heading.stem == "i");
    is_by_name || heading.quantity() == Some(Quantity::Current)
}

/// Whether it has no unit, and a word that is one of `symbols` with digits or without, as `V1` and `slot_i` have.
pub fn has_symbol(heading: &Heading, symbols: &[&str]) -> bool {
    let is_symbol = |word: &String| symbols.contains(&word.trim_end_matches(|letter: char| letter.is_ascii_digit()));
    heading.unit.is_none() && words(heading).iter().any(is_symbol)
}

pub fn is_power_factor(heading: &Heading) -> bool {
    heading.unit.is_none() && (has_symbol(heading, &["pf"]) || plain_name(&heading.stem).contains("power_factor"))
}

pub fn is_gpu_memory_power(heading: &Heading) -> bool {
    let says_power = heading.quantity() == Some(Quantity::Power) || says(heading, &POWER);
    says_power && says(heading, &["gpu"]) && says(heading, &["memory"])
}

/// The `1` of `GPU 1 Power`.
pub fn gpu_index(heading: &Heading) -> Option<u32> {
    place_name(heading).replace('_', "").strip_prefix("gpu")?.parse().ok()
}

pub fn is_time(heading: &Heading) -> bool {
    let is_by_name =
        says(heading, &["time", "date", "elapsed", "epoch"]) || ["t", "ts"].contains(&heading.stem.as_str());
    match heading.quantity() {
        Some(Quantity::Time) => true,
        None | Some(Quantity::Unclear) => is_by_name,
        Some(_) => false,
    }
}

pub fn is_device(heading: &Heading) -> bool {
    heading.unit.is_none() && DEVICE_NAMES.contains(&plain_name(&heading.stem).as_str())
}

pub fn is_sensor(heading: &Heading) -> bool {
    heading.unit.is_none() && SENSOR_NAMES.contains(&plain_name(&heading.stem).as_str())
}

/// Whether a log's header would have it.
pub fn is_known(heading: &Heading) -> bool {
    [is_power, is_time, is_energy, is_voltage, is_current].iter().any(|test| test(heading))
}

/// The user need not spell the unit or the punctuation. A unit that is spelled must be its own.
pub fn is_called(heading: &Heading, name: &str) -> bool {
    let squeezed = |name: &str| plain_name(name).replace('_', "");
    let wanted = Heading::new(name);
    let spells_unit = wanted.unit.is_some() && !wanted.stem.eq_ignore_ascii_case(name);
    let is_same_kind = !spells_unit || heading.unit.is_none() || wanted.quantity() == heading.quantity();
    heading.is_called(name) || (is_same_kind && squeezed(&heading.stem) == squeezed(&wanted.stem))
}

/// The words of its name that say where it was taken, such as `gpu_0` for `GPU 0 voltage`.
pub fn place_name(heading: &Heading) -> String {
    let mut places = Vec::new();
    for word in words(heading) {
        let letters = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let is_reading = READING_WORDS.contains(&letters) || (letters == "a" && letters != word);
        places.push(if is_reading { word[letters.len()..].to_owned() } else { word });
    }
    places.retain(|word| !word.is_empty());
    places.join("_")
}

pub fn place(heading: &Heading) -> Place {
    let name = place_name(heading);
    let words: Vec<&str> = name.split('_').filter(|word| !word.is_empty()).collect();
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    let is_rail = |word: &&str| RAIL_WORDS.contains(&word.replace(|letter: char| letter.is_ascii_digit(), "").as_str());
    let is_whole = words.iter().all(|word| *word == "gpu" || BOARD_WORDS.contains(word) || TOTAL_WORDS.contains(word));
    if words.is_empty() {
        Place::Unsaid
    } else if is_whole && (has(&BOARD_WORDS) || (has(&["gpu"]) && has(&TOTAL_WORDS))) {
        Place::Board
    } else if is_whole {
        if has(&["gpu"]) { Place::Gpu } else { Place::Total }
    } else if says(heading, &OTHER_PARTS) {
        Place::OtherPart
    } else if words.iter().all(is_rail) {
        Place::Rail
    } else {
        Place::Unknown
    }
}
