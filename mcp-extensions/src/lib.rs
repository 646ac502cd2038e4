//! Three extensions of the Model Context Protocol, for servers and clients, each behind the feature
//! of its name: `skills`, `apps` and `events`.
//!
//! They use only the public API of [`mcp_service`], and their wire rules are in
//! [`mcp_proto_extensions`]. `mcp-tokio` and `mcp-smol` re-export them.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

#[cfg(feature = "apps")]
pub mod apps;
#[cfg(feature = "events")]
pub mod events;
#[cfg(feature = "skills")]
pub mod skills;
