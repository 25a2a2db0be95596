//! Holds each card of a box against the others, and names those that are unlike them.
//!
//! Sound cards differ too. How much is assumed at first, and taken more from the cards themselves as they grow in number.

use super::ratios::Ratios;
use picojoule_stats::{interpolated_median, mean};
use picojoule_types::{MergedCard, Table};

/// The standard deviations between sound cards that are assumed. Of the floor, whichever is larger.
const FLOOR_SPREAD_W: f64 = 2.5;
const FLOOR_SPREAD_SHARE: f64 = 0.02;
const TEMPERATURE_SPREAD_C: f64 = 3.0;
const GAIN_SPREAD: f64 = 0.03;
/// What is assumed counts as much as so many cards.
const ASSUMED_CARDS: f64 = 16.0;
/// A card that lies so many deviations from the others is odd. A fault most often adds to the floor.
const FLOOR_DEVIATIONS: f64 = 3.1;
const OTHER_DEVIATIONS: f64 = 4.0;
/// Of a card's gain, the part that is taken to be its sensor's, which scales the floor too. The rest is its chip's.
const SENSOR_SHARE: f64 = 0.5;
/// A normal variable's standard deviation, over the median of its sizes.
pub const PER_MEDIAN_SIZE: f64 = 1.483;
/// A clock that is further from the others' moves the rows by more than they are known to.
const MOST_CLOCK_SHARE: f64 = 0.02;

/// One way in which a card is unlike the others.
pub struct Oddity {
    /// A fault adds power and heat, and takes from the clock.
    pub is_worse: bool,
    pub text: String,
}

/// One card's figure against the others'.
struct Distance {
    /// From their mean.
    above: f64,
    deviations: f64,
}

/// `None` unless the card and another have the figure. Others that are odd themselves do not count.
fn distance(figures: &[Option<f64>], own: usize, assumed_spread: f64) -> Option<Distance> {
    let mut others: Vec<f64> =
        figures.iter().enumerate().filter(|(at, _)| *at != own).filter_map(|(_, it)| *it).collect();
    let middle = interpolated_median(others.iter().copied())?;
    let usual = PER_MEDIAN_SIZE * interpolated_median(others.iter().map(|figure| (figure - middle).abs()))?;
    others.retain(|figure| (figure - middle).abs() <= FLOOR_DEVIATIONS * usual.max(assumed_spread));
    let count = others.len() as f64;
    let centre = mean(others.iter().copied())?;
    let squares: f64 = others.iter().map(|figure| (figure - centre).powi(2)).sum();
    let variance = (ASSUMED_CARDS * assumed_spread.powi(2) + squares) / (ASSUMED_CARDS + count - 1.0);
    let above = figures[own]? - centre;
    Some(Distance { above, deviations: above.abs() / (variance * (1.0 + 1.0 / count)).sqrt() })
}

pub fn more_or_less(difference: f64) -> &'static str {
    if difference > 0.0 { "more" } else { "less" }
}

struct Judge<'a> {
    cards: &'a [MergedCard],
    ratios: Ratios<'a>,
}

impl Judge<'_> {
    fn each(&self, pick: impl Fn(&MergedCard) -> Option<f64>) -> Vec<Option<f64>> {
        self.cards.iter().map(pick).collect()
    }

    fn usual(&self, pick: impl Fn(&MergedCard) -> Option<f64>) -> Option<f64> {
        interpolated_median(self.cards.iter().filter_map(pick))
    }

    /// At the cards' usual temperature, and without as much of its gain as is known not to be chance.
    fn comparable_floor_w(&self, at: usize) -> Option<f64> {
        let card = &self.cards[at];
        let warmer_c =
            card.temperature_c.zip(self.usual(|it| it.temperature_c)).map_or(0.0, |(own, usual)| own - usual);
        let leaked_w = warmer_c * self.usual(|it| it.leakage_w_per_c).unwrap_or(0.0);
        let believed =
            self.ratios.gain_doubt().map_or(0.0, |doubt| SENSOR_SHARE / (1.0 + (doubt / GAIN_SPREAD).powi(2)));
        Some((card.floor_w? - leaked_w) / card.gain.unwrap_or(1.0).powf(believed))
    }

    fn floor(&self, at: usize) -> Option<Oddity> {
        let floors_w: Vec<Option<f64>> = (0..self.cards.len()).map(|card| self.comparable_floor_w(card)).collect();
        let assumed_w = FLOOR_SPREAD_W.max(FLOOR_SPREAD_SHARE * self.usual(|it| it.floor_w)?);
        let Distance { above, deviations } = distance(&floors_w, at, assumed_w)?;
        if deviations <= if above > 0.0 { FLOOR_DEVIATIONS } else { OTHER_DEVIATIONS } {
            return None;
        }
        let text = format!(
            "its floor is {:.0} W {} than the others' at the same temperature",
            above.abs(),
            more_or_less(above)
        );
        Some(Oddity { is_worse: above > 0.0, text })
    }

    /// The first card in the air's path is the coolest, and none the worse for it.
    fn temperature(&self, at: usize) -> Option<Oddity> {
        let found = distance(&self.each(|it| it.temperature_c), at, TEMPERATURE_SPREAD_C)?;
        if found.above < 0.0 || found.deviations <= OTHER_DEVIATIONS {
            return None;
        }
        Some(Oddity { is_worse: true, text: format!("it runs {:.0} °C hotter than the others", found.above) })
    }

    fn gain(&self, at: usize) -> Option<Oddity> {
        let assumed = GAIN_SPREAD.hypot(self.ratios.gain_doubt()?);
        let gains: Vec<Option<f64>> = (0..self.cards.len()).map(|card| self.ratios.level(card)).collect();
        let Distance { above, .. } = distance(&gains, at, assumed).filter(|it| it.deviations > OTHER_DEVIATIONS)?;
        let percent = 100.0 * above.exp_m1().abs();
        let text =
            format!("all its rows cost {percent:.0} % {}, by its sensor's gain or its voltage", more_or_less(above));
        Some(Oddity { is_worse: above > 0.0, text })
    }

    fn clock(&self, at: usize) -> Option<Oddity> {
        let others = self.cards.iter().enumerate().filter(|(other, _)| *other != at);
        let others_mhz = picojoule_stats::median(others.filter_map(|(_, card)| card.clock_mhz))?;
        let own_mhz = self.cards[at].clock_mhz.filter(|mhz| (mhz / others_mhz - 1.0).abs() > MOST_CLOCK_SHARE)?;
        Some(Oddity {
            is_worse: own_mhz < others_mhz,
            text: format!("it ran at {own_mhz} MHz, and the others at {others_mhz} MHz"),
        })
    }

    fn oddities(&self, at: usize) -> Vec<Oddity> {
        let of_board = [self.floor(at), self.temperature(at), self.gain(at), self.clock(at)];
        of_board.into_iter().flatten().chain(self.ratios.odd_groups(at)).collect()
    }
}

/// Fills in each card's gain and outlying rows, and whether it is odd. `tables` has each card's.
pub fn judge(cards: &mut [MergedCard], tables: &[Vec<&Table>]) {
    let ratios = Ratios::new(tables);
    for (at, card) in cards.iter_mut().enumerate() {
        card.gain = ratios.level(at).map(f64::exp);
        card.outlying_rows = ratios.outlying_rows(at);
    }
    let judge = Judge { cards, ratios };
    let mut found: Vec<Vec<Oddity>> = (0..cards.len()).map(|at| judge.oddities(at)).collect();
    // Without a majority, each side is as unlike the other.
    if 2 * found.iter().filter(|own| !own.is_empty()).count() >= found.len() {
        for own in &mut found {
            own.retain(|oddity| oddity.is_worse);
        }
    }
    for (card, own) in cards.iter_mut().zip(found) {
        card.odd = !own.is_empty();
        card.in_mean = own.is_empty();
        card.reasons = own.into_iter().map(|oddity| oddity.text).collect();
    }
}
