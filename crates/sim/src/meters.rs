//! Wires a meter's emulator to the simulated card.

use crate::parameters::Meter;
use crate::random::stream;
use picojoule_meter::{Emulator, MeterError, Wiring, model};
use picojoule_types::MeterConfig;

/// The meter that `config` describes, just powered up. Its noise depends on the seed, its kind and its port.
pub fn emulator(config: &MeterConfig, meter: &Meter, seed: u64) -> Result<Box<dyn Emulator>, MeterError> {
    let wiring = Wiring {
        point: config.point,
        slot_share: meter.slot_share,
        gain: meter.gain,
        noise_w: meter.noise_w,
        clock_error: meter.clock_error,
        random: stream(seed, &config.source().name),
    };
    Ok(model(config.kind.as_str())?.emulator(wiring, config))
}
