//! The pairs of window and lag that the data do not rule out. Least squares alone rule out too many short windows.

use crate::line::around;
use crate::response::{CHI_SQUARE_95, Response, ResponseFit, SHORTEST_WINDOW_S, trial_windows_s};
use crate::trace::Trace;
use crate::updates::Point;
use picojoule_stats::median;

/// A residual within this many deviations of the noise says nothing against a window.
const NOISE_DEVIATIONS: f64 = 2.5;
/// Of NVML's own deviation. A larger residual is a flaw of the model, which must not excuse every window.
const MOST_NOISE: f64 = 0.03;
/// An alternative may exceed the best fit's misfit beyond the noise by this factor, and by this many variances of the noise.
const MISFIT_FACTOR: f64 = 1.1;
const MISFIT_VARIANCES: f64 = 4.0;
/// Edges are counted by the tenth of the update period in which they fall. With this many, in nearly every tenth,
/// least squares can be trusted.
const PHASES: usize = 10;
const MANY_EDGES: usize = 40;
const MOST_PHASES_MISSED: usize = 2;
const DEVIATION_PER_MEDIAN: f64 = 1.483;
/// Below any card's window, the meter's noise would excuse anything.
const SHORTEST_KNOWN_WINDOW_S: f64 = 0.009;
const FINEST_LAG_STEP_S: f64 = 0.001;

/// Least squares favour a long window, which averages the meter's noise away, and trust each value's date. This
/// test does neither: a value counts against a response only as far as noise and its date's doubt cannot excuse it.
struct Trial<'a> {
    meter: &'a Trace,
    fit: &'a ResponseFit,
    /// Those on edges first, as they rule most responses out.
    points: Vec<Point>,
    residual_w: f64,
    meter_variance: f64,
}

/// The standard deviation of `values` about zero, unmoved by a minority of large ones.
fn deviation(values: impl Iterator<Item = f64>) -> f64 {
    DEVIATION_PER_MEDIAN * median(values.map(f64::abs)).unwrap_or(0.0)
}

fn shortest_rival_s(fit: &ResponseFit) -> f64 {
    SHORTEST_KNOWN_WINDOW_S.min(fit.best.window_s / 2.0)
}

fn has_edges_at_every_phase(meter: &Trace, fit: &ResponseFit, period_s: f64) -> bool {
    let cell_s = period_s / PHASES as f64;
    let steps_w = |point: &Point| {
        let from_s = fit.best.span_of(point).1 - period_s;
        let cell_w = |cell: usize| meter.mean_w(from_s + cell as f64 * cell_s, from_s + (cell + 1) as f64 * cell_s);
        (0..PHASES).map(|phase| Some(cell_w(phase + 1)? - cell_w(phase)?)).collect()
    };
    let periods: Vec<Vec<f64>> = fit.points.iter().filter_map(steps_w).collect();
    let noise_w = deviation(periods.iter().flatten().copied());
    let least_edge_w = (0.1 * (fit.line.spread_x / fit.line.count).sqrt()).max(2.0 * NOISE_DEVIATIONS * noise_w);
    let mut edges = [0; PHASES];
    for steps_w in periods.iter().filter(|steps_w| steps_w.iter().sum::<f64>().abs() > least_edge_w) {
        let steepest = (0..PHASES).max_by(|&a, &b| steps_w[a].abs().total_cmp(&steps_w[b].abs()));
        edges[steepest.unwrap_or(0)] += 1;
    }
    let missed = edges.iter().filter(|&&count| count < 2).count();
    edges.iter().sum::<usize>() >= MANY_EDGES && missed <= MOST_PHASES_MISSED
}

/// Doubtful dates blur an edge as a window of twice their doubt would, which leaves this for the sensor's own.
fn unblurred(fit: &ResponseFit) -> Response {
    let blur_s = 2.0 * median(fit.points.iter().map(|point| point.doubt_s)).unwrap_or(0.0);
    fit.best.with_window((fit.best.window_s.powi(2) - blur_s.powi(2)).max(0.0).sqrt())
}

/// The variance that the meter's noise, taken as white, gives NVML's expected mean over a second.
fn meter_variance(meter: &Trace, resolution_s: f64, fit: &ResponseFit) -> f64 {
    let cell_s = 2.0 * resolution_s.max(SHORTEST_WINDOW_S);
    let bend_w = |point: &Point| {
        let from_s = fit.best.span_of(point).0;
        let cell_w = |cell: f64| meter.mean_w(from_s + cell * cell_s, from_s + (cell + 1.0) * cell_s);
        Some((cell_w(0.0)? - 2.0 * cell_w(1.0)? + cell_w(2.0)?) / 6_f64.sqrt())
    };
    let variance = (fit.line.gain * deviation(fit.points.iter().filter_map(bend_w))).powi(2) * cell_s;
    // A quick load bends the trace too, but real noise would have shown in the residuals.
    variance.min(fit.line.rms_w.powi(2) * fit.best.window_s)
}

/// The windows that fit about best once the meter's noise, of which a short one keeps more, is taken off their misfit.
fn best_without_noise(fit: &ResponseFit, meter_variance: f64) -> Vec<Response> {
    let profile = fit.profile.iter().map(|&(window_ms, rms_w)| (window_ms / 1000.0, rms_w));
    let corrected = profile
        .filter(|&(window_s, _)| window_s >= shortest_rival_s(fit))
        .map(|(window_s, rms_w)| (window_s, rms_w * rms_w - meter_variance / window_s));
    let Some((best_s, least)) = corrected.clone().min_by(|a, b| a.1.total_cmp(&b.1)) else { return Vec::new() };
    let variance = least.max(0.0) + meter_variance / best_s;
    let count = fit.line.count;
    let is_close = |&(window_s, misfit): &(f64, f64)| {
        // The noise that two windows do not share moves the difference of their misfits by chance.
        let unshared = (meter_variance / window_s - meter_variance / best_s).abs();
        let by_chance = (4.0 * variance * unshared + 2.0 * unshared * unshared) / count;
        misfit - least <= CHI_SQUARE_95 * variance / count + (CHI_SQUARE_95 * by_chance).sqrt()
    };
    corrected.filter(is_close).map(|(window_s, _)| fit.best.with_window(window_s)).collect()
}

impl<'a> Trial<'a> {
    fn new(meter: &'a Trace, meter_variance: f64, fit: &'a ResponseFit) -> Self {
        let residual_w = |point: &Point| Some(point.watts - fit.line.at(fit.best.meter_w(meter, point)?));
        let watts = |at: usize| fit.points[at.min(fit.points.len() - 1)].watts;
        let jump_w = |at: usize| (watts(at + 1) - watts(at.saturating_sub(1))).abs();
        let mut order: Vec<usize> = (0..fit.points.len()).collect();
        order.sort_by(|&a, &b| jump_w(b).total_cmp(&jump_w(a)));
        let points: Vec<Point> = order.into_iter().map(|at| fit.points[at]).collect();
        let spread_w = fit.line.gain * (fit.line.spread_x / fit.line.count).sqrt();
        let residual_w = deviation(points.iter().filter_map(residual_w)).min(MOST_NOISE * spread_w);
        let meter_variance = meter_variance.min(residual_w.powi(2) * fit.best.window_s);
        Self { meter, fit, points, residual_w, meter_variance }
    }

    fn noise_w(&self, window_s: f64) -> f64 {
        self.residual_w.hypot((self.meter_variance / window_s).sqrt())
    }

    /// The running sum of the squares of what is not excused.
    fn misfits(&self, response: Response) -> impl Iterator<Item = f64> {
        let excused_w = NOISE_DEVIATIONS * self.noise_w(response.window_s);
        let beyond_w = move |point: &Point| {
            let expected = around(1).filter_map(|side| response.later(side * point.doubt_s).meter_w(self.meter, point));
            (self.fit.line.distance_w(point.watts, expected).unwrap_or(0.0) - excused_w).max(0.0)
        };
        self.points.iter().map(beyond_w).scan(0.0, |sum, beyond_w| {
            *sum += beyond_w * beyond_w;
            Some(*sum)
        })
    }

    /// For each window that passes, its least and its greatest lag.
    fn survivors(&self) -> Vec<Response> {
        let best = self.fit.best;
        let least = self.misfits(best).last().unwrap_or(0.0);
        let extremes = |window_s: f64| {
            let most = MISFIT_FACTOR * least + MISFIT_VARIANCES * self.noise_w(window_s).powi(2);
            let passes = |response: &Response| self.misfits(*response).all(|misfit| misfit <= most);
            let step_s = (window_s / 200.0).max(FINEST_LAG_STEP_S);
            let steps = ((window_s.max(best.window_s) / 2.0 + 0.05) / step_s) as i32;
            let mut lags = (-steps..=steps).map(|step| best.with_window(window_s).later(f64::from(step) * step_s));
            [lags.find(passes), lags.rfind(passes)]
        };
        let shortest_s = shortest_rival_s(self.fit);
        trial_windows_s(&self.points).filter(|&window_s| window_s >= shortest_s).flat_map(extremes).flatten().collect()
    }
}

pub fn alternatives(meter: &Trace, resolution_s: f64, period_s: f64, fit: &ResponseFit) -> Vec<Response> {
    let meter_variance = meter_variance(meter, resolution_s, fit);
    let mut alternatives = if has_edges_at_every_phase(meter, fit, period_s) {
        vec![unblurred(fit)]
    } else {
        Trial::new(meter, meter_variance, fit).survivors()
    };
    alternatives.extend(best_without_noise(fit, meter_variance));
    alternatives.extend(fit.plausible.iter().map(|(response, _)| *response));
    alternatives
}
