//! Our client against a server on the TypeScript SDK.
//!
//! `tests/peers/run` runs these. It sets `MCP_PEER_EVENTS` to a command, as a JSON array, and
//! `MCP_PEER_EVENTS_URL` to a running copy.

use std::{env, process::Command};

use mcp_tokio::events::errors;

use crate::{support::code, *};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use tests/peers/run"))
}

async fn stdio() -> Client {
    let words: Vec<String> = serde_json::from_str(&variable("MCP_PEER_EVENTS")).unwrap();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    mcp_tokio::connect_child(client(), command).await.unwrap()
}

async fn http() -> Client {
    mcp_tokio::connect_http(client(), variable("MCP_PEER_EVENTS_URL")).await.unwrap()
}

async fn check(client: Client, mode: Delivery) {
    let room = format!("{mode:?}");
    let open = |name, room: &str| {
        let subscribe = events::subscribe::<Message>(&client, name, json!({ "room": room }));
        subscribe.delivery(mode.clone()).min_poll_interval(SECOND / 20)
    };
    let post =
        async |room, text| client.call_tool("post_message", message(room, text)).await.unwrap();
    let listed = events::list(&client).await.unwrap();
    assert!(listed.iter().any(|it| it.name == NAME && it.delivery.contains(&mode)));

    // One is emitted there, and the other read by cursor.
    for name in [NAME, "message.stored"] {
        let mut subscription = open(name, &room).await.unwrap();
        post("elsewhere", "no").await;
        post(&room, "héllo").await;
        assert_eq!(next(&mut subscription).await, "héllo");
        let cursor = subscription.cursor().map(String::from);
        drop(subscription);

        post(&room, "two").await;
        post(&room, "three").await;
        let mut resumed = open(name, &room).after(cursor).max_events(1).await.unwrap();
        assert_eq!([next(&mut resumed).await, next(&mut resumed).await], ["two", "three"]);
    }

    let mut stale = open(NAME, &room).after(Some("stale".into())).await.unwrap();
    assert_eq!(next(&mut stale).await, "gap");
    assert_eq!(code(open("unknown", &room).await), errors::NOT_FOUND);
    assert_eq!(code(open(NAME, "secret").await), errors::FORBIDDEN);

    let doomed = format!("doomed.{room}");
    let mut subscription = open(&doomed, &room).await.unwrap();
    client.call_tool("remove", json!({ "name": doomed })).await.unwrap();
    assert_eq!(drain(&mut subscription).await, ["-32023", "end"]);
}

#[tokio::test]
#[ignore = "needs the TypeScript SDK"]
async fn stdio_poll() {
    timeout(30 * SECOND, check(stdio().await, Delivery::Poll)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs the TypeScript SDK"]
async fn stdio_push() {
    timeout(30 * SECOND, check(stdio().await, Delivery::Push)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs the TypeScript SDK"]
async fn http_poll() {
    timeout(30 * SECOND, check(http().await, Delivery::Poll)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs the TypeScript SDK"]
async fn http_push() {
    timeout(30 * SECOND, check(http().await, Delivery::Push)).await.unwrap();
}
