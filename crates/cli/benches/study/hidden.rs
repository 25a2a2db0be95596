//! Random patterns of a load that NVML does not list.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::ops::Range;

const WATTS: Range<f64> = 5.0..64.0;
const PERIODS_S: Range<f64> = 2.0..45.0;
const BLIPS_S: Range<f64> = 0.5..5.0;
/// Of the time.
const SHARES: Range<f64> = 0.05..0.7;
/// Longer than any sweep that this is used for.
const UNTIL_S: f64 = 1500.0;

fn evenly_in_logarithm(random: &mut ChaCha8Rng, range: Range<f64>) -> f64 {
    random.random_range(range.start.ln()..range.end.ln()).exp()
}

fn waiting_time_s(random: &mut ChaCha8Rng, mean_s: f64) -> f64 {
    -mean_s * (1.0 - random.random::<f64>()).ln()
}

fn mishap(kind: &str, at_s: f64, for_s: f64, watts: f64) -> String {
    format!("\n[[simulation.mishaps]]\nkind = '{kind}'\nat_s = {at_s:.3}\nfor_s = {for_s:.3}\nsize = {watts:.1}\n")
}

/// Half are regular bursts, a quarter bursts of random length and size, and a quarter slow steps or ramps.
pub fn pattern(seed: u32) -> String {
    let random = &mut ChaCha8Rng::seed_from_u64(seed.into());
    let watts = evenly_in_logarithm(random, WATTS);
    let period_s = evenly_in_logarithm(random, PERIODS_S);
    let share = random.random_range(SHARES);
    let mut at_s = random.random_range(0.0..20.0);
    let recurring =
        |kind, every_s: f64| mishap(kind, at_s, share * every_s, watts) + &format!("every_s = {every_s:.3}\n");
    match seed % 8 {
        0..4 => recurring("hidden-load", period_s),
        4 => recurring("hidden-load", 4.0 * period_s),
        5 => recurring("creeping-load", 4.0 * period_s),
        _ => {
            let mut bursts = String::new();
            while at_s < UNTIL_S {
                let for_s = waiting_time_s(random, share * period_s);
                bursts += &mishap("hidden-load", at_s, for_s, watts * random.random_range(0.5..1.5));
                at_s += for_s + waiting_time_s(random, (1.0 - share) * period_s);
            }
            bursts
        }
    }
}

/// One burst in the first `within_s` of a sweep, which can meet a single visit.
pub fn blip(seed: u32, within_s: f64) -> String {
    let random = &mut ChaCha8Rng::seed_from_u64(seed.into());
    let watts = evenly_in_logarithm(random, WATTS);
    let for_s = evenly_in_logarithm(random, BLIPS_S);
    mishap("hidden-load", random.random_range(0.0..within_s), for_s, watts)
}
