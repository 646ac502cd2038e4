//! One store for all of a server's sessions, so that a task outlives the connection that made it.

use std::{sync::Arc, time::Duration};

use mcp_proto::{
    Limits, Now, ServerSession,
    budget::Caller,
    store::{RecordId, ReplicaId, StoreEvent, StoreOp},
};

use super::{
    Server,
    budget::{Budget, Watch, Watcher},
    replica::{Notice, Replica},
    serving::{Job, Serving},
};
use crate::{BoxFuture, hub::Hub, runtime::SharedRuntime, store::Store};

pub(super) struct Storage {
    /// Without a replica, the records are in here.
    pub(super) budget: Arc<Budget>,
    pub(super) replica: Option<Box<dyn AnyReplica>>,
}

/// What a server needs of its [`Replica`]. As a trait it keeps that code out of a server that has no
/// shared store.
pub(super) trait AnyReplica: Send + Sync {
    fn id(&self) -> ReplicaId;

    fn start(&self, server: &Server, runtime: &SharedRuntime);

    /// Begins an operation under the lock of `hub`. Returns what is left to do after that.
    fn execute(&self, hub: &Arc<Hub<Serving>>, caller: &Caller, op: StoreOp) -> Option<Job>;

    fn announce(&self, notice: &Notice);

    #[cfg(feature = "http")]
    fn begin_drain(&self);

    fn drain(&self, patience: Duration) -> BoxFuture<'_, ()>;
}

/// Makes a server's replica, given its limits, its lease and its budget.
pub(super) type Join =
    Box<dyn FnOnce(&Limits, Duration, Arc<Budget>) -> Box<dyn AnyReplica> + Send + Sync>;

pub(super) fn join(store: Box<dyn Store>) -> Join {
    Box::new(|limits, lease, budget| Box::new(Replica::new(store, limits, lease, budget)))
}

impl Storage {
    /// Carries out an operation for `session`, whose hub is locked. What cannot be done under that
    /// lock is added to `jobs`, or left for [`Budget::evict`].
    pub(super) fn execute(
        &self,
        (hub, session, caller): (&Arc<Hub<Serving>>, &mut ServerSession, &Caller),
        now: Now,
        op: StoreOp,
        jobs: &mut Vec<Job>,
    ) {
        let Some(replica) = &self.replica else {
            let sender = Watcher(Arc::downgrade(hub) as _);
            return self.budget.execute(now.unix, (&sender, caller), op, |watcher, event| {
                if *watcher == sender {
                    return session.handle_store(now, event);
                }
                // As jobs of the sender, its notices keep their order.
                let other = watcher.clone();
                jobs.push(Job::Store(Box::new(move || other.tell(event))));
            });
        };
        match &op {
            StoreOp::Fetched { id, .. } => return self.fetched(now, *id),
            StoreOp::Put { op, record, call_bytes, .. } => {
                let reserve = |it: &mut mcp_proto::store::Budget| {
                    it.reserve(now.unix, caller, record, *call_bytes)
                };
                if let Err(busy) = self.budget.with(now.unix, reserve) {
                    return session.handle_store(now, StoreEvent::Refused(*op, busy));
                }
            }
            _ => {}
        }
        jobs.extend(replica.execute(hub, caller, op));
    }

    /// A record's outcome has reached its owner. Its charge may be on another replica.
    pub(super) fn fetched(&self, now: Now, id: RecordId) {
        let is_ours = self.budget.with(now.unix, |budget| budget.fetched(now.unix, id));
        if !is_ours && let Some(replica) = &self.replica {
            replica.announce(&Notice::Fetched(id));
        }
    }
}

impl AnyReplica for Arc<Replica> {
    fn id(&self) -> ReplicaId {
        self.id
    }

    fn start(&self, server: &Server, runtime: &SharedRuntime) {
        Replica::start(self, server, runtime);
    }

    fn execute(&self, hub: &Arc<Hub<Serving>>, caller: &Caller, op: StoreOp) -> Option<Job> {
        let rest = self.begin(hub, op)?;
        let (replica, hub, caller) = (self.clone(), hub.clone(), caller.clone());
        Some(Job::Store(Box::new(move || replica.finish(&hub, caller, rest))))
    }

    fn announce(&self, notice: &Notice) {
        Replica::announce(self, notice);
    }

    #[cfg(feature = "http")]
    fn begin_drain(&self) {
        Replica::begin_drain(self);
    }

    fn drain(&self, patience: Duration) -> BoxFuture<'_, ()> {
        Box::pin(Replica::drain(self, patience))
    }
}

impl Watch for Hub<Serving> {
    fn handle_store(self: Arc<Self>, event: StoreEvent) {
        self.with(|serving, now| serving.session.handle_store(now, event));
    }
}
