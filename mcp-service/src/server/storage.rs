//! One store for all of a server's sessions, so that a task outlives the connection that made it.

use std::sync::Arc;

use mcp_proto::{
    Now, ServerSession,
    budget::Caller,
    store::{RecordId, StoreEvent, StoreOp},
};

use super::{
    budget::{Budget, Watch, Watcher},
    replica::{Notice, Replica},
    serving::{Job, Serving},
};
use crate::hub::Hub;

pub(super) struct Storage {
    /// Without a replica, the records are in here.
    pub(super) budget: Arc<Budget>,
    pub(super) replica: Option<Arc<Replica>>,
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
        if let Some(rest) = replica.begin(hub, op) {
            let (replica, hub, caller) = (replica.clone(), hub.clone(), caller.clone());
            jobs.push(Job::Store(Box::new(move || replica.finish(&hub, caller, rest))));
        }
    }

    /// A record's outcome has reached its owner. Its charge may be on another replica.
    pub(super) fn fetched(&self, now: Now, id: RecordId) {
        let is_ours = self.budget.with(now.unix, |budget| budget.fetched(now.unix, id));
        if !is_ours && let Some(replica) = &self.replica {
            replica.announce(&Notice::Fetched(id));
        }
    }
}

impl Watch for Hub<Serving> {
    fn handle_store(self: Arc<Self>, event: StoreEvent) {
        self.with(|serving, now| serving.session.handle_store(now, event));
    }
}
