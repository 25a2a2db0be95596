//! Rows of features and measured power, from users' tables.

use crate::transfer::Example;
use picojoule_tabular::{SheetError, UserSheet, units};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const SOURCE_ENDINGS: [&str; 5] = [".py", ".cu", ".ptx", ".cpp", ".cl"];
const MOST_FEATURES: usize = 2000;

/// Which column is what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Columns {
    pub target: String,
    /// Without one, each file is a GPU.
    pub gpu: Option<String>,
    pub group: String,
    pub features: Vec<String>,
    /// By feature, for those whose cells name one.
    pub units: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Data {
    pub files: Vec<PathBuf>,
    /// Without its features.
    pub columns: Columns,
    pub ignored: Vec<String>,
    /// Each lists programs that count as one.
    pub same: Vec<Vec<String>>,
}

pub struct Examples {
    pub columns: Columns,
    pub all: Vec<Example>,
    pub is_simulated: bool,
    pub notes: Vec<String>,
}

/// Sizes and variants of a program are often named after its file, as in `matmul.py_size_2`.
pub fn program_of(name: &str) -> &str {
    let is_end = |(at, ending): &(usize, &str)| !name[at + ending.len()..].starts_with(char::is_alphanumeric);
    let ends = SOURCE_ENDINGS.iter().flat_map(|ending| name.match_indices(ending)).filter(is_end);
    &name[..ends.map(|(at, _)| at).min().unwrap_or(name.len())]
}

pub fn is_simulated(sheet: &UserSheet) -> bool {
    sheet.sheet.column("origin").is_some_and(|at| sheet.texts(at).any(|origin| origin == "simulated"))
}

/// A cell's unit must be the one that its column was first read with.
pub fn features(sheet: &UserSheet, columns: &Columns) -> Result<Vec<Vec<f64>>, SheetError> {
    let read = |name: &String| {
        let (values, unit) = sheet.numbers(sheet.column(name)?)?;
        match columns.units.get(name).filter(|known| !unit.is_empty() && **known != unit) {
            Some(known) => Err(sheet.fault(format!("`{name}` is in {unit}, and the model has it in {known}"))),
            None => Ok(values),
        }
    };
    let all = columns.features.iter().map(read).collect::<Result<Vec<_>, SheetError>>()?;
    Ok((0..sheet.sheet.rows.len()).map(|row| all.iter().map(|values| values[row]).collect()).collect())
}

pub fn watts(sheet: &UserSheet, target: &str) -> Result<Vec<f64>, SheetError> {
    sheet.amounts(sheet.column(target)?, &units::POWER)
}

/// What a file may be called as a GPU: its name, or its whole path where names are alike.
pub fn gpu_names(path: &Path) -> [String; 2] {
    [path.file_stem().unwrap_or_default().to_string_lossy().into(), path.with_extension("").display().to_string()]
}

/// A spreadsheet's or pandas's own row numbers.
fn counts_rows(sheet: &UserSheet, column: usize) -> bool {
    let name = picojoule_tabular::plain_name(&sheet.sheet.names[column]);
    matches!(name.as_str(), "" | "unnamed_0" | "index" | "format_version")
}

impl Data {
    fn feature_names(&self, sheet: &UserSheet) -> Result<Vec<String>, SheetError> {
        let Columns { target, gpu, group, .. } = &self.columns;
        let others = [target, group].into_iter().chain(gpu).chain(&self.ignored).map(|name| sheet.column(name));
        let others = others.collect::<Result<Vec<_>, _>>()?;
        let is_feature = |at: &usize| !others.contains(at) && sheet.is_numeric(*at) && !counts_rows(sheet, *at);
        let names: Vec<String> =
            (0..sheet.sheet.names.len()).filter(is_feature).map(|at| sheet.sheet.names[at].clone()).collect();
        match names.len() {
            0 => Err(sheet.lacks("of numbers to be a feature")),
            1..=MOST_FEATURES => Ok(names),
            _ => Err(sheet.fault(format!("it has more than the limit of {MOST_FEATURES} features"))),
        }
    }

    fn add(&self, sheet: &UserSheet, examples: &mut Examples) -> Result<(), SheetError> {
        let Columns { target, gpu, group, .. } = &examples.columns;
        let (gpu, group) = (gpu.as_ref().map(|name| sheet.column(name)).transpose()?, sheet.column(group)?);
        let ([name, path], before) = (gpu_names(&sheet.path), examples.all.len());
        let file = if self.files.iter().filter(|it| gpu_names(it)[0] == name).count() > 1 { path } else { name };
        for (((line, cells), features), power_w) in
            sheet.sheet.rows.iter().zip(features(sheet, &examples.columns)?).zip(watts(sheet, target)?)
        {
            let (gpu, program) = (gpu.map_or(&*file, |at| &cells[at]), program_of(&cells[group]));
            if gpu.is_empty() || cells[group].is_empty() {
                return Err(sheet.fault(format!("line {line} names no GPU, or no program")));
            }
            let same =
                self.same.iter().find(|names| names.iter().any(|name| name == program)).and_then(|names| names.first());
            let (gpu, program) = (gpu.into(), same.map_or(program, String::as_str).into());
            examples.all.extend((!power_w.is_nan()).then_some(Example { features, power_w, gpu, program }));
        }
        let blank = sheet.sheet.rows.len() + before - examples.all.len();
        examples.notes.extend(
            (blank > 0)
                .then(|| format!("{blank} rows of {} have no `{target}`, and are left out.", sheet.path.display())),
        );
        examples.is_simulated |= is_simulated(sheet);
        Ok(())
    }

    pub fn read(&self) -> Result<Examples, SheetError> {
        let mut examples =
            Examples { columns: self.columns.clone(), all: Vec::new(), is_simulated: false, notes: Vec::new() };
        for path in &self.files {
            let sheet = UserSheet::read(path)?;
            if examples.columns.features.is_empty() {
                examples.columns.features = self.feature_names(&sheet)?;
                for name in &examples.columns.features {
                    let (_, unit) = sheet.numbers(sheet.column(name)?)?;
                    examples.columns.units.extend((!unit.is_empty()).then(|| (name.clone(), unit)));
                }
            }
            self.add(&sheet, &mut examples)?;
        }
        Ok(examples)
    }
}
