//! The kernels of a cubin and the sizes of their parameters, which is enough to check a launch against.

use crate::{Function, Module, Variable};
use object::elf::{EM_CUDA, FileHeader64};
use object::read::elf::{ElfFile64, FileHeader, Sym};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

const IS_ENTRY: u8 = 0x10;
const HAS_PAYLOAD: u8 = 4;
const PARAMETER: u8 = 0x17;
/// For kernels with over 4 KiB of parameters.
const LARGE_PARAMETER: u8 = 0x45;

/// Whether the bytes start as a 64-bit ELF file for a GPU does.
pub fn is_cubin(bytes: &[u8]) -> bool {
    FileHeader64::<LittleEndian>::parse(bytes).is_ok_and(|header| header.e_machine(LittleEndian) == EM_CUDA)
}

/// A kernel's `.nv.info` section is a list of attributes: a format, a number, two bytes, and perhaps a payload.
fn parameters(mut info: &[u8]) -> Option<Vec<Variable>> {
    let mut sizes = Vec::new();
    while let [format, attribute, low, high, rest @ ..] = info {
        let payload_bytes = if *format == HAS_PAYLOAD { u16::from_le_bytes([*low, *high]).into() } else { 0 };
        let (payload, later) = rest.split_at_checked(payload_bytes)?;
        if let PARAMETER | LARGE_PARAMETER = *attribute
            && let &[_, _, _, _, first, second, _, _, a, b, c, d] = payload
        {
            let ordinal = u16::from_le_bytes([first, second]);
            let flags = u32::from_le_bytes([a, b, c, d]);
            let bytes = if *attribute == PARAMETER { flags >> 18 } else { flags & 0xFFFF };
            sizes.push((ordinal, bytes));
        }
        info = later;
    }
    sizes.sort_unstable();
    Some(sizes.into_iter().map(|(ordinal, bytes)| parameter(ordinal, bytes)).collect())
}

fn parameter(ordinal: u16, bytes: u32) -> Variable {
    let name = format!("parameter {ordinal}");
    Variable { name, type_name: "b8[]".into(), size_bytes: Some(bytes.into()), ..Variable::default() }
}

/// A module of kernels without bodies. `None` if the file is cut short or damaged.
pub fn cubin_signatures(bytes: &[u8]) -> Option<Module> {
    let file = ElfFile64::<LittleEndian>::parse(bytes).ok()?;
    let mut module = Module::default();
    for symbol in file.symbols() {
        if symbol.kind() != object::SymbolKind::Text || symbol.elf_symbol().st_other() & IS_ENTRY == 0 {
            continue;
        }
        let name = symbol.name().ok()?;
        let info = file.section_by_name(&format!(".nv.info.{name}"))?;
        let parameters = parameters(info.data().ok()?)?;
        module.functions.push(Function { name: name.into(), is_kernel: true, parameters, ..Function::default() });
    }
    Some(module)
}
