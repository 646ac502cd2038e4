//! Shows the library's `tracing` events: warnings always, and with `--trace` the wire and all logs.

use std::{collections::BTreeMap, fmt};

use mcp_tokio::types::LogLevel;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
    span,
};
use tracing_subscriber::{
    Layer, filter::Targets, layer::Context, prelude::*, registry::LookupSpan,
};

use super::{screen, text::one_line};

pub(crate) fn install(trace: bool, servers: Option<LogLevel>, is_gateway: bool) {
    // Only our own crates' events: the HTTP stack's could show headers.
    let mut wanted =
        Targets::new().with_target("mcp", if trace { Level::TRACE } else { Level::WARN });
    if !trace && !is_gateway {
        // The host warns of failed connections, which the commands report themselves.
        wanted = wanted.with_target("mcp_service::host", Level::ERROR);
    }
    let wanted = wanted.with_targets(servers.map(|level| ("mcp::server", as_tracing(level))));
    tracing_subscriber::registry().with(wanted).with(Notes).init();
}

/// The level of the events that the host makes of such log messages.
fn as_tracing(level: LogLevel) -> Level {
    match level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info | LogLevel::Notice => Level::INFO,
        LogLevel::Warning => Level::WARN,
        _ => Level::ERROR,
    }
}

struct Notes;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Notes {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, cx: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        cx.span(id).inspect(|span| span.extensions_mut().insert(fields));
    }

    fn on_event(&self, event: &Event<'_>, cx: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let mut spans = cx.event_scope(event).into_iter().flatten();
        let span = spans.find(|span| span.name() == "mcp.server");
        let name = span.and_then(|span| span.extensions().get::<Fields>()?.0.get("name").cloned());
        let server = fields.0.remove("server").or(name).unwrap_or_else(|| "mcpctl".into());

        screen::note(match event.metadata().target() {
            "mcp::wire" => {
                let arrow = if fields.take("direction") == "sent" { "->" } else { "<-" };
                format!("{arrow} {server} {}", fields.take("line").trim_end())
            }
            _ => {
                let level = event.metadata().level().as_str().to_lowercase();
                let message = fields.take("message") + &fields.take("text");
                let rest = fields.0.iter().map(|(name, value)| format!(" {name}={value}"));
                one_line(&format!("{server}: {level}: {message}{}", rest.collect::<String>()))
            }
        });
    }
}

#[derive(Default)]
struct Fields(BTreeMap<&'static str, String>);

impl Fields {
    fn take(&mut self, name: &str) -> String {
        self.0.remove(name).unwrap_or_default()
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }
}
