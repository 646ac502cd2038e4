use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    time::Duration,
};

use super::{Record, RecordId, StoreEvent, StoreOp, Watchers};
use crate::{Principal, collections::IdMap};

/// A store in memory, for any number of sessions, each named by a `W`.
///
/// A task is kept until it expires, so a full store refuses new ones.
#[derive(Debug)]
pub struct MemoryStore<W> {
    limits: MemoryLimits,
    /// Only random ids of our own are inserted, so no peer can make them collide.
    entries: IdMap<RecordId, Entry>,
    watchers: Watchers<W>,
    by_owner: BTreeSet<(Principal, RecordId)>,
    by_expiry: BTreeSet<(Duration, RecordId)>,
    groups: Groups,
    puts: u64,
}

impl<W: PartialEq + Clone> MemoryStore<W> {
    /// An empty store.
    pub fn new(limits: MemoryLimits) -> Self {
        Self {
            limits,
            entries: IdMap::default(),
            watchers: Watchers::default(),
            by_owner: BTreeSet::new(),
            by_expiry: BTreeSet::new(),
            groups: Groups::default(),
            puts: 0,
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
        match op {
            StoreOp::Load { op, ids } => {
                tell(session, StoreEvent::Loaded(op, self.load(now, &ids)))
            }
            StoreOp::List { op, owner, after, limit } => {
                tell(session, StoreEvent::Loaded(op, self.list(now, &owner, after, limit)));
            }
            StoreOp::Put { op, record } => {
                let (id, revision) = (record.id(), record.revision());
                match self.put(now, record) {
                    Ok(true) => tell(session, StoreEvent::Stored(op)),
                    Ok(false) => return tell(session, StoreEvent::Conflict(op)),
                    Err(full) => return tell(session, StoreEvent::Failed(op, full.to_string())),
                }
                for watcher in self.watchers.of(id).iter().filter(|watcher| *watcher != session) {
                    tell(watcher, StoreEvent::Changed(id, revision));
                }
            }
            StoreOp::Signal { id, payload } => {
                for watcher in self.watchers.of(id) {
                    tell(watcher, StoreEvent::Signal(id, payload.clone()));
                }
            }
            StoreOp::Watch(id) => {
                self.watchers.add(id, session.clone());
                if let Some(entry) = self.entries.get(&id) {
                    self.groups.of(&entry.record).evictable.remove(&entry.put);
                }
            }
            StoreOp::Unwatch(id) => {
                if self.watchers.remove(id, |watcher| watcher == session)
                    && let Some(entry) = self.entries.get(&id)
                    && entry.record.outcome().is_some()
                {
                    self.groups.of(&entry.record).evictable.insert(entry.put, id);
                }
            }
        }
    }

    /// [`StoreOp::Load`].
    pub fn load(&mut self, now: Duration, ids: &[RecordId]) -> Vec<Record> {
        self.expire(now);
        ids.iter().filter_map(|id| self.record(id).cloned()).collect()
    }

    /// [`StoreOp::List`].
    pub fn list(
        &mut self,
        now: Duration,
        owner: &Principal,
        after: Option<RecordId>,
        limit: usize,
    ) -> Vec<Record> {
        self.expire(now);
        let start = match after {
            Some(id) => Bound::Excluded((owner.clone(), id)),
            None => Bound::Included((owner.clone(), RecordId(0))),
        };
        let owned = self.by_owner.range((start, Bound::Unbounded)).take_while(|it| it.0 == *owner);
        owned.take(limit).filter_map(|(_, id)| self.record(id).cloned()).collect()
    }

    /// [`StoreOp::Put`], without telling anyone. Returns false for a conflict.
    pub fn put(&mut self, now: Duration, record: Record) -> Result<bool, StoreFull> {
        self.expire(now);
        let stored = self.record(&record.id()).map_or(0, Record::revision);
        if stored.checked_add(1) != Some(record.revision()) {
            return Ok(false);
        }
        // Only a new record is refused: one that is under way must be able to finish.
        if stored == 0 && !self.make_room(record.is_task()) {
            return Err(StoreFull);
        }
        self.insert(record);
        Ok(true)
    }

    /// How many records it holds.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it holds no record.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn record(&self, id: &RecordId) -> Option<&Record> {
        self.entries.get(id).map(|entry| &entry.record)
    }

    fn expire(&mut self, now: Duration) {
        while let Some(&(_, id)) = self.by_expiry.first().filter(|(at, _)| *at <= now) {
            self.remove(id);
        }
    }

    /// Returns whether a new record fits. Finished tasks must not stop a call from asking, so a
    /// parked call may take the store to twice its limits. It needs some bound, as it may become a task.
    fn make_room(&mut self, for_task: bool) -> bool {
        let Group { len, bytes, .. } = self.groups.unfinished;
        if self.limits.is_reached(len, bytes) {
            return false;
        }
        let is_full = |store: &Self, times| {
            let finished = &store.groups.finished_tasks;
            store.limits.is_reached((len + finished.len) / times, (bytes + finished.bytes) / times)
        };
        while self.limits.evict_finished_tasks
            && is_full(self, 1)
            && let Some((_, oldest)) = self.groups.finished_tasks.evictable.pop_first()
        {
            self.remove(oldest);
        }
        !is_full(self, if for_task { 1 } else { 2 })
    }

    fn insert(&mut self, record: Record) {
        let id = record.id();
        self.remove(id);
        self.puts += 1;
        let (put, bytes) = (self.puts, record.weight());
        self.by_expiry.insert((record.expires_at(), id));
        self.by_owner.extend(record.listed_for().map(|owner| (owner.clone(), id)));
        let group = self.groups.of(&record);
        group.len += 1;
        group.bytes += bytes;
        if record.outcome().is_some() && self.watchers.of(id).is_empty() {
            group.evictable.insert(put, id);
        }
        self.entries.insert(id, Entry { record, put, bytes });

        while self.groups.finished_calls.bytes > self.limits.max_cache_bytes
            && let Some((_, oldest)) = self.groups.finished_calls.evictable.pop_first()
        {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, id: RecordId) {
        let Some(Entry { record, put, bytes }) = self.entries.remove(&id) else { return };
        self.by_expiry.remove(&(record.expires_at(), id));
        if let Some(owner) = record.listed_for() {
            self.by_owner.remove(&(owner.clone(), id));
        }
        let group = self.groups.of(&record);
        group.len -= 1;
        group.bytes -= bytes;
        group.evictable.remove(&put);
    }
}

#[derive(Debug)]
struct Entry {
    record: Record,
    /// The number of the put that stored it.
    put: u64,
    bytes: usize,
}

/// The limits treat three kinds of record differently.
#[derive(Debug, Default)]
struct Groups {
    unfinished: Group,
    finished_tasks: Group,
    /// The results of parked calls, kept in case a retry is repeated.
    finished_calls: Group,
}

impl Groups {
    fn of(&mut self, record: &Record) -> &mut Group {
        match record.outcome() {
            None => &mut self.unfinished,
            Some(_) if record.is_task() => &mut self.finished_tasks,
            Some(_) => &mut self.finished_calls,
        }
    }
}

#[derive(Debug, Default)]
struct Group {
    len: usize,
    bytes: usize,
    /// Those that have finished and that nobody watches, by [`Entry::put`].
    evictable: BTreeMap<u64, RecordId>,
}

/// A [`MemoryStore`] has reached its limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("it is full; try again later, or raise its `MemoryLimits`")]
#[non_exhaustive]
pub struct StoreFull;

/// The bounds on a [`MemoryStore`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryLimits {
    /// How many tasks and parked calls it holds: 131,072. At the limit a new one is refused.
    /// If finished tasks fill it, calls may still park until it holds twice as many.
    pub max_records: usize,
    /// How many bytes they hold before the same happens: 256 MiB.
    pub max_bytes: usize,
    /// How many bytes of parked calls' results it keeps for retries that are repeated: 8 MiB.
    pub max_cache_bytes: usize,
    /// Whether a new task takes the place of the one that finished first, instead of being refused.
    /// That breaks the promise of a task's TTL, so it is off by default.
    pub evict_finished_tasks: bool,
}

impl MemoryLimits {
    fn is_reached(&self, records: usize, bytes: usize) -> bool {
        records >= self.max_records || bytes >= self.max_bytes
    }
}

impl Default for MemoryLimits {
    fn default() -> Self {
        Self {
            max_records: 1 << 17,
            max_bytes: 256 << 20,
            max_cache_bytes: 8 << 20,
            evict_finished_tasks: false,
        }
    }
}
