//! A server's link to a store that it shares with its replicas.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_proto::{
    Limits,
    store::{Record, RecordId, StoreEvent, StoreOp, Watchers},
};

pub(super) use self::notice::Notice;
use self::{channel::Outbox, homes::Homes};
use super::{Serving, budget::Budget};
use crate::{
    Error,
    error::withhold,
    future::{guarded, within},
    hub::Hub,
    random::random_id,
    runtime::SharedRuntime,
    store::Store,
    sync::{Condition, lock},
};

mod channel;
mod homes;
mod notice;

/// After an outage of the store every lease looks lapsed, and a session would fail the record. So a
/// load that finds one waits this long for the home to renew it, and then loads again.
pub(super) const GRACE: Duration = Duration::from_secs(2);

type Session = Arc<Hub<Serving>>;

pub(crate) struct Replica {
    store: Box<dyn Store>,
    /// Tells its own messages on the channel from the others'.
    name: String,
    store_timeout: Duration,
    budget: Arc<Budget>,
    /// A session is kept alive while it watches, since it may have an outcome yet to store.
    watchers: Mutex<Watchers<Session>>,
    homes: Mutex<Homes>,
    outbox: Mutex<Outbox>,
    /// Notified when the last home goes, and when the outbox changes.
    changed: Condition,
    /// Present while the channel's task runs.
    runtime: Mutex<Option<SharedRuntime>>,
}

/// The part of an operation that must wait until its session is unlocked.
pub(crate) enum Deferred {
    Tell(Vec<Session>, StoreEvent),
    Run(StoreOp),
}

impl Replica {
    pub(super) fn new(store: Box<dyn Store>, limits: Limits, budget: Arc<Budget>) -> Arc<Self> {
        let (watchers, homes, outbox, changed, runtime) = Default::default();
        let (name, store_timeout) = (random_id(), limits.store_timeout);
        let replica = Arc::new(Self {
            store,
            name,
            store_timeout,
            budget,
            watchers,
            homes,
            outbox,
            changed,
            runtime,
        });
        let weak = Arc::downgrade(&replica);
        replica.budget.delete_with(move |tombstone| {
            if let Some(replica) = weak.upgrade() {
                replica.delete(tombstone);
            }
        });
        replica
    }

    /// Does the part of `op` that must keep its order, under the session's lock.
    pub(super) fn begin(&self, session: &Session, op: StoreOp) -> Option<Deferred> {
        match op {
            StoreOp::Watch(id) => {
                lock(&self.watchers).add(id, session.clone());
                None
            }
            StoreOp::Unwatch(id) => {
                lock(&self.watchers).remove(id, |watcher| Arc::ptr_eq(watcher, session));
                if lock(&self.homes).remove(id, session) {
                    self.budget.with(session.runtime.now().unix, |budget| budget.leave(id));
                }
                if lock(&self.homes).is_empty() {
                    self.changed.notify_all();
                }
                None
            }
            StoreOp::Signal { id, payload, .. } => {
                self.announce(&Notice::Signal(id, payload.clone()));
                Some(Deferred::Tell(self.watchers_of(id), StoreEvent::Signal(id, payload)))
            }
            StoreOp::Put { ref record, .. } if record.revision() == 1 => {
                lock(&self.homes).add(record.id(), session);
                Some(Deferred::Run(op))
            }
            _ => Some(Deferred::Run(op)),
        }
    }

    pub(super) fn finish(self: Arc<Self>, session: &Session, deferred: Deferred) {
        match deferred {
            Deferred::Tell(sessions, event) => tell(&sessions, &event),
            Deferred::Run(op) => session.runtime.spawn(Box::pin(self.run(session.clone(), op))),
        }
    }

    /// Gives the handlers that run here `patience` to finish, and fails the rest.
    pub(super) async fn drain(&self, patience: Duration) {
        let Some(runtime) = lock(&self.runtime).clone() else { return };
        let finished = || lock(&self.homes).is_empty().then_some(());
        within(&*runtime, patience, self.changed.until(finished)).await;
        let unfinished = lock(&self.homes).sessions();
        for session in unfinished {
            session.with(|serving, now| serving.session.shut_down(now));
        }
        let flushed = || finished().filter(|()| lock(&self.outbox).is_empty());
        within(&*runtime, self.store_timeout, self.changed.until(flushed)).await;
    }

    async fn run(self: Arc<Self>, session: Session, op: StoreOp) {
        let (StoreOp::Load { op: id, .. }
        | StoreOp::Put { op: id, .. }
        | StoreOp::List { op: id, .. }) = op
        else {
            return;
        };
        let work = async {
            Ok(match &op {
                StoreOp::Load { ids, .. } => {
                    StoreEvent::Loaded(id, self.load(&session, ids).await?)
                }
                StoreOp::List { owner, after, limit, .. } => {
                    StoreEvent::Loaded(id, self.store.list(owner, *after, *limit).await?)
                }
                StoreOp::Put { record, .. } if self.store.put(record).await? => {
                    StoreEvent::Stored(id)
                }
                _ => StoreEvent::Conflict(id),
            })
        };
        let event = self.attempt(&session.runtime, work).await.unwrap_or_else(|error| {
            // The session passes this reason on to callers, and the store's may hold its address.
            let told = withhold("server", "an operation of the store failed", &error);
            StoreEvent::Failed(id, format!("{told}, or try again later"))
        });
        let is_stored = matches!(event, StoreEvent::Stored(_));
        match (&event, &op) {
            (StoreEvent::Loaded(_, records), _) => self.observe(&session.runtime, records),
            (StoreEvent::Stored(_), StoreOp::Put { record, .. }) => {
                self.observe(&session.runtime, std::slice::from_ref(record));
            }
            _ => {}
        }
        session.with(|serving, now| serving.session.handle_store(now, event));
        if is_stored && let StoreOp::Put { record, .. } = &op {
            self.tell_others(&session, record);
        }
    }

    /// Has the budget charge for records as the store holds them.
    fn observe(&self, runtime: &SharedRuntime, records: &[Record]) {
        let now = runtime.now().unix;
        self.budget.with(now, |budget| records.iter().for_each(|it| budget.observe(now, it)));
    }

    /// Deletes a record that the budget has evicted. Whatever comes of that, a home that loads the
    /// record then either ends its call, or is charged for it again.
    fn delete(self: Arc<Self>, tombstone: Record) {
        let Some(runtime) = lock(&self.runtime).clone() else { return };
        runtime.clone().spawn(Box::pin(async move {
            let _ = self.attempt(&runtime, async { self.store.put(&tombstone).await }).await;
            tell(&self.watchers_of(tombstone.id()), &StoreEvent::Changed(tombstone.id(), u64::MAX));
        }));
    }

    async fn load(&self, session: &Session, ids: &[RecordId]) -> Result<Vec<Record>, Error> {
        let records = self.store.load(ids).await?;
        let now = session.runtime.now().unix;
        let would_fail =
            |it: &Record| it.has_lapsed(now) && !lock(&self.homes).is_home(it.id(), session);
        if !records.iter().any(would_fail) {
            return Ok(records);
        }
        session.runtime.sleep(GRACE.min(self.store_timeout * 3 / 4)).await;
        self.store.load(ids).await
    }

    /// The writer must have heard of its put first, since another session may answer with a signal.
    fn tell_others(&self, writer: &Session, record: &Record) {
        let (id, revision) = (record.id(), record.revision());
        // No other session knows a new record's id.
        if revision > 1 {
            self.announce(&Notice::Changed(id, revision));
            let mut others = self.watchers_of(id);
            others.retain(|watcher| !Arc::ptr_eq(watcher, writer));
            tell(&others, &StoreEvent::Changed(id, revision));
        }
    }

    fn watchers_of(&self, id: RecordId) -> Vec<Session> {
        lock(&self.watchers).of(id).to_vec()
    }

    /// Runs the store's code, which may be the application's.
    async fn attempt<T>(
        &self,
        runtime: &SharedRuntime,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = self.store_timeout;
        match within(&**runtime, limit, guarded("the store", work)).await {
            Some(outcome) => outcome.unwrap_or_else(|| Err("it panicked".into())),
            None => Err(format!("no reply within {limit:?}").into()),
        }
    }
}

fn tell(sessions: &[Session], event: &StoreEvent) {
    for session in sessions {
        session.with(|serving, now| serving.session.handle_store(now, event.clone()));
    }
}
