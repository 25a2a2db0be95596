//! How long a count follows what is irregular, before it turns to samples and guesses.

/// When samples begin, and how coarse they are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sampling {
    pub after_steps: u64,
    /// At first, a sample stands for this share of what lies behind it.
    pub finest: f64,
    /// It grows twice as coarse every so many steps.
    pub steps_per_doubling: f64,
    /// Along a loop it grows no further than this. A loop inside that one may get longer with each trip.
    pub coarsest_in_loop: f64,
    /// After so many, a sample along a loop also runs over real boundaries.
    pub most_steps_for_boundaries: u64,
}

/// Exact counts take seconds for a few kernels, and a model of time needs none.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    pub(crate) addresses: Sampling,
    pub(crate) branches: Sampling,
    /// A loop that would take longer to step through stays skipped, even if its result is needed.
    pub(crate) most_steps_to_recover: u64,
    /// Once addresses are sampled, a loop is still searched for a period, which takes up to thousands of trips.
    pub(crate) keeps_seeking_periods: bool,
    /// Where every warp steps through a long loop, a few samples spread evenly are worth more than many early ones.
    pub(crate) spreads_costly_samples: bool,
    /// For counting single blocks, where the samples of branches grew coarse.
    pub(crate) steps_to_recount: u64,
}

impl Effort {
    /// As exact as a few seconds allow.
    pub const FULL: Self = Self {
        addresses: Sampling {
            after_steps: 600_000,
            finest: 1.0 / 32.0,
            steps_per_doubling: 3e5,
            coarsest_in_loop: f64::MAX,
            most_steps_for_boundaries: u64::MAX,
        },
        branches: Sampling {
            after_steps: 6_000_000,
            finest: 1.0 / 512.0,
            steps_per_doubling: 3e5,
            coarsest_in_loop: f64::MAX,
            most_steps_for_boundaries: u64::MAX,
        },
        most_steps_to_recover: 1_000_000,
        keeps_seeking_periods: true,
        spreads_costly_samples: false,
        steps_to_recount: 2_000_000,
    };
    /// Within a few per cent, in a fraction of a second.
    pub const QUICK: Self = Self {
        addresses: Sampling {
            after_steps: 30_000,
            finest: 1.0 / 32.0,
            steps_per_doubling: 1e4,
            coarsest_in_loop: f64::MAX,
            most_steps_for_boundaries: 100_000,
        },
        branches: Sampling {
            after_steps: 30_000,
            finest: 1.0 / 64.0,
            steps_per_doubling: 4e4,
            coarsest_in_loop: 1.0 / 16.0,
            most_steps_for_boundaries: u64::MAX,
        },
        most_steps_to_recover: 30_000,
        keeps_seeking_periods: false,
        spreads_costly_samples: true,
        steps_to_recount: 200_000,
    };
}

impl Sampling {
    /// The share of what lies behind it that a sample may stand for, after so many steps.
    pub fn coarseness(self, steps: u64) -> f64 {
        let Some(over) = steps.checked_sub(self.after_steps) else { return 0.0 };
        self.finest * (over as f64 / self.steps_per_doubling).min(12.0).exp2()
    }
}
