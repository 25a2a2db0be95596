//! Reads costs that a source gives without the measurements behind them.

use crate::{items::item, lines::take_summaries};
use picojoule_microbench::Catalogue;
use picojoule_tabular::{SheetError, UserSheet};
use picojoule_types::import::{Item, Quoted};
use std::path::Path;

/// One opcode's cost differs by this much between one study's own loops.
const USUAL_UNCERTAINTY_PERCENT: f64 = 30.0;

pub fn read(path: &Path, catalogue: &Catalogue) -> Result<Vec<Item>, SheetError> {
    let mut sheet = UserSheet::read_headed(path, Some("energy_pj"))?;
    take_summaries(&mut sheet.sheet);
    let ids = sheet.column("id")?;
    let (energies_pj, unit) = sheet.numbers(sheet.column("energy_pj")?)?;
    if !["", "pj"].contains(&unit.to_lowercase().as_str()) {
        return Err(sheet.fault(format!("`energy_pj` is in {unit}")));
    }
    let stated = sheet.sheet.column("uncertainty_percent").map(|column| sheet.numbers(column)).transpose()?;
    let mut items: Vec<Item> = Vec::new();
    for (at, (line, cells)) in sheet.sheet.rows.iter().enumerate() {
        let wrong = |problem: &str| sheet.fault(format!("line {line}: {problem}"));
        let percent = stated.as_ref().map(|(all, _)| all[at]).filter(|percent| !percent.is_nan());
        let quoted =
            Quoted { energy_pj: energies_pj[at], uncertainty_percent: percent.unwrap_or(USUAL_UNCERTAINTY_PERCENT) };
        if !(1e-6..1e9).contains(&quoted.energy_pj) || !(0.0..=1e3).contains(&quoted.uncertainty_percent) {
            return Err(wrong("`energy_pj` must be above zero, and `uncertainty_percent` from 0 to 1000"));
        }
        let item = item(&cells[ids], catalogue).map_err(|problem| wrong(&problem))?;
        if items.iter().any(|earlier| earlier.id == item.id) {
            return Err(wrong(&format!("`{}` is there twice", item.id)));
        }
        items.push(Item { quoted: Some(quoted), ..item });
    }
    Ok(items)
}
