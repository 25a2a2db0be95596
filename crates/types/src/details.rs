//! What a run records beside its plateaus and samples, so that it can be debugged without the card.

use picojoule_stats::median;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Records of a stretch of a run, each list in time order. No fit needs them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// Every launch's shape and time.
    pub launches: Vec<LaunchRecord>,
    /// How each loop's first launches went.
    pub trials: Vec<TrialRecord>,
    /// The buffers of the loops whose results were not the interpreter's.
    pub mismatches: Vec<Mismatch>,
    /// How long NVML's calls took.
    pub polls: Vec<NvmlPoll>,
    /// The power samples that the driver kept itself.
    pub buffered: Vec<BufferedPower>,
}

impl Details {
    /// Adds the records of the stretch that follows.
    pub fn append(&mut self, later: Self) {
        self.launches.extend(later.launches);
        self.trials.extend(later.trials);
        self.mismatches.extend(later.mismatches);
        self.polls.extend(later.polls);
        self.buffered.extend(later.buffered);
    }

    /// Moves it from one clock to another.
    pub fn shift(&mut self, by_s: f64) {
        for launch in &mut self.launches {
            launch.end_s += by_s;
        }
        for poll in &mut self.polls {
            poll.time_s += by_s;
        }
        for sample in &mut self.buffered {
            sample.read_s += by_s;
        }
    }
}

/// One line of `launches.csv`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecord {
    /// The id of the loop that ran.
    pub benchmark: String,
    /// It only found the loop's pace.
    pub is_pilot: bool,
    /// In its grid.
    pub blocks: u32,
    /// With `blocks`, this sets the rate.
    pub warps_per_block: u32,
    /// Of each thread through the loop.
    pub trips: u32,
    /// On the run's clock.
    pub end_s: f64,
    /// From the end of the launch before, by CUDA events.
    pub duration_s: f64,
    /// For the last launch of a plateau: how many SMs its blocks ran on, by their [`Stamp`]s.
    pub sms: Option<u32>,
    /// The median of those blocks' own clocks.
    pub clock_mhz: Option<f64>,
    /// From the first block's start to the last one's.
    pub stagger_s: Option<f64>,
}

/// What the first thread of a block notes before and after its loop. The counters wrap, after 2 s at the soonest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    /// The `%smid` that it ran on.
    pub sm: u32,
    /// The low word of the SM's cycle counter, before and after.
    pub cycles: [u32; 2],
    /// The low word of `%globaltimer`, before and after.
    pub times_ns: [u32; 2],
}

impl Stamp {
    /// Added to a loop's `lanes`, it asks for stamps.
    pub const WANTED: u32 = 256;
    /// A block has five of the results' slots, and in each the word before the last, which no result uses.
    pub const BLOCK_BYTES: usize = 5 * Self::SLOT_BYTES;
    const SLOT_BYTES: usize = 256;
    const WORD_AT: usize = 248;
    /// Over less, the steps of `%globaltimer` blur the clock.
    const SHORTEST_NS: u32 = 500_000;

    /// From the start of a loop's results.
    pub fn read_all(results: &[u8]) -> Vec<Self> {
        results.chunks_exact(Self::BLOCK_BYTES).map(Self::read).collect()
    }

    fn read(block: &[u8]) -> Self {
        let word = |slot: &[u8]| slot[Self::WORD_AT..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
        let words: Vec<u32> = block.chunks(Self::SLOT_BYTES).map(word).collect();
        Self { sm: words[0], cycles: [words[1], words[3]], times_ns: [words[2], words[4]] }
    }

    /// As a loop leaves it in its results.
    pub fn to_bytes(self) -> Vec<u8> {
        let words = [self.sm, self.cycles[0], self.times_ns[0], self.cycles[1], self.times_ns[1]];
        words.iter().flat_map(|word| [0; Self::WORD_AT].into_iter().chain(word.to_le_bytes()).chain([0; 4])).collect()
    }

    fn clock_mhz(&self) -> Option<f64> {
        let time_ns = self.times_ns[1].wrapping_sub(self.times_ns[0]);
        let cycles = self.cycles[1].wrapping_sub(self.cycles[0]);
        if time_ns < Self::SHORTEST_NS {
            return None;
        }
        Some(1e3 * f64::from(cycles) / f64::from(time_ns))
    }
}

impl LaunchRecord {
    /// Fills in the SMs, the clock and the stagger from what the launch's blocks noted.
    pub fn add_stamps(&mut self, stamps: &[Stamp]) {
        let sms: BTreeSet<u32> = stamps.iter().map(|stamp| stamp.sm).collect();
        self.sms = if sms.is_empty() { None } else { Some(sms.len() as u32) };
        let clock_mhz = median(stamps.iter().filter_map(Stamp::clock_mhz));
        self.clock_mhz = clock_mhz.map(|mhz| (mhz * 10.0).round() / 10.0);
        let starts_ns = stamps.iter().map(|stamp| stamp.times_ns[0].wrapping_sub(stamps[0].times_ns[0]).cast_signed());
        let span_ns = starts_ns.clone().min().zip(starts_ns.max());
        self.stagger_s = span_ns.map(|(first_ns, last_ns)| (f64::from(last_ns) - f64::from(first_ns)) / 1e9);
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
    /// Its results are not the interpreter's.
    Differs,
    /// It did not end by its deadline.
    Hung,
    /// It did not load, or it faulted.
    Failed,
}

/// One line of `loops.csv`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialRecord {
    /// The id of the loop that was tried.
    pub benchmark: String,
    /// How that went.
    pub outcome: TrialOutcome,
    /// What differed or failed, in words.
    pub detail: String,
}

/// The first buffer in which a GPU and the interpreter disagree.
#[derive(Clone, Debug, PartialEq)]
pub struct Mismatch {
    /// The name of the loop's `.entry`.
    pub kernel: String,
    /// The buffer's place among the arguments, from 0.
    pub argument: usize,
    /// Its bytes as the GPU left them.
    pub gpu: Vec<u8>,
    /// Its bytes as the interpreter left them.
    pub interpreter: Vec<u8>,
}

/// One line of `nvml-calls.csv`: the microseconds of each call of a poll, and the readings that no fit uses. A call
/// that this poll did not make is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NvmlPoll {
    /// On the run's clock.
    pub time_s: f64,
    /// For the instant and the averaged power.
    pub fields_us: Option<u32>,
    /// For `nvmlDeviceGetPowerUsage`.
    pub usage_us: Option<u32>,
    /// For the SMs' clock.
    pub sm_clock_us: Option<u32>,
    /// For the memory's clock.
    pub memory_clock_us: Option<u32>,
    /// For the die's temperature.
    pub temperature_us: Option<u32>,
    /// For the throttle reasons.
    pub reasons_us: Option<u32>,
    /// For the energy counter.
    pub energy_us: Option<u32>,
    /// For the list of processes.
    pub processes_us: Option<u32>,
    /// For the memory's power and temperature.
    pub memory_us: Option<u32>,
    /// For the driver's own samples.
    pub buffer_us: Option<u32>,
    /// `READING:CODE` for each that failed, joined by `;`.
    pub errors: String,
    /// The memory's own power, on cards that report it.
    pub memory_w: Option<f64>,
    /// The memory's own temperature, on cards that report it.
    pub memory_temperature_c: Option<f64>,
}

impl NvmlPoll {
    /// Each call's name and time.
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
    /// The whole board's.
    pub power_w: f64,
}
