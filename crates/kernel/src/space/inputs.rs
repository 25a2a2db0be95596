//! What a tuning's buffers hold, so that a configuration which skips work gives other results.

use crate::{ArgumentSpec, Element, Fill, LaunchSpec, Results};
use picojoule_ptx::{Argument, Contents, Counts, Traffic};

/// Makes each buffer random that the kernel reads and that was given no contents.
///
/// Integers stay zero where addresses or branches depend on data, as random ones would lead the kernel astray.
pub fn with_random_inputs(launch: &LaunchSpec, counts: &Counts) -> LaunchSpec {
    let mut launch = launch.clone();
    for (at, argument) in launch.arguments.iter_mut().enumerate() {
        let ArgumentSpec::Buffer { element, fill: fill @ Fill::Unstated, .. } = argument else { continue };
        let mut own = counts.accesses.iter().filter(|access| access.argument == Some(at));
        let is_read = own.clone().any(|access| access.traffic == Traffic::GlobalLoad);
        let may_be_read = own.next().is_none() && !counts.is_exact();
        let is_integer = matches!(element, Element::Signed(_) | Element::Unsigned(_));
        if (is_read || may_be_read) && (!is_integer || counts.assumptions.is_empty()) {
            *fill = Fill::Random;
        }
    }
    launch
}

/// Whether a launch left every buffer as its `arguments` had it.
pub fn is_unchanged(arguments: &[Argument], results: &Results) -> bool {
    results.iter().all(|(at, bytes)| match &arguments[*at] {
        Argument::Buffer { contents: Contents::Bytes(before), .. } => before == bytes,
        Argument::Buffer { contents: Contents::Repeated(one), .. } => bytes.chunks(one.len()).all(|each| each == one),
        _ => bytes.iter().all(|&byte| byte == 0),
    })
}
