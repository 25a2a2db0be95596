//! A user's program, whose standard output is the link. No shell comes between.

use super::{Opened, duration};
use crate::{ConfigError, Link, MeterError};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// How long the program has to end by itself, once it has been asked to or has closed its output.
const ENDING_WAIT: Duration = Duration::from_secs(1);
const ENDING_POLL: Duration = Duration::from_millis(5);
const SHELL_OPERATORS: [&str; 7] = ["|", "||", "&", "&&", ";", "<", ">"];

/// The program and its arguments. Quotes and backslashes group words as in a shell, and nothing is expanded.
pub fn words(line: &str) -> Result<Vec<String>, ConfigError> {
    if line.contains(char::is_control) {
        return Err(ConfigError::BadPort("the command must be one line; put a longer one in a script"));
    }
    // A path with spaces needs no quotes.
    if Path::new(line).is_file() {
        return Ok(vec![line.to_owned()]);
    }
    let words = shlex::split(line).ok_or(ConfigError::BadPort("the command has a quote that is not closed"))?;
    let is_operator =
        |word: &String| SHELL_OPERATORS.contains(&word.as_str()) && line.split(' ').any(|bare| bare == word);
    if words.iter().any(is_operator) {
        return Err(ConfigError::BadPort("the command is run without a shell; for a pipeline, write sh -c '...'"));
    }
    if words.is_empty() {
        return Err(ConfigError::BadPort("the command is empty; name a program that prints watts"));
    }
    Ok(words)
}

pub fn start(line: &str) -> Opened {
    let words = words(line)?;
    let (output, its_end) = io::pipe()?;
    let mut command = Command::new(&words[0]);
    // In a group of its own, everything that it starts can be ended with it.
    command.args(&words[1..]).stdin(Stdio::null()).stdout(its_end).process_group(0);
    let child = command.spawn().map_err(|error| cannot_start(&words[0], &error))?;
    Ok(Box::new(Program { child, output }))
}

fn cannot_start(program: &str, error: &io::Error) -> MeterError {
    let is_in_this_folder = !program.contains('/') && Path::new(program).is_file();
    let hint =
        if is_in_this_folder { format!("; for the file in this folder, write ./{program}") } else { String::new() };
    MeterError::Program(format!("`{program}` cannot be started: {error}{hint}"))
}

struct Program {
    child: Child,
    output: PipeReader,
}

impl Program {
    fn id(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// How it ended, if it does so soon. It is not reaped, so that no other process can be given its group's number.
    fn wait_for_end(&self) -> Option<WaitStatus> {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let start = Instant::now();
        while start.elapsed() < ENDING_WAIT {
            match waitid(Id::Pid(self.id()), flags) {
                Ok(WaitStatus::StillAlive) => thread::sleep(ENDING_POLL),
                ended => return ended.ok(),
            }
        }
        None
    }

    fn why_output_ended(&self) -> MeterError {
        MeterError::Program(match self.wait_for_end() {
            Some(WaitStatus::Exited(_, status)) => format!("has ended, with status {status}"),
            Some(WaitStatus::Signaled(_, signal, _)) => format!("was ended by {signal}"),
            _ => "has closed its output".into(),
        })
    }

    fn signal_group(&self, signal: Signal) {
        if let Err(error) = killpg(self.id(), signal) {
            tracing::debug!(%error, "cannot signal a meter's program");
        }
    }
}

impl Link for Program {
    /// It is told nothing.
    fn write(&mut self, _bytes: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        let wait = PollTimeout::try_from(duration(wait_s)).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(self.output.as_fd(), PollFlags::POLLIN)], wait) {
            Ok(0) | Err(Errno::EINTR) => return Ok(0),
            outcome => outcome?,
        };
        match self.output.read(buffer)? {
            0 => Err(io::Error::other(self.why_output_ended())),
            count => Ok(count),
        }
    }

    fn set_baud(&mut self, _baud: u32) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.signal_group(Signal::SIGTERM);
        self.wait_for_end();
        self.signal_group(Signal::SIGKILL);
        // One that runs as another user may be out of reach, and then ends at its next line, on the closed pipe.
        if self.wait_for_end().is_some()
            && let Err(error) = self.child.wait()
        {
            tracing::debug!(%error, "cannot reap a meter's program");
        }
    }
}
