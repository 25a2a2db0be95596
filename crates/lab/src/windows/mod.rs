//! The energy of stretches of this program's own running.
//!
//! ```
//! use picojoule_lab::{RigSpec, Unattended, Watches, windows::Windows};
//!
//! let rig = RigSpec::load(Some("sim".as_ref()), None)?;
//! let windows = Windows::start(move |host| Ok(Watches::of_rig(&rig, true, host)?), None, Unattended)?;
//! let window = windows.open();
//! std::thread::sleep(std::time::Duration::from_millis(300));
//! window.close();
//! let report = window.wait().ok_or("the sensors were closed")?;
//! assert!(report.energy().and_then(|source| source.energy_j) > Some(10.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod reader;
mod repeat;

pub use picojoule_bench::windows::{Report, Timing};
pub use repeat::{Repeated, Target};

use crate::errors::{BenchError, SensorError};
use crate::{Error, Host, Partial, Watches, monitor};
use picojoule_bench::windows::Ticket;
use reader::{Order, Reader};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const WAITING_STEP: Duration = Duration::from_millis(2);
/// Clocks and voltage take about this long to meet a new load.
const LEAST_SETTLING_S: f64 = 0.5;
/// Keeps a window that is planned from ending a rounding error short.
const LENGTH_MARGIN: f64 = 1.05;

/// Sensors that a thread reads until this is dropped. Dropping it waits for the results of windows that have closed.
pub struct Windows {
    /// How quick the sensors are.
    pub timing: Timing,
    opened: Sender<Weak<Ticket>>,
    orders: Option<Sender<Order>>,
    is_closing: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

/// A stretch of time, and later its energy.
#[derive(Debug)]
pub struct Window(Arc<Ticket>);

/// A folder that is being recorded as by [`monitor::monitor`], until this is finished or dropped.
pub struct Recording {
    should_stop: Arc<AtomicBool>,
    outcome: Receiver<Result<Partial<monitor::Report>, Error>>,
}

fn no_reader(cause: impl ToString) -> Error {
    BenchError::from(SensorError::Runtime(std::io::Error::other(cause.to_string()))).into()
}

impl Windows {
    /// Calls `open` on a new thread, and returns once the sensors are delivering.
    ///
    /// `calibration` is as in [`crate::measure::Request`].
    pub fn start(
        open: impl FnOnce(&mut dyn Host) -> Result<Watches, Error> + Send + 'static,
        calibration: Option<PathBuf>,
        mut host: impl Host + Send + 'static,
    ) -> Result<Self, Error> {
        let (opened, tickets) = mpsc::channel();
        let (orders, ordered) = mpsc::channel();
        let (tell, told) = mpsc::channel();
        let is_closing = Arc::new(AtomicBool::new(false));
        let closing = is_closing.clone();
        // A send fails only if nobody waits for it any more.
        let read = move || match open(&mut host).and_then(|it| Reader::new(it, calibration, tickets, &mut host)) {
            Ok(reader) => {
                let _ = tell.send(Ok(reader.timing()));
                reader.run(&ordered, &closing);
            }
            Err(error) => drop(tell.send(Err(error))),
        };
        let thread = thread::Builder::new().name("picojoule".into()).spawn(read).map_err(no_reader)?;
        let timing = told.recv().map_err(no_reader)??;
        Ok(Self { timing, opened, orders: Some(orders), is_closing, thread: Some(thread) })
    }

    fn enter(&self, ticket: Ticket) -> Window {
        let ticket = Arc::new(ticket);
        // If the thread is gone, the window says that it is abandoned.
        let _ = self.opened.send(Arc::downgrade(&ticket));
        Window(ticket)
    }

    /// Opens a window now. No sensor is touched.
    pub fn open(&self) -> Window {
        self.enter(Ticket::new(Instant::now(), None))
    }

    fn settling_s(&self) -> f64 {
        self.timing.memory_s.max(LEAST_SETTLING_S)
    }

    fn steady_length_s(&self) -> f64 {
        LENGTH_MARGIN * self.timing.shortest_s
    }

    /// How long a load must last for [`Self::open_steady`].
    pub fn steady_load_s(&self) -> f64 {
        self.settling_s() + self.steady_length_s() + self.timing.memory_s
    }

    /// For a steady load that begins now: a window that leaves out its rise, and ends before its fall.
    pub fn open_steady(&self) -> Window {
        let start = Instant::now() + Duration::from_secs_f64(self.settling_s());
        self.enter(Ticket::new(start, Some(start + Duration::from_secs_f64(self.steady_length_s()))))
    }

    /// Starts to record into a new or empty folder, and returns once samples are going there. Windows go on meanwhile.
    pub fn record(&self, out: PathBuf) -> Result<Recording, Error> {
        let (started, has_started) = mpsc::channel();
        let (done, outcome) = mpsc::channel();
        let recording = Recording { should_stop: Arc::default(), outcome };
        let order = Order { out, should_stop: recording.should_stop.clone(), started, done };
        self.orders.as_ref().and_then(|orders| orders.send(order).ok()).ok_or_else(|| no_reader("it has ended"))?;
        match has_started.recv() {
            Ok(()) => Ok(recording),
            Err(ended) => Err(recording.finish().err().unwrap_or_else(|| no_reader(ended))),
        }
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        self.is_closing.store(true, Ordering::Relaxed);
        self.orders = None;
        if let Some(thread) = self.thread.take() {
            let _has_told_its_panic = thread.join();
        }
    }
}

impl Window {
    /// Ends it now, unless it has ended. No sensor is touched.
    pub fn close(&self) {
        self.0.close();
    }

    /// Its length. `None` while it has no end.
    pub fn time_s(&self) -> Option<f64> {
        self.0.time_s()
    }

    /// `None` until the sensors have reported its end.
    pub fn report(&self) -> Option<&Report> {
        self.0.report()
    }

    /// Whether its result is still to come.
    pub fn is_pending(&self) -> bool {
        self.0.report().is_none() && Arc::weak_count(&self.0) > 0
    }

    /// Waits for its result. `None` if it is still open, or the sensors were closed before it.
    pub fn wait(&self) -> Option<&Report> {
        self.time_s()?;
        while self.is_pending() {
            thread::sleep(WAITING_STEP);
        }
        self.report()
    }
}

impl Recording {
    /// Ends it, and writes its summary. Fails if a source died meanwhile, or a write failed.
    pub fn finish(self) -> Result<monitor::Report, Error> {
        self.should_stop.store(true, Ordering::Relaxed);
        let recorded = self.outcome.recv().map_err(no_reader)??;
        recorded.stopped.map_or(Ok(recorded.result), Err)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.should_stop.store(true, Ordering::Relaxed);
    }
}
