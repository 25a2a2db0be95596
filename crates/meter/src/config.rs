//! Reads a meter's settings, and checks what can be checked without the meter.

use crate::model::Points;
use crate::rails::check_rails;
use crate::{ConfigError, MeterError, MeterModel, model, models};
use picojoule_types::{MeasuringPoint, MeterConfig, MeterKind};
use serde::{Deserialize, Deserializer};
use std::ops::RangeInclusive;

/// The kinds that [`parse_meter`] takes: all that need no rig file.
pub fn kinds() -> Vec<&'static str> {
    models().filter(|model| model.scpi_table.is_none()).map(|model| model.name).collect()
}

/// Reads `KIND:PORT` as that meter with all its rails and its usual settings.
pub fn parse_meter(text: &str) -> Result<MeterConfig, MeterError> {
    let (kind, port) = text.split_once(':').ok_or(ConfigError::NotKindAndPort)?;
    if port.is_empty() {
        return Err(ConfigError::NotKindAndPort.into());
    }
    let config = model(kind)?.usual_config(port);
    check(&config)?;
    Ok(config)
}

/// A `kind` that deserialises only if some driver has that name, so that the error gives its place in the file.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct KnownKind(&'static MeterModel);

impl TryFrom<String> for KnownKind {
    type Error = ConfigError;

    fn try_from(name: String) -> Result<Self, ConfigError> {
        model(&name).map(Self)
    }
}

impl From<KnownKind> for MeterKind {
    fn from(kind: KnownKind) -> Self {
        kind.0.name.into()
    }
}

/// Reads a list of meters whose kinds all have a driver. For `#[serde(deserialize_with)]`.
pub fn deserialize_meters<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<MeterConfig>, D::Error> {
    let meters = Vec::<MeterConfig<KnownKind>>::deserialize(deserializer)?;
    Ok(meters.into_iter().map(MeterConfig::with_plain_kind).collect())
}

/// Refuses settings that this kind of meter cannot have. It opens no port.
pub fn check(config: &MeterConfig) -> Result<(), MeterError> {
    let model = model(config.kind.as_str())?;
    check_rails(model, config)?;
    check_baud(model, config)?;
    check_interval(model, config)?;
    check_point(model, config)?;
    check_numbers(config)?;
    check_scpi_table(model, config)?;
    model.transport.check_port(&config.port)?;
    Ok(())
}

fn check_interval(model: &MeterModel, config: &MeterConfig) -> Result<(), ConfigError> {
    match config.interval_ms {
        Some(_) if model.is_on_a_port() => Err(ConfigError::FixedInterval(model.name)),
        Some(interval_ms) => check_range("interval_ms", interval_ms.into(), 1.0..=60_000.0),
        None => Ok(()),
    }
}

fn check_baud(model: &MeterModel, config: &MeterConfig) -> Result<(), ConfigError> {
    if config.baud.is_some() && !model.is_on_a_port() {
        return Err(ConfigError::HasNoBaud(model.name));
    }
    if let Some(baud) = config.baud
        && !model.bauds.contains(&baud)
    {
        return Err(ConfigError::UnknownBaud { kind: model.name, baud, bauds: model.bauds });
    }
    Ok(())
}

fn check_point(model: &MeterModel, config: &MeterConfig) -> Result<(), ConfigError> {
    let is_at_wall = config.point == MeasuringPoint::Wall;
    match model.points {
        Points::Dc if is_at_wall => Err(ConfigError::DcMeterAtWall(model.name)),
        Points::Wall if !is_at_wall => Err(ConfigError::MainsMeterOffWall(model.name)),
        _ => Ok(()),
    }
}

fn check_numbers(config: &MeterConfig) -> Result<(), ConfigError> {
    if let Some(percent) = config.uncertainty_percent {
        check_range("uncertainty_percent", percent, 0.0..=100.0)?;
    }
    if let Some(share) = config.slot_share {
        check_range("slot_share", share, 0.0..=0.5)?;
        if config.point != MeasuringPoint::Cables {
            return Err(ConfigError::KeyOfAnotherPoint("slot_share"));
        }
    }
    if let Some(efficiency) = config.supply_efficiency {
        check_range("supply_efficiency", efficiency, 0.5..=1.0)?;
        if config.point != MeasuringPoint::Wall {
            return Err(ConfigError::KeyOfAnotherPoint("supply_efficiency"));
        }
    }
    Ok(())
}

fn check_range(key: &'static str, value: f64, range: RangeInclusive<f64>) -> Result<(), ConfigError> {
    if range.contains(&value) { Ok(()) } else { Err(ConfigError::OutOfRange { key, range }) }
}

fn check_scpi_table(model: &MeterModel, config: &MeterConfig) -> Result<(), ConfigError> {
    match (&model.scpi_table, &config.scpi) {
        (Some(table), Some(dialogue)) => (table.check)(dialogue),
        (Some(_), None) => Err(ConfigError::MissingScpiTable),
        (None, Some(_)) => Err(ConfigError::UnusedScpiTable),
        (None, None) => Ok(()),
    }
}
