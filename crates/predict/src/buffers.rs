//! How much of each buffer a launch can touch, by its counts.

use crate::l1::SECTOR_BYTES;
use crate::sample::Sample;
use picojoule_ptx::{Access, Counts, Footprint, Traffic};
use std::collections::BTreeSet;

/// The bytes of sectors that an access brings for each byte that it uses.
fn spread(access: &Access) -> f64 {
    // A request that fills no whole sector may hold as little as one lane's bytes.
    let least_bytes = match access.instruction.access_bytes() {
        Some(bytes) if access.least_cost <= access.requests => SECTOR_BYTES.min(bytes as f64),
        _ => SECTOR_BYTES,
    };
    access.cost as f64 / access.least_cost.max(1) as f64 * SECTOR_BYTES / least_bytes
}

/// In whole sectors, if the counts say.
fn touched_bytes(counts: &Counts, footprint: &Footprint) -> Option<f64> {
    let is_own = |access: &&Access| access.traffic != Traffic::Shared && access.argument == footprint.argument;
    let widest_spread = counts.accesses.iter().filter(is_own).map(spread).fold(1.0, f64::max);
    let spanned_bytes = footprint.spanned_bytes? as f64;
    // A sample shows how far the addresses reach, but not how many differ.
    if counts.sampled != [None; 2] {
        return Some(spanned_bytes);
    }
    Some(spanned_bytes.min(footprint.touched_bytes? as f64 * widest_spread))
}

/// The buffer of a region, and those that other blocks reach by the same instructions and the sample does not.
pub fn buffers<'c>(
    sample: &Sample,
    counts: &'c Counts,
    region: usize,
    sampled: &BTreeSet<Option<usize>>,
) -> Vec<&'c Footprint> {
    let name = |at: usize| &sample.trace.regions[at].name;
    let Some(own) = counts.footprints.iter().find(|each| each.name == *name(region)) else { return Vec::new() };
    let is_sampled = |other: &Footprint| sampled.iter().flatten().any(|&at| other.name == *name(at));
    let others = counts.footprints.iter().filter(|other| !is_sampled(other) && !other.sites.is_disjoint(&own.sites));
    [own].into_iter().chain(others).collect()
}

/// The most that the launch can touch of a buffer, in whole sectors.
pub fn most_bytes(counts: &Counts, buffer: &Footprint, is_scattered: bool) -> f64 {
    if buffer.overrun_line.is_some() && counts.is_exact() {
        return f64::MAX;
    }
    // A count follows only a sample of hashed addresses.
    let touched = touched_bytes(counts, buffer).filter(|_| !is_scattered);
    touched.unwrap_or(f64::MAX).min(buffer.size_bytes as f64).max(SECTOR_BYTES)
}
