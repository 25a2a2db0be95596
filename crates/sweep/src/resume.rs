//! Whether a sweep can go on: the request, the card, the driver and the catalogue must be what they were.

use crate::Request;
use picojoule_bench::{Bench, ClockChoice, RigSpec};
use picojoule_types::{Axis, Benchmark, MeterConfig, Method, Order, Plateau, Run, RunInfo, Verdict};
use std::fmt::Debug;

/// What keeps a sweep from being resumed.
#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum ResumeError {
    #[error("it is not a sweep that recorded its plan")]
    NoPlan,
    #[error("it began with {what} {then}, and now has {now}")]
    Differs { what: &'static str, then: String, now: String },
    #[error("its clock was locked, so it needs --lock-clocks {locked_mhz}")]
    NeedsClockLock { locked_mhz: u32 },
    #[error("it began with other settings of the method: {}", .0.join("; "))]
    OtherMethod(Vec<String>),
    #[error("it began with the clock unlocked")]
    ClockWasUnlocked,
    #[error("{0}")]
    OtherRig(&'static str),
    #[error("its meter is the program `{0}`, which is started only if you give the rig file again with --rig")]
    RunsAProgram(String),
    #[error("it had another calibration; give this one to `picojoule fit`")]
    OtherCalibration,
    #[error("the catalogue differs: {0}")]
    OtherCatalogue(String),
}

/// Fails unless `what` is as it was.
pub fn check_same<T: PartialEq + Debug>(what: &'static str, then: T, now: T) -> Result<(), ResumeError> {
    if then == now {
        return Ok(());
    }
    Err(ResumeError::Differs { what, then: format!("{then:?}"), now: format!("{now:?}") })
}

/// The run has reached the end of its plan, and the request gives it no more time.
pub fn is_over(run: &Run, request: &Request) -> bool {
    let budget_s = run.info.order.as_ref().and_then(|order| order.budget_s);
    let had_s = budget_s.unwrap_or_else(|| Plateau::device_time_s(&run.plateaus));
    run.info.finished.is_some() && request.budget_s.is_none_or(|budget_s| budget_s <= had_s)
}

fn names(axes: &[Axis]) -> Vec<String> {
    axes.iter().map(ToString::to_string).collect()
}

/// The order to go on with. What the request leaves out stays, and only the budget may change.
pub fn continued_order(info: &RunInfo, request: &Request, seed: Option<u64>, jit: bool) -> Result<Order, ResumeError> {
    let order = info.order.clone().ok_or(ResumeError::NoPlan)?;
    check_same("the seed", info.seed, seed.unwrap_or(info.seed))?;
    check_same("the profile", order.profile.to_string(), request.profile.unwrap_or(order.profile).to_string())?;
    if !request.only.is_empty() {
        check_same("--only", &order.only, &request.only)?;
    }
    if !request.axes.is_empty() {
        check_same("the axes", names(&order.axes), names(&request.axes))?;
    }
    check_same("--fixed", order.fixed_s, request.fixed_s.or(order.fixed_s))?;
    check_same("--baselines", order.baselines, order.baselines || request.baselines)?;
    check_same("--jit", order.jit, order.jit || jit)?;
    check_clock(info, request)?;
    Ok(Order { budget_s: request.budget_s.or(order.budget_s), ..order })
}

/// Compares the method's settings, all of them.
pub fn check_method(then: &Method, now: &Method) -> Result<(), ResumeError> {
    let differences = now.differences(then);
    if differences.is_empty() { Ok(()) } else { Err(ResumeError::OtherMethod(differences)) }
}

fn check_clock(info: &RunInfo, request: &Request) -> Result<(), ResumeError> {
    match (info.locked_clock_mhz, request.clock) {
        (None, None) | (Some(_), Some(ClockChoice::Usual)) => Ok(()),
        (Some(then), Some(ClockChoice::Mhz(now))) => check_same("the clock locked to", then, now),
        (Some(locked_mhz), None) => {
            // We never lock a clock unasked, so measuring more needs the option again.
            let will_measure = info.finished.is_none() || request.budget_s.is_some();
            if will_measure {
                return Err(ResumeError::NeedsClockLock { locked_mhz });
            }
            Ok(())
        }
        (None, Some(_)) => Err(ResumeError::ClockWasUnlocked),
    }
}

/// Without their ports, which may change.
fn describe_meters(spec: &RigSpec) -> Vec<String> {
    let describe = |meter: &MeterConfig| {
        let others: String = meter.other_rails.keys().map(|rail| format!(", not {rail}")).collect();
        format!("{} on {:?} {}{others}", meter.kind, meter.point, meter.rails.join("+"))
    };
    spec.rig.meters.iter().map(describe).collect()
}

/// Compares two rig files.
pub fn check_rig(then: &RigSpec, now: &RigSpec) -> Result<(), ResumeError> {
    if let Some(why) = now.other_card_than(then) {
        return Err(ResumeError::OtherRig(why));
    }
    check_same("the meters", describe_meters(then), describe_meters(now))
}

/// Compares the card that was opened with the run's.
pub fn check_bench(info: &RunInfo, bench: &Bench) -> Result<(), ResumeError> {
    check_same("the card", &info.gpu.uuid, &bench.device().uuid)?;
    check_same(
        "the driver",
        info.driver.as_deref().unwrap_or("unknown"),
        bench.driver.as_deref().unwrap_or("unknown"),
    )?;
    check_same("the card's SMs at", info.gpu.sm_count, bench.device().sm_count)?;
    check_same("the sensor", info.sensor.to_string(), bench.sensor.to_string())
}

/// Compares the loops. A row that was rejected then stays so, and one that the catalogue has gained is left out.
pub fn check_catalogue(then: &[Benchmark], now: &mut Vec<Benchmark>) -> Result<(), ResumeError> {
    for old in then.iter().filter(|old| old.axis.is_none()) {
        if now.iter().all(|new| new.id != old.id) {
            return Err(ResumeError::OtherCatalogue(format!("`{}` is no longer in it", old.id)));
        }
    }
    now.retain(|new| then.iter().any(|old| old.id == new.id));
    for new in now {
        match then.iter().find(|old| old.id == new.id) {
            Some(old) if !new.has_the_loop_of(old) => {
                return Err(ResumeError::OtherCatalogue(format!("the loop of `{}` has changed", new.id)));
            }
            Some(old) if matches!(old.verdict, Verdict::Rejected { .. }) => new.verdict = old.verdict.clone(),
            _ => {}
        }
    }
    Ok(())
}
