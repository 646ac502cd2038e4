//! `tools NAME`, and what becomes of a name that no tool has.

use std::future::ready;

use mcp_tokio::{HostError, Hosted, HostedServer, types::Tool};
use serde_json::json;

use super::list::{attributed, items};
use crate::{exit::Failure, output::Report, session::Session};

/// How alike two names must be, from 0 to 1, for one to be taken for a slip of the other.
const ALIKE: f64 = 0.8;

pub(super) async fn describe(session: &Session, name: &str) -> Result<Report, Failure> {
    let server = owner(session, name).await?;
    let tools = items::<Tool>(session, &server).await?;
    let names = tools.iter().map(|tool| tool.get("name")?.parse::<String>().ok());
    let names = names.collect::<Vec<_>>();
    let Some(at) = names.iter().position(|listed| listed.as_deref() == Some(name)) else {
        return Err(unknown(&server, name, names.iter().flatten().map(String::as_str)));
    };
    if session.options.json {
        return Ok(Report::json(attributed(session, &server, &tools[at])));
    }
    Ok(Report::text(&as_text(tools[at].parse()?)))
}

/// The server to ask for a tool.
pub(super) async fn owner(session: &Session, name: &str) -> Result<HostedServer, Failure> {
    if let Some(server) = session.sole() {
        return Ok(server);
    }
    let listing = session.host.list_tools().await;
    let advice = advice(name, listing.items.iter().map(Hosted::name));
    session.route(ready(listing), session.host.find_tool(name)).await.map_err(|error| match error {
        HostError::NotFound { .. } => Failure::from(error).line(advice),
        error => error.into(),
    })
}

pub(super) fn unknown<'a>(
    server: &HostedServer,
    name: &str,
    listed: impl Iterator<Item = &'a str>,
) -> Failure {
    let cause = format!("server {:?} does not list the tool {name:?}", server.name());
    Failure::usage(cause).at(server.name()).line(advice(name, listed))
}

fn advice<'a>(name: &str, listed: impl Iterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let scored = listed.map(|listed| (strsim::jaro(&name, &listed.to_lowercase()), listed));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score >= ALIKE => format!("did you mean {nearest:?}?"),
        _ => "`mcpctl tools` shows the names".into(),
    }
}

fn as_text(tool: Tool) -> String {
    let heading = match tool.title {
        Some(title) => format!("{} ({title})", tool.name),
        None => tool.name,
    };
    let parts = [
        ("Input schema", json!(tool.input_schema)),
        ("Output schema", json!(tool.output_schema)),
        ("Annotations", json!(tool.annotations)),
        ("Execution", json!(tool.execution)),
    ];
    let parts = parts.iter().filter(|(_, part)| !part.is_null());
    let mut paragraphs = vec![heading];
    paragraphs.extend(tool.description);
    paragraphs.extend(parts.map(|(label, part)| format!("{label}:\n{part:#}")));
    paragraphs.join("\n\n")
}
