//! Progress, warnings and Ctrl-C, for a person at a terminal or a log file behind it.

use crate::{embedded, flags, output::banner, progress::ProgressLine, remedy::Exit, text::power};
use indicatif::{MultiProgress, ProgressStyle};
use picojoule_lab::{Host, Progress, cards::card_name};
use picojoule_types::{Origin, SourceTotal, Warning};
use signal_hook::consts::{SIGHUP, SIGXFSZ, TERM_SIGNALS};
use signal_hook::{flag, iterator::Signals};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// How many lines of progress a log gets: of a lone job, and of each of several cards.
const LOGGED_LINES: u64 = 10;
const LOGGED_LINES_PER_CARD: u64 = 4;
const SECONDS_PER_TOTALS_LINE: f64 = 10.0;
const SPARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// Ten seconds of refreshes.
const SPARKLINE_LENGTH: usize = 50;

/// From zero to the highest of `watts`, with a blank where there was no reading.
fn sparkline(watts: &VecDeque<Option<f64>>) -> String {
    let highest_w = watts.iter().flatten().copied().fold(1.0, f64::max);
    let spark = |watts: f64| SPARKS[((watts / highest_w * 7.0).round() as usize).min(7)];
    let line: String = watts.iter().map(|watts| watts.map_or(' ', spark)).collect();
    format!("{line:SPARKLINE_LENGTH$}  0 to {highest_w:.0} W")
}

/// Under nohup, a hang-up is ignored, and must stay so.
fn is_hang_up_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_none_or(|mask| mask >> (SIGHUP - 1) & 1 == 1)
}

/// Writes a line to stderr. If that is closed, there is nobody to tell.
pub fn say(line: &str) {
    let _closed = writeln!(io::stderr(), "{line}");
}

/// A write past `ulimit -f` then fails as one to a full disk does, instead of killing us with the clock locked.
pub fn survive_file_size_limit() {
    let _keeps_default_action = flag::register(SIGXFSZ, Arc::default());
}

fn end_at_second(mut signals: Signals) {
    if signals.forever().nth(1).is_some() {
        if let Err(error) = picojoule_lab::undo_settings() {
            say(&format!("error: {error}"));
        }
        signal_hook::low_level::exit(Exit::Interrupted as i32);
    }
}

pub struct Terminal {
    line: ProgressLine,
    cards: BTreeMap<u32, ProgressLine>,
    /// Keeps the cards' lines beneath each other.
    card_lines: MultiProgress,
    interrupted: Arc<AtomicBool>,
    totals_printed: u64,
    /// The first source's latest readings.
    recent_w: VecDeque<Option<f64>>,
}

impl Terminal {
    /// The first Ctrl-C lets the plateau finish and the meter be put back; a second one ends the program at once.
    pub fn new() -> Self {
        let terminal = Self::impatient();
        if let Some(call) = embedded::current_call() {
            return Self { interrupted: call.interrupted, ..terminal };
        }
        let interrupted = &terminal.interrupted;
        for &signal in TERM_SIGNALS {
            let _keeps_default_action = flag::register(signal, interrupted.clone());
        }
        // A handler may not call NVML, so a thread does.
        let _second_is_ignored =
            Signals::new(TERM_SIGNALS).map(|signals| std::thread::spawn(|| end_at_second(signals)));
        // A closing terminal may hang up twice, so that never ends the program at once.
        if !is_hang_up_ignored() {
            let _keeps_default_action = flag::register(SIGHUP, interrupted.clone());
        }
        terminal
    }

    /// Leaves Ctrl-C to end the program.
    pub fn impatient() -> Self {
        Self {
            line: ProgressLine::new(String::new(), LOGGED_LINES),
            cards: BTreeMap::new(),
            card_lines: MultiProgress::new(),
            interrupted: Arc::default(),
            totals_printed: 0,
            recent_w: VecDeque::new(),
        }
    }
}

impl Host for Terminal {
    fn worker_command(&self) -> io::Result<Command> {
        let mut command = flags::program(&embedded::program()?, false);
        command.arg("cuda-worker");
        Ok(command)
    }

    fn command_line(&self) -> Vec<String> {
        let words = embedded::current_call().map_or_else(embedded::own_words, |call| call.words);
        words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    fn show(&mut self, progress: Progress) {
        self.line.show(progress);
    }

    fn show_card(&mut self, index: u32, progress: Progress) {
        let place = self.cards.range(..index).count();
        let add = || {
            let line = ProgressLine::new(format!("{:6}", card_name(index)), LOGGED_LINES_PER_CARD);
            self.card_lines.insert(place, line.bar.clone());
            line
        };
        self.cards.entry(index).or_insert_with(add).show(progress);
    }

    fn show_totals(&mut self, origin: Origin, elapsed_s: f64, totals: &[SourceTotal]) {
        if self.recent_w.is_empty() {
            self.line
                .bar
                .set_style(ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner()));
        }
        self.recent_w.push_back(totals.first().and_then(|total| total.latest_w));
        self.recent_w.drain(..self.recent_w.len().saturating_sub(SPARKLINE_LENGTH));
        let table = format!("{}, for {elapsed_s:.0} s\n{}", banner(origin), power::totals(totals, None).join("\n"));
        if self.line.bar.is_hidden() {
            if elapsed_s >= (self.totals_printed + 1) as f64 * SECONDS_PER_TOTALS_LINE {
                self.totals_printed += 1;
                say(&table);
            }
            return;
        }
        let (name, sparkline) = (totals.first().map_or("", |total| &total.name), sparkline(&self.recent_w));
        self.line.bar.set_message(format!("{table}\n\n{name}, the last 10 s:\n{sparkline}\n\nCtrl-C stops."));
        // The view leaves the cursor in the last column, where an echoed ^C would wrap and strand its first line.
        let _closed = write!(io::stderr(), "\r");
    }

    fn warn(&mut self, warning: &Warning) {
        let tell = || say(&format!("warning: {warning}"));
        if self.cards.is_empty() { self.line.bar.suspend(tell) } else { self.card_lines.suspend(tell) }
    }
}
