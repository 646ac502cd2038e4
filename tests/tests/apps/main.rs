//! The Apps extension, and what a host does with app-only tools.

use mcp_tokio::{
    apps::{AppTool, Apps, PageSettings, Visibility},
    *,
};

use crate::support::*;

mod host;
mod pages;
mod peers;
mod serving;
#[allow(dead_code, reason = "it is shared with the tests of the service")]
#[path = "../service/support.rs"]
mod support;

const PAGE: &str = "ui://chart";
const HTML: &str = "<!doctype html><p>é";

/// A tool that returns `label` and its own name.
fn tool(label: &str, name: &str) -> Tool {
    let text = format!("{label} {name}");
    Tool::new(name, move |_, ()| std::future::ready(Ok(text.clone())))
}

fn page() -> Resource {
    apps::page(PAGE, HTML, PageSettings::new().border(true))
}

/// A page, with a tool of each visibility.
fn charts(label: &str) -> ServerBuilder {
    server()
        .extension(Apps)
        .resource(page())
        .tool(tool(label, "show").page(PAGE))
        .tool(tool(label, "refresh").visibility(Visibility::AppsOnly))
        .tool(tool(label, "explain").visibility(Visibility::ModelOnly))
}

fn drawing(revision: Revision) -> ClientBuilder {
    client(revision).extension(Apps)
}

fn hosting(revision: Revision, servers: &[(&str, &Server)]) -> HostBuilder {
    servers.iter().fold(Host::builder(drawing(revision)), |host, (name, server)| {
        let server = (*server).clone();
        host.server(name, move |client| connect_in_process(client, server.clone()))
    })
}

async fn listed(client: &Client, name: &str) -> types::Tool {
    client.list_tools().await.unwrap().into_iter().find(|tool| tool.name == name).unwrap()
}
