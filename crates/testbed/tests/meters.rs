//! The shipped meter drivers, through serialport, against meters on pseudo-terminals.
#![cfg(test)]

use picojoule_meter::{MeterChannel, MeterFault};
use picojoule_meter::{MeterError, open_serial};
use picojoule_testbed::{Options, Testbed, wired_to_the_card};
use picojoule_types::{MeterConfig, MeterKind, SystemClock};

fn plug_in(kind: MeterKind) -> Testbed {
    Testbed::start(&Options::new(Some(kind)).unwrap()).unwrap()
}

fn config(testbed: &Testbed, kind: MeterKind) -> MeterConfig {
    wired_to_the_card(kind, &testbed.folder().join("meter").display().to_string())
}

fn connect(config: &MeterConfig) -> Result<MeterChannel, MeterFault> {
    MeterChannel::connect(config, open_serial(&config.port))
}

#[test]
fn each_meter_reads_the_card_and_is_left_as_it_was_found() {
    for (kind, _) in MeterKind::ALL {
        let testbed = plug_in(kind);
        let mut meter = connect(&config(&testbed, kind)).unwrap();
        let (clock, mut samples) = (SystemClock::start(), Vec::new());
        while samples.len() < if kind.has_rails() { 100 } else { 2 } {
            meter.poll(&clock, 0.05, &mut samples).unwrap();
        }
        let mean_w = samples.iter().map(|sample| sample.power_w).sum::<f64>() / samples.len() as f64;
        let board_w = testbed.world().gpus[0].true_power_w();
        let true_w = if kind.has_rails() { board_w } else { (board_w + 110.0) / 0.9 };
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
    let testbed = plug_in(MeterKind::PmdUsb);
    let crashed = MeterConfig { baud: Some(1_500_000), ..config(&testbed, MeterKind::PmdUsb) };
    let mut link = open_serial(&crashed.port).unwrap();
    picojoule_meter::connect(&crashed, link.as_mut()).unwrap();
    assert!(link.read(&mut [0], 10.0).unwrap() > 0);
    drop(link);
    assert!(!testbed.world().meter.as_ref().unwrap().emulator.is_at_rest());
    assert!(connect(&config(&testbed, MeterKind::PmdUsb)).unwrap().identity().contains("921600 baud"));
}

#[test]
fn a_port_is_not_shared() {
    let testbed = plug_in(MeterKind::Pmd2);
    let _first = connect(&config(&testbed, MeterKind::Pmd2)).unwrap();
    let second = connect(&config(&testbed, MeterKind::Pmd2)).err();
    assert!(matches!(second, Some(MeterFault { error: MeterError::Busy, .. })), "{second:?}");
}
