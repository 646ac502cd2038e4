//! The charges for the records that a server has put in its store, wherever that is.

use std::{collections::VecDeque, time::Duration};

use super::{MemoryLimits, Record, RecordId};
use crate::{
    budget::{Busy, Caller, ChargeId, Kind, Ledger, Need, SMALL},
    collections::{IdMap, Timers},
    types::TaskStatus,
};

/// A record may grow by this much without asking, so that no call fails over an ordinary
/// question, answer or status message.
const MINOR_GROWTH: usize = 16 << 10;

/// A [`Ledger`], and in it a charge for each record whose handler ran on this server.
///
/// Until a record has finished, its charge also covers its call. Times are Unix times.
#[derive(Debug)]
pub struct Budget {
    /// Where a driver adds its own charges.
    pub ledger: Ledger,
    limits: MemoryLimits,
    records: IdMap<RecordId, Stored>,
    /// Those that have finished. Any other is released by its home.
    expiry: Timers<RecordId>,
    /// The weight of all of them.
    stored_bytes: usize,
    /// The results of parked calls that have been fetched, oldest first. Some may have gone since.
    cache: VecDeque<RecordId>,
    cache_bytes: usize,
    /// The tombstones of those that the cache has had no room for.
    surplus: Vec<Record>,
}

impl Budget {
    /// A budget of `bytes`.
    pub fn new(bytes: usize, limits: MemoryLimits) -> Self {
        Self {
            ledger: Ledger::new(bytes),
            limits,
            records: IdMap::default(),
            expiry: Timers::default(),
            stored_bytes: 0,
            cache: VecDeque::new(),
            cache_bytes: 0,
            surplus: Vec::new(),
        }
    }

    /// Sets room aside for a [`Put`](crate::store::StoreOp::Put), unless it must be refused. A
    /// record is charged to its owner, or if it has none to `caller`.
    pub fn reserve(
        &mut self,
        now: Duration,
        caller: &Caller,
        record: &Record,
        call_bytes: usize,
    ) -> Result<(), Busy> {
        self.expire(now);
        let Some(&known) = self.records.get(&record.id()) else {
            return if call_bytes > 0 { self.add(now, caller, record, call_bytes) } else { Ok(()) };
        };
        let bytes = known.next(record).bytes();
        let more = bytes.saturating_sub(known.bytes());
        let is_minor = record.outcome().is_none() && bytes <= known.granted + MINOR_GROWTH;
        // A call that has parked in the reserve must not stay there as a task.
        let was_task = matches!(known.stage, Stage::Working { is_task: true, .. });
        let is_promoted = record.is_task() && !was_task && record.outcome().is_none();
        if (more == 0 || is_minor) && !is_promoted {
            return Ok(());
        }
        self.ledger.make_room(now, known.charge, more, Need::Result)?;
        self.ledger.set(known.charge, bytes);
        self.records.insert(record.id(), Stored { granted: bytes, ..known });
        Ok(())
    }

    /// Takes note of how a record stands in the store: after a put, or after a load if other servers
    /// may have changed it.
    pub fn observe(&mut self, now: Duration, record: &Record) {
        let id = record.id();
        let Some(known) = self.records.get_mut(&id) else { return };
        if known.stage.is_final() || record.revision() < known.revision {
            return;
        }
        let next = known.next(record);
        self.stored_bytes = self.stored_bytes - known.weight + next.weight;
        *known = next;
        next.charge(&mut self.ledger, now, id);
        if next.stage.is_final() {
            self.expiry.set(id, record.expires_at());
        }
        let is_spare = record.is_task() && self.limits.evict_finished_tasks;
        if is_spare || record.status() == TaskStatus::Cancelled {
            self.fetched(now, id);
        }
    }

    /// Whether `caller` may be given a record that it has loaded. Its reply will hold a copy.
    pub(crate) fn read(&mut self, now: Duration, by: &Caller, record: &Record) -> Result<(), Busy> {
        let bytes = record.shown_bytes();
        if bytes <= SMALL {
            return Ok(());
        }
        let charge = self.ledger.open(by, Kind::Response);
        let verdict = self.ledger.make_room_to_read(now, charge, bytes);
        self.ledger.close(charge);
        verdict
    }

    /// A record's outcome has reached its owner. Returns whether the record is charged for here.
    pub fn fetched(&mut self, now: Duration, id: RecordId) -> bool {
        let Some(known) = self.records.get_mut(&id) else { return false };
        let Stage::Unfetched { is_task } = known.stage else { return true };
        known.stage = Stage::Fetched { is_task };
        known.charge(&mut self.ledger, now, id);
        if !is_task {
            self.cache.push_back(id);
            self.cache_bytes += known.weight;
            self.trim_cache();
        }
        true
    }

    /// A record's call no longer runs here. If it has not finished, it is no longer ours.
    pub fn leave(&mut self, id: RecordId) {
        if self.records.get(&id).is_some_and(|known| !known.stage.is_final()) {
            self.forget(id);
        }
    }

    /// Releases the records that have expired.
    #[inline]
    pub fn expire(&mut self, now: Duration) {
        while let Some(id) = self.expiry.pop_due(now) {
            self.forget(id);
        }
    }

    /// Whether [`Self::poll_evicted`] or [`Ledger::poll_evicted`] has anything.
    pub fn has_evicted(&self) -> bool {
        self.ledger.has_evicted() || !self.surplus.is_empty()
    }

    /// The next revision of a record that has been evicted. It is empty and has expired, so putting
    /// it deletes the record from any store. Those who watch it must then be told.
    ///
    /// A parked call's charge stays, at no bytes, until its home [leaves](Self::leave) it. If the
    /// put meets a conflict, the call has had its answer, and the next load restores the charge.
    pub fn poll_evicted(&mut self) -> Option<Record> {
        while let Some(id) = self.ledger.poll_evicted_record().map(RecordId) {
            // A parked call may have had its answer since.
            let is_evicted = |known: &&Stored| self.ledger.bytes(known.charge) == 0;
            let Some(&known) = self.records.get(&id).filter(is_evicted) else { continue };
            if known.stage.is_final() {
                self.forget(id);
            }
            return Some(Record::tombstone(id, known.revision));
        }
        self.surplus.pop()
    }

    /// Releases a record that has gone from the store.
    pub(crate) fn forget(&mut self, id: RecordId) {
        let Some(known) = self.records.remove(&id) else { return };
        self.ledger.close(known.charge);
        self.expiry.clear(&id);
        self.stored_bytes -= known.weight;
        if known.stage == (Stage::Fetched { is_task: false }) {
            self.cache_bytes -= known.weight;
        }
    }

    fn add(
        &mut self,
        now: Duration,
        caller: &Caller,
        record: &Record,
        call_bytes: usize,
    ) -> Result<(), Busy> {
        let kind = if record.is_task() { Kind::Task } else { Kind::Parked };
        self.check_limits(kind)?;
        let payer = record.owner().cloned().map_or_else(|| caller.clone(), Caller::Principal);
        let charge = self.ledger.open(&payer, kind);
        let stage = Stage::Working { call_bytes, is_task: record.is_task() };
        let weight = record.weight();
        let new = Stored { charge, revision: 0, weight, granted: weight + call_bytes, stage };
        let need = match record.revision() {
            _ if !record.is_task() => Need::Small,
            1 => Need::Work,
            // It has moved here, and is under way.
            _ => Need::Result,
        };
        if let Err(busy) = self.ledger.make_room(now, charge, new.bytes(), need) {
            self.ledger.close(charge);
            return Err(busy);
        }
        self.ledger.set(charge, new.bytes());
        self.stored_bytes += new.weight;
        self.records.insert(record.id(), new);
        Ok(())
    }

    /// Evicts results that have been fetched, if that is what it takes to allow another record.
    fn check_limits(&mut self, kind: Kind) -> Result<(), Busy> {
        let (mut len, mut bytes) = (self.records.len(), self.stored_bytes);
        loop {
            let reached = if len >= self.limits.max_records {
                "max_records"
            } else if bytes >= self.limits.max_bytes {
                "max_bytes"
            } else {
                return Ok(());
            };
            let before = self.ledger.total();
            if !self.ledger.evict_oldest_fetched() {
                self.ledger.count_refused(kind);
                return Err(Busy::Store(reached));
            }
            (len, bytes) = (len - 1, bytes - (before - self.ledger.total()));
        }
    }

    fn trim_cache(&mut self) {
        while let Some(&id) = self.cache.front() {
            if let Some(known) = self.records.get(&id) {
                if self.cache_bytes <= self.limits.max_cache_bytes {
                    return;
                }
                self.surplus.push(Record::tombstone(id, known.revision));
                self.forget(id);
            }
            self.cache.pop_front();
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Stored {
    charge: ChargeId,
    revision: u64,
    weight: usize,
    /// The bytes for which room was last made.
    granted: usize,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Working { call_bytes: usize, is_task: bool },
    BetweenRounds { call_bytes: usize },
    Unfetched { is_task: bool },
    Fetched { is_task: bool },
}

impl Stored {
    /// What it becomes once the store holds `record`.
    fn next(&self, record: &Record) -> Self {
        let (is_task, call_bytes) = (record.is_task(), self.stage.call_bytes());
        let stage = match record.status() {
            status if status.is_final() => Stage::Unfetched { is_task },
            TaskStatus::InputRequired if !is_task => Stage::BetweenRounds { call_bytes },
            _ => Stage::Working { call_bytes, is_task },
        };
        Self { revision: record.revision(), weight: record.weight(), stage, ..*self }
    }

    fn bytes(&self) -> usize {
        self.weight + self.stage.call_bytes()
    }

    fn charge(&self, ledger: &mut Ledger, now: Duration, id: RecordId) {
        let (kind, may_go) = match self.stage {
            Stage::Working { is_task: true, .. } => (Kind::Task, false),
            Stage::Working { is_task: false, .. } => (Kind::Parked, false),
            Stage::BetweenRounds { .. } => (Kind::Parked, true),
            Stage::Unfetched { .. } => (Kind::Unfetched, false),
            Stage::Fetched { .. } => (Kind::Fetched, true),
        };
        ledger.update(self.charge, Some(kind), self.bytes());
        if may_go {
            ledger.offer_record(self.charge, now, id.0);
        }
    }
}

impl Stage {
    fn is_final(self) -> bool {
        matches!(self, Self::Unfetched { .. } | Self::Fetched { .. })
    }

    fn call_bytes(self) -> usize {
        match self {
            Self::Working { call_bytes, .. } | Self::BetweenRounds { call_bytes } => call_bytes,
            Self::Unfetched { .. } | Self::Fetched { .. } => 0,
        }
    }
}
