//! A launch's points, and why it has no others.

use crate::metric::TENSOR_PATH;
use crate::{Amount, Costs, Launch};
use picojoule_types::MemoryLevel;
use picojoule_types::roofline::{NotDrawn, Point};

pub fn place(launch: &Launch, costs: Option<&Costs>) -> (Vec<Point>, Vec<NotDrawn>) {
    let mut points = Vec::new();
    let mut not_drawn = Vec::new();
    let mut leave = |precision: Option<&str>, level, reason: &str| {
        not_drawn.push(NotDrawn {
            file: launch.file.clone(),
            launch: launch.id,
            kernel: launch.kernel.clone(),
            precision: precision.map(String::from),
            level,
            reason: reason.into(),
        });
    };
    if launch.work.iter().all(|it| it.1.per_s().is_none()) && launch.traffic.iter().all(|it| it.1.per_s().is_none()) {
        leave(None, None, "its profile failed, or has no roofline metrics");
        return (points, not_drawn);
    }
    let mut work = Vec::new();
    let mut traffic = Vec::new();
    for (precision, rate) in &launch.work {
        match &rate.achieved {
            Amount::PerSecond(per_s) if *per_s > 0.0 => work.push((precision, *per_s, rate.peak_per_s)),
            Amount::PerSecond(_) if precision.starts_with(TENSOR_PATH) => {}
            Amount::PerSecond(_) => leave(Some(precision), None, "zero FLOPs"),
            Amount::Unknown(reason) => leave(Some(precision), None, reason),
        }
    }
    // A GPU has dozens of tensor paths, which are listed as one.
    let paths: Vec<_> = launch.work.iter().filter(|it| it.0.starts_with(TENSOR_PATH)).collect();
    if !paths.is_empty() && paths.iter().all(|it| it.1.per_s() == Some(0.0)) {
        leave(Some("tensor"), None, "zero FLOPs");
    }
    if launch.work.is_empty() {
        leave(None, None, if launch.predicted { "zero FLOPs" } else { "no FLOPs were counted" });
    }
    if launch.traffic.is_empty() && !work.is_empty() {
        leave(None, None, "no bytes were counted");
    }
    for (level, rate) in launch.traffic.iter().filter(|_| !work.is_empty()) {
        match &rate.achieved {
            Amount::PerSecond(per_s) if *per_s > 0.0 => traffic.push((*level, *per_s, rate.peak_per_s)),
            Amount::PerSecond(_) => leave(None, Some(*level), "zero bytes"),
            Amount::Unknown(reason) => leave(None, Some(*level), reason),
        }
    }
    let shares = launch.rates().filter_map(|(name, rate)| Some((name, rate.share_of_peak()?)));
    let busiest = shares.max_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0);
    let power_w = launch.predicted_power_w.or_else(|| costs?.power_w(launch));
    for &(precision, flop_per_s, peak_flop_per_s) in &work {
        for &(level, byte_per_s, peak_byte_per_s) in &traffic {
            let peaks = peak_flop_per_s.zip(peak_byte_per_s);
            points.push(Point {
                file: launch.file.clone(),
                launch: launch.id,
                kernel: launch.kernel.clone(),
                gpu: launch.gpu_name(),
                grid: launch.grid.clone(),
                block: launch.block.clone(),
                precision: precision.clone(),
                level,
                flop_per_s,
                flop_per_byte: flop_per_s / byte_per_s,
                byte_per_s,
                peak_flop_per_s,
                peak_byte_per_s,
                ridge_flop_per_byte: peaks.map(|(flops, bytes)| flops / bytes),
                share_of_roof: peaks.map(|(flops, bytes)| (flop_per_s / flops).max(byte_per_s / bytes)),
                limited_by: peaks.and(busiest.clone()),
                time_s: launch.time_s,
                estimated_flop_per_joule: power_w
                    .filter(|_| level == MemoryLevel::Dram)
                    .map(|watts| flop_per_s / watts),
                predicted: launch.predicted,
            });
        }
    }
    (points, not_drawn)
}
