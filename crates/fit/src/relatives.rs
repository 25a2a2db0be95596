//! What rows take from one another: a row from its variants, and an alias from its row.

use picojoule_types::{Axis, Benchmark, Data, Row, WARP_SIZE};

/// `rows` holds one row for each of `benchmarks`, in their order.
pub fn relate(rows: &mut [Row], benchmarks: &[&Benchmark]) {
    for at in 0..rows.len() {
        let shares = variants_shares(&rows[at], rows, benchmarks);
        let on_zeros = shares.iter().find(|(axis, _)| *axis == Axis::Data(Data::Zeros));
        rows[at].data_share = on_zeros.map(|(_, left)| 1.0 - left);
        rows[at].lane_share = lane_share(&shares);
    }
    for at in 0..rows.len() {
        let Some(measured) = rows.iter().find(|row| rows[at].alias_of.as_ref() == Some(&row.id)) else { continue };
        let Row { id, opcode, alias_of, aliases, .. } = rows[at].clone();
        rows[at] = Row { id, opcode, alias_of, aliases, ..measured.clone() };
    }
}

/// Each variant's energy as a share of the row's own. There are none if that cannot be told from zero.
fn variants_shares(row: &Row, rows: &[Row], benchmarks: &[&Benchmark]) -> Vec<(Axis, f64)> {
    let Some(whole) = row.energy().filter(|energy| energy.low > 0.0) else { return Vec::new() };
    let variants = benchmarks.iter().zip(rows).filter(|(each, _)| each.derived_from.as_ref() == Some(&row.id));
    variants.filter_map(|(each, variant)| Some((each.axis?, variant.energy_pj? / whole.value))).collect()
}

/// The slope, through the origin, of what a warp saves against the share of its lanes that sit out.
fn lane_share(shares: &[(Axis, f64)]) -> Option<f64> {
    let mut products = 0.0;
    let mut squares = 0.0;
    for &(axis, per_thread) in shares {
        let Axis::Lanes(lanes) = axis else { continue };
        let active = f64::from(lanes) / f64::from(WARP_SIZE);
        let idle = 1.0 - active;
        let saved = 1.0 - per_thread * active;
        products += idle * saved;
        squares += idle * idle;
    }
    if squares > 0.0 { Some(products / squares) } else { None }
}
