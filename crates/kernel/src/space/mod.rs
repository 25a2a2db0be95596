//! The configurations of a kernel: parameters, the constraints on them, and the launch that follows.

mod expression;
mod inputs;
mod variant;

pub use inputs::{is_unchanged, with_random_inputs};

use crate::{ArgumentSpec, KernelError, LaunchSpec};
use expression::{Expression, Scope, fault};
use serde_json::{Map, Value};
use std::collections::HashSet;

/// The parameter of this name is the clock that the card is locked to.
pub const CLOCK: &str = "clock_mhz";
const MOST_CONFIGURATIONS: usize = 200_000;
const MOST_COMBINATIONS: usize = 20_000_000;

/// A macro of the kernel, and the values to try. It parses from `NAME=1,2,4`.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// As the kernel and the expressions spell it.
    pub name: String,
    /// Each once. The first is the default.
    pub values: Vec<i64>,
}

impl std::str::FromStr for Parameter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = "write a name and its whole numbers, such as TILE=16,8,32";
        let (name, list) = text.split_once('=').ok_or(usage)?;
        if !is_name(name) {
            return Err(usage.into());
        }
        let mut seen = HashSet::new();
        let mut values = Vec::new();
        for value in list.split(',') {
            let value = value.trim().parse().map_err(|_| usage)?;
            if seen.insert(value) {
                values.push(value);
            }
        }
        Ok(Self { name: name.into(), values })
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|letter: char| !letter.is_ascii_digit())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// A launch whose sizes are expressions of the parameters.
#[derive(Clone, Debug)]
pub struct Template {
    /// What is varied.
    pub parameters: Vec<Parameter>,
    /// Conditions as in C, which every configuration must meet.
    pub constraints: Vec<String>,
    /// Up to three expressions, split by commas.
    pub grid: String,
    /// The same for the threads of a block.
    pub block: String,
    /// One expression, for dynamic shared memory.
    pub shared_bytes: String,
    /// The same in every configuration.
    pub arguments: Vec<ArgumentSpec>,
}

/// One value for each parameter.
pub struct Configuration {
    /// Whole numbers by name, in the parameters' order.
    pub values: Map<String, Value>,
    /// The template's launch with those values.
    pub launch: LaunchSpec,
}

fn too_many() -> KernelError {
    KernelError::BadSpace(format!(
        "there are over {MOST_COMBINATIONS} combinations, or {MOST_CONFIGURATIONS} within the constraints"
    ))
}

fn sizes([x, y, z]: &[Expression; 3], scope: &Scope) -> Result<[u32; 3], KernelError> {
    Ok([x.size(scope)?, y.size(scope)?, z.size(scope)?])
}

fn check_default(constraints: &[Expression], scope: &Scope) -> Result<(), KernelError> {
    for constraint in constraints {
        if !constraint.holds(scope)? {
            return Err(fault(constraint.text, "the default, which is each parameter's first value, breaks it"));
        }
    }
    Ok(())
}

impl Template {
    /// Puts the combination of this `number` into `scope`. The first parameter changes fastest.
    fn select(&self, mut number: usize, scope: &mut Scope) -> Result<Map<String, Value>, KernelError> {
        let mut chosen = Map::new();
        for Parameter { name, values } in &self.parameters {
            let value = values[number % values.len()];
            number /= values.len();
            scope.set(name, value)?;
            if chosen.insert(name.clone(), value.into()).is_some() {
                return Err(fault(name, "it is given twice"));
            }
        }
        Ok(chosen)
    }

    /// Every combination of values that meets the constraints. The default comes first, and must meet them.
    pub fn configurations(&self) -> Result<Vec<Configuration>, KernelError> {
        let constraints = self.constraints.iter().map(|text| Expression::new(text)).collect::<Result<Vec<_>, _>>()?;
        let grid = Expression::sizes(&self.grid)?;
        let block = Expression::sizes(&self.block)?;
        let shared_bytes = Expression::new(&self.shared_bytes)?;
        let count = self.parameters.iter().fold(1_usize, |all, each| all.saturating_mul(each.values.len()));
        if count > MOST_COMBINATIONS {
            return Err(too_many());
        }
        let mut scope = Scope::new()?;
        let mut found = Vec::new();
        for number in 0..count {
            let values = self.select(number, &mut scope)?;
            if number == 0 {
                check_default(&constraints, &scope)?;
            }
            // One that cannot be evaluated, as by a division by zero, does not hold.
            if !constraints.iter().all(|constraint| constraint.holds(&scope).unwrap_or(false)) {
                continue;
            }
            let launch = LaunchSpec {
                grid: sizes(&grid, &scope)?,
                block: sizes(&block, &scope)?,
                shared_bytes: shared_bytes.size(&scope)?,
                arguments: self.arguments.clone(),
            };
            found.push(Configuration { values, launch });
            if found.len() > MOST_CONFIGURATIONS {
                return Err(too_many());
            }
        }
        Ok(found)
    }
}
