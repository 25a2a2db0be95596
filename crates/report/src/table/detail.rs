//! What opens beneath a row: its loop, its power traces and its code.

use crate::chart::{MOST_TRACES, Trace, trace_picture};
use crate::grid::{Detail, Traces};
use crate::page::Listing;
use picojoule_types::{Benchmark, Disturbance, IssueRate, Plateau, Purpose, Row, Run, Window};
use std::collections::HashMap;

const POINTS_PER_TRACE: u32 = 24;

struct Visit<'a> {
    plateau: &'a Plateau,
    disturbance: Option<Disturbance>,
}

/// A run's loops and visits, by the id of their row.
pub struct Details<'a> {
    run: &'a Run,
    benchmarks: HashMap<&'a str, &'a Benchmark>,
    visits: HashMap<&'a str, Vec<Visit<'a>>>,
}

impl<'a> Details<'a> {
    pub fn new(run: &'a Run) -> Self {
        let benchmarks = run.benchmarks.iter().map(|benchmark| (benchmark.id.as_str(), benchmark)).collect();
        let mut visits: HashMap<&str, Vec<Visit>> = HashMap::new();
        for (plateau, disturbance) in run.plateaus.iter().zip(Disturbance::of_each(&run.plateaus)) {
            if plateau.purpose == Purpose::Row && plateau.launches > 0 {
                visits.entry(&plateau.benchmark).or_default().push(Visit { plateau, disturbance });
            }
        }
        Self { run, benchmarks, visits }
    }

    pub fn of(&self, row: &Row) -> Option<Detail<'a>> {
        let benchmark = *self.benchmarks.get(row.id.as_str())?;
        if let Some(measured) = &row.alias_of {
            let description = format!("Its machine code is that of {measured}, which was measured in its place.");
            return Some(Detail { description, traces: None, listings: Vec::new() });
        }
        let listings = vec![
            Listing { name: "PTX", text: &benchmark.ptx },
            Listing { name: "SASS of the loop", text: benchmark.sass_loop.as_deref().unwrap_or("None was recorded.") },
        ];
        Some(Detail { description: describe_loop(row, benchmark), traces: self.traces(&row.id), listings })
    }

    fn traces(&self, id: &str) -> Option<Traces> {
        let visits = self.visits.get(id)?;
        let traces: Vec<Trace> = visits.iter().take(MOST_TRACES).map(|visit| trace(self.run, visit)).collect();
        Some(Traces { picture: trace_picture(&traces)?, shown: traces.len(), visits: visits.len() })
    }
}

fn describe_loop(row: &Row, benchmark: &Benchmark) -> String {
    let mut instructions = vec![format!("{} {}", benchmark.ops_per_iteration, row.opcode)];
    for companion in &benchmark.companions {
        instructions.push(format!("{} {}", companion.per_iteration, companion.row));
    }
    let mut description = format!("Each trip runs {}.", instructions.join(", "));
    if !row.aliases.is_empty() {
        description += &format!(" Also spelled {}.", row.aliases.join(", "));
    }
    description
}

fn trace(run: &Run, visit: &Visit) -> Trace {
    let plateau = visit.plateau;
    let length_s = plateau.end_s - plateau.start_s;
    let step_s = length_s / f64::from(POINTS_PER_TRACE);
    let mut powers_w = Vec::new();
    for index in 0..POINTS_PER_TRACE {
        let start_s = plateau.start_s + f64::from(index) * step_s;
        powers_w.push(run.readings.power_w(run.info.sensor, Window { start_s, end_s: start_s + step_s }));
    }

    let is_left_out = visit.disturbance.is_some_and(Disturbance::voids);
    let kind = match plateau.rate {
        _ if is_left_out => "left out",
        Some(IssueRate::Low) => "low",
        _ => "high",
    };
    let steady_share = if plateau.settle_s < length_s { 1.0 - plateau.settle_s / length_s } else { 0.0 };
    Trace {
        powers_w,
        fitted_share: if is_left_out { None } else { Some(steady_share) },
        caption: [
            format!("{kind}, {length_s:.2} s"),
            format!("{} SMs × {} warps", plateau.blocks, plateau.warps_per_block),
        ],
        tooltip: visit.disturbance.map(|cause| cause.to_string()),
    }
}
