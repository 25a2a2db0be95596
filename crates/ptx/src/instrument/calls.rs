//! Which functions a kernel reaches, and which calls a thread may not come back from.

use crate::{Function, Instruction, Module};
use std::collections::{BTreeMap, BTreeSet};

/// The driver's own functions, which return or else end the whole launch.
const RETURNING: [&str; 5] = ["vprintf", "malloc", "free", "__assertfail", "__assert_fail"];

fn callee(call: &Instruction) -> Option<&str> {
    if call.stem() != "call" {
        return None;
    }
    call.operands.iter().find_map(|operand| operand.name())
}

/// Why `function` is not known whole, if so. A statement that was not read may be a branch.
pub fn unread(module: &Module, function: &Function) -> Option<String> {
    let lines = function.position.line..=function.braces[1].line;
    let fault = module.diagnostics.iter().find(|it| lines.contains(&it.position.line) || lines.is_empty())?;
    Some(format!("a statement cannot be read: {fault}"))
}

/// A module's call graph.
pub struct Calls<'m> {
    module: &'m Module,
    by_name: BTreeMap<&'m str, &'m Function>,
    /// Functions from which every thread comes back.
    returning: BTreeSet<&'m str>,
}

impl<'m> Calls<'m> {
    /// Starts from the functions without an `exit`, and strikes out callers of others until none is left.
    pub fn new(module: &'m Module) -> Self {
        let mut calls = Self { module, by_name: BTreeMap::new(), returning: RETURNING.into() };
        for function in &module.functions {
            calls.by_name.insert(&function.name, function);
            if unread(module, function).is_none() && function.instructions.iter().all(|it| it.stem() != "exit") {
                calls.returning.insert(&function.name);
            }
        }
        loop {
            let before = calls.returning.len();
            for function in &module.functions {
                if function.instructions.iter().any(|call| calls.may_exit(call)) {
                    calls.returning.remove(function.name.as_str());
                }
            }
            if calls.returning.len() == before {
                return calls;
            }
        }
    }

    fn resolve(&self, name: &'m str) -> &'m str {
        self.module.aliases.get(name).map_or(name, String::as_str)
    }

    /// Whether it is a call in which a thread may end.
    pub fn may_exit(&self, call: &'m Instruction) -> bool {
        callee(call).is_some_and(|name| !self.returning.contains(self.resolve(name)))
    }

    /// The names of `kernels` and of all that they call. A call through a pointer may reach any function.
    pub fn reached_from(&self, kernels: &[String]) -> BTreeSet<&'m str> {
        let mut found = BTreeSet::new();
        let mut open: Vec<&Function> = self.module.kernels().filter(|it| kernels.contains(&it.name)).collect();
        while let Some(function) = open.pop() {
            if !found.insert(function.name.as_str()) {
                continue;
            }
            for name in function.instructions.iter().filter_map(callee).filter(|name| !RETURNING.contains(name)) {
                if let Some(called) = self.by_name.get(self.resolve(name)) {
                    open.push(called);
                } else {
                    let callable = self.module.functions.iter().filter(|it| !it.is_kernel);
                    open.extend(callable.filter(|it| !found.contains(it.name.as_str())));
                }
            }
        }
        found
    }
}
