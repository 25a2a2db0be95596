//! Writes a rig file that a person can read and go on editing.

use super::Meter;
use crate::RigSpec;
use picojoule_types::{Format, GpuLabel};
use toml::{Table, Value};

const LEADING_KEYS: [&str; 4] = ["kind", "port", "point", "rails"];
/// What only the meter's owner knows, each with an example.
const OWNERS_KEYS: [(&str, &str); 3] =
    [("uncertainty_percent", "1.0"), ("serial", "\"A1234\""), ("calibration_due", "2027-06-30")];

/// A device's own text may hold a line break, which would end the comment.
fn comment(text: &str) -> String {
    format!("# {}\n", text.replace(char::is_control, " "))
}

fn meter_text(meter: &Meter) -> String {
    let mut keys = Table::try_from(&meter.config).unwrap_or_default();
    keys.retain(|_, value| value.as_array().is_none_or(|list| !list.is_empty()));
    let mut text = format!("\n{}[[meter]]\n", comment(&meter.identity));
    let mut sorted: Vec<_> = keys.iter().collect();
    sorted.sort_by_key(|(key, _)| LEADING_KEYS.iter().position(|it| it == key).unwrap_or(LEADING_KEYS.len()));
    text.extend(sorted.iter().map(|(key, value)| format!("{key} = {value}\n")));
    for (key, example) in OWNERS_KEYS.into_iter().filter(|(key, _)| !keys.contains_key(*key)) {
        text += &comment(&format!("{key} = {example}    # from the meter's certificate or label"));
    }
    text
}

pub fn text(spec: &RigSpec, gpu: &GpuLabel, meters: &[Meter]) -> String {
    let given: Table = spec.text.as_deref().and_then(|text| text.parse().ok()).unwrap_or_default();
    let kinds: Vec<&str> = meters.iter().map(|meter| meter.config.kind.as_str()).collect();
    let name =
        given.get("name").cloned().unwrap_or_else(|| format!("{} with {}", gpu.name, kinds.join(" and ")).into());
    let mut text = comment("Written by `picojoule setup`. Run that again after any change to the wiring.");
    text += &format!("format_version = {}\nname = {name}\n", Format::Rig.version());
    // An index can change when the machine restarts. A simulated card has nothing else.
    if spec.has_driver() {
        text += &format!("gpu = {}\n", Value::from(gpu.uuid.as_str()));
    }
    if spec.states_poll {
        text += &format!("nvml_poll_ms = {}\n", spec.rig.nvml_poll_ms);
    }
    text.extend(meters.iter().map(meter_text));
    if let Some(simulation) = given.get("simulation") {
        text += &format!("\n{}", Table::from_iter([("simulation".to_owned(), simulation.clone())]));
    }
    text
}
