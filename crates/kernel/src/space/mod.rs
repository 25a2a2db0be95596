//! The configurations of a kernel: parameters, the constraints on them, and the launch that follows.

mod expression;
mod variant;

use crate::{ArgumentSpec, KernelError, LaunchSpec};
use expression::{Expression, Scope, fault};
use serde_json::{Map, Value};

const MOST_CONFIGURATIONS: usize = 200_000;
const MOST_COMBINATIONS: usize = 20_000_000;

/// `NAME=1,2,4`. The first value is the default.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub values: Vec<i64>,
}

impl std::str::FromStr for Parameter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (name, values) = text.split_once('=')?;
            let is_name = name.starts_with(|it: char| !it.is_ascii_digit())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            let mut values: Vec<i64> =
                values.split(',').map(|value| value.trim().parse().ok()).collect::<Option<_>>()?;
            let mut seen = std::collections::HashSet::new();
            values.retain(|value| seen.insert(*value));
            is_name.then(|| Self { name: name.into(), values })
        };
        read().ok_or_else(|| "write a name and its whole numbers, such as TILE=16,8,32".into())
    }
}

/// A launch whose sizes are expressions of the parameters.
#[derive(Clone, Debug)]
pub struct Template {
    pub parameters: Vec<Parameter>,
    pub constraints: Vec<String>,
    /// Each up to three expressions, split by commas.
    pub grid: String,
    pub block: String,
    pub shared_bytes: String,
    pub arguments: Vec<ArgumentSpec>,
}

pub struct Configuration {
    pub values: Map<String, Value>,
    pub launch: LaunchSpec,
}

impl Template {
    /// The default comes first.
    pub fn configurations(&self) -> Result<Vec<Configuration>, KernelError> {
        let constraints = self.constraints.iter().map(|text| Expression::new(text)).collect::<Result<Vec<_>, _>>()?;
        let (grid, block) = (Expression::sizes(&self.grid)?, Expression::sizes(&self.block)?);
        let shared_bytes = Expression::new(&self.shared_bytes)?;
        let count = self.parameters.iter().fold(1_usize, |all, it| all.saturating_mul(it.values.len()));
        let too_many = || {
            KernelError::BadSpace(format!(
                "there are over {MOST_COMBINATIONS} combinations, or {MOST_CONFIGURATIONS} within the constraints"
            ))
        };
        let (mut found, mut scope) = (Vec::new(), Scope::new()?);
        'combinations: for number in 0..Some(count).filter(|count| *count <= MOST_COMBINATIONS).ok_or_else(too_many)? {
            let (mut values, mut rest) = (Map::new(), number);
            for Parameter { name, values: own } in &self.parameters {
                let value;
                (value, rest) = (own[rest % own.len()], rest / own.len());
                scope.set(name, value)?;
                values.insert(name.clone(), value.into()).map_or(Ok(()), |_| Err(fault(name, "it is given twice")))?;
            }
            for constraint in &constraints {
                match (constraint.holds(&scope), number) {
                    (Ok(true), _) => {}
                    (Ok(false), 0) => {
                        return Err(fault(
                            constraint.text,
                            "the default, which is each parameter's first value, breaks it",
                        ));
                    }
                    (Err(error), 0) => return Err(error),
                    _ => continue 'combinations,
                }
            }
            let sizes =
                |[x, y, z]: &[Expression; 3]| Ok::<_, KernelError>([x.size(&scope)?, y.size(&scope)?, z.size(&scope)?]);
            let (grid, block, shared_bytes) = (sizes(&grid)?, sizes(&block)?, shared_bytes.size(&scope)?);
            found.push(Configuration {
                values,
                launch: LaunchSpec { grid, block, shared_bytes, arguments: self.arguments.clone() },
            });
            (found.len() <= MOST_CONFIGURATIONS).then_some(()).ok_or_else(too_many)?;
        }
        Ok(found)
    }
}
