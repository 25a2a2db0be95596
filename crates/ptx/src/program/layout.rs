//! Addresses for the variables and functions that a kernel refers to.

use super::{Source, Space};
use crate::{Module, Variable};
use rustc_hash::FxHashMap;

/// Functions have addresses of their own, which no data has.
const FIRST_FUNCTION: u64 = 0xD000_0000;
/// Left free after each variable and buffer, so that an overrun faults. Less in a 32-bit module.
const GAP_BYTES: [u64; 2] = [1 << 12, 1 << 40];

/// A variable in global or constant memory.
pub struct Global<'m> {
    pub variable: &'m Variable,
    /// A generic address.
    pub start: u64,
    pub initial: Option<Vec<u8>>,
}

/// Gives out addresses as names are first met, so that only what the kernel reaches takes room.
pub struct Layout<'m> {
    module: &'m Module,
    pub globals: Vec<Global<'m>>,
    pub shared_bytes: u64,
    const_bytes: u64,
    /// The end of all that is in global memory.
    global_end: u64,
    variables: FxHashMap<&'m str, &'m Variable>,
    functions: FxHashMap<&'m str, usize>,
    placed: FxHashMap<*const Variable, (Space, Source)>,
    wanted: Vec<usize>,
    /// How many of `globals` have had the addresses in their initialisers filled in.
    resolved: usize,
}

/// Takes room for `variable` at `end`, and returns where it starts.
pub fn append(end: &mut u64, variable: &Variable) -> u64 {
    let start = end.checked_next_multiple_of(variable.align_bytes.max(1)).unwrap_or(*end).min(1 << 60);
    *end = start.saturating_add(variable.size_bytes.unwrap_or(8)).min(1 << 60);
    start
}

impl<'m> Layout<'m> {
    /// Nothing is placed yet, and only the kernel is wanted.
    pub fn new(module: &'m Module, kernel: usize) -> Self {
        Self {
            module,
            globals: Vec::new(),
            shared_bytes: 0,
            const_bytes: 0,
            global_end: if module.has_wide_pointers() { 0x7000_0000_0000 } else { 0x1000_0000 },
            variables: module.variables.iter().map(|each| (each.name.as_str(), each)).collect(),
            functions: module.functions.iter().enumerate().map(|(at, each)| (each.name.as_str(), at)).collect(),
            placed: FxHashMap::default(),
            wanted: vec![kernel],
            resolved: 0,
        }
    }

    /// Where the next thing in global memory would start, after one that ends at `end`.
    pub fn after(&self, end: u64) -> u64 {
        let gap_bytes = GAP_BYTES[usize::from(self.module.has_wide_pointers())];
        end.wrapping_add(2 * gap_bytes) & !(gap_bytes - 1)
    }

    /// Where the launch's buffers start, after all variables.
    pub fn first_buffer(&self) -> u64 {
        self.after(self.global_end)
    }

    /// The launch's shared memory follows the declared variables.
    pub fn dynamic_shared_start(&self) -> u64 {
        self.shared_bytes.next_multiple_of(16)
    }

    /// The index of the function that a pointer holds.
    pub fn function_at(&self, address: u64) -> Option<usize> {
        usize::try_from(address.wrapping_sub(FIRST_FUNCTION)).ok().filter(|&index| index < self.module.functions.len())
    }

    /// A function that has a body, which the kernel may now reach.
    pub fn function(&mut self, name: &str) -> Option<usize> {
        let index = *self.functions.get(self.module.aliases.get(name).map_or(name, String::as_str))?;
        self.wanted.push(index);
        Some(index)
    }

    /// The address of a module's variable or function, within its own space.
    pub fn symbol(&mut self, name: &str) -> Option<(Space, Source, &'m str)> {
        match self.variables.get(name).copied() {
            Some(variable) => {
                self.place(variable).map(|(space, address)| (space, address, variable.type_name.as_str()))
            }
            None => Some((Space::Global, Source::Constant(FIRST_FUNCTION + self.function(name)? as u64), "b8")),
        }
    }

    /// A variable's address within its space. `None` for a space that is not laid out here, such as `local`.
    pub fn place(&mut self, variable: &'m Variable) -> Option<(Space, Source)> {
        if let Some(&known) = self.placed.get(&std::ptr::from_ref(variable)) {
            return Some(known);
        }
        let space = if variable.space == "tex" { Space::Global } else { Space::named(&variable.space)? };
        let address = match space {
            Space::Shared if variable.size_bytes.is_none_or(|bytes| bytes == 0) => Source::DynamicShared(0),
            Space::Shared => Source::Constant(append(&mut self.shared_bytes, variable)),
            Space::Global | Space::Const => {
                self.global_end = self.after(self.global_end);
                let end = if space == Space::Const { &mut self.const_bytes } else { &mut self.global_end };
                let start = append(end, variable);
                let initial = variable.initial.clone();
                self.globals.push(Global { variable, start: space.window() + start, initial });
                Source::Constant(start)
            }
            _ => return None,
        };
        self.placed.insert(variable, (space, address));
        Some((space, address))
    }

    /// A function that is referred to and may not have been laid out yet.
    pub fn next_wanted(&mut self) -> Option<usize> {
        while let Some(variable) = self.globals.get(self.resolved).map(|global| global.variable) {
            self.fill_in_addresses(self.resolved, variable);
            self.resolved += 1;
        }
        self.wanted.pop()
    }

    /// Writes the addresses that `variable`'s initialiser names into the global at `index`.
    fn fill_in_addresses(&mut self, index: usize, variable: &Variable) {
        let size = crate::type_bytes(&variable.type_name).unwrap_or(8).min(8) as usize;
        for reference in &variable.references {
            let Some((space, Source::Constant(address), _)) = self.symbol(&reference.symbol) else { continue };
            let Some(initial) = &mut self.globals[index].initial else { continue };
            let window = if reference.is_generic { space.window() } else { 0 };
            let address = (address + window).wrapping_add_signed(reference.offset);
            let bytes = (address & reference.mask).unbounded_shr(reference.mask.trailing_zeros()).to_le_bytes();
            for (slot, byte) in initial[reference.at_byte as usize..].iter_mut().zip(&bytes[..size]) {
                *slot = *byte;
            }
        }
    }
}
