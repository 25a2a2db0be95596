//! Answers the stand-in libraries, with one thread for each process.

use crate::contents::{Buffers, Pending};
use crate::{Mishap, World, images};
use picojoule_gpu::wire;
use picojoule_sim::{Fault, SimulatedGpu, SimulatedLaunch};
use picojoule_standin::protocol::{Mark, Refusal, Request, code};
use picojoule_types::{Arch, Clock, Device, NvmlSample, Texture, details::Stamp};
use serde::Serialize;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, Weak};
use std::{io, thread, time::Duration};

const ACCEPT_INTERVAL: Duration = Duration::from_millis(1);
/// What a miscomputing kernel does to each byte.
const WRONG_BITS: u8 = 0x40;

/// Accepts processes and keeps the meter talking, until the world is dropped. `listener` must not block.
pub fn listen(listener: &UnixListener, world: &Weak<Mutex<World>>, cache: &Path) {
    while let Some(world) = world.upgrade() {
        // Locking it lets its time pass.
        drop(World::lock(&world));
        if let Ok((stream, _)) = listener.accept() {
            let cache = cache.to_owned();
            thread::spawn(move || serve(&stream, &world, &cache));
        }
        thread::sleep(ACCEPT_INTERVAL);
    }
}

fn serve(mut stream: &UnixStream, world: &Mutex<World>, cache: &Path) {
    let mut client =
        Client { stream, world, cache, opened: Vec::new(), last_launch: None, buffers: Buffers::default() };
    while let Ok((gpu, request)) = wire::receive(&mut stream) {
        if client.answer(gpu, request).is_err() {
            break;
        }
    }
    client.leave();
}

fn reply<T: Serialize>(mut stream: &UnixStream, outcome: Result<T, Refusal>) -> io::Result<()> {
    wire::send(&mut stream, &outcome)
}

fn refusal(fault: Fault) -> Refusal {
    let code = match fault {
        Fault::InvalidPtx(_) => code::INVALID_PTX,
        Fault::NoSuchKernel => code::NOT_FOUND,
        Fault::InvalidShape => code::INVALID_VALUE,
        Fault::IllegalAddress => code::ILLEGAL_ADDRESS,
        Fault::OutOfMemory => code::OUT_OF_MEMORY,
    };
    Refusal { code, log: fault.to_string() }
}

/// One process.
struct Client<'a> {
    stream: &'a UnixStream,
    world: &'a Mutex<World>,
    cache: &'a Path,
    /// Its entries in [`World::processes`].
    opened: Vec<(usize, u32)>,
    last_launch: Option<usize>,
    buffers: Buffers,
}

impl<'a> Client<'a> {
    fn world(&self) -> MutexGuard<'a, World> {
        World::lock(self.world)
    }

    fn answer(&mut self, gpu: usize, request: Request) -> io::Result<()> {
        let stream = self.stream;
        let gpu_exists = gpu < self.world().gpus.len();
        match request {
            Request::Devices => reply(stream, Ok(self.devices())),
            _ if !gpu_exists => reply::<()>(stream, Err(code::INVALID_DEVICE.into())),
            Request::Open { pid } => {
                self.open(gpu, pid);
                reply(stream, Ok(()))
            }
            Request::Compile(ptx) => reply(stream, images::compile(&ptx, self.arch(gpu))),
            Request::LoadPtx(ptx) => reply(stream, self.load_ptx(gpu, &ptx)),
            Request::LoadCubin(cubin) => reply(stream, self.load_cubin(gpu, &cubin)),
            Request::Kernel { module, name } => reply(stream, self.parameter_bytes(gpu, module, &name)),
            Request::Variable { module, name } => reply(stream, self.variable(gpu, module, name)),
            Request::Allocate { bytes } => reply(stream, self.allocate(gpu, bytes)),
            Request::Fetch { address, bytes } => reply(stream, self.fetch(gpu, address, bytes)),
            Request::Copy { address, bytes, data } => reply(stream, self.copy(gpu, address, bytes, data)),
            Request::Texture { address, texture } => reply(stream, self.texture(gpu, address, texture)),
            Request::Launch { module, name, grid, block, shared_bytes, arguments } => {
                let launch = SimulatedLaunch { module, kernel: name, grid, block, arguments };
                reply(stream, self.launch(gpu, &launch, shared_bytes))
            }
            Request::Record => reply(stream, Ok(self.mark())),
            Request::Reached(mark) => reply(stream, Ok(self.reached_s(gpu, mark))),
            Request::Sample => reply(stream, self.sample(gpu)),
            Request::IsPartitioned => reply(stream, Ok(self.world().is_partitioned)),
            Request::Buffered { after_us } => reply(stream, Ok(self.world().gpus[gpu].buffered_power(after_us))),
            Request::Clocks => reply(stream, Ok(self.world().gpus[gpu].usual_and_highest_mhz())),
            Request::LockClock(mhz) => reply(stream, Ok(self.lock_clock(gpu, mhz))),
            Request::PowerLimit => reply(stream, Ok(self.world().gpus[gpu].parameters().power.limit_w)),
            Request::SetPowerLimit(limit_w) => reply(stream, Ok(self.set_power_limit(gpu, limit_w))),
            Request::DriverVersion => reply(stream, Ok(&self.world().driver_version)),
            Request::Processes => reply(stream, Ok(self.pids(gpu))),
        }
    }

    fn devices(&self) -> Vec<Device> {
        self.world().gpus.iter().map(SimulatedGpu::device).collect()
    }

    fn open(&mut self, gpu: usize, pid: u32) {
        self.world().processes.push((gpu, pid));
        self.opened.push((gpu, pid));
    }

    fn leave(self) {
        let mut world = self.world();
        world.processes.retain(|process| !self.opened.contains(process));
        for (gpu, _) in self.opened {
            world.gpus[gpu].reset_context();
        }
    }

    fn arch(&self, gpu: usize) -> Arch {
        self.world().gpus[gpu].parameters().gpu.arch
    }

    fn load_ptx(&self, gpu: usize, ptx: &str) -> Result<usize, Refusal> {
        // The world is not held meanwhile, so that its time goes on while ptxas runs.
        images::compile(ptx, self.arch(gpu))?;
        self.world().gpus[gpu].load(ptx).map_err(refusal)
    }

    fn load_cubin(&self, gpu: usize, cubin: &[u8]) -> Result<usize, Refusal> {
        let ptx = images::source_of(cubin, self.cache, self.arch(gpu))?;
        let mut world = self.world();
        world.cubins_loaded += 1;
        world.gpus[gpu].load(&ptx).map_err(refusal)
    }

    fn parameter_bytes(&self, gpu: usize, module: usize, name: &str) -> Result<Vec<u64>, Refusal> {
        let world = self.world();
        let kernel = world.gpus[gpu].kernel(module, name).map_err(refusal)?;
        Ok(kernel.parameters.iter().map(|parameter| parameter.size_bytes.unwrap_or(0)).collect())
    }

    fn variable(&mut self, gpu: usize, module: usize, name: String) -> Result<(u64, usize), Refusal> {
        let world = self.world();
        self.buffers.variable(&world.gpus[gpu], module, name).ok_or(code::NOT_FOUND.into())
    }

    fn allocate(&self, gpu: usize, bytes: u64) -> Result<u64, Refusal> {
        if bytes == 0 {
            return Err(code::INVALID_VALUE.into());
        }
        self.world().gpus[gpu].allocate(bytes, u32::MAX).map_err(refusal)
    }

    fn fetch(&mut self, gpu: usize, address: u64, bytes: u64) -> Result<Vec<u8>, Refusal> {
        let world = self.world();
        let gpu = &world.gpus[gpu];
        // The results of a whole grid are too large to emulate, and only their stamps are ever read.
        if self.buffers.is_stamped(gpu, address) {
            let blocks = (bytes / Stamp::BLOCK_BYTES as u64) as u32;
            return Ok(gpu.stamps(blocks).into_iter().flat_map(Stamp::to_bytes).collect());
        }
        let is_wrong = match world.mishap {
            Some(Mishap::Miscompute(kernel)) => self.buffers.pending_kernel() == Some(kernel),
            _ => false,
        };
        let mut data = self.buffers.fetch(gpu, address, bytes).ok_or(code::INVALID_VALUE)?;
        if is_wrong {
            for byte in &mut data {
                *byte ^= WRONG_BITS;
            }
        }
        Ok(data)
    }

    fn copy(&mut self, gpu: usize, address: u64, bytes: u64, data: Option<Vec<u8>>) -> Result<(), Refusal> {
        if let Some(data) = data {
            self.buffers.by_address.insert(address, data);
        }
        if self.world().gpus[gpu].holds(address, bytes) { Ok(()) } else { Err(code::INVALID_VALUE.into()) }
    }

    fn texture(&mut self, gpu: usize, address: u64, texture: Texture) -> Result<u64, Refusal> {
        if !self.world().gpus[gpu].holds(address, texture.bytes()) {
            return Err(code::INVALID_VALUE.into());
        }
        Ok(self.buffers.add_texture(address, texture))
    }

    fn launch(&mut self, gpu: usize, launch: &SimulatedLaunch, shared_bytes: u32) -> Result<(), Refusal> {
        let mut world = self.world();
        let mishap = world.mishap;
        if matches!(mishap, Some(Mishap::FaultOnce | Mishap::HangOnce)) {
            world.mishap = None;
        }
        let start_s = match mishap {
            Some(Mishap::Fault | Mishap::FaultOnce) => return Err(code::ILLEGAL_ADDRESS.into()),
            Some(Mishap::Hang | Mishap::HangOnce) => f64::MAX,
            Some(Mishap::Miscompute(_)) | None => world.clock.now_s(),
        };
        self.buffers.pending = Some(Pending { launch: launch.clone(), shared_bytes });
        let number = world.gpus[gpu].launch(launch, start_s).map_err(refusal)?;
        world.gpus[gpu].check_loop_bounds(launch).map_err(refusal)?;
        self.last_launch = Some(number);
        Ok(())
    }

    fn mark(&self) -> Mark {
        Mark { after_launch: self.last_launch, recorded_s: self.world().clock.now_s() }
    }

    fn reached_s(&self, gpu: usize, mark: Mark) -> Option<f64> {
        let Some(launch) = mark.after_launch else { return Some(mark.recorded_s) };
        let end_s = self.world().gpus[gpu].end_s(launch)?;
        Some(end_s.max(mark.recorded_s))
    }

    fn sample(&self, gpu: usize) -> Result<NvmlSample, Refusal> {
        let world = self.world();
        if world.is_nvml_lost { Err(code::UNKNOWN.into()) } else { Ok(world.gpus[gpu].nvml()) }
    }

    /// Returns whether the caller had the right.
    fn lock_clock(&self, gpu: usize, mhz: Option<u32>) -> bool {
        let mut world = self.world();
        if world.may_lock_clocks {
            world.gpus[gpu].locked_clock_mhz = mhz;
        }
        world.may_lock_clocks
    }

    /// Returns whether the caller had the right.
    fn set_power_limit(&self, gpu: usize, limit_w: f64) -> bool {
        let mut world = self.world();
        if world.may_lock_clocks {
            world.gpus[gpu].set_power_limit_w(limit_w);
        }
        world.may_lock_clocks
    }

    fn pids(&self, gpu: usize) -> Vec<u32> {
        self.world().processes.iter().filter(|(on_gpu, _)| *on_gpu == gpu).map(|(_, pid)| *pid).collect()
    }
}
