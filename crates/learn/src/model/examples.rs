//! Rows of features and measured power, from users' tables.

use crate::transfer::Example;
use crate::warning::{ModelWarning, left_out};
use picojoule_tabular::{Heading, Quantity, Sheet, SheetError, plain_name};
use picojoule_types::Warnings;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const SOURCE_ENDINGS: [&str; 5] = [".py", ".cu", ".ptx", ".cpp", ".cl"];
const MOST_FEATURES: usize = 2000;

/// Which column is what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Columns {
    /// The measured power.
    pub target: String,
    /// Without one, each file is a GPU.
    pub gpu: Option<String>,
    /// It names the program that a row is of.
    pub group: String,
    /// The columns that the model reads, in its order.
    pub features: Vec<String>,
    /// By feature, for those whose cells name one.
    pub units: BTreeMap<String, String>,
}

/// Tables to learn from.
#[derive(Clone, Debug)]
pub struct Data {
    /// All with the columns of the first.
    pub files: Vec<PathBuf>,
    /// Without its features.
    pub columns: Columns,
    /// Columns of numbers that are no features.
    pub ignored: Vec<String>,
    /// Each lists programs that count as one.
    pub same: Vec<Vec<String>>,
}

pub struct Examples {
    pub columns: Columns,
    pub all: Vec<Example>,
    pub is_simulated: bool,
    pub warnings: Warnings,
}

/// Sizes and variants of a program are often named after its file, as in `matmul.py_size_2`.
pub fn program_of(name: &str) -> &str {
    let is_end = |(at, ending): &(usize, &str)| !name[at + ending.len()..].starts_with(char::is_alphanumeric);
    let ends = SOURCE_ENDINGS.iter().flat_map(|ending| name.match_indices(ending)).filter(is_end);
    &name[..ends.map(|(at, _)| at).min().unwrap_or(name.len())]
}

pub fn is_simulated(sheet: &Sheet) -> bool {
    sheet.column("origin").is_some_and(|at| sheet.texts(at).any(|origin| plain_name(origin) == "simulated"))
}

impl Columns {
    /// Reads a table that should have these columns.
    pub(super) fn read(&self, path: &Path) -> Result<Sheet, SheetError> {
        let names = [&self.target, &self.group].into_iter().chain(&self.gpu).chain(self.features.iter().take(3));
        Sheet::read(path, &|heading: &Heading| names.clone().any(|name| heading.is_called(name)))
    }
}

/// A cell's unit must be the one that its column was first read with.
fn feature(sheet: &Sheet, name: &str, columns: &Columns) -> Result<Vec<f64>, SheetError> {
    let (values, unit) = sheet.numbers(sheet.require(name)?)?;
    match columns.units.get(name).filter(|known| !unit.is_empty() && **known != unit) {
        Some(known) => Err(sheet.fault(format!("`{name}` is in {unit}, and the model has it in {known}"))),
        None => Ok(values),
    }
}

pub fn features(sheet: &Sheet, columns: &Columns) -> Result<Vec<Vec<f64>>, SheetError> {
    let all = columns.features.iter().map(|name| feature(sheet, name, columns)).collect::<Result<Vec<_>, _>>()?;
    Ok((0..sheet.rows.len()).map(|row| all.iter().map(|values| values[row]).collect()).collect())
}

pub fn watts(sheet: &Sheet, target: &str) -> Result<Vec<f64>, SheetError> {
    sheet.amounts(sheet.require(target)?, Quantity::Power)
}

/// What a file may be called as a GPU: its name, or its whole path where names are alike.
pub fn gpu_names(path: &Path) -> [String; 2] {
    [path.file_stem().unwrap_or_default().to_string_lossy().into(), path.with_extension("").display().to_string()]
}

/// A spreadsheet's or pandas's own row numbers.
fn counts_rows(sheet: &Sheet, column: usize) -> bool {
    let name = plain_name(sheet.name(column));
    matches!(name.as_str(), "" | "unnamed_0" | "index" | "format_version")
}

impl Data {
    fn feature_names(&self, sheet: &Sheet) -> Result<Vec<String>, SheetError> {
        let Columns { target, gpu, group, .. } = &self.columns;
        let others = [target, group].into_iter().chain(gpu).chain(&self.ignored).map(|name| sheet.require(name));
        let others = others.collect::<Result<Vec<_>, _>>()?;
        let is_feature = |at: &usize| !others.contains(at) && sheet.is_numeric(*at) && !counts_rows(sheet, *at);
        let names: Vec<String> = (0..sheet.headings.len()).filter(is_feature).map(|at| sheet.name(at).into()).collect();
        match names.len() {
            0 => Err(sheet.lacks("of numbers to be a feature")),
            1..=MOST_FEATURES => Ok(names),
            _ => Err(sheet.fault(format!("it has more than the limit of {MOST_FEATURES} features"))),
        }
    }

    /// The GPU of a file that has no column for it.
    fn gpu_of(&self, path: &Path) -> String {
        let [name, whole_path] = gpu_names(path);
        let namesakes = self.files.iter().filter(|file| gpu_names(file)[0] == name).count();
        if namesakes > 1 { whole_path } else { name }
    }

    /// The first of the programs that count as one with it.
    fn program_for<'a>(&'a self, name: &'a str) -> &'a str {
        let program = program_of(name);
        let same = self.same.iter().find(|names| names.iter().any(|name| name == program));
        same.and_then(|names| names.first()).map_or(program, String::as_str)
    }

    fn add(&self, sheet: &Sheet, examples: &mut Examples) -> Result<(), SheetError> {
        let Columns { target, gpu, group, .. } = &examples.columns;
        let of_file = self.gpu_of(&sheet.path);
        let gpus = match gpu {
            Some(name) => sheet.labels(sheet.require(name)?),
            None => vec![of_file.as_str(); sheet.rows.len()],
        };
        let groups = sheet.labels(sheet.require(group)?);
        let rows = features(sheet, &examples.columns)?.into_iter().zip(watts(sheet, target)?);
        let mut blanks = 0;
        for (row, (features, power_w)) in rows.enumerate() {
            if gpus[row].is_empty() || groups[row].is_empty() {
                return Err(sheet.fault(format!("line {} names no GPU, or no program", sheet.rows[row].line)));
            }
            if power_w.is_nan() {
                blanks += 1;
                continue;
            }
            let program = self.program_for(groups[row]).into();
            examples.all.push(Example { features, power_w, gpu: gpus[row].into(), program });
        }
        examples.warnings.add_all(left_out(sheet));
        if blanks > 0 {
            let file = sheet.path.display().to_string();
            examples.warnings.add(ModelWarning::RowsLackTarget { count: blanks, file, target: target.clone() });
        }
        examples.is_simulated |= is_simulated(sheet);
        Ok(())
    }

    pub(super) fn read(&self) -> Result<Examples, SheetError> {
        let mut examples = Examples {
            columns: self.columns.clone(),
            all: Vec::new(),
            is_simulated: false,
            warnings: Warnings::default(),
        };
        for path in &self.files {
            let sheet = self.columns.read(path)?;
            if examples.columns.features.is_empty() {
                examples.columns.features = self.feature_names(&sheet)?;
                for name in &examples.columns.features {
                    let (_, unit) = sheet.numbers(sheet.require(name)?)?;
                    if !unit.is_empty() {
                        examples.columns.units.insert(name.clone(), unit);
                    }
                }
            }
            self.add(&sheet, &mut examples)?;
        }
        Ok(examples)
    }
}
