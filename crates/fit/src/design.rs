//! The model as a linear system, one equation per load, whether a sweep held it or somebody else did:
//!
//! `power = floor + leakage(temperature) + clock term + activity x SMs + sum of rate x energy + bend + effects + drift`

use crate::effects::Effect;
use picojoule_types::FitSettings;
use std::collections::{BTreeMap, HashMap, btree_map::Entry};

/// Rates enter in 10^12 per second, so that energies come out in picojoules.
pub const PER_TERA: f64 = 1e-12;

// The unknowns that every design has, in the order of `shared_unknowns`.
pub const FLOOR: usize = 0;
pub const ACTIVITY: usize = 1;
pub const LOOP_CONTROL: usize = 2;
pub const FAST_LEAKAGE: usize = 3;
pub const LEAKAGE_CURVATURE: usize = 4;
pub const SLOW_LEAKAGE: usize = 5;
const CLOCK: usize = 6;
const BEND: usize = 7;
/// Power that creeps up through the run would pass for leakage too, as the card also warms.
pub const CREEP: usize = 8;

/// An unknown, and the factor that it has in an equation.
pub type Term = (usize, f64);

/// What a rate is charged to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payer<'a> {
    Row(&'a str),
    LoopControl,
    /// Another kind of loop's own cost, by its name.
    Overhead(String),
}

/// One steady load and the power that it drew.
#[derive(Clone, Debug, Default)]
pub struct Load<'a> {
    /// Loads of one loop do the same work, at any rate. The floor has none.
    pub loop_id: Option<&'a str>,
    /// Its rate, in any unit that its loop keeps to.
    pub pace: f64,
    /// Threads' instructions a second.
    pub work: Vec<(Payer<'a>, f64)>,
    /// The SMs that issue.
    pub sms: f64,
    pub power_w: f64,
    /// Than the table's temperature: the die now, and over the last minute or so.
    pub warmer_c: f64,
    pub slow_warmer_c: f64,
    /// The clock's relative distance from the working clock.
    pub clock_offset: f64,
    /// How far the model may be off for it alone, as a standard deviation.
    pub doubt_w: f64,
    /// How far through the run it came, from -0.5 to 0.5.
    pub progress: f64,
    /// Each with the factor that its unknown has here.
    pub effects: Vec<(Effect, f64)>,
}

#[derive(Clone, Debug)]
pub struct Unknown {
    pub name: String,
    pub non_negative: bool,
    /// Only terms that a short run cannot pin down have one.
    /// It keeps them from running wild, and what it leaves open widens every interval.
    pub prior: Option<Prior>,
}

/// A normal distribution.
#[derive(Clone, Copy, Debug)]
pub struct Prior {
    pub mean: f64,
    pub deviation: f64,
}

impl Prior {
    pub fn about_zero(deviation: f64) -> Self {
        Self { mean: 0.0, deviation }
    }
}

impl Unknown {
    fn signed(name: &str) -> Self {
        Self { name: name.into(), non_negative: false, prior: None }
    }

    fn non_negative(name: &str) -> Self {
        Self { non_negative: true, ..Self::signed(name) }
    }

    fn with_prior(self, prior: Prior) -> Self {
        Self { prior: Some(prior), ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Equation {
    pub terms: Vec<Term>,
    pub power_w: f64,
    /// See [`Load::doubt_w`].
    pub doubt_w: f64,
    /// The SMs that issue, as a share of the most that any load has. It is the weight of its loop's own intercept.
    pub sm_share: f64,
}

impl Equation {
    pub fn is_finite(&self) -> bool {
        self.power_w.is_finite() && self.terms.iter().all(|(_, factor)| factor.is_finite())
    }
}

pub struct Design<'a> {
    pub unknowns: Vec<Unknown>,
    pub equations: Vec<Equation>,
    /// The unknown of each row that some load executes.
    pub columns: HashMap<&'a str, usize>,
    /// The unknown of each effect that some load has.
    pub effects: BTreeMap<Effect, usize>,
    /// The equations of each loop.
    pub loops: Vec<Vec<usize>>,
    /// The equations of the floor.
    pub rests: Vec<usize>,
    pub lowest_w: f64,
    /// The loads came in a random order. Otherwise drift can hide that the loops' intercepts differ.
    pub is_shuffled: bool,
    /// See [`crate::ripple`].
    pub ripples: bool,
    /// An eigenvalue of the scaled normal matrix below this is a direction that the data do not see.
    pub blind_eigenvalue: f64,
    overheads: BTreeMap<String, usize>,
    most_sms: f64,
}

fn shared_unknowns(settings: &FitSettings) -> Vec<Unknown> {
    let leakage = Prior { mean: settings.leakage_w_per_c, deviation: settings.leakage_deviation_w_per_c };
    vec![
        Unknown::signed("the floor"),
        // On a real card, a loop's line in rate can pass below the power of sleeping warps.
        Unknown::signed("the activity cost"),
        Unknown::non_negative("loop control"),
        Unknown::non_negative("leakage").with_prior(leakage),
        Unknown::non_negative("leakage's curvature").with_prior(Prior::about_zero(0.02)),
        Unknown::non_negative("slow leakage").with_prior(Prior::about_zero(0.02)),
        Unknown::signed("the clock term").with_prior(Prior::about_zero(500.0)),
        Unknown::signed("the bend of power in rate").with_prior(Prior::about_zero(3e-4)),
        Unknown::signed("creep").with_prior(Prior::about_zero(10.0)),
    ]
}

/// Voltage droop and regulator losses bend power away from a line in rate, by the square of the load. This
/// term is zero at no work and at the loop's fastest, so a row stays the slope between those two.
fn bend_w2(load: &Load, fastest: &Load, floor_w: f64) -> f64 {
    if fastest.pace <= 0.0 {
        return 0.0;
    }
    let share = load.pace / fastest.pace;
    share * (share - 1.0) * (fastest.power_w - floor_w).powi(2)
}

impl<'a> Design<'a> {
    pub fn new(loads: &[Load<'a>], settings: &FitSettings) -> Self {
        let mut design = Self {
            unknowns: shared_unknowns(settings),
            equations: Vec::new(),
            columns: HashMap::new(),
            loops: Vec::new(),
            rests: Vec::new(),
            lowest_w: loads.iter().map(|load| load.power_w).fold(f64::INFINITY, f64::min),
            is_shuffled: true,
            ripples: false,
            blind_eigenvalue: 1e-9,
            overheads: BTreeMap::new(),
            effects: BTreeMap::new(),
            most_sms: loads.iter().map(|load| load.sms).fold(1.0, f64::max),
        };
        let mut loops: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (at, load) in loads.iter().enumerate() {
            design.add_unknowns(load);
            design.equations.extend(design.equation(load));
            match load.loop_id {
                Some(id) => loops.entry(id).or_default().push(at),
                None => design.rests.push(at),
            }
        }
        design.loops = loops.into_values().collect();
        design.add_bends(loads);
        design
    }

    fn add_unknowns(&mut self, load: &Load<'a>) {
        for (payer, _) in &load.work {
            let next = self.unknowns.len();
            match payer {
                Payer::Row(id) if !self.columns.contains_key(id) => {
                    self.columns.insert(id, next);
                    self.unknowns.push(Unknown::non_negative(&format!("`{id}`")));
                }
                Payer::Overhead(name) if !self.overheads.contains_key(name) => {
                    self.overheads.insert(name.clone(), next);
                    self.unknowns.push(Unknown::non_negative(name));
                }
                _ => {}
            }
        }
        for &(effect, _) in &load.effects {
            if let Entry::Vacant(slot) = self.effects.entry(effect) {
                slot.insert(self.unknowns.len());
                self.unknowns.push(Unknown::signed(effect.name()).with_prior(effect.prior()));
            }
        }
    }

    fn add_bends(&mut self, loads: &[Load]) {
        for own in &self.loops {
            let fastest = own.iter().map(|&at| &loads[at]).max_by(|a, b| a.pace.total_cmp(&b.pace));
            let Some(fastest) = fastest else { continue };
            for &at in own {
                self.equations[at].terms.push((BEND, bend_w2(&loads[at], fastest, self.lowest_w)));
            }
        }
    }

    /// For loads that span too few degrees to show how leakage curves.
    pub fn without_curvature(mut self) -> Self {
        self.unknowns[LEAKAGE_CURVATURE].prior = Some(Prior::about_zero(1e-9));
        self
    }

    pub fn unknown(&self, payer: &Payer) -> Option<usize> {
        match payer {
            Payer::Row(id) => self.columns.get(id).copied(),
            Payer::LoopControl => Some(LOOP_CONTROL),
            Payer::Overhead(name) => self.overheads.get(name).copied(),
        }
    }

    /// Of any load, also one that was kept out of the fit, if all its work has unknowns. The work's terms come first.
    pub fn equation(&self, load: &Load) -> Option<Equation> {
        let mut terms = Vec::new();
        for (payer, rate) in &load.work {
            terms.push((self.unknown(payer)?, rate * PER_TERA));
        }
        terms.extend([
            (ACTIVITY, load.sms),
            (FLOOR, 1.0),
            (FAST_LEAKAGE, load.warmer_c),
            (LEAKAGE_CURVATURE, load.warmer_c.powi(2)),
            (SLOW_LEAKAGE, load.slow_warmer_c),
            (CLOCK, load.clock_offset),
            (CREEP, load.progress),
        ]);
        terms.extend(self.terms_of(&load.effects));
        Some(Equation { terms, power_w: load.power_w, doubt_w: load.doubt_w, sm_share: load.sms / self.most_sms })
    }

    /// For those of `effects` that some load has.
    pub fn terms_of(&self, effects: &[(Effect, f64)]) -> Vec<Term> {
        effects.iter().filter_map(|(effect, factor)| Some((*self.effects.get(effect)?, *factor))).collect()
    }

    /// The unknowns of the steps in the floor.
    pub fn steps(&self) -> impl Iterator<Item = usize> {
        let steps = self.effects.iter().filter(|(effect, _)| matches!(effect, Effect::FloorAfterBreak(_)));
        steps.map(|(_, &unknown)| unknown)
    }
}
