//! Straight lines by least squares.

use crate::t95;
use std::ops::Sub;

/// A least-squares line of y on x. In a weighted fit, every mean and sum is weighted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    /// The rise of y for one unit of x.
    pub slope: f64,
    /// y where x is zero.
    pub intercept: f64,
    /// The number of points.
    pub count: f64,
    /// Where the line is known best.
    pub mean_x: f64,
    /// The sum of squares of x about its mean.
    pub spread_x: f64,
    /// The sum of squares of y about its mean.
    pub spread_y: f64,
    /// The sum of squares of y about the line.
    pub residual_squares: f64,
}

/// All that a line needs of its points. Collect it from `(x, y)` pairs; subtract a part's to leave that part out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sums {
    /// The number of points.
    pub count: f64,
    /// The sum of x.
    pub x: f64,
    /// The sum of y.
    pub y: f64,
    /// The sum of x².
    pub xx: f64,
    /// The sum of x times y.
    pub xy: f64,
    /// The sum of y².
    pub yy: f64,
}

impl FromIterator<(f64, f64)> for Sums {
    #[inline]
    fn from_iter<I: IntoIterator<Item = (f64, f64)>>(points: I) -> Self {
        let mut sums = Self::default();
        for (x, y) in points {
            sums.count += 1.0;
            sums.x += x;
            sums.y += y;
            sums.xx += x * x;
            sums.xy += x * y;
            sums.yy += y * y;
        }
        sums
    }
}

impl Sub for Sums {
    type Output = Self;

    fn sub(self, part: Self) -> Self {
        Self {
            count: self.count - part.count,
            x: self.x - part.x,
            y: self.y - part.y,
            xx: self.xx - part.xx,
            xy: self.xy - part.xy,
            yy: self.yy - part.yy,
        }
    }
}

impl Line {
    /// Fits `(x, y)` pairs. `None` unless x varies.
    pub fn through(points: impl IntoIterator<Item = (f64, f64), IntoIter: Clone>) -> Option<Self> {
        Self::weighted(points.into_iter().map(|(x, y)| (x, y, 1.0)))
    }

    /// Fits `(x, y, weight)`, where a weight is positive and in proportion to one over y's variance.
    /// `None` unless x varies.
    pub fn weighted(points: impl IntoIterator<Item = (f64, f64, f64), IntoIter: Clone>) -> Option<Self> {
        let points = points.into_iter();
        // The mean of equal values may round to another, which would pass for a spread.
        let (first_x, ..) = points.clone().next()?;
        if points.clone().all(|(x, ..)| x == first_x) {
            return None;
        }
        let weight = weighted_sum(&points, |_, _| 1.0);
        let mean_x = weighted_sum(&points, |x, _| x) / weight;
        let mean_y = weighted_sum(&points, |_, y| y) / weight;
        let spread_x = weighted_sum(&points, |x, _| (x - mean_x).powi(2));
        if !is_positive(spread_x) {
            return None;
        }
        let slope = weighted_sum(&points, |x, y| (x - mean_x) * (y - mean_y)) / spread_x;
        let intercept = mean_y - slope * mean_x;
        Some(Self {
            slope,
            intercept,
            count: points.clone().count() as f64,
            mean_x,
            spread_x,
            spread_y: weighted_sum(&points, |_, y| (y - mean_y).powi(2)),
            residual_squares: weighted_sum(&points, |x, y| (y - intercept - slope * x).powi(2)),
        })
    }

    /// Fits points of which only the sums are kept. `None` unless x varies.
    ///
    /// This needs one pass, but loses digits where the values are large beside their spread.
    #[inline]
    pub fn from_sums(sums: Sums) -> Option<Self> {
        let Sums { count, x, y, xx, xy, yy } = sums;
        let spread_x = xx - x * x / count;
        if !is_positive(spread_x) {
            return None;
        }
        let spread_y = yy - y * y / count;
        let product = xy - x * y / count;
        let slope = product / spread_x;
        Some(Self {
            slope,
            intercept: (y - slope * x) / count,
            count,
            mean_x: x / count,
            spread_x,
            spread_y,
            residual_squares: (spread_y - slope * product).max(0.0),
        })
    }

    /// The line's y at `x`.
    #[inline]
    pub fn at(&self, x: f64) -> f64 {
        self.slope * x + self.intercept
    }

    /// The slope's standard error, from the scatter about the line. It takes three points or more.
    pub fn slope_error(&self) -> Option<f64> {
        if self.count < 3.0 {
            return None;
        }
        Some((self.residual_squares / (self.count - 2.0) / self.spread_x).sqrt())
    }

    /// Half the width of the slope's 95 % interval. It takes three points or more.
    pub fn slope_half_width(&self) -> Option<f64> {
        Some(self.slope_error()? * t95(self.count - 2.0)?)
    }
}

fn is_positive(value: f64) -> bool {
    value.is_finite() && value > 0.0
}

fn weighted_sum(points: &(impl Iterator<Item = (f64, f64, f64)> + Clone), term: impl Fn(f64, f64) -> f64) -> f64 {
    points.clone().map(|(x, y, weight)| weight * term(x, y)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line is 2.2 + 0.6 x. The squares add up to 10 in x, 6 in y and 2.4 about the line.
    const POINTS: [(f64, f64); 5] = [(1.0, 2.0), (2.0, 4.0), (3.0, 5.0), (4.0, 4.0), (5.0, 5.0)];

    #[track_caller]
    fn assert_close(found: f64, wanted: f64) {
        assert!((found - wanted).abs() < 1e-9, "{found} is not {wanted}");
    }

    #[test]
    fn points_and_their_sums_give_the_textbook_line() {
        for line in [Line::through(POINTS).unwrap(), Line::from_sums(POINTS.into_iter().collect()).unwrap()] {
            assert_close(line.slope, 0.6);
            assert_close(line.intercept, 2.2);
            assert_close(line.mean_x, 3.0);
            assert_close(line.spread_x, 10.0);
            assert_close(line.spread_y, 6.0);
            assert_close(line.residual_squares, 2.4);
            assert_close(line.slope_error().unwrap(), 0.08_f64.sqrt());
            assert!((line.slope_half_width().unwrap() - 3.1824 * 0.08_f64.sqrt()).abs() < 1e-4);
        }
    }

    #[test]
    fn a_weight_of_three_pulls_like_three_points() {
        let weighted = Line::weighted([(0.0, 0.0, 1.0), (1.0, 3.0, 3.0), (2.0, 1.0, 2.0)]).unwrap();
        let repeated = Line::through([(0.0, 0.0), (1.0, 3.0), (1.0, 3.0), (1.0, 3.0), (2.0, 1.0), (2.0, 1.0)]).unwrap();
        assert_close(weighted.slope, repeated.slope);
        assert_close(weighted.intercept, repeated.intercept);
        assert_close(weighted.residual_squares, repeated.residual_squares);
        assert_eq!(weighted.count, 3.0);
    }

    #[test]
    fn subtracting_sums_leaves_their_points_out() {
        let sums = |points: &[(f64, f64)]| points.iter().copied().collect::<Sums>();
        assert_eq!(sums(&POINTS) - sums(&POINTS[3..]), sums(&POINTS[..3]));
    }

    #[test]
    fn a_line_needs_two_places_and_its_error_three_points() {
        assert_eq!(Line::through([]), None);
        assert_eq!(Line::through([(0.1, 1.0), (0.1, 2.0), (0.1, 3.0)]), None);
        assert_eq!(Line::from_sums(Sums::default()), None);
        assert_eq!(Line::through([(0.0, 1.0), (1.0, 2.0)]).unwrap().slope_error(), None);
    }
}
