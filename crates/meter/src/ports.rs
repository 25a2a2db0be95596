//! The ports that Linux knows of, and the USB devices behind them. Nothing here opens a port.

use crate::MeterError;
use nix::unistd::{AccessFlags, access};
use std::fs;
use std::path::{Path, PathBuf};

const CLASSES: &str = "/sys/class";
const DEVICES: &str = "/dev";

/// A port on which there may be a meter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct PortInfo {
    /// Such as `/dev/ttyACM0`. Its number can change when the meter is plugged in again.
    pub path: String,
    /// `None` unless the port is on USB.
    pub vendor_id: Option<u16>,
    /// `None` unless the port is on USB.
    pub product_id: Option<u16>,
    /// Of the USB device, which may be an adapter rather than the meter.
    pub serial_number: Option<String>,
    /// What the USB device calls itself.
    pub product: Option<String>,
    /// `usb:SERIAL`, if no other port has that serial number.
    pub stable_name: Option<String>,
    /// Whether this user may read and write it.
    pub may_open: bool,
}

/// Every serial port and USBTMC instrument, in the order of their paths. One that this user may not open is listed too.
pub fn list_ports() -> Vec<PortInfo> {
    ports_under(Path::new(CLASSES), Path::new(DEVICES))
}

/// The port that `path` leads to, through any links.
pub fn port_at(path: &Path) -> Option<PortInfo> {
    let path = path.canonicalize().ok()?;
    list_ports().into_iter().find(|port| Path::new(&port.path) == path)
}

/// The path that a port's name stands for: itself, unless it is `usb:` and a serial number.
pub fn path_of(port: &str) -> Result<String, MeterError> {
    if port.starts_with("usb:") { path_among(port, &list_ports()) } else { Ok(port.to_owned()) }
}

fn path_among(stable_name: &str, ports: &[PortInfo]) -> Result<String, MeterError> {
    let mut listed = Vec::new();
    for port in ports {
        if port.stable_name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(stable_name)) {
            return Ok(port.path.clone());
        }
        if let Some(number) = &port.serial_number {
            listed.push(format!("usb:{number} ({})", port.path));
        }
    }
    Err(MeterError::NoSuchSerialNumber(listed))
}

fn ports_under(classes: &Path, devices: &Path) -> Vec<PortInfo> {
    let instruments = entries(&classes.join("usbmisc")).into_iter().filter(|entry| is_usbtmc(entry));
    let all = entries(&classes.join("tty")).into_iter().chain(instruments);
    let mut ports: Vec<PortInfo> = all.filter_map(|entry| describe(&entry, devices)).collect();
    ports.sort();
    let numbers: Vec<String> = ports.iter().filter_map(|port| port.serial_number.clone()).collect();
    for port in &mut ports {
        let Some(own) = &port.serial_number else { continue };
        if numbers.iter().filter(|number| number.eq_ignore_ascii_case(own)).count() == 1 {
            port.stable_name = Some(format!("usb:{own}"));
        }
    }
    ports
}

/// What a folder holds, in order. Nothing if it cannot be read.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Whether this is what Linux names a USB test and measurement instrument.
pub fn is_usbtmc(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"usbtmc"))
}

/// `None` for a console, and for a built-in port that has no chip behind it.
fn describe(class_entry: &Path, devices: &Path) -> Option<PortInfo> {
    let usb_device = usb_device(class_entry);
    let has_chip = attribute(class_entry, "type").is_some_and(|chip| chip != "0");
    if usb_device.is_none() && !has_chip {
        return None;
    }
    let usb_text = |name| attribute(usb_device.as_ref()?, name);
    let usb_id = |name| u16::from_str_radix(&usb_text(name)?, 16).ok();
    let path = devices.join(class_entry.file_name()?);
    Some(PortInfo {
        path: path.display().to_string(),
        vendor_id: usb_id("idVendor"),
        product_id: usb_id("idProduct"),
        serial_number: usb_text("serial"),
        product: usb_text("product"),
        stable_name: None,
        may_open: access(&path, AccessFlags::R_OK | AccessFlags::W_OK).is_ok(),
    })
}

fn usb_device(class_entry: &Path) -> Option<PathBuf> {
    let device = class_entry.join("device").canonicalize().ok()?;
    device.ancestors().find(|folder| folder.join("idVendor").exists()).map(Path::to_owned)
}

/// The text of one of sysfs's files, unless it is empty.
pub fn attribute(folder: &Path, name: &str) -> Option<String> {
    let text = fs::read_to_string(folder.join(name)).ok()?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(path: &Path, text: &str) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn plug_in(root: &Path, class_entry: &str, device: &str, serial_number: &str) {
        let device = root.join(device);
        put(&device.join("interface/empty"), "");
        put(&device.join("idVendor"), "0483\n");
        put(&device.join("idProduct"), "5740\n");
        put(&device.join("serial"), serial_number);
        fs::create_dir_all(root.join(class_entry)).unwrap();
        std::os::unix::fs::symlink(device.join("interface"), root.join(class_entry).join("device")).unwrap();
    }

    #[test]
    fn ports_are_listed_with_their_own_serial_numbers_even_if_blocked() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        put(&root.join("usb1/idVendor"), "1d6b");
        put(&root.join("usb1/serial"), "hub");
        plug_in(root, "tty/ttyACM3", "usb1/1-1", "3671A2\n");
        plug_in(root, "tty/ttyUSB0", "usb1/1-2", "");
        plug_in(root, "tty/ttyUSB1", "usb1/1-3", "twin");
        plug_in(root, "tty/ttyUSB2", "usb1/1-4", "twin");
        plug_in(root, "usbmisc/usbtmc0", "usb1/1-5", "");
        plug_in(root, "usbmisc/hiddev0", "usb1/1-6", "");
        put(&root.join("tty/ttyS0/type"), "4\n");
        put(&root.join("tty/ttyS1/type"), "0\n");
        put(&root.join("dev/ttyACM3"), "");

        let ports = ports_under(root, &root.join("dev"));
        let names: Vec<&str> = ports.iter().filter_map(|port| port.path.rsplit('/').next()).collect();
        assert_eq!(names, ["ttyACM3", "ttyS0", "ttyUSB0", "ttyUSB1", "ttyUSB2", "usbtmc0"]);
        assert_eq!(ports[0].vendor_id, Some(0x0483));
        assert!(ports[0].may_open);
        assert!(!ports[2].may_open);
        assert!(ports[1..].iter().all(|port| port.stable_name.is_none()));
        assert_eq!(path_among("usb:3671a2", &ports).unwrap(), ports[0].path);
        for name in ["usb:hub", "usb:twin"] {
            assert!(path_among(name, &ports).unwrap_err().to_string().contains("are: usb:3671A2 ("));
        }
    }
}
