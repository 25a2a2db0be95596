//! Audits each form of each loop with several toolkits, to find the one that the driver can be given unread.

use crate::build::{Builder, companions_first};
use crate::forms::{Choice, Form};
use crate::{BuildError, Entry, Tools, generate::Kernel, judge::judge_values};
use picojoule_toolkit::Toolkit;
use picojoule_types::Verdict;
use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

const HEADING: &str =
    "# The form of each loop that passes the audit with every toolkit, where that is not the first one with stamps.
# A sweep without an audit launches these, and an audit tries them first. `scripts/survey-forms` writes this file.
";

/// The best form of each loop on some architectures.
#[derive(Default)]
pub struct Survey {
    surveyed: Vec<u32>,
    rows: BTreeMap<String, Vec<Choice>>,
    values: Values,
}

/// Whether a loop's values stay alive, by its text. That is the same for every toolkit and architecture.
#[derive(Default)]
struct Values(Mutex<HashMap<String, Option<Verdict>>>);

impl Values {
    fn judge(&self, kernel: &mut Kernel) {
        let known = self.0.lock().ok().and_then(|known| known.get(&kernel.benchmark.ptx).cloned());
        match known {
            Some(None) => {}
            Some(Some(rejection)) => kernel.benchmark.verdict = rejection,
            None => {
                judge_values(kernel);
                let rejection = Some(kernel.benchmark.verdict.clone()).filter(|verdict| !verdict.has_passed());
                if let Ok(mut known) = self.0.lock() {
                    known.insert(kernel.benchmark.ptx.clone(), rejection);
                }
            }
        }
    }
}

/// Such as `12.4`.
fn cuda_release(toolkit: &Toolkit) -> String {
    toolkit.assembler.version().split('.').take(2).collect::<Vec<_>>().join(".")
}

/// Whether a sweep that went by the recipe alone would measure something else than it meant to.
fn fails(audited: &Verdict, claimed: &Verdict) -> bool {
    claimed.is_unaudited() && !audited.is_measurable()
}

/// One attempt with each toolkit, from the newest: whether it failed. The fewest failures win, and then the oldest.
fn badness(failures: &[bool]) -> (usize, &[bool]) {
    (failures.iter().filter(|failed| **failed).count(), failures)
}

impl Survey {
    /// Adds one architecture, which all `toolkits` are for. They come newest first, and architectures oldest first.
    pub fn add(&mut self, entries: &[&Entry], toolkits: &[Toolkit]) -> Result<(), BuildError> {
        let Some(arch) = toolkits.first().map(|toolkit| toolkit.arch) else { return Ok(()) };
        self.surveyed.push(arch.number);
        let mut builders: Vec<Builder> = toolkits.iter().map(|it| Builder::new(entries, Tools::Auditing(it))).collect();
        for level in companions_first(entries) {
            for (id, (form, failures)) in best_forms(&level, &mut builders, &self.values)? {
                let failing = toolkits.iter().zip(failures).filter(|(_, failed)| *failed);
                let fails_with: Vec<String> = failing.map(|(toolkit, _)| cuda_release(toolkit)).collect();
                if form != Form::USUAL || !fails_with.is_empty() {
                    self.note(id, Choice { on: vec![arch.number], form: form.number, stamps: form.stamps, fails_with });
                }
            }
        }
        Ok(())
    }

    fn note(&mut self, id: String, choice: Choice) {
        let choices = self.rows.entry(id).or_default();
        match choices.iter_mut().find(|other| Choice { on: choice.on.clone(), ..(*other).clone() } == choice) {
            Some(alike) => alike.on.extend(choice.on),
            None => choices.push(choice),
        }
    }

    /// The text of `forms.toml`.
    pub fn text(&self) -> Result<String, toml::ser::Error> {
        let mut text = format!("{HEADING}\nsurveyed = {:?}\n\n[rows]\n", self.surveyed);
        for (id, choices) in &self.rows {
            text += &format!("{id:?} = {}\n", toml::Value::try_from(choices)?);
        }
        Ok(text)
    }
}

/// By id, the form that fails with the fewest builders, and which those are.
fn best_forms(
    entries: &[&Entry],
    builders: &mut [Builder],
    values: &Values,
) -> Result<BTreeMap<String, (Form, Vec<bool>)>, BuildError> {
    let mut best: BTreeMap<String, (Form, Vec<bool>)> = BTreeMap::new();
    let mut open: Vec<_> = entries.iter().map(|entry| (entry, Form::all(entry))).collect();
    while let Some(first) = builders.first() {
        let mut forms = Vec::new();
        let mut kernels = Vec::new();
        for (entry, left) in &mut open {
            if let Some((form, kernel)) = left.find_map(|form| Some((form, first.kernel(entry, form).ok()?))) {
                forms.push(form);
                kernels.push(kernel);
            }
        }
        if kernels.is_empty() {
            break;
        }
        let mut failures = vec![Vec::new(); kernels.len()];
        for builder in builders.iter_mut() {
            let mut judged = kernels.clone();
            builder.judge_audited(&mut judged, |kernel| values.judge(kernel))?;
            for (kernel, failed) in judged.into_iter().zip(&mut failures) {
                failed.push(fails(&kernel.benchmark.verdict, &kernel.recipe.unassembled_verdict(builder.arch())));
                builder.keep(kernel);
            }
        }
        for ((kernel, form), failed) in kernels.into_iter().zip(forms).zip(failures) {
            let id = kernel.benchmark.id;
            if best.get(&id).is_none_or(|(_, known)| badness(&failed) < badness(known)) {
                best.insert(id, (form, failed));
            }
        }
        open.retain(|(entry, _)| best.get(&entry.id).is_some_and(|(_, failed)| failed.contains(&true)));
    }
    Ok(best)
}
