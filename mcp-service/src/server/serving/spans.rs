//! The OpenTelemetry spans of one session's requests.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use mcp_proto::{
    Answer, Ask, AuditEntry, Call, CallError, CallId, Json, Method, Reply, RequestEnd, RequestId,
    Revision, Target, TraceContext, budget::Caller, is_standard_method, types::CallTool,
};
use opentelemetry::Context;

use crate::{
    Server,
    sync::IdMap,
    telemetry::{Failure, Link, Operation, Side, Span, Telemetry, extract, inject},
};

/// It is kept under the session's lock, where no span may begin or end: that runs an exporter.
pub(super) struct Spans {
    telemetry: Telemetry,
    of_calls: IdMap<CallId, Slot>,
    began: Instant,
}

/// A call's span. Whichever comes first begins it: the call's handler, or the call's end.
type Slot = Arc<OnceLock<Span>>;

impl Spans {
    pub(super) fn new(telemetry: &Telemetry) -> Box<Self> {
        Box::new(Self {
            telemetry: telemetry.clone(),
            of_calls: IdMap::default(),
            began: Instant::now(),
        })
    }

    /// For a call that is open. Its end [takes](Self::take) this again.
    pub(super) fn open(&mut self, call: CallId, is_http: bool, caller: &Caller) -> RequestSpan {
        let slot = self.of_calls.entry(call).or_default().clone();
        RequestSpan { telemetry: self.telemetry.clone(), slot, is_http, caller: caller.clone() }
    }

    pub(super) fn take(&mut self, entry: &AuditEntry, is_http: bool) -> RequestSpan {
        let slot = entry.call.and_then(|call| self.of_calls.remove(&call)).unwrap_or_default();
        RequestSpan { slot, ..RequestSpan::new(&self.telemetry, entry, is_http) }
    }

    pub(super) fn end_session(&self, revision: Option<Revision>, is_http: bool) {
        let link = Link { revision, is_http, server: None };
        self.telemetry.record_session(Side::Server, &link, self.began.elapsed());
    }
}

/// The span of one request, which may not have begun.
pub(crate) struct RequestSpan {
    telemetry: Telemetry,
    slot: Slot,
    is_http: bool,
    caller: Caller,
}

/// What a call and an audit entry both say of their request.
struct Request<'a> {
    id: Option<&'a RequestId>,
    method: &'a str,
    params: &'a Json,
    revision: Option<Revision>,
    age: Duration,
}

impl RequestSpan {
    /// For a request that has ended without a handler.
    pub(crate) fn new(telemetry: &Telemetry, entry: &AuditEntry, is_http: bool) -> Self {
        let (telemetry, caller) = (telemetry.clone(), entry.caller.clone());
        Self { telemetry, slot: Slot::default(), is_http, caller }
    }

    pub(super) fn begin(&self, server: &Server, call: &Call) {
        let (id, revision) = (Some(call.request_id()), Some(call.client().revision));
        let (method, params) = (call.method(), call.params());
        self.span(server, &Request { id, method, params, revision, age: Duration::ZERO });
    }

    /// That of the call's handler.
    pub(super) fn context(&self) -> Option<Context> {
        Some(self.slot.get()?.context().clone())
    }

    /// Takes what the call's handler has returned.
    pub(super) fn note_reply(&self, reply: &Reply) {
        if let (Some(span), Some(result)) = (self.slot.get(), reply.as_tool_result()) {
            span.note_result(|| Json::new(result).ok().filter(|_| !result.failed()));
        }
    }

    pub(crate) fn end(&self, server: &Server, entry: &AuditEntry) {
        let AuditEntry { id, method, revision, duration, .. } = entry;
        let (id, params) = (id.as_ref(), entry.params());
        let span =
            self.span(server, &Request { id, method, params, revision: *revision, age: *duration });
        // A parked call is measured as a whole, so a retry of one counts only if it fails.
        if entry.is_continuation && entry.call.is_none() && entry.end == RequestEnd::Answered {
            span.skip_measure();
        }
        span.end(Failure::of_request(&entry.end));
    }

    /// Begins the span of one of the call's questions. A client that has sent a trace context gets
    /// one back, but not our baggage.
    pub(super) fn ask(&self, call: &Call, ask: &mut Ask) -> Option<QuestionSpan> {
        let operation = Operation {
            side: Side::Client,
            method: ask.question.method(),
            params: &Json::default(),
            is_known_method: true,
            is_known_item: false,
            link: &self.link(Some(call.client().revision)),
            age: Duration::ZERO,
        };
        let span = Span::begin(&self.telemetry, &operation, self.slot.get()?.context());
        if call.trace_context().is_some() {
            ask.trace_context = inject(span.context(), false).map(Box::new);
        }
        // A handler that runs again asks again, though the answer may be known already.
        if call.is_replayed() || call.is_resumed() {
            span.skip_measure();
        }
        Some(QuestionSpan(span))
    }

    fn span(&self, server: &Server, request: &Request<'_>) -> &Span {
        self.slot.get_or_init(|| {
            let Request { id, method, params, revision, age } = *request;
            let operation = Operation {
                side: Side::Server,
                method,
                params,
                is_known_method: is_standard_method(method)
                    || server.0.handlers.methods.contains_key(method)
                    || server
                        .0
                        .config
                        .extensions()
                        .iter()
                        .flat_map(|it| it.rules())
                        .any(|it| it.name() == method),
                is_known_item: has_item(server, method, params),
                link: &self.link(revision),
                age,
            };
            let parent = extract(TraceContext::in_params(params));
            let span = Span::begin(&self.telemetry, &operation, &parent);
            if let Some(id) = id {
                span.note("jsonrpc.request.id", id.to_string().trim_matches('"'));
            }
            if let Caller::Address(address) = &self.caller {
                span.note("client.address", &address.to_string());
            }
            span
        })
    }

    fn link(&self, revision: Option<Revision>) -> Link {
        Link { revision, is_http: self.is_http, server: None }
    }
}

pub(super) struct QuestionSpan(Span);

impl QuestionSpan {
    pub(super) fn end(self, answer: &Result<Answer, CallError>) {
        self.0.end(answer.as_ref().err().map(Failure::of_call));
    }
}

/// A question that is dropped has not failed: its call may go on in another run of the handler.
impl Drop for QuestionSpan {
    fn drop(&mut self) {
        self.0.skip_measure();
        self.0.end(None);
    }
}

/// Whether the server has the tool or the prompt that a request names, for anyone.
fn has_item(server: &Server, method: &str, params: &Json) -> bool {
    let target = if method == CallTool::NAME { Target::Tool } else { Target::Prompt };
    let name = params.get("name").and_then(|name| name.parse::<String>().ok());
    name.is_some_and(|name| server.0.handlers.catalog.find(&target(name.into())).is_some())
}
