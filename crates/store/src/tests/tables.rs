use super::{check_versions, refusal};
use crate::*;
use picojoule_types::{Flag, Format, MemoryLevel, Origin, Row, Sensor, Status, Table};
use std::fs;
use tempfile::{TempDir, tempdir};

/// With a cell of every kind, and texts that CSV and spreadsheets trip over.
fn table() -> Table {
    let mut table = Table::new(Origin::Hardware, "NVIDIA H100".into(), Sensor::NvmlInstant);
    let measured = Row {
        family: "memory".into(),
        status: Status::Ok,
        flags: vec![Flag::PowerCapped, Flag::OneRate],
        energy_pj: Some(0.1 + 0.2),
        ci_low_pj: Some(1e-7),
        ci_high_pj: Some(100.0),
        rate_per_s: Some(2.5e13),
        visits: 12,
        level: Some(MemoryLevel::L2),
        aliases: vec!["ld.global.u32".into(), "ld.global.b32".into()],
        cards: Some(3),
        ..Row::new("ld.global.f32@l2", "ld.global.f32", &table)
    };
    let rejected = Row { reason: Some("=1+1, \"µ\"\nis no formula".into()), ..Row::new("neg.f32", "neg.f32", &table) };
    table.rows = vec![measured, rejected];
    table
}

fn written(table: &Table) -> TempDir {
    let folder = tempdir().unwrap();
    write_table(folder.path(), table).unwrap();
    folder
}

#[test]
fn each_file_of_a_table_gives_all_of_it_while_the_json_is_there() {
    let folder = written(&table());
    for name in ["", "table.json", "table.csv", "table.parquet"] {
        assert_eq!(read_table(&folder.path().join(name)).unwrap(), table(), "{name}");
    }
}

#[test]
fn csv_and_parquet_alone_give_every_row_to_the_last_bit() {
    let folder = written(&table());
    fs::remove_file(folder.path().join(files::TABLE)).unwrap();
    for name in ["table.csv", "table.parquet"] {
        assert_eq!(read_table(&folder.path().join(name)).unwrap().rows, table().rows, "{name}");
    }
}

#[test]
fn a_table_with_an_energy_outside_its_interval_or_a_row_twice_is_refused() {
    let mut outside = table();
    outside.rows[0].energy_pj = Some(101.0);
    assert_eq!(refusal(read_table(written(&outside).path())), "wrong-file");

    let mut twice = table();
    twice.rows.push(twice.rows[0].clone());
    assert_eq!(refusal(read_table(written(&twice).path())), "wrong-file");
}

#[test]
fn a_json_table_of_version_1_opens_and_a_newer_one_does_not() {
    let folder = written(&table());
    check_versions(&folder.path().join(files::TABLE), Format::Table.version(), || read_table(folder.path()));
}

#[test]
fn a_csv_table_of_version_1_opens_and_a_newer_one_does_not() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("table.csv");
    let header = "id,opcode,status,flags,energy_pj,ci_low_pj,ci_high_pj,sensor,origin,format_version";
    let write = |version: u32| fs::write(&path, format!("{header}\na,a,ok,,2,1,3,meter,hardware,{version}\n"));
    write(1).unwrap();
    assert_eq!(read_table(&path).unwrap().rows[0].energy_pj, Some(2.0));
    write(Format::Table.version() + 1).unwrap();
    assert_eq!(refusal(read_table(&path)), "newer-format");
}

#[test]
fn every_shipped_table_opens_by_its_name() {
    assert!(shipped_tables().contains(&"rtx-3090"));
    for name in shipped_tables() {
        assert_ne!(read_table(name.as_ref()).unwrap().origin, Origin::Simulated, "{name}");
    }
}
