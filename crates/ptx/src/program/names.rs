//! What a name means at a place in a function.

use super::layout::append;
use super::{Layout, SINK, Slot, Source, Space, Special};
use crate::semantics::Relation;
use crate::{Function, Variable, type_bytes};
use rustc_hash::FxHashMap;

/// What a name stands for: values that can be read at once, or a place in memory.
pub enum Meaning {
    /// Several for a vector.
    Values(Vec<Source>),
    Variable {
        space: Space,
        address: Source,
        element_bytes: u64,
        bytes: u64,
    },
}

/// Numbers a function's registers, and lays out its frame, as their names are first met.
pub struct Names<'m, 'l> {
    pub function: &'m Function,
    pub layout: &'l mut Layout<'m>,
    pub register_bits: Vec<u32>,
    pub frame_bytes: u64,
    /// By scope, name, and whether it declares a range of registers.
    declared: FxHashMap<(u32, &'m str, bool), &'m Variable>,
    /// By declaration and index. A vector's components follow its first.
    registers: FxHashMap<(*const Variable, u64), u32>,
    addresses: FxHashMap<*const Variable, (Space, Source)>,
    carry: Option<u32>,
}

/// The starts of the special registers that only a real run has.
const UNPREDICTABLE: [&str; 14] = [
    "%smid",
    "%nsmid",
    "%warpid",
    "%nwarpid",
    "%gridid",
    "%pm",
    "%envreg",
    "%cluster",
    "%ncluster",
    "%is_explicit",
    "%total_smem",
    "%aggr_smem",
    "%reserved_smem",
    "%current_graph",
];
/// Two sets of names for a vector's four components.
const COMPONENTS: [&str; 8] = ["x", "y", "z", "w", "r", "g", "b", "a"];

fn special(name: &str) -> Option<Special> {
    let (stem, axis) = name.split_once('.').unwrap_or((name, "x"));
    let axis = ["x", "y", "z"].iter().position(|known| *known == axis);
    Some(match stem {
        "%tid" => Special::Tid(axis?),
        "%ntid" => Special::Ntid(axis?),
        "%ctaid" => Special::Ctaid(axis?),
        "%nctaid" => Special::Nctaid(axis?),
        "%laneid" => Special::LaneId,
        "%lanemask_lt" => Special::LaneMask(Relation(0b001)),
        "%lanemask_eq" => Special::LaneMask(Relation(0b010)),
        "%lanemask_le" => Special::LaneMask(Relation(0b011)),
        "%lanemask_gt" => Special::LaneMask(Relation(0b100)),
        "%lanemask_ge" => Special::LaneMask(Relation(0b110)),
        "%dynamic_smem_size" => Special::DynamicSharedBytes,
        "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => Special::Clock,
        "%clock_hi" | "%globaltimer_hi" => Special::Unpredictable,
        _ if UNPREDICTABLE.iter().any(|start| stem.starts_with(start)) => Special::Unpredictable,
        _ => return None,
    })
}

impl<'m, 'l> Names<'m, 'l> {
    /// A kernel's parameters get their addresses at once, since the launch fixes their order.
    pub fn new(function: &'m Function, layout: &'l mut Layout<'m>) -> Self {
        let all = function.results.iter().chain(&function.parameters).chain(&function.variables);
        let declared = all.map(|each| ((each.scope, each.name.as_str(), each.count.is_some()), each)).collect();
        let registers = FxHashMap::default();
        let mut addresses: FxHashMap<*const Variable, _> = FxHashMap::default();
        if function.is_kernel {
            let mut end = 0;
            for parameter in &function.parameters {
                addresses.insert(parameter, (Space::Param, Source::Constant(append(&mut end, parameter))));
            }
        }
        Self {
            function,
            layout,
            register_bits: Vec::new(),
            frame_bytes: 0,
            declared,
            registers,
            addresses,
            carry: None,
        }
    }

    /// Where a caller leaves or finds each of these parameters or results.
    pub fn slots(&mut self, variables: &[Variable]) -> Vec<Slot> {
        let discarded = Slot::Value(Source::Register(SINK));
        variables.iter().map(|each| self.slot(&each.name, 0).unwrap_or(discarded)).collect()
    }

    /// Where a call's argument or result of this name is kept.
    pub fn slot(&mut self, name: &str, scope: u32) -> Option<Slot> {
        Some(match self.meaning(name, scope)? {
            Meaning::Variable { address: Source::Frame(offset), bytes, .. } => Slot::Memory { offset, bytes },
            Meaning::Variable { address, .. } => Slot::Value(address),
            Meaning::Values(values) => match values[..] {
                [Source::Register(first), _, ..] => {
                    let bytes = u64::from(self.register_bits[first as usize] / 8).max(1);
                    Slot::Vector { first, lanes: values.len() as u32, bytes }
                }
                _ => Slot::Value(*values.first()?),
            },
        })
    }

    fn new_registers(&mut self, count: u64, bits: u32) -> u32 {
        self.register_bits.extend((0..count).map(|_| bits));
        (self.register_bits.len() - count as usize) as u32
    }

    /// The register that stands for the carry flag.
    pub fn carry(&mut self) -> u32 {
        let carry = self.carry.unwrap_or_else(|| self.new_registers(1, 1));
        *self.carry.insert(carry)
    }

    fn declaration(&self, name: &str, scope: u32) -> Option<(&'m Variable, u64)> {
        let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count();
        for scope in self.function.scopes_around(scope) {
            if let Some(variable) = self.declared.get(&(scope, name, false)) {
                return Some((variable, 0));
            }
            // `%r12` may be of `%r<20>` or of `%r1<5>`.
            for split in name.len() - digits..name.len() {
                if let Some(variable) = self.declared.get(&(scope, &name[..split], true))
                    && let Ok(index) = name[split..].parse()
                    && Some(index) < variable.count
                {
                    return Some((variable, index));
                }
            }
        }
        None
    }

    /// For a name that the function does not declare.
    fn outer_meaning(&mut self, name: &str) -> Option<Meaning> {
        if let Some(special) = special(name) {
            return Some(Meaning::Values(vec![Source::Special(special)]));
        }
        let (space, address, type_name) = self.layout.symbol(name)?;
        Some(Meaning::Variable { space, address, element_bytes: type_bytes(type_name).unwrap_or(1), bytes: 0 })
    }

    /// `None` if nothing of that name is visible in `scope`.
    pub fn meaning(&mut self, name: &str, scope: u32) -> Option<Meaning> {
        let (stem, component) = name.split_once('.').unwrap_or((name, ""));
        let Some((variable, index)) = self.declaration(stem, scope) else {
            return self.outer_meaning(name);
        };
        let element_bytes = type_bytes(&variable.type_name);
        if variable.space == "reg" {
            let first = match self.registers.get(&(std::ptr::from_ref(variable), index)) {
                Some(&first) => first,
                None => self.new_registers(variable.lanes, element_bytes.map_or(1, |bytes| (8 * bytes as u32).min(64))),
            };
            self.registers.insert((variable, index), first);
            // A suffix on a scalar picks bytes for a video instruction, which is not computed.
            let picked = COMPONENTS.iter().position(|known| *known == component);
            let lanes = (0..variable.lanes as u32).filter(|lane| picked.is_none_or(|at| at as u32 % 4 == *lane));
            return Some(Meaning::Values(lanes.map(|lane| Source::Register(first + lane)).collect()));
        }
        let (space, address) = match (self.addresses.get(&std::ptr::from_ref(variable)), variable.space.as_str()) {
            (Some(&known), _) => known,
            (_, "local" | "param") => (Space::Local, Source::Frame(append(&mut self.frame_bytes, variable))),
            _ => self.layout.place(variable)?,
        };
        self.addresses.insert(variable, (space, address));
        let element_bytes = element_bytes.unwrap_or(1) * variable.lanes;
        Some(Meaning::Variable { space, address, element_bytes, bytes: variable.size_bytes.unwrap_or(0) })
    }
}
