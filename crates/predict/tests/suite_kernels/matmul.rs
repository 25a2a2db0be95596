use crate::bench::{Bench, Slot::*, Type, Type::*, dot, matrix};

checks!(
    sgemm_naive,
    sgemm_tiled,
    sgemm_blocked,
    dgemm_blocked,
    hgemm_paired,
    igemm_dp4a,
    hgemm_wmma,
    hgemm_mma,
    sgemv,
    batched_4x4,
);

/// With [`K`], this makes three different sizes, so that a kernel cannot mix them up unseen.
const GRID: [usize; 2] = [3, 2];
const K: usize = 80;

fn product(a: &[f64], b: &[f64], k: usize) -> Vec<f64> {
    let n = b.len() / k;
    matrix(a.len() / k, n, |row, column| (0..k).map(|i| a[row * k + i] * b[i * n + column]).sum())
}

/// `tile` is the width and height of what a block makes.
fn check_product(bench: &mut Bench, [operand, result]: [Type; 2], tile: [usize; 2], block: [usize; 2]) {
    let (n, m) = (GRID[0] * tile[0], GRID[1] * tile[1]);
    let (a, b) = (bench.random(operand, m * K), bench.random(operand, K * n));
    bench.check(GRID, block, &[Out(result, &product(&a, &b, K)), In(operand, &a), In(operand, &b), Int(n), Int(K)]);
}

fn sgemm_naive(bench: &mut Bench) {
    check_product(bench, [F32, F32], [8, 4], [8, 4]);
}

fn sgemm_tiled(bench: &mut Bench) {
    check_product(bench, [F32, F32], [16, 16], [16, 16]);
}

fn sgemm_blocked(bench: &mut Bench) {
    check_product(bench, [F32, F32], [128, 128], [16, 16]);
}

fn dgemm_blocked(bench: &mut Bench) {
    check_product(bench, [F64, F64], [64, 64], [16, 16]);
}

fn hgemm_paired(bench: &mut Bench) {
    let (m, n, k) = (128, 192, 32);
    let (a, b) = (bench.random(F16, 2 * m * k), bench.random(F16, 2 * k * n));
    let half = |pairs: &[f64], side: usize| pairs.chunks(2).map(|pair| pair[side]).collect::<Vec<_>>();
    let products = [0, 1].map(|side| product(&half(&a, side), &half(&b, side), k));
    let c = matrix(m * n, 2, |at, side| products[side][at]);
    bench.check(GRID, [16, 16], &[Out(F16, &c), In(F16, &a), In(F16, &b), Int(n), Int(k)]);
}

fn igemm_dp4a(bench: &mut Bench) {
    let (m, n, words) = (128, 192, 32);
    let (a, b) = (bench.random(I8, 4 * m * words), bench.random(I8, 4 * words * n));
    let unpacked = matrix(4 * words, n, |i, column| b[4 * (i / 4 * n + column) + i % 4]);
    let c = product(&a, &unpacked, 4 * words);
    bench.check(GRID, [16, 16], &[Out(I32, &c), In(I8, &a), In(I8, &b), Int(n), Int(words)]);
}

fn hgemm_wmma(bench: &mut Bench) {
    check_product(bench, [F16, F32], [64, 64], [64, 2]);
}

fn hgemm_mma(bench: &mut Bench) {
    let (m, n, k) = (128, 192, 96);
    let (a, b) = (bench.random(F16, m * k), bench.random(F16, n * k));
    let c = matrix(m, n, |row, column| dot(&a[row * k..][..k], &b[column * k..][..k]));
    bench.check(GRID, [128, 1], &[Out(F32, &c), In(F16, &a), In(F16, &b), Int(n), Int(k)]);
}

fn sgemv(bench: &mut Bench) {
    let (m, k) = (12, 200);
    let (a, x) = (bench.random(F32, m * k), bench.random(F32, k));
    bench.check([1, 3], [32, 4], &[Out(F32, &product(&a, &x, k)), In(F32, &a), In(F32, &x), Int(k)]);
}

fn batched_4x4(bench: &mut Bench) {
    let (a, b) = (bench.random(F32, 128), bench.random(F32, 128));
    let c: Vec<_> = a.chunks(16).zip(b.chunks(16)).flat_map(|(a, b)| product(a, b, 4)).collect();
    bench.check([2, 1], [64, 1], &[Out(F32, &c), In(F32, &a), In(F32, &b)]);
}
