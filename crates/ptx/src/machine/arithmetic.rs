//! The instructions that only compute. Stepping through a loop is mostly this, so no lanes are copied in vain.

use super::Machine;
use super::affine::Rules;
use super::value::{Lanes, Trend, Value, lanes_of};
use super::warp::Warp;
use crate::program::{Op, Source};
use crate::semantics::{Alu, Format, Half, Operation};

/// Room for one instruction's operands and results, which is used again and again.
#[derive(Default)]
pub struct Operands {
    sources: [Value; 4],
    /// The sources from this one on are zero.
    used: usize,
    results: [Lanes; 2],
}

fn fill(result: &mut Lanes, compute: impl Fn(usize) -> u64) -> bool {
    for (lane, result) in result.iter_mut().enumerate() {
        *result = compute(lane);
    }
    true
}

fn fill_truths([first, second]: &mut [Lanes; 2], holds: impl Fn(usize) -> bool) -> bool {
    fill(first, |lane| holds(lane).into());
    fill(second, |lane| first[lane] ^ 1)
}

/// The commonest integer instructions, on all lanes at once. False for any other.
fn compute_integers(alu: &Alu, [a, b, c]: [&Lanes; 3], results: &mut [Lanes; 2]) -> bool {
    let ty = alu.ty;
    let uses_carry = alu.reads_carry || alu.writes_carry;
    if alu.sat || uses_carry || alu.is_24_bit || alu.half == Half::High || ty.is_pair {
        return false;
    }
    let first = &mut results[0];
    match alu.operation {
        Operation::Add => fill(first, |lane| a[lane].wrapping_add(b[lane])),
        Operation::Sub => fill(first, |lane| a[lane].wrapping_sub(b[lane])),
        Operation::And => fill(first, |lane| a[lane] & b[lane]),
        Operation::Or => fill(first, |lane| a[lane] | b[lane]),
        Operation::Xor => fill(first, |lane| a[lane] ^ b[lane]),
        Operation::Shl => fill(first, |lane| a[lane].unbounded_shl(b[lane] as u32)),
        Operation::Mul | Operation::Mad => {
            fill(first, |lane| ty.extend(a[lane]).wrapping_mul(ty.extend(b[lane])).wrapping_add(c[lane]))
        }
        Operation::Setp if alu.combine.is_none() => {
            // Moved to the top of the word, and with the sign turned over, any integer compares as an unsigned one.
            let sign = u64::from(ty.is_signed) << 63;
            let rank = |bits: u64| (bits << (64 - ty.bits)) ^ sign;
            fill_truths(results, |lane| alu.relation.holds(Some(rank(a[lane]).cmp(&rank(b[lane])))))
        }
        _ => false,
    }
}

/// Likewise for FP32.
fn compute_singles(alu: &Alu, [a, b, c]: [&Lanes; 3], results: &mut [Lanes; 2]) -> bool {
    if !alu.is_plain_float() {
        return false;
    }
    let at = |lanes: &Lanes, lane: usize| f32::from_bits(lanes[lane] as u32);
    let bits = |value: f32| if value.is_nan() { Format::F32.sign_bit() - 1 } else { value.to_bits().into() };
    let first = &mut results[0];
    match alu.operation {
        Operation::Add => fill(first, |lane| bits(at(a, lane) + at(b, lane))),
        Operation::Sub => fill(first, |lane| bits(at(a, lane) - at(b, lane))),
        Operation::Mul => fill(first, |lane| bits(at(a, lane) * at(b, lane))),
        Operation::Mad => fill(first, |lane| bits(at(a, lane).mul_add(at(b, lane), at(c, lane)))),
        Operation::Setp if alu.combine.is_none() => {
            fill_truths(results, |lane| alu.relation.holds(at(a, lane).partial_cmp(&at(b, lane))))
        }
        _ => false,
    }
}

impl Operands {
    fn compute(&mut self, alu: &Alu, active: u32) {
        let [a, b, c, d] = self.sources.each_ref().map(|source| &source.lanes);
        let is_done = match alu.last_type.format {
            None => compute_integers(alu, [a, b, c], &mut self.results),
            Some(Format::F32) => compute_singles(alu, [a, b, c], &mut self.results),
            Some(_) => false,
        };
        if !is_done {
            for lane in lanes_of(active) {
                (self.results[0][lane], self.results[1][lane]) = alu.evaluate([a[lane], b[lane], c[lane], d[lane]]);
            }
        }
    }
}

impl Machine<'_> {
    fn read_into(&self, value: &mut Value, warp: &Warp, source: Source, active: u32, site: usize) {
        match source {
            Source::Constant(constant) => {
                value.lanes.fill(constant);
                value.trend = Trend::default();
            }
            Source::Register(index) if let Some(register) = warp.frame.registers.get(index as usize) => {
                value.lanes = register.lanes;
                value.trend = register.trend(active);
                self.axes.prune(&mut value.trend);
            }
            _ => *value = self.read(warp, source, active, site),
        }
    }

    pub(super) fn calculate(&mut self, warp: &mut Warp, op: &Op, alu: &Alu, active: u32) {
        let mut operands = self.operands.take().unwrap_or_default();
        let used = op.sources.len().max(operands.used);
        for (at, value) in operands.sources.iter_mut().enumerate().take(used) {
            self.read_into(value, warp, op.sources.get(at).copied().unwrap_or(Source::Constant(0)), active, op.site);
        }
        operands.used = op.sources.len();
        let trend = if operands.sources.iter().all(|source| source.trend.is_plain()) {
            Trend::default()
        } else {
            Rules { axes: &mut self.axes, active }.trend(alu, &operands.sources)
        };
        if trend.unknown.is_some() {
            operands.results = Default::default();
        } else {
            operands.compute(alu, active);
        }
        let [first, second] = &operands.results;
        if let Some(&register) = op.destinations.get(1) {
            warp.frame.write_lanes(register, active, second, trend.clone());
        }
        let register = op.destinations[0];
        let ty = alu.result_type();
        if warp.frame.bits_of(register).is_some_and(|bits| bits > ty.bits) {
            self.write(warp, register, active, Value { lanes: *first, trend }, ty);
        } else {
            warp.frame.write_lanes(register, active, first, trend);
        }
        self.operands = Some(operands);
    }
}
