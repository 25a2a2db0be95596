//! Common ways of writing a kernel, each held against what its bytes or its operations must take.

use crate::support::*;
use serde_json::Value;

const BUFFERS: &str = "--block 256 --arg buf:f32:67108864 --arg buf:f32:67108864";

fn predict(kernel: &str, table: &str, flags: &str) -> Value {
    let workdir = Workdir::new();
    let mut command = workdir.command(&format!("predict --kernel {kernel} --table {table} {flags}"));
    json(0, command.arg(repository().join("crates/cli/tests/kernels/idioms.cu")))
}

fn time_s(prediction: &Value) -> f64 {
    prediction["time_s"].as_f64().unwrap()
}

fn warns(prediction: &Value, code: &str) -> bool {
    prediction["warning_codes"].as_array().unwrap().contains(&code.into())
}

fn copy(flags: &str) -> Value {
    predict("copy", "rtx-3090", format!("--grid 262144 {BUFFERS} {flags}").trim())
}

#[test]
fn addresses_from_pointers_and_counters_stream_as_a_copy_does() {
    let copy_s = time_s(&copy(""));
    let tables = "--grid 4,1024 --block 256 --arg buf:u64:1024 --arg buf:u64:1024 --arg i32:65536";
    assert_near(&predict("batched", "rtx-3090", tables)["time_s"], copy_s, 0.2 * copy_s);

    // Ten trips are assumed, and the last finds no tile.
    let persistent =
        predict("persistent", "rtx-3090", &format!("--grid 1820 {BUFFERS} --arg buf:i32:1 --arg i32:16384"));
    assert_near(&persistent["time_s"], copy_s, 0.3 * copy_s);
    assert!(warns(&persistent, "trips-guessed") && !warns(&copy(""), "trips-guessed"));

    let append = predict("append", "rtx-3090", &format!("--grid 262144 {BUFFERS} --arg buf:i32:1"));
    assert_eq!(append["bottleneck"], "atomics on one address");
}

#[test]
fn a_bit_reversal_fetches_a_sector_for_each_word() {
    let reversed = predict("bit_reversed", "rtx-3090", &format!("--grid 262144 {BUFFERS}"));
    assert!(time_s(&reversed) > 4.5 * time_s(&copy("")));
}

#[test]
fn a_function_of_libdevice_costs_what_its_instructions_do() {
    let launch = "--grid 65536 --block 256 --arg buf:f64:16777216 --arg buf:f64:16777216";
    let estimated_s = time_s(&predict("power", "rtx-3090", &format!("{launch} --no-ptxas")));
    let listed = predict("power", "rtx-3090", launch);
    assert_eq!(listed["bottleneck"], "FP64 pipe");
    assert_near(&listed["time_s"], estimated_s, 0.2 * estimated_s);
}

#[test]
fn retries_on_one_address_may_take_a_trip_to_l2_each() {
    let found = predict("add_by_retrying", "h100", "--grid 4096 --block 256 --arg buf:f32:1048576 --arg buf:i32:1");
    assert!(warns(&found, "contended-retries"));
    assert!(found["time_high_s"].as_f64().unwrap() > 1_048_576.0 * 200.0 / 1.98e9);
}

#[test]
fn halves_can_reach_the_published_peak() {
    let found = predict("halves", "h100", "--grid 4224 --block 256 --arg buf:f32:2097152 --arg i32:10000");
    let peak_s = 4224.0 * 256.0 * 10000.0 * 8.0 * 4.0 / 134e12;
    assert_near(&found["time_s"], peak_s, 0.2 * peak_s);
}

#[test]
fn a_limit_that_no_clock_meets_is_no_faster_than_one_that_is_met() {
    let [met, unmet] = [200, 150].map(|limit_w| copy(&format!("--power-limit {limit_w}")));
    assert!(time_s(&unmet) > time_s(&met));
    assert!(warns(&unmet, "limit-out-of-reach") && !warns(&met, "limit-out-of-reach"));
}

#[test]
fn a_large_launch_of_trial_division_is_sampled() {
    let [small_s, large_s] = [4096, 65536]
        .map(|grid| time_s(&predict("primes", "h100", &format!("--grid {grid} --block 256 --arg buf:u32:16777216"))));
    // Sixteen times the threads make four times the trips.
    assert!((45.0..80.0).contains(&(large_s / small_s)), "{small_s} {large_s}");
}

#[test]
fn an_index_scatters_however_it_is_worked_out() {
    let launch = format!("--grid 262144 {BUFFERS} --arg buf:f32:67108864");
    let plain_s = time_s(&predict("gather", "rtx-3090", &launch));
    for kernel in ["clamped", "by_a_real"] {
        assert_near(&predict(kernel, "rtx-3090", &launch)["time_s"], plain_s, 0.1 * plain_s);
    }
}

#[test]
fn the_products_of_a_warp_group_take_no_less_than_at_the_published_peak() {
    let workdir = Workdir::new();
    let sums = (0..32).map(|at| format!("%d{at}")).collect::<Vec<_>>().join(",");
    let product = format!("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {{{sums}}}, %a, %a, 1, 1, 1, 0, 0;\n");
    workdir.write(
        "k.ptx",
        format!(
            ".version 8.0\n.target sm_90a\n.address_size 64\n.entry k(.param .u64 out) {{\n.reg .f32 %d<32>;\n\
             .reg .b64 %a;\n.reg .b32 %i;\n.reg .pred %p;\nld.param.u64 %a, [out];\nmov.u32 %i, 0;\ntop:\n\
             wgmma.fence.sync.aligned;\n{}wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n\
             add.u32 %i, %i, 1;\nsetp.lt.u32 %p, %i, 10000;\n@%p bra top;\nst.global.f32 [%a], %d0;\nret;\n}}\n",
            product.repeat(4)
        ),
    );
    let found = json(0, &mut workdir.command("predict k.ptx --grid 528 --block 256 --arg buf:f32:1 --table h100"));
    let peak_s = 528.0 * 2.0 * 40000.0 * 64.0 * 64.0 * 16.0 * 2.0 / 1070e12;
    assert!((1.0..2.0).contains(&(time_s(&found) / peak_s)), "{}", time_s(&found));
}

fn bytes(prediction: &Value, level: &str) -> f64 {
    let own = prediction["by_level"].as_array().unwrap().iter().find(|it| it["level"] == level).unwrap();
    own["bytes"].as_f64().unwrap()
}

#[test]
fn a_rare_branch_adds_nothing_to_a_copy() {
    let copy_s = time_s(&copy(""));
    for every in [65_536, 1_048_576] {
        let launch = format!("--grid 262144 {BUFFERS} --arg buf:f32:1024 --arg i32:{every}");
        assert_near(&predict("marked", "rtx-3090", &launch)["time_s"], copy_s, 0.1 * copy_s);
    }
}

#[test]
fn rows_that_are_cut_from_a_flat_index_meet_again_in_l2() {
    for (kernel, n) in [("stencil", 8192), ("stencil", 8000), ("transposed", 4096), ("transposed", 4000)] {
        let found = predict(kernel, "rtx-3090", &format!("--grid {} {BUFFERS} --arg i32:{n}", n * n / 256));
        let over_once = bytes(&found, "dram") / f64::from(8 * n * n);
        assert!((0.95..1.1).contains(&over_once), "{kernel} {n}: {over_once}");
    }
}

#[test]
fn a_triangle_in_each_plane_moves_half_the_bytes() {
    let rows = predict("triangle", "h100", &format!("--grid 65536 {BUFFERS} --arg i32:1024"));
    for level in ["l1", "dram"] {
        assert!((0.9..1.1).contains(&(bytes(&rows, level) / 270e6)), "{level} {}", bytes(&rows, level));
    }
    let launch = format!("--grid 262144 {BUFFERS} --arg buf:f32:67108864 --arg i32:1024");
    let [full, causal] = [0, 1].map(|is_causal| predict("scores", "h100", &format!("{launch} --arg i32:{is_causal}")));
    for ratio in [time_s(&causal) / time_s(&full), bytes(&causal, "l1") / bytes(&full, "l1")] {
        assert!((0.42..0.6).contains(&ratio), "{ratio}");
    }
}

#[test]
fn conversions_of_doubles_go_no_faster_than_their_rows_were_measured_to() {
    let found = predict("forgotten_f", "h100", "--grid 4096 --block 256 --arg buf:f32:1048576 --arg i32:1024");
    let measured_s = 1_048_576.0 * 1024.0 * (1.0 / 4.15e12 + 1.0 / 3.74e12);
    assert_near(&found["time_s"], measured_s, 0.15 * measured_s);
}

#[test]
fn reals_are_added_in_shared_memory_one_round_trip_at_a_time() {
    let [reals_s, integers_s] = [("sum_of_reals", "f32"), ("sum_of_integers", "i32")].map(|(kernel, kind)| {
        let launch = format!("--grid 65536 --block 256 --arg buf:{kind}:16777216 --arg buf:{kind}:65536");
        time_s(&predict(kernel, "h100", &launch))
    });
    assert!(reals_s > 3.0 * integers_s, "{reals_s} {integers_s}");
}

#[test]
fn a_lane_moves_at_most_a_sector_of_its_stack() {
    let launch = "--grid 1056 --block 256 --arg buf:u8:268435456 --arg buf:i32:270336 --arg i32:268435456";
    let sectors = bytes(&predict("private_bins", "h100", launch), "local") / 32.0;
    assert!((0.8..1.05).contains(&(sectors / (2.0 * 268_435_456.0))), "{sectors}");
}

#[test]
fn the_interval_holds_a_guessed_branch_that_no_thread_takes() {
    let launch = format!("--grid 262144 {BUFFERS}");
    let guessed = predict("seldom", "rtx-3090", &launch);
    assert!(warns(&guessed, "branch-guessed"));
    let copied = copy("");
    assert!(guessed["time_low_s"].as_f64() < copied["time_s"].as_f64());
    assert!(guessed["energy_low_j"].as_f64() < copied["energy_j"].as_f64());
    let misplaced = predict("seldom", "rtx-3090", &format!("{launch} --assume 1=90%"));
    assert!(misplaced["assumptions"].to_string().contains("Nothing on line 1 of the PTX"));
}

#[test]
fn what_neighbouring_blocks_share_is_fetched_once_however_its_index_is_worked_out() {
    let large = "--block 256 --arg buf:f32:268435456 --arg buf:f32:67108864";
    for (kernel, grid, arguments, once_bytes) in [
        ("channels_last", "784,128", "i32:64 --arg i32:3136", 8.0 * 25_690_112.0),
        ("channels_last", "152,512", "i32:197 --arg i32:197", 8.0 * 19_870_208.0),
        ("mix_channels", "100352", "i32:64 --arg i32:3136", 8.0 * 25_690_112.0),
        ("shared_heads", "32,32", "i32:8 --arg i32:262144", 134e6),
        ("shared_heads", "16,64", "i32:8 --arg i32:262144", 134e6),
        ("lower_rows", "528", "i32:16384", 537e6),
    ] {
        let found = predict(kernel, "h100", &format!("--grid {grid} {large} --arg {arguments}"));
        let over_once = bytes(&found, "dram") / once_bytes;
        assert!((0.9..1.15).contains(&over_once), "{kernel} {grid}: {over_once}");
    }
}

#[test]
fn every_buffer_that_an_access_chooses_from_counts() {
    let halves = "--block 256 --arg buf:f32:1048576 --arg buf:f32:1048576";
    assert_near(
        &bytes(&predict("by_block", "rtx-3090", &format!("--grid 4096,2 {halves}")), "dram").into(),
        16.8e6,
        1e6,
    );
    let woven = predict("by_lane", "rtx-3090", &format!("--grid 8192 {halves} --arg buf:f32:2097152"));
    assert!(!woven["warnings"].to_string().contains("outside"));
}

#[test]
fn a_constant_table_is_replayed_only_for_the_entries_that_its_mask_allows() {
    let [two, sixteen] =
        [1, 15].map(|mask| predict("looked_up", "h100", &format!("--grid 65536 {BUFFERS} --arg i32:{mask}")));
    assert!((2.0..8.0).contains(&(time_s(&sixteen) / time_s(&two))));
    assert!(two["assumptions"].to_string().contains("addresses depend on data"));
}

#[test]
fn tiles_that_outgrow_l2_come_from_dram_in_every_pass_and_for_every_warp() {
    let again = predict("over_and_over", "h100", &format!("--grid 1056 {BUFFERS} --arg i32:100 --arg i32:200"));
    assert_near(&bytes(&again, "dram").into(), 21.6e9, 2e9);
    let later_warps = predict("after_a_header", "h100", &format!("--grid 1056 {BUFFERS} --arg i32:200"));
    assert_near(&bytes(&later_warps, "dram").into(), 189e6, 20e6);
}

#[test]
fn what_warps_do_in_turn_adds_up() {
    let found = predict("in_turns", "h100", "--grid 132 --block 256 --arg buf:f32:33792 --arg i32:100000");
    let chain_s = 8.0 * 1e5 * 4.0 / 1.98e9;
    assert!((1.0..1.5).contains(&(time_s(&found) / chain_s)), "{}", time_s(&found));
}

#[test]
fn only_the_used_part_of_a_stack_takes_room() {
    let found =
        predict("roomy_stack", "h100", "--grid 132 --block 1024 --arg buf:f32:135168 --arg i32:10000 --arg i32:16");
    assert!(bytes(&found, "l2") < 0.01 * bytes(&found, "local"));
}

#[test]
fn conflicts_count_in_whichever_trip_they_come() {
    let [always_s, late_s] = [0, 1000].map(|from| {
        let launch = format!("--grid 528 --block 256 --arg buf:f32:135168 --arg i32:10000 --arg i32:{from}");
        time_s(&predict("late_conflicts", "h100", &launch))
    });
    assert!((0.75..1.0).contains(&(late_s / always_s)), "{late_s} {always_s}");
}

#[test]
fn a_loop_of_wmma_is_counted_once_however_ptxas_unrolls_it() {
    let found =
        predict("fragments", "a100", "--grid 108 --block 1024 --arg buf:u8:256 --arg buf:i32:256 --arg i32:10000");
    let peak_s = 108.0 * 32.0 * 10000.0 * 8192.0 / 624e12;
    assert_near(&found["time_s"], peak_s, 0.2 * peak_s);
}
