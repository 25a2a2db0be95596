//! A user's kernels: PTX, CUDA C++, a cubin, or a program that holds PTX.

use crate::{Constant, KernelError, Objection, RunError};
use picojoule_ptx::check::{find_kernel, target_of};
use picojoule_ptx::{Function, Module, cubin_signatures, is_cubin, parse};
use picojoule_tabular::{decode, read_bytes};
use picojoule_toolkit::{Tool, ToolError};
use picojoule_types::Arch;
use std::io::Read;
use std::{cmp::Reverse, collections::HashSet, ffi::OsString, fs::File, path::PathBuf};

/// The largest module in NVIDIA's cuRAND has 3.4 MiB.
const LARGEST_MODULE_BYTES: u64 = 128 << 20;
pub(crate) const MOST_COMPLAINTS: usize = 10;
/// ELF, an archive, a fatbin and a Windows program.
const PROGRAM_MAGIC: [&[u8]; 4] = [b"\x7FELF", b"!<arch>", b"\x50\xED\x55\xBA", b"MZ\x90"];

/// The variable that is added to a source to hold the address of a template's instance.
const INSTANCE: &str = "picojoule_instance";

/// Of a compiler's log. One fault can bring hundreds of errors after it.
fn first_lines(failure: &ToolError) -> String {
    const MOST_LINES: usize = 30;
    let log = failure.to_string();
    // Warnings may come first.
    let lines: Vec<&str> = log.lines().collect();
    let first_error = lines.iter().position(|line| line.contains("error")).unwrap_or(0);
    let (shown, rest) = lines.split_at(lines.len().min(first_error + MOST_LINES));
    let more = if rest.is_empty() { String::new() } else { format!("\n... and {} more lines", rest.len()) };
    shown.join("\n") + &more
}

/// A file of kernels, and how to get at its PTX.
#[derive(Clone, Debug, Default)]
pub struct KernelFile {
    /// Its kind is told by its first bytes, and CUDA C++ by the ending `.cu` or `.cuh`.
    pub path: PathBuf,
    /// To compile for, or to choose among a program's modules by.
    pub arch: Option<Arch>,
    /// Passed on when it is CUDA C++.
    pub nvcc_flags: Vec<OsString>,
    /// Each as `NAME=VALUE`. Unlike one in a flag, it does not reach CUDA's own headers, where `T` means something else.
    pub macros: Vec<String>,
    /// A template's instance to compile as well, such as `fill<4>`. See [`Self::with_kernel`].
    pub instance: Option<String>,
    /// Values for its variables.
    pub constants: Vec<Constant>,
}

/// One module of a file, parsed. A program can hold many.
pub struct Unit {
    /// What messages call it.
    pub name: String,
    /// For a cubin, only the kernels' signatures.
    pub module: Module,
    /// The text that line numbers refer to. Empty for a cubin.
    pub ptx: String,
    /// The file's bytes, if it is one.
    pub cubin: Option<Vec<u8>>,
}

impl Unit {
    /// Fails with the `objections` to a launch of this module, if there are any.
    pub fn refuse(&self, objections: Vec<Objection>) -> Result<(), KernelError> {
        if objections.is_empty() {
            return Ok(());
        }
        Err(KernelError::BadLaunch { file: self.name.clone(), objections })
    }

    /// Fails if a statement could not be read.
    pub fn refuse_unread(&self) -> Result<(), KernelError> {
        let mut objections = Vec::new();
        for unread in self.module.diagnostics.iter().take(MOST_COMPLAINTS) {
            let cause = format!("column {}: {}", unread.position.column, unread.message);
            objections.push(Objection { line: unread.position.line, cause, fix: "Correct the statement.".into() });
        }
        self.refuse(objections)
    }

    /// The interpreter's `error`, with the line of source that it comes from.
    pub fn blame(&self, error: RunError, is_emulation: bool) -> KernelError {
        let mut instructions = self.module.functions.iter().flat_map(|function| &function.instructions);
        let culprit = instructions.find(|each| each.position.line == error.line);
        let source_line = culprit.and_then(|culprit| self.module.source_of(culprit));
        KernelError::Interpreter { file: self.name.clone(), error, source_line, is_emulation }
    }
}

impl KernelFile {
    /// The same, with the instance if `kernel` names one of a template.
    pub fn with_kernel(self, kernel: Option<&str>) -> Self {
        Self { instance: kernel.filter(|name| name.contains('<')).map(String::from), ..self }
    }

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
        match work(Tool::find(tool)?) {
            Ok(output) => Ok(output),
            Err(error @ ToolError::Failed { tool: "nvcc", .. }) => {
                Err(KernelError::NotCompiled { path: self.path.clone(), log: first_lines(&error) })
            }
            Err(error @ ToolError::Failed { .. }) => Err(self.fault(error.to_string())),
            Err(error) => Err(error.into()),
        }
    }

    /// Whether it is CUDA C++, which nvcc must compile.
    pub fn is_source(&self) -> bool {
        self.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("cu") || end.eq_ignore_ascii_case("cuh"))
    }

    /// As [`Self::load`], with each module's PTX rewritten. A cubin stays as it is.
    pub fn load_edited(&self, edit: impl Fn(&str) -> String) -> Result<Vec<Unit>, KernelError> {
        let mut units = Vec::new();
        for unit in self.load()? {
            if unit.cubin.is_some() {
                units.push(unit);
            } else {
                units.push(self.unit(unit.name, edit(&unit.ptx).into())?);
            }
        }
        Ok(units)
    }

    fn is_program(&self) -> Result<bool, KernelError> {
        // A pipe can be read only once, and is taken to hold a module.
        if !self.path.is_file() {
            return Ok(false);
        }
        let mut start = Vec::new();
        let file = File::open(&self.path).map_err(|error| self.fault(error.to_string()))?;
        file.take(64).read_to_end(&mut start).map_err(|error| self.fault(error.to_string()))?;
        Ok(PROGRAM_MAGIC.iter().any(|magic| start.starts_with(magic)) && !is_cubin(&start))
    }

    /// The newest target that `self.arch` can run is the least.
    fn unsuitability(&self, unit: &Unit) -> (bool, Reverse<u32>) {
        let target = target_of(&unit.module).map_or(0, |(number, _)| number);
        let is_too_new = self.arch.is_some_and(|arch| target > arch.number);
        (is_too_new, Reverse(target))
    }

    fn load_program(&self) -> Result<Vec<Unit>, KernelError> {
        let mut units = Vec::new();
        for (name, bytes) in self.through("cuobjdump", |tool| tool.extract(&self.path))? {
            units.push(self.unit(name, bytes)?);
        }
        if units.is_empty() {
            return Err(self.fault("it holds no PTX; a program has it only when built for a `compute_..` code"));
        }
        units.sort_by_key(|unit| self.unsuitability(unit));
        Ok(units)
    }

    fn load_module(&self) -> Result<Unit, KernelError> {
        let name = self.path.display().to_string();
        let bytes = read_bytes(&self.path, LARGEST_MODULE_BYTES).map_err(|error| self.fault(error.to_string()))?;
        if is_cubin(&bytes) {
            let Some(module) = cubin_signatures(&bytes) else {
                return Err(self.fault("it is a cubin that is cut short or damaged"));
            };
            return Ok(Unit { name, module, ptx: String::new(), cubin: Some(bytes) });
        }
        if self.is_source() {
            let added =
                self.instance.as_ref().map(|name| format!("\n__device__ void *{INSTANCE} = (void *)({name});\n"));
            let added = added.unwrap_or_default();
            let ptx = self
                .through("nvcc", |tool| tool.compile(&self.path, &added, self.arch, &self.nvcc_flags, &self.macros))?;
            return self.unit(format!("the PTX of {name}"), ptx);
        }
        self.unit(name, bytes)
    }

    /// Reads, compiles or extracts the file's modules. Those that suit `self.arch` best come first.
    pub fn load(&self) -> Result<Vec<Unit>, KernelError> {
        let mut units = if self.is_program()? { self.load_program()? } else { vec![self.load_module()?] };
        for constant in &self.constants {
            self.set(constant, &mut units)?;
        }
        Ok(units)
    }

    fn set(&self, constant: &Constant, units: &mut [Unit]) -> Result<(), KernelError> {
        let fault = |problem| KernelError::BadConstant { name: constant.name.clone(), problem };
        if units.iter().all(|unit| constant.find(&unit.module).is_none()) {
            return Err(fault(format!("the PTX of {} has none of that name", self.path.display())));
        }
        for unit in units {
            if let Some(variable) = constant.find(&unit.module) {
                let ptx = constant.written_into(&unit.ptx, variable).map_err(fault)?;
                *unit = self.unit(unit.name.clone(), ptx.into())?;
            }
        }
        Ok(())
    }

    /// The kernel that `name` means among this file's `units`, or the only one.
    pub fn choose<'u>(&self, units: &'u [Unit], name: Option<&str>) -> Result<(&'u Unit, &'u Function), KernelError> {
        let mut variables = units.iter().flat_map(|unit| &unit.module.variables);
        let instance = variables.find(|each| each.name == INSTANCE).and_then(|each| each.references.first());
        let name = instance.filter(|_| name == self.instance.as_deref()).map(|each| each.symbol.as_str()).or(name);
        let all = kernels_of(units);
        let kernels: Vec<&Function> = all.iter().map(|(_, kernel)| *kernel).collect();
        let file = self.path.display().to_string();
        let found = match find_kernel(&kernels, name) {
            Ok(found) => found,
            Err(objection) => return Err(KernelError::BadLaunch { file, objections: vec![objection] }),
        };
        all.into_iter().find(|(_, kernel)| std::ptr::eq(*kernel, found)).ok_or_else(|| self.fault("it has no kernel"))
    }
}

/// Each name once, from the first module that has it.
pub fn kernels_of(units: &[Unit]) -> Vec<(&Unit, &Function)> {
    let mut seen = HashSet::new();
    let mut kernels = Vec::new();
    for unit in units {
        for kernel in unit.module.kernels() {
            if seen.insert(&kernel.name) {
                kernels.push((unit, kernel));
            }
        }
    }
    kernels
}
