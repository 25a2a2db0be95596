//! A least-squares line.

use crate::{observe::mean, solve::Z95};
use picojoule_types::Estimate;

pub struct Line {
    pub slope: f64,
    slope_error: f64,
    /// How far the farthest point lies from it.
    pub worst: f64,
}

impl Line {
    pub fn slope_estimate(&self) -> Estimate {
        let half_width = Z95 * self.slope_error;
        Estimate { value: self.slope, low: self.slope - half_width, high: self.slope + half_width }
    }
}

pub fn line(points: &[(f64, f64)]) -> Option<Line> {
    let (mean_x, mean_y) = (mean(points.iter().map(|p| p.0))?, mean(points.iter().map(|p| p.1))?);
    let spread: f64 = points.iter().map(|(x, _)| (x - mean_x).powi(2)).sum();
    let slope = points.iter().map(|(x, y)| (x - mean_x) * (y - mean_y)).sum::<f64>() / spread;
    let intercept = mean_y - slope * mean_x;
    let misses = || points.iter().map(|(x, y)| (y - intercept - slope * x).abs());
    let squares: f64 = misses().map(|miss| miss * miss).sum();
    let slope_error = (squares / (points.len() as f64 - 2.0) / spread).sqrt();
    (points.len() >= 3 && spread > 0.0).then_some(Line { slope, slope_error, worst: misses().fold(0.0, f64::max) })
}
