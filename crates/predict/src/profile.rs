//! The constants of a GPU that its speed follows from.

use crate::PredictError;
use include_dir::{Dir, include_dir};
use picojoule_ptx::SmLimits;
use picojoule_types::{Arch, Device, Format, MemoryLevel, Status, Table};
use serde::Deserialize;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/devices");
const HIGHEST_LIMIT_W: f64 = 1e4;
/// On these, ptxas spreads FP16 over two pipes, and a row's loop keeps to one.
const TWO_FP16_PIPES: [u32; 3] = [80, 87, 90];

/// A model of GPU, as a device profile's TOML describes it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeviceProfile {
    /// See [`Format::Device`].
    pub format_version: u32,
    /// The card's, such as `RTX 3090`.
    pub name: String,
    /// It decides an SM's limits on warps, registers and shared memory.
    pub arch: Arch,
    /// The multiprocessors that are enabled.
    pub sm_count: u32,
    /// The SMs' clock under steady load.
    pub clock_mhz: f64,
    /// A launch that would draw more is slowed.
    pub power_limit_w: f64,
    /// Of each SM, with its shared memory.
    pub l1_kib: f64,
    /// Of the whole chip.
    pub l2_mib: f64,
    /// For all SMs together.
    pub l2_bytes_per_cycle: f64,
    /// The peak, by the memory's clock and the width of its bus.
    pub dram_gb_per_s: f64,
    /// Of that peak, by a plain stream.
    pub dram_reached_share: f64,
    /// From the start of one block to that of the next, on the whole GPU.
    #[serde(default = "one")]
    pub block_start_cycles: f64,
    /// `None` for a card that runs at `clock_mhz` from its first launch.
    pub cold_start: Option<ColdStart>,
    /// The chip's voltage at each clock, if that is published.
    pub voltage: Option<Voltages>,
    /// The width of each pipe.
    pub lanes: Lanes,
    /// How long results take.
    pub latency_cycles: Latencies,
    /// How slowly the memory takes what is no stream of reads.
    #[serde(default)]
    pub slowdowns: crate::Slowdowns,
    /// Where these figures come from, in words.
    #[serde(skip)]
    pub source: String,
    /// The card's `cold_start`, where the launch is taken to come after it.
    #[serde(skip)]
    pub passed_cold_start: Option<ColdStart>,
    /// The card's own clock under load, whatever `clock_mhz` has been set to.
    #[serde(skip)]
    pub top_clock_mhz: f64,
}

/// A line through these points, which is flat below the first.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Voltages {
    /// Rising.
    pub clock_mhz: Vec<f64>,
    /// One for each.
    pub volts: Vec<f64>,
}

/// Some cards reach their clock only after a while of unbroken work, which a tuner's few launches never are.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColdStart {
    /// The SMs' clock until then.
    pub clock_mhz: f64,
    /// How long that while is.
    pub boosts_after_s: f64,
}

/// Threads' instructions that an SM takes in a cycle; for tensor cores, multiply-adds.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lanes {
    /// For `fma.rn.f32`.
    pub fp32: f64,
    /// For `fma.rn.f64`.
    pub fp64: f64,
    /// For `fma.rn.f16x2`.
    pub fp16: f64,
    /// For `mad.lo.s32`, and for logic and comparisons.
    pub integer: f64,
    /// For `ex2` and the other special functions.
    pub special: f64,
    /// For 32-bit accesses to shared memory and L1.
    pub load_store: f64,
    /// Of halves, added up as halves.
    pub tensor_fp16: f64,
    /// Of halves, added up as floats.
    pub tensor_fp16_into_fp32: f64,
}

/// The cycles until an instruction that needs a result can issue.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Latencies {
    /// After FP32 or integer arithmetic.
    pub alu: f64,
    /// After FP64 arithmetic.
    pub fp64: f64,
    /// After a load from shared memory.
    pub shared: f64,
    /// After a load that L1 serves.
    pub l1: f64,
    /// After one that L2 serves.
    pub l2: f64,
    /// After one that goes to DRAM.
    pub dram: f64,
    /// What that waits on top, on average, while DRAM is fully busy.
    #[serde(default)]
    pub dram_queue: f64,
}

fn one() -> f64 {
    1.0
}

fn stated_version(text: &str) -> Option<u64> {
    let all: toml::Table = text.parse().ok()?;
    Some(all.get("format_version")?.as_integer()?.unsigned_abs())
}

fn check_range(key: &str, values: &[f64], low: f64, high: f64) -> Result<(), String> {
    if !values.iter().all(|value| (low..=high).contains(value)) {
        return Err(format!("{key} must lie between {low} and {high}"));
    }
    Ok(())
}

/// Chips for data centres have a minor version of 0, and are more like each other than like their siblings.
fn is_large(arch: Arch) -> bool {
    arch.number.is_multiple_of(10) && arch.number < 120
}

/// An RTX 3090's DRAM does, where Turing and the chips with HBM fetch two.
pub(crate) fn fetches_single_sectors(arch: Arch) -> bool {
    arch.number >= 86 && !is_large(arch)
}

impl DeviceProfile {
    /// Those of the built-in profiles.
    pub fn names() -> Vec<&'static str> {
        BUILT_IN.files().filter_map(|file| file.path().file_stem()?.to_str()).collect()
    }

    /// The TOML of a built-in profile, for a user to copy and change. The name's case does not matter.
    pub fn built_in_text(name: &str) -> Result<&'static str, PredictError> {
        let file = BUILT_IN.get_file(format!("{}.toml", name.to_lowercase()));
        file.and_then(|file| file.contents_utf8()).ok_or_else(|| PredictError::NoSuchDevice(name.into()))
    }

    /// The built-in profile of this name.
    ///
    /// ```
    /// let profile = picojoule_predict::DeviceProfile::built_in("rtx-3090")?;
    /// assert_eq!(profile.sm_count, 82);
    /// # Ok::<(), picojoule_predict::PredictError>(())
    /// ```
    pub fn built_in(name: &str) -> Result<Self, PredictError> {
        Self::parse(Self::built_in_text(name)?, name)
    }

    /// As far as a profile says what the driver would.
    pub fn device(&self) -> Device {
        Device {
            name: self.name.clone(),
            uuid: String::new(),
            arch: self.arch,
            sm_count: self.sm_count,
            max_threads_per_block: 1024,
            l2_bytes: (self.l2_mib * f64::from(1 << 20)) as u64,
            memory_bytes: 0,
            dram_bytes_per_s: Some(self.dram_gb_per_s * 1e9),
            cuda_version: String::new(),
        }
    }

    /// Reads and checks a profile's TOML. `name` is what messages call it.
    pub fn parse(text: &str, name: &str) -> Result<Self, PredictError> {
        let fault = |problem: String| PredictError::BadProfile { name: name.into(), problem };
        Format::Device.check(stated_version(text).unwrap_or(0)).map_err(|newer| fault(newer.to_string()))?;
        let profile: Self = toml::from_str(text).map_err(|error| fault(error.to_string().trim_end().into()))?;
        profile.check().map_err(fault)?;
        Ok(Self { source: format!("the profile {name}"), top_clock_mhz: profile.clock_mhz, ..profile })
    }

    /// The ranges are wide, and catch a figure in the wrong unit.
    fn check(&self) -> Result<(), String> {
        let Self { lanes, latency_cycles: cycles, .. } = self;
        let boosts_after_s = self.cold_start.map_or(0.0, |start| start.boosts_after_s);
        let plain_lanes = [lanes.fp32, lanes.fp64, lanes.fp16, lanes.integer, lanes.special, lanes.load_store];
        let latencies = [cycles.alu, cycles.fp64, cycles.shared, cycles.l1, cycles.l2, cycles.dram];
        check_range("sm_count", &[self.sm_count.into()], 1.0, 1e4)?;
        check_range("clock_mhz", &[self.clock_mhz], 50.0, 1e4)?;
        check_range("cold_start.clock_mhz", &[self.first_clock_mhz()], 50.0, self.clock_mhz)?;
        check_range("cold_start.boosts_after_s", &[boosts_after_s], 0.0, 60.0)?;
        check_range("power_limit_w", &[self.power_limit_w], 1.0, HIGHEST_LIMIT_W)?;
        check_range("l1_kib", &[self.l1_kib], 16.0, 1e4)?;
        check_range("l2_mib", &[self.l2_mib], 0.1, 1e3)?;
        check_range("l2_bytes_per_cycle", &[self.l2_bytes_per_cycle], 8.0, 1e6)?;
        check_range("dram_gb_per_s", &[self.dram_gb_per_s], 10.0, 1e5)?;
        check_range("dram_reached_share", &[self.dram_reached_share], 0.01, 1.0)?;
        check_range("each of lanes", &plain_lanes, 0.1, 1e3)?;
        check_range("each of the tensor lanes", &[lanes.tensor_fp16, lanes.tensor_fp16_into_fp32], 1.0, 1e5)?;
        check_range("each of latency_cycles", &latencies, 1.0, 1e4)?;
        check_range("latency_cycles.dram_queue", &[cycles.dram_queue], 0.0, 1e4)?;
        check_range("block_start_cycles", &[self.block_start_cycles], 0.01, 1e3)?;
        check_range("each of slowdowns", &self.slowdowns.all(), 1.0, 100.0)?;
        if let Some(Voltages { clock_mhz, volts }) = &self.voltage {
            check_range("voltage.clock_mhz", clock_mhz, 50.0, 1e4)?;
            check_range("voltage.volts", volts, 0.3, 2.0)?;
            if clock_mhz.len() < 2 || clock_mhz.len() != volts.len() || !clock_mhz.is_sorted_by(|a, b| a < b) {
                return Err("voltage needs two rising clocks or more, and volts for each".into());
            }
        }
        if SmLimits::of(self.arch.number).is_none() {
            return Err(format!("the SM of {} is not known", self.arch));
        }
        Ok(())
    }

    /// The least is the most alike.
    fn distance_from(&self, device: &Device) -> (bool, u32, u32) {
        let is_other_kind = is_large(self.arch) != is_large(device.arch);
        (is_other_kind, self.arch.number.abs_diff(device.arch.number), self.sm_count.abs_diff(device.sm_count))
    }

    /// What the driver says of a card under steady load, and for the rest the built-in profile that is most like it.
    pub fn like(device: &Device) -> Result<Self, PredictError> {
        let all = Self::names().into_iter().map(Self::built_in).collect::<Result<Vec<_>, _>>()?;
        let like = all.into_iter().min_by_key(|other| other.distance_from(device));
        let like = like.ok_or(PredictError::TableLacksDevice)?;
        Ok(Self {
            name: device.name.clone(),
            arch: SmLimits::of(device.arch.number).map_or(like.arch, |_| device.arch),
            sm_count: device.sm_count,
            l2_mib: device.l2_bytes as f64 / f64::from(1 << 20),
            l2_bytes_per_cycle: like.l2_bytes_per_cycle * f64::from(device.sm_count) / f64::from(like.sm_count),
            dram_gb_per_s: device.dram_bytes_per_s.map_or(like.dram_gb_per_s, |peak| peak / 1e9),
            cold_start: None,
            voltage: like.voltage.clone().filter(|_| like.arch.number == device.arch.number),
            ..like
        })
    }

    /// The card that a table was measured on, with the rates and latencies that its sweep found.
    pub fn of_table(table: &Table) -> Result<Self, PredictError> {
        if let Some(imported) = &table.imported {
            let own = Self::parse(&imported.profile, "that the table holds")?;
            let own = own.clone().at_clock(table.clock_mhz.unwrap_or(own.clock_mhz));
            let profile = Self {
                // The table has none if its measurements passed the profile's.
                power_limit_w: table.power_limit_w.unwrap_or(HIGHEST_LIMIT_W),
                cold_start: None,
                ..own
            };
            profile.check().map_err(PredictError::TableIsAbsurd)?;
            return Ok(profile);
        }
        let like = Self::like(table.device.as_ref().ok_or(PredictError::TableLacksDevice)?)?;
        let like = like.clone().at_clock(table.clock_mhz.unwrap_or(like.clock_mhz));
        let is_locked = table.locked_clock_mhz.is_some();
        let mut profile = Self {
            source: format!("the table, and {} for what it lacks", like.source),
            top_clock_mhz: if is_locked { like.top_clock_mhz.max(like.clock_mhz) } else { like.clock_mhz },
            power_limit_w: table.power_limit_w.unwrap_or(like.power_limit_w),
            ..like
        };
        profile.take_measurements(table);
        profile.check().map_err(PredictError::TableIsAbsurd)?;
        Ok(profile)
    }

    fn take_measurements(&mut self, table: &Table) {
        let row = |id: &str| table.row(id).filter(|row| row.status == Status::Ok);
        // Only loops in which the opcode has its pipe to itself. The power limit keeps that of FP64's `fma` from filling it.
        // FP32's falls short of the peak too, but so do matrix products on an H100, and by as much.
        let fp16_pipes = if TWO_FP16_PIPES.contains(&self.arch.number) { 2.0 } else { 1.0 };
        for (lanes, pipes, ids) in [
            (&mut self.lanes.fp32, 1.0, &["fma.rn.f32"][..]),
            (&mut self.lanes.fp64, 1.0, &["fma.rn.f64", "add.f64", "mul.f64"]),
            (&mut self.lanes.fp16, fp16_pipes, &["fma.rn.f16x2"]),
            (&mut self.lanes.integer, 1.0, &["mad.lo.s32"]),
            (&mut self.lanes.special, 1.0, &["ex2.approx.ftz.f32"]),
            (&mut self.lanes.load_store, 1.0, &["ld.shared.b32"]),
        ] {
            let cycles = ids.iter().filter_map(|id| row(id)?.throughput_cycles).reduce(f64::min);
            *lanes = cycles.map_or(*lanes, |cycles| pipes * 32.0 / cycles);
        }
        for (lanes, id) in [
            (&mut self.lanes.tensor_fp16, "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16"),
            (&mut self.lanes.tensor_fp16_into_fp32, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"),
        ] {
            *lanes = row(id).and_then(|row| Some(2048.0 / row.throughput_cycles?)).unwrap_or(*lanes);
        }
        let cycles = &mut self.latency_cycles;
        for (cycles, id) in [
            (&mut cycles.alu, "fma.rn.f32"),
            (&mut cycles.fp64, "fma.rn.f64"),
            (&mut cycles.shared, "ld.shared.b32"),
            (&mut cycles.l1, "ld.global.b32-l1"),
            (&mut cycles.l2, "ld.global.cg.b32-l2"),
            (&mut cycles.dram, "ld.global.b32-dram"),
        ] {
            *cycles = row(id).and_then(|row| row.latency_cycles).filter(|&cycles| cycles >= 1.0).unwrap_or(*cycles);
        }
        let dram = table.levels.iter().find(|level| level.level == MemoryLevel::Dram);
        for level in table.levels.iter().filter(|level| level.confirmed == Some(true)) {
            match level.level {
                // DRAM's bytes pass through L2, so rows that were no faster have not met its limit.
                MemoryLevel::L2 if dram.is_none_or(|dram| level.bytes_per_s > dram.bytes_per_s) => {
                    // Nor have rows that were held to few warps.
                    let least = if self.arch.merges_reads_of_l2() { self.l2_bytes_per_cycle } else { 0.0 };
                    self.l2_bytes_per_cycle = (level.bytes_per_s / self.cycles_per_s()).max(least);
                }
                MemoryLevel::Dram => {
                    self.dram_gb_per_s = self.dram_gb_per_s.max(level.bytes_per_s / 1e9);
                    self.dram_reached_share = (level.bytes_per_s / 1e9 / self.dram_gb_per_s).min(1.0);
                }
                _ => {}
            }
        }
    }

    /// The same card at another clock. What DRAM adds to a latency takes as many nanoseconds as before.
    pub fn at_clock(mut self, clock_mhz: f64) -> Self {
        let Latencies { l2, dram, dram_queue, .. } = &mut self.latency_cycles;
        *dram_queue = (*dram_queue * clock_mhz / self.clock_mhz).min(1e4);
        *dram = (*l2 + (*dram - *l2) * clock_mhz / self.clock_mhz).clamp(1.0, 1e4);
        Self { clock_mhz, cold_start: None, ..self }
    }

    /// The share of L2 that data can fill without losing any. Large chips from Ampere on keep copies in both its halves.
    pub(crate) fn safe_l2_share(&self) -> f64 {
        if is_large(self.arch) && self.arch.number >= 80 { 0.5 } else { 0.85 }
    }

    /// The clock that a launch begins at.
    pub fn first_clock_mhz(&self) -> f64 {
        self.cold_start.map_or(self.clock_mhz, |start| start.clock_mhz)
    }

    /// At the clock that a launch begins at.
    pub fn cycles_per_s(&self) -> f64 {
        self.first_clock_mhz() * 1e6
    }

    /// What a plain stream reaches in one of those cycles.
    pub fn dram_bytes_per_cycle(&self) -> f64 {
        self.dram_gb_per_s * 1e9 * self.dram_reached_share / self.cycles_per_s()
    }

    /// Whether a table's card is this model, by what the driver says of it.
    pub fn describes(&self, table: &Table) -> bool {
        let Some(device) = &table.device else { return table.gpu.contains(&self.name) };
        let is_as_fast = |peak: f64| (peak / 1e9 / self.dram_gb_per_s - 1.0).abs() < 0.1;
        device.arch.number == self.arch.number
            && device.sm_count == self.sm_count
            && device.dram_bytes_per_s.is_none_or(is_as_fast)
    }
}
