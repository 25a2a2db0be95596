//! Straight lines through pairs of (meter, NVML) watts.

use picojoule_stats::{Sums, t95};
use picojoule_types::Estimate;

/// Residuals within a block are taken to be alike. A block lasts a second, and then until it holds this share of the
/// recording's time or of the spread of x.
const BLOCK_SHARE: f64 = 1.0 / 30.0;
const SHORTEST_BLOCK_S: f64 = 1.0;

#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub gain: f64,
    pub offset_w: f64,
    pub count: f64,
    pub mean_x: f64,
    /// The sum of squares of x about its mean.
    pub spread_x: f64,
    pub rms_w: f64,
    /// The share of y's variance that the line leaves.
    pub unexplained: f64,
}

impl Line {
    /// `None` unless y rises with x.
    pub fn through(pairs: impl Iterator<Item = (f64, f64)>) -> Option<Self> {
        Self::from_sums(pairs.collect())
    }

    /// As [`Self::through`].
    pub fn from_sums(sums: Sums) -> Option<Self> {
        let line = picojoule_stats::Line::from_sums(sums)?;
        let picojoule_stats::Line { count, mean_x, spread_x, spread_y, .. } = line;
        // Less spread than a few milliwatts is rounding.
        if count < 3.5 || spread_x.min(spread_y) < 1e-5 * count || line.slope <= 0.0 {
            return None;
        }
        let unexplained = (line.residual_squares / spread_y).max(1e-9);
        let rms_w = (unexplained * spread_y / count).sqrt();
        Some(Self { gain: line.slope, offset_w: line.intercept, count, mean_x, spread_x, rms_w, unexplained })
    }

    pub fn at(&self, x: f64) -> f64 {
        self.gain * x + self.offset_w
    }

    /// How far `y` lies outside the range that the line gives for `xs`.
    pub fn distance_w(&self, y: f64, xs: impl Iterator<Item = f64>) -> Option<f64> {
        let (low, high) = xs.map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        Some((self.at(low) - y).max(y - self.at(high)).max(0.0))
    }

    /// The evidence that x and y belong together. It grows with the fit and with the number of pairs, so a
    /// sliver of overlap cannot win by chance.
    pub fn evidence(&self) -> f64 {
        -self.count * self.unexplained.ln()
    }
}

/// The item with the most evidence.
pub fn best<T>(candidates: impl Iterator<Item = (T, Line)>) -> Option<(T, Line)> {
    candidates.max_by(|a, b| a.1.evidence().total_cmp(&b.1.evidence()))
}

/// `-reach` to `reach`, as numbers to scale a step by.
pub fn around(reach: i32) -> impl Iterator<Item = f64> + Clone {
    (-reach..=reach).map(f64::from)
}

pub fn about(value: f64, half_width: f64) -> Estimate {
    Estimate { value, low: value - half_width, high: value + half_width }
}

/// The 95 % half-widths of gain and offset, from how they move when each block of time is left out. `rows` are
/// seconds, x and y, each a mean over `span_s`, from which `other_terms` have been fitted out already.
/// `None` if the line hangs on one block.
pub fn half_widths(rows: &[(f64, f64, f64)], line: Line, span_s: f64, other_terms: usize) -> Option<(f64, f64)> {
    let mut start_s = rows.first()?.0;
    let mut spread_x = 0.0;
    let longest_s = BLOCK_SHARE * (rows.last()?.0 - start_s);
    let blocks = rows.chunk_by(|&(_, x, _), &(next_s, ..)| {
        spread_x += (x - line.mean_x).powi(2);
        let is_full = next_s - start_s >= longest_s || spread_x >= BLOCK_SHARE * line.spread_x;
        let ends = is_full && next_s - start_s >= SHORTEST_BLOCK_S.max(span_s);
        if ends {
            start_s = next_s;
            spread_x = 0.0;
        }
        !ends
    });
    let sums_of = |rows: &[(f64, f64, f64)]| rows.iter().map(|&(_, x, y)| (x, y)).collect::<Sums>();
    let all = sums_of(rows);
    let lines: Vec<Line> = blocks.map(|block| Line::from_sums(all - sums_of(block))).collect::<Option<_>>()?;
    let count = lines.len() as f64;
    let other_terms = other_terms as f64;
    let quantile = t95(count - 2.0 - other_terms)?;
    let factor = quantile * ((count - 1.0) / count * line.count / (line.count - other_terms)).sqrt();
    let half_width =
        |of: fn(&Line) -> f64| factor * lines.iter().map(|each| (of(each) - of(&line)).powi(2)).sum::<f64>().sqrt();
    Some((half_width(|line| line.gain), half_width(|line| line.offset_w)))
}
