//! Sequences of operations on several clients and servers, as in the simulation.

#[allow(dead_code, unused_imports, reason = "it is shared with the simulation")]
#[path = "../../simulation/world/mod.rs"]
mod world;

/// The bytes choose the peers and each step. The world checks its own invariants.
pub fn run(data: &[u8]) {
    world::run_bytes(data);
}
