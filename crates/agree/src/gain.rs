//! Gain and offset, from the stretches where the load held still if there are enough of them, or else from means.

use crate::line::{Line, about, half_widths};
use crate::response::{Response, ResponseFit};
use crate::trace::Trace;
use crate::updates::Point;
use picojoule_stats::{mean, median};
use picojoule_types::Estimate;

/// A point is steady when the meter, this long before and after its window, reads within a few percent of it.
const STEADY_MARGIN_S: f64 = 0.15;
/// A quick load looks steady in long means, so the middle of the window is also checked in cells of this length.
const STEADY_CELL_S: f64 = 0.05;
const STEADY_SHARE_OF_RANGE: f64 = 0.04;
const LEAST_STEADY_POINTS: f64 = 10.0;
/// A window that leaves less than this share of NVML's deviation has the shape of the sensor's own.
const CLOSE_FIT: f64 = 0.04;
/// Up to this share of values may be steady by chance. They give way to a fit of all values if that is narrower.
const STEADY_BY_CHANCE: f64 = 0.2;
const WIDEST_SHARE_OF_GAIN: f64 = 0.1;
pub const LEAST_RANGE_W: f64 = 8.0;
pub const NEVER_STILL: &str = "the load never holds still, and its mean over a second hardly changes";
pub const TOO_SHORT: &str = "the overlap is too short to judge the fit";

pub struct GainFit {
    pub gain: Estimate,
    pub offset_w: Estimate,
    /// The meter's watts and NVML's.
    pub pairs: Vec<(f64, f64)>,
}

#[derive(Clone, Copy)]
struct Pair {
    time_s: f64,
    span_s: f64,
    meter_w: f64,
    nvml_w: f64,
    /// The meter's mean with the window widened to the time between points, if that is longer.
    whole_step_w: f64,
    /// How far the meter's neighbouring stretches are from `meter_w`.
    unrest_w: f64,
}

fn line_through(pairs: &[Pair]) -> Option<Line> {
    Line::through(pairs.iter().map(|pair| (pair.meter_w, pair.nvml_w)))
}

/// On a moving load, any error in the window's place or shape tilts the line: by a tenth on a recorded square wave.
/// Means over a second, with the meter's taken over all of that second, depend on neither.
fn block_means(pairs: &[Pair]) -> Vec<Pair> {
    pairs.chunk_by(|a, b| a.time_s.floor() == b.time_s.floor()).filter_map(mean_of).collect()
}

fn mean_of(block: &[Pair]) -> Option<Pair> {
    let meter_w = mean(block.iter().map(|pair| pair.whole_step_w))?;
    Some(Pair {
        time_s: mean(block.iter().map(|pair| pair.time_s))?,
        span_s: block[0].span_s,
        meter_w,
        nvml_w: mean(block.iter().map(|pair| pair.nvml_w))?,
        whole_step_w: meter_w,
        unrest_w: 0.0,
    })
}

/// `step_s` is the usual time between points, and `margin_s` how far around its window the load is looked at.
fn pair(meter: &Trace, response: Response, point: &Point, step_s: f64, margin_s: f64) -> Option<Pair> {
    let (from_s, to_s) = response.span_of(point);
    let meter_w = response.meter_w(meter, point)?;
    let margins = [from_s - margin_s, from_s, to_s - margin_s, to_s].map(|at_s| (at_s, margin_s));
    let cells = [-2.0, -1.0, 0.0, 1.0].map(|cell| ((from_s + to_s) / 2.0 + cell * STEADY_CELL_S, STEADY_CELL_S));
    let means_w = margins.into_iter().chain(cells).map(|(at_s, length_s)| meter.mean_w(at_s, at_s + length_s));
    let distances_w = means_w.map(|mean_w| mean_w.map_or(f64::MAX, |watts| (watts - meter_w).abs()));
    let widening_s = (step_s - (to_s - from_s)).max(0.0) / 2.0;
    Some(Pair {
        whole_step_w: meter.mean_w(from_s - widening_s, to_s + widening_s)?,
        time_s: point.time_s,
        span_s: to_s - from_s,
        meter_w,
        nvml_w: point.watts,
        unrest_w: distances_w.fold(0.0, f64::max),
    })
}

impl GainFit {
    fn half_width(&self) -> f64 {
        (self.gain.high - self.gain.value).max(self.gain.value - self.gain.low)
    }

    fn no_surer_than(self, other: &Self) -> Self {
        let widen = |own: Estimate, other: Estimate| Estimate {
            low: own.low.min(other.low),
            high: own.high.max(other.high),
            ..own
        };
        Self { gain: widen(self.gain, other.gain), offset_w: widen(self.offset_w, other.offset_w), ..self }
    }
}

/// The intervals allow for the gains of `alternatives` too.
fn fit_pairs(pairs: &[Pair], alternatives: &[(Response, Line)]) -> Result<GainFit, &'static str> {
    let line = line_through(pairs).filter(|line| (line.spread_x / line.count).sqrt() > LEAST_RANGE_W / 4.0);
    let line = line.ok_or(NEVER_STILL)?;
    let rows: Vec<_> = pairs.iter().map(|pair| (pair.time_s, pair.meter_w, pair.nvml_w)).collect();
    let (gain_width, offset_width) = half_widths(&rows, line, pairs[0].span_s, 0).ok_or(TOO_SHORT)?;
    let doubt = alternatives.iter().map(|(_, other)| (other.gain - line.gain).abs()).fold(0.0, f64::max);
    Ok(GainFit {
        gain: about(line.gain, gain_width.hypot(doubt)),
        offset_w: about(line.offset_w, offset_width.hypot(doubt * line.mean_x)),
        pairs: pairs.iter().map(|pair| (pair.meter_w, pair.nvml_w)).collect(),
    })
}

/// `over_intervals` is a slow meter's own fit, for want of steady stretches.
pub fn fit_gain(
    meter: &Trace,
    resolution_s: f64,
    points: &[Point],
    response: &ResponseFit,
    over_intervals: Option<Result<GainFit, &'static str>>,
) -> Result<GainFit, &'static str> {
    let step_s = median(points.windows(2).map(|pair| pair[1].time_s - pair[0].time_s)).unwrap_or(0.0);
    let margin_s = STEADY_MARGIN_S.max(resolution_s);
    let pairs: Vec<Pair> =
        points.iter().filter_map(|point| pair(meter, response.best, point, step_s, margin_s)).collect();
    let loads_w = || pairs.iter().map(|pair| pair.meter_w);
    let range_w = loads_w().fold(f64::MIN, f64::max) - loads_w().fold(f64::MAX, f64::min);
    if range_w < LEAST_RANGE_W {
        return Err("the load hardly changes, so gain and offset cannot be told apart");
    }
    let is_modelled = line_through(&pairs).ok_or("it does not rise with the meter")?.unexplained.sqrt() < CLOSE_FIT;
    let is_meter_slow = over_intervals.is_some();
    // On a moving load the gain trades off against the window, so it inherits the window's doubt.
    let moving = match over_intervals {
        Some(fit) => fit,
        None if is_modelled => fit_pairs(&pairs, &response.plausible),
        None => fit_pairs(&block_means(&pairs), &response.plausible),
    };
    let steady: Vec<Pair> =
        pairs.iter().filter(|pair| pair.unrest_w < STEADY_SHARE_OF_RANGE * range_w).copied().collect();
    let are_few = (steady.len() as f64) < STEADY_BY_CHANCE * pairs.len() as f64;
    let spans_the_load =
        |line: Line| line.count >= LEAST_STEADY_POINTS && (line.spread_x / line.count).sqrt() > 0.15 * range_w;
    let steady = fit_pairs(&steady, &[]).ok().filter(|_| line_through(&steady).is_some_and(spans_the_load));
    let fit = match (steady, moving) {
        (Some(steady), Ok(moving)) if are_few && moving.half_width() < steady.half_width() => moving,
        // Many points share each of a slow meter's few readings, so steady stretches look surer than they are.
        (Some(steady), Ok(moving)) if is_meter_slow => steady.no_surer_than(&moving),
        (Some(steady), _) => steady,
        (None, moving) => moving?,
    };
    if fit.half_width() > WIDEST_SHARE_OF_GAIN * fit.gain.value {
        return Err("the load seldom holds still, and without steady stretches the gain is not known to a tenth");
    }
    Ok(fit)
}
