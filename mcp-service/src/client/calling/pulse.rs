//! What the ends of a connection's calls show of its server's health, for a host to act on.

use std::sync::Arc;

use mcp_proto::{CallError, CallId, Response};

use super::Job;
use crate::{client::Client, sync::Bell};

#[derive(Default)]
pub(super) struct Pulse {
    given_up: Arc<Bell>,
    broke: Arc<Bell>,
}

impl Pulse {
    pub(super) fn note(&self, result: &Result<Response, CallError>) -> Option<Job> {
        match result.as_ref().err()? {
            CallError::Timeout(_) | CallError::Cancelled => Some(Job::Ring(self.given_up.clone())),
            error => error.suggests_loss().then(|| Job::Ring(self.broke.clone())),
        }
    }
}

impl Client {
    /// Completes once a call has timed out or been dropped, since this last completed.
    pub(crate) async fn call_given_up(&self) {
        self.hub().peek(|calling| calling.pulse.given_up.clone()).wait().await;
    }

    /// The same for a call whose error suggests that the server has gone.
    pub(crate) async fn call_broke(&self) {
        self.hub().peek(|calling| calling.pulse.broke.clone()).wait().await;
    }

    /// How many messages the server has sent.
    pub(crate) fn received(&self) -> u64 {
        self.hub().peek(|calling| calling.session.received())
    }

    /// Whether the server is waiting for the answer to a question.
    pub(crate) fn is_being_asked(&self) -> bool {
        self.hub().peek(|calling| !calling.inputs.is_empty())
    }

    /// The calls whose replies somebody is waiting for.
    pub(crate) fn awaited_calls(&self) -> Vec<CallId> {
        self.hub().peek(|calling| {
            let awaited = calling.mailboxes.iter().filter(|(_, mailbox)| mailbox.awaits_reply());
            awaited.map(|(call, _)| *call).collect()
        })
    }

    pub(crate) fn awaits_any(&self, calls: &[CallId]) -> bool {
        self.hub().peek(|calling| {
            let mut mailboxes = calls.iter().filter_map(|call| calling.mailboxes.get(call));
            mailboxes.any(|mailbox| mailbox.awaits_reply())
        })
    }
}
