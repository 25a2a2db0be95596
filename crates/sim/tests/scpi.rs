//! SCPI meters that are held, busy, or told something that they do not know.
#![cfg(test)]

use picojoule_meter::{MeterChannel, MeterError, MeterFault, model};
use picojoule_sim::wire::{SharedWire, Wire};
use picojoule_types::{Clock, MeterConfig, MeterSample};

const WALL_W: f64 = 400.0;

fn wired(kind: &str) -> MeterConfig {
    model(kind).unwrap().wired_to_the_card("port")
}

fn plug_in(kind: &str) -> SharedWire {
    SharedWire::new(Wire::new(&wired(kind)).unwrap())
}

/// As if on its panel. The first line feed ends any command of the driver's.
fn press(wire: &SharedWire, command: &str) {
    wire.lock().meter.receive(format!("\n{command}\n").as_bytes(), 9600);
}

fn connect(config: &MeterConfig, wire: &SharedWire) -> Result<MeterChannel, MeterFault> {
    MeterChannel::connect(config, Ok(Box::new(wire.clone())))
}

fn record(wire: &SharedWire, channel: &mut MeterChannel, seconds: f64) -> (Vec<MeterSample>, Option<MeterError>) {
    let until_s = wire.now_s() + seconds;
    let mut samples = Vec::new();
    while wire.now_s() < until_s {
        if let Err(fault) = channel.poll(wire, 0.05, &mut samples) {
            return (samples, Some(fault.error));
        }
    }
    (samples, None)
}

#[test]
fn a_hold_that_was_left_on_is_released_and_put_back() {
    for (kind, header) in [
        ("wt210", ":SAMP:HOLD"),
        ("wt210", ":CONF:MHOL"),
        ("wt310", ":HOLD"),
        ("wt310", ":NUM:HOLD"),
        ("wt330", ":MEAS:MHOL"),
        ("gpm-8213", ":HOLD"),
    ] {
        let wire = plug_in(kind);
        press(&wire, &format!("{header} ON"));
        let mut channel = connect(&wired(kind), &wire).unwrap();
        let (samples, _) = record(&wire, &mut channel, 3.0);
        assert!(samples.windows(2).any(|pair| pair[1].power_w < pair[0].power_w), "{kind} {header}");
        drop(channel);
        assert!(!wire.lock().meter.is_at_rest(), "{kind} {header}");
        press(&wire, &format!("{header} OFF"));
        assert!(wire.lock().meter.is_at_rest(), "{kind} {header}");
    }
}

#[test]
fn a_hold_during_a_run_is_a_gap_and_then_an_error() {
    for (kind, header) in [("wt210", ":SAMP:HOLD"), ("wt310", ":HOLD"), ("wt330", ":HOLD"), ("gpm-8213", ":HOLD")] {
        let wire = plug_in(kind);
        let mut channel = connect(&wired(kind), &wire).unwrap();
        record(&wire, &mut channel, 1.0);
        press(&wire, &format!("{header} ON"));
        let (held, _) = record(&wire, &mut channel, 1.5);
        // One reply may have been on its way.
        assert!(held.len() <= 1, "{kind}: {held:?}");
        press(&wire, &format!("{header} OFF"));
        let (released, _) = record(&wire, &mut channel, 1.0);
        assert!(released[0].span_s < 0.3, "{kind}: {released:?}");
        press(&wire, &format!("{header} ON"));
        let (_, error) = record(&wire, &mut channel, 5.0);
        assert!(matches!(error, Some(MeterError::Held)), "{kind}: {error:?}");
    }
}

#[test]
fn a_refused_setting_is_named_with_the_meters_error_and_the_rest_undone() {
    let wire = plug_in("wt310");
    press(&wire, ":INTEG:STAR");
    let error = connect(&wired("wt310"), &wire).err().unwrap().error.to_string();
    let expected =
        "the meter refused `:RATE 0.1`: the setting still reads 250.0E-03, and it reports 813,\"Invalid operation\"";
    assert_eq!(error, expected);
    assert!(wire.lock().meter.is_at_rest());
}

#[test]
fn a_misspelt_setup_command_is_found_in_the_error_queue() {
    let mut config = wired("scpi");
    config.scpi.as_mut().unwrap().setup.extend(["*IDN?".into(), "SYST:RME ON".into()]);
    let wire = plug_in("scpi");
    let error = connect(&config, &wire).err().unwrap().error.to_string();
    assert_eq!(error, "the meter refused `SYST:RME ON`: it reports 113,\"Undefined header\"");
    assert!(wire.lock().meter.is_at_rest());

    for error_query in ["", "NO:SUCH?"] {
        config.scpi.as_mut().unwrap().error_query = Some(error_query.into());
        assert!(connect(&config, &wire).is_ok(), "{error_query}");
    }
}

#[test]
fn a_wt333s_elements_are_chosen_as_rails_or_added_up() {
    let one_element = MeterConfig { rails: vec!["element2".into()], ..wired("wt330") };
    for (config, true_w, rail_count, identity_end) in
        [(one_element, 0.3 * WALL_W, 3, "C2WL21012V,F1.04"), (wired("wt310"), WALL_W, 0, "its 3 elements added up")]
    {
        let wire = plug_in("wt330");
        let mut channel = connect(&config, &wire).unwrap();
        assert!(channel.identity().ends_with(identity_end), "{}", channel.identity());
        let (samples, _) = record(&wire, &mut channel, 1.0);
        assert!((samples[3].power_w - true_w).abs() < 1.0, "{samples:?}");
        assert_eq!(samples[3].rails_w.iter().count(), rail_count);
    }
}
