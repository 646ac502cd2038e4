//! One bound on the bytes that a server holds, shared out among its callers.
//!
//! Each modern HTTP request has a session to itself, so a session's own [`Limits`](crate::Limits)
//! cannot bound a server. Instead, whatever outlasts the reading of a request holds a charge in a
//! [`Ledger`], in the name of a [`Caller`]. A [`Budget`](crate::store::Budget) adds the charges for stored records.
//!
//! [`MemoryStore`](crate::store::MemoryStore) keeps a budget by itself. A driver may charge its own
//! buffers and each session's [`held_bytes`](crate::ServerSession::held_bytes) to the same ledger.

use std::time::Duration;

pub use self::{
    caller::Caller,
    ledger::{ChargeId, Ledger},
    need::{Busy, Need},
    usage::{ByKind, Kind, Usage},
};

mod caller;
mod ledger;
mod need;
mod room;
mod usage;

/// The size of a budget unless another is set: 256 MiB.
pub const DEFAULT_BYTES: usize = 256 << 20;

/// What holds no more than this is small. Small calls and their questions have a reserve.
pub const SMALL: usize = 64 << 10;

/// A transfer, a connection or a session counts as unused once it has not moved for this long.
pub const STALL: Duration = Duration::from_secs(1);
