//! What stands in for a profiler: a device profile's peaks, and a prediction's rates.

use crate::warning::RooflineWarning;
use crate::{Amount, Launch, Rate, flops_of};
use picojoule_predict::{self as predict, DeviceProfile, PredictError};
use picojoule_types::MemoryLevel::{Dram, L1, L2};
use picojoule_types::{Table, Warnings};
use std::collections::BTreeMap;

/// An SM's FLOPs in a cycle.
fn flops_per_cycle(profile: &DeviceProfile, precision: &str) -> Option<f64> {
    let lanes = &profile.lanes;
    let multiply_adds = match precision.trim_end_matches("_sparsity_off") {
        "fp16" => 2.0 * lanes.fp16,
        "fp32" => lanes.fp32,
        "fp64" => lanes.fp64,
        "tensor" | "tensor_src_fp16_dst_fp32" | "tensor_src_bf16_dst_fp32" => lanes.tensor_fp16_into_fp32,
        "tensor_src_fp16_dst_fp16" => lanes.tensor_fp16,
        "tensor_src_tf32_dst_fp32" => lanes.tensor_fp16_into_fp32 / 2.0,
        "tensor_src_int8" => 2.0 * lanes.tensor_fp16,
        _ => return None,
    };
    Some(2.0 * multiply_adds)
}

/// Gives the launch the peaks that it lacks, at its own clock. Returns whether it took any.
pub fn lend_peaks(launch: &mut Launch, profile: &DeviceProfile) -> bool {
    let clock_hz = launch.clock_hz.unwrap_or(profile.clock_mhz * 1e6);
    let sm_count = f64::from(profile.sm_count);
    let work = (launch.work.iter_mut())
        .map(|(precision, rate)| (rate, flops_per_cycle(profile, precision).map(|flops| flops * sm_count * clock_hz)));
    let traffic = launch.traffic.iter_mut().map(|(level, rate)| match level {
        Dram => (rate, Some(profile.dram_gb_per_s * 1e9)),
        L2 => (rate, Some(profile.l2_bytes_per_cycle * clock_hz)),
        _ => (rate, Some(4.0 * profile.lanes.load_store * sm_count * clock_hz)),
    });
    for (rate, peak_per_s) in work.chain(traffic).filter(|(rate, peak)| rate.peak_per_s.is_none() && peak.is_some()) {
        rate.peak_per_s = peak_per_s;
        launch.profile = Some(profile.name.clone());
    }
    launch.profile.is_some()
}

/// FLOPs from the interpreter's counts; time, bytes and power from the model.
pub fn predicted(
    request: &predict::Request,
    table: Option<&Table>,
    warnings: &mut Warnings,
) -> Result<Launch, PredictError> {
    let mut flops = BTreeMap::<String, f64>::new();
    let mut request = request.clone();
    // The roofs are those of the full clock.
    request.basis.starts_cold = false;
    let mut has_shapeless = false;
    let prediction = predict::predict(&request, table.map_or(&[], std::slice::from_ref), None, |counts| {
        for each in &counts.executions {
            let Some((precision, own)) = flops_of(&each.instruction.opcode) else {
                has_shapeless |= each.instruction.has_modifier("mma");
                continue;
            };
            *flops.entry(precision).or_default() += own * each.threads as f64;
        }
    })?;
    let file = request.file.path.display().to_string();
    let time_s = prediction.time_s;
    for assumption in &prediction.assumptions {
        warnings.add(RooflineWarning::PredictionAssumes { file: file.clone(), assumption: assumption.clone() });
    }
    warnings.add_all(prediction.warnings.iter().map(|warning| warning.about(&file)));
    if has_shapeless {
        warnings.add(RooflineWarning::ShapelessMatrixMultiply { file: file.clone() });
    }
    let rate = |amount: f64| Rate { achieved: Amount::PerSecond(amount / time_s), peak_per_s: None };
    let bytes = |level| prediction.by_level.iter().find(|it| it.level == level).map_or(0.0, |it| it.bytes);
    let [grid, block] = [request.launch.grid, request.launch.block].map(|[x, y, z]| format!("({x}, {y}, {z})"));
    Ok(Launch {
        file,
        kernel: prediction.kernel.clone(),
        grid,
        block,
        clock_hz: request.basis.clock.map(|_| prediction.clock_mhz * 1e6),
        time_s: Some(time_s),
        work: flops.into_iter().map(|(precision, flops)| (precision, rate(flops))).collect(),
        traffic: [Dram, L2, L1].map(|level| (level, rate(bytes(level)))).into(),
        predicted: true,
        predicted_power_w: prediction.power_w,
        ..Launch::default()
    })
}
