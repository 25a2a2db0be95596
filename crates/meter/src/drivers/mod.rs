//! The registry of meters.

use crate::{ConfigError, MeterModel};

/// Declares each module, and registers its `MODELS`.
macro_rules! drivers {
    ($($module:ident,)*) => {
        $(pub mod $module;)*
        const FAMILIES: &[&[MeterModel]] = &[$($module::MODELS),*];
    };
}

// Lists of meters come in this order.
drivers! {
    pmd_usb,
    rail_block,
    powersensor3,
    scpi,
    watts_up,
    pzem,
    hwmon,
    command,
}

/// Every meter that has a driver.
pub fn models() -> impl Iterator<Item = &'static MeterModel> {
    FAMILIES.iter().copied().flatten()
}

/// The meter of this name, in any case.
pub fn model(name: &str) -> Result<&'static MeterModel, ConfigError> {
    let found = models().find(|model| model.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| ConfigError::UnknownKind {
        name: name.to_owned(),
        kinds: models().map(|model| model.name).collect(),
    })
}
