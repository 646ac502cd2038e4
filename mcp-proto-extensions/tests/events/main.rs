//! The rules of the Events extension, on a fake clock.

use std::time::Duration;

use mcp_proto::Now;
use mcp_proto_extensions::events::{Entry, Event, Ring};
use proptest::{collection::vec, proptest, sample::select};
use serde::{Deserialize, Serialize};

mod fuzz;
mod server;
mod simulation;
mod subscriber;

const SECOND: Duration = Duration::from_secs(1);
const START: Now = Now { mono: Duration::ZERO, unix: Duration::from_secs(1_800_000_000) };
const SEEDS: [&[u8]; 3] = [
    include_bytes!("../../../fuzz/seeds/events/poll"),
    include_bytes!("../../../fuzz/seeds/events/push"),
    include_bytes!("../../../fuzz/seeds/events/requests"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Tick {
    n: u64,
}

fn at(seconds: u32) -> Now {
    START + seconds * SECOND
}

fn emit(ring: &mut Ring<Tick>, now: Now, n: u64) {
    ring.push(now.unix, n, Entry::new(Event::new(Tick { n })).unwrap()).unwrap();
}

#[test]
fn the_seeds_keep_the_invariants() {
    assert_eq!(SEEDS.map(fuzz::run), [5, 5, 6]);
    for seed in SEEDS {
        for at in 0..seed.len() {
            fuzz::run(&[&seed[..at], &seed[at + 1..]].concat());
            for byte in *b"9\n" {
                fuzz::run(&[&seed[..at], &[byte], &seed[at + 1..]].concat());
            }
        }
    }
}

fn seed_lines() -> Vec<&'static [u8]> {
    SEEDS.iter().flat_map(|seed| seed.split_inclusive(|byte| *byte == b'\n')).collect()
}

proptest! {
    #[test]
    fn the_lines_of_the_seeds_keep_the_invariants_in_any_order(lines in vec(select(seed_lines()), 0..100)) {
        fuzz::run(&lines.concat());
    }
}
