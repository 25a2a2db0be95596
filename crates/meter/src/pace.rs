//! How often meters give readings, and what follows from that for a rig.

use picojoule_types::{MeterConfig, Rig};

/// Stands in for settings that `check` refuses. It is too slow to be fitted.
const UNKNOWN_INTERVAL_S: f64 = 1.0;
/// A slower meter gives too few readings in a sweep's short plateaus.
const SLOWEST_FITTED_INTERVAL_S: f64 = 0.1;

/// About how long one of this meter's readings stands for.
pub fn interval_s(config: &MeterConfig) -> f64 {
    let Ok(model) = crate::model(config.kind.as_str()) else {
        return UNKNOWN_INTERVAL_S;
    };
    match &config.scpi {
        Some(dialogue) if model.scpi_table.is_some() => f64::from(dialogue.interval_ms) / 1000.0,
        _ => config.interval_ms.map_or(model.reading_interval_s, |interval_ms| f64::from(interval_ms) / 1000.0),
    }
}

/// The longest [`interval_s`] among a rig's meters, or 0 if it has none.
pub fn slowest_meter_s(rig: &Rig) -> f64 {
    rig.meters.iter().map(interval_s).fold(0.0, f64::max)
}

/// Whether a sweep can be fitted to the DC meters: they see the whole board, and are quick enough.
pub fn meters_can_be_fitted(rig: &Rig) -> bool {
    let are_quick = rig.dc_meters().all(|meter| interval_s(meter) <= SLOWEST_FITTED_INTERVAL_S);
    are_quick && rig.meters_cover_board()
}
