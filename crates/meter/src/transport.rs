//! Opens the link that a meter's `port` names.

pub mod hwmon;
mod messages;
mod program;
mod serial;
mod tcp;
mod usbtmc;
mod vxi11;

use crate::ports::{is_usbtmc, path_of};
use crate::{ConfigError, Link, MeterError};
use picojoule_types::MeterConfig;
use std::path::Path;

pub use serial::open_serial;

const TCP: &str = "tcp:";
const VXI11: &str = "vxi11:";

/// A link, or why there is none.
pub type Opened = Result<Box<dyn Link + Send>, MeterError>;

/// What a kind's `port` names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Serial,
    /// A serial port, a USBTMC device, or an address on the network.
    Instrument,
    /// One of the kernel's sensor files.
    Hwmon,
    /// A program and its arguments.
    Program,
}

impl Transport {
    /// Refuses a `port` that is badly written. It opens nothing.
    pub fn check_port(self, port: &str) -> Result<(), ConfigError> {
        match self {
            Self::Serial if is_on_network(port) => Err(ConfigError::BadPort("only SCPI meters can be on the network")),
            Self::Instrument if port.starts_with(TCP) => tcp::address(&port[TCP.len()..], None).map(drop),
            Self::Instrument if port.starts_with(VXI11) => vxi11::address(&port[VXI11.len()..]).map(drop),
            Self::Program => program::words(port).map(drop),
            Self::Serial | Self::Instrument | Self::Hwmon => Ok(()),
        }
    }

    /// Whether `port` is a path whose number may change when the meter is plugged in again.
    pub fn is_device_path(self, port: &str) -> bool {
        matches!(self, Self::Serial | Self::Instrument) && !port.starts_with("usb:") && !is_on_network(port)
    }
}

pub fn is_on_network(port: &str) -> bool {
    port.starts_with(TCP) || port.starts_with(VXI11)
}

/// Opens whatever the meter's `port` names. For kind `command`, that starts the program.
pub fn open_link(config: &MeterConfig) -> Result<Box<dyn Link + Send>, MeterError> {
    crate::check(config)?;
    match crate::model(config.kind.as_str())?.transport {
        Transport::Serial => open_serial(&config.port),
        Transport::Instrument => open_instrument(&config.port),
        Transport::Hwmon => hwmon::open(&config.port),
        Transport::Program => program::start(&config.port),
    }
}

pub fn open_instrument(port: &str) -> Opened {
    if let Some(address) = port.strip_prefix(TCP) {
        return tcp::open(address);
    }
    if let Some(address) = port.strip_prefix(VXI11) {
        return vxi11::open(address);
    }
    let path = path_of(port)?;
    let device = Path::new(&path);
    if is_usbtmc(device) || device.canonicalize().is_ok_and(|target| is_usbtmc(&target)) {
        return usbtmc::open(device);
    }
    open_serial(&path)
}

/// A link's wait, which is 0 if the number makes no sense.
fn duration(seconds: f64) -> std::time::Duration {
    std::time::Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
