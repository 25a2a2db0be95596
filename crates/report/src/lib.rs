//! Draws results as HTML pages and SVG pictures, each one file that works offline. It computes no results.
//!
//! All markup is in `templates/`, which escape every value. A page's module fills a struct with text and charts, and
//! the template of the same name lays it out. Every chart is drawn with the scales, axes, legend and palette of the
//! `chart` module. The functions that return words or cells are shared with the terminal, so that both say the same.
//!
//! ```
//! use picojoule_types::{Origin, Sensor, Table};
//!
//! let table = Table::new(Origin::Simulated, "<my card>".into(), Sensor::Meter);
//! let page = picojoule_report::table_page(&table);
//! assert!(page.contains("<h1>Energy per instruction: &lt;my card&gt;</h1>"));
//! ```

#![warn(missing_docs)]

mod agreement;
mod breakdown;
mod cap;
mod chart;
mod clocks;
mod comparison;
mod escape;
mod flow;
mod grid;
mod history;
mod page;
mod prediction;
mod roofline;
mod table;
mod validation;

pub use agreement::{agreement_page, describe_alignment, describe_quantity, describe_unknowns};
pub use breakdown::{breakdown_cells, breakdown_headings, breakdown_page, breakdown_summary, describe_bases};
pub use cap::{TradeOff, cap_page};
pub use clocks::clocks_page;
pub use comparison::{comparison_page, comparison_picture, figure_cells};
pub use flow::flow_picture;
pub use history::{HISTORY_HEADINGS, history_cells, history_page};
pub use prediction::{part_cells, prediction_facts, prediction_page};
pub use roofline::{GROUP_HEADINGS, group_cells, not_drawn_lines, roofline_page, roofline_picture};
pub use table::{CARD_HEADINGS, card_cells, describe_fit, import_page, run_page, table_page};
pub use validation::{PLUMBING, miss_cells, score_cells, validation_page};
