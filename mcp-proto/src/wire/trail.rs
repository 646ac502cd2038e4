//! The audit entries of the requests that are open, and of those that have just ended.

use std::{collections::VecDeque, time::Duration};

use crate::{
    AuditEntry, CallId, Now, RequestEnd,
    collections::{IdMap, Shrink},
    store::RecordId,
};

/// Names a request's entry. The default names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Ticket(u64);

#[derive(Debug, Default)]
pub(crate) struct Trail {
    open: IdMap<Ticket, Open>,
    ended: VecDeque<Open>,
    last_ticket: u64,
}

#[derive(Debug)]
struct Open {
    entry: AuditEntry,
    began: Duration,
    /// Its call has a record, and so outlasts the reply to its request.
    outlasts_reply: bool,
}

impl Trail {
    pub(crate) fn open(&mut self, now: Now, entry: AuditEntry) -> Ticket {
        self.last_ticket += 1;
        let ticket = Ticket(self.last_ticket);
        self.open.insert(ticket, Open { entry, began: now.mono, outlasts_reply: false });
        ticket
    }

    pub(crate) fn entry(&mut self, ticket: Ticket) -> Option<&mut AuditEntry> {
        Some(&mut self.open.get_mut(&ticket)?.entry)
    }

    /// From now on only [`Self::end_call`] ends the entry.
    pub(crate) fn keep_for_call(&mut self, ticket: Ticket) {
        if let Some(open) = self.open.get_mut(&ticket) {
            open.outlasts_reply = true;
        }
    }

    pub(crate) fn end_request(&mut self, ticket: Ticket, end: RequestEnd) {
        if self.open.get(&ticket).is_some_and(|open| !open.outlasts_reply) {
            self.end(ticket, end);
        }
    }

    pub(crate) fn end_call(
        &mut self,
        ticket: Ticket,
        (call, task): (CallId, Option<RecordId>),
        end: RequestEnd,
    ) {
        if let Some(entry) = self.entry(ticket) {
            (entry.call, entry.task_id) = (Some(call), task.map(String::from));
        }
        self.end(ticket, end);
    }

    pub(crate) fn poll(&mut self, now: Now) -> Option<AuditEntry> {
        let Open { mut entry, began, .. } = self.ended.pop_front()?;
        entry.duration = now.mono.saturating_sub(began);
        Some(entry)
    }

    /// How many entries wait to be taken.
    pub(crate) fn backlog(&self) -> usize {
        self.ended.len()
    }

    #[cfg(feature = "testing")]
    pub(crate) fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    fn end(&mut self, ticket: Ticket, end: RequestEnd) {
        if let Some(mut open) = self.open.remove(&ticket) {
            open.entry.end = end;
            self.ended.push_back(open);
        }
    }
}

impl Shrink for Trail {
    fn shrink(&mut self) {
        self.open.shrink();
        self.ended.shrink_to_fit();
    }
}
