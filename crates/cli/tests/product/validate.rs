//! `validate`, on the simulator and on lists of measurements. Its scores here check the plumbing.

use crate::predict::small_table;
use crate::support::*;
use serde_json::Value;

const LIST: &str = "file,kernel,grid,block,args,time_ms\n\
    memory.ptx,gather,\"1024,1\",256,ARGS,0.5\nmemory.ptx,gather,4096,256,ARGS,1.5\nmemory.ptx,gather,16384,256,ARGS,2.5\n";

fn score<'a>(validation: &'a Value, model: &str, family: &str) -> &'a Value {
    let mut scores = validation["scores"].as_array().unwrap().iter();
    scores
        .find(|it| it["model"] == model && it["family"] == family)
        .unwrap_or_else(|| panic!("no {model} for {family}"))
}

pub fn list(workdir: &Workdir) -> String {
    workdir.write("lists/memory.ptx", picojoule_predict::suite::file("memory.ptx").unwrap());
    let gather = picojoule_predict::suite::cases().unwrap().into_iter().find(|case| case.kernel == "gather").unwrap();
    LIST.replace("ARGS", &gather.args.join(" "))
}

#[test]
fn the_suite_scores_every_model_by_family_and_can_be_scored_again() {
    let workdir = Workdir::new();
    let table = small_table(&workdir, "--baselines --seed 5");
    let (fma, floor_w) =
        (table.loops.iter().find(|it| it.id == "fma.rn.f32").unwrap(), table.board.floor_w.unwrap().value);
    let marginal = row(&table, "fma.rn.f32");
    // Both published methods leave the floor in their costs.
    let with_floor_pj = marginal.energy_pj.unwrap() + floor_w / marginal.rate_per_s.unwrap() * 1e12;
    for pj in [fma.subtracted_pj, fma.differential_pj] {
        assert!((0.8..1.35).contains(&(pj.unwrap() / with_floor_pj)), "{pj:?} against {with_floor_pj}");
    }
    assert!(workdir.coverage("run", 1.0) > 0.7 && table.rows.iter().all(|row| !row.id.contains('@')));

    let first = json(0, &mut workdir.command("validate --rig sim --table run --out scored"));
    assert!(first["origin"] == "simulated" && !first["warnings"].to_string().contains("another"));
    let models = [
        "time",
        "constant-time",
        "energy",
        "energy-given-time",
        "subtraction",
        "differential",
        "neural-network",
        "constant-energy",
        "mean-power",
    ];
    for (model, family) in
        models.iter().flat_map(|model| ["scientific", "memory", "matmul", "transformer"].map(|it| (model, it)))
    {
        assert_eq!(score(&first, model, family)["launches"], 40);
    }
    let error = |model| score(&first, model, "all")["median_error_percent"].as_f64().unwrap();
    assert!(error("energy-given-time") < 15.0 && error("energy-given-time") < error("constant-energy") / 2.0);
    for launch in first["launches"].as_array().unwrap() {
        let [energy_j, time_s] = ["energy", "time"].map(|model| launch["predicted"][model].as_f64().unwrap());
        assert!((floor_w..=385.001).contains(&(energy_j / time_s)), "{launch}");
    }
    let page = workdir.read("scored/report.html");
    assert!(page.contains("check the plumbing") && page.matches("<svg").count() == 9);

    let again = json(0, &mut workdir.command("validate --measured scored/measured.csv --table run"));
    assert_eq!((&again["scores"], &again["origin"]), (&first["scores"], &first["origin"]));
    let elsewhere = json(0, &mut workdir.command("validate --rig sim --table run --seed 6 --only triad --out other"));
    assert!(elsewhere["warnings"].to_string().contains("another card"));
}

#[test]
fn a_kernel_that_faults_costs_only_its_own_launches() {
    let workdir = Workdir::new();
    let mishap =
        "[[simulation.mishaps]]\nkind = \"fault\"\nkernel = \"triad\"\nat_s = 0\nfor_s = 1e6\n\n[simulation.gpu]";
    workdir.write_simulated_rig(&[("[simulation.gpu]", mishap)]);
    let found = json(
        1,
        &mut workdir.command("validate --rig rig.toml --device h100-sxm --only triad --only swiglu --out scored"),
    );
    assert_eq!([&found["failures"], &found["launches"]].map(|list| list.as_array().unwrap().len()), [4, 4]);
    assert!(found["warnings"].to_string().contains("not predicted without --table"));
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let workdir = Workdir::new();
    let plain = list(&workdir);
    let run = |bytes: &[u8]| {
        workdir.write("lists/times.csv", bytes);
        json(0, &mut workdir.command("validate --measured lists/times.csv --device t4"))
    };
    let expected = run(plain.as_bytes());
    let predicted_s = |at: usize| expected["launches"][at]["predicted"]["time"].as_f64().unwrap();
    let mape: f64 = [0.5e-3, 1.5e-3, 2.5e-3]
        .iter()
        .enumerate()
        .map(|(at, s)| (predicted_s(at) / s - 1.0).abs() * 100.0 / 3.0)
        .sum();
    assert_near(&score(&expected, "time", "all")["mape_percent"], mape, 1e-9);
    assert!(score(&expected, "time", "all")["spearman"] == 1.0 && expected["origin"].is_null());

    let unquoted = plain.replace("\"1024,1\"", "1024x1");
    let variants = [
        plain.replace("\"1024,1\"", "\"1,024\"").into_bytes(),
        plain.replace("time_ms", "Time (?s)").replace(".5\n", "500\n").into_bytes(),
        format!(
            "\u{feff}My runs\r\n\r\n{}\r\n#memory.ptx,gather,1,1,,9\r\n# the end, at last\r\n",
            plain.replace('\n', "\r\n")
        )
        .into_bytes(),
        unquoted.replace(',', ";").replace(".5\n", ",5\n").replace("time_ms", "Time (ms)").into_bytes(),
        format!("\u{feff}{}", unquoted.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        plain.replace("time_ms", "time_us").replace(".5\n", "500\n").into_bytes(),
    ];
    for bytes in variants {
        assert_near(&score(&run(&bytes), "time", "all")["mape_percent"], mape, 1e-9);
    }
}

#[test]
fn a_bad_list_is_refused_and_a_bad_launch_is_left_out() {
    let workdir = Workdir::new();
    let plain = list(&workdir);
    for (from, to, cause, remedy) in [
        ("kernel", "grid_y", "also one for an axis", "grid"),
        ("kernel", "energy", "`energy` has no unit", "energy_j"),
        ("time_ms", "time", "`time` has no unit", "time_ms"),
        ("\"1024,1\"", "1024,1", "line 2 has 7 cells", "grid"),
        ("1.5\n", "-1.5\n", "line 3: time_ms is `-1.5`", "time_ms"),
        ("gather,4096", "gather,many", "line 3: grid is `many`", "grid"),
        ("gather,16384", "gather,\"16,384\"", "may be 16384 or 16x384", "grid"),
        ("memory.ptx", "gone.ptx", "gone.ptx", "PTX"),
    ] {
        workdir.write("lists/times.csv", plain.replace(from, to));
        fails(&mut workdir.command("validate --measured lists/times.csv --device t4"), 2, cause, remedy);
    }
    workdir.write("lists/times.csv", plain.replace("gather,4096", "gather,\"128,128\""));
    exits(0, &mut workdir.command("validate --measured lists/times.csv --device t4"));
    workdir.write("lists/times.csv", plain.replace("gather,4096", "<i>,4096"));
    fails(&mut workdir.command("validate --measured lists/times.csv"), 2, "which GPU", "--device");
    fails(&mut workdir.command("validate --rig sim --device t4 --only nothing"), 2, "no family", "scientific");
    let found = json(1, &mut workdir.command("validate --measured lists/times.csv --device t4 --out scored"));
    assert_eq!(score(&found, "time", "all")["launches"], 2);
    assert!(workdir.read("scored/report.html").contains("no single kernel <code>&lt;i&gt;</code>"));
}
