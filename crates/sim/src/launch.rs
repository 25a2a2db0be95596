//! A launch as the simulated GPU takes it.

/// One launch, with its buffers resolved to addresses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SimulatedLaunch {
    /// As [`SimulatedGpu::load`](crate::SimulatedGpu::load) numbered it.
    pub module: usize,
    /// The name of an `.entry` in that module.
    pub kernel: String,
    /// Blocks in x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block in x, y and z.
    pub block: [u32; 3],
    /// The first eight bytes of each. A value that lies within an allocation is taken for a pointer.
    pub arguments: Vec<u64>,
}

impl SimulatedLaunch {
    pub(crate) fn blocks(&self) -> u64 {
        volume(self.grid)
    }

    pub(crate) fn threads_per_block(&self) -> u64 {
        volume(self.block)
    }

    /// For a loop, whose last argument counts them.
    pub(crate) fn trips(&self) -> u64 {
        self.arguments.last().copied().unwrap_or(0)
    }

    pub(crate) fn of_one_trip(&self) -> Self {
        let mut launch = self.clone();
        if let Some(trips) = launch.arguments.last_mut() {
            *trips = 1;
        }
        launch
    }

    /// What all shapes and lengths of it have in common.
    pub(crate) fn series(&self) -> Self {
        Self { grid: [1; 3], block: [1; 3], ..self.of_one_trip() }
    }
}

fn volume(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}
