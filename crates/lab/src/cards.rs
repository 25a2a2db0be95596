//! Runs one job on each card of a box.

use crate::{BoxRig, Error, Host, Progress, RigSpec, Setup};
use picojoule_bench::{BenchError, BoxCard, Together, file_of_card};
use picojoule_gpu::GpuError;
use picojoule_types::Warning;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::{io, thread, time::Duration};

/// How soon the cards learn of an interruption.
const LISTENING: Duration = Duration::from_millis(20);

/// What a job came to on one card.
#[derive(Debug)]
pub struct OfCard<T> {
    /// CUDA's ordinal.
    pub index: u32,
    /// One card's failure leaves the others' results standing.
    pub result: Result<T, Error>,
}

enum Event {
    Progress { done_s: f64, planned_s: f64, doing: String },
    Warning(Warning),
}

/// What all cards' threads know of the host, which stays in its own.
struct Shared {
    worker: io::Result<Command>,
    command_line: Vec<String>,
    is_interrupted: AtomicBool,
}

struct CardHost<'a> {
    index: u32,
    shared: &'a Shared,
    events: Sender<(u32, Event)>,
}

impl Host for CardHost<'_> {
    fn worker_command(&self) -> io::Result<Command> {
        let worker = self.shared.worker.as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        let mut command = Command::new(worker.get_program());
        command.args(worker.get_args());
        Ok(command)
    }

    fn command_line(&self) -> Vec<String> {
        self.shared.command_line.clone()
    }

    fn is_interrupted(&self) -> bool {
        self.shared.is_interrupted.load(Ordering::Relaxed)
    }

    fn show(&mut self, Progress { done_s, planned_s, doing }: Progress) {
        let _nobody_listens =
            self.events.send((self.index, Event::Progress { done_s, planned_s, doing: doing.into() }));
    }

    fn warn(&mut self, warning: &Warning) {
        let _nobody_listens = self.events.send((self.index, Event::Warning(warning.clone())));
    }
}

/// What a card is called in folders and messages.
pub fn card_name(index: u32) -> String {
    format!("gpu{index}")
}

/// `job` gets each card's index and rig. `at_once` cards work side by side, and the next begin when all have ended.
pub(crate) fn on_each<T: Send>(
    mut cards: Vec<BoxCard>,
    at_once: usize,
    host: &mut dyn Host,
    job: impl Fn(u32, RigSpec, &mut dyn Host) -> Result<T, Error> + Sync,
) -> Vec<OfCard<T>> {
    let mut results = Vec::new();
    while !cards.is_empty() {
        let later = cards.split_off(at_once.clamp(1, cards.len()));
        results.extend(side_by_side(cards, host, &job));
        cards = later;
    }
    results
}

fn side_by_side<T: Send>(
    cards: Vec<BoxCard>,
    host: &mut dyn Host,
    job: &(impl Fn(u32, RigSpec, &mut dyn Host) -> Result<T, Error> + Sync),
) -> Vec<OfCard<T>> {
    let is_interrupted = AtomicBool::new(host.is_interrupted());
    let shared = Shared { worker: host.worker_command(), command_line: host.command_line(), is_interrupted };
    let together = Together::new(&cards);
    let (events, incoming) = mpsc::channel();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for mut card in cards {
            let presence = together.join(&mut card);
            let mut own = CardHost { index: card.index, shared: &shared, events: events.clone() };
            threads.push(scope.spawn(move || {
                let _presence = presence;
                let spec = if own.is_interrupted() { Err(BenchError::Interrupted) } else { card.spec };
                let result = spec.map_err(Error::from).and_then(|spec| job(card.index, spec, &mut own));
                let doing = result.as_ref().map_or_else(|error| format!("stopped: {error}"), |_| "done".into());
                own.show(Progress {
                    done_s: f64::from(result.is_ok()),
                    planned_s: f64::from(result.is_ok()),
                    doing: &doing,
                });
                OfCard { index: card.index, result }
            }));
        }
        drop(events);
        loop {
            match incoming.recv_timeout(LISTENING) {
                Ok((index, Event::Progress { done_s, planned_s, doing })) => {
                    host.show_card(index, Progress { done_s, planned_s, doing: &doing });
                }
                Ok((index, Event::Warning(warning))) => host.warn(&warning.about(card_name(index))),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            shared.is_interrupted.store(host.is_interrupted(), Ordering::Relaxed);
        }
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// The file of one card. `{gpu}` in its name stands for the index.
pub(crate) fn own_file(path: Option<&Path>, index: Option<u32>) -> Option<PathBuf> {
    let path = path?;
    Some(index.and_then(|index| file_of_card(path, index)).unwrap_or_else(|| path.to_owned()))
}

/// Where and how the runs of several cards are recorded.
#[derive(Debug)]
pub struct BoxSetup {
    /// The cards.
    pub rig: BoxRig,
    /// See [`Setup::seed`]. All cards get the same operands.
    pub seed: Option<u64>,
    /// It gets a run folder for each card. Without one, a new folder under `runs/`.
    pub out: Option<PathBuf>,
    /// See [`Setup::jit`].
    pub jit: bool,
    /// See [`Setup::calibration`]. `{gpu}` in its name stands for each card's index.
    pub calibration: Option<PathBuf>,
    /// How many cards work side by side. Without a number, all.
    pub at_once: Option<usize>,
}

impl BoxSetup {
    /// How many groups of cards follow each other.
    pub fn turns(&self) -> usize {
        self.rig.cards.len().div_ceil(self.at_once.unwrap_or(usize::MAX).max(1))
    }

    /// That of its first card alone.
    pub fn into_first(self) -> Result<Setup, Error> {
        let card = self.rig.cards.into_iter().next().ok_or(GpuError::NoGpu)?;
        Ok(Setup { seed: self.seed, jit: self.jit, ..Setup::new(card.spec?) })
    }

    /// The same for one card, whose run goes into `folder`.
    pub(crate) fn of_card(&self, index: u32, rig: RigSpec, folder: PathBuf) -> Setup {
        // Simulated cards that belong to no box differ by their seeds alone.
        let own_seed = self.seed.unwrap_or(crate::USUAL_SEED).wrapping_add(index.into());
        Setup {
            seed: if rig.is_one_simulated_card() { Some(own_seed) } else { self.seed },
            out: Some(folder),
            jit: self.jit,
            calibration: own_file(self.calibration.as_deref(), Some(index)),
            index_in_box: index,
            ..Setup::new(rig)
        }
    }
}
