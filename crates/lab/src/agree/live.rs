//! Drives the card through loads, and compares what NVML and the rig's meters made of them.

use super::{Report, view};
use crate::bench::quickest_reading;
use crate::experiment::record_run;
use crate::{Error, Experiment, Host, Setup};
use picojoule_agree::{Clocks, Comparison, MeterSeries, NvmlSeries, View, compare};
use picojoule_bench::Tally;
use picojoule_types::{MeasuringPoint, MeterConfig, NvmlSample, Purpose, Run, SourceTotal, Window};

/// Reads as nvidia-smi names them, quickest first.
pub(crate) fn nvml_alone(run: &Run) -> Comparison {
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
fn meter_series(run: &Run) -> Option<MeterSeries> {
    let rig = &run.info.rig;
    let series = |meters: Vec<&MeterConfig>, point, uncertainty_percent| {
        let first = meters.first()?;
        Some(MeterSeries {
            name: meters.iter().map(|meter| meter.source().name).collect::<Vec<_>>().join(" + "),
            samples: meters
                .iter()
                .map(|meter| run.readings.meters.get(&meter.source()).cloned().unwrap_or_default())
                .collect(),
            uncertainty_percent,
            view: view(point, meters.iter().find_map(|meter| meter.slot_share).or(first.supply_efficiency)),
        })
    };
    let dc = rig.dc_meters().next().and_then(|first| {
        let point = if rig.meters_cover_board() { MeasuringPoint::Board } else { first.point };
        series(rig.dc_meters().collect(), point, rig.dc_uncertainty_percent())
    });
    // A machine with two supplies has a wall meter on each.
    let walls: Vec<&MeterConfig> = rig.meters.iter().filter(|meter| meter.point == MeasuringPoint::Wall).collect();
    let wall = walls.first().and_then(|first| series(walls.clone(), first.point, first.uncertainty_percent));
    dc.into_iter().chain(wall).min_by_key(|series| matches!(series.view, View::Other { .. }))
}

fn totals(run: &Run) -> Option<Vec<SourceTotal>> {
    // A slow meter's first and last readings fall short of the ends.
    let margin_s = 2.0 * picojoule_meter::slowest_meter_s(&run.info.rig) + 0.3;
    let window =
        Window { start_s: run.plateaus.first()?.start_s + margin_s, end_s: run.plateaus.last()?.end_s - margin_s };
    let has_counter = run.readings.nvml.iter().any(|sample| sample.energy_j.is_some());
    let mut tally =
        Tally::new(window, quickest_reading(&run.readings.nvml), has_counter, run.readings.meters.keys().cloned());
    tally.add(&run.readings);
    Some(tally.totals())
}

/// `short` trades the intervals' width for time.
pub fn on_rig(setup: &Setup, tolerance_percent: f64, short: bool, host: &mut dyn Host) -> Result<Report, Error> {
    let experiment = Experiment::Agreement { meter_interval_s: picojoule_meter::slowest_meter_s(&setup.rig.rig) };
    let (folder, run) = record_run(setup, experiment, short, host)?;
    let comparison = Comparison { meter: meter_series(&run), tolerance_percent, ..nvml_alone(&run) };
    let mut agreement = compare(&comparison).map_err(|cause| Error::Stopped {
        folder: folder.clone(),
        can_resume: false,
        cause: Box::new(cause.into()),
    })?;

    let (info, sources) = (&run.info, totals(&run).unwrap_or_default());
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
    Report { sources, ..report }.write(&comparison, &folder)
}
