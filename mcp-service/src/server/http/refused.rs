//! Audits the requests that are refused before they reach a session.

use std::time::Duration;

use mcp_proto::{AuditEntry, Message, RequestEnd, User, budget::Caller, http::Refusal};

/// What is known of an HTTP request so far.
pub(super) struct Arrival {
    began: Duration,
    pub(super) user: User,
    pub(super) caller: Caller,
    requests: Vec<AuditEntry>,
}

impl Arrival {
    pub(super) fn new(began: Duration, user: User, caller: Caller) -> Box<Self> {
        Box::new(Self { began, user, caller, requests: Vec::new() })
    }

    pub(super) fn note_requests(&mut self, message: &Message) {
        self.requests = AuditEntry::each_in(message, &self.user).collect();
    }

    /// An entry for each request in its body, or one for itself if it had none or was not read.
    pub(super) fn refused(mut self, now: Duration, refusal: &Refusal) -> Vec<AuditEntry> {
        if self.requests.is_empty() {
            self.requests.push(AuditEntry::unread(self.user));
        }
        for entry in &mut self.requests {
            entry.caller = self.caller.clone();
            entry.duration = now.saturating_sub(self.began);
            entry.end = RequestEnd::Error(refusal.error().clone());
        }
        self.requests
    }
}
