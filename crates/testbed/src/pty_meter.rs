//! An emulated meter behind a pseudo-terminal.

use crate::Options;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use picojoule_meter::Emulator;
use picojoule_sim::emulator;
use picojoule_types::{MeasuringPoint, MeterConfig};
use serialport::{SerialPort, TTYPort};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{FromRawFd, IntoRawFd};

/// A meter that is plugged in. Dropping it hangs its port up.
pub struct PtyMeter {
    /// To ask what the host has done to it.
    pub emulator: Box<dyn Emulator>,
    /// The port is still there, but nothing crosses it.
    pub is_mute: bool,
    pub(crate) is_at_wall: bool,
    meter_end: File,
    /// Held open to read the baud rate that the host has set, which a pseudo-terminal ignores.
    host_end: TTYPort,
}

impl PtyMeter {
    /// Links the port at `config.port`.
    pub(crate) fn open(config: &MeterConfig, options: &Options) -> io::Result<Self> {
        let (meter_end, host_end) = TTYPort::pair()?;
        // SAFETY: the descriptor is open, and the port has just given it up.
        #[allow(unsafe_code)]
        let meter_end = unsafe { File::from_raw_fd(meter_end.into_raw_fd()) };
        // When the host does not read, bytes are lost, as on a real line.
        fcntl(&meter_end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        // If a child inherited this end, dropping it would not hang the port up.
        fcntl(&meter_end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        std::os::unix::fs::symlink(host_end.name().ok_or(io::ErrorKind::NotFound)?, &config.port)?;
        // The noise is seeded by the port's name, which must not vary with the temporary folder.
        let unnamed = MeterConfig { port: String::new(), ..config.clone() };
        let emulator = emulator(&unnamed, &options.parameters.meter, options.seed).map_err(io::Error::other)?;
        Ok(Self { emulator, is_mute: false, is_at_wall: config.point == MeasuringPoint::Wall, meter_end, host_end })
    }

    pub(crate) fn tick(&mut self, now_s: f64, power_w: f64) {
        let baud = self.host_end.baud_rate().unwrap_or(0);
        let mut received = [0; 256];
        let count = self.meter_end.read(&mut received).unwrap_or(0);
        if !self.is_mute {
            self.emulator.receive(&received[..count], baud);
        }
        let mut to_send = Vec::new();
        self.emulator.transmit(now_s, power_w, baud, &mut to_send);
        if !self.is_mute && !to_send.is_empty() {
            let _overrun = self.meter_end.write(&to_send);
        }
    }
}
