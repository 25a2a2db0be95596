//! A roofline as one picture that stands alone, and as a page around it.

mod colours;
mod labels;
mod marks;
mod notes;
mod picture;
mod roofs;
mod words;

pub use words::{GROUP_HEADINGS, group_cells, not_drawn_lines};

use crate::chart::Picture;
use crate::grid::{Column, Grid};
use crate::page::Cautions;
use askama::Template;
use picojoule_types::roofline::{Group, Roofline};

const MOST_ROWS: usize = 300;
/// Those of [`GROUP_HEADINGS`] whose cells are no numbers.
const TEXT_HEADINGS: [&str; 4] = ["kernel", "precision", "level", "limit"];

#[derive(Template)]
#[template(path = "roofline.html")]
struct RooflinePage<'a> {
    title: &'static str,
    cautions: Cautions,
    picture: Picture,
    points: Grid,
    left_out: usize,
    not_drawn: Vec<String>,
    roofs: Grid,
    /// Each kernel's first group.
    kernels: Vec<&'a Group>,
}

/// The groups of each kernel, which are neighbours.
fn by_kernel(groups: &[Group]) -> Vec<&[Group]> {
    groups.chunk_by(|a, b| a.number == b.number).collect()
}

fn point_column(heading: &str) -> Column {
    if TEXT_HEADINGS.contains(&heading) { Column::text(heading) } else { Column::number(heading) }
}

/// The roofline as an SVG file, with a second plot for energy if it has a table's roofs.
pub fn roofline_picture(roofline: &Roofline) -> String {
    picture::draw(roofline).to_string()
}

/// An HTML page with the picture of [`roofline_picture`], and tables of its points and roofs.
pub fn roofline_page(roofline: &Roofline) -> String {
    let listed = &roofline.groups[..roofline.groups.len().min(MOST_ROWS)];
    let mut points = Grid::new(GROUP_HEADINGS.map(point_column).into());
    for group in listed {
        points.add(group_cells(group));
    }
    let mut roofs = Grid::new(vec![Column::text("roof"), Column::text("from"), Column::number("peak")]);
    for roof in &roofline.roofs {
        roofs.add([roof.name(), words::describe_source(roof), words::describe_peak(roof)]);
    }
    let page = RooflinePage {
        title: "Roofline",
        cautions: Cautions::new(roofline.table_origin, &roofline.warnings),
        picture: picture::draw(roofline),
        points,
        left_out: roofline.groups.len() - listed.len(),
        not_drawn: not_drawn_lines(roofline),
        roofs,
        kernels: by_kernel(listed).into_iter().map(|groups| &groups[0]).collect(),
    };
    page.to_string()
}
