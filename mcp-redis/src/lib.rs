//! Lets the replicas of a Model Context Protocol server share tasks through Redis or Valkey.
//!
//! `mcp-tokio` and `mcp-smol` re-export this as `redis`, with their feature of that name.
//!
//! ```
//! use mcp_service_redis::RedisStore;
//! use mcp_service::Server;
//!
//! let store = RedisStore::new("redis://127.0.0.1:6379")?.prefix("files");
//! let server = Server::builder("files", "1.0").store(store).build()?;
//! # Ok::<(), mcp_service::Error>(())
//! ```

#![cfg(any(feature = "smol", feature = "tokio"))]
#![forbid(unsafe_code)]

pub use crate::store::RedisStore;

mod connection;
mod store;
