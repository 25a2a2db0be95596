//! The simulated devices, kept in step with real time.

use crate::{Options, pty_meter::PtyMeter};
use picojoule_sim::{SimulatedGpu, TICK_S};
use picojoule_types::{Clock, SystemClock};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What befalls every launch from now on, or only the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// Every launch makes an illegal access.
    Fault,
    /// No launch ends.
    Hang,
    /// The next launch makes an illegal access.
    FaultOnce,
    /// The next launch does not end.
    HangOnce,
    /// The first buffer that is read after this kernel is wrong.
    Miscompute(&'static str),
}

/// The state of the box, which a test may read or change at any time.
pub struct World {
    /// By CUDA's ordinal.
    pub gpus: Vec<SimulatedGpu>,
    /// Set to `None` to unplug it.
    pub meter: Option<PtyMeter>,
    /// Compute processes, as GPU and process id.
    pub processes: Vec<(usize, u32)>,
    /// What goes wrong with launches.
    pub mishap: Option<Mishap>,
    /// NVML says that the GPU has fallen off the bus.
    pub is_nvml_lost: bool,
    /// NVML says that MIG is on.
    pub is_partitioned: bool,
    /// Callers may change the clock and the power limit, as root may.
    pub may_lock_clocks: bool,
    /// As NVML gives it.
    pub driver_version: String,
    /// How many modules came as machine code, and not as PTX.
    pub cubins_loaded: u32,
    pub(crate) clock: SystemClock,
}

fn card(options: &Options, index: u64) -> SimulatedGpu {
    let own_seed = options.seed + index;
    let seed = if options.parameters.cards.is_some() { options.seed } else { own_seed };
    SimulatedGpu::new(options.parameters.card(index as u32, seed), seed, own_seed)
}

impl World {
    pub(crate) fn new(options: &Options, meter: Option<PtyMeter>) -> Self {
        let gpus = (0..options.gpus).map(|index| card(options, index)).collect();
        Self {
            gpus,
            meter,
            processes: Vec::new(),
            mishap: None,
            is_nvml_lost: false,
            is_partitioned: options
                .parameters
                .mishaps
                .iter()
                .any(|it| it.kind == picojoule_sim::MishapKind::Partitioned),
            may_lock_clocks: true,
            driver_version: "580.00-simulated".into(),
            cubins_loaded: 0,
            clock: SystemClock::start(),
        }
    }

    /// Whoever looks at the world first brings it up to the present.
    pub(crate) fn lock(world: &Mutex<Self>) -> MutexGuard<'_, Self> {
        let mut guard = world.lock().unwrap_or_else(PoisonError::into_inner);
        guard.catch_up();
        guard
    }

    fn catch_up(&mut self) {
        let now_s = self.clock.now_s();
        while self.gpus.first().is_some_and(|gpu| gpu.now_s() + TICK_S <= now_s) {
            self.tick();
        }
    }

    fn tick(&mut self) {
        for at in 0..self.gpus.len() {
            let neighbours = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|other| self.gpus.get(other));
            let neighbours_w = neighbours.map(SimulatedGpu::load_w).sum();
            self.gpus[at].set_neighbours_w(neighbours_w);
            self.gpus[at].tick();
        }
        if let Some(meter) = &mut self.meter {
            let metered = if meter.is_at_wall { &self.gpus[..] } else { &self.gpus[..1] };
            meter.tick(self.gpus[0].now_s(), metered.iter().map(SimulatedGpu::true_power_w).sum());
        }
    }
}
