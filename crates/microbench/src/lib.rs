//! Turns recipes into PTX loops, and audits their machine code and their values. Launches nothing.

#![warn(missing_docs)]

mod aliases;
mod assemble;
mod audit;
mod build;
mod catalogue;
mod earlier;
mod forms;
mod frame;
mod generate;
mod judge;
mod latency;
mod layout;
mod liveness;
mod manifest;
mod memo;
mod merge;
mod place;
mod probe;
mod recipe;
mod registers;
mod reversible;
mod sass;
mod source;
mod starter;
mod survey;
mod target;
mod template;
mod trial;
mod variant;
mod verdicts;

pub use build::{Build, BuildError, BuiltModule, Extras, Tools, build};
pub use catalogue::{Catalogue, CatalogueError, Entry};
pub use frame::{OWN_TILE_BYTES, Parameter, RESULT_BYTES_PER_THREAD, SEED_BYTES, parameters};
pub use manifest::{Generated, LeftOut, Manifest};
pub use recipe::Recipe;
pub use survey::Survey;
pub use target::{module_text, richest};
pub use trial::{Trial, TrialError};
pub use variant::add_variants;
pub use verdicts::{Audit, Audited, verdicts};
