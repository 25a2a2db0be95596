//! Each column over time, as a sensor with any window and lag would see it.

use crate::model::{BUSY, Model, OUTSIDE, OVERLAP, REST, gap_column, gaps};
use crate::trace::Trace;
use nalgebra::DMatrix;

/// So far beyond the trace, the columns are still known.
pub const MARGIN_S: f64 = 5.0;
const FINEST_CELL_S: f64 = 0.002;
const MOST_VALUES: f64 = 1.2e7;
/// Beyond this, the running sums lose the digits that a short window needs.
const MOST_CELLS: f64 = 4e5;

/// How a log's readings follow the trace. Each is a mean over one window of a mean over another: the sensor's, and the
/// ramp by which the board's power follows its load.
#[derive(Clone, Copy, Debug)]
pub struct Response {
    /// The log's time of a reading that is centred on the middle of the trace.
    pub middle_s: f64,
    /// How much faster the log's clock runs, as a share.
    pub fast_share: f64,
    pub windows_s: [f64; 2],
}

impl Response {
    /// The moment of a trace of `time_s` that a reading is centred on.
    pub fn centre_s(self, logged_s: f64, time_s: f64) -> f64 {
        (logged_s - self.middle_s) / (1.0 + self.fast_share) + time_s / 2.0
    }

    /// From a reading's centre to the last moment that it holds.
    pub fn reach_s(self) -> f64 {
        (self.windows_s[0] + self.windows_s[1]) / 2.0
    }
}

pub struct Activity {
    pub model: Model,
    pub time_s: f64,
    pub cell_s: f64,
    /// By cell and then by column: the running sum of the running sum, so that a reading costs four look-ups.
    sums: Vec<f64>,
}

struct Cells {
    values: Vec<f64>,
    width: usize,
    cell_s: f64,
}

impl Cells {
    fn count(&self) -> usize {
        self.values.len() / self.width
    }

    fn add(&mut self, column: usize, times_s: [f64; 2], amount: f64) {
        let [from, to] = times_s.map(|time_s| ((time_s + MARGIN_S) / self.cell_s).max(0.0));
        for cell in from as usize..(to.ceil() as usize).min(self.count()) {
            let share = to.min(cell as f64 + 1.0) - from.max(cell as f64);
            self.values[cell * self.width + column] += amount * share;
        }
    }

    /// Replaces each cell by the mean of an odd number around it.
    fn blur(&mut self, reach: usize) {
        let count = self.count();
        for column in 0..self.width {
            let mut before = vec![0.0; count + 1];
            for cell in 0..count {
                before[cell + 1] = before[cell] + self.values[cell * self.width + column];
            }
            for cell in 0..count {
                let [from, to] = [cell.saturating_sub(reach), (cell + reach + 1).min(count)];
                self.values[cell * self.width + column] = (before[to] - before[from]) / (to - from) as f64;
            }
        }
    }

    /// Replaces each cell by the sum of itself and all before it.
    fn accumulate(&mut self) {
        for at in self.width..self.values.len() {
            self.values[at] += self.values[at - self.width];
        }
    }
}

impl Activity {
    /// A reading's time is known only to `doubt_s` either way, so the columns are blurred by as much. Otherwise the fit
    /// would take detail that the readings cannot show for proof that kernels draw the same.
    pub fn new(trace: &Trace, model: Model, doubt_s: f64) -> Self {
        let width = model.first_knot();
        let end_s = trace.time_s + MARGIN_S;
        let cell_s = ((end_s + MARGIN_S) / (MOST_VALUES / width as f64).min(MOST_CELLS)).max(FINEST_CELL_S);
        let count = ((end_s + MARGIN_S) / cell_s) as usize + 4;
        let mut cells = Cells { values: vec![0.0; count * width], width, cell_s };
        cells.add(REST, [-MARGIN_S, end_s], 1.0);
        cells.add(OUTSIDE[0], [-MARGIN_S, 0.0], 1.0);
        cells.add(OUTSIDE[1], [trace.watched_s, end_s], 1.0);
        cells.add(BUSY, [0.0, trace.time_s], 1.0);
        cells.add(OVERLAP, [0.0, trace.time_s], -1.0);
        for launch in &trace.launches {
            cells.add(model.column(launch), [launch.start_s, launch.end_s], 1.0);
            cells.add(OVERLAP, [launch.start_s, launch.end_s], 1.0);
        }
        for (gap_s, _) in gaps(&trace.launches) {
            cells.add(BUSY, gap_s, -1.0);
            cells.add(OVERLAP, gap_s, 1.0);
        }
        for gap_s in gaps(&trace.launches).map(|(gap_s, _)| gap_s).chain([[trace.time_s, trace.watched_s]]) {
            let (column, times_s) = gap_column(gap_s);
            cells.add(column, times_s, 1.0);
        }
        cells.blur(((doubt_s / cell_s).round() as usize).max(1));
        cells.accumulate();
        cells.accumulate();
        Self { model, time_s: trace.time_s, cell_s, sums: cells.values }
    }

    /// Adds `factor` times each column's second integral, which is a parabola within a cell.
    fn add_integrals(&self, row: &mut [f64], time_s: f64, factor: f64) {
        let width = self.model.first_knot();
        let place = (time_s + MARGIN_S) / self.cell_s;
        let cell = (place as usize).clamp(2, self.sums.len() / width - 1);
        let share = place - cell as f64;
        let weights = [0.5 * (1.0 - share).powi(2), 0.5 + share - share * share, 0.5 * share * share];
        for (sums, weight) in self.sums[(cell - 2) * width..].chunks(width).zip(weights) {
            for (value, sum) in row.iter_mut().zip(sums) {
                *value += factor * weight * sum;
            }
        }
    }

    /// What each column adds to each reading, with a reading in each of the matrix's columns.
    pub fn seen(&self, response: Response, logged_s: &[f64]) -> DMatrix<f64> {
        let [one_s, other_s] = response.windows_s.map(|window_s| window_s.max(self.cell_s));
        let factor = self.cell_s * self.cell_s / (one_s * other_s);
        let mut seen = DMatrix::zeros(self.model.width(), logged_s.len());
        for (row, &logged_s) in seen.as_mut_slice().chunks_mut(self.model.width()).zip(logged_s) {
            let centre_s = response.centre_s(logged_s, self.time_s);
            for (reach_s, sign) in [(one_s + other_s, 1.0), (one_s - other_s, -1.0)] {
                self.add_integrals(row, centre_s + reach_s / 2.0, sign * factor);
                self.add_integrals(row, centre_s - reach_s / 2.0, sign * factor);
            }
            self.model.add_drift(row, centre_s, 1.0);
        }
        seen
    }
}
