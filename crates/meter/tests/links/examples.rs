//! The programs in `examples/meters`, against a mock of ipmitool and a mock of a Redfish service.

use crate::{connect, gap_s, record, refusal, watts};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::{fs, thread};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/meters");

/// An ipmitool that notes its arguments, and fails its fourth call. Returns the meter that uses it.
fn ipmi_meter(folder: &Path, watts: u32, state: &str) -> String {
    let script = format!(
        r#"#!/bin/sh
echo "$*" >> "$0.calls"
[ "$(wc -l < "$0.calls")" = 4 ] && exit 1
echo "    Instantaneous power reading:                   {watts} Watts"
echo "    Average power reading over sample period:       95 Watts"
echo "    Power reading state is:                   {state}"
"#
    );
    fs::write(folder.join("ipmitool"), script).unwrap();
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    fs::set_permissions(folder.join("ipmitool"), executable).unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    format!("command:env 'PATH={path}' '{EXAMPLES}/ipmi_power.py' --interval 0.1 -- -I open")
}

#[test]
fn ipmi_gives_the_instant_power_and_a_failed_call_is_a_gap() {
    let folder = tempfile::tempdir().unwrap();
    let (samples, _) = record(&mut connect(&ipmi_meter(folder.path(), 412, "activated")).unwrap(), 4);
    assert!(samples.iter().all(|sample| sample.power_w == 412.0), "{samples:?}");
    assert!(samples.windows(2).any(|pair| gap_s(pair) > 0.01), "{samples:?}");
    let calls = fs::read_to_string(folder.path().join("ipmitool.calls")).unwrap();
    assert!(calls.starts_with("-I open dcmi power reading\n"), "{calls}");
}

#[test]
fn a_controller_that_does_not_measure_gives_no_reading() {
    for (watts, state) in [(0, "activated"), (412, "deactivated")] {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(refusal(&ipmi_meter(folder.path(), watts, state)), "the program has ended, with status 1");
    }
}

fn redfish_document(path: &str) -> Option<&'static str> {
    Some(match path {
        "/new" => r#"{"Model": "R760", "SerialNumber": "A17", "EnvironmentMetrics": {"@odata.id": "/metrics"}}"#,
        "/old" => r#"{"EnvironmentMetrics": {"@odata.id": "/blank"}, "Power": {"@odata.id": "/power"}}"#,
        "/broken" => r#"{"EnvironmentMetrics": {"@odata.id": "/blank"}}"#,
        "/metrics" => r#"{"PowerWatts": {"Reading": 374.5}}"#,
        "/blank" => r#"{"PowerWatts": {"Reading": null}}"#,
        "/power" => r#"{"PowerControl": [{"PowerConsumedWatts": 512}]}"#,
        _ => return None,
    })
}

/// Serves the user `lab` with the password `secret`. Returns the meter that reads one of its chassis.
fn redfish_meter(chassis: &str, password: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (stream, _) = listener.accept().unwrap();
        let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
        while let Some(request) = lines.next() {
            let headers: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
            let is_known = headers.contains(&"Authorization: Basic bGFiOnNlY3JldA==".to_owned());
            let (status, body) = match redfish_document(request.split(' ').nth(1).unwrap()) {
                Some(body) if is_known => ("200 OK", body),
                Some(_) => ("401 Unauthorized", ""),
                None => ("404 Not Found", ""),
            };
            let response = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            let _may_have_gone = (&stream).write_all(response.as_bytes());
        }
    });
    let login = format!("REDFISH_USER=lab REDFISH_PASSWORD={password}");
    format!("command:env {login} '{EXAMPLES}/redfish_power.py' http://{address}{chassis} --interval 0.05")
}

#[test]
fn redfish_gives_the_power_of_a_new_or_an_old_controller() {
    let mut meter = connect(&redfish_meter("/new", "secret")).unwrap();
    assert_eq!(meter.identity(), "Redfish, R760, serial number A17");
    assert_eq!(watts(&mut meter, 3), [374.5; 3]);
    assert_eq!(watts(&mut connect(&redfish_meter("/old", "secret")).unwrap(), 3), [512.0; 3]);
}

#[test]
fn redfish_gives_no_reading_without_a_login_a_chassis_or_a_working_sensor() {
    for (chassis, password) in [("/new", "wrong"), ("/none", "secret"), ("/broken", "secret")] {
        assert_eq!(refusal(&redfish_meter(chassis, password)), "the program has ended, with status 1");
    }
}
