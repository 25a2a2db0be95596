//! Puts a user's launch on a GPU, after checking all that can be checked.

use crate::{KernelError, Objection, Unit};
use picojoule_gpu::{GpuError, Launcher};
use picojoule_ptx::check::{Destination, check_header, check_launch, check_shared, parse_version};
use picojoule_ptx::{Argument, Contents, Function, KernelLaunch, Place, SmLimits, places};
use picojoule_types::{Arg, BufferId, Device, Launch, Module, ModuleId};

/// The most that any GPU gives a block.
const MOST_SHARED_BYTES: u64 = 227 << 10;

/// Each buffer's bytes after a launch, with its place among the arguments.
pub type Results = Vec<(usize, Vec<u8>)>;

/// Refuses a launch that `gpu` would, or without one, a launch that every GPU would.
pub(crate) fn check(
    unit: &Unit,
    kernel: &Function,
    launch: &KernelLaunch,
    gpu: Option<&Device>,
) -> Result<(), KernelError> {
    let gpu = gpu.and_then(|gpu| Some(Destination { arch: gpu.arch.number, cuda: parse_version(&gpu.cuda_version)? }));
    let mut objections = if unit.cubin.is_some() { Vec::new() } else { check_header(&unit.module, gpu) };
    objections.extend(check_launch(kernel, launch, 8));
    let sm = gpu.and_then(|gpu| SmLimits::of(gpu.arch));
    let most_bytes = sm.map_or(MOST_SHARED_BYTES, |sm| sm.shared_bytes - sm.reserved_bytes);
    objections.extend(check_shared(&unit.module, kernel, launch, most_bytes));
    unit.refuse(objections)
}

/// Joins the members of each structure.
fn by_parameter(kernel: &Function, places: &[Place], args: &[Arg]) -> Vec<Arg> {
    let placed: Vec<_> = places.iter().zip(args).collect();
    let mut joined = Vec::new();
    for own in placed.chunk_by(|(a, _), (b, _)| a.parameter == b.parameter) {
        let (place, first) = own[0];
        let members = own.iter().map(|(place, arg)| (place.offset_bytes, (*arg).clone())).collect();
        let bytes = kernel.parameters[place.parameter].size_bytes.unwrap_or(8);
        joined.push(if place.is_whole { first.clone() } else { Arg::Structure(bytes, members) });
    }
    joined
}

/// Checks the launch, and puts its module and buffers on the card.
pub fn load(
    launcher: &mut dyn Launcher,
    unit: &Unit,
    kernel: &Function,
    given: KernelLaunch,
) -> Result<Loaded, KernelError> {
    check(unit, kernel, &given, Some(launcher.device()))?;
    match launcher.load(&Module { ptx: unit.ptx.clone(), cubin: unit.cubin.clone() }) {
        Ok(module) => {
            let places = places(kernel, &given.arguments).unwrap_or_default();
            let mut loaded = Loaded::new(launcher, module, &kernel.name, given)?;
            loaded.launch.args = by_parameter(kernel, &places, &loaded.launch.args);
            Ok(loaded)
        }
        Err(error @ GpuError::Load { .. }) => {
            let arch = launcher.device().arch;
            let fix = format!(
                "Correct what the driver names. A cubin must be assembled for {arch}, by a toolkit no newer than the driver."
            );
            let objections = vec![Objection { line: 0, cause: error.to_string(), fix }];
            Err(KernelError::BadLaunch { file: unit.name.clone(), objections })
        }
        Err(error) => Err(error.into()),
    }
}

/// A launch whose buffers are on the card.
pub struct Loaded {
    /// What the launcher takes.
    pub launch: Launch,
    buffers: Vec<Buffer>,
}

struct Buffer {
    argument: usize,
    id: BufferId,
    bytes: u64,
}

fn upload(launcher: &mut dyn Launcher, bytes: u64, contents: Contents) -> Result<BufferId, GpuError> {
    if !launcher.has_contents() {
        return launcher.allocate(bytes, 0, u32::MAX);
    }
    launcher.upload(match contents {
        Contents::Unknown => vec![0; bytes as usize],
        Contents::Repeated(element) => element.repeat(bytes as usize / element.len()),
        Contents::Bytes(all) | Contents::Texels(_, all) => all,
    })
}

impl Loaded {
    /// Uploads the buffers for a kernel of a module that is already there.
    pub fn new(
        launcher: &mut dyn Launcher,
        module: ModuleId,
        kernel: &str,
        given: KernelLaunch,
    ) -> Result<Self, GpuError> {
        let KernelLaunch { grid, block, shared_bytes, arguments } = given;
        let mut args = Vec::new();
        let mut buffers = Vec::new();
        for (index, argument) in arguments.into_iter().enumerate() {
            match argument {
                Argument::Scalar(bytes) => args.push(Arg::Bytes(bytes)),
                Argument::Buffer { bytes, contents } => {
                    let id = upload(launcher, bytes, contents)?;
                    args.push(Arg::Buffer(id));
                    buffers.push(Buffer { argument: index, id, bytes });
                }
            }
        }
        Ok(Self { launch: Launch { module, kernel: kernel.into(), grid, block, shared_bytes, args }, buffers })
    }

    /// How much of the card's memory its buffers take.
    pub fn held_bytes(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.bytes).sum()
    }

    /// Runs it once, and returns how long that took. Nothing else is asked of the driver meanwhile, so a fault is its own.
    pub fn run_once(&self, launcher: &mut dyn Launcher, deadline_s: f64) -> Result<Option<f64>, KernelError> {
        match launcher.run(&self.launch, 1, deadline_s) {
            Ok(ends_s) => Ok(ends_s.first().copied()),
            Err(error) => Err(KernelError::LaunchFailed { kernel: self.launch.kernel.clone(), error }),
        }
    }

    /// What its buffers hold now.
    pub fn download(&self, launcher: &mut dyn Launcher) -> Result<Results, GpuError> {
        self.buffers.iter().map(|buffer| Ok((buffer.argument, launcher.download(buffer.id, buffer.bytes)?))).collect()
    }
}
