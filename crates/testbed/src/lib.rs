//! Test-only: a GPU box without the GPU. Simulated devices run in real time behind the stand-in libraries,
//! and a meter on a pseudo-terminal is wired to the first of them.

mod contents;
mod pty_meter;
mod server;
mod world;

pub use world::{Mishap, World};

use picojoule_meter::MeterModel;
use picojoule_sim::Parameters;
use picojoule_standin::protocol::SOCKET_VARIABLE;
use pty_meter::PtyMeter;
use std::os::unix::{fs::PermissionsExt, net::UnixListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fs, io, process::Command, thread, time::Duration};

const SIMULATED_RIG: &str = include_str!("../../../rigs/sim.toml");
const LIBRARY: &str = "libpicojoule_standin.so";

#[derive(Clone, Debug)]
pub struct Options {
    pub gpus: u64,
    pub meter: Option<&'static MeterModel>,
    pub parameters: Parameters,
    pub seed: u64,
}

impl Options {
    /// One GPU with the built-in simulated rig's parameters.
    pub fn new(meter_kind: Option<&str>) -> io::Result<Self> {
        let meter = meter_kind.map(picojoule_meter::model).transpose().map_err(io::Error::other)?;
        let mut rig: toml::Table = SIMULATED_RIG.parse().map_err(io::Error::other)?;
        let simulation = rig.remove("simulation").ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { gpus: 1, meter, parameters: simulation.try_into().map_err(io::Error::other)?, seed: 1 })
    }

    /// Every launch of this kernel hangs.
    pub fn hanging(mut self, kernel: &str) -> Self {
        let kind = picojoule_sim::MishapKind::Hang;
        let hang = picojoule_sim::Mishap { kind, at_s: 0.0, for_s: f64::MAX, size: 0.0, kernel: Some(kernel.into()) };
        self.parameters.mishaps.push(hang);
        self
    }
}

/// Runs until it is dropped.
pub struct Testbed {
    folder: tempfile::TempDir,
    world: Arc<Mutex<World>>,
    options: Options,
}

/// Cargo leaves the library in `deps`, which is beside `examples` and holds the tests.
fn built_library() -> io::Result<PathBuf> {
    let found = std::env::current_exe()?.ancestors().map(|up| up.join("deps").join(LIBRARY)).find(|path| path.exists());
    found.ok_or_else(|| io::Error::other(format!("{LIBRARY} has not been built")))
}

impl Testbed {
    pub fn start(options: &Options) -> io::Result<Self> {
        let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir()?;
        let at = |name: &str| folder.path().join(name);
        // `libcuda.so`, because cudarc prefers that name to `libcuda.so.1` wherever either lies on the path.
        fs::copy(built_library()?, at("libcuda.so"))?;
        fs::hard_link(at("libcuda.so"), at("libnvidia-ml.so.1"))?;

        let config = options.meter.map(|model| model.wired_to_the_card(&at("meter").display().to_string()));
        let meter = config.as_ref().map(|config| PtyMeter::open(config, options)).transpose()?;
        let meters = toml::Value::try_from(config.as_slice()).map_err(io::Error::other)?;
        fs::write(at("rig.toml"), format!("name = 'testbed'\nmeter = {meters}\n"))?;

        let world = Arc::new(Mutex::new(World::new(options, meter)));
        let listener = UnixListener::bind(at("socket"))?;
        listener.set_nonblocking(true)?;
        let (alive, cache) = (Arc::downgrade(&world), at("cache"));
        thread::spawn(move || {
            while let Some(world) = alive.upgrade() {
                drop(World::lock(&world));
                if let Ok((stream, _)) = listener.accept() {
                    let cache = cache.clone();
                    thread::spawn(move || server::serve(stream, &world, &cache));
                }
                thread::sleep(Duration::from_millis(1));
            }
        });
        Ok(Self { folder, world, options: options.clone() })
    }

    /// The folder with the libraries, `socket`, the link `meter`, and a `rig.toml` that names it.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The state of the box at this moment, to inspect or to break.
    pub fn world(&self) -> MutexGuard<'_, World> {
        World::lock(&self.world)
    }

    /// Plugs a fresh meter in, as the link `name`.
    pub fn plug_meter(&self, name: &str) -> io::Result<()> {
        let port = self.folder().join(name).display().to_string();
        let config = self.options.meter.ok_or(io::ErrorKind::NotFound)?.wired_to_the_card(&port);
        self.world().meter = Some(PtyMeter::open(&config, &self.options)?);
        Ok(())
    }

    /// Makes `command` load the stand-ins.
    pub fn attach<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let folder = self.folder();
        command
            .env("LD_LIBRARY_PATH", folder)
            .env(SOCKET_VARIABLE, folder.join("socket"))
            .env("PICOJOULE_CACHE", folder.join("cache"))
            .env("PICOJOULE_STATE", folder)
    }
}
