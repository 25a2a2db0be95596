//! Compares what NVML and a rig's meters made of the loads of a run.

use crate::other_cards::{CardTrace, add_up};
use crate::report::{Report, view};
use crate::{AgreeError, Clocks, Comparison, MeterSeries, NvmlSeries, View, compare};
use picojoule_types::{MeasuringPoint, MeterConfig, NvmlSample, Purpose, Run, SourceTotal, Window};

/// Reads as nvidia-smi names them, quickest first.
pub fn nvml_alone(run: &Run) -> Comparison {
    let series = |name: &str, is_energy, value: fn(&NvmlSample) -> Option<f64>| {
        let samples = run.readings.nvml.iter().filter_map(|sample| Some((sample.time_s, value(sample)?)));
        NvmlSeries { name: name.into(), is_energy, samples: samples.collect() }
    };
    let all = [
        series("power.draw.instant", false, |sample| sample.instant_w),
        series("power.draw", false, |sample| sample.usage_w),
        series("power.draw.average", false, |sample| sample.average_w),
        series("energy.counter", true, |sample| sample.energy_j),
    ];
    let from_rest =
        run.plateaus.windows(2).filter(|pair| [pair[0].purpose, pair[1].purpose] == [Purpose::Idle, Purpose::Row]);
    Comparison {
        nvml: all.into_iter().filter(|series| !series.samples.is_empty()).collect(),
        meter: None,
        clocks: Clocks::Shared,
        steps: from_rest.map(|pair| Window { start_s: pair[1].start_s, end_s: pair[1].end_s }).collect(),
        tolerance_percent: 0.0,
    }
}

/// The DC meters added up, unless only a wall meter has what it takes to reach the board.
fn meter_series(run: &Run) -> Option<(MeterSeries, MeasuringPoint)> {
    let rig = &run.info.rig;
    let series = |meters: Vec<&MeterConfig>, point, uncertainty_percent| {
        let first = meters.first()?;
        let series = MeterSeries {
            name: meters.iter().map(|meter| meter.source().name).collect::<Vec<_>>().join(" + "),
            samples: meters
                .iter()
                .map(|meter| run.readings.meters.get(&meter.source()).cloned().unwrap_or_default())
                .collect(),
            uncertainty_percent,
            view: view(point, meters.iter().find_map(|meter| meter.slot_share).or(first.supply_efficiency)),
        };
        Some((series, point))
    };
    let dc = rig.dc_meters().next().and_then(|first| {
        let point = if rig.meters_cover_board() { MeasuringPoint::Board } else { first.point };
        series(rig.dc_meters().collect(), point, rig.dc_uncertainty_percent())
    });
    // A machine with two supplies has a wall meter on each.
    let walls: Vec<&MeterConfig> = rig.meters.iter().filter(|meter| meter.point == MeasuringPoint::Wall).collect();
    let wall = walls.first().and_then(|first| series(walls.clone(), first.point, first.uncertainty_percent));
    dc.into_iter().chain(wall).min_by_key(|(series, _)| matches!(series.view, View::Other { .. }))
}

/// `sources` are the run's totals. Returns the result, and the readings that it rests on.
pub fn from_run(
    run: &Run,
    other_cards: &[CardTrace],
    sources: Vec<SourceTotal>,
    tolerance_percent: f64,
) -> Result<(Report, Comparison), AgreeError> {
    let (meter, point) = meter_series(run).unzip();
    let mut comparison = Comparison { meter, tolerance_percent, ..nvml_alone(run) };
    let added = if point == Some(MeasuringPoint::Wall) { add_up(&mut comparison, other_cards) } else { None };
    let mut agreement = compare(&comparison)?;
    let info = &run.info;
    agreement.notes.extend(info.warnings.iter().map(ToString::to_string));
    for wall in sources.iter().filter(|source| source.point == MeasuringPoint::Wall) {
        let note = |joules| {
            format!("The whole machine drew {joules:.0} J at the wall in {:.0} s, by {}.", wall.covered_s, wall.name)
        };
        agreement.notes.extend(wall.energy_j.map(note));
    }
    let card = format!("{}, {}, on the rig \"{}\", at {}", info.gpu.name, info.gpu.uuid, info.rig.name, info.started);
    let meters = info
        .rig
        .meters
        .iter()
        .zip(&info.meter_identities)
        .map(|(meter, identity)| format!("{}: {identity}", meter.source().name));
    let report =
        Report::new(info.origin, agreement, Some(info.gpu.uuid.clone()), std::iter::once(card).chain(meters).collect());
    Ok((Report { sources, ..report }.of_cards(added), comparison))
}
