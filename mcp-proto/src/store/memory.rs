use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    time::Duration,
};

use super::{Record, RecordId, StoreEvent, StoreOp};
use crate::{Principal, collections::Timers};

/// A store in memory, for any number of sessions, each named by a `W`.
#[derive(Debug)]
pub struct MemoryStore<W> {
    limits: MemoryLimits,
    records: BTreeMap<RecordId, Record>,
    listed: BTreeSet<(Principal, RecordId)>,
    watchers: BTreeMap<RecordId, Vec<W>>,
    expiry: Timers<RecordId>,
    /// The evictable records, oldest first.
    cache: BTreeSet<(Duration, RecordId)>,
    live_bytes: usize,
    cache_bytes: usize,
}

impl<W: Clone + PartialEq> MemoryStore<W> {
    /// An empty store.
    pub fn new(limits: MemoryLimits) -> Self {
        Self {
            limits,
            records: BTreeMap::new(),
            listed: BTreeSet::new(),
            watchers: BTreeMap::new(),
            expiry: Timers::default(),
            cache: BTreeSet::new(),
            live_bytes: 0,
            cache_bytes: 0,
        }
    }

    /// Carries out `op` for `session` at the Unix time `now`. `tell` gets the reply, and the
    /// notices for those who watch.
    pub fn execute(
        &mut self,
        now: Duration,
        session: &W,
        op: StoreOp,
        mut tell: impl FnMut(&W, StoreEvent),
    ) {
        while let Some(id) = self.expiry.pop_due(now) {
            self.remove(id);
        }

        let load = |id: &RecordId| self.records.get(id).cloned();
        match op {
            StoreOp::Load { op, ids } => {
                tell(session, StoreEvent::Loaded(op, ids.iter().filter_map(load).collect()));
            }
            StoreOp::List { op, owner, after, limit } => {
                let start = match after {
                    Some(id) => Bound::Excluded((owner.clone(), id)),
                    None => Bound::Included((owner.clone(), RecordId(0))),
                };
                let ids = self.listed.range((start, Bound::Included((owner, RecordId(u128::MAX)))));
                let records = ids.take(limit).filter_map(|(_, id)| load(id)).collect();
                tell(session, StoreEvent::Loaded(op, records));
            }
            StoreOp::Put { op, record } => {
                let (id, revision) = (record.id(), record.revision());
                let stored = self.records.get(&id).map_or(0, Record::revision);
                if stored.checked_add(1) != Some(revision) {
                    return tell(session, StoreEvent::Conflict(op));
                }
                // Only a new record is refused: one that is under way must be able to finish.
                if stored == 0 && self.is_full() {
                    let reason = "it is full; try again later, or raise its `MemoryLimits`";
                    return tell(session, StoreEvent::Failed(op, reason.into()));
                }
                self.insert(record);
                tell(session, StoreEvent::Stored(op));
                for watcher in self.watchers(id).filter(|watcher| *watcher != session) {
                    tell(watcher, StoreEvent::Changed(id, revision));
                }
            }
            StoreOp::Signal { id, payload } => {
                for watcher in self.watchers(id) {
                    tell(watcher, StoreEvent::Signal(id, payload.clone()));
                }
            }
            StoreOp::Watch(id) => self.watchers.entry(id).or_default().push(session.clone()),
            StoreOp::Unwatch(id) => {
                let watchers = self.watchers.entry(id).or_default();
                watchers.retain(|watcher| watcher != session);
                if watchers.is_empty() {
                    self.watchers.remove(&id);
                }
            }
        }
    }

    /// How many records it holds.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether it holds no record.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    fn is_full(&self) -> bool {
        self.records.len() - self.cache.len() >= self.limits.max_records
            || self.live_bytes >= self.limits.max_bytes
    }

    fn watchers(&self, id: RecordId) -> impl Iterator<Item = &W> {
        self.watchers.get(&id).into_iter().flatten()
    }

    fn insert(&mut self, record: Record) {
        let id = record.id();
        self.remove(id);
        self.expiry.set(id, record.expires_at());
        self.listed.extend(record.listed_for().map(|owner| (owner.clone(), id)));
        match record.is_evictable() {
            true => {
                self.cache.insert((record.expires_at(), id));
                self.cache_bytes += record.weight();
            }
            false => self.live_bytes += record.weight(),
        }
        self.records.insert(id, record);

        while self.cache_bytes > self.limits.max_cache_bytes {
            let unwatched = |id: &RecordId| !self.watchers.contains_key(id);
            let Some(oldest) = self.cache.iter().map(|(_, id)| *id).find(unwatched) else { break };
            self.remove(oldest);
        }
    }

    fn remove(&mut self, id: RecordId) {
        let Some(record) = self.records.remove(&id) else { return };
        self.expiry.clear(&id);
        if let Some(owner) = record.listed_for() {
            self.listed.remove(&(owner.clone(), id));
        }
        match self.cache.remove(&(record.expires_at(), id)) {
            true => self.cache_bytes -= record.weight(),
            false => self.live_bytes -= record.weight(),
        }
    }
}

/// The bounds on a [`MemoryStore`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryLimits {
    /// How many tasks and parked calls it holds before it refuses new ones: 131,072.
    pub max_records: usize,
    /// How many bytes they hold before it refuses new ones: 256 MiB.
    pub max_bytes: usize,
    /// How many bytes of parked calls' results it keeps for retries that are repeated: 8 MiB.
    pub max_cache_bytes: usize,
}

impl Default for MemoryLimits {
    fn default() -> Self {
        Self { max_records: 1 << 17, max_bytes: 256 << 20, max_cache_bytes: 8 << 20 }
    }
}
