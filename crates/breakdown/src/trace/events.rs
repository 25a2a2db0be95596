//! A profiler's events as they come, and the launches that they make once all are in.

use super::{Launch, Name, Trace};
use crate::TraceError;
use picojoule_types::Warnings;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

const LONGEST_S: f64 = 14.0 * 86_400.0;
/// What follows these in a name only numbers one entry of many.
const COUNTERS: [&[u8]; 3] = [b", seq = ", b", op_id = ", b", sizes = "];
const STEP: &[u8] = b"ProfilerStep";

/// Ties a launch to the call that made it: a process, and a number within it.
pub type Correlation = (u64, u64);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Thread {
    pub process: u64,
    pub id: u64,
}

/// Something that the GPU did.
pub struct Work {
    pub times_us: [f64; 2],
    pub kernel: Name,
    pub device: u32,
    pub correlation: Correlation,
}

/// A call of CUDA's.
pub struct Call {
    pub thread: Thread,
    pub time_us: f64,
    pub correlation: Correlation,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SpanKind {
    Operator,
    Range,
}

#[derive(Clone, Copy)]
struct Span {
    times_us: [f64; 2],
    name: Name,
    kind: SpanKind,
}

/// One thread's spans, walked through in order of time.
#[derive(Default)]
struct Stack {
    /// The next to begin is the last.
    waiting: Vec<Span>,
    /// The outermost first.
    open: Vec<Span>,
}

impl Stack {
    fn open_at(&mut self, time_us: f64) -> &[Span] {
        while let Some(span) = self.waiting.pop_if(|span| span.times_us[0] <= time_us) {
            self.open.push(span);
        }
        self.open.retain(|span| span.times_us[1] > time_us);
        &self.open
    }
}

#[derive(Default)]
pub struct Events {
    pub work: Vec<Work>,
    pub calls: Vec<Call>,
    /// The date at which the file's times are zero.
    pub zero_unix_s: Option<f64>,
    pub gpus: BTreeMap<u32, String>,
    pub warnings: Warnings,
    names: FxHashMap<Vec<u8>, Name>,
    stacks: FxHashMap<Thread, Stack>,
    watched_us: Option<f64>,
}

/// Where a call was made.
#[derive(Clone, Copy, Default)]
struct Context {
    operator: Option<Name>,
    ranges: u32,
}

/// Gives each launch its part of the time in which several run.
fn share_overlaps(launches: &mut [Launch]) {
    // Times that are not negative are in the same order as their bits.
    let mut running: BinaryHeap<Reverse<(u64, usize)>> = BinaryHeap::new();
    let mut now_s = 0.0;
    // What a launch that had always been running would have got.
    let mut earned_s = 0.0;
    for next in 0..=launches.len() {
        let start_s = launches.get(next).map_or(f64::INFINITY, |launch| launch.start_s);
        while let Some(&Reverse((_, at))) = running.peek().filter(|it| launches[it.0.1].end_s <= start_s) {
            earned_s += (launches[at].end_s - now_s) / running.len() as f64;
            now_s = launches[at].end_s;
            launches[at].own_s += earned_s;
            running.pop();
        }
        let Some(launch) = launches.get_mut(next) else { return };
        if !running.is_empty() {
            earned_s += (start_s - now_s) / running.len() as f64;
        }
        now_s = start_s;
        launch.own_s = -earned_s;
        running.push(Reverse((launch.end_s.to_bits(), next)));
    }
}

impl Events {
    pub fn name(&mut self, text: &[u8]) -> Name {
        if let Some(&name) = self.names.get(text) {
            return name;
        }
        let name = self.names.len() as Name;
        self.names.insert(text.to_vec(), name);
        name
    }

    pub fn watch_until(&mut self, time_us: f64) {
        self.watched_us = Some(self.watched_us.map_or(time_us, |known_us| known_us.max(time_us)));
    }

    pub fn add_span(&mut self, kind: SpanKind, text: &[u8], thread: Thread, times_us: [f64; 2]) {
        let is_counter = |at: &usize| text[*at] == b',' && COUNTERS.iter().any(|it| text[*at..].starts_with(it));
        let text = &text[..(0..text.len()).find(is_counter).unwrap_or(text.len())];
        let (kind, text) = if text.starts_with(STEP) { (SpanKind::Range, STEP) } else { (kind, text) };
        let name = self.name(text);
        self.stacks.entry(thread).or_default().waiting.push(Span { times_us, name, kind });
    }

    fn choose(&self, wanted: Option<u32>) -> Result<u32, TraceError> {
        let devices = Vec::from_iter(self.work.iter().map(|work| work.device).collect::<BTreeSet<_>>());
        match (&devices[..], wanted) {
            ([], _) => Err(TraceError::NoKernels),
            // A process that sees one card calls it 0, whatever the machine does.
            ([only], _) => Ok(*only),
            (_, Some(wanted)) if devices.contains(&wanted) => Ok(wanted),
            _ => Err(TraceError::WhichGpu(devices)),
        }
    }

    fn entries(&self) -> Vec<u64> {
        let mut entries = vec![0; self.names.len()];
        for span in self.stacks.values().flat_map(|stack| &stack.waiting) {
            entries[span.name as usize] += 1;
        }
        entries
    }

    /// Each call's, and the sets of ranges that those name.
    fn contexts(&mut self) -> (FxHashMap<Correlation, Context>, Vec<Vec<Name>>) {
        for stack in self.stacks.values_mut() {
            let later_first = |a: &Span, b: &Span| b.times_us[0].total_cmp(&a.times_us[0]);
            stack.waiting.sort_by(|a, b| later_first(a, b).then(a.times_us[1].total_cmp(&b.times_us[1])));
        }
        self.calls.sort_by(|a, b| a.time_us.total_cmp(&b.time_us));
        let mut contexts = FxHashMap::default();
        let mut sets = vec![Vec::new()];
        let mut places = FxHashMap::from_iter([(Vec::new(), 0)]);
        for call in std::mem::take(&mut self.calls).into_iter().filter(|call| call.correlation.1 != 0) {
            let open = self.stacks.entry(call.thread).or_default().open_at(call.time_us);
            let operator = open.iter().rfind(|span| span.kind == SpanKind::Operator).map(|span| span.name);
            // The backward pass launches from a thread of its own, while the main thread waits in its ranges.
            let mut ranges = Vec::new();
            for thread in [call.thread, Thread { id: call.thread.process, ..call.thread }] {
                let open = self.stacks.entry(thread).or_default().open_at(call.time_us);
                ranges.extend(open.iter().filter(|span| span.kind == SpanKind::Range).map(|span| span.name));
            }
            ranges.sort_unstable();
            ranges.dedup();
            let ranges = *places.entry(ranges).or_insert_with_key(|ranges| {
                sets.push(ranges.clone());
                sets.len() as u32 - 1
            });
            contexts.insert(call.correlation, Context { operator, ranges });
        }
        (contexts, sets)
    }

    /// `device` chooses among several GPUs.
    pub fn finish(mut self, device: Option<u32>) -> Result<Trace, TraceError> {
        // The profiler gives a time of zero to a launch whose record it has lost.
        let is_dated = self.work.iter().any(|work| work.times_us[0] > LONGEST_S * 1e6);
        self.work.retain(|work| work.times_us[1] >= work.times_us[0] && !(is_dated && work.times_us[0] == 0.0));
        let device = self.choose(device)?;
        self.work.retain(|work| work.device == device);
        self.work.sort_by(|a, b| a.times_us[0].total_cmp(&b.times_us[0]));
        let start_us = self.work.first().ok_or(TraceError::NoKernels)?.times_us[0];
        let seconds = |time_us: f64| (time_us - start_us) * 1e-6;
        let time_s = self.work.iter().map(|work| seconds(work.times_us[1])).fold(0.0, f64::max);
        if time_s > LONGEST_S {
            return Err(TraceError::Unreadable("its launches span more than 14 days".into()));
        }

        let entries = self.entries();
        let (contexts, range_sets) = self.contexts();
        let launch = |work: &Work| {
            let Context { operator, ranges } = contexts.get(&work.correlation).copied().unwrap_or_default();
            let [start_s, end_s] = work.times_us.map(seconds);
            Launch { start_s, end_s, own_s: 0.0, kernel: work.kernel, operator, ranges }
        };
        let mut launches: Vec<Launch> = self.work.iter().map(launch).collect();
        share_overlaps(&mut launches);
        let mut names = vec![String::new(); self.names.len()];
        for (text, name) in &self.names {
            names[*name as usize] = String::from_utf8_lossy(text).into();
        }
        Ok(Trace {
            device,
            names,
            launches,
            range_sets,
            entries,
            time_s,
            watched_s: self.watched_us.map_or(time_s, seconds).max(time_s),
            start_unix_s: self.zero_unix_s.map(|zero_s| zero_s + start_us * 1e-6),
            start_us,
            gpu: self.gpus.remove(&device),
            warnings: self.warnings,
            events_at: None,
        })
    }
}
