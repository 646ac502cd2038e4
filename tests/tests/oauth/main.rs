//! OAuth on both sides, on tokio's paused clock and a network in memory.

mod client;
mod guards;
mod issuer;
mod owners;
mod server;
mod sloppy;
mod store;
#[allow(dead_code, reason = "it is shared with the tests of the service")]
#[path = "../service/support.rs"]
mod support;
mod world;
