//! Branches, calls and returns.

use super::value::{Trend, Value, first_lane, lanes_of, mask_of};
use super::warp::{Frame, Warp};
use super::{Guess, Machine, Mode, Stop};
use crate::program::{Callee, Kind, Op, Routine, Slot, Source, Space};
use crate::{Override, Problem};

/// A GPU's own stack, of a kilobyte unless it is raised, ends far sooner.
pub const DEEPEST_CALL: usize = 512;
const ASSUMED_RECURSION: usize = 8;

/// An argument or a result, on its way from one frame to another.
// Few are made, and only for a moment, so their size does not matter.
#[allow(clippy::large_enum_variant)]
enum Passed {
    Value(Value),
    /// Its elements, and the bytes of each.
    Vector(Vec<Value>, u64),
    /// It lies in the warp's local memory.
    Memory {
        at: u64,
        bytes: u64,
    },
}

impl<'p> Machine<'p> {
    pub(super) fn branch(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        jumpers: u32,
        targets: &[usize],
        next: usize,
    ) -> Result<(), Stop> {
        let stayers = warp.frame.active & !jumpers;
        if op.sources.is_empty() && (jumpers == 0 || stayers == 0) {
            warp.frame.at = if jumpers == 0 { next } else { targets[0] };
            return Ok(());
        }
        let [mut index] = self.sources(warp, op, jumpers);
        if let Some(why) = index.trend.unknown {
            self.assume(op.site, Guess::EvenTargets, why)?;
            for (lane, rank) in lanes_of(jumpers).zip(0..) {
                index.lanes[lane] = rank % targets.len() as u64;
            }
        }
        self.rely_on(&Trend::opaque([&index.trend]), op.site, true, Self::firm_from(warp, op));
        for lane in lanes_of(jumpers) {
            let outside = || self.fail(op.site, Problem::BadTarget(warp.describe(1 << lane)));
            let target = *targets.get(index.lanes[lane] as usize).ok_or_else(outside)?;
            warp.frame.send(1 << lane, target);
        }
        warp.frame.send(stayers, next);
        warp.frame.active = 0;
        Ok(())
    }

    /// Takes a value from a slot of the current frame, whose part of local memory it may be in.
    fn fetch(&self, warp: &Warp, slot: Slot, active: u32, site: usize) -> Passed {
        match slot {
            Slot::Value(source) => Passed::Value(self.read(warp, source, active, site)),
            Slot::Vector { first, lanes, bytes } => {
                let read = |register| self.read(warp, Source::Register(register), active, site);
                Passed::Vector((first..first + lanes).map(read).collect(), bytes)
            }
            Slot::Memory { offset, bytes } => {
                Passed::Memory { at: warp.frame.base + offset, bytes: bytes.min(Space::WINDOW_BYTES) }
            }
        }
    }

    /// Puts what was fetched in another frame into a slot of the current one.
    fn deliver(warp: &mut Warp, passed: Passed, slot: Slot, active: u32) {
        let base = warp.frame.base;
        match (passed, slot) {
            (Passed::Value(value), Slot::Value(Source::Register(register))) => {
                warp.frame.write(register, active, value)
            }
            (Passed::Memory { at, bytes }, Slot::Value(Source::Register(register))) => {
                warp.frame.write(register, active, warp.private.load(at, bytes.clamp(1, 8), active));
            }
            (Passed::Value(value), Slot::Memory { offset, bytes }) => {
                let most_bytes = if value.trend.unknown.is_some() { 1 << 12 } else { 8 };
                for at in (0..bytes.min(most_bytes)).step_by(8) {
                    warp.private.store(base + offset + at, (bytes - at).min(8), active, value.clone());
                }
            }
            (Passed::Memory { at, bytes }, Slot::Memory { offset, .. }) => {
                warp.private.copy(at, base + offset, bytes, active);
            }
            (Passed::Vector(values, bytes), Slot::Memory { offset, .. }) => {
                for (value, lane) in values.into_iter().zip(0..) {
                    warp.private.store(base + offset + lane * bytes, bytes, active, value);
                }
            }
            (passed, Slot::Vector { first, lanes, bytes }) => {
                for lane in 0..lanes {
                    let value = match &passed {
                        Passed::Value(value) => value.clone(),
                        Passed::Vector(values, _) => values.get(lane as usize).cloned().unwrap_or_default(),
                        Passed::Memory { at, .. } => warp.private.load(at + u64::from(lane) * bytes, bytes, active),
                    };
                    warp.frame.write(first + lane, active, value);
                }
            }
            _ => {}
        }
    }

    fn cuts_call(&mut self, warp: &Warp, op: &Op, routine: &Routine) -> bool {
        let depth = || warp.callers.iter().chain([&warp.frame]).filter(|it| std::ptr::eq(it.routine, routine)).count();
        if !self.cuts_recursion || depth() < ASSUMED_RECURSION {
            return false;
        }
        let Some(origin) = self.doubts.guessed_branch() else { return false };
        self.doubts.guesses.insert((op.site, false), (Guess::Recursion(ASSUMED_RECURSION), origin));
        true
    }

    /// A function without a body executes nothing. An emulation can do without `printf` alone.
    fn call_external(&mut self, warp: &Warp, op: &Op, active: u32, name: &str) -> Result<(), Stop> {
        if self.mode == Mode::Emulate && name != "vprintf" {
            let problem = match name {
                "__assertfail" => Problem::Trap(warp.describe(active)),
                _ => Problem::NotEmulated(format!("a call of {name}")),
            };
            return Err(self.fail(op.site, problem));
        }
        self.doubts.external.insert(op.site);
        Ok(())
    }

    /// The function that the user named for the call at `site`, if the kernel can reach it.
    fn given_callee(&self, site: usize) -> Option<usize> {
        let Some(&Override::Callee(index)) = self.overrides.get(&self.program.line(site)) else { return None };
        if self.program.routines.get(index).is_some_and(Option::is_some) { Some(index) } else { None }
    }

    /// The function that the first active lane points to. Lanes that point elsewhere are taken out of `active`.
    fn resolve_pointer(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        active: &mut u32,
        source: Source,
    ) -> Result<Option<usize>, Stop> {
        let pointer = self.read(warp, source, *active, op.site);
        let given = self.given_callee(op.site);
        if let Some(why) = pointer.trend.unknown {
            let guess = if given.is_some() { Guess::GivenCall } else { Guess::EmptyCall };
            self.assume(op.site, guess, why)?;
        }
        self.rely_on(&Trend::opaque([&pointer.trend]), op.site, true, usize::MAX);
        if pointer.trend.unknown.is_some() {
            return Ok(given);
        }
        let address = pointer.lanes[first_lane(*active)];
        // Lanes that call another function come to this call again, and are counted then.
        let others = mask_of(*active, |lane| pointer.lanes[lane] != address);
        self.ledger.page.counts[op.site][1] -= u128::from(others.count_ones());
        warp.frame.send(others, warp.frame.at - 1);
        warp.frame.active &= !others;
        *active &= !others;
        match self.program.layout.function_at(address) {
            Some(function) => Ok(Some(function)),
            None => Err(self.fail(op.site, Problem::BadTarget(warp.describe(*active)))),
        }
    }

    pub(super) fn call(
        &mut self,
        warp: &mut Warp<'p>,
        op: &'p Op,
        mut active: u32,
        callee: &Callee,
    ) -> Result<(), Stop> {
        let Kind::Call { arguments, results, .. } = &op.kind else { return Ok(()) };
        let program = self.program;
        let function = match callee {
            Callee::Function(index) => Some(*index),
            Callee::Pointer(source) => self.resolve_pointer(warp, op, &mut active, *source)?,
            Callee::External(name) => {
                self.call_external(warp, op, active, name)?;
                None
            }
        };
        let routine = function.and_then(|index| program.routines[index].as_ref());
        let Some(routine) = routine.filter(|routine| !self.cuts_call(warp, op, routine)) else {
            let result = if self.mode == Mode::Emulate { Value::default() } else { Value::unknown(op.site) };
            for &slot in results {
                Self::deliver(warp, Passed::Value(result.clone()), slot, active);
            }
            return Ok(());
        };
        let base = warp.frame.base + warp.frame.routine.frame_bytes;
        if warp.callers.len() == DEEPEST_CALL || base > Space::WINDOW_BYTES {
            return Err(self.fail(op.site, Problem::TooDeep { calls: warp.callers.len() }));
        }
        self.steps += routine.register_bits.len() as u64 / 16;
        let values: Vec<_> = arguments.iter().map(|&slot| self.fetch(warp, slot, active, op.site)).collect();
        let callee_frame = Frame::new(routine, base, active, Some((op, active)));
        warp.callers.push(std::mem::replace(&mut warp.frame, callee_frame));
        for (value, &slot) in values.into_iter().zip(&routine.parameters) {
            Self::deliver(warp, value, slot, active);
        }
        Ok(())
    }

    pub(super) fn finish_call(&mut self, warp: &mut Warp) {
        let (Some((op, lanes)), Some(caller)) = (warp.frame.call, warp.callers.pop()) else { return };
        let active = lanes & !warp.exited;
        let values: Vec<_> =
            warp.frame.routine.results.iter().map(|&slot| self.fetch(warp, slot, active, op.site)).collect();
        warp.frame = Frame { active: caller.active & !warp.exited, ..caller };
        if let Kind::Call { results, .. } = &op.kind
            && active != 0
        {
            for (value, &slot) in values.into_iter().zip(results) {
                Self::deliver(warp, value, slot, active);
            }
        }
    }
}
