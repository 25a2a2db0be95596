//! A power trace whose mean over any span costs two look-ups.

use picojoule_stats::median;
use picojoule_types::Window;

const FINEST_CELL_S: f64 = 0.001;
const MOST_CELLS: f64 = 4e6;
/// For a trace that is only drawn.
const MOST_DRAWN_CELLS: f64 = 5e5;
/// A span that gaps take more of than this has no mean.
const LEAST_COVERAGE: f64 = 0.9;

pub struct Trace {
    pub span: Window,
    cell_s: f64,
    /// Joules, and seconds covered, from the start to each cell's edge.
    running: Vec<(f64, f64)>,
}

pub fn median_step_s(samples: &[(f64, f64)]) -> Option<f64> {
    median(samples.windows(2).map(|pair| pair[1].0 - pair[0].0))
}

impl Trace {
    /// `pieces` are `(from_s, to_s, watts)`, in order. `None` when they span no time.
    pub fn new(pieces: impl DoubleEndedIterator<Item = (f64, f64, f64)> + Clone) -> Option<Self> {
        Self::with_cells(pieces, MOST_CELLS)
    }

    fn with_cells(pieces: impl DoubleEndedIterator<Item = (f64, f64, f64)> + Clone, most_cells: f64) -> Option<Self> {
        let span = Window { start_s: pieces.clone().next()?.0, end_s: pieces.clone().next_back()?.1 };
        let duration_s = Some(span.duration_s()).filter(|length| length.is_normal() && *length > 0.0)?;
        let cell_s = (duration_s / most_cells).max(FINEST_CELL_S);
        let mut running = vec![(0.0, 0.0); (span.duration_s() / cell_s) as usize + 2];
        for (from_s, to_s, watts) in pieces {
            let from = (from_s - span.start_s) / cell_s;
            let to = (to_s - span.start_s) / cell_s;
            for cell in from as usize..(to.ceil() as usize).min(running.len() - 1) {
                let seconds = (to.min(cell as f64 + 1.0) - from.max(cell as f64)).max(0.0) * cell_s;
                running[cell + 1].0 += seconds * watts;
                running[cell + 1].1 += seconds;
            }
        }
        for cell in 1..running.len() {
            running[cell] = (running[cell].0 + running[cell - 1].0, running[cell].1 + running[cell - 1].1);
        }
        Some(Self { span, cell_s, running })
    }

    /// Holds each polled value until the next poll, but not across a gap in the polling.
    pub fn held(samples: &[(f64, f64)]) -> Option<Self> {
        Self::held_in_cells(samples, MOST_CELLS)
    }

    /// The same in less memory, and fine enough to draw.
    pub fn held_for_drawing(samples: &[(f64, f64)]) -> Option<Self> {
        Self::held_in_cells(samples, MOST_DRAWN_CELLS)
    }

    fn held_in_cells(samples: &[(f64, f64)], most_cells: f64) -> Option<Self> {
        let longest_s = (5.0 * median_step_s(samples)?).max(picojoule_types::NVML_LONGEST_HOLD_S);
        let pieces = samples.windows(2).map(|pair| (pair[0].0, pair[1].0.min(pair[0].0 + longest_s), pair[0].1));
        Self::with_cells(pieces, most_cells)
    }

    /// The sum of `traces`, with a gap wherever one of them has one.
    pub fn sum(mut traces: Vec<Self>) -> Option<Self> {
        if traces.len() <= 1 {
            return traces.pop();
        }
        let Self { span, cell_s, .. } = traces[0];
        let cells = (0..(span.duration_s() / cell_s) as usize).map(|cell| span.start_s + cell as f64 * cell_s);
        Self::new(cells.filter_map(|at_s| {
            let sum: Option<f64> = traces.iter().map(|trace| trace.mean_w(at_s, at_s + cell_s)).sum();
            Some((at_s, at_s + cell_s, sum?))
        }))
    }

    fn running_at(&self, time_s: f64) -> (f64, f64) {
        let at = ((time_s - self.span.start_s) / self.cell_s).clamp(0.0, (self.running.len() - 1) as f64);
        let cell = (at as usize).min(self.running.len() - 2);
        let before = self.running[cell];
        let after = self.running[cell + 1];
        let share = at - cell as f64;
        (before.0 + share * (after.0 - before.0), before.1 + share * (after.1 - before.1))
    }

    /// Joules, and the seconds that samples covered.
    pub fn integral(&self, from_s: f64, to_s: f64) -> (f64, f64) {
        let before = self.running_at(from_s);
        let after = self.running_at(to_s);
        (after.0 - before.0, after.1 - before.1)
    }

    pub fn mean_w(&self, from_s: f64, to_s: f64) -> Option<f64> {
        let (joules, covered_s) = self.integral(from_s, to_s);
        let is_covered = covered_s > LEAST_COVERAGE * (to_s - from_s) && covered_s > 0.0;
        if is_covered { Some(joules / covered_s) } else { None }
    }

    /// The means of consecutive cells, from the start.
    pub fn cells(&self, cell_s: f64) -> Vec<Option<f64>> {
        let edge_s = |cell: usize| self.span.start_s + cell as f64 * cell_s;
        (0..(self.span.duration_s() / cell_s) as usize)
            .map(|cell| self.mean_w(edge_s(cell), edge_s(cell + 1)))
            .collect()
    }
}
