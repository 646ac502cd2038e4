//! Where tasks and parked calls are kept.
//!
//! A task outlives the connection that made it, so storage is one more port of a session. By
//! default the port loops back to a private [`MemoryStore`] and there is nothing to do. Sessions
//! that share their tasks are configured with
//! [`ServerConfig::external_store`](crate::ServerConfig::external_store); their driver takes each
//! [`StoreOp`] to the store, in order, and brings back [`StoreEvent`]s.
//!
//! A store may be slow, may fail, and may lose notices. It needs no knowledge of the protocol.
//!
//! The sessions of one process may share one lease, as a [replica](crate::ServerConfig::replica).
//! Its driver then keeps a [`Roster`].

pub(crate) use self::record::{
    Access, Asked, Fingerprint, Op, OriginalRequest, Outcome, Rejection, Resumption, Stage,
};
pub use self::{
    budget::Budget,
    limits::MemoryLimits,
    memory::MemoryStore,
    record::{InvalidRecord, Lease, Note, Record, RecordId, ReplicaId},
    roster::{Rescue, Roster},
    watchers::Watchers,
};
use crate::{Json, Principal, StreamId, budget::Busy};

mod budget;
mod limits;
mod memory;
mod record;
mod roster;
mod watchers;

/// What a session asks of its store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StoreOp {
    /// Fetch records. Reply with [`StoreEvent::Loaded`], leaving out those that do not exist.
    #[non_exhaustive]
    Load {
        /// What the reply must quote.
        op: OpId,
        /// Which records.
        ids: Vec<RecordId>,
        /// Whether a reply may then carry a copy of the record's result or questions.
        is_shown: bool,
    },
    /// Store `record` if the stored [`Record::revision`] is one less than its own, counting a
    /// missing record as 0, and tell those who watch it. Reply with [`StoreEvent::Stored`] or
    /// [`StoreEvent::Conflict`].
    #[non_exhaustive]
    Put {
        /// What the reply must quote.
        op: OpId,
        /// The new state.
        record: Record,
        /// What the record's call holds, if that runs in this session. Otherwise 0.
        call_bytes: usize,
    },
    /// A record's outcome has been written to a stream, so the record may be dropped when room is
    /// needed. A driver that can tell when the stream has been delivered should wait until then.
    #[non_exhaustive]
    Fetched {
        /// The record.
        id: RecordId,
        /// The stream.
        stream: StreamId,
    },
    /// Fetch the records whose [`Record::listed_for`] is `owner`, in order of id. Reply with
    /// [`StoreEvent::Loaded`].
    #[non_exhaustive]
    List {
        /// What the reply must quote.
        op: OpId,
        /// Whose.
        owner: Principal,
        /// Start beyond this id.
        after: Option<RecordId>,
        /// The most to return.
        limit: usize,
    },
    /// Send this session the record's [`StoreEvent::Changed`] and [`StoreEvent::Signal`].
    Watch(RecordId),
    /// Stop that.
    Unwatch(RecordId),
    /// Pass `payload` to all who watch the record, this session included, without keeping it.
    #[non_exhaustive]
    Signal {
        /// The record.
        id: RecordId,
        /// What to pass on.
        payload: Json,
    },
}

/// What a store tells a session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StoreEvent {
    /// The reply to [`StoreOp::Load`] or [`StoreOp::List`].
    Loaded(OpId, Vec<Record>),
    /// A [`StoreOp::Put`] took effect.
    Stored(OpId),
    /// A [`StoreOp::Put`] met another revision.
    Conflict(OpId),
    /// An operation failed, for the reason given. It may have taken effect even so.
    Failed(OpId, String),
    /// An operation was not carried out, since the [budget](crate::budget) has no room for it.
    Refused(OpId, Busy),
    /// A watched record now has this revision.
    Changed(RecordId, u64),
    /// Someone sent a [`StoreOp::Signal`] for a watched record.
    Signal(RecordId, Json),
}

/// Ties a reply to its [`StoreOp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpId(pub(crate) u64);
