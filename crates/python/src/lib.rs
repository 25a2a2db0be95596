//! `picojoule._native`: hands calls on to the library with the GIL released, and results back as JSON.
//!
//! `python/picojoule/_native.pyi` has the types, and the modules beside it are what users call.

mod windows;

use picojoule_cli::{Diagnosis, embedded};
use picojoule_lab::Error;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use serde::Serialize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{ffi::OsString, path::PathBuf, thread, time::Duration};

const WAITING_STEP: Duration = Duration::from_millis(2);

fn exception(py: Python<'_>, Diagnosis { exit, cause, remedy, code }: Diagnosis) -> PyErr {
    let errors = py.import("picojoule._errors");
    match errors.and_then(|errors| errors.call_method1("of_status", (exit as u8, cause, remedy, code))) {
        Ok(exception) => PyErr::from_value(exception),
        Err(error) => error,
    }
}

fn raise(py: Python<'_>, error: &Error) -> PyErr {
    exception(py, Diagnosis::of(error))
}

fn json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Lets other threads run meanwhile, and Ctrl-C end the wait.
fn wait_while(py: Python<'_>, is_pending: impl Fn() -> bool) -> PyResult<()> {
    while is_pending() {
        py.detach(|| thread::sleep(WAITING_STEP));
        py.check_signals()?;
    }
    Ok(())
}

#[pyfunction]
fn set_program(words: Vec<OsString>) {
    embedded::set_program(words);
}

#[pyfunction]
fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| picojoule_cli::main(words) as u8)
}

/// The first Ctrl-C lets the command reach a safe point, and a second leaves it to get there alone.
#[pyfunction]
fn run(py: Python<'_>, words: Vec<OsString>) -> PyResult<String> {
    /// As a program's main thread has.
    const STACK_BYTES: usize = 8 << 20;

    let interrupted = Arc::new(AtomicBool::new(false));
    let call = embedded::Call { words, interrupted: interrupted.clone() };
    let command = thread::Builder::new().stack_size(STACK_BYTES).spawn(|| embedded::run(call))?;
    if let Err(interruption) = wait_while(py, || !command.is_finished()) {
        interrupted.store(true, Ordering::Relaxed);
        wait_while(py, || !command.is_finished())?;
        return Err(interruption);
    }
    let outcome = command.join().map_err(|_| PyRuntimeError::new_err("picojoule has crashed"))?;
    json(&outcome.map_err(|diagnosis| exception(py, diagnosis))?)
}

#[pyfunction]
fn load_table(py: Python<'_>, path: PathBuf) -> PyResult<String> {
    let table = py.detach(|| picojoule_lab::tables::load(&path));
    json(&table.map_err(|error| raise(py, &error))?)
}

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(set_program, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(run, module)?)?;
    module.add_function(wrap_pyfunction!(load_table, module)?)?;
    module.add_class::<windows::Windows>()?;
    module.add_class::<windows::Window>()?;
    module.add_class::<windows::Recording>()
}
