//! Where an access goes: its addresses are resolved, and then checked, recorded or counted.

use super::ledger::{Requests, Stream, Traffic};
use super::value::{Lanes, Trend, Unknown, Value, first_lane, lanes_of, mask_of};
use super::warp::Warp;
use super::{Guess, Machine, Mode, Stop};
use crate::Problem;
use crate::program::{Address, Op, Source, Space};
use crate::semantics::Type;
use smallvec::SmallVec;

/// An address further than this from a region is not taken for an overrun of it.
const FURTHEST_OVERRUN_BYTES: u64 = 1 << 36;

/// Generic addresses of `bytes` each, which lie in one space.
pub(super) struct Place {
    pub space: Space,
    pub addresses: Lanes,
    pub trend: Trend,
    pub lanes: u32,
    pub bytes: u64,
}

impl Place {
    /// The lanes of a place in local memory, by the offset that they share.
    pub fn by_offset(&self, skip: u64) -> impl Iterator<Item = (u64, u32)> {
        let mut rest = self.lanes;
        std::iter::from_fn(move || {
            let address = self.addresses[lanes_of(rest).next()?];
            let lanes = mask_of(rest, |lane| self.addresses[lane] == address);
            rest &= !lanes;
            Some((address.wrapping_sub(Space::Local.window()) % Space::WINDOW_BYTES + skip, lanes))
        })
    }
}

impl Machine<'_> {
    /// Resolves an address, checks it and counts what it costs. Generic addresses may lie in several spaces.
    pub(super) fn places(
        &mut self,
        warp: &Warp,
        op: &Op,
        address: Address,
        active: u32,
        bytes: u64,
        traffic: Traffic,
    ) -> Result<SmallVec<[Place; 1]>, Stop> {
        let bases = self.read(warp, address.base, active, op.site);
        self.places_from(warp, op, (address, bases), active, bytes, traffic)
    }

    /// As [`Self::places`], with a value in place of the address's own base.
    pub(super) fn places_from(
        &mut self,
        warp: &Warp,
        op: &Op,
        (address, Value { lanes, trend }): (Address, Value),
        active: u32,
        bytes: u64,
        traffic: Traffic,
    ) -> Result<SmallVec<[Place; 1]>, Stop> {
        let bits = match address.base {
            Source::Register(index) => warp.frame.bits_of(index).unwrap_or(64),
            _ => 64,
        };
        let kept = Type::unsigned(bits).mask();
        let window = address.space.window();
        let addresses = lanes.map(|lane| (lane.wrapping_add_signed(address.offset) & kept).wrapping_add(window));
        let mut places = SmallVec::new();
        let mut rest = active;
        while rest != 0 {
            let (space, lanes) = match address.space {
                Space::Generic if trend.unknown.is_none() => {
                    let space = Space::of_generic(addresses[first_lane(rest)]);
                    (space, mask_of(rest, |lane| Space::of_generic(addresses[lane]) == space))
                }
                Space::Generic => (Space::Global, rest),
                space => (space, rest),
            };
            let place = Place { space, addresses, trend: trend.clone(), lanes, bytes };
            if self.mode == Mode::Emulate {
                self.check(warp, op, &place, traffic != Traffic::GlobalLoad)?;
            } else if self.recorder.is_some() {
                self.record(&place, traffic);
            } else if space == Space::Shared {
                self.count(op, &place, Traffic::Shared)?;
            } else if space == Space::Global {
                self.count(op, &place, traffic)?;
            } else if let Some(Unknown::Data { site }) = trend.unknown {
                self.doubts.unplaced.insert(op.site, site);
            }
            places.push(place);
            rest &= !lanes;
        }
        Ok(places)
    }

    fn record(&mut self, place: &Place, traffic: Traffic) {
        let known = if place.trend.unknown.is_none() { Some(&place.addresses) } else { None };
        let area = self.area(place.space, known.map(|all| all[first_lane(place.lanes)]));
        if let Some(recorder) = &mut self.recorder {
            recorder.request(area, traffic, known, place.lanes, place.bytes);
        }
    }

    fn check(&self, warp: &Warp, op: &Op, place: &Place, writes: bool) -> Result<(), Stop> {
        let Place { space, bytes, .. } = *place;
        for lane in lanes_of(place.lanes) {
            let address = place.addresses[lane];
            let what = if !self.exists(warp, space, address, bytes) {
                self.describe_stray(space, address)
            } else if writes && matches!(space, Space::Const | Space::Param) {
                "memory that is read-only".into()
            } else if !address.is_multiple_of(bytes) {
                format!("an address that is no multiple of {bytes}")
            } else {
                continue;
            };
            let verb = if writes { "writes" } else { "reads" };
            let access = format!("{} {verb} {bytes} bytes at {what}", warp.describe(1 << lane));
            return Err(self.fail(op.site, Problem::BadAddress(access)));
        }
        Ok(())
    }

    /// Whether there is memory at all `bytes` from `address` on.
    fn exists(&self, warp: &Warp, space: Space, address: u64, bytes: u64) -> bool {
        if space == Space::Local {
            let end = space.window() + warp.frame.base + warp.frame.routine.frame_bytes;
            return (space.window()..=end.saturating_sub(bytes)).contains(&address);
        }
        self.memory.holding(space, address, bytes).is_some()
    }

    /// Says where an address lies that has no memory.
    fn describe_stray(&self, space: Space, address: u64) -> String {
        let Some(at) = self.region_near(space, address) else {
            let name = format!("{space:?}").to_lowercase();
            return format!("{:#x}, where there is no {name} memory", address.wrapping_sub(space.window()));
        };
        let region = &self.memory.0[at];
        let offset = i128::from(address) - i128::from(region.start);
        format!("byte {offset} of {}, which has {} bytes", region.name, region.bytes)
    }

    /// The region that `address` lies in, or that it seems to overrun.
    pub(super) fn region_near(&self, space: Space, address: u64) -> Option<usize> {
        let at = self.memory.nearest(space, address)?;
        let region = &self.memory.0[at];
        let is_near = address.abs_diff(region.start) < region.bytes.saturating_add(FURTHEST_OVERRUN_BYTES);
        if is_near { Some(at) } else { None }
    }

    /// The region of the first of `lanes`, and those of them that lie in no other.
    fn first_region(&self, place: &Place, lanes: u32) -> (Option<usize>, u32) {
        let first = place.addresses[first_lane(lanes)];
        let is_elsewhere = |address: u64| {
            place.space == Space::Global
                && address.abs_diff(first) > FURTHEST_OVERRUN_BYTES
                && self.memory.holding(place.space, address, place.bytes).is_some()
        };
        (self.region_near(place.space, first), mask_of(lanes, |lane| !is_elsewhere(place.addresses[lane])))
    }

    fn count(&mut self, op: &Op, place: &Place, traffic: Traffic) -> Result<(), Stop> {
        let mut stream = Stream { site: op.site, traffic, region: None, slopes: SmallVec::new() };
        let mut addresses = place.addresses;
        if let Some(why) = place.trend.unknown {
            self.assume(op.site, Guess::Address, why)?;
            let stride = if traffic == Traffic::Shared { place.bytes } else { 32 };
            addresses = std::array::from_fn(|lane| lane as u64 * stride);
        } else {
            self.rely_on(&place.trend, op.site, false, usize::MAX);
            let moving = place.trend.terms.iter().filter(|term| term.slope != 0);
            stream.slopes = moving.map(|term| (term.axis, term.slope)).collect();
            stream.slopes.sort_unstable();
        }
        self.steps += 2;
        let mut rest = place.lanes;
        while rest != 0 {
            let (region, lanes) =
                if place.trend.unknown.is_none() { self.first_region(place, rest) } else { (None, rest) };
            let stream = Stream { region, ..stream.clone() };
            let requests = Requests::one(&stream, &addresses, lanes, place.bytes);
            // Lanes that go to several buffers still make one request.
            self.ledger.page.request(stream, Requests { count: (rest == place.lanes).into(), ..requests });
            rest &= !lanes;
        }
        Ok(())
    }
}
