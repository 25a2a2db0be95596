//! Files as the kernel's sensors have them.

use crate::{connect, record, refusal, watts};
use std::fs;

#[test]
fn microwatts_are_read_afresh_each_time_until_the_sensor_goes() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("power1_average");
    fs::write(&file, "412500000\n").unwrap();
    for (name, text) in [("name", "power_meter"), ("power1_serial_number", "A17"), ("power1_average_interval", "1000")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut meter = connect(&format!("hwmon:{}", file.display())).unwrap();
    assert_eq!(meter.identity(), "power_meter, power1_average, serial number A17, averaging over 1000 ms");
    fs::write(&file, "98500000\n").unwrap();
    assert_eq!(watts(&mut meter, 2), [98.5; 2]);
    fs::remove_file(&file).unwrap();
    assert_eq!(record(&mut meter, 5).1.unwrap().to_string(), "the meter stopped sending readings");
}

#[test]
fn a_file_that_holds_no_power_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text, start) in [
        ("power1_cap", "300000000", "only a file named like power1_input"),
        ("energy1_input", "300000000", "only a file named like power1_input"),
        ("power1_input", "N/A", "the meter answers, but not with a reading: \"N/A\""),
        ("power2_input", "412.5", "the meter answers, but not with a reading: \"412.5\""),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
        let message = refusal(&format!("hwmon:{}", folder.path().join(name).display()));
        assert!(message.starts_with(start), "{message}");
    }
    assert!(refusal(&format!("hwmon:{}/power3_input", folder.path().display())).starts_with("there is no such file"));
}
