//! A server's link to a store that it shares with its replicas.

use std::{
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_lite::future::or;
use mcp_proto::{
    Limits,
    budget::Caller,
    store::{Record, RecordId, ReplicaId, Roster, StoreEvent, StoreOp, Watchers},
};

pub(super) use self::notice::Notice;
use self::{
    channel::Outbox, doubts::Doubts, drain::Drain, gate::Gate, homes::Homes, reading::Reading,
    task_list::TaskList,
};
use super::{Server, Serving, Shared, budget::Budget};
use crate::{
    Error,
    error::withhold,
    future::{guarded, within},
    hub::Hub,
    item::ItemKind,
    random::system_entropy,
    runtime::SharedRuntime,
    store::Store,
    sync::{Bell, Condition, lock},
};

mod catch_up;
mod channel;
mod doubts;
mod drain;
mod gate;
mod homes;
mod lease;
mod notice;
mod own_note;
mod reading;
mod rescue;
mod task_list;

const RETRY_PAUSE: Duration = Duration::from_millis(250);

type Session = Arc<Hub<Serving>>;

pub(crate) struct Replica {
    pub(super) id: ReplicaId,
    store: Box<dyn Store>,
    store_timeout: Duration,
    budget: Arc<Budget>,
    gate: Gate,
    /// A session is kept alive while it watches, since it may have an outcome yet to store.
    watchers: Mutex<Watchers<Session>>,
    homes: Mutex<Homes>,
    roster: Mutex<Roster>,
    tasks: TaskList,
    doubts: Doubts,
    drain: Drain,
    outbox: Mutex<Outbox>,
    /// Notified when the last home goes, and when the outbox changes.
    changed: Condition,
    renew_now: Bell,
    renewed: Bell,
    catch_up: Bell,
    /// Present while the background task runs.
    runtime: Mutex<Option<SharedRuntime>>,
}

/// The part of an operation that must wait until its session is unlocked.
pub(crate) enum Deferred {
    Tell(Vec<Session>, StoreEvent),
    Run(StoreOp),
}

impl Replica {
    pub(super) fn new(
        store: Box<dyn Store>,
        limits: &Limits,
        lease: Duration,
        budget: Arc<Budget>,
    ) -> Arc<Self> {
        let id = ReplicaId::random(&system_entropy());
        let replica = Arc::new(Self {
            id,
            store,
            store_timeout: limits.store_timeout,
            budget,
            gate: Gate::default(),
            watchers: Mutex::default(),
            homes: Mutex::default(),
            roster: Roster::new(id, lease, limits).into(),
            tasks: TaskList::default(),
            doubts: Doubts::default(),
            drain: Drain::default(),
            outbox: Mutex::default(),
            changed: Condition::default(),
            renew_now: Bell::default(),
            renewed: Bell::default(),
            catch_up: Bell::default(),
            runtime: Mutex::default(),
        });
        let weak = Arc::downgrade(&replica);
        replica.budget.delete_with(move |tombstone| {
            if let Some(replica) = weak.upgrade() {
                replica.delete(tombstone);
            }
        });
        replica
    }

    /// Joins the other replicas, for as long as the server and the runtime last.
    pub(crate) fn start(self: &Arc<Self>, server: &Server, runtime: &SharedRuntime) {
        struct Running(Arc<Replica>);

        impl Drop for Running {
            fn drop(&mut self) {
                *lock(&self.0.runtime) = None;
            }
        }

        self.drain.forget();
        match &mut *lock(&self.runtime) {
            Some(_) => return,
            none => *none = Some(runtime.clone()),
        }
        let (running, server, on) =
            (Running(self.clone()), Arc::downgrade(&server.0), runtime.clone());
        runtime.spawn(Box::pin(async move {
            let replica = &*running.0;
            let channel = or(replica.listen(&server, &on), replica.speak(&server, &on));
            let notes = or(lease::keep(replica, &server, &on), replica.tasks.keep(replica, &on));
            let repairs = or(rescue::run(replica, &server, &on), catch_up::run(replica, &on));
            or(notes, or(channel, repairs)).await;
            drop(running);
        }));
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
                self.leave(id, session);
                None
            }
            StoreOp::Signal { id, payload, .. } => {
                self.announce(&Notice::Signal(id, payload.clone()));
                Some(Deferred::Tell(self.watchers_of(id), StoreEvent::Signal(id, payload)))
            }
            StoreOp::Put { ref record, .. } => {
                let mut homes = lock(&self.homes);
                if record.revision() == 1 {
                    homes.add(record.id(), session);
                }
                if let Some(home) =
                    homes.get(record.id(), session).filter(|_| record.is_resumable())
                {
                    home.is_released = record.home().is_none();
                    self.tasks.add(record.id());
                }
                Some(Deferred::Run(op))
            }
            _ => Some(Deferred::Run(op)),
        }
    }

    pub(super) fn finish(self: Arc<Self>, session: &Session, caller: Caller, deferred: Deferred) {
        match deferred {
            Deferred::Tell(sessions, event) => tell(&sessions, &event),
            Deferred::Run(op) => {
                session.runtime.spawn(Box::pin(self.run(session.clone(), caller, op)))
            }
        }
    }

    /// From now on it takes over no tasks.
    pub(super) fn begin_drain(&self) {
        self.drain.begin();
        self.renew_now.ring();
    }

    /// Gives the handlers that run here `patience` to finish, and then gives up the rest.
    pub(super) async fn drain(&self, patience: Duration) {
        let Some(runtime) = lock(&self.runtime).clone() else { return };
        self.begin_drain();
        self.drain.run(self, &*runtime, patience).await;
    }

    /// Every load and put of a session goes through here.
    async fn run(self: Arc<Self>, session: Session, caller: Caller, op: StoreOp) {
        let (StoreOp::Load { op: id, .. }
        | StoreOp::Put { op: id, .. }
        | StoreOp::List { op: id, .. }) = op
        else {
            return;
        };
        let written = if let StoreOp::Put { record, .. } = &op { Some(record) } else { None };
        let (mut is_sent, mut reading) = (false, Reading::new(self.budget.clone(), caller));
        let work = async {
            if let Some(task) = written.filter(|record| record.is_resumable()) {
                self.tasks.stored(task.id()).await;
            }
            let _pass = self.gate.enter().await;
            is_sent = true;
            Ok(match written {
                Some(record) if self.store.put(record).await? => StoreEvent::Stored(id),
                Some(_) => StoreEvent::Conflict(id),
                None => match reading.run(&*self.store, &*session.runtime, &op).await? {
                    Ok(records) => StoreEvent::Loaded(id, records),
                    Err(busy) => StoreEvent::Refused(id, busy),
                },
            })
        };
        let mut event = self.attempt(&session.runtime, work).await.unwrap_or_else(|error| {
            // The session passes this reason on to callers, and the store's may hold its address.
            let told = withhold("server", "an operation of the store failed", &error);
            StoreEvent::Failed(id, format!("{told}, or try again later"))
        });
        let is_stored = matches!(event, StoreEvent::Stored(_));
        match (&mut event, written) {
            (StoreEvent::Loaded(_, records), _) => {
                self.observe(&session.runtime, records);
                let (now, mut roster) = (session.runtime.now(), lock(&self.roster));
                records.iter_mut().for_each(|record| roster.judge(now, record));
            }
            (StoreEvent::Stored(_), Some(record)) => {
                self.observe(&session.runtime, std::slice::from_ref(record));
                // The session may have stopped waiting just before.
                if record.revision() == 1 && !lock(&self.homes).contains(record.id()) {
                    self.doubt(record.id());
                }
            }
            (StoreEvent::Failed(..), Some(record)) if is_sent => self.doubt(record.id()),
            _ => {}
        }
        session.with(|serving, now| serving.session.handle_store(now, event));
        if let Some(record) = written.filter(|_| is_stored) {
            self.tell_others(&session, record);
        }
    }

    /// If `session` was a record's home, it is no longer.
    fn leave(&self, id: RecordId, session: &Session) {
        let Some(home) = lock(&self.homes).remove(id, session) else { return };
        self.budget.with(session.runtime.now().unix, |budget| budget.leave(id));
        if !home.is_released {
            self.tasks.remove(id);
        }
        if lock(&self.homes).is_empty() {
            self.changed.notify_all();
        }
    }

    fn doubt(&self, id: RecordId) {
        if !self.doubts.add(id) {
            lock(&self.outbox).note_loss();
            self.catch_up.ring();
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
            let deleting = async {
                let _pass = self.gate.enter().await;
                self.store.put(&tombstone).await
            };
            let _ = self.attempt(&runtime, deleting).await;
            self.tell_watchers(tombstone.id(), u64::MAX);
        }));
    }

    /// The tools whose tasks it would take over.
    fn resumable_tools(&self, server: &Weak<Shared>) -> Vec<String> {
        let server = server.upgrade().filter(|_| self.drain.is_serving());
        server.map_or_else(Vec::new, |server| {
            let tools = server.handlers.catalog.range(ItemKind::Tool, 0, usize::MAX);
            let tools = tools.iter().filter_map(|(_, entry)| entry.as_tool());
            let resumable = tools.filter(|tool| tool.is_resumable());
            resumable.map(|tool| tool.definition().name.clone()).collect()
        })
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

    fn tell_everyone(&self, id: RecordId, revision: u64) {
        self.announce(&Notice::Changed(id, revision));
        self.tell_watchers(id, revision);
    }

    fn tell_watchers(&self, id: RecordId, revision: u64) {
        tell(&self.watchers_of(id), &StoreEvent::Changed(id, revision));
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
