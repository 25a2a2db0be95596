//! One of the power files of Linux's hardware monitors. Each question is answered with the file's text.

use super::Opened;
use super::messages::{Device, link_to};
use crate::MeterError;
use crate::ports::{attribute, entries};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

const CLASS_HWMON: &str = "/sys/class/hwmon";
const LONGEST_TEXT_BYTES: u64 = 64;

/// A power file, and the name of the chip that it belongs to.
struct Sensor {
    chip: String,
    path: PathBuf,
}

impl Sensor {
    /// `CHIP/FILE`, which outlives a reboot, as the number in its path may not.
    fn stable_name(&self) -> String {
        format!("{}/{}", self.chip, self.path.file_name().unwrap_or_default().display())
    }
}

/// `power1` for `power1_input` or `power1_average`. Any other file holds something else than the microwatts drawn.
fn channel(path: &Path) -> Option<&str> {
    let (channel, item) = path.file_name()?.to_str()?.split_once('_')?;
    let is_power = channel.strip_prefix("power")?.parse::<u32>().is_ok();
    if is_power && ["input", "average"].contains(&item) { Some(channel) } else { None }
}

fn sensors(class: &Path) -> Vec<Sensor> {
    let mut sensors = Vec::new();
    for monitor in entries(class) {
        // Older drivers, the ACPI power meter among them, keep their files with the device.
        let folders = [monitor.clone(), monitor.join("device")];
        let Some(chip) = folders.iter().find_map(|folder| attribute(folder, "name")) else { continue };
        let files = folders.iter().flat_map(|folder| entries(folder));
        sensors.extend(files.filter(|path| channel(path).is_some()).map(|path| Sensor { chip: chip.clone(), path }));
    }
    sensors
}

/// The file that `port` names: by `CHIP/FILE`, or by its path.
fn find(port: &str, class: &Path) -> Result<PathBuf, MeterError> {
    let sensors = sensors(class);
    let namesakes = |name: &str| sensors.iter().filter(|sensor| sensor.stable_name() == name).count();
    let path = Path::new(port);
    let problem = match sensors.iter().find(|sensor| sensor.stable_name() == port) {
        Some(sensor) if namesakes(port) == 1 => return Ok(sensor.path.clone()),
        Some(_) => "several chips have that name",
        None if !path.exists() => "there is no such file",
        None if path.is_file() && channel(path).is_some() => return Ok(path.to_owned()),
        None => "only a file named like power1_input or power1_average holds a power",
    };
    let mut names = Vec::new();
    for sensor in &sensors {
        let name = sensor.stable_name();
        names.push(if namesakes(&name) == 1 { name } else { sensor.path.display().to_string() });
    }
    Err(MeterError::NoSuchSensor { problem: problem.into(), sensors: names })
}

/// What the files beside the sensor's say of it: its chip, model and serial number, and how long it averages.
pub fn describe(port: &str) -> Option<String> {
    let path = find(port, Path::new(CLASS_HWMON)).ok()?;
    let folder = path.parent()?;
    let mut facts = vec![attribute(folder, "name").unwrap_or("hwmon".into()), path.file_name()?.display().to_string()];
    for (item, before, after) in [
        ("label", "", ""),
        ("model_number", "model ", ""),
        ("serial_number", "serial number ", ""),
        ("average_interval", "averaging over ", " ms"),
    ] {
        if let Some(text) = attribute(folder, &format!("{}_{item}", channel(&path)?)) {
            facts.push(format!("{before}{}{after}", text.escape_debug()));
        }
    }
    Some(facts.join(", "))
}

pub fn open(port: &str) -> Opened {
    let path = find(port, Path::new(CLASS_HWMON))?;
    if let Err(error) = File::open(&path) {
        let problem = format!("the file cannot be read: {error}");
        let sensors = sensors(Path::new(CLASS_HWMON)).iter().map(Sensor::stable_name).collect();
        return Err(MeterError::NoSuchSensor { problem, sensors });
    }
    link_to(PowerFile(path))
}

struct PowerFile(PathBuf);

impl Device for PowerFile {
    fn send(&mut self, _message: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn receive(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut text = Vec::new();
        match File::open(&self.0).and_then(|file| file.take(LONGEST_TEXT_BYTES).read_to_end(&mut text)) {
            Ok(_) => Ok(Some(text)),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(io::Error::other(MeterError::Stalled)),
            // A chip that is busy fails a read now and then. That costs a reading, and is quoted if it lasts.
            Err(error) => Ok(Some(error.to_string().into_bytes())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn a_sensor_is_found_by_its_chip_unless_that_name_is_shared() {
        let class = tempfile::tempdir().unwrap();
        for (folder, chip, file) in [
            ("hwmon0", "coretemp", "temp1_input"),
            ("hwmon1/device", "power_meter", "power1_average"),
            ("hwmon2", "ina226", "power1_input"),
            ("hwmon3", "ina226", "power1_input"),
        ] {
            let folder = class.path().join(folder);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("name"), chip).unwrap();
            fs::write(folder.join(file), "1").unwrap();
        }
        let found = find("power_meter/power1_average", class.path()).unwrap();
        assert_eq!(found, class.path().join("hwmon1/device/power1_average"));
        let error = find("ina226/power1_input", class.path()).unwrap_err().to_string();
        assert!(error.starts_with("several chips have that name; this machine's power sensors are: power_meter/"));
        assert!(error.ends_with("hwmon3/power1_input"), "{error}");
    }
}
