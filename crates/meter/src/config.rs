//! What can be checked of a meter's settings without the meter.

use crate::link::FIRST_BAUD;
use crate::{MeterError, pmd_usb, rail_block, scpi};
use picojoule_types::{MeasuringPoint, MeterConfig, MeterKind};

const PANEL_BAUDS: [u32; 8] = [1200, 2400, 4800, 9600, 19_200, 38_400, 57_600, FIRST_BAUD];

pub fn check(config: &MeterConfig) -> Result<(), MeterError> {
    let kind = config.kind;
    let fault = |problem: String| Err(MeterError::Config(problem));
    match kind {
        MeterKind::PmdUsb => drop(choose_rails(config, &pmd_usb::RAILS)?),
        MeterKind::Pmd2 | MeterKind::Benchlab => drop(choose_rails(config, rail_block::rails(kind))?),
        // Its owner names its rails, so only the meter knows them.
        MeterKind::PowerSensor3 if config.rails.is_empty() => {
            return fault("`rails` is empty; name its sensor pairs, or \"all\"".into());
        }
        _ if !kind.has_rails() && !config.rails.is_empty() => {
            return fault(format!("a {kind} has no rails to choose from"));
        }
        _ => {}
    }
    let bauds: &[u32] = match kind {
        MeterKind::PmdUsb => &pmd_usb::BAUDS,
        MeterKind::Pmd2 | MeterKind::Benchlab | MeterKind::PowerSensor3 | MeterKind::WattsUp => &[FIRST_BAUD],
        MeterKind::Pzem004t => &[9600],
        _ => &PANEL_BAUDS,
    };
    if let Some(baud) = config.baud.filter(|baud| !bauds.contains(baud)) {
        return fault(format!("a {kind} cannot run at {baud} baud; choose from {bauds:?}"));
    }
    let is_at_wall = config.point == MeasuringPoint::Wall;
    if kind.has_rails() && is_at_wall {
        return fault(format!("a {kind} measures DC rails, so its `point` cannot be \"wall\""));
    }
    if matches!(kind, MeterKind::WattsUp | MeterKind::Pzem004t) && !is_at_wall {
        return fault(format!("a {kind} measures only mains, so its `point` must be \"wall\""));
    }
    for (key, value, range, point) in [
        ("uncertainty_percent", config.uncertainty_percent, 0.0..=100.0, config.point),
        ("slot_share", config.slot_share, 0.0..=0.5, MeasuringPoint::Cables),
        ("supply_efficiency", config.supply_efficiency, 0.5..=1.0, MeasuringPoint::Wall),
    ] {
        if value.is_some_and(|value| !range.contains(&value)) {
            return fault(format!("`{key}` must be {} to {}", range.start(), range.end()));
        }
        if value.is_some() && point != config.point {
            return fault(format!("`{key}` means nothing at this `point`"));
        }
    }
    match (&config.scpi, kind == MeterKind::Scpi) {
        (Some(dialogue), true) => scpi::check(dialogue).map_err(MeterError::Config),
        (None, true) => fault("kind `scpi` needs a rig file with a [meter.scpi] table".into()),
        (Some(_), false) => fault("[meter.scpi] is only for kind `scpi`".into()),
        (None, false) => Ok(()),
    }
}

/// The indices in `known` of the rails that `config` names.
pub fn choose_rails(config: &MeterConfig, known: &[&str]) -> Result<Vec<usize>, MeterError> {
    if config.rails == [MeterConfig::ALL_RAILS] && !known.is_empty() {
        return Ok((0..known.len()).collect());
    }
    let fault =
        |problem: String| MeterError::Config(format!("{problem}; this {} has {}", config.kind, known.join(", ")));
    let mut indices = Vec::new();
    for rail in &config.rails {
        let mut named = (0..known.len()).filter(|&index| known[index].eq_ignore_ascii_case(rail));
        let index = named.next().ok_or_else(|| fault(format!("there is no rail `{rail}`")))?;
        if indices.contains(&index) {
            return Err(fault(format!("the rail `{rail}` is listed twice")));
        }
        indices.push(index);
    }
    if indices.is_empty() { Err(fault("`rails` is empty".into())) } else { Ok(indices) }
}

/// `KIND:PORT`, with all its rails.
pub fn parse_meter(text: &str) -> Result<MeterConfig, String> {
    let split = text.split_once(':').filter(|(_, port)| !port.is_empty());
    let (kind, port) = split.ok_or("write a meter as KIND:PORT, such as pmd-usb:/dev/ttyUSB0")?;
    let kind = MeterKind::try_from(kind.to_owned())?;
    let config = MeterConfig::new(kind, port, kind.usual_point());
    check(&config).map(|()| config).map_err(|error| error.to_string())
}
