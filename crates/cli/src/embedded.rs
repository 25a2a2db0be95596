//! The commands inside another program, such as Python, with the same flags, results and remedies.

use crate::flags::{CalibrationFlag, Sources};
use crate::{Diagnosis, Exit, commands, terminal::Terminal};
use clap::Parser;
use picojoule_lab::windows::Windows;
use serde_json::Value;
use std::cell::RefCell;
use std::ffi::OsString;
use std::sync::{Arc, OnceLock, atomic::AtomicBool};
use std::{env, io};

static PROGRAM: OnceLock<Vec<OsString>> = OnceLock::new();

thread_local! {
    /// Of the command that this thread runs, where that is not the process's own.
    static CALL: RefCell<Option<Call>> = const { RefCell::new(None) };
}

/// A command that another program has called.
#[derive(Clone)]
pub struct Call {
    /// The command line, from the program's name on.
    pub words: Vec<OsString>,
    /// The caller sets it to stop the command at its next safe point. No signal handler is installed.
    pub interrupted: Arc<AtomicBool>,
}

/// Says which words start picojoule, where this process's own file would not.
pub fn set_program(words: Vec<OsString>) {
    PROGRAM.get_or_init(|| words);
}

/// The words that start picojoule again.
pub(crate) fn program() -> io::Result<Vec<OsString>> {
    match PROGRAM.get() {
        Some(words) => Ok(words.clone()),
        None => Ok(vec![env::current_exe()?.into()]),
    }
}

pub(crate) fn current_call() -> Option<Call> {
    CALL.with_borrow(Clone::clone)
}

/// The process's arguments, without the interpreter that the Python package starts picojoule with.
pub(crate) fn own_words() -> Vec<OsString> {
    let mut words: Vec<OsString> = env::args_os().collect();
    if PROGRAM.get().is_some() {
        let interpreter = if words.get(1).is_some_and(|word| word == "-m") { 3 } else { 2 };
        words.splice(..interpreter.min(words.len()), ["picojoule".into()]);
    }
    words
}

fn usage(error: &clap::Error) -> Diagnosis {
    let text = error.to_string();
    let first_paragraph = text.split("\n\n").next().unwrap_or_default();
    Diagnosis {
        exit: Exit::Input,
        cause: first_paragraph.trim_start_matches("error: ").into(),
        remedy: "Correct the argument. Each stands for the command's flag of the same name.".into(),
        code: "usage".into(),
    }
}

/// Runs a command on this thread, and returns what `--json` would print.
pub fn run(call: Call) -> Result<Value, Diagnosis> {
    let (context, matches) = commands::try_parse(call.words.clone()).map_err(|error| usage(&error))?;
    CALL.set(Some(call));
    let outcome = commands::run(&matches, &context);
    CALL.set(None);
    let mut output = outcome.map_err(|error| Diagnosis::of(&error))?;
    match output.fault.take() {
        Some(fault) => Err(fault),
        None => Ok(output.into_parts().1),
    }
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct WindowFlags {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    calibration: CalibrationFlag,
}

/// Opens the sensors that these flags of `measure` name.
pub fn open_windows(flags: Vec<OsString>) -> Result<Windows, Diagnosis> {
    let WindowFlags { sources, calibration } = WindowFlags::try_parse_from(flags).map_err(|error| usage(&error))?;
    let needs_gpu = calibration.calibration.is_some();
    let opened =
        Windows::start(move |host| sources.watches(needs_gpu, host), calibration.calibration, Terminal::impatient());
    opened.map_err(|error| Diagnosis::of(&error))
}
