//! Puts the probes into the module's text, and leaves all else as it is.

use super::graph::{Place, Way};
use super::plan::FunctionPlan;
use super::probes::{Probes, spelled};
use super::{COUNTS, PAUSED, Plan};
use crate::Position;
use std::ops::Range;

struct Editor<'a> {
    text: &'a str,
    line_starts: Vec<usize>,
    /// Of those that start at one byte, the earlier comes first.
    edits: Vec<(Range<usize>, String)>,
}

/// One statement on each line.
fn lines(code: &str) -> String {
    let statements = code.split_inclusive(';').map(str::trim).filter(|it| !it.is_empty());
    statements.map(|statement| format!("\n\t{}", statement.replace('§', "%picojoule_"))).collect()
}

impl Editor<'_> {
    fn byte(&self, position: Position) -> usize {
        let start = self.line_starts.get(position.line.saturating_sub(1) as usize).copied().unwrap_or(self.text.len());
        self.text.floor_char_boundary(start + position.column.saturating_sub(1) as usize)
    }

    /// Up to and with its semicolon.
    fn statement(&self, position: Position) -> Range<usize> {
        let start = self.byte(position);
        let mut at = self.byte(position);
        while let Some(found) = self.text[at..].find([';', '/']) {
            let rest = &self.text[at + found..];
            let skipped = match rest.as_bytes() {
                [b';', ..] => return start..at + found + 1,
                [_, b'/', ..] => rest.find('\n'),
                [_, b'*', ..] => rest[2..].find("*/").map(|end| end + 4),
                _ => Some(1),
            };
            at += found + skipped.unwrap_or(rest.len());
        }
        start..self.text.len()
    }

    fn insert(&mut self, at: usize, text: String) {
        self.edits.push((at..at, text));
    }

    fn before(&mut self, position: Position, code: &str) {
        self.insert(self.byte(position), format!("{}\n\t", lines(code).trim_start()));
    }

    fn function(&mut self, plan: &FunctionPlan, probes: &Probes) {
        let function = plan.function;
        let code = &plan.function.instructions;
        let start = self.byte(function.braces[0]) + 1;
        self.insert(start, lines(&probes.opening()));
        let mut counting = probes.counting();
        counting.retain(|(_, probe)| !probe.is_empty());
        // Where two edges' code touches, that of the way in comes before that of the way out.
        counting.sort_by_key(|(place, _)| !matches!(place, Place::Start | Place::After(_)));
        for (place, probe) in counting {
            match place {
                Place::Start => self.insert(start, lines(&probe)),
                Place::After(at) => self.insert(self.statement(code[at].position).end, lines(&probe)),
                Place::Before(at) | Place::Guarded(at) | Place::Listed(at, _) => self.before(code[at].position, &probe),
            }
        }
        for call in plan.last_calls() {
            self.before(code[call].position, &(probes.flush() + &probes.clear()));
        }
        self.ends(plan, probes);
    }

    /// Every way out leads through a flush at the function's end. Outside a kernel, `exit` has one of its own.
    fn ends(&mut self, plan: &FunctionPlan, probes: &Probes) {
        let function = plan.function;
        let graph = &plan.graph;
        let mut needed = [false; 2];
        for edge in graph.edges.iter().filter(|it| it.to == graph.exit() && it.way != Way::Vanishes) {
            let at = graph.nodes[edge.from].instructions.end - 1;
            let it = &function.instructions[at];
            let is_explicit = edge.way == Way::Jumps && matches!(it.stem(), "ret" | "exit");
            let kind = usize::from(is_explicit && it.stem() == "exit" && !function.is_kernel);
            needed[kind] = true;
            if !is_explicit {
                continue;
            }
            let jump = match &it.guard {
                Some(guard) => format!("@{} bra $picojoule_end{kind};", spelled(guard)),
                None if at + 1 == function.instructions.len() && kind == 0 => String::new(),
                None => format!("bra $picojoule_end{kind};"),
            };
            self.edits.push((self.statement(it.position), jump));
        }
        for (kind, last) in ["ret", "exit"].into_iter().enumerate() {
            if needed[kind] {
                let end = format!("\n$picojoule_end{kind}:{}\n\t{last};\n", lines(&probes.closing()));
                self.insert(self.byte(function.braces[1]), end);
            }
        }
    }
}

impl Plan<'_> {
    /// The module's text with the counters in it. `text` is what the module was parsed from.
    pub fn rewrite(&self, text: &str) -> String {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut editor = Editor { text, line_starts, edits: Vec::new() };
        if !self.functions.is_empty() {
            let counts = format!(".global .align 8 .u64 {COUNTS}[{}] = {{{}}};", self.words(), self.fingerprint());
            let variables = format!("{counts}\n.global .align 4 .u32 {PAUSED};\n\n");
            editor.insert(editor.byte(self.module.after_header), variables);
        }
        for FunctionPlan { function, .. } in &self.functions {
            if let Some(threads) = self.options.most_threads
                && function.is_kernel
                && function.max_threads.is_none()
            {
                editor.insert(editor.byte(function.braces[0]), format!("\n.maxntid {threads}\n"));
            }
        }
        for plan in &self.functions {
            editor.function(plan, &Probes::new(self, plan));
        }
        editor.edits.sort_by_key(|(range, _)| (range.start, range.end));
        let mut rewritten = String::new();
        let mut done = 0;
        for (range, new) in editor.edits {
            rewritten.extend([&text[done..range.start.max(done)], &new]);
            done = done.max(range.end);
        }
        rewritten + &text[done..]
    }
}
