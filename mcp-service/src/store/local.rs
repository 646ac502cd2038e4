use std::{
    future::ready,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use futures_channel::mpsc;
use mcp_proto::{Principal, store::MemoryStore};

use super::{MemoryLimits, Messages, Read, Record, RecordId, Store};
use crate::{BoxFuture, Error, sync::lock};

/// A subscriber that falls this many messages behind is dropped.
const BACKLOG: usize = 4096;

/// A [`Store`] in memory, to try several replicas in one process. Clones share it.
#[derive(Clone, Debug)]
pub struct LocalStore {
    records: Arc<Mutex<MemoryStore<()>>>,
    subscribers: Arc<Mutex<Vec<mpsc::Sender<Vec<u8>>>>>,
}

impl LocalStore {
    /// An empty one.
    pub fn new() -> Self {
        let records = Arc::new(MemoryStore::new(MemoryLimits::default()).into());
        Self { records, subscribers: Arc::default() }
    }
}

impl Default for LocalStore {
    fn default() -> Self {
        Self::new()
    }
}

impl Store for LocalStore {
    fn load<'a>(&'a self, ids: &'a [RecordId]) -> BoxFuture<'a, Result<Vec<Record>, Error>> {
        Box::pin(async { Ok(lock(&self.records).load(now(), ids)) })
    }

    fn try_load<'a>(
        &'a self,
        ids: &'a [RecordId],
        max_bytes: usize,
    ) -> BoxFuture<'a, Result<Read, Error>> {
        Box::pin(async move {
            let records = self.load(ids).await?;
            let bytes = records.iter().map(Record::weight).sum();
            Ok(if bytes > max_bytes { Read::TooLarge(bytes) } else { Read::Records(records) })
        })
    }

    fn put<'a>(&'a self, record: &'a Record) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async { Ok(lock(&self.records).put(now(), record.clone())) })
    }

    fn list<'a>(
        &'a self,
        owner: &'a Principal,
        after: Option<RecordId>,
        limit: usize,
    ) -> BoxFuture<'a, Result<Vec<Record>, Error>> {
        Box::pin(async move { Ok(lock(&self.records).list(now(), owner, after, limit)) })
    }

    fn publish<'a>(&'a self, message: &'a [u8]) -> BoxFuture<'a, Result<(), Error>> {
        lock(&self.subscribers).retain_mut(|to| to.try_send(message.into()).is_ok());
        Box::pin(ready(Ok(())))
    }

    fn subscribe(&self) -> BoxFuture<'_, Result<Messages, Error>> {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        lock(&self.subscribers).push(sender);
        Box::pin(ready(Ok(Box::pin(receiver) as Messages)))
    }
}

pub(super) fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
