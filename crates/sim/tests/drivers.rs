//! Every shipped driver against every emulated meter, on a virtual line.
#![cfg(test)]

use picojoule_meter::{connect, model, models};
use picojoule_sim::wire::{Damage, Wire, frames_to_recover};
use picojoule_types::{MeasuringPoint, MeterConfig};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

fn configs() -> Vec<MeterConfig> {
    models().map(|model| model.wired_to_the_card("port")).collect()
}

#[test]
fn a_meter_that_a_crash_left_running_is_read_again() {
    for config in configs() {
        let mut wire = Wire::new(&config).unwrap();
        let mut crashed = connect(&config, &mut wire).unwrap();
        // Stops in the middle of an exchange.
        wire.listen(crashed.as_mut(), 1.003).unwrap();
        wire.reopen();
        let mut driver = connect(&config, &mut wire).unwrap_or_else(|error| panic!("{}: {error}", config.kind));
        let readings = wire.listen(driver.as_mut(), 3.0).unwrap();
        let true_w = if config.point == MeasuringPoint::Wall { 400.0 } else { Wire::BOARD_W };
        assert!(readings.len() >= 3, "{}", config.kind);
        assert!(readings.iter().all(|each| (each.power_w - true_w).abs() < 10.0), "{}", config.kind);
        assert_eq!(wire.meter.harmful_commands(), []);
    }
}

#[test]
fn a_pmd_usb_is_recovered_from_another_programs_stream() {
    let config = model("pmd-usb").unwrap().wired_to_the_card("port");
    for baud in [115_200_u32, 230_400, 2_000_000] {
        for (timestamp_bytes, mask) in [(2, 0xFF), (2, 0x0F), (0, 0xFF), (1, 0x03), (0, 0x01), (4, 0xAA)] {
            let mut wire = Wire::new(&config).unwrap();
            wire.meter.receive(&[&[0x08], [baud, 2, 0, 0].map(u32::to_le_bytes).as_flattened()].concat(), 115_200);
            wire.meter.receive(&[0x07, 1, timestamp_bytes, mask], baud);
            let outcome = connect(&config, &mut wire);
            let mut driver = outcome.unwrap_or_else(|error| panic!("{baud} {timestamp_bytes} {mask}: {error}"));
            driver.stop(&mut wire).unwrap();
            assert!(wire.meter.is_at_rest());
            assert_eq!(wire.meter.harmful_commands(), []);
        }
    }
}

#[test]
fn a_meter_taken_for_another_kind_is_refused_and_unharmed() {
    for (plugged, is_running) in configs().iter().flat_map(|config| [(config, false), (config, true)]) {
        for claimed in configs().iter().filter(|claimed| claimed.kind != plugged.kind) {
            // Kind `wt310` reads its whole family.
            if (plugged.kind.as_str(), claimed.kind.as_str()) == ("wt330", "wt310") {
                continue;
            }
            let mut wire = Wire::new(plugged).unwrap();
            if is_running {
                connect(plugged, &mut wire).unwrap();
                wire.reopen();
            }
            let pair = format!("a {} taken for a {}", plugged.kind, claimed.kind);
            assert!(connect(claimed, &mut wire).is_err(), "{pair}");
            assert_eq!(wire.meter.harmful_commands(), [], "{pair}");
        }
    }
}

fn damage() -> impl Strategy<Value = Damage> {
    prop_oneof![
        (1..100_usize).prop_map(Damage::Lose),
        vec(any::<u8>(), 1..100).prop_map(Damage::Insert),
        vec(any::<u8>(), 1..100).prop_map(Damage::Overwrite),
        vec(any::<u8>(), 1).prop_map(Damage::Overwrite),
        (1..1500_u16).prop_map(Damage::Delay),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_driver_is_back_in_step_within_ten_frames(after_bytes in 0..250_usize, damage in damage()) {
        for config in configs() {
            let frames = frames_to_recover(&config, after_bytes, damage.clone());
            prop_assert!(frames.is_some_and(|frames| frames <= 10.0), "{}: {frames:?}", config.kind);
        }
    }

    #[test]
    fn a_damaged_handshake_neither_panics_nor_harms(after_bytes in 0..400_usize, damage in damage()) {
        for config in configs() {
            let mut wire = Wire::new(&config).unwrap();
            wire.damage = Some((after_bytes, damage.clone()));
            let _may_fail = connect(&config, &mut wire);
            prop_assert_eq!(wire.meter.harmful_commands(), []);
        }
    }
}
