//! Power meters: one byte-level codec each, and the serial transport. Knows no GPU.

mod channel;
mod config;
mod device_clock;
mod link;
pub mod pmd_usb;
mod polled;
pub mod powersensor3;
mod pzem;
mod rail_block;
mod scpi;
mod serial;
mod socket;
mod watts_up;

pub use channel::MeterChannel;
pub use config::{check, parse_meter};
pub use link::Link;
pub use serial::open_serial;
pub use socket::Socket;

use picojoule_types::{MeterConfig, MeterKind};
use std::io;

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "meter-")]
pub enum MeterError {
    #[error("{0}")]
    Config(String),
    #[error("the port does not exist")]
    MissingPort,
    #[error("no single USB serial port has that serial number; there are: {}", if .0.is_empty() { "none".into() } else { .0.join(", ") })]
    NoSuchSerialNumber(Vec<String>),
    #[error("no permission to open the port")]
    NoPermission,
    #[error("another program has the port open")]
    Busy,
    #[error("it cannot be opened as a serial port: {0}")]
    NotSerial(String),
    #[error("the meter does not answer")]
    Silent,
    #[error("another device answers: {0}")]
    WrongDevice(String),
    #[error("the meter stopped sending readings")]
    Stalled,
    #[error("the link failed: {0}")]
    Link(#[from] io::Error),
}

/// An error, and which of a rig's meters it befell.
#[derive(Debug, thiserror::Error)]
#[error("meter {name}: {error}")]
pub struct MeterFault {
    /// Its kind and port.
    pub name: String,
    /// What went wrong.
    pub error: MeterError,
}

/// The sum of the chosen rails at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub power_w: f64,
    /// By the meter's own clock at its nominal rate, if it has one. It may slip at a gap.
    pub device_time_s: Option<f64>,
    /// Readings were lost just before this one.
    pub follows_gap: bool,
}

/// A meter that has been identified and is delivering readings.
pub trait Driver: Send {
    /// Model and firmware, and settings that affect the readings.
    fn identity(&self) -> String;

    /// How long a polled meter usually takes to answer. Its readings cannot come more often.
    fn reply_time_s(&self) -> f64 {
        0.0
    }

    /// Appends what has arrived, waiting at most `wait_s` for it.
    fn poll(&mut self, link: &mut dyn Link, now_s: f64, wait_s: f64, out: &mut Vec<Reading>) -> io::Result<()>;

    /// Leaves the meter as it was found.
    fn stop(&mut self, link: &mut dyn Link) -> io::Result<()>;
}

/// Identifies the meter and starts its readings.
pub fn connect(config: &MeterConfig, link: &mut dyn Link) -> Result<Box<dyn Driver>, MeterError> {
    check(config)?;
    Ok(match config.kind {
        MeterKind::PmdUsb => Box::new(pmd_usb::Stream::connect(link, config)?),
        MeterKind::PowerSensor3 => Box::new(powersensor3::Stream::connect(link, config)?),
        MeterKind::WattsUp => Box::new(watts_up::Stream::connect(link)?),
        MeterKind::Pmd2 | MeterKind::Benchlab => Box::new(rail_block::connect(link, config)?),
        MeterKind::Pzem004t => Box::new(pzem::connect(link, config)?),
        MeterKind::Wt210 | MeterKind::Wt310 | MeterKind::Gpm8213 | MeterKind::Hmc8015 | MeterKind::Scpi => {
            Box::new(scpi::connect(link, config)?)
        }
    })
}

/// Active power cannot exceed volts times amps, which stands in for the checksum that text replies lack.
fn is_plausible(watts: f64, volts: f64, amps: f64) -> bool {
    watts.abs() <= 1.1 * (volts * amps).abs() + 10.0
}
