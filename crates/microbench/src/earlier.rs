//! Lets a sweep go on with the loops that it began with, although a later release writes some of them otherwise.

use crate::assemble::{Unit, assemble};
use crate::{Build, BuildError, BuiltModule, Entry, Tools, module_text};
use picojoule_types::{Benchmark, Module};

impl Build {
    /// Puts each built-in loop of `earlier` in the place of today's. The same tools give the same machine code, so its
    /// verdict stands. A user's own loop that has changed is left as it is, for the caller to refuse.
    pub fn go_back_to(&mut self, earlier: &[Benchmark], entries: &[&Entry], tools: Tools) -> Result<(), BuildError> {
        let mut units = Vec::new();
        for old in earlier.iter().filter(|old| old.axis.is_none()) {
            let row = old.derived_from.as_ref().unwrap_or(&old.id);
            let Some(entry) = entries.iter().find(|entry| entry.id == *row && entry.place.is_none()) else { continue };
            let today = self.benchmarks.iter().position(|new| new.id == old.id).map(|at| self.benchmarks.remove(at));
            if let Some(new) = today.as_ref().filter(|new| new.has_the_loop_of(old) && new.verdict.is_measurable()) {
                self.benchmarks.push(Benchmark { alias_of: old.alias_of.clone(), ..new.clone() });
                continue;
            }
            // Variants have since been named in the stored companions, and will be again.
            let companions = today.map_or_else(|| old.companions.clone(), |new| new.companions);
            self.benchmarks.push(Benchmark { companions, ..old.clone() });
            for module in &mut self.modules {
                module.benchmarks.retain(|id| *id != old.id);
            }
            if old.verdict.is_measurable() {
                units
                    .push((Unit { id: &old.id, ptx_version: &entry.recipe().ptx_version, text: old.ptx.clone() }, old));
            }
        }
        self.benchmarks.sort_by_key(|new| earlier.iter().position(|old| old.id == new.id));
        self.modules.retain(|module| !module.benchmarks.is_empty());

        let (audited, unread): (Vec<_>, Vec<_>) = units.into_iter().partition(|(_, old)| old.verdict.has_passed());
        for (unit, _) in unread {
            let ptx = module_text(crate::richest(tools.arch()), unit.ptx_version, [unit.text.as_str()]);
            self.modules
                .push(BuiltModule { module: Module { ptx, cubin: None }, benchmarks: vec![unit.id.to_owned()] });
        }
        if let Tools::Auditing(toolkit) = tools {
            let units: Vec<Unit> = audited.into_iter().map(|(unit, _)| unit).collect();
            let modules = assemble(&units, toolkit)?.modules.into_iter();
            self.modules.extend(modules.map(|(module, benchmarks)| BuiltModule { module, benchmarks }));
        }
        Ok(())
    }
}
