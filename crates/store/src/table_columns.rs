//! The columns that let `table.csv` and `table.parquet` stand alone. They are of the whole table, and not of one row.

use crate::columns::Kind;
use picojoule_types::{Arch, Estimate, Table, TableSource};
use serde_json::{Map, Value};

const DETAILS: &str = "details";
/// A spreadsheet may round a figure by this much.
const ROUNDING_SHARE: f64 = 0.005;

/// They follow the rows' own columns. The comments go into the manual.
pub const TABLE_COLUMNS: &[(&str, Kind)] = &[
    // The card's model.
    ("gpu", Kind::Text),
    // The card's UUID. A merged table has each card's.
    ("gpu_uuid", Kind::List),
    // The card's architecture, such as `sm_90`.
    ("arch", Kind::Text),
    // When the sweep began, in UTC.
    ("started", Kind::Text),
    // The version of NVIDIA's driver.
    ("driver", Kind::Text),
    // The floor: the card's power when it is awake and does no work.
    ("floor_w", Kind::Number),
    // The lower end of the floor's 95 % interval.
    ("floor_low_w", Kind::Number),
    // The upper end of that interval.
    ("floor_high_w", Kind::Number),
    // In the first row only: the rest of `table.json`, as JSON. Keep it, as `predict` takes the device from there.
    (DETAILS, Kind::Text),
];

/// What is the same in every row.
pub fn table_cells(table: &Table) -> Map<String, Value> {
    let mut uuids: Vec<&str> = table.sources.iter().map(|source| source.gpu_uuid.as_str()).collect();
    uuids.dedup();
    let latest = table.sources.iter().max_by_key(|source| &source.started);
    let floor = table.board.floor_w;
    let cells: [(&str, Value); 8] = [
        ("gpu", table.gpu.clone().into()),
        ("gpu_uuid", uuids.join(";").into()),
        ("arch", table.arch.map(|arch| arch.to_string()).into()),
        ("started", latest.map(|source| source.started.clone()).into()),
        ("driver", latest.and_then(|source| source.driver.clone()).into()),
        ("floor_w", floor.map(|floor| floor.value).into()),
        ("floor_low_w", floor.map(|floor| floor.low).into()),
        ("floor_high_w", floor.map(|floor| floor.high).into()),
    ];
    cells.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The lists of ids are left out, so that it fits a spreadsheet's cell.
pub fn details_cell(table: &Table) -> (String, Value) {
    let mut rest = Table { rows: Vec::new(), loops: Vec::new(), cards: Vec::new(), ..table.clone() };
    for verdict in rest.verdict.iter_mut() {
        verdict.except.clear();
    }
    (DETAILS.into(), serde_json::to_string(&rest).ok().into())
}

/// The table without its rows, from whichever row has the details. `None` if a user has deleted those.
pub fn from_details(rows: &[Map<String, Value>]) -> Option<serde_json::Result<Table>> {
    Some(serde_json::from_str(rows.iter().find_map(|cells| cells.get(DETAILS)?.as_str())?))
}

/// Fills `table` in from a row's cells. The floor goes by its column, which a user may have corrected.
pub fn take_cells(table: &mut Table, cells: &Map<String, Value>) {
    let text = |name: &str| cells.get(name)?.as_str().map(String::from);
    let number = |name: &str| cells.get(name)?.as_f64();
    table.gpu = text("gpu").unwrap_or(table.gpu.clone());
    table.arch = table.arch.or(text("arch").and_then(|arch| arch.parse::<Arch>().ok()));
    if let Some(value) = number("floor_w") {
        let [low, high] = ["floor_low_w", "floor_high_w"].map(|name| number(name).unwrap_or(value));
        table.board.floor_w = Some(Estimate { value, low: low.min(value), high: high.max(value) });
    }
    if table.sources.is_empty() {
        let uuids = cells.get("gpu_uuid").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        let started = text("started").unwrap_or_default();
        let source = TableSource { started, driver: text("driver"), ..TableSource::default() };
        table.sources = uuids.map(|uuid| TableSource { gpu_uuid: uuid.into(), ..source.clone() }).collect();
    }
}

/// The bytes that one thread moves, by an opcode such as `ld.global.v4.b32`.
fn lane_bytes(opcode: &str) -> Option<f64> {
    let bits: f64 = opcode.rsplit('.').next()?.get(1..)?.parse().ok()?;
    let count = opcode.split('.').find_map(|word| word.strip_prefix('v')?.parse().ok()).unwrap_or(1.0);
    Some(count * bits / 8.0)
}

/// Makes each level cost what its rows do, where a user has corrected those.
pub fn follow_rows(table: &mut Table) {
    for level in &mut table.levels {
        for row in table.rows.iter().filter(|row| level.rows.contains(&row.id)) {
            let Some((energy, bytes)) = row.energy().zip(lane_bytes(&row.opcode)) else { continue };
            let own =
                if row.opcode.starts_with("st.") { &mut level.store_pj_per_byte } else { &mut level.load_pj_per_byte };
            if own.is_some_and(|own| (own.value * bytes - energy.value).abs() > ROUNDING_SHARE * energy.value) {
                *own = Some(energy.divided_by(bytes));
            }
        }
    }
}
