//! The tower service, called in memory.

use std::{
    future::pending,
    io,
    net::IpAddr,
    pin::Pin,
    task::{self, Poll},
};

use http_body_util::BodyExt;
use hyper::{
    body::{Body, Bytes, Frame},
    service::Service,
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use mcp_service::adapter;
use mcp_tokio::{
    Capability, Context, HttpBody, HttpOptions, HttpService, Limits, Principal, Revision, Server,
    Tool, User,
    http::{Request, Response, request::Builder},
    http_service,
    proto::http::sse::Decoder,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncWriteExt, duplex},
    time::{Instant, sleep},
};

use crate::support::*;

/// A client played by hand.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) service: HttpService,
    /// A caller without one is modern.
    pub(crate) session: Option<String>,
    pub(crate) principal: Option<&'static str>,
    pub(crate) user: Option<User>,
    pub(crate) address: Option<IpAddr>,
    pub(crate) accept: &'static str,
}

impl Caller {
    pub(crate) fn new(server: Server, options: HttpOptions) -> Self {
        Self {
            service: http_service(server, options),
            session: None,
            principal: None,
            user: None,
            address: None,
            accept: "*/*",
        }
    }

    pub(crate) async fn in_era(&self, revision: Revision) -> Self {
        if revision.is_modern() { self.clone() } else { self.open().await.unwrap() }
    }

    /// Opens a legacy session, a moment later than any other.
    pub(crate) async fn open(&self) -> Result<Self, u16> {
        settle().await;
        let info = json!({ "name": "raw", "version": "1" });
        let capabilities = json!({ "elicitation": {} });
        let params =
            json!({ "protocolVersion": LEGACY, "capabilities": capabilities, "clientInfo": info });
        let response =
            self.post(json!({ "id": 0, "method": "initialize", "params": params })).await;
        let id = response.headers().get("mcp-session-id").ok_or(response.status().as_u16())?;
        Ok(Self { session: Some(id.to_str().unwrap().into()), ..self.clone() })
    }

    pub(crate) fn head(&self, verb: &str) -> Builder {
        let head = Request::builder().method(verb).header("host", "localhost");
        let head = head.header("content-type", "application/json").header("accept", self.accept);
        let head = self.session.iter().fold(head, |head, id| head.header("mcp-session-id", id));
        let head = self.address.into_iter().fold(head, Builder::extension);
        let head = self.user.clone().into_iter().fold(head, Builder::extension);
        self.principal.into_iter().map(Principal::new).fold(head, Builder::extension)
    }

    pub(crate) async fn send(
        &self,
        head: Builder,
        body: impl Body<Data: Send> + Send + 'static,
    ) -> Response<HttpBody> {
        TowerToHyperService::new(self.service.clone()).call(head.body(body).unwrap()).await.unwrap()
    }

    pub(crate) async fn bare(&self, verb: &str) -> Response<HttpBody> {
        self.send(self.head(verb), String::new()).await
    }

    pub(crate) async fn post(&self, mut message: Value) -> Response<HttpBody> {
        message["jsonrpc"] = "2.0".into();
        self.send(self.head("POST"), message.to_string()).await
    }

    pub(crate) async fn request(&self, method: &str, mut params: Value) -> Response<HttpBody> {
        let mut head = self.head("POST");
        if self.session.is_none() {
            let tasks = json!({ "io.modelcontextprotocol/tasks": {} });
            let tasks = params.get("task").or(params.get("taskId")).map_or(json!({}), |_| tasks);
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(MODERN);
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                json!({ "elicitation": {}, "extensions": tasks });
            head =
                head.header("mcp-protocol-version", MODERN.as_str()).header("mcp-method", method);
            let name = ["name", "taskId", "uri"].into_iter().find_map(|key| params[key].as_str());
            head = name.into_iter().fold(head, |head, name| head.header("mcp-name", name));
        }
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.send(head, message.to_string()).await
    }

    pub(crate) async fn rpc(&self, method: &str, params: Value) -> Value {
        messages(self.request(method, params).await).await.pop().unwrap()
    }

    pub(crate) async fn status(&self) -> u16 {
        self.request("tools/list", json!({})).await.status().as_u16()
    }

    pub(crate) async fn sleep(&self, seconds: u64) -> Response<HttpBody> {
        let params = json!({ "name": "sleep", "arguments": { "ms": seconds * 1000 } });
        self.request("tools/call", params).await
    }

    /// Starts a task that sleeps, and returns the parameters that name it.
    pub(crate) async fn task(&self, seconds: u64) -> Value {
        let params = json!({ "name": "sleep", "arguments": { "ms": seconds * 1000 }, "task": {} });
        let result = &self.rpc("tools/call", params).await["result"];
        json!({ "taskId": result.get("task").unwrap_or(result)["taskId"].as_str().unwrap() })
    }

    /// Opens the stream on which changes come.
    pub(crate) async fn listen(&self) -> Response<HttpBody> {
        let filter = json!({ "notifications": { "toolsListChanged": true } });
        match self.session {
            Some(_) => self.bare("GET").await,
            None => self.request("subscriptions/listen", filter).await,
        }
    }
}

/// Reads a response to its end.
pub(crate) async fn messages(response: Response<HttpBody>) -> Vec<Value> {
    let is_json = response.headers()["content-type"] == "application/json";
    let body = response.collect().await.unwrap().to_bytes();
    if is_json {
        return vec![serde_json::from_slice(&body).unwrap()];
    }
    let (mut decoder, mut body) = (Decoder::new(usize::MAX), &body[..]);
    let events = std::iter::from_fn(|| decoder.next(&mut body)).filter(|e| !e.data.is_empty());
    events.map(|event| serde_json::from_slice(&event.data).unwrap()).collect()
}

pub(crate) async fn frame(response: &mut Response<HttpBody>) -> String {
    let data = response.frame().await.unwrap().unwrap().into_data().unwrap();
    String::from_utf8(data.into()).unwrap()
}

pub(crate) fn text(reply: &Value) -> &Value {
    &reply["result"]["content"][0]["text"]
}

#[tokio::test(start_paused = true)]
async fn a_session_expires_only_after_being_idle_for_its_whole_timeout() {
    let caller = Caller::new(reference(), HttpOptions::new().session_timeout(60 * SECOND));
    let open = async || caller.open().await.unwrap();
    let (idle, used, listening, working) = (open().await, open().await, open().await, open().await);
    let stream = listening.listen().await;
    working.task(150).await;
    sleep(59 * SECOND).await;
    assert_eq!((caller.service.session_count(), used.status().await), (4, 200));
    drop(stream);

    for (wait, count) in [(2, 3), (57, 3), (2, 1), (29, 1), (62, 0)] {
        sleep(wait * SECOND).await;
        assert_eq!(caller.service.session_count(), count, "after {wait} more");
    }
    assert_eq!(idle.status().await, 404);
}

#[derive(Clone, Copy, Debug)]
enum Upload {
    Stalled,
    Endless,
    Broken,
}

impl Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match *self {
            Self::Stalled => Poll::Pending,
            Self::Endless => Poll::Ready(Some(Ok(Frame::data(Bytes::from_static(&[b' '; 100]))))),
            Self::Broken => Poll::Ready(Some(Err(io::ErrorKind::ConnectionReset.into()))),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_never_ends_is_refused_and_the_session_goes_on() {
    let mut limits = Limits::default();
    limits.max_message_size = 1000;
    let server = mcp_tests::reference_server().limits(limits).build().unwrap();
    let caller = Caller::new(server, HttpOptions::new()).in_era(LEGACY).await;
    for (body, status, seconds) in
        [(Upload::Stalled, 408, 30), (Upload::Endless, 413, 0), (Upload::Broken, 400, 0)]
    {
        let start = Instant::now();
        let response = caller.send(caller.head("POST"), body).await;
        assert_eq!((response.status().as_u16(), start.elapsed().as_secs()), (status, seconds));
        assert_eq!(messages(response).await[0]["error"]["code"], -32600);
        assert_eq!(caller.status().await, 200, "{body:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_server_refuses_work_but_takes_what_ends_some() {
    let modern = Caller::new(reference(), HttpOptions::new().max_held_bytes(1 << 20));
    let legacy = modern.in_era(LEGACY).await;
    let accept = json!({ "action": "accept", "content": { "confirm": true } });
    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
    for (ending, outcome) in
        [(json!({ "id": 1, "result": accept }), json!("Deleted 'a'")), (cancel, json!(null))]
    {
        let params = json!({ "name": "confirm_delete", "arguments": { "filename": "a" } });
        let asking = legacy.request("tools/call", params).await;
        let mut running = Vec::new();
        let refused = loop {
            let response = modern.sleep(600).await;
            if response.status() != 200 {
                break response;
            }
            running.push(response);
        };
        assert_eq!(refused.headers()["retry-after"], "1");
        assert_eq!([refused.status().as_u16(), legacy.status().await], [503; 2]);

        assert_eq!(legacy.post(ending).await.status(), 202);
        assert_eq!(text(messages(asking).await.last().unwrap()), &outcome);
        drop(running);
        assert_eq!(modern.status().await, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_not_read_counts_until_its_connection_is_closed() {
    let tool = Tool::new("large", |_, ()| async { Ok("x".repeat(1 << 20)) });
    let server = serving(tool);
    let caller = Caller::new(server.clone(), HttpOptions::new());
    let legacy = caller.in_era(LEGACY).await;
    let (mut near, far) = duplex(1024);
    let mut far = Some((TokioIo::new(far), None));
    let accept =
        move |_: &mut task::Context<'_>| far.take().map_or(Poll::Pending, |io| Ok(io).into());
    tokio::spawn(adapter::serve_http(caller.service.clone(), accept, None, pending()));

    let body = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"large"}}"#;
    let request = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\naccept: */*\r\ncontent-type: application/json\r\n\
         mcp-session-id: {}\r\ncontent-length: {}\r\n\r\n{body}",
        legacy.session.as_ref().unwrap(),
        body.len()
    );
    near.write_all(request.as_bytes()).await.unwrap();
    for (wait, is_held) in [(59, true), (2, false)] {
        sleep(wait * SECOND).await;
        assert_eq!(server.usage().held.total() > 1 << 20, is_held);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_gets_its_head_after_a_second_and_then_comments() {
    for revision in ERAS {
        let caller = Caller::new(reference(), HttpOptions::new()).in_era(revision).await;
        let start = Instant::now();
        let mut response = caller.sleep(40).await;
        assert_eq!(start.elapsed(), SECOND);
        if revision == LEGACY {
            assert_has(frame(&mut response).await, "retry: 1000");
        }
        for seconds in [16, 31] {
            assert_eq!(frame(&mut response).await, ":\n\n");
            assert_eq!(start.elapsed(), seconds * SECOND);
        }
        assert_eq!(text(&messages(response).await[0]), "slept");
    }
}

#[tokio::test(start_paused = true)]
async fn a_principal_owns_its_sessions_and_tasks() {
    for revision in ERAS {
        let anyone = Caller::new(reference(), HttpOptions::new());
        let owner = Caller { principal: Some("ada"), ..anyone.clone() }.in_era(revision).await;
        let task = owner.task(60).await;
        for principal in [Some("bob"), None] {
            let other = Caller { principal, ..anyone.clone() }.in_era(revision).await;
            for method in ["tasks/get", "tasks/cancel"] {
                assert_eq!(other.rpc(method, task.clone()).await["error"]["code"], -32602);
            }
            let other = Caller { principal, ..owner.clone() };
            if revision == LEGACY {
                assert_eq!(other.status().await, 404);
                assert_eq!(other.bare("GET").await.status(), 404);
                assert_eq!(other.bare("DELETE").await.status(), 404);
            }
        }
        assert_eq!(owner.rpc("tasks/get", task).await["result"]["status"], "working");
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_request_with_an_id_in_flight_leaves_the_first_its_reply() {
    let caller = Caller::new(reference(), HttpOptions::new()).in_era(LEGACY).await;
    let first = caller.sleep(8).await;
    assert_eq!(caller.rpc("ping", json!({})).await["id"], 1);
    assert_eq!(text(&messages(first).await[0]), "slept");
    assert_eq!(text(&messages(caller.sleep(0).await).await[0]), "slept");
}

#[tokio::test(start_paused = true)]
async fn a_retry_finds_its_parked_call_and_gets_its_progress_or_cancels_it() {
    for is_dropped in [false, true] {
        let notes = Notes::new();
        let tool = Tool::new("work", {
            let notes = notes.clone();
            move |cx: Context, ()| {
                let stopped = notes.on_drop("stopped");
                async move {
                    let _stopped = stopped;
                    cx.progress(1);
                    cx.elicit::<Confirm>("Sure?").key("sure").await?;
                    cx.progress(2);
                    sleep(10 * SECOND).await;
                    Ok("done")
                }
            }
        });
        let caller = Caller::new(serving(tool), HttpOptions::new());
        let mut params = json!({ "name": "work", "_meta": { "progressToken": "first" } });
        let round = messages(caller.request("tools/call", params.clone()).await).await;
        assert_eq!(round[0]["params"], json!({ "progressToken": "first", "progress": 1.0 }));

        params["_meta"]["progressToken"] = "second".into();
        params["requestState"] = round[1]["result"]["requestState"].clone();
        params["inputResponses"]["sure"] =
            json!({ "action": "accept", "content": { "confirm": true } });
        let retry = caller.request("tools/call", params).await;
        if is_dropped {
            drop(retry);
        } else {
            let retry = messages(retry).await;
            assert_eq!(retry[0]["params"], json!({ "progressToken": "second", "progress": 2.0 }));
            assert_eq!(text(&retry[1]), "done");
        }
        settle().await;
        assert_eq!(notes.take(), ["stopped"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_that_has_given_up_its_buffers_goes_on_as_it_was() {
    let modern = Caller::new(reference(), HttpOptions::new());
    let first = modern.open().await.unwrap();
    let (task, slow) = (first.task(60).await, first.sleep(60).await);
    for _ in 0..100 {
        assert_eq!(modern.open().await.unwrap().status().await, 200);
    }
    let result = messages(slow).await.pop().unwrap();
    assert!(text(&result).is_string());
    assert_eq!(text(&first.rpc("tasks/result", task).await), text(&result));
}

#[tokio::test(start_paused = true)]
async fn a_modern_request_takes_nothing_over_from_the_one_before() {
    let who = Tool::new("who", |cx: Context, ()| async move {
        let takes_tasks = cx.client().capabilities.has(Capability::TasksExtension);
        Ok(format!("{:?} {takes_tasks}", cx.principal().map(Principal::as_str)))
    });
    let nobody = Caller::new(serving(who), HttpOptions::new());
    let ada = Caller { principal: Some("ada"), ..nobody.clone() };
    for _ in 0..2 {
        let reply = ada.rpc("tools/call", json!({ "name": "who", "task": {} })).await;
        assert_eq!(text(&reply), r#"Some("ada") true"#);
        assert_eq!(text(&nobody.rpc("tools/call", json!({ "name": "who" })).await), "None false");
    }
}

#[tokio::test(start_paused = true)]
async fn the_times_of_bodies_and_streams_can_be_set() {
    let options = HttpOptions::new().body_timeout(2 * SECOND).keep_alive(3 * SECOND);
    let caller =
        Caller::new(reference(), options.resumption(4 * SECOND, 1000)).in_era(LEGACY).await;
    let start = Instant::now();
    assert_eq!(caller.send(caller.head("POST"), Upload::Stalled).await.status(), 408);
    assert_eq!(start.elapsed(), 2 * SECOND);

    let mut response = caller.sleep(60).await;
    let priming = frame(&mut response).await;
    assert_eq!((&*frame(&mut response).await, start.elapsed()), (":\n\n", 6 * SECOND));
    drop(response);
    sleep(5 * SECOND).await;
    let id = priming.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    let resumed = caller.send(caller.head("GET").header("last-event-id", id), String::new()).await;
    assert_eq!(resumed.status(), 400);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_accepts_one_form_of_response_gets_that() {
    const JSON: &str = "application/json";
    for revision in ERAS {
        for (accept, ms) in [(JSON, 5000), ("text/event-stream", 0)] {
            let caller = Caller { accept, ..Caller::new(reference(), HttpOptions::new()) };
            let caller = caller.in_era(revision).await;
            let meta = if ms > 0 { json!({ "progressToken": 1 }) } else { json!({}) };
            let params = json!({ "name": "sleep", "arguments": { "ms": ms }, "_meta": meta });
            let response = caller.request("tools/call", params).await;
            assert_eq!(response.headers()["content-type"], accept);
            let [reply] = messages(response).await.try_into().unwrap();
            assert_eq!(reply["result"]["content"][0]["text"], "slept");
        }
    }

    // Neither a question nor a subscription fits in JSON.
    let modern = Caller { accept: JSON, ..Caller::new(reference(), HttpOptions::new()) };
    let listening = modern.request("subscriptions/listen", json!({ "notifications": {} })).await;
    let delete = json!({ "name": "confirm_delete", "arguments": { "filename": "a" } });
    let asking = modern.open().await.unwrap().request("tools/call", delete).await;
    assert_eq!([listening.status(), asking.status()], [406; 2]);
}
