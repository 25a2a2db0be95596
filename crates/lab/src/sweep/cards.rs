//! One sweep on each card of a box.

use super::{Request, over_clocks, sweep};
use crate::cards::{BoxSetup, OfCard, card_name, on_each};
use crate::catalogue::Catalogue;
use crate::tables::Outcome;
use crate::{Error, Host, RigSpec, Setup};
use picojoule_bench::BenchWarning;
use picojoule_store::{StoreError, check_vacant, is_run, latest_box, new_folder, now, read_info, runs_within};
use picojoule_sweep::Selection;
use picojoule_types::{GpuChoice, Method};
use std::path::{Path, PathBuf};

/// What to measure on every card.
#[derive(Clone, Debug, Default)]
pub struct BoxRequest {
    /// A budget is each card's own. A time to end within is shared among those that come one after another.
    pub each: Request,
    /// With more than one, each card is swept at all of them.
    pub clocks_mhz: Vec<u32>,
    /// Goes before `gpuN` in the folders' names, so that several machines can write to one place.
    pub prefix: String,
}

/// The sweeps of a box.
#[derive(Debug)]
pub struct BoxSweep {
    /// It holds a folder for each card.
    pub folder: PathBuf,
    /// In the order in which they were asked for.
    pub cards: Vec<OfCard<CardSweep>>,
}

/// What one card of a box gave.
#[derive(Debug)]
pub struct CardSweep {
    /// One for each clock.
    pub runs: Vec<Outcome>,
    /// How many others were swept at the same time, and so may have warmed it.
    pub cards_beside: u32,
}

/// The folder that already has this card's run, should the cards' order have changed since. Else the usual one.
fn card_folder(folder: &Path, prefix: &str, index: u32, spec: &RigSpec) -> PathBuf {
    let is_its = |run: &PathBuf| {
        read_info(run).is_ok_and(|info| info.order.is_some() && spec.rig.gpu == GpuChoice::Uuid(info.gpu.uuid))
    };
    let earlier = runs_within(folder).into_iter().find(is_its);
    earlier.unwrap_or_else(|| folder.join(format!("{prefix}{}", card_name(index))))
}

fn box_folder(setup: &BoxSetup, request: &BoxRequest) -> Result<PathBuf, Error> {
    let folder = match &setup.out {
        Some(folder) => folder.clone(),
        None if request.each.resume => latest_box().ok_or(Error::NothingToResume)?,
        None => new_folder(&format!("{}-box", now())),
    };
    if is_run(&folder) {
        return Err(StoreError::Occupied(folder).into());
    }
    if !request.each.resume && request.prefix.is_empty() {
        check_vacant(&folder)?;
    }
    Ok(folder)
}

/// Sweeps each card into a run folder of its own. One card's fault leaves the others running.
///
/// ```
/// use picojoule_lab::{BoxRig, Unattended, cards::BoxSetup, catalogue, parse_gpu_list, sweep};
///
/// # let folder = tempfile::tempdir()?;
/// let gpus = parse_gpu_list("0,1")?.ok_or("that is one card")?;
/// let rig = BoxRig::find(Some("sim:box".as_ref()), &gpus, 1, &Unattended)?;
/// let out = Some(folder.path().join("box"));
/// let setup = BoxSetup { rig, seed: None, out, jit: false, calibration: None, at_once: None };
/// let each = sweep::Request { only: vec!["fma.rn.f32".into()], ..Default::default() };
/// let request = sweep::BoxRequest { each, ..Default::default() };
/// let swept = sweep::over_cards(setup, &catalogue::load(&[])?, &request, &mut Unattended)?;
/// assert!(swept.cards.iter().all(|card| card.result.is_ok()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn over_cards(
    mut setup: BoxSetup,
    catalogue: &Catalogue,
    request: &BoxRequest,
    host: &mut dyn Host,
) -> Result<BoxSweep, Error> {
    // What would fail on every card is said once.
    request.each.method(Method::default())?;
    Selection::of_order(catalogue, &request.each.order(setup.jit))?;
    let folder = box_folder(&setup, request)?;
    if !setup.rig.wall_meters.is_empty() {
        host.warn(&BenchWarning::WallMeterUnused.into());
    }
    let turns = setup.turns() as f64;
    let cards = std::mem::take(&mut setup.rig.cards);
    let indices: Vec<u32> = cards.iter().map(|card| card.index).collect();
    let at_once = setup.at_once.unwrap_or(cards.len()).max(1);
    let each = Request { within_s: request.each.within_s.map(|all_s| all_s / turns), ..request.each.clone() };
    let cards = on_each(cards, at_once, host, |index, spec, host| {
        let own_folder = card_folder(&folder, &request.prefix, index, &spec);
        let together = indices.chunks(at_once).find(|turn| turn.contains(&index)).map_or(1, <[u32]>::len);
        let own = Setup { cards_beside: together as u32 - 1, ..setup.of_card(index, spec, own_folder) };
        let runs = match request.clocks_mhz.len() {
            0 | 1 => vec![sweep(&own, catalogue, &each, host)?],
            _ => over_clocks(&own, catalogue, &each, &request.clocks_mhz, host)?.runs,
        };
        Ok(CardSweep { runs, cards_beside: own.cards_beside })
    });
    Ok(BoxSweep { folder, cards })
}
