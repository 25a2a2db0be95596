//! How often `merge` finds an odd card or accuses a sound one, and `compare` raises a false alarm.

use crate::sweeps::{Failure, for_seeds, picojoule};
use picojoule_stats::{mean, sample_deviation};
use serde_json::Value;
use std::{fs, path::Path};

const BOX: &str = concat!(include_str!("../../../../rigs/sim-h100.toml"), include_str!("../../../../rigs/box.part"));
const CARDS: u32 = 8;
/// No seed up to this one is scored.
const TUNING_SEEDS: u32 = 2000;

struct Outcome {
    is_accused: bool,
    finds_floor: bool,
    finds_dram: bool,
    /// Of a card beside its neighbours, against the same card alone.
    is_false_alarm: bool,
    /// How much warmer it ran beside them.
    warmer_c: Option<f64>,
    floors_spread_w: Option<f64>,
}

fn run(folder: &Path, arguments: &str) -> Result<Value, Failure> {
    let output = picojoule(folder, &format!("{arguments} --json")).output()?;
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The cards that `merge` calls odd, when `faulty` stands in for the card `swapped`.
fn odd_cards(folder: &Path, swapped: Option<u32>) -> Result<Vec<u32>, Failure> {
    let name = |card| format!("{}/gpu{card}", if swapped == Some(card) { "faulty" } else { "sound" });
    let runs: Vec<String> = (0..CARDS).map(name).collect();
    let merged = run(folder, &format!("merge {} --out merged-{}", runs.join(" "), swapped.unwrap_or(CARDS)))?;
    Ok((0..CARDS).filter(|&card| merged["cards"][card as usize]["odd"] == true).collect())
}

fn one_box(seed: u32) -> Result<Outcome, Failure> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let (sound, _) = BOX.split_once("[[simulation.box.odd]]").ok_or("the box has no odd card")?;
    let first = 1 + seed % (CARDS - 3);
    let second = first + 1;
    let odd = "[[simulation.box.odd]]\ncard";
    fs::write(folder.join("sound.toml"), sound)?;
    fs::write(
        folder.join("faulty.toml"),
        format!("{sound}{odd} = {first}\nfloor_w = 15\n{odd} = {second}\ndram_share = 0.15"),
    )?;

    let sweep = |rig: &str, gpus: &str, out: &str| {
        run(folder, &format!("sweep --profile quick --seed {seed} --rig {rig}.toml --gpu {gpus} --out {out}"))
    };
    let together = sweep("sound", "all", "sound")?;
    sweep("faulty", &format!("{},{first},{second},{}", first - 1, second + 1), "faulty")?;
    let alone = sweep("sound", &first.to_string(), "alone")?;
    let own = &together["cards"][first as usize];
    let warmer_c =
        own["temperature_c"].as_f64().zip(alone["temperature_c"].as_f64()).map(|(beside, alone)| beside - alone);
    Ok(Outcome {
        is_accused: !odd_cards(folder, None)?.is_empty(),
        finds_floor: odd_cards(folder, Some(first))?.contains(&first),
        finds_dram: odd_cards(folder, Some(second))?.contains(&second),
        is_false_alarm: run(folder, &format!("compare alone sound/gpu{first}"))?["verdict"] == "changed",
        warmer_c,
        floors_spread_w: sample_deviation(
            (0..CARDS as usize).filter_map(|card| together["cards"][card]["floor_w"].as_f64()),
        ),
    })
}

pub fn study(count: u32) -> Result<(), Failure> {
    let all = for_seeds(TUNING_SEEDS, count, one_box)?;
    let times = |pick: fn(&Outcome) -> bool| all.iter().filter(|outcome| pick(outcome)).count();
    println!(
        "Of {count} simulated boxes, whose floors spread by {:.1} W:",
        mean(all.iter().filter_map(|it| it.floors_spread_w)).unwrap_or(f64::NAN)
    );
    println!(
        "  15 W more floor is found in {}, and 15 % dearer DRAM in {}",
        times(|it| it.finds_floor),
        times(|it| it.finds_dram)
    );
    println!("  a sound box is accused in {}", times(|it| it.is_accused));
    println!("  a sound card has changed, from alone to beside its neighbours, in {}", times(|it| it.is_false_alarm));
    println!("  it ran {:.1} °C warmer there", mean(all.iter().filter_map(|it| it.warmer_c)).unwrap_or(f64::NAN));
    Ok(())
}
