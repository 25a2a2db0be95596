//! Picks, among the installed tools, a pair that can serve an architecture. Each pair is tried, not judged by its name.

use crate::{Assembler, Tool, ToolError, Toolkit};
use picojoule_types::{Arch, release};

impl Toolkit {
    /// The first ptxas that knows the first of `targets`, or else the next target, with an nvdisasm that reads its code.
    ///
    /// A driver loads no code from a later major release than its `cuda_version`, so such a ptxas comes last.
    pub fn find(targets: &[Arch], cuda_version: Option<&str>) -> Result<Self, ToolError> {
        let mut found = Tool::find_all("ptxas")?;
        let disassemblers = Tool::find_all("nvdisasm")?;
        if let Some(driver_major) = cuda_version.and_then(major) {
            found.sort_by_key(|ptxas| major(&ptxas.version) > Some(driver_major));
        }
        let assemblers: Vec<Assembler> = found.into_iter().map(Assembler::Ptxas).collect();
        Self::among(&assemblers, &disassemblers, targets)
    }

    /// The first of `assemblers` that knows a target, as [`Self::find`] chooses among those that are installed.
    pub fn among(assemblers: &[Assembler], disassemblers: &[Tool], targets: &[Arch]) -> Result<Self, ToolError> {
        let mut failures = Vec::new();
        for &arch in targets {
            failures.clear();
            for assembler in assemblers {
                match with_disassembler(assembler, disassemblers, arch) {
                    Ok(toolkit) => return Ok(toolkit),
                    Err(error) => failures.push(error),
                }
            }
        }
        Err(most_telling(failures, assemblers))
    }
}

fn major(version: &str) -> Option<u32> {
    release(version).first().copied()
}

fn with_disassembler(assembler: &Assembler, disassemblers: &[Tool], arch: Arch) -> Result<Toolkit, ToolError> {
    let ptx_version = assembler.ptx_version()?;
    let empty = format!(".version {ptx_version}\n.target {arch}\n.address_size 64\n.entry empty() {{ ret; }}\n");
    // An older one may read an empty kernel, and then fail on an instruction that it has never seen.
    let mut disassemblers: Vec<&Tool> = disassemblers.iter().collect();
    disassemblers
        .sort_by_key(|each| release(&each.version).iter().take(2).lt(release(assembler.version()).iter().take(2)));
    let mut first_failure = None;
    for nvdisasm in disassemblers {
        let toolkit = Toolkit::new(assembler.clone(), nvdisasm.clone(), arch, ptx_version.clone());
        match toolkit.build(&empty) {
            Ok(_) => return Ok(toolkit),
            Err(ToolError::Failed { tool, log }) if tool == assembler.name() => {
                let log = log.lines().next().unwrap_or_default();
                let complaint = log.split_once(" : ").map_or(log, |(_, complaint)| complaint);
                return Err(ToolError::UnknownArch { arch, assemblers: String::new(), log: complaint.trim().into() });
            }
            Err(error) => first_failure = first_failure.or(Some(error)),
        }
    }
    Err(first_failure.unwrap_or(ToolError::NotFound("nvdisasm")))
}

/// The architecture is blamed only if every assembler refused it.
fn most_telling(mut failures: Vec<ToolError>, assemblers: &[Assembler]) -> ToolError {
    failures.sort_by_key(|error| matches!(error, ToolError::UnknownArch { .. }));
    match failures.into_iter().next() {
        Some(ToolError::UnknownArch { arch, log, .. }) => {
            let names: Vec<String> =
                assemblers.iter().map(|each| format!("{} {}", each.name(), each.version())).collect();
            ToolError::UnknownArch { arch, assemblers: names.join(" and "), log }
        }
        other => other.unwrap_or(ToolError::NotFound("ptxas")),
    }
}
