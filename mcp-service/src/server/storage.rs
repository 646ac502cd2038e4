//! One store for all of a server's sessions, so that a task outlives the connection that made it.

use std::sync::{Arc, Mutex, Weak};

use mcp_proto::{
    Now, ServerSession,
    store::{MemoryStore, StoreOp},
};

use super::{
    replica::Replica,
    serving::{Job, Serving},
};
use crate::{hub::Hub, sync::lock};

pub(super) enum Storage {
    Memory(Box<Mutex<MemoryStore<Watcher>>>),
    Shared(Arc<Replica>),
}

impl Storage {
    /// Carries out an operation for `session`, whose hub is locked. What cannot be done under that
    /// lock is added to `jobs`.
    pub(super) fn execute(
        &self,
        hub: &Arc<Hub<Serving>>,
        session: &mut ServerSession,
        now: Now,
        op: StoreOp,
        jobs: &mut Vec<Job>,
    ) {
        match self {
            Self::Memory(store) => {
                let sender = Watcher(Arc::downgrade(hub));
                lock(store).execute(now.unix, &sender, op, |watcher, event| {
                    if *watcher == sender {
                        return session.handle_store(now, event);
                    }
                    let other = watcher.0.clone();
                    jobs.push(Job::Store(Box::new(move || {
                        if let Some(other) = other.upgrade() {
                            other.with(|serving, now| serving.session.handle_store(now, event));
                        }
                    })));
                });
            }
            Self::Shared(replica) => {
                if let Some(rest) = replica.begin(hub, op) {
                    let (replica, hub) = (replica.clone(), hub.clone());
                    jobs.push(Job::Store(Box::new(move || replica.finish(&hub, rest))));
                }
            }
        }
    }
}

/// Names a session to the store in memory.
#[derive(Clone)]
pub(super) struct Watcher(Weak<Hub<Serving>>);

impl PartialEq for Watcher {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}
