//! Estimates with their intervals, one beneath another, on a logarithmic axis.

use super::axes::{FOOT, LEFT, draw_x_axis, draw_x_labels};
use super::palette::{BAND, Colour, RULE};
use super::picture::{Marker, Picture, Place, Shape, Stroke, WIDTH};
use super::scale::{Scale, Spacing};
use super::text::{Anchor, Text, shorten, text_width};
use picojoule_types::{Estimate, figure};
use std::ops::Range;

const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 26.0;
const LINE_HEIGHT: f64 = 17.0;
const PACKED_HEIGHT: f64 = 1.6;
const GROUP_PADDING: f64 = 4.0;
const NAME_SIZE: f64 = 12.0;
const WIDEST_NAME: f64 = 400.0;
const WIDEST_GROUP: f64 = 100.0;
/// Up to this many whiskers each get a line and a name. More are packed, and only their groups are named.
const MOST_NAMED: usize = 70;
/// A value beyond these would squeeze all others into a corner.
const DRAWN_VALUES: Range<f64> = 1e-9..1e12;
const MARGIN_DECADES: f64 = 0.05;

pub struct Whisker {
    pub name: String,
    pub group: String,
    pub estimate: Estimate,
    pub colour: Colour,
}

impl Whisker {
    /// What the axis must hold of it. A wider interval ends at the picture's edge.
    fn reach(&self) -> [f64; 2] {
        let Estimate { value, low, high } = self.estimate;
        [low.max(value / 2.0).min(value), high.min(value * 2.0).max(value)]
    }

    fn draw(&self, picture: &mut Picture, scale: &Scale, y: f64, radius: f64) {
        let Estimate { value, low, high } = self.estimate;
        let ends = [low, high].map(|end| Place::new(scale.pixel(end), y));
        picture.add(Shape::line(&ends, Stroke::thin(self.colour)).with_opacity(0.7));
        let dot = Shape::marker(Marker::Circle, Place::new(scale.pixel(value), y), radius, self.colour);
        let [value, low, high] = [value, low, high].map(|value| figure(Some(value)));
        picture.add(dot.with_tooltip(format!("{}: {value} ({low} to {high})", self.name)));
    }
}

pub struct WhiskerChart<'a> {
    pub title: &'a str,
    /// Those of a group are neighbours.
    pub whiskers: Vec<Whisker>,
    /// A range of values to shade.
    pub band: Option<[f64; 2]>,
}

/// Where everything lies from top to bottom.
#[derive(Default)]
struct Layout {
    /// One for each whisker.
    whisker_ys: Vec<f64>,
    names: Vec<(f64, String)>,
    /// Of the groups that their whiskers' names do not show, beside the first of those.
    group_names: Vec<(f64, String)>,
    group_bottoms: Vec<f64>,
}

impl Layout {
    fn new(whiskers: &[Whisker], is_named: bool) -> Self {
        let mut layout = Self::default();
        let mut y = TOP;
        for group in whiskers.chunk_by(|a, b| a.group == b.group) {
            let count = group.len() as f64;
            let pitch = if is_named { LINE_HEIGHT } else { PACKED_HEIGHT.max(LINE_HEIGHT / count) };
            y += GROUP_PADDING;
            if !is_named {
                layout.names.push((y + pitch * count / 2.0, format!("{} ({count})", group[0].group)));
            } else if !group[0].name.starts_with(&format!("{} ", group[0].group)) {
                layout.group_names.push((y + pitch / 2.0, shorten(&group[0].group, NAME_SIZE, WIDEST_GROUP)));
            }
            for whisker in group {
                layout.whisker_ys.push(y + pitch / 2.0);
                if is_named {
                    layout.names.push((y + pitch / 2.0, whisker.name.clone()));
                }
                y += pitch;
            }
            y += GROUP_PADDING;
            layout.group_bottoms.push(y);
        }
        layout
    }

    fn name_width(&self) -> f64 {
        let widest = self.names.iter().map(|(_, name)| text_width(name, NAME_SIZE)).fold(LEFT, f64::max);
        let of_groups = self.group_names.iter().map(|(_, name)| text_width(name, NAME_SIZE) + 12.0).fold(0.0, f64::max);
        widest.min(WIDEST_NAME) + of_groups
    }
}

impl WhiskerChart<'_> {
    pub fn picture(mut self) -> Picture {
        self.whiskers.retain(|whisker| DRAWN_VALUES.contains(&whisker.estimate.value));
        let is_named = self.whiskers.len() <= MOST_NAMED;
        let layout = Layout::new(&self.whiskers, is_named);
        let names_end = layout.name_width() + 4.0;
        let bottom = layout.group_bottoms.last().copied().unwrap_or(TOP + LINE_HEIGHT);
        let values = self.whiskers.iter().flat_map(Whisker::reach).chain(self.band.into_iter().flatten());
        let scale = Scale::spanning(Spacing::Logarithmic, values, [names_end + 12.0, RIGHT]);
        let scale = scale.widened(MARGIN_DECADES, MARGIN_DECADES);

        let mut picture = Picture::new(self.title, bottom + FOOT);
        if let Some([low, high]) = self.band {
            let from = Place::new(scale.pixel(low), TOP);
            picture.add(Shape::rectangle(from, Place::new(scale.pixel(high), bottom), BAND));
        }
        draw_x_axis(&mut picture, &scale, [TOP, bottom], self.title);
        draw_x_labels(&mut picture, &scale, TOP - 8.0);
        for &y in &layout.group_bottoms {
            picture.add(Shape::line(&[Place::new(0.0, y), Place::new(RIGHT, y)], Stroke::thin(RULE)));
        }
        for (y, name) in &layout.names {
            let name = shorten(name, NAME_SIZE, WIDEST_NAME);
            picture.add(Text::new(Place::new(names_end, y + 4.0), Anchor::End, &name).sized(NAME_SIZE));
        }
        for (y, name) in &layout.group_names {
            picture.add(Text {
                is_bold: true,
                ..Text::new(Place::new(0.0, y + 4.0), Anchor::Start, name).sized(NAME_SIZE)
            });
        }
        let radius = if is_named { 3.0 } else { 1.7 };
        for (whisker, &y) in self.whiskers.iter().zip(&layout.whisker_ys) {
            whisker.draw(&mut picture, &scale, y, radius);
        }
        picture
    }
}
