//! A chart of lines and dots.

use super::axes::{Axes, LEFT};
use super::legend::{Legend, Swatch};
use super::palette::{Colour, GREY, HUES};
use super::picture::{Marker, Picture, Place, Shape, Stroke, WIDTH};
use super::scale::{Scale, Spacing};
use picojoule_types::Series;

const PLOT_HEIGHT: f64 = 290.0;
const RIGHT: f64 = WIDTH - 24.0;
/// More dots than this are drawn smaller and fainter, so that their density shows.
const MOST_BOLD_DOTS: usize = 200;

pub struct LineChart<'a> {
    pub x_title: &'a str,
    pub y_title: &'a str,
    /// Of both axes.
    pub spacing: Spacing,
    /// A point that the axes cannot show, such as NaN, breaks its line.
    pub lines: &'a [Series],
    pub dots: &'a [Series],
    /// The names that take a colour each, the same in all charts of a page. Other series are grey references.
    pub coloured: &'a [&'a str],
}

impl LineChart<'_> {
    /// `None` when there is nothing to draw.
    pub fn picture(&self) -> Option<Picture> {
        let all_series = self.lines.iter().chain(self.dots);
        let points: Vec<(f64, f64)> = all_series.flat_map(|series| self.shown_points(series)).collect();
        if points.is_empty() {
            return None;
        }
        let mut picture = Picture::new(&format!("{} against {}", self.y_title, self.x_title), 0.0);
        let top = self.legend().draw(&mut picture);
        let x = Scale::spanning(self.spacing, points.iter().map(|point| point.0), [LEFT, RIGHT]);
        let y = Scale::spanning(self.spacing, points.iter().map(|point| point.1), [top + PLOT_HEIGHT, top]);
        let axes = Axes { x: x.with_margins(), y: y.with_margins() };
        axes.draw(&mut picture, self.x_title, self.y_title);
        self.draw_dots(&mut picture, &axes);
        for (at, series) in self.lines.iter().enumerate() {
            let places: Vec<Option<Place>> = series.points.iter().map(|&point| self.place(&axes, point)).collect();
            picture.add(Shape::broken_line(&places, self.stroke(at)));
        }
        Some(picture)
    }

    fn colour(&self, series: &Series) -> Colour {
        match self.coloured.iter().position(|name| *name == series.name) {
            Some(index) => HUES[index % HUES.len()],
            None => GREY,
        }
    }

    /// A line is dashed where it would hide an earlier one, or pass for a later one.
    fn stroke(&self, at: usize) -> Stroke {
        let series = &self.lines[at];
        let colour = self.colour(series);
        let hides = self.lines[..at].iter().any(|other| self.shown_points(other) == self.shown_points(series));
        let is_alike =
            self.lines[at + 1..].iter().any(|other| other.name != series.name && self.colour(other) == colour);
        Stroke { dashes: if hides || is_alike { Some("5 4") } else { None }, ..Stroke::new(colour, 1.2) }
    }

    fn can_show(&self, (x, y): (f64, f64)) -> bool {
        self.spacing.can_show(x) && self.spacing.can_show(y)
    }

    fn shown_points(&self, series: &Series) -> Vec<(f64, f64)> {
        series.points.iter().copied().filter(|&point| self.can_show(point)).collect()
    }

    fn place(&self, axes: &Axes, point: (f64, f64)) -> Option<Place> {
        if self.can_show(point) { Some(axes.place(point)) } else { None }
    }

    fn legend(&self) -> Legend {
        let mut legend = Legend::default();
        for series in self.dots.iter().filter(|series| !self.shown_points(series).is_empty()) {
            legend.add(&series.name, Swatch::Marker(Marker::Circle, self.colour(series)));
        }
        for (at, series) in self.lines.iter().enumerate().filter(|(_, series)| !self.shown_points(series).is_empty()) {
            legend.add(&series.name, Swatch::Line(self.stroke(at)));
        }
        legend
    }

    fn draw_dots(&self, picture: &mut Picture, axes: &Axes) {
        let is_crowded = self.dots.iter().map(|series| series.points.len()).sum::<usize>() > MOST_BOLD_DOTS;
        let radius = if is_crowded { 2.0 } else { 3.0 };
        let opacity = if is_crowded { 0.5 } else { 0.7 };
        for series in self.dots {
            let colour = self.colour(series);
            for point in self.shown_points(series) {
                picture.add(Shape::marker(Marker::Circle, axes.place(point), radius, colour).with_opacity(opacity));
            }
        }
    }
}
