//! The kernels and launches that predictions are scored on. No model is fitted to them.

use crate::PredictError;
use crate::validate::list::Entry;
use include_dir::{Dir, include_dir};
use picojoule_kernel::LaunchSpec;
use serde::Deserialize;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/validation");

/// One launch of the suite.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// Unique in the suite.
    pub name: String,
    /// The group that it is scored in.
    pub family: String,
    /// A PTX file of the suite.
    pub file: String,
    /// The name of its `.entry` in that file.
    pub kernel: String,
    /// Blocks in x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block in x, y and z.
    pub block: [u32; 3],
    /// As `--arg` spells them.
    pub args: Vec<String>,
    /// It belongs to the short form.
    #[serde(default)]
    pub short: bool,
}

#[derive(Deserialize)]
struct Launches {
    launches: Vec<Case>,
}

/// The text of one of the suite's files, such as a [`Case::file`].
pub fn file(name: &str) -> Option<&'static str> {
    FILES.get_file(name)?.contents_utf8()
}

/// Every launch of the suite, in the order of its list.
pub fn cases() -> Result<Vec<Case>, toml::de::Error> {
    toml::from_str(file("launches.toml").unwrap_or_default()).map(|all: Launches| all.launches)
}

fn damaged(problem: impl ToString) -> PredictError {
    PredictError::BadLaunchList { path: "the built-in suite".into(), problem: problem.to_string() }
}

impl Case {
    fn is_named(&self, name: &String) -> bool {
        [&self.name, &self.kernel, &self.family].contains(&name)
    }

    fn into_entry(self) -> Result<Entry, PredictError> {
        let arguments = self.args.iter().map(|text| text.parse()).collect::<Result<_, String>>().map_err(damaged)?;
        Ok(Entry {
            launch: LaunchSpec { grid: self.grid, block: self.block, shared_bytes: 0, arguments },
            args: self.args.join(" "),
            name: self.name,
            family: self.family,
            file: self.file,
            kernel: Some(self.kernel),
            overrides: Default::default(),
            device: None,
            time_s: None,
            energy_j: None,
            origin: None,
        })
    }
}

/// The launches of the families, kernels or launches that `only` names. Without any: all, or the `short` form.
pub fn entries(short: bool, only: &[String]) -> Result<Vec<Entry>, PredictError> {
    let mut cases = cases().map_err(damaged)?;
    if let Some(name) = only.iter().find(|name| !cases.iter().any(|case| case.is_named(name))) {
        return Err(PredictError::NotInSuite(name.clone()));
    }
    if !only.is_empty() {
        cases.retain(|case| only.iter().any(|name| case.is_named(name)));
    } else if short {
        cases.retain(|case| case.short);
    }
    cases.into_iter().map(Case::into_entry).collect()
}
