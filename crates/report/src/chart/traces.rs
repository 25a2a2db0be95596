//! The power of a few plateaus, side by side over one axis.

use super::axes::{LEFT, draw_y_axis};
use super::palette::{BLUE, ORANGE};
use super::picture::{Picture, Place, Shape, Stroke, WIDTH};
use super::scale::{Scale, Spacing};
use super::text::{Anchor, Text};

/// As many as fit side by side.
pub const MOST_TRACES: usize = 8;
const PITCH: f64 = (WIDTH - LEFT) / MOST_TRACES as f64;
const TRACE_WIDTH: f64 = PITCH - 14.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 120.0;
const CAPTION_SIZE: f64 = 11.0;
const CAPTION_HEIGHT: f64 = 14.0;
/// The axis ends at a multiple of this, so that similar rows get the same one.
const AXIS_STEP_W: f64 = 50.0;

pub struct Trace {
    /// Means over equal parts of the plateau. `None` is a gap.
    pub powers_w: Vec<Option<f64>>,
    /// The share at its end that was fitted. `None` if it was left out.
    pub fitted_share: Option<f64>,
    pub caption: [String; 2],
    pub tooltip: Option<String>,
}

impl Trace {
    fn draw(&self, picture: &mut Picture, scale: &Scale, left: f64) {
        if let Some(share) = self.fitted_share {
            let right = left + TRACE_WIDTH;
            let from = Place::new(right - TRACE_WIDTH * share, TOP);
            picture.add(Shape::rectangle(from, Place::new(right, BOTTOM), BLUE).with_opacity(0.12));
        }
        let step = TRACE_WIDTH / self.powers_w.len() as f64;
        let mut places = Vec::new();
        for (index, power_w) in self.powers_w.iter().enumerate() {
            // Whole pixels, as a report holds thousands of these.
            let x = (left + step * (index as f64 + 0.5)).round();
            places.push(power_w.map(|watts| Place::new(x, scale.pixel(watts).round())));
        }
        let colour = if self.fitted_share.is_some() { BLUE } else { ORANGE };
        picture.add(Shape { tooltip: self.tooltip.clone(), ..Shape::broken_line(&places, Stroke::new(colour, 1.5)) });

        let mut place = Place::new(left, BOTTOM + 1.0);
        for line in &self.caption {
            place.y += CAPTION_HEIGHT;
            picture.add(Text::new(place, Anchor::Start, line).sized(CAPTION_SIZE));
        }
    }
}

/// `None` if none of them has a reading.
pub fn trace_picture(traces: &[Trace]) -> Option<Picture> {
    let highest_w = traces.iter().flat_map(|trace| &trace.powers_w).flatten().copied().reduce(f64::max)?;
    let top_w = (highest_w / AXIS_STEP_W).ceil().max(1.0) * AXIS_STEP_W;
    let scale = Scale::spanning(Spacing::Linear, [0.0, top_w], [BOTTOM, TOP]);
    let mut picture = Picture::new("Power traces", BOTTOM + 2.5 * CAPTION_HEIGHT);
    draw_y_axis(&mut picture, &scale, WIDTH, "Power, W");
    for (index, trace) in traces.iter().enumerate() {
        trace.draw(&mut picture, &scale, LEFT + PITCH * index as f64 + 4.0);
    }
    Some(picture)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trace(powers_w: &[Option<f64>], fitted_share: Option<f64>) -> Trace {
        Trace { powers_w: powers_w.into(), fitted_share, caption: Default::default(), tooltip: None }
    }

    #[test]
    fn a_gap_is_neither_zero_watts_nor_bridged() {
        let powers_w = [Some(0.0), Some(50.0), None, None, Some(100.0), Some(100.0)];
        let svg = trace_picture(&[trace(&powers_w, None)]).unwrap().to_string();
        assert!(svg.contains("M92 120L108 65M156 10L172 10"), "{svg}");
        assert!(svg.contains(ORANGE));
        assert!(!svg.contains(BLUE));
    }

    #[test]
    fn only_the_fitted_end_is_shaded() {
        let svg = trace_picture(&[trace(&[Some(80.0)], Some(0.25))]).unwrap().to_string();
        assert!(svg.contains("M156 10L180 10L180 120L156 120z"), "{svg}");
    }

    #[test]
    fn without_readings_there_is_no_picture() {
        assert!(trace_picture(&[trace(&[None], Some(1.0))]).is_none());
    }
}
