//! Prints `forms.toml`. Each argument is a ptxas, the newest first.

use picojoule_microbench::{Catalogue, Entry, Survey, richest};
use picojoule_toolkit::{Assembler, Tool, ToolError, Toolkit};
use picojoule_types::Arch;
use std::error::Error;

const ARCHITECTURES: [u32; 15] = [70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121];

fn main() -> Result<(), Box<dyn Error>> {
    let mut assemblers = Vec::new();
    for path in std::env::args_os().skip(1) {
        assemblers.push(Assembler::Ptxas(Tool::at("ptxas", std::path::absolute(path)?)?));
    }
    let disassemblers = Tool::find_all("nvdisasm")?;
    let catalogue = Catalogue::new(&[])?;
    let entries: Vec<&Entry> = catalogue.entries().iter().collect();
    let mut survey = Survey::default();
    for arch in ARCHITECTURES.map(Arch::new) {
        let mut toolkits = Vec::new();
        for ptxas in assemblers.chunks(1) {
            match Toolkit::among(ptxas, &disassemblers, &[richest(arch)]) {
                Err(ToolError::UnknownArch { .. }) => {}
                toolkit => toolkits.push(toolkit?),
            }
        }
        eprintln!("{arch}: {} toolkits", toolkits.len());
        survey.add(&entries, &toolkits)?;
    }
    print!("{}", survey.text()?);
    Ok(())
}
