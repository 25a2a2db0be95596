//! Which names stand for one register throughout a function.

use crate::{Function, Instruction};
use rustc_hash::FxHashSet;

/// A vector's elements go together.
pub fn whole(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// Those that the function writes, that are no part of a vector, and that no inner scope declares again.
pub struct PlainRegisters<'a>(FxHashSet<&'a str>);

impl<'a> PlainRegisters<'a> {
    /// Those of one function.
    pub fn new(function: &'a Function) -> Self {
        let inner: FxHashSet<&str> =
            function.variables.iter().filter(|it| it.scope != 0).map(|it| it.name.as_str()).collect();
        // `%r<9>` declares names that start with `%r`.
        let is_inner = |name: &str| (1..=name.len()).any(|end| name.get(..end).is_some_and(|it| inner.contains(it)));
        let written = function.instructions.iter().flat_map(Instruction::written);
        Self(written.filter(|name| !name.contains('.') && !is_inner(name)).collect())
    }

    /// Whether `name` means the same register wherever it stands.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }
}
