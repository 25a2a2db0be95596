//! Whether bandwidth bears out each level of memory, and what a byte costs there.

use crate::observe::{Observation, Observations};
use picojoule_types::{Benchmark, Device, Estimate, Frame, LevelCost, MemoryLevel, Plateau, Role, Row, Run, WARP_SIZE};
use std::collections::BTreeMap;

const SECTOR_BYTES: u32 = 32;
/// No L2 gives this much to all of a card's SMs at once. To a few, Hopper's gives nearly what L1 does.
const L2_BYTES_PER_CYCLE: f64 = 64.0;
/// Timing and NVML's clock allow this much over a limit.
const SLACK: f64 = 1.05;
/// A level must be this much faster than the next one was measured to be.
const CLEARLY_FASTER: f64 = 1.15;
/// Or a byte must cost under this share of one from DRAM. On published cards, L2's costs a third.
const CLEARLY_CHEAPER: f64 = 0.5;
/// Copies from L2 that are this much faster than its loads did not all reach it. An H100's are 2.7 times as fast.
const MERGED_FASTER: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default)]
struct Bandwidth {
    bytes_per_s: f64,
    /// For each of the card's SMs, busy or not.
    bytes_per_cycle: f64,
}

/// What a plateau of `benchmark` moves at its level, with the unused parts of its sectors. `None` for no access.
pub fn moved_bytes_per_s(benchmark: &Benchmark, plateau: &Plateau) -> Option<f64> {
    let moves_sectors = benchmark.is_scattered && benchmark.level? >= MemoryLevel::L2;
    let asked_bytes = benchmark.bytes_per_op?;
    let lane_bytes = if moves_sectors { asked_bytes.max(SECTOR_BYTES) } else { asked_bytes };
    let trip_bytes = f64::from(lane_bytes) * f64::from(benchmark.lanes()) * f64::from(benchmark.ops_per_iteration);
    Some(trip_bytes * plateau.thread_trips_per_s() / f64::from(WARP_SIZE))
}

impl Bandwidth {
    fn of(visit: &Observation, device: &Device) -> Option<Self> {
        let bytes_per_s = moved_bytes_per_s(visit.benchmark, visit.plateau)?;
        let cycles_per_s = visit.clock.mhz.map(|mhz| mhz * 1e6 * f64::from(device.sm_count)).filter(|all| *all > 0.0);
        Some(Self { bytes_per_s, bytes_per_cycle: cycles_per_s.map_or(0.0, |cycles| bytes_per_s / cycles) })
    }

    fn max(self, other: Self) -> Self {
        Self {
            bytes_per_s: self.bytes_per_s.max(other.bytes_per_s),
            bytes_per_cycle: self.bytes_per_cycle.max(other.bytes_per_cycle),
        }
    }

    /// Why `level` cannot have delivered this.
    fn objection(self, level: MemoryLevel, device: &Device) -> Option<String> {
        match (level, device.dram_bytes_per_s) {
            (MemoryLevel::Dram, Some(peak)) if self.bytes_per_s > SLACK * peak => Some(format!(
                "it moved {:.0} GB/s and DRAM can give {:.0}, so a cache served it",
                self.bytes_per_s / 1e9,
                peak / 1e9
            )),
            (MemoryLevel::L2 | MemoryLevel::Dram, _) if self.bytes_per_cycle > SLACK * L2_BYTES_PER_CYCLE => {
                Some(format!("it moved {:.0} bytes per cycle and SM, which only L1 can", self.bytes_per_cycle))
            }
            _ => None,
        }
    }
}

fn is_local_store(benchmark: &Benchmark) -> bool {
    benchmark.level == Some(MemoryLevel::Local) && benchmark.is_store()
}

/// The copies from L2 that outran its loads. They fetch the same few lines again and again, which a card may merge.
fn merged_copies<'a>(observations: &Observations<'a>, device: &Device) -> Vec<(&'a str, String)> {
    let of_l2 = |frame: Frame| {
        let own = observations.all().filter(move |it| it.benchmark.frame == frame);
        own.filter(|it| it.benchmark.level == Some(MemoryLevel::L2))
            .filter_map(|it| Some((it.benchmark.id.as_str(), Bandwidth::of(it, device)?.bytes_per_s)))
    };
    let Some(loads) = of_l2(Frame::Global).map(|(_, bytes_per_s)| bytes_per_s).reduce(f64::max) else {
        return Vec::new();
    };
    let objection = |bytes_per_s: f64| {
        format!(
            "it moved {:.0} GB/s and loads from L2 reach {:.0}, so its copies of one line were merged",
            bytes_per_s / 1e9,
            loads / 1e9
        )
    };
    of_l2(Frame::Copy).filter(|(_, own)| *own > MERGED_FASTER * loads).map(|(id, own)| (id, objection(own))).collect()
}

pub struct Levels<'a> {
    run: &'a Run,
    /// By benchmark.
    objections: BTreeMap<&'a str, String>,
    best: BTreeMap<MemoryLevel, Bandwidth>,
    best_local_store: Bandwidth,
    /// The least that a byte added to the power, in visits near the level's best rate.
    least_j_per_byte: BTreeMap<MemoryLevel, f64>,
}

/// A row that a level's cost is taken from.
#[derive(Clone, Copy)]
struct Access<'a> {
    benchmark: &'a Benchmark,
    bytes: u32,
    pj_per_byte: Estimate,
}

impl<'a> Access<'a> {
    /// `None` unless it is coalesced, in full warps, and has an energy.
    fn of(benchmark: &'a Benchmark, rows: &[Row]) -> Option<Self> {
        if benchmark.is_scattered || benchmark.axis.is_some() || !benchmark.is_measured() {
            return None;
        }
        let bytes = benchmark.bytes_per_op?;
        let energy = rows.iter().find(|row| row.id == benchmark.id)?.energy()?;
        Some(Self { benchmark, bytes, pj_per_byte: energy.divided_by(bytes.into()) })
    }
}

impl<'a> Levels<'a> {
    pub fn new(run: &'a Run, observations: &Observations<'a>) -> Self {
        let mut objections = BTreeMap::new();
        let mut measured = Vec::new();
        let mut best_local_store = Bandwidth::default();
        for visit in observations.all() {
            let Some(level) = visit.benchmark.level else { continue };
            let Some(bandwidth) = Bandwidth::of(visit, &run.info.gpu) else { continue };
            let id = visit.benchmark.id.as_str();
            if let Some(objection) = bandwidth.objection(level, &run.info.gpu) {
                objections.insert(id, objection);
            }
            if is_local_store(visit.benchmark) {
                best_local_store = best_local_store.max(bandwidth);
            }
            measured.push((id, level, bandwidth, visit.power_w));
        }
        objections.extend(merged_copies(observations, &run.info.gpu));
        let mut best: BTreeMap<MemoryLevel, Bandwidth> = BTreeMap::new();
        for &(id, level, bandwidth, _) in &measured {
            if !objections.contains_key(id) {
                best.entry(level).and_modify(|best| *best = best.max(bandwidth)).or_insert(bandwidth);
            }
        }
        let floors = observations.all().filter(|visit| visit.benchmark.role == Role::Floor);
        let floor_w = floors.map(|visit| visit.power_w).reduce(f64::min);
        let mut least_j_per_byte: BTreeMap<MemoryLevel, f64> = BTreeMap::new();
        for (id, level, Bandwidth { bytes_per_s, .. }, power_w) in measured {
            let is_fast = !objections.contains_key(id) && 2.0 * bytes_per_s > best[&level].bytes_per_s;
            if let Some(floor_w) = floor_w.filter(|_| is_fast) {
                let least = least_j_per_byte.entry(level).or_insert(f64::INFINITY);
                *least = least.min((power_w - floor_w) / bytes_per_s);
            }
        }
        Self { run, objections, best, best_local_store, least_j_per_byte }
    }

    /// The level that a row is booked to. Stores to the stack go through to L2, unless they outran it.
    pub fn serving(&self, benchmark: &Benchmark) -> Option<MemoryLevel> {
        let bytes_per_cycle = self.best_local_store.bytes_per_cycle;
        let could_be_l2 = bytes_per_cycle > 0.0 && bytes_per_cycle <= SLACK * L2_BYTES_PER_CYCLE;
        if is_local_store(benchmark) && could_be_l2 { Some(MemoryLevel::L2) } else { benchmark.level }
    }

    /// Why a benchmark's accesses were not served where they were meant to be.
    pub fn objection(&self, id: &str) -> Option<&str> {
        self.objections.get(id).map(String::as_str)
    }

    /// A window has no faster level, as `objection` sees to, and no slower one if its best row outran that.
    pub fn is_confirmed(&self, level: MemoryLevel) -> Option<bool> {
        let own = self.best.get(&level).copied().unwrap_or_default();
        let dram_peak = self.run.info.gpu.dram_bytes_per_s;
        let measured = |level| self.best.get(&level).map(|best| best.bytes_per_s);
        let outruns = |slower| measured(slower).is_some_and(|theirs| own.bytes_per_s > CLEARLY_FASTER * theirs);
        match level {
            MemoryLevel::Shared | MemoryLevel::Constant => None,
            MemoryLevel::Local | MemoryLevel::L1 => {
                Some(own.bytes_per_cycle > SLACK * L2_BYTES_PER_CYCLE || outruns(MemoryLevel::L2))
            }
            MemoryLevel::L2 => {
                let is_beyond_dram = dram_peak.is_some_and(|peak| own.bytes_per_s > SLACK * peak);
                // An H200's DRAM is as fast as its rows of L2, and only the power tells them apart.
                let costs = self.least_j_per_byte.get(&level).zip(self.least_j_per_byte.get(&MemoryLevel::Dram));
                let is_cheaper = costs.is_some_and(|(l2, dram)| *l2 < CLEARLY_CHEAPER * dram);
                Some(is_beyond_dram || outruns(MemoryLevel::Dram) || is_cheaper)
            }
            MemoryLevel::Dram => {
                let is_below_l2 = measured(MemoryLevel::L2).is_some_and(|l2| l2 > CLEARLY_FASTER * own.bytes_per_s);
                Some(dram_peak.is_some() || is_below_l2)
            }
        }
    }

    pub fn costs(&self, rows: &[Row]) -> Vec<LevelCost> {
        self.best.iter().filter_map(|(&level, &best)| self.cost(level, best, rows)).collect()
    }

    fn cost(&self, level: MemoryLevel, best: Bandwidth, rows: &[Row]) -> Option<LevelCost> {
        let load = self.widest(level, "ld.", rows);
        let store = self.widest(level, "st.", rows);
        Some(LevelCost {
            level,
            load_pj_per_byte: load.map(|access| access.pj_per_byte),
            store_pj_per_byte: store.map(|access| access.pj_per_byte),
            rows: load.iter().chain(&store).map(|access| access.benchmark.id.clone()).collect(),
            window_bytes: load.or(store)?.benchmark.window_bytes,
            bytes_per_s: best.bytes_per_s,
            confirmed: self.is_confirmed(level),
        })
    }

    /// Among equals, the first.
    fn widest(&self, level: MemoryLevel, stem: &str, rows: &[Row]) -> Option<Access<'a>> {
        let own = self.run.benchmarks.iter().filter(|each| each.level == Some(level) && each.opcode.starts_with(stem));
        let is_merged =
            |each: &Benchmark| each.most_unmerged_warps(&self.run.info.gpu).is_some() && !each.needs.keeps_own_tiles;
        own.filter(|each| !is_merged(each))
            .filter_map(|each| Access::of(each, rows))
            .rev()
            .max_by_key(|access| access.bytes)
    }
}
