//! Every rail comes with each sample, chosen or not.
#![cfg(test)]

use picojoule_meter::{MeterChannel, MeterFault, model, models, rail_names};
use picojoule_sim::wire::{SharedWire, Wire};
use picojoule_types::{Clock, MeterConfig, MeterSample};
use std::collections::BTreeMap;

fn record(config: &MeterConfig) -> Result<Vec<MeterSample>, MeterFault> {
    let wire = SharedWire::new(Wire::new(config).unwrap());
    let mut channel = MeterChannel::connect(config, Ok(Box::new(wire.clone())))?;
    let mut samples = Vec::new();
    while samples.len() < 10 {
        wire.sleep_s(0.001);
        channel.poll(&wire, 0.0, &mut samples)?;
    }
    Ok(samples)
}

fn by_name(config: &MeterConfig, sample: &MeterSample) -> BTreeMap<String, f64> {
    rail_names(config).into_iter().zip(sample.rails_w.iter()).collect()
}

fn powersensor3(rails: &[&str], other_rail: Option<&str>) -> MeterConfig {
    MeterConfig {
        rails: rails.iter().map(ToString::to_string).collect(),
        other_rails: other_rail.map(|rail| (rail.to_owned(), "a fan".to_owned())).into_iter().collect(),
        ..model("powersensor3").unwrap().usual_config("port")
    }
}

#[test]
fn the_chosen_rails_add_up_to_the_power() {
    for config in models().map(|model| model.wired_to_the_card("port")) {
        for sample in record(&config).unwrap() {
            assert_eq!(sample.rails_w.iter().count(), rail_names(&config).len(), "{}", config.kind);
            assert_eq!(sample.rails_w.is_empty(), config.rails.is_empty(), "{}", config.kind);
            if !config.rails.is_empty() {
                let rails_w = by_name(&config, &sample);
                let sum_w: f64 = config.rails.iter().map(|rail| rails_w[rail]).sum();
                assert!((sum_w - sample.power_w).abs() < 0.001, "{}: {sample:?}", config.kind);
            }
        }
    }
}

#[test]
fn a_rail_that_is_left_out_is_recorded_under_a_name_that_a_rig_file_takes() {
    for (kind, forgotten) in
        [("pmd-usb", "eps1"), ("pmd2", "atx12v"), ("benchlab", "atx12v"), ("powersensor3", "pair2")]
    {
        let mut config = model(kind).unwrap().wired_to_the_card("port");
        config.rails.pop();
        let sample = record(&config).unwrap()[9];
        assert!((by_name(&config, &sample)[forgotten] - 30.0).abs() < 1.0, "{kind}: {sample:?}");
        assert!((sample.power_w - 220.0).abs() < 4.0, "{kind}: {sample:?}");
        config.rails.push(forgotten.into());
        assert!((record(&config).unwrap()[9].power_w - Wire::BOARD_W).abs() < 4.0, "{kind}");
    }
}

#[test]
fn a_powersensor3s_pair_comes_once_under_whichever_name_is_used() {
    for config in [powersensor3(&["all"], None), powersensor3(&["PCIE2", "pair0"], Some("slot12v"))] {
        let sample = record(&config).unwrap()[9];
        assert!((sample.rails_w.iter().sum::<f64>() - Wire::BOARD_W).abs() < 1.0, "{sample:?}");
    }
    for (config, message) in [
        (powersensor3(&["pcie1"], Some("pair0")), "`pair0` is in `other_rails`, but"),
        (powersensor3(&["pcie1", "pair0"], None), "`pair0` is listed twice"),
        (powersensor3(&["pcie1"], Some("pair3")), "there is no rail `pair3`"),
    ] {
        let error = record(&config).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
