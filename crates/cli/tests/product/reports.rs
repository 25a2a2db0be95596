//! `report`, `compare` and `merge`.

use crate::support::*;
use picojoule_types::{Origin, Table};
use serde_json::Value;
use std::fs;

const ROWS: &str = "--only {fma.rn.f32,add.f64,ld.shared.b32,popc.b32}";

fn sweep(workdir: &Workdir, changes: &[(&str, &str)], run: &str, arguments: &str) {
    workdir.write_simulated_rig(changes);
    exits(0, &mut workdir.command(format!("sweep --rig rig.toml {ROWS} --out {run} {arguments}").trim()));
}

fn verdict<'a>(comparison: &'a Value, id: &str) -> &'a Value {
    &comparison["rows"].as_array().unwrap().iter().find(|row| row["id"] == id).unwrap()["verdict"]
}

fn write_table(workdir: &Workdir, name: &str, table: &Table) {
    workdir.write(name, serde_json::to_string(table).unwrap());
}

#[test]
fn the_report_has_its_warnings_first_and_each_rows_code_and_needs_no_network() {
    let workdir = Workdir::new();
    sweep(&workdir, &[("\"board\"", "\"cables\"")], "run", "");
    let page = workdir.read("run/report.html");
    let parts = [
        "SIMULATED",
        "only part of the board",
        "Summary",
        "pJ per byte",
        "GPU-51d",
        "Board power",
        "fma.rn.f32 %",
        "FFMA R",
    ];
    let places = parts.map(|part| page.find(part).unwrap_or_else(|| panic!("no {part}")));
    assert!(places[..3].is_sorted());
    assert!(!page.contains("src="));
    assert!(!page.contains("href=\"http"));
    let measured = workdir.table("run").rows.iter().filter(|row| row.alias_of.is_none()).count();
    assert_eq!(page.matches("aria-label=\"Power traces\"").count(), measured);
    fs::remove_file(workdir.path("run/report.html")).unwrap();
    exits(0, workdir.command("report run").env_clear());
    assert_eq!(workdir.read("run/report.html"), page);
}

#[test]
fn users_names_and_paths_stay_text() {
    let workdir = Workdir::new();
    let hostile = "=1+1<img\tonerror='x'>\"";
    let name = format!("name = \"\"\"{hostile} </script></pre></template>\"\"\"");
    workdir.write_simulated_rig(&[("name = \"simulated\"", &name), ("port = \"simulated\"", "port = '<img>'")]);
    workdir.write(
        &format!("mine/{hostile}.toml"),
        recipe("mine", "sad.s32", "%x0, %x1, %x3, %x0").replace("Mine.", "</pre><img>"),
    );
    for (seed, run) in [(1, hostile), (2, "other")] {
        exits(
            0,
            &mut workdir.command(&format!("sweep --rig rig.toml --recipes mine --only mine --seed {seed} --out {run}")),
        );
    }
    workdir.command(&format!("compare {hostile} other --out both.html")).output().unwrap();
    exits(0, &mut workdir.command(&format!("merge {hostile} other --out merged")));
    for page in [&format!("{hostile}/report.html"), "both.html", "merged/report.html"].map(|name| workdir.read(name)) {
        assert!(page.contains("=1+1&lt;img"));
        assert!(!page.contains("<img"));
        assert_eq!(page.matches("</script>").count(), 1);
    }
    for folder in [hostile, "merged"] {
        let files = fs::read_dir(workdir.path(folder)).unwrap().map(|entry| entry.unwrap().path());
        for path in files.filter(|path| path.extension().unwrap() == "csv") {
            let mut reader = csv::Reader::from_path(&path).unwrap();
            let is_formula = |cell: &str| cell.starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
            assert!(!reader.records().any(|line| line.unwrap().iter().any(is_formula)), "{path:?}");
        }
        assert!(workdir.read(&format!("{folder}/table.csv")).contains("'=1+1"));
    }
}

#[test]
fn compare_tells_same_from_changed_from_too_noisy() {
    let workdir = Workdir::new();
    sweep(&workdir, &[], "a", "");
    sweep(&workdir, &[], "again", "--budget 150s");
    sweep(&workdir, &[("latency = 8, pj = 13.0", "latency = 8, pj = 11.0")], "cheaper", "");
    workdir.write_simulated_rig(&[("visit_offset_w = 0.7", "visit_offset_w = 12.0")]);
    exits(1, &mut workdir.command(&format!("sweep --rig rig.toml {ROWS} --out noisy --budget 30s")));

    let again = json(0, &mut workdir.command("compare a again"));
    assert!(["fma.rn.f32", "add.f64", "ld.shared.b32"].iter().all(|id| verdict(&again, id) == "same"), "{again:#}");
    let cheaper = json(1, &mut workdir.command("compare a cheaper/table.parquet --out picture.svg"));
    assert_eq!(verdict(&cheaper, "add.f64"), "changed", "{cheaper:#}");
    assert_eq!(verdict(&cheaper, "fma.rn.f32"), "same", "{cheaper:#}");
    assert!(workdir.read("picture.svg").contains("add.f64: 0.8"));
    assert_eq!(verdict(&json(0, &mut workdir.command("compare a noisy")), "popc.b32"), "cannot-tell");

    // A table that travels alone.
    for end in ["csv", "parquet", "json"] {
        fs::copy(workdir.path(&format!("a/table.{end}")), workdir.path(&format!("lone-{end}.{end}"))).unwrap();
        assert_eq!(json(0, &mut workdir.command(&format!("compare a lone-{end}.{end}")))["verdict"], "same");
        exits(1, &mut workdir.command(&format!("compare lone-{end}.{end} cheaper")));
    }
    let header = "id;opcode;status;flags;Energy_pJ;ci_low_pj;ci_high_pj;sensor;origin";
    let saved = |cells| {
        format!("\u{feff}June\r\n\r\n{header}\r\n;;;;;;;;\r\nadd.f64;add.f64;ok;one-rate;{cells};meter;simulated\r\n")
    };
    workdir.write("saved.csv", saved("99,5;99;100,25"));
    let report = json(1, &mut workdir.command("compare saved.csv a"));
    assert_eq!(report["rows"][0]["a_pj"], 99.5);
    assert_eq!(report["rows"][0]["note"], "one-rate in A");
    for (text, cause) in [
        (saved("995;99;100"), "within its interval"),
        (saved("n/a;1;2"), "line 5"),
        ("id,opcode\n".into(), "energy_pj"),
    ] {
        workdir.write("saved.csv", text);
        fails(&mut workdir.command("compare a saved.csv"), 2, cause, "save it as CSV");
    }
    fails(&mut workdir.command("compare a absent"), 2, "there is no table absent", "Check the path");
}

#[test]
fn two_cards_nvml_gains_are_not_mistaken_for_a_change() {
    let workdir = Workdir::new();
    sweep(&workdir, &[(METER, "")], "a", "");
    sweep(&workdir, &[(METER, ""), ("gain = 0.95", "gain = 1.05")], "b", "");
    let mut other = workdir.table("b");
    other.sources[0].gpu_uuid = "GPU-other".into();
    write_table(&workdir, "b.json", &other);
    assert_eq!(verdict(&json(0, &mut workdir.command("compare a b.json")), "fma.rn.f32"), "cannot-tell");
    assert_eq!(verdict(&json(0, &mut workdir.command("compare a b.json --relative")), "fma.rn.f32"), "same");
}

#[test]
fn merge_gives_the_mean_and_the_spread_between_cards_and_refuses_what_is_unlike() {
    let workdir = Workdir::new();
    for seed in 1..=3 {
        sweep(&workdir, &[], &seed.to_string(), &format!("--seed {seed}"));
    }
    sweep(&workdir, &[], "1-again", "--budget 60s");
    exits(0, &mut workdir.command("merge 1 1-again 2 3/table.json --out all"));
    let pj = |run| row(&workdir.table(run), "add.f64").energy_pj.unwrap();
    let cards = [(pj("1") + pj("1-again")) / 2.0, pj("2"), pj("3")];
    let mean = cards.iter().sum::<f64>() / 3.0;
    let spread = (cards.iter().map(|card| (card - mean).powi(2)).sum::<f64>() / 2.0).sqrt();
    let table = workdir.table("all");
    let merged = row(&table, "add.f64");
    assert!((merged.energy_pj.unwrap() - mean).abs() < 1e-9);
    assert!((merged.spread_pj.unwrap() - spread).abs() < 1e-9);
    assert_eq!(merged.cards, Some(3));
    assert!(merged.energy().unwrap().half_width() > 2.4 * spread);
    assert_eq!(table.sources.len(), 4);
    exits(0, &mut workdir.command("report all"));

    write_table(&workdir, "real.json", &Table { origin: Origin::Hardware, ..workdir.table("2") });
    write_table(&workdir, "other.json", &Table { gpu: "Simulated sm_80 GPU".into(), ..workdir.table("2") });
    fails(&mut workdir.command("merge 1 real.json --out no"), 2, "never merge", "simulated runs out");
    fails(&mut workdir.command("merge 1 other.json --out no"), 2, "sm_80", "one model");
    fails(&mut workdir.command("merge 1 1/table.csv --out no"), 2, "same run", "once");
    fails(&mut workdir.command("merge 1 all --out no"), 2, "not the table of one run", "once");
    fails(&mut workdir.command("merge 1 2 --out all"), 2, "never overwritten", "--out");
    assert!(!workdir.path("no").exists());
}
