//! Turns a peer's bytes into messages.

use std::{any::Any, borrow::Cow, sync::Arc};

use self::envelope::Envelope;
pub(crate) use self::{damaged::Embedded, lines::Lines};
use crate::{
    Limits, Notification, Principal, RequestId, RpcError, User,
    json::{Scanner, mend_surrogates},
    method::Rule,
    rpc::Body,
};

mod damaged;
mod envelope;
mod lines;
#[cfg(test)]
mod properties;

pub(crate) const NO_BATCHES: &str = "batches exist in protocol revision 2025-03-26 only";
const MAX_BATCH: usize = 1024;

/// What a peer sent in one piece, for transports that do their own framing.
#[derive(Debug)]
pub struct Message {
    pub(crate) frame: Frame,
    pub(crate) origin: Origin,
    /// Its method's, once a gate has found that to be an extension's.
    pub(crate) rule: &'static Rule,
}

impl Message {
    /// Reads a message. This cannot fail: the session knows what is owed for a bad one.
    pub fn parse(bytes: &[u8], limits: &Limits) -> Self {
        Frame::read(bytes, limits).into()
    }

    /// Says who the transport has verified the sender to be. They will own its tasks.
    #[must_use]
    pub fn principal(mut self, principal: Principal) -> Self {
        self.origin.user = self.origin.user.with_principal(principal);
        self
    }

    /// Like [`Self::principal`], with the sender's scopes and claims.
    #[must_use]
    pub fn user(mut self, user: User) -> Self {
        self.origin.user = user;
        self
    }

    /// Attaches whatever else the transport knows, for [`Call::attachment`](crate::Call::attachment).
    #[must_use]
    pub fn attach(mut self, attachment: Arc<impl Any + Send + Sync>) -> Self {
        self.origin.attachment = Some(attachment);
        self
    }

    /// Says how much memory the attachment holds, which its call is then charged for.
    #[must_use]
    pub fn attached_bytes(mut self, bytes: usize) -> Self {
        self.origin.attached_bytes = u32::try_from(bytes).unwrap_or(u32::MAX);
        self
    }

    pub(crate) fn frames(&self) -> &[Frame] {
        match &self.frame {
            Frame::Batch(frames) => frames,
            frame => std::slice::from_ref(frame),
        }
    }

    /// The method, if this is a request or a notification.
    pub fn method(&self) -> Option<&str> {
        match &self.frame {
            Frame::Request { method, .. } | Frame::Notification { method, .. } => Some(method),
            _ => None,
        }
    }
}

impl From<Frame> for Message {
    fn from(frame: Frame) -> Self {
        Self { frame, origin: Origin::default(), rule: Rule::CUSTOM }
    }
}

/// What the transport knows about a message's sender.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub(crate) user: User,
    pub(crate) attachment: Option<Arc<dyn Any + Send + Sync>>,
    pub(crate) attached_bytes: u32,
}

#[derive(Debug)]
pub(crate) enum Frame {
    Request { id: RequestId, method: Cow<'static, str>, params: Body },
    Notification { method: Cow<'static, str>, params: Body },
    Response { id: Option<RequestId>, result: Result<Body, RpcError> },
    Batch(Vec<Frame>),
    Invalid(Invalid),
}

#[derive(Debug)]
pub(crate) struct Invalid {
    pub(crate) id: Option<RequestId>,
    pub(crate) shape: Shape,
    pub(crate) error: RpcError,
    /// The messages inside text that is not JSON.
    pub(crate) embedded: Vec<Embedded>,
    /// The notification that it may have been, with its parameters if they are whole.
    pub(crate) unread: Option<Box<Notification>>,
}

/// What an invalid message was meant to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Request,
    Notification,
    Response,
    /// A response whose result is null or `[]`, which is how some languages write an empty one.
    Empty,
    /// One line of a response that was printed over several.
    Fragment,
    /// A whole message with an id, but neither a method nor an outcome.
    Bare,
    /// Perhaps not a message at all, but a banner or a log line.
    Unclear,
}

impl Frame {
    fn read(bytes: &[u8], limits: &Limits) -> Self {
        let bytes = without_mark(bytes);
        match str::from_utf8(bytes) {
            _ if bytes.len() > limits.message_size() => Self::too_large(bytes, bytes, limits),
            Ok(text) => Self::parse(text, limits.max_depth),
            Err(_) => Self::not_utf8(bytes, limits.max_depth),
        }
    }

    /// The id, if this is a response or was meant to be one.
    pub(crate) fn response_id(&self) -> Option<&RequestId> {
        match self {
            Self::Response { id, .. }
            | Self::Invalid(Invalid { id, shape: Shape::Response, .. }) => id.as_ref(),
            _ => None,
        }
    }

    /// The request of ours that this is a response to.
    pub(crate) fn answers(&self) -> Option<i64> {
        self.response_id()?.as_ours()
    }

    fn parse(text: &str, max_depth: usize) -> Self {
        let text = text.trim_matches(|c| matches!(c, ' ' | '\t' | '\n' | '\r'));
        let mut scanner = Scanner::new(text, max_depth);
        if scanner.peek() == Some(b'[') {
            return Self::parse_batch(text, max_depth);
        }

        let mut envelope = Envelope::default();
        if envelope.scan(&mut scanner).is_err() || scanner.peek().is_some() {
            return Self::broken(text, max_depth);
        }
        if scanner.went_too_deep() {
            let error = format!("the message is nested more than {max_depth} levels deep");
            return Self::Invalid(envelope.invalid(text, RpcError::invalid_request(error)));
        }
        // JavaScript leaves a lone surrogate when it cuts text short, and serde_json refuses that.
        // A request is not mended, so that no argument is changed.
        if scanner.met_surrogate()
            && envelope.is_one_way()
            && let Some(mended) = mend_surrogates(text)
        {
            return Self::parse(&mended, max_depth);
        }
        envelope
            .frame(&scanner, text)
            .unwrap_or_else(|error| Self::Invalid(envelope.invalid(text, error)))
    }

    fn parse_batch(text: &str, max_depth: usize) -> Self {
        // What is too deep is stepped over here, so that its entry fails alone when parsed again.
        let mut scanner = Scanner::new(text, max_depth);
        let mut entries = Vec::new();
        let scanned = scanner.array(|scanner| {
            let entry = scanner.value()?;
            if entries.len() <= MAX_BATCH {
                entries.push(entry.of(text));
            }
            Ok(())
        });

        let refuse = |error| Self::Invalid(Envelope::default().invalid(text, error));
        if scanned.is_err() || scanner.peek().is_some() {
            return Self::broken(text, max_depth);
        }
        if !(1..=MAX_BATCH).contains(&entries.len()) {
            let error = format!("a batch must hold from 1 to {MAX_BATCH} messages");
            return refuse(RpcError::invalid_request(error));
        }
        let entry = |text: &str| {
            if text.starts_with('[') {
                return refuse(RpcError::invalid_request("a batch cannot hold another batch"));
            }
            Self::parse(text, max_depth.saturating_sub(1))
        };
        Self::Batch(entries.into_iter().map(entry).collect())
    }
}

/// Some Windows programs start their output with a byte order mark.
fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
