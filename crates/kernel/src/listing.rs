//! Reads nvdisasm's listing of machine code under the lines of its PTX.

use picojoule_types::analysis::MachineInstruction;
use std::collections::HashMap;

/// One of ptxas's own. Those of libdevice, such as `$kernel$__internal_accurate_pow`, are in the PTX like any function.
fn is_routine(label: &str) -> bool {
    label.starts_with("$__internal_") || label.contains("$__cuda_")
}

/// An instruction, and the label that it names.
fn read_instruction(text: &str, line: u32) -> Option<(MachineInstruction, Option<&str>)> {
    let (_address, rest) = text.strip_prefix("/*")?.split_once("*/")?;
    let mnemonic = rest.split([' ', ';']).find(|word| !word.is_empty() && !word.starts_with('@'))?;
    let label = rest.split_once("`(").and_then(|(_, label)| label.split(')').next());
    let instruction = MachineInstruction {
        line,
        mnemonic: mnemonic.into(),
        is_guarded: rest.trim_start().starts_with('@'),
        target: None,
        calls_routine: label.is_some_and(is_routine),
    };
    Some((instruction, label.filter(|_| !mnemonic.starts_with("RET") && mnemonic != "BSSY")))
}

/// The machine code of one `kernel` in a `listing`.
pub fn machine_code(listing: &str, kernel: &str) -> Vec<MachineInstruction> {
    let start = format!(".text.{kernel}:");
    let own = listing.lines().map(str::trim).skip_while(|text| *text != start).skip(1);
    let mut found = Vec::new();
    let mut places = HashMap::new();
    let mut line = 0;
    let mut is_in_routine = false;
    for text in own.take_while(|text| !text.starts_with("//-----")) {
        if let Some(label) = text.strip_suffix(':') {
            is_in_routine = if label.starts_with('$') { is_routine(label) } else { is_in_routine };
            places.insert(label, found.len());
        } else if text.starts_with("//## File") {
            line = text.rsplit(' ').next().and_then(|number| number.parse().ok()).unwrap_or(line);
        } else if !is_in_routine {
            found.extend(read_instruction(text, line));
        }
    }
    let mut code = Vec::with_capacity(found.len());
    for (instruction, label) in found {
        let target = label.filter(|label| !is_routine(label)).and_then(|label| places.get(label).copied());
        code.push(MachineInstruction { target, ..instruction });
    }
    // A kernel is padded with a branch to itself and NOPs.
    while code.last().is_some_and(|last| last.mnemonic == "NOP" || last.target == Some(code.len() - 1)) {
        code.pop();
    }
    code
}
