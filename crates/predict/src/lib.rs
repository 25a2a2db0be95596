//! A kernel's time, power and energy, from its PTX. Touches no hardware.

mod basis;
mod breakdown;
mod cautions;
mod code;
pub mod coverage;
mod demand;
mod energy;
mod fold;
mod index;
mod l1;
mod l2;
mod launch;
mod motion;
mod network;
mod order;
mod ordinary;
mod prices;
mod profile;
mod registers;
mod rivals;
mod sample;
mod schedule;
pub mod score;
mod serial;
pub mod suite;
mod time;
mod total;
mod traffic;
mod unsampled;
pub mod validate;
mod warning;
mod work;

pub use basis::Basis;
pub use demand::{Charge, Demand};
pub use index::{Index, Listing, Match};
pub use launch::{Given, Request, doubts, predict};
pub use ordinary::ordinary_paths;
pub use profile::Profile;
pub use rivals::Rivals;
pub use time::LAUNCH_S;
pub use warning::{PredictWarning, counted_in_launches};

use breakdown::Breakdown;
use picojoule_ptx::{Counts, Function, KernelLaunch, Module, Override, RunError};
use picojoule_types::analysis::Resources;
use picojoule_types::prediction::Prediction;
use picojoule_types::{Estimate, Table, Warning, Warnings};
use prices::Prices;
use std::collections::BTreeMap;

/// The time is taken to be right within this factor, and within its square if the counts rest on assumptions.
const TIME_FACTOR: f64 = 1.5;

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum PredictError {
    #[error("there is no device profile `{0}`")]
    NoSuchDevice(String),
    #[error("the profile {name}: {problem}")]
    BadProfile { name: String, problem: String },
    #[error("the table gives a GPU that cannot be: {0}")]
    TableIsAbsurd(String),
    #[error("the table does not describe its GPU")]
    TableLacksDevice,
    #[error("the table has no floor, or no row with a cost")]
    TableLacksCosts,
    #[error("not one block of this launch fits an SM of {gpu}, for lack of {lacks}")]
    DoesNotFit { gpu: String, lacks: &'static str },
    #[error("neither a table nor a device says which GPU to predict for")]
    NoBasis,
    #[error("{}: {problem}", path.display())]
    BadLaunchList { path: std::path::PathBuf, problem: String },
    #[error("the suite has no family, kernel or launch `{0}`")]
    NotInSuite(String),
    #[error("{name}: {cause}")]
    InLaunch { name: String, cause: Box<Self> },
    #[error(transparent)]
    #[strum(serialize = "interpreter")]
    Run(#[from] RunError),
    #[error(transparent)]
    #[strum(transparent)]
    Kernel(#[from] picojoule_kernel::KernelError),
}

/// One launch of one kernel.
#[derive(Clone, Copy)]
pub struct Subject<'m> {
    pub module: &'m Module,
    pub kernel: &'m Function,
    pub launch: &'m KernelLaunch,
    pub overrides: &'m BTreeMap<u32, Override>,
}

impl Subject<'_> {
    fn blocks(&self) -> f64 {
        self.launch.grid.map(f64::from).iter().product()
    }
}

/// Of what a count leaves out. The model of time does follow the usual `wmma` fragments.
pub fn is_unmodelled(instruction: &picojoule_ptx::Instruction) -> bool {
    !instruction.has_modifier("m16n16k16")
}

/// A GPU's speed, and perhaps its costs.
pub struct Model<'t> {
    profile: Profile,
    costs: Option<(Prices<'t>, Estimate)>,
}

/// A launch whose time has been modelled, ready to be priced.
pub struct Modelled<'a> {
    model: &'a Model<'a>,
    subject: Subject<'a>,
    timing: time::Timing<'a>,
    /// Nothing had to be guessed at.
    pub is_exact: bool,
}

impl<'t> Model<'t> {
    pub fn new(profile: Profile, table: Option<&'t Table>) -> Result<Self, PredictError> {
        let costs = |table: &'t Table| -> Result<_, PredictError> {
            let floor = table.board.floor_w.filter(|_| table.rows.iter().any(|row| row.energy().is_some()));
            Ok((Prices::new(table), floor.ok_or(PredictError::TableLacksCosts)?))
        };
        // A table's costs are those of a card under steady load.
        let profile = Profile { cold_start: profile.cold_start.filter(|_| table.is_none()), ..profile };
        Ok(Self { profile, costs: table.map(costs).transpose()? })
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn warnings(&self) -> Warnings {
        self.costs.iter().flat_map(|(prices, _)| cautions::of_table(prices.table, &self.profile)).collect()
    }

    /// `resources` is asked for late, so that ptxas can work meanwhile.
    pub fn time<'a>(
        &'a self,
        subject: Subject<'a>,
        counts: &Counts<'a>,
        resources: impl FnOnce() -> Option<Resources>,
    ) -> Result<Modelled<'a>, PredictError> {
        let timing = time::time(&subject, counts, &self.profile, resources)?;
        let ordinary = ordinary_paths(counts);
        let is_exact = counts.assumptions.iter().all(|each| ordinary.contains_key(&each.instruction.position.line))
            && counts.external_calls.is_empty()
            && counts.diagnostics.is_empty()
            && !counts.unmodelled.iter().copied().any(is_unmodelled)
            && timing.seen_share >= 0.9
            && timing.imbalance.is_none_or(|ratio| ratio < 2.5)
            && cautions::unknown_length(&timing).is_none();
        Ok(Modelled { model: self, subject, timing, is_exact })
    }
}

impl Modelled<'_> {
    pub fn launch(&self) -> &KernelLaunch {
        self.subject.launch
    }

    pub fn demand(&self) -> Demand {
        Demand::new(&self.timing)
    }

    fn of_time(&self, measured_s: Option<f64>) -> Prediction {
        let (timing, profile) = (&self.timing, &self.model.profile);
        let factor = if self.is_exact { TIME_FACTOR } else { TIME_FACTOR.powi(2) };
        let (time_s, factor) = measured_s.map_or((timing.time_s, factor), |time_s| (time_s, 1.0));
        Prediction {
            kernel: self.subject.kernel.name.clone(),
            gpu: profile.name.clone(),
            constants: profile.source.clone(),
            origin: self.model.costs.as_ref().map(|(prices, _)| prices.table.origin),
            table_source: self
                .model
                .costs
                .as_ref()
                .and_then(|(prices, _)| Some(prices.table.imported.as_ref()?.source.clone())),
            time_s,
            time_low_s: measured_s.unwrap_or(timing.warm_time_s / factor),
            time_high_s: time_s * factor,
            time_is_measured: measured_s.is_some(),
            modelled_time_s: timing.time_s,
            bottleneck: timing.bottleneck.clone(),
            occupancy: timing.residency.clone(),
            utilisation: timing.utilisation.clone(),
            assumptions: cautions::of_time(timing, profile),
            warnings: self.model.warnings().into_iter().chain(cautions::of_sample(timing).map(Warning::from)).collect(),
            ..Prediction::default()
        }
    }

    pub fn predict(&self, measured_s: Option<f64>) -> Prediction {
        let (timing, profile, mut prediction) = (&self.timing, &self.model.profile, self.of_time(measured_s));
        let spent = self.model.costs.as_ref().map(|(prices, _)| energy::spent(timing, prices));
        let mut work_scale = 1.0;
        if let Some(((prices, floor), spent)) = self.model.costs.as_ref().zip(spent.as_deref()) {
            work_scale = total::add_energy(&mut prediction, timing, spent, prices.table, *floor, profile);
            prediction.assumptions.extend(cautions::of_energy(timing, prices));
        }
        let parts = Breakdown {
            module: self.subject.module,
            timing,
            spent: spent.as_deref(),
            time_s: prediction.time_s,
            work_scale,
        };
        (prediction.by_class, prediction.by_level) = (parts.by_class(), parts.by_level());
        (prediction.by_loop, prediction.by_line) = (parts.by_loop(), parts.by_line());
        prediction.uncovered = parts.uncovered();
        if let Some((spent, (prices, _))) = spent.as_ref().zip(self.model.costs.as_ref()) {
            prediction.coverage = Some((1.0 - prediction.uncovered.iter().map(|it| it.share).sum::<f64>()).max(0.0));
            let doubts = cautions::of_rows(&prediction, prices.table, spent);
            prediction.warnings.extend(doubts);
        }
        if let Some(ratio) = measured_s.map(|time_s| time_s / timing.time_s).filter(|it| !(0.2..=5.0).contains(it)) {
            prediction.warnings.add(PredictWarning::TimeFarFromModel { ratio });
        }
        prediction
    }
}
