//! Splits a box into one rig for each card.

use crate::host::start_worker;
use crate::simulated::simulated_devices;
use crate::{BenchError, Host, RigSpec, file_of_card};
use picojoule_gpu::ordinal_of;
use picojoule_sim::Air;
use picojoule_types::{Device, GpuChoice, GpuList, MeasuringPoint, MeterConfig};
use std::path::Path;
use std::sync::Arc;

/// Several cards of one machine.
#[derive(Debug)]
pub struct BoxRig {
    /// In the order in which they were asked for.
    pub cards: Vec<BoxCard>,
    /// The meters that see all of them. A port opens only once, so no card's rig has these.
    pub wall_meters: Vec<MeterConfig>,
}

/// One card of a box.
#[derive(Debug)]
pub struct BoxCard {
    /// CUDA's ordinal.
    pub index: u32,
    /// The card with the meters that are wired to it alone, or why its own rig file is of no use.
    pub spec: Result<RigSpec, BenchError>,
}

fn ordinals(list: &GpuList, devices: &[Device]) -> Result<Vec<u32>, BenchError> {
    let GpuList::Listed(choices) = list else { return Ok((0..devices.len() as u32).collect()) };
    choices.iter().map(|choice| Ok(ordinal_of(choice, devices)? as u32)).collect()
}

/// Each has a file of its own, which need not be of a card that this machine has.
fn with_own_files(path: &Path, list: &GpuList, host: &dyn Host) -> Result<Vec<BoxCard>, BenchError> {
    let as_index = |choice: &GpuChoice| if let GpuChoice::Index(index) = choice { Some(*index) } else { None };
    let given: Option<Vec<u32>> = match list {
        GpuList::Listed(choices) => choices.iter().map(as_index).collect(),
        GpuList::All => None,
    };
    let indices = match given {
        Some(indices) => indices,
        None => ordinals(list, &start_worker(host)?.list()?)?,
    };
    let card = |index| BoxCard { index, spec: RigSpec::load(Some(path), Some(GpuChoice::Index(index))) };
    Ok(indices.into_iter().map(card).collect())
}

/// The meters stay with the card that the file names.
fn sharing_a_file(whole: &RigSpec, list: &GpuList, seed: u64, host: &dyn Host) -> Result<Vec<BoxCard>, BenchError> {
    let devices = match &whole.simulation {
        Some(parameters) => simulated_devices(parameters, seed),
        None => start_worker(host)?.list()?,
    };
    let metered = ordinal_of(&whole.rig.gpu, &devices)? as u32;
    let mut cards = Vec::new();
    for index in ordinals(list, &devices)? {
        let mut spec = whole.clone();
        // A UUID still finds the card after a reboot has changed the order.
        spec.rig.gpu = GpuChoice::Uuid(devices[index as usize].uuid.clone());
        spec.rig.meters.retain(|meter| index == metered || is_shared(meter, whole));
        cards.push(BoxCard { index, spec: Ok(spec) });
    }
    Ok(cards)
}

/// A simulated meter is wired to one card, wherever its file says that it is.
fn is_shared(meter: &MeterConfig, spec: &RigSpec) -> bool {
    meter.point == MeasuringPoint::Wall && spec.has_driver()
}

impl BoxRig {
    /// The cards of `list`. `rig` is as for [`RigSpec::load`], and `seed` draws a simulated box.
    pub fn find(rig: Option<&Path>, list: &GpuList, seed: u64, host: &dyn Host) -> Result<Self, BenchError> {
        let mut cards = match rig.filter(|path| file_of_card(path, 0).is_some()) {
            Some(path) => with_own_files(path, list, host)?,
            None => sharing_a_file(&RigSpec::load(rig, None)?, list, seed, host)?,
        };
        for (at, card) in cards.iter().enumerate() {
            if cards[..at].iter().any(|earlier| earlier.index == card.index) {
                return Err(BenchError::GpuListedTwice { index: card.index });
            }
        }
        let mut wall_meters: Vec<MeterConfig> = Vec::new();
        for spec in cards.iter_mut().filter_map(|card| card.spec.as_mut().ok()) {
            let (shared, own) = spec.rig.meters.iter().cloned().partition(|meter| is_shared(meter, spec));
            spec.rig.meters = own;
            for meter in Vec::into_iter(shared) {
                if wall_meters.iter().all(|known| known.port != meter.port) {
                    wall_meters.push(meter);
                }
            }
        }
        Ok(Self { cards, wall_meters })
    }

    /// The same with these meters as well. Fails for one that sees a single card, as nothing says which.
    pub fn with_meters(mut self, meters: &[MeterConfig]) -> Result<Self, BenchError> {
        if let Some(meter) = meters.iter().find(|meter| meter.point != MeasuringPoint::Wall) {
            return Err(BenchError::MeterOfWhichCard { name: meter.source().name });
        }
        self.wall_meters.extend_from_slice(meters);
        Ok(self)
    }
}

/// Cards that work at the same time. Simulated ones then warm each other, as real ones do of themselves.
pub struct Together(Arc<Air>);

/// Until it is dropped, a simulated card's neighbours keep step with it.
pub struct Presence {
    air: Arc<Air>,
    index: u32,
}

impl Together {
    /// Each of `cards` must then [join](Self::join).
    pub fn new(cards: &[BoxCard]) -> Self {
        Self(Air::among(cards.iter().map(|card| card.index)))
    }

    /// The result is to be kept for as long as the card works.
    pub fn join(&self, card: &mut BoxCard) -> Presence {
        if let Ok(spec) = &mut card.spec {
            spec.air = Some(self.0.clone());
        }
        Presence { air: self.0.clone(), index: card.index }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.air.leave(self.index);
    }
}
