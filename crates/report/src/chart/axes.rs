//! Draws axes: their grid lines, tick labels and titles.

use super::palette::{FAINT_INK, GRID};
use super::picture::{Picture, Place, Shape, Stroke};
use super::scale::Scale;
use super::text::{Anchor, Text};
use super::ticks;

/// Where a plot starts, after the vertical axis's title and labels.
pub const LEFT: f64 = 80.0;
/// What the horizontal axis's labels and title take beneath a plot.
pub const FOOT: f64 = 50.0;
const LEAST_X_GAP: f64 = 55.0;
const LEAST_Y_GAP: f64 = 26.0;
const MINOR_TICK_LENGTH: f64 = 4.0;
const TITLE_SIZE: f64 = 14.0;

fn tick_label(place: Place, anchor: Anchor, tick: f64) -> Text {
    let (words, exponent) = ticks::label(tick);
    Text { exponent, ..Text::new(place, anchor, &words) }
}

/// The labels of a horizontal axis, on the given baseline.
pub fn draw_x_labels(picture: &mut Picture, scale: &Scale, baseline: f64) {
    for tick in scale.ticks(LEAST_X_GAP) {
        picture.add(tick_label(Place::new(scale.pixel(tick), baseline), Anchor::Middle, tick));
    }
}

/// A horizontal axis beneath a plot that reaches from `top` to `bottom`.
pub fn draw_x_axis(picture: &mut Picture, scale: &Scale, [top, bottom]: [f64; 2], title: &str) {
    for tick in scale.ticks(LEAST_X_GAP) {
        let x = scale.pixel(tick);
        picture.add(Shape::line(&[Place::new(x, top), Place::new(x, bottom)], Stroke::thin(GRID)));
    }
    for tick in scale.minor_ticks() {
        let foot = Place::new(scale.pixel(tick), bottom);
        picture.add(Shape::line(&[foot, foot.moved(0.0, -MINOR_TICK_LENGTH)], Stroke::thin(FAINT_INK)));
    }
    draw_x_labels(picture, scale, bottom + 19.0);
    let middle = (scale.start + scale.end) / 2.0;
    picture.add(Text::new(Place::new(middle, bottom + 40.0), Anchor::Middle, title).sized(TITLE_SIZE));
}

/// A vertical axis beside a plot that reaches from [`LEFT`] to `right`.
pub fn draw_y_axis(picture: &mut Picture, scale: &Scale, right: f64, title: &str) {
    for tick in scale.ticks(LEAST_Y_GAP) {
        let foot = Place::new(LEFT, scale.pixel(tick));
        picture.add(Shape::line(&[foot, Place::new(right, foot.y)], Stroke::thin(GRID)));
        picture.add(tick_label(foot.moved(-7.0, 4.5), Anchor::End, tick));
    }
    for tick in scale.minor_ticks() {
        let foot = Place::new(LEFT, scale.pixel(tick));
        picture.add(Shape::line(&[foot, foot.moved(MINOR_TICK_LENGTH, 0.0)], Stroke::thin(FAINT_INK)));
    }
    let middle = (scale.start + scale.end) / 2.0;
    picture.add(Text::new(Place::new(18.0, middle), Anchor::Middle, title).sized(TITLE_SIZE).turned(-90.0));
}

/// The two scales of a plot. The horizontal one starts at [`LEFT`].
pub struct Axes {
    pub x: Scale,
    pub y: Scale,
}

impl Axes {
    pub fn place(&self, (x, y): (f64, f64)) -> Place {
        Place::new(self.x.pixel(x), self.y.pixel(y))
    }

    pub fn top(&self) -> f64 {
        self.y.end
    }

    pub fn bottom(&self) -> f64 {
        self.y.start
    }

    pub fn right(&self) -> f64 {
        self.x.end
    }

    /// Both axes and a frame. The picture grows to hold them.
    pub fn draw(&self, picture: &mut Picture, x_title: &str, y_title: &str) {
        draw_x_axis(picture, &self.x, [self.top(), self.bottom()], x_title);
        draw_y_axis(picture, &self.y, self.right(), y_title);
        let frame = Shape::rectangle(Place::new(LEFT, self.top()), Place::new(self.right(), self.bottom()), GRID);
        picture.add(Shape { fill: None, ..frame }.with_stroke(Stroke::thin(FAINT_INK)));
        picture.height = picture.height.max(self.bottom() + FOOT);
    }
}
