//! `cp.async`, `ldmatrix` and `stmatrix`, which move data in other shapes than a lane's own.

use super::ledger::Traffic;
use super::place::Place;
use super::value::{Lanes, Trend, Unknown, Value, lanes_of, mask_of};
use super::warp::Warp;
use super::{Guess, Machine, Mode, Stop};
use crate::program::{Address, Op, Source};

/// How many of a copy's `bytes` each lane reads. The rest are zeros.
/// `cut` is the copy's source: that number, or a predicate that says to read none.
fn bytes_to_read(warp: &Warp, op: &Op, cut: &Value, bytes: u64) -> Lanes {
    match op.sources.first() {
        Some(Source::Register(index) | Source::Not(index)) if warp.frame.bits_of(*index) == Some(1) => {
            cut.lanes.map(|reads_none| bytes * (reads_none ^ 1))
        }
        Some(_) if cut.trend.unknown.is_none() => cut.lanes.map(|size| size.min(bytes)),
        _ => [bytes; 32],
    }
}

/// The address of each lane's first or second element, in the 8 by 8 matrix whose rows start at `rows`.
fn element_addresses(rows: &[u64], half: usize, is_transposed: bool) -> Lanes {
    let mut addresses = [0; 32];
    for (lane, address) in addresses.iter_mut().enumerate() {
        let group = lane / 4;
        let member = lane % 4 * 2 + half;
        let (row, column) = if is_transposed { (member, group) } else { (group, member) };
        *address = rows[row].wrapping_add(2 * column as u64);
    }
    addresses
}

impl Machine<'_> {
    pub(super) fn copy(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        active: u32,
        to: Address,
        from: Address,
        bytes: u64,
    ) -> Result<(), Stop> {
        let [cut] = self.sources(warp, op, active);
        let wanted = bytes_to_read(warp, op, &cut, bytes);
        if let Some(why) = cut.trend.unknown {
            self.assume(op.site, Guess::Address, why)?;
        }
        self.rely_on(&Trend::opaque([&cut.trend]), op.site, false, usize::MAX);
        let readers = mask_of(active, |lane| wanted[lane] > 0);
        let checked_bytes = if lanes_of(readers).all(|lane| wanted[lane] == bytes) { bytes } else { 1 };
        let mut source = self.places(warp, op, from, readers, checked_bytes, Traffic::GlobalLoad)?.pop();
        let targets = self.places(warp, op, to, active, bytes, Traffic::GlobalStore)?;
        if self.mode == Mode::Skip {
            return Ok(());
        }
        for mut target in targets {
            target.lanes = active;
            for at in 0..bytes {
                let mut value = Value::default();
                if let Some(source) = &mut source {
                    source.lanes = mask_of(readers, |lane| at < wanted[lane]);
                    value = self.load(warp, source, at, 1, op.site);
                }
                value.trend.unknown = value.trend.unknown.or(cut.trend.unknown);
                self.store(warp, &target, at, 1, &value, op.site)?;
            }
        }
        Ok(())
    }

    /// Eight lanes give the rows of each 8 by 8 matrix, and each lane holds two of its elements.
    pub(super) fn move_matrices(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        active: u32,
        address: Address,
        is_load: bool,
        is_transposed: bool,
    ) -> Result<(), Stop> {
        let count = op.destinations.len().max(op.sources.len());
        let traffic = if is_load { Traffic::GlobalLoad } else { Traffic::GlobalStore };
        let row_lanes = active & u32::MAX >> (32 - 8 * count);
        let Some(rows) = self.places(warp, op, address, row_lanes, 16, traffic)?.pop() else { return Ok(()) };
        for matrix in 0..count {
            let halves = [0, 1].map(|half| element_addresses(&rows.addresses[8 * matrix..], half, is_transposed));
            let [low, high] =
                halves.map(|addresses| Place { addresses, trend: rows.trend.clone(), lanes: active, ..rows });
            if is_load {
                let low = self.load(warp, &low, 0, 2, op.site);
                let high = self.load(warp, &high, 0, 2, op.site);
                let mut value = Value::plain(std::array::from_fn(|lane| low.lanes[lane] | high.lanes[lane] << 16));
                if low.trend.unknown.is_some() || high.trend.unknown.is_some() {
                    value.trend = Trend::unknown(Unknown::Data { site: op.site });
                }
                warp.frame.write(op.destinations[matrix], active, value);
            } else {
                let mut value = self.read(warp, op.sources[matrix], active, op.site);
                self.store(warp, &low, 0, 2, &value, op.site)?;
                value.lanes = value.lanes.map(|lane| lane >> 16);
                self.store(warp, &high, 0, 2, &value, op.site)?;
            }
        }
        Ok(())
    }
}
