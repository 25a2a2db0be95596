//! Real serial ports, by path or by USB serial number.

use crate::{FIRST_BAUD, Link, MeterError};
use serialport::{ClearBuffer, ErrorKind, SerialPort};
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::{io, time::Duration};

/// Where Linux lists its serial ports.
pub const CLASS_TTY: &str = "/sys/class/tty";
const WRITE_WAIT: Duration = Duration::from_secs(1);

struct SerialLink(Box<dyn SerialPort>);

/// The USB device above an entry of sysfs's `class/tty`.
pub fn usb_device(tty: &Path) -> Option<PathBuf> {
    let device = tty.join("device").canonicalize().ok()?;
    device.ancestors().find(|folder| folder.join("idVendor").exists()).map(Path::to_owned)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct UsbPort {
    path: String,
    /// Of the USB device above it.
    serial_number: String,
}

fn usb_port(tty: &DirEntry) -> Option<UsbPort> {
    let device = usb_device(&tty.path())?;
    let serial_number = fs::read_to_string(device.join("serial")).ok()?;
    let path = format!("/dev/{}", tty.file_name().display());
    Some(UsbPort { path, serial_number: serial_number.trim().to_owned() })
}

fn usb_ports(class_tty: &Path) -> Vec<UsbPort> {
    let Ok(ttys) = fs::read_dir(class_tty) else { return Vec::new() };
    let mut ports: Vec<UsbPort> = ttys.flatten().filter_map(|tty| usb_port(&tty)).collect();
    ports.sort();
    ports
}

fn path_of(port: &str, class_tty: &Path) -> Result<String, MeterError> {
    let Some(wanted) = port.strip_prefix("usb:") else { return Ok(port.to_owned()) };
    let ports = usb_ports(class_tty);
    let matching: Vec<&UsbPort> = ports.iter().filter(|port| port.serial_number.eq_ignore_ascii_case(wanted)).collect();
    if let [only] = matching[..] {
        return Ok(only.path.clone());
    }
    let listed = ports.iter().map(|port| format!("usb:{} ({})", port.serial_number, port.path));
    Err(MeterError::NoSuchSerialNumber(listed.collect()))
}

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
    let path = path_of(port, Path::new(CLASS_TTY))?;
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
        self.0.set_timeout(Duration::try_from_secs_f64(wait_s).unwrap_or_default())?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_found_by_its_own_serial_number_and_not_by_its_hubs() {
        let sysfs = tempfile::tempdir().unwrap();
        let at = |path: &str| sysfs.path().join(path);
        for (device, serial_number) in [("usb1", Some("hub")), ("usb1/1-1", Some("3671A2\n")), ("usb1/1-2", None)] {
            fs::create_dir_all(at(device).join("interface")).unwrap();
            fs::write(at(device).join("idVendor"), "0483").unwrap();
            if let Some(number) = serial_number {
                fs::write(at(device).join("serial"), number).unwrap();
            }
        }
        for (tty, device) in [("tty/ttyACM3", "usb1/1-1/interface"), ("tty/ttyUSB0", "usb1/1-2/interface")] {
            fs::create_dir_all(at(tty)).unwrap();
            std::os::unix::fs::symlink(at(device), at(tty).join("device")).unwrap();
        }
        assert_eq!(path_of("usb:3671a2", &at("tty")).unwrap(), "/dev/ttyACM3");
        assert!(path_of("usb:hub", &at("tty")).unwrap_err().to_string().ends_with("are: usb:3671A2 (/dev/ttyACM3)"));
    }
}
