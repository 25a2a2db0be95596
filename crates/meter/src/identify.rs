//! Finds out which meter is on a port, without changing any of them.
//!
//! One meter's question is another's order to rewrite its calibration. So the questions come in a fixed order, and
//! each is asked only when those before it have ruled out every meter that it could harm.

use crate::handshake::{ASK_NAME, ASK_POWERSENSOR_VERSION, MOST_STALE_REPLIES, exchange, wrong_device};
use crate::link::{STREAM_BYTES, listen};
use crate::ports::{path_of, port_at};
use crate::transport::{Transport, is_on_network, open_instrument};
use crate::{FIRST_BAUD, Link, MeterError, models};
use picojoule_types::MeterKind;
use std::path::Path;

/// The PMD2, the BENCHLAB and the PowerSensor3 all have ST's stock ids. No meter that speaks text has them.
const BINARY_METERS_USB_ID: (u16, u16) = (0x0483, 0x5740);

/// A meter that has answered.
#[derive(Clone, Debug, PartialEq)]
pub struct Identified {
    /// Its `kind` in a rig file. A meter that answers `*IDN?` and has no driver of its own is `scpi`.
    pub kind: MeterKind,
    /// Its `baud` in a rig file. `None` if its kind's usual rate will do.
    pub baud: Option<u32>,
    /// Model, firmware and serial number, as far as it gives them.
    pub identity: String,
}

/// Judges what was heard, and may ask more once that has shown its own meter.
type Recognise = fn(&mut dyn Link, heard: &[u8]) -> Recognised;
/// `None` if it is some other meter.
pub type Recognised = Result<Option<Identified>, MeterError>;

/// The step of [`identify`] at which a meter can be known.
#[derive(Clone, Copy, Debug)]
pub enum Probe {
    /// By a stream that another program left running. It must send nothing.
    Stream(Recognise),
    /// By its reply to [`ASK_NAME`] or to [`ASK_POWERSENSOR_VERSION`].
    Reply(u8, Recognise),
    /// By a question of its own, which is put only to a port that has answered neither of those.
    Question(fn(&mut dyn Link) -> Recognised),
}

impl Identified {
    pub(crate) fn new(kind: &str, identity: String) -> Self {
        Self { kind: kind.into(), baud: None, identity }
    }
}

/// The meter on a port, or an empty list if nothing answers. That takes some seconds to find.
///
/// It sends no byte that writes a setting, a calibration or firmware on any supported meter.
pub fn identify(port: &str) -> Result<Vec<Identified>, MeterError> {
    let info = port_at(Path::new(&path_of(port)?));
    let usb_id = info.and_then(|info| info.vendor_id.zip(info.product_id));
    let mut found = identify_link(open_instrument(port)?.as_mut(), usb_id)?;
    for meter in found.iter_mut().filter(|_| is_on_network(port)) {
        meter.baud = None;
    }
    Ok(found)
}

/// [`identify`] on a link that has just been opened. `usb_id` is its vendor and product, if they are known.
pub fn identify_link(link: &mut dyn Link, usb_id: Option<(u16, u16)>) -> Result<Vec<Identified>, MeterError> {
    if link.carries_messages() {
        return Ok(by_question(link)?.into_iter().collect());
    }
    let heard = listen(link)?;
    if heard.len() == STREAM_BYTES {
        return Ok(vec![by_stream(link, &heard)?]);
    }
    for question in [ASK_NAME, ASK_POWERSENSOR_VERSION] {
        if let Some(found) = by_reply(link, question)? {
            return Ok(vec![found]);
        }
    }
    // Even if one of these has hung, it gets no text.
    if usb_id == Some(BINARY_METERS_USB_ID) {
        return Ok(Vec::new());
    }
    Ok(by_question(link)?.into_iter().collect())
}

fn probes() -> impl Iterator<Item = Probe> {
    models().flat_map(|model| model.probes).copied()
}

fn by_stream(link: &mut dyn Link, heard: &[u8]) -> Result<Identified, MeterError> {
    for probe in probes() {
        if let Probe::Stream(recognise) = probe
            && let Some(found) = recognise(link, heard)?
        {
            return Ok(found);
        }
    }
    Err(wrong_device(heard))
}

/// `None` only when the question has gone unanswered twice running, as a meter that is starting up may miss one.
fn by_reply(link: &mut dyn Link, question: u8) -> Recognised {
    let mut was_silent = false;
    let mut last_reply = Vec::new();
    for _ in 0..MOST_STALE_REPLIES + 2 {
        let reply = exchange(link, &[question])?;
        if reply.is_empty() && was_silent {
            return Ok(None);
        }
        was_silent = reply.is_empty();
        if was_silent {
            continue;
        }
        for probe in probes() {
            if let Probe::Reply(asked, recognise) = probe
                && asked == question
                && let Some(found) = recognise(link, &reply)?
            {
                return Ok(Some(found));
            }
        }
        last_reply = reply;
    }
    Err(wrong_device(&last_reply))
}

fn by_question(link: &mut dyn Link) -> Recognised {
    let takes_only_scpi = link.carries_messages();
    let possible = models().filter(|model| !takes_only_scpi || model.transport == Transport::Instrument);
    for probe in possible.flat_map(|model| model.probes) {
        let Probe::Question(ask) = probe else { continue };
        link.set_baud(FIRST_BAUD)?;
        if let Some(found) = ask(link)? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
