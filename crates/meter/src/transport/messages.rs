//! Makes a link of a device that speaks only when it is asked to, and whose calls block until it has.

use super::{Opened, duration};
use crate::Link;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

pub trait Device: Send + 'static {
    fn send(&mut self, message: &[u8]) -> io::Result<()>;

    /// The whole answer to the last message, or `None` if it has not come in the device's own time.
    fn receive(&mut self) -> io::Result<Option<Vec<u8>>>;
}

struct MessageLink {
    /// It holds none, so that messages cannot pile up behind a device that has stopped answering.
    messages: Option<SyncSender<Vec<u8>>>,
    answers: Receiver<io::Result<Vec<u8>>>,
    unread: VecDeque<u8>,
    worker: Option<JoinHandle<()>>,
}

/// The device gets a thread, so that a read of the link waits no longer than it is told to.
pub fn link_to(device: impl Device) -> Opened {
    let (messages, inbox) = sync_channel(0);
    let (outbox, answers) = channel();
    let worker = thread::Builder::new().name("meter".into()).spawn(move || serve(device, &inbox, &outbox))?;
    Ok(Box::new(MessageLink { messages: Some(messages), answers, unread: VecDeque::new(), worker: Some(worker) }))
}

/// Ends with the link, or with the device's first failure.
fn serve(mut device: impl Device, inbox: &Receiver<Vec<u8>>, outbox: &Sender<io::Result<Vec<u8>>>) {
    for message in inbox {
        let Some(answer) = exchange(&mut device, &message).transpose() else { continue };
        let has_failed = answer.is_err();
        if outbox.send(answer).is_err() || has_failed {
            return;
        }
    }
}

fn exchange(device: &mut impl Device, message: &[u8]) -> io::Result<Option<Vec<u8>>> {
    device.send(message)?;
    // To read when nothing was asked is an error in the instrument's eyes.
    if !message.contains(&b'?') {
        return Ok(None);
    }
    // The end of a message may be signalled without a line feed.
    Ok(device.receive()?.map(|answer| [answer.trim_ascii_end(), b"\n"].concat()))
}

impl Link for MessageLink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.messages.as_ref().is_some_and(|messages| messages.send(bytes.to_vec()).is_ok()) {
            return Ok(());
        }
        Err(self.answers.try_iter().find_map(Result::err).unwrap_or(ErrorKind::BrokenPipe.into()))
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        if self.unread.is_empty() {
            match self.answers.recv_timeout(duration(wait_s)) {
                Ok(answer) => self.unread = answer?.into(),
                Err(RecvTimeoutError::Timeout) => return Ok(0),
                Err(RecvTimeoutError::Disconnected) => return Err(ErrorKind::BrokenPipe.into()),
            }
        }
        io::Read::read(&mut self.unread, buffer)
    }

    fn set_baud(&mut self, _baud: u32) -> io::Result<()> {
        Ok(())
    }

    fn carries_messages(&self) -> bool {
        true
    }
}

impl Drop for MessageLink {
    /// Waits until the last message has been delivered and the device is free.
    fn drop(&mut self) {
        self.messages = None;
        if self.worker.take().is_some_and(|worker| worker.join().is_err()) {
            tracing::debug!("a meter's thread has panicked");
        }
    }
}
