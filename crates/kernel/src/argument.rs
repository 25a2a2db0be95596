//! A launch as it is written on the command line.

use crate::{Element, KernelError, Objection};
use half::{bf16, f16};
use picojoule_ptx::{Argument, Contents, Function, KernelLaunch, Override};
use picojoule_tabular::{decode, read_bytes};
use rand::{RngExt, SeedableRng};
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// For all of a launch's buffers together, where their bytes are needed.
pub const MOST_BUFFER_BYTES: u64 = 1 << 30;
/// No GPU addresses more.
const LARGEST_BUFFER_BYTES: u64 = 1 << 48;

#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    Unstated,
    Random,
    Value(Vec<u8>),
    File(PathBuf),
}

/// `i32:-5`, `bytes:0a0b` or `buf:TYPE:COUNT[=random|VALUE|@FILE]`.
#[derive(Clone, Debug, PartialEq)]
pub enum ArgumentSpec {
    /// With its type, unless it was given as bytes.
    Scalar(Vec<u8>, Option<Element>),
    Buffer {
        element: Element,
        count: u64,
        fill: Fill,
    },
}

impl FromStr for ArgumentSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage =
            || "write an argument as i32:-5, f32:2.5, bytes:HEX or buf:TYPE:COUNT[=random|VALUE|@FILE]".to_owned();
        match text.split_once(':').ok_or_else(usage)? {
            ("bytes", digits) => {
                let byte = |at: usize| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
                (0..digits.len())
                    .step_by(2)
                    .map(byte)
                    .collect::<Option<_>>()
                    .map(|bytes| Self::Scalar(bytes, None))
                    .ok_or_else(usage)
            }
            ("buf", rest) => {
                let (shape, fill) = rest.split_once('=').map_or((rest, None), |(shape, fill)| (shape, Some(fill)));
                let (name, count) = shape.split_once(':').ok_or_else(usage)?;
                let element = Element::named(name)?;
                let count = count
                    .parse()
                    .ok()
                    .filter(|count| (1..=LARGEST_BUFFER_BYTES / element.bytes() as u64).contains(count));
                let fill = match fill.map(|fill| (fill, fill.strip_prefix('@'))) {
                    None => Fill::Unstated,
                    Some(("random", _)) => Fill::Random,
                    Some((_, Some(path))) => Fill::File(path.into()),
                    Some((value, None)) => Fill::Value(element.encode(value)?),
                };
                Ok(Self::Buffer {
                    element,
                    count: count.ok_or("a buffer's COUNT is a whole number from 1, of at most 256 TiB")?,
                    fill,
                })
            }
            (name, value) => {
                let element = Element::named(name)?;
                Ok(Self::Scalar(element.encode(value)?, Some(element)))
            }
        }
    }
}

/// A grid or a block.
pub fn parse_sizes(text: &str) -> Result<[u32; 3], String> {
    let sizes: Option<Vec<u32>> =
        text.split([',', 'x']).map(|size| size.trim().parse().ok().filter(|&size| size > 0)).collect();
    let sizes =
        sizes.filter(|sizes| sizes.len() <= 3).ok_or("write one to three sizes from 1, such as 256 or 16,16")?;
    Ok(std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1)))
}

/// `LINE=25%`, `LINE=taken` or `LINE=TRIPS`.
pub fn parse_override(text: &str) -> Result<(u32, Override), String> {
    let read = || {
        let (line, value) = text.split_once('=')?;
        let assumed = match (value, value.strip_suffix('%')) {
            ("taken", _) => Override::Share(1.0),
            ("not-taken", _) => Override::Share(0.0),
            (_, Some(percent)) => Override::Share(
                percent
                    .parse()
                    .ok()
                    .filter(|percent| (0.0..=100.0).contains(percent))
                    .map(|percent: f64| percent / 100.0)?,
            ),
            (trips, None) => Override::Trips(trips.parse().ok().filter(|&trips| trips > 0)?),
        };
        Some((line.parse().ok()?, assumed))
    };
    read().ok_or_else(|| {
        "write LINE=25%, LINE=taken or LINE=not-taken for a branch, or LINE=100 for a loop's trips".into()
    })
}

/// Numbers in text, if the file is that and is not named as binary; otherwise its own bytes.
fn read_values(path: &Path, element: Element, count: u64) -> Result<Vec<u8>, String> {
    let bytes = read_bytes(path, MOST_BUFFER_BYTES).map_err(|error| error.to_string())?;
    let wanted = count * element.bytes() as u64;
    let is_named_binary =
        path.extension().is_some_and(|end| ["bin", "raw"].iter().any(|name| end.eq_ignore_ascii_case(name)));
    let text =
        (!is_named_binary).then(|| decode(&bytes)).filter(|text| !text.contains(['\0', char::REPLACEMENT_CHARACTER]));
    let words = text
        .as_deref()
        .map(|text| text.split(|c: char| c.is_whitespace() || ",;[]\"".contains(c)).filter(|word| !word.is_empty()));
    let is_mostly_numbers =
        words.clone().is_some_and(|all| 2 * all.clone().filter(|it| it.parse::<f64>().is_ok()).count() > all.count());
    let numbers = words.map(|words| words.map(|word| element.encode(word)).collect::<Result<Vec<_>, _>>());
    match numbers {
        Some(Ok(numbers)) if numbers.len() as u64 == count => Ok(numbers.concat()),
        Some(Ok(numbers)) if !numbers.is_empty() => {
            Err(format!("it holds {} numbers, not {count}; a comma is read as a separator", numbers.len()))
        }
        Some(Err(problem)) if is_mostly_numbers => Err(problem),
        _ if bytes.len() as u64 == wanted => Ok(bytes),
        Some(Err(problem)) => Err(problem),
        _ => Err(format!("it has {} bytes, and {count} raw values of {element} take {wanted}", bytes.len())),
    }
}

/// Any bits for an integer, and 0 to 1 for a real.
fn random_values(element: Element, count: u64, seed: u64, stream: usize) -> Vec<u8> {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(stream as u64);
    let mut draw = || match element {
        Element::F16 => f16::from_f32(random.random()).to_bits().into(),
        Element::Bf16 => bf16::from_f32(random.random()).to_bits().into(),
        Element::F32 => random.random::<f32>().to_bits().into(),
        Element::F64 => random.random::<f64>().to_bits(),
        _ => random.random::<u64>(),
    };
    (0..count).flat_map(|_| draw().to_le_bytes().into_iter().take(element.bytes())).collect()
}

#[derive(Clone, Debug)]
pub struct LaunchSpec {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub arguments: Vec<ArgumentSpec>,
}

impl LaunchSpec {
    /// An integer's bits make no sense as a real number, nor the other way round.
    pub fn mistyped(&self, kernel: &Function) -> Vec<Objection> {
        let object = |(index, (parameter, spec)): (usize, (&picojoule_ptx::Variable, &ArgumentSpec))| {
            let ArgumentSpec::Scalar(bytes, Some(element)) = spec else { return None };
            let (name, declared) = (&parameter.name, &parameter.type_name);
            let others: &[char] =
                if matches!(element, Element::Signed(_) | Element::Unsigned(_)) { &['f'] } else { &['s', 'u'] };
            let fits =
                parameter.size_bytes == Some(bytes.len() as u64) && kernel.parameters.len() == self.arguments.len();
            (fits && declared.starts_with(others) && bytes.iter().any(|&byte| byte != 0)).then(|| Objection {
                line: parameter.position.line,
                cause: format!("argument {index} is given as {element}, but `{name}` is a `.{declared}`"),
                fix: "Give it the parameter's type, or check the order of the arguments. `bytes:` passes any bits."
                    .into(),
            })
        };
        kernel.parameters.iter().zip(&self.arguments).enumerate().filter_map(object).collect()
    }

    /// With a `seed`, buffers are to be run on. Without one, `random` means unknown, and a buffer may have any size.
    pub fn resolve(&self, seed: Option<u64>) -> Result<KernelLaunch, KernelError> {
        let (mut arguments, mut total_bytes) = (Vec::new(), 0_u64);
        for (index, spec) in self.arguments.iter().enumerate() {
            let fault = |problem| KernelError::BadArgument { index, problem };
            arguments.push(match spec {
                ArgumentSpec::Scalar(bytes, _) => Argument::Scalar(bytes.clone()),
                ArgumentSpec::Buffer { element, count, fill } => {
                    let bytes = count * element.bytes() as u64;
                    total_bytes = total_bytes.saturating_add(bytes);
                    let contents = match (fill, seed) {
                        (_, Some(_)) if total_bytes > MOST_BUFFER_BYTES => {
                            return Err(fault("the buffers pass the limit of 1 GiB in all".into()));
                        }
                        (Fill::Unstated, _) | (Fill::Random, None) => Contents::Unknown,
                        (Fill::Random, Some(seed)) => Contents::Bytes(random_values(*element, *count, seed, index)),
                        (Fill::Value(value), _) => Contents::Repeated(value.clone()),
                        (Fill::File(path), _) => Contents::Bytes(
                            read_values(path, *element, *count)
                                .map_err(|problem| fault(format!("{}: {problem}", path.display())))?,
                        ),
                    };
                    Argument::Buffer { bytes, contents }
                }
            });
        }
        Ok(KernelLaunch { grid: self.grid, block: self.block, shared_bytes: self.shared_bytes, arguments })
    }
}
