//! Decides from a load step which rails to add up, and what each meter then sees.

use super::{Meter, SetupError};
use picojoule_bench::{RailRise, followed_w};
use picojoule_types::{Calibration, MeasuringPoint};

/// The slot carries at most this share of a load on published cards.
const MOST_SLOT_SHARE: f64 = 0.3;
/// A rail that draws more than this feeds something.
const LEAST_LIVE_W: f64 = 0.5;
/// The slot's 3.3 V gives at most 3 A. A steady rail that carries more feeds something else.
const MOST_STEADY_W: f64 = 10.0;

fn is_named_as_a_cable(rail: &RailRise) -> bool {
    ["pcie", "hpwr"].iter().any(|start| rail.name.to_lowercase().starts_with(start))
}

fn describe(rises: &[RailRise]) -> String {
    let each = rises.iter().map(|rail| format!("{} {:+.1} W", rail.name, rail.rise_w).trim().to_owned());
    if rises.is_empty() { "it gave no readings".into() } else { each.collect::<Vec<_>>().join(", ") }
}

/// Sets each meter's `rails` and `point`, and returns what the user should confirm.
pub fn decide(
    meters: &mut [Meter],
    nvml_w: Option<f64>,
    point: Option<MeasuringPoint>,
) -> Result<Vec<String>, SetupError> {
    let mut notes = Vec::new();
    for meter in meters.iter_mut() {
        choose_rails(meter, &mut notes)?;
    }
    if let (Some(point), [meter]) = (point, &mut *meters) {
        meter.config.point = point;
    }
    let mut dc: Vec<&mut Meter> =
        meters.iter_mut().filter(|meter| meter.config.point != MeasuringPoint::Wall).collect();
    let meters_w: f64 = dc.iter().map(|meter| followed_w(&meter.rises)).sum();
    let whole_w = nvml_w.unwrap_or(meters_w);
    if meters_w > Calibration::CREDIBLE_GAIN.end() * whole_w {
        return Err(SetupError::TooMuch { meters_w, nvml_w: whole_w });
    }
    let sees_all = meters_w >= Calibration::CREDIBLE_GAIN.start() * whole_w;
    let is_alone = dc.len() == 1;
    for meter in &mut dc {
        let config_point = point.filter(|_| is_alone);
        meter.config.point =
            config_point.unwrap_or_else(|| likely_point(meter, whole_w, is_alone && sees_all, &mut notes));
        if meter.config.point != MeasuringPoint::Cables {
            meter.config.slot_share = None;
        }
    }
    if !sees_all && !dc.is_empty() {
        notes.push(format!(
            "The meters rose by {meters_w:.0} W, and NVML by {whole_w:.0} W. Check that no cable passes them by."
        ));
    }
    Ok(notes)
}

fn choose_rails(meter: &mut Meter, notes: &mut Vec<String>) -> Result<(), SetupError> {
    for rail in &mut meter.rises {
        rail.follows_load &= meter.config.other_rail(&rail.name).is_none();
    }
    if followed_w(&meter.rises) == 0.0 {
        return Err(SetupError::NotThisCard { meter: meter.config.source().name, rails: describe(&meter.rises) });
    }
    let named =
        meter.rises.iter().filter(|rail| !rail.name.is_empty() && meter.config.other_rail(&rail.name).is_none());
    let is_listed = |rail: &RailRise| meter.config.rails.iter().any(|name| name.eq_ignore_ascii_case(&rail.name));
    let is_kept = |rail: &RailRise| is_listed(rail) && (LEAST_LIVE_W..=MOST_STEADY_W).contains(&rail.low_w);
    let (counted, others): (Vec<&RailRise>, Vec<&RailRise>) =
        named.partition(|rail| rail.follows_load || is_kept(rail));
    for rail in counted.iter().filter(|rail| !rail.follows_load) {
        notes.push(format!("{} does not follow the load, and is kept because `rails` lists it.", rail.name));
    }
    for rail in others.iter().filter(|rail| rail.low_w > LEAST_LIVE_W) {
        notes.push(format!(
            "{} carries {:.1} W, but does not follow the load, so it is left out. If it feeds this card, add it to `rails`.",
            rail.name, rail.low_w
        ));
    }
    meter.config.rails = counted.iter().map(|rail| rail.name.clone()).collect();
    Ok(())
}

/// NVML's own error is as large as the slot's share, so the sum cannot show whether the slot is in it. Only a rail
/// that looks like the slot makes a meter the whole board's.
fn likely_point(meter: &Meter, whole_w: f64, may_be_board: bool, notes: &mut Vec<String>) -> MeasuringPoint {
    let name = meter.config.source().name;
    let following = || meter.rises.iter().filter(|rail| rail.follows_load);
    let is_slot_sized = |rise_w: f64| rise_w <= MOST_SLOT_SHARE * whole_w;
    if is_slot_sized(followed_w(&meter.rises)) && !following().any(is_named_as_a_cable) {
        notes.push(format!("{name} carries so little of the load that it is taken for the slot."));
        return MeasuringPoint::Slot;
    }
    let slot = following().filter(|rail| !is_named_as_a_cable(rail)).min_by(|a, b| a.rise_w.total_cmp(&b.rise_w));
    match slot.filter(|rail| may_be_board && is_slot_sized(rail.rise_w)) {
        Some(rail) => {
            notes.push(format!("{} is taken for the slot. If it is a cable, set `point = \"cables\"`.", rail.name));
            MeasuringPoint::Board
        }
        None => {
            notes.push(format!("No rail of {name} looks like the slot. If one is, set `point = \"board\"`."));
            MeasuringPoint::Cables
        }
    }
}
