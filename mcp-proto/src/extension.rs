//! Describes an extension to a session, which then treats its methods as it does the standard ones.
//!
//! A [`Spec`] is a constant table. Give it to [`ServerConfig::extension`](crate::ServerConfig::extension)
//! or [`ClientConfig::extension`](crate::ClientConfig::extension).
//!
//! ```
//! use mcp_proto::extension::{Kind, Rule, Spec};
//!
//! static QUEUES: Kind = Kind::by_name("queues").topic("queuesListChanged");
//!
//! static SPEC: Spec = Spec::new("com.example/queues", &[
//!     Rule::request("queues/list").lists(&QUEUES),
//!     Rule::request("queues/purge").uses(&QUEUES).in_headers().rounds().needs_setting("purge"),
//!     Rule::request("queues/watch").uses(&QUEUES).streams(),
//!     Rule::notification("notifications/queues/message").of_call(),
//!     Rule::notification("notifications/queues/list_changed").topic("queuesListChanged"),
//! ]);
//! ```

pub use crate::method::{Kind, Rule, Spec};
