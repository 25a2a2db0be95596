//! Checks everything that a sweep needs.

pub use picojoule_bench::{Check, Finding};

use crate::cards::{OfCard, on_each};
use crate::loops::{Loops, toolkit_for};
use crate::{BoxRig, Error, Host, RigSpec};
use picojoule_bench::BenchError;
use picojoule_gpu::Launcher;
use picojoule_microbench::{Catalogue, Extras};
use picojoule_sweep::{Kernels, Loading, Shape};
use picojoule_toolkit::{Assembler, Tool, ToolError, Toolkit};
use picojoule_types::{Device, Role, WARP_SIZE};

/// Goes on after a fault, so that one visit finds them all. Changes nothing, unless it may `fix` what a killed run
/// left behind.
///
/// ```
/// use picojoule_lab::doctor::{Finding, doctor};
/// use picojoule_lab::{RigSpec, Unattended};
///
/// let checks = doctor(&RigSpec::load(Some("sim".as_ref()), None)?, false, &Unattended);
/// assert!(!checks.iter().any(|check| matches!(check.finding, Finding::Faulty(_))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn doctor(spec: &RigSpec, fix: bool, host: &dyn Host) -> Vec<Check<Error>> {
    let (of_rig, launcher) = picojoule_bench::check_rig(spec, fix, host);
    let mut checks = vec![Check { name: "tools", finding: tools(launcher.as_deref().map(Launcher::device)) }];
    checks.extend(of_rig.into_iter().map(Check::widen));
    let today = picojoule_store::now();
    for meter in &spec.rig.meters {
        if let Some(due) = meter.calibration_due.clone().filter(|due| Some(due.as_str()) < today.get(..10)) {
            let overdue = BenchError::MeterOverdue { meter: meter.source().name, due };
            checks.push(Check { name: "meter's calibration", finding: Finding::Doubtful(overdue.into()) });
        }
    }
    if let Some(mut launcher) = launcher {
        let finding = test_launch(launcher.as_mut()).map_or_else(Finding::Faulty, Finding::Good);
        checks.push(Check { name: "test launch", finding });
    }
    checks
}

/// The same for each card of a box, side by side. The first also checks the wall meters.
pub fn over_cards(mut rig: BoxRig, fix: bool, host: &mut dyn Host) -> Vec<OfCard<Vec<Check<Error>>>> {
    if let Some(spec) = rig.cards.iter_mut().find_map(|card| card.spec.as_mut().ok()) {
        spec.rig.meters.append(&mut rig.wall_meters);
    }
    on_each(rig.cards, usize::MAX, host, |_, spec, host| Ok(doctor(&spec, fix, host)))
}

/// The pair that a sweep would take. Without a card to choose for, the first of each.
fn chosen_tools(gpu: Option<&Device>) -> Result<[Tool; 2], ToolError> {
    match gpu.map(toolkit_for).transpose()? {
        Some(Toolkit { assembler: Assembler::Ptxas(ptxas), nvdisasm, .. }) => Ok([ptxas, nvdisasm]),
        _ => Ok([Tool::find("ptxas")?, Tool::find("nvdisasm")?]),
    }
}

fn tools(gpu: Option<&Device>) -> Finding<Error> {
    match chosen_tools(gpu) {
        Ok(tools) => Finding::Good(tools.map(|tool| format!("{} {}", tool.path.display(), tool.version)).join(", ")),
        Err(error) => Finding::Doubtful(error.into()),
    }
}

/// Takes the reference kernel down the path that a sweep takes, which finds a ptxas that the driver cannot serve.
fn test_launch(launcher: &mut dyn Launcher) -> Result<String, Error> {
    let catalogue = Catalogue::new(&[])?;
    let entries = catalogue.completed(&[], &[Role::Reference]);
    let gpu = launcher.device().clone();
    let loops =
        Loops { gpu: &gpu, driver: None, entries: &entries, extras: Extras::default(), jit: false, earlier: None };
    let ((built, tools), _) = loops.build_quietly(Some(&mut *launcher))?;
    let kernels = Kernels::load(launcher, built, Loading::Tried(&[]), 0)?;
    let reference = kernels.reference()?;
    let shape = Shape::full(launcher.device());
    let per_trip = f64::from(shape.blocks * shape.warps * WARP_SIZE * reference.ops_per_iteration);
    let rate = per_trip / kernels.pilot(launcher, reference, shape, |_, _| ())? / 1e12;
    let path = if tools.is_empty() { "through the JIT" } else { "from an audited cubin" };
    let results = if reference.trouble.is_some() { ", with other results than the interpreter's" } else { "" };
    Ok(format!("{} ran {path}, at {rate:.2} trillion a second{results}", reference.id))
}
