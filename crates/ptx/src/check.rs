//! What can be seen to be wrong with a launch before it is made.

use crate::program::Program;
use crate::{Argument, Function, KernelLaunch, Module, Problem, RunError, Variable, places};

const MOST_THREADS: u64 = 1024;
const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];
const LARGEST_GRID: [u32; 3] = [(1 << 31) - 1, 65_535, 65_535];
const MOST_STATIC_SHARED_BYTES: u64 = 48 << 10;
/// Beyond any PTX and any GPU that this build knows of.
const UNKNOWN_ISA: (u32, u32) = (10, 0);
const UNKNOWN_TARGET: u32 = 200;
const MOST_NAMES_LISTED: usize = 40;
/// The ISA that each target first appeared in.
const FIRST_ISA: [(u32, (u32, u32)); 15] = [
    (20, (2, 0)),
    (30, (3, 0)),
    (50, (4, 0)),
    (60, (5, 0)),
    (70, (6, 0)),
    (75, (6, 3)),
    (80, (7, 0)),
    (86, (7, 1)),
    (87, (7, 4)),
    (89, (7, 8)),
    (100, (8, 6)),
    (103, (8, 8)),
    (110, (9, 0)),
    (120, (8, 7)),
    (121, (8, 8)),
];

/// A reason why a launch would fail, and what to do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}{cause}", if *line > 0 { format!("line {line}: ") } else { String::new() })]
pub struct Objection {
    /// 0 when no line is at fault.
    pub line: u32,
    /// What is wrong, as a clause.
    pub cause: String,
    /// What to change, in whole sentences.
    pub fix: String,
}

/// The GPU that a launch is meant for.
#[derive(Clone, Copy, Debug)]
pub struct Destination {
    /// Compute capability times ten.
    pub arch: u32,
    /// The newest CUDA that its driver supports.
    pub cuda: (u32, u32),
}

fn object(line: u32, cause: String, fix: impl Into<String>) -> Objection {
    Objection { line, cause, fix: fix.into() }
}

/// `8.7` as its major and minor numbers.
pub fn parse_version(text: &str) -> Option<(u32, u32)> {
    let (major, minor) = text.split_once('.')?;
    major.parse().ok().zip(minor.parse().ok())
}

/// The number of a module's target, and its `a` or `f`.
pub fn target_of(module: &Module) -> Option<(u32, Option<char>)> {
    let name = module.targets.iter().find_map(|name| name.strip_prefix("sm_").or(name.strip_prefix("compute_")))?;
    let digits = name.trim_end_matches(['a', 'f']);
    Some((digits.parse().ok()?, name[digits.len()..].chars().next()))
}

/// Whether `symbol` is a C++ symbol with `name` as one of its parts.
fn is_mangled_from(symbol: &str, name: &str) -> bool {
    if !symbol.starts_with("_Z") {
        return false;
    }
    let part = format!("{}{name}", name.len());
    symbol.match_indices(&part).any(|(at, _)| !symbol[..at].ends_with(|before: char| before.is_ascii_digit()))
}

fn listed_names(kernels: &[&Function]) -> String {
    let names: Vec<&str> = kernels.iter().take(MOST_NAMES_LISTED).map(|kernel| kernel.name.as_str()).collect();
    let mut list = names.join(", ");
    if kernels.len() > names.len() {
        list += &format!(" and {} more", kernels.len() - names.len());
    }
    list
}

/// Finds a kernel by its name, or by its C++ name if only one has that. Without a name, there must be only one.
pub fn find_kernel<'m>(kernels: &[&'m Function], name: Option<&str>) -> Result<&'m Function, Objection> {
    if kernels.is_empty() {
        return Err(object(0, "it has no kernel".into(), "A kernel is an `.entry`, or `__global__` in CUDA C++."));
    }
    let mut candidates = kernels.to_vec();
    if let Some(name) = name {
        if let Some(exact) = kernels.iter().find(|kernel| kernel.name == name) {
            return Ok(exact);
        }
        candidates.retain(|kernel| is_mangled_from(&kernel.name, name));
    }
    if let [only] = candidates[..] {
        return Ok(only);
    }
    let names = listed_names(if candidates.is_empty() { kernels } else { &candidates });
    let cause = match name {
        Some(name) => format!("there is no single kernel `{name}`; it has {names}"),
        None => format!("it has several kernels: {names}"),
    };
    Err(object(0, cause, "Name one of those with --kernel."))
}

fn newest_isa((major, minor): (u32, u32)) -> (u32, u32) {
    (major.saturating_sub(4), if major == 12 && minor >= 6 { minor - 1 } else { minor })
}

/// Objections to a module's header. Without a `destination`, those that any current GPU would have.
pub fn check_header(module: &Module, destination: Option<Destination>) -> Vec<Objection> {
    let mut found = Vec::new();
    found.extend(check_address_size(module));
    let version = module.version.as_deref().and_then(parse_version);
    let (Some(version), Some(target)) = (version, target_of(module)) else {
        let cause = "it lacks a `.version`, or a `.target sm_..`";
        found.push(object(1, cause.into(), "Begin with `.version 8.0`, `.target sm_75` and `.address_size 64`."));
        return found;
    };
    let [version_line, target_line, _] = module.header_lines;
    found.extend(check_version(version_line, version, destination));
    found.extend(check_target(target_line, target, version, destination));
    found
}

fn check_address_size(module: &Module) -> Option<Objection> {
    let cause = match module.address_size {
        _ if module.has_wide_pointers() => return None,
        Some(bits) => {
            format!("`.address_size {bits}` cuts every pointer from a 64-bit host short, which ends in error 700")
        }
        None => {
            "there is no `.address_size`, so pointers have 32 bits, and those of a 64-bit host are cut short".into()
        }
    };
    let fix = "Write `.address_size 64` after `.target` (it needs `.version 2.3` or later), and keep pointers in \
               `.u64` parameters and registers.";
    let [_, target_line, size_line] = module.header_lines;
    Some(object(if size_line > 0 { size_line } else { target_line }, cause, fix))
}

fn dotted((major, minor): (u32, u32)) -> String {
    format!("{major}.{minor}")
}

fn check_version(line: u32, version: (u32, u32), destination: Option<Destination>) -> Option<Objection> {
    let written = dotted(version);
    match destination {
        Some(gpu) if version > newest_isa(gpu.cuda) => {
            let cuda = dotted(gpu.cuda);
            let isa = dotted(newest_isa(gpu.cuda));
            let cause = format!(
                "`.version {written}` is newer than this driver, which is for CUDA {cuda} and reads up to {isa}"
            );
            let fix = format!(
                "Write `.version {isa}` if the kernel uses nothing newer; otherwise update the driver, or assemble a \
                 cubin with ptxas."
            );
            Some(object(line, cause, fix))
        }
        None if version >= UNKNOWN_ISA => {
            let cause = format!("`.version {written}` is newer than any known driver");
            Some(object(line, cause, "Write the oldest version that has what the kernel uses, such as `.version 8.0`."))
        }
        _ => None,
    }
}

/// An `a` ties a target to its one GPU, and an `f` to its family.
fn runs_on(target: u32, suffix: Option<char>, arch: u32) -> bool {
    match suffix {
        None => target <= arch,
        Some('a') => target == arch,
        Some(_) => target <= arch && target / 10 == arch / 10,
    }
}

fn check_target(
    line: u32,
    (target, suffix): (u32, Option<char>),
    version: (u32, u32),
    destination: Option<Destination>,
) -> Option<Objection> {
    let name = format!("sm_{target}{}", suffix.map(String::from).unwrap_or_default());
    if target < 20 {
        let cause = format!("`.target {name}` is too old: CUDA 7.0 dropped it");
        return Some(object(line, cause, "Write `.target sm_75` and `.version 6.3`, or later ones."));
    }
    if let Some(Destination { arch, .. }) = destination
        && !runs_on(target, suffix, arch)
    {
        let misfit = if target > arch { "too new for" } else { "only for its own generation, and too old for" };
        let cause = format!("`.target {name}` is {misfit} this GPU, which is sm_{arch}");
        return Some(object(line, cause, format!("Write `.target sm_{arch}`, or compile for it.")));
    }
    if destination.is_none() && target >= UNKNOWN_TARGET {
        let cause = format!("`.target {name}` is too new for any known GPU");
        return Some(object(line, cause, "Write your GPU's own, such as `.target sm_90`."));
    }
    let needed = FIRST_ISA.iter().rfind(|(first, _)| *first <= target).map_or((1, 0), |(_, isa)| *isa);
    if version < needed {
        let cause = format!("`.target {name}` is too new for `.version {}`", dotted(version));
        return Some(object(line, cause, format!("Write `.version {}` or later.", dotted(needed))));
    }
    None
}

fn check_argument(index: usize, parameter: &Variable, argument: &Argument, pointer_bytes: u64) -> Option<Objection> {
    let Variable { name, type_name: ty, position, .. } = parameter;
    let bytes = parameter.size_bytes.unwrap_or(8);
    let declared = format!("`{name}` is a `.{ty}` of {bytes}");
    match argument {
        Argument::Buffer { .. } if bytes == pointer_bytes && !ty.starts_with('f') => None,
        Argument::Buffer { .. } => {
            let bits = 8 * pointer_bytes;
            let cause =
                format!("argument {index} is a buffer, whose address takes {pointer_bytes} bytes, but {declared}");
            let fix = format!(
                "If it is a pointer, declare it `.param .u{bits}` and load it with `ld.param.u{bits}`. Otherwise check \
                 the order of the arguments."
            );
            Some(object(position.line, cause, fix))
        }
        Argument::Scalar(given) if given.len() as u64 == bytes => None,
        Argument::Scalar(given) => {
            let cause = format!("argument {index} has {} bytes, but {declared}", given.len());
            let fix = "Give each parameter a value of its own size, in order. A pointer takes a `buf:`, and a \
                       structure takes one --arg for each member, or `bytes:`.";
            Some(object(position.line, cause, fix))
        }
    }
}

/// Objections to a launch's shape, and to its arguments where pointers take `pointer_bytes`.
pub fn check_launch(kernel: &Function, launch: &KernelLaunch, pointer_bytes: u64) -> Vec<Objection> {
    let mut found = check_shape(kernel, launch);
    let places = places(kernel, &launch.arguments).unwrap_or_default();
    for (index, (place, argument)) in places.iter().zip(&launch.arguments).enumerate() {
        if place.is_whole {
            found.extend(check_argument(index, &kernel.parameters[place.parameter], argument, pointer_bytes));
        }
    }
    found
}

fn check_shape(kernel: &Function, launch: &KernelLaunch) -> Vec<Objection> {
    let mut found = Vec::new();
    found.extend(check_block(kernel, launch));
    if !fits(launch.grid, LARGEST_GRID) {
        let fix = "Give --grid 1 to 2147483647 blocks in x, and 1 to 65535 in y and z.";
        found.push(object(0, "the grid is empty or too large".into(), fix));
    }
    let wanted = kernel.parameters.len();
    let given = launch.arguments.len();
    if places(kernel, &launch.arguments).is_none() {
        let has_structure = kernel.parameters.iter().any(|parameter| parameter.type_name == "b8");
        let members = if has_structure { " A structure takes one for each member." } else { "" };
        let list: Vec<String> = kernel.parameters.iter().map(described).collect();
        let cause = format!("`{}` has {wanted} parameter(s), but {given} argument(s) were given", kernel.name);
        let fix = format!("Give one --arg for each, in order: {}.{members}", list.join(", "));
        found.push(object(kernel.position.line, cause, fix));
    }
    found
}

fn check_block(kernel: &Function, launch: &KernelLaunch) -> Option<Objection> {
    let line = kernel.position.line;
    if let Some(required @ [x, y, z]) = kernel.required_block
        && required != launch.block.map(u64::from)
    {
        let cause = format!("`.reqntid` asks for a block of exactly {x},{y},{z}");
        return Some(object(line, cause, format!("Give --block {x},{y},{z}.")));
    }
    let threads = launch.threads_per_block();
    let most_threads = kernel.max_threads.unwrap_or(MOST_THREADS).min(MOST_THREADS);
    if threads <= most_threads && fits(launch.block, LARGEST_BLOCK) {
        return None;
    }
    let [x, y, z] = launch.block;
    let cause = format!(
        "a block of {x},{y},{z} has {threads} threads, and this kernel takes 1 to {most_threads}, at most 64 deep"
    );
    Some(object(line, cause, "Lower --block, and raise --grid to match."))
}

fn fits(sizes: [u32; 3], largest: [u32; 3]) -> bool {
    sizes.into_iter().zip(largest).all(|(size, largest)| (1..=largest).contains(&size))
}

fn described(parameter: &Variable) -> String {
    format!("{} (.{}, {} bytes)", parameter.name, parameter.type_name, parameter.size_bytes.unwrap_or(8))
}

/// Objections to a kernel's shared memory, where a block may have `most_bytes`.
pub fn check_shared(module: &Module, kernel: &Function, launch: &KernelLaunch, most_bytes: u64) -> Option<Objection> {
    let static_bytes = Program::new(module, kernel).ok()?.layout.shared_bytes;
    if static_bytes <= MOST_STATIC_SHARED_BYTES && static_bytes + u64::from(launch.shared_bytes) <= most_bytes {
        return None;
    }
    let cause =
        format!("a block needs {static_bytes} bytes of static shared memory and {} of dynamic", launch.shared_bytes);
    let fix = format!("Keep the static part within {MOST_STATIC_SHARED_BYTES} bytes, and the sum within {most_bytes}.");
    Some(object(kernel.position.line, cause, fix))
}

pub(crate) fn require_shape(kernel: &Function, launch: &KernelLaunch) -> Result<(), RunError> {
    match check_shape(kernel, launch).into_iter().next() {
        Some(objection) => Err(RunError { line: kernel.position.line, problem: Problem::Invalid(objection.cause) }),
        None => Ok(()),
    }
}
