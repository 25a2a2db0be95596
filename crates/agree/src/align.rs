//! Brings two logs onto one clock, whether they differ by a time zone, an unknown offset or a drift.

use crate::AgreeError;
use crate::correlate::Correlator;
use crate::line::{Line, around, best};
use crate::response::{Response, TimeMap, are_sparse, rough_windows};
use crate::trace::Trace;
use crate::updates::{LONGEST_PERIOD_S, Point};
use picojoule_types::{Alignment, Window};

const ZONE_STEP_S: f64 = 900.0;
/// UTC+14, in zone steps.
const FURTHEST_ZONE: i32 = 56;
const LARGEST_DRIFT: f64 = 0.03;
/// The coarse search is refined down to this, and the sensor's own response takes over.
const FINEST_COARSE_CELL_S: f64 = 0.1;
/// A less likely account of the clocks must leave at most this share of the misfit of a likelier one.
const DECISIVE: f64 = 0.6;
/// Of the shorter log. With dates that agree, less will do.
const LEAST_OVERLAP: f64 = 0.4;
const LEAST_DATED_OVERLAP_S: f64 = 2.0;
/// Two machines' clocks that are this close, a time zone aside, are taken to be synchronised.
const SYNCHRONISED_S: f64 = 0.25;
/// Refusal limit: the share of NVML's standard deviation that the meter may leave unexplained.
const WORST_MISFIT: f64 = 0.3;
/// The shortest window of the cards that update every 100 ms.
const SHORT_WINDOW_S: f64 = 0.025;
/// Polls this far apart date a value less well than its window is long.
const SELDOM_POLL_S: f64 = 0.025;
/// One edge matches any other edge. This much travel, in ranges, means both a rise and a fall.
const LEAST_TRAVEL: f64 = 1.6;

pub struct Aligned {
    pub map: TimeMap,
    pub summary: Alignment,
    /// The map comes from the logs' own dates, so a lag on top of it is the sensor's.
    pub is_by_dates: bool,
}

pub struct Aligner<'a> {
    pub meter: &'a Trace,
    /// NVML's quickest reading, as a trace and as its most telling points.
    pub nvml: &'a Trace,
    pub points: &'a [Point],
    pub poll_s: f64,
    pub dated_difference_s: Option<f64>,
    pub meter_drifts: bool,
}

impl Aligner<'_> {
    fn overlap(&self, map: TimeMap) -> Window {
        let nvml = self.nvml.span;
        let meter = self.meter.span;
        Window {
            start_s: nvml.start_s.max(map.to_nvml_s(meter.start_s)),
            end_s: nvml.end_s.min(map.to_nvml_s(meter.end_s)),
        }
    }

    /// The same map, pivoted in the middle of the overlap.
    fn centred(&self, map: TimeMap) -> TimeMap {
        let overlap = self.overlap(map);
        let pivot_s = (overlap.start_s + overlap.end_s) / 2.0;
        TimeMap { pivot_s, shift_s: map.to_meter_s(pivot_s) - pivot_s, rate: map.rate }
    }

    /// The best shift with no drift, and the best with any, from the two traces' outlines.
    fn coarse(&self) -> [Option<TimeMap>; 2] {
        let nvml = self.nvml.span;
        let meter = self.meter.span;
        let shorter_s = nvml.duration_s().min(meter.duration_s());
        let cell_s = (shorter_s / 1024.0).max(nvml.duration_s().max(meter.duration_s()) / 32_768.0).max(0.05);
        let correlator = Correlator::new(&self.nvml.cells(cell_s), (meter.duration_s() / cell_s * 1.1) as usize + 2);
        let at_rate = |rate: f64| {
            let lines = correlator.lines(&self.meter.cells(cell_s * rate));
            let (cell, line) = best(lines.filter(|(_, line)| line.count * cell_s >= LEAST_OVERLAP * shorter_s))?;
            let shift_s = meter.start_s + cell * cell_s * rate - nvml.start_s;
            Some((self.centred(TimeMap { pivot_s: nvml.start_s, shift_s, rate }), line))
        };
        let rates = around((LARGEST_DRIFT * shorter_s / cell_s) as i32).map(|step| 1.0 + step * cell_s / shorter_s);
        [(at_rate(1.0), 0), (best(rates.filter_map(at_rate)), 3)]
            .map(|(found, reach)| Some(self.zoom(found?.0, cell_s, reach)))
    }

    /// Halves the cell again and again, looking only near the map so far. Each pass is linear in the logs' length.
    fn zoom(&self, mut map: TimeMap, mut cell_s: f64, rate_reach: i32) -> TimeMap {
        while cell_s > FINEST_COARSE_CELL_S {
            cell_s /= 2.0;
            let starts_s = (0..).map(|cell| self.nvml.span.start_s + f64::from(cell) * cell_s);
            let cells: Vec<(f64, f64)> =
                starts_s.zip(self.nvml.cells(cell_s)).filter_map(|(at_s, watts)| Some((at_s, watts?))).collect();
            let line = |map: TimeMap| {
                let meter_w = |at_s| self.meter.mean_w(map.to_meter_s(at_s), map.to_meter_s(at_s + cell_s));
                Some((map, Line::through(cells.iter().filter_map(|&(at_s, watts)| Some((meter_w(at_s)?, watts))))?))
            };
            let rate_step = cell_s / self.overlap(map).duration_s();
            let near = around(3).flat_map(|shift| {
                around(rate_reach).map(move |rate| TimeMap {
                    shift_s: map.shift_s + shift * cell_s,
                    rate: map.rate + rate * rate_step,
                    ..map
                })
            });
            map = best(near.filter_map(line)).map_or(map, |(map, _)| map);
        }
        map
    }

    /// Fits the sensor's window and lag near `map`, and the rate too if `may_drift`.
    fn refine(&self, map: TimeMap, may_drift: bool) -> Option<(Response, Line)> {
        let overlap_s = self.overlap(map).duration_s();
        // A short window aliases a fast load, which can throw the outlines of short logs seconds apart.
        let reach = if overlap_s < 60.0 { 300 } else { 120 };
        let rate_step = if may_drift { (0.04 / overlap_s).min(0.0008) } else { 0.0 };
        let rates =
            around(if may_drift { 3 } else { 0 }).map(|step| TimeMap { rate: map.rate + step * rate_step, ..map });
        let grid = rates.flat_map(|map| {
            let windows = rough_windows(self.points).iter();
            windows.flat_map(move |&window_s| {
                around(reach).map(move |step| Response { map, window_s, lag_s: step * 0.01 })
            })
        });
        let line = |response: Response| response.line(self.meter, self.points);
        let mut found = best(grid.filter_map(line))?;
        for scale in [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25, 0.125, 0.125] {
            let from = found.0;
            let maps = around(1).map(|step| TimeMap { rate: from.map.rate + step * scale * rate_step, ..from.map });
            let windows = maps.flat_map(|map| {
                around(1)
                    .map(move |step| Response { map, ..from }.with_window(from.window_s * 1.4_f64.powf(step * scale)))
            });
            found = best(
                windows.flat_map(|each| around(2).map(move |step| each.later(step * scale * 0.005))).filter_map(line),
            )?;
        }
        Some(found)
    }

    /// The maps that the dates give, one for each time zone under which the logs overlap.
    fn dated_maps(&self) -> Result<Vec<TimeMap>, AgreeError> {
        let Some(difference_s) = self.dated_difference_s else { return Ok(Vec::new()) };
        let by_zone = |zone: f64| self.centred(TimeMap { shift_s: difference_s - zone * ZONE_STEP_S, ..TimeMap::SAME });
        let apart_s = -self.overlap(by_zone(0.0)).duration_s();
        if apart_s > f64::from(FURTHEST_ZONE + 1) * ZONE_STEP_S {
            return Err(AgreeError::NoOverlap { apart_s });
        }
        Ok(around(FURTHEST_ZONE)
            .map(by_zone)
            .filter(|&map| self.overlap(map).duration_s() > LEAST_DATED_OVERLAP_S)
            .collect())
    }

    pub fn align(&self) -> Result<Aligned, AgreeError> {
        let by_dates = best(self.dated_maps()?.into_iter().filter_map(|map| self.refine(map, self.meter_drifts)));
        let [steady, drifting] = self.coarse();
        let by_outline = [
            steady.and_then(|map| self.refine(map, self.meter_drifts)),
            drifting.and_then(|map| self.refine(map, true)),
        ];
        let prefer = |likelier: (Response, Line), other: (Response, Line)| {
            let kept = likelier.1;
            let runner_up = other.1;
            let fits_better =
                runner_up.unexplained < DECISIVE * kept.unexplained && runner_up.evidence() > kept.evidence();
            if fits_better || DECISIVE * runner_up.evidence() > kept.evidence() { other } else { likelier }
        };
        let chosen = std::iter::once(by_dates).chain(by_outline).flatten().reduce(prefer);
        let (response, line) = chosen.ok_or_else(|| AgreeError::NoMatch("NVML never rises with the meter".into()))?;
        let fits = line.unexplained.sqrt() <= WORST_MISFIT || self.fits_but_for_edges(response);
        if !fits && !self.could_be_samples(response, line) {
            let misfit =
                format!("lined up as well as they can be, they still differ by {:.0} W rms in shape", line.rms_w);
            return Err(AgreeError::NoMatch(misfit));
        }

        let fitted = TimeMap { shift_s: response.map.shift_s - response.lag_s * response.map.rate, ..response.map };
        let meter_starts_s = fitted.to_nvml_s(0.0);
        let clock_difference_s = self.dated_difference_s.map(|difference_s| difference_s + meter_starts_s);
        let zone_s = clock_difference_s.map(|seconds| (seconds, (seconds / ZONE_STEP_S).round() * ZONE_STEP_S));
        let zone_s = zone_s.filter(|(seconds, zone_s)| (seconds - zone_s).abs() < 2.0);
        if zone_s.is_none() && !fits {
            return Err(AgreeError::PolledTooSeldom { poll_s: self.poll_s });
        }
        if zone_s.is_none() {
            self.require_rise_and_fall(response)?;
        }
        // With synchronised clocks, what is left over is the sensor's lag, and stays out of the map.
        let lag_s = zone_s.map(|(seconds, zone_s)| seconds - zone_s).filter(|lag_s| lag_s.abs() < SYNCHRONISED_S);
        Ok(Aligned {
            map: TimeMap { shift_s: fitted.shift_s + lag_s.unwrap_or(0.0) * fitted.rate, ..fitted },
            is_by_dates: lag_s.is_some(),
            summary: Alignment {
                meter_starts_after_s: meter_starts_s - self.nvml.span.start_s,
                clock_difference_s,
                time_zone_hours: zone_s.map(|(_, zone_s)| zone_s / 3600.0 + 0.0),
                drift_percent: (fitted.rate - 1.0) * 100.0,
                overlap_s: self.overlap(fitted).duration_s(),
            },
        })
    }

    /// A sparse poll's value is of unknown age, so on an edge of the load it may be anything.
    fn fits_but_for_edges(&self, response: Response) -> bool {
        let early = response.later(-LONGEST_PERIOD_S);
        let late = response.later(LONGEST_PERIOD_S);
        let steady = self.points.iter().filter_map(|point| {
            let [before_w, now_w, after_w] = [early, response, late].map(|each| each.meter_w(self.meter, point));
            ((before_w? - after_w?).abs().max((before_w? - now_w?).abs()) < 0.05 * now_w?)
                .then_some((now_w?, point.watts))
        });
        let is_close =
            |line: Line| line.count >= 0.5 * self.points.len() as f64 && line.unexplained.sqrt() < WORST_MISFIT / 6.0;
        are_sparse(self.points) && Line::through(steady).is_some_and(is_close)
    }

    /// Whether each value is one that a short window could have caught, at some moment that the polls allow. On a
    /// quick load that is all that can be asked, but other loads may pass as well.
    fn could_be_samples(&self, response: Response, line: Line) -> bool {
        let short = response.with_window(SHORT_WINDOW_S);
        let distance_w = |point: &Point| {
            let moments = around(8).map(|step| short.later(step / 8.0 * (point.doubt_s + SHORT_WINDOW_S / 2.0)));
            line.distance_w(point.watts, moments.filter_map(|each| each.meter_w(self.meter, point)))
        };
        let squares: f64 = self.points.iter().filter_map(distance_w).map(|distance_w| distance_w.powi(2)).sum();
        let deviation_w = line.rms_w / line.unexplained.sqrt();
        self.poll_s > SELDOM_POLL_S && (squares / line.count).sqrt() < WORST_MISFIT / 2.0 * deviation_w
    }

    fn require_rise_and_fall(&self, response: Response) -> Result<(), AgreeError> {
        let watts: Vec<f64> = self.points.iter().filter_map(|point| response.meter_w(self.meter, point)).collect();
        let range_w = watts.iter().copied().fold(f64::MIN, f64::max) - watts.iter().copied().fold(f64::MAX, f64::min);
        let jumps = watts.windows(2).map(|pair| (pair[1] - pair[0]).abs()).filter(|jump| *jump > 0.03 * range_w);
        if jumps.sum::<f64>() < LEAST_TRAVEL * range_w {
            return Err(AgreeError::NoMatch(
                "they share a single change of load at most, and any two such changes look alike".into(),
            ));
        }
        Ok(())
    }
}
