//! How well an imported table fits its measurements.

use crate::chart::{LineChart, Picture, Spacing};
use crate::grid::{Grid, columns};
use crate::page::or_dash;
use picojoule_types::Series;
use picojoule_types::import::HoldResidual;

const MOST_LISTED: usize = 15;

pub struct Residuals {
    pub picture: Option<Picture>,
    pub worst: Grid,
}

impl Residuals {
    pub fn new(all: &[HoldResidual]) -> Self {
        let fitted: Vec<&HoldResidual> = all.iter().filter(|line| line.set_aside.is_none()).collect();
        Self { picture: picture(&fitted), worst: worst(fitted) }
    }
}

fn picture(lines: &[&HoldResidual]) -> Option<Picture> {
    let mut fitted = Series { name: "fitted".into(), points: Vec::new() };
    let mut left_out = Series { name: "left out".into(), points: Vec::new() };
    let mut zero = Series { name: String::new(), points: Vec::new() };
    for line in lines {
        let power_w = line.power_w;
        fitted.points.extend(line.fitted_w.map(|predicted_w| (power_w, power_w - predicted_w)));
        left_out.points.extend(line.left_out_w.map(|predicted_w| (power_w, power_w - predicted_w)));
        zero.points.push((power_w, 0.0));
    }
    let chart = LineChart {
        x_title: "Measured power, W",
        y_title: "Measured less predicted, W",
        spacing: Spacing::Linear,
        lines: &[zero],
        dots: &[fitted, left_out],
        coloured: &["fitted", "left out"],
    };
    chart.picture()
}

fn size_w(line: &HoldResidual) -> f64 {
    line.residual_w.unwrap_or(0.0).abs()
}

fn watts(value: Option<f64>) -> String {
    or_dash(value.map(|watts| format!("{watts:.1}")))
}

fn worst(mut lines: Vec<&HoldResidual>) -> Grid {
    lines.sort_by(|a, b| size_w(b).total_cmp(&size_w(a)));
    let headings = ["Measured, W", "Fitted, W", "Residual, W", "Predicted when left out, W"];
    let mut grid = Grid::new(columns("Line", &headings));
    for line in lines.into_iter().take(MOST_LISTED) {
        grid.add([
            line.name.clone(),
            watts(Some(line.power_w)),
            watts(line.fitted_w),
            watts(line.residual_w),
            watts(line.left_out_w),
        ]);
    }
    grid
}
