//! Buffers, variables, shared memory and the kernel's parameters.

use crate::program::{Program, Space};
use crate::{Argument, Contents, KernelLaunch, places};
use std::borrow::Cow;

/// A filled buffer that is larger than this becomes unknown when it is written, instead of being spelled out.
pub const LARGEST_SPELLED_BYTES: u64 = 1 << 30;

#[derive(Clone)]
enum Bytes<'l> {
    Unknown,
    Repeated(&'l [u8]),
    /// Those past the end are zero.
    Spelled(Cow<'l, [u8]>),
}

/// One buffer or variable, all shared memory, or all the parameters.
#[derive(Clone)]
pub struct Region<'l> {
    pub name: String,
    pub space: Space,
    pub argument: Option<usize>,
    /// A generic address.
    pub start: u64,
    pub bytes: u64,
    contents: Bytes<'l>,
    /// Which of its first bytes are unknown after all.
    unknown_bytes: Vec<bool>,
    pub was_read: bool,
}

impl<'l> Region<'l> {
    fn new(name: String, space: Space, start: u64, bytes: u64, contents: Bytes<'l>) -> Self {
        Self { name, space, argument: None, start, bytes, contents, unknown_bytes: Vec::new(), was_read: false }
    }

    /// Whether all `bytes` from `address` on lie inside it.
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        address.checked_sub(self.start).is_some_and(|offset| offset <= self.bytes && bytes <= self.bytes - offset)
    }

    /// Whether nothing is known of its contents. A store does not change that.
    pub fn is_unknown(&self) -> bool {
        matches!(self.contents, Bytes::Unknown)
    }

    /// Whether a load of this size gives the same wherever it is.
    pub fn is_uniform(&self, bytes: u64) -> bool {
        matches!(self.contents, Bytes::Repeated(element) if bytes.is_multiple_of(element.len() as u64))
    }

    /// Makes all its contents unknown.
    pub fn forget(&mut self) {
        self.contents = Bytes::Unknown;
    }

    /// Zeroes it, for a new block.
    pub fn clear(&mut self, is_known: bool) {
        self.contents = Bytes::Spelled(Cow::Borrowed(&[]));
        self.unknown_bytes = if is_known { Vec::new() } else { vec![true; self.bytes as usize] };
    }

    fn byte(&self, at: usize) -> Option<u8> {
        match &self.contents {
            Bytes::Unknown => None,
            Bytes::Repeated(element) => element.get(at.checked_rem(element.len())?).copied(),
            Bytes::Spelled(_) if self.unknown_bytes.get(at) == Some(&true) => None,
            Bytes::Spelled(all) => Some(all.get(at).copied().unwrap_or(0)),
        }
    }

    /// At most eight bytes, which it must hold.
    pub fn load(&self, address: u64, bytes: u64) -> Option<u64> {
        let range = (address - self.start) as usize..(address - self.start + bytes) as usize;
        let mut value = 0;
        for at in range.rev() {
            value = value << 8 | u64::from(self.byte(at)?);
        }
        Some(value)
    }

    /// At most eight bytes, which it must hold. `None` makes them unknown.
    pub fn store(&mut self, address: u64, bytes: u64, value: Option<u64>) {
        let range = (address - self.start) as usize..(address - self.start + bytes) as usize;
        self.contents = match std::mem::replace(&mut self.contents, Bytes::Unknown) {
            _ if self.bytes > LARGEST_SPELLED_BYTES => return,
            Bytes::Repeated(element) => {
                Bytes::Spelled(element.repeat(self.bytes as usize / element.len().max(1)).into())
            }
            contents => contents,
        };
        let Bytes::Spelled(all) = &mut self.contents else { return };
        let all = all.to_mut();
        all.resize(all.len().max(range.end), 0);
        all[range.clone()].copy_from_slice(&value.unwrap_or(0).to_le_bytes()[..bytes as usize]);
        if value.is_none() || range.start < self.unknown_bytes.len() {
            self.unknown_bytes.resize(self.unknown_bytes.len().max(range.end), false);
            self.unknown_bytes[range].fill(value.is_none());
        }
    }

    /// All its contents, with zeros for what is unknown.
    pub fn into_bytes(self) -> Vec<u8> {
        let mut all = match self.contents {
            Bytes::Unknown => Vec::new(),
            Bytes::Repeated(element) => element.repeat(self.bytes as usize / element.len().max(1)),
            Bytes::Spelled(all) => all.into_owned(),
        };
        all.resize(self.bytes as usize, 0);
        all
    }
}

/// 0 for an address inside the region.
fn distance(region: &Region, address: u64) -> u64 {
    match address.checked_sub(region.start) {
        Some(offset) => offset.saturating_add(1).saturating_sub(region.bytes),
        None => region.start - address,
    }
}

/// In the order of their addresses.
#[derive(Clone)]
pub struct Memory<'l>(pub Vec<Region<'l>>);

impl<'l> Memory<'l> {
    /// What nobody has supplied is zero if `is_all_known`, and otherwise unknown.
    pub fn new(program: &'l Program, launch: &'l KernelLaunch, is_all_known: bool) -> Self {
        let absent = || if is_all_known { Bytes::Spelled(Cow::Borrowed(&[])) } else { Bytes::Unknown };
        let layout = &program.layout;
        let mut regions = Vec::new();
        for global in &layout.globals {
            let contents = global.initial.as_ref().map_or_else(absent, |bytes| Bytes::Spelled(bytes.into()));
            let name = format!("`{}`", global.variable.name);
            let bytes = global.variable.size_bytes.unwrap_or(0);
            regions.push(Region::new(name, Space::of_generic(global.start), global.start, bytes, contents));
        }
        let mut parameters = Vec::new();
        let mut next = layout.first_buffer();
        let kernel = &program.module.functions[program.kernel];
        let mut starts = Vec::new();
        for parameter in &kernel.parameters {
            let start = parameters.len().next_multiple_of(parameter.align_bytes.clamp(1, 1 << 12) as usize);
            parameters.resize(start + parameter.size_bytes.unwrap_or(8).min(1 << 16) as usize, 0);
            starts.push(start..parameters.len());
        }
        let places = places(kernel, &launch.arguments).unwrap_or_default();
        for (index, (place, argument)) in places.iter().zip(&launch.arguments).enumerate() {
            let address = next.to_le_bytes();
            let value = match argument {
                Argument::Scalar(bytes) => &bytes[..],
                Argument::Buffer { bytes, contents } => {
                    let contents = match contents {
                        Contents::Unknown => absent(),
                        Contents::Repeated(element) => Bytes::Repeated(element),
                        Contents::Bytes(all) | Contents::Texels(_, all) => Bytes::Spelled(all.into()),
                    };
                    let region = Region::new(format!("argument {index}"), Space::Global, next, *bytes, contents);
                    regions.push(Region { argument: Some(index), ..region });
                    next = layout.after(next.saturating_add(*bytes));
                    &address
                }
            };
            let room = parameters[starts[place.parameter].clone()].iter_mut().skip(place.offset_bytes as usize);
            for (slot, byte) in room.zip(value) {
                *slot = *byte;
            }
        }
        let dynamic_bytes = u64::from(launch.shared_bytes);
        let shared_bytes =
            if dynamic_bytes > 0 { layout.dynamic_shared_start() + dynamic_bytes } else { layout.shared_bytes };
        let bytes = shared_bytes.min(1 << 20);
        regions.push(Region::new("shared memory".into(), Space::Shared, Space::Shared.window(), bytes, absent()));
        let bytes = parameters.len() as u64;
        let contents = Bytes::Spelled(parameters.into());
        regions.push(Region::new("the parameters".into(), Space::Param, Space::Param.window(), bytes, contents));
        regions.sort_by_key(|region| region.start);
        Self(regions)
    }

    /// The region of `space` that holds `address`, or else the nearest.
    pub fn nearest(&self, space: Space, address: u64) -> Option<usize> {
        let after = self.0.partition_point(|region| region.start <= address);
        let neighbours = after.saturating_sub(1)..self.0.len().min(after + 1);
        neighbours.filter(|&at| self.0[at].space == space).min_by_key(|&at| distance(&self.0[at], address))
    }

    /// The region of `space` that holds all `bytes` from `address` on.
    #[inline]
    pub fn holding(&self, space: Space, address: u64, bytes: u64) -> Option<usize> {
        self.nearest(space, address).filter(|&at| self.0[at].holds(address, bytes))
    }

    /// `None` if it is unknown, or in no region.
    pub fn peek(&self, space: Space, address: u64, bytes: u64) -> Option<u64> {
        self.0[self.holding(space, address, bytes)?].load(address, bytes)
    }

    /// After something may have written anywhere in shared memory.
    pub fn forget_shared(&mut self) {
        self.shared().for_each(Region::forget);
    }

    /// The one region of shared memory.
    pub fn shared(&mut self) -> impl Iterator<Item = &mut Region<'l>> {
        self.0.iter_mut().filter(|region| region.space == Space::Shared)
    }
}
