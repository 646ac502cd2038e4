use serde::{Deserialize, Serialize};

use crate::{Json, json::lenient::or_default};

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

    /// The one that a request's or a notification's parameters carry.
    pub fn in_params(params: &Json) -> Option<Self> {
        Self::in_meta(&params.get("_meta")?)
    }

    pub(crate) fn in_meta(meta: &Json) -> Option<Self> {
        meta.is_object().then(|| meta.parse().ok())?
    }

    /// `params`, with this in their `_meta` unless they carry one of their own.
    pub(crate) fn add_to(&self, params: &Json) -> Json {
        if Self::in_params(params).is_some() {
            return params.clone();
        }
        let is_ours = |key: &str| matches!(key, "traceparent" | "tracestate" | "baggage");
        Json::object(|out| {
            out.spread_raw(params, |key| key != "_meta");
            out.nest("_meta", |meta| {
                meta.spread_raw(&params.get("_meta").unwrap_or_default(), |key| !is_ours(key));
                meta.spread(self);
            });
        })
    }
}
