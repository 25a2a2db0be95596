//! What `nsys export --type sqlite` writes.

use super::events::{Call, Events, SpanKind, Thread, Work};
use crate::TraceError;
use rusqlite::{Connection, OpenFlags, Row};
use std::path::Path;

const ID_BITS: u32 = 24;
const WORK: [(&str, &str); 3] = [
    ("CUPTI_ACTIVITY_KIND_KERNEL", "(SELECT value FROM StringIds WHERE id = demangledName)"),
    (
        "CUPTI_ACTIVITY_KIND_MEMCPY",
        "CASE copyKind WHEN 1 THEN 'Memcpy HtoD' WHEN 2 THEN 'Memcpy DtoH' WHEN 8 THEN 'Memcpy DtoD' ELSE 'Memcpy' END",
    ),
    ("CUPTI_ACTIVITY_KIND_MEMSET", "'Memset'"),
];

/// A global id holds the process above the thread.
fn thread(row: &Row, column: usize) -> rusqlite::Result<Thread> {
    let global = row.get::<_, Option<i64>>(column)?.unwrap_or(0) as u64;
    let mask = (1 << ID_BITS) - 1;
    Ok(Thread { process: global >> ID_BITS & mask, id: global & mask })
}

fn times_us(row: &Row) -> rusqlite::Result<[f64; 2]> {
    Ok([row.get::<_, f64>(0)? * 1e-3, row.get::<_, f64>(1)? * 1e-3])
}

fn text<'r>(row: &'r Row, column: usize) -> rusqlite::Result<&'r [u8]> {
    Ok(row.get_ref(column)?.as_bytes().unwrap_or_default())
}

fn correlation(row: &Row) -> rusqlite::Result<(u64, u64)> {
    Ok((thread(row, 2)?.process, row.get::<_, Option<i64>>(3)?.unwrap_or(0) as u64))
}

/// An export has only the tables that it has rows for.
fn each_row(
    database: &Connection,
    table: &str,
    columns: &str,
    mut take: impl FnMut(&Row) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    if !database.table_exists(None, table)? {
        return Ok(());
    }
    let mut query = database.prepare(&format!("SELECT {columns} FROM {table}"))?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        take(row)?;
    }
    Ok(())
}

fn query(path: &Path) -> rusqlite::Result<Events> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let mut events = Events::default();
    for (table, name) in WORK {
        each_row(&database, table, &format!("start, end, globalPid, correlationId, deviceId, {name}"), |row| {
            let kernel = events.name(text(row, 5)?);
            let work = Work { times_us: times_us(row)?, kernel, device: row.get(4)?, correlation: correlation(row)? };
            events.work.push(work);
            Ok(())
        })?;
    }
    each_row(&database, "CUPTI_ACTIVITY_KIND_RUNTIME", "start, end, globalTid, correlationId", |row| {
        let [time_us, end_us] = times_us(row)?;
        events.watch_until(end_us);
        events.calls.push(Call { thread: thread(row, 2)?, time_us, correlation: correlation(row)? });
        Ok(())
    })?;
    let columns =
        "start, coalesce(end, start), globalTid, coalesce(text, (SELECT value FROM StringIds WHERE id = textId))";
    each_row(&database, "NVTX_EVENTS", columns, |row| {
        let name = text(row, 3)?;
        // PyTorch's `emit_nvtx` makes a range of each operator.
        let kind = if name.starts_with(b"aten::") { SpanKind::Operator } else { SpanKind::Range };
        events.add_span(kind, name, thread(row, 2)?, times_us(row)?);
        Ok(())
    })?;
    each_row(&database, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs", |row| {
        events.zero_unix_s = Some(row.get::<_, f64>(0)? * 1e-9);
        Ok(())
    })?;
    each_row(&database, "TARGET_INFO_GPU", "id, name", |row| {
        events.gpus.insert(row.get(0)?, String::from_utf8_lossy(text(row, 1)?).into());
        Ok(())
    })?;
    Ok(events)
}

pub fn read(path: &Path) -> Result<Events, TraceError> {
    query(path).map_err(|error| TraceError::Unreadable(error.to_string()))
}
