//! Power meters, and the links to them. Knows no GPU.
//!
//! Each meter is one file in `drivers/`, with its [`MeterModel`], its codec and its emulator. Everything else reads
//! [`models`].
//!
//! ```
//! let config = picojoule_meter::parse_meter("pmd2:/dev/ttyACM0")?;
//! assert_eq!(config.rails, ["all"]);
//! assert_eq!(picojoule_meter::interval_s(&config), 0.01);
//! # Ok::<(), picojoule_meter::MeterError>(())
//! ```

#![warn(missing_docs)]

mod channel;
mod config;
mod device_clock;
mod driver;
mod drivers;
mod emulation;
mod error;
mod handshake;
mod identify;
mod link;
mod model;
mod overheard;
mod pace;
mod polled;
mod ports;
mod rails;
mod socket;
mod transport;

pub use channel::MeterChannel;
pub use config::{KnownKind, check, deserialize_meters, kinds, parse_meter};
pub use driver::{Driver, Reading, connect};
pub use drivers::{model, models, pmd_usb};
pub use emulation::{Emulator, Wiring};
pub use error::{ConfigError, MeterError, MeterFault, OfferedRails};
pub use identify::{Identified, identify, identify_link};
pub use link::{FIRST_BAUD, Link};
pub use model::MeterModel;
pub use pace::{interval_s, meters_can_be_fitted, slowest_meter_s};
pub use ports::{PortInfo, list_ports};
pub use rails::rail_names;
pub use socket::Socket;
pub use transport::{open_link, open_serial};
