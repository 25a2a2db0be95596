//! Tables from public measurements of real cards. With `PICOJOULE_REWRITE_TABLES` set, these tests also renew the
//! shipped `rtx-3090` and `a100`.

use crate::support::*;
use picojoule_types::Table;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

type Line = BTreeMap<String, String>;

fn read(folder: &Path, name: &str) -> Vec<Line> {
    csv::Reader::from_path(folder.join(name)).unwrap().deserialize().map(Result::unwrap).collect()
}

fn number(line: &Line, column: &str) -> f64 {
    line[column].parse().unwrap()
}

/// Each line leaves the columns that it lacks empty.
fn to_csv(lines: &[Line]) -> String {
    let columns: BTreeSet<&String> = lines.iter().flat_map(Line::keys).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&columns).unwrap();
    for line in lines {
        writer.write_record(columns.iter().map(|column| line.get(*column).map_or("", String::as_str))).unwrap();
    }
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

fn hold(name: &str, source: &Line, kept: &[&str]) -> Line {
    let mut line: Line = kept.iter().map(|&column| (column.into(), source[column].clone())).collect();
    line.insert("name".into(), name.into());
    line
}

fn probe_name(probe: &Line) -> String {
    format!("{}-{}-{}", probe["operation"], probe["level"], probe["width_bytes"])
}

/// One run, with a row for each probe as it is, its loop included.
fn fit_probes(workdir: &Workdir, probes: &[&Line], kept: &[&str], out: &str) -> Table {
    let line = |probe: &&Line| {
        let mut line = hold(&probe_name(probe), probe, kept);
        line.insert(format!("rate:{}", probe_name(probe)), probe["rate_per_s"].clone());
        line
    };
    workdir.write("probes.csv", to_csv(&probes.iter().map(line).collect::<Vec<_>>()));
    exits(0, &mut workdir.command(&format!("fit --measured probes.csv --device rtx-3090 --out {out}")));
    workdir.table(out)
}

fn of_run<'a>(all: &'a [Line], card: &str, run: &str) -> Vec<&'a Line> {
    all.iter().filter(|line| line["card"] == card && line["run"] == run).collect()
}

/// The authors' slope is the least-squares line of power above the baseline. Only for probes that add 10 W.
fn authors_slopes(probes: &[&Line]) -> BTreeMap<String, f64> {
    let mut points: BTreeMap<String, Vec<(f64, f64)>> = BTreeMap::new();
    for probe in probes.iter().filter(|probe| !probe["rate_per_s"].is_empty()) {
        let point = (number(probe, "rate_per_s") * 1e-12, number(probe, "power_w") - number(probe, "baseline_w"));
        points.entry(probe_name(probe)).or_default().push(point);
    }
    points.retain(|_, own| own.len() > 1 && own.iter().any(|(_, watts)| *watts >= 10.0));
    let slope = |own: &[(f64, f64)]| {
        let mean_rate = own.iter().map(|(rate, _)| rate).sum::<f64>() / own.len() as f64;
        let spread: f64 = own.iter().map(|(rate, _)| (rate - mean_rate).powi(2)).sum();
        own.iter().map(|(rate, watts)| (rate - mean_rate) * watts).sum::<f64>() / spread
    };
    points.into_iter().map(|(name, own)| (name, slope(&own))).collect()
}

const WITH_BASELINE: [&str; 4] = ["power_w", "clock_mhz", "temperature_c", "baseline_w"];

#[test]
fn nine_probes_in_ten_lie_within_5_percent_of_the_authors_slope() {
    let Some(folder) = public_data("energy/rtx3090") else { return };
    let workdir = Workdir::new();
    let all = read(&folder, "probe_rows.csv");
    let published = read(&folder, "slopes.csv");
    for (card, run) in [("rtx3090", "Preset3"), ("rtx3090", "Probes"), ("rtx2080ti", "Probes")] {
        let probes = of_run(&all, card, run);
        let mut slopes = authors_slopes(&probes);
        for line in of_run(&published, card, run) {
            slopes.entry(probe_name(line)).and_modify(|pj| *pj = number(line, "pj_per_thread_access"));
        }
        for kept in [&WITH_BASELINE[..], &WITH_BASELINE[..3]] {
            let table = fit_probes(&workdir, &probes, kept, &format!("{card}-{run}-{}", kept.len()));
            let error = |(name, pj): (&String, &f64)| (row(&table, name).energy_pj.unwrap() / pj - 1.0).abs();
            let errors: Vec<f64> = slopes.iter().map(error).collect();
            let close = errors.iter().filter(|error| **error <= 0.05).count();
            println!("{card} {run} {kept:?}: {close} of {}, median {:.4}", errors.len(), median(errors.clone()));
            assert!(10 * close >= 9 * errors.len(), "{errors:.3?}");
        }
    }
}

#[test]
fn the_intervals_cover_the_difference_between_two_runs_of_one_card() {
    let Some(folder) = public_data("energy/rtx3090") else { return };
    let workdir = Workdir::new();
    let all = read(&folder, "probe_rows.csv");
    let [first, second] =
        ["Preset3", "Probes"].map(|run| fit_probes(&workdir, &of_run(&all, "rtx3090", run), &WITH_BASELINE, run));
    let mut ratios = Vec::new();
    let mut covered = 0;
    for name in authors_slopes(&of_run(&all, "rtx3090", "Probes")).keys() {
        let [a, b] = [&first, &second].map(|table| row(table, name).energy().unwrap());
        ratios.push(a.value / b.value);
        covered += usize::from((a.value - b.value).abs() <= a.half_width().hypot(b.half_width()));
    }
    let widths = [&first, &second].map(Table::median_half_width);
    println!(
        "{covered} of {}, median ratio {:.3}, half-widths {widths:.3?}: {ratios:.3?}",
        ratios.len(),
        median(ratios.clone())
    );
    assert!(10 * covered >= 9 * ratios.len());
}

/// A stream's rates. Its subtraction and its addition count as one more multiply-add, as the source counts them.
fn stream(source: &Line) -> Line {
    let mut line = hold(&format!("n={}", source["n"]), source, &["power_w", "clock_mhz", "temperature_c"]);
    let words_per_s = number(source, "blocks") * 256.0 * 4000.0 * 2.0 / (number(source, "time_ms") * 1e-3);
    line.insert("rate:ld.global.b32-dram".into(), words_per_s.to_string());
    line.insert("rate:fma.rn.f32".into(), (words_per_s / 2.0 * (number(source, "n") + 1.0)).to_string());
    line
}

fn a100_streams(folder: &Path, gpu: &str) -> Vec<Line> {
    let all = read(folder, "roofline.csv");
    all.iter().filter(|line| line["card"].starts_with("A100") && line["gpu"] == gpu).map(stream).collect()
}

#[test]
fn a_third_of_the_streams_give_the_others_power_within_2_percent() {
    let Some(folder) = public_data("energy/streams") else { return };
    let workdir = Workdir::new();
    for gpu in ["0", "1", "2", "3"] {
        let all = a100_streams(&folder, gpu);
        for third in 0..3 {
            let out = format!("{gpu}-{third}");
            workdir.write("third.csv", to_csv(&all.iter().skip(third).step_by(3).cloned().collect::<Vec<_>>()));
            exits(0, &mut workdir.command(&format!("fit --measured third.csv --device a100-sxm4-40gb --out {out}")));
            let table = workdir.table(&out);
            let error = |line: &Line| {
                let rows =
                    table.rows.iter().map(|row| row.energy_pj.unwrap() * number(line, &format!("rate:{}", row.id)));
                let power_w = table.board.floor_w.unwrap().value + 1e-12 * rows.sum::<f64>();
                (power_w / number(line, "power_w") - 1.0).abs()
            };
            let errors: Vec<f64> =
                all.iter().enumerate().filter(|(at, _)| at % 3 != third).map(|(_, line)| error(line)).collect();
            let mean = errors.iter().sum::<f64>() / errors.len() as f64;
            println!(
                "GPU {gpu}, third {third}: mean {mean:.4}, worst {:.4}",
                errors.iter().copied().fold(0.0, f64::max)
            );
            assert!(mean < 0.02);
        }
    }
}

/// The rows that a probe runs, once each for each of its accesses, and its loop. `None` for a probe that is not used.
fn probe_columns(probe: &Line) -> Option<Vec<String>> {
    let (vector, own_loop) = match probe["width_bytes"].as_str() {
        "" => ("", "overhead:arithmetic"),
        "4" => ("", "overhead:4 bytes"),
        // The authors' loops of 8 and 16 bytes cost within 4 % of each other.
        "8" => (".v2", "overhead:16 bytes"),
        _ => (".v4", "overhead:16 bytes"),
    };
    let level = probe["level"].to_lowercase();
    let ids = match (probe["operation"].as_str(), level.as_str()) {
        ("no-load" | "loop", _) => vec![],
        ("ld", "l2") => vec![format!("ld.global.cg{vector}.b32-l2")],
        (stem @ ("ld" | "st"), _) => vec![format!("{stem}.global{vector}.b32-{level}")],
        (stem @ ("atom" | "red"), "l2") => vec![format!("{stem}.global.add.u32")],
        (stem @ ("atom" | "red"), _) => vec![format!("{stem}.global.add.u32-{level}")],
        (opcode @ ("ld.shared" | "st.shared"), _) => vec![format!("{opcode}{vector}.b32")],
        ("red.shared", _) => vec!["red.shared.add.u32".into()],
        ("ffma3", _) => vec!["fma.rn.f32".into()],
        ("ffma", _) => vec!["fma.rn.f32-square".into()],
        ("mufu", _) => vec!["rsqrt.approx.ftz.f32".into(), "fma.rn.f32-square".into()],
        ("dfma", _) => vec!["fma.rn.f64".into()],
        ("hfma2", _) => vec!["fma.rn.f16x2".into()],
        ("imad", _) => vec!["mad.lo.s32".into()],
        ("hmma", _) => vec!["mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32".into()],
        ("shfl", _) => vec!["shfl.sync.bfly.b32".into()],
        ("bar", _) => vec!["bar.sync".into()],
        _ => return None,
    };
    Some(ids.iter().map(|id| format!("rate:{id}")).chain([own_loop.to_owned()]).collect())
}

const SASS_ROWS: [(&str, &str); 17] = [
    ("FADD", "add.f32"),
    ("FMUL", "mul.f32"),
    ("DADD", "add.f64"),
    ("DMUL", "mul.f64"),
    ("IADD3", "add.s32"),
    ("LOP3.LUT", "lop3.b32"),
    ("SHF.L.W.U32.HI", "shf.l.wrap.b32"),
    ("MUFU.EX2", "ex2.approx.ftz.f32"),
    ("MUFU.LG2", "lg2.approx.ftz.f32"),
    ("MUFU.RCP", "rcp.approx.ftz.f32"),
    ("MUFU.SQRT", "sqrt.approx.ftz.f32"),
    ("MUFU.TANH", "tanh.approx.f32"),
    ("I2FP.F32.S32", "cvt.rn.f32.s32"),
    ("F2I.NTZ", "cvt.rni.s32.f32"),
    ("POPC", "popc.b32"),
    // PTX's sine is a multiplication and then the special function.
    ("MUFU.SIN", "sin.approx.ftz.f32"),
    ("FMUL", "sin.approx.ftz.f32"),
];

/// The opcode figures, and the probes of shared memory whose holds are not public.
fn quoted_costs(folder: &Path) -> String {
    let opcodes = read(folder, "opcodes_rtx3090.csv");
    let mut costs_pj: BTreeMap<&str, f64> = BTreeMap::new();
    for (sass, id) in SASS_ROWS {
        let line = opcodes.iter().find(|line| line["sass"] == sass).unwrap();
        *costs_pj.entry(id).or_default() += number(line, "pj_per_warp_instruction") / 32.0;
    }
    let all = read(folder, "slopes.csv");
    let slopes = of_run(&all, "rtx3090", "Preset3");
    let slope =
        |name: &str| number(slopes.iter().find(|line| probe_name(line) == name).unwrap(), "pj_per_thread_access");
    costs_pj.extend([
        ("ld.shared.b32", slope("ld.shared-1way-shared-4") - slope("no-load-none-4")),
        ("ld.shared.v2.b32", slope("ld.shared-1way-shared-8") - slope("no-load-none-8")),
        ("st.shared.b32", slope("st.shared-1way-shared-4") - slope("no-load-none-4")),
    ]);
    costs_pj.iter().fold("id,energy_pj\n".into(), |text, (id, pj)| format!("{text}{id},{pj:.1}\n"))
}

#[test]
fn the_shipped_rtx_3090_follows_from_the_probes_and_the_opcode_figures() {
    let Some(folder) = public_data("energy/rtx3090") else { return };
    let workdir = Workdir::new();
    let line = |probe: &Line| {
        let mut line = hold(&probe_name(probe), probe, &WITH_BASELINE);
        line.extend(probe_columns(probe)?.into_iter().map(|column| (column, probe["rate_per_s"].clone())));
        Some(line)
    };
    let all = read(&folder, "probe_rows.csv");
    let lines: Vec<Line> = all.iter().filter(|probe| probe["card"] == "rtx3090").filter_map(line).collect();
    workdir.write("probes.csv", to_csv(&lines));
    workdir.write("quoted.csv", quoted_costs(&folder));
    let mut fit =
        workdir.command("fit --measured probes.csv --quoted quoted.csv --device rtx-3090 --sensor nvml --out rtx-3090");
    fit.args(["--source", "the energy probes of adammydla/KTT, a fork of HiPerCoRe/KTT (MIT)", "--operands", "random"]);
    exits(0, &mut fit);
    assert_shipped(&workdir, "rtx-3090", "rtx-3090");
}

#[test]
fn the_shipped_a100_follows_from_the_streams() {
    let Some(folder) = public_data("energy/streams") else { return };
    let workdir = Workdir::new();
    workdir.write("streams.csv", to_csv(&a100_streams(&folder, "0")));
    let mut fit = workdir.command("fit --measured streams.csv --device a100-sxm4-40gb --sensor nvml --out a100");
    fit.args(["--source", "the roofline streams of RRZE-HPC/gpu-benches (GPL-3.0), on the first of their four cards"]);
    fit.args(["--operands", "consecutive whole numbers, which toggle fewer bits than random ones"]);
    exits(0, &mut fit);
    assert_shipped(&workdir, "a100", "a100");
}
