//! Our client against a server built on the official package.
//!
//! `tests/peers/run` sets `MCP_PEER_APPS` to its script, and `MCP_PEER_APPS_URL` to a running copy.

use std::{env, process::Command};

use mcp_tokio::apps::{Access, App, AppError, Permission};

use super::*;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use tests/peers/run"))
}

async fn stdio(client: ClientBuilder) -> Result<Client, CallError> {
    let mut node = Command::new("node");
    node.arg(variable("MCP_PEER_APPS"));
    connect_child(client, node).await
}

async fn http(client: ClientBuilder) -> Result<Client, CallError> {
    connect_http(client, variable("MCP_PEER_APPS_URL")).await
}

/// `shown` is what the server makes of our declaration.
async fn check(host: HostBuilder, shown: &str) {
    let host = start_host(host);
    let listing = host.list_tools().await;
    assert_eq!(listing.failures, []);
    let [show, old, explain] = &listing.items[..] else { panic!("{:?}", listing.items) };
    assert_eq!([show, old, explain].map(Hosted::name), ["show", "old", "explain"]);
    assert_eq!(show.call(()).await.unwrap().text(), shown);

    let app = App::open_hosted(show).await.unwrap().unwrap();
    let settings = PageSettings::new().allow(Access::Connect, "https://api.example.invalid");
    assert_eq!(app.page().settings(), &settings.permission(Permission::ClipboardWrite));
    assert_eq!(app.page().html(), HTML);
    assert_eq!(app.call_tool("refresh", ()).await.unwrap().text(), "Refreshed");
    assert!(matches!(app.call_tool("explain", ()).await, Err(AppError::Refused(_))));

    // It has the deprecated key, a blob, and its settings in the list.
    let client = old.server().client().await.unwrap();
    let app = App::open(&client, old.item()).await.unwrap().unwrap();
    assert_eq!(app.page().settings(), &PageSettings::new().border(false));
    assert_eq!(app.page().html(), HTML);
    host.close().await;
}

#[tokio::test]
#[ignore = "needs tests/peers/run"]
async fn legacy_stdio() {
    check(Host::builder(drawing(LEGACY)).server("peer", stdio), "Drawn").await;
}

#[tokio::test]
#[ignore = "needs tests/peers/run"]
async fn modern_stdio() {
    check(Host::builder(drawing(MODERN)).server("peer", stdio), "Drawn").await;
}

/// The SDK serves a legacy client over HTTP without a session, and so forgets what it declared.
#[tokio::test]
#[ignore = "needs tests/peers/run"]
async fn legacy_http() {
    check(Host::builder(drawing(LEGACY)).server("peer", http), "Described").await;
}

#[tokio::test]
#[ignore = "needs tests/peers/run"]
async fn modern_http() {
    check(Host::builder(drawing(MODERN)).server("peer", http), "Drawn").await;
}
