//! The PMD-USB's decoder, on real frames and recordings.
#![cfg(test)]

use picojoule_meter::pmd_usb::{Decoder, Frame, Timestamp};
use proptest::prelude::*;
use std::{io::Write, path::PathBuf};

/// The words of a real frame from an idle RTX 3090 (Yang, Adamek and Armour's recordings).
const WORDS: [u8; 16] =
    [0x20, 0x64, 0xE0, 0x03, 0x40, 0x64, 0x70, 0x07, 0xA0, 0x63, 0x70, 0x02, 0xE0, 0x63, 0x20, 0x00];

fn stream(words: [u8; 16], timestamp: Timestamp, first_tick: u32, frames: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    for index in 0..frames {
        let ticks = first_tick.wrapping_add(601 * index);
        bytes.extend(&ticks.to_le_bytes()[..timestamp as usize]);
        bytes.extend(words);
    }
    bytes
}

fn decode(bytes: &[u8], timestamp: Timestamp, offsets: [i8; 8], chunk: usize) -> Vec<Frame> {
    let mut decoder = Decoder::new(timestamp, offsets);
    let mut frames = Vec::new();
    for piece in bytes.chunks(chunk) {
        decoder.feed(piece, &mut frames);
    }
    frames
}

#[test]
fn a_real_frame_gives_its_watts_and_the_counter_unwraps() {
    let frames = decode(&stream(WORDS, Timestamp::TwoBytes, 57_428, 300), Timestamp::TwoBytes, [0; 8], 7);
    for (watts, expected) in frames[0].rails_w.iter().zip([36.682, 70.494, 22.959, 1.180]) {
        assert!((watts - expected).abs() < 0.001, "{watts}");
    }
    assert_eq!(frames.len(), 298);
    assert_eq!(frames[297].ticks, 297 * 601);
}

#[test]
fn codes_and_offsets_are_signed() {
    let mut words = WORDS;
    words[14..].copy_from_slice(&[0xF0, 0xFF]);
    let frames =
        decode(&stream(words, Timestamp::FourBytes, 0, 5), Timestamp::FourBytes, [0, 0, 0, 0, 0, 0, 0, -1], 64);
    assert!((frames[0].rails_w[3] + 1.180).abs() < 0.001, "{frames:?}");
}

#[test]
fn public_recordings_give_the_reference_frames_and_watts() {
    let Some(data) = std::env::var_os("PICOJOULE_PUBLIC_DATA").map(PathBuf::from) else {
        // Written past the test harness, which would hide it.
        return writeln!(std::io::stderr(), "SKIPPED: PMD-USB recordings, as PICOJOULE_PUBLIC_DATA is unset").unwrap();
    };
    for (run, count, levels_w) in [
        ("rtx3090-step", 66_852, Some([133.5, 440.8])),
        ("rtx4090-step", 67_085, Some([70.3, 388.1])),
        ("a100-step", 67_051, Some([63.9, 200.3])),
        ("a100-square", 47_735, None),
    ] {
        let bytes = std::fs::read(data.join("nvml-vs-meter").join(run).join("PMD_data.bin")).unwrap();
        let frames = decode(&bytes, Timestamp::TwoBytes, [0; 8], 4096);
        println!("{run}: {} frames", frames.len());
        // The last two frames lack successors to vouch for them.
        assert_eq!(frames.len() + 2, count, "{run}");
        for (expected_w, after_stamp_s) in levels_w.into_iter().flatten().zip([0.2..0.9, 4.0..6.5]) {
            let inside =
                frames.iter().filter(|frame| after_stamp_s.contains(&(frame.ticks as f64 / 2_934_500.0 - 0.05)));
            let watts: Vec<f64> = inside.map(|frame| frame.rails_w.iter().sum()).collect();
            let mean_w = watts.iter().sum::<f64>() / watts.len() as f64;
            println!("{run}: {mean_w:.2} W against {expected_w} W");
            assert!((mean_w / expected_w - 1.0).abs() < 0.005, "{run}: {mean_w} W");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn lost_bytes_cost_a_few_frames_and_are_marked(
        wide: bool, first_tick: u32, at in 200..1200_usize, lost in 1..18_usize, chunk in 1..200_usize,
    ) {
        let timestamp = if wide { Timestamp::FourBytes } else { Timestamp::TwoBytes };
        let mut bytes = stream(WORDS, timestamp, first_tick, 100);
        bytes.drain(at..at + lost);
        let frames = decode(&bytes, timestamp, [0; 8], chunk);
        prop_assert!(frames.len() >= 92);
        prop_assert!(frames.iter().all(|frame| frame.rails_w == frames[0].rails_w));
        prop_assert_eq!(frames.iter().filter(|frame| frame.follows_gap).count(), 2);
        prop_assert_eq!(frames.last().unwrap().ticks, 97 * 601);
    }

    #[test]
    fn noise_yields_no_frame(bytes in proptest::collection::vec(any::<u8>(), 0..2000)) {
        prop_assert_eq!(decode(&bytes, Timestamp::TwoBytes, [0; 8], 64), []);
    }
}
