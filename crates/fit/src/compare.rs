//! Says of each row whether two tables give the same cost, different costs, or too little to tell.

use picojoule_stats::{Z95, median, normal_quantile};
use picojoule_types::{Change, ComparedRow, Comparison, Estimate, Origin, Row, Side, Status, Table};

/// For a meter whose owner has not stated it.
const UNSTATED_GAIN_PERCENT: f64 = 10.0;
/// The chance, on each side, that some row of two equal tables is called changed.
const FALSE_ALARM: f64 = 0.025;

/// Holds table B against table A, row by row. Each comes with its name.
///
/// Costs that differ by less than `tolerance`, a share of one, count as the same. With `relative`, what all rows
/// share is taken out, and the sensors' gains with it.
pub fn compare((a_name, a): (&str, &Table), (b_name, b): (&str, &Table), tolerance: f64, relative: bool) -> Comparison {
    let ratios: Vec<f64> = a.rows.iter().filter_map(|row| resolved_ratio(row, b.row(&row.id)?)).collect();
    let median_ratio = median(ratios.iter().copied());
    let gains = if relative { Gains::TakenOut } else { Gains::between(a, b) };
    let judge = Judge {
        tolerance: tolerance.ln_1p(),
        deviations: normal_quantile(1.0 - FALSE_ALARM / ratios.len().max(1) as f64).unwrap_or(Z95),
        is_one_card: is_one_card(a, b),
        gain_doubt: gains.doubt(),
        common: if relative { median_ratio.unwrap_or(1.0) } else { 1.0 },
    };
    let only_in_b = b.rows.iter().filter(|row| a.row(&row.id).is_none());
    let ids = a.rows.iter().chain(only_in_b).map(|row| &row.id);
    let rows: Vec<ComparedRow> = ids.map(|id| judge.row(id, a.row(id), b.row(id))).collect();
    Comparison {
        a: side(a_name, a),
        b: side(b_name, b),
        verdict: overall(&rows),
        tolerance_percent: 100.0 * tolerance,
        median_ratio,
        relative,
        notes: notes(a, b, gains),
        rows,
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

/// B over A, if both can be told from zero.
fn resolved_ratio(a: &Row, b: &Row) -> Option<f64> {
    let resolved = |row: &Row| row.energy().filter(|energy| energy.low > 0.0);
    Some(resolved(b)?.value / resolved(a)?.value)
}

fn side(name: &str, table: &Table) -> Side {
    let Table { origin, sensor, clock_mhz, temperature_c, .. } = *table;
    Side { name: name.into(), origin, gpu: table.gpu.clone(), sensor, clock_mhz, temperature_c }
}

fn overall(rows: &[ComparedRow]) -> Change {
    if rows.iter().any(|row| row.verdict == Change::Changed) {
        return Change::Changed;
    }
    if rows.is_empty() || rows.iter().any(|row| row.verdict == Change::CannotTell) {
        return Change::CannotTell;
    }
    Change::Same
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
    if let (Some(a_mhz), Some(b_mhz)) = (a.clock_mhz, b.clock_mhz)
        && (b_mhz / a_mhz - 1.0).abs() > a_settings.clock_tolerance().min(b_settings.clock_tolerance())
    {
        notes.push(format!("The clocks differ: {a_mhz} MHz and {b_mhz} MHz."));
    }
    if a_settings != b_settings {
        notes.push(format!("B was fitted otherwise than A: {}.", b_settings.differences(&a_settings).join("; ")));
    }
    notes.extend(a.why_spoiled().map(|why| format!("A: {why}")));
    notes.extend(b.why_spoiled().map(|why| format!("B: {why}")));
    notes.extend(a.warnings.iter().map(|warning| format!("A: {warning}")));
    notes.extend(b.warnings.iter().map(|warning| format!("B: {warning}")));
    notes
}

struct Judge {
    /// The logarithm of the largest ratio that counts as the same.
    tolerance: f64,
    /// By how many deviations a row must lie beyond that, so that all rows together raise a false alarm in 5 % of cases.
    deviations: f64,
    is_one_card: bool,
    /// How far the sensors' gains may move every ratio.
    gain_doubt: f64,
    /// Every ratio is divided by this.
    common: f64,
}

/// A row that has an energy.
#[derive(Clone, Copy)]
struct Priced<'a> {
    row: &'a Row,
    energy: Estimate,
}

impl<'a> Priced<'a> {
    fn of(row: &'a Row) -> Option<Self> {
        Some(Self { row, energy: row.energy()? })
    }
}

impl Judge {
    fn row(&self, id: &str, a: Option<&Row>, b: Option<&Row>) -> ComparedRow {
        let open = ComparedRow {
            id: id.into(),
            a_pj: a.and_then(|row| row.energy_pj),
            b_pj: b.and_then(|row| row.energy_pj),
            ratio: None,
            verdict: Change::CannotTell,
            note: None,
        };
        let (Some(a), Some(b)) = (a.and_then(Priced::of), b.and_then(Priced::of)) else {
            let (verdict, note) = by_status(a.map(|row| row.status), b.map(|row| row.status));
            return ComparedRow { verdict, note: Some(note), ..open };
        };
        let (verdict, ratio) = if a.energy == b.energy {
            // It is one measurement, whose noise is the same on both sides.
            self.by_ratio(1.0, 0.0)
        } else if a.energy.low > 0.0 && b.energy.low > 0.0 {
            self.by_ratio(b.energy.value / a.energy.value / self.common, self.noise(a, b))
        } else {
            let verdict = self.by_gap(a.energy, b.energy);
            return ComparedRow { verdict, note: Some("below resolution".into()), ..open };
        };
        ComparedRow { ratio: Some(ratio), verdict, note: row_note(a.row, b.row), ..open }
    }

    /// Half the 95 % interval of the ratio's logarithm, without the sensors' gains.
    fn noise(&self, a: Priced, b: Priced) -> f64 {
        // What a companion costs in this loop on this card is unknown, but the same both times.
        let is_one_loop = self.is_one_card && a.row.sass == b.row.sass && a.row.toggled_share == b.row.toggled_share;
        let [a_share, b_share] = [a, b].map(|Priced { row, energy }| match row.noise_pj {
            Some(noise_pj) if is_one_loop => noise_pj / energy.value,
            _ => energy.half_width() / energy.value,
        });
        a_share.hypot(b_share)
    }

    fn by_ratio(&self, value: f64, noise: f64) -> (Change, Estimate) {
        let size = value.ln().abs();
        let half_width = noise + self.gain_doubt;
        let least_size = size - self.gain_doubt - noise * self.deviations / Z95;
        let verdict = if least_size > self.tolerance {
            Change::Changed
        } else if size + half_width <= self.tolerance {
            Change::Same
        } else {
            Change::CannotTell
        };
        (verdict, Estimate { value, low: value / half_width.exp(), high: value * half_width.exp() })
    }

    /// For an interval that reaches zero, and so gives no ratio.
    fn by_gap(&self, a: Estimate, b: Estimate) -> Change {
        let gap_pj = (b.low / self.common - a.high).max(a.low - b.high / self.common);
        let allowed_pj = (self.tolerance + self.gain_doubt) * a.value.max(b.value);
        if gap_pj > allowed_pj { Change::Changed } else { Change::CannotTell }
    }
}

/// For a row that lacks an energy on one side or both.
fn by_status(a: Option<Status>, b: Option<Status>) -> (Change, String) {
    let name = |status: Option<Status>| status.map_or("missing".into(), |status| status.to_string());
    let verdict = match a.zip(b) {
        Some((Status::Free, Status::Free) | (Status::Unsupported, Status::Unsupported)) => {
            return (Change::Same, format!("{} in both", name(a)));
        }
        Some((Status::Free, Status::Ok) | (Status::Ok, Status::Free)) => Change::Changed,
        _ => Change::CannotTell,
    };
    (verdict, format!("{} in A, {} in B", name(a), name(b)))
}

/// A change of machine code, and the flags that cast doubt on either side.
fn row_note(a: &Row, b: &Row) -> Option<String> {
    let mut notes = Vec::new();
    if let (Some(a_sass), Some(b_sass)) = (&a.sass, &b.sass)
        && a_sass != b_sass
    {
        notes.push(format!("{a_sass} became {b_sass}"));
    }
    for (side, row) in [("A", a), ("B", b)] {
        let doubts = row.flags.iter().filter(|flag| flag.casts_doubt());
        notes.extend(doubts.map(|flag| format!("{flag} in {side}")));
    }
    if notes.is_empty() { None } else { Some(notes.join(", ")) }
}
