//! Each setting of the fit does what it says.

use super::card::{CLOCK_MHZ, FMA_PJ, MAD_PJ, Visit, record, visits};
use super::{assert_near, energy};
use crate::fit;
use picojoule_types::{FitSettings, Flag, Run, Table};

fn fit_with(run: &Run, name: &str, value: &str) -> Table {
    let mut run = run.clone();
    run.info.method.set(name, value).unwrap();
    fit(&run).unwrap()
}

/// It has a step of 8 W in the floor, a wrong visit of `mad`, one of `add` at another clock, and a short plateau.
fn troubled_run() -> Run {
    let mut visits = [visits(0.3, 1), visits(0.3, 2)].concat();
    for visit in &mut visits[40..] {
        visit.error_w += 8.0;
    }
    visits.insert(10, Visit { error_w: 12.0, ..Visit::new("mad", 4) });
    visits.insert(20, Visit { clock_mhz: CLOCK_MHZ + 90, ..Visit::new("add", 4) });
    let mut run = record(&visits);
    run.plateaus[0].settle_s = 0.75;
    run
}

fn has_flag(table: &Table, id: &str, flag: Flag) -> bool {
    table.row(id).unwrap().flags.contains(&flag)
}

#[test]
fn the_defaults_see_through_a_troubled_run() {
    let table = fit(&troubled_run()).unwrap();
    let codes: Vec<&str> = table.warnings.iter().map(|warning| warning.code.as_str()).collect();
    assert_eq!(codes, ["outliers-left-out", "floor-stepped"]);
    assert_eq!(table.board.plateaus_used, 60);
    // After a step, leakage is held at its prior, which is not this card's.
    assert_near(energy(&table, "mad").value, MAD_PJ, 0.25);
    assert_near(energy(&table, "fma.rn.f32").value, FMA_PJ, 0.25);
    assert_eq!(table.fit_settings, Some(FitSettings::default()));
}

#[test]
fn every_setting_changes_the_table_as_it_says() {
    let run = troubled_run();
    let usual = fit(&run).unwrap();
    let leakage = |table: &Table| table.board.fast_leakage_w_per_c.unwrap().value;
    let mut tried = Vec::new();
    let mut with = |name: &'static str, value: &str| {
        tried.push(name);
        fit_with(&run, name, value)
    };
    assert_eq!(with("fit.clock_tolerance_percent", "7").board.plateaus_used, 61);
    assert_eq!(with("fit.clock_correction_percent", "7").board.plateaus_used, 61);
    assert_eq!(with("fit.shortest_window_s", "0.3").board.plateaus_used, 59);
    assert_eq!(with("fit.outlier_deviations", "100").board.plateaus_used, 61);
    assert!(has_flag(&with("fit.outvoting_visits", "20"), "mad", Flag::Inconsistent));
    assert!(!with("fit.most_floor_steps", "0").warnings.has("floor-stepped"));
    assert!(leakage(&with("fit.leakage_w_per_c", "10")) > leakage(&usual));
    assert_near(leakage(&with("fit.leakage_deviation_w_per_c", "0.001")), 0.5, 0.01);
    assert_ne!(with("fit.slow_heat_s", "5").board.slow_leakage_w_per_c, usual.board.slow_leakage_w_per_c);
    assert_ne!(with("fit.carry_over_s", "2").board.floor_w, usual.board.floor_w);
    assert_near(energy(&with("fit.context_percent", "10"), "add").half_width(), 1.5 * 1.96 * 2.0 * 0.1 * MAD_PJ, 0.15);
    assert!(energy(&with("fit.model_percent", "50"), "mad").half_width() > 0.9 * MAD_PJ);
    assert!(has_flag(&with("fit.resolution_deviations", "100"), "add", Flag::BelowResolution));
    assert!(has_flag(&with("fit.imprecise_percent", "1"), "mad", Flag::Imprecise));
    assert!(has_flag(&with("fit.implausible_factor", "1.1"), "fma.rn.f32", Flag::Implausible));
    assert!(!with("fit.notable_shift_w", "10").warnings.has("floor-stepped"));

    let all: Vec<&str> = FitSettings::default().settings().iter().map(|setting| setting.name).collect();
    assert_eq!(tried, all);
}

#[test]
fn a_table_states_its_settings_and_warns_of_changed_ones() {
    let mut run = record(&visits(0.0, 1));
    run.info.method.set("sweep.ramp_s", "1").unwrap();
    let table = fit_with(&run, "fit.context_percent", "2");
    assert_eq!(table.fit_settings.unwrap().context_percent, 2.0);
    assert_eq!(table.warnings[0].code, "settings-changed");
    assert!(table.warnings[0].text.ends_with("`sweep.ramp_s` is 1, not 0.3; `fit.context_percent` is 2, not 5."));
}

#[test]
fn every_end_of_every_range_gives_finite_costs_or_an_error() {
    for setting in FitSettings::default().settings() {
        for value in [setting.least, setting.most] {
            let mut run = troubled_run();
            run.info.method.set(setting.name, &value.to_string()).unwrap();
            let Ok(table) = fit(&run) else { continue };
            assert!(energy(&table, "mad").high.is_finite(), "{} = {value}", setting.name);
        }
    }
}
