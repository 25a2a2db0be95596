//! Says whether two runs give the same figures, different ones, or too little to tell.

mod agreements;
mod conditions;
mod figures;
mod rows;

pub use agreements::compare_agreements;

use picojoule_stats::{Z95, normal_quantile};
use picojoule_types::{Change, ComparedFigure, ComparedRow, Comparison, Origin, Side, Table};
use rows::{Common, RowJudge};

/// For a meter whose owner has not stated it.
const UNSTATED_GAIN_PERCENT: f64 = 10.0;
/// The chance, on each side, that some row of two equal tables is called changed.
const FALSE_ALARM: f64 = 0.025;

/// Holds table B against table A: the floor, leakage, and each row. Each table comes with its name.
///
/// Figures that differ by less than `tolerance`, a share of one, count as the same. With `relative`, what all rows
/// share is taken out, and the sensors' gains with it.
pub fn compare((a_name, a): (&str, &Table), (b_name, b): (&str, &Table), tolerance: f64, relative: bool) -> Comparison {
    let is_one_card = is_one_card(a, b);
    let common = Common::of(a, b, is_one_card);
    let gains = if relative { Gains::TakenOut } else { Gains::between(a, b) };
    let plain = Judge {
        tolerance: tolerance.ln_1p(),
        deviations: normal_quantile(1.0 - FALSE_ALARM / common.map_or(1, |it| it.rows) as f64).unwrap_or(Z95),
        shared_doubt: 0.0,
        common: 1.0,
    };
    let of_power = match common.filter(|_| relative) {
        Some(common) => Judge { shared_doubt: common.doubt, common: common.ratio, ..plain },
        None => Judge { shared_doubt: gains.doubt(), ..plain },
    };
    let mut rows = RowJudge { judge: of_power, is_one_card }.rows(a, b);
    let mut notes = notes(a, b, gains);
    let have_parted = relative && rows::withhold_blame(&mut rows, common, plain, &mut notes);
    let mut figures = figures::of_board(a, b, of_power, is_one_card);
    figures.extend(figures::of_rows(a, b, plain));
    Comparison {
        a: side(a_name, a),
        b: side(b_name, b),
        differences: conditions::differences(a, b),
        verdict: if have_parted { Change::Changed } else { overall(&rows, &figures) },
        tolerance_percent: 100.0 * tolerance,
        median_ratio: common.map(|common| common.ratio),
        relative,
        notes,
        figures,
        rows,
    }
}

/// Sets a ratio against the tolerance.
#[derive(Clone, Copy)]
struct Judge {
    /// The logarithm of the largest ratio that counts as the same.
    tolerance: f64,
    /// By how many deviations a figure must lie beyond that, so that all rows together raise a false alarm in 5 % of cases.
    deviations: f64,
    /// How far every ratio may be moved alike: by the sensors' gains, or by what was taken out for them.
    shared_doubt: f64,
    /// Every ratio is divided by this.
    common: f64,
}

impl Judge {
    /// `noise` is half the 95 % interval of the ratio's logarithm.
    fn verdict(self, ratio: f64, noise: f64) -> Change {
        let size = (ratio / self.common).ln().abs();
        if size - self.shared_doubt - noise * self.deviations / Z95 > self.tolerance {
            return Change::Changed;
        }
        if size + noise + self.shared_doubt <= self.tolerance { Change::Same } else { Change::CannotTell }
    }
}

/// What becomes of the sensors' gain errors in a ratio.
#[derive(Clone, Copy)]
enum Gains {
    TakenOut,
    Cancel,
    /// They may move every ratio by this share.
    Differ(f64),
}

impl Gains {
    fn between(a: &Table, b: &Table) -> Self {
        if is_one_card(a, b) && a.sensor == b.sensor && a.calibration_gain == b.calibration_gain {
            return Self::Cancel;
        }
        let doubt = |table: &Table| table.sensor_uncertainty_percent.unwrap_or(UNSTATED_GAIN_PERCENT) / 100.0;
        Self::Differ(doubt(a).hypot(doubt(b)))
    }

    fn doubt(self) -> f64 {
        if let Self::Differ(share) = self { share } else { 0.0 }
    }

    fn note(self) -> String {
        match self {
            Self::TakenOut => "Each ratio is divided by the median, which takes out the sensors' gains and any \
                               change that all rows share."
                .into(),
            Self::Cancel => "Both come from one card and one sensor, whose gain is taken to cancel.".into(),
            Self::Differ(share) => format!(
                "The sensors' gains may move every ratio by {:.0} %, which the intervals include. --relative takes \
                 that out.",
                100.0 * share
            ),
        }
    }
}

fn is_one_card(a: &Table, b: &Table) -> bool {
    if a.sources.is_empty() {
        return a == b;
    }
    let a_cards = a.sources.iter().map(|source| &source.gpu_uuid);
    let b_cards = b.sources.iter().map(|source| &source.gpu_uuid);
    a_cards.eq(b_cards)
}

fn side(name: &str, table: &Table) -> Side {
    let Table { origin, sensor, clock_mhz, temperature_c, .. } = *table;
    Side { name: name.into(), origin, gpu: table.gpu.clone(), sensor, clock_mhz, temperature_c }
}

/// Leakage is seldom known well enough to be called the same, so only the rows can leave the verdict open.
fn overall(rows: &[ComparedRow], figures: &[ComparedFigure]) -> Change {
    let verdicts = rows.iter().map(|row| row.verdict);
    if verdicts.clone().chain(figures.iter().map(|figure| figure.verdict)).any(|it| it == Change::Changed) {
        return Change::Changed;
    }
    let has_ratio = rows.iter().any(|row| row.ratio.is_some());
    if has_ratio && verdicts.into_iter().all(|it| it == Change::Same) { Change::Same } else { Change::CannotTell }
}

fn notes(a: &Table, b: &Table, gains: Gains) -> Vec<String> {
    let mut notes = Vec::new();
    if (a.origin == Origin::Simulated) != (b.origin == Origin::Simulated) {
        notes.push(format!("A is {} and B is {}, so this says nothing about either card.", a.origin, b.origin));
    }
    notes.push(gains.note());
    if a.operands() != b.operands() {
        notes.push(format!("The operands differ. A: {}. B: {}.", a.operands(), b.operands()));
    }
    let a_settings = a.fit_settings.unwrap_or_default();
    let b_settings = b.fit_settings.unwrap_or_default();
    if a_settings != b_settings {
        notes.push(format!("B was fitted otherwise than A: {}.", b_settings.differences(&a_settings).join("; ")));
    }
    notes.extend(a.why_spoiled().map(|why| format!("A: {why}")));
    notes.extend(b.why_spoiled().map(|why| format!("B: {why}")));
    notes.extend(a.warnings.iter().map(|warning| format!("A: {warning}")));
    notes.extend(b.warnings.iter().map(|warning| format!("B: {warning}")));
    notes
}
