//! Numbers the values along straight code, so that two of one number are sure to be equal in each thread.

use super::registers::{PlainRegisters, whole};
use crate::{Function, Instruction, Operand};
use rustc_hash::FxHashMap;

/// On integers and predicates, their results follow from their operands alone.
const EXACT: [&str; 15] =
    ["add", "sub", "mul", "mad", "min", "max", "and", "or", "xor", "not", "shl", "shr", "bfe", "selp", "cvt"];
const FIXED_REGISTERS: [&str; 5] = ["%tid", "%ntid", "%ctaid", "%nctaid", "%laneid"];

/// A predicate and its opposite share a number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value {
    pub number: usize,
    pub is_negated: bool,
}

impl Value {
    fn negated_if(self, negates: bool) -> Self {
        Self { is_negated: self.is_negated != negates, ..self }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Term<'a> {
    Value(Value),
    Integer(i64),
    Float(&'a str),
}

/// What each register is known to hold, at one point of a walk through the code.
pub struct Values<'a> {
    plain: PlainRegisters<'a>,
    registers: FxHashMap<&'a str, Value>,
    results: FxHashMap<(String, Vec<Term<'a>>), Value>,
    numbers: usize,
}

/// An integer comparison in the one spelling that it shares with its opposite, and whether it is the opposite.
fn comparison(it: &Instruction) -> Option<(String, bool)> {
    let [relation, kind] = it.modifiers().collect::<Vec<_>>()[..] else { return None };
    let bits = kind.strip_prefix(['s', 'u', 'b']).filter(|bits| bits.parse::<u8>().is_ok())?;
    match relation {
        "eq" | "ne" => Some((format!("eq{bits}"), relation == "ne")),
        "lt" | "ge" => Some((format!("lt{kind}"), relation == "ge")),
        "gt" | "le" => Some((format!("gt{kind}"), relation == "le")),
        _ => None,
    }
}

impl<'a> Values<'a> {
    /// Knows no register yet.
    pub fn new(function: &'a Function) -> Self {
        let plain = PlainRegisters::new(function);
        Self { plain, registers: FxHashMap::default(), results: FxHashMap::default(), numbers: 0 }
    }

    fn fresh(&mut self) -> Value {
        self.numbers += 1;
        Value { number: self.numbers, is_negated: false }
    }

    /// What a register holds now. One that may change unseen gets a new number each time.
    pub fn of(&mut self, name: &'a str) -> Value {
        let fresh = self.fresh();
        let is_steady = self.plain.contains(name) || FIXED_REGISTERS.contains(&whole(name));
        if is_steady { *self.registers.entry(name).or_insert(fresh) } else { fresh }
    }

    fn term(&mut self, operand: &'a Operand) -> Option<Term<'a>> {
        match operand {
            Operand::Name(name) => Some(Term::Value(self.of(name))),
            Operand::Not(name) => Some(Term::Value(self.of(name).negated_if(true))),
            Operand::Integer(value) => Some(Term::Integer(*value)),
            Operand::Float(text) => Some(Term::Float(text)),
            _ => None,
        }
    }

    fn result(&mut self, it: &'a Instruction) -> Option<Value> {
        // The assembler may fuse floating-point arithmetic in one place and not in another.
        let is_integer = || !["f16", "f32", "f64"].iter().any(|kind| it.opcode.contains(kind));
        let is_exact = matches!(it.stem(), "mov" | "setp") || EXACT.contains(&it.stem()) && is_integer();
        if !is_exact || it.guard.is_some() {
            return None;
        }
        let sources = it.operands.get(1..)?;
        let terms = sources.iter().map(|operand| self.term(operand)).collect::<Option<Vec<_>>>()?;
        let (operation, negates) = match (it.stem(), &terms[..]) {
            ("mov", [Term::Value(value)]) => return Some(*value),
            ("not", [Term::Value(value)]) if it.has_modifier("pred") => return Some(value.negated_if(true)),
            ("setp", _) => comparison(it).unwrap_or((it.opcode.clone(), false)),
            _ => (it.opcode.clone(), false),
        };
        let fresh = self.fresh();
        Some(self.results.entry((operation, terms)).or_insert(fresh).negated_if(negates))
    }

    /// For an instruction that is sure to have run.
    pub fn run(&mut self, it: &'a Instruction) {
        let result = self.result(it);
        self.forget_results(it);
        if let (Some(Operand::Name(name)), Some(result)) = (it.operands.first(), result) {
            self.registers.insert(name, result);
        }
    }

    /// For an instruction that may or may not have run.
    pub fn forget_results(&mut self, it: &Instruction) {
        for name in it.written() {
            self.registers.remove(whole(name));
        }
    }

    /// Numbers are never used again.
    pub fn forget_all(&mut self) {
        self.registers = FxHashMap::default();
        self.results = FxHashMap::default();
    }
}
