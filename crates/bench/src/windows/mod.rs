//! The energy of any number of windows, nested or overlapping, on sensors that stay open.
//!
//! The program that is measured only notes two times on a [`Ticket`]. Another thread feeds the [`Ledger`], which
//! fills in each result once the sensors have reported the window's end.

mod account;
mod blur;

use crate::measure::{self, CardEnergy, Energy, Execution, calibrate};
use crate::watches::ALL_CARDS;
use crate::{BenchError, BenchWarning, Discarded, Host, Sensing, Totals, Watch, Watches};
use account::Account;
use picojoule_types::{Calibration, GpuLabel, MeasuringPoint, Origin, Readings, Warnings};
use serde::Serialize;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Instant;

/// The code of the warning that a window, for one reason or the other, is too short.
pub const TOO_SHORT: &str = "window-too-short";

const STRANGERS_S: f64 = 0.25;
/// Some counters count less the more often they are read, by 0.6 % at this period.
const COUNTER_S: f64 = 1.0;
/// Long enough for a reading that stands still to count as frozen.
const LEAST_PATIENCE_S: f64 = 2.5;
const WAITING_STEP_S: f64 = 0.01;

/// What each source measured in a window.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Measured or simulated.
    pub origin: Origin,
    /// The one card that was read. `None` where only meters were, or several cards.
    pub gpu: Option<GpuLabel>,
    /// The name of the source to go by. On a rig that sees the whole board, it is never one that sees more or less.
    #[serde(rename = "use")]
    pub best: Option<String>,
    /// From its opening to its closing.
    pub time_s: f64,
    /// As in [`measure::Report`], but each interval says how far the source's slowness may put it off.
    pub sources: Vec<Energy>,
    /// Each of several cards on its own.
    pub cards: Vec<CardEnergy>,
    /// Why a figure is missing, or may be off.
    #[serde(flatten)]
    pub warnings: Warnings,
}

impl Report {
    /// The source to go by.
    pub fn energy(&self) -> Option<&Energy> {
        self.sources.iter().find(|source| Some(&source.name) == self.best.as_ref())
    }
}

/// One window: its two times, and later its result.
#[derive(Debug)]
pub struct Ticket {
    start: Instant,
    end: Mutex<Option<Instant>>,
    report: OnceLock<Report>,
}

impl Ticket {
    /// Neither time may lie in the past.
    pub fn new(start: Instant, end: Option<Instant>) -> Self {
        Self { start, end: Mutex::new(end), report: OnceLock::new() }
    }

    /// Ends the window now, unless it has ended.
    pub fn close(&self) {
        let mut end = self.end.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now().max(self.start);
        *end = Some(end.map_or(now, |end| end.min(now)));
    }

    fn end(&self) -> Option<Instant> {
        *self.end.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its length. `None` while it has no end.
    pub fn time_s(&self) -> Option<f64> {
        Some((self.end()? - self.start).as_secs_f64())
    }

    /// `None` until the ledger has it.
    pub fn report(&self) -> Option<&Report> {
        self.report.get()
    }
}

/// How quick a rig's sensors are.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Timing {
    /// No shorter window has an energy.
    pub shortest_s: f64,
    /// How long after a step a reading may still hold power from before it.
    pub memory_s: f64,
}

/// A watch's readings so far.
struct Part {
    account: Account,
    /// The watch's time at the ledger's zero.
    zero_s: f64,
}

/// A window without a result. It is forgotten once nobody holds its ticket.
struct Entry {
    ticket: Weak<Ticket>,
    /// In the order of the watches, as are the polls that had been discarded when it opened.
    accounts: Vec<Account>,
    discarded_before: Vec<u64>,
}

/// Every window that has no result yet.
pub struct Ledger {
    parts: Vec<Part>,
    entries: Vec<Entry>,
    calibrations: Vec<Option<Calibration>>,
    /// What holds for every window.
    warnings: Warnings,
    zero: Instant,
    patience_s: f64,
    looked_s: f64,
    counted_s: f64,
}

fn take_readings(watch: &mut Watch) -> Readings {
    watch.unwindowed.replace(Readings::default()).unwrap_or_default()
}

/// Times NVML's updates, and returns once every source is delivering or is past waiting for.
fn listen(watch: &mut Watch, host: &mut dyn Host) -> Account {
    let reading = watch.blank_tally.reading();
    let mut heard = Readings::default();
    let mut wait = |seconds| {
        watch.clock.sleep_s(seconds);
        watch.collect(f64::INFINITY, host);
        let readings = take_readings(watch);
        heard.append(readings.clone());
        readings.nvml
    };
    let first = wait(WAITING_STEP_S);
    let sensing = reading.map(|reading| Sensing::find(reading.into(), first, wait));
    let mut account = Account::new(watch.blank_tally.clone(), &watch.rig, sensing);
    let give_up_s = watch.clock.now_s() + watch.delay_s;
    loop {
        account.add(&heard, &account.without_lag(&heard));
        if account.is_delivering() || watch.clock.now_s() > give_up_s {
            return account;
        }
        watch.clock.sleep_s(WAITING_STEP_S);
        watch.collect(f64::INFINITY, host);
        heard = take_readings(watch);
    }
}

impl Ledger {
    /// `calibrations` are in the order of the watches. Every result gets the `warnings`.
    pub fn start(
        watches: &mut Watches,
        calibrations: Vec<Option<Calibration>>,
        warnings: Warnings,
        host: &mut dyn Host,
    ) -> Result<Self, BenchError> {
        watches.mind_other_cards(host)?;
        let zero = Instant::now();
        let mut parts = Vec::new();
        let mut patience_s = LEAST_PATIENCE_S;
        for part in &mut watches.parts {
            let watch = &mut part.watch;
            watch.unwindowed = Some(Readings::default());
            watch.look_afresh();
            let account = listen(watch, host);
            if !account.has_sources() {
                return Err(BenchError::NoPowerSource);
            }
            patience_s = patience_s.max(watch.delay_s + account.memory_s());
            let elapsed_s = zero.elapsed().as_secs_f64();
            parts.push(Part { account, zero_s: watch.clock.now_s() - elapsed_s });
        }
        Ok(Self { parts, entries: Vec::new(), calibrations, warnings, zero, patience_s, looked_s: 0.0, counted_s: 0.0 })
    }

    /// That of the slowest card, or of the meters where no card is read.
    pub fn timing(&self) -> Timing {
        let accounts = self.parts.iter().map(|part| &part.account);
        let for_boards_s = accounts.clone().filter_map(Account::shortest_for_board_s).reduce(f64::max);
        Timing {
            shortest_s: for_boards_s.unwrap_or(self.shortest_for_any_s()),
            memory_s: accounts.map(Account::memory_s).fold(0.0, f64::max),
        }
    }

    fn shortest_for_any_s(&self) -> f64 {
        self.parts.iter().map(|part| part.account.shortest_s()).fold(f64::INFINITY, f64::min)
    }

    fn seconds(&self, time: Instant) -> f64 {
        (time - self.zero).as_secs_f64()
    }

    /// Whether a window has ended and still lacks its result.
    pub fn is_waiting(&self) -> bool {
        let now = Instant::now();
        self.entries.iter().filter_map(|entry| entry.ticket.upgrade()?.end()).any(|end| end <= now)
    }

    /// Takes in the windows that have opened and the readings that `watches` have collected, and gives what results
    /// it can.
    pub fn advance(&mut self, watches: &mut Watches, opened: impl Iterator<Item = Weak<Ticket>>) {
        self.look_around(watches);
        for ticket in opened.filter_map(|ticket| ticket.upgrade()) {
            let entry = self.enter(&ticket, watches);
            self.entries.push(entry);
        }
        let readings: Vec<Readings> = watches.parts.iter_mut().map(|part| take_readings(&mut part.watch)).collect();
        let mut moved = Vec::new();
        for (part, readings) in self.parts.iter_mut().zip(&readings) {
            let own = part.account.without_lag(readings);
            part.account.add(readings, &own);
            moved.push(own);
        }
        let mut entries = std::mem::take(&mut self.entries);
        entries.retain_mut(|entry| self.update(entry, watches, &readings, &moved));
        self.entries = entries;
    }

    /// Others' work that was seen counts against every window until none is left open.
    fn look_around(&mut self, watches: &mut Watches) {
        let now_s = self.seconds(Instant::now());
        if now_s - self.looked_s > STRANGERS_S {
            self.looked_s = now_s;
            for part in watches.parts.iter_mut().filter(|part| self.entries.is_empty() || !part.watch.is_shared()) {
                part.watch.look_afresh();
            }
            watches.look_for_strangers();
        }
        if now_s - self.counted_s > COUNTER_S {
            self.counted_s = now_s;
            for part in &mut watches.parts {
                part.watch.ask_for_counter();
            }
        }
    }

    fn enter(&self, ticket: &Arc<Ticket>, watches: &Watches) -> Entry {
        let mut accounts = Vec::new();
        for part in &self.parts {
            let mut account = part.account.clone();
            account.tally.window.start_s = part.zero_s + self.seconds(ticket.start);
            accounts.push(account);
        }
        let discarded_before = watches.parts.iter().map(|part| part.watch.discarded().polls).collect();
        Entry { ticket: Arc::downgrade(ticket), accounts, discarded_before }
    }

    /// Returns whether the entry is still needed.
    fn update(&self, entry: &mut Entry, watches: &Watches, readings: &[Readings], moved: &[Readings]) -> bool {
        let Some(ticket) = entry.ticket.upgrade() else { return false };
        let now_s = self.seconds(Instant::now());
        let end_s = ticket.end().map_or(f64::INFINITY, |end| self.seconds(end));
        for (at, account) in entry.accounts.iter_mut().enumerate() {
            let all = watches.parts[at].watch.discarded();
            account.tally.discarded = Discarded { polls: all.polls - entry.discarded_before[at], ..all };
            account.tally.window.end_s = self.parts[at].zero_s + end_s;
            account.add(&readings[at], &moved[at]);
        }
        let time_s = end_s - self.seconds(ticket.start);
        let is_done = time_s < self.shortest_for_any_s()
            || entry.accounts.iter().all(Account::is_complete)
            || now_s > end_s + self.patience_s;
        if is_done {
            ticket.report.get_or_init(|| self.report(&entry.accounts, time_s, watches));
        }
        !is_done
    }

    fn report(&self, accounts: &[Account], time_s: f64, watches: &Watches) -> Report {
        let mut totals = Totals { parts: Vec::new() };
        for ((account, part), calibration) in accounts.iter().zip(&watches.parts).zip(&self.calibrations) {
            let mut own = part.watch.with_sums(account.totals());
            calibrate(&mut own, calibration.as_ref());
            totals.parts.push(own);
        }
        let run = Execution { time_s, exit_status: None };
        let measure::Report { origin, gpu, best, sources, cards, warnings, .. } =
            measure::report(watches, vec![run], &[totals], &self.calibrations);
        let mut report = Report { origin, gpu, best, time_s, sources, cards, warnings };
        keep_to_the_board(&mut report, accounts);
        add_intervals(&mut report, accounts);

        // Each source's `reason` still says that it was too slow, where a quicker one has the figure.
        let has_figure = report.best.is_some();
        report.warnings.retain(|it| it.code != "run-too-short" && !(has_figure && it.code == TOO_SHORT));
        if accounts.iter().all(|account| account.tally.discarded.polls == 0) {
            report.warnings.retain(|warning| warning.code != "readings-discarded");
        }
        let faults = watches.parts.iter().flat_map(|part| &part.watch.faults);
        report.warnings.add_all(faults.map(|fault| BenchWarning::SourceLost { why: fault.to_string() }));
        report.warnings.add_all(self.warnings.clone());
        report
    }
}

/// Or else a short window would give a wall meter's joules, and a long one the card's.
fn keep_to_the_board(report: &mut Report, accounts: &[Account]) {
    let is_of_board = |sources: &[Energy], best: &String| {
        sources.iter().any(|source| source.name == *best && source.point == MeasuringPoint::Board)
    };
    for card in &mut report.cards {
        card.best = card.best.take().filter(|best| is_of_board(&card.sources, best));
    }
    let sees_board = accounts.iter().any(|account| account.shortest_for_board_s().is_some());
    let lacks_board = !report.best.as_ref().is_some_and(|best| is_of_board(&report.sources, best));
    if sees_board && lacks_board || report.cards.iter().any(|card| card.best.is_none()) {
        report.best = None;
    }
}

/// The cards' half-widths add up in full, as all cards see the same edges.
fn add_intervals(report: &mut Report, accounts: &[Account]) {
    let set = |source: &mut Energy, half_width_j: f64| {
        source.interval_j = source.energy_j.map(|joules| [joules - half_width_j, joules + half_width_j]);
    };
    let mut of_best_j = 0.0;
    for (card, account) in report.cards.iter_mut().zip(accounts) {
        of_best_j += card.best.as_ref().map_or(0.0, |best| account.half_width_j(best));
        for source in &mut card.sources {
            set(source, account.half_width_j(&source.name));
        }
    }
    for source in &mut report.sources {
        let of_name_j = accounts.iter().map(|account| account.half_width_j(&source.name)).sum();
        set(source, if source.name == ALL_CARDS { of_best_j } else { of_name_j });
    }
}
