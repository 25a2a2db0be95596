//! What should make the reader of a roofline doubt it.

/// A doubt about one export. It is said of that file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ExportWarning {
    #[error("{0}")]
    ProfilerComplaint(String),
    #[error("A row's ID is no number, so it is left out.")]
    IdIsNoNumber,
    #[error("A row is cut short, and left out.")]
    CutRow,
    #[error("Its last line has no ending and may be cut short, so it is left out.")]
    CutLastLine,
    #[error("It has no row of units, so base units are assumed.")]
    NoUnits,
    #[error("The unit `{0}` is not known, so what is given in it is left out.")]
    UnknownUnit(String),
    #[error("Packed FP32 instructions were not counted, so FP32 may read low.")]
    PackedFp32NotCounted,
    #[error("Its figures are rounded to as few as three digits; `--print-units base` keeps them whole.")]
    RoundedFigures,
    #[error("Launches with the same ID and kernel in several exports are counted once.")]
    LaunchesRepeated,
}

/// The picture matches on the codes `simulated-table`, `not-the-tables-gpu` and `roofs-of-another-architecture`.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum RooflineWarning {
    #[error("{0}. `ncu --set roofline` collects them.")]
    ExportWithoutMetrics(crate::RooflineError),
    #[error("{file}: a launch passes the peak of {name}, so a counter or the roof is wrong.")]
    AbovePeak { file: String, name: String },
    #[error("{file}: points lack roofs; {}.", if *has_profile { "the profile has none" } else { "--device gives them" })]
    NoRoofs { file: String, has_profile: bool },
    #[error("{gpu} is not the table's GPU, {table_gpu}, so the sweep's roofs and the energies are not its own.")]
    NotTheTablesGpu { gpu: String, table_gpu: String },
    #[error("{file} is from another architecture than {profile}, whose roofs it is given.")]
    RoofsOfAnotherArchitecture { file: String, profile: String },
    #[error("{file}: {assumption}")]
    PredictionAssumes { file: String, assumption: String },
    #[error("{file}: a matrix multiply does not spell its shape, so its FLOPs are left out.")]
    ShapelessMatrixMultiply { file: String },
    #[error("Some launches have no energy, for lack of a count or of a cost in the table.")]
    LaunchesWithoutEnergy,
    #[error("The table is imported: its roofs are the highest rates that its source ran.")]
    ImportedTable,
    #[error("The table is SIMULATED: its roofs and energies say nothing about any GPU.")]
    SimulatedTable,
}
