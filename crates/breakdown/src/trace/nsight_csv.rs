//! What `nsys stats --report cuda_gpu_trace --format csv` writes. It has no dates, operators or ranges.

use super::events::{Events, Work};
use crate::TraceError;
use picojoule_tabular::{Heading, Quantity, Sheet, SheetError, Source};
use std::path::Path;

fn times_us(sheet: &Sheet, stem: &str) -> Result<Vec<f64>, SheetError> {
    let column = sheet.names().position(|name| picojoule_tabular::plain_name(name).starts_with(stem));
    let column = column.ok_or_else(|| sheet.lacks(&format!("`{stem}`")))?;
    let unit = sheet.unit(column).filter(|unit| unit.quantity == Quantity::Time);
    let unit = unit.ok_or_else(|| sheet.fault(format!("its column `{}` has no unit of time", sheet.name(column))))?;
    let mut times_us = Vec::new();
    for (row, time) in sheet.numbers(column)?.0.into_iter().enumerate() {
        if time.is_nan() {
            return Err(sheet.bad_cell(row, column, "is no time"));
        }
        times_us.push(time * unit.scale * 1e6);
    }
    Ok(times_us)
}

/// From a cell such as `NVIDIA A100 (0)`.
fn device(cell: &str) -> (u32, &str) {
    let (name, number) = cell.trim_end_matches(')').rsplit_once('(').unwrap_or(("", cell));
    (number.parse().unwrap_or(0), name.trim())
}

fn parse(source: Source, path: &Path) -> Result<Events, SheetError> {
    let is_known = |heading: &Heading| ["start", "duration", "name"].iter().any(|stem| heading.has_stem(stem));
    let sheet = Sheet::parse(source, path, &is_known)?;
    let names = sheet.require("name")?;
    let devices = sheet.column("device");
    let mut events = Events::default();
    let times = times_us(&sheet, "start")?.into_iter().zip(times_us(&sheet, "duration")?);
    for (row, (start_us, duration_us)) in times.enumerate() {
        let (device, gpu) = devices.map_or((0, ""), |column| device(sheet.cell(row, column)));
        if !gpu.is_empty() {
            events.gpus.entry(device).or_insert_with(|| gpu.into());
        }
        let kernel = events.name(sheet.cell(row, names).as_bytes());
        events.work.push(Work { times_us: [start_us, start_us + duration_us], kernel, device, correlation: (0, 0) });
    }
    events.warnings.add_all(sheet.warnings);
    Ok(events)
}

pub fn read(source: Source, path: &Path) -> Result<Events, TraceError> {
    parse(source, path).map_err(|error| TraceError::Unreadable(error.problem))
}
