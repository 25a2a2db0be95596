//! Damages a meter's line, during the handshake and later. No driver may panic, harm its meter or stay out of step.
#![no_main]

use picojoule_sim::wire::{Damage, Wire, frames_to_recover};

libfuzzer_sys::fuzz_target!(|input: (u8, u8, u8, u16, Vec<u8>)| {
    let (kind, how, after_bytes, amount, bytes) = input;
    let models: Vec<_> = picojoule_meter::models().collect();
    let config = models[usize::from(kind) % models.len()].wired_to_the_card("port");
    let damage = match how % 4 {
        0 => Damage::Lose(usize::from(amount % 1000)),
        // Any longer, and the meter counts as unplugged.
        1 => Damage::Delay(amount % 3000),
        2 => Damage::Insert(bytes),
        _ => Damage::Overwrite(bytes),
    };
    let mut wire = Wire::new(&config).unwrap();
    wire.damage = Some((after_bytes.into(), damage.clone()));
    let _may_fail = picojoule_meter::connect(&config, &mut wire);
    assert_eq!(wire.meter.harmful_commands(), []);

    let frames = frames_to_recover(&config, after_bytes.into(), damage.clone());
    assert!(frames.is_some_and(|frames| frames <= 10.0), "{}: {frames:?} frames after {damage:?}", config.kind);
});
