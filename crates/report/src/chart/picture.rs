//! A picture as a list of shapes and texts, in pixels from the top left.

use super::palette::Colour;
use super::text::Text;
use askama::Template;
use std::fmt;

/// Every chart is as wide as a page's column.
pub const WIDTH: f64 = 960.0;

/// A tenth of a pixel is as fine as anyone sees, and keeps files small.
fn rounded(pixels: f64) -> f64 {
    (pixels * 10.0).round() / 10.0
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub x: f64,
    pub y: f64,
}

impl Place {
    pub fn new(x: f64, y: f64) -> Self {
        Self { x, y }
    }

    pub fn moved(self, right: f64, down: f64) -> Self {
        Self::new(self.x + right, self.y + down)
    }

    pub fn rounded(self) -> Self {
        Self::new(rounded(self.x), rounded(self.y))
    }
}

/// As a path's outline spells it.
impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", rounded(self.x), rounded(self.y))
    }
}

#[derive(Clone, Copy)]
pub struct Stroke {
    pub colour: Colour,
    pub width: f64,
    /// The lengths of dashes and gaps.
    pub dashes: Option<&'static str>,
}

impl Stroke {
    pub fn new(colour: Colour, width: f64) -> Self {
        Self { colour, width, dashes: None }
    }

    pub fn thin(colour: Colour) -> Self {
        Self::new(colour, 1.0)
    }
}

#[derive(Clone, Copy)]
pub enum Marker {
    Circle,
    Square,
    Triangle,
}

pub struct Shape {
    /// SVG path data.
    pub outline: String,
    pub fill: Option<Colour>,
    pub stroke: Option<Stroke>,
    pub opacity: Option<f64>,
    pub tooltip: Option<String>,
}

fn outline_through(places: &[Place]) -> String {
    let steps: Vec<String> = places.iter().map(Place::to_string).collect();
    format!("M{}", steps.join("L"))
}

impl Shape {
    fn filled(outline: String, fill: Colour) -> Self {
        Self { outline, fill: Some(fill), stroke: None, opacity: None, tooltip: None }
    }

    fn stroked(outline: String, stroke: Stroke) -> Self {
        Self { outline, fill: None, stroke: Some(stroke), opacity: None, tooltip: None }
    }

    pub fn line(places: &[Place], stroke: Stroke) -> Self {
        Self::stroked(outline_through(places), stroke)
    }

    /// A line that stops at each `None`, so that a gap is never bridged.
    pub fn broken_line(places: &[Option<Place>], stroke: Stroke) -> Self {
        let mut outline = String::new();
        for stretch in places.split(Option::is_none) {
            let stretch: Vec<Place> = stretch.iter().flatten().copied().collect();
            outline += &match stretch[..] {
                [] => continue,
                // A line through one place would not show.
                [lone] => outline_through(&[lone.moved(-1.0, 0.0), lone.moved(1.0, 0.0)]),
                _ => outline_through(&stretch),
            };
        }
        Self::stroked(outline, stroke)
    }

    /// Between two opposite corners.
    pub fn rectangle(from: Place, to: Place, fill: Colour) -> Self {
        let corners = [from, Place::new(to.x, from.y), to, Place::new(from.x, to.y)];
        Self::filled(outline_through(&corners) + "z", fill)
    }

    /// The three markers look equally large at one `radius`.
    pub fn marker(marker: Marker, centre: Place, radius: f64, fill: Colour) -> Self {
        match marker {
            Marker::Circle => {
                let start = centre.moved(-radius, 0.0);
                let half = format!("a{radius} {radius} 0 1 0");
                let diameter = 2.0 * radius;
                Self::filled(format!("M{start}{half} {diameter} 0{half} -{diameter} 0z"), fill)
            }
            Marker::Square => {
                let reach = 0.9 * radius;
                Self::rectangle(centre.moved(-reach, -reach), centre.moved(reach, reach), fill)
            }
            Marker::Triangle => {
                let reach = 1.2 * radius;
                let base = 0.9 * radius;
                let corners = [centre.moved(0.0, -reach), centre.moved(reach, base), centre.moved(-reach, base)];
                Self::filled(outline_through(&corners) + "z", fill)
            }
        }
    }

    pub fn with_stroke(self, stroke: Stroke) -> Self {
        Self { stroke: Some(stroke), ..self }
    }

    pub fn with_opacity(self, opacity: f64) -> Self {
        Self { opacity: Some(opacity), ..self }
    }

    pub fn with_tooltip(self, tooltip: String) -> Self {
        Self { tooltip: Some(tooltip), ..self }
    }
}

pub enum Element {
    Shape(Shape),
    Text(Text),
}

impl From<Shape> for Element {
    fn from(shape: Shape) -> Self {
        Self::Shape(shape)
    }
}

impl From<Text> for Element {
    fn from(text: Text) -> Self {
        Self::Text(text)
    }
}

/// It displays as an SVG file. A page shows it with the macro in `chart.svg`.
#[derive(Template)]
#[template(path = "picture.svg")]
pub struct Picture {
    /// What a screen reader calls it.
    pub name: String,
    pub height: f64,
    /// Later ones are drawn on top.
    pub elements: Vec<Element>,
}

impl Picture {
    pub fn new(name: &str, height: f64) -> Self {
        Self { name: name.into(), height, elements: Vec::new() }
    }

    pub fn add(&mut self, element: impl Into<Element>) {
        self.elements.push(element.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_at_gaps_and_a_lone_point_still_shows() {
        let xs = [None, Some(1.0), Some(2.26), None, None, Some(7.0), None];
        let places = xs.map(|x| x.map(|x| Place::new(x, 5.0)));
        assert_eq!(Shape::broken_line(&places, Stroke::thin("red")).outline, "M1 5L2.3 5M6 5L8 5");
    }
}
