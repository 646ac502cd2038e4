//! Where the replicas of a server share their tasks and parked calls.
//!
//! Give [`ServerBuilder::store`](crate::ServerBuilder::store) a `redis::RedisStore`, or a [`Store`]
//! of your own that passes [`check`].

use std::pin::Pin;

use futures_core::Stream;
use mcp_proto::Principal;
pub use mcp_proto::store::{InvalidRecord, MemoryLimits, Record, RecordId};

pub use self::{contract::check, local::LocalStore};
use crate::{BoxFuture, Error};

mod contract;
mod local;

/// Records under compare-and-set, and a channel that every replica hears.
///
/// A store needs no knowledge of the protocol. Any operation may fail, even one that took effect.
/// One that takes longer than [`Limits::store_timeout`](crate::Limits) is dropped.
pub trait Store: Send + Sync + 'static {
    /// The latest state of those of these records that exist, in this order.
    fn load<'a>(&'a self, ids: &'a [RecordId]) -> BoxFuture<'a, Result<Vec<Record>, Error>>;

    /// Atomically stores `record` if the stored [`Record::revision`] is one less than its own,
    /// counting a missing record as 0. Returns whether it did.
    ///
    /// It must be kept until [`Record::expires_at`], and be gone within a minute of that. Each
    /// revision may have an expiry of its own, and one that has passed deletes the record.
    fn put<'a>(&'a self, record: &'a Record) -> BoxFuture<'a, Result<bool, Error>>;

    /// The first `limit` records beyond `after`, in order of id, whose [`Record::listed_for`] is
    /// `owner`. Fewer than `limit` means that there are no more.
    fn list<'a>(
        &'a self,
        owner: &'a Principal,
        after: Option<RecordId>,
        limit: usize,
    ) -> BoxFuture<'a, Result<Vec<Record>, Error>>;

    /// Like [`Self::load`], but records that have over `max_bytes` between them may be left unread.
    /// Implement this and the next if the store can tell: the server then makes room in its budget
    /// before a large read.
    fn try_load<'a>(
        &'a self,
        ids: &'a [RecordId],
        max_bytes: usize,
    ) -> BoxFuture<'a, Result<Read, Error>> {
        let _ = max_bytes;
        Box::pin(async { self.load(ids).await.map(Read::Records) })
    }

    /// What [`Self::try_load`] is to [`Self::load`], for [`Self::list`].
    fn try_list<'a>(
        &'a self,
        owner: &'a Principal,
        after: Option<RecordId>,
        limit: usize,
        max_bytes: usize,
    ) -> BoxFuture<'a, Result<Read, Error>> {
        let _ = max_bytes;
        Box::pin(async move { self.list(owner, after, limit).await.map(Read::Records) })
    }

    /// Sends a message to every subscriber, on this replica and the others, without keeping it.
    fn publish<'a>(&'a self, message: &'a [u8]) -> BoxFuture<'a, Result<(), Error>>;

    /// The messages that are published from now on, each publisher's in order. If it may have missed
    /// one, the stream should end; the server then catches up and subscribes again.
    fn subscribe(&self) -> BoxFuture<'_, Result<Messages, Error>>;
}

/// What [`Store::try_load`] and [`Store::try_list`] give.
#[derive(Debug)]
pub enum Read {
    /// What `load` or `list` would give.
    Records(Vec<Record>),
    /// Nothing was read, since it would have been about this many bytes.
    TooLarge(usize),
}

/// What [`Store::subscribe`] gives.
pub type Messages = Pin<Box<dyn Stream<Item = Vec<u8>> + Send>>;
