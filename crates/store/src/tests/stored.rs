use super::{card, check_versions, refusal};
use crate::*;
use picojoule_types::{CalibratedReading, Calibration, Device, Estimate, Format, Origin, Sensor};
use serde_json::{Value, json};
use std::fs;
use tempfile::{TempDir, tempdir};

fn calibration(gain: f64) -> Calibration {
    let gain = Estimate { value: gain, low: gain - 0.01, high: gain + 0.01 };
    Calibration {
        format_version: Format::Calibration.version(),
        origin: Origin::Hardware,
        gpu_uuid: card().uuid.to_uppercase(),
        meter: "pmd2".into(),
        date: None,
        driver: None,
        meter_uncertainty_percent: Some(1.0),
        assumption: None,
        readings: vec![CalibratedReading { sensor: Sensor::NvmlInstant, gain, offset_w: Some(-3.0) }],
    }
}

fn calibrated(gain: f64) -> TempDir {
    let folder = tempdir().unwrap();
    write_json(&folder.path().join(files::CALIBRATION), &calibration(gain)).unwrap();
    folder
}

#[test]
fn a_calibration_is_read_for_its_own_card_alone() {
    let folder = calibrated(0.95);
    assert_eq!(read_calibration(folder.path(), &card()).unwrap(), calibration(0.95));

    let other = Device { uuid: "GPU-0123abcd-0000-0000-0000-000000000002".into(), ..card() };
    assert_eq!(refusal(read_calibration(folder.path(), &other)), "other-card");
    let simulated = Device { name: format!("{} H100", Device::SIMULATED), ..card() };
    assert_eq!(refusal(read_calibration(folder.path(), &simulated)), "other-card");
}

#[test]
fn a_gain_that_no_card_has_is_refused() {
    assert_eq!(refusal(read_calibration(calibrated(0.5).path(), &card())), "wrong-file");
}

#[test]
fn a_calibration_of_version_1_opens_and_a_newer_one_does_not() {
    let folder = calibrated(0.95);
    let path = folder.path().join(files::CALIBRATION);
    check_versions(&path, Format::Calibration.version(), || read_calibration(&path, &card()));
}

#[test]
fn a_model_is_read_back_as_its_own_kind_alone_and_not_if_it_is_newer() {
    let folder = tempdir().unwrap();
    for (format, other) in [(Format::PowerModel, Format::CapModel), (Format::CapModel, Format::PowerModel)] {
        let out = Destination { path: folder.path().join(format.name()), force: false };
        write_model(&out, format, &[1.5, 2.5]).unwrap();
        assert_eq!(read_model::<Vec<f64>>(&out.path, format).unwrap(), [1.5, 2.5]);
        assert_eq!(refusal(read_model::<Vec<f64>>(&out.path, other)), "wrong-file");
        check_versions(&out.path, format.version(), || read_model::<Vec<f64>>(&out.path, format));
    }
}

#[test]
fn counts_of_version_1_open_and_newer_ones_do_not() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("counts.json");
    write_json(&path, &json!({ "kind": "counts" })).unwrap();
    check_versions(&path, Format::Counts.version(), || read_stored::<Value>(&path, Format::Counts));
}

#[test]
fn features_grow_under_one_header() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("features.csv");
    append_features(&path, "kernel,blocks\na,1\n").unwrap();
    append_features(&path, "kernel,blocks\nb,2\n").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "kernel,blocks\na,1\nb,2\n");

    fs::write(&path, "kernel,blocks\na,1").unwrap();
    append_features(&path, "kernel,blocks\nb,2\n").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "kernel,blocks\na,1\nb,2\n");
}

#[test]
fn features_are_not_added_to_a_file_that_would_be_spoiled() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("features.csv");
    for old in [&b"time_s,power_w\n0,100\n"[..], b"kernel,blocks\ngr\xF6\xDFe,1\n"] {
        fs::write(&path, old).unwrap();
        assert_eq!(refusal(append_features(&path, "kernel,blocks\nb,2\n")), "no-feature-table");
        assert_eq!(fs::read(&path).unwrap(), old);
    }
}
