//! What a prediction assumes, and what should make its reader doubt it.

use crate::code::{Kind, Op};
use crate::energy::Spent;
use crate::prices::Prices;
use crate::{PredictWarning, Profile, time::Timing};
use picojoule_types::prediction::Prediction;
use picojoule_types::{Flag, MemoryLevel, Origin, Table, Warnings, figure, with_prefix};
use std::collections::BTreeSet;

const LOW_COVERAGE: f64 = 0.9;
const LEAST_SEEN_SHARE: f64 = 0.5;
/// Flagged rows are named when they carry this share of the work's energy.
const NOTABLE_SHARE: f64 = 0.05;

fn percent(share: f64) -> String {
    format!("{:.0} %", (100.0 * share).floor())
}

pub fn unknown_length(timing: &Timing) -> Option<u32> {
    let has_length = |op: &&Op| op.kind == Kind::Sleep || op.kind == Kind::AsyncCopy && op.has("bulk");
    let mut unknown = timing.code.ops.iter().filter(has_length).filter(|op| op.threads > 0.0 && op.constant.is_none());
    unknown.next().map(|op| op.instruction.position.line)
}

pub fn of_time(timing: &Timing, profile: &Profile) -> Vec<String> {
    let residency = &timing.residency;
    let found = [
        Some(match profile.cold_start {
            None => format!("The launch is one of many back to back, at {:.0} MHz.", profile.clock_mhz),
            Some(start) => format!(
                "The launch is timed in a short burst, which this card runs at {:.0} MHz. After {} s of unbroken work it runs \
                 at {:.0} MHz, and the launch takes about {}; for that, give --clock {2:.0}.",
                start.clock_mhz,
                start.boosts_after_s,
                profile.clock_mhz,
                with_prefix(timing.warm_time_s, "s")
            ),
        }),
        Some("What fits in L2 is still there from the launch before.".into()),
        residency.registers_are_estimated.then(|| {
            format!("Without ptxas's report, {} registers a thread and no spills are estimated.", residency.registers)
        }),
        (residency.spill_bytes > 0)
            .then(|| "Spills are spread evenly over the code, since ptxas does not say where they are.".into()),
        timing.imbalance.map(|ratio| {
            format!(
                "Blocks differ: one executes {} times the average. They are taken to spread evenly over the SMs.",
                figure(Some(ratio))
            )
        }),
        unknown_length(timing)
            .map(|line| format!("The length of the sleep or copy on line {line} is not known, and is left out.")),
        (timing.seen_share < 0.99).then(|| {
            format!(
                "The block that was scheduled ran the code of only {} of the instructions.",
                percent(timing.seen_share)
            )
        }),
    ];
    found.into_iter().flatten().collect()
}

pub fn of_sample(timing: &Timing) -> Option<PredictWarning> {
    (timing.seen_share < LEAST_SEEN_SHARE).then_some(PredictWarning::MostlyUnscheduled)
}

pub fn of_energy(timing: &Timing, prices: &Prices) -> Vec<String> {
    let table = prices.table;
    let chip = table.temperature_c.map_or("temperature".into(), |celsius| format!("{celsius:.0} °C"));
    let mut found = vec![match table.imported {
        None => format!("Operands are random, and the chip is at the table's {chip}."),
        Some(_) => {
            format!("Operands are like the table's ({}), and the chip is at the table's {chip}.", table.operands())
        }
    }];
    let (whole, threads) = timing.code.ops.iter().fold((0.0, 0.0), |(a, b), op| (a + 32.0 * op.warps, b + op.threads));
    if prices.lane_share.is_none() && threads < 0.8 * whole {
        found.push("Idle lanes cost nothing. A sweep with --lanes measures what they do cost.".into());
    }
    let totals = &timing.memory.totals;
    let first_level_bytes =
        |level| totals.iter().filter(|it| it.level == Some(level)).map(|it| it.first_level_bytes()).sum();
    for (level, bytes) in [
        (MemoryLevel::Shared, first_level_bytes(MemoryLevel::Shared)),
        (MemoryLevel::L1, first_level_bytes(MemoryLevel::L1)),
        (MemoryLevel::L2, totals.iter().map(|it| it.l2_bytes).sum::<f64>()),
        (MemoryLevel::Dram, totals.iter().map(|it| it.dram_bytes).sum()),
    ] {
        if bytes > 0.0 && prices.measured_byte(level, false).is_none() {
            let pj = prices.byte(level, false).value;
            found.push(format!(
                "The table has no cost for a byte from {level}, so {pj:.1} pJ stands in, after published costs."
            ));
        }
    }
    found
}

/// What is amiss with a table whatever the kernel.
pub fn of_table(table: &Table, profile: &Profile) -> Warnings {
    let mut found = Warnings::default();
    if table.origin == Origin::Simulated {
        found.add(PredictWarning::SimulatedTable);
    }
    if !profile.describes(table) {
        found.add(PredictWarning::TableOfAnotherGpu { table_gpu: table.gpu.clone(), gpu: profile.name.clone() });
    } else if let Some(table_mhz) = table.clock_mhz
        && (table_mhz / profile.clock_mhz - 1.0).abs() > 0.05
    {
        found.add(PredictWarning::TableAtAnotherClock { table_mhz, mhz: profile.clock_mhz });
    }
    if !table.warnings.is_empty() {
        found.add(PredictWarning::TableHasWarnings { count: table.warnings.len() });
    }
    found
}

pub fn of_rows(prediction: &Prediction, table: &Table, spent: &[Spent]) -> Warnings {
    let is_doubtful = |flag: &Flag| !matches!(flag, Flag::PowerCapped | Flag::OneRate | Flag::ValuesUnchecked);
    let (mut flags, mut flagged_j) = (BTreeSet::new(), 0.0);
    for (spent, row) in spent.iter().filter_map(|spent| Some((spent, spent.priced.as_ref()?.1.row?))) {
        flags.extend(row.flags.iter().copied().filter(is_doubtful));
        flagged_j += if row.flags.iter().any(is_doubtful) { spent.own.value } else { 0.0 };
    }
    let [l2_j, dram_j] = [|it: &Spent| it.l2.value, |it: &Spent| it.dram.value].map(|of| spent.iter().map(of).sum());
    for (level, level_j) in [(MemoryLevel::L2, l2_j), (MemoryLevel::Dram, dram_j)] {
        let ids = table.levels.iter().filter(|cost| cost.level == level && level_j > 0.0).flat_map(|cost| &cost.rows);
        let own = ids.filter_map(|id| table.row(id)).flat_map(|row| &row.flags);
        let own: Vec<Flag> = own.copied().filter(is_doubtful).collect();
        flagged_j += if own.is_empty() { 0.0 } else { level_j };
        flags.extend(own);
    }
    let share = flagged_j / spent.iter().map(|spent| spent.total().value).sum::<f64>();
    let mut found = Warnings::default();
    if let Some(share) = prediction.coverage.filter(|&share| share < LOW_COVERAGE) {
        found.add(PredictWarning::LowCoverage { share });
    }
    if share > NOTABLE_SHARE {
        found.add(PredictWarning::FlaggedRows { share, flags: flags.iter().map(Flag::to_string).collect() });
    }
    found
}
