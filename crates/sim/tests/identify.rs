//! `identify` against every emulated meter.
#![cfg(test)]

use picojoule_meter::{Link, connect, identify_link, model, models};
use picojoule_sim::wire::{Damage, Wire};
use picojoule_types::MeterConfig;
use std::io;

fn configs() -> Vec<MeterConfig> {
    models().filter(|model| model.can_be_identified()).map(|model| model.wired_to_the_card("port")).collect()
}

/// A wire that notes what the host sends.
struct Tap {
    wire: Wire,
    sent: Vec<u8>,
}

impl Link for Tap {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.sent.extend(bytes);
        self.wire.write(bytes)
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        self.wire.read(buffer, wait_s)
    }

    fn set_baud(&mut self, baud: u32) -> io::Result<()> {
        self.wire.set_baud(baud)
    }
}

#[test]
fn every_meter_is_identified_and_left_at_rest_and_unchanged() {
    for config in configs() {
        let mut wire = Wire::new(&config).unwrap();
        let found = identify_link(&mut wire, None).unwrap();
        assert_eq!(found.len(), 1, "{}", config.kind);
        assert_eq!(found[0].kind, config.kind);
        assert!(wire.meter.is_at_rest(), "{}", config.kind);
        assert_eq!(wire.meter.harmful_commands(), [], "{}", config.kind);
        wire.reopen();
        let driver = connect(&MeterConfig { baud: found[0].baud, ..config }, &mut wire).unwrap();
        assert!(driver.identity().starts_with(&found[0].identity), "{}", driver.identity());
    }
}

#[test]
fn a_meter_that_a_crash_left_running_is_identified_and_a_stream_is_sent_nothing() {
    for config in configs() {
        let mut wire = Wire::new(&config).unwrap();
        connect(&config, &mut wire).unwrap();
        wire.reopen();
        let mut tap = Tap { wire, sent: Vec::new() };
        let found = identify_link(&mut tap, None).unwrap();
        assert_eq!(found[0].kind, config.kind);
        assert_eq!(tap.sent.is_empty(), found[0].identity.contains("streaming"), "{found:?}");
        assert_eq!(tap.wire.meter.harmful_commands(), [], "{}", config.kind);
    }
}

#[test]
fn the_rate_on_a_panel_is_found() {
    let config = MeterConfig { baud: Some(38_400), ..model("wt310").unwrap().wired_to_the_card("port") };
    assert_eq!(identify_link(&mut Wire::new(&config).unwrap(), None).unwrap()[0].baud, Some(38_400));
}

#[test]
fn every_meter_is_unharmed_even_if_its_first_reply_is_spoilt() {
    for config in models().map(|model| model.wired_to_the_card("port")) {
        for damage in [
            Damage::Insert(Vec::new()),
            Damage::Lose(9),
            Damage::Lose(12),
            Damage::Overwrite(vec![b'x'; 9]),
            Damage::Delay(500),
        ] {
            let mut wire = Wire::new(&config).unwrap();
            wire.damage = Some((0, damage));
            let _may_fail = identify_link(&mut wire, None);
            assert_eq!(wire.meter.harmful_commands(), [], "{}", config.kind);
        }
    }
}

#[test]
fn a_mute_port_with_the_binary_meters_usb_id_gets_no_text() {
    let mut wire = Wire::new(&model("benchlab").unwrap().wired_to_the_card("port")).unwrap();
    wire.damage = Some((0, Damage::Lose(usize::MAX)));
    let mut tap = Tap { wire, sent: Vec::new() };
    assert_eq!(identify_link(&mut tap, Some((0x0483, 0x5740))).unwrap(), []);
    assert_eq!(tap.sent, b"\0\0VV");
}
