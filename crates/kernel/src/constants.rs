//! `__constant__` and `__device__` variables, which a program's host code would fill.

use crate::{ArgumentSpec, KernelWarning, LaunchSpec};
use picojoule_ptx::{Argument, Contents, Function, Module, Variable, type_bytes};
use std::str::FromStr;

/// A megabyte of initialiser is several of text.
const LARGEST_BYTES: u64 = 1 << 20;
const SEED: u64 = 1;

/// A variable's name and its value. It parses from `scale=f32:2.5` or `filter=buf:f32:9=@FILE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    /// As the source or the PTX has it.
    pub name: String,
    /// Its first bytes. The others are zero.
    pub value: ArgumentSpec,
}

impl FromStr for Constant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("write NAME=f32:2.5, or NAME=buf:f32:COUNT=@FILE")?;
        Ok(Self { name: name.into(), value: value.parse()? })
    }
}

fn literal(variable: &Variable, bytes: &[u8]) -> String {
    let bits = bytes.iter().rev().fold(0_u64, |bits, &byte| bits << 8 | u64::from(byte));
    match variable.type_name.as_str() {
        "f32" => format!("0f{bits:08X}"),
        "f64" => format!("0d{bits:016X}"),
        _ => bits.to_string(),
    }
}

impl Constant {
    /// The variable of this name, which C++ may have mangled.
    pub(crate) fn find<'m>(&self, module: &'m Module) -> Option<&'m Variable> {
        let mangled = format!("{}{}", self.name.len(), self.name);
        let is_mangled = |name: &str| name.starts_with("_Z") && name.trim_end_matches('E').ends_with(&mangled);
        let mut variables = module.variables.iter().filter(|each| ["const", "global"].contains(&each.space.as_str()));
        variables.clone().find(|each| each.name == self.name).or_else(|| variables.find(|each| is_mangled(&each.name)))
    }

    fn bytes(&self, size_bytes: u64) -> Result<Vec<u8>, String> {
        let spec = LaunchSpec { grid: [1; 3], block: [1; 3], shared_bytes: 0, arguments: vec![self.value.clone()] };
        let mut bytes = match spec.resolve(Some(SEED)).map_err(|error| error.to_string())?.arguments.pop() {
            Some(Argument::Scalar(bytes) | Argument::Buffer { contents: Contents::Bytes(bytes), .. }) => bytes,
            Some(Argument::Buffer { bytes, contents: Contents::Repeated(one) }) => {
                one.repeat(bytes as usize / one.len())
            }
            _ => Vec::new(),
        };
        if size_bytes > LARGEST_BYTES {
            return Err("it has over 1 MiB, which is more than can be set".into());
        }
        if bytes.len() as u64 > size_bytes {
            return Err(format!("it has {size_bytes} bytes, and {} were given", bytes.len()));
        }
        bytes.resize(size_bytes as usize, 0);
        Ok(bytes)
    }

    /// The text with this value as the initialiser of `variable`. Every line keeps its number.
    pub(crate) fn written_into(&self, ptx: &str, variable: &Variable) -> Result<String, String> {
        let bytes = self.bytes(variable.size_bytes.unwrap_or(0))?;
        let line_start: usize = ptx.split_inclusive('\n').take(variable.position.line as usize - 1).map(str::len).sum();
        let start = line_start + ptx[line_start..].find(&variable.name).ok_or("its declaration is not found")?;
        let end = start + ptx[start..].find(';').ok_or("its declaration has no end")?;
        let old = &ptx[start..end];
        let declared = old.split('=').next().unwrap_or_default();
        if declared.contains(',') || declared.matches('[').count() > 1 {
            return Err("it must be declared alone, and with one size at most".into());
        }
        let element_bytes = type_bytes(&variable.type_name).unwrap_or(1).clamp(1, 8) as usize;
        let literals: Vec<String> = bytes.chunks(element_bytes).map(|bytes| literal(variable, bytes)).collect();
        let is_list = declared.contains('[') || literals.len() > 1;
        let value = if is_list { format!("{{{}}}", literals.join(", ")) } else { literals.concat() };
        let lost_lines = "\n".repeat(old[declared.len()..].matches('\n').count());
        Ok(format!("{}{declared} = {value}{lost_lines}{}", &ptx[..start], &ptx[end..]))
    }
}

/// For each variable in constant memory that has no value, and that `kernel` or a function reads.
pub fn unset(module: &Module, kernel: &Function) -> Vec<KernelWarning> {
    let functions = module.functions.iter().filter(|each| !each.is_kernel).chain([kernel]);
    let read: Vec<&str> = functions.flat_map(|each| &each.instructions).flat_map(|each| each.read()).collect();
    let is_unset = |each: &&Variable| each.space == "const" && each.initial.is_none();
    let unset = module.variables.iter().filter(is_unset).filter(|each| read.contains(&each.name.as_str()));
    unset.map(|each| KernelWarning::ConstantUnset { name: each.name.clone() }).collect()
}
