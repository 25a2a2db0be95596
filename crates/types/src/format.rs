//! The kinds of file that picojoule stores, each with a version of its own.

/// A kind of stored file. Its `format_version` field holds the [`Format::version`] that wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `run.json`, and the raw data beside it.
    Run,
    /// The `run.json` of imported measurements.
    Import,
    /// `table.json`, `table.csv` and `table.parquet`.
    Table,
    /// `calibration.json`.
    Calibration,
    /// `agreement.json`.
    Agreement,
    /// `monitor.json`.
    Monitor,
    /// The `manifest.json` of generated loops.
    Manifest,
    /// `validation.json`.
    Validation,
    /// A CSV file of launches and what was measured of them.
    LaunchList,
    /// A profile of what a launch was counted to execute.
    Counts,
    /// A learned model of power.
    PowerModel,
    /// A learned model of power limits.
    CapModel,
    /// `breakdown.json`.
    Breakdown,
    /// A rig file.
    Rig,
    /// A device profile.
    Device,
}

impl Format {
    /// What this build writes, and the newest that it reads. Raise one only together with a migration.
    pub const fn version(self) -> u32 {
        self.describe().1
    }

    /// What users call such a file.
    pub const fn name(self) -> &'static str {
        self.describe().0
    }

    const fn describe(self) -> (&'static str, u32) {
        match self {
            Self::Run => ("run", 1),
            Self::Import => ("import", 1),
            Self::Table => ("table", 1),
            Self::Calibration => ("calibration file", 1),
            Self::Agreement => ("agreement", 1),
            Self::Monitor => ("recording", 1),
            Self::Manifest => ("manifest", 1),
            Self::Validation => ("validation", 1),
            Self::LaunchList => ("list of launches", 1),
            Self::Counts => ("profile of counts", 1),
            Self::PowerModel => ("power model", 1),
            Self::CapModel => ("cap model", 1),
            Self::Breakdown => ("breakdown", 1),
            Self::Rig => ("rig file", 1),
            Self::Device => ("device profile", 1),
        }
    }

    /// Accepts a file of this version or of any older one.
    pub fn check(self, found: u64) -> Result<(), NewerFormat> {
        if found > u64::from(self.version()) {
            return Err(NewerFormat { found, known: self.version() });
        }
        Ok(())
    }
}

/// A file was written by a later picojoule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it has format version {found}, and this picojoule reads up to {known}")]
pub struct NewerFormat {
    /// The file's version.
    pub found: u64,
    /// The newest that this build reads.
    pub known: u32,
}
