//! A server's link to a store that it shares with its replicas.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_proto::{
    Limits,
    store::{MemoryLimits, Record, RecordId, StoreEvent, StoreFull, StoreOp},
};

use self::channel::Outbox;
pub(super) use self::notice::Notice;
use super::Serving;
use crate::{
    Error,
    error::withhold,
    future::{guarded, within},
    hub::Hub,
    random::random_id,
    runtime::SharedRuntime,
    store::Store,
    sync::{Condition, Flag, lock},
};

mod channel;
mod notice;

/// After an outage every lease looks lapsed. So a reader waits this long, and looks again.
pub(super) const GRACE: Duration = Duration::from_secs(2);

type Session = Arc<Hub<Serving>>;

pub(crate) struct Replica {
    store: Box<dyn Store>,
    /// Tells its own messages from the others'.
    name: String,
    limits: Limits,
    capacity: MemoryLimits,
    state: Mutex<State>,
    /// Of the homes and the outbox.
    changed: Condition,
}

#[derive(Default)]
struct State {
    /// A session is kept alive while it watches, since it may have an outcome yet to store.
    watchers: HashMap<RecordId, Vec<Session>>,
    homes: HashMap<RecordId, Home>,
    home_bytes: usize,
    outbox: Outbox,
    /// Present while the channel's task runs.
    runtime: Option<SharedRuntime>,
}

/// A record whose handler runs here.
struct Home {
    session: Session,
    bytes: usize,
    is_stored: Arc<Flag>,
}

/// What an operation leaves to be done, once its session is unlocked.
pub(crate) enum Sequel {
    Tell(Vec<Session>, StoreEvent),
    Run(StoreOp),
}

impl Replica {
    pub(super) fn new(store: Box<dyn Store>, limits: Limits, capacity: MemoryLimits) -> Self {
        let (state, changed) = Default::default();
        Self { store, name: random_id(), limits, capacity, state, changed }
    }

    /// Does the part of `op` that must keep its order, under the session's lock.
    pub(super) fn begin(&self, session: &Session, op: StoreOp) -> Option<Sequel> {
        let mut state = lock(&self.state);
        match &op {
            StoreOp::Watch(id) => state.watchers.entry(*id).or_default().push(session.clone()),
            StoreOp::Unwatch(id) => {
                if state.unwatch(*id, session) {
                    drop(state);
                    self.changed.notify_all();
                }
            }
            StoreOp::Signal { id, payload, .. } => {
                let watchers = state.watchers_of(*id);
                drop(state);
                self.announce(&Notice::Signal(*id, payload.clone()));
                return Some(Sequel::Tell(watchers, StoreEvent::Signal(*id, payload.clone())));
            }
            StoreOp::Put { op: reply_to, record, .. } if record.revision() == 1 => {
                let MemoryLimits { max_records, max_bytes, .. } = self.capacity;
                if state.homes.len() >= max_records || state.home_bytes >= max_bytes {
                    let full = StoreEvent::Failed(*reply_to, StoreFull::default().to_string());
                    return Some(Sequel::Tell(vec![session.clone()], full));
                }
                let (session, bytes) = (session.clone(), record.weight());
                state.home_bytes += bytes;
                state.homes.insert(record.id(), Home { session, bytes, is_stored: Arc::default() });
                return Some(Sequel::Run(op));
            }
            _ => return Some(Sequel::Run(op)),
        }
        None
    }

    pub(super) fn finish(self: Arc<Self>, session: &Session, sequel: Sequel) {
        match sequel {
            Sequel::Tell(sessions, event) => tell(&sessions, &event),
            Sequel::Run(op) => session.runtime.spawn(Box::pin(self.run(session.clone(), op))),
        }
    }

    /// Set once the new record with this id has been stored.
    pub(super) fn is_stored(&self, id: RecordId) -> Option<Arc<Flag>> {
        Some(lock(&self.state).homes.get(&id)?.is_stored.clone())
    }

    /// Gives the handlers that run here `patience` to finish, and fails the rest.
    pub(super) async fn drain(&self, patience: Duration) {
        let Some(runtime) = lock(&self.state).runtime.clone() else { return };
        let until = |is_done: fn(&State) -> bool| {
            self.changed.until(move || is_done(&lock(&self.state)).then_some(()))
        };
        within(&*runtime, patience, until(|state| state.homes.is_empty())).await;
        let homes = Vec::from_iter(lock(&self.state).homes.values().map(|it| it.session.clone()));
        for session in homes {
            session.with(|serving, now| serving.session.shut_down(now));
        }
        let is_flushed = |state: &State| state.homes.is_empty() && state.outbox.is_empty();
        within(&*runtime, self.limits.store_timeout, until(is_flushed)).await;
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
            // The session tells callers the reason, and a store's own may hold its address.
            let told = withhold("server", "an operation of the store failed", &error);
            StoreEvent::Failed(id, format!("{told}, or try again later"))
        });
        let is_stored = matches!(event, StoreEvent::Stored(_));
        session.with(|serving, now| serving.session.handle_store(now, event));
        if let (true, StoreOp::Put { record, .. }) = (is_stored, &op) {
            self.spread(&session, record);
        }
    }

    async fn load(&self, session: &Session, ids: &[RecordId]) -> Result<Vec<Record>, Error> {
        let records = self.store.load(ids).await?;
        let now = session.runtime.now().unix;
        let would_fail =
            |it: &Record| it.has_lapsed(now) && !lock(&self.state).is_home(it.id(), session);
        if !records.iter().any(would_fail) {
            return Ok(records);
        }
        session.runtime.sleep(GRACE.min(self.limits.store_timeout * 3 / 4)).await;
        self.store.load(ids).await
    }

    /// Comes after the writer has been told, since others may answer with a signal for it.
    fn spread(&self, writer: &Session, record: &Record) {
        let (id, revision) = (record.id(), record.revision());
        // Nobody else knows a new record's id.
        if revision == 1 {
            return self.is_stored(id).iter().for_each(|flag| flag.set());
        }
        self.announce(&Notice::Changed(id, revision));
        let mut others = lock(&self.state).watchers_of(id);
        others.retain(|watcher| !Arc::ptr_eq(watcher, writer));
        tell(&others, &StoreEvent::Changed(id, revision));
    }

    /// Runs the store's code, which may be the application's.
    async fn attempt<T>(
        &self,
        runtime: &SharedRuntime,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = self.limits.store_timeout;
        match within(&**runtime, limit, guarded("the store", work)).await {
            Some(outcome) => outcome.unwrap_or_else(|| Err("it panicked".into())),
            None => Err(format!("no reply within {limit:?}").into()),
        }
    }
}

impl State {
    fn watchers_of(&self, id: RecordId) -> Vec<Session> {
        self.watchers.get(&id).cloned().unwrap_or_default()
    }

    fn is_home(&self, id: RecordId, session: &Session) -> bool {
        self.homes.get(&id).is_some_and(|home| Arc::ptr_eq(&home.session, session))
    }

    /// Returns whether that was the last home.
    fn unwatch(&mut self, id: RecordId, session: &Session) -> bool {
        let watchers = self.watchers.entry(id).or_default();
        watchers.retain(|watcher| !Arc::ptr_eq(watcher, session));
        if watchers.is_empty() {
            self.watchers.remove(&id);
        }
        let home = self.is_home(id, session).then(|| self.homes.remove(&id)).flatten();
        home.inspect(|home| self.home_bytes -= home.bytes).is_some() && self.homes.is_empty()
    }
}

fn tell(sessions: &[Session], event: &StoreEvent) {
    for session in sessions {
        session.with(|serving, now| serving.session.handle_store(now, event.clone()));
    }
}
