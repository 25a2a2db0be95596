//! The text of results that several commands print, or that is long.

pub mod analysis;
pub mod cards;
pub mod counts;
pub mod power;
pub mod table;
