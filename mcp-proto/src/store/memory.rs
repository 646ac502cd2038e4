use std::{collections::BTreeSet, ops::Bound, time::Duration};

use super::{Record, RecordId, StoreEvent, StoreOp};
use crate::{
    Principal,
    collections::{Map, Timers},
};

/// A store in memory, for any number of sessions, each named by a `W`.
///
/// A task is kept until it expires, so a full store refuses new ones.
#[derive(Debug)]
pub struct MemoryStore<W> {
    limits: MemoryLimits,
    records: Map<RecordId, Record>,
    listed: BTreeSet<(Principal, RecordId)>,
    watchers: Map<RecordId, Vec<W>>,
    expiry: Timers<RecordId>,
    unfinished: Group,
    finished_tasks: Group,
    /// The results of parked calls.
    cache: Group,
}

/// The records of one kind.
#[derive(Debug, Default)]
struct Group {
    len: usize,
    bytes: usize,
    /// Those that nobody watches, by the time of their last change.
    unwatched: Timers<RecordId>,
}

impl<W: Clone + PartialEq> MemoryStore<W> {
    /// An empty store.
    pub fn new(limits: MemoryLimits) -> Self {
        Self {
            limits,
            records: Map::default(),
            listed: BTreeSet::new(),
            watchers: Map::default(),
            expiry: Timers::default(),
            unfinished: Group::default(),
            finished_tasks: Group::default(),
            cache: Group::default(),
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
        self.expire(now);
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
                for watcher in self.watchers(id).filter(|watcher| *watcher != session) {
                    tell(watcher, StoreEvent::Changed(id, revision));
                }
            }
            StoreOp::Signal { id, payload } => {
                for watcher in self.watchers(id) {
                    tell(watcher, StoreEvent::Signal(id, payload.clone()));
                }
            }
            StoreOp::Watch(id) => {
                self.watchers.entry(id).or_default().push(session.clone());
                self.set_watched(id, true);
            }
            StoreOp::Unwatch(id) => {
                let watchers = self.watchers.entry(id).or_default();
                watchers.retain(|watcher| watcher != session);
                if watchers.is_empty() {
                    self.watchers.remove(&id);
                    self.set_watched(id, false);
                }
            }
        }
    }

    /// [`StoreOp::Load`].
    pub fn load(&mut self, now: Duration, ids: &[RecordId]) -> Vec<Record> {
        self.expire(now);
        ids.iter().filter_map(|id| self.records.get(id).cloned()).collect()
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
        let ids = self.listed.range((start, Bound::Included((owner.clone(), RecordId(u128::MAX)))));
        ids.take(limit).filter_map(|(_, id)| self.records.get(id).cloned()).collect()
    }

    /// [`StoreOp::Put`], without telling anyone. Returns false for a conflict.
    pub fn put(&mut self, now: Duration, record: Record) -> Result<bool, StoreFull> {
        self.expire(now);
        let stored = self.records.get(&record.id()).map_or(0, Record::revision);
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
        self.records.len()
    }

    /// Whether it holds no record.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    fn expire(&mut self, now: Duration) {
        while let Some(id) = self.expiry.pop_due(now) {
            self.remove(id);
        }
    }

    /// Parked calls get room beyond the limit, so that finished tasks cannot stop a call from asking.
    /// It is not endless, since a parked call may become a task.
    fn make_room(&mut self, for_task: bool) -> bool {
        let Group { len, bytes, .. } = self.unfinished;
        let is_full = |store: &Self, times| {
            let Group { len: more, bytes: more_bytes, .. } = store.finished_tasks;
            store.limits.is_reached((len + more) / times, (bytes + more_bytes) / times)
        };
        if self.limits.is_reached(len, bytes) {
            return false;
        }
        while self.limits.evict_finished_tasks
            && is_full(self, 1)
            && let Some(oldest) = self.finished_tasks.unwatched.pop_due(Duration::MAX)
        {
            self.remove(oldest);
        }
        !is_full(self, if for_task { 1 } else { 2 })
    }

    fn watchers(&self, id: RecordId) -> impl Iterator<Item = &W> {
        self.watchers.get(&id).into_iter().flatten()
    }

    fn insert(&mut self, record: Record) {
        let id = record.id();
        self.remove(id);
        self.expiry.set(id, record.expires_at());
        self.listed.extend(record.listed_for().map(|owner| (owner.clone(), id)));
        let group = self.group_of(&record);
        group.len += 1;
        group.bytes += record.weight();
        self.records.insert(id, record);
        self.set_watched(id, self.watchers.contains_key(&id));

        while self.cache.bytes > self.limits.max_cache_bytes
            && let Some(oldest) = self.cache.unwatched.pop_due(Duration::MAX)
        {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, id: RecordId) {
        let Some(record) = self.records.remove(&id) else { return };
        self.expiry.clear(&id);
        if let Some(owner) = record.listed_for() {
            self.listed.remove(&(owner.clone(), id));
        }
        let group = self.group_of(&record);
        group.len -= 1;
        group.bytes -= record.weight();
        group.unwatched.clear(&id);
    }

    fn set_watched(&mut self, id: RecordId, watched: bool) {
        let Some(record) = self.records.get(&id).cloned() else { return };
        let unwatched = &mut self.group_of(&record).unwatched;
        match watched {
            true => _ = unwatched.clear(&id),
            false => unwatched.set(id, record.updated_at()),
        }
    }

    fn group_of(&mut self, record: &Record) -> &mut Group {
        match record.outcome() {
            None => &mut self.unfinished,
            Some(_) if record.is_evictable() => &mut self.cache,
            Some(_) => &mut self.finished_tasks,
        }
    }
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
