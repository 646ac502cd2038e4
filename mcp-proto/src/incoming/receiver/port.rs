//! The operations that a session has asked of its store.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use smallvec::SmallVec;

use super::waiters::WaiterId;
use crate::{
    Json, Limits,
    budget::DEFAULT_BYTES,
    collections::Shrink,
    store::{MemoryLimits, MemoryStore, OpId, RecordId, StoreEvent, StoreOp},
    wire::Wire,
};

const MAX_QUEUED_SIGNALS: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Port {
    queue: VecDeque<StoreOp>,
    /// All have the same timeout, so the first is the first to be overdue.
    pending: BTreeMap<OpId, (Purpose, Duration)>,
    last_op: u64,
    /// The store of a session that has no external one.
    private: Option<Box<MemoryStore<()>>>,
}

/// What an operation's reply is for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    Record(RecordId),
    List(WaiterId),
}

impl Port {
    /// Queues an operation that has a reply.
    pub(super) fn request(
        &mut self,
        wire: &Wire,
        purpose: Purpose,
        op: impl FnOnce(OpId) -> StoreOp,
    ) {
        self.last_op += 1;
        let deadline = wire.now.after(wire.settings.limits.store_timeout);
        self.pending.insert(OpId(self.last_op), (purpose, deadline));
        self.queue.push_back(op(OpId(self.last_op)));
    }

    /// Queues an operation that has none.
    pub(super) fn notify(&mut self, op: StoreOp) {
        self.queue.push_back(op);
    }

    /// A signal is dropped if the store is far behind.
    pub(super) fn signal(&mut self, id: RecordId, payload: Json) {
        if self.queue.len() < MAX_QUEUED_SIGNALS {
            self.notify(StoreOp::Signal { id, payload });
        }
    }

    /// What a reply is for, unless it comes too late.
    pub(super) fn settle(&mut self, op: OpId) -> Option<Purpose> {
        self.pending.remove(&op).map(|(purpose, _)| purpose)
    }

    /// The operation that has waited longest, and its deadline. The private store cannot be late.
    pub(super) fn oldest(&self, wire: &Wire) -> Option<(OpId, Duration)> {
        let (op, (_, deadline)) = self.pending.first_key_value()?;
        wire.settings.external_store.then_some((*op, *deadline))
    }

    /// The next operation for an external store.
    pub(super) fn poll(&mut self, wire: &Wire) -> Option<StoreOp> {
        self.queue.pop_front_if(|_| wire.settings.external_store)
    }

    pub(super) fn has_private_work(&self, wire: &Wire) -> bool {
        !self.queue.is_empty() && !wire.settings.external_store
    }

    /// Runs operations on the private store, until it has something to say.
    pub(super) fn poll_private(&mut self, wire: &Wire) -> SmallVec<[StoreEvent; 1]> {
        let mut replies = SmallVec::new();
        while replies.is_empty()
            && let Some(op) = self.queue.pop_front_if(|_| !wire.settings.external_store)
        {
            let store = self.private.get_or_insert_with(|| private_store(&wire.settings.limits));
            store.execute(wire.now.unix, &(), op, |_, event| replies.push(event));
        }
        replies
    }

    pub(super) fn is_idle(&self) -> bool {
        self.pending.is_empty() && self.queue.is_empty()
    }
}

fn private_store(limits: &Limits) -> Box<MemoryStore<()>> {
    let mut store = MemoryStore::new(MemoryLimits::default());
    store.budget().ledger.set_limit(limits.max_held_bytes.saturating_mul(4).max(DEFAULT_BYTES));
    store.into()
}

impl Shrink for Port {
    fn shrink(&mut self) {
        self.queue.shrink_to_fit();
        if self.pending.is_empty() {
            self.pending = BTreeMap::new();
        }
    }
}
