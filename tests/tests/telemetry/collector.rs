//! The OpenTelemetry SDK, with its exporters in memory.

use std::{collections::BTreeMap, sync::Once};

use mcp_tokio::Telemetry;
use opentelemetry::{
    Context, KeyValue,
    trace::{TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_sdk::{
    metrics::{
        InMemoryMetricExporter, SdkMeterProvider,
        data::{AggregatedMetrics, MetricData},
    },
    trace::{InMemorySpanExporter, SdkTracer, SdkTracerProvider, SpanData},
};

pub(crate) type Attributes = BTreeMap<String, String>;

pub(crate) struct Collector {
    spans: InMemorySpanExporter,
    metrics: InMemoryMetricExporter,
    tracers: SdkTracerProvider,
    meters: SdkMeterProvider,
}

impl Collector {
    pub(crate) fn new() -> Self {
        // A thread without a subscriber could switch a span of `tracing` off for every test.
        static SUBSCRIBER: Once = Once::new();
        SUBSCRIBER.call_once(|| {
            tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        });

        let (spans, metrics) = (InMemorySpanExporter::default(), InMemoryMetricExporter::default());
        let tracers = SdkTracerProvider::builder().with_simple_exporter(spans.clone()).build();
        let meters = SdkMeterProvider::builder().with_periodic_exporter(metrics.clone()).build();
        Self { spans, metrics, tracers, meters }
    }

    pub(crate) fn telemetry(&self) -> Telemetry {
        Telemetry::new(&self.tracers, &self.meters)
    }

    pub(crate) fn tracer(&self) -> SdkTracer {
        self.tracers.tracer("test")
    }

    /// A context with a new span of the application's own.
    pub(crate) fn root(&self) -> Context {
        Context::new().with_span(self.tracer().start("root"))
    }

    /// The spans that have ended since the last look.
    pub(crate) fn spans(&self) -> Vec<SpanData> {
        let spans = self.spans.get_finished_spans().unwrap();
        self.spans.reset();
        spans
    }

    /// Each series of a metric, with its value. That of a histogram is its count.
    pub(crate) fn series(&self, name: &str) -> Vec<(Attributes, u64)> {
        self.meters.force_flush().unwrap();
        let latest = self.metrics.get_finished_metrics().unwrap().pop().unwrap();
        let mut metrics = latest.scope_metrics().flat_map(|scope| scope.metrics());
        let Some(metric) = metrics.find(|metric| metric.name() == name) else { return Vec::new() };
        match metric.data() {
            AggregatedMetrics::F64(MetricData::Histogram(histogram)) => {
                assert_eq!(metric.unit(), "s");
                let points = histogram
                    .data_points()
                    .inspect(|it| assert_eq!(it.bounds().last(), Some(300.0)));
                points.map(|it| (attributes(it.attributes()), it.count())).collect()
            }
            AggregatedMetrics::U64(MetricData::Gauge(gauge)) => {
                gauge.data_points().map(|it| (attributes(it.attributes()), it.value())).collect()
            }
            other => panic!("{name} is {other:?}"),
        }
    }

    /// The sum of the series that have all these attributes.
    pub(crate) fn total(&self, name: &str, wanted: &[(&str, &str)]) -> u64 {
        self.series(name)
            .iter()
            .filter(|(found, _)| has(found, wanted))
            .map(|(_, value)| value)
            .sum()
    }
}

pub(crate) fn attributes<'a>(all: impl IntoIterator<Item = &'a KeyValue>) -> Attributes {
    all.into_iter().map(|it| (it.key.to_string(), it.value.to_string())).collect()
}

pub(crate) fn has(found: &Attributes, wanted: &[(&str, &str)]) -> bool {
    wanted.iter().all(|(key, value)| found.get(*key).is_some_and(|it| it == value))
}

/// The span and those above it, as `Kind name`, from the outermost that has ended.
pub(crate) fn lineage(spans: &[SpanData], span: &SpanData) -> Vec<String> {
    let parent = |child: &&SpanData| {
        spans.iter().find(|it| it.span_context.span_id() == child.parent_span_id)
    };
    let mut names = Vec::from_iter(std::iter::successors(Some(span), parent).map(label));
    names.reverse();
    names
}

pub(crate) fn label(span: &SpanData) -> String {
    format!("{:?} {}", span.span_kind, span.name)
}

/// The first span that has this [`label`].
#[track_caller]
pub(crate) fn find<'a>(spans: &'a [SpanData], wanted: &str) -> &'a SpanData {
    let found = spans.iter().find(|span| label(span) == wanted);
    found.unwrap_or_else(|| {
        panic!("{wanted:?} is not among {:#?}", Vec::from_iter(spans.iter().map(label)))
    })
}
