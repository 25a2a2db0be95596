//! The text beneath the plots: the kernels' names, the roofs' sources, and what must not be missed.

use super::by_kernel;
use super::marks::MOST_NAMED;
use super::roofs::RoofSet;
use crate::chart::palette::{Colour, FAINT_INK, INK, WARNING};
use crate::chart::{Anchor, LEFT, Picture, Place, Text, WIDTH, text_width, wrap};
use picojoule_types::roofline::{Group, Roofline};
use std::collections::{BTreeMap, BTreeSet};

const TEXT_SIZE: f64 = 12.0;
const LINE_HEIGHT: f64 = 18.0;
const LINE_WIDTH: f64 = WIDTH - LEFT - 10.0;
/// The picture travels without its page, so it carries the warnings that change what it means.
const GRAVE_CODES: [&str; 3] = ["simulated-table", "not-the-tables-gpu", "roofs-of-another-architecture"];
const MOST_WARNINGS: usize = 4;

/// A kernel's number and name, and what sets it apart from the others that are `named`.
fn describe_kernel(groups: &[Group], named: &[&[Group]]) -> String {
    let first = &groups[0];
    let point = &first.typical;
    let mut line = format!("{} {}", first.number, first.label);

    // A launch is in one group for each precision and level, and counts once.
    let by_size: BTreeMap<_, _> =
        groups.iter().map(|group| ((&group.typical.grid, &group.typical.block), group.launches)).collect();
    let launches: usize = by_size.values().sum();
    if launches > 1 {
        line += &format!(" ×{launches}");
    }
    let others: Vec<&Group> = named.iter().map(|groups| &groups[0]).collect();
    if let Some(gpu) = &point.gpu
        && others.iter().filter_map(|other| other.typical.gpu.as_ref()).any(|other| other != gpu)
    {
        line += &format!(", {:.40}", gpu.trim_start_matches("NVIDIA "));
    }
    if others.iter().any(|other| other.label == first.label && other.typical.file != point.file) {
        line += &format!(", {:.40}", point.file.rsplit('/').next().unwrap_or_default());
    }
    if point.predicted {
        line += ", predicted";
    }
    line
}

fn kernel_lines(roofline: &Roofline) -> Vec<String> {
    let kernels = by_kernel(&roofline.groups);
    let (named, faint) = kernels.split_at(kernels.len().min(MOST_NAMED));
    let mut lines: Vec<String> = named.iter().map(|groups| describe_kernel(groups, named)).collect();
    if !faint.is_empty() {
        lines.push(format!("Faint marks: {} more kernels, which take less time", faint.len()));
    }
    lines
}

/// The launches that have no point at all.
fn count_undrawn(roofline: &Roofline) -> usize {
    let incomplete: BTreeSet<_> = roofline.not_drawn.iter().map(|missing| (&missing.file, missing.launch)).collect();
    let drawn: BTreeSet<_> = roofline.points.iter().map(|point| (&point.file, point.launch)).collect();
    incomplete.difference(&drawn).count()
}

/// Beneath all that is there so far.
fn append(picture: &mut Picture, words: &str, colour: Colour) {
    for line in wrap(words, TEXT_SIZE, LINE_WIDTH) {
        picture.height += LINE_HEIGHT;
        let place = Place::new(LEFT, picture.height);
        picture.add(Text::new(place, Anchor::Start, line).sized(TEXT_SIZE).coloured(colour));
    }
}

fn append_in_two_columns(picture: &mut Picture, lines: &[String]) {
    let row_count = lines.len().div_ceil(2);
    for (index, line) in lines.iter().enumerate() {
        let x = LEFT + (index / row_count) as f64 * LINE_WIDTH / 2.0;
        let y = picture.height + (index % row_count + 1) as f64 * LINE_HEIGHT;
        picture.add(Text::new(Place::new(x, y), Anchor::Start, line).sized(TEXT_SIZE));
    }
    picture.height += row_count as f64 * LINE_HEIGHT;
}

pub fn draw(picture: &mut Picture, roofline: &Roofline, sets: &[RoofSet]) {
    let kernels = kernel_lines(roofline);
    if kernels.iter().all(|line| text_width(line, TEXT_SIZE) < LINE_WIDTH / 2.0) {
        append_in_two_columns(picture, &kernels);
    } else {
        for line in &kernels {
            append(picture, line, INK);
        }
    }
    picture.height += 4.0;
    for set in sets {
        append(picture, &set.describe(), FAINT_INK);
    }
    let undrawn = count_undrawn(roofline);
    if undrawn > 0 {
        append(picture, &format!("{undrawn} launch(es) without FLOPs or without data are not drawn."), FAINT_INK);
    }
    let grave = roofline.warnings.iter().filter(|warning| GRAVE_CODES.contains(&warning.code.as_str()));
    for warning in grave.take(MOST_WARNINGS) {
        append(picture, &warning.text, WARNING);
    }
    picture.height += LINE_HEIGHT;
}
