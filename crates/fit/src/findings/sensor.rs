//! Whether NVML answers, and follows the card as quickly and truly as a sweep needs.

use super::{Finding, steady};
use crate::{observe::mean, sensor::power_w, solve::Z95};
use picojoule_types::details::Details;
use picojoule_types::{CLOCK_TOLERANCE, Estimate, NvmlPower, NvmlSample, Plateau, Purpose, Run, Window, median};
use std::collections::BTreeMap;

const LEAST_ANSWERED_PERCENT: f64 = 95.0;
/// A sweep polls this often.
const LONGEST_POLL_MS: f64 = 50.0;
/// About as long as a sweep reads a plateau for.
const BRIEF_S: f64 = 0.4;
/// A plateau is long if it has room for this many brief ones.
const LEAST_PIECES: usize = 12;
/// What a brief plateau may miss: this share of its rise, which takes in its own heat, or else these watts.
const BEARABLE_SHARE: f64 = 0.05;
const BEARABLE_W: f64 = 4.0;
/// A window of a second shows a fifth of the slowest wave.
const LEAST_SWING: f64 = 0.35;
const LEAST_CYCLES: usize = 4;

pub fn nvml(run: &Run, details: &Details) -> Vec<Finding> {
    let samples = &run.readings.nvml;
    let answered = |name: &str, has: &dyn Fn(&NvmlSample) -> bool| {
        let percent = mean(samples.iter().map(|sample| 100.0 * f64::from(has(sample))));
        Finding::plain(format!("polls that give {name}"), percent, "%")
    };
    let needed = [
        answered("a power", &|sample| NvmlPower::ALL.iter().any(|reading| reading.of(sample).is_some())),
        answered("the clock", &|sample| sample.sm_clock_mhz.is_some()),
        answered("the temperature", &|sample| sample.temperature_c.is_some()),
        answered("the throttle reasons", &|sample| sample.throttle_reasons.is_some()),
    ];
    let mut found: Vec<Finding> = needed.map(|finding| finding.within(LEAST_ANSWERED_PERCENT, 100.0)).into();
    found.push(answered("the instant power", &|sample| sample.instant_w.is_some()));
    let interval_ms = mean(samples.windows(2).map(|pair| 1e3 * (pair[1].time_s - pair[0].time_s)));
    found.push(Finding::plain("mean time between polls", interval_ms, "ms").within(0.0, LONGEST_POLL_MS));

    let calls = details.polls.iter().flat_map(|poll| poll.calls_us());
    let slowest = calls.filter_map(|(name, time_us)| Some((time_us?, name))).max();
    found.extend(
        slowest.map(|(time_us, name)| {
            Finding::plain(format!("slowest call ({name})"), Some(f64::from(time_us) / 1e3), "ms")
        }),
    );
    let mut errors: BTreeMap<&str, u32> = BTreeMap::new();
    for error in details.polls.iter().flat_map(|poll| poll.errors.split_terminator(';')) {
        *errors.entry(error).or_default() += 1;
    }
    for (error, count) in errors {
        found.push(Finding::plain(format!("reads of {}", error.replace(':', " with error ")), Some(count.into()), ""));
    }
    let spacings_ms = details.buffered.windows(2).map(|pair| pair[1].unix_us.abs_diff(pair[0].unix_us) as f64 / 1e3);
    found.extend([
        Finding::plain("spacing of the driver's own samples", median(spacings_ms), "ms"),
        Finding::plain("memory's power", median(details.polls.iter().filter_map(|poll| poll.memory_w)), "W"),
        Finding::plain(
            "memory's temperature",
            median(details.polls.iter().filter_map(|poll| poll.memory_temperature_c)),
            "°C",
        ),
    ]);
    found
}

/// How much of its swing the slowest wave shows in the instant reading.
fn swing(run: &Run) -> Option<f64> {
    let length_s = |pulse: &Plateau| pulse.launch_s * f64::from(pulse.launches);
    let pulses = || run.plateaus.iter().filter(|plateau| plateau.purpose == Purpose::Pulse);
    let last_s = length_s(pulses().next_back()?);
    let slowest: Vec<&Plateau> = pulses().rev().take_while(|pulse| length_s(pulse) > 0.7 * last_s).collect();
    if slowest.len() < LEAST_CYCLES {
        return None;
    }
    // The first two cycles still hold the wave before.
    let window = Window { start_s: slowest[slowest.len() - 3].start_s, end_s: slowest[0].end_s };
    let readings_w = || run.readings.nvml_within(window).iter().filter_map(|sample| sample.instant_w);
    let level_w = |purpose| {
        let plateau = run.plateaus.iter().find(|plateau| plateau.purpose == purpose)?;
        run.readings.power_w(NvmlPower::Instant.into(), plateau.steady_window())
    };
    let swing_w = readings_w().reduce(f64::max)? - readings_w().reduce(f64::min)?;
    Some(swing_w / (level_w(Purpose::Row)? - level_w(Purpose::Idle)?)).filter(|share| share.is_finite())
}

pub fn square_waves(run: &Run) -> Vec<Finding> {
    vec![
        Finding::plain("share of the slowest wave's swing that the instant power shows", swing(run), "")
            .within(LEAST_SWING, 2.0),
    ]
}

/// A long plateau's first brief piece against its later half.
fn brief_against_long(run: &Run, plateau: &Plateau, floor_w: f64) -> Option<Finding> {
    let whole = plateau.steady_window();
    let piece = |at: usize| {
        let start_s = whole.start_s + at as f64 * BRIEF_S;
        power_w(run, Window { start_s, end_s: start_s + BRIEF_S })
    };
    let pieces = Some((whole.duration_s() / BRIEF_S) as usize).filter(|pieces| *pieces >= LEAST_PIECES)?;
    let late_w: Vec<f64> = (pieces / 2..pieces).filter_map(piece).collect();
    let settled_w = mean(late_w.iter().copied())?;
    let half_width = Z95 * mean(late_w.iter().map(|watts| (watts - settled_w).powi(2)))?.sqrt();
    let value = piece(0)? - settled_w;
    let estimate = Estimate { value, low: value - half_width, high: value + half_width };
    let rise_w = settled_w - floor_w;
    let name = format!("{}, {rise_w:.0} W above the floor: a brief plateau less a long one", plateau.benchmark);
    Some(Finding::near_zero(name, Some(estimate), "W", BEARABLE_W.max(BEARABLE_SHARE * rise_w)))
}

pub fn holds(run: &Run, details: &Details) -> Vec<Finding> {
    let clean = steady(run);
    let floor_w = median(clean.iter().filter(|(each, _)| each.purpose == Purpose::Floor).map(|(_, watts)| *watts));
    let rows = || clean.iter().map(|(plateau, _)| *plateau).filter(|plateau| plateau.purpose == Purpose::Row);
    let mut found: Vec<Finding> = rows().filter_map(|plateau| brief_against_long(run, plateau, floor_w?)).collect();
    if found.is_empty() {
        found.push(Finding::near_zero("a brief plateau less a long one", None, "W", BEARABLE_W));
    }
    let mut by_row: BTreeMap<&String, Vec<f64>> = BTreeMap::new();
    for plateau in rows() {
        let last = details.launches.iter().filter(|launch| launch.end_s <= plateau.end_s + 1e-3 && !launch.is_pilot);
        let true_mhz = last.filter(|launch| launch.end_s > plateau.start_s).find_map(|launch| launch.clock_mhz);
        let reported_mhz = run.readings.conditions(plateau.steady_window()).clock_mhz;
        let percent =
            true_mhz.zip(reported_mhz).map(|(true_mhz, reported_mhz)| 100.0 * (true_mhz / reported_mhz - 1.0));
        by_row.entry(&plateau.benchmark).or_default().extend(percent);
    }
    let usual = by_row.into_iter().filter_map(|(id, own)| Some((id, median(own)?)));
    let worst = usual.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    let name = format!("the loops' own clock above NVML's, at worst ({})", worst.map_or("none", |(id, _)| id));
    found.push(
        Finding::plain(name, worst.map(|(_, percent)| percent), "%")
            .within(-100.0 * CLOCK_TOLERANCE, 100.0 * CLOCK_TOLERANCE),
    );
    found
}
