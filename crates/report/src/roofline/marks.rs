//! The launches' marks: a colour for the precision, a shape for the level, and a number for the kernel.

use super::colours::Colours;
use super::words::group_cells;
use crate::chart::palette::{FAINT_INK, WHITE};
use crate::chart::{Anchor, Axes, Legend, Marker, Picture, Place, Shape, Spacing, Stroke, Swatch, Text};
use picojoule_types::MemoryLevel;
use picojoule_types::roofline::{Group, Roofline, level_name, precision_name};
use std::collections::{BTreeMap, BTreeSet};

/// Kernels that take less time than these get faint marks without numbers.
pub const MOST_NAMED: usize = 12;
/// Of one kernel's sizes, in one precision.
const MOST_NUMBERS: usize = 3;
/// Of marks that look alike, one is drawn in each square of this side.
const SQUARE_SIDE: f64 = 3.0;
/// The cells of a group's row up to its intensity.
const TOOLTIP_CELLS: usize = 7;
/// Where a number may stand beside its mark, the best first.
const NUMBER_OFFSETS: [(f64, f64); 8] =
    [(13.0, 0.0), (0.0, 14.0), (0.0, -14.0), (-13.0, 0.0), (11.0, 11.0), (11.0, -11.0), (-11.0, 11.0), (-11.0, -11.0)];

/// What a plot's height is.
#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Speed,
    Efficiency,
}

struct Mark<'a> {
    group: &'a Group,
    point: (f64, f64),
    /// The ends of its launches' ranges, across and up.
    ranges: Vec<[(f64, f64); 2]>,
}

impl<'a> Mark<'a> {
    fn new(group: &'a Group, measure: Measure) -> Option<Self> {
        let x = group.typical.flop_per_byte;
        let y = match measure {
            Measure::Speed => group.typical.flop_per_s,
            Measure::Efficiency => group.typical.estimated_flop_per_joule?,
        };
        if !Spacing::Logarithmic.can_show(x) || !Spacing::Logarithmic.can_show(y) {
            return None;
        }
        let mut mark = Self { group, point: (x, y), ranges: Vec::new() };
        if measure == Measure::Speed && group.launches > 1 && mark.is_named() {
            mark.ranges.push(group.flop_per_byte_range.map(|end| (end, y)));
            mark.ranges.push(group.flop_per_s_range.map(|end| (x, end)));
        }
        Some(mark)
    }

    fn is_named(&self) -> bool {
        self.group.number <= MOST_NAMED
    }

    fn is_faint(&self) -> bool {
        !self.is_named() && !self.group.typical.predicted
    }

    fn draw(&self, picture: &mut Picture, axes: &Axes, colours: &Colours) {
        let launch = &self.group.typical;
        let colour = colours.of(&launch.precision);
        let marker = marker(launch.level);
        let place = axes.place(self.point);
        if self.is_faint() {
            picture.add(Shape::marker(marker, place, 2.0, colour).with_opacity(0.2));
            return;
        }
        for ends in &self.ranges {
            picture.add(Shape::line(&ends.map(|end| axes.place(end)), Stroke::thin(colour)).with_opacity(0.6));
        }
        let shape = if launch.predicted {
            Shape::marker(marker, place, 5.0, WHITE).with_stroke(Stroke::new(colour, 1.8))
        } else {
            Shape::marker(marker, place, 5.0, colour).with_stroke(Stroke::new(WHITE, 0.8))
        };
        picture.add(shape.with_tooltip(group_cells(self.group)[..TOOLTIP_CELLS].join(", ")));
    }
}

fn marker(level: MemoryLevel) -> Marker {
    match level {
        MemoryLevel::Dram => Marker::Circle,
        MemoryLevel::L2 => Marker::Square,
        _ => Marker::Triangle,
    }
}

/// One launch's marks at each level of memory, which are joined by a line and share a number.
struct Chain<'a> {
    group: &'a Group,
    places: Vec<Place>,
}

/// The marks of one plot.
pub struct Marks<'a> {
    marks: Vec<Mark<'a>>,
    colours: &'a Colours<'a>,
}

impl<'a> Marks<'a> {
    pub fn new(roofline: &'a Roofline, colours: &'a Colours, measure: Measure) -> Self {
        Self { marks: roofline.groups.iter().filter_map(|group| Mark::new(group, measure)).collect(), colours }
    }

    /// The points that the plot must show: the marks and the ends of their ranges.
    pub fn reach(&self) -> Vec<(f64, f64)> {
        let mut points = Vec::new();
        for mark in &self.marks {
            points.push(mark.point);
            points.extend(mark.ranges.iter().flatten());
        }
        points
    }

    pub fn draw(&self, picture: &mut Picture, axes: &Axes) {
        let chains = self.chains(axes);
        for chain in &chains {
            let colour = self.colours.of(&chain.group.typical.precision);
            picture.add(Shape::line(&chain.places, Stroke::thin(colour)).with_opacity(0.3));
        }
        let mut taken = Vec::new();
        for mark in self.distinct(axes) {
            mark.draw(picture, axes, self.colours);
            if !mark.is_faint() {
                taken.push(axes.place(mark.point));
            }
        }
        for chain in &chains {
            draw_number(picture, chain, &mut taken);
        }
    }

    /// Without those that would hide behind one like them. The kernels that take most time come last, to lie on top.
    fn distinct(&self, axes: &Axes) -> Vec<&Mark<'a>> {
        let mut seen = BTreeSet::new();
        let mut distinct = Vec::new();
        for mark in self.marks.iter().rev() {
            let launch = &mark.group.typical;
            let place = axes.place(mark.point);
            let square = [place.x, place.y].map(|pixel| (pixel / SQUARE_SIDE) as i32);
            let kernel = mark.group.number.min(MOST_NAMED + 1);
            if seen.insert((square, kernel, &launch.precision, launch.level, launch.predicted)) {
                distinct.push(mark);
            }
        }
        distinct
    }

    fn chains(&self, axes: &Axes) -> Vec<Chain<'a>> {
        let mut by_kernel: BTreeMap<_, BTreeMap<_, Chain>> = BTreeMap::new();
        for mark in self.marks.iter().filter(|mark| mark.is_named()) {
            let group = mark.group;
            let by_size = by_kernel.entry((group.number, &group.typical.precision)).or_default();
            let size = (&group.typical.grid, &group.typical.block);
            let chain = by_size.entry(size).or_insert(Chain { group, places: Vec::new() });
            chain.places.push(axes.place(mark.point));
        }
        by_kernel.into_values().flat_map(|by_size| by_size.into_values().take(MOST_NUMBERS)).collect()
    }
}

/// The nearest place around a mark that no mark or number has taken.
fn free_place(mark: Place, taken: &[Place]) -> Option<Place> {
    for distance in [1.0, 1.9, 2.8] {
        for (right, down) in NUMBER_OFFSETS {
            let place = mark.moved(distance * right, distance * down);
            if taken.iter().all(|other| (other.x - place.x).abs() > 11.0 || (other.y - place.y).abs() > 10.0) {
                return Some(place);
            }
        }
    }
    None
}

/// Beside the chain's rightmost mark, with a leader if it had to move away.
fn draw_number(picture: &mut Picture, chain: &Chain, taken: &mut Vec<Place>) {
    let Some(&mark) = chain.places.iter().max_by(|a, b| a.x.total_cmp(&b.x)) else { return };
    let place = free_place(mark, taken).unwrap_or(mark.moved(13.0, 0.0));
    let right = place.x - mark.x;
    let down = place.y - mark.y;
    if right.hypot(down) > 20.0 {
        let leader = [0.2, 0.75].map(|share| mark.moved(share * right, share * down));
        picture.add(Shape::line(&leader, Stroke::new(FAINT_INK, 0.6)));
    }
    let number = chain.group.number.to_string();
    picture.add(Text::new(place.moved(0.0, 4.0), Anchor::Middle, &number).sized(11.0).bold());
    taken.push(place);
}

/// The shapes and colours that are in use.
pub fn legend(roofline: &Roofline, colours: &Colours) -> Legend {
    let levels: BTreeSet<_> = roofline.groups.iter().map(|group| group.typical.level).collect();
    let precisions: BTreeSet<_> = roofline.groups.iter().map(|group| &group.typical.precision).collect();
    let mut legend = Legend::default();
    for level in levels {
        legend.add(&level_name(level), Swatch::Marker(marker(level), FAINT_INK));
    }
    if roofline.groups.iter().any(|group| group.typical.predicted) {
        legend.add("predicted", Swatch::HollowCircle(FAINT_INK));
    }
    for precision in precisions {
        legend.add(&precision_name(precision), Swatch::Line(Stroke::thin(colours.of(precision))));
    }
    legend
}
