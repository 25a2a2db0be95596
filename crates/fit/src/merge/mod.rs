//! Makes one table for a model of GPU from the tables of several cards.

use crate::{observe::mean, repeats::mean_of_repeats};
use picojoule_types::{BoardModel, Estimate, Format, LevelCost, Row, Table};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// Cards of one model boost to clocks this far apart. Further, they were set differently.
const CLOCK_SPREAD: f64 = 0.05;

#[derive(Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum MergeError {
    #[error("there is no table to merge")]
    Nothing,
    #[error("{simulated} is simulated and {hardware} is from hardware, and the two never merge")]
    Origins { simulated: String, hardware: String },
    #[error("{0} is imported, and only sweeps merge")]
    Imported(String),
    #[error("{name} has {what} {found}, and {first} has {expected}")]
    Unlike { name: String, what: &'static str, found: String, first: String, expected: String },
    #[error("{name} is the same run as {first}")]
    Twice { name: String, first: String },
    #[error("{0} is not the table of one run")]
    NotOneRun(String),
}

fn check(tables: &[(String, Table)]) -> Result<(), MergeError> {
    let (first_name, first) = tables.first().ok_or(MergeError::Nothing)?;
    if let Some((name, _)) = tables.iter().find(|(_, table)| table.imported.is_some()) {
        return Err(MergeError::Imported(name.clone()));
    }
    for (at, (name, table)) in tables.iter().enumerate() {
        let (name, first_name) = (name.clone(), first_name.clone());
        if table.origin != first.origin {
            let is_simulated = table.origin == picojoule_types::Origin::Simulated;
            let (simulated, hardware) = if is_simulated { (name, first_name) } else { (first_name, name) };
            return Err(MergeError::Origins { simulated, hardware });
        }
        if table.sources.len() != 1 || table.rows.iter().any(|row| row.cards.is_some()) {
            return Err(MergeError::NotOneRun(name));
        }
        if let Some((first, _)) =
            tables[..at].iter().find(|(_, other)| other.sources == table.sources && other.time == table.time)
        {
            return Err(MergeError::Twice { name, first: first.clone() });
        }
        let clocks =
            table.clock_mhz.zip(first.clock_mhz).filter(|(own, first)| (own / first - 1.0).abs() > CLOCK_SPREAD);
        let clocks = clocks.map(|(own, first)| ("the clock", format!("{own} MHz"), format!("{first} MHz")));
        let models = (table.gpu != first.gpu).then(|| ("the GPU", table.gpu.clone(), first.gpu.clone()));
        if let Some((what, found, expected)) = models.or(clocks) {
            return Err(MergeError::Unlike { name, what, found, first: first_name, expected });
        }
    }
    Ok(())
}

/// Each card's tables.
struct Cards<'a>(Vec<Vec<&'a Table>>);

struct Pooled {
    estimate: Estimate,
    cards: u32,
    spread: Option<f64>,
}

impl<'a> Cards<'a> {
    /// One figure for each card that has any.
    fn each(&self, pick: impl Fn(&'a Table) -> Option<f64>) -> Vec<f64> {
        self.0.iter().filter_map(|own| mean(own.iter().copied().filter_map(&pick))).collect()
    }

    fn mean(&self, pick: impl Fn(&'a Table) -> Option<f64>) -> Option<f64> {
        mean(self.each(pick).into_iter())
    }

    /// `pick` gives an estimate, and the part of its half-width that is noise. The rest is the same on every card,
    /// and does not average out.
    fn pool(&self, pick: impl Fn(&'a Table) -> Option<(Estimate, f64)>) -> Option<Pooled> {
        let values = self.each(|table| Some(pick(table)?.0.value));
        let (count, (value, interval)) = (values.len() as f64, mean_of_repeats(&values)?);
        let noise = (self.mean(|table| Some(pick(table)?.1.powi(2)))? / count).sqrt();
        let shared =
            self.mean(|table| pick(table).map(|(whole, noise)| (whole.half_width().powi(2) - noise * noise).max(0.0)))?;
        let half_width = interval.map_or(0.0, |[_, high]| high - value).max(noise).hypot(shared.sqrt());
        let spread =
            interval.map(|_| (values.iter().map(|own| (own - value).powi(2)).sum::<f64>() / (count - 1.0)).sqrt());
        let estimate = Estimate { value, low: (value - half_width).max(0.0), high: value + half_width };
        Some(Pooled { estimate, cards: values.len() as u32, spread })
    }

    fn estimate(&self, pick: impl Fn(&'a Table) -> Option<Estimate>) -> Option<Estimate> {
        self.pool(|table| pick(table).map(|whole| (whole, whole.half_width()))).map(|pooled| pooled.estimate)
    }

    /// Of a figure that may lie below zero.
    fn signed(&self, pick: impl Fn(&'a Table) -> Option<Estimate>) -> Option<Estimate> {
        self.estimate(pick).map(|pooled| Estimate { low: pooled.value - pooled.half_width(), ..pooled })
    }

    fn tables(&self) -> impl Iterator<Item = &'a Table> {
        self.0.iter().flatten().copied()
    }

    fn row(&self, any: &Row, whole: &Table) -> Row {
        let own = |table: &'a Table| table.row(&any.id).filter(|row| row.energy_pj.is_some());
        let figure = |pick: fn(&Row) -> Option<f64>| self.mean(|table| pick(own(table)?));
        let pooled = self.pool(|table| own(table).and_then(|row| Some((row.energy()?, row.noise_pj.unwrap_or(0.0)))));
        let energy = pooled.as_ref().map(|pooled| pooled.estimate);
        let flags: BTreeSet<_> = self.tables().filter_map(own).flat_map(|row| row.flags.iter().copied()).collect();
        Row {
            flags: flags.into_iter().collect(),
            energy_pj: energy.map(|energy| energy.value),
            ci_low_pj: energy.map(|energy| energy.low),
            ci_high_pj: energy.map(|energy| energy.high),
            clock_mhz: figure(|row| row.clock_mhz).map(f64::round),
            temperature_c: figure(|row| row.temperature_c).map(f64::round),
            sensor: whole.sensor,
            sensor_uncertainty_percent: whole.sensor_uncertainty_percent,
            rate_per_s: figure(|row| row.rate_per_s),
            energy_pj_per_byte: figure(|row| row.energy_pj_per_byte),
            visits: self.tables().filter_map(own).map(|row| row.visits).fold(0, u32::saturating_add),
            throughput_cycles: figure(|row| row.throughput_cycles),
            throughput_low_cycles: figure(|row| row.throughput_low_cycles),
            latency_cycles: figure(|row| row.latency_cycles),
            data_share: figure(|row| row.data_share),
            lane_share: figure(|row| row.lane_share),
            noise_pj: None,
            cards: Some(pooled.as_ref().map_or(0, |pooled| pooled.cards)),
            spread_pj: pooled.and_then(|pooled| pooled.spread),
            ..self.tables().find_map(own).unwrap_or(any).clone()
        }
    }

    fn level(&self, any: &LevelCost) -> LevelCost {
        let own = |table: &'a Table| table.levels.iter().find(|cost| cost.level == any.level);
        LevelCost {
            load_pj_per_byte: self.estimate(|table| own(table)?.load_pj_per_byte),
            store_pj_per_byte: self.estimate(|table| own(table)?.store_pj_per_byte),
            bytes_per_s: self.mean(|table| Some(own(table)?.bytes_per_s)).unwrap_or(any.bytes_per_s),
            confirmed: self.tables().filter_map(|table| own(table)?.confirmed).min(),
            ..any.clone()
        }
    }

    fn board(&self) -> BoardModel {
        let total = |pick: fn(&BoardModel) -> usize| {
            self.tables().map(|table| pick(&table.board)).fold(0, usize::saturating_add)
        };
        BoardModel {
            floor_w: self.estimate(|table| table.board.floor_w),
            activity_w_per_sm: self.signed(|table| table.board.activity_w_per_sm),
            intercept_spread_w: self.mean(|table| table.board.intercept_spread_w),
            loop_control_pj: self.estimate(|table| table.board.loop_control_pj),
            fast_leakage_w_per_c: self.estimate(|table| table.board.fast_leakage_w_per_c),
            slow_leakage_w_per_c: self.estimate(|table| table.board.slow_leakage_w_per_c),
            visit_scatter_w: self.mean(|table| Some(table.board.visit_scatter_w)).unwrap_or(0.0),
            plateaus_used: total(|board| board.plateaus_used),
            plateaus_recorded: total(|board| board.plateaus_recorded),
        }
    }
}

/// Each table comes with its name. A card counts once, however many runs it has.
pub fn merge(tables: &[(String, Table)]) -> Result<Table, MergeError> {
    check(tables)?;
    let mut by_card: BTreeMap<&str, Vec<&Table>> = BTreeMap::new();
    tables.iter().for_each(|(_, table)| by_card.entry(&table.sources[0].gpu_uuid).or_default().push(table));
    let (cards, all) = (Cards(by_card.into_values().collect()), || tables.iter().map(|(_, table)| table));
    let doubt = |table: &&Table| table.sensor_uncertainty_percent.unwrap_or(f64::INFINITY);
    let worst = all().max_by(|a, b| doubt(a).total_cmp(&doubt(b))).ok_or(MergeError::Nothing)?;
    let bound =
        worst.sensor_uncertainty_percent.map_or("an unstated amount".into(), |percent| format!("up to {percent} %"));
    let own_warnings =
        tables.iter().flat_map(|(name, table)| table.warnings.iter().map(move |text| format!("{name}: {text}")));
    let warnings = [
        (cards.0.len() == 1, "All runs are of one card, so nothing is known of the spread between cards."),
        (
            all().any(|table| table.sensor != worst.sensor),
            "The runs were fitted to different sensors; the table names the least certain.",
        ),
    ];
    let warnings = warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned());
    let mut merged = Table {
        format_version: Format::Table.version(),
        sensor_note: format!(
            "Differences between the cards' sensors are in the spread. What they share may put all rows off by {bound}, which the intervals do not include."
        ),
        calibration_gain: None,
        clock_mhz: cards.mean(|table| table.clock_mhz).map(f64::round),
        temperature_c: cards.mean(|table| table.temperature_c).map(f64::round),
        board: cards.board(),
        sources: all().flat_map(|table| table.sources.clone()).collect(),
        locked_clock_mhz: worst
            .locked_clock_mhz
            .filter(|_| all().all(|it| it.locked_clock_mhz == worst.locked_clock_mhz)),
        time: None,
        additivity: None,
        disturbances: Vec::new(),
        warnings: warnings.chain(own_warnings).map(picojoule_types::Warning::uncoded).collect(),
        ..worst.clone()
    };
    let levels: BTreeMap<_, _> = all().flat_map(|table| &table.levels).map(|cost| (cost.level, cost)).collect();
    merged.levels = levels.into_values().map(|cost| cards.level(cost)).collect();
    let mut seen = HashSet::new();
    let rows = all().flat_map(|table| &table.rows).filter(|row| seen.insert(&row.id));
    merged.rows = rows.map(|row| cards.row(row, &merged)).collect();
    Ok(merged)
}
