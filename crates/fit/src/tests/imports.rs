//! The fit of other people's measurements.

use super::card::device;
use super::{assert_near, energy};
use crate::fit_import;
use picojoule_types::import::{Hold, Import, ImportInfo, Item, Measurements};
use picojoule_types::{Diagnostic, Format, Method, Origin, Sensor, Status, Warnings};

const FLOOR_W: f64 = 60.0;
const ACTIVITY_W: f64 = 10.0;
const A_PJ: f64 = 5.0;
const B_PJ: f64 = 20.0;

/// Rates are in 10^12 a second. Without any it is a rest.
fn hold(a: f64, b: f64) -> Hold {
    let is_load = a + b > 0.0;
    let rates = [("a", a), ("b", b)].into_iter().filter(|(_, rate)| *rate > 0.0);
    Hold {
        name: format!("{a} {b}"),
        power_w: FLOOR_W + ACTIVITY_W * f64::from(is_load) + a * A_PJ + b * B_PJ,
        clock_mhz: Some(1400.0),
        sms: if is_load { 100.0 } else { 0.0 },
        rates: rates.map(|(id, rate)| (id.to_owned(), rate * 1e12)).collect(),
        ..Hold::default()
    }
}

/// Two rests, then five rates of `a` alone, then five of `b` with two of `a` beside each.
fn holds() -> Vec<Hold> {
    let mut holds = vec![hold(0.0, 0.0); 2];
    holds.extend([2.0, 4.0, 6.0, 8.0, 10.0].map(|rate| hold(rate, 0.0)));
    holds.extend([1.0, 2.0, 3.0, 4.0, 5.0].map(|rate| hold(2.0 * rate, rate)));
    holds
}

fn import(holds: Vec<Hold>) -> Import {
    let info = ImportInfo {
        format_version: Format::Import.version(),
        origin: Origin::Imported,
        picojoule_version: String::new(),
        started: String::new(),
        command_line: Vec::new(),
        gpu: device(),
        power_limit_w: None,
        sensor: Sensor::Unstated,
        clock_mhz: None,
        source: "a formula".into(),
        operands: None,
        profile: String::new(),
        method: Method::default(),
        warnings: Warnings::default(),
    };
    let items = ["a", "b"].map(|id| Item { id: id.into(), opcode: id.into(), ..Item::default() });
    Import { info, data: Measurements { items: items.into(), holds } }
}

#[test]
fn exact_lines_give_their_costs_and_predict_those_left_out() {
    let (table, residuals) = fit_import(&import(holds())).unwrap();
    assert_near(energy(&table, "a").value, A_PJ, 1e-5);
    assert_near(energy(&table, "b").value, B_PJ, 1e-5);
    assert_near(table.board.floor_w.unwrap().value, FLOOR_W, 1e-5);
    assert_near(table.board.activity_w_per_sm.unwrap().value, ACTIVITY_W / 100.0, 1e-6);
    for residual in &residuals[2..] {
        assert_near(residual.left_out_w.unwrap(), residual.power_w, 1e-3);
    }
    assert_eq!(table.imported.unwrap().left_out.unwrap().loads, 10);
}

#[test]
fn a_rows_interval_allows_for_what_runs_beside_it_as_the_setting_says() {
    for percent in [5.0, 20.0] {
        let mut import = import(holds());
        import.info.method.fit.context_percent = percent;
        let (table, _) = fit_import(&import).unwrap();
        let noise_pj = table.row("b").unwrap().noise_pj.unwrap();
        assert_near(energy(&table, "b").half_width(), noise_pj.hypot(1.96 * 2.0 * A_PJ * percent / 100.0), 1e-4);
        assert_eq!(table.warnings.has("settings-changed"), percent != 5.0);
    }
}

#[test]
fn a_baseline_takes_each_loads_heat_off_and_gives_leakage() {
    let mut holds = holds().split_off(2);
    for hold in &mut holds {
        let warmer_c = (hold.power_w - FLOOR_W) / 10.0;
        hold.temperature_c = Some(40.0 + warmer_c);
        hold.baseline_w = Some(FLOOR_W + 0.7 * warmer_c);
        hold.power_w += 0.7 * warmer_c;
    }
    let (table, _) = fit_import(&import(holds)).unwrap();
    assert_near(energy(&table, "a").value, A_PJ, 1e-5);
    assert_near(energy(&table, "b").value, B_PJ, 1e-5);
    assert_near(table.board.fast_leakage_w_per_c.unwrap().value, 0.7, 1e-9);
}

#[test]
fn one_wrong_line_is_set_aside() {
    let mut holds = holds();
    holds[4].power_w += 15.0;
    let (table, residuals) = fit_import(&import(holds)).unwrap();
    assert_near(energy(&table, "a").value, A_PJ, 1e-5);
    assert_eq!(residuals[4].set_aside, Some("its loop's other lines contradict it"));
    assert!(table.warnings.has("lines-left-out"));
}

#[test]
fn a_line_at_another_clock_is_set_aside() {
    let mut holds = holds();
    holds.push(Hold { clock_mhz: Some(1100.0), power_w: 80.0, ..hold(10.0, 0.0) });
    let (table, residuals) = fit_import(&import(holds)).unwrap();
    assert_eq!(table.clock_mhz, Some(1400.0));
    assert_near(energy(&table, "a").value, A_PJ, 1e-5);
    assert!(residuals[12].set_aside.unwrap().starts_with("it ran at another clock"));
}

#[test]
fn an_item_without_lines_is_rejected() {
    let mut holds = holds();
    holds.truncate(7);
    let (table, _) = fit_import(&import(holds)).unwrap();
    assert_eq!(table.row("b").unwrap().status, Status::Rejected);
}

#[test]
fn measurements_that_give_no_cost_are_refused_with_a_code() {
    let code = |import: Import| fit_import(&import).unwrap_err().code().to_owned();
    let mut always_together = holds();
    always_together.drain(2..7);
    assert_eq!(code(import(always_together)), "inseparable");
    assert_eq!(code(import(vec![hold(0.0, 0.0)])), "nothing-measured");
    let mut at_another_clock = import(holds());
    at_another_clock.info.clock_mhz = Some(900.0);
    assert_eq!(code(at_another_clock), "no-such-clock");
}
