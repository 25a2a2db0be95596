//! Many launches to few marks and roofs.

use crate::{Launch, names};
use picojoule_stats::median;
use picojoule_types::roofline::{Group, Point, Roof, RoofSource};
use std::collections::BTreeMap;

/// Roofs of one kind of GPU that are this near are one.
const SAME_ROOF: f64 = 0.05;

/// Kernels of several files are told apart by their file.
pub fn groups(points: &[Point]) -> Vec<Group> {
    let mut kernels: BTreeMap<_, BTreeMap<_, Vec<&Point>>> = BTreeMap::new();
    for it in points {
        let sizes = (&it.grid, &it.block, &it.precision, std::cmp::Reverse(it.level));
        kernels.entry((&it.file, &it.kernel)).or_default().entry(sizes).or_default().push(it);
    }
    let mut kernels: Vec<_> = (kernels.into_iter())
        .map(|(name, own)| {
            let times: BTreeMap<u64, f64> =
                own.values().flatten().map(|it| (it.launch, it.time_s.unwrap_or(0.0))).collect();
            (times.values().sum::<f64>(), name, own)
        })
        .collect();
    kernels.sort_by(|a, b| b.0.total_cmp(&a.0));
    let labels = names::labels(&kernels.iter().map(|it| it.1.1.as_str()).collect::<Vec<_>>());
    let mut groups = Vec::new();
    for (at, ((.., own), label)) in kernels.into_iter().zip(labels).enumerate() {
        for mut points in own.into_values() {
            points.sort_by(|a, b| a.flop_per_s.total_cmp(&b.flop_per_s));
            let range = |pick: fn(&Point) -> f64| {
                points.iter().fold([f64::MAX, 0.0], |[low, high], it| [low.min(pick(it)), pick(it).max(high)])
            };
            groups.push(Group {
                number: at + 1,
                label: label.clone(),
                launches: points.len(),
                typical: points[(points.len() - 1) / 2].clone(),
                flop_per_s_range: range(|it| it.flop_per_s),
                flop_per_byte_range: range(|it| it.flop_per_byte),
            });
        }
    }
    groups
}

/// Each file's and GPU's median peaks.
pub fn roofs(launches: &[Launch]) -> Vec<Roof> {
    let mut peaks: BTreeMap<_, Vec<f64>> = BTreeMap::new();
    for launch in launches {
        let work = launch.work.iter().map(|(precision, rate)| (Some(precision), None, rate));
        for (precision, level, rate) in
            work.chain(launch.traffic.iter().map(|(level, rate)| (None, Some(*level), rate)))
        {
            // Named GPUs come first, and lend their name to the same roof from a page without one.
            let gpu = launch.profile.as_ref().or(launch.gpu.as_ref());
            let key = (gpu.is_none(), gpu, launch.capability, launch.profile.is_some(), &launch.file, level, precision);
            peaks.entry(key).or_default().extend(rate.peak_per_s);
        }
    }
    let mut roofs: Vec<(Option<u32>, Roof)> = Vec::new();
    for ((_, gpu, capability, has_profile, file, level, precision), peaks) in peaks {
        let Some(per_s) = median(peaks) else { continue };
        let unnamed = || capability.map_or(file.clone(), |it| format!("CC {}.{}", it / 10, it % 10));
        let source = if has_profile { RoofSource::Profile } else { RoofSource::Export };
        let roof =
            Roof { gpu: gpu.cloned().unwrap_or_else(unnamed), source, precision: precision.cloned(), level, per_s };
        let is_same = |(theirs, other): &(Option<u32>, Roof)| {
            (*theirs, &other.precision, other.level) == (capability, &roof.precision, level)
                && (gpu.is_none() || other.gpu == roof.gpu)
                && (other.per_s / per_s - 1.0).abs() < SAME_ROOF
        };
        if !roofs.iter().any(is_same) {
            roofs.push((capability, roof));
        }
    }
    roofs.into_iter().map(|it| it.1).collect()
}
