//! Reads an envelope in one pass.

use std::{any::Any, borrow::Cow, sync::Arc};

use super::{Body, Embedded, ErrorCode, Quoted, RequestId, RpcError, body::Index};
use crate::{
    Limits, Principal,
    json::{Json, Malformed, Scanner, Span, mend_surrogates, unquote},
    method::{self, Rule, Side},
};

pub(crate) const NO_BATCHES: &str = "batches exist in protocol revision 2025-03-26 only";
const MAX_BATCH: usize = 1024;
/// How much of the start of an oversized message is searched for its envelope.
pub(super) const HEAD: usize = 4096;
/// How much of its end.
pub(super) const TAIL: usize = 512;

/// What a peer sent in one piece, for transports that do their own framing.
#[derive(Debug)]
pub struct Message {
    pub(crate) frame: Frame,
    pub(crate) origin: Origin,
}

impl Message {
    /// Reads a message. This cannot fail: the session knows what is owed for a bad one.
    pub fn parse(bytes: &[u8], limits: &Limits) -> Self {
        let bytes = without_mark(bytes);
        let frame = match str::from_utf8(bytes) {
            _ if bytes.len() > limits.message_size() => Frame::too_large(bytes, bytes, limits),
            Ok(text) => Frame::parse(text, limits.max_depth),
            Err(_) => Frame::not_utf8(bytes, limits.max_depth),
        };
        frame.into()
    }

    /// Says who the transport has verified the sender to be. They will own its tasks.
    #[must_use]
    pub fn principal(mut self, principal: Principal) -> Self {
        self.origin.principal = Some(principal);
        self
    }

    /// Attaches whatever else the transport knows, for [`Call::attachment`](crate::Call::attachment).
    #[must_use]
    pub fn attach(mut self, attachment: Arc<impl Any + Send + Sync>) -> Self {
        self.origin.attachment = Some(attachment);
        self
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
        Self { frame, origin: Origin::default() }
    }
}

/// What the transport knows about a message's sender.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub(crate) principal: Option<Principal>,
    pub(crate) attachment: Option<Arc<dyn Any + Send + Sync>>,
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
}

/// What an invalid message was meant to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Request,
    Notification,
    Response,
    /// A response whose result is null or `[]`, which is how some languages write an empty one.
    Empty,
    /// A line of a response that is spread over several.
    Fragment,
    /// A whole message with an id, but neither a method nor an outcome.
    Bare,
    /// Perhaps not a message at all, but a banner or a log line.
    Unclear,
}

impl Frame {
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

    pub(super) fn parse(text: &str, max_depth: usize) -> Self {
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
        // JavaScript leaves half of a character behind when it cuts text short. A request stays as
        // it is, so that no argument is changed.
        if scanner.met_surrogate()
            && (envelope.is_response || envelope.id.is_empty())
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
        let entry = |text: &str| match text.starts_with('[') {
            true => refuse(RpcError::invalid_request("a batch cannot hold another batch")),
            false => Self::parse(text, max_depth.saturating_sub(1)),
        };
        Self::Batch(entries.into_iter().map(entry).collect())
    }

    /// Stands for a message that is over the size limit, given its start and its end.
    pub(crate) fn too_large(start: &[u8], end: &[u8], limits: &Limits) -> Self {
        let error = format!("the message is larger than {} bytes", limits.message_size());
        Self::Invalid(Invalid::from_ends(start, end, RpcError::invalid_request(error)))
    }

    /// Stands for text that is not JSON.
    #[cold]
    fn broken(text: &str, max_depth: usize) -> Self {
        const PARTS: [&str; 3] = [r#""result":"#, r#""error":"#, "Content-Length:"];
        let error = RpcError::not_json(text);
        let mut invalid = Invalid::salvage(text, error.clone());
        if invalid.id.is_none() && text.starts_with('{') {
            invalid = Invalid::from_ends(text.as_bytes(), text.as_bytes(), error);
        } else if PARTS.iter().any(|part| text.starts_with(part)) {
            invalid.shape = Shape::Fragment;
        }
        Self::Invalid(Invalid { embedded: Embedded::find_in(text, max_depth), ..invalid })
    }

    fn not_utf8(bytes: &[u8], max_depth: usize) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let mut embedded = Embedded::find_in(&text, max_depth);
        // Their text may have been changed, so none is taken.
        embedded.iter_mut().for_each(|message| message.is_quoted = true);
        let error = RpcError::new(ErrorCode::PARSE_ERROR, "the text is not UTF-8");
        Self::Invalid(Invalid { embedded, ..Invalid::salvage(&text, error) })
    }
}

impl Invalid {
    /// Finds what it can of an unusable message, so that whoever waits on it can be freed.
    pub(super) fn salvage(text: &str, error: RpcError) -> Self {
        let mut envelope = Envelope::default();
        let _ = envelope.scan(&mut Scanner::trusted(text));
        envelope.invalid(text, error)
    }

    /// The same, for a message whose middle is missing or cannot be stepped over.
    fn from_ends(start: &[u8], end: &[u8], error: RpcError) -> Self {
        let mut start = without_mark(&start[..start.len().min(HEAD)]).trim_ascii_start().to_vec();
        // The TypeScript SDK writes the id last. Moved to the front, it is found like any other.
        if start.starts_with(b"{")
            && let Some(members) = last_members(&end[end.len().saturating_sub(TAIL)..])
        {
            start = [b"{", members, b",", &start[1..]].concat();
        }
        Self::salvage(&String::from_utf8_lossy(&start), error)
    }
}

/// The whole members at the end of an object. Only at its top level is a comma followed by members
/// and one last brace.
fn last_members(end: &[u8]) -> Option<&[u8]> {
    let end = end.trim_ascii_end().strip_suffix(b"}")?;
    memchr::memchr_iter(b',', end).map(|comma| &end[comma + 1..]).find(|members| {
        let object = format!("{{{}}}", String::from_utf8_lossy(members));
        let mut scanner = Scanner::trusted(&object);
        scanner.value().is_ok() && scanner.peek().is_none()
    })
}

/// Some Windows programs start their output with a byte order mark.
pub(super) fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

#[derive(Default)]
struct Envelope {
    jsonrpc: Span,
    id: Span,
    method: Span,
    params: Span,
    result: Span,
    error: Span,
    /// Set on meeting the key, in case its value is cut off.
    is_response: bool,
    outcome_is_object: bool,
    index: Index,
}

impl Envelope {
    fn scan(&mut self, scanner: &mut Scanner<'_>) -> Result<Span, Malformed> {
        if scanner.peek() != Some(b'{') {
            return scanner.value();
        }
        scanner.object(|scanner, key| {
            let span = match key {
                "params" | "result" | "error" => self.scan_payload(scanner, key)?,
                _ => scanner.value()?,
            };
            match key {
                "jsonrpc" => self.jsonrpc = span,
                // A number at the very end may be the first digits of another id.
                "id" if scanner.peek().is_some() => self.id = span,
                "method" => self.method = span,
                "params" => self.params = span,
                "result" => self.result = span,
                "error" => self.error = span,
                _ => {}
            }
            Ok(())
        })
    }

    fn scan_payload(&mut self, scanner: &mut Scanner<'_>, key: &str) -> Result<Span, Malformed> {
        if key != "params" {
            self.is_response = true;
            self.outcome_is_object |= scanner.peek() == Some(b'{');
        }
        if key == "error" { scanner.value() } else { self.index.scan(scanner) }
    }

    fn frame(&self, scanned: &Scanner<'_>, text: &str) -> Result<Frame, RpcError> {
        if !self.has_version(text) {
            return Err(RpcError::invalid_request(r#"a message needs "jsonrpc": "2.0""#));
        }
        let id = RequestId::from_json(self.id.of(text));
        if !self.has_method(text) {
            return Ok(Frame::Response { id, result: self.outcome(scanned, text)? });
        }

        let method = unquote(self.method.of(text))
            .ok_or_else(|| RpcError::invalid_request("`method` must be a string"))?;
        let method = method::intern(&method);
        let params = match self.params.of(text) {
            "" | "null" | "[]" => Body::default(),
            params if params.starts_with('{') => Body::within(scanned, self.params, &self.index),
            _ => return Err(RpcError::invalid_request("`params` must be an object")),
        };
        match id {
            Some(id) => Ok(Frame::Request { id, method, params }),
            None if self.id.is_empty() => Ok(Frame::Notification { method, params }),
            // Its name shows what it is. A peer that has one struct for all messages writes this.
            None if self.id.of(text) == "null" && method.starts_with("notifications/") => {
                Ok(Frame::Notification { method, params })
            }
            None => Err(RpcError::invalid_request("`id` must be a string or a number")),
        }
    }

    fn outcome(
        &self,
        scanned: &Scanner<'_>,
        text: &str,
    ) -> Result<Result<Body, RpcError>, RpcError> {
        match (self.result.of(text), self.error.of(text)) {
            ("", "") => Err(RpcError::invalid_request("a message needs a method, result or error")),
            (result, "" | "null") if result.starts_with('{') => {
                Ok(Ok(Body::within(scanned, self.result, &self.index)))
            }
            (_, "" | "null") => Err(RpcError::invalid_request("`result` must be an object")),
            (_, error) => match Json::share(error).parse() {
                Ok(parsed) if error.starts_with('{') => Ok(Err(parsed)),
                _ => Err(RpcError::invalid_request(format!(
                    "its error has no code: {}",
                    Quoted(error)
                ))),
            },
        }
    }

    fn invalid(&self, text: &str, error: RpcError) -> Invalid {
        let has_method = self.has_method(text);
        // A line of a log may have an `id` and an `error` too.
        let is_rpc = !self.jsonrpc.is_empty() || self.outcome_is_object;
        let shape = match self.has_version(text) {
            true if !has_method && self.has_empty_result(text) => Shape::Empty,
            _ if self.is_response && is_rpc && !has_method => Shape::Response,
            true if has_method && !self.id.is_empty() => Shape::Request,
            false if self.is_question(text) => Shape::Request,
            true if has_method && self.params_are_the_fault(text) => Shape::Notification,
            true if !has_method
                && error.code != ErrorCode::PARSE_ERROR
                && self.params.is_empty() =>
            {
                Shape::Bare
            }
            _ => Shape::Unclear,
        };
        Invalid { id: RequestId::from_json(self.id.of(text)), shape, error, embedded: Vec::new() }
    }

    /// Whether it has an id, and a method that no line of a log would have.
    fn is_question(&self, text: &str) -> bool {
        let method = unquote(self.method.of(text)).filter(|_| !self.id.is_empty());
        method.is_some_and(|method| Rule::is_sent_by(Side::Server, &method))
    }

    fn has_empty_result(&self, text: &str) -> bool {
        matches!((self.result.of(text), self.error.of(text)), ("null" | "[]", "" | "null"))
    }

    fn params_are_the_fault(&self, text: &str) -> bool {
        !self.params.is_empty() && self.method.of(text).starts_with('"')
    }

    /// A peer that has one struct for all messages may write a null `method` in a response.
    fn has_method(&self, text: &str) -> bool {
        match self.method.of(text) {
            "null" => !self.is_response,
            method => !method.is_empty(),
        }
    }

    fn has_version(&self, text: &str) -> bool {
        let version = self.jsonrpc.of(text);
        version == r#""2.0""# || unquote(version).as_deref() == Some("2.0")
    }
}
