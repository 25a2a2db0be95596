//! CUDA in a process of its own: a fault or a hang ruins that process, and the sensors and journal live on.

use crate::{GpuError, Launcher, cuda, jit, wire};
use picojoule_types::{BufferId, Device, GpuChoice, Launch, Module, ModuleId};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::{net::UnixStream, process::CommandExt};
use std::process::{Child, Command, Stdio};
use std::{panic::AssertUnwindSafe, sync::mpsc, time::Duration};

/// For all but launches. The driver can take half a minute to wake a large box.
const SET_UP_DEADLINE_S: f64 = 120.0;
/// A process that is stuck in the driver outlives its signal, and must not hold us up for longer than this.
const DYING_MS: u32 = 10_000;

#[derive(Serialize, Deserialize)]
enum Request {
    List,
    Open { ordinal: i32 },
    Compile(String),
    Load(Module),
    Allocate { bytes: u64, seed: u64, live_bits: u32 },
    Upload(#[serde(with = "serde_bytes")] Vec<u8>),
    Download { buffer: BufferId, bytes: u64 },
    ReadVariable { module: ModuleId, name: String },
    Feed { launch: Launch, count: u32, leave: u32 },
}

/// The parent's end of a worker that has opened no GPU yet.
pub struct Worker {
    command: Command,
    child: Child,
    stream: UnixStream,
}

fn spawn(command: &mut Command) -> Result<(Child, UnixStream), GpuError> {
    let failed = |error: io::Error| GpuError::Worker(format!("cannot start it: {error}"));
    let (stream, theirs) = UnixStream::pair().map_err(failed)?;
    // In a group of its own, the worker does not get the terminal's Ctrl-C, and the plateau can finish.
    let child = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).process_group(0).spawn();
    // While we hold its end too, its death would not close the socket.
    command.stdin(Stdio::null());
    Ok((child.map_err(failed)?, stream))
}

/// The ordinal of the one card among `devices` that `choice` picks.
pub fn ordinal_of(choice: &GpuChoice, devices: &[Device]) -> Result<usize, GpuError> {
    let chosen: Vec<usize> = (0..devices.len()).filter(|&at| choice.picks(at, &devices[at].uuid)).collect();
    if let [ordinal] = chosen[..] {
        return Ok(ordinal);
    }
    let present = devices.iter().enumerate().map(|(at, gpu)| format!("{at}: {} ({})", gpu.name, gpu.uuid));
    Err(GpuError::NoSuchGpu { wanted: choice.to_string(), present: present.collect() })
}

impl Worker {
    /// `command` must start a process that calls [`serve`].
    pub fn start(mut command: Command) -> Result<Self, GpuError> {
        let (child, stream) = spawn(&mut command)?;
        Ok(Self { command, child, stream })
    }

    fn end(&mut self) {
        let _already_dead = self.child.kill();
        for _ in 0..DYING_MS {
            if !matches!(self.child.try_wait(), Ok(None)) {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn exchange<T: DeserializeOwned>(&mut self, request: &Request, deadline_s: f64) -> io::Result<T> {
        let deadline = Duration::try_from_secs_f64(deadline_s).ok();
        self.stream.set_read_timeout(deadline)?;
        self.stream.set_write_timeout(deadline)?;
        wire::send(&mut self.stream, request)?;
        wire::receive(&mut self.stream)
    }

    /// Kills a worker that gives no reply. `action` says in errors what it was doing.
    fn ask<T: DeserializeOwned>(&mut self, request: &Request, action: &str, deadline_s: f64) -> Result<T, GpuError> {
        let error = match self.exchange(request, deadline_s) {
            Ok(reply) => return reply,
            Err(error) => error,
        };
        let _already_dead = self.child.kill();
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Err(GpuError::Hung { action: action.into(), deadline_s }),
            _ => Err(GpuError::Worker(format!("it ended while {action}"))),
        }
    }

    /// Every GPU, by ordinal. Fails if there is none.
    pub fn list(&mut self) -> Result<Vec<Device>, GpuError> {
        let devices: Vec<Device> = self.ask(&Request::List, "listing the GPUs", SET_UP_DEADLINE_S)?;
        if devices.is_empty() { Err(GpuError::NoGpu) } else { Ok(devices) }
    }

    /// Finds a GPU and its ordinal, without opening it. Fails unless exactly one fits.
    pub fn find(&mut self, choice: &GpuChoice) -> Result<(usize, Device), GpuError> {
        let mut devices = self.list()?;
        let ordinal = ordinal_of(choice, &devices)?;
        Ok((ordinal, devices.swap_remove(ordinal)))
    }

    /// Opens the GPU that [`Self::find`] gave.
    pub fn open(mut self, ordinal: usize, device: Device) -> Result<WorkerLauncher, GpuError> {
        self.ask::<()>(&Request::Open { ordinal: ordinal as i32 }, "opening the GPU", SET_UP_DEADLINE_S)?;
        Ok(WorkerLauncher { worker: self, device, set_up: Vec::new() })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}

/// A worker that has a GPU open. Dropping it ends the process, which frees all that it held.
pub struct WorkerLauncher {
    worker: Worker,
    device: Device,
    /// What a new worker must be told to stand where this one does.
    set_up: Vec<Request>,
}

impl WorkerLauncher {
    fn create<T: DeserializeOwned>(&mut self, request: Request, action: &str) -> Result<T, GpuError> {
        let id = self.worker.ask(&request, action, SET_UP_DEADLINE_S)?;
        // An upload may be huge, so a byte holds its place.
        self.set_up.push(if matches!(request, Request::Upload(_)) { Request::Upload(vec![0]) } else { request });
        Ok(id)
    }
}

impl Launcher for WorkerLauncher {
    fn device(&self) -> &Device {
        &self.device
    }

    fn compile(&mut self, ptx: &str) -> Option<Result<Vec<u8>, GpuError>> {
        Some(self.worker.ask(&Request::Compile(ptx.into()), "compiling kernels", SET_UP_DEADLINE_S))
    }

    fn load(&mut self, module: &Module) -> Result<ModuleId, GpuError> {
        self.create(Request::Load(module.clone()), "loading kernels")
    }

    fn allocate(&mut self, bytes: u64, seed: u64, live_bits: u32) -> Result<BufferId, GpuError> {
        self.create(Request::Allocate { bytes, seed, live_bits }, "filling a buffer")
    }

    fn upload(&mut self, bytes: Vec<u8>) -> Result<BufferId, GpuError> {
        self.create(Request::Upload(bytes), "filling a buffer")
    }

    fn download(&mut self, buffer: BufferId, bytes: u64) -> Result<Vec<u8>, GpuError> {
        self.worker.ask(&Request::Download { buffer, bytes }, "reading a buffer", SET_UP_DEADLINE_S)
    }

    fn read_variable(&mut self, module: ModuleId, name: &str) -> Result<Vec<u8>, GpuError> {
        self.worker.ask(&Request::ReadVariable { module, name: name.into() }, "reading a variable", SET_UP_DEADLINE_S)
    }

    fn feed(&mut self, launch: &Launch, count: u32, leave: u32, deadline_s: f64) -> Result<Vec<f64>, GpuError> {
        let action = format!("running `{}`", launch.kernel);
        self.worker.ask(&Request::Feed { launch: launch.clone(), count, leave }, &action, deadline_s)
    }

    fn restart(&mut self) -> Result<(), GpuError> {
        let worker = &mut self.worker;
        worker.end();
        (worker.child, worker.stream) = spawn(&mut worker.command)?;
        let (ordinal, _) = worker.find(&GpuChoice::Uuid(self.device.uuid.clone()))?;
        worker.ask::<()>(&Request::Open { ordinal: ordinal as i32 }, "opening the GPU", SET_UP_DEADLINE_S)?;
        for request in &self.set_up {
            worker.ask::<usize>(request, "restoring its kernels and buffers", SET_UP_DEADLINE_S)?;
        }
        Ok(())
    }
}

/// The worker's main function. Its standard input is a socket to the parent.
pub fn serve() -> io::Result<()> {
    let mut replies = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    replies.peer_addr()?;
    let mut incoming = replies.try_clone()?;
    let (sender, requests) = mpsc::channel::<Request>();
    std::thread::spawn(move || {
        while wire::receive(&mut incoming).is_ok_and(|request| sender.send(request).is_ok()) {}
        // The parent is gone. This thread ends the process even while the other is stuck in the driver.
        std::process::exit(0);
    });
    // cudarc panics on a symbol that the driver lacks. That becomes the reply instead.
    std::panic::set_hook(Box::new(|_| {}));
    let mut context = cuda::Context::default();
    for request in requests {
        let stream = &mut replies;
        match request {
            Request::List => answer(stream, cuda::devices),
            Request::Open { ordinal } => answer(stream, || cuda::Context::open(ordinal).map(|open| context = open)),
            Request::Compile(ptx) => answer(stream, || jit::compile(&ptx)),
            Request::Load(module) => answer(stream, || context.load(module)),
            Request::Allocate { bytes, seed, live_bits } => answer(stream, || context.allocate(bytes, seed, live_bits)),
            Request::Upload(bytes) => answer(stream, || context.upload(&bytes)),
            Request::Download { buffer, bytes } => answer(stream, || context.download(buffer, bytes)),
            Request::ReadVariable { module, name } => answer(stream, || context.read_variable(module, &name)),
            Request::Feed { launch, count, leave } => answer(stream, || context.feed(&launch, count, leave)),
        }?;
    }
    Ok(())
}

fn answer<T: Serialize>(stream: &mut UnixStream, work: impl FnOnce() -> Result<T, GpuError>) -> io::Result<()> {
    let reply = match std::panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(reply) => reply,
        Err(payload) => {
            let cause = payload.downcast_ref::<String>().map_or("no message", String::as_str);
            Err(GpuError::Cuda { action: "provide a function".into(), cause: cause.into() })
        }
    };
    wire::send(stream, &reply)
}
