//! Each disturbance is noticed, tried again and reported, and stays out of the rows.

use crate::support::*;
use picojoule_types::{Disturbance, Flag, Status, Table};

const NVML_GAIN: f64 = 0.95;

fn write_rig(workdir: &Workdir, has_meter: bool, mishap: &str) {
    workdir.write_simulated_rig(&[(METER, if has_meter { METER } else { "" })]);
    workdir.write(
        "rig.toml",
        format!("{}\n[[simulation.mishaps]]\n{}\n", workdir.read("rig.toml"), mishap.replace("; ", "\n")),
    );
}

fn sweep_through(has_meter: bool, mishap: &str) -> (Workdir, Table) {
    let workdir = Workdir::new();
    write_rig(&workdir, has_meter, mishap);
    exits(0, &mut workdir.command("sweep --rig rig.toml --profile quick --out run"));
    let table = workdir.table("run");
    (workdir, table)
}

/// All rows of a run share its floor and leakage, so one seed's coverage scatters widely. This takes the first `seeds`.
fn median_coverage(workdir: &Workdir, gain: f64, seeds: u32) -> f64 {
    let coverage = |seed| {
        exits(0, &mut workdir.command(&format!("sweep --rig rig.toml --profile quick --seed {seed} --out run-{seed}")));
        workdir.coverage(&format!("run-{seed}"), gain)
    };
    median((2..=seeds).map(coverage).chain([workdir.coverage("run", gain)]).collect())
}

fn assert_unharmed(has_meter: bool, mishap: &str, cause: Disturbance, plateaus: std::ops::RangeInclusive<usize>) {
    let (workdir, table) = sweep_through(has_meter, mishap);
    assert!(plateaus.contains(&disturbed(&table, cause)), "{mishap}: {:?}", table.disturbances);
    assert!(table.warnings.iter().any(|warning| warning.contains(&cause.to_string())), "{:?}", table.warnings);
    let is_clean = |flag: &Flag| *flag == Flag::PowerCapped;
    let spoiled: Vec<_> =
        table.rows.iter().filter(|row| row.status != Status::Ok || !row.flags.iter().all(is_clean)).collect();
    assert!(spoiled.is_empty(), "{mishap}: {spoiled:?}");
    let coverage = median_coverage(&workdir, if has_meter { 1.0 } else { NVML_GAIN }, 3);
    assert!(coverage > 0.85 && table.board.visit_scatter_w < 1.1, "{mishap}: {coverage}, {:?}", table.board);
}

#[test]
fn a_calm_rig_raises_no_alarm() {
    for seed in 1..=8 {
        let workdir = Workdir::new();
        workdir.write_simulated_rig(&[(METER, "")]);
        exits(0, &mut workdir.command(&format!("sweep --rig rig.toml --profile quick --seed {seed} --out run")));
        assert!(workdir.table("run").disturbances.iter().all(|each| each.cause == Disturbance::PowerCap));
    }
}

#[test]
fn another_process() {
    assert_unharmed(
        false,
        "kind = 'other-process'; at_s = 20; for_s = 30; size = 40",
        Disturbance::OtherProcess,
        1..=1,
    );
}

#[test]
fn a_load_that_nvml_does_not_list_shows_in_the_reference() {
    assert_unharmed(
        false,
        "kind = 'hidden-load'; at_s = 25; for_s = 18; size = 30",
        Disturbance::ReferenceDrift,
        10..=70,
    );
}

#[test]
fn a_thermal_slowdown() {
    assert_unharmed(false, "kind = 'slowdown'; at_s = 20; for_s = 4", Disturbance::Slowdown, 3..=14);
}

#[test]
fn a_clock_that_drifts_without_a_reason() {
    assert_unharmed(false, "kind = 'clock-drift'; at_s = 30; for_s = 4; size = 90", Disturbance::ClockDrift, 2..=8);
}

#[test]
fn a_stuck_sensor() {
    assert_unharmed(false, "kind = 'stuck-sensor'; at_s = 20; for_s = 12", Disturbance::StuckSensor, 1..=3);
}

#[test]
fn an_energy_counter_that_runs_away_from_the_readings() {
    assert_unharmed(
        false,
        "kind = 'counter-drift'; at_s = 70; for_s = 5; size = 2",
        Disturbance::EnergyCounter,
        5..=45,
    );
    let (_, table) = sweep_through(false, "kind = 'counter-drift'; at_s = 0; for_s = 9999; size = 1.2");
    assert!(table.warnings.iter().any(|warning| warning.contains("energy counter rose 1.2")), "{:?}", table.warnings);
}

#[test]
fn nvml_errors_that_come_and_go() {
    assert_unharmed(false, "kind = 'nvml-errors'; at_s = 20; for_s = 9; size = 1", Disturbance::SensorGap, 1..=2);
    let (workdir, table) = sweep_through(false, "kind = 'nvml-errors'; at_s = 0; for_s = 9999; size = 0.1");
    assert!(table.rows.iter().all(|row| row.status == Status::Ok) && workdir.coverage("run", NVML_GAIN) > 0.85);
}

#[test]
fn an_unplugged_meter() {
    assert_unharmed(true, "kind = 'meter-unplugged'; at_s = 20; for_s = 30", Disturbance::SensorGap, 1..=1);
}

#[test]
fn a_passing_fault_or_hang() {
    assert_unharmed(false, "kind = 'fault'; at_s = 20; for_s = 0.5", Disturbance::Fault, 1..=1);
    assert_unharmed(false, "kind = 'hang'; at_s = 20; for_s = 0.5", Disturbance::Hang, 1..=1);
}

#[test]
fn a_kernel_that_always_faults_costs_only_its_row() {
    let (_, table) = sweep_through(false, "kind = 'fault'; at_s = 0; for_s = 9999; kernel = 'popc_b32'");
    assert!(row(&table, "popc.b32").reason.as_ref().unwrap().contains("a kernel that faulted"));
    assert_eq!(table.rows.iter().filter(|row| row.status != Status::Ok).count(), 1);
}

#[test]
fn a_shift_that_stays_or_creeps_is_warned_of_and_kept_out_of_the_rows() {
    let (workdir, table) = sweep_through(false, "kind = 'hidden-load'; at_s = 50; for_s = 9999; size = 25");
    assert!(
        table.warnings.iter().any(|warning| warning.contains("reference kernel's power moved")),
        "{:?}",
        table.warnings
    );
    assert!(workdir.coverage("run", NVML_GAIN) > 0.85, "{}", workdir.coverage("run", NVML_GAIN));
    let (workdir, table) = sweep_through(false, "kind = 'hidden-load'; at_s = 50; for_s = 9999; size = 8");
    assert!(table.warnings.iter().any(|warning| warning.contains("floor stepped 1 time")), "{:?}", table.warnings);
    assert!(workdir.coverage("run", NVML_GAIN) > 0.85, "{}", workdir.coverage("run", NVML_GAIN));
    let (workdir, table) = sweep_through(false, "kind = 'creeping-load'; at_s = 0; for_s = 200; size = 20");
    assert!(table.warnings.iter().any(|warning| warning.contains("Power crept by +1")), "{:?}", table.warnings);
    assert!(median_coverage(&workdir, NVML_GAIN, 9) > 0.85);
}

#[test]
fn a_blip_between_two_references_is_warned_of_and_kept_out_of_the_rows() {
    // It must meet a plateau's steady part, wherever the plan puts that.
    let (calm, _) = sweep_through(false, "kind = 'hidden-load'; at_s = 9999; for_s = 1; size = 30");
    let mut plateaus = csv::Reader::from_path(calm.path("run/plateaus.csv")).unwrap();
    let plateaus = plateaus.deserialize::<std::collections::HashMap<String, String>>().map(Result::unwrap);
    let mut starts = plateaus.filter(|it| it["purpose"] == "row").map(|it| it["start_s"].parse::<f64>().unwrap());
    let at_s = starts.find(|start_s| *start_s > 24.0).unwrap();
    for (length_s, sign) in [(0.8, "contradict"), (3.4, "does not list"), (6.0, "floor stepped")] {
        let (workdir, table) =
            sweep_through(false, &format!("kind = 'hidden-load'; at_s = {at_s}; for_s = {length_s}; size = 30"));
        assert!(table.warnings.iter().any(|warning| warning.contains(sign)), "{:?}", table.warnings);
        assert!(workdir.coverage("run", NVML_GAIN) > 0.85 && table.board.visit_scatter_w < 1.1);
        assert!(workdir.ratios("run").iter().all(|ratio| (ratio / NVML_GAIN - 1.0).abs() < 0.2), "{length_s} s");
    }
}

#[test]
fn a_load_on_one_of_a_rows_two_visits_is_found_by_where_its_line_meets_the_axis() {
    let (workdir, table) = sweep_through(false, "kind = 'hidden-load'; at_s = 24.521096; for_s = 2.5; size = 30");
    assert!(row(&table, "and.b32").visits > 2);
    assert!(workdir.ratios("run").iter().all(|ratio| (ratio / NVML_GAIN - 1.0).abs() < 0.2));
}

#[test]
fn patience_runs_out_and_the_run_is_resumed() {
    let workdir = Workdir::new();
    write_rig(&workdir, false, "kind = 'other-process'; at_s = 20; for_s = 9999; size = 40");
    fails(&mut workdir.command("sweep --rig rig.toml --profile quick --out run"), 3, "another process", "--resume");
    exits(0, &mut workdir.command("sweep --resume --out run"));
    assert!(workdir.coverage("run", NVML_GAIN) > 0.85);
}
