//! Between OpenTelemetry's contexts and those in `_meta`.

use std::collections::HashMap;

use mcp_proto::TraceContext;
use opentelemetry::{Context, propagation::TextMapPropagator};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};

/// W3C Baggage lets a receiver drop more than this, and the other two are far shorter.
const MAX_BYTES: usize = 8192;

/// The context that a peer has sent. It is empty if there is none, or none that is valid.
pub(crate) fn extract(sent: Option<TraceContext>) -> Context {
    let Some(TraceContext { traceparent, tracestate, baggage, .. }) = sent else {
        return Context::new();
    };
    let entries =
        [("traceparent", Some(traceparent)), ("tracestate", tracestate), ("baggage", baggage)];
    let carrier: HashMap<_, _> = (entries.into_iter())
        .filter_map(|(key, value)| {
            Some((key.to_owned(), value.filter(|it| it.len() <= MAX_BYTES)?))
        })
        .collect();
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    BaggagePropagator::new().extract_with_context(&context, &carrier)
}

/// What to send for `context`, if that has a span.
pub(crate) fn inject(context: &Context, with_baggage: bool) -> Option<TraceContext> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(context, &mut carrier);
    if with_baggage {
        BaggagePropagator::new().inject_context(context, &mut carrier);
    }
    let mut take = |key| carrier.remove(key).filter(|value: &String| !value.is_empty());
    let mut sent = TraceContext::new(take("traceparent")?);
    (sent.tracestate, sent.baggage) = (take("tracestate"), take("baggage"));
    Some(sent)
}
