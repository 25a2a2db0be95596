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
