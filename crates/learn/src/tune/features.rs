//! What trees cannot work out of a configuration's parameters: products, ratios, and how they fill a warp.

use std::collections::BTreeSet;

/// Parameters with three values or more, all above zero, are sizes. So many are combined.
const MOST_SIZES: usize = 8;
const MOST_FACTORS: u32 = 4;
/// Lanes of a warp, banks of shared memory, and the side of a tile.
const GRAIN: f64 = 32.0;

/// Adds the features of the product of some sizes.
fn add_product(features: &mut Vec<f64>, factors: &[f64]) {
    let product: f64 = factors.iter().product();
    match factors {
        [_] => {}
        [a, b] => features.extend([product, a / b]),
        _ => features.push(product),
    }
    if factors.len() <= 2 {
        let padding = (product / GRAIN).ceil() * GRAIN / product;
        features.extend([padding, (product as u64).trailing_zeros().into()]);
    }
    // A power of two divides the usual sizes of a problem, which spares a kernel its tests of the edges.
    features.push(f64::from(product.log2().fract() == 0.0));
}

/// Every choice of `sizes` that is multiplied.
fn combinations(sizes: &[usize]) -> Vec<Vec<usize>> {
    // All of many sizes' products would drown the few that matter.
    let most_factors = if sizes.len() > 5 { 2 } else { MOST_FACTORS };
    let mut combinations = Vec::new();
    for set in (1_u32..1 << sizes.len()).filter(|set| set.count_ones() <= most_factors) {
        let places = (0..sizes.len()).filter(|place| set >> place & 1 == 1);
        combinations.push(places.map(|place| sizes[place]).collect());
    }
    combinations
}

/// Each configuration's features, and how many of the first are its parameters themselves.
pub fn expand(configurations: &[Vec<f64>]) -> (Vec<Vec<f64>>, usize) {
    let values = |at: usize| configurations.iter().map(|row| row[at].to_bits()).collect::<BTreeSet<_>>().len();
    let varying: Vec<usize> = (0..configurations.first().map_or(0, Vec::len)).filter(|&at| values(at) > 1).collect();
    let is_size = |&at: &usize| values(at) > 2 && configurations.iter().all(|row| row[at] > 0.0);
    let mut sizes: Vec<usize> = varying.iter().copied().filter(is_size).collect();
    sizes.sort_by_key(|&at| std::cmp::Reverse(values(at)));
    sizes.truncate(MOST_SIZES);
    let combinations = combinations(&sizes);
    let mut rows = Vec::with_capacity(configurations.len());
    let mut factors = Vec::new();
    for configuration in configurations {
        let mut features: Vec<f64> = varying.iter().map(|&at| configuration[at]).collect();
        for combination in &combinations {
            factors.clear();
            factors.extend(combination.iter().map(|&at| configuration[at]));
            add_product(&mut features, &factors);
        }
        rows.push(features);
    }
    (rows, varying.len())
}
