//! Which spellings of PTX become one machine instruction, and so have one cost.
//!
//! The simulator has no assembler, so this is its own account of ptxas. A test holds it against the real one.

/// Opcodes that become the machine code of quite another.
const LOWERED: [(&str, &str); 14] = [
    ("cvt.u32.u16", "lop3.b32"),
    ("copysign.f32", "lop3.b32"),
    ("cvt.f32.bf16", "shl.b32"),
    ("cvt.s32.s8", "prmt.b32"),
    ("cvt.s32.s16", "prmt.b32"),
    ("cvt.s64.s32", "shr.s32"),
    ("mul24.lo.u32", "mul.lo.s16"),
    ("mad.rn.f32", "fma.rn.f32"),
    ("mad.rn.f64", "fma.rn.f64"),
    ("mad.rz.f64", "fma.rz.f64"),
    ("mad.rm.f64", "fma.rm.f64"),
    ("mad.rp.f64", "fma.rp.f64"),
    ("membar.gl", "fence.gpu"),
    ("cvt.sat.f32.f32", "add.sat.f32"),
];

/// Words that are defaults, or that only set a field of the same instruction.
const SILENT: &str = "rn ftz cc uni aligned relaxed gpu sc acq_rel row col a b";
const COMPARISONS: &str = "and eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu";

/// The opcode whose class gives this one's speed and nominal cost.
pub fn lowered(opcode: &str) -> &str {
    LOWERED.iter().find(|(spelling, _)| *spelling == opcode).map_or(opcode, |(_, other)| other)
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|each| each == word)
}

fn machine_stem(stem: &str) -> &str {
    match stem {
        "sub" => "add",
        "subc" => "addc",
        "max" => "min",
        "and" | "or" | "xor" | "not" => "lop3",
        "barrier" => "bar",
        "membar" => "fence",
        _ => stem,
    }
}

/// `None` for a word that leaves the machine instruction as it is.
fn machine_word<'a>(stem: &str, word: &'a str) -> Option<&'a str> {
    let is_silent = match stem {
        "setp" => is_among(word, COMPARISONS),
        "bar" | "atom" | "red" => word == "cta",
        "cp" => word.starts_with("shared::"),
        _ => false,
    };
    if is_silent || is_among(word, SILENT) {
        return None;
    }
    let only_moves = matches!(stem, "mov" | "selp" | "shfl" | "tex");
    Some(match word {
        "s16" | "u16" | "b16" if matches!(stem, "add" | "lop3" | "shl" | "selp") => "32",
        "s16x2" | "u16x2" | "s16" | "u16" | "b16" => "16",
        "s32" | "u32" | "b32" => "32",
        "s64" | "u64" | "b64" => "64",
        "f32" if only_moves => "32",
        "f64" if only_moves => "64",
        _ => word,
    })
}

/// A name that all spellings of one machine instruction share. Loads and stores go by their level instead.
pub fn machine_form(opcode: &str) -> String {
    let mut words = lowered(opcode).split('.');
    let stem = machine_stem(words.next().unwrap_or_default());
    let mut form = vec![stem];
    if !matches!(stem, "ld" | "st") {
        form.extend(words.filter_map(|word| machine_word(stem, word)));
    }
    form.join(".")
}
