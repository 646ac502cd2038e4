//! A message to deliver or a stream to keep open, which may take several HTTP requests.

use std::{hash::BuildHasher, time::Duration};

use foldhash::quality::FixedState;
use http::{
    HeaderMap, HeaderValue, Method as Verb, Request, Uri,
    header::{ACCEPT, CONTENT_TYPE},
};
use serde_json::json;

use crate::{
    ClientSession, Method, Notify, RequestId, RpcError, StreamId,
    http::{EVENTS, JSON, JSON_OR_EVENTS, LAST_EVENT_ID, parse_ours},
    message::Frame,
    mirror::{self, METHOD, NAME, PROTOCOL_VERSION},
    revision::Feature,
    rpc::{Body, Key},
    types::{CancelTask, Cancelled, Discover, Initialize, Initialized, SetLevel, Subscribe},
};

/// How often in a row a job is tried again.
const MAX_FAILURES: u32 = 3;

#[derive(Clone, Debug)]
pub(super) struct Job {
    pub(super) kind: Kind,
    /// Where what comes back belongs.
    pub(super) stream: StreamId,
    body: Vec<u8>,
    /// What a modern message repeats in its headers.
    mirrored: HeaderMap,
    /// With this, a request is not sent again but resumed.
    pub(super) last_event_id: Option<HeaderValue>,
    /// How long the server wants us to wait before we come back.
    pub(super) retry: Duration,
    /// How many attempts in a row have brought no stream of events.
    pub(super) failures: u32,
    /// Whether any attempt has ended without showing that the server did not read it.
    pub(super) may_have_arrived: bool,
    /// Where this attempt has been sent on to.
    pub(super) redirects: Vec<Uri>,
    /// Whether it has been refused once already, for a session that was lost.
    pub(super) has_lost_session: bool,
    /// Whether to send it again if it may be lost: no call would notice, and twice does no harm.
    is_owed: bool,
    /// The legacy session in which it was last sent.
    pub(super) generation: u64,
    /// The question that an answer is for, or the latest that came on a request's stream. It is a
    /// hash of its id, which may be of any length.
    pub(super) question: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// `server/discover`, to find the era.
    Probe,
    Initialize,
    Initialized,
    /// A request whose reply the session waits for.
    Request,
    /// A notification, or a request whose reply does not matter.
    Notice,
    /// A response to the server.
    Answer,
    /// `initialize` again, for a session that was lost.
    Renew,
    /// The GET stream.
    Listen,
    /// The one stream of HTTP+SSE.
    SseStream,
    Delete,
}

impl Kind {
    /// Whether the session waits for its reply.
    pub(super) fn is_call(self) -> bool {
        matches!(self, Self::Probe | Self::Initialize | Self::Request)
    }

    /// A call has its own timeout, and the GET stream may be quiet for ever.
    pub(super) fn has_deadline(self) -> bool {
        !self.is_call() && self != Self::Listen
    }

    pub(super) fn is_handshake(self) -> bool {
        matches!(self, Self::Probe | Self::Initialize | Self::Renew | Self::Initialized)
    }

    pub(super) fn wants_reply(self) -> bool {
        self.is_call() || self == Self::Renew
    }
}

impl Job {
    pub(super) fn new(kind: Kind) -> Self {
        Self {
            kind,
            stream: StreamId::MAIN,
            body: Vec::new(),
            mirrored: HeaderMap::new(),
            last_event_id: None,
            retry: Duration::from_secs(1),
            failures: 0,
            may_have_arrived: false,
            redirects: Vec::new(),
            has_lost_session: false,
            is_owed: false,
            generation: 0,
            question: None,
        }
    }

    /// Cancels the request that opened `cancelled`. It goes on `stream`, which must be free.
    pub(super) fn cancellation(stream: StreamId, cancelled: StreamId) -> Self {
        let params = json!({ "requestId": cancelled.0 });
        let body = json!({ "jsonrpc": "2.0", "method": Cancelled::NAME, "params": params });
        Self { stream, body: body.to_string().into(), is_owed: true, ..Self::new(Kind::Notice) }
    }

    pub(super) fn for_message(session: &ClientSession, stream: StreamId, body: Vec<u8>) -> Self {
        let (method, params) = match parse_ours(&body) {
            Frame::Request { method, params, .. } | Frame::Notification { method, params } => {
                (method, params)
            }
            frame => {
                let mut job = Self { stream, body, is_owed: true, ..Self::new(Kind::Answer) };
                if let Frame::Response { id: Some(id), .. } = &frame {
                    job.set_question(id);
                }
                return job;
            }
        };
        let kind = match (&*method, session.server()) {
            (Discover::NAME, None) => Kind::Probe,
            (Initialize::NAME, None) => Kind::Initialize,
            (Initialized::NAME, _) => {
                // Calls wait for it, so it is tried again soon.
                let job = Self::new(Kind::Initialized);
                return Self { stream, body, is_owed: true, retry: Duration::ZERO, ..job };
            }
            _ if session.awaits(stream) => Kind::Request,
            _ => Kind::Notice,
        };

        let mirrored = mirrored(session, stream, &method, &params).unwrap_or_default();
        let owed = [Cancelled::NAME, CancelTask::NAME, SetLevel::NAME, Subscribe::NAME];
        let is_owed = kind == Kind::Notice && owed.contains(&&*method);
        Self { stream, body, mirrored, is_owed, ..Self::new(kind) }
    }

    /// An error to send in place of this answer, unless it is an error already or answers a ping.
    pub(super) fn into_error(self, error: &RpcError) -> Option<Self> {
        let Frame::Response { id: Some(id), result: Ok(result) } = parse_ours(&self.body) else {
            return None;
        };
        let body = json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string().into();
        (!result.json().is_empty_object()).then_some(Self { body, failures: 0, ..self })
    }

    /// A request's stream has the number of its id.
    pub(super) fn request_id(&self) -> RequestId {
        self.stream.0.cast_signed().into()
    }

    pub(super) fn set_question(&mut self, id: &RequestId) {
        self.question = Some(FixedState::default().hash_one(id));
    }

    pub(super) fn verb(&self) -> Verb {
        match self.kind {
            Kind::Delete => Verb::DELETE,
            Kind::Listen | Kind::SseStream => Verb::GET,
            _ if self.is_resumed() => Verb::GET,
            _ => Verb::POST,
        }
    }

    /// The request, without what the endpoint adds.
    pub(super) fn to_request(&self) -> Request<Vec<u8>> {
        let (mut request, verb) = (Request::new(Vec::new()), self.verb());
        let accept = if verb == Verb::GET { EVENTS } else { JSON_OR_EVENTS };
        let mut headers = self.mirrored.clone();
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        if verb == Verb::POST {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
            request.body_mut().clone_from(&self.body);
        }
        headers.extend(self.last_event_id.clone().map(|id| (LAST_EVENT_ID, id)));
        (*request.method_mut(), *request.headers_mut()) = (verb, headers);
        request
    }

    pub(super) fn is_resumed(&self) -> bool {
        self.last_event_id.is_some()
    }

    /// Whether it is a call whose stream is worth another try at resuming.
    pub(super) fn may_resume(&self) -> bool {
        self.kind.is_call() && self.is_resumed() && self.failures <= MAX_FAILURES
    }

    /// Whether it is a message that is worth sending again.
    pub(super) fn may_repeat(&self) -> bool {
        self.is_owed && self.failures <= MAX_FAILURES
    }

    /// How long to wait before the next attempt: what the server asked for, and more after failures.
    pub(super) fn pause(&self) -> Duration {
        let backoff = Duration::from_millis(250 << self.failures.min(7));
        self.retry.max(if self.failures > 0 { backoff } else { Duration::from_millis(10) })
    }
}

/// The headers in which a message repeats parts of its body, if its revision has them.
fn mirrored(
    session: &ClientSession,
    stream: StreamId,
    method: &str,
    params: &Body,
) -> Option<HeaderMap> {
    let agreed = session.server().map(|server| server.revision);
    let agreed = agreed.filter(|revision| revision.has(Feature::MirroredHeaders));
    let revision = params.text(Key::Revision).or(agreed.map(|agreed| agreed.as_str().into()))?;
    let mut headers = HeaderMap::new();
    headers.insert(PROTOCOL_VERSION, mirror::encode(&revision));
    headers.insert(METHOD, mirror::encode(method));
    if let Some(target) = session.mirrored_target(stream, method, params) {
        headers.insert(NAME, mirror::encode(&target));
    }
    if let Some(mirrors) = session.mirrors_on(stream) {
        mirrors.write(params.get(Key::Arguments).as_ref(), &mut headers);
    }
    Some(headers)
}
