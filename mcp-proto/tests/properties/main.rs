//! Properties that hold for any input, each checked against something other than our own code.
//!
//! The seed is fixed. `PROPTEST_RNG_SEED` picks another, and `PROPTEST_CASES` scales every
//! property from its default of 256. The envelope's scan is private, so its properties are in `rpc`.

mod elicitation;
mod lines;
mod negotiation;
mod sse;
mod support;
mod types;
