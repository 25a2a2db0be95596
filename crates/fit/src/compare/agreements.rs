//! Compares two checks of NVML against a meter.

use super::FALSE_ALARM;
use super::conditions::Differences;
use picojoule_stats::{Z95, normal_quantile};
use picojoule_types::{Change, ComparedFigure, Comparison, Difference, Estimate, Sensor, Side, StoredAgreement};

/// How far a figure other than the gain may move and be the same.
const OFFSET_SLACK_W: f64 = 3.0;
const TIMING_SLACK_MS: f64 = 10.0;
const TIMING_SLACK_SHARE: f64 = 0.15;
/// Each by its stored name, its name for the reader and its unit.
const QUANTITIES: [(&str, &str, &str); 5] = [
    ("gain", "gain", ""),
    ("offset_w", "offset", "W"),
    ("update_period_ms", "update period", "ms"),
    ("window_ms", "window", "ms"),
    ("lag_ms", "lag", "ms"),
];

fn side(name: &str, agreement: &StoredAgreement) -> Side {
    Side {
        name: name.into(),
        origin: agreement.origin,
        gpu: agreement.record.card.clone().unwrap_or("an unnamed GPU".into()),
        sensor: if agreement.meter.is_some() { Sensor::Meter } else { Sensor::Unstated },
        clock_mhz: None,
        temperature_c: None,
    }
}

fn meter_name(agreement: &StoredAgreement) -> Option<String> {
    let serial = agreement.record.meters.first().and_then(|meter| meter.serial.clone());
    serial.or(agreement.meter.as_ref().map(|meter| meter.name.clone()))
}

fn differences(both: [&StoredAgreement; 2]) -> Vec<Difference> {
    let mut found = Differences::default();
    found.note("date", both.map(|it| Some(it.record.date.clone()).filter(|date| !date.is_empty())));
    found.note("model", both.map(|it| it.record.card.clone()));
    found.note("card", both.map(|it| it.gpu_uuid.clone()));
    found.note("driver", both.map(|it| it.record.driver.clone()));
    found.note("meter", both.map(meter_name));
    let names =
        |it: &StoredAgreement| it.readings.iter().map(|reading| reading.name.as_str()).collect::<Vec<_>>().join(", ");
    found.note("readings", both.map(|it| Some(names(it))));
    found.note("verdict", both.map(|it| Some(it.verdict.to_string())));
    found.0
}

fn verdict(a: Estimate, b: Estimate, slack: f64, deviations: f64) -> Change {
    let size = (b.value - a.value).abs();
    let noise = if a == b { 0.0 } else { f64::hypot(a.high - a.low, b.high - b.low) / 2.0 };
    if size - noise * deviations / Z95 > slack {
        return Change::Changed;
    }
    if size + noise <= slack { Change::Same } else { Change::CannotTell }
}

/// Holds each of NVML's readings in B against the same in A. Gains within `tolerance` of each other are the same.
pub fn compare_agreements(
    (a_name, a): (&str, &StoredAgreement),
    (b_name, b): (&str, &StoredAgreement),
    tolerance: f64,
) -> Comparison {
    let deviations =
        normal_quantile(1.0 - FALSE_ALARM / (QUANTITIES.len() * a.readings.len().max(1)) as f64).unwrap_or(Z95);
    let sees_the_board = |it: &StoredAgreement| it.calibration.is_some() || !it.faults.is_empty();
    let sees_the_same = sees_the_board(a) == sees_the_board(b);
    let mut figures = Vec::new();
    for a_reading in &a.readings {
        let Some(b_reading) = b.readings.iter().find(|reading| reading.name == a_reading.name) else { continue };
        for (key, what, unit) in QUANTITIES {
            let Some((then, now)) = a_reading.quantity(key).zip(b_reading.quantity(key)) else { continue };
            let slack = match unit {
                "" => tolerance,
                "W" => OFFSET_SLACK_W,
                _ => TIMING_SLACK_MS.max(TIMING_SLACK_SHARE * f64::midpoint(then.value, now.value)),
            };
            let is_comparable = sees_the_same || unit == "ms";
            let verdict = if is_comparable { verdict(then, now, slack, deviations) } else { Change::CannotTell };
            let of = Some(a_reading.name.clone());
            figures.push(ComparedFigure { what, of, unit, a: then.value, b: now.value, verdict, note: None });
        }
    }
    if a.faults.is_empty() != b.faults.is_empty() {
        let [a_count, b_count] = [a, b].map(|it| it.faults.len() as f64);
        let note = a.faults.iter().chain(&b.faults).next().cloned();
        figures.push(ComparedFigure {
            what: "faults",
            of: None,
            unit: "",
            a: a_count,
            b: b_count,
            verdict: Change::Changed,
            note,
        });
    }

    let mut gains = figures.iter().filter(|figure| figure.what == "gain");
    let verdict = match gains.next() {
        _ if figures.iter().any(|figure| figure.verdict == Change::Changed) => Change::Changed,
        Some(quickest) => quickest.verdict,
        None => Change::CannotTell,
    };
    let mut notes = Vec::new();
    if !sees_the_same {
        notes.push("Only one of them gave a calibration, so the other's gain may not be the whole board's.".into());
    }
    if meter_name(a) != meter_name(b) {
        notes.push("The meters may be different ones, and a change of gain may then be theirs.".into());
    }
    Comparison {
        a: side(a_name, a),
        b: side(b_name, b),
        differences: differences([a, b]),
        verdict,
        tolerance_percent: 100.0 * tolerance,
        median_ratio: None,
        relative: false,
        notes,
        figures,
        rows: Vec::new(),
    }
}
