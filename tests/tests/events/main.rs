//! The Events extension, on tokio's paused clock: over a pipe, and over HTTP in memory.

use std::time::Duration;

use mcp_tokio::{
    Client, ClientBuilder, Server, ServerBuilder,
    events::{self, Delivery, EventType, Events, Feed, Received, Subscribe, Subscription},
    extension::ExtensionItem,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use crate::support::{MODERN, SECOND};

mod access;
mod delivery;
mod gateway;
mod http;
mod peers;
#[allow(dead_code, reason = "it is shared with the tests of the service")]
#[path = "../service/support.rs"]
mod support;
mod upstream;

const NAME: &str = "message.posted";
const MODES: [Delivery; 2] = [Delivery::Poll, Delivery::Push];
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Deserialize, JsonSchema)]
struct Room {
    #[schemars(extend("x-mcp-header" = "Room"))]
    room: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct Message {
    room: String,
    text: String,
}

fn message(room: &str, text: impl ToString) -> Message {
    Message { room: room.into(), text: text.to_string() }
}

fn post(feed: &Feed<Message>, texts: impl IntoIterator<Item: ToString>) {
    for text in texts {
        feed.emit(message("hall", text)).unwrap();
    }
}

fn posted(feed: &Feed<Message>) -> EventType<Room, Message> {
    EventType::emitted(NAME, feed).matches(|_, Room { room }, message| message.room == *room)
}

fn server() -> ServerBuilder {
    support::server().extension(Events)
}

fn serving(item: ExtensionItem) -> Server {
    server().item(item).build().unwrap()
}

/// A feed, and a server that has it.
fn world() -> (Feed<Message>, Server) {
    let feed = Feed::new();
    (feed.clone(), serving(posted(&feed).build().unwrap()))
}

fn client() -> ClientBuilder {
    support::client(MODERN).extension(Events)
}

fn hall(client: &Client, delivery: &Delivery) -> Subscribe<Message> {
    events::subscribe(client, NAME, json!({ "room": "hall" })).delivery(delivery.clone())
}

/// The next item, in a word.
async fn next(subscription: &mut Subscription<Message>) -> String {
    match timeout(HOUR, subscription.next()).await.expect("nothing came") {
        Some(Ok(Received::Event(event))) => event.data.text,
        Some(Ok(Received::Gap)) => "gap".into(),
        Some(Ok(Received::Unreadable { .. })) => "unreadable".into(),
        Some(Err(error)) => mcp_tokio::RpcError::from(error).code.to_string(),
        None => "end".into(),
    }
}

/// The items that come until there is a quiet minute, or the end.
async fn drain(subscription: &mut Subscription<Message>) -> Vec<String> {
    let mut items = Vec::new();
    while let Ok(item) = timeout(60 * SECOND, next(subscription)).await {
        items.push(item);
        if items.ends_with(&["end".into()]) {
            break;
        }
    }
    items
}
