//! The deterministic simulation, and the properties of correlation and of tasks.
//!
//! | Variable | Effect |
//! |---|---|
//! | `MCP_SEEDS=N` | Runs this many seeds, from `MCP_SEED` or else from 0 |
//! | `MCP_SEED=N` | Alone, runs that seed and shows its whole trace if it fails |
//! | `PROPTEST_CASES=N` | Tries this many cases of each property |
//! | `PROPTEST_RNG_SEED=N` | Tries other cases |

mod properties;
mod seeds;
mod world;

#[expect(clippy::disallowed_methods, reason = "only the core must be pure")]
fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("it must be a number"))
}
