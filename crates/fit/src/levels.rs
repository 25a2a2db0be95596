//! Whether bandwidth bears out each level of memory, and what a byte costs there.

use crate::observe::{Observation, Observations};
use picojoule_types::{Benchmark, Device, Estimate, LevelCost, MemoryLevel, Row, Run, WARP_SIZE};
use std::collections::BTreeMap;

const SECTOR_BYTES: u32 = 32;
/// No architecture's path from L2 to an SM is wider.
const L2_BYTES_PER_CYCLE: f64 = 64.0;
/// Timing and NVML's clock allow this much over a limit.
const SLACK: f64 = 1.05;
/// A level must be this much faster than the next one was measured to be.
const CLEARLY_FASTER: f64 = 1.15;

#[derive(Clone, Copy, Debug, Default)]
struct Bandwidth {
    bytes_per_s: f64,
    /// For one SM.
    bytes_per_cycle: f64,
}

impl Bandwidth {
    fn of(visit: &Observation) -> Option<Self> {
        let benchmark = visit.benchmark;
        let moves_sectors = benchmark.is_scattered && benchmark.level? >= MemoryLevel::L2;
        let lane_bytes = benchmark.bytes_per_op?.max(if moves_sectors { SECTOR_BYTES } else { 0 });
        let trip_bytes = f64::from(lane_bytes) * f64::from(benchmark.lanes()) * f64::from(benchmark.ops_per_iteration);
        let bytes_per_s = trip_bytes * visit.trips_per_s / f64::from(WARP_SIZE);
        Some(Self { bytes_per_s, bytes_per_cycle: visit.trip_cycles().map_or(0.0, |cycles| trip_bytes / cycles) })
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

pub struct Levels<'a> {
    run: &'a Run,
    /// By benchmark.
    objections: BTreeMap<&'a str, String>,
    best: BTreeMap<MemoryLevel, Bandwidth>,
}

impl<'a> Levels<'a> {
    pub fn new(run: &'a Run, observations: &Observations<'a>) -> Self {
        let visits = || {
            observations.all().filter_map(|each| Some((each.benchmark, each.benchmark.level?, Bandwidth::of(each)?)))
        };
        let objection = |(benchmark, level, bandwidth): (&'a Benchmark, _, Bandwidth)| {
            Some((benchmark.id.as_str(), bandwidth.objection(level, &run.info.gpu)?))
        };
        let mut levels = Self { run, objections: visits().filter_map(objection).collect(), best: BTreeMap::new() };
        for (_, level, bandwidth) in
            visits().filter(|(benchmark, ..)| !levels.objections.contains_key(benchmark.id.as_str()))
        {
            levels.best.entry(level).and_modify(|best| *best = best.max(bandwidth)).or_insert(bandwidth);
        }
        levels
    }

    /// Why a benchmark's accesses were not served where they were meant to be.
    pub fn objection(&self, id: &str) -> Option<&str> {
        self.objections.get(id).map(String::as_str)
    }

    /// A window has no faster level, as `objection` sees to, and no slower one if its best row outran that.
    pub fn is_confirmed(&self, level: MemoryLevel) -> Option<bool> {
        let (own, peak) = (self.best.get(&level).copied().unwrap_or_default(), self.run.info.gpu.dram_bytes_per_s);
        let rate = |level| self.best.get(&level).map(|best| best.bytes_per_s);
        let outruns = |slower| rate(slower).is_some_and(|theirs| own.bytes_per_s > CLEARLY_FASTER * theirs);
        match level {
            MemoryLevel::Shared | MemoryLevel::Constant => None,
            MemoryLevel::Local | MemoryLevel::L1 => {
                Some(own.bytes_per_cycle > SLACK * L2_BYTES_PER_CYCLE || outruns(MemoryLevel::L2))
            }
            MemoryLevel::L2 => {
                Some(peak.is_some_and(|peak| own.bytes_per_s > SLACK * peak) || outruns(MemoryLevel::Dram))
            }
            MemoryLevel::Dram => {
                Some(peak.is_some() || rate(MemoryLevel::L2).is_some_and(|l2| l2 > CLEARLY_FASTER * own.bytes_per_s))
            }
        }
    }

    pub fn costs(&self, rows: &[Row]) -> Vec<LevelCost> {
        let widest = |level, stem: &str| {
            let is_plain = |each: &&Benchmark| {
                each.level == Some(level) && each.opcode.starts_with(stem) && !each.is_scattered && each.axis.is_none()
            };
            let measured = self.run.benchmarks.iter().filter(is_plain).filter(|each| each.is_measured());
            let with_energy = measured.filter_map(|each| {
                Some((each, each.bytes_per_op?, rows.iter().find(|row| row.id == each.id)?.energy()?))
            });
            with_energy.rev().max_by_key(|(_, bytes, _)| *bytes)
        };
        let per_byte = |(_, bytes, energy): (_, u32, Estimate)| energy.divided_by(bytes.into());
        let cost = |(&level, best): (&MemoryLevel, &Bandwidth)| {
            let (load, store) = (widest(level, "ld."), widest(level, "st."));
            Some(LevelCost {
                level,
                load_pj_per_byte: load.map(per_byte),
                store_pj_per_byte: store.map(per_byte),
                rows: load.iter().chain(&store).map(|(benchmark, ..)| benchmark.id.clone()).collect(),
                window_bytes: load.or(store)?.0.window_bytes,
                bytes_per_s: best.bytes_per_s,
                confirmed: self.is_confirmed(level),
            })
        };
        self.best.iter().filter_map(cost).collect()
    }
}
