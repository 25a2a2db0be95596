//! Where a prediction's constants and costs come from.

use crate::{DeviceProfile, Model, PredictError};
use picojoule_tabular::{TYPED_FILE_BYTES, read_text};
use picojoule_types::Table;
use std::path::{Path, PathBuf};

/// Where the constants and the costs come from. At least one is needed.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    /// A run folder, a table file or a shipped table's name.
    pub table: Option<PathBuf>,
    /// A built-in profile's name, or a profile's file.
    pub device: Option<String>,
    /// In place of the profile's.
    pub clock_mhz: Option<u32>,
    /// The launches follow each other for seconds, so a card that starts slowly has reached its clock.
    pub is_sustained: bool,
    /// Estimate registers without ptxas.
    pub skips_ptxas: bool,
}

impl DeviceProfile {
    /// The text of a profile's file, or else of the built-in one with that name.
    pub fn text_of(name: &str) -> Result<String, PredictError> {
        if !Path::new(name).is_file() {
            return Ok(Self::built_in_text(name)?.into());
        }
        let text = read_text(Path::new(name), TYPED_FILE_BYTES);
        text.map_err(|error| PredictError::BadProfile { name: name.into(), problem: error.to_string() })
    }
}

impl Basis {
    /// The profile that `device` names.
    pub fn named_profile(&self) -> Result<Option<DeviceProfile>, PredictError> {
        let Some(name) = &self.device else { return Ok(None) };
        Ok(Some(DeviceProfile::parse(&DeviceProfile::text_of(name)?, name)?))
    }

    /// `table` is the one that this names, once it has been read.
    pub fn model<'t>(&self, table: Option<&'t Table>) -> Result<Model<'t>, PredictError> {
        let mut profile = match self.named_profile()? {
            Some(profile) => profile,
            None => DeviceProfile::of_table(table.ok_or(PredictError::NoBasis)?)?,
        };
        if self.is_sustained || self.clock_mhz.is_some() {
            profile.cold_start = None;
        }
        if let Some(clock_mhz) = self.clock_mhz {
            profile.clock_mhz = clock_mhz.into();
        }
        Model::new(profile, table)
    }
}
