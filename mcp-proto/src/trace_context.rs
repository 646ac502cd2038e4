use serde::{Deserialize, Serialize};

use crate::json::lenient::or_default;

/// W3C Trace Context and Baggage, as they travel in `_meta`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TraceContext {
    /// The trace and the parent span, such as `00-<trace>-<span>-01`.
    pub traceparent: String,
    /// Vendors' state.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub tracestate: Option<String>,
    /// The application's entries.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub baggage: Option<String>,
}

impl TraceContext {
    /// A context with no state and no baggage.
    pub fn new(traceparent: impl Into<String>) -> Self {
        Self { traceparent: traceparent.into(), tracestate: None, baggage: None }
    }
}
