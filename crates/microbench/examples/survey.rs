//! Prints `forms.toml`. The arguments are folders that each hold a ptxas and an nvdisasm, the newest first.

use picojoule_microbench::{Catalogue, Entry, Survey, richest};
use picojoule_toolkit::{Assembler, Tool, ToolError, Toolkit};
use picojoule_types::Arch;
use std::error::Error;
use std::path::{self, PathBuf};

const ARCHITECTURES: [u32; 15] = [70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121];

fn main() -> Result<(), Box<dyn Error>> {
    let folders: Vec<PathBuf> = std::env::args_os().skip(1).map(path::absolute).collect::<Result<_, _>>()?;
    let catalogue = Catalogue::new(&[])?;
    let entries: Vec<&Entry> = catalogue.entries().iter().collect();
    let mut survey = Survey::default();
    for arch in ARCHITECTURES.map(Arch::new) {
        let mut toolkits = Vec::new();
        for folder in &folders {
            let ptxas = Assembler::Ptxas(Tool::at("ptxas", folder.join("ptxas"))?);
            let nvdisasm = Tool::at("nvdisasm", folder.join("nvdisasm"))?;
            match Toolkit::among(&[ptxas], &[nvdisasm], &[richest(arch)]) {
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
