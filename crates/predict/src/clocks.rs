//! What the floor and the costs on the chip become at another clock than a table's.

use crate::DeviceProfile;
use picojoule_stats::{Guess, Slack, blend, median};
use picojoule_types::voltage::{CLOCK_STEP_MHZ, VoltageShape, floor_share};
use picojoule_types::{MemoryLevel, Table};

/// Of the top clock, the lowest that a card falls to.
const LOWEST_SHARE: f64 = 0.15;
const SLACK: Slack = Slack { stray: 0.015, noise: 0.005 };
/// A card's cost at the top clock, and its floor's share that is fixed, may be so far from a guess's.
const LEVEL_SPREAD: f64 = 0.3;

/// What a curve rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grounds {
    Sweeps,
    PublishedVoltages,
    UsualVoltages,
}

/// Against the table's own. DRAM has a clock and a voltage of its own, and keeps its costs.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub clock_mhz: f64,
    pub cost: f64,
    pub floor: f64,
}

pub struct ClockCurve {
    /// By rising clock.
    points: Vec<Scale>,
    pub grounds: Grounds,
    /// The clocks that the sweeps span, or else all that the card has.
    pub known_mhz: [f64; 2],
}

/// In a line between `points`, flat below the first, and going on beyond the last.
fn along(points: &[(f64, f64)], x: f64) -> f64 {
    let upper = points.partition_point(|(own, _)| *own < x).clamp(1, points.len() - 1);
    let [(x0, y0), (x1, y1)] = [points[upper - 1], points[upper]];
    y0 + (y1 - y0) * (x - x0).max(0.0) / (x1 - x0)
}

fn steps_mhz(low_mhz: f64, high_mhz: f64) -> impl DoubleEndedIterator<Item = f64> {
    ((low_mhz / CLOCK_STEP_MHZ).ceil() as u32..=(high_mhz / CLOCK_STEP_MHZ) as u32)
        .map(|step| f64::from(step) * CLOCK_STEP_MHZ)
}

/// The median of its rows on the chip over those of `top`.
fn cost_ratio(table: &Table, top: &Table) -> Option<f64> {
    let on_chip = table.rows.iter().filter(|row| row.level != Some(MemoryLevel::Dram) && row.alias_of.is_none());
    median(
        on_chip.filter_map(|row| Some(row.energy_pj? / top.row(&row.id)?.energy_pj?)).filter(|ratio| ratio.is_normal()),
    )
}

impl ClockCurve {
    fn of_voltages(profile: &DeviceProfile) -> Self {
        let top_mhz = profile.top_clock_mhz;
        let published: Option<Vec<(f64, f64)>> =
            profile.voltage.as_ref().map(|it| it.clock_mhz.iter().copied().zip(it.volts.iter().copied()).collect());
        let mut points = Vec::new();
        for clock_mhz in steps_mhz(LOWEST_SHARE * top_mhz, 2.0 * top_mhz) {
            let voltage = match &published {
                Some(volts) => along(volts, clock_mhz) / along(volts, top_mhz),
                None => VoltageShape::USUAL.voltage(clock_mhz / top_mhz),
            };
            points.push(Scale { clock_mhz, cost: voltage * voltage, floor: floor_share(clock_mhz / top_mhz, voltage) });
        }
        let grounds = if published.is_some() { Grounds::PublishedVoltages } else { Grounds::UsualVoltages };
        Self { points, grounds, known_mhz: [LOWEST_SHARE * top_mhz, top_mhz] }
    }

    /// `None` unless there are sweeps at two clocks or more.
    fn of_sweeps(tables: &[Table]) -> Option<Self> {
        let top = tables.iter().max_by(|a, b| a.clock_mhz.unwrap_or(0.0).total_cmp(&b.clock_mhz.unwrap_or(0.0)))?;
        let top_mhz = top.clock_mhz?;
        let measure = |table: &Table| {
            let floor = table.board.floor_w?.value / top.board.floor_w?.value;
            Some(Scale { clock_mhz: table.clock_mhz?, cost: cost_ratio(table, top)?, floor })
        };
        let measured: Vec<Scale> = tables.iter().filter_map(measure).collect();
        let lowest_mhz = measured.iter().map(|it| it.clock_mhz).reduce(f64::min).filter(|mhz| *mhz < top_mhz)?;
        let wanted_mhz: Vec<f64> = steps_mhz(LOWEST_SHARE * top_mhz, 2.0 * top_mhz).collect();
        let all_mhz = measured.iter().map(|it| it.clock_mhz).chain(wanted_mhz.iter().copied());
        let places: Vec<f64> = all_mhz.map(|mhz| mhz / top_mhz).collect();
        let fit = |known: fn(&Scale) -> f64, of_voltage: fn(f64, f64) -> f64| {
            let guesses = VoltageShape::plausible().into_iter().map(|(shape, log_weight)| {
                let means: Vec<f64> = places.iter().map(|&clock| of_voltage(clock, shape.voltage(clock))).collect();
                let steeper = means.iter().map(|mean| LEVEL_SPREAD * (mean - 1.0)).collect();
                Guess { log_weight, means, shapes: vec![steeper] }
            });
            let known: Vec<f64> = measured.iter().map(known).collect();
            Some(blend(&places, &known, SLACK, guesses)?.split_off(known.len()))
        };
        let costs = fit(|it| it.cost, |_, voltage| voltage * voltage)?;
        let floors = fit(|it| it.floor, floor_share)?;
        let points = (0..costs.len()).map(|at| Scale { clock_mhz: wanted_mhz[at], cost: costs[at], floor: floors[at] });
        Some(Self { points: points.collect(), grounds: Grounds::Sweeps, known_mhz: [lowest_mhz, top_mhz] })
    }

    /// From the `tables` of one card if those are at several clocks, and otherwise from its voltages.
    pub fn new(tables: &[Table], profile: &DeviceProfile) -> Self {
        Self::of_sweeps(tables).unwrap_or_else(|| Self::of_voltages(profile))
    }

    /// At `clock_mhz`, against `table_mhz`.
    pub fn scale(&self, clock_mhz: f64, table_mhz: f64) -> Scale {
        let ratio = |pick: fn(&Scale) -> f64| {
            let points: Vec<(f64, f64)> = self.points.iter().map(|it| (it.clock_mhz, pick(it))).collect();
            along(&points, clock_mhz) / along(&points, table_mhz)
        };
        Scale { clock_mhz, cost: ratio(|it| it.cost), floor: ratio(|it| it.floor) }
    }

    /// The clocks below `clock_mhz` that a card can fall to, the highest first.
    pub fn below_mhz(&self, clock_mhz: f64) -> impl Iterator<Item = f64> {
        self.points.iter().rev().map(|it| it.clock_mhz).filter(move |mhz| *mhz < clock_mhz)
    }

    /// How far a change that it foresees may be off, as a share of that change.
    pub fn doubt(&self, clock_mhz: f64) -> f64 {
        match self.grounds {
            Grounds::Sweeps if (self.known_mhz[0]..=self.known_mhz[1]).contains(&clock_mhz) => 0.25,
            Grounds::PublishedVoltages => 0.35,
            _ => 0.75,
        }
    }
}
