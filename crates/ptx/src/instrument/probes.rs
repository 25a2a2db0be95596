//! The instructions that count, trace and flush. `§` stands for the start of our registers' names.

use super::graph::Place;
use super::plan::{Counted, FunctionPlan};
use super::trips::Trips;
use super::{COUNTS, PAUSED, Plan};
use crate::Guard;

const FLAGS_PER_REGISTER: usize = 32;

#[derive(Clone, Copy)]
enum Home {
    /// Counters that a thread passes at most once share registers, a bit each.
    Flag {
        register: usize,
        bit: usize,
    },
    Narrow(usize),
    Wide(usize),
    /// Each thread that flushes has entered once.
    Nowhere,
}

/// Writes one function's added code, and knows which register holds each counter.
pub struct Probes<'a> {
    module: &'a Plan<'a>,
    plan: &'a FunctionPlan<'a>,
    /// By counter.
    homes: Vec<Home>,
    narrow: usize,
    wide: usize,
}

/// As it stands before an instruction.
fn at_sign(condition: Option<&str>) -> String {
    condition.map(|it| format!("@{it} ")).unwrap_or_default()
}

/// A guard without its `@`.
pub fn spelled(guard: &Guard) -> String {
    format!("{}{}", if guard.negated { "!" } else { "" }, guard.predicate)
}

/// The modifier and the last operand that make a `setp` hold only where `condition` does too.
fn conjunction(condition: Option<&str>) -> (&'static str, String) {
    match condition {
        Some(condition) => (".and", format!(", {condition}")),
        None => ("", String::new()),
    }
}

/// Returns the count, and raises it by one.
fn take_next(count: &mut usize) -> usize {
    *count += 1;
    *count - 1
}

/// `§lead` holds in the lowest lane of `§mask`, if `condition` does too.
fn leader(condition: Option<&str>) -> String {
    let (join, operand) = conjunction(condition);
    format!("and.b32 §t, §mask, §below; setp.eq{join}.u32 §lead, §t, 0{operand};")
}

impl<'a> Probes<'a> {
    /// Gives each of `plan`'s counters its register.
    pub fn new(module: &'a Plan<'a>, plan: &'a FunctionPlan<'a>) -> Self {
        let mut probes = Self { module, plan, homes: Vec::new(), narrow: 0, wide: 0 };
        let mut flags = 0;
        let mut register = 0;
        for counter in &plan.counters {
            let home = match (&counter.counted, counter.repeats) {
                (Counted::Threads(0), _) if plan.last_calls().next().is_none() => Home::Nowhere,
                (_, true) => Home::Wide(take_next(&mut probes.wide)),
                (Counted::Distance(_), _) => Home::Narrow(take_next(&mut probes.narrow)),
                _ => {
                    let bit = take_next(&mut flags) % FLAGS_PER_REGISTER;
                    if bit == 0 {
                        register = take_next(&mut probes.narrow);
                    }
                    Home::Flag { register, bit }
                }
            };
            probes.homes.push(home);
        }
        probes
    }

    fn is_tracing(&self) -> bool {
        !self.module.options.traced_warps.is_empty()
    }

    /// Sets every counter's register to zero.
    pub fn clear(&self) -> String {
        let narrow = (0..self.narrow).map(|at| format!("mov.b32 §n{at}, 0;"));
        narrow.chain((0..self.wide).map(|at| format!("mov.b64 §w{at}, 0;"))).collect()
    }

    /// What goes at the function's start: the declarations, and the first event of a trace.
    pub fn opening(&self) -> String {
        let arrays = [("b32 §n", self.narrow), ("b64 §w", self.wide), ("b32 §start", self.plan.loops.len())];
        let mut code: String =
            arrays.iter().filter(|it| it.1 > 0).map(|(name, count)| format!(".reg .{name}<{count}>;")).collect();
        code +=
            ".reg .b32 §t, §u, §mask, §below, §lanes; .reg .b64 §sum, §many, §trace; .reg .pred §lead, §is, §traced;";
        code += &self.clear();
        if self.plan.warps.is_some() || self.is_tracing() {
            code += "mov.u32 §below, %lanemask_lt;";
        }
        if self.is_tracing() {
            code += &self.find_trace();
            code += &self.event(self.point(0), None);
        }
        code
    }

    /// Sets `§traced`, and `§trace` to this warp's own.
    fn find_trace(&self) -> String {
        let mut code = String::from(
            "mov.u32 §t, %ctaid.z; mov.u32 §u, %nctaid.y; mov.u32 §mask, %ctaid.y; mad.lo.u32 §t, §t, §u, §mask;\
             mov.u32 §u, %ctaid.x; cvt.u64.u32 §sum, §u; mov.u32 §u, %nctaid.x; mad.wide.u32 §sum, §t, §u, §sum;\
             mov.u32 §t, %tid.z; mov.u32 §lanes, %ntid.z;",
        );
        for axis in ['y', 'x'] {
            code += &format!(
                "mov.u32 §u, %ntid.{axis}; mov.u32 §mask, %tid.{axis}; mad.lo.u32 §t, §t, §u, §mask; mul.lo.u32 §lanes, §lanes, §u;"
            );
        }
        code += "add.u32 §lanes, §lanes, 31; shr.u32 §lanes, §lanes, 5; cvt.u64.u32 §many, §lanes; mul.lo.u64 §sum, §sum, §many;\
                 shr.u32 §t, §t, 5; cvt.u64.u32 §many, §t; add.u64 §sum, §sum, §many; mov.u64 §many, 0;";
        for (at, warp) in self.module.options.traced_warps.iter().enumerate() {
            code += &format!("setp.eq.u64 §is, §sum, {warp}; @§is mov.u64 §many, {};", 8 * self.module.trace_word(at));
        }
        code + &format!(
            "setp.ne.u64 §traced, §many, 0; ld.global.u32 §t, [{PAUSED}]; setp.eq.and.u32 §traced, §t, 0, §traced;\
             mov.u64 §trace, {COUNTS}; add.u64 §trace, §trace, §many;"
        )
    }

    /// A function's points are its edges, and one more for its end.
    fn point(&self, edge: usize) -> usize {
        let earlier = self.module.functions.iter().take_while(|it| !std::ptr::eq(*it, self.plan));
        earlier.map(|it| it.graph.edges.len() + 1).sum::<usize>() + edge
    }

    fn event(&self, point: usize, condition: Option<&str>) -> String {
        let vote = condition.map(|it| format!("vote.sync.ballot.b32 §mask, {it}, §mask;")).unwrap_or_default();
        format!(
            "activemask.b32 §mask; {vote} {} and.pred §lead, §lead, §traced; mov.u64 §sum, 0;\
             @§lead atom.global.add.u64 §sum, [§trace], 1; setp.lt.and.u64 §lead, §sum, {}, §lead;\
             mad.lo.u64 §sum, §sum, 8, §trace; mov.u32 §u, {point}; @§lead st.global.v2.b32 [§sum+8], {{§u, §mask}};",
            leader(condition),
            self.module.options.trace_events
        )
    }

    /// `body` for the threads that take `place`.
    fn under(&self, place: &Place, body: impl Fn(Option<&str>) -> String) -> String {
        let guard = |at: usize| self.plan.function.instructions[at].guard.as_ref().map(spelled);
        match place {
            Place::Guarded(at) => body(guard(*at).as_deref()),
            Place::Listed(at, places) => {
                let operands = &self.plan.function.instructions[*at].operands;
                let index = operands.first().map(ToString::to_string).unwrap_or_default();
                let (join, operand) = conjunction(guard(*at).as_deref());
                let mut code = String::new();
                for place in places {
                    code += &format!("setp.eq{join}.u32 §is, {index}, {place}{operand};");
                    code += &body(Some("§is"));
                }
                code
            }
            _ => body(None),
        }
    }

    fn add_one(home: Home, condition: Option<&str>) -> String {
        match (home, at_sign(condition)) {
            (Home::Flag { register, bit }, when) => {
                format!("{when}or.b32 §n{register}, §n{register}, {:#x};", 1_u32 << bit)
            }
            (Home::Wide(at), when) => format!("{when}add.u64 §w{at}, §w{at}, 1;"),
            _ => String::new(),
        }
    }

    /// Adds one for the warp, in its lowest lane.
    fn add_warp(home: Home, condition: Option<&str>) -> String {
        format!("activemask.b32 §mask; {} {}", leader(condition), Self::add_one(home, Some("§lead")))
    }

    fn placed(&self, place: &Place, body: impl Fn(Option<&str>) -> String) -> (Place, String) {
        (place.clone(), self.under(place, body))
    }

    /// Notes a loop's variable on the way in, and takes the difference at `exit`.
    fn distance(&self, id: usize, home: Home, exit: &Place) -> Vec<(Place, String)> {
        let Trips::Moved { register, step } = &self.plan.loops[id].trips else { return Vec::new() };
        let start = if let Home::Narrow(own) = home { format!("§n{own}") } else { format!("§start{id}") };
        let ends = if *step > 0 { format!("{register}, {start}") } else { format!("{start}, {register}") };
        let subtraction = match home {
            Home::Wide(own) => format!("sub.u32 §t, {ends}; mad.wide.u32 §w{own}, §t, 1, §w{own};"),
            _ => format!("sub.u32 {start}, {ends};"),
        };
        let entry = self.plan.graph.place(self.plan.loops[id].entry);
        vec![
            self.placed(&entry, |it| format!("{}mov.b32 {start}, {register};", at_sign(it))),
            self.placed(exit, |_| subtraction.clone()),
        ]
    }

    /// The code of every counter, and where it goes.
    pub fn counting(&self) -> Vec<(Place, String)> {
        let mut all = Vec::new();
        for (counter, &home) in self.plan.counters.iter().zip(&self.homes) {
            let place = &counter.place;
            match counter.counted {
                Counted::Threads(edge @ 1..) if self.is_tracing() => {
                    all.push(self.placed(place, |it| Self::add_one(home, it) + &self.event(self.point(edge), it)));
                }
                Counted::Threads(_) | Counted::Guard => all.push(self.placed(place, |it| Self::add_one(home, it))),
                Counted::Warps(_) => all.push(self.placed(place, |it| Self::add_warp(home, it))),
                Counted::Distance(id) => all.extend(self.distance(id, home, place)),
            }
        }
        all
    }

    /// Lanes whose counters are all alike add up, and the lowest of them adds the sums to memory.
    pub fn flush(&self) -> String {
        let mut code = format!("ld.global.u32 §t, [{PAUSED}];");
        if self.module.flushes_by_warp {
            code += "activemask.b32 §mask;";
            // Each match is among the lanes that the one before has left together.
            for at in 0..self.narrow {
                code += &format!("match.any.sync.b32 §mask, §n{at}, §mask;");
            }
            for at in 0..self.wide {
                code += &format!("match.any.sync.b64 §mask, §w{at}, §mask;");
            }
            // One `lop3` would do, but ptxas 13.0 crashes on it here.
            code +=
                "mov.u32 §below, %lanemask_lt; and.b32 §u, §mask, §below; or.b32 §t, §t, §u; popc.b32 §lanes, §mask;";
        } else {
            code += "mov.u32 §lanes, 1;";
        }
        code += "setp.eq.u32 §lead, §t, 0; cvt.u64.u32 §many, §lanes;";
        for (at, home) in self.homes.iter().enumerate() {
            code += &match home {
                Home::Flag { register, bit } => {
                    format!("bfe.u32 §t, §n{register}, {bit}, 1; mul.wide.u32 §sum, §t, §lanes;")
                }
                Home::Narrow(own) => format!("mul.wide.u32 §sum, §n{own}, §lanes;"),
                Home::Wide(own) => format!("mul.lo.u64 §sum, §w{own}, §many;"),
                Home::Nowhere => String::new(),
            };
            let sum = if matches!(home, Home::Nowhere) { "§many" } else { "§sum" };
            code += &format!("@§lead red.global.add.u64 [{COUNTS}+{}], {sum};", 8 * (self.plan.first_word + at));
        }
        code
    }

    /// What goes at the function's end: the last event of a trace, and the flush.
    pub fn closing(&self) -> String {
        let end =
            if self.is_tracing() { self.event(self.point(self.plan.graph.edges.len()), None) } else { String::new() };
        end + &self.flush()
    }
}
