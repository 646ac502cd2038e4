//! Streamable HTTP: the tower service on tokio's paused clock, and both sides over loopback.

mod budget;
mod connections;
mod extensions;
mod gateway;
mod health;
mod in_memory;
mod service;
mod sessions;
mod shutdown;
mod sloppy;
mod sockets;
mod stacks;
#[allow(dead_code, reason = "it is shared with the tests of the service")]
#[path = "../service/support.rs"]
mod support;
mod users;
