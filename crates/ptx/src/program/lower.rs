//! One instruction of the text as an [`Op`]. A form that is not understood whole becomes [`Kind::Foreign`].

use super::names::{Meaning, Names};
use super::{Address, Atomic, Callee, Collective, Kind, Op, RETURN, SINK, Slot, Source, Space, Vote};
use crate::semantics::{Alu, Type};
use crate::syntax::float_bits;
use crate::{Diagnostic, Instruction, Operand};

/// Orderings, hints and waits, which change no value when warps take turns.
const INERT: [&str; 12] = [
    "membar",
    "fence",
    "nanosleep",
    "prefetch",
    "prefetchu",
    "pmevent",
    "brkpt",
    "griddepcontrol",
    "applypriority",
    "discard",
    "setmaxnreg",
    "createpolicy",
];
/// The type of an operand whose literals are plain integers.
pub const WORD: Type = Type::unsigned(32);

/// An op in the making. A method that returns `None` has met a form that it does not understand.
pub struct Lowering<'a, 'm, 'l> {
    pub names: &'a mut Names<'m, 'l>,
    pub instruction: &'a Instruction,
    pub op: Op,
}

fn shifted(address: Source, offset: i64) -> Option<Source> {
    Some(match address {
        Source::Constant(at) => Source::Constant(at.wrapping_add_signed(offset)),
        Source::Frame(at) => Source::Frame(at.wrapping_add_signed(offset)),
        Source::DynamicShared(at) => Source::DynamicShared(at.wrapping_add_signed(offset)),
        _ => return None,
    })
}

fn is_address(operand: &Operand) -> bool {
    matches!(operand, Operand::Address { .. } | Operand::Coordinates(_))
}

/// What one unit of an operand's offset is worth: `table[2]` counts elements, and `table+8` bytes.
fn offset_scale(operand: &Operand, element_bytes: u64) -> i64 {
    if matches!(operand, Operand::Element(..)) { element_bytes as i64 } else { 1 }
}

/// A `tcgen05` that only waits, fences or gives up a right.
fn is_tensor_ordering(instruction: &Instruction) -> bool {
    let action = instruction.modifiers().next().unwrap_or_default();
    ["wait::", "fence::", "relinquish"].iter().any(|start| action.starts_with(start))
}

fn atomic_of(instruction: &Instruction) -> Option<Atomic> {
    let operations = ["add", "and", "or", "xor", "min", "max", "inc", "dec", "exch", "cas"];
    Some(match instruction.modifiers().find(|name| operations.contains(name))? {
        "inc" => Atomic::Increment,
        "dec" => Atomic::Decrement,
        "exch" => Atomic::Exchange,
        "cas" => Atomic::CompareAndSwap,
        operation => {
            let ty = instruction.modifiers().rfind(|name| Type::named(name).is_some())?;
            let (alu, _) = Alu::decode(&format!("{operation}.{ty}"))?;
            Atomic::Alu(alu)
        }
    })
}

impl Lowering<'_, '_, '_> {
    /// `targets` and `next` are where a branch here would lead.
    pub fn lower(mut self, targets: &[usize], next: usize, diagnostics: &mut Vec<Diagnostic>) -> Op {
        let instruction = self.instruction;
        if let Some(guard) = &instruction.guard {
            let name = guard.predicate.clone();
            self.op.guard = self.source(&if guard.negated { Operand::Not(name) } else { Operand::Name(name) }, WORD);
        }
        self.op.kind = match self.kind(targets, next) {
            Some(kind) if self.is_guard_known() => kind,
            _ => {
                diagnostics.extend(self.undeclared_name());
                self.foreign()
            }
        };
        self.op
    }

    fn is_guard_known(&self) -> bool {
        self.op.guard.is_some() == self.instruction.guard.is_some()
    }

    fn undeclared_name(&mut self) -> Option<Diagnostic> {
        let instruction = self.instruction;
        let mut names = instruction.written().into_iter().chain(instruction.read());
        let name = names.find(|name| *name != "_" && self.names.meaning(name, instruction.scope).is_none())?;
        Some(Diagnostic { position: instruction.position, message: format!("`{name}` is not declared") })
    }

    fn foreign(&mut self) -> Kind {
        let instruction = self.instruction;
        let emulated = self.emulated().filter(|_| self.is_guard_known()).map(Box::new);
        let written = instruction.written().into_iter().map(|name| Operand::Name(name.into()));
        self.op.destinations = written.filter_map(|name| self.registers(&name)).flatten().collect();
        // These reach shared memory through descriptors.
        let has_descriptors = instruction.has_modifier("mma_async") || instruction.opcode.starts_with("tcgen05.mma");
        let touches_memory = has_descriptors || instruction.operands.iter().any(is_address);
        Kind::Foreign { touches_memory, emulated }
    }

    fn values_of_all(&mut self, operands: &[Operand], ty: Type) -> Option<Vec<Source>> {
        let mut values = Vec::new();
        for operand in operands {
            values.extend(self.values(operand, ty)?);
        }
        Some(values)
    }

    pub(super) fn values(&mut self, operand: &Operand, ty: Type) -> Option<Vec<Source>> {
        let mut meaning = |name: &str| self.names.meaning(name, self.instruction.scope);
        Some(vec![match operand {
            Operand::Name(name) if name == "_" => Source::Register(SINK),
            Operand::Name(name) => match meaning(name)? {
                Meaning::Values(values) => return Some(values),
                Meaning::Variable { address, .. } => address,
            },
            Operand::Not(name) => match self.source(&Operand::Name(name.clone()), ty)? {
                Source::Register(register) => Source::Not(register),
                _ => return None,
            },
            Operand::Offset(name, offset) | Operand::Element(name, offset) => {
                let Meaning::Variable { address, element_bytes, .. } = meaning(name)? else { return None };
                shifted(address, offset.wrapping_mul(offset_scale(operand, element_bytes)))?
            }
            Operand::Integer(value) if ty.bits == 1 => Source::Constant((*value != 0).into()),
            Operand::Integer(value) if ty.format.is_none() || ty.bits < 32 || ty.is_pair => {
                Source::Constant(*value as u64)
            }
            Operand::Integer(value) => Source::Constant(float_bits(&format!("{value}.0"), ty.bits)),
            Operand::Float(text) if ty.bits >= 32 && !ty.is_pair => Source::Constant(float_bits(text, ty.bits)),
            Operand::Group(members) => return self.values_of_all(members, ty),
            _ => return None,
        }])
    }

    pub(super) fn source(&mut self, operand: &Operand, ty: Type) -> Option<Source> {
        let [source] = self.values(operand, ty)?[..] else { return None };
        Some(source)
    }

    fn registers(&mut self, operand: &Operand) -> Option<Vec<u32>> {
        let register = |source| if let Source::Register(register) = source { Some(register) } else { None };
        self.values(operand, WORD)?.into_iter().map(register).collect()
    }

    /// Takes the first operand as the destinations, and returns the others.
    pub(super) fn with_destinations<'o>(&mut self, operands: &'o [Operand]) -> Option<&'o [Operand]> {
        let (first, rest) = operands.split_first()?;
        self.op.destinations = self.registers(first)?;
        if self.op.destinations.is_empty() { None } else { Some(rest) }
    }

    pub(super) fn take_sources(&mut self, operands: &[Operand], ty: impl Fn(usize) -> Type) -> Option<()> {
        self.op.sources =
            operands.iter().enumerate().map(|(at, each)| self.source(each, ty(at))).collect::<Option<_>>()?;
        Some(())
    }

    /// `None` for a cluster's shared memory, which is not modelled.
    pub(super) fn space(&self) -> Option<Space> {
        if self.instruction.has_modifier("shared::cluster") {
            return None;
        }
        Some(self.instruction.modifiers().find_map(Space::named).unwrap_or(Space::Generic))
    }

    pub(super) fn address(&mut self, operand: &Operand, space: Space) -> Option<Address> {
        let (name, offset) = match operand {
            Operand::Address { base: None, offset } => {
                return Some(Address { space, base: Source::Constant(0), offset: *offset });
            }
            Operand::Address { base: Some(name), offset } | Operand::Element(name, offset) => (name, *offset),
            _ => return None,
        };
        Some(match self.names.meaning(name, self.instruction.scope)? {
            Meaning::Variable { space, address, element_bytes, .. } => {
                Address { space, base: address, offset: offset.wrapping_mul(offset_scale(operand, element_bytes)) }
            }
            Meaning::Values(values) => {
                let space = if space == Space::Param && !self.names.function.is_kernel { Space::Local } else { space };
                Address { space, base: *values.first()?, offset }
            }
        })
    }

    fn kind(&mut self, targets: &[usize], next: usize) -> Option<Kind> {
        let instruction = self.instruction;
        let operands = &instruction.operands[..];
        let has = |modifier| instruction.has_modifier(modifier);
        let ty = instruction.modifiers().rev().find_map(Type::named);
        Some(match instruction.stem() {
            "bra" | "brx" => {
                self.take_sources(operands.split_last()?.1, |_| WORD)?;
                // ISA 2's indirect `bra` takes an address, where `brx` takes an index.
                if targets.is_empty() || self.op.sources.len() != usize::from(instruction.stem() == "brx") {
                    return None;
                }
                Kind::Branch { targets: targets.to_vec(), next }
            }
            "ret" => Kind::Branch { targets: vec![RETURN], next },
            "exit" => Kind::Exit,
            "trap" => Kind::Trap,
            "call" => self.call(operands)?,
            "bar" | "barrier" if has("warp") => {
                self.take_sources(operands.get(..1)?, |_| WORD)?;
                Kind::Collective(Collective::Meet)
            }
            "bar" | "barrier" if !has("cluster") => self.barrier(operands)?,
            "cp" if has("commit_group") || has("wait_group") || has("wait_all") || has("prefetch") => Kind::Nothing,
            "wgmma" if !has("mma_async") => Kind::Nothing,
            "tcgen05" if is_tensor_ordering(instruction) => Kind::Nothing,
            stem if INERT.contains(&stem) => Kind::Nothing,
            "cp" => self.copy(operands)?,
            "ld" | "ldu" | "st" | "atom" | "red" | "ldmatrix" | "stmatrix" => self.access(operands, ty)?,
            "shfl" | "vote" | "match" | "redux" | "activemask" | "elect" => self.collective(operands, ty)?,
            "cvta" => {
                let rest = self.with_destinations(operands)?;
                let window = self.space()?.window();
                self.take_sources(rest.get(..1)?, |_| WORD)?;
                self.op.sources.push(Source::Constant(if has("to") { window.wrapping_neg() } else { window }));
                Kind::Alu(Alu::decode(&format!("add.u{}", ty?.bits))?.0)
            }
            "isspacep" => {
                let rest = self.with_destinations(operands)?;
                self.take_sources(rest.get(..1)?, |_| WORD)?;
                Kind::IsSpace(self.space()?)
            }
            "mov" => {
                let [source] = self.with_destinations(operands)? else { return None };
                let ty = ty?;
                self.op.sources = self.values(source, ty)?;
                match (self.op.destinations.len(), self.op.sources.len()) {
                    (to, from) if to == from => Kind::Moves,
                    (1, parts @ (2 | 4)) if ty.bits >= 16 => Kind::Pack(ty.bits / parts as u32),
                    (parts @ (2 | 4), 1) if ty.bits >= 16 => Kind::Unpack(ty.bits / parts as u32),
                    _ => return None,
                }
            }
            _ => self.arithmetic(operands)?,
        })
    }

    fn arithmetic(&mut self, operands: &[Operand]) -> Option<Kind> {
        let (alu, count) = Alu::decode(&self.instruction.opcode)?;
        let rest = self.with_destinations(operands).filter(|rest| rest.len() == count)?;
        self.take_sources(rest, |at| alu.source_type(at))?;
        if alu.reads_carry {
            self.op.sources.push(Source::Register(self.names.carry()));
        }
        if alu.writes_carry {
            self.op.destinations.push(self.names.carry());
        }
        if self.op.sources.len() > 4 || self.op.destinations.len() > 2 {
            return None;
        }
        Some(Kind::Alu(alu))
    }

    /// A call's list of arguments or of results, which may be left out.
    fn slots(&mut self, list: Option<&Operand>) -> Option<Vec<Slot>> {
        let Some(Operand::Group(members)) = list else { return Some(Vec::new()) };
        let mut slots = Vec::new();
        for member in members {
            slots.push(match member {
                Operand::Name(name) => self.names.slot(name, self.instruction.scope)?,
                Operand::Float(text) if text.starts_with("0f") => Slot::Value(self.source(member, WORD)?),
                _ => Slot::Value(self.source(member, Type::unsigned(64))?),
            });
        }
        Some(slots)
    }

    fn call(&mut self, operands: &[Operand]) -> Option<Kind> {
        let at = operands.iter().position(|operand| operand.name().is_some())?;
        let results = self.slots(operands[..at].first())?;
        let arguments = self.slots(operands.get(at + 1))?;
        for slot in &results {
            match *slot {
                Slot::Value(Source::Register(register)) => self.op.destinations.push(register),
                Slot::Vector { first, lanes, .. } => self.op.destinations.extend(first..first + lanes),
                _ => {}
            }
        }
        let name = operands[at].name()?;
        let callee = match self.names.layout.function(name) {
            Some(index) => Callee::Function(index),
            None => self.source(&operands[at], WORD).map_or_else(|| Callee::External(name.into()), Callee::Pointer),
        };
        Some(Kind::Call { callee, arguments, results })
    }

    fn barrier(&mut self, operands: &[Operand]) -> Option<Kind> {
        let has = |modifier| self.instruction.has_modifier(modifier);
        let votes = [("popc", Vote::Count), ("and", Vote::All), ("or", Vote::Any)];
        let reduction = votes.into_iter().find(|(name, _)| has(name)).map(|(_, vote)| vote);
        let waits = !has("arrive");
        let rest = if reduction.is_some() { self.with_destinations(operands)? } else { operands };
        self.take_sources(rest, |_| WORD)?;
        match self.op.sources.len().checked_sub(usize::from(reduction.is_some()))? {
            1 => self.op.sources.insert(1, Source::Constant(0)),
            2 => {}
            _ => return None,
        }
        Some(Kind::Barrier { waits, reduction })
    }

    /// A cache policy is the last operand, and changes no value.
    fn without_cache_hint<'o>(&self, operands: &'o [Operand]) -> Option<&'o [Operand]> {
        if !self.instruction.has_modifier("L2::cache_hint") {
            return Some(operands);
        }
        operands.split_last().map(|(_, others)| others)
    }

    fn copy(&mut self, operands: &[Operand]) -> Option<Kind> {
        // Refuses a cluster's shared memory.
        self.space()?;
        let [to, from, Operand::Integer(bytes @ (4 | 8 | 16)), rest @ ..] = operands else { return None };
        self.take_sources(self.without_cache_hint(rest)?, |_| WORD)?;
        if self.instruction.has_modifier("bulk") || self.instruction.has_modifier("reduce") {
            return None;
        }
        let to = self.address(to, Space::Shared)?;
        let from = self.address(from, Space::Global)?;
        Some(Kind::Copy { to, from, bytes: *bytes as u64 })
    }

    fn access(&mut self, operands: &[Operand], ty: Option<Type>) -> Option<Kind> {
        let instruction = self.instruction;
        let has = |modifier| instruction.has_modifier(modifier);
        let stem = instruction.stem();
        let space = self.space()?;
        let has_result = matches!(stem, "ld" | "ldu" | "atom" | "ldmatrix");
        let rest = if has_result { self.with_destinations(operands)? } else { operands };
        let (address, values) = rest.split_first()?;
        let address = self.address(address, space)?;
        let ty = ty?;
        if ty.bits < 8 || has("async") || has("bulk") {
            return None;
        }
        self.op.sources = self.values_of_all(self.without_cache_hint(values)?, ty)?;
        let count = if has_result { self.op.destinations.len() } else { self.op.sources.len() };
        let is_vector = count.is_power_of_two() && count as u32 * ty.bits <= 256;
        Some(match stem {
            "ld" | "ldu" if is_vector => Kind::Load(address, ty),
            "st" if is_vector => Kind::Store(address, ty),
            "ldmatrix" | "stmatrix" if has("m8n8") && ty.bits == 16 && is_vector && count <= 4 => {
                Kind::Matrix { address, is_load: has_result, is_transposed: has("trans") }
            }
            "atom" | "red" if is_vector => {
                let atomic = atomic_of(instruction)?;
                let due = if matches!(atomic, Atomic::CompareAndSwap) { 2 } else { count };
                if self.op.sources.len() != due {
                    return None;
                }
                Kind::Atomic(address, ty, atomic)
            }
            _ => return None,
        })
    }

    fn collective(&mut self, operands: &[Operand], ty: Option<Type>) -> Option<Kind> {
        let instruction = self.instruction;
        let rest = self.with_destinations(operands)?;
        let mode = instruction.modifiers().find(|name| *name != "sync").unwrap_or_default();
        let (collective, count) = match (instruction.stem(), mode) {
            ("shfl", "up") => (Collective::ShuffleUp, 3),
            ("shfl", "down") => (Collective::ShuffleDown, 3),
            ("shfl", "bfly") => (Collective::ShuffleButterfly, 3),
            ("shfl", "idx") => (Collective::ShuffleIndex, 3),
            ("vote", "all") => (Collective::Vote(Vote::All), 1),
            ("vote", "any") => (Collective::Vote(Vote::Any), 1),
            ("vote", "uni") => (Collective::Vote(Vote::Uniform), 1),
            ("vote", "ballot") => (Collective::Vote(Vote::Ballot), 1),
            ("match", "any" | "all") => (Collective::Match { needs_all: mode == "all", ty: ty? }, 1),
            ("redux", _) => {
                let operation = instruction.opcode.replacen("redux.", "", 1).replacen("sync.", "", 1);
                let (alu, _) = Alu::decode(&operation)?;
                (Collective::Reduce(alu), 1)
            }
            ("activemask", _) => (Collective::ActiveMask, 0),
            ("elect", _) => (Collective::Elect, 0),
            _ => return None,
        };
        self.take_sources(rest, |_| WORD)?;
        // The members are the last source: all lanes, for the forms without `.sync`.
        if rest.len() == count {
            self.op.sources.push(Source::Constant(u32::MAX.into()));
        }
        if self.op.sources.len() == count + 1 { Some(Kind::Collective(collective)) } else { None }
    }
}
