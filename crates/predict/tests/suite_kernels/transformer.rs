use crate::bench::{Bench, Slot::*, Type::*, dot, largest, matrix};
use std::f64::consts::PI;

checks!(
    attention,
    attention_decode,
    softmax,
    layer_norm,
    rms_norm,
    bias_gelu,
    swiglu,
    rotary,
    embedding,
    quantize_rows,
);

const ROWS: usize = 4;
/// Several trips for a block, the last of them ragged.
const WIDTH: usize = 360;
const BLOCK: [usize; 2] = [64, 1];
const EPSILON: f64 = 1e-5;

fn softened(scores: &[f64]) -> Vec<f64> {
    let total: f64 = scores.iter().map(|score| score.exp()).sum();
    scores.iter().map(|score| score.exp() / total).collect()
}

/// Each of the three holds `heads` heads, one after another.
fn attended([queries, keys, values]: [&[f64]; 3], heads: usize, channels: usize, scale: f64) -> Vec<f64> {
    let (queries_a_head, head_size) = (queries.len() / channels / heads, keys.len() / heads);
    let answer = |(at, query): (usize, &[f64])| {
        let [keys, values] =
            [keys, values].map(|all| all[at / queries_a_head * head_size..][..head_size].chunks(channels));
        let weights = softened(&keys.map(|key| scale * dot(query, key)).collect::<Vec<_>>());
        matrix(1, channels, |_, channel| {
            values.clone().zip(&weights).map(|(value, weight)| weight * value[channel]).sum()
        })
    };
    queries.chunks(channels).enumerate().flat_map(answer).collect()
}

fn attention(bench: &mut Bench) {
    let (heads, length, scale) = (2, 128, 0.5);
    let [queries, keys, values] = [(); 3].map(|()| bench.random(F32, heads * length * 32));
    let out = attended([&queries, &keys, &values], heads, 32, scale);
    let slots = [Out(F32, &out), In(F32, &queries), In(F32, &keys), In(F32, &values), Int(length), Real(F32, scale)];
    bench.check([2, heads], BLOCK, &slots);
}

fn attention_decode(bench: &mut Bench) {
    let (heads, length, scale) = (4, 21, 0.5);
    let [queries, keys, values] = [1, length, length].map(|tokens| bench.random(F16, heads * tokens * 64));
    let out = attended([&queries, &keys, &values], heads, 64, scale);
    let slots = [Out(F16, &out), In(F16, &queries), In(F16, &keys), In(F16, &values), Int(length), Real(F32, scale)];
    bench.check([1, 2], [32, 2], &slots);
}

fn softmax(bench: &mut Bench) {
    // Large enough to overflow single precision, unless the kernel subtracts the peak.
    let input: Vec<f64> = bench.random(F32, ROWS * WIDTH).iter().map(|&x| (x as f32 + 100.0).into()).collect();
    let out: Vec<_> = input.chunks(WIDTH).flat_map(softened).collect();
    bench.check([ROWS, 1], BLOCK, &[Out(F32, &out), In(F32, &input), Int(WIDTH)]);
}

fn normalized(row: &[f64]) -> Vec<f64> {
    let size = (dot(row, row) / row.len() as f64 + EPSILON).sqrt();
    row.iter().map(|x| x / size).collect()
}

fn layer_norm(bench: &mut Bench) {
    let [input, gain, bias] = [ROWS, 1, 1].map(|rows| bench.random(F32, rows * WIDTH));
    let means: Vec<_> = input.chunks(WIDTH).map(|row| row.iter().sum::<f64>() / WIDTH as f64).collect();
    let centred = matrix(ROWS, WIDTH, |row, i| input[row * WIDTH + i] - means[row]);
    let rows: Vec<_> = centred.chunks(WIDTH).map(normalized).collect();
    let out = matrix(ROWS, WIDTH, |row, i| rows[row][i] * gain[i] + bias[i]);
    bench.check([ROWS, 1], BLOCK, &[Out(F32, &out), In(F32, &input), In(F32, &gain), In(F32, &bias), Int(WIDTH)]);
}

fn rms_norm(bench: &mut Bench) {
    let [input, gain] = [ROWS, 1].map(|rows| bench.random(F16, rows * WIDTH));
    let rows: Vec<_> = input.chunks(WIDTH).map(normalized).collect();
    let out = matrix(ROWS, WIDTH, |row, i| rows[row][i] * gain[i]);
    bench.check([1, ROWS / 2], [32, 2], &[Out(F16, &out), In(F16, &input), In(F16, &gain), Int(WIDTH / 2)]);
}

fn bias_gelu(bench: &mut Bench) {
    let [input, bias] = [ROWS, 1].map(|rows| bench.random(F32, rows * WIDTH));
    let gelu = |x: f64| x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh());
    let out = matrix(ROWS, WIDTH, |row, i| gelu(input[row * WIDTH + i] + bias[i]));
    bench.check([6, ROWS], BLOCK, &[Out(F32, &out), In(F32, &input), In(F32, &bias), Int(WIDTH)]);
}

fn swiglu(bench: &mut Bench) {
    let (gates, ups) = (bench.random(F16, WIDTH), bench.random(F16, WIDTH));
    let out: Vec<_> = gates.iter().zip(&ups).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
    bench.check([3, 1], BLOCK, &[Out(F16, &out), In(F16, &gates), In(F16, &ups), Int(WIDTH / 2)]);
}

fn rotary(bench: &mut Bench) {
    let (tokens, heads, pairs, base) = (9, 4, 48, 1024_f64);
    let input = bench.random(F32, 2 * tokens * heads * pairs);
    let turn = |(at, x): (usize, &[f64])| {
        let frequency = base.powf(-((at % pairs) as f64) / pairs as f64);
        let (sine, cosine) = ((at / pairs / heads) as f64 * frequency).sin_cos();
        [x[0] * cosine - x[1] * sine, x[0] * sine + x[1] * cosine]
    };
    let out: Vec<_> = input.chunks(2).enumerate().flat_map(turn).collect();
    bench.check([tokens, 2], [pairs, heads / 2], &[Out(F32, &out), In(F32, &input), Real(F32, base.log2())]);
}

fn embedding(bench: &mut Bench) {
    let (count, vocabulary, context) = (10, 16, 4);
    let tokens = bench.random(U32, count);
    let [table, positions] = [vocabulary, context].map(|rows| bench.random(F32, rows * WIDTH));
    let out = matrix(count, WIDTH, |at, i| {
        table[tokens[at] as usize % vocabulary * WIDTH + i] + positions[at % context * WIDTH + i]
    });
    let (token_mask, position_mask) = (Int(vocabulary - 1), Int(context - 1));
    let (tokens, table, positions) = (In(U32, &tokens), In(F32, &table), In(F32, &positions));
    bench.check(
        [count, 1],
        BLOCK,
        &[Out(F32, &out), tokens, table, positions, token_mask, position_mask, Int(WIDTH / 4)],
    );
}

fn quantize_rows(bench: &mut Bench) {
    let input = bench.random(F32, ROWS * WIDTH);
    let steps: Vec<_> = input.chunks(WIDTH).map(|row| largest(row) / 127.0).collect();
    let levels = matrix(ROWS, WIDTH, |row, i| (input[row * WIDTH + i] / steps[row]).round_ties_even());
    bench.check([ROWS, 1], BLOCK, &[Out(I8, &levels), Out(F32, &steps), In(F32, &input), Int(WIDTH / 4)]);
}
