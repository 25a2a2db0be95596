//! The thread that reads the sensors for the windows.

use crate::measure::calibrations;
use crate::monitor::{self, monitor_with};
use crate::recording::stale_calibration;
use crate::{Error, Host, Partial, Unattended, Watches};
use picojoule_bench::windows::{Ledger, Ticket, Timing};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;

const ROUND: Duration = Duration::from_millis(20);

/// A request to record a folder. A send fails only if nobody waits for it any more.
pub struct Order {
    pub out: PathBuf,
    pub should_stop: Arc<AtomicBool>,
    pub started: Sender<()>,
    pub done: Sender<Result<Partial<monitor::Report>, Error>>,
}

/// Ends a recording once either flag is set.
struct Until<'a>([&'a AtomicBool; 2]);

impl Host for Until<'_> {
    fn is_interrupted(&self) -> bool {
        self.0.iter().any(|flag| flag.load(Ordering::Relaxed))
    }
}

pub struct Reader {
    watches: Watches,
    ledger: Ledger,
    opened: Receiver<Weak<Ticket>>,
}

impl Reader {
    pub fn new(
        mut watches: Watches,
        calibration: Option<PathBuf>,
        opened: Receiver<Weak<Ticket>>,
        host: &mut dyn Host,
    ) -> Result<Self, Error> {
        let calibrations = calibrations(&watches, calibration.as_deref())?;
        let driver = watches.first().driver();
        let stale = calibrations.iter().flatten().filter_map(|it| stale_calibration(it, driver.as_deref())).collect();
        let ledger = Ledger::start(&mut watches, calibrations, stale, host)?;
        Ok(Self { watches, ledger, opened })
    }

    pub fn timing(&self) -> Timing {
        self.ledger.timing()
    }

    /// Returns once no more orders can come, and every window that has closed has its result.
    pub fn run(mut self, orders: &Receiver<Order>, is_closing: &AtomicBool) {
        loop {
            match orders.recv_timeout(ROUND) {
                Ok(order) => self.record(&order, is_closing),
                Err(RecvTimeoutError::Timeout) => self.advance(),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.advance();
        while self.ledger.is_waiting() {
            std::thread::sleep(ROUND);
            self.advance();
        }
    }

    /// Each window's result has the warnings that a host would be told.
    fn advance(&mut self) {
        self.watches.collect(f64::INFINITY, &mut Unattended);
        self.ledger.advance(&mut self.watches, self.opened.try_iter());
    }

    fn record(&mut self, order: &Order, is_closing: &AtomicBool) {
        let request = monitor::Request { duration_s: None, out: Some(order.out.clone()) };
        let mut between = |watches: &mut Watches| {
            let _ = order.started.send(());
            self.ledger.advance(watches, self.opened.try_iter());
        };
        let outcome =
            monitor_with(&mut self.watches, &request, &mut Until([&order.should_stop, is_closing]), &mut between);
        for part in &mut self.watches.parts {
            part.watch.unsaved = None;
        }
        let _ = order.done.send(outcome);
    }
}
