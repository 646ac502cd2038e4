//! Standard streams and child processes, for any runtime.
//!
//! This is the part of a runtime crate that differs between operating systems and not between
//! runtimes. A runtime crate supplies two functions, which make a [`Stream`] into an asynchronous
//! reader and writer. Applications use `mcp-tokio` or `mcp-smol` instead.
//!
//! | Feature | Adds |
//! |---|---|
//! | `process` | `connect_child` |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "process")]
pub use crate::child::connect_child;
pub use crate::{descriptors::free_descriptors, stdio::stdio, stream::Stream};

#[cfg(feature = "process")]
mod child;
mod descriptors;
mod stdio;
mod stream;
