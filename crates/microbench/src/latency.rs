//! A row's opcode in one dependent chain, whose pace on a lone warp is its latency.

use crate::Recipe;
use crate::generate::{Kernel, Rows, is_renaming};
use picojoule_types::Role;

/// A multiple of every usual bank's size, from which the steps count down.
const FULL_TURN: u32 = 720_720;

/// The registers turn backwards, so each step's `%x1` is the `%x0` that the step before has just written.
pub fn chained(row: &Kernel, rows: &Rows) -> Option<Kernel> {
    if row.recipe.latency.is_empty() {
        return None;
    }
    let step = row.recipe.latency.clone();
    let id = format!("{}@latency", row.recipe.id);
    let tail = row.recipe.latency_tail.clone();
    let recipe = Recipe { id, step, tail, role: Role::Latency, stamps: false, ..row.recipe.clone() };
    let mut kernel = Kernel::rotated(&recipe, &row.benchmark.family, rows, |step| FULL_TURN - step % FULL_TURN).ok()?;
    kernel.benchmark.derived_from = Some(row.benchmark.id.clone());
    if is_one_chain(&kernel) { Some(kernel) } else { None }
}

/// Each instruction that costs time must read what the one before wrote, or the latencies would overlap.
fn is_one_chain(kernel: &Kernel) -> bool {
    let mut latest: Vec<&str> = Vec::new();
    for each in &kernel.trip {
        let waits = each.read().iter().any(|name| latest.contains(name));
        if is_renaming(each) {
            if waits {
                latest.extend(each.written());
            }
        } else if waits || latest.is_empty() {
            latest = each.written();
        } else {
            return false;
        }
    }
    true
}
