use crate::bench::{Bench, Slot::*, Type::*, dot, matrix};
use std::f64::consts::TAU;

checks!(
    jacobi_2d,
    heat_3d,
    convolve_5x5,
    spmv_ell,
    fft_stockham,
    nbody,
    block_scan,
    dot_product,
    lennard_jones,
    monte_carlo_pi,
);

fn is_inside(at: usize, size: usize) -> bool {
    (1..size - 1).contains(&at)
}

fn jacobi_2d(bench: &mut Bench) {
    let (width, height) = (21, 11);
    let input = bench.random(F32, width * height);
    let at = |y, x| input[y * width + x];
    let mean = |y, x| (at(y - 1, x) + at(y + 1, x) + at(y, x - 1) + at(y, x + 1)) / 4.0;
    let out = matrix(height, width, |y, x| if is_inside(x, width) && is_inside(y, height) { mean(y, x) } else { 0.0 });
    bench.check([2, 3], [16, 4], &[Out(F32, &out), In(F32, &input), Int(width), Int(height)]);
}

fn heat_3d(bench: &mut Bench) {
    let (width, height, depth, rate) = (19, 6, 9, 0.125);
    let input = bench.random(F64, width * height * depth);
    let out = matrix(depth * height, width, |row, x| {
        if !(is_inside(x, width) && is_inside(row % height, height) && is_inside(row / height, depth)) {
            return 0.0;
        }
        let at = row * width + x;
        let curvature = [1, width, width * height].map(|step| input[at - step] - 2.0 * input[at] + input[at + step]);
        input[at] + rate * curvature.iter().sum::<f64>()
    });
    let slots = [Out(F64, &out), In(F64, &input), Int(width), Int(height), Int(depth), Real(F64, rate)];
    bench.check([2, 2], [16, 4], &slots);
}

fn convolve_5x5(bench: &mut Bench) {
    let (width, height) = (64, 32);
    let (input, weights) = (bench.random(F32, (width + 4) * (height + 4)), bench.random(F32, 25));
    let window = |y, x| matrix(5, 5, |down, right| input[(y + down) * (width + 4) + x + right]);
    let out = matrix(height, width, |y, x| dot(&weights, &window(y, x)));
    for [x, y] in [[16, 16], [32, 4]] {
        bench.check([width / x, height / y], [x, y], &[Out(F32, &out), In(F32, &input), In(F32, &weights), Int(width)]);
    }
}

fn spmv_ell(bench: &mut Bench) {
    let (rows, per_row, mask) = (100, 7, 15);
    let (values, offsets) = (bench.random(F64, rows * per_row), bench.random(U32, rows * per_row));
    let (x, mut y) = (bench.random(F64, rows + mask), vec![0.0; rows]);
    for (at, (value, &offset)) in values.iter().zip(&offsets).enumerate() {
        y[at % rows] += value * x[at % rows + (offset as usize & mask)];
    }
    let slots = [Out(F64, &y), In(F64, &values), In(U32, &offsets), In(F64, &x), Int(rows), Int(per_row), Int(mask)];
    bench.check([2, 1], [64, 1], &slots);
}

fn fft_stockham(bench: &mut Bench) {
    for points in [128, 1024] {
        let input = bench.random(F32, 2 * 2 * points);
        let line = |signal: &[f64], frequency: usize| {
            signal.chunks(2).enumerate().fold([0.0; 2], |[real, imaginary], (time, x)| {
                let (sine, cosine) = (-TAU * (frequency * time) as f64 / points as f64).sin_cos();
                [real + x[0] * cosine - x[1] * sine, imaginary + x[0] * sine + x[1] * cosine]
            })
        };
        let spectra = input.chunks(2 * points).flat_map(|signal| (0..points).flat_map(move |at| line(signal, at)));
        bench.check([2, 1], [points / 2, 1], &[Out(F32, &spectra.collect::<Vec<_>>()), In(F32, &input)]);
    }
}

fn nbody(bench: &mut Bench) {
    let (count, softening) = (128, 0.0625);
    let bodies = bench.random(F32, 4 * count);
    let out = matrix(count, 4, |own, axis| {
        let pull = |other: &[f64]| {
            let apart = [0, 1, 2, 3].map(|i| if i < 3 { other[i] - bodies[4 * own + i] } else { 0.0 });
            other[3] * apart[axis] / (dot(&apart, &apart) + softening).powf(1.5)
        };
        bodies.chunks(4).map(pull).sum()
    });
    bench.check([2, 1], [64, 1], &[Out(F32, &out), In(F32, &bodies), Int(count), Real(F32, softening)]);
}

fn block_scan(bench: &mut Bench) {
    for block in [128, 1024] {
        let input = bench.random(U32, 2 * block);
        let out = matrix(2, block, |row, at| input[row * block..][..=at].iter().sum::<f64>() % 2_f64.powi(32));
        bench.check([2, 1], [block, 1], &[Out(U32, &out), In(U32, &input)]);
    }
}

fn dot_product(bench: &mut Bench) {
    let (count, mut sums) = (2000, [0.0; 3]);
    let (a, b) = (bench.random(F64, count), bench.random(F64, count));
    (0..count).for_each(|i| sums[i / 128 % 3] += a[i] * b[i]);
    bench.check([3, 1], [128, 1], &[Out(F64, &sums), In(F64, &a), In(F64, &b), Int(count)]);
}

fn lennard_jones(bench: &mut Bench) {
    let (count, neighbours) = (100, 5);
    let atoms: Vec<_> = bench.random(F64, 3 * (count + neighbours)).into_iter().map(f64::abs).collect();
    let pair = |i: usize, j: usize| {
        let mut apart = [0, 1, 2].map(|axis| atoms[3 * (i + j) + axis] - atoms[3 * i + axis]);
        apart[0] += (j + 1) as f64;
        let distance = dot(&apart, &apart).sqrt();
        4.0 * (distance.powi(-12) - distance.powi(-6))
    };
    let out: Vec<f64> = (0..count).map(|i| (1..=neighbours).map(|j| pair(i, j)).sum()).collect();
    bench.check([2, 1], [64, 1], &[Out(F64, &out), In(F64, &atoms), Int(count), Int(neighbours)]);
}

fn monte_carlo_pi(bench: &mut Bench) {
    let (seeds, samples) = (bench.random(U32, 128), 51);
    let hits_of = |&seed: &f64| {
        let mut state = seed as u32 | 1;
        let mut next = || {
            state ^= state << 13;
            state ^= state >> 17;
            state ^= state << 5;
            state >> 20
        };
        (0..samples).filter(|_| next().pow(2) + next().pow(2) < 1 << 24).count()
    };
    let hits = seeds.iter().map(hits_of).sum::<usize>() as f64;
    assert!((4.0 * hits / (128 * samples) as f64 - TAU / 2.0).abs() < 0.1);
    // The total's two words.
    bench.check([2, 1], [64, 1], &[Out(U32, &[hits, 0.0]), In(U32, &seeds), Int(samples)]);
}
