//! What small buffers hold. The simulator's memory has no contents, so the last launch is emulated when one is read.

use picojoule_ptx::{Argument, Contents, KernelLaunch, Texels, Variable, emulate};
use picojoule_sim::{SimulatedGpu, SimulatedLaunch};
use picojoule_types::Texture;
use std::collections::HashMap;

const MOST_STEPS: u64 = 10_000_000;
/// No buffer's address, and too large for a 32-bit argument.
const FIRST_TEXTURE_HANDLE: u64 = 1 << 40;

/// A launch whose writes have not been worked out.
pub struct Pending {
    pub launch: SimulatedLaunch,
    pub shared_bytes: u32,
}

/// One process's buffers and module variables.
#[derive(Default)]
pub struct Buffers {
    pub by_address: HashMap<u64, Vec<u8>>,
    /// Their addresses by module and name, for those that a launch has used.
    variables: HashMap<(usize, String), u64>,
    /// By handle, each with the address that it reads.
    textures: HashMap<u64, (u64, Texture)>,
    pub pending: Option<Pending>,
}

impl Buffers {
    /// Returns its handle.
    pub fn add_texture(&mut self, address: u64, texture: Texture) -> u64 {
        let handle = FIRST_TEXTURE_HANDLE + self.textures.len() as u64;
        self.textures.insert(handle, (address, texture));
        handle
    }

    /// The name of the kernel whose results the next read will hold.
    pub fn pending_kernel(&self) -> Option<&str> {
        Some(&self.pending.as_ref()?.launch.kernel)
    }

    /// Whether the last launch read `%smid`, and was handed this buffer, whose contents are not kept.
    pub fn is_stamped(&self, gpu: &SimulatedGpu, address: u64) -> bool {
        let Some(Pending { launch, .. }) = &self.pending else { return false };
        let Ok(kernel) = gpu.kernel(launch.module, &launch.kernel) else { return false };
        let is_asked = launch.arguments.contains(&address) && !self.by_address.contains_key(&address);
        is_asked && kernel.instructions.iter().any(|each| each.read().contains(&"%smid"))
    }

    /// A module variable's address and size, after the last launch.
    pub fn variable(&mut self, gpu: &SimulatedGpu, module: usize, name: String) -> Option<(u64, usize)> {
        self.emulate_pending(gpu)?;
        let address = *self.variables.get(&(module, name))?;
        Some((address, self.by_address.get(&address)?.len()))
    }

    /// The start of the buffer at `address`, after the last launch.
    pub fn fetch(&mut self, gpu: &SimulatedGpu, address: u64, bytes: u64) -> Option<Vec<u8>> {
        self.emulate_pending(gpu)?;
        let data = self.by_address.get(&address)?;
        Some(data.get(..bytes as usize)?.to_vec())
    }

    fn argument(&self, value: u64, parameter: &Variable) -> Option<Argument> {
        if let Some(&(address, texture)) = self.textures.get(&value) {
            let data = self.by_address.get(&address)?.get(..texture.bytes() as usize)?.to_vec();
            let texels = match texture {
                Texture::Words { .. } => Texels::Words,
                Texture::Image { width, .. } => Texels::Image { width },
            };
            return Some(Argument::Buffer { bytes: texture.bytes(), contents: Contents::Texels(texels, data) });
        }
        if let Some(data) = self.by_address.get(&value) {
            return Some(Argument::Buffer { bytes: data.len() as u64, contents: Contents::Bytes(data.clone()) });
        }
        let size_bytes = parameter.size_bytes? as usize;
        Some(Argument::Scalar(value.to_le_bytes().get(..size_bytes)?.to_vec()))
    }

    /// `None` if there is a launch that cannot be emulated.
    fn emulate_pending(&mut self, gpu: &SimulatedGpu) -> Option<()> {
        let Some(Pending { launch, shared_bytes }) = self.pending.take() else { return Some(()) };
        let module = gpu.module(launch.module)?;
        let kernel = module.kernel(&launch.kernel)?;
        let mut arguments = Vec::new();
        for (&value, parameter) in launch.arguments.iter().zip(&kernel.parameters) {
            arguments.push(self.argument(value, parameter)?);
        }
        let with_contents = KernelLaunch { grid: launch.grid, block: launch.block, shared_bytes, arguments };
        let results = emulate(module, kernel, &with_contents, MOST_STEPS).ok()?;
        for (argument, data) in results.buffers {
            self.by_address.insert(launch.arguments[argument], data);
        }
        for (name, data) in results.variables {
            // Far from any buffer.
            let unused_address = u64::MAX - self.variables.len() as u64;
            let address = *self.variables.entry((launch.module, name)).or_insert(unused_address);
            self.by_address.insert(address, data);
        }
        Some(())
    }
}
