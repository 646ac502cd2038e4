//! A session's side of the store port.
//!
//! Each record goes through one cycle at a time: load it, apply the jobs that were queued, put it
//! if it changed, and start again on a conflict. Nothing is reported until it is durable.

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use super::{
    MemoryLimits, MemoryStore, Op, OpId, Outcome, Record, RecordId, Rejection, StoreEvent, StoreOp,
};
use crate::{
    Json, Now, Principal, RpcError,
    collections::{IdMap, Map, Shrink, Timers},
    core::WaiterId,
    settings::Settings,
};

const MAX_CONFLICTS: u32 = 64;
const MAX_QUEUED_SIGNALS: usize = 1024;
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Records {
    settings: Arc<Settings>,
    private: Option<Box<MemoryStore<()>>>,
    tracked: Map<RecordId, Tracked>,
    pending: IdMap<OpId, Pending>,
    last_op: u64,
    ops: VecDeque<StoreOp>,
    events: VecDeque<RecordEvent>,
    timers: Timers<Timer>,
}

#[derive(Debug)]
pub(crate) enum RecordEvent {
    /// What came of a waiter's job.
    Settled(WaiterId, Result<Record, Rejection>),
    /// A page as the store gave it, with any that have expired, since they count towards its size.
    Listed(WaiterId, Result<Vec<Record>, Rejection>),
    /// The latest state of a watched record.
    Observed(Record),
    /// A watched record has expired, or could not be created.
    Gone(RecordId, Rejection),
    Signal(RecordId, Json),
}

#[derive(Debug, Default)]
struct Tracked {
    queue: Vec<Job>,
    /// Jobs that no reply waits for are kept through an outage, and go first in the next cycle.
    postponed: Vec<Job>,
    busy: bool,
    due: bool,
    watched: bool,
    is_home: bool,
    seen: u64,
    hinted: u64,
    expires: Duration,
}

#[derive(Debug)]
struct Job {
    /// `None` for the creation, which is a put without a load.
    op: Option<Op>,
    waiter: Option<WaiterId>,
    verdict: Result<(), Rejection>,
}

impl Job {
    fn is_for_subscription(&self) -> bool {
        matches!(self.op, Some(Op::Follow(_)))
    }
}

#[derive(Debug)]
enum Pending {
    Load(Cycle),
    Put(Cycle, Record),
    List(WaiterId),
}

#[derive(Debug)]
struct Cycle {
    id: RecordId,
    jobs: Vec<Job>,
    conflicts: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Timer {
    Op(OpId),
    Look(RecordId),
}

impl Shrink for Records {
    fn shrink(&mut self) {
        self.tracked.shrink();
        self.pending.shrink();
        self.ops.shrink_to_fit();
        self.events.shrink_to_fit();
        self.timers.shrink();
    }
}

impl Records {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            private: None,
            tracked: Map::default(),
            pending: IdMap::default(),
            last_op: 0,
            ops: VecDeque::new(),
            events: VecDeque::new(),
            timers: Timers::default(),
        }
    }

    /// Stores a new record, of which this session is the home.
    pub(crate) fn create(&mut self, now: Now, mut record: Record, waiter: WaiterId) {
        let id = record.id();
        self.watch(id);
        let tracked = self.tracked.entry(id).or_default();
        (tracked.is_home, tracked.busy, tracked.expires) = (true, true, record.expires_at());
        if let Some(lease) = self.settings.lease {
            record.renew(now.unix, lease);
        }
        let job = Job { op: None, waiter: Some(waiter), verdict: Ok(()) };
        self.put(now, Cycle { id, jobs: vec![job], conflicts: 0 }, record);
    }

    pub(crate) fn submit(&mut self, now: Now, id: RecordId, op: Op, waiter: Option<WaiterId>) {
        let tracked = self.tracked.entry(id).or_default();
        if matches!(op, Op::Ask { .. } | Op::Message(_)) {
            // These say how things now stand, so a later one makes an earlier one needless.
            let differs =
                |job: &Job| job.op.as_ref().map(mem::discriminant) != Some(mem::discriminant(&op));
            tracked.queue.retain(differs);
            tracked.postponed.retain(differs);
        }
        tracked.queue.push(Job { op: Some(op), waiter, verdict: Ok(()) });
        self.advance(now, id);
    }

    /// Forgets the job of a waiter that has left, unless it is under way.
    pub(crate) fn retract(&mut self, id: RecordId, waiter: WaiterId) {
        if let Some(tracked) = self.tracked.get_mut(&id) {
            tracked.queue.retain(|job| job.waiter != Some(waiter));
            tracked.postponed.retain(|job| job.waiter != Some(waiter));
        }
    }

    pub(crate) fn refresh(&mut self, now: Now, id: RecordId) {
        if let Some(tracked) = self.tracked.get_mut(&id) {
            tracked.due = true;
            self.advance(now, id);
        }
    }

    /// Must come before the job whose result is watched for, or a change could slip between them.
    pub(crate) fn watch(&mut self, id: RecordId) {
        if !mem::replace(&mut self.tracked.entry(id).or_default().watched, true) {
            self.ops.push_back(StoreOp::Watch(id));
        }
    }

    pub(crate) fn unwatch(&mut self, now: Now, id: RecordId) {
        if let Some(tracked) = self.tracked.get_mut(&id)
            && mem::take(&mut tracked.watched)
        {
            self.ops.push_back(StoreOp::Unwatch(id));
            self.advance(now, id);
        }
    }

    pub(crate) fn signal(&mut self, id: RecordId, payload: Json) {
        if self.ops.len() < MAX_QUEUED_SIGNALS {
            self.ops.push_back(StoreOp::Signal { id, payload });
        }
    }

    pub(crate) fn list_ids(&mut self, now: Now, ids: Vec<RecordId>, waiter: WaiterId) {
        let op = self.begin(now, Pending::List(waiter));
        self.ops.push_back(StoreOp::Load { op, ids });
    }

    pub(crate) fn list_owned(
        &mut self,
        now: Now,
        owner: Principal,
        after: Option<RecordId>,
        limit: usize,
        waiter: WaiterId,
    ) {
        let op = self.begin(now, Pending::List(waiter));
        self.ops.push_back(StoreOp::List { op, owner, after, limit });
    }

    pub(crate) fn handle(&mut self, now: Now, event: StoreEvent) {
        match event {
            StoreEvent::Loaded(op, records) => match self.end(op) {
                Some(Pending::Load(cycle)) => {
                    let record = records.into_iter().find(|record| record.id() == cycle.id);
                    self.loaded(now, cycle, record.filter(|record| !record.has_expired(now.unix)));
                }
                Some(Pending::List(waiter)) => {
                    self.events.push_back(RecordEvent::Listed(waiter, Ok(records)));
                }
                other => self.fail(now, other, "it answered a put with records"),
            },
            StoreEvent::Stored(op) => match self.end(op) {
                Some(Pending::Put(cycle, record)) => self.settle(now, cycle, record),
                other => self.fail(now, other, "it answered a load as if it were a put"),
            },
            StoreEvent::Conflict(op) => match self.end(op) {
                Some(Pending::Put(mut cycle, record))
                    if cycle.conflicts < MAX_CONFLICTS && record.revision() > 1 =>
                {
                    cycle.conflicts += 1;
                    self.load(now, cycle);
                }
                other => self.fail(now, other, "the record kept changing; try again"),
            },
            StoreEvent::Failed(op, reason) => {
                let pending = self.end(op);
                self.fail(now, pending, &reason);
            }
            StoreEvent::Changed(id, revision) => {
                if let Some(tracked) = self.tracked.get_mut(&id) {
                    tracked.hinted = tracked.hinted.max(revision);
                    self.advance(now, id);
                }
            }
            StoreEvent::Signal(id, payload) => {
                self.events.push_back(RecordEvent::Signal(id, payload))
            }
        }
    }

    pub(crate) fn handle_timeout(&mut self, now: Now) {
        while let Some(timer) = self.timers.pop_due(now.mono) {
            match timer {
                Timer::Op(op) => {
                    let reason =
                        format!("no reply within {:?}", self.settings.limits.store_timeout);
                    self.handle(now, StoreEvent::Failed(op, reason));
                }
                Timer::Look(id) => self.refresh(now, id),
            }
        }
    }

    pub(crate) fn poll_event(&mut self, now: Now) -> Option<RecordEvent> {
        while self.events.is_empty() && !self.settings.external_store {
            let op = self.ops.pop_front()?;
            let new = || Box::new(MemoryStore::new(MemoryLimits::default()));
            let mut reply = None;
            self.private
                .get_or_insert_with(new)
                .execute(now.unix, &(), op, |_, event| reply = Some(event));
            reply.into_iter().for_each(|event| self.handle(now, event));
        }
        self.events.pop_front()
    }

    pub(crate) fn poll_op(&mut self) -> Option<StoreOp> {
        self.settings.external_store.then(|| self.ops.pop_front())?
    }

    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        self.timers.next()
    }

    /// Whether [`Self::poll_event`] has anything to do.
    pub(crate) fn has_work(&self) -> bool {
        !self.events.is_empty() || (!self.settings.external_store && !self.ops.is_empty())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.tracked.is_empty() && self.pending.is_empty() && self.ops.is_empty()
    }

    /// Starts a cycle if one is called for, or forgets a record that nothing needs.
    fn advance(&mut self, now: Now, id: RecordId) {
        let Some(tracked) = self.tracked.get_mut(&id).filter(|tracked| !tracked.busy) else {
            return;
        };
        if !tracked.watched && tracked.queue.is_empty() && tracked.postponed.is_empty() {
            self.tracked.remove(&id);
            self.timers.clear(&Timer::Look(id));
        } else if tracked.due || tracked.hinted > tracked.seen || !tracked.queue.is_empty() {
            (tracked.busy, tracked.due, tracked.hinted) = (true, false, 0);
            let mut jobs = mem::take(&mut tracked.postponed);
            jobs.extend(mem::take(&mut tracked.queue));
            self.load(now, Cycle { id, jobs, conflicts: 0 });
        }
    }

    fn loaded(&mut self, now: Now, mut cycle: Cycle, record: Option<Record>) {
        let Some(mut record) = record else { return self.lose(now, cycle, Rejection::NotFound) };
        let limits = &self.settings.limits;
        let (is_home, seen) =
            self.tracked.get(&cycle.id).map_or((false, 0), |t| (t.is_home, t.seen));

        let fault = match is_home {
            // A question or an answer may be among what was lost, and both sides would wait for it.
            true => (record.revision() < seen).then_some("the store has lost part of this"),
            false => record.has_lapsed(now.unix).then_some("the server that ran this has stopped"),
        };
        let mut changed = false;
        if let Some(fault) = fault {
            let error = RpcError::internal(format!("{fault}; call it again"));
            changed = record.apply(&Op::Finish(Outcome::Error(error)), now.unix, limits).is_ok();
        }
        for job in &mut cycle.jobs {
            let Some(op) = &job.op else { continue };
            job.verdict = record.apply(op, now.unix, limits).map(|change| changed |= change);
        }
        if let Some(lease) = self.settings.lease.filter(|_| is_home) {
            changed |= record.renew(now.unix, lease);
        }

        match changed {
            true => self.put(now, cycle, record),
            false => self.settle(now, cycle, record),
        }
    }

    fn settle(&mut self, now: Now, Cycle { id, jobs, .. }: Cycle, record: Record) {
        for Job { waiter, verdict, .. } in jobs {
            let result = verdict.map(|()| record.clone());
            self.events.extend(waiter.map(|waiter| RecordEvent::Settled(waiter, result)));
        }
        let tracked = self.tracked.entry(id).or_default();
        (tracked.busy, tracked.seen, tracked.expires) =
            (false, record.revision(), record.expires_at());
        if tracked.watched {
            // A notice is only a hint. Looking again finds a lost one, and renews the lease.
            let lapse = record.lapses_at().filter(|_| !tracked.is_home).unwrap_or(Duration::MAX);
            let left = record.expires_at().min(lapse).saturating_sub(now.unix);
            let wait = self.settings.lease.map_or(left, |lease| left.min(lease / 3));
            self.timers.set(Timer::Look(id), now.after(wait.max(Duration::from_millis(1))));
            self.events.push_back(RecordEvent::Observed(record));
        }
        self.advance(now, id);
    }

    fn fail(&mut self, now: Now, pending: Option<Pending>, reason: &str) {
        let refusal = Rejection::Store(reason.to_owned());
        let cycle = match pending {
            Some(Pending::Load(cycle) | Pending::Put(cycle, _)) => cycle,
            Some(Pending::List(waiter)) => {
                return self.events.push_back(RecordEvent::Listed(waiter, Err(refusal)));
            }
            None => return,
        };
        let tracked = self.tracked.entry(cycle.id).or_default();
        // A record that was never seen may not exist, so only a subscription keeps us trying.
        let is_followed = tracked.watched
            && cycle.jobs.iter().chain(&tracked.queue).any(Job::is_for_subscription);
        let is_worth_retrying = match tracked.seen {
            0 => is_followed && !tracked.is_home,
            _ => now.unix < tracked.expires,
        };
        if !is_worth_retrying {
            return self.lose(now, cycle, refusal);
        }

        tracked.busy = false;
        for job in cycle.jobs {
            match job.waiter.filter(|_| !(is_followed && job.is_for_subscription())) {
                Some(waiter) => {
                    self.events.push_back(RecordEvent::Settled(waiter, Err(refusal.clone())))
                }
                None => tracked.postponed.push(job),
            }
        }
        self.timers.set(Timer::Look(cycle.id), now.after(RETRY_AFTER));
        self.advance(now, cycle.id);
    }

    /// Gives up on a record, and on every job for it.
    fn lose(&mut self, now: Now, Cycle { id, mut jobs, .. }: Cycle, why: Rejection) {
        let tracked = self.tracked.entry(id).or_default();
        jobs.append(&mut tracked.queue);
        (tracked.busy, tracked.is_home) = (false, false);
        for waiter in jobs.into_iter().filter_map(|job| job.waiter) {
            self.events.push_back(RecordEvent::Settled(waiter, Err(why.clone())));
        }
        if tracked.watched {
            self.events.push_back(RecordEvent::Gone(id, why));
        }
        (tracked.due, tracked.hinted) = (false, 0);
        self.advance(now, id);
    }

    fn load(&mut self, now: Now, cycle: Cycle) {
        let ids = vec![cycle.id];
        let op = self.begin(now, Pending::Load(cycle));
        self.ops.push_back(StoreOp::Load { op, ids });
    }

    fn put(&mut self, now: Now, cycle: Cycle, mut record: Record) {
        record.advance_revision();
        let op = self.begin(now, Pending::Put(cycle, record.clone()));
        self.ops.push_back(StoreOp::Put { op, record });
    }

    fn begin(&mut self, now: Now, pending: Pending) -> OpId {
        self.last_op += 1;
        let op = OpId(self.last_op);
        self.pending.insert(op, pending);
        if self.settings.external_store {
            self.timers.set(Timer::Op(op), now.after(self.settings.limits.store_timeout));
        }
        op
    }

    fn end(&mut self, op: OpId) -> Option<Pending> {
        self.timers.clear(&Timer::Op(op));
        self.pending.remove(&op)
    }
}
