//! Puts the picture together: a legend, a plot of speed, perhaps one of energy, and notes.

use super::colours::Colours;
use super::marks::{self, Marks, Measure};
use super::notes;
use super::roofs::{self, RoofSet};
use crate::chart::{Axes, LEFT, Picture, Scale, Spacing};
use picojoule_types::roofline::Roofline;

/// The roofs' names take the rest of the width.
const RIGHT: f64 = 740.0;
const PLOT_HEIGHT: f64 = 400.0;
const GAP_BETWEEN_PLOTS: f64 = 18.0;
/// With less, a lone point would have no context.
const LEAST_DECADES: f64 = 1.5;

/// With margins in decades.
fn log_scale(values: impl Iterator<Item = f64>, pixels: [f64; 2], below: f64, above: f64) -> Scale {
    let scale = Scale::spanning(Spacing::Logarithmic, values, pixels);
    scale.widened(below.max(LEAST_DECADES - scale.extent()), above)
}

/// Returns the scale of intensity.
fn draw_speed(picture: &mut Picture, roofline: &Roofline, colours: &Colours, sets: &[RoofSet]) -> Scale {
    let marks = Marks::new(roofline, colours, Measure::Speed);
    let mut points = marks.reach();
    points.extend(sets.iter().flat_map(RoofSet::corners));
    let top = marks::legend(roofline, colours).draw(picture);
    let axes = Axes {
        x: log_scale(points.iter().map(|point| point.0), [LEFT, RIGHT], 0.7, 0.5),
        y: log_scale(points.iter().map(|point| point.1), [top + PLOT_HEIGHT, top], 0.5, 0.25),
    };
    axes.draw(picture, "Arithmetic intensity (FLOP/byte)", "Performance (FLOP/s)");
    roofs::draw_speed(picture, &axes, sets, colours);
    marks.draw(picture, &axes);
    axes.x
}

/// Beneath the plot of speed, over the same intensities.
fn draw_energy(picture: &mut Picture, roofline: &Roofline, colours: &Colours, intensity: Scale) {
    let marks = Marks::new(roofline, colours, Measure::Efficiency);
    let mut points = marks.reach();
    let curves = roofline.energy_roofs.iter().flat_map(|roof| &roof.curve);
    points.extend(curves.filter(|point| intensity.contains(point.0)));
    let top = picture.height + GAP_BETWEEN_PLOTS;
    let efficiency = log_scale(points.iter().map(|point| point.1), [top + PLOT_HEIGHT, top], 0.2, 0.25);
    let axes = Axes { x: intensity, y: efficiency };
    axes.draw(picture, "Arithmetic intensity (FLOP per byte of DRAM)", "Efficiency (FLOP/J), estimated from the table");
    roofs::draw_energy(picture, &axes, &roofline.energy_roofs, colours);
    marks.draw(picture, &axes);
}

pub fn draw(roofline: &Roofline) -> Picture {
    let colours = Colours::new(roofline);
    let sets = roofs::shown(roofline, &colours);
    let mut picture = Picture::new("Roofline", 0.0);
    let intensity = draw_speed(&mut picture, roofline, &colours, &sets);
    if !roofline.energy_roofs.is_empty() {
        draw_energy(&mut picture, roofline, &colours, intensity);
    }
    notes::draw(&mut picture, roofline, &sets);
    picture
}
