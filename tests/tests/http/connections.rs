//! The built-in listener shares its connections out among callers. Its sockets here are in memory.

use std::{
    io,
    net::IpAddr,
    task::{Context, Poll, ready},
};

use hyper_util::rt::TokioIo;
use mcp_service::adapter;
use mcp_tokio::{
    BoxFuture, Guard, HttpOptions, HttpService, Principal, Refusal, http::request::Parts,
    http_service, proto::budget::Kind,
};
use serde_json::{Value, json};
use smol::future::poll_once;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex},
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::{Instant, sleep},
};

use crate::support::*;

/// A number of free descriptors, and how many connections it allows.
const FREE: usize = 109;
const CAPACITY: usize = 64;

pub(crate) struct Listener {
    backlog: mpsc::UnboundedSender<io::Result<(DuplexStream, IpAddr)>>,
    stop: Option<oneshot::Sender<()>>,
    pub(crate) serving: JoinHandle<()>,
}

impl Listener {
    fn new() -> Self {
        Self::serving(http_service(reference(), HttpOptions::new().guard(Names)))
    }

    pub(crate) fn serving(service: HttpService) -> Self {
        let ((backlog, mut waiting), (stop, stopped)) =
            (mpsc::unbounded_channel(), oneshot::channel());
        let accept = move |cx: &mut Context<'_>| match ready!(waiting.poll_recv(cx)) {
            Some(next) => {
                Poll::Ready(Result::map(next, |(io, peer)| (TokioIo::new(io), Some(peer))))
            }
            None => Poll::Pending,
        };
        let stopped = async { _ = stopped.await };
        let serving = tokio::spawn(adapter::serve_http(service, accept, Some(FREE), stopped));
        Self { backlog, stop: Some(stop), serving }
    }

    pub(crate) async fn stop(&mut self) {
        self.stop = None;
        settle().await;
    }

    pub(crate) fn is_listening(&self) -> bool {
        !self.backlog.is_closed()
    }

    /// Connects from 192.0.2.`host`, a moment later than any other.
    pub(crate) async fn connect(&self, host: u8) -> Socket {
        let (near, far) = duplex(4096);
        _ = self.backlog.send(Ok((far, [192, 0, 2, host].into())));
        settle().await;
        Socket { io: near, user: None }
    }

    async fn connect_many(&self, host: u8, count: usize) -> Vec<Socket> {
        let mut sockets = Vec::new();
        for _ in 0..count {
            sockets.push(self.connect(host).await);
        }
        sockets
    }
}

/// A modern client's end of a connection.
pub(crate) struct Socket {
    io: DuplexStream,
    user: Option<&'static str>,
}

impl Socket {
    /// Returns the start of the response, which is empty if the connection has been closed.
    pub(crate) async fn request(&mut self, method: &str, mut params: Value) -> String {
        let extensions = params.get("task").or(params.get("taskId"));
        let extensions =
            extensions.map_or(json!({}), |_| json!({ "io.modelcontextprotocol/tasks": {} }));
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": { "extensions": extensions },
        });
        let name = params["name"].as_str().or(params["taskId"].as_str());
        let name = name.map(|name| format!("mcp-name: {name}\r\n")).unwrap_or_default();
        let user = self.user.map(|user| format!("user: {user}\r\n")).unwrap_or_default();
        let body =
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
        let request = format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n{name}{user}\
             mcp-protocol-version: {MODERN}\r\nmcp-method: {method}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        _ = self.io.write_all(request.as_bytes()).await;
        self.read().await
    }

    pub(crate) async fn get(&mut self, path: &str) -> String {
        let request = format!("GET {path} HTTP/1.1\r\nhost: 10.0.0.7\r\n\r\n");
        _ = self.io.write_all(request.as_bytes()).await;
        self.read().await
    }

    pub(crate) async fn read(&mut self) -> String {
        let mut bytes = Vec::with_capacity(4096);
        self.io.read_buf(&mut bytes).await.unwrap();
        String::from_utf8(bytes).unwrap()
    }

    pub(crate) async fn sleep(&mut self, ms: u64) -> String {
        self.request("tools/call", json!({ "name": "sleep", "arguments": { "ms": ms } })).await
    }

    async fn listen(&mut self) -> String {
        let filter = json!({ "notifications": { "toolsListChanged": true } });
        self.request("subscriptions/listen", filter).await
    }

    pub(crate) async fn is_closed(&mut self) -> bool {
        while let Some(bytes) = poll_once(self.read()).await {
            if bytes.is_empty() {
                return true;
            }
        }
        false
    }
}

/// Takes the header `user` for the principal.
struct Names;

impl Guard for Names {
    fn admit<'a>(&'a self, request: &'a mut Parts) -> BoxFuture<'a, Result<(), Refusal>> {
        if let Some(user) = request.headers.get("user") {
            request.extensions.insert(Principal::new(user.to_str().unwrap()));
        }
        Box::pin(async { Ok(()) })
    }
}

/// The positions of those that have been closed.
async fn closed(sockets: &mut [Socket]) -> Vec<usize> {
    let mut positions = Vec::new();
    for (position, socket) in sockets.iter_mut().enumerate() {
        settle().await;
        positions.extend(socket.is_closed().await.then_some(position));
    }
    positions
}

#[tokio::test(start_paused = true)]
async fn the_longest_idle_connection_of_the_caller_who_holds_the_most_makes_room() {
    let listener = Listener::new();
    let mut modest = listener.connect(1).await;
    let mut greedy = listener.connect_many(2, CAPACITY - 1).await;
    assert_has(greedy[0].sleep(0).await, "slept");
    // Half a request is no more than none.
    greedy[1].io.write_all(b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 9\r\n\r\n{").await.unwrap();
    settle().await;
    let mut later = listener.connect_many(2, 2).await;
    assert_eq!(closed(&mut greedy).await, [2, 3]);

    later.extend(listener.connect_many(2, CAPACITY).await);
    assert_eq!(closed(&mut greedy).await.len(), CAPACITY - 1);
    assert_has(modest.sleep(0).await, "slept");
}

#[tokio::test(start_paused = true)]
async fn anonymous_connections_go_before_those_of_a_principal_at_the_same_address() {
    let listener = Listener::new();
    let mut named = listener.connect_many(1, CAPACITY * 3 / 4).await;
    for socket in &mut named {
        socket.user = Some("ada");
        assert_has(socket.sleep(0).await, "slept");
    }
    let _flood = listener.connect_many(1, 2 * CAPACITY).await;
    assert!(closed(&mut named).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn one_caller_cannot_fill_every_connection_with_streams_or_work() {
    for (listens, share) in [(true, CAPACITY * 7 / 8), (false, CAPACITY * 15 / 16)] {
        let (listener, mut held) = (Listener::new(), Vec::new());
        for nth in 0..CAPACITY + 8 {
            let mut socket = listener.connect(1).await;
            let head = if listens { socket.listen().await } else { socket.sleep(600_000).await };
            assert_has(
                head,
                if nth < share { "200 OK" } else { "its share of the server's connections" },
            );
            held.push(socket);
        }
        assert_has(listener.connect(2).await.sleep(0).await, "slept");
        let poll = listener.connect(1).await.request("tasks/get", json!({ "taskId": "a" })).await;
        assert_has(poll, "-32602");
        assert!(closed(&mut held[..share]).await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn streams_make_room_for_other_callers_but_running_calls_do_not() {
    let listener = Listener::new();
    let (mut streams, mut calls) = (listener.connect_many(0, 8).await, Vec::new());
    for stream in &mut streams {
        assert_has(stream.listen().await, "200 OK");
    }
    for host in 1..CAPACITY as u8 {
        let mut socket = listener.connect(host).await;
        assert_has(socket.sleep(600_000).await, "200 OK");
        calls.push(socket);
    }
    assert_eq!(closed(&mut streams).await, [0, 1, 2, 3, 4, 5, 6]);

    // Nor can those that say nothing keep a newcomer from being told.
    let (_silent, start) = (listener.connect_many(100, 100).await, Instant::now());
    let refusal = listener.connect(101).await.sleep(0).await;
    for part in ["503", "retry-after: 1", "too many connections"] {
        assert_has(&refusal, part);
    }
    assert!(start.elapsed() < SECOND && closed(&mut calls).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_charged_to_its_caller_for_as_long_as_it_is_open() {
    let server = reference();
    let listener = Listener::serving(http_service(server.clone(), HttpOptions::new().guard(Names)));
    let held = || {
        let callers = server.usage().callers.into_iter();
        Vec::from_iter(callers.map(|(who, held)| format!("{who} {}", held[Kind::Connection] >> 10)))
    };
    let mut socket = listener.connect(1).await;
    assert_eq!(held(), ["192.0.2.1 20"]);
    socket.user = Some("ada");
    socket.sleep(0).await;
    assert_eq!(held(), ["ada 20"]);
    drop(socket);
    settle().await;
    assert!(held().is_empty());

    let _sockets = listener.connect_many(1, CAPACITY + 3).await;
    assert_eq!(server.usage().dropped[Kind::Connection], 3);
}

#[tokio::test(start_paused = true)]
async fn idle_connections_make_room_in_the_budget_but_not_those_in_use() {
    let server = mcp_tests::reference_server().budget(800 << 10).build().unwrap();
    let service = HttpService::new(server.clone(), Paused::current(), HttpOptions::new());
    let listener = Listener::serving(service);
    let (mut stream, mut used) = (listener.connect(1).await, listener.connect(1).await);
    stream.listen().await;
    let mut idle = vec![listener.connect(1).await];
    idle[0].io.write_all(b"P").await.unwrap();
    idle.extend(listener.connect_many(1, 29).await);
    sleep(2 * SECOND).await;
    // A trickle does not count as use.
    idle[0].io.write_all(b"O").await.unwrap();
    assert_has(used.sleep(0).await, "slept");

    let _more = listener.connect_many(1, 20).await;
    assert_has(used.sleep(0).await, "slept");
    let gone = closed(&mut idle).await;
    assert_eq!((gone[0], gone.len()), (0, server.usage().dropped[Kind::Connection]));
    assert!(!stream.is_closed().await && server.usage().held.total() <= 800 << 10);

    let _too_many = listener.connect_many(1, 30).await;
    assert_has(listener.connect(1).await.sleep(0).await, "`budget`");
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn descriptors_are_given_back_for_a_while_when_the_process_runs_out() {
    let listener = Listener::new();
    let mut sockets = listener.connect_many(1, 32).await;
    for error in [io::ErrorKind::ConnectionAborted.into(), io::Error::from_raw_os_error(24)] {
        listener.backlog.send(Err(error)).unwrap();
    }
    sleep(SECOND).await;
    sockets.push(listener.connect(1).await);
    assert_eq!(closed(&mut sockets).await, [0, 1, 2, 3, 4]);

    sleep(5 * SECOND).await;
    sockets.extend(listener.connect_many(1, CAPACITY - 28).await);
    assert_eq!(closed(&mut sockets).await.len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_closed_two_minutes_after_its_last_request() {
    let listener = Listener::new();
    let (mut silent, mut used) = (listener.connect(1).await, listener.connect(1).await);
    for is_closed in [false, true, true] {
        sleep(100 * SECOND).await;
        assert_has(used.sleep(0).await, "slept");
        assert_eq!(silent.is_closed().await, is_closed);
    }
    let last = Instant::now();
    assert_eq!((&*used.read().await, last.elapsed().as_secs()), ("", 120));
}

#[tokio::test(start_paused = true)]
async fn a_head_may_not_outgrow_the_buffer() {
    let listener = Listener::new();
    for (size, status) in [(60 << 10, "200 OK"), (130 << 10, "431")] {
        let mut socket = listener.connect(1).await;
        socket.user = Some("a".repeat(size).leak());
        assert_has(socket.sleep(0).await, status);
    }
}
