//! Chooses the clocks to try on a program: two that span the curve, and then the one that it advises.

use super::advice::{Advice, Request, from_clocks};
use super::read_sweeps::Workload;
use super::support::Noise;
use super::{Point, Sweep};
use picojoule_types::Warnings;
use picojoule_types::voltage::CLOCK_STEP_MHZ;

/// Of the card's own clock. The voltage usually stops falling between them.
const FIRST_SHARES: [f64; 2] = [0.75, 0.5];
const USUAL_PROBES: usize = 3;

/// `runs` begin with the one at the card's own clock. `None` when no further run is wanted.
pub fn next_mhz(runs: &[Point], request: &Request) -> Option<u32> {
    let (own, probed) = runs.split_first()?;
    if probed.len() >= request.probes.unwrap_or(USUAL_PROBES) {
        return None;
    }
    if let Some(share) = FIRST_SHARES.get(probed.len()) {
        return Some(((share * own.cap_w / CLOCK_STEP_MHZ).round() * CLOCK_STEP_MHZ) as u32);
    }
    let advice = conclude(runs, request, &mut Warnings::default());
    advice.clock_mhz.filter(|_| !advice.is_measured).map(|mhz| mhz as u32)
}

/// The advice that `runs` support.
pub fn conclude(runs: &[Point], request: &Request, warnings: &mut Warnings) -> Advice {
    let sweep = Sweep::new(runs.to_vec());
    let workload = Workload { labels: Default::default(), noise: Noise::of(runs, &sweep), sweep, is_of_clocks: true };
    let basis = format!("the card's own clock and {} lower", runs.len().saturating_sub(1));
    Advice { basis, ..from_clocks(&workload, request, warnings) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Memory holds it back down to `knee_mhz`, and the voltage is flat under 1100 MHz.
    fn run(mhz: f64, knee_mhz: f64) -> Point {
        let voltage = 1.0 + (mhz - 1100.0).max(0.0) / 2000.0;
        let time = 10.0 * (knee_mhz / mhz).max(1.0);
        Point { cap_w: mhz, time, power_w: 60.0 + (0.04 * mhz + 900.0 / time) * voltage.powi(2), temperature_c: None }
    }

    #[test]
    fn three_probes_find_a_clock_near_the_best_one_within_the_slowdown() {
        let request = Request { most_slowdown: 0.05, ..Request::default() };
        for knee_mhz in [900.0, 1200.0, 1400.0, 1700.0, 1980.0] {
            let own = run(1980.0, knee_mhz);
            let mut runs = vec![own];
            while let Some(mhz) = next_mhz(&runs, &request) {
                runs.push(run(mhz.into(), knee_mhz));
            }
            let advised = conclude(&runs, &request, &mut Warnings::default()).clock_mhz.unwrap();
            let all: Vec<_> = (66..=132).map(|step| run(15.0 * f64::from(step), knee_mhz).beside(own)).collect();
            let best = crate::cap::best(&all, 0.05).unwrap();
            let real = run(advised, knee_mhz).beside(own);
            assert!(runs.len() <= 4 && real.slowdown < 0.06, "{knee_mhz}: {real:?}");
            assert!(real.saving > best.saving - 0.02, "{knee_mhz}: {real:?} against {best:?}");
        }
    }
}
