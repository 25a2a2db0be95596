//! `model`, on a made-up world and on public measurements.

use crate::support::*;

pub const COLUMNS: &str = "--target watts --gpu-column gpu --group-column program";

/// Power follows the ratio of two features. Each GPU has a level and a spread of its own.
pub fn table(gpus: &[(&str, f64, f64)], programs: std::ops::Range<u32>) -> String {
    let row = |(gpu, level_w, spread): (&str, f64, f64), program: u32, size: u32| {
        let (bytes, flops) = (f64::from((program * 37 % 23 + 1) * size), f64::from((program * 53 % 31 + 1) * size));
        let noise = f64::from((program * 7919 + size * 104_729 + gpu.len() as u32 * 31) % 21) / 200.0 - 0.05;
        format!(
            "p{program}.cu_{size},{gpu},{bytes},{flops},{}\n",
            level_w * (flops / bytes).powf(spread) * (1.0 + noise)
        )
    };
    let rows = gpus
        .iter()
        .flat_map(|&gpu| programs.clone().flat_map(move |program| (1..4).map(move |size| row(gpu, program, size))));
    "program,gpu,bytes,flops,watts\n".to_owned() + &rows.collect::<String>()
}

fn trained() -> Workdir {
    let workdir = Workdir::new();
    workdir.write("known.csv", table(&[("a", 100.0, 0.2), ("bb", 250.0, 0.24)], 0..120));
    exits(0, &mut workdir.command(&format!("model train --data known.csv {COLUMNS} --out m.json")));
    workdir
}

#[test]
fn ten_proposed_kernels_carry_a_model_to_a_new_gpu() {
    let workdir = trained();
    let [spare, test] = [0..120, 120..160].map(|programs| table(&[("new", 60.0, 0.26)], programs));
    workdir.write("spare.csv", &spare);
    workdir.write("test.csv", &test);
    fails(&mut workdir.command("model predict m.json --data test.csv"), 2, "does not know new", "model calibrate");
    let proposed = json(0, &mut workdir.command("model propose m.json --data spare.csv"));
    let lines = proposed["proposals"].as_array().unwrap().iter().map(|it| it["line"].as_u64().unwrap() as usize - 1);
    let chosen: Vec<&str> = std::iter::once(0).chain(lines).map(|at| spare.lines().nth(at).unwrap()).collect();
    assert_eq!(chosen.len(), 11);
    // As a spreadsheet in another country saves it.
    workdir.write("ten.csv", chosen.join("\r\n").replace(',', ";").replace('.', ","));
    exits(0, &mut workdir.command("model calibrate m.json --data ten.csv --out new.json"));

    let found = json(0, &mut workdir.command("model predict new.json --data test.csv"));
    let actual = test.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse::<f64>().unwrap());
    let pairs: Vec<_> = actual
        .zip(found["predictions"].as_array().unwrap())
        .map(|(watts, it)| (watts, ["power_w", "low_w", "high_w"].map(|name| it[name].as_f64().unwrap())))
        .collect();
    assert!(pairs.len() == 120 && median(pairs.iter().map(|(watts, it)| (it[0] / watts - 1.0).abs()).collect()) < 0.05);
    assert!((72..118).contains(&pairs.iter().filter(|(watts, it)| (it[1]..=it[2]).contains(watts)).count()));
}

#[test]
fn files_of_one_name_are_two_gpus_and_units_are_heeded() {
    let workdir = Workdir::new();
    for (folder, level_mw) in [("small", 70e3), ("large", 300e3)] {
        std::fs::create_dir(workdir.path(folder)).unwrap();
        workdir.write(&format!("{folder}/f.csv"), table(&[("x", level_mw, 0.2)], 0..40).replace("watts", "power_mw"));
    }
    let train =
        "model train --data small/f.csv --data large/f.csv --target power_mw --group-column program --out m.json";
    assert_eq!(json(0, &mut workdir.command(train))["gpus"], serde_json::json!(["large/f", "small/f"]));
    let found = json(0, &mut workdir.command("model predict m.json --data small/f.csv"));
    assert_near(&found["predictions"][0]["power_w"], 70.0, 15.0);
    workdir.write("blank.csv", "program,bytes,flops,power_mw\n".to_owned() + &"p,,,9000\n".repeat(10));
    fails(&mut workdir.command("model calibrate m.json --data blank.csv --out new.json"), 2, "it has 0", "");
}

#[test]
fn bad_tables_and_files_are_refused() {
    let workdir = trained();
    let known = workdir.read("known.csv");
    let stuck: String = known
        .lines()
        .map(|line| {
            if line.contains("watts") {
                format!("{line}\n")
            } else {
                format!("{},5\n", line.rsplit_once(',').unwrap().0)
            }
        })
        .collect();
    for (text, cause) in [
        (known.replace("watts", "power"), "no column `watts`"),
        (known.lines().take(9).collect::<Vec<_>>().join("\n"), "8 rows, and at least 20"),
        (stuck, "the same in every row"),
        (known.replacen(",a,1,", ",a,one,", 1), "line 2: `bytes` is `one`"),
    ] {
        workdir.write("bad.csv", text);
        fails(&mut workdir.command(&format!("model train --data bad.csv {COLUMNS} --out other.json")), 2, cause, "");
    }
    fails(
        &mut workdir.command(&format!("model train --data known.csv {COLUMNS} --out known.csv")),
        2,
        "already exists",
        "",
    );
    fails(&mut workdir.command("model calibrate m.json --data known.csv --out other.json"), 2, "one GPU", "");
    workdir.write("newer.json", workdir.read("m.json").replace("\"format_version\":1", "\"format_version\":2"));
    fails(&mut workdir.command("model predict newer.json --data known.csv"), 2, "format version 2", "");
    assert_eq!(workdir.read("known.csv"), known);
}

#[test]
fn features_come_from_validate_and_analyze() {
    let workdir = Workdir::new();
    exits(0, &mut workdir.command("validate --rig sim --device h100-sxm --only memory --no-ptxas --out v"));
    let columns = "--target power_w --gpu-column gpu --group-column kernel";
    exits(0, &mut workdir.command(&format!("model train --data v/features.csv {columns} --out m.json")));
    exits(0, &mut workdir.command("model calibrate m.json --data v/features.csv --out own.json"));
    workdir.write("k.ptx", crate::kernels::kernel_around("st.global.u32 [%a], 1;"));
    for grid in [1, 1000] {
        exits(
            0,
            &mut workdir
                .command(&format!("analyze k.ptx --grid {grid} --block 32 --arg buf:u32:1 --features mine.csv")),
        );
    }
    let found = json(0, &mut workdir.command("model predict own.json --data mine.csv"));
    assert!(found["predictions"].as_array().unwrap().len() == 2 && found["warnings"].to_string().contains("SIMULATED"));
}

#[test]
fn public_measurements_are_predicted_better_than_by_the_plain_methods() {
    let Some(data) = public_data("power-transfer") else { return };
    let mut command = Workdir::new().command(
        "model evaluate --target power_consumption --gpu-column architecture --group-column kernel_name --repeats 10",
    );
    let found =
        json(0, command.current_dir(data).args(["--data", "kernelbench.csv", "--folds", "kernelbench-folds.csv"]));
    let mape = |at: usize| found["scores"][at]["mape_percent"].as_f64().unwrap();
    assert!(found["programs"] == 200 && (1..5).all(|plain| mape(0) < mape(plain)), "{found}");
    assert_near(&found["scores"][0]["interval_coverage"], 0.8, 0.08);
}
