//! The shipped meter drivers, through serialport, against meters on pseudo-terminals.
#![cfg(test)]

use picojoule_meter::{MeterChannel, MeterError, MeterFault, model, models, open_serial};
use picojoule_testbed::{Options, Testbed};
use picojoule_types::{MeasuringPoint, MeterConfig, SystemClock};

fn plug_in(kind: &str) -> Testbed {
    Testbed::start(&Options::new(Some(kind)).unwrap()).unwrap()
}

fn config(testbed: &Testbed, kind: &str) -> MeterConfig {
    model(kind).unwrap().wired_to_the_card(&testbed.folder().join("meter").display().to_string())
}

fn connect(config: &MeterConfig) -> Result<MeterChannel, MeterFault> {
    MeterChannel::connect(config, open_serial(&config.port))
}

#[test]
fn each_meter_reads_the_card_and_is_left_as_it_was_found() {
    for kind in models().map(|model| model.name) {
        let testbed = plug_in(kind);
        let mut meter = connect(&config(&testbed, kind)).unwrap();
        let is_at_wall = meter.config().point == MeasuringPoint::Wall;
        let wanted = if is_at_wall { 2 } else { 100 };
        let clock = SystemClock::start();
        let mut samples = Vec::new();
        while samples.len() < wanted {
            meter.poll(&clock, 0.05, &mut samples).unwrap();
        }
        let mean_w = samples.iter().map(|sample| sample.power_w).sum::<f64>() / samples.len() as f64;
        let board_w = testbed.world().gpus[0].true_power_w();
        let true_w = if is_at_wall { (board_w + 110.0) / 0.9 } else { board_w };
        assert!((mean_w - true_w).abs() < 1.0, "{kind}: {mean_w} W against {true_w} W");
        drop(meter);
        let is_at_rest = || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            testbed.world().meter.as_ref().unwrap().emulator.is_at_rest()
        };
        assert!((0..500).any(|_| is_at_rest()), "{kind}");
        assert_eq!(testbed.world().meter.as_ref().unwrap().emulator.harmful_commands(), []);
    }
}

#[test]
fn a_stream_that_a_crash_left_running_is_found_at_its_own_baud_rate() {
    let testbed = plug_in("pmd-usb");
    let crashed = MeterConfig { baud: Some(1_500_000), ..config(&testbed, "pmd-usb") };
    let mut link = open_serial(&crashed.port).unwrap();
    picojoule_meter::connect(&crashed, link.as_mut()).unwrap();
    assert!(link.read(&mut [0], 10.0).unwrap() > 0);
    drop(link);
    assert!(!testbed.world().meter.as_ref().unwrap().emulator.is_at_rest());
    assert!(connect(&config(&testbed, "pmd-usb")).unwrap().identity().contains("921600 baud"));
}

#[test]
fn a_port_is_not_shared() {
    let testbed = plug_in("pmd2");
    let _first = connect(&config(&testbed, "pmd2")).unwrap();
    let second = connect(&config(&testbed, "pmd2")).err();
    assert!(matches!(second, Some(MeterFault { error: MeterError::Busy, .. })), "{second:?}");
}
