//! What a part queues for another part, or for the application.

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use super::{event::ClientEvent, freshness::List, request::Response};
use crate::{
    CallError, CallId, Json, Question, RpcError, StreamId,
    rpc::Printable,
    types::{Task, Tool},
};

/// A client always reads, so beyond this many waiting events it drops those that end nothing.
const MAX_EVENTS: usize = 16_384;

#[derive(Debug, Default)]
pub(super) struct Effects {
    /// Empty again before any method of the session returns.
    queue: VecDeque<Effect>,
    events: VecDeque<ClientEvent>,
    /// How many notifications have been dropped since the application was last told.
    dropped: u64,
}

impl Effects {
    pub(super) fn push(&mut self, effect: Effect) {
        self.queue.push_back(effect);
    }

    pub(super) fn finish(&mut self, call: CallId, result: Result<Response, CallError>) {
        self.push(Effect::Finish(call, result));
    }

    pub(super) fn pop(&mut self) -> Option<Effect> {
        self.queue.pop_front()
    }

    pub(super) fn emit(&mut self, event: ClientEvent) {
        self.events.push_back(event);
    }

    pub(super) fn emit_lossy(&mut self, event: ClientEvent) {
        match event {
            _ if !self.is_full() => self.emit(event),
            ClientEvent::Notification(_) | ClientEvent::CallNotification { .. } => {
                self.dropped += 1
            }
            _ => {}
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.events.len() >= MAX_EVENTS
    }

    pub(super) fn misbehaved(&mut self, how: impl AsRef<str>) {
        self.emit_lossy(ClientEvent::PeerMisbehaved { how: Printable(how.as_ref()).to_string() });
    }

    pub(super) fn poll_event(&mut self) -> Option<ClientEvent> {
        if self.dropped > 0 && self.events.is_empty() {
            return Some(ClientEvent::Dropped { count: mem::take(&mut self.dropped) });
        }
        self.events.pop_front()
    }
}

#[derive(Debug)]
pub(super) enum Effect {
    /// A queued call may go to the part that serves its method.
    Start(CallId),
    /// The listing that a tool call waited for has ended.
    ToolsLookedUp(CallId),
    /// A call ends, and every part drops what it holds for it.
    Finish(CallId, Result<Response, CallError>),

    /// A call asks the server again after this pause, and its default timeout counts from then.
    Renew(CallId, Duration),

    /// A call has the last page that it wanted of a list.
    Listed(CallId, Box<Listing>),
    /// A list has changed, or may have.
    Stale(List),
    /// The server has acknowledged a subscription or begun a stream, so its call can no longer time out.
    Subscribed(CallId),

    /// A call has become a task, and waits for its result.
    Follow(CallId, Box<Task>),
    /// A call has become a task, and leaves its tool and its progress token for a later call.
    Detach { task: Box<Task>, tool: Option<Arc<Tool>>, token: Option<i64> },
    /// A call of `tasks/cancel` was refused with an error that several causes share.
    ExplainRefusal { call: CallId, task_id: String, refusal: RpcError },

    /// A call's wait in `tasks/result` has broken. The next one brings the task's questions again.
    WaitBroke(CallId),

    /// A question is to be put to the application.
    Ask(Source, Question),
    /// A question has its answer, or has been refused.
    Answered(Source, Result<Json, RpcError>),
    /// The task that a call follows no longer shows the question with this key.
    Withdraw(CallId, String),
    /// The server may later announce that the URL elicitation with this id is complete.
    ExpectCompletion(String),
    /// A call's clock stops while a person is asked. `None` stands for any call that may ask.
    Pause(Option<CallId>),
    /// Undoes one [`Self::Pause`].
    Resume(Option<CallId>),
}

/// The pages of a list, joined.
#[derive(Debug)]
pub(super) struct Listing {
    pub(super) response: Response,
    /// The items, if this is the list of tools.
    pub(super) tools: Option<Vec<Tool>>,
    /// Whether it runs from the list's first page to its last.
    pub(super) is_whole: bool,
}

/// Where a question came from, and so where its answer goes.
#[derive(Debug)]
pub(super) enum Source {
    /// The server's own `request`. It is for `call`, if we can tell.
    Request { request: CallId, call: Option<CallId>, in_task: bool, relay: Option<Relay> },
    /// A [`Relay`] that has ended unanswered, and that another may replace.
    Adrift { call: CallId, question: u64 },
    /// An `input_required` result.
    Round { call: CallId, key: String },
    /// The `inputRequests` of a task that is polled.
    Task { call: CallId, key: String },
}

impl Source {
    pub(super) fn call(&self) -> Option<CallId> {
        match self {
            Self::Request { call, .. } => *call,
            Self::Adrift { call, .. } | Self::Round { call, .. } | Self::Task { call, .. } => {
                Some(*call)
            }
        }
    }
}

/// A request that brings a question of a 2025-11-25 task. Its session may end before the task does.
#[derive(Clone, Copy, Debug)]
pub(super) struct Relay {
    /// The digest of the question, by which it is known if it comes again.
    pub(super) question: u64,
    /// Where the answer goes.
    pub(super) stream: StreamId,
}
