//! What lies behind NVML's whole degrees: the heat of the last minute or so, and how much of a reading is rounding.

use crate::history::History;
use crate::observe::Observation;
use nalgebra::{DMatrix, DVector};
use picojoule_types::Run;

/// The time constants with which the cooler may follow the power.
const HEATING_S: [f64; 3] = [8.0, 25.0, 75.0];
const LEAST_VISITS: usize = 40;

/// The reported temperature through a first-order lag.
pub struct LaggedTemperature(Vec<(f64, f64)>);

impl LaggedTemperature {
    /// It stands for the heat sink, the board and the memory, not the die.
    pub fn slow(run: &Run) -> Self {
        let lag_s = run.info.method.fit.slow_heat_s;
        let mut lagged: Vec<(f64, f64)> = Vec::new();
        for sample in &run.readings.nvml {
            let Some(now_c) = sample.temperature_c.map(f64::from) else { continue };
            let (then_s, then_c) = lagged.last().copied().unwrap_or((sample.time_s, now_c));
            let remembered = ((then_s - sample.time_s) / lag_s).exp();
            lagged.push((sample.time_s, now_c + (then_c - now_c) * remembered));
        }
        Self(lagged)
    }

    pub fn at(&self, time_s: f64) -> Option<f64> {
        let next = self.0.partition_point(|(own_s, _)| *own_s < time_s);
        self.0.get(next).or(self.0.last()).map(|(_, lagged_c)| *lagged_c)
    }
}

/// Of each visit's temperature, the part that our own loads leave open.
fn stray_c(visits: &[Observation], history: &History) -> Option<DVector<f64>> {
    let lags = HEATING_S.map(|time_s| history.power_w.lagged(time_s));
    let mut causes = Vec::new();
    for visit in visits {
        causes.extend([1.0, history.power_w.at(visit.time_s()), history.dram_w.at(visit.time_s()), visit.progress]);
        causes.extend(visit.carry_over_w);
        causes.extend(lags.iter().map(|lag| lag.mean(visit.window)));
    }
    let causes = DMatrix::from_row_slice(visits.len(), causes.len() / visits.len(), &causes);
    let reported_c = DVector::from_vec(visits.iter().map(|visit| visit.temperature_c).collect::<Option<_>>()?);
    let factors = causes.clone().try_svd(true, true, f64::EPSILON, 1000)?.solve(&reported_c, 1e-9).ok()?;
    Some(reported_c - causes * factors)
}

/// Fills in [`Observation::stray_c`].
pub fn find_stray_degrees(visits: &mut [Observation], history: &History) {
    if visits.len() >= LEAST_VISITS
        && let Some(all_c) = stray_c(visits, history)
    {
        for (visit, &stray_c) in visits.iter_mut().zip(&all_c) {
            visit.stray_c = stray_c;
        }
    }
}
