//! Says whether a sweep's table is to be used, used in part, or made again.

use crate::cautions::implausible_leakage;
use crate::clean::{LEAST_LOAD_W, LEAST_VISITS_FOR_SCATTER};
use crate::effects::Effect;
use crate::model::Model;
use picojoule_stats::median;
use picojoule_types::{Advice, Exception, Flag, Row, Sensor, Status, TableVerdict};

/// With a hidden load in more of the visits, the clean ones cannot be told from the others.
const MOST_HIDDEN_SHARE: f64 = 0.4;
/// Where the readings ripple, a small load shows only in light visits, and stays in the heavy ones.
const MOST_HIDDEN_SHARE_IN_RIPPLE: f64 = 0.15;
/// A disturbed run whose noise alone gives its median row a wider interval than this has not got over that.
const MOST_DISTURBED_NOISE: f64 = 0.07;
/// The same where a load or a step was found. What is left of that moves all rows together, by up to half as much.
const MOST_NOISE_AFTER_A_FIND: f64 = 0.05;
/// A floor that steps this often, with fewer visits than this to each step, follows a load that comes and goes.
const RESTLESS_STEPS: usize = 4;
const VISITS_TO_A_RESTLESS_STEP: usize = 150;
/// A floor that took all the steps allowed has had more. Its free course cannot follow those of this size.
const MOST_UNCOUNTED_STEP_W: f64 = 10.0;
/// Rows are stated for the time before the reference moved. Nothing shows that to be the sound part, so the parts must
/// agree to this share on what work costs.
const MOST_GAIN_SHIFT: f64 = 0.02;
const MORE_TIME: &str = "Resume the sweep with a larger --budget.";

/// Why a row is not to be relied on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    NotMeasured,
    Rejected,
    Flagged(Flag),
}

impl Cause {
    /// The first, if it has several. That all loops are unaudited is said apart.
    fn of(row: &Row, is_audited: bool) -> Option<Self> {
        if row.status == Status::Rejected {
            let was_measurable = row.reason.as_ref().is_some_and(|reason| reason.starts_with("not measured"));
            return Some(if was_measurable { Self::NotMeasured } else { Self::Rejected });
        }
        let mut doubts = row.flags.iter().copied().filter(|flag| flag.casts_doubt());
        doubts.find(|flag| is_audited || *flag != Flag::Unaudited).map(Self::Flagged)
    }

    /// Whether the measurement went wrong, rather than that it was short or has a limit.
    fn spoils(self) -> bool {
        use Flag::{BelowResolution, Implausible, Inconsistent, OffClock, ResultsDiffer};
        matches!(self, Self::Flagged(BelowResolution | Implausible | Inconsistent | OffClock | ResultsDiffer))
    }

    fn name(self) -> String {
        match self {
            Self::NotMeasured => "not-measured".into(),
            Self::Rejected => "rejected".into(),
            Self::Flagged(flag) => flag.to_string(),
        }
    }

    fn remedy(self, sensor: Sensor) -> &'static str {
        match self {
            Self::NotMeasured | Self::Flagged(Flag::OneRate | Flag::Inconsistent) => MORE_TIME,
            Self::Rejected => "Each one's reason is in the table.",
            Self::Flagged(Flag::BelowResolution) if sensor == Sensor::Meter => {
                "They draw too little to be told from zero. Take the top of the interval as a limit."
            }
            Self::Flagged(Flag::BelowResolution) => "They draw too little for this sensor; a meter may resolve them.",
            Self::Flagged(Flag::Imprecise) => {
                "Go by their intervals. More time narrows only the part that is `noise_pj`."
            }
            Self::Flagged(Flag::OffClock) => "Sweep at a clock that the card can hold, with --lock-clocks.",
            Self::Flagged(Flag::Implausible) => "Check the sensor with `picojoule agree`.",
            Self::Flagged(Flag::Unaudited) => "Install a ptxas that knows them.",
            Self::Flagged(Flag::LevelUnconfirmed) => {
                "Sweep them with rows of the next level of memory. If this sweep had those, the card may have merged their requests, which makes them too low."
            }
            Self::Flagged(_) => "Their loops may not do the work that they should, and another sweep would not help.",
        }
    }
}

fn rows(count: usize) -> String {
    if count == 1 { "1 row".into() } else { format!("{count} rows") }
}

fn largest_gain_shift(model: &Model) -> Option<f64> {
    let gains = model.design.effects.iter().filter(|(effect, _)| matches!(effect, Effect::GainOfEpoch(_)));
    gains.map(|(_, &unknown)| model.solution.values[unknown].abs()).reduce(f64::max)
}

/// Those as large as the least hidden load.
fn notable_steps_w(model: &Model) -> Vec<f64> {
    model.design.steps().map(|at| model.solution.values[at]).filter(|step_w| step_w.abs() > LEAST_LOAD_W).collect()
}

fn keeps_stepping(model: &Model) -> bool {
    let steps = notable_steps_w(model).len();
    let is_restless = steps >= RESTLESS_STEPS && model.observations.used.len() < steps * VISITS_TO_A_RESTLESS_STEP;
    let has_uncounted = model.observations.breaks.len() >= model.settings().most_floor_steps as usize
        && model.design.steps().any(|at| model.solution.values[at].abs() > MOST_UNCOUNTED_STEP_W);
    is_restless || has_uncounted
}

/// The half-width that noise alone gives the median row, as a share of it.
fn median_noise(model: &Model, causes: &[(&Row, Option<Cause>)]) -> Option<f64> {
    // A variant by warps can be vague in the calmest run. So can a row at one rate, on a card whose intercepts differ.
    let has_own_scatter = model.solution.has_own_scatter(&model.design);
    let is_plain = |row: &&Row| row.variant_of.is_none() && !(has_own_scatter && row.flags.contains(&Flag::OneRate));
    let plain = causes.iter().map(|(row, _)| *row).filter(is_plain);
    median(plain.filter_map(|row| Some(row.noise_pj? / row.energy_pj?)).filter(|it| it.is_finite()))
}

/// `causes` has one entry for each row that the card can run.
fn why_repeat(model: &Model, causes: &[(&Row, Option<Cause>)]) -> Option<String> {
    let measured = causes.iter().filter(|(row, _)| row.status == Status::Ok).count();
    let spoiled = causes.iter().filter(|(_, cause)| cause.is_some_and(Cause::spoils)).count();
    let spoiled_or_vague =
        spoiled + causes.iter().filter(|(_, cause)| *cause == Some(Cause::Flagged(Flag::Imprecise))).count();
    let in_doubt = causes.iter().filter(|(_, cause)| cause.is_some()).count();
    let most_share = if model.design.ripples { MOST_HIDDEN_SHARE_IN_RIPPLE } else { MOST_HIDDEN_SHARE };
    if let Some(load) = model.hidden_load
        && (load.share > most_share || 2 * in_doubt > causes.len())
    {
        return Some(format!(
            "a load that NVML does not list drew about {:.0} W in {:.0} % of the visits. Find it and stop it first.",
            load.watts,
            100.0 * load.share
        ));
    }
    let was_disturbed = model.observations.may_wander()
        || !model.solution.is_calm(&model.design) && model.observations.used.len() >= LEAST_VISITS_FOR_SCATTER;
    let steps_w = notable_steps_w(model);
    let most_noise =
        if steps_w.is_empty() && model.hidden_load.is_none() { MOST_DISTURBED_NOISE } else { MOST_NOISE_AFTER_A_FIND };
    let is_vague = median_noise(model, causes) > Some(most_noise) || 2 * spoiled_or_vague > measured;
    // A lasting step beside a hidden load may be that load, and nothing shows which side of it is the floor.
    let lasting_w: f64 = steps_w.iter().sum();
    let may_be_the_load = model.hidden_load.is_some_and(|load| lasting_w.abs() > load.watts / 2.0);
    let is_floor_lost = may_be_the_load || keeps_stepping(model);
    if is_floor_lost || model.observations.is_leakage_in_dispute || was_disturbed && is_vague {
        let heat = if model.observations.is_leakage_in_dispute { " If the card runs hot, cool it better." } else { "" };
        return Some(format!(
            "the card's power moved for no known reason, such as a load that NVML does not list.{heat}"
        ));
    }
    if let Some(shift) = largest_gain_shift(model).filter(|shift| *shift > MOST_GAIN_SHIFT) {
        let percent = 100.0 * shift;
        return Some(format!(
            "the reference kernel's power moved for good, and rows differ by {percent:.0} % from before to after."
        ));
    }
    if measured == 0 {
        return Some("no row has a cost.".into());
    }
    if 2 * spoiled > measured {
        return Some(format!("{spoiled} of its {} with a cost are in doubt.", rows(measured)));
    }
    implausible_leakage(model)
        .map(|_| "something other than leakage moved with the heat, so all rows may be low.".into())
}

pub fn verdict(model: &Model, all: &[Row]) -> TableVerdict {
    let runnable = all.iter().filter(|row| matches!(row.status, Status::Ok | Status::Rejected));
    let is_audited = runnable.clone().any(|row| row.status == Status::Ok && !row.flags.contains(&Flag::Unaudited));
    let causes: Vec<(&Row, Option<Cause>)> = runnable.map(|row| (row, Cause::of(row, is_audited))).collect();
    let mut doubted: Vec<(Cause, &str)> =
        causes.iter().filter_map(|(row, cause)| Some(((*cause)?, &*row.id))).collect();
    doubted.sort_by_key(|(cause, _)| *cause);
    let mut except = Vec::new();
    for own in doubted.chunk_by(|a, b| a.0 == b.0) {
        let rows = own.iter().map(|(_, id)| (*id).to_owned()).collect();
        except.push(Exception { cause: own[0].0.name(), remedy: own[0].0.remedy(model.run.info.sensor).into(), rows });
    }

    let (advice, mut text) = match why_repeat(model, &causes) {
        Some(why) => (Advice::Repeat, format!("Repeat this sweep: {why}")),
        None if except.is_empty() => (Advice::Use, "Use this table: no row is in doubt.".into()),
        None if 2 * doubted.len() > causes.len() => {
            let text = format!(
                "Most of this table is not ready: {} of its {} are in doubt.",
                doubted.len(),
                rows(causes.len())
            );
            (Advice::UseExcept, text)
        }
        None => {
            (Advice::UseExcept, format!("Use this table, except for {} of its {}.", doubted.len(), rows(causes.len())))
        }
    };
    if !is_audited && advice != Advice::Repeat {
        text += " But no loop was audited, so the compiler may have folded any of them.";
    }
    TableVerdict { advice, text, except }
}
