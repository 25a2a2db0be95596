//! Comparing and merging tables.

use super::{assert_near, energy};
use crate::warning::FitWarning;
use crate::{compare, merge};
use picojoule_types::{
    Change, ComparedRow, Diagnostic, Estimate, FitSettings, Origin, Row, Sensor, Status, Table, TableSource,
};

/// One run on a card. Each row is known to ±0.5 pJ, of which 0.3 pJ is noise, and the sensor's gain to 3 %.
fn table(card: &str, seed: u64, costs_pj: &[f64]) -> Table {
    let mut table = Table::new(Origin::Hardware, "GPU".into(), Sensor::Meter);
    table.sensor_uncertainty_percent = Some(3.0);
    table.clock_mhz = Some(1400.0);
    table.sources.push(TableSource { gpu_uuid: card.into(), seed, ..TableSource::default() });
    for (at, &cost_pj) in costs_pj.iter().enumerate() {
        table.rows.push(Row {
            status: Status::Ok,
            energy_pj: Some(cost_pj),
            ci_low_pj: Some(cost_pj - 0.5),
            ci_high_pj: Some(cost_pj + 0.5),
            noise_pj: Some(0.3),
            ..Row::new(&at.to_string(), "op", &table)
        });
    }
    table
}

fn compared(a: &Table, b: &Table, relative: bool) -> Vec<ComparedRow> {
    compare(("a", a), ("b", b), 0.05, relative).rows
}

fn verdicts(rows: &[ComparedRow]) -> Vec<Change> {
    rows.iter().map(|row| row.verdict).collect()
}

fn named(tables: impl IntoIterator<Item = Table>) -> Vec<(String, Table)> {
    tables.into_iter().enumerate().map(|(at, table)| (format!("run-{at}"), table)).collect()
}

#[test]
fn on_one_card_only_noise_enters_a_ratio() {
    let rows = compared(&table("x", 1, &[30.0, 30.0, 30.0]), &table("x", 2, &[30.3, 31.5, 40.0]), false);
    assert_eq!(verdicts(&rows), [Change::Same, Change::CannotTell, Change::Changed]);
    let ratio = rows[2].ratio.unwrap();
    assert_near(ratio.value, 4.0 / 3.0, 1e-12);
    // The shares of noise are 0.01 and 0.0075.
    assert_near((ratio.high / ratio.value).ln(), 0.0125, 1e-12);
}

#[test]
fn across_cards_whole_intervals_and_both_gains_enter() {
    let rows = compared(&table("x", 1, &[30.0]), &table("y", 1, &[40.0]), false);
    let ratio = rows[0].ratio.unwrap();
    assert_near((ratio.high / ratio.value).ln(), 0.0125 * 5.0 / 3.0 + 0.03 * 2_f64.sqrt(), 1e-12);
}

#[test]
fn a_relative_comparison_takes_out_what_all_rows_share() {
    let rows = compared(&table("x", 1, &[30.0, 40.0, 50.0]), &table("y", 1, &[36.0, 48.0, 90.0]), true);
    assert_eq!(verdicts(&rows), [Change::Same, Change::Same, Change::Changed]);
    assert_near(rows[2].ratio.unwrap().value, 1.5, 1e-12);
}

#[test]
fn a_relative_comparison_is_the_same_either_way_round_and_blames_no_row_without_a_majority() {
    use Change::{CannotTell, Changed, Same};
    for (before, after, due) in [
        (&[30.0, 40.0][..], &[30.1, 60.0][..], &[CannotTell, CannotTell][..]),
        (&[30.0, 40.0, 50.0, 60.0], &[30.1, 40.1, 75.0, 90.0], &[CannotTell; 4]),
        (&[30.0, 40.0, 50.0, 60.0], &[30.1, 40.1, 50.2, 90.0], &[Same, Same, Same, Changed]),
    ] {
        let [a, b] = [table("x", 1, before), table("x", 2, after)];
        let [there, back] = [compare(("a", &a), ("b", &b), 0.05, true), compare(("b", &b), ("a", &a), 0.05, true)];
        assert_eq!([verdicts(&there.rows), verdicts(&back.rows)], [due, due]);
        assert_eq!([there.verdict, back.verdict], [Changed; 2]);
        assert_near(there.rows[0].ratio.unwrap().value * back.rows[0].ratio.unwrap().value, 1.0, 1e-12);
    }
}

fn card(uuid: &str, floor_w: f64, temperature_c: f64) -> Table {
    let mut table = table(uuid, 1, &[30.0, 40.0, 50.0]);
    let exactly = |value| Some(Estimate { value, low: value, high: value });
    table.board.floor_w = exactly(floor_w);
    table.board.fast_leakage_w_per_c = exactly(0.5);
    Table { temperature_c: Some(temperature_c), ..table }
}

fn odd_ones(cards: &[(f64, f64)]) -> Vec<usize> {
    let tables = cards.iter().enumerate().map(|(at, &(floor_w, degrees_c))| card(&at.to_string(), floor_w, degrees_c));
    let merged = merge(&named(tables)).unwrap();
    (0..cards.len()).filter(|&at| merged.cards[at].odd).collect()
}

#[test]
fn odd_cards_are_named_however_few_the_others_are() {
    assert_eq!(odd_ones(&[(118.0, 61.0), (83.0, 50.0)]), [0]);
    assert_eq!(odd_ones(&[(83.0, 50.0), (85.0, 52.0), (118.0, 61.0)]), [2]);
    assert_eq!(odd_ones(&[(83.0, 50.0), (118.0, 61.0), (85.0, 52.0), (117.0, 60.0)]), [1, 3]);
    assert_eq!(
        odd_ones(&[(83.0, 50.0), (84.0, 50.0), (82.0, 51.0), (83.0, 49.0), (98.0, 50.0), (140.0, 55.0)]),
        [4, 5]
    );
    // What four sound A100s drew under one load, less the 120 W of that load.
    assert!(odd_ones(&[(63.0, 53.0), (59.0, 50.0), (67.0, 49.0), (73.0, 58.0)]).is_empty());
}

#[test]
fn runs_at_other_clocks_or_that_contradict_each_other_are_not_averaged() {
    let first = table("x", 1, &[10.0]);
    let merged = |other: Table| merge(&named([first.clone(), other]));
    let slower = |uuid| Table { clock_mhz: Some(1350.0), ..table(uuid, 2, &[10.0]) };
    assert_eq!(merged(table("x", 2, &[13.0])).unwrap_err().code(), "runs-contradict");
    assert_eq!(merged(slower("x")).unwrap_err().code(), "unlike-tables");
    assert_eq!(merged(Table { locked_clock_mhz: Some(1350), ..slower("y") }).unwrap_err().code(), "unlike-tables");
    assert_eq!(merged(slower("y")).unwrap().cards[1].reasons, ["it ran at 1350 MHz, and the others at 1400 MHz"]);
}

#[test]
fn a_row_that_is_missing_or_reaches_zero_gets_no_ratio() {
    let rows = compared(&table("x", 1, &[0.2, 0.2, 30.0]), &table("x", 2, &[0.4, 9.0]), false);
    assert_eq!(verdicts(&rows), [Change::CannotTell, Change::Changed, Change::CannotTell]);
    assert!(rows.iter().all(|row| row.ratio.is_none()));
    assert_eq!(rows[2].note.as_deref(), Some("ok in A, missing in B"));
}

#[test]
fn three_cards_give_students_interval_beside_what_they_share() {
    let merged = merge(&named([table("x", 1, &[9.0]), table("y", 1, &[10.0]), table("z", 1, &[11.0])])).unwrap();
    assert_near(energy(&merged, "0").value, 10.0, 1e-12);
    // Student's quantile for two degrees of freedom is 4.3027, and 0.4 pJ of each interval is not noise.
    assert_near(energy(&merged, "0").half_width(), (4.3027 / 3_f64.sqrt()).hypot(0.4), 1e-4);
    assert_eq!(merged.rows[0].spread_pj, Some(1.0));
    assert_eq!(merged.rows[0].cards, Some(3));
    assert_eq!(merged.warnings.len(), 0);
}

#[test]
fn cards_that_agree_by_chance_keep_their_noise() {
    let merged = merge(&named([table("x", 1, &[10.0]), table("y", 1, &[10.0])])).unwrap();
    assert_near(energy(&merged, "0").half_width(), (0.3 / 2_f64.sqrt()).hypot(0.4), 1e-12);
}

#[test]
fn a_card_counts_once_however_many_runs_it_has() {
    let merged = merge(&named([table("x", 1, &[8.8]), table("x", 2, &[9.2]), table("y", 1, &[15.0])])).unwrap();
    assert_near(energy(&merged, "0").value, 12.0, 1e-12);
}

#[test]
fn a_merged_table_passes_warnings_on_with_their_codes() {
    let mut warned = table("x", 2, &[10.0]);
    warned.warnings.add(FitWarning::FloorOffClock);
    let merged = merge(&named([table("x", 1, &[10.0]), warned])).unwrap();
    assert_eq!(merged.warnings[0].code, "only-one-card");
    assert_eq!(merged.warnings[1].code, "floor-off-clock");
    assert_eq!(merged.warnings[1].text, "run-1: The floor was measured away from the working clock.");
}

#[test]
fn different_settings_are_pointed_out() {
    let usual = table("x", 1, &[10.0]);
    let settings = FitSettings { context_percent: 2.0, ..FitSettings::default() };
    let other = Table { fit_settings: Some(settings), ..table("y", 1, &[10.0]) };
    let notes = compare(("a", &usual), ("b", &other), 0.05, false).notes;
    assert_eq!(notes[1], "B was fitted otherwise than A: `fit.context_percent` is 2, not 5.");
    let merged = merge(&named([usual, other])).unwrap();
    assert_eq!(merged.fit_settings, None);
    assert!(merged.warnings.has("settings-differ"));
}

#[test]
fn tables_that_must_not_merge_are_refused_with_a_code() {
    let first = table("x", 1, &[10.0]);
    let second = table("y", 1, &[10.0]);
    let code = |other: Table| merge(&named([first.clone(), other])).unwrap_err().code().to_owned();
    assert_eq!(merge(&[]).unwrap_err().code(), "nothing-to-merge");
    assert_eq!(code(first.clone()), "same-run-twice");
    assert_eq!(code(Table { origin: Origin::Simulated, ..second.clone() }), "mixed-origins");
    assert_eq!(code(Table { gpu: "Another".into(), ..second.clone() }), "unlike-tables");
    assert_eq!(code(Table { clock_mhz: Some(1200.0), ..second.clone() }), "unlike-tables");
    assert_eq!(code(merge(&named([second])).unwrap()), "not-one-run");
}
