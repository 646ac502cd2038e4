//! Which tasks a page of `tasks/list` shows.

use std::{collections::BTreeSet, ops::Bound};

use crate::{
    RpcError,
    collections::{Shrink, Timers},
    dialect::TaskStyle,
    incoming::Inbound,
    store::{Record, RecordId},
    types::ListTasks,
    wire::Wire,
};

pub(super) const PAGE_SIZE: usize = 100;
const BYTES_PER_ID: usize = 160;

/// The tasks that a peer without a principal has made or fetched. Their ids are its only
/// credential, so it is shown no others.
#[derive(Debug, Default)]
pub(super) struct KnownTasks {
    ids: BTreeSet<RecordId>,
    /// In Unix time.
    expiry: Timers<RecordId>,
}

impl KnownTasks {
    /// Notes that `request` has been let at a task.
    pub(super) fn note(&mut self, wire: &Wire, request: &Inbound, task: &Record) {
        if request.dialect.tasks == TaskStyle::Requested && request.principal().is_none() {
            self.ids.insert(task.id());
            self.expiry.set(task.id(), task.expires_at());
            self.forget_expired(wire);
        }
    }

    /// A task's expiry moves while it runs, and once more when it ends.
    pub(super) fn update(&mut self, task: &Record) {
        if self.ids.contains(&task.id()) {
            self.expiry.set(task.id(), task.expires_at());
        }
    }

    /// A page, and its last id if there is another.
    pub(super) fn page(
        &mut self,
        wire: &Wire,
        after: Option<RecordId>,
    ) -> (Vec<RecordId>, Option<RecordId>) {
        self.forget_expired(wire);
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        let mut known = self.ids.range((start, Bound::Unbounded)).copied();
        let ids = known.by_ref().take(PAGE_SIZE).collect::<Vec<_>>();
        let next = known.next().and(ids.last().copied());
        (ids, next)
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.ids.len() * BYTES_PER_ID
    }

    fn forget_expired(&mut self, wire: &Wire) {
        let capacity = wire.settings.limits.max_list_items;
        while let Some(id) = self.expiry.pop_excess(wire.now.unix, capacity) {
            self.ids.remove(&id);
        }
    }
}

impl Shrink for KnownTasks {
    fn shrink(&mut self) {
        self.ids.shrink();
        self.expiry.shrink();
    }
}

/// The id after which the requested page begins.
pub(super) fn read_cursor(request: &Inbound) -> Result<Option<RecordId>, RpcError> {
    let made_up = || RpcError::invalid_params("this cursor was not given out");
    let cursor = request.parse::<ListTasks>()?.cursor.filter(|cursor| !cursor.is_empty());
    cursor.map(|cursor| RecordId::from_cursor(&cursor).ok_or_else(made_up)).transpose()
}
