use super::{card, check_versions, refusal};
use crate::*;
use picojoule_types::details::{Details, LaunchRecord};
use picojoule_types::import::Import;
use picojoule_types::{
    Format, MeterSample, NvmlSample, Origin, Plateau, Purpose, Readings, RunInfo, Sensor, Table, TimeSpent, Window,
};
use serde_json::json;
use std::{fs, path::Path};
use tempfile::{TempDir, tempdir};

/// With only the fields that the first `run.json` had.
fn info() -> RunInfo {
    let meter = json!({ "kind": "pmd-usb", "port": "/dev/ttyUSB0", "point": "board", "rails": ["pcie1"] });
    let info = json!({
        "format_version": 1, "origin": "hardware", "picojoule_version": "0.1.0", "started": "2026-01-01T00:00:00Z",
        "command_line": ["picojoule", "sweep"], "seed": 7, "gpu": card(), "tools": {},
        "rig": { "name": "desk", "gpu": { "index": 0 }, "nvml_poll_ms": 50, "meters": [meter] },
        "sensor": "meter", "meter_identities": [], "warnings": [],
    });
    serde_json::from_value(info).unwrap()
}

/// The run's plateau of this number, which lasts a second.
fn plateau(number: u32) -> Plateau {
    let window = Window { start_s: f64::from(number), end_s: f64::from(number) + 1.0 };
    Plateau { launches: 10 + number, ..Plateau::empty(Purpose::Row, "add.s32", window) }
}

/// One sample of each source in each of these plateaus.
fn readings(numbers: impl IntoIterator<Item = u32>) -> Readings {
    let source = info().rig.meters[0].source();
    let mut readings = Readings::default();
    for number in numbers {
        let time_s = f64::from(number) + 0.5;
        let power_w = 100.25 + f64::from(number);
        readings.nvml.push(NvmlSample { time_s, instant_w: Some(power_w), ..NvmlSample::default() });
        let sample = MeterSample { time_s, span_s: 0.5, power_w, frames: 4, rails_w: Default::default() };
        readings.meters.entry(source.clone()).or_default().push(sample);
    }
    readings
}

fn run_of(plateaus: u32) -> TempDir {
    let folder = tempdir().unwrap();
    let mut writer = RunWriter::create(folder.path(), &info(), &[]).unwrap();
    for number in 0..plateaus {
        writer.append(&[plateau(number)], &readings([number])).unwrap();
    }
    folder
}

fn cut(path: &Path, lost_bytes: usize) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len() - lost_bytes]).unwrap();
}

#[test]
fn a_run_is_read_back_as_it_was_written() {
    let run = read_run(run_of(3).path()).unwrap();
    assert_eq!(run.info, info());
    assert_eq!(run.plateaus, [0, 1, 2].map(plateau));
    assert_eq!(run.readings, readings(0..3));
}

#[test]
fn a_run_that_was_cut_mid_line_loses_that_line_and_goes_on() {
    let folder = run_of(3);
    for name in [files::PLATEAUS, files::NVML, files::METER] {
        cut(&folder.path().join(name), 12);
    }
    let run = read_run(folder.path()).unwrap();
    assert_eq!(run.plateaus, [0, 1].map(plateau));
    assert_eq!(run.readings, readings(0..2));

    RunWriter::reopen(folder.path(), &info(), &run.plateaus).unwrap().append(&[plateau(5)], &readings([5])).unwrap();
    let run = read_run(folder.path()).unwrap();
    assert_eq!(run.plateaus, [0, 1, 5].map(plateau));
    assert_eq!(run.readings, readings([0, 1, 5]));
}

#[test]
fn a_run_that_is_shorter_than_its_table_was_cut_in_copying() {
    let folder = run_of(3);
    let mut table = Table::new(Origin::Hardware, card().name, Sensor::Meter);
    table.time = Some(TimeSpent { device_s: 4.0, measuring_s: 4.0, steady_s: 4.0 });
    write_json(&folder.path().join(files::TABLE), &table).unwrap();
    assert_eq!(read_whole_run(folder.path()).unwrap().plateaus.len(), 3);

    cut(&folder.path().join(files::PLATEAUS), 12);
    assert_eq!(refusal(read_whole_run(folder.path())), "cut-short");
}

#[test]
fn samples_whose_time_runs_backwards_are_refused() {
    let folder = run_of(2);
    RunWriter::reopen(folder.path(), &info(), &[0, 1].map(plateau)).unwrap().append(&[], &readings([0])).unwrap();
    assert_eq!(refusal(read_run(folder.path())), "damaged");
}

#[test]
fn a_run_is_never_started_over_another() {
    let folder = run_of(1);
    assert_eq!(refusal(RunWriter::create(folder.path(), &info(), &[])), "occupied");
    let claim = claim(folder.path()).unwrap();
    assert_eq!(refusal(clear_false_start(folder.path(), &claim)), "occupied");
    assert_eq!(read_run(folder.path()).unwrap().plateaus, [plateau(0)]);
}

#[test]
fn a_false_start_is_cleared_unless_a_users_file_lies_in_it() {
    let folder = run_of(0);
    fs::remove_file(folder.path().join(files::RUN)).unwrap();
    let claim = claim(folder.path()).unwrap();
    let notes = folder.path().join("notes.txt");
    fs::write(&notes, "mine").unwrap();
    assert_eq!(refusal(clear_false_start(folder.path(), &claim)), "occupied");

    fs::remove_file(notes).unwrap();
    clear_false_start(folder.path(), &claim).unwrap();
    check_vacant(folder.path()).unwrap();
}

#[test]
fn a_second_writer_of_details_adds_to_the_first() {
    let folder = tempdir().unwrap();
    let launch = LaunchRecord { end_s: 1.000_000_4, duration_s: 0.25, ..LaunchRecord::default() };
    let details = Details { launches: vec![launch.clone()], ..Details::default() };
    for _ in 0..2 {
        DetailWriter::new(folder.path(), Origin::Hardware).append(&details).unwrap();
    }
    let rounded = LaunchRecord { end_s: 1.0, ..launch };
    assert_eq!(read_details(folder.path()).unwrap(), Details { launches: vec![rounded; 2], ..Details::default() });
}

#[test]
fn a_run_of_version_1_opens_and_a_newer_one_does_not() {
    let folder = run_of(1);
    check_versions(&folder.path().join(files::RUN), Format::Run.version(), || read_run(folder.path()));
}

#[test]
fn an_import_is_read_back_unless_it_is_newer_and_is_no_run() {
    let info = json!({
        "format_version": 1, "origin": "imported", "picojoule_version": "0.1.0", "started": "2026-01-01T00:00:00Z",
        "command_line": [], "gpu": card(), "sensor": "unstated", "source": "a paper", "profile": "", "warnings": [],
    });
    let import = Import { info: serde_json::from_value(info).unwrap(), data: Default::default() };
    let folder = tempdir().unwrap();
    write_import(folder.path(), &import).unwrap();
    assert_eq!(read_import(folder.path()).unwrap(), import);
    assert_eq!(refusal(read_run(folder.path())), "imported");
    check_versions(&folder.path().join(files::RUN), Format::Import.version(), || read_import(folder.path()));
}
