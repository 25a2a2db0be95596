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
    let (bytes, requests) = (threads * u128::from(instruction.access_bytes()?), warps.min(threads));
    let cost = bytes.div_ceil(if traffic == Traffic::Shared { 128 } else { 32 }).max(requests);
    Some(Access { instruction, traffic, argument: None, requests, cost, least_cost: cost })
}

/// Returns notes on what that assumes.
pub fn scale<'u>(stand_in: &mut Counts<'u>, counted: &[Executions<'u>]) -> Vec<String> {
    let (assumed_warps, counted_warps) = (warps(&stand_in.executions), warps(counted));
    let requests = |counts: &Counts| counts.accesses.iter().map(|it| it.requests as f64).sum::<f64>();
    let assumed_requests = requests(stand_in);
    for access in &mut stand_in.accesses {
        let [assumed, counted] = [&assumed_warps, &counted_warps]
            .map(|all| all.get(&std::ptr::from_ref(access.instruction)).copied().unwrap_or(0.0));
        for amount in [&mut access.requests, &mut access.cost, &mut access.least_cost] {
            *amount = (*amount as f64 * counted / assumed.max(1.0)).round() as u128;
        }
    }
    stand_in.accesses.retain(|it| it.requests > 0);
    let is_missed = |it: &&Executions| {
        let own = stand_in.executions.binary_search_by_key(&it.site, |own| own.site);
        own.map_or(true, |at| stand_in.executions[at].threads == 0)
    };
    let missed: Vec<Access> = counted.iter().filter(is_missed).filter_map(coalesced).collect();
    let lines: Vec<&Instruction> = missed.iter().map(|it| it.instruction).collect();
    stand_in.accesses.extend(missed);
    stand_in.accesses.sort_by_key(|it| it.instruction.position.line);
    if !lines.is_empty() || !(1.0 / ALIKE..=ALIKE).contains(&(requests(stand_in) / assumed_requests)) {
        stand_in.footprints.iter_mut().for_each(|it| (it.requested_bytes, it.touched_bytes) = (None, None));
    }
    let estimates = "Sectors, wavefronts and footprints are estimates, from a launch with the counted means.";
    let missed = listed(&lines, "that launch does not come here, so the access is taken to be coalesced.");
    std::iter::once(estimates.into()).chain(missed).collect()
}
