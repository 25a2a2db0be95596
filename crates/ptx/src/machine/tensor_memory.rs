//! Emulates a block's tensor memory, and the `tcgen05` instructions that move data. Each is done at once.

use super::value::{Lanes, Value, WHOLE_WARP, first_lane, lanes_of};
use super::warp::Warp;
use super::{Machine, Stop};
use crate::Problem;
use crate::program::{Address, Op, TensorAction};

pub const LANES: usize = 128;

/// The one allocation that a block may hold here. It starts at address 0.
#[derive(Default)]
pub struct TensorMemory {
    columns: Vec<[u32; LANES]>,
    /// Of the instruction that allocated it.
    site: usize,
}

/// The first 32 of a column's lanes, or the first words of 32 rows.
pub fn first_lanes(word: impl Fn(usize) -> u32) -> Lanes {
    std::array::from_fn(|lane| word(lane).into())
}

impl Machine<'_> {
    pub(super) fn use_tensor_memory(
        &mut self,
        warp: &mut Warp,
        op: &Op,
        active: u32,
        action: TensorAction,
    ) -> Result<(), Stop> {
        match action {
            TensorAction::Copy { place, rows, row_bytes } => {
                lanes_of(active).try_for_each(|lane| self.copy_rows(warp, op, lane, place, [rows, row_bytes]))
            }
            TensorAction::Product { sums, kind, factors } => {
                lanes_of(active).try_for_each(|lane| self.tensor_product(warp, op, lane, sums, kind, factors))
            }
            _ if active != WHOLE_WARP => {
                let what = format!("{} uses tensor memory without the rest of its warp", warp.describe(active));
                Err(self.fail(op.site, Problem::Invalid(what)))
            }
            TensorAction::Allocate(place) => self.allocate_columns(warp, op, place),
            TensorAction::Release => self.release_columns(warp, op),
            TensorAction::Move { place, split } => self.move_columns(warp, op, place, split),
        }
    }

    /// On a GPU, columns that are left allocated fault the launch.
    pub(super) fn require_tensor_memory_released(&self) -> Result<(), Stop> {
        if self.tensor_memory.columns.is_empty() {
            return Ok(());
        }
        Err(self.fail(self.tensor_memory.site, Problem::Invalid("its block ends without releasing this".into())))
    }

    fn allocate_columns(&mut self, warp: &mut Warp, op: &Op, place: Address) -> Result<(), Stop> {
        let [count] = self.sources(warp, op, WHOLE_WARP);
        let count = count.lanes[0] as u32;
        if !count.is_power_of_two() || !(32..=512).contains(&count) {
            let what = format!("{count} columns of tensor memory are no power of two from 32 to 512");
            return Err(self.fail(op.site, Problem::Invalid(what)));
        }
        if !self.tensor_memory.columns.is_empty() {
            return Err(self.fail(op.site, Problem::NotEmulated("a second allocation of tensor memory".into())));
        }
        self.tensor_memory = TensorMemory { columns: vec![[0; LANES]; count as usize], site: op.site };
        self.swap(warp, op, (place, &[0; 32]), 1, 4, Some([0; 32])).map(drop)
    }

    fn release_columns(&mut self, warp: &Warp, op: &Op) -> Result<(), Stop> {
        let [address, count] = self.sources(warp, op, WHOLE_WARP).map(|value| value.lanes[0] as u32);
        if address != 0 || count == 0 || count as usize != self.tensor_memory.columns.len() {
            let what = format!("{} releases other columns than were allocated", warp.describe(WHOLE_WARP));
            return Err(self.fail(op.site, Problem::BadAddress(what)));
        }
        self.tensor_memory.columns.clear();
        Ok(())
    }

    /// The lane and the column that a thread names.
    fn lane_and_column(&self, warp: &Warp, op: &Op, lanes: u32, place: Address) -> [usize; 2] {
        let base = self.read(warp, place.base, lanes, op.site).lanes[first_lane(lanes)];
        let address = base.wrapping_add_signed(place.offset) as u32;
        [address >> 16, address & 0xFFFF].map(|part| part as usize)
    }

    fn columns(&mut self, op: &Op, first: usize, count: usize) -> Result<&mut [[u32; LANES]], Stop> {
        let allocated = self.tensor_memory.columns.len();
        if first + count > allocated {
            let what = format!("this needs {} columns of tensor memory, which has {allocated}", first + count);
            return Err(self.fail(op.site, Problem::BadAddress(what)));
        }
        Ok(&mut self.tensor_memory.columns[first..first + count])
    }

    /// So many columns from the one that a thread names, for an instruction that takes all their lanes.
    pub(super) fn whole_columns(
        &mut self,
        warp: &Warp,
        op: &Op,
        lane: usize,
        place: Address,
        count: usize,
    ) -> Result<&mut [[u32; LANES]], Stop> {
        let [0, first] = self.lane_and_column(warp, op, 1 << lane, place) else {
            return Err(self.fail(op.site, Problem::BadAddress("this must start at tensor memory's first lane".into())));
        };
        self.columns(op, first, count)
    }

    fn move_columns(&mut self, warp: &mut Warp, op: &Op, place: Address, split: Option<u64>) -> Result<(), Stop> {
        let [start, column] = self.lane_and_column(warp, op, WHOLE_WARP, place);
        let width = if split.is_some() { 16 } else { 32 };
        if start / 32 != warp.number as usize % 4 || !start.is_multiple_of(width) {
            let what = format!("{} names lane {start} of tensor memory, which its warp may not", warp.describe(1));
            return Err(self.fail(op.site, Problem::BadAddress(what)));
        }
        let stored: Vec<Lanes> = op.sources.iter().map(|&it| self.read(warp, it, WHOLE_WARP, op.site).lanes).collect();
        let split = split.unwrap_or(0) as usize;
        let columns = self.columns(op, column, split + stored.len() + op.destinations.len())?;
        for (at, words) in stored.iter().enumerate() {
            for (thread, &word) in words.iter().enumerate() {
                columns[at + thread / width * split][start + thread % width] = word as u32;
            }
        }
        for (at, &register) in op.destinations.iter().enumerate() {
            let words = first_lanes(|thread| columns[at + thread / width * split][start + thread % width]);
            warp.frame.write(register, WHOLE_WARP, Value::plain(words));
        }
        if !stored.is_empty() {
            self.watch_columns(warp, op, &stored, None);
        }
        Ok(())
    }

    fn copy_rows(&mut self, warp: &Warp, op: &Op, lane: usize, place: Address, size: [u64; 2]) -> Result<(), Stop> {
        let [rows, row_bytes] = size;
        let [descriptor] = self.sources(warp, op, 1 << lane);
        let pieces = self.tensor_rows(op, descriptor.lanes[lane], rows, row_bytes)?;
        let per_row = row_bytes as usize / 16;
        let word = |row: usize, at: usize| (pieces[row % rows as usize * per_row + at / 4] >> (at % 4 * 32)) as u32;
        for (at, column) in self.whole_columns(warp, op, lane, place, 4 * per_row)?.iter_mut().enumerate() {
            *column = std::array::from_fn(|row| word(row, at));
        }
        self.steps += rows;
        self.watch_columns(warp, op, &[first_lanes(|row| word(row, 0))], None);
        Ok(())
    }

    /// The rows that a descriptor of `tcgen05` names. It is that of `wgmma`, with a version in it.
    pub(super) fn tensor_rows(&self, op: &Op, descriptor: u64, rows: u64, row_bytes: u64) -> Result<Vec<u128>, Stop> {
        if descriptor >> 46 & 7 != 1 {
            return Err(self.fail(op.site, Problem::Invalid("a descriptor must have 1 in its bits 46 to 48".into())));
        }
        self.described_rows(op, descriptor, 0..rows, row_bytes)
    }
}
