//! The library's windows as Python classes.

use crate::{exception, json, raise, wait_while};
use picojoule_cli::{Diagnosis, Exit, embedded};
use picojoule_lab::windows::{self, Target};
use pyo3::prelude::*;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{ffi::OsString, path::PathBuf, process};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn misuse(py: Python<'_>, code: &str, cause: &str, remedy: &str) -> PyErr {
    exception(py, Diagnosis { exit: Exit::Input, cause: cause.into(), remedy: remedy.into(), code: code.into() })
}

/// A forked child has a copy of each object, but not the thread that reads the sensors.
fn check_process(py: Python<'_>, pid: u32) -> PyResult<()> {
    if pid == process::id() {
        return Ok(());
    }
    Err(misuse(py, "bench-forked", "the bench was opened by another process", "Open a bench in this one."))
}

#[pyclass(frozen, module = "picojoule._native")]
pub struct Windows {
    open: Mutex<Option<Arc<windows::Windows>>>,
    pid: u32,
    #[pyo3(get)]
    shortest_s: f64,
    #[pyo3(get)]
    steady_load_s: f64,
}

impl Windows {
    fn get(&self, py: Python<'_>) -> PyResult<Arc<windows::Windows>> {
        check_process(py, self.pid)?;
        let open = lock(&self.open).clone();
        open.ok_or_else(|| misuse(py, "bench-closed", "the bench is closed", "Measure inside its `with` block."))
    }

    /// `None` in a forked child, which must not wait for the thread.
    fn take(&self) -> Option<Arc<windows::Windows>> {
        let open = lock(&self.open).take();
        if self.pid == process::id() {
            return open;
        }
        std::mem::forget(open);
        None
    }
}

#[pymethods]
impl Windows {
    #[new]
    fn new(py: Python<'_>, flags: Vec<OsString>) -> PyResult<Self> {
        let open = py.detach(|| embedded::open_windows(flags)).map_err(|diagnosis| exception(py, diagnosis))?;
        Ok(Self {
            pid: process::id(),
            shortest_s: open.timing.shortest_s,
            steady_load_s: open.steady_load_s(),
            open: Mutex::new(Some(Arc::new(open))),
        })
    }

    fn open(&self, py: Python<'_>) -> PyResult<Window> {
        Ok(Window { window: self.get(py)?.open(), pid: self.pid })
    }

    fn open_steady(&self, py: Python<'_>) -> PyResult<Window> {
        Ok(Window { window: self.get(py)?.open_steady(), pid: self.pid })
    }

    fn repeat(&self, py: Python<'_>, work: Bound<'_, PyAny>, tolerance: f64, timeout_s: f64) -> PyResult<String> {
        let repeated = self.get(py)?.repeat(Target { tolerance, timeout_s }, |calls| work.call1((calls,)).map(drop))?;
        json(&repeated.map_err(|error| raise(py, &error))?)
    }

    fn record(&self, py: Python<'_>, out: PathBuf) -> PyResult<Recording> {
        let open = self.get(py)?;
        let recording = py.detach(|| open.record(out)).map_err(|error| raise(py, &error))?;
        Ok(Recording(Mutex::new(Some(recording))))
    }

    fn close(&self, py: Python<'_>) {
        let open = self.take();
        py.detach(|| drop(open));
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        self.take();
    }
}

#[pyclass(frozen, module = "picojoule._native")]
pub struct Window {
    window: windows::Window,
    pid: u32,
}

fn still_open(py: Python<'_>) -> PyErr {
    misuse(py, "window-open", "the window is still open", "Ask for its figures after its `with` block.")
}

#[pymethods]
impl Window {
    fn close(&self) {
        self.window.close();
    }

    fn time_s(&self, py: Python<'_>) -> PyResult<f64> {
        self.window.time_s().ok_or_else(|| still_open(py))
    }

    fn report(&self, py: Python<'_>) -> PyResult<String> {
        self.time_s(py)?;
        if self.window.is_pending() {
            check_process(py, self.pid)?;
        }
        wait_while(py, || self.window.is_pending())?;
        match self.window.report() {
            Some(report) => json(report),
            None => {
                Err(misuse(py, "bench-closed", "the bench was closed before the window", "Close the window first."))
            }
        }
    }
}

#[pyclass(frozen, module = "picojoule._native")]
pub struct Recording(Mutex<Option<windows::Recording>>);

#[pymethods]
impl Recording {
    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let Some(recording) = lock(&self.0).take() else { return Ok(()) };
        py.detach(|| recording.finish()).map(drop).map_err(|error| raise(py, &error))
    }
}
