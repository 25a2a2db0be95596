//! The page of an imported table: its source, and how well it fits the measurements.

use crate::chart::Chart;
use crate::page::{escape, facts, grid, paragraph};
use crate::{provenance::quoted, table::assemble};
use picojoule_types::import::{HoldResidual, Import, ImportInfo, Imported};
use picojoule_types::{Series, Table};

const MOST_LINES: usize = 15;

/// How well the rows explain the measurements, in a sentence or two.
pub fn describe_fit(imported: &Imported) -> String {
    let left_out = match imported.left_out {
        Some(test) => format!(
            "Left out of the fit in turn, {} lines are predicted within {:.1} %, where a constant errs by {:.1} %.",
            test.loads, test.error_percent, test.constant_error_percent
        ),
        None => "No line can be predicted from the others, so nothing tests the fit.".into(),
    };
    format!("The power of the fitted lines is met within {:.1} % on average. {left_out}", imported.residual_percent)
}

pub fn provenance(table: &Table, imported: &Imported, info: Option<&ImportInfo>) -> String {
    let known = [
        ("Origin", table.origin.to_string()),
        ("Source", imported.source.clone()),
        ("Operands", table.operands().into()),
        ("GPU", format!("{}, as its profile describes it", table.gpu)),
        ("picojoule", info.map(|info| info.picojoule_version.clone()).unwrap_or_default()),
        ("Command", info.map(|info| quoted(&info.command_line)).unwrap_or_default()),
        ("Fitted", info.map(|info| info.started.clone()).unwrap_or_default()),
    ];
    let profile =
        format!("<details><summary>The device profile</summary><pre>{}</pre></details>\n", escape(&imported.profile));
    facts(known) + &profile
}

fn residuals(all: &[HoldResidual]) -> String {
    let fitted = || all.iter().filter(|each| each.set_aside.is_none());
    let series = |name: &str, predicted_w: fn(&HoldResidual) -> Option<f64>| Series {
        name: name.into(),
        points: fitted().filter_map(|each| Some((each.power_w, each.power_w - predicted_w(each)?))).collect(),
    };
    let dots = [series("fitted", |each| each.fitted_w), series("left out", |each| each.left_out_w)];
    let zero = Series { name: "zero".into(), points: fitted().map(|each| (each.power_w, 0.0)).collect() };
    let chart = Chart {
        x_label: "Measured power, W",
        y_label: "Measured less predicted, W",
        is_logarithmic: false,
        lines: &[zero],
        dots: &dots,
        names: &["zero", "fitted", "left out"],
    };
    let size = |each: &HoldResidual| each.residual_w.unwrap_or(0.0).abs();
    let mut worst: Vec<&HoldResidual> = fitted().collect();
    worst.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let watts = |value: Option<f64>| value.map_or("-".into(), |watts| format!("{watts:.1}"));
    let lines = worst.into_iter().take(MOST_LINES).map(|each| {
        [
            each.name.clone(),
            watts(Some(each.power_w)),
            watts(each.fitted_w),
            watts(each.residual_w),
            watts(each.left_out_w),
        ]
    });
    chart.html().unwrap_or_default()
        + &paragraph("aside", "The lines that fit worst. residuals.csv has them all.")
        + &grid(["Line", "Measured, W", "Fitted, W", "Residual, W", "Predicted when left out, W"], lines)
}

pub fn import_page(table: &Table, import: &Import, all: &[HoldResidual]) -> String {
    let provenance = table.imported.as_ref().map(|imported| provenance(table, imported, Some(&import.info)));
    assemble(table, None, provenance.unwrap_or_default(), Some(residuals(all)))
}
