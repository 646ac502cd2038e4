use std::sync::Arc;

use super::request::Response;
use crate::{
    CallError, CallId, Change, Notification, Peer, Question,
    collections::Slot,
    types::{Progress, SubscriptionFilter, Task},
};

/// What a [`ClientSession`](super::ClientSession) tells the application.
#[derive(Debug)]
#[non_exhaustive]
pub enum ClientEvent {
    /// The server has been reached. Calls made earlier are now sent.
    Ready(Arc<Peer>),
    /// The session is over, and every call has ended.
    Closed(CallError),
    /// A question to [answer](super::ClientSession::answer) or [refuse](super::ClientSession::refuse).
    #[non_exhaustive]
    Input {
        /// What to quote when answering.
        input: InputId,
        /// The call that it is for. A legacy server on stdio does not say.
        call: Option<CallId>,
        /// What a modern server calls it.
        key: Option<String>,
        /// The question, which this client declared that it could take.
        question: Question,
    },
    /// An answer is no longer wanted.
    #[non_exhaustive]
    InputWithdrawn {
        /// The question.
        input: InputId,
    },
    /// A call has come further.
    #[non_exhaustive]
    Progress {
        /// The call.
        call: CallId,
        /// How far.
        progress: Progress,
    },
    /// A 2025-11-25 task that was [detached](super::TaskMode::Detach) has come further.
    #[non_exhaustive]
    TaskProgress {
        /// The task's id.
        task_id: String,
        /// How far.
        progress: Progress,
    },
    /// A call has become a task, or its task has changed.
    #[non_exhaustive]
    Task {
        /// The call.
        call: CallId,
        /// The task's state.
        task: Box<Task>,
    },
    /// A [`Listen`](crate::types::Listen) call is in force. It has no timeout from here on; cancel it to end it.
    #[non_exhaustive]
    Listening {
        /// The call.
        call: CallId,
        /// The part of its filter that the server honours.
        filter: Box<SubscriptionFilter>,
    },
    /// Something that a [`Listen`](crate::types::Listen) call subscribed to has changed.
    #[non_exhaustive]
    Changed {
        /// The call.
        call: CallId,
        /// What changed.
        change: Change,
    },
    /// A call has ended. Nothing more is heard of it.
    #[non_exhaustive]
    Done {
        /// The call.
        call: CallId,
        /// The id of its first request, if it sent one of its own method.
        request_id: Option<i64>,
        /// Its result, or why it has none.
        result: Result<Response, CallError>,
    },
    /// An extension's or a custom notification, for a call that [takes](super::Request::notifications)
    /// its own. One that is [relayed](super::Request::relay) gets its log messages too.
    #[non_exhaustive]
    CallNotification {
        /// The call.
        call: CallId,
        /// What came.
        notification: Notification,
        /// Whether the call stays open to carry these. It then has no timeout from here on.
        is_stream: bool,
    },
    /// Any other notification but progress and cancellation, after the session has acted on it.
    Notification(Notification),
    /// Notifications were dropped, since too many events were waiting to be taken.
    #[non_exhaustive]
    Dropped {
        /// How many.
        count: u64,
    },
    /// The server broke a rule, or wrote something that is not a message.
    #[non_exhaustive]
    PeerMisbehaved {
        /// What it did, as text that is safe to print.
        how: String,
    },
}

/// Names one of the server's questions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputId(pub(super) Slot);
