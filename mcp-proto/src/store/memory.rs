use std::{collections::BTreeSet, ops::Bound, time::Duration};

use super::{Budget, MemoryLimits, Record, RecordId, StoreEvent, StoreOp, Watchers};
use crate::{
    Principal,
    budget::{Caller, DEFAULT_BYTES},
    collections::IdMap,
};

/// A store in memory, for any number of sessions, each named by a `W`. It keeps to a [`Budget`].
#[derive(Debug)]
pub struct MemoryStore<W> {
    /// Only random ids of our own are inserted, so no peer can make them collide.
    records: IdMap<RecordId, Record>,
    watchers: Watchers<W>,
    by_owner: BTreeSet<(Principal, RecordId)>,
    by_expiry: BTreeSet<(Duration, RecordId)>,
    budget: Budget,
}

impl<W: PartialEq + Clone> MemoryStore<W> {
    /// An empty store, with a budget of the [default size](DEFAULT_BYTES).
    pub fn new(limits: MemoryLimits) -> Self {
        Self {
            records: IdMap::default(),
            watchers: Watchers::default(),
            by_owner: BTreeSet::new(),
            by_expiry: BTreeSet::new(),
            budget: Budget::new(DEFAULT_BYTES, limits),
        }
    }

    /// Its budget. After making room in that, call [`Self::evict`].
    pub fn budget(&mut self) -> &mut Budget {
        &mut self.budget
    }

    /// Carries out `op` for `session` at the Unix time `now`. `tell` gets the reply, and the
    /// notices for those who watch. All who lack a principal count as one caller.
    pub fn execute(
        &mut self,
        now: Duration,
        session: &W,
        op: StoreOp,
        tell: impl FnMut(&W, StoreEvent),
    ) {
        self.execute_for(now, &Caller::Anonymous, session, op, tell);
    }

    /// Like [`Self::execute`], for a session whose caller is known.
    pub fn execute_for(
        &mut self,
        now: Duration,
        caller: &Caller,
        session: &W,
        op: StoreOp,
        mut tell: impl FnMut(&W, StoreEvent),
    ) {
        match op {
            StoreOp::Load { op, ids, is_shown } => {
                let records = self.load(now, &ids);
                let mut shown = records.iter().filter(|_| is_shown);
                match shown.try_for_each(|record| self.budget.read(now, caller, record)) {
                    Ok(()) => tell(session, StoreEvent::Loaded(op, records)),
                    Err(busy) => tell(session, StoreEvent::Refused(op, busy)),
                }
            }
            StoreOp::List { op, owner, after, limit } => {
                tell(session, StoreEvent::Loaded(op, self.list(now, &owner, after, limit)));
            }
            StoreOp::Put { op, record, .. } if !self.is_next(now, &record) => {
                tell(session, StoreEvent::Conflict(op));
            }
            StoreOp::Put { op, record, call_bytes } => {
                match self.budget.reserve(now, caller, &record, call_bytes) {
                    Ok(()) => {
                        tell(session, StoreEvent::Stored(op));
                        self.announce(&record, Some(session), &mut tell);
                        self.budget.observe(now, &record);
                        self.insert(record);
                    }
                    Err(busy) => tell(session, StoreEvent::Refused(op, busy)),
                }
            }
            StoreOp::Fetched { id, .. } => _ = self.budget.fetched(now, id),
            StoreOp::Signal { id, payload } => {
                for watcher in self.watchers.of(id) {
                    tell(watcher, StoreEvent::Signal(id, payload.clone()));
                }
            }
            StoreOp::Watch(id) => self.watchers.add(id, session.clone()),
            StoreOp::Unwatch(id) => _ = self.watchers.remove(id, |watcher| watcher == session),
        }
        self.evict(now, tell);
    }

    /// Removes the records that have expired, and those that the budget has evicted. `tell` gets
    /// the notices for those who watch.
    pub fn evict(&mut self, now: Duration, mut tell: impl FnMut(&W, StoreEvent)) {
        self.expire(now);
        while let Some(tombstone) = self.budget.poll_evicted() {
            self.announce(&tombstone, None, &mut tell);
            self.delete(tombstone.id());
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
        let owned = self.by_owner.range((start, Bound::Unbounded)).take_while(|it| it.0 == *owner);
        owned.take(limit).filter_map(|(_, id)| self.records.get(id).cloned()).collect()
    }

    /// [`StoreOp::Put`], for a writer that has a budget of its own and tells the watchers itself.
    /// Returns false for a conflict.
    pub fn put(&mut self, now: Duration, record: Record) -> bool {
        self.is_next(now, &record).then(|| self.insert(record)).is_some()
    }

    /// How many records it holds.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether it holds no record.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Whether `record` follows the revision that is stored.
    fn is_next(&mut self, now: Duration, record: &Record) -> bool {
        self.expire(now);
        let stored = self.records.get(&record.id()).map_or(0, Record::revision);
        stored.checked_add(1) == Some(record.revision())
    }

    fn announce(&self, record: &Record, writer: Option<&W>, tell: &mut impl FnMut(&W, StoreEvent)) {
        for watcher in self.watchers.of(record.id()).iter().filter(|it| Some(*it) != writer) {
            tell(watcher, StoreEvent::Changed(record.id(), record.revision()));
        }
    }

    fn expire(&mut self, now: Duration) {
        while let Some(&(_, id)) = self.by_expiry.first().filter(|(at, _)| *at <= now) {
            self.delete(id);
        }
    }

    fn insert(&mut self, record: Record) {
        let id = record.id();
        self.remove(id);
        self.by_expiry.insert((record.expires_at(), id));
        self.by_owner.extend(record.listed_for().map(|owner| (owner.clone(), id)));
        self.records.insert(id, record);
    }

    fn delete(&mut self, id: RecordId) {
        self.remove(id);
        self.budget.forget(id);
    }

    fn remove(&mut self, id: RecordId) {
        let Some(record) = self.records.remove(&id) else { return };
        self.by_expiry.remove(&(record.expires_at(), id));
        if let Some(owner) = record.listed_for() {
            self.by_owner.remove(&(owner.clone(), id));
        }
    }
}
