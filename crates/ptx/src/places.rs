//! Which parameter each argument of a launch goes into. Several in a row may fill one structure.

use crate::{Argument, Function, Variable};

/// Where one argument lies among a kernel's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its number, from 0.
    pub parameter: usize,
    /// From that parameter's start.
    pub offset_bytes: u64,
    /// The argument is all of the parameter, and no member of it.
    pub is_whole: bool,
}

fn size_bytes(argument: &Argument) -> u64 {
    match argument {
        Argument::Scalar(bytes) => bytes.len() as u64,
        Argument::Buffer { .. } => 8,
    }
}

/// The ways in which the first of these `arguments` fill a structure, each as its members' offsets.
/// There are several where a member could also be the padding at its end.
fn fillings(structure: &Variable, arguments: &[Argument]) -> Vec<Vec<u64>> {
    let whole_bytes = structure.size_bytes.unwrap_or(8);
    let align_bytes = structure.align_bytes.clamp(1, 1 << 12);
    let mut fillings = Vec::new();
    let mut offsets = Vec::new();
    let mut end: u64 = 0;
    for bytes in arguments.iter().map(size_bytes) {
        let start = end.next_multiple_of(if bytes.is_power_of_two() { bytes.min(align_bytes) } else { 1 });
        end = start + bytes;
        if end > whole_bytes {
            break;
        }
        offsets.push(start);
        if end.next_multiple_of(align_bytes) >= whole_bytes {
            fillings.push(offsets.clone());
        }
    }
    fillings
}

/// One place for each argument. `None` if they do not come out even with the parameters.
pub fn places(kernel: &Function, arguments: &[Argument]) -> Option<Vec<Place>> {
    let whole = |parameter| Place { parameter, offset_bytes: 0, is_whole: true };
    if arguments.len() == kernel.parameters.len() {
        return Some((0..arguments.len()).map(whole).collect());
    }
    // Every way to fill the parameters so far. Of those that use as many arguments, one is kept.
    let mut ways: Vec<Vec<Place>> = vec![Vec::new()];
    for (parameter, variable) in kernel.parameters.iter().enumerate() {
        let mut longer = Vec::new();
        for way in &ways {
            let rest = &arguments[way.len()..];
            if variable.type_name == "b8" {
                for offsets in fillings(variable, rest) {
                    let members =
                        offsets.into_iter().map(|offset_bytes| Place { parameter, offset_bytes, is_whole: false });
                    longer.push(way.iter().copied().chain(members).collect());
                }
            } else if rest.first().is_some_and(|first| Some(size_bytes(first)) == variable.size_bytes) {
                longer.push([way, &[whole(parameter)][..]].concat());
            }
        }
        longer.sort_by_key(Vec::len);
        longer.dedup_by_key(|way| way.len());
        ways = longer;
    }
    ways.pop().filter(|way| way.len() == arguments.len())
}
