//! Real serial ports, by path or by USB serial number.

use crate::ports::path_of;
use crate::{FIRST_BAUD, Link, MeterError};
use serialport::{ClearBuffer, ErrorKind, SerialPort};
use std::{io, time::Duration};

const WRITE_WAIT: Duration = Duration::from_secs(1);

struct SerialLink(Box<dyn SerialPort>);

fn cannot_open(error: serialport::Error) -> MeterError {
    match error.kind() {
        ErrorKind::Io(io::ErrorKind::NotFound) => MeterError::MissingPort,
        ErrorKind::Io(io::ErrorKind::PermissionDenied) => MeterError::NoPermission,
        ErrorKind::NoDevice => MeterError::Busy,
        _ => MeterError::NotSerial(error.description),
    }
}

/// Opens a port for this program alone. `port` is a path, or `usb:` and a serial number.
pub fn open_serial(port: &str) -> Result<Box<dyn Link + Send>, MeterError> {
    let path = path_of(port)?;
    let mut port = serialport::new(&path, FIRST_BAUD).open().map_err(cannot_open)?;
    // Pseudo-terminals and some adapters have no such lines, and work without them.
    if let Err(error) = port.write_data_terminal_ready(true).and_then(|()| port.write_request_to_send(true)) {
        tracing::debug!(%error, path, "cannot raise DTR and RTS");
    }
    Ok(Box::new(SerialLink(port)))
}

impl Link for SerialLink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.set_timeout(WRITE_WAIT)?;
        self.0.write_all(bytes)?;
        self.0.flush()
    }

    fn read(&mut self, buffer: &mut [u8], wait_s: f64) -> io::Result<usize> {
        self.0.set_timeout(super::duration(wait_s))?;
        match self.0.read(buffer) {
            Ok(0) => Err(io::ErrorKind::BrokenPipe.into()),
            Err(error) if matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::Interrupted) => Ok(0),
            outcome => outcome,
        }
    }

    fn set_baud(&mut self, baud: u32) -> io::Result<()> {
        self.0.set_baud_rate(baud)?;
        Ok(self.0.clear(ClearBuffer::Input)?)
    }
}
