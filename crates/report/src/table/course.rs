//! A sweep from start to end: its power, its temperature, and how each visit lies against the fit.

use crate::chart::{LineChart, Picture, Spacing};
use crate::grid::{Grid, columns};
use picojoule_types::{Disturbance, Run, Series, VisitResidual, Window};

/// The run is drawn as means over so many equal parts.
const PARTS: u32 = 700;
/// Of a longer run's fitted visits, only every so many is drawn.
const MOST_DOTS: usize = 2500;
const MOST_LISTED: usize = 10;
const MINUTES: &str = "Time, min";

pub struct Course {
    pub power: Option<Picture>,
    pub temperature: Option<Picture>,
    pub residuals_in_time: Option<Picture>,
    pub residuals_by_power: Option<Picture>,
    pub worst: Grid,
}

fn series(name: &str, points: impl Iterator<Item = (f64, f64)>) -> Series {
    Series { name: name.into(), points: points.collect() }
}

/// A part without readings breaks the line.
fn trace(name: &str, run: &Run, mean: impl Fn(Window) -> Option<f64>) -> Series {
    let start_s = run.plateaus.first().map_or(0.0, |first| first.start_s);
    let part_s = (run.plateaus.last().map_or(0.0, |last| last.end_s) - start_s) / f64::from(PARTS);
    let point = |part: u32| {
        let from_s = start_s + part_s * f64::from(part);
        ((from_s + part_s / 2.0) / 60.0, mean(Window { start_s: from_s, end_s: from_s + part_s }).unwrap_or(f64::NAN))
    };
    series(name, (0..PARTS).map(point))
}

fn power_picture(run: &Run) -> Option<Picture> {
    let power_w = |window| run.readings.power_w(run.info.sensor, window);
    let mut lost = series("plateaus lost", std::iter::empty());
    for (plateau, cause) in run.plateaus.iter().zip(Disturbance::of_each(&run.plateaus)) {
        if cause.is_some_and(|cause| cause.voids() && cause != Disturbance::PowerCap) {
            lost.points.extend(power_w(plateau.steady_window()).map(|watts| (plateau.end_s / 60.0, watts)));
        }
    }
    let chart = LineChart {
        x_title: MINUTES,
        y_title: "Power, W",
        spacing: Spacing::Linear,
        lines: &[trace("board power", run, power_w)],
        dots: &[lost],
        coloured: &["board power", "plateaus lost"],
    };
    chart.picture()
}

fn temperature_picture(run: &Run) -> Option<Picture> {
    let chart = LineChart {
        x_title: MINUTES,
        y_title: "Temperature, °C",
        spacing: Spacing::Linear,
        lines: &[trace("die", run, |window| run.readings.conditions(window).temperature_c)],
        dots: &[],
        coloured: &["die"],
    };
    chart.picture()
}

fn residual_picture(residuals: &[VisitResidual], x_title: &str, x: fn(&VisitResidual) -> f64) -> Option<Picture> {
    let point = |visit: &VisitResidual| (x(visit), visit.residual_w);
    let every = residuals.len().div_ceil(MOST_DOTS).max(1);
    let fitted = series("fitted", residuals.iter().filter(|visit| !visit.is_left_out).step_by(every).map(point));
    let left_out = series("left out", residuals.iter().filter(|visit| visit.is_left_out).map(point));
    let ends = [residuals.iter().map(x).reduce(f64::min)?, residuals.iter().map(x).reduce(f64::max)?];
    let chart = LineChart {
        x_title,
        y_title: "Measured less fitted, W",
        spacing: Spacing::Linear,
        lines: &[series("", ends.into_iter().map(|end| (end, 0.0)))],
        dots: &[fitted, left_out],
        coloured: &["fitted", "left out"],
    };
    chart.picture()
}

fn worst(residuals: &[VisitResidual]) -> Grid {
    let mut fitted: Vec<&VisitResidual> = residuals.iter().filter(|visit| !visit.is_left_out).collect();
    fitted.sort_by(|a, b| b.residual_w.abs().total_cmp(&a.residual_w.abs()));
    let mut grid = Grid::new(columns("Loop", &[MINUTES, "Measured, W", "Residual, W"]));
    for visit in fitted.into_iter().take(MOST_LISTED) {
        grid.add([
            visit.benchmark.clone(),
            format!("{:.2}", visit.time_s / 60.0),
            format!("{:.1}", visit.power_w),
            format!("{:+.1}", visit.residual_w),
        ]);
    }
    grid
}

impl Course {
    pub fn new(run: &Run, residuals: &[VisitResidual]) -> Self {
        Self {
            power: power_picture(run),
            temperature: temperature_picture(run),
            residuals_in_time: residual_picture(residuals, MINUTES, |visit| visit.time_s / 60.0),
            residuals_by_power: residual_picture(residuals, "Measured power, W", |visit| visit.power_w),
            worst: worst(residuals),
        }
    }
}
