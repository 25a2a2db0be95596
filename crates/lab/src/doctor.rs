//! Checks everything that a sweep needs.

pub use picojoule_bench::{Check, Finding};

use crate::{Error, Host, RigSpec};
use picojoule_gpu::Launcher;
use picojoule_microbench::{Catalogue, Extras, build, richest};
use picojoule_sweep::{Kernels, Loading, Shape};
use picojoule_toolkit::Toolkit;
use picojoule_types::{Role, WARP_SIZE};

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
    let (toolkit, finding) = match Toolkit::find() {
        Ok(toolkit) => {
            let found =
                [&toolkit.ptxas, &toolkit.nvdisasm].map(|tool| format!("{} {}", tool.path.display(), tool.version));
            (Some(toolkit), Finding::Good(found.join(", ")))
        }
        Err(error) => (None, Finding::Doubtful(error.into())),
    };
    let mut checks = vec![Check { name: "tools", finding }];
    let (of_rig, launcher) = picojoule_bench::check_rig(spec, fix, host);
    checks.extend(of_rig.into_iter().map(Check::widen));
    if let Some(mut launcher) = launcher {
        let finding = test_launch(launcher.as_mut(), toolkit.as_ref()).map_or_else(Finding::Faulty, Finding::Good);
        checks.push(Check { name: "test launch", finding });
    }
    checks
}

/// Takes the reference kernel down the path that a sweep takes, which finds a ptxas that the driver cannot serve.
fn test_launch(launcher: &mut dyn Launcher, toolkit: Option<&Toolkit>) -> Result<String, Error> {
    let catalogue = Catalogue::new(&[])?;
    let entries = catalogue.completed(&[], &[Role::Reference]);
    let built = build(&entries, richest(launcher.device().arch), toolkit, Extras::default())?;
    let kernels = Kernels::load(launcher, built, Loading::Tried(&[]), 0)?;
    let reference = kernels.reference()?;
    let shape = Shape::full(launcher.device());
    let per_trip = f64::from(shape.blocks * shape.warps * WARP_SIZE * reference.ops_per_iteration);
    let rate = per_trip / kernels.pilot(launcher, reference, shape, |_, _| ())? / 1e12;
    let path = if toolkit.is_some() { "from an audited cubin" } else { "through the JIT" };
    let results = if reference.trouble.is_some() { ", with other results than the interpreter's" } else { "" };
    Ok(format!("{} ran {path}, at {rate:.2} trillion a second{results}", reference.id))
}
