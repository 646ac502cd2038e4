//! What the public API gives an extension, shown on one for queues.

use std::future::{pending, ready};

use mcp_tokio::{extension::*, *};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{in_memory::InMemory, support::*};

mod items;
mod methods;
mod notifications;

pub(crate) static QUEUES: Kind = Kind::by_name("queues")
    .topic("queuesChanged")
    .not_found(|name| RpcError::new(NO_QUEUE, format!("no queue {name}")));

pub(crate) static SPEC: Spec = Spec::new(
    "com.example/queues",
    &[
        Rule::request("queues/list").lists(&QUEUES),
        Rule::request(Peek::NAME).uses(&QUEUES).in_headers().cacheable(),
        Rule::request(Purge::NAME).uses(&QUEUES).rounds().needs_setting("purge"),
        Rule::request(Watch::NAME).uses(&QUEUES).streams(),
        Rule::request(Log::NAME).paged("lines"),
        Rule::request("queues/modern").revisions(Revisions::MODERN),
        Rule::request("queues/mutual").needs_client(),
        Rule::server_request(Ack::NAME),
        Rule::notification(MESSAGE).of_call(),
        Rule::notification("notifications/queues/changed")
            .topic("queuesChanged")
            .needs_setting("listChanged"),
    ],
);

pub(crate) const NO_QUEUE: ErrorCode = ErrorCode(-1000);
const MESSAGE: &str = "notifications/queues/message";

macro_rules! methods {
    ($($params:ident { $($field:ident: $ty:ty),* } = $name:literal;)*) => {$(
        #[derive(Serialize, Deserialize)]
        pub(crate) struct $params {
            $(pub(crate) $field: $ty),*
        }

        impl Method for $params {
            const NAME: &str = $name;
            type Result = Value;
        }
    )*};
}

methods! {
    Peek { name: String, arguments: Value } = "queues/peek";
    Purge { name: String, keep: u32 } = "queues/purge";
    Watch { name: String, count: usize, size: usize } = "queues/watch";
    Log {} = "queues/log";
    Ack {} = "queues/ack";
}

/// The server's side, with every setting.
pub(crate) struct Queues(pub(crate) Vec<ExtensionItem>);

impl ServerExtension for Queues {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn settings(&self) -> JsonObject {
        ["purge", "listChanged"].into_iter().map(|name| (name.into(), true.into())).collect()
    }

    fn install(self, server: ServerBuilder) -> ServerBuilder {
        self.0.into_iter().fold(server, ServerBuilder::item).method(|cx, Log {}| async move {
            let (lines, next) = cx.page(Vec::from_iter(0..5))?;
            Ok(json!({ "lines": lines, "nextCursor": next }))
        })
    }
}

pub(crate) fn queue(name: &str) -> ExtensionItem {
    let region = json!({ "type": "string", "x-mcp-header": "Region" });
    let schema = json!({ "type": "object", "properties": { "region": region } });
    ExtensionItem::new(
        &QUEUES,
        &json!({ "name": name, "inputSchema": schema, "log": format!("log://{name}") }),
    )
    .method(|_, Peek { name, .. }| ready(Ok(json!({ "of": name }))))
    .method(|cx, Purge { keep, .. }| async move {
        cx.notify(&message(0, 0))?;
        let answer = cx.elicit::<Confirm>("Purge it?").await?;
        cx.notify(&message(1, 0))?;
        Ok(json!({ "purged": answer == Elicited::Accept(Confirm { confirm: true }), "kept": keep }))
    })
    .method(|cx, Watch { count, size, .. }| async move {
        for number in 0..count {
            cx.send(&message(number, size)).await?;
        }
        pending().await
    })
}

pub(crate) fn with_queues(names: &[&str]) -> ServerBuilder {
    server().extension(Queues(names.iter().map(|name| queue(name)).collect()))
}

pub(crate) fn knowing(revision: Revision) -> ClientBuilder {
    confirming(revision).extension(&SPEC)
}

pub(crate) fn message(number: usize, size: usize) -> Notification {
    Notification::raw(MESSAGE, json!({ "number": number, "text": "x".repeat(size) }))
}

pub(crate) fn number(message: &Notification) -> usize {
    message.params().get("number").unwrap().parse().unwrap()
}

pub(crate) fn peek(name: &str) -> Peek {
    Peek { name: name.into(), arguments: json!({}) }
}

pub(crate) async fn watch(client: &Client, name: &str, count: usize, size: usize) -> Notifications {
    client.stream(Request::new(&Watch { name: name.into(), count, size })).await.unwrap()
}

/// The numbers of the messages that a stream has now, and the error that it then ends in, if any.
pub(crate) async fn drain(stream: &mut Notifications) -> (Vec<usize>, Option<CallError>) {
    let mut numbers = Vec::new();
    loop {
        match tokio::time::timeout(SECOND, stream.next()).await {
            Ok(Some(Ok(message))) => numbers.push(number(&message)),
            other => return (numbers, other.ok().flatten().and_then(Result::err)),
        }
    }
}

pub(crate) async fn names(client: &Client) -> Vec<String> {
    let list = client.request_raw("queues/list", json!({})).all_pages().await.unwrap();
    let queues = list.json().get("queues").unwrap().parse::<Vec<Value>>().unwrap();
    queues.iter().map(|queue| queue["name"].as_str().unwrap().into()).collect()
}

/// A client of each era, on a pipe and over HTTP.
async fn every_way(server: &Server, client: impl Fn(Revision) -> ClientBuilder) -> Vec<Client> {
    let mut clients = Vec::new();
    for era in ERAS {
        clients.push(link(client(era), server).await);
        clients.push(InMemory::new(server).connect("ada", client(era)).await.unwrap());
    }
    clients
}

/// A modern request to watch the queue `a`.
pub(crate) fn post_watch(count: usize, size: usize, accept: &str) -> http::Request<Vec<u8>> {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": "a", "count": count, "size": size, "_meta": meta });
    let body = json!({ "jsonrpc": "2.0", "id": "mine", "method": Watch::NAME, "params": params });
    http::Request::post("http://localhost/mcp")
        .header("content-type", "application/json")
        .header("accept", accept)
        .header("mcp-protocol-version", MODERN.as_str())
        .header("mcp-method", Watch::NAME)
        .body(body.to_string().into_bytes())
        .unwrap()
}
