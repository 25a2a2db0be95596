//! Draws results as one-file HTML pages that work offline. Computes nothing.

mod agreement;
mod cap;
mod chart;
mod clocks;
mod comparison;
mod flow;
mod import;
mod page;
mod prediction;
mod provenance;
mod roofline;
mod rows;
mod table;
mod trace;
mod validation;
mod whiskers;

pub use agreement::{agreement_page, describe_alignment, describe_quantity, describe_unknowns};
pub use cap::{TradeOff, cap_page};
pub use clocks::clocks_page;
pub use comparison::{comparison_page, comparison_picture};
pub use flow::flow_picture;
pub use import::{describe_fit, import_page};
pub use prediction::{part_cells, prediction_facts, prediction_page};
pub use roofline::{GROUP_HEADINGS, group_cells, not_drawn_lines, roofline_page, roofline_picture};
pub use table::table_page;
pub use validation::{PLUMBING, miss_cells, score_cells, validation_page};
