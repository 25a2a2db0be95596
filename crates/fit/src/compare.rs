//! Says of each row whether two tables give the same cost, different costs, or too little to tell.

use crate::solve::Z95;
use picojoule_types::{CLOCK_TOLERANCE, Change, ComparedRow, Comparison, Estimate, Flag, Row, Side, Table, median};
use statrs::distribution::{ContinuousCDF, Normal};

/// For a meter whose owner has not stated it.
const UNSTATED_GAIN_PERCENT: f64 = 10.0;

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

fn side(name: &str, table: &Table) -> Side {
    let Table { origin, sensor, clock_mhz, temperature_c, .. } = *table;
    Side { name: name.into(), origin, gpu: table.gpu.clone(), sensor, clock_mhz, temperature_c }
}

fn is_simulated(table: &Table) -> bool {
    table.origin == picojoule_types::Origin::Simulated
}

fn state(row: Option<&Row>) -> String {
    row.map_or("missing".into(), |row| row.status.to_string())
}

fn doubts<'a>(row: &'a Row, side: &'a str) -> impl Iterator<Item = String> + 'a {
    row.flags.iter().filter(|flag| **flag != Flag::PowerCapped).map(move |flag| format!("{flag} in {side}"))
}

impl Judge {
    fn row(&self, id: &str, a: Option<&Row>, b: Option<&Row>) -> ComparedRow {
        let (a_pj, b_pj) = (a.and_then(|row| row.energy_pj), b.and_then(|row| row.energy_pj));
        let bare = |verdict, note| ComparedRow { id: id.into(), a_pj, b_pj, ratio: None, verdict, note: Some(note) };
        let Some(((a, a_energy), (b, b_energy))) = a.zip(a.and_then(Row::energy)).zip(b.zip(b.and_then(Row::energy)))
        else {
            let states = [state(a), state(b)];
            return match states.each_ref().map(String::as_str) {
                ["free", "free"] | ["unsupported", "unsupported"] => {
                    bare(Change::Same, format!("{} in both", states[0]))
                }
                ["free", "ok"] | ["ok", "free"] => {
                    bare(Change::Changed, format!("{} in A, {} in B", states[0], states[1]))
                }
                _ => bare(Change::CannotTell, format!("{} in A, {} in B", states[0], states[1])),
            };
        };
        // What a companion costs in this loop on this card is unknown, but the same both times.
        let is_one_loop = self.is_one_card && a.sass == b.sass && a.toggled_share == b.toggled_share;
        let share = |row: &Row, energy: Estimate| {
            row.noise_pj.filter(|_| is_one_loop).unwrap_or(energy.half_width()) / energy.value
        };
        let is_one_measurement = a_energy == b_energy;
        let noise = if is_one_measurement { 0.0 } else { share(a, a_energy).hypot(share(b, b_energy)) };
        let value = if is_one_measurement { 1.0 } else { b_energy.value / a_energy.value / self.common };
        if !is_one_measurement && (a_energy.low <= 0.0 || b_energy.low <= 0.0) {
            let gap_pj = (b_energy.low / self.common - a_energy.high).max(a_energy.low - b_energy.high / self.common);
            let is_apart = gap_pj > (self.tolerance + self.gain_doubt) * a_energy.value.max(b_energy.value);
            return bare(if is_apart { Change::Changed } else { Change::CannotTell }, "below resolution".into());
        }
        let (size, half_width) = (value.ln().abs(), noise + self.gain_doubt);
        let verdict = match () {
            () if size - self.gain_doubt - noise * self.deviations / Z95 > self.tolerance => Change::Changed,
            () if size + half_width <= self.tolerance => Change::Same,
            () => Change::CannotTell,
        };
        let code = a.sass.as_ref().zip(b.sass.as_ref()).filter(|(a, b)| a != b).map(|(a, b)| format!("{a} became {b}"));
        let notes: Vec<String> = code.into_iter().chain(doubts(a, "A")).chain(doubts(b, "B")).collect();
        let note = (!notes.is_empty()).then(|| notes.join(", "));
        let ratio = Estimate { value, low: value / half_width.exp(), high: value * half_width.exp() };
        ComparedRow { id: id.into(), a_pj, b_pj, ratio: Some(ratio), verdict, note }
    }
}

/// Each table comes with its name. With `relative`, what all rows share is taken out, and the sensors' gains with it.
pub fn compare((a_name, a): (&str, &Table), (b_name, b): (&str, &Table), tolerance: f64, relative: bool) -> Comparison {
    let cards = |table: &Table| table.sources.iter().map(|source| source.gpu_uuid.clone()).collect::<Vec<_>>();
    let is_one_card = a == b || !a.sources.is_empty() && cards(a) == cards(b);
    let is_one_scale = is_one_card && a.sensor == b.sensor && a.calibration_gain == b.calibration_gain;
    let gain = |table: &Table| table.sensor_uncertainty_percent.unwrap_or(UNSTATED_GAIN_PERCENT) / 100.0;
    let gain_doubt = if is_one_scale || relative { 0.0 } else { gain(a).hypot(gain(b)) };
    let resolved = |row: &Row| row.energy().filter(|energy| energy.low > 0.0).map(|energy| energy.value);
    let ratios: Vec<f64> = a.rows.iter().filter_map(|row| Some(resolved(b.row(&row.id)?)? / resolved(row)?)).collect();
    let median_ratio = median(ratios.iter().copied());
    let judge = Judge {
        tolerance: tolerance.ln_1p(),
        deviations: Normal::standard().inverse_cdf(1.0 - 0.025 / ratios.len().max(1) as f64),
        is_one_card,
        gain_doubt,
        common: median_ratio.filter(|_| relative).unwrap_or(1.0),
    };
    let ids = a.rows.iter().chain(b.rows.iter().filter(|row| a.row(&row.id).is_none())).map(|row| &row.id);
    let rows: Vec<ComparedRow> = ids.map(|id| judge.row(id, a.row(id), b.row(id))).collect();

    let clocks = a.clock_mhz.zip(b.clock_mhz).filter(|(a, b)| (b / a - 1.0).abs() > CLOCK_TOLERANCE);
    let notes = [
        (is_simulated(a) != is_simulated(b)).then(|| format!("A is {} and B is {}, so this says nothing about either card.", a.origin, b.origin)),
        Some(match () {
            () if relative => "Each ratio is divided by the median, which takes out the sensors' gains and any change that all rows share.".into(),
            () if is_one_scale => "Both come from one card and one sensor, whose gain is taken to cancel.".into(),
            () => format!(
                "The sensors' gains may move every ratio by {:.0} %, which the intervals include. --relative takes that out.",
                100.0 * gain_doubt
            ),
        }),
        (a.operands() != b.operands()).then(|| format!("The operands differ. A: {}. B: {}.", a.operands(), b.operands())),
        clocks.map(|(a, b)| format!("The clocks differ: {a} MHz and {b} MHz.")),
    ];
    let warnings =
        [("A", a), ("B", b)].map(|(side, table)| table.warnings.iter().map(move |text| format!("{side}: {text}")));
    let verdict = match () {
        () if rows.iter().any(|row| row.verdict == Change::Changed) => Change::Changed,
        () if !rows.is_empty() && rows.iter().all(|row| row.verdict == Change::Same) => Change::Same,
        () => Change::CannotTell,
    };
    Comparison {
        a: side(a_name, a),
        b: side(b_name, b),
        verdict,
        tolerance_percent: 100.0 * tolerance,
        median_ratio,
        relative,
        notes: notes.into_iter().flatten().chain(warnings.into_iter().flatten()).collect(),
        rows,
    }
}
