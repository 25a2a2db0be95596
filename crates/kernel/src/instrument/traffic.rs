//! A profile holds no addresses, so its traffic is that of a stand-in launch, scaled to the counts.

use crate::analyze::dynamic::listed;
use picojoule_ptx::{Access, Counts, Executions, Instruction, Traffic};
use std::collections::BTreeMap;

/// A stand-in whose requests are further than this factor from the counted ones says nothing of footprints.
const ALIKE: f64 = 1.25;

fn warps(all: &[Executions]) -> BTreeMap<*const Instruction, f64> {
    all.iter().map(|it| (std::ptr::from_ref(it.instruction), it.warps as f64)).collect()
}

/// With no more sectors or wavefronts than its bytes need.
fn coalesced<'u>(&Executions { instruction, warps, threads, .. }: &Executions<'u>) -> Option<Access<'u>> {
    let is_elsewhere =
        instruction.modifiers().any(|it| ["param", "local", "const"].iter().any(|own| it.starts_with(own)));
    let traffic = match instruction.stem() {
        _ if is_elsewhere || threads == 0 => return None,
        "ld" | "st" | "atom" | "red" if instruction.modifiers().any(|it| it.starts_with("shared")) => Traffic::Shared,
        "ld" | "ldu" => Traffic::GlobalLoad,
        "st" => Traffic::GlobalStore,
        "atom" | "red" => Traffic::GlobalAtomic,
        _ => return None,
    };
    let bytes = threads * u128::from(instruction.access_bytes()?);
    let requests = warps.min(threads);
    let cost = bytes.div_ceil(if traffic == Traffic::Shared { 128 } else { 32 }).max(requests);
    Some(Access { instruction, traffic, argument: None, requests, cost, least_cost: cost, lines: None })
}

fn requests(counts: &Counts) -> f64 {
    counts.accesses.iter().map(|access| access.requests as f64).sum()
}

fn reaches(stand_in: &Counts, site: usize) -> bool {
    let found = stand_in.executions.binary_search_by_key(&site, |each| each.site);
    found.is_ok_and(|at| stand_in.executions[at].threads > 0)
}

/// Scales each of the stand-in's accesses to the warps that were counted there. Returns notes on what that assumes.
pub fn scale<'u>(stand_in: &mut Counts<'u>, counted: &[Executions<'u>]) -> Vec<String> {
    let assumed_warps = warps(&stand_in.executions);
    let counted_warps = warps(counted);
    let assumed_requests = requests(stand_in);
    for access in &mut stand_in.accesses {
        let key = std::ptr::from_ref(access.instruction);
        let assumed = assumed_warps.get(&key).copied().unwrap_or(0.0);
        let counted = counted_warps.get(&key).copied().unwrap_or(0.0);
        for amount in [&mut access.requests, &mut access.cost, &mut access.least_cost] {
            *amount = (*amount as f64 * counted / assumed.max(1.0)).round() as u128;
        }
    }
    stand_in.accesses.retain(|access| access.requests > 0);

    let unreached = counted.iter().filter(|each| !reaches(stand_in, each.site));
    let missed: Vec<Access> = unreached.filter_map(coalesced).collect();
    let lines: Vec<&Instruction> = missed.iter().map(|access| access.instruction).collect();
    stand_in.accesses.extend(missed);
    stand_in.accesses.sort_by_key(|access| access.instruction.position.line);

    let is_alike = (1.0 / ALIKE..=ALIKE).contains(&(requests(stand_in) / assumed_requests));
    if !lines.is_empty() || !is_alike {
        for footprint in &mut stand_in.footprints {
            footprint.requested_bytes = None;
            footprint.touched_bytes = None;
        }
    }
    let mut notes =
        vec!["Sectors, wavefronts and footprints are estimates, from a launch with the counted means.".into()];
    notes.extend(listed(&lines, "that launch does not come here, so the access is taken to be coalesced."));
    notes
}
