//! The names of a chart's colours and markers, in rows above it.

use super::axes::LEFT;
use super::palette::{Colour, WHITE};
use super::picture::{Marker, Picture, Place, Shape, Stroke, WIDTH};
use super::text::{Anchor, Text, USUAL_SIZE, shorten, text_width};

const ROW_HEIGHT: f64 = 20.0;
const SWATCH_WIDTH: f64 = 20.0;
const GAP: f64 = 20.0;
const WIDEST_NAME: f64 = 400.0;

pub enum Swatch {
    Line(Stroke),
    Marker(Marker, Colour),
    HollowCircle(Colour),
}

impl Swatch {
    fn shape(&self, centre: Place) -> Shape {
        match *self {
            Self::Line(stroke) => {
                Shape::line(&[centre.moved(-7.0, 0.0), centre.moved(7.0, 0.0)], Stroke { width: 4.0, ..stroke })
            }
            Self::Marker(marker, colour) => Shape::marker(marker, centre, 5.0, colour),
            Self::HollowCircle(colour) => {
                Shape::marker(Marker::Circle, centre, 5.0, WHITE).with_stroke(Stroke::new(colour, 1.8))
            }
        }
    }
}

#[derive(Default)]
pub struct Legend {
    entries: Vec<(String, Swatch)>,
}

impl Legend {
    /// A name that is empty or already there is left out.
    pub fn add(&mut self, name: &str, swatch: Swatch) {
        let is_known = self.entries.iter().any(|(known, _)| known == name);
        if !name.is_empty() && !is_known {
            self.entries.push((name.into(), swatch));
        }
    }

    /// Draws it at the top of the picture, and returns where the plot can start.
    pub fn draw(&self, picture: &mut Picture) -> f64 {
        let mut next = Place::new(LEFT, ROW_HEIGHT - 4.0);
        for (name, swatch) in &self.entries {
            let name = shorten(name, USUAL_SIZE, WIDEST_NAME);
            let width = SWATCH_WIDTH + text_width(&name, USUAL_SIZE);
            if next.x + width > WIDTH {
                next = Place::new(LEFT, next.y + ROW_HEIGHT);
            }
            picture.add(swatch.shape(next.moved(7.0, 0.0)));
            picture.add(Text::new(next.moved(SWATCH_WIDTH, 4.5), Anchor::Start, &name));
            next.x += width + GAP;
        }
        next.y + ROW_HEIGHT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn height_of(names: impl Iterator<Item = String>) -> f64 {
        let mut legend = Legend::default();
        for name in names {
            legend.add(&name, Swatch::Line(Stroke::thin("red")));
        }
        legend.draw(&mut Picture::new("", 0.0))
    }

    #[test]
    fn long_names_take_more_rows_and_repeated_ones_take_none() {
        let one_row = height_of(std::iter::once("a".into()));
        assert_eq!(height_of((0..5).map(|digit| digit.to_string().repeat(200))), one_row + 2.0 * ROW_HEIGHT);
        assert_eq!(height_of((0..5).map(|_| "a".repeat(200))), one_row);
    }
}
