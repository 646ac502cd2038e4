use super::history::EventId;
use crate::{
    Limits, Message, Method, StreamId, Target,
    budget::{Need, SMALL},
    message::Frame,
    method::Rule,
    rpc::Key,
    types::*,
};

/// Where a request goes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Route {
    /// To a session of its own, new or reused, that no later request will refer to.
    Stateless(Message),
    /// To a new session. If it is [initialized](crate::ServerSession::is_initialized) by this, keep
    /// it, and name it in the response's [`SESSION_ID`](crate::http::SESSION_ID) header.
    Open(Message),
    /// To [`Exchanges::post`](super::Exchanges::post) of a session.
    #[non_exhaustive]
    Post {
        /// The session's id.
        session: String,
        /// The body.
        message: Message,
    },
    /// To [`Exchanges::get`](super::Exchanges::get) of a session.
    #[non_exhaustive]
    Get {
        /// The session's id.
        session: String,
        /// Where to resume.
        last_event_id: Option<String>,
    },
    /// A session is to be closed.
    #[non_exhaustive]
    Delete {
        /// Its id.
        session: String,
    },
}

/// What a request is for, which decides whether a server that is full or shutting down takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Purpose {
    /// It gets its response at once, and starts nothing: a poll, an answer, a cancellation, a ping.
    Brief,
    /// It waits for work that goes on without it: `tasks/result`, or a stream that is resumed.
    Await,
    /// It waits for changes.
    Listen,
    /// It brings a call its next round, and waits for that call.
    Retry,
    /// It starts a call or a session.
    Start,
}

impl Purpose {
    /// Whether no work under way needs it, so that a server that is shutting down refuses it.
    pub fn is_new(self) -> bool {
        matches!(self, Self::Listen | Self::Start)
    }

    /// What a [budget](crate::budget) must have room for, if the request's body has this `length`.
    pub fn need(self, length: usize) -> Need {
        match self {
            Self::Listen | Self::Start => Need::of_call(length),
            _ if length > SMALL => Need::Transfer,
            Self::Await => Need::Small,
            Self::Brief | Self::Retry => Need::Finish,
        }
    }
}

impl Route {
    /// What it is for. A batch counts as its most demanding message.
    pub fn purpose(&self) -> Purpose {
        match self {
            Self::Get { last_event_id, .. } => {
                match last_event_id.as_deref().and_then(EventId::parse) {
                    Some(last) if last.stream != StreamId::MAIN => Purpose::Await,
                    _ => Purpose::Listen,
                }
            }
            _ => self.frames().iter().map(|it| self.purpose_of(it)).max().unwrap_or(Purpose::Brief),
        }
    }

    /// Whether the session must be told of [changes](crate::Change), though it is not kept.
    pub fn listens(&self) -> bool {
        matches!(self, Self::Stateless(message) if message.method() == Some(Listen::NAME))
    }

    /// The items that this uses, such as tools and resources. A batch or a subscription may use several,
    /// but a subscription to more than `limits` allow has none, since it will be refused.
    pub fn targets(&self, limits: &Limits) -> Vec<Target<'_>> {
        let mut targets = Vec::new();
        for frame in self.frames() {
            let Frame::Request { method, params, .. } = frame else { continue };
            targets.extend(Target::of(method, self.rule(), params));
            if self.listens()
                && let Ok(Listen { notifications, .. }) = params.json().parse()
                && let Some(uris) = notifications.resource_subscriptions
                && uris.len() <= limits.max_waiting
            {
                targets.extend(uris.into_iter().map(|uri| Target::Resource(uri.into())));
            }
        }
        targets
    }

    /// Its body, if it has one.
    pub fn message(&self) -> Option<&Message> {
        match self {
            Self::Stateless(message) | Self::Open(message) | Self::Post { message, .. } => {
                Some(message)
            }
            Self::Get { .. } | Self::Delete { .. } => None,
        }
    }

    fn rule(&self) -> &'static Rule {
        self.message().map_or(Rule::CUSTOM, |message| message.rule)
    }

    fn frames(&self) -> &[Frame] {
        self.message().map_or(&[], Message::frames)
    }

    fn purpose_of(&self, frame: &Frame) -> Purpose {
        let Frame::Request { method, params, .. } = frame else { return Purpose::Brief };
        match &**method {
            GetTask::NAME | UpdateTask::NAME | CancelTask::NAME | ListTasks::NAME | Ping::NAME => {
                Purpose::Brief
            }
            GetTaskResult::NAME => Purpose::Await,
            Listen::NAME => Purpose::Listen,
            _ if self.rule().streams => Purpose::Listen,
            // Anywhere else a `requestState` is ignored, and the request starts a call.
            _ if params.has(Key::RequestState)
                && matches!(self, Self::Stateless(_))
                && (self.rule().rounds || Rule::has_rounds(method)) =>
            {
                Purpose::Retry
            }
            _ => Purpose::Start,
        }
    }
}
