use crate::support::*;
use picojoule_types::{Flag, Status};
use polars_io::prelude::{CsvReader, ParquetReader, SerReader};
use std::fs::{self, File};

fn swept() -> Workdir {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("sweep --rig sim --only {add.s32,mul.f32} --profile quick --out run"));
    workdir
}

/// Rewrites the data lines of a journal file.
fn edit_lines(workdir: &Workdir, file: &str, edit: impl Fn(Vec<&str>) -> Option<Vec<String>>) {
    let text = workdir.read(file);
    let (header, lines) = text.split_once('\n').unwrap();
    let lines = lines.lines().filter_map(|line| edit(line.split(',').collect())).map(|cells| cells.join(",") + "\n");
    workdir.write(file, format!("{header}\n{}", lines.collect::<String>()));
}

fn owned(cells: &[&str]) -> Vec<String> {
    cells.iter().map(|cell| (*cell).to_owned()).collect()
}

#[test]
fn every_file_says_that_it_is_simulated_and_the_tables_agree() {
    let workdir = swept();
    let parquet = ParquetReader::new(File::open(workdir.path("run/table.parquet")).unwrap()).finish().unwrap();
    for entry in fs::read_dir(workdir.path("run")).unwrap().map(|entry| entry.unwrap().path()) {
        let frame = match entry.extension().unwrap().to_str().unwrap() {
            "json" => {
                let document: serde_json::Value = serde_json::from_reader(File::open(&entry).unwrap()).unwrap();
                assert_eq!(document["origin"], "simulated", "{entry:?}");
                continue;
            }
            "html" => {
                assert!(fs::read_to_string(&entry).unwrap().contains("SIMULATED"));
                continue;
            }
            "csv" => CsvReader::new(File::open(&entry).unwrap()).finish().unwrap(),
            _ => parquet.clone(),
        };
        let origins = frame.column("origin").unwrap().str().unwrap();
        assert!(frame.height() > 0 && origins.iter().all(|origin| origin == Some("simulated")), "{entry:?}");
    }
    let csv = CsvReader::new(File::open(workdir.path("run/table.csv")).unwrap()).finish().unwrap();
    let promised = "id opcode status reason flags energy_pj ci_low_pj ci_high_pj clock_mhz temperature_c sensor origin";
    let energies: Vec<_> = workdir.table("run").rows.iter().map(|row| row.energy_pj).collect();
    for frame in [csv, parquet] {
        assert!(promised.split(' ').all(|name| frame.column(name).is_ok()));
        assert_eq!(frame.column("energy_pj").unwrap().f64().unwrap().iter().collect::<Vec<_>>(), energies);
    }
}

#[test]
fn fit_rebuilds_the_same_table_from_raw_data_alone_and_a_seed_repeats() {
    let workdir = swept();
    let first = workdir.read("run/table.csv");
    for derived in ["table.csv", "table.json", "table.parquet", "truth.csv"] {
        fs::remove_file(workdir.path("run").join(derived)).unwrap();
    }
    exits(0, workdir.command("fit run").env_clear());
    assert_eq!(workdir.read("run/table.csv"), first);
    let again = swept();
    let started = |workdir: &Workdir| workdir.table("run").sources[0].started.clone();
    assert_eq!(again.read("run/table.csv").replace(&started(&again), &started(&workdir)), first);
}

#[test]
fn a_run_of_format_version_one_still_opens() {
    let workdir = Workdir::new();
    for entry in fs::read_dir(repository().join("crates/cli/tests/format-1")).unwrap().flatten() {
        workdir.write(&format!("run/{}", entry.file_name().display()), fs::read(entry.path()).unwrap());
    }
    exits(0, &mut workdir.command("fit run"));
    let ratio = row(&workdir.table("run"), "mad.lo.s32").energy_pj.unwrap() / workdir.truth("run")["mad.lo.s32"];
    assert!((ratio - 1.0).abs() < 0.05, "{ratio}");
}

#[test]
fn a_run_is_never_overwritten() {
    let workdir = swept();
    let before = workdir.read("run/plateaus.csv");
    fails(&mut workdir.command("sweep --rig sim --out run"), 2, "never overwritten", "--out");
    assert_eq!(workdir.read("run/plateaus.csv"), before);
    for _ in 0..2 {
        exits(0, &mut workdir.command("sweep --rig sim --only add.f32 --budget 20s"));
    }
    assert_eq!(fs::read_dir(workdir.path("runs")).unwrap().count(), 2);
}

#[test]
fn a_line_cut_off_by_a_crash_costs_only_that_line() {
    let workdir = swept();
    let before = workdir.table("run");
    for file in ["run/plateaus.csv", "run/nvml.csv", "run/meter.csv"] {
        let text = workdir.read(file);
        workdir.write(file, &text[..text.len() - 14]);
    }
    exits(0, &mut workdir.command("fit run"));
    let after = workdir.table("run");
    assert_eq!(after.board.plateaus_recorded, before.board.plateaus_recorded - 1);
    assert_eq!(after.board.plateaus_used, before.board.plateaus_used - 1);
}

#[test]
fn a_gap_in_the_meter_drops_its_plateaus_and_is_reported() {
    let workdir = swept();
    let before_w = workdir.table("run").board.floor_w.unwrap().value;
    edit_lines(&workdir, "run/meter.csv", |cells| {
        (!(30.0..34.0).contains(&cells[0].parse::<f64>().unwrap())).then(|| owned(&cells))
    });
    exits(0, &mut workdir.command("fit run"));
    let table = workdir.table("run");
    assert!(table.warnings[0].contains("gaps") && (table.board.floor_w.unwrap().value - before_w).abs() < 2.0);
}

#[test]
fn plateaus_without_nvmls_clock_and_temperature_are_dropped() {
    let workdir = swept();
    let used = workdir.table("run").board.plateaus_used;
    edit_lines(&workdir, "run/nvml.csv", |cells| (cells[0].parse::<f64>().unwrap() < 35.0).then(|| owned(&cells)));
    fs::remove_file(workdir.path("run/table.json")).unwrap();
    exits(0, &mut workdir.command("fit run"));
    let table = workdir.table("run");
    assert!(table.warnings[0].contains("gaps") && table.board.plateaus_used < used - 5);
}

#[test]
fn a_loop_that_outruns_the_sm_is_rejected() {
    let workdir = swept();
    edit_lines(&workdir, "run/plateaus.csv", |cells| {
        let mut cells = owned(&cells);
        if cells[1] == "mul.f32" {
            cells[4] += "0";
        }
        Some(cells)
    });
    exits(0, &mut workdir.command("fit run"));
    assert!(row(&workdir.table("run"), "mul.f32").reason.as_ref().unwrap().contains("faster than the SMs can issue"));
}

#[test]
fn a_row_whose_companion_was_never_measured_is_not_guessed() {
    let workdir = swept();
    edit_lines(&workdir, "run/plateaus.csv", |cells| {
        (!["mad.lo.s32", "loop-control"].contains(&cells[1])).then(|| owned(&cells))
    });
    exits(2, &mut workdir.command("fit run"));
    let table = workdir.table("run");
    assert_eq!(row(&table, "add.s32").status, Status::Rejected);
    assert!(row(&table, "add.s32").reason.as_ref().unwrap().contains("cannot separate"));
    assert!(row(&table, "mad.lo.s32").reason.as_ref().unwrap().contains("not measured"));
}

#[test]
fn a_row_too_far_from_the_working_clock_is_flagged_without_any_throttle_bit() {
    let workdir = swept();
    let plateaus = workdir.read("run/plateaus.csv");
    let cells = plateaus.lines().map(|line| line.split(',').collect::<Vec<_>>()).filter(|cells| cells[1] == "add.s32");
    let spans: Vec<_> = cells.map(|cells| cells[6].parse::<f64>().unwrap()..cells[7].parse().unwrap()).collect();
    edit_lines(&workdir, "run/nvml.csv", |cells| {
        let (time_s, mut cells) = (cells[0].parse().unwrap(), owned(&cells));
        if spans.iter().any(|span| span.contains(&time_s)) {
            cells[5] = "2100".into();
        }
        Some(cells)
    });
    exits(0, &mut workdir.command("fit run"));
    assert_eq!(row(&workdir.table("run"), "add.s32").flags, [Flag::OffClock]);
}

#[test]
fn a_damaged_or_newer_run_is_refused_and_its_table_kept() {
    let workdir = swept();
    let table = workdir.read("run/table.csv");
    workdir.write("run/nvml.csv", workdir.read("run/nvml.csv") + "0.5,NaN,,,,,,,,simulated\n");
    fails(&mut workdir.command("fit run"), 2, "nvml.csv is damaged", "Restore");
    workdir.write("run/run.json", "{\"format_version\": 2}");
    fails(&mut workdir.command("fit run"), 2, "format version 2", "Update");
    fails(&mut workdir.command("fit ."), 2, "holds several runs", "one of the folders");
    std::fs::create_dir(workdir.path("empty")).unwrap();
    fails(&mut workdir.command("fit empty"), 2, "not a run folder", "sweep");
    assert_eq!(workdir.read("run/table.csv"), table);
}
