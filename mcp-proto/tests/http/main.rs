//! The rules of Streamable HTTP, on a fake clock and with the peer played by hand.

mod exchanges;
mod gate;
mod mirrors;
mod patience;
mod script;
mod sessions;
mod sloppy;
mod sse;
#[allow(dead_code, unused_imports, reason = "it is shared with the tests of the sessions")]
#[path = "../session/support/mod.rs"]
mod support;
mod transport;
