//! Loads, stores and atomics: what they read and write.

use super::ledger::Traffic;
use super::place::Place;
use super::value::{Lanes, Trend, Value, lanes_of};
use super::warp::Warp;
use super::{Machine, Mode, Stop};
use crate::program::{Address, Atomic, Kind, Op, Space};
use crate::semantics::Type;

fn updated(atomic: Atomic, ty: Type, old: u64, b: u64, c: u64) -> u64 {
    let b = b & ty.mask();
    match atomic {
        Atomic::Alu(alu) => alu.evaluate([old, b, 0, 0]).0,
        Atomic::Increment if old >= b => 0,
        Atomic::Increment => old + 1,
        Atomic::Decrement if old == 0 || old > b => b,
        Atomic::Decrement => old - 1,
        Atomic::Exchange => b,
        Atomic::CompareAndSwap => [old, c][usize::from(old == b)],
    }
}

impl Machine<'_> {
    /// Emulates an access at `offsets` from an address. Returns what was there, and leaves `stored` if it is given.
    pub(super) fn swap(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        (address, offsets): (Address, &Lanes),
        active: u32,
        bytes: u64,
        stored: Option<Lanes>,
    ) -> Result<Lanes, Stop> {
        let mut bases = self.read(warp, address.base, active, op.site);
        let mut found = [0; 32];
        for (base, offset) in bases.lanes.iter_mut().zip(offsets) {
            *base = base.wrapping_add(*offset);
        }
        let traffic = if stored.is_some() { Traffic::GlobalStore } else { Traffic::GlobalLoad };
        for place in self.places_from(warp, op, (address, bases), active, bytes, traffic)? {
            let old = self.load(warp, &place, 0, bytes, op.site);
            for lane in lanes_of(place.lanes) {
                found[lane] = old.lanes[lane];
            }
            if let Some(lanes) = stored {
                self.store(warp, &place, 0, bytes, &Value::plain(lanes), op.site)?;
            }
        }
        Ok(found)
    }

    /// `bytes` that lie `skip` bytes into each lane's place.
    pub(super) fn load(&mut self, warp: &Warp, place: &Place, skip: u64, bytes: u64, site: usize) -> Value {
        let mut value = Value { lanes: [0; 32], trend: Trend::opaque([&place.trend]) };
        if place.trend.unknown.is_some() {
            return value;
        }
        if place.space == Space::Local {
            let mut trend: Option<Trend> = None;
            for (offset, lanes) in place.by_offset(skip) {
                let part = warp.private.load(offset, bytes, lanes);
                for lane in lanes_of(lanes) {
                    value.lanes[lane] = part.lanes[lane];
                }
                trend.get_or_insert_with(|| part.trend.clone()).merge(&part.trend);
            }
            value.trend.add_scaled(&trend.unwrap_or_default(), 1);
            self.axes.prune(&mut value.trend);
            return value;
        }
        let mut is_uniform = true;
        for lane in lanes_of(place.lanes) {
            let address = place.addresses[lane].wrapping_add(skip);
            if let Some(at) = self.memory.holding(place.space, address, bytes)
                && let Some(loaded) = self.memory.0[at].load(address, bytes)
            {
                let region = &mut self.memory.0[at];
                value.lanes[lane] = loaded;
                region.was_read = true;
                is_uniform = is_uniform && region.is_uniform(bytes);
            } else {
                let invented = self.recorder.as_ref().and_then(|it| it.invent(site, place, skip));
                return invented.unwrap_or_else(|| Value::unknown(site));
            }
        }
        if is_uniform {
            value.trend = Trend::default();
            value.trend.add_scaled(&place.trend, 0);
        }
        value
    }

    /// Leaves the low `bytes` of `value` at `skip` bytes into each lane's place.
    pub(super) fn store(
        &mut self,
        warp: &mut Warp,
        place: &Place,
        skip: u64,
        bytes: u64,
        value: &Value,
        site: usize,
    ) -> Result<(), Stop> {
        match (place.space, place.trend.unknown) {
            (Space::Local, Some(why)) => warp.private.forget(place.lanes, &Trend::unknown(why)),
            (Space::Local, None) => {
                self.rely_on(&Trend::opaque([&place.trend]), site, false, usize::MAX);
                for (offset, lanes) in place.by_offset(skip) {
                    warp.private.store(offset, bytes, lanes, value.clone());
                }
            }
            (Space::Shared, Some(_)) => self.memory.forget_shared(),
            (_, Some(_)) => {}
            (_, None) => self.store_in_regions(place, skip, bytes, value)?,
        }
        Ok(())
    }

    fn store_in_regions(&mut self, place: &Place, skip: u64, bytes: u64, value: &Value) -> Result<(), Stop> {
        for lane in lanes_of(place.lanes) {
            let address = place.addresses[lane].wrapping_add(skip);
            let Some(at) = self.memory.holding(place.space, address, bytes) else { continue };
            let region = &mut self.memory.0[at];
            match self.mode {
                _ if region.is_unknown() => {}
                // Warps that are skipped write too, so nothing in the region can be trusted.
                Mode::Skip if region.was_read => return Err(Stop::Overwritten(at)),
                Mode::Skip => region.forget(),
                _ if self.recorder.is_some() && place.space == Space::Global => region.forget(),
                _ if value.trend.unknown.is_some() => region.store(address, bytes, None),
                _ => region.store(address, bytes, Some(value.lanes[lane])),
            }
        }
        Ok(())
    }

    pub(super) fn access(&mut self, warp: &mut Warp, op: &Op, active: u32) -> Result<(), Stop> {
        match op.kind {
            Kind::Load(address, ty) => {
                let bytes = u64::from(ty.bits / 8);
                let vector_bytes = bytes * op.destinations.len() as u64;
                for place in self.places(warp, op, address, active, vector_bytes, Traffic::GlobalLoad)? {
                    for (&register, at) in op.destinations.iter().zip(0..) {
                        let value = self.load(warp, &place, at * bytes, bytes, op.site);
                        self.write(warp, register, place.lanes, value, ty);
                    }
                }
            }
            Kind::Store(address, ty) => {
                let bytes = u64::from(ty.bits / 8);
                let vector_bytes = bytes * op.sources.len() as u64;
                for place in self.places(warp, op, address, active, vector_bytes, Traffic::GlobalStore)? {
                    for (&source, at) in op.sources.iter().zip(0..) {
                        let value = self.read(warp, source, place.lanes, op.site);
                        self.store(warp, &place, at * bytes, bytes, &value, op.site)?;
                    }
                }
            }
            Kind::Atomic(address, ty, atomic) => {
                let elements = if matches!(atomic, Atomic::CompareAndSwap) { 1 } else { op.sources.len() };
                let bytes = u64::from(ty.bits / 8) * elements as u64;
                for mut place in self.places(warp, op, address, active, bytes, Traffic::GlobalAtomic)? {
                    for element in 0..elements {
                        self.update(warp, op, &mut place, element, ty, atomic)?;
                    }
                }
            }
            Kind::Copy { to, from, bytes } => self.copy(warp, op, active, to, from, bytes)?,
            Kind::Matrix { address, is_load, is_transposed } => {
                self.move_matrices(warp, op, active, address, is_load, is_transposed)?
            }
            _ => {}
        }
        Ok(())
    }

    fn update(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        place: &mut Place,
        element: usize,
        ty: Type,
        atomic: Atomic,
    ) -> Result<(), Stop> {
        let lanes = place.lanes;
        let bytes = u64::from(ty.bits / 8);
        let [b, c] = [element, op.sources.len() - 1].map(|at| self.read(warp, op.sources[at], lanes, op.site));
        let skip = bytes * element as u64;
        // What it returns depends on the order of the warps, which only an emulation may choose.
        let mut olds = if self.mode == Mode::Emulate { Value::default() } else { Value::unknown(op.site) };
        if self.mode == Mode::Emulate {
            for lane in lanes_of(lanes) {
                place.lanes = 1 << lane;
                olds.lanes[lane] = self.load(warp, place, skip, bytes, op.site).lanes[lane];
                let new = Value::splat(updated(atomic, ty, olds.lanes[lane], b.lanes[lane], c.lanes[lane]));
                self.store(warp, place, skip, bytes, &new, op.site)?;
            }
            place.lanes = lanes;
        } else {
            self.store(warp, place, skip, bytes, &olds, op.site)?;
            if let Some(tickets) = self.recorder.as_ref().and_then(|it| it.invent_tickets(op.site, place, &b)) {
                olds = tickets;
            }
        }
        if let Some(&register) = op.destinations.get(element) {
            self.write(warp, register, lanes, olds, ty);
        }
        Ok(())
    }
}
