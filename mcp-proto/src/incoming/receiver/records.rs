//! The records that a session has business with. It turns jobs into store operations, and the
//! store's replies into events.

use std::{collections::VecDeque, time::Duration};

use super::{
    entry::{Entry, Input, Job, Next, Watch},
    port::{Port, Purpose},
    waiters::WaiterId,
};
use crate::{
    Json,
    collections::{IdMap, Shrink, Timers, earliest},
    store::{Op, Record, RecordId, Rejection, StoreEvent, StoreOp},
    wire::Wire,
};

const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Records {
    entries: IdMap<RecordId, Entry>,
    /// When to load each record again.
    refreshes: Timers<RecordId>,
    pub(super) port: Port,
    events: VecDeque<RecordEvent>,
}

#[derive(Debug)]
pub(super) enum RecordEvent {
    /// A waiter's job has gone through, and left the record like this.
    Admitted(WaiterId, Record),
    Refused(WaiterId, Rejection),
    /// A page as the store gave it, with any that have expired, since they count towards its size.
    Listed(WaiterId, Vec<Record>),
    /// The latest state of a watched record.
    Observed(Record),
    /// A watched record has expired, or could not be created.
    Gone(RecordId, Rejection),
    Signal(RecordId, Json),
}

impl Records {
    pub(super) fn create(&mut self, wire: &Wire, record: Record, waiter: WaiterId) {
        self.drive(wire, record.id(), Input::Create(record, waiter));
    }

    /// For a task that is watched. It may have changed before the watch began.
    pub(super) fn resume(&mut self, wire: &Wire, task: Record) {
        let id = task.id();
        self.entries.entry(id).or_default().resume(task);
        self.refresh(wire, id);
    }

    pub(super) fn has_moved(&self, record: &Record) -> bool {
        self.entries.get(&record.id()).is_some_and(|entry| entry.has_moved(record))
    }

    pub(super) fn submit(&mut self, wire: &Wire, id: RecordId, op: Op, waiter: Option<WaiterId>) {
        self.entries.entry(id).or_default().submit(op, waiter);
        self.drive(wire, id, Input::Wake);
    }

    pub(super) fn refresh(&mut self, wire: &Wire, id: RecordId) {
        self.handle(wire, StoreEvent::Changed(id, u64::MAX));
    }

    /// Must come before the job whose result is watched for, or a change could slip between them.
    pub(super) fn start_watch(&mut self, id: RecordId) -> &mut Watch {
        self.entries.entry(id).or_default().watch.get_or_insert_with(|| {
            self.port.notify(StoreOp::Watch(id));
            Watch::default()
        })
    }

    pub(super) fn watch(&self, id: RecordId) -> Option<&Watch> {
        self.entries.get(&id)?.watch.as_ref()
    }

    pub(super) fn watch_mut(&mut self, id: RecordId) -> Option<&mut Watch> {
        self.entries.get_mut(&id)?.watch.as_mut()
    }

    /// Ends the watch if nobody needs it any more. A waiter that has `left` takes its job with it,
    /// unless that is under way.
    pub(super) fn release(&mut self, wire: &Wire, id: RecordId, left: Option<WaiterId>) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.drop_jobs(|job| left.is_some() && job.waiter == left);
        let Some(Watch { home, waiters }) = &mut entry.watch else { return };
        waiters.retain(|waiter| Some(*waiter) != left);
        if home.is_none() && waiters.is_empty() {
            entry.watch = None;
            self.port.notify(StoreOp::Unwatch(id));
            self.drive(wire, id, Input::Wake);
        }
    }

    pub(super) fn handle(&mut self, wire: &Wire, event: StoreEvent) {
        let (op, input) = match event {
            StoreEvent::Changed(id, revision) => {
                let Some(entry) = self.entries.get_mut(&id) else { return };
                entry.notice(revision);
                return self.drive(wire, id, Input::Wake);
            }
            StoreEvent::Signal(id, payload) => {
                return self.events.push_back(RecordEvent::Signal(id, payload));
            }
            StoreEvent::Loaded(op, records) => (op, Input::Loaded(records)),
            StoreEvent::Stored(op) => (op, Input::Stored),
            StoreEvent::Conflict(op) => (op, Input::Conflict),
            StoreEvent::Failed(op, reason) => (op, Input::Failed(reason)),
            StoreEvent::Refused(op, busy) => (op, Input::Refused(busy)),
        };
        match (self.port.settle(op), input) {
            (Some(Purpose::Record(id)), mut input) => {
                if let Input::Loaded(records) = &mut input {
                    records.retain(|record| record.id() == id);
                }
                self.drive(wire, id, input);
            }
            (Some(Purpose::List(waiter)), Input::Loaded(records)) => {
                self.events.push_back(RecordEvent::Listed(waiter, records));
            }
            (Some(Purpose::List(waiter)), input) => {
                self.events.push_back(RecordEvent::Refused(waiter, input.into_failure()));
            }
            (None, _) => {}
        }
    }

    pub(super) fn handle_timeout(&mut self, wire: &Wire) {
        while let Some((op, _)) = self.port.oldest(wire).filter(|(_, at)| *at <= wire.now.mono) {
            let reason = format!("no reply within {:?}", wire.settings.limits.store_timeout);
            self.handle(wire, StoreEvent::Failed(op, reason));
        }
        while let Some(id) = self.refreshes.pop_due(wire.now.mono) {
            self.refresh(wire, id);
        }
    }

    pub(super) fn poll_event(&mut self, wire: &Wire) -> Option<RecordEvent> {
        while self.events.is_empty() && self.port.has_private_work(wire) {
            for reply in self.port.poll_private(wire) {
                self.handle(wire, reply);
            }
        }
        self.events.pop_front()
    }

    pub(super) fn poll_timeout(&self, wire: &Wire) -> Option<Duration> {
        earliest([self.port.oldest(wire).map(|(_, at)| at), self.refreshes.next()])
    }

    /// Whether [`Self::poll_event`] has anything to do.
    #[inline]
    pub(super) fn has_work(&self, wire: &Wire) -> bool {
        !self.events.is_empty() || self.port.has_private_work(wire)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.entries.is_empty() && self.port.is_idle() && self.refreshes.next().is_none()
    }

    /// Steps an entry, and does what it asks for, until it has to wait.
    fn drive(&mut self, wire: &Wire, id: RecordId, mut input: Input) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let purpose = Purpose::Record(id);
        loop {
            match entry.step(wire, input) {
                Next::Wait => return,
                Next::Forget => break,
                Next::Load { is_shown } => {
                    return self.port.request(wire, purpose, |op| StoreOp::Load {
                        op,
                        ids: vec![id],
                        is_shown,
                    });
                }
                Next::Put(record) => {
                    let call_bytes = entry.home().map_or(0, |home| home.bytes);
                    let put = |op| StoreOp::Put { op, record, call_bytes };
                    return self.port.request(wire, purpose, put);
                }
                Next::Settled(jobs, record) => {
                    self.events.extend(jobs.into_iter().filter_map(|job| {
                        Some(match job.verdict {
                            Ok(()) => RecordEvent::Admitted(job.waiter?, record.clone()),
                            Err(why) => RecordEvent::Refused(job.waiter?, why),
                        })
                    }));
                    if entry.watch.is_some() {
                        if record.outcome().is_none() {
                            self.refreshes
                                .set(id, wire.now.after(entry.time_to_refresh(wire, &record)));
                        }
                        self.events.push_back(RecordEvent::Observed(record));
                    }
                }
                Next::Failed(jobs, why) => {
                    self.events.extend(refusals(jobs, &why));
                    self.refreshes.set(id, wire.now.after(RETRY_AFTER));
                }
                Next::Lost(jobs, why) => {
                    self.events.extend(refusals(jobs, &why));
                    self.events.extend(entry.watch.is_some().then_some(RecordEvent::Gone(id, why)));
                }
            }
            input = Input::Wake;
        }
        self.entries.remove(&id);
        self.refreshes.clear(&id);
    }
}

impl Shrink for Records {
    fn shrink(&mut self) {
        self.entries.shrink();
        self.refreshes.shrink();
        self.port.shrink();
        self.events.shrink_to_fit();
    }
}

fn refusals(jobs: Vec<Job>, why: &Rejection) -> impl Iterator<Item = RecordEvent> {
    jobs.into_iter().filter_map(|job| Some(RecordEvent::Refused(job.waiter?, why.clone())))
}
