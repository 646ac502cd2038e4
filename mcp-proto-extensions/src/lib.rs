//! The messages and rules of three extensions of the Model Context Protocol, each behind the feature
//! of its name: `skills`, `apps` and `events`.
//!
//! Like [`mcp_proto`], whose public API is all that it uses, it has no I/O, clock or randomness.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

#[cfg(feature = "apps")]
pub mod apps;
#[cfg(feature = "events")]
pub mod events;
#[cfg(feature = "skills")]
pub mod skills;
