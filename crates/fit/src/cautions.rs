//! What a reader must know about a run before trusting its table.

use crate::design::{CREEP, FAST_LEAKAGE, FLOOR};
use crate::observe::{Observation, Observations};
use crate::{drift::Drift, model::ASSUMED_CONTEXT, model::Model, solve::LEAST_DEGREES_OF_FREEDOM};
use picojoule_types::details::TrialOutcome;
use picojoule_types::{Additivity, CLOCK_TOLERANCE, Disturbance, Disturbed, Role, Run, Verdict, Window, median};
use std::collections::BTreeMap;

/// The energy counter is held against the power readings over stretches this long.
const COUNTER_STRETCH_S: f64 = 30.0;
/// A floor that was all leakage, and doubled every 20 °C, would rise by this share for each degree.
const STEEPEST_LEAKAGE: f64 = 0.035;
const NOTABLE_SHIFT_W: f64 = 2.0;
const MOSTLY: f64 = 0.8;
const COUNTER_TOLERANCE: f64 = 0.05;

pub fn disturbances(run: &Run) -> Vec<Disturbed> {
    let mut counts: BTreeMap<Disturbance, usize> = BTreeMap::new();
    Disturbance::of_each(&run.plateaus).into_iter().flatten().for_each(|cause| *counts.entry(cause).or_default() += 1);
    counts.into_iter().map(|(cause, plateaus)| Disturbed { cause, plateaus }).collect()
}

fn describe(&Disturbed { cause, plateaus }: &Disturbed) -> Option<String> {
    let (count, were) =
        if plateaus == 1 { ("1 plateau".into(), "was") } else { (format!("{plateaus} plateaus"), "were") };
    match cause {
        // The rows' flags say so.
        Disturbance::PowerCap => None,
        Disturbance::Unsteady => Some(format!("{count} had {cause}, and {were} averaged for longer.")),
        Disturbance::ClockDrift => Some(format!("{count} met {cause}, and {were} tried again.")),
        _ => Some(format!("{count} {were} lost to {cause}, left out, and tried again.")),
    }
}

fn counter_ratio(run: &Run) -> Option<f64> {
    let stretches = run
        .plateaus
        .chunk_by(|a, b| (a.start_s / COUNTER_STRETCH_S).floor() == (b.start_s / COUNTER_STRETCH_S).floor());
    let windows = stretches.filter_map(|own| Some(Window { start_s: own.first()?.start_s, end_s: own.last()?.end_s }));
    let long = windows.filter(|window| window.duration_s() > COUNTER_STRETCH_S / 2.0);
    median(long.filter_map(|window| run.readings.counter_ratio(run.info.sensor, window)))
}

/// The first few in backticks, and how many more.
pub fn listed(ids: &[&str]) -> String {
    const MOST_LISTED: usize = 12;
    let named: Vec<String> = ids.iter().take(MOST_LISTED).map(|id| format!("`{id}`")).collect();
    match ids.len().saturating_sub(MOST_LISTED) {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// Names the loops whose first launch went wrong.
fn troubles(run: &Run) -> Vec<String> {
    let kinds = [
        (TrialOutcome::Differs, "The card's results differ from the interpreter's, and both are kept in differences/"),
        (TrialOutcome::Hung, "Hung on the card, and not measured"),
        (TrialOutcome::Failed, "Failed on the card, and not measured"),
    ];
    let describe = |(outcome, text)| {
        let own = run.benchmarks.iter().filter(|each| each.trouble == Some(outcome) && each.axis.is_none());
        let ids: Vec<&str> = own.map(|each| each.id.as_str()).collect();
        (!ids.is_empty()).then(|| format!("{text}: {}.", listed(&ids)))
    };
    kinds.into_iter().filter_map(describe).collect()
}

pub fn warnings(
    model: &Model,
    disturbed: &[Disturbed],
    additivity: Option<&Additivity>,
    drift: Option<Drift>,
) -> Vec<String> {
    let (run, Observations { used, lost_to_gaps, working_clock_mhz, temperature_c, .. }) =
        (model.run, &model.observations);
    let mut floors = used.iter().filter(|each| each.benchmark.role == Role::Floor);
    let when = |applies: bool, warning: &str| applies.then(|| warning.to_owned());
    let locks = run.info.locked_clock_mhz.map(f64::from).zip(*working_clock_mhz);
    let largest_step_w = model.design.steps().map(|at| model.solution.values[at].abs()).reduce(f64::max);
    let mut visits: BTreeMap<&str, usize> = BTreeMap::new();
    used.iter()
        .filter(|it| it.benchmark.role.has_row())
        .for_each(|it| *visits.entry(&it.benchmark.id).or_default() += 1);
    let unrepeated = visits.values().filter(|&&count| count <= 2).count();
    let found = [
        when(
            unrepeated as f64 > MOSTLY * visits.len() as f64,
            &format!("{unrepeated} rows were visited only once or twice, so a brief disturbance could pass for their cost. A larger --budget repeats them."),
        ),
        when(
            run.info.order.is_some() && run.info.finished.is_none(),
            "The sweep did not finish; `picojoule sweep --resume` takes it up.",
        ),
        when(
            *lost_to_gaps > 0,
            &format!("{lost_to_gaps} plateaus were left out, as the sensor or NVML has gaps in them."),
        ),
        when(model.outliers > 0, &format!("{} visits were left out, as their rows' others contradict them.", model.outliers)),
        drift.map(|Drift { watts, share }| {
            format!("The reference kernel drifted by {watts:.1} W, or {:.1} % of its load. The intervals include that.", 100.0 * share)
        }),
        largest_step_w.filter(|watts| *watts > NOTABLE_SHIFT_W).map(|watts| {
            let count = model.observations.breaks.len();
            format!("The floor stepped {count} time(s) for no known reason, by up to {watts:.1} W. That was taken out of the rows.")
        }),
        model.solution.estimate(CREEP, 0.0).filter(|it| it.value.abs() - it.half_width() > NOTABLE_SHIFT_W).map(|creep| {
            format!("Power crept by {:+.1} W over the run, beyond what heat explains. That was taken out of the rows.", creep.value)
        }),
        model.solution.estimate(FAST_LEAKAGE, 0.0).filter(|it| it.low > STEEPEST_LEAKAGE * model.solution.values[FLOOR]).map(|it| {
            format!("A leakage of {:.1} W/°C is implausible. Something else moved with the heat, and every row may be too low.", it.value)
        }),
        counter_ratio(run).filter(|ratio| (ratio - 1.0).abs() > COUNTER_TOLERANCE).map(|ratio| {
            format!("NVML's energy counter rose {ratio:.2} times as fast as its power readings imply. One of them is wrong, and the rows follow the readings.")
        }),
        additivity.filter(|test| test.context_percent > 100.0 * ASSUMED_CONTEXT + 0.05).map(|test| {
            format!(
                "Costs add up poorly: mixed kernels are mispredicted by {:.1} %. The intervals allow for companions that vary by {:.0} %.",
                test.error_percent, test.context_percent
            )
        }),
        locks.filter(|(locked, working)| (working / locked - 1.0).abs() > CLOCK_TOLERANCE).map(|(locked, working)| {
            format!("The clock was locked to {locked} MHz, but the card ran at {working} MHz.")
        }),
        when(floors.any(Observation::is_off_clock), "The floor was measured away from the working clock."),
        when(working_clock_mhz.is_none(), "No working clock is known: NVML gave none, or the GPU always throttled."),
        when(
            run.readings.nvml.iter().all(|sample| sample.throttle_reasons.is_none()),
            "NVML gave no throttle reasons, so throttling shows only as a lower clock.",
        ),
        when(temperature_c.is_none(), "NVML gave no temperature, so the rows include their own heating."),
        when(
            model.solution.degrees_of_freedom < LEAST_DEGREES_OF_FREEDOM,
            "There are too few plateaus to measure their scatter, so the intervals assume 2 W and 2 %.",
        ),
    ];
    let too_old = run.benchmarks.iter().filter(|each| each.role.has_row()).filter_map(|each| match &each.verdict {
        Verdict::ToolkitTooOld { reason } => Some(format!("The toolkit is too old to audit `{}`: {reason}.", each.id)),
        _ => None,
    });
    let found = found.into_iter().flatten().chain(disturbed.iter().filter_map(describe));
    troubles(run).into_iter().chain(found).chain(too_old).collect()
}
