//! Instructions in which a warp's lanes exchange values.

use super::value::{Lanes, Trend, Value, lanes_of, mask_of};
use super::warp::{Frame, Held, Warp};
use super::{Machine, Mode, Stop};
use crate::Problem;
use crate::program::{Collective, Kind, Op, Vote};
use crate::semantics::Alu;

/// The lane that `lane` reads from, and whether that is within its segment.
fn shuffled(collective: Collective, lane: usize, by: u64, bounds: u64) -> (usize, bool) {
    let own = lane as i64;
    let by = by as i64 & 31;
    let clamp = bounds as i64 & 31;
    let segment = bounds as i64 >> 8 & 31;
    let last = own & segment | clamp & !segment;
    let (source, is_inside) = match collective {
        Collective::ShuffleUp => (own - by, own - by >= last),
        Collective::ShuffleDown => (own + by, own + by <= last),
        Collective::ShuffleButterfly => (own ^ by, own ^ by <= last),
        _ => (own & segment | by & !segment, own & segment | by & !segment <= last),
    };
    (if is_inside { source as usize } else { lane }, is_inside)
}

/// The result of a vote in which `ayes` are those of `members` whose predicate holds.
fn voted(vote: Vote, ayes: u32, members: u32) -> u64 {
    match vote {
        Vote::All => (ayes == members).into(),
        Vote::Any => (ayes != 0).into(),
        Vote::Uniform => (ayes == members || ayes == 0).into(),
        Vote::Ballot | Vote::Count => ayes.into(),
    }
}

fn reduced(alu: &Alu, values: &Lanes, members: u32) -> u64 {
    let values = lanes_of(members).map(|lane| values[lane]);
    values.reduce(|all, value| alu.evaluate([all, value, 0, 0]).0).unwrap_or(0)
}

/// Whether any of `lanes` has an op ahead of it in `frame` that `is_goal` accepts. `running` are those at `frame.at`.
fn will_reach(frame: &Frame, running: u32, lanes: u32, is_goal: impl Fn(&Op) -> bool) -> bool {
    let mut groups = frame.waiting.iter().copied().chain([(frame.at, running)]);
    groups.any(|(at, group)| group & lanes != 0 && frame.routine.code[at..].iter().any(&is_goal))
}

impl<'p> Machine<'p> {
    fn is_like(&self, one: &Op, other: &Op) -> bool {
        matches!(other.kind, Kind::Collective(_))
            && self.program.instruction(one.site).opcode == self.program.instruction(other.site).opcode
    }

    /// Whether `op` names lanes that may yet come to its like: in this function, and in a call of their own.
    fn awaits(&self, warp: &Warp, op: &Op, active: u32) -> (bool, bool) {
        let Some(&mask) = op.sources.last() else { return (false, false) };
        let masks = self.read(warp, mask, active, op.site).lanes;
        let absent = lanes_of(active).fold(0, |all, lane| all | masks[lane] as u32) & !active & !warp.exited;
        if absent == 0 || !self.program.instruction(op.site).has_modifier("sync") {
            return (false, false);
        }
        let may_meet = |other: &Op| matches!(other.kind, Kind::Call { .. }) || self.is_like(op, other);
        let here = will_reach(&warp.frame, warp.frame.active, absent, |other| self.is_like(op, other));
        let elsewhere = warp.callers.iter().any(|caller| will_reach(caller, 0, absent, may_meet));
        (here, elsewhere)
    }

    /// From sm_70 on, lanes in different branches meet in instructions that are spelled alike.
    pub(super) fn collect(
        &mut self,
        warp: &mut Warp<'p>,
        op: &'p Op,
        collective: Collective,
        active: u32,
    ) -> Result<(), Stop> {
        let (awaits_here, awaits_elsewhere) = self.awaits(warp, op, active);
        if awaits_elsewhere && self.mode == Mode::Emulate {
            let what = format!("{} between threads in different calls", self.program.instruction(op.site).opcode);
            return Err(self.fail(op.site, Problem::NotEmulated(what)));
        }
        // Skipping through loops relies on the earliest lanes running first.
        if awaits_elsewhere || (awaits_here && self.mode == Mode::Skip) {
            warp.frame.forget_results(op, active);
        } else if awaits_here || !warp.frame.held.is_empty() {
            let frame = &mut warp.frame;
            let others = std::mem::take(&mut frame.active) & !active;
            frame.held.push(Held { op, at: frame.at, lanes: active });
            frame.send(others, frame.at);
            if !awaits_here {
                self.release_like(warp, op);
            }
        } else {
            self.exchange(warp, &[Held { op, at: 0, lanes: active }], collective);
        }
        Ok(())
    }

    /// Lets held lanes go on once no others can run. Returns whether there were any.
    pub(super) fn meet_without_the_rest(&mut self, warp: &mut Warp<'p>) -> bool {
        let Some(&Held { op, .. }) = warp.frame.held.first() else { return false };
        self.release_like(warp, op);
        true
    }

    fn release_like(&mut self, warp: &mut Warp<'p>, op: &Op) {
        let parts: Vec<Held> = warp.frame.held.extract_if(.., |held| self.is_like(op, held.op)).collect();
        if let Kind::Collective(collective) = op.kind {
            self.exchange(warp, &parts, collective);
        }
        for part in &parts {
            warp.frame.send(part.lanes, part.at);
        }
    }

    fn exchange(&mut self, warp: &mut Warp, parts: &[Held], collective: Collective) {
        let &[Held { op, lanes: mut active, .. }, ref others @ ..] = parts else { return };
        let mut sources: [Value; 4] = self.sources(warp, op, active);
        for part in others {
            for (all, own) in sources.iter_mut().zip(self.sources::<4>(warp, part.op, part.lanes)) {
                for lane in lanes_of(part.lanes) {
                    all.lanes[lane] = own.lanes[lane];
                }
                all.trend.add_opaque(&own.trend);
            }
            active |= part.lanes;
        }
        let [a, b, c, _] = &sources;
        let members = |lane: usize| sources[op.sources.len() - 1].lanes[lane] as u32 & active;
        let trend = Trend::opaque(sources.iter().map(|source| &source.trend));
        let mut first = Value { lanes: [0; 32], trend: trend.clone() };
        let mut second = Value { lanes: [0; 32], trend };
        let mut read = active;
        for lane in lanes_of(active) {
            let (result, flag): (u64, bool) = match collective {
                Collective::Vote(vote) => {
                    let ayes = mask_of(members(lane), |other| a.lanes[other] & 1 == 1);
                    (voted(vote, ayes, members(lane)), false)
                }
                Collective::Match { needs_all, ty } => {
                    let alike = mask_of(members(lane), |other| (a.lanes[other] ^ a.lanes[lane]) & ty.mask() == 0);
                    (if needs_all && alike != members(lane) { 0 } else { alike.into() }, alike == members(lane))
                }
                Collective::Reduce(alu) => (reduced(&alu, &a.lanes, members(lane)), false),
                Collective::ActiveMask | Collective::Meet => (active.into(), false),
                Collective::Elect => {
                    (members(lane).trailing_zeros().into(), members(lane).trailing_zeros() as usize == lane)
                }
                shuffle => {
                    let (source, is_inside) = shuffled(shuffle, lane, b.lanes[lane], c.lanes[lane]);
                    read |= 1 << source;
                    (a.lanes[source], is_inside)
                }
            };
            first.lanes[lane] = result;
            second.lanes[lane] = flag.into();
        }
        // A shuffle only moves values between lanes that all have one trend.
        if op.sources.len() == 4 && others.is_empty() {
            second.trend = Trend::opaque([&b.trend, &c.trend]);
            first.trend = self.read(warp, op.sources[0], read, op.site).trend;
            first.trend.add_opaque(&second.trend);
        }
        for part in parts {
            for (&register, value) in part.op.destinations.iter().zip([&first, &second]) {
                warp.frame.write(register, part.lanes, value.clone());
            }
        }
    }
}
