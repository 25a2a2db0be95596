//! The ways to write a row's loop, and the one that is known to pass the audit on each architecture.

use crate::{Entry, Recipe, generate::Kernel};
use picojoule_types::{Arch, Verdict, release};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// No driver that picojoule runs on has an older compiler.
const OLDEST_DRIVER: u32 = 12;

/// The tests read this file, so it is never the empty default.
static SHIPPED: LazyLock<Shipped> =
    LazyLock::new(|| toml::from_str(include_str!("../microbench-ptx/forms.toml")).unwrap_or_default());

/// One way to write an entry's loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Form {
    /// Counts the recipe's own forms from 0, and then each of them reshaped.
    pub number: usize,
    /// Code outside a loop can sway the assembler inside it, so each form is also tried without its stamps.
    pub stamps: bool,
}

/// `forms.toml`.
#[derive(Default, Deserialize)]
struct Shipped {
    /// The architectures that were audited, in rising order.
    surveyed: Vec<u32>,
    /// By id, where that is anything but the first form, with stamps, passing everywhere.
    rows: BTreeMap<String, Vec<Choice>>,
}

/// The best form of a row on some architectures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub on: Vec<u32>,
    pub form: usize,
    pub stamps: bool,
    /// The releases of CUDA with which even this form does not pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fails_with: Vec<String>,
}

/// An architecture that was not surveyed is most like the nearest below it.
fn shipped(id: &str, arch: Arch) -> Option<&'static Choice> {
    let nearest = SHIPPED.surveyed.iter().rfind(|number| **number <= arch.number)?;
    SHIPPED.rows.get(id)?.iter().find(|choice| choice.on.contains(nearest))
}

fn recipes(entry: &Entry) -> impl Iterator<Item = Recipe> {
    entry.recipes.iter().cloned().chain(entry.recipes.iter().flat_map(Recipe::reshaped))
}

impl Form {
    pub const USUAL: Self = Self { number: 0, stamps: true };

    /// The best first.
    pub fn all(entry: &Entry) -> impl Iterator<Item = Self> {
        let numbers = recipes(entry).enumerate().map(|(number, _)| number);
        numbers.flat_map(|number| [true, false].map(|stamps| Self { number, stamps }))
    }

    /// The one to try first, or the only one if no audit follows. Nothing then vouches for stamps in a user's loop.
    pub fn first(entry: &Entry, arch: Arch, is_audited: bool) -> Self {
        match shipped(&entry.id, arch) {
            Some(choice) => Self { number: choice.form, stamps: choice.stamps },
            None => Self { stamps: is_audited || entry.place.is_none(), ..Self::USUAL },
        }
    }

    /// What an audit tries if the first is rejected.
    pub fn others(entry: &Entry, arch: Arch) -> impl Iterator<Item = Self> {
        let first = Self::first(entry, arch, true);
        Self::all(entry).filter(move |form| *form != first)
    }

    pub fn recipe(self, entry: &Entry) -> Result<Recipe, String> {
        let recipe = recipes(entry).nth(self.number).ok_or_else(|| format!("it has no form {}", self.number))?;
        Ok(Recipe { stamps: self.stamps, ..recipe })
    }
}

/// Says what is known of a kernel whose machine code nobody will read. One that may be folded is not launched.
pub fn judge_unread(kernel: &mut Kernel, arch: Arch) {
    let verdict = &mut kernel.benchmark.verdict;
    if !verdict.is_unaudited() {
        return;
    }
    let claimed = kernel.recipe.unassembled_verdict(arch);
    if !claimed.is_unaudited() {
        *verdict = claimed;
        return;
    }
    let releases = shipped(&kernel.benchmark.id, arch).into_iter().flat_map(|choice| &choice.fails_with);
    let failing: Vec<&str> = releases.map(String::as_str).filter(|it| release(it) >= vec![OLDEST_DRIVER]).collect();
    if !failing.is_empty() {
        let releases = failing.join(" and ");
        let reason = format!("its loop fails the audit with CUDA {releases}, so it is launched only after an audit");
        *verdict = Verdict::Rejected { reason };
    }
}
