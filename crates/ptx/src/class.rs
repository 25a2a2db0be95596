//! The broad class of an opcode.

use crate::semantics::{Format, Type};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

const BY_STEM: [(&str, &str); 12] = [
    (
        "control",
        "bra brx call ret exit trap brkpt nanosleep pmevent griddepcontrol setmaxnreg clusterlaunchcontrol alloca stacksave stackrestore",
    ),
    ("synchronisation", "bar barrier membar fence mbarrier"),
    ("warp", "shfl vote match redux activemask elect"),
    ("tensor", "mma wmma wgmma tcgen05 ldmatrix stmatrix movmatrix"),
    ("atomic", "atom red multimem"),
    ("asynchronous copy", "cp tensormap prefetch prefetchu applypriority discard createpolicy"),
    ("texture", "tex tld4 txq istypep suld sust sured suq"),
    ("move", "mov cvta isspacep mapa getctarank"),
    ("conversion", "cvt"),
    ("compare and select", "set setp selp slct testp"),
    ("logic and bits", "and or xor not cnot lop3 shl shr shf popc clz bfind brev bfe bfi bmsk szext prmt fns"),
    ("special function", "rcp sqrt rsqrt sin cos lg2 ex2 tanh"),
];
const ARITHMETIC: &str =
    "add addc sub subc mul mul24 mad madc mad24 fma div rem abs neg min max sad dp4a dp2a copysign";
const VIDEO: [&str; 10] = ["vadd", "vsub", "vabsdiff", "vmin", "vmax", "vshl", "vshr", "vmad", "vset", "vavrg"];

static CLASSES: LazyLock<FxHashMap<&str, &str>> = LazyLock::new(classes_by_stem);

/// The class of an opcode that is in no other.
pub const UNKNOWN_CLASS: &str = "unknown";

fn classes_by_stem() -> FxHashMap<&'static str, &'static str> {
    let mut classes = FxHashMap::default();
    for (class, stems) in BY_STEM {
        classes.extend(stems.split(' ').map(|stem| (stem, class)));
    }
    classes
}

fn memory_class(modifier: &str) -> Option<&'static str> {
    match modifier.split("::").next()? {
        "global" => Some("global memory"),
        "shared" => Some("shared memory"),
        "local" => Some("local memory"),
        "const" | "param" => Some("constants and parameters"),
        _ => None,
    }
}

/// The heading that a report lists an opcode under, such as `fp32` or `shared memory`.
pub fn class_of(opcode: &str) -> &'static str {
    let mut words = opcode.split('.');
    let stem = words.next().unwrap_or_default();
    if let Some(class) = CLASSES.get(stem) {
        return class;
    }
    if matches!(stem, "ld" | "ldu" | "st") {
        return words.find_map(memory_class).unwrap_or("generic memory");
    }
    if ARITHMETIC.split(' ').any(|known| known == stem) || VIDEO.contains(&stem.trim_end_matches(['2', '4'])) {
        return match words.filter_map(Type::named).find_map(|ty| ty.format) {
            Some(Format::F64) => "fp64",
            Some(Format::F32) => "fp32",
            Some(_) => "fp16",
            None => "integer",
        };
    }
    UNKNOWN_CLASS
}
