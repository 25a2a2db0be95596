//! The line between two gappy series at every shift, by FFT.

use crate::line::Line;
use picojoule_stats::Sums;
use rustfft::{Fft, FftPlanner, num_complex::Complex64};
use std::sync::Arc;

/// Correlates one series of NVML's with any number of the meter's.
pub struct Correlator {
    forward: Arc<dyn Fft<f64>>,
    inverse: Arc<dyn Fft<f64>>,
    nvml_cells: usize,
    nvml: [Vec<Complex64>; 3],
}

/// The spectra of the series to the powers 0, 1 and 2, with zeros in the gaps.
fn spectra(cells: &[Option<f64>], forward: &dyn Fft<f64>) -> [Vec<Complex64>; 3] {
    [0, 1, 2].map(|power| {
        let mut values: Vec<Complex64> =
            cells.iter().map(|cell| cell.map_or(0.0, |watts| watts.powi(power)).into()).collect();
        values.resize(forward.len(), 0.0.into());
        forward.process(&mut values);
        values
    })
}

impl Correlator {
    pub fn new(nvml: &[Option<f64>], most_meter_cells: usize) -> Self {
        let size = (nvml.len() + most_meter_cells).next_power_of_two();
        let mut planner = FftPlanner::new();
        let forward = planner.plan_fft_forward(size);
        Self {
            nvml: spectra(nvml, forward.as_ref()),
            nvml_cells: nvml.len(),
            inverse: planner.plan_fft_inverse(size),
            forward,
        }
    }

    /// For each shift that has one: the meter's cell that NVML's first lies on, and the line over the overlap.
    pub fn lines(&self, meter: &[Option<f64>]) -> impl Iterator<Item = (f64, Line)> + use<> {
        let meter = spectra(meter, self.forward.as_ref());
        let size = self.forward.len();
        let nvml_cells = self.nvml_cells;
        let sums = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)].map(|(x, y): (usize, usize)| {
            let mut products: Vec<Complex64> = meter[x].iter().zip(&self.nvml[y]).map(|(a, b)| a * b.conj()).collect();
            self.inverse.process(&mut products);
            products
        });
        (0..size).filter_map(move |at| {
            let shift = at as f64 - if at > size - nvml_cells { size as f64 } else { 0.0 };
            let [count, x, y, xx, xy, yy] = sums.each_ref().map(|sum| sum[at].re / size as f64);
            Some((shift, Line::from_sums(Sums { count, x, y, xx, xy, yy })?))
        })
    }
}
