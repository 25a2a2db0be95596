//! Quantiles of the usual distributions, and the interval of a mean.

use crate::sample_deviation;
use statrs::distribution::{ChiSquared, ContinuousCDF, FisherSnedecor, Normal, StudentsT};

/// How many standard errors a 95 % interval reaches to each side, if the error is known well.
pub const Z95: f64 = 1.96;

/// How many standard errors a 95 % interval reaches to each side, if the error is itself estimated: Student's t.
pub fn t95(degrees_of_freedom: f64) -> Option<f64> {
    quantile_of(StudentsT::new(0.0, 1.0, degrees_of_freedom).ok()?, 0.975)
}

/// What a standard normal variable stays below with this probability.
pub fn normal_quantile(probability: f64) -> Option<f64> {
    quantile_of(Normal::standard(), probability)
}

/// What a sum of squares of standard normal variables stays below with this probability.
pub fn chi_squared_quantile(probability: f64, degrees_of_freedom: f64) -> Option<f64> {
    quantile_of(ChiSquared::new(degrees_of_freedom).ok()?, probability)
}

/// What the ratio of two estimates of one variance stays below with this probability: Fisher's F.
pub fn f_quantile(probability: f64, numerator_freedom: f64, denominator_freedom: f64) -> Option<f64> {
    quantile_of(FisherSnedecor::new(numerator_freedom, denominator_freedom).ok()?, probability)
}

/// Half the width of the 95 % interval of the mean of independent values. It takes two or more.
pub fn mean_half_width(values: impl IntoIterator<Item = f64, IntoIter: Clone>) -> Option<f64> {
    let values = values.into_iter();
    let count = values.clone().count() as f64;
    let standard_error = sample_deviation(values)? / count.sqrt();
    Some(t95(count - 1.0)? * standard_error)
}

fn quantile_of(distribution: impl ContinuousCDF<f64, f64>, probability: f64) -> Option<f64> {
    // statrs panics on any other.
    if !(0.0..=1.0).contains(&probability) {
        return None;
    }
    Some(distribution.inverse_cdf(probability))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_tabled(found: Option<f64>, tabled: f64) {
        assert!((found.unwrap() - tabled).abs() < 1e-3, "{found:?} is not {tabled}");
    }

    #[test]
    fn quantiles_match_the_printed_tables() {
        assert_tabled(t95(1.0), 12.706);
        assert_tabled(t95(10.0), 2.228);
        assert_tabled(normal_quantile(0.975), Z95);
        assert_tabled(chi_squared_quantile(0.95, 1.0), 3.841);
        assert_tabled(chi_squared_quantile(0.05, 10.0), 3.940);
        assert_tabled(f_quantile(0.95, 3.0, 10.0), 3.708);
    }

    #[test]
    fn impossible_arguments_give_nothing() {
        assert_eq!(t95(0.0), None);
        assert_eq!(t95(f64::NAN), None);
        assert_eq!(normal_quantile(1.5), None);
        assert_eq!(chi_squared_quantile(f64::NAN, 2.0), None);
        assert_eq!(f_quantile(0.5, 0.0, 2.0), None);
    }

    #[test]
    fn three_values_give_students_interval_and_one_gives_none() {
        assert_tabled(mean_half_width([9.0, 10.0, 11.0]), 4.303 / 3_f64.sqrt());
        assert_eq!(mean_half_width([4.0]), None);
    }
}
