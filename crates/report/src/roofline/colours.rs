//! A colour for each precision.

use crate::chart::palette::{Colour, HUES};
use picojoule_types::roofline::Roofline;
use std::collections::{BTreeMap, BTreeSet};

/// These take the first hues in every picture. Tensor paths share the rest.
const PLAIN_PRECISIONS: [&str; 3] = ["fp32", "fp64", "fp16"];

/// The precisions that have a colour of their own: the plain ones, and any other with a point.
pub struct Colours<'a>(BTreeMap<&'a str, Colour>);

impl<'a> Colours<'a> {
    pub fn new(roofline: &'a Roofline) -> Self {
        let mut colours: BTreeMap<&str, Colour> = PLAIN_PRECISIONS.into_iter().zip(HUES).collect();
        let mut others: BTreeSet<&str> = roofline.groups.iter().map(|group| group.typical.precision.as_str()).collect();
        others.retain(|precision| !colours.contains_key(precision));
        let other_hues = HUES.into_iter().skip(PLAIN_PRECISIONS.len());
        colours.extend(others.into_iter().zip(other_hues.cycle()));
        Self(colours)
    }

    pub fn of(&self, precision: &str) -> Colour {
        self.0.get(precision).copied().unwrap_or(HUES[PLAIN_PRECISIONS.len()])
    }

    pub fn has(&self, precision: &str) -> bool {
        self.0.contains_key(precision)
    }

    pub fn has_tensor_path(&self) -> bool {
        self.0.keys().any(|precision| precision.starts_with("tensor"))
    }
}
