//! The deterministic simulation, and the properties of correlation and of tasks.
//!
//! | Variable | Effect |
//! |---|---|
//! | `MCP_SEEDS=N` | Runs this many seeds, from `MCP_SEED` or else from 0 |
//! | `MCP_SEED=N` | Alone, runs that seed and shows its whole trace if it fails |
//! | `PROPTEST_CASES=N` | Tries this many cases of each property |
//! | `PROPTEST_RNG_SEED=N` | Tries other cases |

mod seeds;
mod world;
