//! Answers one process's stand-in libraries.

use crate::{Mishap, World, contents::Buffers};
use picojoule_gpu::wire;
use picojoule_ptx::KernelLaunch;
use picojoule_sim::{Fault, SimulatedGpu, SimulatedLaunch};
use picojoule_standin::protocol::{Mark, Refusal, Request, code::*};
use picojoule_toolkit::{Tool, ToolError};
use picojoule_types::{Arch, Clock, details::Stamp};
use std::{fs, io, os::unix::net::UnixStream, path::Path, sync::Mutex};

struct Client<'a> {
    stream: UnixStream,
    world: &'a Mutex<World>,
    cache: &'a Path,
    opened: Vec<(usize, u32)>,
    last_launch: Option<usize>,
    buffers: Buffers,
}

pub fn serve(stream: UnixStream, world: &Mutex<World>, cache: &Path) {
    let mut client =
        Client { stream, world, cache, opened: Vec::new(), last_launch: None, buffers: Buffers::default() };
    while wire::receive(&mut client.stream).and_then(|(gpu, request)| client.answer(gpu, request)).is_ok() {}
    let mut world = World::lock(world);
    world.processes.retain(|process| !client.opened.contains(process));
    client.opened.iter().for_each(|&(gpu, _)| world.gpus[gpu].reset_context());
}

fn refusal(fault: Fault) -> Refusal {
    let code = match fault {
        Fault::InvalidPtx(_) => INVALID_PTX,
        Fault::NoSuchKernel => NOT_FOUND,
        Fault::InvalidShape => INVALID_VALUE,
        Fault::IllegalAddress => ILLEGAL_ADDRESS,
        Fault::OutOfMemory => OUT_OF_MEMORY,
    };
    Refusal { code, log: fault.to_string() }
}

/// The real ptxas plays the driver's JIT.
fn compile(ptx: &str, arch: Arch) -> Result<(), Refusal> {
    let own_features = Arch { suffix: Some('a'), ..arch };
    let arch = if ptx.contains(&format!(".target {own_features}")) { own_features } else { arch };
    match Tool::find("ptxas").and_then(|ptxas| ptxas.assemble(ptx, arch)) {
        Ok(_) => Ok(()),
        Err(ToolError::Failed { log, .. }) => Err(Refusal { code: INVALID_PTX, log }),
        Err(error) => Err(Refusal { code: UNKNOWN, log: format!("the stand-in needs ptxas: {error}") }),
    }
}

/// A cubin holds no PTX, but the assembly cache keeps the two side by side. So only the very bytes that were
/// assembled and disassembled will load.
fn source_of(cubin: &[u8], cache: &Path, arch: Arch) -> Result<String, Refusal> {
    let mut files = fs::read_dir(cache).into_iter().flatten().flatten().map(|entry| entry.path());
    let twin = files.find(|path| fs::read(path).is_ok_and(|bytes| bytes == cubin)).ok_or(INVALID_IMAGE)?;
    let ptx = fs::read_to_string(twin.with_extension("ptx")).map_err(|_| INVALID_IMAGE)?;
    if ptx.contains(&format!(".target {arch}")) { Ok(ptx) } else { Err(NO_BINARY_FOR_GPU.into()) }
}

impl Client<'_> {
    fn answer(&mut self, ordinal: usize, request: Request) -> io::Result<()> {
        let stream = &mut self.stream;
        macro_rules! reply {
            ($outcome:expr) => {{
                let outcome: Result<_, Refusal> = $outcome;
                wire::send(stream, &outcome)
            }};
        }
        let mut guard = World::lock(self.world);
        let World {
            gpus, processes, mishap, is_nvml_lost, is_partitioned, may_lock_clocks, driver_version, clock, ..
        } = &mut *guard;
        let devices: Vec<_> = gpus.iter().map(SimulatedGpu::device).collect();
        match (request, gpus.get_mut(ordinal)) {
            (Request::Devices, _) => reply!(Ok(devices)),
            (_, None) => reply!(Err::<(), _>(INVALID_DEVICE.into())),
            (request @ (Request::LoadPtx(_) | Request::LoadCubin(_)), _) => {
                // Time goes on while ptxas runs.
                drop(guard);
                reply!(load(request, self.world, self.cache, ordinal, devices[ordinal].arch))
            }
            (Request::Open { pid }, _) => {
                processes.push((ordinal, pid));
                self.opened.push((ordinal, pid));
                reply!(Ok(()))
            }
            (Request::Kernel { module, name }, Some(gpu)) => {
                reply!(gpu.kernel(module, &name).map_err(refusal).map(|kernel| {
                    kernel.parameters.iter().map(|parameter| parameter.size_bytes.unwrap_or(0)).collect::<Vec<u64>>()
                }))
            }
            (Request::Variable { module, name }, Some(gpu)) => {
                reply!(
                    self.buffers.variable(gpu, module, name).ok_or(picojoule_standin::protocol::code::NOT_FOUND.into())
                )
            }
            (Request::Allocate { bytes: 0 }, _) => reply!(Err::<(), _>(INVALID_VALUE.into())),
            (Request::Allocate { bytes }, Some(gpu)) => reply!(gpu.allocate(bytes, u32::MAX).map_err(refusal)),
            // The results of a whole grid are too large to emulate, and only their stamps are ever read.
            (Request::Fetch { address, bytes }, Some(gpu)) if self.buffers.is_stamped(gpu, address) => {
                let stamps = gpu.stamps((bytes / Stamp::BLOCK_BYTES as u64) as u32);
                reply!(Ok(stamps.into_iter().flat_map(Stamp::to_bytes).collect::<Vec<u8>>()))
            }
            (Request::Fetch { address, bytes }, Some(gpu)) => {
                let is_wrong = matches!((*mishap, &self.buffers.pending), (Some(Mishap::Miscompute(bad)), Some((_, name, ..))) if name == bad);
                let mut data = self.buffers.fetch(gpu, address, bytes);
                data.iter_mut().flatten().filter(|_| is_wrong).for_each(|byte| *byte ^= 0x40);
                reply!(data.ok_or(INVALID_VALUE.into()))
            }
            (Request::Copy { address, bytes, data }, Some(gpu)) => {
                self.buffers.by_address.extend(data.map(|data| (address, data)));
                reply!(gpu.holds(address, bytes).then_some(()).ok_or(INVALID_VALUE.into()))
            }
            (Request::Launch { .. }, _) if matches!(mishap, Some(Mishap::Fault | Mishap::FaultOnce)) => {
                mishap.take_if(|mishap| *mishap == Mishap::FaultOnce);
                reply!(Err::<(), _>(ILLEGAL_ADDRESS.into()))
            }
            (Request::Launch { module, name, grid, block, shared_bytes, arguments }, Some(gpu)) => {
                let shape = KernelLaunch { grid, block, shared_bytes, arguments: Vec::new() };
                self.buffers.pending = Some((module, name.clone(), shape, arguments.clone()));
                let start_s =
                    if matches!(mishap, Some(Mishap::Hang | Mishap::HangOnce)) { f64::MAX } else { clock.now_s() };
                mishap.take_if(|mishap| *mishap == Mishap::HangOnce);
                let launch = SimulatedLaunch { module, kernel: name, grid, block, arguments };
                let launched =
                    gpu.launch(&launch, start_s).and_then(|number| gpu.check_loop_bounds(&launch).map(|()| number));
                reply!(launched.map(|number| self.last_launch = Some(number)).map_err(refusal))
            }
            (Request::Record, _) => reply!(Ok(Mark { after_launch: self.last_launch, recorded_s: clock.now_s() })),
            (Request::Reached(Mark { after_launch, recorded_s }), Some(gpu)) => {
                let reached_s =
                    after_launch.map_or(Some(recorded_s), |launch| Some(gpu.end_s(launch)?.max(recorded_s)));
                reply!(Ok(reached_s))
            }
            (Request::Sample, _) if *is_nvml_lost => reply!(Err::<(), _>(UNKNOWN.into())),
            (Request::IsPartitioned, _) => reply!(Ok(*is_partitioned)),
            (Request::Sample, Some(gpu)) => reply!(Ok(gpu.nvml())),
            (Request::Buffered { after_us }, Some(gpu)) => reply!(Ok(gpu.buffered_power(after_us))),
            (Request::Clocks, Some(gpu)) => reply!(Ok(gpu.usual_and_highest_mhz())),
            (Request::LockClock(mhz), Some(gpu)) => {
                gpu.locked_clock_mhz = if *may_lock_clocks { mhz } else { gpu.locked_clock_mhz };
                reply!(Ok(*may_lock_clocks))
            }
            (Request::SetPowerLimit(limit_w), Some(gpu)) => {
                may_lock_clocks.then(|| gpu.set_power_limit_w(limit_w));
                reply!(Ok(*may_lock_clocks))
            }
            (Request::DriverVersion, _) => reply!(Ok(driver_version.clone())),
            (Request::PowerLimit, Some(gpu)) => reply!(Ok(gpu.parameters().power.limit_w)),
            (Request::Processes, _) => {
                reply!(Ok(processes
                    .iter()
                    .filter(|(gpu, _)| *gpu == ordinal)
                    .map(|(_, pid)| *pid)
                    .collect::<Vec<u32>>()))
            }
        }
    }
}

fn load(request: Request, world: &Mutex<World>, cache: &Path, ordinal: usize, arch: Arch) -> Result<usize, Refusal> {
    let (ptx, is_cubin) = match request {
        Request::LoadCubin(cubin) => (source_of(&cubin, cache, arch)?, true),
        Request::LoadPtx(ptx) => (compile(&ptx, arch).map(|()| ptx)?, false),
        _ => return Err(INVALID_VALUE.into()),
    };
    let mut world = World::lock(world);
    world.cubins_loaded += u32::from(is_cubin);
    world.gpus[ordinal].load(&ptx).map_err(refusal)
}
