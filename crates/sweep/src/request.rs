//! What a user asks of a sweep, and the recipes that it then needs.

use crate::Plan;
use picojoule_bench::{ClockChoice, Sensing};
use picojoule_microbench::{Catalogue, CatalogueError, Entry, Extras};
use picojoule_types::{Axis, Method, MethodError, Order, Role, SweepProfile};

/// What is left out is the usual for a new run, and what it was for one that is resumed.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Patterns of rows. Without any, the profile decides.
    pub only: Vec<String>,
    /// How much to measure.
    pub profile: Option<SweepProfile>,
    /// The device time to spend, in place of the profile's.
    pub budget_s: Option<f64>,
    /// End this soon after the start, whatever assembling and loading take.
    pub within_s: Option<f64>,
    /// Each adds a variant of every row that can take it.
    pub axes: Vec<Axis>,
    /// Read every plateau for this long, and repeat all rows alike.
    pub fixed_s: Option<f64>,
    /// Also measure what the published methods need.
    pub baselines: bool,
    /// Lock the clock while measuring.
    pub clock: Option<ClockChoice>,
    /// Resumes the run in the folder, or starts one if there is none.
    pub resume: bool,
    /// How long to wait for a meter, for NVML, or for another process to leave.
    pub patience_s: f64,
    /// Names and values of the method's settings that are not to be the usual ones.
    pub settings: Vec<(String, String)>,
}

impl Request {
    /// What a new run saves of this.
    pub fn order(&self, jit: bool) -> Order {
        let Self { only, profile, budget_s, axes, fixed_s, baselines, .. } = self.clone();
        Order { only, profile: profile.unwrap_or_default(), budget_s, axes, jit, fixed_s, baselines }
    }

    /// `method` with this request's settings.
    pub fn method(&self, mut method: Method) -> Result<Method, MethodError> {
        for (name, value) in &self.settings {
            method.set(name, value)?;
        }
        Ok(method)
    }

    /// The plan for a saved `order` and `method`.
    pub fn plan(&self, order: &Order, method: Method, seed: u64, selection: &Selection, sensing: Sensing) -> Plan {
        let core = selection.entries.iter().filter(|entry| entry.is_core).map(|entry| entry.id.clone()).collect();
        Plan { order: order.clone(), method, seed, patience_s: self.patience_s, core, sensing }
    }
}

/// The recipes to build for a run.
pub struct Selection<'c> {
    /// The chosen ones, and those that the method needs beside them.
    pub entries: Vec<&'c Entry>,
    /// The further loops to derive from them.
    pub extras: Extras,
}

impl<'c> Selection<'c> {
    /// For a sweep of the rows that `order` names.
    pub fn of_order(catalogue: &'c Catalogue, order: &Order) -> Result<Self, CatalogueError> {
        let mut chosen = catalogue.matching(&order.only)?;
        if order.only.is_empty() && order.profile == SweepProfile::Quick {
            chosen.retain(|entry| entry.is_core);
        }
        Ok(Self::of_rows(catalogue, &chosen, order.baselines))
    }

    /// For a sweep of these rows.
    pub fn of_rows(catalogue: &'c Catalogue, chosen: &[&Entry], baselines: bool) -> Self {
        let mut roles = vec![Role::Floor, Role::Reference, Role::LoopControl];
        if baselines {
            roles.push(Role::Baseline);
        }
        let mut entries = catalogue.completed(chosen, &roles);
        entries.extend(catalogue.mixes_of(&entries));
        Self { entries, extras: Extras { aliases: true, latencies: true, resized: baselines } }
    }

    /// For a sweep of the recipes with these ids, even those that only test the method.
    pub fn of_ids(catalogue: &'c Catalogue, ids: &[&str]) -> Self {
        Self::of_rows(catalogue, &named(catalogue, ids), false)
    }

    /// No more than these recipes, their companions, and those with these `roles`.
    pub fn bare(catalogue: &'c Catalogue, ids: &[&str], roles: &[Role]) -> Self {
        Self { entries: catalogue.completed(&named(catalogue, ids), roles), extras: Extras::default() }
    }
}

fn named<'c>(catalogue: &'c Catalogue, ids: &[&str]) -> Vec<&'c Entry> {
    catalogue.entries().iter().filter(|entry| ids.contains(&entry.id.as_str())).collect()
}

impl crate::Experiment {
    /// The recipes that it launches.
    pub fn selection(self, catalogue: &Catalogue, short: bool) -> Selection<'_> {
        match self {
            Self::Nvml => Selection::bare(catalogue, &[], &[]),
            // As a sweep builds them, so that one after it finds them in the cache.
            Self::Loops => {
                let chosen: Vec<&Entry> = catalogue.rows().filter(|entry| entry.is_core || !short).collect();
                Selection::of_rows(catalogue, &chosen, false)
            }
            Self::Holds => {
                let rows = if short { &Self::LONG_ROWS[..2] } else { &Self::LONG_ROWS };
                Selection::bare(catalogue, rows, &[Role::Floor, Role::Reference, Role::LoopControl])
            }
            _ => Selection::bare(catalogue, &Self::KERNELS, &[Role::Floor, Role::Reference]),
        }
    }
}
