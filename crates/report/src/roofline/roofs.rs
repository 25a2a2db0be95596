//! The roofs: flat for a precision's FLOP/s, sloping for a level's bandwidth, and curved for energy.

use super::colours::Colours;
use super::labels::{self, MarginLabel, SlopeLabel};
use super::words::{describe_peak, describe_source};
use crate::chart::palette::FAINT_INK;
use crate::chart::{Axes, Picture, Place, Shape, Spacing, Stroke};
use picojoule_types::roofline::{EnergyRoof, Roof, RoofSource, Roofline, precision_name};
use picojoule_types::with_prefix;
use std::collections::BTreeSet;

const LINE_WIDTH: f64 = 1.6;
/// Each set's kind of line, by name and pattern.
const LINE_STYLES: [(&str, Option<&str>); 4] =
    [("Solid", None), ("Dashed", Some("7 4")), ("Dotted", Some("2 3")), ("Dash-dotted", Some("9 3 2 3"))];

/// Roofs that share a GPU and a source.
pub struct RoofSet<'a> {
    /// The highest first, and at least one.
    roofs: Vec<&'a Roof>,
    style_name: &'static str,
    dashes: Option<&'static str>,
}

impl RoofSet<'_> {
    fn flats(&self) -> impl Iterator<Item = &Roof> {
        self.roofs.iter().copied().filter(|roof| roof.level.is_none())
    }

    fn slopes(&self) -> impl Iterator<Item = &Roof> {
        self.roofs.iter().copied().filter(|roof| roof.level.is_some())
    }

    /// The intensity at which a flat roof leaves the highest slope.
    fn flat_start(&self, flat: &Roof) -> Option<f64> {
        Some(flat.per_s / self.slopes().next()?.per_s)
    }

    /// The FLOP/s at which the slopes end.
    fn ceiling(&self) -> Option<f64> {
        Some(self.flats().next()?.per_s)
    }

    /// Where the roofs meet, which the plot must show. Without a slope, a flat roof has only a height.
    pub fn corners(&self) -> Vec<(f64, f64)> {
        let mut corners = Vec::new();
        for flat in self.flats() {
            corners.push((self.flat_start(flat).unwrap_or(f64::NAN), flat.per_s));
        }
        if let Some(ceiling) = self.ceiling() {
            corners.extend(self.slopes().map(|slope| (ceiling / slope.per_s, ceiling)));
        }
        corners
    }

    pub fn describe(&self) -> String {
        format!("{} roofs: {}.", self.style_name, describe_source(self.roofs[0]))
    }

    /// `None` if the slope passes the plot by.
    fn slope_ends(&self, slope: &Roof, axes: &Axes) -> Option<[Place; 2]> {
        let start = (axes.y.low() / slope.per_s).max(axes.x.low());
        let end = (self.ceiling().unwrap_or(axes.y.high()) / slope.per_s).min(axes.x.high());
        if start >= end {
            return None;
        }
        Some([start, end].map(|intensity| axes.place((intensity, intensity * slope.per_s))))
    }
}

/// Of a GPU's many tensor paths, those that have a point are shown, or else its plain one for halves.
fn is_shown(roof: &Roof, colours: &Colours) -> bool {
    if !Spacing::Logarithmic.can_show(roof.per_s) {
        return false;
    }
    let Some(precision) = &roof.precision else {
        return true;
    };
    if roof.source == RoofSource::Sweep || colours.has(precision) {
        return true;
    }
    let is_plain = precision == "tensor" || precision.trim_end_matches("_sparsity_off").ends_with("src_fp16_dst_fp32");
    is_plain && !colours.has_tensor_path()
}

pub fn shown<'a>(roofline: &'a Roofline, colours: &Colours) -> Vec<RoofSet<'a>> {
    let mut roofs: Vec<&Roof> = roofline.roofs.iter().filter(|roof| is_shown(roof, colours)).collect();
    roofs.sort_by(|a, b| (a.source, &a.gpu).cmp(&(b.source, &b.gpu)).then(b.per_s.total_cmp(&a.per_s)));
    let sets = roofs.chunk_by(|a, b| a.source == b.source && a.gpu == b.gpu);
    let styled = sets.zip(LINE_STYLES.into_iter().cycle());
    styled.map(|(roofs, (style_name, dashes))| RoofSet { roofs: roofs.to_vec(), style_name, dashes }).collect()
}

fn label(roof: &Roof) -> String {
    format!("{} {}", roof.name(), describe_peak(roof))
}

fn draw_flats(picture: &mut Picture, axes: &Axes, set: &RoofSet, colours: &Colours) -> Vec<MarginLabel> {
    let mut labels = Vec::new();
    let mut taken_heights = BTreeSet::new();
    for flat in set.flats() {
        let colour = flat.precision.as_deref().map_or(FAINT_INK, |precision| colours.of(precision));
        let stroke = Stroke { colour, width: LINE_WIDTH, dashes: set.dashes };
        let mut start = axes.place((set.flat_start(flat).unwrap_or(axes.x.low()), flat.per_s));
        // A roof at the height of another runs just below it, so that both colours show.
        if !taken_heights.insert(start.y as i64) {
            start.y += LINE_WIDTH;
        }
        picture.add(Shape::line(&[start, Place::new(axes.right(), start.y)], stroke));
        labels.push(MarginLabel { roof_y: start.y, stroke, words: label(flat) });
    }
    labels
}

pub fn draw_speed(picture: &mut Picture, axes: &Axes, sets: &[RoofSet], colours: &Colours) {
    let mut flat_labels = Vec::new();
    let mut slope_labels = Vec::new();
    for set in sets {
        flat_labels.extend(draw_flats(picture, axes, set, colours));
        for slope in set.slopes() {
            let Some(ends) = set.slope_ends(slope, axes) else { continue };
            picture.add(Shape::line(&ends, Stroke { colour: FAINT_INK, width: LINE_WIDTH, dashes: set.dashes }));
            slope_labels.push(SlopeLabel { ends, words: label(slope) });
        }
    }
    let flat_ys: Vec<f64> = flat_labels.iter().map(|label| label.roof_y).collect();
    labels::draw_along_slopes(picture, &slope_labels, &flat_ys);
    labels::draw_in_margin(picture, axes, flat_labels);
}

pub fn draw_energy(picture: &mut Picture, axes: &Axes, roofs: &[EnergyRoof], colours: &Colours) {
    let mut labels = Vec::new();
    for roof in roofs {
        let mut curve = roof.curve.clone();
        curve.retain(|&(intensity, efficiency)| axes.x.contains(intensity) && axes.y.contains(efficiency));
        let Some(&(_, best_efficiency)) = curve.last() else { continue };
        let roof_y = axes.y.pixel(best_efficiency);
        let mut places: Vec<Place> = curve.iter().map(|&point| axes.place(point)).collect();
        places.push(Place::new(axes.right(), roof_y));
        let stroke = Stroke::new(colours.of(&roof.precision), LINE_WIDTH);
        picture.add(Shape::line(&places, stroke));
        let words = format!("{} {}", precision_name(&roof.precision), with_prefix(best_efficiency, "FLOP/J"));
        labels.push(MarginLabel { roof_y, stroke, words });
    }
    labels::draw_in_margin(picture, axes, labels);
}
