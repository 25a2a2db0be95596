use crate::bench::{Bench, Slot::*, Type::*, dot, matrix};

checks!(
    copy_wide,
    triad,
    decimate,
    transpose_naive,
    transpose_tiled,
    gather,
    scatter_add,
    histogram,
    rgb_to_grey,
    random_walk,
);

/// Not a whole number of blocks, so that the last one is ragged.
const COUNT: usize = 150;
const GRID: [usize; 2] = [3, 1];
const BLOCK: [usize; 2] = [64, 1];
const MASK: usize = 63;

fn copy_wide(bench: &mut Bench) {
    let input = bench.random(F32, 4 * COUNT);
    bench.check(GRID, BLOCK, &[Out(F32, &input), In(F32, &input), Int(COUNT)]);
}

fn triad(bench: &mut Bench) {
    let count = 1000;
    let (a, b) = (bench.random(F64, count), bench.random(F64, count));
    let out: Vec<_> = a.iter().zip(&b).map(|(a, b)| a + 3.0 * b).collect();
    bench.check(GRID, BLOCK, &[Out(F64, &out), In(F64, &a), In(F64, &b), Real(F64, 3.0), Int(count)]);
}

fn decimate(bench: &mut Bench) {
    let input = bench.random(F32, 5 * COUNT);
    let out: Vec<_> = input.iter().copied().step_by(5).collect();
    bench.check(GRID, BLOCK, &[Out(F32, &out), In(F32, &input), Int(5), Int(COUNT)]);
}

fn transpose_naive(bench: &mut Bench) {
    let (width, height) = (21, 11);
    let input = bench.random(F32, width * height);
    let out = matrix(width, height, |x, y| input[y * width + x]);
    bench.check([2, 3], [16, 4], &[Out(F32, &out), In(F32, &input), Int(width), Int(height)]);
}

fn transpose_tiled(bench: &mut Bench) {
    let (width, height) = (96, 64);
    let input = bench.random(F32, width * height);
    let out = matrix(width, height, |x, y| input[y * width + x]);
    for (pitch, rows) in [(32, 16), (33, 4)] {
        bench.check([3, 2], [32, rows], &[Out(F32, &out), In(F32, &input), Int(width), Int(height), Int(pitch)]);
    }
}

fn gather(bench: &mut Bench) {
    let (table, indices) = (bench.random(F32, MASK + 1), bench.random(U32, COUNT));
    let out: Vec<_> = indices.iter().map(|&index| table[index as usize & MASK]).collect();
    bench.check(GRID, BLOCK, &[Out(F32, &out), In(F32, &table), In(U32, &indices), Int(MASK), Int(COUNT)]);
}

fn scatter_add(bench: &mut Bench) {
    let (values, indices, mut sums) = (bench.random(F32, COUNT), bench.random(U32, COUNT), [0.0; MASK + 1]);
    indices.iter().zip(&values).for_each(|(&index, value)| sums[index as usize & MASK] += value);
    bench.check(GRID, BLOCK, &[Out(F32, &sums), In(F32, &values), In(U32, &indices), Int(MASK), Int(COUNT)]);
}

fn histogram(bench: &mut Bench) {
    let (bytes, mut bins) = (bench.random(U8, 4000), [0.0; 256]);
    bytes.iter().for_each(|&byte| bins[byte as usize] += 1.0);
    bench.check(GRID, BLOCK, &[Out(U32, &bins), In(U8, &bytes), Int(bytes.len() / 4)]);
}

fn rgb_to_grey(bench: &mut Bench) {
    let rgb = bench.random(U8, 3 * COUNT);
    let grey: Vec<_> = rgb.chunks(3).map(|pixel| (dot(pixel, &[77.0, 150.0, 29.0]) / 256.0).floor()).collect();
    bench.check(GRID, BLOCK, &[Out(U8, &grey), In(U8, &rgb), Int(COUNT)]);
}

fn random_walk(bench: &mut Bench) {
    let (links, hops) = (bench.random(U32, MASK + 1), 11);
    let end = |walker| (0..hops).fold(0.0, |at, _| links[(at as usize + walker) & MASK]);
    let ends: Vec<_> = (0..GRID[0] * BLOCK[0]).map(end).collect();
    bench.check(GRID, BLOCK, &[Out(U32, &ends), In(U32, &links), Int(MASK), Int(hops)]);
}
