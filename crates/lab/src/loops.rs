//! Builds the loops for a card, with the best tools that this machine has.

use crate::recording::warn;
use crate::{Error, Host, Progress};
use picojoule_gpu::{GpuError, Launcher};
use picojoule_microbench::{Build, BuildError, Entry, Extras, Tools, build, richest};
use picojoule_sweep::{Selection, SweepError, SweepWarning};
use picojoule_toolkit::{Assembler, Tool, ToolError, Toolkit};
use picojoule_types::{Device, Run, Warnings};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::{io, thread};

/// The loops, and the versions of the tools that built them. There are none if nothing was audited.
pub type Built = (Build, BTreeMap<String, String>);

/// Some PTX, and where to send its cubin.
type Order = (String, mpsc::Sender<Option<Result<Vec<u8>, GpuError>>>);

/// What to build, and for which card.
pub struct Loops<'a> {
    pub gpu: &'a Device,
    /// The driver's version, which names its compiler.
    pub driver: Option<&'a str>,
    pub entries: &'a [&'a Entry],
    pub extras: Extras,
    /// Pass ptxas over.
    pub jit: bool,
    /// The run that is being resumed, whose loops stay as they are.
    pub earlier: Option<&'a Run>,
}

/// The installed tools that suit `gpu` best. An older ptxas may know the card but not its own features.
pub fn toolkit_for(gpu: &Device) -> Result<Toolkit, ToolError> {
    Toolkit::find(&[richest(gpu.arch), gpu.arch], Some(&gpu.cuda_version))
}

impl<'a> Loops<'a> {
    pub fn new(gpu: &'a Device, selection: &'a Selection, jit: bool) -> Self {
        Self { gpu, driver: None, entries: &selection.entries, extras: selection.extras, jit, earlier: None }
    }

    /// Assembles with ptxas, or else with the driver behind `launcher`. Without nvdisasm, nothing is audited.
    pub fn build(
        &self,
        launcher: Option<&mut dyn Launcher>,
        warnings: &mut Warnings,
        host: &mut dyn Host,
    ) -> Result<Built, Error> {
        host.show(Progress { done_s: 0.0, planned_s: 0.0, doing: "assembling and loading the kernels" });
        let built = self.build_quietly(launcher);
        // Ctrl-C also reaches ptxas, whose death must not pass for a verdict.
        if host.is_interrupted() {
            return Err(SweepError::Interrupted.into());
        }
        let (built, why_unaudited) = built?;
        if let Some(why) = why_unaudited {
            warn(warnings, SweepWarning::Unaudited { why: why.to_string() }, host);
        }
        Ok(built)
    }

    /// Also gives the reason if the loops are unaudited although that was not asked for.
    pub fn build_quietly(&self, launcher: Option<&mut dyn Launcher>) -> Result<(Built, Option<ToolError>), BuildError> {
        // The first of a box's cards fills the cache for the others.
        static BUILDING: Mutex<()> = Mutex::new(());
        let _turn = BUILDING.lock().unwrap_or_else(PoisonError::into_inner);
        let began_unaudited = self.earlier.is_some_and(|run| run.info.tools.is_empty());
        let mut missing = None;
        if !self.jit && !began_unaudited {
            match toolkit_for(self.gpu) {
                Err(error @ ToolError::NotFound(_)) => missing = Some(error),
                toolkit => return Ok((self.audited(&toolkit?)?, None)),
            }
        }
        if let Some(launcher) = launcher.filter(|launcher| launcher.has_contents() && !began_unaudited) {
            match self.by_the_driver(launcher) {
                Ok(built) => return Ok((built?, None)),
                Err(error) => missing = Some(error),
            }
        }
        let built = self.with(Tools::Absent(richest(self.gpu.arch)))?;
        Ok(((built, BTreeMap::new()), missing))
    }

    fn with(&self, tools: Tools) -> Result<Build, BuildError> {
        let mut built = build(self.entries, tools, self.extras)?;
        if let Some(run) = self.earlier {
            built.go_back_to(&run.benchmarks, self.entries, tools)?;
        }
        Ok(built)
    }

    fn audited(&self, toolkit: &Toolkit) -> Result<Built, BuildError> {
        Ok((self.with(Tools::Auditing(toolkit))?, toolkit.versions()))
    }

    /// The outer error says why the driver's code cannot be read. A build has many threads and a launcher only one,
    /// so this thread compiles for the others.
    fn by_the_driver(&self, launcher: &mut dyn Launcher) -> Result<Result<Built, BuildError>, ToolError> {
        let disassemblers = Tool::find_all("nvdisasm")?;
        let (orders, incoming) = mpsc::channel::<Order>();
        let version = format!("{} ({})", self.gpu.cuda_version, self.driver.unwrap_or("unknown release"));
        let driver = Assembler::Driver { version, compile: Arc::new(move |ptx| order(&orders, ptx)) };
        thread::scope(|scope| {
            let building = scope.spawn(move || {
                let toolkit = Toolkit::among(&[driver], &disassemblers, &[richest(self.gpu.arch), self.gpu.arch])?;
                Ok(self.audited(&toolkit))
            });
            for (ptx, reply) in incoming {
                let _nobody_waits = reply.send(launcher.compile(&ptx));
            }
            building.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn order(orders: &mpsc::Sender<Order>, ptx: &str) -> Result<Vec<u8>, ToolError> {
    let (reply, replies) = mpsc::channel();
    let _seen_as_no_reply = orders.send((ptx.to_owned(), reply));
    match replies.recv().ok().flatten() {
        Some(Ok(cubin)) => Ok(cubin),
        Some(Err(GpuError::Load { cause, log })) => {
            Err(ToolError::Failed { tool: Assembler::DRIVER, log: if log.is_empty() { cause } else { log } })
        }
        Some(Err(error)) => Err(ToolError::Start { path: Assembler::DRIVER.into(), source: io::Error::other(error) }),
        None => Err(ToolError::NotFound("a driver's compiler")),
    }
}
