//! Requests that wait on a record.

use std::sync::Arc;

use crate::{
    Limits, RpcError,
    collections::{Shrink, Slot, Table},
    incoming::{Inbound, index::ByRequest},
    store::RecordId,
    wire::busy,
};

/// Its entry here, and its record's entry and watch.
const BYTES_PER_WAITER: usize = 768;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WaiterId(Slot);

#[derive(Debug, Default)]
pub(super) struct Waiters {
    table: Table<Waiter>,
    pub(super) by_request: ByRequest<WaiterId>,
    held_bytes: usize,
}

#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) request: Arc<Inbound>,
    /// `None` for a list.
    pub(super) record: Option<RecordId>,
    pub(super) wants: Wants,
    pub(super) stage: Stage,
    /// What its request holds, unless that is counted with a call or a subscription.
    bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wants {
    // These are answered as soon as their job has gone through.
    /// The task that its call has become.
    Announcement,
    Status,
    Acknowledgement,
    List {
        next: Option<RecordId>,
    },

    // These watch the record.
    /// A parked call's next questions, its outcome, or the task that it becomes.
    Round,
    /// `tasks/result`.
    Outcome,
    /// A subscription to the task. Its request is the subscription's to answer.
    Updates {
        /// The [digest](crate::store::Record::digest) of the state that it was last told of.
        shown: Option<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    /// Its job has yet to show whether its sender may see the record.
    Unproven,
    Admitted,
    /// A retry that was cancelled while unproven. If its job goes through the call is cancelled
    /// with it; doing so at once would let anyone who knows the record's id cancel the call.
    Cancelled,
}

impl Waiters {
    /// Those that may wait long get half the room, so that answers and cancellations get through.
    pub(super) fn check_room(&self, wants: Wants, limits: &Limits) -> Result<(), RpcError> {
        let share = if matches!(wants, Wants::Outcome | Wants::Updates { .. }) { 1 } else { 2 };
        if self.table.len() >= limits.max_waiting.saturating_mul(share) {
            return Err(busy("max_waiting"));
        }
        if self.held_bytes > limits.max_held_bytes.saturating_mul(share) {
            return Err(busy("max_held_bytes"));
        }
        Ok(())
    }

    pub(super) fn add(
        &mut self,
        request: Arc<Inbound>,
        record: Option<RecordId>,
        wants: Wants,
    ) -> WaiterId {
        let bytes = if wants.is_subscription() { 0 } else { request.kept_bytes() };
        self.insert(Waiter { request, record, wants, stage: Stage::Unproven, bytes })
    }

    /// Adds the request that started a record's call.
    pub(super) fn add_first(
        &mut self,
        request: Arc<Inbound>,
        of: RecordId,
        wants: Wants,
    ) -> WaiterId {
        self.insert(Waiter { request, record: Some(of), wants, stage: Stage::Unproven, bytes: 0 })
    }

    pub(super) fn remove(&mut self, id: WaiterId) -> Option<Waiter> {
        let waiter = self.table.remove(id.0)?;
        self.held_bytes -= waiter.bytes;
        if !waiter.wants.is_subscription() {
            self.by_request.remove(&waiter.request.address, id);
        }
        Some(waiter)
    }

    pub(super) fn get(&self, id: WaiterId) -> Option<&Waiter> {
        self.table.get(id.0)
    }

    pub(super) fn get_mut(&mut self, id: WaiterId) -> Option<&mut Waiter> {
        self.table.get_mut(id.0)
    }

    /// All of them, oldest first.
    pub(super) fn ids(&self) -> Vec<WaiterId> {
        self.table.find(|_| true).into_iter().map(WaiterId).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.table.len() == 0
    }

    pub(super) fn footprint(&self) -> usize {
        self.held_bytes + self.table.len() * BYTES_PER_WAITER
    }

    #[cfg(feature = "testing")]
    pub(super) fn recount(&self) -> usize {
        self.table.values().map(|waiter| waiter.bytes + BYTES_PER_WAITER).sum()
    }

    #[cfg(feature = "testing")]
    pub(super) fn holds_nothing(&self) -> bool {
        self.is_empty() && self.by_request.is_empty() && self.held_bytes == 0
    }

    fn insert(&mut self, waiter: Waiter) -> WaiterId {
        let request = (!waiter.wants.is_subscription()).then(|| waiter.request.clone());
        self.held_bytes += waiter.bytes;
        let id = WaiterId(self.table.insert(waiter));
        if let Some(request) = request {
            self.by_request.insert(&request.address, id);
        }
        id
    }
}

impl Shrink for Waiters {
    fn shrink(&mut self) {
        self.table.shrink();
        self.by_request.shrink();
    }
}

impl Waiter {
    /// Whether the receiver owes its request a reply.
    pub(super) fn is_owed(&self) -> bool {
        self.stage != Stage::Cancelled && !self.wants.is_subscription()
    }
}

impl Wants {
    pub(super) fn watches(self) -> bool {
        matches!(self, Self::Round | Self::Outcome | Self::Updates { .. })
    }

    fn is_subscription(self) -> bool {
        matches!(self, Self::Updates { .. })
    }
}
