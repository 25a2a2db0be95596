//! Finds room for each roof's name.

use crate::chart::palette::FAINT_INK;
use crate::chart::{Anchor, Axes, Picture, Place, Shape, Stroke, Text, WIDTH, shorten, text_width};

const TEXT_SIZE: f64 = 11.5;
const SMALLEST_TEXT_SIZE: f64 = 8.0;
const LABEL_HEIGHT: f64 = 14.0;
/// About the length of `DRAM 1.55 TB/s`.
const SLOPE_LABEL_LENGTH: f64 = 90.0;
/// From a slope to the middle of its label.
const SLOPE_LABEL_OFFSET: f64 = 9.0;

/// The name of a roof that ends at the plot's right edge.
pub struct MarginLabel {
    pub roof_y: f64,
    pub stroke: Stroke,
    pub words: String,
}

/// Pushes sorted heights apart until no two labels overlap, moving each as little as the others allow.
fn spread(ys: &mut [f64], top: f64, bottom: f64) {
    const ROUNDS: usize = 200;
    for _ in 0..ROUNDS {
        for y in ys.iter_mut() {
            *y = y.clamp(top, bottom);
        }
        for index in 1..ys.len() {
            let overlap = (LABEL_HEIGHT - (ys[index] - ys[index - 1])).max(0.0);
            ys[index - 1] -= overlap / 2.0;
            ys[index] += overlap / 2.0;
        }
    }
}

/// Beside the plot, each joined to its roof by a stroke of that roof's kind.
pub fn draw_in_margin(picture: &mut Picture, axes: &Axes, mut labels: Vec<MarginLabel>) {
    labels.sort_by(|a, b| a.roof_y.total_cmp(&b.roof_y));
    let mut ys: Vec<f64> = labels.iter().map(|label| label.roof_y).collect();
    spread(&mut ys, axes.top(), axes.bottom());
    for (label, y) in labels.iter().zip(ys) {
        let bend = Place::new(axes.right() + 8.0, y);
        let leader = [Place::new(axes.right(), label.roof_y), bend, bend.moved(12.0, 0.0)];
        picture.add(Shape::line(&leader, Stroke { width: 1.0, ..label.stroke }));

        // A long name is set smaller, and only then cut.
        let start = bend.moved(15.0, 4.0);
        let room = WIDTH - start.x;
        let fitting_size = (10.0 * room / text_width(&label.words, 1.0)).floor() / 10.0;
        let size = fitting_size.clamp(SMALLEST_TEXT_SIZE, TEXT_SIZE);
        let words = shorten(&label.words, size, room);
        picture.add(Text::new(start, Anchor::Start, &words).sized(size).coloured(label.stroke.colour));
    }
}

/// The name of a level's roof. On logarithmic axes all of these are parallel.
pub struct SlopeLabel {
    pub ends: [Place; 2],
    pub words: String,
}

/// About the picture's origin, clockwise.
fn turn(place: Place, angle: f64) -> Place {
    let (sin, cos) = angle.sin_cos();
    Place::new(place.x * cos - place.y * sin, place.x * sin + place.y * cos)
}

/// What a slope's label must keep clear of, in a frame that is turned so that the slopes run level.
struct Obstacles<'a> {
    angle: f64,
    slope_ys: Vec<f64>,
    labels: Vec<Place>,
    /// These alone are in the picture's own frame.
    flat_ys: &'a [f64],
}

impl Obstacles<'_> {
    fn has_slope_at(&self, y: f64) -> bool {
        self.slope_ys.iter().any(|slope_y| (slope_y - y).abs() < LABEL_HEIGHT / 2.0)
    }

    fn has_label_at(&self, start: Place) -> bool {
        let mut in_line = self.labels.iter().filter(|other| (other.y - start.y).abs() <= 12.0);
        in_line.any(|other| (other.x - start.x).abs() <= SLOPE_LABEL_LENGTH + 10.0)
    }

    fn has_flat_at(&self, start: Place) -> bool {
        let bottom = turn(start, self.angle).y + LABEL_HEIGHT / 2.0;
        let top = turn(start.moved(SLOPE_LABEL_LENGTH, 0.0), self.angle).y - LABEL_HEIGHT / 2.0;
        self.flat_ys.iter().any(|y| (top..bottom).contains(y))
    }

    /// The first place along a slope where nothing is in the way, or failing that, no other label.
    fn find_room(&self, from: Place, to: Place) -> Place {
        let is_above_taken = self.has_slope_at(from.y - SLOPE_LABEL_OFFSET);
        let is_below_taken = self.has_slope_at(from.y + SLOPE_LABEL_OFFSET);
        let offset = if is_above_taken && !is_below_taken { SLOPE_LABEL_OFFSET } else { -SLOPE_LABEL_OFFSET };
        let first = from.moved(22.0, offset);
        let steps = (0..40).map(|step| first.moved(12.0 * f64::from(step), 0.0));
        let free: Vec<Place> = steps.filter(|&start| !self.has_label_at(start)).collect();
        let mut beside_line = free.iter().filter(|start| start.x + SLOPE_LABEL_LENGTH < to.x);
        let best = beside_line.find(|&&start| !self.has_flat_at(start));
        best.or(free.first()).copied().unwrap_or(first)
    }
}

pub fn draw_along_slopes(picture: &mut Picture, labels: &[SlopeLabel], flat_ys: &[f64]) {
    let Some(SlopeLabel { ends: [from, to], .. }) = labels.first() else { return };
    let angle = (to.y - from.y).atan2(to.x - from.x);
    let slope_ys = labels.iter().map(|label| turn(label.ends[0], -angle).y).collect();
    let mut obstacles = Obstacles { angle, slope_ys, labels: Vec::new(), flat_ys };
    for label in labels {
        let [from, to] = label.ends.map(|end| turn(end, -angle));
        let start = obstacles.find_room(from, to);
        obstacles.labels.push(start);
        let text = Text::new(turn(start.moved(0.0, 4.0), angle), Anchor::Start, &label.words);
        picture.add(text.sized(TEXT_SIZE).coloured(FAINT_INK).turned(angle.to_degrees()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crowded_labels_move_apart_evenly_and_stay_beside_the_plot() {
        let mut ys = [0.0, 0.0, 100.0, 100.0, 100.0, 300.0];
        spread(&mut ys, 0.0, 400.0);
        assert_eq!(ys.map(f64::round), [0.0, 14.0, 86.0, 100.0, 114.0, 300.0]);
    }
}
