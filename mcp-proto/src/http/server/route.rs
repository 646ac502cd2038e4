use std::borrow::Cow;

use crate::{
    Message, Method, Notify,
    message::Frame,
    rpc::Key,
    types::{CallTool, Cancelled, Listen},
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

impl Route {
    /// Whether calls under way may be waiting for this to end, so that a busy server must take it.
    pub fn ends_work(&self) -> bool {
        match self {
            Self::Post { message, .. } => match &message.frame {
                Frame::Notification { method, .. } => method == Cancelled::NAME,
                frame => matches!(frame, Frame::Response { .. }),
            },
            route => matches!(route, Self::Delete { .. }),
        }
    }

    /// Whether the session must be told of [changes](crate::Change), though it is not kept.
    pub fn listens(&self) -> bool {
        matches!(self, Self::Stateless(message) if message.method() == Some(Listen::NAME))
    }

    /// The names of the tools that this calls. A batch may call several.
    pub fn tools(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let frames = match self {
            Self::Stateless(message) | Self::Open(message) | Self::Post { message, .. } => {
                match &message.frame {
                    Frame::Batch(frames) => frames,
                    frame => std::slice::from_ref(frame),
                }
            }
            Self::Get { .. } | Self::Delete { .. } => &[],
        };
        frames.iter().filter_map(|frame| match frame {
            Frame::Request { method, params, .. } if method == CallTool::NAME => {
                params.text(Key::Name)
            }
            _ => None,
        })
    }
}
