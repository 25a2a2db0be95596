//! A user's kernels: PTX, CUDA C++, a cubin, or a program that holds PTX.

use crate::{KernelError, Objection, RunError};
use picojoule_ptx::check::{find_kernel, target_of};
use picojoule_ptx::{Function, Module, cubin_signatures, is_cubin, parse};
use picojoule_tabular::{decode, read_bytes};
use picojoule_toolkit::{Tool, ToolError};
use picojoule_types::Arch;
use std::io::Read;
use std::{collections::HashSet, ffi::OsString, fs::File, path::PathBuf};

/// The largest module in NVIDIA's cuRAND has 3.4 MiB.
const LARGEST_MODULE_BYTES: u64 = 128 << 20;
/// ELF, an archive, a fatbin and a Windows program.
const PROGRAM_MAGIC: [&[u8]; 4] = [b"\x7FELF", b"!<arch>", b"\x50\xED\x55\xBA", b"MZ\x90"];

#[derive(Clone, Debug)]
pub struct KernelFile {
    pub path: PathBuf,
    /// To compile for, or to choose among a program's modules by.
    pub arch: Option<Arch>,
    pub nvcc_flags: Vec<OsString>,
}

pub struct Unit {
    pub name: String,
    pub module: Module,
    /// Empty for a cubin.
    pub ptx: String,
    pub cubin: Option<Vec<u8>>,
}

impl Unit {
    pub fn refuse(&self, objections: Vec<Objection>) -> Result<(), KernelError> {
        if objections.is_empty() { Ok(()) } else { Err(KernelError::BadLaunch { file: self.name.clone(), objections }) }
    }

    pub fn blame(&self, error: RunError, is_emulation: bool) -> KernelError {
        let mut instructions = self.module.functions.iter().flat_map(|function| &function.instructions);
        let source_line =
            instructions.find(|each| each.position.line == error.line).and_then(|each| self.module.source_of(each));
        KernelError::Interpreter { file: self.name.clone(), error, source_line, is_emulation }
    }
}

impl KernelFile {
    fn fault(&self, problem: impl Into<String>) -> KernelError {
        KernelError::BadKernelFile { path: self.path.clone(), problem: problem.into() }
    }

    fn unit(&self, name: String, bytes: Vec<u8>) -> Result<Unit, KernelError> {
        let mut ptx = decode(&bytes);
        ptx.truncate(ptx.trim_end_matches(['\0', '\n', '\x1A']).len());
        ptx.push('\n');
        if ptx.contains('\0') {
            return Err(self.fault("it is binary, and neither PTX, a cubin nor a program"));
        }
        let module = parse(&ptx);
        let is_ptx = module.version.is_some() || !module.functions.is_empty();
        match (module.diagnostics.first(), module.diagnostics.last()) {
            (Some(first), _) if !is_ptx => Err(self.fault(format!("it is not PTX: {first}"))),
            (_, Some(last)) if module.is_abandoned => Err(self.fault(last.to_string())),
            _ if !is_ptx => Err(self.fault("it holds no PTX")),
            _ => Ok(Unit { name, module, ptx, cubin: None }),
        }
    }

    /// A tool's refusal is the file's fault.
    fn through<T>(
        &self,
        tool: &'static str,
        work: impl FnOnce(Tool) -> Result<T, ToolError>,
    ) -> Result<T, KernelError> {
        work(Tool::find(tool)?).map_err(|error| {
            if matches!(error, ToolError::Failed { .. }) { self.fault(error.to_string()) } else { error.into() }
        })
    }

    pub fn is_source(&self) -> bool {
        self.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("cu"))
    }

    /// With each module's PTX rewritten.
    pub fn load_edited(&self, edit: impl Fn(&str) -> String) -> Result<Vec<Unit>, KernelError> {
        let edited =
            |unit: Unit| if unit.cubin.is_some() { Ok(unit) } else { self.unit(unit.name, edit(&unit.ptx).into()) };
        self.load()?.into_iter().map(edited).collect()
    }

    /// The modules that suit `self.arch` best come first.
    pub fn load(&self) -> Result<Vec<Unit>, KernelError> {
        let (name, mut start) = (self.path.display().to_string(), Vec::new());
        // A pipe can be read only once, and is taken to hold a module.
        if self.path.is_file() {
            File::open(&self.path)
                .and_then(|file| file.take(64).read_to_end(&mut start))
                .map_err(|error| self.fault(error.to_string()))?;
        }
        if PROGRAM_MAGIC.iter().any(|magic| start.starts_with(magic)) && !is_cubin(&start) {
            let modules = self.through("cuobjdump", |tool| tool.extract(&self.path))?;
            let mut units = modules
                .into_iter()
                .map(|(name, bytes)| self.unit(name, bytes))
                .collect::<Result<Vec<Unit>, KernelError>>()?;
            let target = |unit: &Unit| target_of(&unit.module).map_or(0, |(number, _)| number);
            units.sort_by_key(|unit| {
                (self.arch.is_some_and(|arch| target(unit) > arch.number), u32::MAX - target(unit))
            });
            return if units.is_empty() {
                Err(self.fault("it holds no PTX; a program has it only when built for a `compute_..` code"))
            } else {
                Ok(units)
            };
        }
        let bytes = read_bytes(&self.path, LARGEST_MODULE_BYTES).map_err(|error| self.fault(error.to_string()))?;
        Ok(vec![if is_cubin(&bytes) {
            let module =
                cubin_signatures(&bytes).ok_or_else(|| self.fault("it is a cubin that is cut short or damaged"))?;
            Unit { name, module, ptx: String::new(), cubin: Some(bytes) }
        } else if self.is_source() {
            self.unit(
                format!("the PTX of {name}"),
                self.through("nvcc", |tool| tool.compile(&self.path, self.arch, &self.nvcc_flags))?,
            )?
        } else {
            self.unit(name, bytes)?
        }])
    }

    pub fn choose<'u>(&self, units: &'u [Unit], name: Option<&str>) -> Result<(&'u Unit, &'u Function), KernelError> {
        let all = kernels_of(units);
        let found = find_kernel(&all.iter().map(|(_, kernel)| *kernel).collect::<Vec<_>>(), name);
        let found = found.map_err(|objection| KernelError::BadLaunch {
            file: self.path.display().to_string(),
            objections: vec![objection],
        })?;
        all.into_iter().find(|(_, kernel)| std::ptr::eq(*kernel, found)).ok_or_else(|| self.fault("it has no kernel"))
    }
}

/// Each name once, from the first module that has it.
pub fn kernels_of(units: &[Unit]) -> Vec<(&Unit, &Function)> {
    let mut seen = HashSet::new();
    let all = units.iter().flat_map(|unit| unit.module.kernels().map(move |kernel| (unit, kernel)));
    all.filter(|(_, kernel)| seen.insert(&kernel.name)).collect()
}
