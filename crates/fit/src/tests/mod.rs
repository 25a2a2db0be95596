//! The estimator against closed forms, on runs and imports that are built by hand.

mod card;
mod estimator;
mod imports;
mod settings;
mod sweeps;
mod tables;

#[track_caller]
fn assert_near(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance, "{found} is not within {tolerance} of {wanted}");
}

#[track_caller]
fn energy(table: &picojoule_types::Table, id: &str) -> picojoule_types::Estimate {
    let row = table.row(id).unwrap();
    row.energy().unwrap_or_else(|| panic!("{row:?}"))
}
