//! Bench meters that speak SCPI: Yokogawa, GW Instek, Rohde & Schwarz, and any that a rig file describes.

mod codec;
mod dialect;
mod emulator;
mod session;
mod settings;

use crate::handshake::{quote, rule_out_binary_meters, wrong_device};
use crate::identify::{Identified, Probe, Recognised};
use crate::link::drain;
use crate::model::{Connected, Points, Rails, ScpiTable};
use crate::polled::Poller;
use crate::rails::choose_rails;
use crate::transport::Transport;
use crate::{FIRST_BAUD, Link, MeterError, MeterModel, interval_s};
use codec::Scpi;
use dialect::{Dialect, ELEMENTS};
use picojoule_types::MeterConfig;
use session::Session;

pub(super) const MODELS: &[MeterModel] = &[
    MeterModel {
        name: "wt210",
        connect: |link, config| connect(link, config, dialect::wt210()),
        emulate: |wiring, config| emulator::power_up(&emulator::WT210, wiring, config),
        ..NAMED_METER
    },
    MeterModel {
        name: "wt310",
        connect: |link, config| connect(link, config, dialect::wt300()),
        emulate: |wiring, config| emulator::power_up(&emulator::WT310, wiring, config),
        ..NAMED_METER
    },
    MeterModel {
        name: "wt330",
        rails: Rails::Fixed(&ELEMENTS),
        connect: |link, config| connect(link, config, dialect::wt330()),
        emulate: |wiring, config| emulator::power_up(&emulator::WT333, wiring, config),
        emulated_rails: &ELEMENTS,
        ..NAMED_METER
    },
    MeterModel {
        name: "gpm-8213",
        reading_interval_s: 0.25,
        connect: |link, config| connect(link, config, dialect::gpm_8213()),
        emulate: |wiring, config| emulator::power_up(&emulator::GPM_8213, wiring, config),
        ..NAMED_METER
    },
    MeterModel {
        name: "hmc8015",
        connect: |link, config| connect(link, config, dialect::hmc8015()),
        emulate: |wiring, config| emulator::power_up(&emulator::HMC8015, wiring, config),
        ..NAMED_METER
    },
    ANY_SCPI_METER,
];

const ANY_SCPI_METER: MeterModel = MeterModel {
    name: "scpi",
    transport: Transport::Instrument,
    rails: Rails::None,
    points: Points::Any,
    bauds: &[1200, 2400, 4800, USUAL_BAUD, 19_200, 38_400, 57_600, FIRST_BAUD],
    reading_interval_s: 1.0,
    scpi_table: Some(ScpiTable { check: dialect::check, emulated: emulator::unnamed_dialogue }),
    // One question finds any meter in this file.
    probes: &[Probe::Question(recognise)],
    connect: |link, config| connect(link, config, dialect::from_rig_file(config)?),
    emulate: |wiring, config| emulator::power_up(&emulator::UNNAMED, wiring, config),
    emulated_rails: &[],
};
const NAMED_METER: MeterModel = MeterModel { reading_interval_s: 0.1, scpi_table: None, probes: &[], ..ANY_SCPI_METER };

const USUAL_BAUD: u32 = 9600;
/// Likeliest first. Each costs a second on a silent port, so the slowest rates are left to a rig file.
const SEARCHED_BAUDS: [u32; 5] = [USUAL_BAUD, FIRST_BAUD, 57_600, 38_400, 19_200];
const IDENTITY_ATTEMPTS: usize = 3;

fn recognise(link: &mut dyn Link) -> Recognised {
    if link.carries_messages() {
        return ask_identity(link, None);
    }
    for baud in SEARCHED_BAUDS {
        link.set_baud(baud)?;
        // Ends the line that the earlier questions have spoilt.
        link.write(b"\r\n")?;
        drain(link)?;
        if let Some(found) = ask_identity(link, Some(baud))? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn ask_identity(link: &mut dyn Link, baud: Option<u32>) -> Recognised {
    let Some(identity) = Session::new(link, "\r\n").ask("*IDN?")? else { return Ok(None) };
    // Maker, model, serial number and firmware. Some makers add a field or two.
    if !(4..=6).contains(&identity.split(',').count()) {
        return Ok(None);
    }
    // A `wt310` is any of its family, so the narrower kind comes first.
    let named = [
        ("wt210", dialect::wt210()),
        ("wt330", dialect::wt330()),
        ("wt310", dialect::wt300()),
        ("gpm-8213", dialect::gpm_8213()),
        ("hmc8015", dialect::hmc8015()),
    ];
    let known = named.iter().find(|(_, dialect)| dialect.is_spoken_by(&identity));
    let kind = known.map_or(ANY_SCPI_METER.name, |(kind, _)| kind);
    Ok(Some(Identified { kind: kind.into(), baud, identity }))
}

fn connect(link: &mut dyn Link, config: &MeterConfig, mut dialect: Dialect) -> Connected {
    rule_out_binary_meters(link)?;
    link.set_baud(config.baud.unwrap_or(USUAL_BAUD))?;
    let mut session = Session::new(link, &dialect.terminator);
    let mut identity = confirm_identity(&mut session, &dialect)?;
    dialect.fit_to_model(&identity);
    let chosen = choose_elements(config, &dialect)?;
    if config.rails.is_empty() && chosen.len() > 1 {
        identity += &format!(", its {} elements added up", chosen.len());
    }
    let applied = settings::apply(&mut session, &dialect)?;
    if !applied.unconfirmed.is_empty() {
        identity += &format!(", which does not confirm {}", applied.unconfirmed.join(" or "));
    }
    let hold_query = find_hold_query(&mut session, &dialect)?;
    session.clear()?;
    let interval_s = interval_s(config);
    let codec =
        Scpi::new(dialect, hold_query, applied.undo, interval_s).with_elements(chosen, !config.rails.is_empty());
    Ok(Box::new(Poller::new(codec, identity, interval_s)))
}

fn confirm_identity(session: &mut Session, dialect: &Dialect) -> Result<String, MeterError> {
    let mut failure = MeterError::Silent;
    for _ in 0..IDENTITY_ATTEMPTS {
        // The first may be spoilt by half a line or an unread reply that the meter still holds.
        session.send("*CLS")?;
        session.clear()?;
        match session.ask("*IDN?")? {
            Some(answer) if dialect.is_spoken_by(&answer) => return Ok(answer),
            Some(answer) => failure = wrong_device(answer.as_bytes()),
            None if session.unfinished().is_empty() => {}
            // As when the baud rate is wrong.
            None => failure = MeterError::Undecodable(quote(session.unfinished())),
        }
    }
    Err(failure)
}

/// The indices in [`ELEMENTS`] to add up. A kind without rails gives the sum of all that the meter has.
fn choose_elements(config: &MeterConfig, dialect: &Dialect) -> Result<Vec<usize>, MeterError> {
    if config.rails.is_empty() {
        return Ok(dialect.elements.to_vec());
    }
    let names: Vec<&str> = dialect.elements.iter().map(|&element| ELEMENTS[element]).collect();
    Ok(choose_rails(config, &names)?.into_iter().map(|index| dialect.elements[index]).collect())
}

/// A question that the meter answers in one breath with a reading, to say whether its display is held.
fn find_hold_query(session: &mut Session, dialect: &Dialect) -> Result<Option<String>, MeterError> {
    for header in dialect.hold_headers {
        let answer = session.ask(&format!("{};{header}?", dialect.query))?.unwrap_or_default();
        if codec::split_hold_state(&answer).is_some() {
            return Ok(Some(format!("{header}?")));
        }
    }
    Ok(None)
}
