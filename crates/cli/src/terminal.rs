//! Progress, warnings and Ctrl-C, for a person at a terminal or a log file behind it.

use crate::{output::banner, remedy::Exit, text::power};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use picojoule_lab::{Host, Progress};
use picojoule_types::{Origin, SourceTotal, Warning};
use signal_hook::consts::{SIGHUP, SIGXFSZ, TERM_SIGNALS};
use signal_hook::{flag, iterator::Signals};
use std::collections::VecDeque;
use std::io::{self, Write};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

const BAR_STEPS: u64 = 1000;
/// Without a terminal, a line is printed each time this many steps have passed.
const STEPS_PER_LINE: u64 = 100;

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
    bar: ProgressBar,
    interrupted: Arc<AtomicBool>,
    /// When the first step began, and how much of the plan an earlier sitting had done.
    measuring_since: Option<(Instant, f64)>,
    lines_printed: u64,
    /// The first source's latest readings.
    recent_w: VecDeque<Option<f64>>,
}

impl Terminal {
    /// The first Ctrl-C lets the plateau finish and the meter be put back; a second one ends the program at once.
    pub fn new() -> Self {
        let terminal = Self::impatient();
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
        let interrupted = Arc::new(AtomicBool::new(false));
        let style = ProgressStyle::with_template("{bar:32} {percent:>3} %  {wide_msg}");
        let bar = ProgressBar::new(BAR_STEPS).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self { bar, interrupted, measuring_since: None, lines_printed: 0, recent_w: VecDeque::new() }
    }
}

impl Host for Terminal {
    fn worker_command(&self) -> io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("cuda-worker");
        Ok(command)
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    fn show(&mut self, Progress { done_s, planned_s, doing }: Progress) {
        let share = if planned_s > 0.0 { (done_s / planned_s).min(1.0) } else { 0.0 };
        let mut message = doing.to_owned();
        if planned_s > 0.0 {
            // From the pace so far, which also holds on the simulator's faster clock.
            let (since, first_s) = *self.measuring_since.get_or_insert((Instant::now(), done_s));
            if done_s > first_s + 1.0 {
                let left = since.elapsed().mul_f64((planned_s - done_s).max(0.0) / (done_s - first_s));
                message = format!("ETA {}  {doing}", HumanDuration(left));
            }
        } else {
            (self.measuring_since, self.lines_printed) = (None, 0);
        }
        let position = (share * BAR_STEPS as f64) as u64;
        if self.bar.is_hidden() && position >= self.lines_printed * STEPS_PER_LINE {
            self.lines_printed = position / STEPS_PER_LINE + 1;
            say(&format!("{:>3.0} %  {message}", share * 100.0));
        }
        self.bar.set_position(position);
        self.bar.set_message(message);
    }

    fn show_totals(&mut self, origin: Origin, elapsed_s: f64, totals: &[SourceTotal]) {
        if self.recent_w.is_empty() {
            self.bar
                .set_style(ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner()));
        }
        self.recent_w.push_back(totals.first().and_then(|total| total.latest_w));
        self.recent_w.drain(..self.recent_w.len().saturating_sub(SPARKLINE_LENGTH));
        let table = format!("{}, for {elapsed_s:.0} s\n{}", banner(origin), power::totals(totals, None).join("\n"));
        if self.bar.is_hidden() {
            if elapsed_s >= (self.lines_printed + 1) as f64 * SECONDS_PER_TOTALS_LINE {
                self.lines_printed += 1;
                say(&table);
            }
            return;
        }
        let (name, sparkline) = (totals.first().map_or("", |total| &total.name), sparkline(&self.recent_w));
        self.bar.set_message(format!("{table}\n\n{name}, the last 10 s:\n{sparkline}\n\nCtrl-C stops."));
        // The view leaves the cursor in the last column, where an echoed ^C would wrap and strand its first line.
        let _closed = write!(io::stderr(), "\r");
    }

    fn warn(&mut self, warning: &Warning) {
        self.bar.suspend(|| say(&format!("warning: {warning}")));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
