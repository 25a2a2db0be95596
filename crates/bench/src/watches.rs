//! Watches one card or several over the same stretch of time, and adds them up.

use crate::host::start_worker;
use crate::sharing::{is_ours, may_be_ours};
use crate::watch::add;
use crate::{BenchError, BenchWarning, BoxRig, Host, RigSpec, SensorError, Watch, best_source};
use picojoule_gpu::NvmlTelemetry;
use picojoule_types::{Origin, SourceTotal, SystemClock, Warnings};

/// The source that adds up each card's best.
pub(crate) const ALL_CARDS: &str = "all cards";

/// A watch, and what it is of.
pub struct CardWatch {
    /// The card's, in a box. `None` for a lone rig, and for a box's wall meters.
    pub index: Option<u32>,
    /// Its sources.
    pub watch: Watch,
}

/// One rig, or the cards of a box and then its wall meters. Times count from the start of the tally.
pub struct Watches {
    /// There is at least one.
    pub parts: Vec<CardWatch>,
    unwatched: Vec<Unwatched>,
}

/// A card of the machine that is not read.
struct Unwatched {
    index: u32,
    nvml: NvmlTelemetry,
    earlier_pids: Vec<u32>,
    was_used: bool,
}

/// What each source measured.
#[derive(Clone, Debug)]
pub struct Totals {
    /// In the order of [`Watches::parts`].
    pub parts: Vec<Vec<SourceTotal>>,
}

fn sum(name: &str, parts: impl Iterator<Item = Option<SourceTotal>>) -> Option<SourceTotal> {
    let parts: Vec<SourceTotal> = parts.collect::<Option<_>>()?;
    let total = parts.into_iter().reduce(|a, b| add(name, a, b))?;
    Some(SourceTotal { name: name.into(), rails: Vec::new(), ..total })
}

/// The one to go by, or else one that says why it has no figure.
fn best_of(totals: &[SourceTotal]) -> Option<SourceTotal> {
    let best = best_source(totals);
    totals.iter().find(|total| Some(&total.name) == best.as_ref()).or(totals.first()).cloned()
}

impl Watches {
    /// As [`Watch::open`].
    pub fn of_rig(spec: &RigSpec, with_gpu: bool, host: &mut dyn Host) -> Result<Self, BenchError> {
        let watch = Watch::open(spec, with_gpu, host)?;
        Ok(Self { parts: vec![CardWatch { index: None, watch }], unwatched: Vec::new() })
    }

    /// Fails unless every card opens, as a sum without one of them would be too low.
    pub fn of_box(rig: BoxRig, host: &mut dyn Host) -> Result<Self, BenchError> {
        let clock = SystemClock::start();
        let mut parts = Vec::new();
        for card in rig.cards {
            parts.push(CardWatch { index: Some(card.index), watch: Watch::open_on(clock, &card.spec?, true, host)? });
        }
        if !rig.wall_meters.is_empty() {
            let spec = RigSpec::load(None, None)?.with_meters(&rig.wall_meters)?;
            parts.push(CardWatch { index: None, watch: Watch::open_on(clock, &spec, false, host)? });
        }
        Ok(Self { parts, unwatched: Vec::new() })
    }

    /// From now on, [`Self::look_for_strangers`] also notices our programs on the machine's other cards.
    pub fn mind_other_cards(&mut self, host: &dyn Host) -> Result<(), BenchError> {
        if self.first().driver().is_none() {
            return Ok(());
        }
        for (index, device) in (0..).zip(start_worker(host)?.list()?) {
            let is_watched = self.watches().flat_map(|watch| &watch.gpu).any(|gpu| gpu.uuid == device.uuid);
            // A card that is not ours to read may be broken, which need not stop this measurement.
            if !is_watched && let Ok(nvml) = NvmlTelemetry::open(&device.uuid) {
                let mut earlier_pids = nvml.processes().unwrap_or_default();
                earlier_pids.retain(|&pid| !is_ours(pid));
                self.unwatched.push(Unwatched { index, nvml, earlier_pids, was_used: false });
            }
        }
        Ok(())
    }

    fn watches(&self) -> impl Iterator<Item = &Watch> {
        self.parts.iter().map(|part| &part.watch)
    }

    fn watches_mut(&mut self) -> Vec<&mut Watch> {
        self.parts.iter_mut().map(|part| &mut part.watch).collect()
    }

    /// The lone rig's, or the first card's.
    pub fn first(&self) -> &Watch {
        &self.parts[0].watch
    }

    /// Whether it was opened on a list of cards.
    pub fn is_box(&self) -> bool {
        self.parts[0].index.is_some()
    }

    /// Whether the figures are measured or simulated.
    pub fn origin(&self) -> Origin {
        let is_simulated = self.watches().any(|watch| watch.origin() == Origin::Simulated);
        if is_simulated { Origin::Simulated } else { Origin::Hardware }
    }

    /// See [`Watch::begin`].
    pub fn begin(&mut self, host: &mut dyn Host) {
        Watch::begin_all(&mut self.watches_mut(), host);
    }

    /// Since the tally began.
    pub fn elapsed_s(&self) -> f64 {
        self.first().clock.now_s() - self.first().start_s()
    }

    /// Waits.
    pub fn sleep_s(&self, seconds: f64) {
        self.first().clock.sleep_s(seconds);
    }

    /// Takes in what has arrived. Nothing after `duration_s` counts.
    pub fn collect(&mut self, duration_s: f64, host: &mut dyn Host) {
        for watch in self.watches_mut() {
            watch.collect(watch.start_s() + duration_s, host);
        }
    }

    /// See [`Watch::look_for_strangers`].
    pub fn look_for_strangers(&mut self) {
        for watch in self.watches_mut() {
            watch.look_for_strangers();
        }
        for card in &mut self.unwatched {
            let pids = card.nvml.processes().unwrap_or_default();
            card.was_used |= pids.into_iter().any(|pid| !card.earlier_pids.contains(&pid) && may_be_ours(pid));
        }
    }

    /// Ends the tally after so many seconds, once every source has reported that moment.
    pub fn finish(&mut self, duration_s: f64, host: &mut dyn Host) -> Totals {
        Watch::finish_all(&mut self.watches_mut(), duration_s, host);
        self.totals()
    }

    /// So far.
    pub fn totals(&self) -> Totals {
        Totals { parts: self.watches().map(Watch::totals).collect() }
    }

    /// A lone rig's own sources. For a box: the sum of each card's best source, that of each reading which all cards
    /// have, and the wall meters.
    pub fn whole(&self, totals: &Totals) -> Vec<SourceTotal> {
        let parts = self.parts.iter().zip(&totals.parts);
        let cards = parts.clone().filter(|(part, _)| part.index.is_some()).map(|(_, own)| own);
        let mut whole = Vec::from_iter(sum(ALL_CARDS, cards.clone().map(|own| best_of(own))));
        for SourceTotal { name, .. } in cards.clone().take(1).flatten() {
            whole.extend(sum(name, cards.clone().map(|own| own.iter().find(|total| total.name == *name).cloned())));
        }
        whole.extend(parts.filter(|(part, _)| part.index.is_none()).flat_map(|(_, own)| own.clone()));
        whole
    }

    /// The name of the source to go by, among those of [`Self::whole`].
    pub fn best(&self, whole: &[SourceTotal]) -> Option<String> {
        match whole.iter().find(|total| total.name == ALL_CARDS && total.mean_w.is_some()) {
            Some(total) => Some(total.name.clone()),
            None => best_source(whole),
        }
    }

    /// Each card's best source under the card's name, for a live display.
    pub fn card_lines(&self, totals: &Totals) -> Vec<SourceTotal> {
        let line = |(part, own): (&CardWatch, &Vec<SourceTotal>)| {
            let best = best_of(own)?;
            Some(SourceTotal { name: format!("  gpu{}: {}", part.index?, best.name), rails: Vec::new(), ..best })
        };
        self.parts.iter().zip(&totals.parts).filter_map(line).collect()
    }

    /// Each part's own, said of its card.
    pub fn gather(&self, own: impl IntoIterator<Item = Warnings>) -> Warnings {
        let mut all = Warnings::default();
        let used: Vec<u32> = self.unwatched.iter().filter(|card| card.was_used).map(|card| card.index).collect();
        if !used.is_empty() {
            all.add(BenchWarning::OtherGpusUsed(used));
        }
        let own: Vec<Warnings> = own.into_iter().collect();
        let cards = || self.parts.iter().zip(&own).filter(|(part, _)| part.index.is_some());
        for (part, warnings) in self.parts.iter().zip(&own) {
            for warning in warnings.iter() {
                let is_of_all = cards().all(|(_, others)| others.contains(warning));
                match part.index.filter(|_| !is_of_all) {
                    Some(index) => all.add(warning.about(format!("gpu{index}"))),
                    None => all.add(warning.clone()),
                }
            }
        }
        all
    }

    /// Whether any source is still delivering.
    pub fn is_alive(&self) -> bool {
        self.watches().any(|watch| watch.live_sources > 0)
    }

    /// Whether any has died.
    pub fn has_fault(&self) -> bool {
        self.watches().any(|watch| !watch.faults.is_empty())
    }

    /// Why one of those did.
    pub fn take_fault(&mut self) -> Option<SensorError> {
        self.parts.iter_mut().find_map(|part| part.watch.faults.pop())
    }
}
