//! Logs that are easily misread.
#![cfg(test)]

use picojoule_tabular::{Log, LogError, Options};

fn read(bytes: impl AsRef<[u8]>, is_meter: bool) -> Result<Log, LogError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    picojoule_tabular::read(file.path(), &Options { is_meter, ..Options::default() })
}

/// Rest and load by turns, with some ripple.
fn load_w(time_s: f64) -> f64 {
    (if time_s % 7.0 < 3.0 { 60.0 } else { 250.0 }) + (time_s * 77.0).sin()
}

/// 400 rows, `step_s` apart.
fn table(header: &str, step_s: f64, row: impl Fn(f64, f64) -> String) -> String {
    let times_s = (0..400).map(|at| f64::from(at) * step_s);
    times_s.fold(format!("{header}\n"), |text, time_s| text + &row(time_s, load_w(time_s)) + "\n")
}

#[test]
fn a_meters_log_in_utf16_is_no_raw_stream() {
    let text = table("Datum;Uhrzeit;Leistung [W]", 0.1, |time_s, watts| {
        format!("14.11.2023;22:13:{}", format!("{time_s:09.6};{watts:.2}").replace('.', ","))
    });
    for mark in ["", "\u{feff}"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<u8> = format!("{mark}{text}").encode_utf16().flat_map(order).collect();
            assert_eq!(read(bytes, true).unwrap(), read(&text, true).unwrap());
        }
    }
}

#[test]
fn several_gpus_are_noticed_without_a_column_that_names_them() {
    const HEADER: &str = "time_s, power.draw [W]";
    for (step_s, apart_s) in [(0.04, 0.002), (1.003, 0.02), (1.003, 0.0), (0.02, 0.01)] {
        let two = table(HEADER, step_s, |time_s, _| {
            let watts = load_w((time_s * 10.0).floor() / 10.0);
            format!("{time_s:.3}, {watts:.2}\n{:.3}, {:.2}", time_s + apart_s, watts * 1.1)
        });
        assert!(matches!(read(two, false), Err(LogError::UnnamedDevices)), "{step_s} {apart_s}");
    }
    let by_serial =
        table("time_s, serial, power.draw [W]", 0.1, |time_s, watts| format!("{time_s}, 1, {watts}\n{time_s}, 2, 50"));
    assert!(read(by_serial, false).unwrap_err().to_string().contains("such as `1` and `2`"));

    let in_step_with_polls =
        table(HEADER, 0.1, |time_s, _| format!("{time_s:.3}, {}", 60.0 + (time_s * 10.0).round() % 2.0 * 200.0));
    let whole_seconds = table(HEADER, 0.2, |time_s, watts| format!("{}, {watts:.2}", time_s.floor()));
    let paused =
        table(HEADER, 0.04, |time_s, watts| format!("{:.3}, {watts}", time_s + (time_s / 8.0).floor() * 3600.0));
    for one_gpu in [in_step_with_polls, whole_seconds, paused] {
        read(one_gpu, false).unwrap();
    }
}

#[test]
fn outliers_are_left_out_and_named_but_a_load_of_pulses_stays() {
    for (is_meter, glitch_w, rows) in [(true, 2400.0, 2), (true, 0.0, 1), (false, 4_294_967.29, 3)] {
        let is_glitch = |time_s: f64| (200..200 + rows).contains(&((time_s * 10.0).round() as usize));
        let text = table("time_s,power", 0.1, |time_s, watts| {
            format!("{time_s},{}", if is_glitch(time_s) { glitch_w } else { watts })
        });
        let log = read(text, is_meter).unwrap();
        assert_eq!(log.columns[0].samples.len(), 400 - rows);
        assert!(log.notes.concat().contains(&format!("{glitch_w:.0} W after 20.")), "{:?}", log.notes);
    }
    let pulses = table("time_s,power_w", 1.0, |time_s, _| {
        format!("{time_s},{}", time_s.sin() + if time_s % 100.0 == 50.0 { 300.0 } else { 30.0 })
    });
    assert_eq!(read(pulses, true).unwrap().columns[0].samples.len(), 400);
}

#[test]
fn a_reversed_sensor_and_grouped_milliwatts_are_named() {
    let plain = read(table("time_s,power_w", 0.1, |time_s, watts| format!("{time_s},{watts}")), true).unwrap();
    let reversed = read(table("time_s,power_w", 0.1, |time_s, watts| format!("{time_s},-{watts}")), true).unwrap();
    assert!(reversed.columns == plain.columns && reversed.notes.concat().contains("wrong way round"));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, table("time_s,a_w,b_w", 0.1, |time_s, watts| format!("{time_s},{watts},-30"))).unwrap();
    let options = Options { is_meter: true, columns: vec!["a".into(), "b".into()], ..Options::default() };
    assert!(
        matches!(picojoule_tabular::read(file.path(), &options), Err(LogError::ReversedColumn(name)) if name == "b")
    );

    let grouped = table("time_s;power [mW]", 0.1, |time_s, watts| {
        format!("{};{watts:.3}", format!("{time_s:.3}").replace('.', ","))
    });
    assert!(read(&grouped, true).unwrap_err().to_string().contains("groups thousands"));
    std::fs::write(&file, grouped).unwrap();
    let as_watts = Options { is_meter: true, watts_per_unit: Some(1.0), ..Options::default() };
    let (time_s, watts) = picojoule_tabular::read(file.path(), &as_watts).unwrap().columns[0].samples[40];
    assert!(time_s == 4.0 && (watts - load_w(4.0)).abs() < 0.001);
}
