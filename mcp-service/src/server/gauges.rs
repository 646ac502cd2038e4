//! Reports a server's [`Usage`] whenever its metrics are collected.

use mcp_proto::budget::{ByKind, Kind, Usage};
use opentelemetry::{KeyValue, metrics::AsyncInstrument};

use crate::telemetry::Telemetry;

/// `usage` gives `None` once the server has gone. A meter keeps its callbacks for good.
pub(super) fn register(
    telemetry: &Telemetry,
    server: &str,
    usage: impl Fn() -> Option<Usage> + Clone + Send + Sync + 'static,
) {
    let server = KeyValue::new("mcp.server.name", server.to_owned());
    let report = |read: fn(&Usage) -> Readings| {
        let (usage, server) = (usage.clone(), server.clone());
        move |instrument: &dyn AsyncInstrument<u64>| {
            for (number, label) in usage().iter().flat_map(read) {
                let attributes = Vec::from_iter(label.into_iter().chain([server.clone()]));
                instrument.observe(number as u64, &attributes);
            }
        }
    };
    let gauge = |name, unit, description, read| {
        let gauge = telemetry.meter().u64_observable_gauge(name).with_description(description);
        gauge.with_unit(unit).with_callback(report(read)).build();
    };
    let counter = |name, description, read| {
        let counter = telemetry.meter().u64_observable_counter(name).with_description(description);
        counter.with_unit("{thing}").with_callback(report(read)).build();
    };

    gauge("mcp.server.tasks", "{task}", "The tasks that run here", |it| {
        vec![(it.count[Kind::Task], None)]
    });
    gauge(
        "mcp.server.parked_calls",
        "{call}",
        "The calls that have asked in a round, and not ended",
        |it| vec![(it.count[Kind::Parked], None)],
    );
    gauge("mcp.server.budget.limit", "By", "The size of the budget", |it| vec![(it.budget, None)]);
    gauge("mcp.server.budget.usage", "By", "What the budget holds", |it| by_kind(&it.held));
    counter("mcp.server.budget.refused", "What was refused for want of room", |it| {
        by_kind(&it.refused)
    });
    counter("mcp.server.budget.dropped", "What was dropped to make room", |it| {
        by_kind(&it.dropped)
    });
}

/// Numbers, each with what sets it apart from the others.
type Readings = Vec<(usize, Option<KeyValue>)>;

fn by_kind(numbers: &ByKind) -> Readings {
    let label = |kind| KeyValue::new("mcp.budget.kind", format!("{kind:?}").to_lowercase());
    numbers.iter().map(|(kind, number)| (number, Some(label(kind)))).collect()
}
