//! Runs the world on bytes that are drawn from a seed.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
};

use mcp_proto::{Revision, Revisions};

use crate::{
    variable,
    world::{self, ACTIONS, MAX_STEPS, Report, SETUP, STEP},
};

const QUICK_SEEDS: u64 = 150;
const MAX_FAILURES: usize = 20;

const LANDMARKS: &[&[&str]] = &[
    &["pipe", "streams", "stateless", "cut stream", "server vanishes", "server shuts down"],
    &["store: outage", "store: no reply", "store: write reported as failed"],
    &["store: lost notice", "store: two writers"],
    &["round", "task after a round", "progress", "change heard", "question withdrawn"],
    &["task pushed", "task notice", "task listed", "task expired", "stranger refused"],
    &["answer: to a legacy request", "answer: in a legacy task", "answer: by a client's task"],
    &["answer: in a round", "answer: in a modern task", "answer: none"],
    &["handler: cancelled", "handler: expired", "handler: store failed", "handler: closed"],
    &["call: result", "call: error", "call: detached", "call: attached elsewhere"],
    &["call: about a task", "call: not found", "call: task cancelled", "call: task finished"],
    &["call: cancelled", "call: timeout", "call: stream lost", "call: closed", "call: limit"],
    &["budget: several callers", "budget: call refused", "budget: store refused"],
    &["budget: fetched result dropped", "budget: parked call dropped"],
    &["call: unanswered", "call: task lost", "call: turned away"],
];

#[test]
fn every_seed_keeps_the_invariants_and_together_they_reach_everything() {
    let first = variable("MCP_SEED");
    let count = variable("MCP_SEEDS").unwrap_or(if first.is_some() { 1 } else { QUICK_SEEDS });
    let mut missing = BTreeSet::from_iter(LANDMARKS.iter().copied().flatten().copied());
    missing.extend(Revisions::ALL.iter().map(Revision::as_str));

    let failed = (first.unwrap_or(0)..).take(count as usize).filter(|seed| {
        let report = catch_unwind(|| run(*seed));
        report.map(|report| missing.retain(|it| !report.reached.contains(it))).is_err()
    });
    assert_eq!(failed.take(MAX_FAILURES).collect::<Vec<_>>(), [0; 0], "these seeds failed");
    // Otherwise a change to the world could leave the invariants with nothing to check.
    if first.is_none() && count >= QUICK_SEEDS {
        assert!(missing.is_empty(), "never reached: {missing:?}");
    }
}

#[test]
fn a_seed_gives_the_same_bytes_twice() {
    for seed in 0..5 {
        assert!(run(seed).trace == run(seed).trace, "MCP_SEED={seed} differs from itself");
    }
}

#[test]
fn input_may_end_anywhere() {
    (0..=SETUP + 2 * STEP).step_by(3).for_each(|len| world::run_bytes(&bytes(0)[..len]));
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
    // Each seed does without some actions. The deepest races need long runs without `DeliverAll`.
    let banned = (words.next().unwrap() & words.next().unwrap()) >> 33;
    let mut bytes = words.by_ref().flat_map(u64::to_le_bytes).take(SETUP).collect::<Vec<_>>();
    let words = words.filter(|word| banned >> (word % ACTIONS.len() as u64) & 1 == 0);
    bytes.extend(words.flat_map(u64::to_le_bytes).take(steps * STEP));
    bytes
}
