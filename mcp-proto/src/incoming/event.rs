//! What the application is told, and the queue in which that waits.

use std::collections::VecDeque;

use super::call::{AskId, Call};
use crate::{Answer, AuditEntry, CallError, CallId, EndReason, Notification, collections::Shrink};

/// What a [`ServerSession`](crate::ServerSession) tells the application.
#[expect(clippy::large_enum_variant, reason = "a boxed answer could not be matched in place")]
#[derive(Debug)]
#[non_exhaustive]
pub enum ServerEvent {
    /// A request to [respond](crate::ServerSession::respond) to. A subscription comes as a
    /// [read](Call::is_subscribing) of each of its resources.
    Call(Call),
    /// What came of an [`ask`](crate::ServerSession::ask).
    #[non_exhaustive]
    Answered {
        /// The call that asked.
        call: CallId,
        /// The question.
        ask: AskId,
        /// An answer that fits the question, or why there is none.
        answer: Result<Answer, CallError>,
    },
    /// The handler of a call that was to start [once stored](crate::ToolStart::OnceStored) may start.
    #[non_exhaustive]
    TaskStored {
        /// The call.
        call: CallId,
    },
    /// Every [step](crate::ServerSession::store_step) of a call has been stored, so it may go on.
    #[non_exhaustive]
    StepsStored {
        /// The call.
        call: CallId,
    },
    /// A call is over without a response, and its questions with it. Stop working on it.
    #[non_exhaustive]
    Ended {
        /// The call.
        call: CallId,
        /// Why.
        reason: EndReason,
    },
    /// A request has ended. This comes only if the session [audits](crate::ServerConfig::audit).
    Audit(Box<AuditEntry>),
    /// A notification that the session has no more to do with.
    Notification(Notification),
    /// The client broke a rule. Whatever reply that called for has been sent.
    #[non_exhaustive]
    PeerMisbehaved {
        /// What it did, as text that is safe to print.
        how: String,
    },
}

#[derive(Debug, Default)]
pub(super) struct Events(VecDeque<Event>);

/// A [`ServerEvent`] in little room: an answer is twenty times the size of a call, and much rarer.
#[derive(Debug)]
pub(super) enum Event {
    Call(Call),
    Other(Box<ServerEvent>),
}

impl Events {
    pub(super) fn push(&mut self, event: Event) {
        self.0.push_back(event);
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn pop(&mut self) -> Option<Event> {
        self.0.pop_front()
    }

    pub(super) fn discard_answer(&mut self, id: AskId) {
        let answers = |event: &_| matches!(event, ServerEvent::Answered { ask, .. } if *ask == id);
        self.0.retain(|event| !matches!(event, Event::Other(event) if answers(&**event)));
    }
}

impl Shrink for Events {
    fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }
}
