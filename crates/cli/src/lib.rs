//! The `picojoule` command: flags, progress and text. Measures and fits nothing.

pub mod embedded;

mod commands;
mod flags;
mod output;
mod progress;
mod remedy;
mod terminal;
mod text;

pub use remedy::{Diagnosis, Exit};

use std::{ffi::OsString, io};
use tracing_subscriber::EnvFilter;

/// The whole program. `words` are its command line, from its name on.
pub fn main(words: Vec<OsString>) -> Exit {
    let (context, matches) = commands::parse(words);
    let filter = EnvFilter::try_from_env("PICOJOULE_LOG");
    let filter = filter.unwrap_or_else(|_| EnvFilter::new(if context.verbose { "debug" } else { "warn" }));
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).log_internal_errors(false).init();

    terminal::survive_file_size_limit();
    match commands::run(&matches, &context) {
        Ok(output) => print(&output, context.json),
        Err(error) => complain(&Diagnosis::of(&error)),
    }
}

fn print(output: &output::Output, as_json: bool) -> Exit {
    match output.write(&mut io::BufWriter::new(io::stdout().lock()), as_json) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            terminal::say(&format!("error: cannot write the result: {error}"));
            Exit::System
        }
        _ => output.fault.as_ref().map_or(output.exit, complain),
    }
}

fn complain(Diagnosis { exit, cause, remedy, code }: &Diagnosis) -> Exit {
    terminal::say(&format!("error: {cause}\nremedy: {remedy}\ncode: {code}"));
    *exit
}
