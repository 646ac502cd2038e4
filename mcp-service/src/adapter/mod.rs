//! What a runtime crate provides, and the entry points that it wraps. Applications need none of it.

pub use mcp_proto::Now;

// hyper's traits are in its signature, and are not ours to keep stable.
#[cfg(feature = "hyper")]
#[doc(hidden)]
pub use self::listener::serve_http;
pub use crate::{
    client::{
        pipe::{connect, connect_child},
        testing::test_client,
    },
    gateway::start_gateway,
    host::{Endpoint, start_host},
    process::{Child, Process},
    pump::Pipe,
    runtime::Runtime,
    server::connection::{serve, serve_and_drain, serve_as},
};

#[cfg(feature = "http")]
pub use crate::{
    client::http::connect_http,
    web::{HttpSettings, HttpStack},
};

#[cfg(feature = "hyper")]
mod admission;
#[cfg(feature = "hyper")]
mod http1;
#[cfg(feature = "hyper")]
mod listener;
#[cfg(feature = "hyper")]
mod stall;
#[cfg(feature = "hyper")]
mod timer;
