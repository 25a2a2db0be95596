//! One roofline from Nsight Compute's exports, a sweep's table, and a launch that was never run.

pub use picojoule_roofline::Request;

use crate::{Destination, Error, predict::tables_of};
use picojoule_types::roofline::Roofline;

const KIND: &str = "a roofline";

/// What a roofline is written as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The plot.
    Svg,
    /// The plot, with a table of its kernels.
    Html,
    /// The points.
    Csv,
    /// The points and the roofs.
    Json,
}

/// Places each launch under its roofs, and writes each of `outputs` if there is a point to show.
pub fn roofline(request: &Request, outputs: &[(Form, Destination)]) -> Result<Roofline, Error> {
    for (_, out) in outputs {
        out.check_apart_from(&request.exports)?;
        out.check(KIND)?;
    }
    let found = picojoule_roofline::roofline(request, request.basis.nearest(&tables_of(&request.basis)?))?;
    for (form, out) in outputs.iter().filter(|_| !found.points.is_empty()) {
        match form {
            Form::Svg => out.write(KIND, &picojoule_report::roofline_picture(&found))?,
            Form::Html => out.write(KIND, &picojoule_report::roofline_page(&found))?,
            Form::Csv => out.write(KIND, &picojoule_roofline::points_csv(&found))?,
            Form::Json => out.write_json(KIND, &found)?,
        }
    }
    Ok(found)
}
