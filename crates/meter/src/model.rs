//! What the rest of picojoule may know about a model of meter.

use crate::identify::Probe;
use crate::transport::Transport;
use crate::{ConfigError, Driver, Emulator, Link, MeterError, Wiring};
use picojoule_types::{MeasuringPoint, MeterConfig, ScpiConfig};
use std::collections::BTreeMap;

/// A driver that has found its meter, or why there is none.
pub type Connected = Result<Box<dyn Driver>, MeterError>;

/// One model of meter. Checks of settings, help, the simulator and the tests all work from this.
#[derive(Debug)]
pub struct MeterModel {
    /// Its `kind` in a rig file, in lower case.
    pub name: &'static str,
    pub(crate) transport: Transport,
    pub(crate) rails: Rails,
    pub(crate) points: Points,
    /// The rates that `baud` may ask for.
    pub(crate) bauds: &'static [u32],
    /// About how long one reading stands for.
    pub(crate) reading_interval_s: f64,
    /// Only for a meter whose dialogue, and so whose interval, the rig file gives.
    pub(crate) scpi_table: Option<ScpiTable>,
    /// How `identify` knows it on a port of unknown kind. With none, its owner must name the kind.
    pub(crate) probes: &'static [Probe],
    /// Identifies the meter and starts its readings. The settings have been checked.
    pub(crate) connect: fn(&mut dyn Link, &MeterConfig) -> Connected,
    /// Makes the device's side of the protocol.
    pub(crate) emulate: fn(Wiring, &MeterConfig) -> Box<dyn Emulator>,
    /// The rails to which the emulator wires the card's cables and slot.
    pub(crate) emulated_rails: &'static [&'static str],
}

/// The inputs that `rails` chooses from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rails {
    /// The meter gives one figure.
    None,
    Fixed(&'static [&'static str]),
    /// The names are stored on the meter, so they can be checked only once it is connected. Each input also answers
    /// to one of these.
    NamedByOwner(&'static [&'static str]),
}

/// Where a meter can be wired.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Points {
    /// The board, the cables or the slot.
    Dc,
    Wall,
    /// Usually the wall.
    Any,
}

/// How a driver uses `[meter.scpi]`.
#[derive(Debug)]
pub struct ScpiTable {
    pub check: fn(&ScpiConfig) -> Result<(), ConfigError>,
    /// The dialogue that its emulator speaks.
    pub emulated: fn() -> ScpiConfig,
}

impl MeterModel {
    /// Whether it is a device on a port, rather than a file or a program.
    pub(crate) fn is_on_a_port(&self) -> bool {
        matches!(self.transport, Transport::Serial | Transport::Instrument)
    }

    /// Whether [`crate::identify`] can find it. One question finds every SCPI meter.
    pub fn can_be_identified(&self) -> bool {
        !self.probes.is_empty() || self.transport == Transport::Instrument
    }

    /// This meter with all its rails and its usual settings.
    pub fn usual_config(&self, port: &str) -> MeterConfig {
        let point = match self.points {
            Points::Dc => MeasuringPoint::Board,
            Points::Wall | Points::Any => MeasuringPoint::Wall,
        };
        let rails = match self.rails {
            Rails::None => Vec::new(),
            Rails::Fixed(_) | Rails::NamedByOwner(_) => vec![MeterConfig::ALL_RAILS.to_owned()],
        };
        MeterConfig {
            kind: self.name.into(),
            port: port.to_owned(),
            point,
            rails,
            other_rails: BTreeMap::new(),
            baud: None,
            interval_ms: None,
            uncertainty_percent: None,
            serial: None,
            calibration_due: None,
            slot_share: None,
            supply_efficiency: None,
            scpi: None,
        }
    }

    /// The settings under which its emulator reads the card: all of it, or the whole machine from the wall.
    pub fn wired_to_the_card(&self, port: &str) -> MeterConfig {
        MeterConfig {
            rails: self.emulated_rails.iter().map(ToString::to_string).collect(),
            scpi: self.scpi_table.as_ref().map(|table| (table.emulated)()),
            ..self.usual_config(port)
        }
    }

    /// A meter of this model that has just been powered up. Its front panel is set to match `config`.
    pub fn emulator(&self, wiring: Wiring, config: &MeterConfig) -> Box<dyn Emulator> {
        (self.emulate)(wiring, config)
    }
}
