//! Scores predictions, ours and others', against measurements of the suite or of a user's own launches.

mod suite;

pub use suite::Suite;

use crate::predict::{Basis, tables_of};
use crate::recording::check_out;
use crate::{Error, Host, Partial};
use picojoule_predict::validate::{add_scores, feature_table, list};
use picojoule_store::{create_folder, files, new_folder, now, replace, write_json};
use picojoule_types::{Format, validation::Validation};
use std::path::Path;

fn begin(out: Option<&Path>) -> Result<Validation, Error> {
    check_out(out)?;
    Ok(Validation {
        format_version: Format::Validation.version(),
        out: out.map(Path::to_owned),
        ..Validation::default()
    })
}

fn publish(validation: &Validation) -> Result<(), Error> {
    let Some(out) = &validation.out else { return Ok(()) };
    create_folder(out)?;
    write_json(&out.join(picojoule_store::files::VALIDATION), validation)?;
    replace(&out.join("features.csv"), feature_table(validation).as_bytes())?;
    Ok(replace(&out.join(files::REPORT), picojoule_report::validation_page(validation).as_bytes())?)
}

/// Scores a CSV list of launches and their measured times or energies. Writes nothing without a folder `out`.
pub fn from_list(path: &Path, basis: &Basis, out: Option<&Path>) -> Result<Validation, Error> {
    let mut validation = begin(out)?;
    let tables = tables_of(basis)?;
    validation.measured_by = format!("the list {}", path.display());
    let (entries, warnings) = list::read(path)?;
    validation.warnings.add_all(warnings);
    add_scores(&mut validation, &entries, basis, &tables, path.parent().unwrap_or(path))?;
    publish(&validation)?;
    Ok(validation)
}

/// Measures the suite's launches and scores them, in `out` or else in a new folder under `runs/`.
pub fn on_rig(
    suite: &Suite,
    basis: &Basis,
    out: Option<&Path>,
    host: &mut dyn Host,
) -> Result<Partial<Validation>, Error> {
    let folder = out.map_or_else(|| new_folder(&format!("validate-{}", now())), Path::to_owned);
    let mut validation = begin(Some(&folder))?;
    let basis = Basis { starts_cold: false, ..basis.clone() };
    let tables = tables_of(&basis)?;
    // Minutes of measuring are not spent on a table that cannot predict.
    basis.model(&tables)?;
    let Partial { result: entries, stopped } = suite.measure(basis.nearest(&tables), &folder, &mut validation, host)?;
    add_scores(&mut validation, &entries, &basis, &tables, &folder)?;
    publish(&validation)?;
    Ok(Partial { result: validation, stopped })
}
