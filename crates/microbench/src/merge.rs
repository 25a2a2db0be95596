//! Finds the rows that share their machine code, so that it is measured once.

use picojoule_types::{Benchmark, Role, Verdict, WARP_SIZE};
use std::collections::{BTreeMap, HashMap};

/// Of the rows with one machine code, level and pattern of access, only the one with the fewest companions is measured.
pub fn merge_rows(benchmarks: &mut [Benchmark]) {
    let mut order: Vec<&Benchmark> = benchmarks.iter().filter(|each| each.role.has_row()).collect();
    order.sort_by_key(|each| (each.role == Role::Row, instructions_per_hundred_instances(each), each.opcode.len()));
    let mut firsts = BTreeMap::new();
    let mut merged = HashMap::new();
    for each in order {
        let Verdict::Passed { machine_code, sass, .. } = &each.verdict else { continue };
        // `machine_code` leaves out moves, which are how ptxas pads a small product to a larger one.
        let instructions = sass.values().sum::<f64>().round() as u32;
        let partial_lanes = each.companion_lanes().round() as u32 % WARP_SIZE;
        let pattern = (each.level, each.needs.lane_stride, each.bytes_per_op, partial_lanes);
        let first = *firsts.entry((machine_code, instructions, pattern)).or_insert(&each.id);
        if *first != each.id {
            merged.insert(each.id.clone(), first.clone());
        }
    }
    for each in benchmarks {
        each.alias_of = merged.get(&each.id).cloned();
        for companion in &mut each.companions {
            if let Some(first) = merged.get(&companion.row) {
                companion.row = first.clone();
            }
        }
    }
}

fn instructions_per_hundred_instances(benchmark: &Benchmark) -> u32 {
    let Verdict::Passed { loop_instructions, overhead_instructions, .. } = benchmark.verdict else { return 0 };
    100 * (loop_instructions - overhead_instructions) / benchmark.ops_per_iteration
}
