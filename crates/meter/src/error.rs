//! What can go wrong with a meter.

use picojoule_types::MeterKind;
use std::ops::RangeInclusive;
use std::{fmt, io};

/// Why a meter gives no readings.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "meter-")]
pub enum MeterError {
    /// Its settings are wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// Nothing is at the port's path.
    #[error("the port does not exist")]
    MissingPort,
    /// A `usb:` port matches no adapter, or several. Holds those that are plugged in.
    #[error("no single USB serial port has that serial number; there are: {}", list_or_none(.0))]
    NoSuchSerialNumber(Vec<String>),
    /// The user is usually not in the port's group.
    #[error("no permission to open the port")]
    NoPermission,
    /// Ports are opened for one program alone.
    #[error("another program has the port open")]
    Busy,
    /// The path is some other kind of file. Holds the system's words.
    #[error("it cannot be opened as a serial port: {0}")]
    NotSerial(String),
    /// The handshake got no reply.
    #[error("the meter does not answer")]
    Silent,
    /// The handshake got a reply that this model never gives. Holds its start.
    #[error("another device answers: {0}")]
    WrongDevice(String),
    /// The port is still open, but readings are overdue.
    #[error("the meter stopped sending readings")]
    Stalled,
    /// Bytes arrive, but none of them make a reading. Holds the last few.
    #[error("the meter answers, but not with a reading: {0}")]
    Undecodable(String),
    /// It repeats an old value.
    #[error("the meter's display is held, so its readings are not fresh")]
    Held,
    /// The meter did not take a setting that its readings depend on.
    #[error("the meter refused `{command}`: {answer}")]
    Refused {
        /// What was sent.
        command: String,
        /// Its error, or what the setting reads instead.
        answer: String,
    },
    /// Reading or writing failed, as when the meter is unplugged.
    #[error("the link failed: {0}")]
    Link(#[source] io::Error),
    /// Nothing takes a connection at the address. Holds the system's words.
    #[error("it cannot be reached over the network: {0}")]
    Unreachable(String),
    /// The program of a meter of kind `command` did this.
    #[error("the program {0}")]
    Program(String),
    /// The file of a meter of kind `hwmon` cannot be used.
    #[error("{problem}; this machine's power sensors are: {}", list_or_none(.sensors))]
    NoSuchSensor {
        /// What is wrong with the one that was named.
        problem: String,
        /// As `port` would name them.
        sensors: Vec<String>,
    },
}

/// A link that knows more than that it failed passes its own error up inside an [`io::Error`].
impl From<io::Error> for MeterError {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Link)
    }
}

fn list_or_none(items: &[String]) -> String {
    if items.is_empty() { "none".into() } else { items.join(", ") }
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

/// What is wrong with a meter's settings.
#[derive(Debug, PartialEq, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case", prefix = "meter-")]
pub enum ConfigError {
    /// A meter on the command line lacks its colon or its port.
    #[error("write a meter as KIND:PORT, such as pmd-usb:/dev/ttyUSB0")]
    NotKindAndPort,
    /// No driver has this name.
    #[error("there is no meter `{name}`; the kinds are {}", kinds.join(", "))]
    UnknownKind {
        /// As the user wrote it.
        name: String,
        /// The names that there are.
        kinds: Vec<&'static str>,
    },
    /// `rails` is set for this kind, which has one input.
    #[error("a {0} has no rails to choose from")]
    HasNoRails(&'static str),
    /// `rails` is empty, and only the meter itself knows what it could hold.
    #[error("`rails` is empty; name its sensor pairs, or \"all\"")]
    NoPairsChosen,
    /// Nothing would be added up.
    #[error("`rails` is empty; {0}")]
    NoRailsChosen(OfferedRails),
    /// This name in `rails` or `other_rails` is not one of the meter's.
    #[error("there is no rail `{0}`; {1}")]
    UnknownRail(String, OfferedRails),
    /// This rail would be counted twice.
    #[error("the rail `{0}` is listed twice; {1}")]
    RepeatedRail(String, OfferedRails),
    /// This rail is said both to feed the card and not to.
    #[error("the rail `{0}` is in `other_rails`, but `rails` counts it too; list in `rails` only the card's")]
    RailInBoth(String),
    /// This entry of `other_rails` has no words.
    #[error("in `other_rails`, say what `{0}` is wired to, such as \"the CPU\"")]
    UnexplainedRail(String),
    /// The meter's own settings leave it with no input.
    #[error("the meter has no sensor pair in use; set it up with its maker's program first")]
    NoRailsInUse,
    /// The meter does not offer this rate.
    #[error("a {kind} cannot run at {baud} baud; choose from {bauds:?}")]
    UnknownBaud {
        /// The meter's model.
        kind: &'static str,
        /// What was asked for.
        baud: u32,
        /// What it offers.
        bauds: &'static [u32],
    },
    /// `baud` is set for a file or a program.
    #[error("kind `{0}` has no `baud`")]
    HasNoBaud(&'static str),
    /// `interval_ms` is set for a meter whose driver, or `[meter.scpi]`, gives the interval.
    #[error("kind `{0}` takes no `interval_ms` here; that key is for `command`, `hwmon` and [meter.scpi]")]
    FixedInterval(&'static str),
    /// `port` breaks this rule of its kind.
    #[error("{0}")]
    BadPort(&'static str),
    /// This kind cannot be wired to the mains.
    #[error("a {0} measures DC rails, so its `point` cannot be \"wall\"")]
    DcMeterAtWall(&'static str),
    /// This kind cannot be wired inside the machine.
    #[error("a {0} measures only mains, so its `point` must be \"wall\"")]
    MainsMeterOffWall(&'static str),
    /// A number is not in its range.
    #[error("`{key}` must be {} to {}", range.start(), range.end())]
    OutOfRange {
        /// Its key in the rig file.
        key: &'static str,
        /// The values that make sense.
        range: RangeInclusive<f64>,
    },
    /// This key corrects for what a meter at another point misses.
    #[error("`{0}` means nothing at this `point`")]
    KeyOfAnotherPoint(&'static str),
    /// Nothing says how to talk to the meter.
    #[error("kind `scpi` needs a rig file with a [meter.scpi] table")]
    MissingScpiTable,
    /// The meter's driver has a dialogue of its own.
    #[error("[meter.scpi] is only for kind `scpi`")]
    UnusedScpiTable,
    /// The dialogue breaks this rule.
    #[error("in [meter.scpi], {0}")]
    BadScpiTable(&'static str),
}

/// The rails that a meter has, for an error to list.
#[derive(Debug, PartialEq)]
pub struct OfferedRails {
    /// The meter's model.
    pub kind: MeterKind,
    /// What `rails` may hold.
    pub names: Vec<String>,
}

impl fmt::Display for OfferedRails {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "this {} has {}", self.kind, self.names.join(", "))
    }
}
