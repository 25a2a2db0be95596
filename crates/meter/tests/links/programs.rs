//! Programs that print watts, and programs that do not.

use crate::{connect, gap_s, record, refusal, watts};
use std::time::{Duration, Instant};
use std::{fs, thread};

fn shell(script: &str) -> String {
    format!("command:sh -c '{script}'")
}

#[test]
fn watts_are_read_after_a_banner_and_a_remark_names_the_meter() {
    let script = "echo Watts; echo \"# PDU 7, serial number A17\"; while :; do echo 412.5; sleep 0.02; done";
    let mut meter = connect(&shell(script)).unwrap();
    assert_eq!(meter.identity(), "PDU 7, serial number A17");
    assert_eq!(watts(&mut meter, 5), [412.5; 5]);
}

#[test]
fn a_line_with_a_time_is_dated_by_it_and_counted_once() {
    // Each reading is printed twice, and late.
    let script = "while :; do t=$(date +%s.%N); sleep 0.3; echo $t 200; echo $t 999; done";
    let mut meter = connect(&shell(script)).unwrap();
    let start = Instant::now();
    let (samples, _) = record(&mut meter, 3);
    assert!(samples.iter().all(|sample| sample.power_w == 200.0), "{samples:?}");
    // The host's clock starts with the recording, and the last line has only just come.
    assert!(start.elapsed().as_secs_f64() - samples[2].time_s > 0.25, "{samples:?}");
    assert!(refusal(&shell("echo 1700000000 200")).starts_with("the program prints \"1700000000 200\", but this"));
}

#[test]
fn a_pause_and_a_line_that_is_no_number_are_gaps() {
    let steady = "for i in 1 2 3 4 5 6; do echo 100; sleep 0.05; done";
    let script = format!("{steady}; sleep 1; echo 200; sleep 0.05; echo nan; sleep 0.05; echo 300; sleep 0.05");
    let (samples, error) = record(&mut connect(&shell(&script)).unwrap(), 100);
    let [.., _, paused, garbled] = samples[..] else { panic!("{samples:?}") };
    assert_eq!([paused.power_w, garbled.power_w], [200.0, 300.0]);
    assert!(gap_s(&samples[samples.len() - 3..]) > 0.5, "{samples:?}");
    assert!(gap_s(&samples[samples.len() - 2..]) > 0.0, "{samples:?}");
    assert_eq!(error.unwrap().to_string(), "the program has ended, with status 0");
}

#[test]
fn lines_that_come_together_share_the_time_before_them() {
    let mut meter = connect(&shell("while :; do printf \"100\\n300\\n\"; sleep 0.2; done")).unwrap();
    let (samples, _) = record(&mut meter, 4);
    assert_eq!([samples[2].power_w, samples[3].power_w], [100.0, 300.0]);
    assert!((samples[2].span_s - samples[3].span_s).abs() < 0.05, "{samples:?}");
}

#[test]
fn a_program_that_gives_no_reading_is_told_what_it_did() {
    for (command, start) in [
        ("command:./no-such-program".into(), "the program `./no-such-program` cannot be started: No such file"),
        (
            "command:Cargo.toml".into(),
            "the program `Cargo.toml` cannot be started: No such file or directory (os error 2); for",
        ),
        (shell("exit 3"), "the program has ended, with status 3"),
        (shell("echo 412 W"), "the program prints \"412 W\", which is no reading"),
        ("command:yes no".into(), "the program prints \"no\", which is no reading"),
        ("command:cat /dev/zero".into(), "the program prints \""),
    ] {
        let message = refusal(&command);
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn no_shell_sees_the_text() {
    let folder = tempfile::tempdir().unwrap();
    let witness = folder.path().join("witness");
    let message = refusal(&format!("command:echo $(touch {0}) `touch {0}`;touch {0}", witness.display()));
    assert!(message.starts_with("the program prints \"$(touch "), "{message}");
    assert!(!witness.exists());
}

#[test]
fn the_program_and_its_children_are_ended_even_if_they_ignore_the_request() {
    let script = "trap \"\" TERM; sleep 20 & echo \"# $$ $!\"; echo 1; wait";
    let meter = connect(&shell(script)).unwrap();
    let ids = meter.identity();
    let is_running = |id: &str| fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    assert_eq!(ids.split(' ').filter(|id| is_running(id)).count(), 2);
    drop(meter);
    let have_ended = || {
        thread::sleep(Duration::from_millis(10));
        !ids.split(' ').any(is_running)
    };
    assert!((0..500).any(|_| have_ended()));
}
