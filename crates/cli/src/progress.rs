//! One line of progress: a bar on a terminal, and a line now and then in a log.

use crate::terminal::say;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use picojoule_lab::Progress;
use std::time::Instant;

const BAR_STEPS: u64 = 1000;

pub struct ProgressLine {
    pub bar: ProgressBar,
    /// Without a terminal, a line is printed each time this many steps have passed.
    steps_per_line: u64,
    lines_printed: u64,
    /// When the first step began, and how much of the plan an earlier sitting had done.
    measuring_since: Option<(Instant, f64)>,
}

impl ProgressLine {
    /// In a log it prints so many `lines` from start to end, each after its `name`.
    pub fn new(name: String, lines: u64) -> Self {
        let style = ProgressStyle::with_template("{prefix}{bar:32} {percent:>3} %  {wide_msg}");
        let bar = ProgressBar::new(BAR_STEPS).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self { bar: bar.with_prefix(name), steps_per_line: BAR_STEPS / lines, lines_printed: 0, measuring_since: None }
    }

    /// From the pace so far, which also holds on the simulator's faster clock.
    fn message(&mut self, Progress { done_s, planned_s, doing }: Progress) -> String {
        let (since, first_s) = *self.measuring_since.get_or_insert((Instant::now(), done_s));
        if done_s <= first_s + 1.0 {
            return doing.into();
        }
        let left = since.elapsed().mul_f64((planned_s - done_s).max(0.0) / (done_s - first_s));
        format!("ETA {}  {doing}", HumanDuration(left))
    }

    pub fn show(&mut self, progress: Progress) {
        let mut share = 0.0;
        let mut message = progress.doing.to_owned();
        if progress.planned_s > 0.0 {
            share = (progress.done_s / progress.planned_s).min(1.0);
            message = self.message(progress);
        } else {
            self.measuring_since = None;
            self.lines_printed = 0;
        }
        let position = (share * BAR_STEPS as f64) as u64;
        if self.bar.is_hidden() && position >= self.lines_printed * self.steps_per_line {
            self.lines_printed = position / self.steps_per_line + 1;
            say(&format!("{}{:>3.0} %  {message}", self.bar.prefix(), share * 100.0));
        }
        self.bar.set_position(position);
        self.bar.set_message(message);
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
