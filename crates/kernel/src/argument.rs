//! A launch as it is written on the command line.

use crate::{Element, KernelError, Objection};
use half::{bf16, f16};
use picojoule_ptx::{Argument, Contents, Function, KernelLaunch, Override, Variable};
use picojoule_tabular::{decode, read_bytes};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// For all of a launch's buffers together, where their bytes are needed.
pub const MOST_BUFFER_BYTES: u64 = 1 << 30;
/// No GPU addresses more.
const LARGEST_BUFFER_BYTES: u64 = 1 << 48;
const USAGE: &str = "write an argument as i32:-5, f32:2.5, bytes:HEX or buf:TYPE:COUNT[=random|VALUE|@FILE]";

/// What a buffer holds before a launch.
#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    /// Zeros when it is run, and unknown when it is only counted.
    Unstated,
    /// Drawn from the seed when it is run, and unknown when it is only counted.
    Random,
    /// These bytes in every element.
    Value(Vec<u8>),
    /// The numbers in a text file, or the bytes of any other.
    File(PathBuf),
}

/// One argument of a launch. It parses from `i32:-5`, `bytes:0a0b` or `buf:TYPE:COUNT[=random|VALUE|@FILE]`.
#[derive(Clone, Debug, PartialEq)]
pub enum ArgumentSpec {
    /// Its little-endian bytes, with its type unless it was given as bytes.
    Scalar(Vec<u8>, Option<Element>),
    /// A pointer to memory that picojoule allocates.
    Buffer {
        /// The type of its values.
        element: Element,
        /// How many it has, from 1.
        count: u64,
        /// What they are before the launch.
        fill: Fill,
    },
}

impl FromStr for ArgumentSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':').ok_or(USAGE)? {
            ("bytes", digits) => Ok(Self::Scalar(parse_hexadecimal(digits).ok_or(USAGE)?, None)),
            ("buf", rest) => parse_buffer(rest),
            (name, value) => {
                let element = Element::named(name)?;
                Ok(Self::Scalar(element.encode(value)?, Some(element)))
            }
        }
    }
}

fn parse_hexadecimal(digits: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for at in (0..digits.len()).step_by(2) {
        bytes.push(u8::from_str_radix(digits.get(at..at + 2)?, 16).ok()?);
    }
    Some(bytes)
}

fn parse_fill(text: &str, element: Element) -> Result<Fill, String> {
    if text == "random" {
        return Ok(Fill::Random);
    }
    match text.strip_prefix('@') {
        Some(path) => Ok(Fill::File(path.into())),
        None => Ok(Fill::Value(element.encode(text)?)),
    }
}

/// What follows `buf:`.
fn parse_buffer(text: &str) -> Result<ArgumentSpec, String> {
    let (shape, fill) = match text.split_once('=') {
        Some((shape, fill)) => (shape, Some(fill)),
        None => (text, None),
    };
    let (name, count) = shape.split_once(':').ok_or(USAGE)?;
    let element = Element::named(name)?;
    let fill = match fill {
        Some(fill) => parse_fill(fill, element)?,
        None => Fill::Unstated,
    };
    let most = LARGEST_BUFFER_BYTES / element.bytes() as u64;
    match count.parse() {
        Ok(count) if (1..=most).contains(&count) => Ok(ArgumentSpec::Buffer { element, count, fill }),
        _ => Err("a buffer's COUNT is a whole number from 1, of at most 256 TiB".into()),
    }
}

/// Reads a grid or a block. Sizes that are left out are 1.
///
/// ```
/// assert_eq!(picojoule_kernel::parse_sizes("16x8"), Ok([16, 8, 1]));
/// ```
pub fn parse_sizes(text: &str) -> Result<[u32; 3], String> {
    let mut sizes = [1; 3];
    for (axis, size) in text.split([',', 'x']).enumerate() {
        match size.trim().parse() {
            Ok(size) if size > 0 && axis < sizes.len() => sizes[axis] = size,
            _ => return Err("write one to three sizes from 1, such as 256 or 16,16".into()),
        }
    }
    Ok(sizes)
}

fn parse_assumed(text: &str) -> Option<Override> {
    if let Some(percent) = text.strip_suffix('%') {
        let percent: f64 = percent.parse().ok().filter(|percent| (0.0..=100.0).contains(percent))?;
        return Some(Override::Share(percent / 100.0));
    }
    match text {
        "taken" => Some(Override::Share(1.0)),
        "not-taken" => Some(Override::Share(0.0)),
        trips => trips.parse().ok().filter(|&trips| trips > 0).map(Override::Trips),
    }
}

/// Reads `LINE=25%`, `LINE=taken`, `LINE=not-taken` or `LINE=TRIPS`, as the line and what to assume of it.
pub fn parse_override(text: &str) -> Result<(u32, Override), String> {
    if let Some((line, value)) = text.split_once('=')
        && let Ok(line) = line.parse()
        && let Some(assumed) = parse_assumed(value)
    {
        return Ok((line, assumed));
    }
    Err("write LINE=25%, LINE=taken or LINE=not-taken for a branch, or LINE=100 for a loop's trips".into())
}

/// `None` if the file is binary, by its name or by its bytes.
fn text_of(path: &Path, bytes: &[u8]) -> Option<String> {
    let extension = path.extension().unwrap_or_default();
    if extension.eq_ignore_ascii_case("bin") || extension.eq_ignore_ascii_case("raw") {
        return None;
    }
    let text = decode(bytes);
    if text.contains(['\0', char::REPLACEMENT_CHARACTER]) { None } else { Some(text) }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || ",;[]\"".contains(letter)).filter(|word| !word.is_empty())
}

fn is_mostly_numbers(text: &str) -> bool {
    let numbers = words(text).filter(|word| word.parse::<f64>().is_ok()).count();
    2 * numbers > words(text).count()
}

/// Numbers in text, if the file is that and is not named as binary; otherwise its own bytes.
fn read_values(path: &Path, element: Element, count: u64) -> Result<Vec<u8>, String> {
    let bytes = read_bytes(path, MOST_BUFFER_BYTES).map_err(|error| error.to_string())?;
    let wanted = count * element.bytes() as u64;
    let fits_as_raw = bytes.len() as u64 == wanted;
    if let Some(text) = text_of(path, &bytes) {
        match words(&text).map(|word| element.encode(word)).collect::<Result<Vec<_>, _>>() {
            Ok(numbers) if numbers.len() as u64 == count => return Ok(numbers.concat()),
            Ok(numbers) if !numbers.is_empty() => {
                return Err(format!("it holds {} numbers, not {count}; a comma is read as a separator", numbers.len()));
            }
            Err(problem) if !fits_as_raw || is_mostly_numbers(&text) => return Err(problem),
            _ => {}
        }
    }
    if !fits_as_raw {
        return Err(format!("it has {} bytes, and {count} raw values of {element} take {wanted}", bytes.len()));
    }
    Ok(bytes)
}

/// Any bits for an integer, and 0 to 1 for a real.
fn random_values(element: Element, count: u64, seed: u64, stream: usize) -> Vec<u8> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(stream as u64);
    let mut bytes = Vec::with_capacity(count as usize * element.bytes());
    for _ in 0..count {
        let bits: u64 = match element {
            Element::F16 => f16::from_f32(random.random()).to_bits().into(),
            Element::Bf16 => bf16::from_f32(random.random()).to_bits().into(),
            Element::F32 => random.random::<f32>().to_bits().into(),
            Element::F64 => random.random::<f64>().to_bits(),
            _ => random.random(),
        };
        bytes.extend_from_slice(&bits.to_le_bytes()[..element.bytes()]);
    }
    bytes
}

/// Whether a scalar of the right size is an integer for a real parameter, or the other way round. Zero is both.
fn is_mistyped(parameter: &Variable, bytes: &[u8], element: Element) -> bool {
    let is_integer = matches!(element, Element::Signed(_) | Element::Unsigned(_));
    let other_kinds: &[char] = if is_integer { &['f'] } else { &['s', 'u'] };
    let is_zero = bytes.iter().all(|&byte| byte == 0);
    parameter.size_bytes == Some(bytes.len() as u64) && parameter.type_name.starts_with(other_kinds) && !is_zero
}

/// A launch as a user describes it, before any file is read or buffer filled.
#[derive(Clone, Debug)]
pub struct LaunchSpec {
    /// Blocks in x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block in x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
    /// One for each of the kernel's parameters, in their order, or for a structure one for each member.
    pub arguments: Vec<ArgumentSpec>,
}

impl LaunchSpec {
    /// Objects to each integer that is given for a real parameter, and the other way round.
    pub fn mistyped(&self, kernel: &Function) -> Vec<Objection> {
        let mut objections = Vec::new();
        if kernel.parameters.len() != self.arguments.len() {
            return objections;
        }
        for (index, (parameter, spec)) in kernel.parameters.iter().zip(&self.arguments).enumerate() {
            if let ArgumentSpec::Scalar(bytes, Some(element)) = spec
                && is_mistyped(parameter, bytes, *element)
            {
                let Variable { name, type_name, .. } = parameter;
                objections.push(Objection {
                    line: parameter.position.line,
                    cause: format!("argument {index} is given as {element}, but `{name}` is a `.{type_name}`"),
                    fix: "Give it the parameter's type, or check the order of the arguments. `bytes:` passes any bits."
                        .into(),
                });
            }
        }
        objections
    }

    /// With a `seed`, buffers are to be run on. Without one, `random` means unknown, and a buffer may have any size.
    pub fn resolve(&self, seed: Option<u64>) -> Result<KernelLaunch, KernelError> {
        let mut arguments = Vec::new();
        let mut total_bytes = 0_u64;
        for (index, spec) in self.arguments.iter().enumerate() {
            let fault = |problem| KernelError::BadArgument { index, problem };
            match spec {
                ArgumentSpec::Scalar(bytes, _) => arguments.push(Argument::Scalar(bytes.clone())),
                ArgumentSpec::Buffer { element, count, fill } => {
                    let bytes = count * element.bytes() as u64;
                    total_bytes = total_bytes.saturating_add(bytes);
                    if seed.is_some() && total_bytes > MOST_BUFFER_BYTES {
                        return Err(fault("the buffers pass the limit of 1 GiB in all".into()));
                    }
                    let contents = fill.contents(*element, *count, seed, index).map_err(fault)?;
                    arguments.push(Argument::Buffer { bytes, contents });
                }
            }
        }
        Ok(KernelLaunch { grid: self.grid, block: self.block, shared_bytes: self.shared_bytes, arguments })
    }
}

impl Fill {
    /// Each argument's `index` selects a random stream of its own.
    fn contents(&self, element: Element, count: u64, seed: Option<u64>, index: usize) -> Result<Contents, String> {
        match (self, seed) {
            (Self::Unstated, _) | (Self::Random, None) => Ok(Contents::Unknown),
            (Self::Random, Some(seed)) => Ok(Contents::Bytes(random_values(element, count, seed, index))),
            (Self::Value(value), _) => Ok(Contents::Repeated(value.clone())),
            (Self::File(path), _) => match read_values(path, element, count) {
                Ok(bytes) => Ok(Contents::Bytes(bytes)),
                Err(problem) => Err(format!("{}: {problem}", path.display())),
            },
        }
    }
}
