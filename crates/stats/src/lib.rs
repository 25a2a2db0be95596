//! The statistics that picojoule's crates share. Nothing here knows what a number means.
//!
//! A function gives `None` where its values are too few for an answer. Every interval is a 95 % one.
//!
//! ```
//! use picojoule_stats::{Line, median};
//!
//! assert_eq!(median([9.0, 1.0, 4.0]), Some(4.0));
//! let line = Line::through([(0.0, 1.0), (1.0, 3.0), (2.0, 5.0)]).unwrap();
//! assert_eq!(line.at(10.0), 21.0);
//! ```

#![warn(missing_docs)]

mod blend;
mod distribution;
mod line;
mod moments;
mod nnls;
mod order;
mod ranks;
mod sparse;

pub use blend::{Guess, Slack, blend};
pub use distribution::{Z95, chi_squared_quantile, f_quantile, mean_half_width, normal_quantile, t95};
pub use line::{Line, Sums};
pub use moments::{deviation, mean, r_squared, sample_deviation};
pub use nnls::nnls;
pub use order::{interpolated_median, median, median_in_place, quantile, quantile_in_place, upper_quantile};
pub use ranks::{ranks, spearman};
pub use sparse::inverse;
