//! What a sweep's table says of roofs, and of the energy of FLOPs and bytes.

use crate::Launch;
use crate::metric::TENSOR_PATH;
use picojoule_types::roofline::{EnergyRoof, Roof, RoofSource};
use picojoule_types::{MemoryLevel, Status, Table, WARP_SIZE};
use std::collections::BTreeMap;

const JOULES_PER_PJ: f64 = 1e-12;
const LEVELS: [MemoryLevel; 3] = [MemoryLevel::Dram, MemoryLevel::L2, MemoryLevel::L1];
/// The energy roof's points in a decade, and its decades either side of one FLOP a byte.
const STEPS: i32 = 12;
const DECADES: i32 = 8;

/// A PTX opcode's precision, named as the profiler does, and its FLOPs for one thread.
pub fn flops_of(opcode: &str) -> Option<(String, f64)> {
    let words: Vec<&str> = opcode.split('.').collect();
    let kind = |word: &&str| match word.trim_end_matches("x2") {
        "f16" | "f32" | "f64" => Some(format!("fp{}", &word[1..3])),
        "bf16" | "tf32" => Some(word[..4].to_owned()),
        "e4m3" | "e5m2" => Some("fp8".into()),
        "e2m3" | "e3m2" => Some("fp6".into()),
        "e2m1" => Some("fp4".into()),
        "b1" | "s4" | "u4" | "s8" | "u8" | "s32" => Some(format!("int{}", &word[1..])),
        _ => None,
    };
    let kinds: Vec<String> = words.iter().filter_map(kind).collect();
    if words.contains(&"mma") || words.contains(&"mma_async") {
        let shape = |word: &&str| {
            let sizes: Option<Vec<f64>> = word.strip_prefix('m')?.split(['n', 'k']).map(|it| it.parse().ok()).collect();
            sizes.filter(|sizes| sizes.len() == 3).map(|sizes| sizes.iter().product::<f64>())
        };
        let threads = f64::from(WARP_SIZE) * if words[0] == "wgmma" { 4.0 } else { 1.0 };
        // `wmma` on halves names only its accumulators.
        let input = if kinds.len() > 2 { &kinds[1] } else { "fp16" };
        let output = if input.starts_with("int") || input == "fp64" {
            String::new()
        } else {
            format!("_dst_{}", kinds.first()?)
        };
        // On halves, each quarter of a warp multiplies matrices of its own.
        let products = if words.contains(&"m8n8k4") && input == "fp16" { 4.0 } else { 1.0 };
        let sparsity = if words.iter().any(|word| word.starts_with("sp")) { "_sparsity_on" } else { "" };
        return Some((
            format!("{TENSOR_PATH}src_{input}{output}{sparsity}"),
            2.0 * products * words.iter().find_map(shape)? / threads,
        ));
    }
    let flops = match words[0] {
        "add" | "sub" | "mul" => 1.0,
        "fma" | "mad" => 2.0,
        _ => return None,
    };
    let precision = kinds.into_iter().next().filter(|kind| !kind.starts_with("int"))?;
    Some((precision, if opcode.ends_with("x2") { 2.0 * flops } else { flops }))
}

/// The best rate, and the cost of the row that reached it.
#[derive(Clone, Copy)]
struct Cost {
    per_s: f64,
    joules: f64,
}

pub struct Costs {
    gpu: String,
    resting_w: Option<f64>,
    limit_w: f64,
    flops: BTreeMap<String, Cost>,
    bytes: BTreeMap<MemoryLevel, Cost>,
}

impl Costs {
    pub fn new(table: &Table) -> Self {
        let mut flops: BTreeMap<String, Cost> = BTreeMap::new();
        let plain = table.rows.iter().filter(|row| row.status == Status::Ok && row.variant_of.is_none());
        for row in plain.filter(|row| row.opcode.starts_with("fma") || row.opcode.contains("mma")) {
            let (Some((precision, count)), Some(rate), Some(pj)) =
                (flops_of(&row.opcode), row.rate_per_s, row.energy_pj)
            else {
                continue;
            };
            let cost = Cost { per_s: rate * count, joules: pj.max(0.0) * JOULES_PER_PJ / count };
            let best = flops.entry(precision).or_insert(cost);
            *best = if cost.per_s > best.per_s { cost } else { *best };
        }
        let levels = table.levels.iter().filter(|it| LEVELS.contains(&it.level) && it.confirmed != Some(false));
        let bytes = levels.filter_map(|it| {
            Some((
                it.level,
                Cost { per_s: it.bytes_per_s, joules: it.load_pj_per_byte?.value.max(0.0) * JOULES_PER_PJ },
            ))
        });
        let sm_count = table.device.as_ref().map_or(0, |device| device.sm_count);
        let activity_w = table.board.activity_w_per_sm.map_or(0.0, |it| it.value * f64::from(sm_count));
        Self {
            gpu: table.gpu.clone(),
            resting_w: table.board.floor_w.map(|floor| floor.value + activity_w),
            limit_w: table.power_limit_w.unwrap_or(f64::INFINITY),
            flops,
            bytes: bytes.collect(),
        }
    }

    /// The table's precision that stands for the profiler's, whose tensor paths say more, or less.
    fn nearest(&self, precision: &str) -> Option<(&String, &Cost)> {
        let wanted = if precision == "tensor" { "tensor_src_fp16_dst_fp32" } else { precision };
        let fits = |(own, _): &(&String, &Cost)| {
            let Some(path) = own.strip_prefix("tensor_") else { return false };
            let (input, output) = path.split_once("_dst_").unwrap_or((path, ""));
            wanted.contains(input) && (!wanted.contains("_dst_") || wanted.contains(&format!("_dst_{output}")))
        };
        let similar = || self.flops.iter().rev().find(fits).filter(|_| !wanted.ends_with("sparsity_on"));
        self.flops.get_key_value(wanted).or_else(similar)
    }

    /// For the levels, and for these precisions.
    pub fn roofs(&self, precisions: &[&str]) -> Vec<Roof> {
        let roof = |precision, level, cost: &Cost| Roof {
            gpu: self.gpu.clone(),
            source: RoofSource::Sweep,
            precision,
            level,
            per_s: cost.per_s,
        };
        let chosen: BTreeMap<_, _> = precisions.iter().filter_map(|it| self.nearest(it)).collect();
        let work = chosen.into_iter().map(|(precision, cost)| roof(Some(precision.clone()), None, cost));
        work.chain(self.bytes.iter().map(|(level, cost)| roof(None, Some(*level), cost))).collect()
    }

    /// FLOPs and bytes at their cost, and the floor for as long as the roofs and the power limit make them take.
    pub fn energy_roof(&self, precision: &str) -> Option<EnergyRoof> {
        let (_, flop) = self.nearest(precision)?;
        let byte = self.bytes.get(&MemoryLevel::Dram)?;
        let resting_w = self.resting_w?;
        let point = |step: i32| {
            let intensity = 10_f64.powf(f64::from(step) / f64::from(STEPS));
            let work_j = flop.joules + byte.joules / intensity;
            let time_s = (1.0 / flop.per_s).max(1.0 / intensity / byte.per_s).max(work_j / (self.limit_w - resting_w));
            (intensity, 1.0 / (work_j + resting_w * time_s))
        };
        Some(EnergyRoof {
            precision: precision.into(),
            curve: (-STEPS * DECADES..=STEPS * DECADES).map(point).collect(),
        })
    }

    /// `None` if the launch did something that the table has no cost for, or that the profiler could not count.
    pub fn power_w(&self, launch: &Launch) -> Option<f64> {
        let mut power_w = self.resting_w?;
        let mut tensor_w = 0.0_f64;
        let mut beyond_per_s = 0.0_f64;
        for (precision, rate) in launch.work.iter().filter(|it| it.1.per_s() != Some(0.0)) {
            let own_w = rate.per_s()? * self.nearest(precision)?.1.joules;
            // Some tensor paths contain others.
            if precision.starts_with("tensor") { tensor_w = tensor_w.max(own_w) } else { power_w += own_w }
        }
        // A level's cost takes in the levels that its bytes pass on the way.
        for level in LEVELS {
            let Some((_, rate)) = launch.traffic.iter().find(|it| it.0 == level) else { continue };
            power_w += (rate.per_s()? - beyond_per_s).max(0.0) * self.bytes.get(&level)?.joules;
            beyond_per_s = beyond_per_s.max(rate.per_s()?);
        }
        Some((power_w + tensor_w).min(self.limit_w))
    }
}

#[test]
fn opcodes_count_as_the_profiler_names_them() {
    for (opcode, expected) in [
        ("fma.rn.f16x2", Some(("fp16", 4.0))),
        ("mul.f64", Some(("fp64", 1.0))),
        ("mad.lo.s32", None),
        ("wmma.load.a.sync.aligned.row.m16n16k16.f16", None),
        ("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32", Some(("tensor_src_fp16_dst_fp32", 256.0))),
        ("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", Some(("tensor_src_int8", 256.0))),
        ("wgmma.mma_async.sync.aligned.m64n64k8.f32.tf32.tf32", Some(("tensor_src_tf32_dst_fp32", 512.0))),
    ] {
        assert_eq!(flops_of(opcode), expected.map(|(precision, flops)| (precision.to_owned(), flops)), "{opcode}");
    }
}

#[cfg(test)]
mod tests {
    use super::flops_of;

    #[test]
    fn a_warps_matrix_multiply_has_its_path_and_its_flops() {
        for (spelling, path, flops) in [
            ("m16n8k16.row.col.f32.f16.f16.f32", "fp16_dst_fp32", 4096.0),
            ("m8n8k4.row.col.f32.f16.f16.f32", "fp16_dst_fp32", 2048.0),
            ("m8n8k4.row.col.f64.f64.f64.f64", "fp64", 512.0),
            ("m8n8k128.row.col.s32.b1.b1.s32.xor.popc", "int1", 16384.0),
        ] {
            let found = flops_of(&format!("mma.sync.aligned.{spelling}"));
            assert_eq!(found, Some((format!("tensor_src_{path}"), flops / 32.0)));
        }
    }
}
