//! Expressions of a kernel's parameters, on whole numbers as in C.

use crate::KernelError;
use evalexpr::{
    ContextWithMutableFunctions, ContextWithMutableVariables, EvalexprError, EvalexprResult, Function, HashMapContext,
    Node, Value, build_operator_tree,
};

const LONGEST_EXPRESSION: usize = 500;

pub fn fault(text: &str, problem: impl std::fmt::Display) -> KernelError {
    KernelError::BadSpace(format!("`{text}`: {problem}"))
}

fn explained(text: &str, error: EvalexprError) -> KernelError {
    match error {
        EvalexprError::VariableIdentifierNotFound(name) => fault(text, format!("`{name}` is no parameter")),
        EvalexprError::DivisionError { .. } | EvalexprError::ModulationError { .. } => {
            fault(text, "it divides by zero")
        }
        _ => fault(
            text,
            "it is no expression of the kind that is needed; write as in C, such as `32 <= BX && BX <= 256`",
        ),
    }
}

/// Each word, with what stands between it and the next.
pub fn words(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_outside = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    text.split_inclusive(is_outside).map(move |piece| piece.split_at(piece.trim_end_matches(is_outside).len()))
}

/// Kernel Tuner's restrictions are Python.
fn in_c(word: &str) -> &str {
    match word {
        "and" => "&&",
        "or" => "||",
        _ => word,
    }
}

/// Division that rounds up.
fn cdiv(arguments: &Value) -> EvalexprResult<Value> {
    let pair = arguments.as_fixed_len_tuple(2)?;
    let amount = pair[0].as_int()?;
    let step = pair[1].as_int()?;
    let Some(whole) = amount.checked_div(step) else {
        return Err(EvalexprError::DivisionError { dividend: amount.into(), divisor: step.into() });
    };
    Ok((whole + i64::from(amount % step > 0)).into())
}

/// The parameters' present values.
pub struct Scope(HashMapContext);

impl Scope {
    pub fn new() -> Result<Self, KernelError> {
        let mut context = HashMapContext::new();
        context.set_function("cdiv".into(), Function::new(cdiv)).map_err(|error| fault("cdiv", error))?;
        Ok(Self(context))
    }

    pub fn set(&mut self, name: &str, value: i64) -> Result<(), KernelError> {
        self.0.set_value(name.into(), value.into()).map_err(|error| fault(name, error))
    }
}

pub struct Expression<'t> {
    pub text: &'t str,
    tree: Node,
}

impl<'t> Expression<'t> {
    pub fn new(text: &'t str) -> Result<Self, KernelError> {
        if text.len() > LONGEST_EXPRESSION {
            return Err(KernelError::BadSpace(format!(
                "an expression is longer than the limit of {LONGEST_EXPRESSION} characters"
            )));
        }
        let spelled: String = words(text).flat_map(|(word, rest)| [in_c(word), rest]).collect();
        Ok(Self { text, tree: build_operator_tree(&spelled).map_err(|error| explained(text, error))? })
    }

    /// Up to three, split by the commas outside brackets.
    pub fn sizes(text: &'t str) -> Result<[Self; 3], KernelError> {
        let mut parts = Vec::new();
        let mut start = 0;
        let mut depth = 0;
        for (at, letter) in text.char_indices() {
            match letter {
                '(' => depth += 1,
                ')' => depth -= 1,
                ',' if depth == 0 => {
                    parts.push(&text[start..at]);
                    start = at + 1;
                }
                _ => {}
            }
        }
        parts.push(&text[start..]);
        let size = |axis: usize| Self::new(parts.get(axis).unwrap_or(&"1"));
        let sizes = [size(0)?, size(1)?, size(2)?];
        if parts.len() > sizes.len() {
            return Err(fault(text, "it has more than three sizes"));
        }
        Ok(sizes)
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool, KernelError> {
        self.tree.eval_boolean_with_context(&scope.0).map_err(|error| explained(self.text, error))
    }

    /// One that no launch can have fails with that launch.
    pub fn size(&self, scope: &Scope) -> Result<u32, KernelError> {
        let size = self.tree.eval_number_with_context(&scope.0).map_err(|error| explained(self.text, error))?;
        if size.fract() != 0.0 {
            return Err(fault(self.text, format!("{size} is no whole number")));
        }
        Ok(size as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::{Expression, Scope};

    #[test]
    fn sizes_are_reckoned_as_in_c() {
        let mut scope = Scope::new().unwrap();
        scope.set("BX", 96).unwrap();
        let sizes = Expression::sizes("(960 + BX - 1) / BX, max(1, cdiv(961, BX))").unwrap();
        assert_eq!(sizes.map(|it| it.size(&scope).unwrap()), [10, 11, 1]);
        assert!(Expression::new("BX > 32 and (BX < 64 or BX % 32 == 0)").unwrap().holds(&scope).unwrap());
        for wrong in ["cdiv(1, 0)", "BX / 7.0", "BY"] {
            assert!(Expression::new(wrong).unwrap().size(&scope).is_err());
        }
    }
}
