//! The board's power as a sum of columns, and what is believed of each before any reading.
//!
//! At any moment the board draws `REST`, plus `BUSY` if a kernel runs, plus each running kernel's own difference from
//! that, plus a slow drift.

use crate::trace::{Launch, Name, Trace};
use nalgebra::DVector;

/// Always 1: the power between kernels.
pub const REST: usize = 0;
/// 1 while any kernel runs.
pub const BUSY: usize = 1;
/// The number of running kernels beyond the first.
pub const OVERLAP: usize = 2;
/// 1 in a gap so short that the card does not notice it.
const SHORT_GAP: usize = 3;
/// 1 once a gap has lasted so long that the card may have lowered its clock.
const ASLEEP: usize = 4;
/// 1 before the first launch, and 1 after the profiler has stopped. Anything may run then.
pub const OUTSIDE: [usize; 2] = [5, 6];
/// Each kernel's column is 1 while it runs. The drift's knots follow them.
pub const FIRST_KERNEL: usize = 7;

const SHORT_GAP_S: f64 = 0.005;
const AWAKE_S: f64 = 2.0;
const CLOSEST_KNOTS_S: f64 = 2.0;

/// A log's low, mean and high readings.
#[derive(Clone, Copy)]
pub struct Levels {
    pub lowest_w: f64,
    pub mean_w: f64,
    pub high_w: f64,
}

impl Levels {
    /// How far one kernel's power may lie from another's, as a deviation. A busy card spans about three of these.
    pub fn spread_w(self) -> f64 {
        (0.35 * self.high_w).max(50.0)
    }
}

/// A mean and a deviation for each column, in watts.
#[derive(Clone)]
pub struct Prior {
    pub means_w: DVector<f64>,
    pub deviations_w: DVector<f64>,
}

pub struct Model {
    /// The kernels of each column from `FIRST_KERNEL` on, the longest first. The last holds all that have none of their own.
    pub kernels: Vec<Vec<Name>>,
    /// By name.
    columns: Vec<usize>,
    knots: usize,
    time_s: f64,
}

/// A stretch in which no kernel runs, and the place of the launch that ends it.
pub fn gaps(launches: &[Launch]) -> impl Iterator<Item = ([f64; 2], usize)> {
    let mut busy_until_s = 0.0;
    launches.iter().enumerate().filter_map(move |(at, launch)| {
        let gap_s = [busy_until_s, launch.start_s];
        busy_until_s = launch.end_s.max(busy_until_s);
        if gap_s[1] > gap_s[0] { Some((gap_s, at)) } else { None }
    })
}

/// The column that a gap has beside `REST`, and when.
pub fn gap_column([from_s, to_s]: [f64; 2]) -> (usize, [f64; 2]) {
    if to_s - from_s < SHORT_GAP_S {
        (SHORT_GAP, [from_s, to_s])
    } else {
        (ASLEEP, [(from_s + AWAKE_S).min(to_s), to_s])
    }
}

impl Model {
    pub fn new(trace: &Trace, most_kernels: usize, most_knots: usize) -> Self {
        let mut times_s: Vec<Option<f64>> = vec![None; trace.names.len()];
        for launch in &trace.launches {
            *times_s[launch.kernel as usize].get_or_insert(0.0) += launch.own_s;
        }
        let time_s = |name: &Name| times_s[*name as usize];
        let mut order: Vec<Name> = (0..trace.names.len() as Name).filter(|name| time_s(name).is_some()).collect();
        order.sort_by(|a, b| time_s(b).unwrap_or(0.0).total_cmp(&time_s(a).unwrap_or(0.0)));
        let mut kernels = vec![Vec::new(); order.len().min(most_kernels)];
        let mut columns = vec![0; trace.names.len()];
        for (rank, name) in order.into_iter().enumerate() {
            kernels[rank.min(most_kernels - 1)].push(name);
            columns[name as usize] = FIRST_KERNEL + rank.min(most_kernels - 1);
        }
        let knots = ((trace.time_s / CLOSEST_KNOTS_S) as usize + 1).clamp(2, most_knots);
        Self { kernels, columns, knots, time_s: trace.time_s }
    }

    pub fn column(&self, launch: &Launch) -> usize {
        self.columns[launch.kernel as usize]
    }

    pub fn first_knot(&self) -> usize {
        FIRST_KERNEL + self.kernels.len()
    }

    pub fn width(&self) -> usize {
        self.first_knot() + self.knots
    }

    /// Adds `amount` to the two knots of the drift that lie around a moment.
    pub fn add_drift(&self, row: &mut [f64], time_s: f64, amount: f64) {
        let place = (time_s / self.time_s).clamp(0.0, 1.0) * (self.knots - 1) as f64;
        let before = (place as usize).min(self.knots - 2);
        let share = place - before as f64;
        row[self.first_knot() + before] += amount * (1.0 - share);
        row[self.first_knot() + before + 1] += amount * share;
    }

    /// Adds the seconds of each column that make up a launch's energy.
    pub fn add_launch(&self, seconds: &mut [f64], launch: &Launch) {
        let duration_s = launch.end_s - launch.start_s;
        seconds[REST] += launch.own_s;
        seconds[BUSY] += launch.own_s;
        seconds[OVERLAP] += duration_s - launch.own_s;
        seconds[self.column(launch)] += duration_s;
        self.add_drift(seconds, launch.start_s + duration_s / 2.0, launch.own_s);
    }

    /// The same for a gap.
    pub fn add_gap(&self, seconds: &mut [f64], gap_s: [f64; 2]) {
        let (column, [from_s, to_s]) = gap_column(gap_s);
        seconds[REST] += gap_s[1] - gap_s[0];
        seconds[column] += to_s - from_s;
        self.add_drift(seconds, (gap_s[0] + gap_s[1]) / 2.0, gap_s[1] - gap_s[0]);
    }

    pub fn prior(&self, levels: Levels) -> Prior {
        let spread_w = levels.spread_w();
        // An awake card rests above its deepest idle, and well below its load.
        let has_rested = levels.lowest_w < 0.6 * levels.high_w;
        let rest_w = if has_rested { 1.2 * levels.lowest_w } else { 0.4 * levels.high_w };
        let belief = |column: usize| match column {
            REST => (rest_w, 0.5 * rest_w + 10.0),
            BUSY => ((levels.high_w - rest_w).max(spread_w), 3.0 * spread_w),
            OVERLAP => (0.0, spread_w),
            SHORT_GAP => (0.0, 0.2 * rest_w),
            ASLEEP => (0.0, 0.5 * rest_w),
            _ if column < FIRST_KERNEL => (0.0, levels.high_w),
            _ if column < self.first_knot() => (0.0, spread_w),
            // Heat moves a card's power by a few per cent.
            _ => (0.0, 0.02 * levels.mean_w),
        };
        Prior {
            means_w: DVector::from_fn(self.width(), |column, _| belief(column).0),
            deviations_w: DVector::from_fn(self.width(), |column, _| belief(column).1.max(0.1)),
        }
    }
}
