//! What a run records beside its plateaus and samples, so that it can be debugged without the card.

use crate::median;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    pub launches: Vec<LaunchRecord>,
    pub trials: Vec<TrialRecord>,
    pub mismatches: Vec<Mismatch>,
    pub polls: Vec<NvmlPoll>,
    pub buffered: Vec<BufferedPower>,
}

impl Details {
    pub fn append(&mut self, later: Self) {
        self.launches.extend(later.launches);
        self.trials.extend(later.trials);
        self.mismatches.extend(later.mismatches);
        self.polls.extend(later.polls);
        self.buffered.extend(later.buffered);
    }

    /// Moves it from one clock to another.
    pub fn shift(&mut self, by_s: f64) {
        self.launches.iter_mut().for_each(|launch| launch.end_s += by_s);
        self.polls.iter_mut().for_each(|poll| poll.time_s += by_s);
        self.buffered.iter_mut().for_each(|sample| sample.read_s += by_s);
    }
}

/// One line of `launches.csv`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecord {
    pub benchmark: String,
    /// It only found the loop's pace.
    pub is_pilot: bool,
    pub blocks: u32,
    pub warps_per_block: u32,
    pub trips: u32,
    pub end_s: f64,
    /// From the end of the launch before, by CUDA events.
    pub duration_s: f64,
    /// For the last launch of a plateau, from its blocks' [`Stamp`]s: the SMs that they ran on, and their median clock.
    pub sms: Option<u32>,
    pub clock_mhz: Option<f64>,
    /// From the first block's start to the last one's.
    pub stagger_s: Option<f64>,
}

/// What the first thread of a block notes before and after its loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub sm: u64,
    pub cycles: [u64; 2],
    pub times_ns: [u64; 2],
}

impl Stamp {
    /// Added to a loop's `lanes`, it asks for stamps.
    pub const WANTED: u32 = 256;
    /// A block has five of the results' slots, and uses the last word of each, which no result does.
    pub const BLOCK_BYTES: usize = 5 * Self::SLOT_BYTES;
    const SLOT_BYTES: usize = 256;
    const WORD_AT: usize = 248;
    /// Over less, the steps of `%globaltimer` blur the clock.
    const SHORTEST_NS: u64 = 500_000;

    /// From the start of a loop's results.
    pub fn read_all(results: &[u8]) -> Vec<Self> {
        let word = |slot: &[u8]| slot.last_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        let stamp = |block: &[u8]| {
            let words: Vec<u64> = block.chunks(Self::SLOT_BYTES).map(word).collect();
            Self { sm: words[0], cycles: [words[1], words[3]], times_ns: [words[2], words[4]] }
        };
        results.chunks_exact(Self::BLOCK_BYTES).map(stamp).collect()
    }

    /// As a loop leaves it in its results.
    pub fn to_bytes(self) -> Vec<u8> {
        let words = [self.sm, self.cycles[0], self.times_ns[0], self.cycles[1], self.times_ns[1]];
        words.iter().flat_map(|word| [0; Self::WORD_AT].into_iter().chain(word.to_le_bytes())).collect()
    }

    fn clock_mhz(&self) -> Option<f64> {
        let time_ns = self.times_ns[1].checked_sub(self.times_ns[0]).filter(|time_ns| *time_ns >= Self::SHORTEST_NS)?;
        Some(1e3 * self.cycles[1].checked_sub(self.cycles[0])? as f64 / time_ns as f64)
    }
}

impl LaunchRecord {
    pub fn add_stamps(&mut self, stamps: &[Stamp]) {
        let starts_ns = || stamps.iter().map(|stamp| stamp.times_ns[0]);
        self.sms =
            Some(stamps.iter().map(|stamp| stamp.sm).collect::<BTreeSet<_>>().len() as u32).filter(|sms| *sms > 0);
        self.clock_mhz = median(stamps.iter().filter_map(Stamp::clock_mhz)).map(|mhz| (mhz * 10.0).round() / 10.0);
        self.stagger_s = starts_ns().max().zip(starts_ns().min()).map(|(last, first)| (last - first) as f64 / 1e9);
    }
}

/// How a loop's first launches went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TrialOutcome {
    /// Its results are the interpreter's.
    Same,
    /// It ran, and its results could not be checked.
    Ran,
    Differs,
    Hung,
    Failed,
}

/// One line of `loops.csv`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialRecord {
    pub benchmark: String,
    pub outcome: TrialOutcome,
    pub detail: String,
}

/// The first buffer in which a GPU and the interpreter disagree.
#[derive(Clone, Debug, PartialEq)]
pub struct Mismatch {
    pub kernel: String,
    pub argument: usize,
    pub gpu: Vec<u8>,
    pub interpreter: Vec<u8>,
}

/// One line of `nvml-calls.csv`: the microseconds of each call of a poll, and the readings that no fit uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NvmlPoll {
    pub time_s: f64,
    pub fields_us: Option<u32>,
    pub usage_us: Option<u32>,
    pub sm_clock_us: Option<u32>,
    pub memory_clock_us: Option<u32>,
    pub temperature_us: Option<u32>,
    pub reasons_us: Option<u32>,
    pub energy_us: Option<u32>,
    pub processes_us: Option<u32>,
    pub memory_us: Option<u32>,
    pub buffer_us: Option<u32>,
    /// `READING:CODE` for each that failed, joined by `;`.
    pub errors: String,
    pub memory_w: Option<f64>,
    pub memory_temperature_c: Option<f64>,
}

impl NvmlPoll {
    pub fn calls_us(&self) -> [(&'static str, Option<u32>); 10] {
        [
            ("fields", self.fields_us),
            ("usage", self.usage_us),
            ("sm_clock", self.sm_clock_us),
            ("memory_clock", self.memory_clock_us),
            ("temperature", self.temperature_us),
            ("reasons", self.reasons_us),
            ("energy", self.energy_us),
            ("processes", self.processes_us),
            ("memory", self.memory_us),
            ("buffer", self.buffer_us),
        ]
    }
}

/// One line of `nvml-buffer.csv`: a sample that the driver kept itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BufferedPower {
    /// When it was fetched, on the run's clock.
    pub read_s: f64,
    /// The driver's own stamp.
    pub unix_us: u64,
    pub power_w: f64,
}
