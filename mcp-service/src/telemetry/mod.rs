//! Spans and metrics, by OpenTelemetry's semantic conventions for MCP.

use std::{fmt, sync::Arc, time::Duration};

use mcp_proto::Revision;
use opentelemetry::{
    InstrumentationScope, KeyValue,
    global::{self, BoxedTracer},
    metrics::{Histogram, Meter, MeterProvider},
    trace::{Tracer, TracerProvider},
};

pub(crate) use self::{
    propagation::{extract, inject},
    span::{Failure, Operation, Span},
};

mod propagation;
mod span;

/// The conventions' advice, in seconds.
const BUCKETS: [f64; 14] =
    [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];

/// Where a server or a client sends OpenTelemetry spans and metrics. Needs the `opentelemetry`
/// feature.
///
/// Give it to [`ServerBuilder::telemetry`](crate::ServerBuilder::telemetry) or
/// [`ClientBuilder::telemetry`](crate::ClientBuilder::telemetry). Trace contexts travel in `_meta`,
/// as W3C Trace Context.
///
/// ```
/// use mcp_service::{Server, Telemetry};
///
/// let builder = Server::builder("files", "1.0").telemetry(Telemetry::global());
/// ```
#[derive(Clone)]
#[must_use]
pub struct Telemetry {
    tracer: Arc<BoxedTracer>,
    meter: Meter,
    /// The durations of the requests that we send, and of those that we receive.
    operations: [Histogram<f64>; 2],
    records_content: bool,
    sends_baggage: bool,
}

/// Which end of a request or a session we are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Client,
    Server,
}

impl Telemetry {
    /// Uses OpenTelemetry's global providers. Set those first: later ones are not seen.
    pub fn global() -> Self {
        Self::new(&global::tracer_provider(), &*global::meter_provider())
    }

    /// Uses these providers.
    pub fn new<T>(traces: &T, metrics: &(impl MeterProvider + ?Sized)) -> Self
    where
        T: TracerProvider<Tracer: Tracer<Span: Send + Sync + 'static> + Send + Sync + 'static>,
    {
        let scope = InstrumentationScope::builder(env!("CARGO_PKG_NAME"));
        let scope = scope.with_version(env!("CARGO_PKG_VERSION")).build();
        let meter = metrics.meter_with_scope(scope.clone());
        let operations = [
            histogram(
                &meter,
                "mcp.client.operation.duration",
                "How long a request that was sent took",
            ),
            histogram(
                &meter,
                "mcp.server.operation.duration",
                "How long a request that came in took",
            ),
        ];
        let tracer = BoxedTracer::new(Box::new(traces.tracer_with_scope(scope))).into();
        Self { tracer, meter, operations, records_content: false, sends_baggage: false }
    }

    /// Puts tools' arguments and results in spans, with any secrets and personal data that they hold.
    pub fn danger_record_content(self) -> Self {
        Self { records_content: true, ..self }
    }

    /// Has a client send its servers the current baggage. That may say who its user is, so by default
    /// it sends only the trace context. A server takes baggage either way.
    pub fn send_baggage(self) -> Self {
        Self { sends_baggage: true, ..self }
    }

    pub(crate) fn sends_baggage(&self) -> bool {
        self.sends_baggage
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.meter
    }

    pub(crate) fn record_session(&self, side: Side, link: &Link, duration: Duration) {
        let name = match side {
            Side::Client => "mcp.client.session.duration",
            Side::Server => "mcp.server.session.duration",
        };
        let sessions = histogram(&self.meter, name, "How long a session lasted");
        sessions.record(duration.as_secs_f64(), &link.attributes());
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry")
            .field("records_content", &self.records_content)
            .finish_non_exhaustive()
    }
}

fn histogram(meter: &Meter, name: &'static str, description: &'static str) -> Histogram<f64> {
    let histogram = meter.f64_histogram(name).with_description(description);
    histogram.with_unit("s").with_boundaries(BUCKETS.into()).build()
}

/// How the two sides are connected. All of it has few values, and so goes into metrics too.
#[derive(Clone, Default)]
pub(crate) struct Link {
    pub(crate) revision: Option<Revision>,
    pub(crate) is_http: bool,
    /// The host and the port that a client has connected to.
    pub(crate) server: Option<(Arc<str>, u16)>,
}

impl Link {
    fn attributes(&self) -> Vec<KeyValue> {
        let mut all =
            vec![KeyValue::new("network.transport", if self.is_http { "tcp" } else { "pipe" })];
        all.extend(self.is_http.then(|| KeyValue::new("network.protocol.name", "http")));
        all.extend(self.revision.map(|it| KeyValue::new("mcp.protocol.version", it.as_str())));
        if let Some((host, port)) = &self.server {
            all.push(KeyValue::new("server.address", host.clone()));
            all.push(KeyValue::new("server.port", i64::from(*port)));
        }
        all
    }
}
