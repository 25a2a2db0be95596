//! The commands. Each has a file with its flags, its call into the library, and its text.

mod agree;
mod analyze;
mod audit;
mod breakdown;
mod cap;
mod compare;
mod completions;
mod coverage;
mod cuda_worker;
mod doctor;
mod experiment;
mod fit;
mod generate;
mod instrument;
mod list;
mod man;
mod measure;
mod merge;
mod model;
mod monitor;
mod predict;
mod recipe;
mod report;
mod roofline;
mod run;
mod runs;
mod setup;
mod sweep;
mod tune;
mod validate;

use crate::output::Output;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser};
use picojoule_lab::{Error, catalogue::Catalogue};
use std::{ffi::OsString, path::PathBuf};

/// In the order of `--help`, which leaves out a group without a heading.
const GROUPS: &[(&str, &[Entry])] = &[
    (
        "Measure a card",
        &[
            entry::<doctor::Flags>("doctor"),
            entry::<setup::Flags>("setup"),
            entry::<sweep::Flags>("sweep"),
            entry::<agree::Flags>("agree"),
            entry::<monitor::Flags>("monitor"),
            entry::<measure::Flags>("measure"),
            entry::<breakdown::Flags>("breakdown"),
        ],
    ),
    (
        "Work with tables",
        &[
            entry::<report::Flags>("report"),
            entry::<compare::Flags>("compare"),
            entry::<merge::Flags>("merge"),
            entry::<runs::Flags>("runs"),
            entry::<fit::Flags>("fit"),
        ],
    ),
    (
        "Bring up a new architecture",
        &[
            entry::<list::Flags>("list"),
            entry::<recipe::Flags>("recipe"),
            entry::<audit::Flags>("audit"),
            entry::<generate::Flags>("generate"),
            entry::<coverage::Flags>("coverage"),
            entry::<experiment::Flags>("experiment"),
        ],
    ),
    (
        "Understand a kernel",
        &[
            entry::<analyze::Flags>("analyze"),
            entry::<predict::Flags>("predict"),
            entry::<run::Flags>("run"),
            entry::<instrument::Flags>("instrument"),
            entry::<validate::Flags>("validate"),
            entry::<roofline::Flags>("roofline"),
        ],
    ),
    ("Save energy", &[entry::<cap::Flags>("cap"), entry::<tune::Flags>("tune"), entry::<model::Flags>("model")]),
    ("Install", &[entry::<completions::Flags>("completions"), entry::<man::Flags>("man")]),
    ("", &[entry::<cuda_worker::Flags>("cuda-worker"), entry::<experiment::LaunchLevels>("launch-levels")]),
];

const AFTER_HELP: &str = "New here? Run `picojoule doctor`, then `picojoule sweep --profile quick`. \
                          Without a GPU, add `--rig sim`.\n\n\
                          A sweep measures a table, which has a row for each instruction. \
                          A rig is a GPU and the meters that are wired to it.\n\n\
                          Exit status: 0 done; 1 done, and the answer is no; 2 bad usage or input; \
                          3 hardware or system failure; 130 interrupted.";

/// A command's flags. Their doc comment is its line in `--help`.
trait Command: Args {
    fn run(&self, context: &Context) -> Result<Output, Error>;
}

struct Entry {
    name: &'static str,
    define: fn(clap::Command) -> clap::Command,
    run: fn(&ArgMatches, &Context) -> Result<Output, Error>,
}

const fn entry<C: Command>(name: &'static str) -> Entry {
    Entry {
        name,
        define: C::augment_args,
        run: |matches, context| C::from_arg_matches(matches).unwrap_or_else(|error| error.exit()).run(context),
    }
}

/// Measures what each PTX instruction costs in energy on an NVIDIA GPU.
#[derive(Parser)]
#[command(name = "picojoule", version, after_help = AFTER_HELP, subcommand_required = true, arg_required_else_help = true)]
pub struct Context {
    /// Print one JSON document instead of text
    #[arg(long, global = true, help_heading = "Everywhere")]
    pub json: bool,
    /// Add the recipes in this folder to the catalogue
    #[arg(long, global = true, value_name = "DIR", help_heading = "Everywhere")]
    pub recipes: Vec<PathBuf>,
    /// Log each call of a tool, and each measurement
    #[arg(short, long, global = true, help_heading = "Everywhere")]
    pub verbose: bool,
}

impl Context {
    fn catalogue(&self) -> Result<Catalogue, Error> {
        picojoule_lab::catalogue::load(&self.recipes)
    }
}

/// All commands and flags, which the help, the man pages and the completions are made from.
fn definition() -> clap::Command {
    let mut program = Context::command();
    let mut listing = String::new();
    for (heading, entries) in GROUPS {
        if !heading.is_empty() {
            listing += &format!("{heading}:\n");
        }
        for entry in *entries {
            let command = (entry.define)(clap::Command::new(entry.name)).hide(heading.is_empty());
            if !heading.is_empty() {
                listing += &format!("  {:12} {}\n", entry.name, command.get_about().unwrap_or_default());
            }
            program = program.subcommand(command);
        }
        if !heading.is_empty() {
            listing += "\n";
        }
    }
    // clap has no headings for commands.
    program.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{listing}Options:\n{{options}}{{after-help}}"
    ))
}

/// clap's own text has the remedy. It also reports `--help` and `--version` this way.
fn refuse(error: &clap::Error) -> ! {
    if !error.use_stderr() {
        error.exit();
    }
    // If stderr is closed, there is nobody to tell.
    let _ = error.print();
    crate::terminal::say("code: usage");
    std::process::exit(error.exit_code())
}

pub fn try_parse(words: Vec<OsString>) -> Result<(Context, ArgMatches), clap::Error> {
    let matches = definition().try_get_matches_from(words)?;
    Ok((Context::from_arg_matches(&matches)?, matches))
}

/// Reads the command line, or exits with what is wrong with it.
pub fn parse(words: Vec<OsString>) -> (Context, ArgMatches) {
    try_parse(words).unwrap_or_else(|error| refuse(&error))
}

/// Runs the command that `matches` names.
pub fn run(matches: &ArgMatches, context: &Context) -> Result<Output, Error> {
    for entry in GROUPS.iter().flat_map(|(_, entries)| *entries) {
        if let Some(own) = matches.subcommand_matches(entry.name) {
            return (entry.run)(own, context);
        }
    }
    definition().error(clap::error::ErrorKind::MissingSubcommand, "name a command").exit()
}
