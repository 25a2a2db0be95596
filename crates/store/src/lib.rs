//! Run folders: an append-only journal, then tables. The only user of polars. Does no statistics.

#![warn(missing_docs)]

mod calibration;
mod claim;
mod columns;
mod destination;
mod details;
mod error;
mod features;
pub mod files;
mod folder;
mod import;
mod journal;
mod listing;
mod log;
mod rails;
mod read;
mod read_table;
mod recipes;
mod recording;
mod shipped;
mod stored;
mod table_columns;
mod tables;
#[cfg(test)]
mod tests;
mod whole;
mod windows;

pub use calibration::{read_calibration, read_calibration_of};
pub use claim::{Claim, claim, clear_false_start, is_run};
pub use destination::Destination;
pub use details::{DetailWriter, read_details};
pub use error::StoreError;
pub use features::append_features;
pub use files::{replace, write_json};
pub use folder::{RUNS, check_no_agreement, create_folder, latest_box, latest_sweep, new_folder, now, runs_within};
pub use import::{is_import, read_import, write_import, write_residuals};
pub use journal::{RunWriter, SampleWriter, check_vacant, write_info};
pub use listing::{Listing, list_runs};
pub use rails::read_rails;
pub use read::{read_agreement, read_info, read_json, read_run};
pub use read_table::{read_table, read_tables_by_clock};
pub use recipes::read_recipes;
pub use recording::{Recording, read_recording};
pub use shipped::shipped_tables;
pub use stored::{read_model, read_stored, write_model};
pub use tables::{write_clock_tables, write_table, write_truth};
pub use whole::read_whole_run;
pub use windows::WindowWriter;
