//! The loop that runs a warp, and hands each instruction to what executes it.

use super::affine::Rules;
use super::block::Barriers;
use super::value::{Trend, Value, WHOLE_WARP};
use super::warp::Warp;
use super::{Machine, Mode, Stop};
use crate::Problem;
use crate::program::{Emulated, Kind, Op, Source, Space, Special};
use crate::semantics::Type;

/// Why a warp is not running just now.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    /// Its turn is over.
    Ready,
    AtBarrier,
    Done,
}

impl<'p> Machine<'p> {
    /// Runs `warp` until it ends or blocks, or until `self.steps` reaches `until`.
    pub(super) fn run_warp(
        &mut self,
        warp: &mut Warp<'p>,
        barriers: &mut Barriers,
        until: u64,
    ) -> Result<Status, Stop> {
        while self.steps < until {
            let can_run = warp.frame.schedule();
            if !can_run && self.meet_without_the_rest(warp) {
                continue;
            }
            if !can_run && !warp.frame.parked.is_empty() {
                return Ok(Status::AtBarrier);
            }
            self.leave_loops(warp, can_run);
            if !can_run {
                if warp.callers.is_empty() {
                    return Ok(Status::Done);
                }
                self.finish_call(warp);
                continue;
            }
            let routine: &'p _ = warp.frame.routine;
            let op = &routine.code[warp.frame.at];
            warp.frame.at += 1;
            match op.kind {
                Kind::Jump(to) => warp.frame.at = to,
                Kind::Latch(id) => self.end_trip(warp, id)?,
                _ => self.issue(warp, op, barriers)?,
            }
        }
        Ok(Status::Ready)
    }

    /// Counts one instruction of the text, and executes it in the lanes whose guard holds.
    #[inline]
    fn issue(&mut self, warp: &mut Warp<'p>, op: &'p Op, barriers: &mut Barriers) -> Result<(), Stop> {
        self.steps += 1;
        if self.steps > self.most_steps {
            let site = op.within.map_or(op.site, |id| warp.frame.routine.loops[id].site);
            return Err(self.fail(site, Problem::TooLong { steps: self.most_steps }));
        }
        let enabled = if op.guard.is_some() { self.decide(warp, op)? } else { warp.frame.active };
        self.ledger.page.count(op.site, 1, enabled.count_ones().into());
        if let Some(recorder) = &mut self.recorder {
            recorder.step(warp.number, op.site, enabled);
        }
        let is_watching = self.is_watching(warp, op);
        if is_watching {
            self.watch_sources(warp, op, enabled);
        }
        if enabled != 0 || matches!(op.kind, Kind::Branch { .. }) {
            self.execute(warp, op, enabled, barriers)?;
        }
        if is_watching {
            self.watch_results(warp, op, enabled);
        }
        Ok(())
    }

    pub(super) fn sources<const N: usize>(&self, warp: &Warp, op: &Op, active: u32) -> [Value; N] {
        std::array::from_fn(|at| {
            op.sources.get(at).map_or_else(Value::default, |&source| self.read(warp, source, active, op.site))
        })
    }

    /// Writes a value of `ty`. A wider register gets its sign or zeros.
    pub(super) fn write(&mut self, warp: &mut Warp, register: u32, active: u32, mut value: Value, ty: Type) {
        if warp.frame.bits_of(register).is_some_and(|bits| bits > ty.bits) {
            value = Value {
                lanes: value.lanes.map(|lane| ty.extend(lane)),
                trend: Rules { axes: &mut self.axes, active }.widened(&value, ty),
            };
        }
        warp.frame.write(register, active, value);
    }

    /// An op whose results are not computed. That fails an emulation, since a value would have to be made up.
    fn pass_over(&mut self, warp: &mut Warp, op: &Op, active: u32) -> Result<(), Stop> {
        let Kind::Foreign { touches_memory, emulated } = &op.kind else { return Ok(()) };
        if self.mode == Mode::Emulate {
            let opcode = self.program.instruction(op.site).opcode.clone();
            return Err(self.fail(op.site, Problem::NotEmulated(opcode)));
        }
        if let Some(emulated) = emulated
            && self.recorder.is_some()
        {
            self.record_fragment(warp, op, active, emulated)?;
        }
        if *touches_memory {
            self.doubts.unmodelled.insert(op.site);
            // It may have written there, as a bulk copy does.
            self.memory.forget_shared();
        }
        warp.frame.forget_results(op, active);
        Ok(())
    }

    fn pack(&self, warp: &mut Warp, op: &Op, active: u32, bits: u32) {
        let parts: [Value; 4] = self.sources(warp, op, active);
        let mask = Type::unsigned(bits).mask();
        let mut lanes = [0; 32];
        for (part, at) in parts.iter().zip(0..op.sources.len() as u32) {
            for (whole, own) in lanes.iter_mut().zip(&part.lanes) {
                *whole |= (own & mask) << (bits * at);
            }
        }
        let trend = Trend::opaque(parts.iter().map(|part| &part.trend));
        warp.frame.write(op.destinations[0], active, Value { lanes, trend });
    }

    fn unpack(&mut self, warp: &mut Warp, op: &Op, active: u32, bits: u32) {
        let [whole] = self.sources(warp, op, active);
        for (&register, at) in op.destinations.iter().zip(0..) {
            let lanes = whole.lanes.map(|lane| lane >> (bits * at));
            let trend = if at == 0 { whole.trend.clone() } else { Trend::opaque([&whole.trend]) };
            self.write(warp, register, active, Value { lanes, trend }, Type::unsigned(bits));
        }
    }

    fn test_space(&self, warp: &mut Warp, op: &Op, active: u32, space: Space) {
        let [address] = self.sources(warp, op, active);
        let mut value = Value::plain(address.lanes.map(|lane| (Space::of_generic(lane) == space).into()));
        // A pointer does not walk from one space into another.
        value.trend.add_scaled(&address.trend, 0);
        warp.frame.write(op.destinations[0], active, value);
    }

    fn emulate(&mut self, warp: &mut Warp, op: &Op, active: u32, emulated: &Emulated) -> Result<(), Stop> {
        match *emulated {
            Emulated::Mbarrier(address, action) => self.mbarrier(warp, op, active, address, action)?,
            Emulated::BulkCopy { to, from, barrier } => self.bulk_copy(warp, op, active, [to, from], barrier)?,
            Emulated::Texture(handle) => self.fetch_texels(warp, op, active, handle)?,
            Emulated::TensorMemory(action) => self.use_tensor_memory(warp, op, active, action)?,
            _ if active != WHOLE_WARP => {
                let what = format!("{} runs a matrix instruction without the rest of its warp", warp.describe(active));
                return Err(self.fail(op.site, Problem::Invalid(what)));
            }
            Emulated::Mma(product, lengths, factors) => self.mma(warp, op, &product, lengths, factors),
            Emulated::Wgmma(product, length) => self.wgmma(warp, op, &product, length)?,
            Emulated::Fragment { product, role, address, is_by_rows } => {
                self.move_fragment(warp, op, (&product, role), address, is_by_rows)?
            }
            Emulated::Transpose => self.transpose(warp, op),
        }
        Ok(())
    }

    fn execute(&mut self, warp: &mut Warp<'p>, op: &'p Op, active: u32, barriers: &mut Barriers) -> Result<(), Stop> {
        if self.mode == Mode::Emulate && op.sources.contains(&Source::Special(Special::Unpredictable)) {
            let register = self.program.instruction(op.site).read().first().copied().unwrap_or_default().to_owned();
            return Err(self.fail(op.site, Problem::NotEmulated(format!("{register}, which only a GPU has"))));
        }
        match &op.kind {
            Kind::Alu(alu) => self.calculate(warp, op, alu, active),
            Kind::Moves => {
                let values: smallvec::SmallVec<[Value; 1]> =
                    op.sources.iter().map(|&source| self.read(warp, source, active, op.site)).collect();
                for (&register, value) in op.destinations.iter().zip(values) {
                    warp.frame.write(register, active, value);
                }
            }
            Kind::Pack(bits) => self.pack(warp, op, active, *bits),
            Kind::Unpack(bits) => self.unpack(warp, op, active, *bits),
            Kind::IsSpace(space) => self.test_space(warp, op, active, *space),
            Kind::Load(..) | Kind::Store(..) | Kind::Atomic(..) | Kind::Copy { .. } | Kind::Matrix { .. } => {
                self.access(warp, op, active)?
            }
            Kind::Collective(collective) => self.collect(warp, op, *collective, active)?,
            Kind::Barrier { waits, .. } => self.arrive(warp, op, active, *waits, barriers),
            Kind::Branch { targets, next } => self.branch(warp, op, active, targets, *next)?,
            Kind::Call { callee, .. } => self.call(warp, op, active, callee)?,
            Kind::Trap if self.mode == Mode::Emulate => {
                return Err(self.fail(op.site, Problem::Trap(warp.describe(active))));
            }
            Kind::Exit | Kind::Trap => {
                if matches!(op.kind, Kind::Trap) {
                    self.doubts.trap.get_or_insert(op.site);
                }
                warp.exited |= active;
                warp.frame.active &= !active;
            }
            Kind::Foreign { emulated: Some(emulated), .. } if self.mode == Mode::Emulate => {
                self.emulate(warp, op, active, emulated)?
            }
            Kind::Foreign { .. } => self.pass_over(warp, op, active)?,
            Kind::Nothing | Kind::Jump(_) | Kind::Latch(_) => {}
        }
        Ok(())
    }
}
