//! PTX from CUDA C++.
//! nvcc pastes its paths and flags into shell commands, so a user's text reaches it only inside files.

use crate::{Cache, Tool, ToolError};
use picojoule_types::Arch;
use std::ffi::{OsStr, OsString};
use std::os::unix::{ffi::OsStrExt, fs::symlink};
use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

/// What lets text leave its quotes or start a command.
const SHELL_SIGNS: &[u8] = b"$`\"'\\;&|<>()\n\r";
const INCLUDE_PATH: [&str; 2] = ["-I", "--include-path"];
const DEFINE_MACRO: [&str; 2] = ["-D", "--define-macro"];
/// Flags also reach nvcc by these.
const OPTIONS_FILE: [&str; 2] = ["-optf", "--options-file"];
const FLAG_VARIABLES: [&str; 3] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"];

fn is_plain(text: &OsStr) -> bool {
    !text.as_bytes().iter().any(|byte| SHELL_SIGNS.contains(byte))
}

/// A temporary folder of stand-ins with plain names.
struct Stage {
    folder: tempfile::TempDir,
    /// Each stand-in's path, and what the user knows it as.
    names: Vec<(String, String)>,
    macros: Vec<u8>,
}

impl Stage {
    fn new() -> Result<Self, ToolError> {
        let folder = tempfile::tempdir()?;
        if !is_plain(folder.path().canonicalize()?.as_os_str()) {
            return Err(io::Error::other("its path has a sign that nvcc would hand to a shell").into());
        }
        Ok(Self { folder, names: Vec::new(), macros: Vec::new() })
    }

    /// A copy, because nvcc would follow a link and use the true name.
    fn copy(&mut self, source: &Path, added: &str) -> io::Result<PathBuf> {
        let copy = self.folder.path().join("source.cu");
        fs::write(&copy, [fs::read(source)?, added.into()].concat())?;
        let name = source.file_name().unwrap_or_default().to_string_lossy().replace(['"', '\\', '\n'], "_");
        self.names.push((copy.display().to_string(), name));
        Ok(copy)
    }

    /// The flag that finds headers in `folder`.
    fn include(&mut self, folder: &Path) -> io::Result<[OsString; 2]> {
        let link = self.folder.path().join(format!("include-{}", self.names.len()));
        symlink(path::absolute(folder)?, &link)?;
        self.names.push((format!("{}/", link.display()), String::new()));
        Ok(["-I".into(), link.into()])
    }

    fn define(&mut self, definition: &[u8]) {
        let text = String::from_utf8_lossy(definition).replace("\\,", ",");
        let (name, value) = text.split_once('=').unwrap_or((&text, "1"));
        self.macros.extend(format!("#define {name} {value}\n").bytes());
    }

    /// Plain flags pass as they are. Other folders become links, and other macros a header.
    fn flags(&mut self, given: &[OsString]) -> Result<Vec<OsString>, ToolError> {
        let mut flags: Vec<OsString> = Vec::new();
        for flag in given {
            if is_plain(flag) {
                flags.push(flag.clone());
            } else if let Some(folder) = value_of(INCLUDE_PATH, flag, &mut flags) {
                flags.extend(self.include(Path::new(OsStr::from_bytes(folder)))?);
            } else if let Some(definition) = value_of(DEFINE_MACRO, flag, &mut flags) {
                self.define(definition);
            } else {
                return Err(ToolError::ShellText(flag.to_string_lossy().into_owned()));
            }
        }
        if !self.macros.is_empty() {
            let header = self.folder.path().join("macros.h");
            fs::write(&header, &self.macros)?;
            flags.extend(["-include".into(), header.into()]);
        }
        Ok(flags)
    }

    fn in_users_names(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (stand_in, name) in &self.names {
            text = text.replace(stand_in, name);
        }
        text
    }
}

/// If `flag` holds this option's value, or is its value. The option is then taken off `before`.
fn value_of<'f>(spellings: [&str; 2], flag: &'f OsStr, before: &mut Vec<OsString>) -> Option<&'f [u8]> {
    if before.pop_if(|last| spellings.iter().any(|option| last == option)).is_some() {
        return Some(flag.as_bytes());
    }
    let rest = spellings.iter().find_map(|option| flag.as_bytes().strip_prefix(option.as_bytes()))?;
    Some(rest.strip_prefix(b"=").unwrap_or(rest))
}

impl Tool {
    /// With nvcc: the PTX of a source file and the text `added` to it, with line numbers. Without `arch`, for nvcc's default.
    ///
    /// The `macros` are defined after CUDA's own headers have been read.
    pub fn compile(
        &self,
        source: &Path,
        added: &str,
        arch: Option<Arch>,
        flags: &[OsString],
        macros: &[String],
    ) -> Result<Vec<u8>, ToolError> {
        let source = path::absolute(source)?;
        let mut stage = Stage::new()?;
        let mut arguments: Vec<OsString> = vec![stage.copy(&source, added)?.into()];
        arguments.extend(stage.include(source.parent().unwrap_or(&source))?);
        arguments.extend(arch.map(|arch| format!("-arch={arch}").into()));
        for definition in macros {
            stage.define(definition.as_bytes());
        }
        arguments.extend(stage.flags(flags)?);

        let entry = Cache::from_environment().and_then(|cache| Some((cache, self.key(&stage, &arguments)?)));
        if let Some(ptx) = entry.as_ref().and_then(|(cache, key)| cache.read(key, "nvcc")) {
            return Ok(ptx);
        }
        let out = stage.folder.path().join("source.ptx");
        self.run_staged(&stage, &["-ptx".as_ref(), "-lineinfo".as_ref(), "-o".as_ref(), out.as_ref()], &arguments)?;
        let ptx = stage.in_users_names(&String::from_utf8_lossy(&fs::read(out)?)).into_bytes();
        // A header that was saved meanwhile would put this PTX under the key of the old one.
        if let Some((cache, key)) = entry
            && self.key(&stage, &arguments).as_ref() == Some(&key)
        {
            drop(cache.write(&key, "nvcc", &ptx));
        }
        Ok(ptx)
    }

    /// A digest of all that decides the PTX. The preprocessor says what the headers hold, in a third of a compilation's time.
    fn key(&self, stage: &Stage, arguments: &[OsString]) -> Option<String> {
        let variables = FLAG_VARIABLES.map(env::var_os);
        let flags = stage.in_users_names(&format!("{arguments:?} {variables:?}"));
        let flags = flags.replace(&stage.folder.path().display().to_string(), "");
        if OPTIONS_FILE.iter().any(|option| flags.contains(option)) {
            return None;
        }
        let text = self.run_staged(stage, &["-E".as_ref()], arguments).ok()?;
        Some(Cache::key(&[&stage.in_users_names(&text), &flags, &self.version]))
    }

    fn run_staged(&self, stage: &Stage, action: &[&OsStr], arguments: &[OsString]) -> Result<String, ToolError> {
        let all: Vec<&OsStr> = action.iter().copied().chain(arguments.iter().map(OsString::as_os_str)).collect();
        // Here, so that relative paths in the flags hold.
        self.run_in(Path::new("."), &all).map_err(|error| match error {
            ToolError::Failed { tool, log } => ToolError::Failed { tool, log: stage.in_users_names(&log) },
            other => other,
        })
    }
}
