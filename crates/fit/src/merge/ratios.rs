//! Sets each card's rows against the other cards', in logarithms.

use super::odd::{Oddity, PER_MEDIAN_SIZE, more_or_less};
use picojoule_stats::{Z95, f_quantile, interpolated_median, mean};
use picojoule_types::{MemoryLevel, Row, Table};
use std::collections::BTreeMap;

/// How far one unit of a sound card may be from the same unit of another, as a standard deviation.
const UNIT_SPREAD: f64 = 0.015;
/// The chance that some group of rows in a sound box is called odd, and the same for a single row.
const FALSE_ALARM: f64 = 0.01;
/// A median is this much less certain than a mean.
const MEDIAN_DOUBT: f64 = 1.25;
/// With fewer ratios to spare, nothing shows how far sound cards differ.
const LEAST_FREEDOM: usize = 3;

/// One row on every card.
struct Line<'a> {
    id: &'a str,
    /// Its level of memory, or else its family.
    group: String,
    is_of_dram: bool,
    /// By card.
    costs: Vec<Option<Cost>>,
}

#[derive(Clone, Copy)]
struct Cost {
    logarithm: f64,
    /// Its standard deviation from noise.
    noise: f64,
}

pub struct Ratios<'a> {
    lines: Vec<Line<'a>>,
    /// By card: its typical row over the median card's.
    levels: Vec<Option<f64>>,
    /// What is left of a row once those are taken out, as a standard deviation, and its degrees of freedom.
    spread: Option<(f64, usize)>,
}

fn cost(tables: &[&Table], id: &str) -> Option<Cost> {
    let is_sound = |row: &&Row| !row.flags.iter().any(|flag| flag.casts_doubt()) && row.ci_low_pj > Some(0.0);
    let rows = tables.iter().filter_map(|table| table.row(id)).filter(is_sound);
    let noise = |row: &Row| Some(row.noise_pj.unwrap_or(row.energy()?.half_width()) / row.energy_pj? / Z95);
    Some(Cost {
        logarithm: mean(rows.clone().filter_map(|row| row.energy_pj))?.ln(),
        noise: mean(rows.filter_map(noise))?,
    })
}

fn lines<'a>(cards: &[Vec<&'a Table>]) -> Vec<Line<'a>> {
    let all = cards.iter().flatten().flat_map(|table| &table.rows).filter(|row| row.alias_of.is_none());
    let rows: BTreeMap<&str, &Row> = all.map(|row| (row.id.as_str(), row)).collect();
    let line = |(id, row): (&'a str, &Row)| Line {
        id,
        group: row.level.map_or(row.family.clone(), |level| level.to_string()),
        is_of_dram: row.level == Some(MemoryLevel::Dram),
        costs: cards.iter().map(|own| cost(own, id)).collect(),
    };
    rows.into_iter().map(line).filter(|line| line.costs.iter().flatten().count() > 1).collect()
}

impl<'a> Ratios<'a> {
    pub fn new(cards: &[Vec<&'a Table>]) -> Self {
        let mut lines = lines(cards);
        for line in &mut lines {
            let middle = interpolated_median(line.costs.iter().flatten().map(|cost| cost.logarithm)).unwrap_or(0.0);
            for cost in line.costs.iter_mut().flatten() {
                cost.logarithm -= middle;
            }
        }
        // The memory has a supply of its own, and in a short table it could outvote the chip.
        let has_chip = lines.iter().any(|line| !line.is_of_dram);
        let of_chip = || lines.iter().filter(|line| !(has_chip && line.is_of_dram));
        let level = |card: usize| interpolated_median(of_chip().filter_map(|line| Some(line.costs[card]?.logarithm)));
        let mut ratios = Self { levels: (0..cards.len()).map(level).collect(), lines, spread: None };
        ratios.spread = ratios.usual_spread();
        ratios
    }

    /// The logarithm of its gain.
    pub fn level(&self, card: usize) -> Option<f64> {
        self.levels[card]
    }

    /// How far the rows' own differences may put a gain off, as a standard deviation.
    pub fn gain_doubt(&self) -> Option<f64> {
        Some(MEDIAN_DOUBT * self.spread?.0 / (self.lines.len() as f64).sqrt())
    }

    /// How far a card's row lies from the other cards', without anyone's gain.
    fn residual(&self, line: &Line, card: usize) -> Option<f64> {
        let own = |card: usize| Some(line.costs[card]?.logarithm - self.levels[card]?);
        Some(own(card)? - interpolated_median((0..self.levels.len()).filter(|&other| other != card).filter_map(own))?)
    }

    fn usual_spread(&self) -> Option<(f64, usize)> {
        let cards = self.levels.len();
        let freedom = self.lines.len().saturating_sub(1) * cards.saturating_sub(1);
        let residuals = self.lines.iter().flat_map(|line| (0..cards).filter_map(move |card| self.residual(line, card)));
        let size = interpolated_median(residuals.map(f64::abs)).filter(|_| freedom >= LEAST_FREEDOM)?;
        // A median makes use of little more than a third of them.
        Some((PER_MEDIAN_SIZE * size, freedom.div_ceil(3)))
    }

    /// The weighted mean of a card's residuals in `lines`, if chance would not give it in any of so many `tests`.
    fn excess(&self, lines: &[&Line], card: usize, tests: usize) -> Option<f64> {
        let (spread, freedom) = self.spread?;
        let others_doubt = f64::hypot(1.0, MEDIAN_DOUBT / (self.levels.len() as f64 - 1.0).sqrt());
        let mut weights = 0.0;
        let mut sum = 0.0;
        let mut noise_weights = 0.0;
        for line in lines {
            let (Some(residual), Some(cost)) = (self.residual(line, card), line.costs[card]) else { continue };
            let weight = spread.max(others_doubt * cost.noise).max(1e-4).powi(-2);
            weights += weight;
            sum += weight * residual;
            noise_weights += (others_doubt * cost.noise).max(1e-4).powi(-2);
        }
        let chance = 1.0 - FALSE_ALARM / (tests * self.levels.len()) as f64;
        let known = picojoule_stats::chi_squared_quantile(chance, 1.0)?;
        let estimated = f_quantile(chance, 1.0, freedom as f64)?;
        // Noise and the units' spread are known. What the cards differ by beyond those is estimated from few of them.
        let known_variance = 1.0 / noise_weights + UNIT_SPREAD.powi(2);
        let further_variance = (1.0 / weights - 1.0 / noise_weights).max(0.0);
        Some(sum / weights).filter(|excess| excess.powi(2) > known * known_variance + estimated * further_variance)
    }

    pub fn outlying_rows(&self, card: usize) -> Vec<String> {
        let outlying = self.lines.iter().filter(|line| self.excess(&[line], card, self.lines.len()).is_some());
        outlying.map(|line| line.id.into()).collect()
    }

    /// The levels of memory and the families that are off as a whole.
    pub fn odd_groups(&self, card: usize) -> Vec<Oddity> {
        let mut groups: BTreeMap<&str, Vec<&Line>> = BTreeMap::new();
        for line in &self.lines {
            groups.entry(&line.group).or_default().push(line);
        }
        let mut found = Vec::new();
        for (group, lines) in &groups {
            let Some(excess) = self.excess(lines, card, groups.len()) else { continue };
            let percent = 100.0 * excess.exp_m1().abs();
            let text = format!("its {group} rows cost {percent:.0} % {} than the others'", more_or_less(excess));
            found.push(Oddity { is_worse: excess > 0.0, text });
        }
        found
    }
}
