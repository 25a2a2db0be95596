//! The JSON that PyTorch's `export_chrome_trace` writes.

use super::events::{Call, Events, SpanKind, Thread, Work};
use super::json_stream::{JsonStream, first_value};
use crate::TraceError;
use serde::de::{IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;
use std::io::Read;

/// A later time is a date, and an earlier one counts from `baseTimeNanoseconds`.
const EARLIEST_DATE_US: f64 = 1e15;

/// A string as its bytes, since the profiler writes names that are no UTF-8.
#[derive(Default)]
struct Text<'a>(Cow<'a, [u8]>);

struct TextVisitor;

impl<'a> Visitor<'a> for TextVisitor {
    type Value = Text<'a>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'a [u8]) -> Result<Text<'a>, E> {
        Ok(Text(bytes.into()))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text<'a>, E> {
        Ok(Text(bytes.to_vec().into()))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_bytes(TextVisitor)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    correlation: Value,
    device: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow)]
    ph: Text<'a>,
    #[serde(borrow)]
    cat: Text<'a>,
    #[serde(borrow)]
    name: Text<'a>,
    pid: Value,
    tid: Value,
    ts: Value,
    dur: Value,
    args: Option<Arguments>,
}

/// Older releases write numbers as strings.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn id(value: &Value) -> u64 {
    let of_text = |text: &str| text.parse().unwrap_or_else(|_| rustc_hash::FxBuildHasher.hash_one(text));
    value.as_u64().or(value.as_f64().map(|it| it as u64)).or(value.as_str().map(of_text)).unwrap_or(0)
}

fn take(event: Event, events: &mut Events) {
    let (b"X", Some(start_us), Some(duration_us)) = (&*event.ph.0, number(&event.ts), number(&event.dur)) else {
        return;
    };
    let times_us = [start_us, start_us + duration_us];
    let thread = Thread { process: id(&event.pid), id: id(&event.tid) };
    let arguments = event.args.unwrap_or_default();
    let correlation = (0, id(&arguments.correlation));
    events.watch_until(times_us[1]);
    match &*event.cat.0 {
        b"kernel" | b"gpu_memcpy" | b"gpu_memset" | b"Kernel" | b"Memcpy" | b"Memset" => {
            let device = number(&arguments.device).map_or(thread.process as u32, |it| it as u32);
            let kernel = events.name(&event.name.0);
            events.work.push(Work { times_us, kernel, device, correlation });
        }
        b"cuda_runtime" | b"cuda_driver" | b"Runtime" => {
            events.calls.push(Call { thread, time_us: start_us, correlation })
        }
        b"user_annotation" => events.add_span(SpanKind::Range, &event.name.0, thread, times_us),
        b"cpu_op" | b"Operator" => events.add_span(SpanKind::Operator, &event.name.0, thread, times_us),
        _ => {}
    }
}

/// Returns the byte at which the list's first event may stand.
fn read_list(stream: &mut JsonStream<impl Read>, events: &mut Events) -> Result<u64, TraceError> {
    if !stream.passes(b'[')? {
        return Err(TraceError::Unreadable("its `traceEvents` is no list".into()));
    }
    let offset = stream.offset();
    while !stream.passes(b']')? {
        stream.value(|bytes| first_value(bytes).map(|(event, length)| (take(event, events), length)))?;
    }
    Ok(offset)
}

/// Also returns the byte at which the events begin.
pub fn read(source: impl Read) -> Result<(Events, u64), TraceError> {
    let mut stream = JsonStream::new(source);
    let mut events = Events::default();
    let mut offset = None;
    let is_bare_list = !stream.passes(b'{')?;
    if is_bare_list {
        offset = Some(read_list(&mut stream, &mut events)?);
    }
    while !is_bare_list && !stream.passes(b'}')? {
        match stream.value(|bytes| first_value::<String>(bytes))?.as_str() {
            "traceEvents" => offset = Some(read_list(&mut stream, &mut events)?),
            "baseTimeNanoseconds" => {
                events.zero_unix_s = number(&stream.value(|bytes| first_value::<Value>(bytes))?).map(|ns| ns * 1e-9);
            }
            "deviceProperties" => {
                for card in stream.value(|bytes| first_value::<Value>(bytes))?.as_array().into_iter().flatten() {
                    events.gpus.extend(card["name"].as_str().map(|name| (id(&card["id"]) as u32, name.into())));
                }
            }
            _ => drop(stream.value(|bytes| first_value::<IgnoredAny>(bytes))?),
        }
    }
    if events.work.first().is_some_and(|work| work.times_us[0] > EARLIEST_DATE_US) {
        events.zero_unix_s = Some(0.0);
    }
    Ok((events, offset.ok_or_else(|| TraceError::Unreadable("it has no `traceEvents`".into()))?))
}
