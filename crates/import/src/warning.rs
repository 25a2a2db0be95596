//! What should make the reader of an imported table doubt it.

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ImportWarning {
    #[error("The column `{0}` holds no rate, so it has no row.")]
    EmptyRateColumn(String),
    #[error("The column `{0}` names several cards, and all are fitted as one.")]
    SeveralCards(String),
    #[error("The counts rest on guesses, which `predict` lists.")]
    GuessedCounts,
    #[error("Without ptxas, spills are not counted.")]
    SpillsNotCounted,
    #[error("`{0}` is both measured and quoted. The quoted cost is left out.")]
    MeasuredAndQuoted(String),
    #[error("No prediction will use rows that name no PTX opcode: {0}.")]
    UnknownOpcodes(String),
    #[error("No prediction will use accesses whose id lacks -l1, -l2 or -dram: {0}.")]
    AccessesWithoutLevel(String),
    #[error(
        "`{id}` is implausible: its rate is {times:.1} times the peak of the {gpu}. A rate counts instructions, not \
         FLOPs or bytes. Check that, and --device."
    )]
    RateAbovePeak { id: String, times: f64, gpu: String },
    #[error(
        "A line draws {watts:.0} W, above the profile's limit of {limit_w} W. Check --device. The table states no limit."
    )]
    PowerAboveLimit { watts: f64, limit_w: f64 },
}
