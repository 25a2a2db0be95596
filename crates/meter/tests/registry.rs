//! The registry, and the settings that are read and checked against it.
#![cfg(test)]

use picojoule_meter::{check, interval_s, kinds, meters_can_be_fitted, model, models, parse_meter, slowest_meter_s};
use picojoule_types::{GpuChoice, MeasuringPoint, MeterConfig, Rig};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
struct RigFile {
    #[serde(deserialize_with = "picojoule_meter::deserialize_meters")]
    meter: Vec<MeterConfig>,
}

fn wired(kind: &str) -> MeterConfig {
    model(kind).unwrap().wired_to_the_card("port")
}

fn rig(meters: Vec<MeterConfig>) -> Rig {
    Rig { name: String::new(), gpu: GpuChoice::default(), nvml_poll_ms: 50, meters }
}

#[test]
fn the_manual_names_every_meter() {
    let manual = include_str!("../../../docs/reference/meters.md");
    let rows = manual.lines().filter_map(|line| line.strip_prefix('|'));
    let first_cells: Vec<&str> = rows.filter_map(|row| row.split('|').next()).collect();
    for model in models() {
        let name = format!("`{}`", model.name);
        assert!(first_cells.iter().any(|cell| cell.contains(&name)), "docs/reference/meters.md has no row for {name}");
    }
}

#[test]
fn every_meter_has_a_name_of_its_own_and_settings_that_pass() {
    for each in models() {
        assert_eq!(each.name, each.name.to_ascii_lowercase());
        assert_eq!(models().filter(|other| other.name == each.name).count(), 1, "{}", each.name);
        check(&each.wired_to_the_card("port")).unwrap();
    }
}

#[test]
fn every_kind_in_the_help_can_be_given_with_a_port_in_any_case() {
    for kind in kinds() {
        let config = parse_meter(&format!("{}:usb:A1", kind.to_uppercase())).unwrap();
        assert_eq!(config.source().name, format!("{kind}:usb:A1"));
    }
    assert_eq!(parse_meter("pmd2:x").unwrap().point, MeasuringPoint::Board);
    assert_eq!(parse_meter("wt310:x").unwrap().point, MeasuringPoint::Wall);
}

#[test]
fn a_bad_kind_and_port_is_explained() {
    for (text, start) in [
        ("pmd2", "write a meter as KIND:PORT"),
        ("pmd2:", "write a meter as KIND:PORT"),
        ("PMD:x", "there is no meter `PMD`; the kinds are pmd-usb, pmd2, "),
        ("pmd2:tcp:meter:5025", "only SCPI meters can be on the network"),
        ("wt310:tcp:meter", "write a network port as tcp:HOST:PORT"),
        ("wt310:vxi11:", "write a network port as tcp:HOST:PORT"),
        ("command: ", "the command is empty"),
        ("command:read 'it", "the command has a quote that is not closed"),
        ("command:read | cut", "the command is run without a shell"),
        ("command:one\ntwo", "the command must be one line"),
        ("scpi:x", "kind `scpi` needs a rig file"),
    ] {
        let message = parse_meter(text).unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn an_unknown_kind_is_refused_at_its_line_in_a_rig_file() {
    let error = toml::from_str::<RigFile>("[[meter]]\nport = 'x'\nkind = 'pmd'").unwrap_err().to_string();
    assert!(error.contains("line 3, column 8"), "{error}");
    assert!(error.contains("there is no meter `pmd`"), "{error}");
}

#[test]
fn settings_that_a_meter_cannot_have_are_refused() {
    for (kind, point, more, message) in [
        ("pmd-usb", "board", "", "`rails` is empty; this pmd-usb has pcie1, pcie2, eps1, eps2"),
        ("pmd-usb", "board", "rails = ['x']", "there is no rail `x`; this pmd-usb has pcie1, pcie2, eps1, eps2"),
        ("pmd2", "board", "rails = ['5v', '5V']", "the rail `5V` is listed twice; this pmd2 has atx12v"),
        ("pmd2", "board", "rails = ['5v']\nother_rails = { x = 'a fan' }", "there is no rail `x`; this pmd2 has"),
        ("pmd2", "board", "rails = ['5v']\nother_rails = { 5V = 'a fan' }", "the rail `5V` is in `other_rails`, but"),
        ("pmd2", "board", "rails = ['all']\nother_rails = { 5v = 'a fan' }", "the rail `5v` is in `other_rails`, but"),
        ("pmd2", "board", "rails = ['5v']\nother_rails = { eps1 = ' ' }", "in `other_rails`, say what `eps1` is"),
        ("powersensor3", "board", "rails = ['a']\nother_rails = { A = 'b' }", "the rail `A` is in `other_rails`, but"),
        ("wt310", "wall", "other_rails = { a = 'b' }", "a wt310 has no rails to choose from"),
        ("powersensor3", "board", "", "`rails` is empty; name its sensor pairs"),
        ("wt310", "wall", "rails = ['all']", "a wt310 has no rails to choose from"),
        ("pzem-004t", "wall", "baud = 300", "a pzem-004t cannot run at 300 baud; choose from [9600]"),
        ("benchlab", "wall", "rails = ['all']", "a benchlab measures DC rails"),
        ("command", "wall", "baud = 9600", "kind `command` has no `baud`"),
        ("hwmon", "wall", "interval_ms = 0", "`interval_ms` must be 1 to 60000"),
        ("wt310", "wall", "interval_ms = 50", "kind `wt310` takes no `interval_ms`"),
        ("watts-up", "slot", "", "a watts-up measures only mains"),
        ("wt210", "wall", "uncertainty_percent = nan", "`uncertainty_percent` must be 0 to 100"),
        ("wt210", "wall", "slot_share = 0.1", "`slot_share` means nothing at this `point`"),
        ("wt210", "wall", "scpi = { identity = 'a', query = 'b', interval_ms = 50 }", "[meter.scpi] is only for"),
        ("scpi", "wall", "scpi = { identity = 'a', query = 'b', interval_ms = 1 }", "in [meter.scpi], `interval_ms`"),
    ] {
        let text = format!("[[meter]]\nkind = '{kind}'\nport = 'x'\npoint = '{point}'\n{more}");
        let file: RigFile = toml::from_str(&text).unwrap();
        let error = check(&file.meter[0]).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn only_quick_meters_that_see_the_board_are_fitted() {
    let on_the_board = |kind| MeterConfig { point: MeasuringPoint::Board, ..wired(kind) };
    assert!(meters_can_be_fitted(&rig(vec![on_the_board("wt310"), wired("watts-up")])));
    assert!(!meters_can_be_fitted(&rig(vec![on_the_board("gpm-8213")])));
    assert!(!meters_can_be_fitted(&rig(vec![wired("wt310")])));
    assert_eq!(slowest_meter_s(&rig(vec![wired("pmd2"), wired("pzem-004t")])), 0.25);
}

#[test]
fn a_rig_file_sets_the_interval_of_a_meter_that_it_describes() {
    let mut config = wired("scpi");
    config.scpi.as_mut().unwrap().interval_ms = 40;
    assert_eq!(interval_s(&config), 0.04);
}

#[test]
fn a_program_or_a_file_is_fitted_only_if_the_rig_file_says_that_it_is_quick() {
    for kind in ["command", "hwmon"] {
        let on_the_board = MeterConfig { point: MeasuringPoint::Board, ..wired(kind) };
        assert!(!meters_can_be_fitted(&rig(vec![on_the_board.clone()])));
        assert!(meters_can_be_fitted(&rig(vec![MeterConfig { interval_ms: Some(20), ..on_the_board }])));
    }
}

#[test]
fn keys_that_are_not_set_are_not_written_so_that_earlier_releases_can_read_them() {
    let written = toml::to_string(&wired("scpi")).unwrap();
    assert_eq!(written.matches("interval_ms").count(), 1, "{written}");
    assert!(!written.contains("other_rails"), "{written}");
    assert!(!written.contains("error_query"), "{written}");
}
