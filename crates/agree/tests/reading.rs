//! Logs that are easily misread.
#![cfg(test)]

use picojoule_agree::{Log, LogError, LogNote, LogOptions, read_log};

fn read(bytes: impl AsRef<[u8]>, is_meter: bool) -> Result<Log, LogError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    read_log(file.path(), &LogOptions { is_meter, ..LogOptions::default() })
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
        assert!(
            log.notes.iter().any(|note| note.to_string().contains(&format!("{glitch_w:.0} W after 20."))),
            "{:?}",
            log.notes
        );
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
    assert_eq!(reversed.columns, plain.columns);
    assert!(reversed.notes.contains(&LogNote::Reversed));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, table("time_s,a_w,b_w", 0.1, |time_s, watts| format!("{time_s},{watts},-30"))).unwrap();
    let options = LogOptions { is_meter: true, columns: vec!["a".into(), "b".into()], ..LogOptions::default() };
    assert!(matches!(read_log(file.path(), &options), Err(LogError::ReversedColumn(name)) if name == "b"));

    let grouped = table("time_s;power [mW]", 0.1, |time_s, watts| {
        format!("{};{watts:.3}", format!("{time_s:.3}").replace('.', ","))
    });
    // The decimal commas of the times show that the points group digits.
    assert_load(&read(grouped, true).unwrap(), 0.001);
    let in_doubt = table("time_s;power [mW]", 1.0, |time_s, watts| format!("{time_s};{watts:.3}"));
    assert!(read(&in_doubt, true).unwrap_err().to_string().contains("groups thousands"));
    assert_load(&read_with(in_doubt, LogOptions { watts_per_unit: Some(1.0), ..meter(&[]) }).unwrap(), 0.001);
}

fn meter(columns: &[&str]) -> LogOptions {
    LogOptions {
        is_meter: true,
        columns: columns.iter().map(|name| name.to_string()).collect(),
        ..LogOptions::default()
    }
}

fn read_with(text: String, options: LogOptions) -> Result<Log, LogError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    read_log(file.path(), &options)
}

/// Its one column is the load, at the right times.
#[track_caller]
fn assert_load(log: &Log, within_w: f64) {
    assert_eq!(log.columns.len(), 1, "{:?}", log.notes);
    let samples = &log.columns[0].samples;
    assert!(samples.len() >= 399, "{} samples", samples.len());
    for &(time_s, watts) in samples {
        let due_w = load_w((time_s * 10.0).round() / 10.0);
        // Rounding decides on which side of an edge a time falls.
        let is_on_edge = (time_s + 0.01) % 7.0 < 0.02 || (time_s + 4.01) % 7.0 < 0.02;
        assert!(is_on_edge || (watts - due_w).abs() <= within_w, "{watts} W at {time_s} s: {:?}", log.notes);
    }
}

fn clock(time_s: f64) -> String {
    format!("12:{:02}:{:06.3}", (time_s / 60.0).floor(), time_s % 60.0)
}

#[test]
fn each_tools_log_of_the_card_gives_its_power() {
    let each_second = LogOptions { seconds_per_unit: Some(1.0), ..LogOptions::default() };
    let second_gpu = LogOptions { device: Some("1".into()), ..LogOptions::default() };
    let stats = |time_s: f64, watts| {
        let time_us = 1.7e15 + time_s * 1e6;
        format!("0, pwrDraw , {time_us}, 30\n1, temp , {time_us}, 40\n1, pwrDraw , {time_us}, {watts:.2}")
    };
    let dated_dmon = "#Date  Time  gpu  pwr  mtemp\n#YYYYMMDD  HH:MM:SS  Idx  W  C";
    let sensors = "Date , Board Power Draw [W] , GPU Chip Power Draw [W] , Power Consumption (%) [% TDP] ,";
    for (text, options) in [
        (table("power.draw [W]", 1.0, |_, watts| format!("{watts:.2} W")), &each_second),
        (table("", 1.0, |_, watts| format!("{watts:.2}")), &each_second),
        (
            table("", 1.0, |time_s, watts| format!("2025/11/17 {}, 7 %, {watts:.2} W, 300.00 W", clock(time_s))),
            &each_second,
        ),
        (table("", 1.0, stats), &second_gpu),
        (table("", 1.0, |t, watts| format!("{0}, 0, 30 W\n{0}, 1, {watts:.2} W", clock(t))), &second_gpu),
        (
            table(dated_dmon, 1.0, |time_s, watts| format!(" 20251117  {}  1  {watts:.2}  -", clock(time_s))),
            &second_gpu,
        ),
        (
            table("#Entity  POWER  SMCLK\nID  W", 1.0, |_, watts| format!("GPU 0  30  9\nGPU 1  {watts:.3}  9")),
            &second_gpu,
        ),
        (table("time_s,gpu0_w,gpu1_w", 1.0, |time_s, watts| format!("{time_s},30,{watts}")), &second_gpu),
        (
            table("time_s,watts,device_id", 1.0, |time_s, watts| format!("{time_s},30,0\n{time_s},{watts},1")),
            &second_gpu,
        ),
        (
            table(sensors, 1.0, |time_s, watts| format!("2025-11-17 {} , {watts} , 40 , 17 ,", clock(time_s))),
            &each_second,
        ),
    ] {
        let log = read_with(text.clone(), options.clone()).unwrap_or_else(|error| panic!("{error}: {}", &text[..200]));
        assert_load(&log, 0.006);
    }
}

#[test]
fn each_kind_of_meters_log_gives_the_boards_power() {
    let ptdaemon = |time_s, watts: f64| {
        format!(
            "Time,03-04-2025 {},Watts,{watts:.3},Volts,-1,Mark,notset,Ch1,Watts,20,Volts,230,Ch2,Watts,9,Volts,230",
            clock(time_s)
        )
    };
    let by_sensor =
        |time_s, watts: f64| format!("{time_s},slot,20\n{time_s},8-pin,{}\n{time_s},Board,{watts}", watts - 20.0);
    let with_units = |time_s, watts: f64| format!("{time_s},volts,12,V\n{time_s},load,{},mW", watts * 1e3);
    let rails = |time_s, watts: f64| format!("{time_s},12,{},3.3,1000", (watts - 3.3) / 12.0);
    let counter =
        |time_s: f64, _| format!("{time_s},{}", (0..=time_s as u32).map(|at| load_w(at.into())).sum::<f64>() / 3600.0);
    let cases: [(String, &[&str]); 14] = [
        (table("", 1.0, ptdaemon), &[]),
        (
            table("time_s,Total Power,GPU Power,CPU Power", 1.0, |t, watts| format!("{t},{},{watts},17", watts + 17.0)),
            &[],
        ),
        (table("time_s,pcie1_w,slot_w,total_w", 1.0, |t, watts| format!("{t},{},17,{watts}", watts - 17.0)), &[]),
        (table("time_s,sensor,power_w", 1.0, by_sensor), &[]),
        (table("time_s,sensor,power_w", 1.0, by_sensor), &["slot", "8-pin"]),
        (table("time_s,name,value,unit", 1.0, with_units), &[]),
        (table("time_s,Voltage (V),Current (mA)", 1.0, |t, watts| format!("{t},12.5,{}", watts * 80.0)), &[]),
        (table("time_s,aux_v,aux_a,slot_v,slot_ma", 1.0, rails), &["aux", "slot"]),
        (table("time_s,Volts,Amps,PF", 1.0, |t, watts| format!("{t},250,{},0.5", watts / 125.0)), &[]),
        (table("time_s,bus_voltage_V,shunt_voltage_mV,I", 1.0, |t, watts| format!("{t},10,3,{}", watts / 10.0)), &[]),
        (table("Date,Time,Watts", 1.0, |t, watts| format!("45115,{:.10},{watts}", 0.5 + t / 86_400.0)), &[]),
        (table("time_s,Watt-Hours", 1.0, counter), &[]),
        (
            table("Time,Power (\u{fffd}W)", 1.0, |t, watts| format!("{:.10},{}", 45_115.5 + t / 86_400.0, watts * 1e6)),
            &[],
        ),
        (table("Zeit;Leistung\ns;W", 1.0, |t, watts| format!("{t};{watts:.4}").replace('.', ",")) + "Total;9", &[]),
    ];
    for (text, columns) in cases {
        let log = read_with(text.clone(), meter(columns)).unwrap_or_else(|error| panic!("{error}: {}", &text[..200]));
        assert_load(&log, 0.006);
    }
    let start_s = |text| read_with(text, meter(&[])).unwrap().start_unix_s.unwrap().round();
    assert_eq!(start_s(table("", 1.0, ptdaemon)), 1_741_089_600.0);
    assert_eq!(
        start_s(table("t,watts", 1.0, |t, watts| format!("{},{watts}", 45_115.5 + t / 86_400.0))),
        1_688_817_600.0
    );
}

#[test]
fn a_meters_log_that_does_not_say_which_is_the_board_is_refused() {
    for (header, cells, cause) in [
        ("total_w,cpu_w", "300,40", "several power columns"),
        ("pcie_w,eps_w,total_w", "260,40,300", "several power columns"),
        ("gpu0_w,gpu1_w,total_w", "260,40,300", "several power columns"),
        ("gpu0_w,gpu1_w,gpu_total_w", "260,40,300", "several power columns"),
        ("pcie_v,pcie_a,slot_w", "12,20,40", "several power columns"),
        ("pcie_v,pcie_a,slot_a", "12,20,3", "not each of its currents has a voltage"),
        ("gpu_w,slot_v,slot_a", "260,12,3", "several power columns"),
        ("gpu_w,gpu_memory_w,total_w", "260,40,300", "several power columns"),
        ("total_w,cpu_j", "300,40", "several power columns"),
        ("I1", "20", "none of its columns is known as power"),
        ("energy", "40", "none of its columns is known as power"),
        ("cpu_w", "40", "another part"),
        ("Volts,Amps", "230,1.5", "no power factor"),
        ("Power?W", "40", "may have been a µ"),
    ] {
        let text = table(&format!("time_s,{header}"), 1.0, |time_s, _| format!("{time_s},{cells}"));
        let error = read_with(text, meter(&[])).unwrap_err().to_string();
        assert!(error.contains(cause), "{header}: {error}");
    }
    let named = table("time_s,ch,watts", 1.0, |time_s, watts| format!("{time_s},1,20\n{time_s},2,{watts}"));
    assert!(read_with(named.clone(), meter(&[])).unwrap_err().to_string().contains("several sensors: `1`, `2`"));
    assert_load(&read_with(named, meter(&["2"])).unwrap(), 0.0);
    let unnamed = table("time_s,watts", 1.0, |time_s, watts| format!("{time_s},20\n{time_s},{watts}"));
    assert!(matches!(read_with(unnamed, meter(&[])), Err(LogError::UnnamedDevices)));
}

#[test]
fn volts_and_amps_are_paired_by_any_of_their_names_and_in_rows() {
    let rails = |time_s: f64, watts: f64| format!("{time_s},12,{},3.3,2", (watts - 6.6) / 12.0);
    let one_supply = |time_s: f64, watts: f64| format!("{time_s},12,{},2", watts / 12.0 - 2.0);
    let mains =
        |time_s: f64, watts: f64| format!("{time_s},amps,{}\n{time_s},volts,250\n{time_s},PF,0.5", watts / 125.0);
    let rails_in_rows = |t: f64, watts: f64| {
        format!(
            "{t},slot,voltage,3.3\n{t},slot,current,2\n{t},aux,voltage,12\n{t},aux,current,{}",
            (watts - 6.6) / 12.0
        )
    };
    let cases: [(String, &[&str]); 10] = [
        (table("time_s,V1,I1,V2,I2", 1.0, rails), &["1", "2"]),
        (table("time_s,aux_v,aux_i,slot_v,slot_i", 1.0, rails), &["aux", "slot"]),
        (table("time_s,Voltage,Current,Voltage,Current", 1.0, rails), &["voltage x current"]),
        (table("time_s,Voltage,Current1,Current2", 1.0, one_supply), &["1", "2"]),
        (table("time_s,Voltage,Current1,Current2", 1.0, one_supply), &["Voltage", "Current1", "Current2"]),
        (table("time_s,gpu_v,gpu_a,cpu_w", 1.0, |t, watts| format!("{t},12,{},30", watts / 12.0)), &[]),
        (table("time_s,Vrms,Irms,PF", 1.0, |t, watts| format!("{t},250,{},0.5", watts / 125.0)), &[]),
        (
            table("time_s,V1,I1,PF1,V2,I2,PF2", 1.0, |t, w| format!("{t},100,1,0.2,250,{},0.5", (w - 20.0) / 125.0)),
            &["1", "2"],
        ),
        (table("time_s,name,value", 1.0, mains), &[]),
        (table("time_s,rail,metric,value", 1.0, rails_in_rows), &["aux", "slot"]),
    ];
    for (text, columns) in cases {
        let log = read_with(text.clone(), meter(columns)).unwrap_or_else(|error| panic!("{error}: {}", &text[..200]));
        assert_load(&log, 0.006);
    }
}

#[test]
fn what_interrupts_a_log_shifts_none_of_its_readings() {
    let each_second = LogOptions { seconds_per_unit: Some(1.0), ..LogOptions::default() };
    let failing =
        |time_s: f64, watts: f64| if time_s == 50.0 { "[Unknown Error]".into() } else { format!("{watts:.2} W") };
    assert_load(&read_with(table("power.draw [W]", 1.0, failing), each_second).unwrap(), 0.006);

    let dcgm = |time_s: f64, watts: f64| {
        let header = if time_s % 12.0 == 0.0 { "#Entity  POWER\nID  W\n" } else { "" };
        if time_s == 50.0 { "GPU 0  N/A".into() } else { format!("{header}GPU 0  {watts:.3}") }
    };
    assert_load(&read(table("", 1.0, dcgm), false).unwrap(), 0.006);

    let no_header = table("", 1.0, |time_s, watts| format!("2025/11/17 {}, {watts:.2} W", clock(time_s)));
    let with_error = no_header.replacen("W\n", "W\nUnable to determine the device handle: Unknown Error\n", 1);
    assert_load(&read(with_error, false).unwrap(), 0.006);
    assert_load(&read(no_header + "2025/11/17 12:06:4", false).unwrap(), 0.006);

    let ptdaemon = |time_s: f64, watts: f64| {
        let time = format!("Time,03-04-2025 {}", clock(time_s));
        let notice = if time_s == 9.0 { format!("{time},NOTICE,Range changed\n") } else { String::new() };
        format!("{notice}{time},Watts,{watts:.3},Analyzer1,{time},Watts,20,Mark,a,Analyzer2,{time},Watts,9")
    };
    assert_load(&read(table("", 1.0, ptdaemon), true).unwrap(), 0.006);

    let counter = |time_s: f64, _| format!("{time_s},{}", if time_s == 50.0 { 0.0 } else { 9000.0 + 80.0 * time_s });
    let log = read(table("time_s,energy_j", 1.0, counter), true).unwrap();
    assert!(log.columns[0].samples.iter().all(|(_, watts)| *watts == 80.0));
}

#[test]
fn only_the_gpu_that_is_named_is_taken() {
    let gpu = |id: &str| LogOptions { device: Some(id.into()), ..LogOptions::default() };
    let first_gpu = table("time_s,gpu0_w", 1.0, |time_s, watts| format!("{time_s},{watts}"));
    assert_load(&read_with(first_gpu.clone(), gpu("0")).unwrap(), 0.0);
    assert!(read_with(first_gpu, gpu("1")).unwrap_err().to_string().contains("`gpu0`"));
    let by_serial = |time_s: f64, watts: f64| format!("{time_s},1320000000001,30\n{time_s},1320000000002,{watts}");
    assert_load(&read_with(table("time_s,serial,power_w", 1.0, by_serial), gpu("GPU-1320000000002")).unwrap(), 0.0);
}

#[test]
fn a_last_line_counts_unless_it_is_cut() {
    let whole = table("time_s,watts", 1.0, |time_s, watts| format!("{time_s},{watts:.2}"));
    let text = whole.trim_end();
    assert_eq!(read(text, true).unwrap(), read(&whole, true).unwrap());
    for missing in 1..8 {
        let log = read(&text[..text.len() - missing], true).unwrap();
        assert_eq!(log.columns[0].samples.len(), 399);
        assert_eq!(log.notes, [LogNote::CutLastLine]);
    }
}

#[test]
fn a_log_of_several_blocks_reads_the_same_in_either_order() {
    let rows: Vec<String> = (0..1_200_000).map(|row| format!("{},{}\n", row * 50, 100 + row / 20_000)).collect();
    for body in [rows.concat(), rows.into_iter().rev().collect()] {
        let log = read(format!("time_us,watts\n{body}"), true).unwrap();
        let samples = &log.columns[0].samples;
        assert!((57_000..=60_001).contains(&samples.len()), "{}", samples.len());
        assert!(samples.iter().all(|(time_s, watts)| (watts - 99.5 - time_s).abs() <= 0.502));
    }
}
