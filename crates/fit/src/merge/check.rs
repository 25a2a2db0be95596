//! Which tables may be merged.

use super::cards::uuid;
use crate::compare::compare;
use picojoule_types::{Change, FitSettings, Origin, Table};

/// Cards of one model boost to clocks this far apart. Further, they were set differently.
const CLOCK_SPREAD: f64 = 0.05;
/// Two runs of one card may differ by this share, beyond their noise.
const REPEAT_TOLERANCE: f64 = 0.05;

/// Why tables do not merge. Each table is called by the name that it was given with.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum MergeError {
    /// The list is empty.
    #[error("there is no table to merge")]
    NothingToMerge,
    /// Each one's verdict is to repeat it.
    #[error("every one of these sweeps is to be repeated")]
    AllSpoiled,
    /// A simulated figure must never pass for a measured one.
    #[error("{simulated} is simulated and {hardware} is from hardware, and the two never merge")]
    MixedOrigins {
        /// A table from the simulator.
        simulated: String,
        /// A table from a card.
        hardware: String,
    },
    /// An imported table does not say which card it is from.
    #[error("{0} is imported, and only sweeps merge")]
    ImportedTable(String),
    /// They are of different models of GPU, or at different clocks.
    #[error("{name} has {what} {found}, and {first} has {expected}")]
    UnlikeTables {
        /// The table that differs.
        name: String,
        /// "the GPU" or "the clock".
        what: &'static str,
        /// What that table has.
        found: String,
        /// The table that all are held against.
        first: String,
        /// What the first has.
        expected: String,
    },
    /// Two runs of one card differ by more than chance, so one of them is wrong or the card has changed.
    #[error("{name} and {first} are of one card, and contradict each other. {how}")]
    RunsContradict {
        /// The later of the two.
        name: String,
        /// The earlier.
        first: String,
        /// What has changed.
        how: String,
    },
    /// No card is like the others.
    #[error("every card is unlike the others. {}", .0.join("; "))]
    AllOdd(Vec<String>),
    /// A run would count double.
    #[error("{name} is the same run as {first}")]
    SameRunTwice {
        /// The later of the two.
        name: String,
        /// The earlier.
        first: String,
    },
    /// It is itself merged, or names no run.
    #[error("{0} is not the table of one run")]
    NotOneRun(String),
}

type Named = (String, Table);

pub fn check(tables: &[Named]) -> Result<(), MergeError> {
    let first = tables.first().ok_or(MergeError::NothingToMerge)?;
    if let Some((name, _)) = tables.iter().find(|(_, table)| table.imported.is_some()) {
        return Err(MergeError::ImportedTable(name.clone()));
    }
    for (at, named) in tables.iter().enumerate() {
        check_origin(named, first)?;
        check_is_new_run(named, &tables[..at])?;
        check_alike(named, first)?;
    }
    Ok(())
}

fn check_origin((name, table): &Named, (first_name, first): &Named) -> Result<(), MergeError> {
    if table.origin == first.origin {
        return Ok(());
    }
    if table.origin == Origin::Simulated {
        return Err(MergeError::MixedOrigins { simulated: name.clone(), hardware: first_name.clone() });
    }
    Err(MergeError::MixedOrigins { simulated: first_name.clone(), hardware: name.clone() })
}

fn check_is_new_run((name, table): &Named, earlier: &[Named]) -> Result<(), MergeError> {
    if table.sources.len() != 1 || table.rows.iter().any(|row| row.cards.is_some()) {
        return Err(MergeError::NotOneRun(name.clone()));
    }
    match earlier.iter().find(|(_, other)| other.sources == table.sources && other.time == table.time) {
        Some((first, _)) => Err(MergeError::SameRunTwice { name: name.clone(), first: first.clone() }),
        None => Ok(()),
    }
}

pub fn is_same_clock(a_mhz: f64, b_mhz: f64) -> bool {
    (a_mhz / b_mhz).ln().abs() <= FitSettings::default().clock_tolerance()
}

/// Cards may choose different clocks of themselves. One card, or a lock, may not.
fn check_alike((name, table): &Named, (first_name, first): &Named) -> Result<(), MergeError> {
    let is_chosen = uuid(table) != uuid(first) && table.locked_clock_mhz.or(first.locked_clock_mhz).is_none();
    let are_apart = |own_mhz: f64, first_mhz: f64| {
        if is_chosen { (own_mhz / first_mhz - 1.0).abs() > CLOCK_SPREAD } else { !is_same_clock(own_mhz, first_mhz) }
    };
    let (what, found, expected) = match table.clock_mhz.zip(first.clock_mhz) {
        _ if table.gpu != first.gpu => ("the GPU", table.gpu.clone(), first.gpu.clone()),
        Some((own_mhz, first_mhz)) if are_apart(own_mhz, first_mhz) => {
            ("the clock", format!("{own_mhz} MHz"), format!("{first_mhz} MHz"))
        }
        _ => return Ok(()),
    };
    Err(MergeError::UnlikeTables { name: name.clone(), what, found, first: first_name.clone(), expected })
}

/// Holds each card's runs against its first.
pub fn check_repeats(tables: &[&Named]) -> Result<(), MergeError> {
    for (at, named @ (name, table)) in tables.iter().enumerate() {
        let Some(earlier @ (first, before)) = tables[..at].iter().find(|(_, other)| uuid(other) == uuid(table)) else {
            continue;
        };
        check_alike(named, earlier)?;
        let found = compare((first, before), (name, table), REPEAT_TOLERANCE, false);
        if found.verdict == Change::Changed {
            return Err(MergeError::RunsContradict { name: name.clone(), first: first.clone(), how: found.summary() });
        }
    }
    Ok(())
}
