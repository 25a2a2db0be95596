//! Textures, tensor memory and block-scaled products, on operands whose results can be worked out by hand.
#![cfg(test)]

use picojoule_ptx::{Argument, Contents, KernelLaunch, RunError, Texels, emulate, parse};

/// Runs `body` on one warp, and returns what each lane leaves in `r`. `given` is the argument that holds `contents`.
fn run(body: &str, contents: Contents, bytes: u64) -> Result<Vec<u32>, RunError> {
    let module = parse(&format!(
        ".version 8.7\n.target sm_100a\n.address_size 64\n.entry k(.param .u64 out, .param .u64 in) {{
        .reg .b32 r, s, t, u, lane; .reg .b64 given, a, b; .reg .pred p;
        ld.param.u64 given, [in]; mov.u32 lane, %laneid; {body}
        ld.param.u64 a, [out]; mad.wide.u32 a, lane, 4, a; st.global.b32 [a], r; }}"
    ));
    assert_eq!(module.diagnostics, []);
    let out = Argument::Buffer { bytes: 128, contents: Contents::Unknown };
    let arguments = vec![out, Argument::Buffer { bytes, contents }];
    let launch = KernelLaunch { grid: [1; 3], block: [32, 1, 1], shared_bytes: 0, arguments };
    let (_, bytes) = emulate(&module, module.kernel("k").unwrap(), &launch, 1_000_000)?.buffers.remove(0);
    Ok(bytes.chunks(4).map(|word| u32::from_le_bytes(word.try_into().unwrap())).collect())
}

fn by_lane(number: impl Fn(u32) -> f32) -> Vec<u32> {
    (0..32).map(|lane| number(lane).to_bits()).collect()
}

#[test]
fn a_fetch_gives_a_texels_words_and_zero_outside() {
    let words = Contents::Texels(Texels::Words, (1..=64_u32).flat_map(u32::to_le_bytes).collect());
    let fetch = "tex.1d.v4.u32.s32 {s, t, r, u}, [given, {lane}];";
    let due: Vec<u32> = (0..32).map(|lane| if lane < 16 { 4 * lane + 3 } else { 0 }).collect();
    assert_eq!(run(fetch, words, 256).unwrap(), due);
    assert!(run(fetch, Contents::Unknown, 256).unwrap_err().to_string().contains("without a texture"));
}

#[test]
fn a_filter_weighs_the_four_nearest_centres_and_repeats_the_edges() {
    // Of 2 x 2 texels, the last has all of the second channel.
    let mut texels = vec![0; 16];
    texels[13] = 255;
    let image = Contents::Texels(Texels::Image { width: 2 }, texels);
    let filter = "cvt.rn.f32.u32 s, lane; mul.f32 s, s, 0.125; mov.f32 t, 0.75;
        tex.2d.v4.f32.f32 {u, r, s, t}, [given, {s, t}];";
    assert_eq!(run(filter, image, 16).unwrap(), by_lane(|lane| 0.25 * (lane as f32 / 8.0 - 0.5).clamp(0.0, 1.0)));
}

#[test]
fn a_block_scaled_mma_takes_each_rows_and_each_columns_factors() {
    // A is all 1.5 and B all 1. A's second block counts 2^(lane / 4) times, and B's columns 1, 1, 2, 2, 4, ... times.
    let product = "mov.b32 s, 0x33333333; mov.b32 t, 0x22222222; mov.b32 r, 0; .reg .b32 f, g;
        shr.u32 f, lane, 2; mad.lo.u32 f, f, 0x100, 0x7F7F; shr.u32 g, lane, 3; mad.lo.u32 g, g, 0x101, 0x7F7F;
        mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0
            {r, u, u, u}, {s, s, s, s}, {t, t}, {r, r, r, r}, f, {0, 0}, g, {0, 0};";
    let due = by_lane(|lane| 48.0 * ((1 + (1 << (lane / 4))) << (lane % 4)) as f32);
    assert_eq!(run(product, Contents::Unknown, 4).unwrap(), due);

    let in_bytes = "mov.b32 s, 0x0C0C0C0C; mov.b32 t, 0x0C0C0C0C; mov.b32 r, 0;
        mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e3m2.f32 {r, u, u, u}, {s, s, s, s}, {t, t}, {r, r, r, r};";
    assert_eq!(run(in_bytes, Contents::Unknown, 4).unwrap(), by_lane(|_| 32.0 * 1.5));
}

const ALLOCATE: &str = ".shared .align 128 .b8 tile[8192]; .shared .b32 place;
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [place], 32; ld.shared.b32 t, [place];";
const RELEASE: &str = "tcgen05.dealloc.cta_group::1.sync.aligned.b32 t, 32;";

/// Fills the first 16 bytes of each of the first 32 rows with `word`, and describes the rows in `a`.
fn rows_of(word: &str) -> String {
    format!(
        "{ALLOCATE} {word}; mov.u32 u, tile; cvt.u64.u32 a, u; shr.u64 a, a, 4; add.u64 a, a, 0x400801000000;
        mad.lo.u32 u, lane, 16, u; st.shared.v4.b32 [u], {{s, s, s, s}}; setp.eq.u32 p, lane, 0;"
    )
}

fn in_tensor_memory(work: &str, column: u32) -> Result<Vec<u32>, RunError> {
    run(&format!("{work} tcgen05.ld.sync.aligned.32x32b.x1.b32 {{r}}, [t+{column}]; {RELEASE}"), Contents::Unknown, 4)
}

#[test]
fn a_product_in_tensor_memory_has_a_lane_for_each_row_and_adds_only_when_told() {
    // Row n of A and of B has eight halves of n.
    let rows = rows_of(".reg .b16 h; cvt.rn.f16.u32 h, lane; mov.b32 s, {h, h}");
    let product = |adds| format!("@p tcgen05.mma.cta_group::1.kind::f16 [t], a, a, 0x8020010, {adds};");
    let thrice = format!("{rows} {} {} {}", product(1), product(0), product(1));
    assert_eq!(in_tensor_memory(&thrice, 3).unwrap(), by_lane(|lane| 2.0 * 8.0 * 3.0 * lane as f32));
}

#[test]
fn a_block_scaled_product_takes_its_factors_from_a_copy() {
    // As FP4, a byte 0x38 is -0 and 1.5, and 0x40 is 0 and 2. As UE4M3, they are 1 and 2.
    let rows = rows_of("and.b32 s, lane, 1; mad.lo.u32 s, s, 0x08080808, 0x38383838");
    let work = format!(
        "{rows} @p tcgen05.cp.cta_group::1.32x128b.warpx4 [t+16], a;
        @p tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale.scale_vec::4X [t], a, a, 0x8020480, [t+16], [t+16], 0;"
    );
    assert_eq!(in_tensor_memory(&work, 1).unwrap(), by_lane(|lane| 16.0 * 4.0 * [1.5, 4.0][lane as usize % 2]));
}

#[test]
fn the_upper_half_of_a_split_store_goes_to_the_lower_lanes() {
    let store = format!("{ALLOCATE} tcgen05.st.sync.aligned.16x32bx2.x1.b32 [t], 5, {{lane}};");
    let due: Vec<u32> = (16..32).chain([0; 16]).collect();
    assert_eq!(in_tensor_memory(&store, 5).unwrap(), due);
}

#[test]
fn misuse_of_tensor_memory_is_an_error() {
    let rows = rows_of("mov.b32 s, 0");
    let transposed = format!("{rows} @p tcgen05.mma.cta_group::1.kind::f16 [t], a, a, 0x8028010, 0;");
    for (outcome, complaint) in [
        (run(ALLOCATE, Contents::Unknown, 4), "without releasing"),
        (in_tensor_memory(ALLOCATE, 32), "needs 33 columns"),
        (in_tensor_memory(ALLOCATE, 32 << 16), "its warp may not"),
        (in_tensor_memory(&transposed, 0), "cannot compute"),
    ] {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(complaint), "{message}");
    }
}
