//! Runs the world on bytes that are drawn from a seed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::world::{self, MAX_STEPS, Report, SETUP, STEP};

const QUICK_SEEDS: u64 = 200;
const MAX_FAILURES: usize = 20;

#[test]
fn every_seed_keeps_the_invariants() {
    let first = variable("MCP_SEED");
    let count = variable("MCP_SEEDS").unwrap_or(if first.is_some() { 1 } else { QUICK_SEEDS });
    let seeds = (first.unwrap_or(0)..).take(count as usize);
    let failed = seeds.filter(|seed| catch_unwind(|| run(*seed)).is_err());
    assert_eq!(failed.take(MAX_FAILURES).collect::<Vec<_>>(), [0; 0], "these seeds failed");
}

#[test]
fn a_seed_gives_the_same_bytes_twice() {
    for seed in 0..10 {
        assert!(run(seed).trace == run(seed).trace, "MCP_SEED={seed} differs from itself");
    }
}

#[test]
fn input_may_end_anywhere() {
    (0..=SETUP + 2 * STEP).for_each(|len| world::run_bytes(&bytes(0)[..len]));
}

fn run(seed: u64) -> Report {
    let mut report = Report::default();
    if catch_unwind(AssertUnwindSafe(|| world::run(&bytes(seed), &mut report))).is_err() {
        let trace = if variable("MCP_SEED") == Some(seed) { &*report.trace } else { "" };
        panic!("{trace}MCP_SEED={seed} reproduces this, with a trace");
    }
    report
}

/// SplitMix64, written out so that no dependency's release can change what a seed means.
fn bytes(mut state: u64) -> Vec<u8> {
    let mut words = std::iter::repeat_with(|| {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let word = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ (word >> 31)
    });
    let steps = 16 + words.next().unwrap() as usize % (MAX_STEPS - 16);
    words.flat_map(u64::to_le_bytes).take(SETUP + steps * STEP).collect()
}

#[expect(clippy::disallowed_methods, reason = "only the core must be pure")]
fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("it must be a number"))
}
