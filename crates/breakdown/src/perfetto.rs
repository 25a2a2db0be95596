//! The trace with the board's power as a track of its own.

use crate::Trace;
use picojoule_tabular::Source;
use picojoule_types::breakdown::Tracking;
use serde_json::json;
use std::io::{self, Read, Write};

/// No real process has this id.
const PROCESS: u32 = 1 << 30;

/// Ends with a comma.
fn write_tracks(trace: &Trace, tracking: &Tracking, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{},", json!({"ph": "M", "name": "process_name", "pid": PROCESS, "args": {"name": "Board power"}}))?;
    for curve in &tracking.curves {
        for (time_s, watts) in &curve.points {
            let time_us = trace.start_us + time_s * 1e6;
            writeln!(
                out,
                "{},",
                json!({"ph": "C", "name": curve.name, "pid": PROCESS, "ts": time_us, "args": {"W": watts}})
            )?;
        }
    }
    Ok(())
}

/// Kernels that overlap get rows of their own, as Perfetto needs.
fn write_launches(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    let mut rows_end_s: Vec<f64> = Vec::new();
    for launch in &trace.launches {
        let row = rows_end_s.iter().position(|end_s| *end_s <= launch.start_s).unwrap_or(rows_end_s.len());
        rows_end_s.resize(rows_end_s.len().max(row + 1), 0.0);
        rows_end_s[row] = launch.end_s;
        let name = &trace.names[launch.kernel as usize];
        let time_us = trace.start_us + launch.start_s * 1e6;
        let duration_us = (launch.end_s - launch.start_s) * 1e6;
        let event =
            json!({"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": row, "ts": time_us, "dur": duration_us});
        writeln!(out, "{event},")?;
    }
    writeln!(out, "{}", json!({"ph": "M", "name": "process_name", "pid": 0, "args": {"name": "GPU"}}))
}

/// A PyTorch trace is copied whole. Of any other, the kernels are written. Each reading stands at its window's middle.
pub fn write_power_track(trace: &Trace, tracking: &Tracking, out: &mut impl Write) -> io::Result<()> {
    let Some((path, offset)) = &trace.events_at else {
        writeln!(out, "{{\"traceEvents\": [")?;
        write_tracks(trace, tracking, out)?;
        write_launches(trace, out)?;
        return writeln!(out, "]}}");
    };
    let mut source = Source::open(path)?;
    io::copy(&mut source.by_ref().take(*offset), out)?;
    write_tracks(trace, tracking, out)?;
    io::copy(&mut source, out).map(drop)
}
