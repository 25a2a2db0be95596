//! Each setting reaches the plateaus of a sweep on the simulated rig.
#![cfg(test)]

use picojoule_bench::{Bench, Progress, RigSpec, Unattended};
use picojoule_microbench::{Catalogue, Tools, build, richest};
use picojoule_sweep::{Journal, Kernels, Loading, Request, Selection, Session, SweepError, SweepWarning, sweep};
use picojoule_types::details::Details;
use picojoule_types::{Disturbance, Method, Plateau, Purpose, Readings, SweepProfile};

const SIM: &str = include_str!("../../../rigs/sim.toml");
/// They give the settings that only matter in trouble something to do.
const MISHAPS: &str = r#"
[[simulation.mishaps]]
kind = "hidden-load"
at_s = 31.0
for_s = 11.0
size = 40.0

[[simulation.mishaps]]
kind = "stuck-sensor"
at_s = 50.0
for_s = 9.0
"#;

/// Gives no advice, so a sweep ends with its agenda.
#[derive(Default)]
struct Memory(Vec<Plateau>);

impl Journal for Memory {
    fn record(&mut self, plateaus: &[Plateau], _: &Readings) -> Result<(), SweepError> {
        self.0.extend_from_slice(plateaus);
        Ok(())
    }

    fn note(&mut self, _: Details) -> Result<(), SweepError> {
        Ok(())
    }

    fn announce(&mut self, _: Progress) -> Result<(), SweepError> {
        Ok(())
    }

    fn warn(&mut self, _: SweepWarning) {}

    fn advise(&mut self, _: usize) -> Vec<Plateau> {
        Vec::new()
    }
}

/// The plateaus of a sweep of one row with NVML alone, and these settings changed.
fn sweep_with(changes: &[(&str, &str)]) -> Vec<Plateau> {
    sweep_on(&[SIM, MISHAPS].concat(), changes)
}

fn sweep_on(rig: &str, changes: &[(&str, &str)]) -> Vec<Plateau> {
    let mut method = Method::default();
    // Then noise decides how long a plateau is read, and every mishap meets a reference.
    method.sweep.target_error_w = 0.4;
    method.sweep.visits_between_references = 3;
    for (name, value) in changes {
        method.set(name, value).unwrap();
    }
    let mut rig = RigSpec::parse(rig, "sim").unwrap();
    rig.rig.meters.clear();
    let mut bench = Bench::open(&rig, 1, 0, &Unattended).unwrap();
    let catalogue = Catalogue::new(&[]).unwrap();
    let selection = Selection::of_ids(&catalogue, &["fma.rn.f32"]);
    let built = build(&selection.entries, Tools::Absent(richest(bench.device().arch)), selection.extras).unwrap();
    let kernels = Kernels::load(bench.launcher.as_mut(), built, Loading::Untried, 1).unwrap();
    let request = Request { profile: Some(SweepProfile::Quick), patience_s: 60.0, ..Request::default() };
    let plan = request.plan(&request.order(true), method, 1, &selection, bench.sensing());
    let mut journal = Memory::default();
    let outcome = sweep(&mut Session::new(&mut bench, &kernels, &mut journal), &plan);
    assert!(outcome.is_ok(), "{changes:?}: {outcome:?}");
    journal.0
}

fn clean_rows(plateaus: &[Plateau]) -> Vec<&Plateau> {
    let rows: Vec<_> = plateaus.iter().filter(|it| it.purpose == Purpose::Row && it.disturbance.is_none()).collect();
    assert!(rows.len() >= 4);
    rows
}

#[test]
fn every_setting_changes_the_plateaus() {
    let changes = [
        ("sweep.launch_s", "0.02"),
        ("sweep.ramp_s", "1"),
        ("sweep.linger_s", "0"),
        ("sweep.band_noise_deviations", "2"),
        ("sweep.band_step_percent", "20"),
        ("sweep.band_level_percent", "10"),
        ("sweep.target_error_w", "0.2"),
        ("sweep.shortest_read_s", "2"),
        ("sweep.longest_read_s", "0.3"),
        ("sweep.overtime_s", "2"),
        ("sweep.shortfall_percent", "100"),
        ("sweep.low_rate_percent", "55"),
        ("sweep.visits_between_references", "1"),
        ("sweep.drift_deviations", "100"),
        ("sweep.most_tries", "1"),
    ];
    let all: Vec<&str> = Method::default().sweep.settings().iter().map(|setting| setting.name).collect();
    assert_eq!(all, changes.map(|(name, _)| name));

    let usual = sweep_with(&[]);
    assert!(usual == sweep_with(&[]), "the same settings must give the same plateaus");
    assert!(usual.iter().any(|plateau| plateau.disturbance == Some(Disturbance::ReferenceDrift)));
    // Plateaus fall short only on a card that settles slowly.
    let slow = SIM.replace("ramp_s = 0.25", "ramp_s = 0.25\nsettling_share = 0.2\nsettling_s = 1.0");
    let is_idle = |change: &(&str, &str)| match change.0 {
        "sweep.shortfall_percent" => sweep_on(&slow, &[*change]) == sweep_on(&slow, &[]),
        _ => sweep_with(&[*change]) == usual,
    };
    let idle: Vec<_> = changes.into_iter().filter(is_idle).collect();
    assert!(idle.is_empty(), "these change nothing: {idle:?}");
}

#[test]
fn launches_last_as_long_as_is_set() {
    for row in clean_rows(&sweep_with(&[("sweep.launch_s", "0.02")])) {
        assert!((row.launch_s - 0.02).abs() < 0.004, "{row:?}");
    }
}

#[test]
fn plateaus_are_held_long_enough_for_the_fit_to_use() {
    for row in clean_rows(&sweep_with(&[("fit.shortest_window_s", "2")])) {
        assert!(row.steady_window().duration_s() >= 2.0, "{row:?}");
    }
}

#[test]
fn a_sweep_finishes_at_either_end_of_every_range() {
    for setting in Method::default().sweep.settings() {
        for value in [setting.least, setting.most] {
            let plateaus = sweep_with(&[(setting.name, &value.to_string())]);
            assert!(plateaus.iter().any(|plateau| plateau.purpose == Purpose::Cool), "{} = {value}", setting.name);
        }
    }
}
