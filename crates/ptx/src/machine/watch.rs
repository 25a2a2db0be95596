//! Records what goes into and comes out of one opcode while a launch is emulated.

use super::Machine;
use super::value::{Lanes, WHOLE_WARP, lanes_of};
use super::warp::Warp;
use crate::program::{Collective, Emulated, Kind, Op, Source};
use crate::semantics::{Format, Operation, numbers};

/// One operand in each lane.
#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    /// The width of its register.
    pub bits: u32,
    /// The raw bits. Those of a lane that is not active mean nothing.
    pub lanes: Lanes,
    /// The lanes that hold an infinity or a NaN.
    pub non_finite: u32,
    /// The lanes that hold a denormal number.
    pub denormal: u32,
}

/// One execution by the block's first warp.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    /// The lanes whose guard held, as a mask.
    pub active: u32,
    /// The registers among them, without addresses and descriptors.
    pub sources: Vec<Seen>,
    /// For a reduction, what was in memory.
    pub results: Vec<Seen>,
}

/// One column of 32 lanes of tensor memory.
pub struct Column {
    pub lanes: Lanes,
    pub format: Option<Format>,
}

/// Which instructions are watched, and what has been seen of them.
#[derive(Default)]
pub struct Watch {
    /// By site.
    pub is_watched: Vec<bool>,
    pub sightings: Vec<Sighting>,
}

fn seen(lanes: Lanes, bits: u32, format: Option<Format>, active: u32) -> Seen {
    let mut seen = Seen { bits, lanes, non_finite: 0, denormal: 0 };
    let Some(format) = format else { return seen };
    for lane in lanes_of(active) {
        for (value, is_denormal) in numbers(format, lanes[lane], bits) {
            seen.non_finite |= u32::from(!value.is_finite()) << lane;
            seen.denormal |= u32::from(is_denormal) << lane;
        }
    }
    seen
}

/// The format of a source, or of the results. `None` for a source that is no data.
fn format_of(op: &Op, source: Option<usize>) -> Option<Option<Format>> {
    Some(match (&op.kind, source) {
        (Kind::Alu(alu), _) if matches!(alu.operation, Operation::Selp | Operation::Mov) => None,
        (Kind::Alu(alu), Some(at)) => alu.source_type(at).format,
        (Kind::Alu(alu), None) => alu.result_type().format,
        (Kind::Atomic(_, ty, _), _) => ty.format,
        (Kind::Foreign { emulated: Some(emulated), .. }, _) => match (**emulated, source) {
            (Emulated::Mma(product, [a, b], _), Some(at)) => {
                product.types[usize::from(at >= a) + usize::from(at >= a + b)].format
            }
            (Emulated::Mma(product, ..) | Emulated::Wgmma(product, _), None) => product.types[3].format,
            (Emulated::Wgmma(..) | Emulated::Mbarrier(..) | Emulated::BulkCopy { .. }, _) => return None,
            (Emulated::TensorMemory(_), Some(_)) => return None,
            _ => None,
        },
        (Kind::Collective(Collective::Elect), _) => return None,
        _ => None,
    })
}

impl Machine<'_> {
    pub(super) fn is_watching(&self, warp: &Warp, op: &Op) -> bool {
        self.watch.is_watched.get(op.site) == Some(&true) && warp.number == 0
    }

    fn seen(&self, warp: &Warp, op: &Op, active: u32, source: Source, at: Option<usize>) -> Option<Seen> {
        let (Source::Register(register) | Source::Not(register)) = source else { return None };
        let bits = warp.frame.bits_of(register)?;
        Some(seen(self.read(warp, source, active, op.site).lanes, bits, format_of(op, at)?, active))
    }

    pub(super) fn watch_sources(&mut self, warp: &Warp, op: &Op, active: u32) {
        let sources =
            op.sources.iter().enumerate().filter_map(|(at, &source)| self.seen(warp, op, active, source, Some(at)));
        let mut sighting = Sighting { active, sources: sources.collect(), results: Vec::new() };
        if let Kind::Atomic(address, ty, _) = &op.kind
            && op.destinations.is_empty()
        {
            let bases = self.read(warp, address.base, active, op.site).lanes;
            let addresses =
                bases.map(|base| base.wrapping_add_signed(address.offset).wrapping_add(address.space.window()));
            let lanes = addresses.map(|at| self.memory.peek(address.space, at, (ty.bits / 8).into()).unwrap_or(0));
            sighting.results.push(seen(lanes, ty.bits, ty.format, active));
        }
        self.watch.sightings.push(sighting);
    }

    /// Notes what an instruction does in tensor memory, which has no registers to show for it: the `sources` that
    /// follow each other on their way there, and a column of `results`.
    pub(super) fn watch_columns(&mut self, warp: &Warp, op: &Op, sources: &[Lanes], results: Option<Column>) {
        if !self.is_watching(warp, op) {
            return;
        }
        self.watch.sightings.pop();
        for &lanes in sources {
            self.watch.sightings.push(Sighting {
                active: WHOLE_WARP,
                sources: vec![seen(lanes, 32, None, WHOLE_WARP)],
                results: results.iter().map(|column| seen(column.lanes, 32, column.format, WHOLE_WARP)).collect(),
            });
        }
    }

    pub(super) fn watch_results(&mut self, warp: &Warp, op: &Op, active: u32) {
        let registers = op.destinations.iter().copied().map(Source::Register);
        let results: Vec<Seen> = registers.filter_map(|register| self.seen(warp, op, active, register, None)).collect();
        if let Some(last) = self.watch.sightings.last_mut() {
            last.results.extend(results);
        }
    }
}
