//! Reads nvdisasm's text listing, which every toolkit version can print.

use std::collections::{BTreeMap, HashMap};

/// Subroutines call each other at most this deep.
const DEEPEST_CALL: u32 = 4;

/// Also stands for any instruction whose guard is never true.
pub const NOP: &str = "NOP";

/// Instructions by mnemonic, modifiers included.
pub type Census = BTreeMap<String, u32>;

/// One line of a listing. A move or a branch in disguise gets the mnemonic of what it does.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub guard: Option<String>,
    pub mnemonic: String,
    pub operands: String,
    /// As it was listed.
    pub text: String,
}

/// A kernel's machine code, with the subroutines that follow it.
#[derive(Clone, Debug, Default)]
pub struct Function {
    code: Vec<Instruction>,
    labels: HashMap<String, usize>,
    /// Where each subroutine starts, in order.
    subroutines: Vec<usize>,
}

impl Instruction {
    fn parse(line: &str) -> Option<Self> {
        let (_address, rest) = line.strip_prefix("/*")?.split_once("*/")?;
        let whole = rest.split_once(';')?.0.trim();
        let mut guard = None;
        let mut text = whole;
        if let Some(guarded) = whole.strip_prefix('@') {
            let (predicate, rest) = guarded.split_once(' ')?;
            guard = Some(predicate.replace('!', ""));
            text = rest.trim();
        }
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
        // Multiplying zero by zero is how ptxas loads a constant through an idle pipe.
        let is_disguised_move = mnemonic.starts_with("HFMA2") && operands.contains("-RZ, RZ")
            || mnemonic == "IMAD.U32" && operands.contains("RZ, RZ, UR");
        // On Ampere and Ada, a long loop is left by a call to a plain label.
        let is_disguised_branch = mnemonic.starts_with("CALL") && operands.contains("`(.L");
        let mnemonic = if line.contains("@!PT ") || line.contains("@!UPT ") {
            NOP
        } else if is_disguised_move {
            "MOV"
        } else if is_disguised_branch {
            "BRA"
        } else {
            mnemonic
        };
        Some(Self { guard, mnemonic: mnemonic.to_owned(), operands: operands.to_owned(), text: whole.to_owned() })
    }

    /// It ends a kernel, pads it, or fetches a parameter or the thread's index.
    pub fn is_framing(&self) -> bool {
        let is_fetch =
            ["LDC", "ULDC"].iter().any(|start| self.mnemonic.starts_with(start)) && !self.operands.contains("][R");
        is_fetch || self.operands.contains("SR_TID") || matches!(self.mnemonic.as_str(), "EXIT" | NOP)
    }

    /// Its operands without their numbers, such as `R, -R, I`. A truth table is part of the operation, and stays.
    fn operand_kinds(&self) -> String {
        let operands: Vec<&str> = self.operands.split(',').collect();
        let mut kinds = Vec::new();
        for (at, operand) in operands.iter().enumerate() {
            let is_truth_table = self.mnemonic.ends_with("LOP3.LUT") && at + 2 == operands.len();
            kinds.push(self.kind_of(operand.trim().trim_end_matches(".reuse"), is_truth_table));
        }
        kinds.join(", ")
    }

    fn kind_of(&self, operand: &str, is_truth_table: bool) -> String {
        let bare = operand.trim_start_matches(['-', '!', '~', '|']);
        let sign = &operand[..operand.len() - bare.len()];
        let selector = bare.split_once('.').map_or("", |(_, selector)| selector);
        let selector = selector.replace("reuse", "").replace('.', "");
        match bare.chars().next() {
            _ if is_truth_table => bare.to_owned(),
            _ if bare.contains('[') => "[]".into(),
            Some('P') if bare != "PT" || self.mnemonic.contains("SETP") => "P".into(),
            Some('R') if bare.starts_with("RZ") => "RZ".into(),
            Some('R') => format!("{sign}R.{selector}").trim_end_matches('.').into(),
            Some('U') => "U".into(),
            Some('P' | 'S') => operand.into(),
            Some(_) => "I".into(),
            None => String::new(),
        }
    }

    /// Its first operand is an address, so it has no destination register.
    fn is_store(&self) -> bool {
        self.operands.split(',').next().is_some_and(|first| first.contains('['))
    }

    /// Whether anything but the next instruction may follow it.
    fn may_jump(&self) -> bool {
        ["BRA", "BRX", "JMP", "JMX", "CALL", "RET", "EXIT"].iter().any(|start| self.mnemonic.starts_with(start))
    }

    fn target(&self) -> Option<&str> {
        Some(self.operands.split_once("`(")?.1.split_once(')')?.0)
    }

    /// The registers and predicates that it names, destination first.
    fn registers(&self) -> impl Iterator<Item = &str> {
        words(&self.operands).filter(|word| is_numbered(word.trim_start_matches('U'), &['R', 'P']))
    }
}

fn words(operands: &str) -> impl Iterator<Item = &str> {
    operands.split(|c: char| !c.is_ascii_alphanumeric())
}

/// Whether `word` is one of `letters` and a register's number.
fn is_numbered(word: &str, letters: &[char]) -> bool {
    word.strip_prefix(letters).is_some_and(|number| number.parse::<u8>().is_ok())
}

/// Each kernel in a listing, by name.
pub fn parse_listing(listing: &str) -> HashMap<String, Function> {
    let mut functions: Vec<(String, Function)> = Vec::new();
    for line in listing.lines().map(str::trim) {
        if let Some(name) = line.strip_suffix(':').and_then(|label| label.strip_prefix(".text.")) {
            functions.push((name.to_owned(), Function::default()));
        } else if let Some((_, function)) = functions.last_mut() {
            function.add_line(line);
        }
    }
    functions.into_iter().collect()
}

impl Function {
    /// On sm_87, every kernel begins by clearing the convergence barriers, whatever its PTX.
    fn holds_only_a_preamble(&self) -> bool {
        let is_part =
            |each: &Instruction| ["ISETP", "BRA", "BMOV", "UMOV"].iter().any(|it| each.mnemonic.starts_with(it));
        self.labels.is_empty()
            && self.code.iter().all(is_part)
            && self.code.iter().any(|each| each.mnemonic == "BMOV.32.CLEAR")
    }

    fn add_line(&mut self, line: &str) {
        if line.ends_with(':') && self.holds_only_a_preamble() {
            self.code.clear();
        }
        let here = self.code.len();
        if let Some(label) = line.strip_suffix(':') {
            self.labels.insert(label.to_owned(), here);
            if label.starts_with('$') {
                self.subroutines.push(here);
            }
        } else if let Some(instruction) = Instruction::parse(line) {
            // A function is padded with a branch to itself and NOPs.
            if self.target_of(&instruction) != Some(here) {
                self.code.push(instruction);
            }
        }
    }

    /// The index of the instruction that it branches to or calls.
    fn target_of(&self, instruction: &Instruction) -> Option<usize> {
        self.labels.get(instruction.target()?).copied()
    }

    /// The code before the subroutines.
    pub fn main(&self) -> &[Instruction] {
        &self.code[..self.subroutines.first().copied().unwrap_or(self.code.len())]
    }

    /// The last loop, up to its backward branch. A frame's own loops come before it, and rare paths after the exit.
    pub fn last_loop(&self) -> Option<&[Instruction]> {
        let main = self.main();
        let exit = main.iter().position(|each| each.mnemonic == "EXIT" && each.guard.is_none());
        for at in (0..exit.unwrap_or(main.len())).rev() {
            if main[at].mnemonic.starts_with("BRA")
                && let Some(start) = self.target_of(&main[at])
                && start <= at
            {
                return Some(&main[start..=at]);
            }
        }
        None
    }

    /// Counts `code`, and each subroutine once for every call of it.
    pub fn census<'a>(&'a self, code: impl IntoIterator<Item = &'a Instruction>) -> Census {
        let mut reached = Vec::new();
        let mut pending: Vec<(&Instruction, u32)> = code.into_iter().map(|each| (each, 0)).collect();
        while let Some((each, depth)) = pending.pop() {
            reached.push(each);
            if depth < DEEPEST_CALL {
                pending.extend(self.called_by(each).iter().map(|inner| (inner, depth + 1)));
            }
        }
        tally(reached)
    }

    /// The subroutine that `call` goes to. Empty for any other instruction.
    fn called_by(&self, call: &Instruction) -> &[Instruction] {
        let Some(start) = self.target_of(call).filter(|_| call.mnemonic.starts_with("CALL")) else { return &[] };
        let end = self.subroutines.iter().copied().find(|&next| next > start).unwrap_or(self.code.len());
        &self.code[start..end]
    }

    /// `code` and the subroutines that it calls, if all of that runs whatever the operands. Otherwise `code` alone.
    pub fn with_certain_calls<'a>(&'a self, code: &[&'a Instruction]) -> Vec<&'a Instruction> {
        let mut all = code.to_vec();
        for jump in code.iter().filter(|each| each.may_jump()) {
            let subroutine: Vec<_> = self.called_by(jump).iter().filter(|each| each.mnemonic != NOP).collect();
            if jump.guard.is_some() || !has_one_path(&subroutine) {
                return code.to_vec();
            }
            all.extend(subroutine);
        }
        all
    }

    /// The instructions that must be resident while the loop runs.
    pub fn footprint(&self, body: &[Instruction]) -> usize {
        body.len() + self.code[self.main().len()..].iter().filter(|each| each.mnemonic != NOP).count()
    }
}

/// Whether a subroutine runs straight to the return that ends it.
fn has_one_path(subroutine: &[&Instruction]) -> bool {
    let Some((last, others)) = subroutine.split_last() else { return false };
    last.mnemonic.starts_with("RET") && last.guard.is_none() && !others.iter().any(|each| each.may_jump())
}

/// Counts `code` alone, without the subroutines that it calls.
pub fn tally(code: Vec<&Instruction>) -> Census {
    let mut census = Census::new();
    for each in code {
        *census.entry(each.mnemonic.clone()).or_default() += 1;
    }
    census
}

/// How many of these an expansion needs depends on register allocation and block layout.
const GLUE_MNEMONICS: [&str; 10] =
    ["MOV", "BMOV", "UMOV", "IMAD.MOV", "CS2R", "BRA", "BSSY", "BSYNC", "YIELD", "WARPSYNC"];
/// What [`work_of`] calls all of those.
pub const GLUE: &str = "moves and branches";

/// One name for instructions that do the same work on different pipes.
pub fn work_of(mnemonic: &str) -> &str {
    match mnemonic {
        // Without `.U32`, IMAD.MOV negates.
        "IADD3" | "IADD" | "VIADD" | "IMAD.IADD" | "IMAD.MOV" => "IADD3",
        "VOTE.ANY" | "VOTEU.ANY" => "VOTE.ANY",
        "IMAD" | "LEA" => "IMAD",
        "IADD3.X" | "IADD.X" | "IMAD.X" => "IADD3.X",
        "SHF.L.U32" | "IMAD.SHL" | "IMAD.SHL.U32" | "IMAD.U32" => "SHF.L.U32",
        _ if mnemonic.split('.').next() == Some("MOVM") => mnemonic,
        _ if GLUE_MNEMONICS.iter().any(|start| mnemonic.starts_with(start)) => GLUE,
        _ => mnemonic,
    }
}

/// `code` in a form that does not depend on the choice of registers or on the schedule.
pub fn machine_code(code: &[&Instruction]) -> String {
    let work = code.iter().filter(|each| work_of(&each.mnemonic) != GLUE);
    let mut lines: Vec<String> =
        work.map(|each| format!("{} {}", each.mnemonic, each.operand_kinds()).trim().into()).collect();
    lines.sort();
    let mut counted = Vec::new();
    for alike in lines.chunk_by(|a, b| a == b) {
        counted.push(if let [one] = alike { one.clone() } else { format!("{} x {}", alike.len(), alike[0]) });
    }
    counted.join("; ")
}

/// The share of the source registers that are marked for the operand reuse cache.
pub fn reuse_share<'a>(code: impl Iterator<Item = &'a Instruction>) -> Option<f64> {
    let mut reused = 0;
    let mut sources = 0;
    for each in code {
        let after_first = each.operands.split_once(',').map_or("", |(_, rest)| rest);
        let read = if each.is_store() { &each.operands } else { after_first };
        reused += read.matches(".reuse").count();
        sources += words(read).filter(|word| is_numbered(word, &['R'])).count();
    }
    if sources == 0 { None } else { Some(reused as f64 / sources as f64) }
}

/// The loop without its branch and the instructions that compute the branch's condition.
pub fn without_counter(body: &[Instruction]) -> Vec<&Instruction> {
    let mut work: Vec<&Instruction> = body.iter().collect();
    let Some(mut branch) = work.pop() else { return work };
    if branch.guard.is_none() {
        branch = work.pop_if(|exit| exit.mnemonic.starts_with("BRA")).unwrap_or(branch);
    }
    let mut needed: Vec<&str> = branch.guard.as_deref().into_iter().chain(branch.registers()).collect();
    for at in (0..work.len()).rev() {
        let mut registers = work[at].registers();
        if let Some(written) = registers.next()
            && !work[at].is_store()
            && needed.contains(&written)
        {
            needed.retain(|name| *name != written);
            needed.extend(registers);
            work.remove(at);
        }
    }
    work
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many instructions surely run, of a kernel that is `main` and a subroutine `$sub`.
    fn certain(main: &str, subroutine: &str) -> usize {
        let lines = |code: &str| code.split(';').map(|each| format!("/*0*/ {each} ;\n")).collect::<String>();
        let functions = parse_listing(&format!(".text.k:\n{}$sub:\n{}", lines(main), lines(subroutine)));
        let code: Vec<&Instruction> = functions["k"].main().iter().collect();
        functions["k"].with_certain_calls(&code).len()
    }

    #[test]
    fn a_subroutine_counts_only_if_it_is_always_called_and_has_one_path() {
        let call = "CALL.REL.NOINC `($sub)";
        let straight = "IMAD R1, R2, R3, R4;RET.REL.NODEC R6 `(k);NOP";
        assert_eq!(certain(call, straight), 3);
        assert_eq!(certain(&format!("@P0 {call}"), straight), 1);
        assert_eq!(certain(&format!("@P0 BRA `(.L_x_1);{call}"), straight), 2);
        assert_eq!(certain(call, &format!("@P0 BRA `(.L_x_1);{straight}")), 1);
        assert_eq!(certain(call, &format!("@P0 RET.REL.NODEC R6 `(k);{straight}")), 1);
    }
}
