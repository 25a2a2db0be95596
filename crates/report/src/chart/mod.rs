//! Every chart's scales, ticks, axes, legend and palette, and the kinds of chart that several pages share.
//!
//! A chart is a [`Picture`]: a list of shapes and texts, which `templates/chart.svg` writes out.

mod axes;
mod legend;
mod lines;
pub mod palette;
mod picture;
mod scale;
mod text;
mod ticks;
mod traces;
mod whiskers;

pub use axes::{Axes, LEFT};
pub use legend::{Legend, Swatch};
pub use lines::LineChart;
pub use picture::{Element, Marker, Picture, Place, Shape, Stroke, WIDTH};
pub use scale::{Scale, Spacing};
pub use text::{Anchor, Text, USUAL_SIZE, shorten, text_width, wrap};
pub use traces::{MOST_TRACES, Trace, trace_picture};
pub use whiskers::{Whisker, WhiskerChart};
