//! A profile of counts.

use crate::output::columns;
use picojoule_lab::kernel::Counts;
use std::path::Path;

const MOST_ROWS: usize = 40;
const MOST_PATHS: usize = 4;
const MOST_STEPS: usize = 16;

pub fn cut(mut lines: Vec<String>) -> Vec<String> {
    let more = lines.len().saturating_sub(MOST_ROWS + 1);
    lines.truncate(MOST_ROWS + 1);
    lines.extend((more > 0).then(|| format!("... and {more} more, which --json lists")));
    lines
}

/// Repeats of a block as `12×40`.
fn steps(lines: &[u32]) -> String {
    let runs = lines
        .chunk_by(|a, b| a == b)
        .map(|run| if run.len() > 1 { format!("{}×{}", run[0], run.len()) } else { run[0].to_string() });
    let mut runs: Vec<String> = runs.take(MOST_STEPS + 1).collect();
    runs.get_mut(MOST_STEPS).into_iter().for_each(|last| *last = "...".into());
    runs.join(" ")
}

pub fn profile_lines(profile: &Counts, file: &Path) -> Vec<String> {
    let rows = profile.functions.iter().flat_map(|function| {
        function.blocks.iter().map(|it| {
            [
                it.line.to_string(),
                it.threads.to_string(),
                it.warps.map_or("-".into(), |it| it.to_string()),
                function.name.clone(),
            ]
        })
    });
    let mut lines = cut(columns([">block at line", ">threads", ">warps", "function"], rows));
    let uncounted = profile.functions.iter().flat_map(|it| &it.guarded).filter(|it| it.threads.is_none()).count();
    lines.extend((uncounted > 0).then(|| {
        format!("The guards of {uncounted} predicated instructions were not counted, so theirs are upper bounds.")
    }));
    for trace in &profile.traces {
        lines.push(match (trace.events, trace.lost_events) {
            (0, _) => format!("Warp {} left no trace; the launch may have no such warp.", trace.warp),
            (_, 0) => format!("Warp {} went {} way(s):", trace.warp, trace.paths.len()),
            (events, lost) => format!(
                "Warp {} OVERFLOWED: {lost} of {events} events are lost, which --trace-events {events} would keep.",
                trace.warp
            ),
        });
        let first = trace.paths.iter().take(MOST_PATHS).filter_map(|path| Some((path.lanes, path.calls.first()?)));
        lines.extend(first.map(|(lanes, call)| format!("  lanes {lanes:#010x}: lines {}", steps(&call.lines))));
    }
    lines.push(format!("Counted on {}. The whole profile is in {}", profile.counted_on, file.display()));
    lines
}
