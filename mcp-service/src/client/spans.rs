//! The OpenTelemetry spans of one connection's calls, and of the server's questions.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use mcp_proto::{
    Answer, CallError, Json, Peer, Question, Request, Response, RpcError, TraceContext,
    is_standard_method,
};
use opentelemetry::{Context, context::FutureExt, trace::TraceContextExt};

use crate::{
    sync::Flag,
    telemetry::{Failure, Link, Operation, Side, Span, Telemetry, extract, inject},
};

#[derive(Clone)]
pub(super) struct Spans {
    pub(super) telemetry: Telemetry,
    pub(super) link: Link,
}

impl Spans {
    /// Takes only the host and the port, since the rest of a URL may hold a secret.
    #[cfg(feature = "http")]
    pub(super) fn set_url(&mut self, url: &http::Uri) {
        let port =
            url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
        (self.link.is_http, self.link.server) = (true, url.host().map(|host| (host.into(), port)));
    }

    /// Begins a call's span, and puts its context in the request.
    ///
    /// The parent is the context that the call `was_given`, or else the current span, or else a
    /// context that the request carries anyway, as one that is relayed does.
    pub(super) fn call(&self, server: &Peer, request: Request, was_given: bool) -> (Request, Span) {
        let current = Context::current();
        let carried = request.trace().filter(|_| was_given || !current.has_active_span());
        let parent = carried.map_or(current, |carried| extract(Some(carried)));
        let link = self.link_to(server);
        let mut operation = operation(Side::Client, request.method(), request.params(), &link);
        if request.is_relayed() {
            operation.is_known_method = is_standard_method(request.method());
            operation.is_known_item = false;
        }
        let span = Span::begin(&self.telemetry, &operation, &parent);
        let context = inject(span.context(), self.telemetry.sends_baggage());
        (context.into_iter().fold(request, Request::trace_context), span)
    }

    /// Begins the span of a question, in which its callback is to run.
    pub(super) fn question(&self, server: &Peer, question: &Question) -> Span {
        let params = question.params();
        let parent = extract(TraceContext::in_params(&params));
        let link = self.link_to(server);
        Span::begin(
            &self.telemetry,
            &operation(Side::Server, question.method(), &params, &link),
            &parent,
        )
    }

    /// Records how long it takes until the session is `closed`.
    pub(super) async fn time_session(self, server: Arc<Peer>, closed: Arc<Flag>) {
        let began = Instant::now();
        closed.wait().await;
        self.telemetry.record_session(Side::Client, &self.link_to(&server), began.elapsed());
    }

    fn link_to(&self, server: &Peer) -> Link {
        Link { revision: Some(server.revision), ..self.link.clone() }
    }
}

/// Its names count as known: our own application has chosen them, or takes such a question.
fn operation<'a>(side: Side, method: &'a str, params: &'a Json, link: &'a Link) -> Operation<'a> {
    Operation {
        side,
        method,
        params,
        is_known_method: true,
        is_known_item: true,
        link,
        age: Duration::ZERO,
    }
}

pub(super) fn end_call(
    span: &Span,
    request_id: Option<i64>,
    outcome: &Result<Response, CallError>,
) {
    if let Some(id) = request_id {
        span.note("jsonrpc.request.id", &id.to_string());
    }
    span.end(match outcome {
        Ok(response) if response.is_tool_failure() => Some(Failure::TOOL),
        Ok(response) => {
            span.note_result(|| response.task().is_none().then(|| response.json().clone()));
            None
        }
        Err(error) => Some(Failure::of_call(error)),
    });
}

/// `answering` gives `None` if its question is withdrawn.
pub(super) async fn answer(
    span: Option<Span>,
    answering: impl Future<Output = Option<Result<Answer, RpcError>>>,
) -> Option<Result<Answer, RpcError>> {
    let Some(span) = span else { return answering.await };
    let outcome = answering.with_context(span.context().clone()).await?;
    span.end(outcome.as_ref().err().cloned().map(Failure::Rpc));
    Some(outcome)
}
