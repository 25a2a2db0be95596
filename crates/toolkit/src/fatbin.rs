//! The PTX inside a program, as a fatbin of its own. cuobjdump refuses a whole program for one cubin that it no longer knows.

/// The magic number, version 1, and a header of 16 bytes. The size of all entries follows.
const HEADER: [u8; 8] = [0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0];
const PTX_KIND: u64 = 1;
/// Where an entry says which architecture it is for.
const ARCH_AT: usize = 28;
/// Every current cuobjdump knows this one. The PTX itself keeps its true target.
const KNOWN_ARCH: u32 = 75;

fn number(bytes: &[u8], at: usize, length: usize) -> Option<u64> {
    Some(bytes.get(at..at + length)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// The first entry, and what follows it.
fn split_entry(entries: &[u8]) -> Option<(&[u8], &[u8])> {
    let bytes = number(entries, 4, 4)?.checked_add(number(entries, 8, 8)?)?;
    entries.split_at_checked(usize::try_from(bytes).ok()?).filter(|(entry, _)| entry.len() >= ARCH_AT + 4)
}

fn entries_at(program: &[u8], start: usize) -> Option<&[u8]> {
    let rest = program[start..].strip_prefix(&HEADER)?;
    rest.get(8..)?.get(..usize::try_from(number(rest, 0, 8)?).ok()?)
}

pub fn only_ptx(program: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for mut entries in (0..program.len()).filter_map(|start| entries_at(program, start)) {
        while let Some((entry, rest)) = split_entry(entries) {
            if number(entry, 0, 2) == Some(PTX_KIND) {
                kept.extend([&entry[..ARCH_AT], &KNOWN_ARCH.to_le_bytes(), &entry[ARCH_AT + 4..]].concat());
            }
            entries = rest;
        }
    }
    [&HEADER, &(kept.len() as u64).to_le_bytes(), &kept[..]].concat()
}
