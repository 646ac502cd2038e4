//! One request's span, and its entry in a histogram.

use std::{
    sync::Mutex,
    time::{Duration, Instant, SystemTime},
};

use mcp_proto::{CallError, EndReason, Json, Method, RequestEnd, RpcError, types::*};
use opentelemetry::{
    Context, KeyValue,
    metrics::Histogram,
    trace::{self, SpanBuilder, SpanKind, Status, TraceContextExt},
};

use super::{Link, Side, Telemetry};
use crate::sync::lock;

/// An exporter queues thousands of spans, and a peer's text may be as long as a message.
const MAX_TEXT: usize = 1 << 10;
const MAX_CONTENT: usize = 64 << 10;

/// A request, as far as it is known when its span begins.
pub(crate) struct Operation<'a> {
    pub(crate) side: Side,
    pub(crate) method: &'a str,
    pub(crate) params: &'a Json,
    /// Whether its method, and the tool or prompt that it names, are known to exist. A peer can make
    /// up any number of others, so those stay out of span names and metrics.
    pub(crate) is_known_method: bool,
    pub(crate) is_known_item: bool,
    pub(crate) link: &'a Link,
    /// How long ago it began.
    pub(crate) age: Duration,
}

/// Dropping it before its end counts as a cancellation.
pub(crate) struct Span {
    context: Context,
    began: Instant,
    side: Side,
    records_content: bool,
    /// Taken at its end.
    measure: Mutex<Option<Measure>>,
}

struct Measure {
    histogram: Option<Histogram<f64>>,
    attributes: Vec<KeyValue>,
    /// The name of an item that was not known, which counts if the request is answered.
    unknown_item: Option<KeyValue>,
}

impl Span {
    /// A request that came in is also linked to the span that is current, such as that of HTTP.
    pub(crate) fn begin(
        telemetry: &Telemetry,
        operation: &Operation<'_>,
        parent: &Context,
    ) -> Self {
        let Operation { side, method, params, is_known_method, is_known_item, link, age } =
            *operation;
        let text = |key| Some(cut(&params.get(key)?.parse::<String>().ok()?, MAX_TEXT));
        let (is_tool, mut shared) = (method == CallTool::NAME, link.attributes());
        let mut name = cut(if is_known_method { method } else { "_OTHER" }, MAX_TEXT);
        shared.push(KeyValue::new("mcp.method.name", name.clone()));
        shared.extend(is_tool.then(|| KeyValue::new("gen_ai.operation.name", "execute_tool")));

        let mut unknown_item = match method {
            CallTool::NAME => text("name").map(|it| KeyValue::new("gen_ai.tool.name", it)),
            GetPrompt::NAME => text("name").map(|it| KeyValue::new("gen_ai.prompt.name", it)),
            _ => None,
        };
        if let Some(item) = unknown_item.take_if(|_| is_known_item) {
            name = format!("{name} {}", item.value);
            shared.push(item);
        }

        let mut attributes = shared.clone();
        attributes.extend(unknown_item.clone());
        if matches!(method, ReadResource::NAME | Subscribe::NAME | Unsubscribe::NAME) {
            attributes.extend(text("uri").map(|uri| KeyValue::new("mcp.resource.uri", uri)));
        }
        let records_content = is_tool && telemetry.records_content;
        if let Some(arguments) = records_content.then(|| params.get("arguments")).flatten() {
            let arguments = cut(arguments.as_str(), MAX_CONTENT);
            attributes.push(KeyValue::new("gen_ai.tool.call.arguments", arguments));
        }

        let (kind, links) = match side {
            Side::Client => (SpanKind::Client, Vec::new()),
            Side::Server => {
                let ambient = Context::map_current(|it| it.span().span_context().clone());
                (SpanKind::Server, vec![trace::Link::with_context(ambient)])
            }
        };
        let span = SpanBuilder::from_name(name)
            .with_kind(kind)
            .with_attributes(attributes)
            .with_links(links)
            .with_start_time(SystemTime::now() - age)
            .start_with_context(&*telemetry.tracer, parent);
        let histogram = Some(telemetry.operations[side as usize].clone());
        Self {
            context: parent.with_span(span),
            began: Instant::now().checked_sub(age).unwrap_or_else(Instant::now),
            side,
            records_content,
            measure: Mutex::new(Some(Measure { histogram, attributes: shared, unknown_item })),
        }
    }

    /// The context of whatever happens within it.
    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// Adds an attribute that has too many values for a metric.
    pub(crate) fn note(&self, key: &'static str, value: &str) {
        self.context.span().set_attribute(KeyValue::new(key, cut(value, MAX_TEXT)));
    }

    /// `result` is that of a tool that has succeeded, and is made only if it is to be recorded.
    pub(crate) fn note_result(&self, result: impl FnOnce() -> Option<Json>) {
        if let Some(result) = self.records_content.then(result).flatten() {
            let result = cut(result.as_str(), MAX_CONTENT);
            self.context.span().set_attribute(KeyValue::new("gen_ai.tool.call.result", result));
        }
    }

    /// Keeps it out of the histogram, since another span counts the same call.
    pub(crate) fn skip_measure(&self) {
        if let Some(measure) = &mut *lock(&self.measure) {
            measure.histogram = None;
        }
    }

    /// Only its first end counts.
    pub(crate) fn end(&self, failure: Option<Failure>) {
        let Some(Measure { histogram, mut attributes, unknown_item }) = lock(&self.measure).take()
        else {
            return;
        };
        let span = self.context.span();
        match failure {
            None => attributes.extend(unknown_item),
            Some(failure) => {
                span.set_attributes(failure.attributes());
                span.set_status(Status::error(failure.description(self.records_content)));
                // A peer can answer with any number of codes of its own.
                let is_rare = self.side == Side::Client && failure.has_own_code();
                attributes.extend(if is_rare { Failure::OTHER } else { failure }.attributes());
            }
        }
        span.end();
        if let Some(histogram) = histogram {
            histogram.record(self.began.elapsed().as_secs_f64(), &attributes);
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.end(Some(Failure::CANCELLED));
    }
}

/// Why a request failed.
pub(crate) enum Failure {
    Rpc(RpcError),
    /// Its `error.type`.
    Other(&'static str),
}

impl Failure {
    pub(crate) const TOOL: Self = Self::Other("tool_error");
    const OTHER: Self = Self::Other("_OTHER");
    const CANCELLED: Self = Self::Other("cancelled");

    pub(crate) fn of_request(end: &RequestEnd) -> Option<Self> {
        Some(match end {
            // The call goes on, in another request or on another replica.
            RequestEnd::Answered | RequestEnd::Stopped(EndReason::Replaying | EndReason::Moved) => {
                return None;
            }
            RequestEnd::ToolFailed => Self::TOOL,
            RequestEnd::Error(error) => Self::Rpc(error.clone()),
            RequestEnd::Stopped(EndReason::Cancelled) => Self::CANCELLED,
            RequestEnd::Stopped(EndReason::Expired) => Self::Other("timeout"),
            RequestEnd::Stopped(EndReason::Closed) => Self::Other("closed"),
            _ => Self::OTHER,
        })
    }

    /// The text of an error that is not the peer's is left out. It may quote a child's log.
    pub(crate) fn of_call(error: &CallError) -> Self {
        match error {
            CallError::Rpc(error) | CallError::TaskFailed { error, .. } => Self::Rpc(error.clone()),
            CallError::Cancelled | CallError::TaskCancelled(_) => Self::CANCELLED,
            CallError::Timeout(_) => Self::Other("timeout"),
            CallError::Closed(_) => Self::Other("closed"),
            CallError::Transport(_) | CallError::Unreachable(_) | CallError::Http { .. } => {
                Self::Other("transport")
            }
            CallError::TaskNotFound(_) | CallError::TaskFinished { .. } => {
                Self::Rpc(RpcError::invalid_params(""))
            }
            CallError::Unauthorized(_) | CallError::SignInFailed(_) => Self::Other("unauthorized"),
            _ => Self::OTHER,
        }
    }

    fn attributes(&self) -> Vec<KeyValue> {
        match self {
            Self::Rpc(error) => ["error.type", "rpc.response.status_code"]
                .map(|key| KeyValue::new(key, error.code.to_string()))
                .into(),
            Self::Other(kind) => vec![KeyValue::new("error.type", *kind)],
        }
    }

    /// Whether its code is outside those that JSON-RPC and MCP define or reserve.
    fn has_own_code(&self) -> bool {
        let Self::Rpc(error) = self else { return false };
        !matches!(error.code.0, -32700 | -32603..=-32600 | -32099..=-32000 | -1)
    }

    fn description(&self, may_quote: bool) -> String {
        match self {
            Self::Rpc(error) if may_quote => cut(&error.message, MAX_TEXT),
            Self::Rpc(error) => cut(&error.redacted().message, MAX_TEXT),
            Self::Other(_) => String::new(),
        }
    }
}

fn cut(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}
