//! Decides whether a loop's machine code is N instances of its opcode and its declared companions.

use crate::sass::{
    Census, Function, GLUE, Instruction, NOP, machine_code, reuse_share, tally, without_counter, work_of,
};
use crate::{generate::Kernel, probe::Lowering};
use picojoule_types::{Frame, Role, Verdict};
use std::collections::BTreeMap;
use std::fmt::Display;

const INSTRUCTION_BYTES: usize = 16;
/// Inside the smallest L1 instruction cache since Volta.
const INSTRUCTION_CACHE_BYTES: usize = 32 * 1024;
/// Instructions that a loop may hold beyond its counter and its frame's address arithmetic.
const SPARE_INSTRUCTIONS: u32 = 2;
/// Moves where the loop comes round count as its control, up to 3 % of it.
const INSTRUCTIONS_PER_STRAY_MOVE: u32 = 33;
const MOST_CONTROL: f64 = 0.05;
/// In a loop, a call also needs its operands moved into place and its warp brought back together.
const GLUE_PER_CALL: u32 = 10;

/// Instructions by the work that they do, whichever pipe they run on.
type ByWork<'a> = BTreeMap<&'a str, u32>;

/// Such as `2 FADD + 1 FMUL`.
fn listed(counts: &BTreeMap<impl Display, u32>) -> String {
    let terms: Vec<String> = counts.iter().map(|(mnemonic, count)| format!("{count} {mnemonic}")).collect();
    terms.join(" + ")
}

/// One instance, as the recipe's `expect` describes it.
fn expected_census(kernel: &Kernel) -> Census {
    let mut expected = Census::new();
    for start in kernel.recipe.expect.split_whitespace() {
        *expected.entry(start.into()).or_default() += 1;
    }
    expected
}

fn check_size(function: &Function, body: &[Instruction]) -> Result<(), String> {
    let bytes = function.footprint(body) * INSTRUCTION_BYTES;
    if bytes > INSTRUCTION_CACHE_BYTES {
        return Err(format!(
            "the loop takes {bytes} bytes, more than the instruction cache's {INSTRUCTION_CACHE_BYTES}"
        ));
    }
    Ok(())
}

fn check_spills(in_loop: &Census, instance: &Census) -> Result<(), String> {
    for name in in_loop.keys() {
        let is_local = name.starts_with("STL") || name.starts_with("LDL");
        if is_local && !instance.contains_key(name) {
            return Err("the loop spills registers to local memory".into());
        }
    }
    Ok(())
}

/// Whether an instance is one instruction, and not an expansion into several.
fn is_lone_instruction(due: &ByWork) -> bool {
    due.values().sum::<u32>() == 1 && !due.contains_key("BRA")
}

/// For an opcode without a probe: the first of each of its mnemonics in the loop.
fn machine_code_in_loop(work: &[&Instruction], own: &Census, instance: &Census) -> String {
    let mut firsts = Vec::new();
    for name in own.keys() {
        firsts.extend(work.iter().copied().find(|each| each.mnemonic == *name));
    }
    let code = machine_code(&firsts);
    if code.is_empty() { listed(instance) } else { code }
}

struct Audit<'a> {
    kernel: &'a Kernel,
    companions: &'a [&'a Verdict],
}

/// `single` is what one instance compiles to, unless the recipe says what to expect. `companions` holds the verdicts
/// of the companions' own rows. An error is the reason for a rejection.
pub fn audit(
    kernel: &Kernel,
    function: &Function,
    single: Option<Lowering>,
    companions: &[&Verdict],
) -> Result<Verdict, String> {
    let audit = Audit { kernel, companions };
    let benchmark = &kernel.benchmark;
    let expected = expected_census(kernel);
    let instance = single.as_ref().map_or(&expected, |single| &single.census);
    let mut due = audit.by_work(instance);
    let calls: u32 = instance.iter().filter(|(name, _)| name.starts_with("CALL")).map(|(_, count)| count).sum();
    let glue_per_instance = due.remove(GLUE).unwrap_or(0) + GLUE_PER_CALL * calls;
    // Otherwise the loop has to bear the probe out.
    let may_be_free = kernel.recipe.free || due.is_empty();
    if due.is_empty() && (kernel.recipe.free || function.last_loop().is_none()) {
        return Ok(Verdict::Free);
    }
    let body = function.last_loop().ok_or("the loop is gone: the assembler found its work unnecessary")?;
    check_size(function, body)?;

    // A NOP only pads a stall, unless it is what the opcode becomes.
    let is_counted = |each: &&Instruction| each.mnemonic != NOP || due.contains_key(NOP);
    let length = body.iter().filter(is_counted).count() as u32;
    let work: Vec<&Instruction> = without_counter(body).into_iter().filter(is_counted).collect();
    let counter = length - work.len() as u32;
    let all = function.census(body.iter().filter(is_counted));
    check_spills(&all, instance)?;

    let mut found = function.census(work.iter().copied());
    found.retain(|name, _| name != NOP || due.contains_key(NOP));
    audit.remove_companions(&mut found)?;
    let instances = benchmark.ops_per_iteration;
    let allowed = benchmark.control_per_iteration + SPARE_INSTRUCTIONS + kernel.recipe.spare.min(length / 20);
    if may_be_free && counter + found.values().sum::<u32>() <= allowed {
        return Ok(Verdict::Free);
    }
    let mut extra = audit.by_work(&found);
    audit.remove_instances(&mut extra, &due, &all)?;

    // An expansion brings the glue that its probe has; a lone instruction needs none. The rest is control.
    let glue = extra.entry(GLUE).or_default();
    let expansion_glue = if is_lone_instruction(&due) { 0 } else { glue_per_instance };
    let own_glue = kernel.recipe.moves.min(length) + expansion_glue;
    *glue = glue.saturating_sub(own_glue * instances);
    let stray_moves = if audit.is_chain() { *glue } else { (*glue).min(length / INSTRUCTIONS_PER_STRAY_MOVE) };
    extra.retain(|_, count| *count > 0);
    let overhead = counter + extra.values().sum::<u32>();
    if overhead > allowed + stray_moves {
        return Err(format!(
            "beside {counter} instructions of loop control, the loop holds an undeclared {}",
            listed(&extra)
        ));
    }

    let work = function.with_certain_calls(&work);
    let own = audit.own(tally(work.clone()), extra)?;
    audit.check_own(&own, &due)?;
    if benchmark.role.has_row() && f64::from(overhead) > MOST_CONTROL * f64::from(length) {
        return Err(format!(
            "{overhead} of the loop's {length} instructions are its own control, which is over 5 %; raise `steps`"
        ));
    }
    let mut machine_code = match &single {
        Some(single) => single.machine_code.clone(),
        None => machine_code_in_loop(&work, &own, instance),
    };
    if !kernel.recipe.described.is_empty() {
        machine_code += &format!(" ({})", kernel.recipe.described);
    }
    Ok(Verdict::Passed {
        reuse_share: reuse_share(work.iter().copied().filter(|each| own.contains_key(&each.mnemonic))),
        machine_code,
        sass: own.iter().map(|(name, &count)| (name.clone(), f64::from(count) / f64::from(instances))).collect(),
        loop_instructions: length,
        overhead_instructions: overhead,
    })
}

impl Audit<'_> {
    /// Only a chain's length in time matters, and what runs beside it adds nothing to that.
    fn is_chain(&self) -> bool {
        self.kernel.benchmark.role == Role::Latency
    }

    /// Takes the opcode's instances out of `found`, each of which is `due`. `all` is the whole loop, for the reason.
    fn remove_instances<'m>(&self, found: &mut ByWork<'m>, due: &ByWork<'m>, all: &Census) -> Result<(), String> {
        let instances = self.kernel.benchmark.ops_per_iteration;
        for (&work, &per_instance) in due {
            let total = per_instance * instances;
            let present = found.entry(work).or_default();
            // Within an expansion, the odd selection becomes a guard on its neighbour.
            let may_be_guard = work.ends_with("SEL") && !is_lone_instruction(due);
            if may_be_guard && (self.is_chain() || *present + instances / 16 >= total) {
                *present = (*present).max(total);
            }
            if *present < total {
                return Err(format!("expected {total} {work}, found {present}; the loop holds {}", listed(all)));
            }
            *present -= total;
        }
        Ok(())
    }

    /// The row's own instructions must be in plain sight, and a lone one must stay on one pipe.
    fn check_own(&self, own: &Census, due: &ByWork) -> Result<(), String> {
        if own.keys().all(|name| self.work_of(name) == GLUE || name.starts_with("CALL")) {
            return Err("all the work is in a subroutine, and the audit cannot tell which of its paths runs".into());
        }
        let rare = self.kernel.benchmark.ops_per_iteration / 20;
        let work = own.iter().filter(|(name, _)| self.work_of(name) != GLUE);
        let pipes = work.filter(|(_, count)| !self.is_chain() || **count > rare).count();
        if is_lone_instruction(due) && pipes > 1 {
            return Err(format!("the opcode became {}, which run on different pipes", listed(own)));
        }
        Ok(())
    }

    fn work_of<'m>(&self, mnemonic: &'m str) -> &'m str {
        let recipe = &self.kernel.recipe;
        let is_texture = matches!(recipe.frame, Frame::Texture | Frame::FilteredTexture);
        match recipe.expect.split_whitespace().find(|start| mnemonic.starts_with(start)) {
            Some(start) => &mnemonic[..start.len()],
            // Waiting for texels takes an instruction, where other results take a field of the one that reads them.
            None if is_texture && mnemonic.starts_with("DEPBAR") => GLUE,
            None => work_of(mnemonic),
        }
    }

    fn by_work<'m>(&self, census: &'m Census) -> ByWork<'m> {
        let mut work = BTreeMap::new();
        for (mnemonic, count) in census {
            *work.entry(self.work_of(mnemonic)).or_default() += count;
        }
        work
    }

    /// What the row is said to be: the loop's own instructions, less the overhead.
    /// A subroutine that may not run whole shows as its call.
    fn own(&self, mut own: Census, overhead: ByWork) -> Result<Census, String> {
        self.remove_companions(&mut own)?;
        for (work, mut count) in overhead {
            let mut rarest_first: Vec<_> = own.iter_mut().filter(|(name, _)| self.work_of(name) == work).collect();
            rarest_first.sort_by_key(|(_, present)| **present);
            for (_, present) in rarest_first {
                let taken = count.min(*present);
                *present -= taken;
                count -= taken;
            }
        }
        own.retain(|_, count| *count > 0);
        Ok(own)
    }

    /// A companion borrows its row's cost, so it must be that row's SASS to the letter.
    fn remove_companions(&self, found: &mut Census) -> Result<(), String> {
        for (companion, verdict) in self.kernel.benchmark.companions.iter().zip(self.companions) {
            let Verdict::Passed { sass, .. } = verdict else {
                return Err(format!("its companion `{}` has no audited row", companion.row));
            };
            // Moves come and go with the registers that are free.
            for (mnemonic, per_instance) in sass.iter().filter(|(mnemonic, _)| work_of(mnemonic) != GLUE) {
                let due = (per_instance * f64::from(companion.per_iteration)).round() as u32;
                let present = found.entry(mnemonic.clone()).or_default();
                if *present < due {
                    let row = &companion.row;
                    return Err(format!("its companion `{row}` is due as {due} {mnemonic}, but {present} are there"));
                }
                *present -= due;
            }
        }
        found.retain(|_, count| *count > 0);
        Ok(())
    }
}
