//! The solver against the textbook, on designs that are one straight line.

use super::assert_near;
use crate::FitError;
use crate::design::{Design, FLOOR, Load, Payer};
use crate::solve::solve;
use picojoule_types::{Estimate, FitSettings};

/// Rates are in 10^12 a second, so that the slope is in picojoules. Only the floor and one row take part.
fn design(points: &[(f64, f64)]) -> Design<'static> {
    let load = |&(rate, power_w): &(f64, f64)| Load {
        work: vec![(Payer::Row("row"), rate * 1e12)],
        power_w,
        ..Load::default()
    };
    let loads: Vec<Load> = points.iter().map(load).collect();
    Design::new(&loads, &FitSettings::default())
}

fn slope(points: &[(f64, f64)], extra_variance: f64) -> Estimate {
    let design = design(points);
    solve(&design).unwrap().estimate(design.columns["row"], extra_variance).unwrap()
}

/// 50 + x / 4, with residuals of ±0.5 that add up to zero, also when weighted by x. The squares of x about its mean
/// add up to 42, and those of the residuals to 2.
fn eight_points() -> Vec<(f64, f64)> {
    let signs = [1.0, -1.0, -1.0, 1.0, 1.0, -1.0, -1.0, 1.0];
    (1..=8).map(f64::from).zip(signs).map(|(x, sign)| (x, 50.0 + x / 4.0 + sign / 2.0)).collect()
}

#[test]
fn a_slope_has_the_textbook_standard_error_and_students_interval() {
    let design = design(&eight_points());
    let solution = solve(&design).unwrap();
    let column = design.columns["row"];
    let variance: f64 = 2.0 / 6.0;
    assert_near(solution.values[column], 0.25, 1e-4);
    assert_near(solution.values[FLOOR], 50.0, 1e-3);
    assert_near(solution.degrees_of_freedom, 6.0, 1e-6);
    assert_near(solution.visit_scatter_w(), variance.sqrt(), 1e-3);
    assert_near(solution.covariance[(column, column)].sqrt(), (variance / 42.0).sqrt(), 1e-4);
    // Student's quantile for six degrees of freedom is 2.4469.
    let slope_half_width = 2.4469 * (variance / 42.0).sqrt();
    let floor_half_width = 2.4469 * (variance * (1.0 / 8.0 + 4.5 * 4.5 / 42.0)).sqrt();
    assert_near(solution.estimate(column, 0.0).unwrap().half_width(), slope_half_width, 2e-4);
    assert_near(solution.estimate(FLOOR, 0.0).unwrap().half_width(), floor_half_width, 1e-3);
}

#[test]
fn outside_variance_adds_in_quadrature_at_the_normal_quantile() {
    let alone = slope(&eight_points(), 0.0).half_width();
    assert_near(slope(&eight_points(), 0.09).half_width(), alone.hypot(1.96 * 0.3), 1e-9);
}

#[test]
fn too_few_points_take_the_assumed_two_watts() {
    // The squares of x add up to 2, and Student's quantile for four degrees of freedom is 2.7764.
    let found = slope(&[(1.0, 51.0), (2.0, 52.0), (3.0, 53.0)], 0.0);
    assert_near(found.value, 1.0, 1e-6);
    assert_near(found.half_width(), 2.7764 * 2.0 / 2_f64.sqrt(), 2e-3);
}

#[test]
fn a_falling_line_costs_zero_and_leaves_its_mean_to_the_floor() {
    let design = design(&[(1.0, 50.2), (2.0, 50.0), (3.0, 49.8)]);
    let solution = solve(&design).unwrap();
    assert_eq!(solution.values[design.columns["row"]], 0.0);
    assert_near(solution.values[FLOOR], 50.0, 1e-4);
}

#[test]
fn one_rate_alone_cannot_be_told_from_the_floor() {
    let design = design(&[(2.0, 60.0), (2.0, 61.0), (2.0, 59.0)]);
    let solution = solve(&design).unwrap();
    let column = design.columns["row"];
    assert_eq!(solution.estimate(column, 0.0), None);
    assert_eq!(solution.why_inseparable(&design, column), "the data cannot separate its cost from the floor");
}

#[test]
fn a_power_that_is_no_number_is_refused() {
    assert!(matches!(solve(&design(&[(1.0, 50.0), (2.0, f64::NAN)])), Err(FitError::Degenerate)));
}
