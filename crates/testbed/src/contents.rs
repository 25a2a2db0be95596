//! What small buffers hold. The simulator's memory has no contents, so the last launch is emulated when one is read.

use picojoule_ptx::{Argument, Contents, KernelLaunch, emulate};
use picojoule_sim::SimulatedGpu;
use std::collections::HashMap;

const MOST_STEPS: u64 = 10_000_000;

#[derive(Default)]
pub struct Buffers {
    pub by_address: HashMap<u64, Vec<u8>>,
    /// By module and name, for those that a launch has used.
    variables: HashMap<(usize, String), u64>,
    /// The module, the kernel, its shape and its arguments.
    pub pending: Option<(usize, String, KernelLaunch, Vec<u64>)>,
}

impl Buffers {
    fn settle(&mut self, gpu: &SimulatedGpu) -> Option<()> {
        if let Some((id, name, mut launch, values)) = self.pending.take() {
            let (module, kernel) = (gpu.module(id)?, gpu.kernel(id, &name).ok()?);
            for (value, parameter) in values.iter().zip(&kernel.parameters) {
                launch.arguments.push(match self.by_address.get(value) {
                    Some(data) => {
                        Argument::Buffer { bytes: data.len() as u64, contents: Contents::Bytes(data.clone()) }
                    }
                    None => Argument::Scalar(value.to_le_bytes().get(..parameter.size_bytes? as usize)?.to_vec()),
                });
            }
            let results = emulate(module, kernel, &launch, MOST_STEPS).ok()?;
            self.by_address.extend(results.buffers.into_iter().map(|(argument, data)| (values[argument], data)));
            for (name, data) in results.variables {
                // Far from any buffer.
                let next = u64::MAX - self.variables.len() as u64;
                self.by_address.insert(*self.variables.entry((id, name)).or_insert(next), data);
            }
        }
        Some(())
    }

    /// Whether the last launch read `%smid`, and was handed this buffer, whose contents are not kept.
    pub fn is_stamped(&self, gpu: &SimulatedGpu, address: u64) -> bool {
        let Some((module, name, _, values)) = &self.pending else { return false };
        let Ok(kernel) = gpu.kernel(*module, name) else { return false };
        let is_asked = values.contains(&address) && !self.by_address.contains_key(&address);
        is_asked && kernel.instructions.iter().any(|each| each.read().contains(&"%smid"))
    }

    pub fn variable(&mut self, gpu: &SimulatedGpu, module: usize, name: String) -> Option<(u64, usize)> {
        self.settle(gpu)?;
        let address = *self.variables.get(&(module, name))?;
        Some((address, self.by_address.get(&address)?.len()))
    }

    pub fn fetch(&mut self, gpu: &SimulatedGpu, address: u64, bytes: u64) -> Option<Vec<u8>> {
        self.settle(gpu)?;
        Some(self.by_address.get(&address)?.get(..bytes as usize)?.to_vec())
    }
}
