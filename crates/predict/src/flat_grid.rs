//! Finds the rows and planes that a kernel makes of a flat grid, as with `i % n` and `i / n`.

pub const MOST_FOLDS: usize = 3;
/// The blocks, spread over the grid, that must bear the result out.
const CHECKS: u64 = 7;
/// Threads that lie closer are not taken to read down a column.
const LEAST_PITCH_BYTES: i64 = 512;

/// One part of a block's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fold {
    /// Its steps, after which it starts again.
    pub length: u64,
    /// Bytes per step.
    pub slope: i64,
}

/// The parts before the last, and the last one's slope.
pub type Folds = ([Option<Fold>; MOST_FOLDS], i64);

/// An access's address in the block with an index, if that block makes it.
type Address<'a> = &'a dyn Fn(u64) -> Option<u64>;

/// The most steps, up to `most`, for which something still `holds`.
fn reach(most: u64, holds: impl Fn(u64) -> bool) -> u64 {
    let mut low = 0;
    let mut high = 1;
    while high <= most && holds(high) {
        (low, high) = (high, 2 * high);
    }
    high = high.min(most + 1);
    while high - low > 1 {
        let middle = low.midpoint(high);
        if holds(middle) { low = middle } else { high = middle }
    }
    low
}

/// The part that steps every `stride` blocks, in a grid of `width`. It is the longest line through the block `own`.
fn part(width: u64, own: u64, stride: u64, address: Address) -> Option<Fold> {
    let moved = |steps: i64| {
        let other = own.checked_add_signed(steps * stride as i64).filter(|other| *other < width)?;
        Some(address(other)?.wrapping_sub(address(own)?) as i64)
    };
    let line = |slope: i64| {
        let is_on_it = |steps: i64| moved(steps) == Some(slope.wrapping_mul(steps));
        let before = reach(own / stride, |steps| is_on_it(-(steps as i64)));
        let after = reach((width - 1 - own) / stride, |steps| is_on_it(steps as i64));
        Fold { length: before + 1 + after, slope }
    };
    let slopes = [moved(1), moved(-1).map(i64::wrapping_neg)];
    // Of two steps that go equally far, the shorter is within the row.
    slopes
        .into_iter()
        .flatten()
        .map(line)
        .max_by_key(|fold| (fold.length, std::cmp::Reverse(fold.slope.unsigned_abs())))
}

/// From the first block, by all the `parts` of the index.
fn offset(parts: &[Fold], mut index: u64) -> u64 {
    let mut offset: u64 = 0;
    for part in parts {
        offset = offset.wrapping_add_signed(part.slope.wrapping_mul((index % part.length) as i64));
        index /= part.length;
    }
    offset
}

/// `None` if the addresses follow no such parts.
pub fn find(width: u64, own: u64, address: Address) -> Option<Folds> {
    let mut parts = Vec::new();
    let mut stride = 1;
    while stride < width {
        let part = part(width, own, stride, address).filter(|_| parts.len() <= MOST_FOLDS)?;
        stride *= part.length;
        parts.push(part);
        if !width.is_multiple_of(stride) {
            return None;
        }
    }
    let first = address(own)?.wrapping_sub(offset(&parts, own));
    let mut checked = (0..CHECKS).map(|check| (check * (width / CHECKS) + check) % width);
    if !checked.all(|index| address(index) == Some(first.wrapping_add(offset(&parts, index)))) {
        return None;
    }
    let last = parts.pop()?;
    Some((std::array::from_fn(|at| parts.get(at).copied()), last.slope))
}

/// For rows that are no whole number of blocks, each of so many `threads`: a block that reads down a column, and the
/// step to the next column. The others share nothing from row to row.
pub fn find_uneven(width: u64, own: u64, threads: u64, address: Address) -> Option<Folds> {
    let row = part(width, own, 1, address)?;
    let pitch = row.slope / threads as i64;
    if row.length < 2 || row.slope % threads as i64 != 0 || pitch < LEAST_PITCH_BYTES {
        return None;
    }
    let step = |rows: u64| {
        let other = Some(own + rows * row.length).filter(|other| *other < width)?;
        let moved = address(other)?.wrapping_sub(address(own)?) as i64;
        // It must have started its row again, and not merely have left the line.
        if moved.unsigned_abs() > row.slope.unsigned_abs() * (row.length + 1) {
            return None;
        }
        Some(((moved + pitch / 2).rem_euclid(pitch) - pitch / 2) as f64 / rows as f64)
    };
    let [near, far] = [step(8)?, step(16)?];
    let is_borne_out = (near - far).abs() <= 0.25 * far.abs();
    is_borne_out.then(|| (std::array::from_fn(|at| (at == 0).then_some(row)), far.round() as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_and_planes_are_found_from_any_block() {
        let address = |block: u64| Some(4096 + block % 16 * 65_536 + block / 16 % 5 * 4 + block / 80 * 128);
        let folds = [Some(Fold { length: 16, slope: 65_536 }), Some(Fold { length: 5, slope: 4 }), None];
        for own in 0..960 {
            assert_eq!(find(960, own, &address), Some((folds, 128)), "{own}");
        }
    }

    #[test]
    fn a_curve_has_none() {
        assert_eq!(find(1024, 533, &|block| Some(block * block)), None);
    }
}
