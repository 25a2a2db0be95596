//! NVML's error at each load, for the record.

use picojoule_types::LoadError;

const MOST_LOADS: f64 = 10.0;
/// Fewer values are the edge of another load.
const LEAST_VALUES: usize = 4;

/// `pairs` are the meter's watts and NVML's. Each load takes the pairs within a tenth of their range.
pub fn errors(pairs: &[(f64, f64)]) -> Vec<LoadError> {
    let mut sorted = pairs.to_vec();
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (Some(lowest), Some(highest)) = (sorted.first(), sorted.last()) else { return Vec::new() };
    let width_w = (highest.0 - lowest.0) / MOST_LOADS;
    let mut loads = Vec::new();
    let mut rest = &sorted[..];
    while let Some(&(first_w, _)) = rest.first() {
        let (own, later) = rest.split_at(rest.partition_point(|pair| pair.0 <= first_w + width_w).max(1));
        rest = later;
        if own.len() >= LEAST_VALUES {
            let meter_w = own.iter().map(|pair| pair.0).sum::<f64>() / own.len() as f64;
            let nvml_w = own.iter().map(|pair| pair.1).sum::<f64>() / own.len() as f64;
            loads.push(LoadError { meter_w, nvml_w, error_w: nvml_w - meter_w, values: own.len() });
        }
    }
    loads
}
