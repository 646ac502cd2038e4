//! Requests, responses and records are charged to their callers, against one budget.

use std::{convert::Infallible, time::Duration};

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use mcp_tokio::{
    Context, HttpBody, HttpOptions, HttpService, Server, Tool, budget::Kind, http::Response,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{service::*, support::*};

const KIB: usize = 1 << 10;
const BUDGET: usize = 8 << 20;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Work {
    #[serde(default)]
    seconds: u64,
    #[serde(default)]
    kib: usize,
    #[serde(default)]
    asks: bool,
}

/// A server with the one tool `work`, and two of its users.
fn world() -> (Server, [Caller; 2]) {
    let work = Tool::new("work", |cx: Context, Work { seconds, kib, asks }| async move {
        if asks {
            cx.elicit::<Confirm>("Go on?").await?;
        }
        cx.sleep(Duration::from_secs(seconds)).await;
        Ok("x".repeat(kib * KIB))
    });
    let server = server().budget(BUDGET).tool(work.task_optional()).build().unwrap();
    let service = HttpService::new(server.clone(), Paused::current(), HttpOptions::new());
    let anyone = Caller { service, ..Caller::new(reference(), HttpOptions::new()) };
    (server, ["hog", "ada"].map(|name| Caller { principal: Some(name), ..anyone.clone() }))
}

fn call(arguments: Value) -> Value {
    json!({ "name": "work", "arguments": arguments })
}

impl Caller {
    /// The parameters that name the task, unless it was refused.
    async fn start(&self, arguments: Value) -> Result<Value, Response<HttpBody>> {
        let mut params = call(arguments);
        params["task"] = json!({});
        let response = self.request("tools/call", params).await;
        if response.headers().contains_key("retry-after") {
            return Err(response);
        }
        let result = &messages(response).await.pop().unwrap()["result"];
        settle().await;
        Ok(json!({ "taskId": result.get("task").unwrap_or(result)["taskId"] }))
    }

    /// Starts tasks until one is refused.
    async fn fill(&self, arguments: Value) -> (Vec<Value>, Response<HttpBody>) {
        let mut tasks = Vec::new();
        loop {
            match self.start(arguments.clone()).await {
                Ok(task) => tasks.push(task),
                Err(refusal) => return (tasks, refusal),
            }
        }
    }

    async fn fetch(&self, task: &Value) -> Response<HttpBody> {
        let method = if self.session.is_some() { "tasks/result" } else { "tasks/get" };
        self.request(method, task.clone()).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_user_with_all_the_tasks_it_can_get_shuts_out_nobody() {
    for (revision, padding) in ERAS.into_iter().flat_map(|era| [(era, 0), (era, 100 * KIB)]) {
        let (server, [hog, ada]) = world();
        let (hog, ada) = (hog.in_era(revision).await, ada.in_era(revision).await);
        let early = ada.start(json!({ "kib": 100 })).await.unwrap();
        let (tasks, refusal) =
            hog.fill(json!({ "seconds": 600, "pad": "x".repeat(padding) })).await;
        assert_has(messages(refusal).await.pop().unwrap(), "`budget` of 8388608 bytes");

        let usage = server.usage();
        assert_eq!((usage.callers[0].0.to_string(), usage.refused.total()), ("hog".into(), 1));
        assert!(
            (BUDGET / 2..BUDGET * 3 / 5).contains(&usage.callers[0].1[Kind::Task]),
            "{usage:?}"
        );
        let late = ada.start(json!({ "kib": 100, "pad": "x".repeat(100 * KIB) })).await.unwrap();
        for task in [early, late] {
            assert_has(messages(ada.fetch(&task).await).await.pop().unwrap(), "xxx");
        }
        // Its own small calls and cancellations get through as well.
        assert_eq!(text(&hog.rpc("tools/call", call(json!({}))).await), "");
        for task in &tasks[..3] {
            assert!(hog.rpc("tasks/cancel", task.clone()).await["result"].is_object());
        }
        assert!(hog.start(json!({ "pad": "x".repeat(padding) })).await.is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_counts_as_fetched_only_once_its_response_has_been_read() {
    for revision in ERAS {
        let (server, [_, ada]) = world();
        let ada = ada.in_era(revision).await;
        let task = ada.start(json!({ "kib": 500 })).await.unwrap();
        let is_fetched = || server.usage().held[Kind::Fetched] > 0;

        let mut broken = ada.fetch(&task).await;
        frame(&mut broken).await;
        drop(broken);
        assert!(!is_fetched());
        messages(ada.fetch(&task).await).await;
        assert!(is_fetched());
    }
}

#[tokio::test(start_paused = true)]
async fn a_user_who_is_full_of_results_can_fetch_them_and_go_on() {
    let (_, [hog, _]) = world();
    let (tasks, _) = hog.fill(json!({ "kib": 200 })).await;
    for task in &tasks[..10] {
        assert_has(messages(hog.fetch(task).await).await.pop().unwrap(), "completed");
    }
    assert!(hog.start(json!({})).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn responses_that_are_not_read_make_room() {
    let (server, [hog, ada]) = world();
    let task = hog.start(json!({ "kib": 500 })).await.unwrap();
    let mut unread = Vec::new();
    while server.usage().refused.total() == 0 {
        unread.push(hog.fetch(&task).await);
    }
    assert_eq!(text(&hog.rpc("tools/call", call(json!({}))).await), "");

    let large = json!({ "pad": "x".repeat(400 * KIB) });
    assert!(ada.start(large.clone()).await.is_err(), "they may only just have begun");
    sleep(SECOND).await;
    assert!(ada.start(large).await.is_ok());
    assert!(server.usage().dropped[Kind::Response] > 0);
    assert!(unread.remove(0).collect().await.unwrap().to_bytes().is_empty());
    assert_has(messages(hog.fetch(&task).await).await.pop().unwrap(), "xxx");
}

#[tokio::test(start_paused = true)]
async fn a_body_that_has_stalled_makes_room() {
    let (_, [hog, ada]) = world();
    let start = Ok::<_, Infallible>(Frame::data(Bytes::from(vec![b' '; 3000 * KIB])));
    let body = StreamBody::new(stream::iter([start]).chain(stream::pending()));
    let stalled = tokio::spawn(async move { hog.send(hog.head("POST"), body).await });
    sleep(2 * SECOND).await;
    assert!(ada.start(json!({ "pad": "x".repeat(400 * KIB) })).await.is_ok());
    assert_has(messages(stalled.await.unwrap()).await.pop().unwrap(), "had stalled");
}

#[tokio::test(start_paused = true)]
async fn large_results_that_come_at_once_stay_within_the_budget() {
    let (server, [hog, _]) = world();
    let calls =
        (0..40).map(|_| hog.request("tools/call", call(json!({ "seconds": 2, "kib": 500 }))));
    let responses = futures_util::future::join_all(calls).await;
    sleep(2 * SECOND).await;
    assert!(server.usage().held.total() < BUDGET);
    let mut results = 0;
    for response in responses {
        let reply = messages(response).await.pop().unwrap();
        match reply.get("error") {
            Some(error) => assert_has(error, "the call has run"),
            None => results += 1,
        }
    }
    assert_eq!(results, 10);
}

#[tokio::test(start_paused = true)]
async fn abandoned_rounds_make_room_from_their_own_caller_alone() {
    let (server, [hog, ada]) = world();
    let mut params = call(json!({ "asks": true }));
    let round = &ada.rpc("tools/call", params.clone()).await["result"];
    for _ in 0..1000 {
        assert_has(hog.rpc("tools/call", params.clone()).await, "input_required");
    }
    assert!(server.usage().dropped[Kind::Parked] > 0);

    let key = round["inputRequests"].as_object().unwrap().keys().next().unwrap();
    params["requestState"] = round["requestState"].clone();
    params["inputResponses"] = json!({ key: { "action": "decline" } });
    assert_eq!(text(&ada.rpc("tools/call", params).await), "");
}

#[tokio::test(start_paused = true)]
async fn a_large_result_can_be_resumed_until_its_room_is_needed() {
    let (server, [hog, ada]) = world();
    let hog = hog.in_era(LEGACY).await;
    let mut first_events = Vec::new();
    for _ in 0..3 {
        let mut response =
            hog.request("tools/call", call(json!({ "seconds": 2, "kib": 1500 }))).await;
        let priming = frame(&mut response).await;
        first_events
            .push(priming.lines().find_map(|it| it.strip_prefix("id: ")).unwrap().to_owned());
        response.collect().await.unwrap();
    }
    let resume =
        || hog.send(hog.head("GET").header("last-event-id", &first_events[0]), String::new());
    assert_eq!(text(&messages(resume().await).await[0]).as_str().unwrap().len(), 1500 * KIB);

    sleep(2 * SECOND).await;
    assert!(ada.start(json!({ "pad": "x".repeat(700 * KIB) })).await.is_ok());
    assert_eq!((resume().await.status().as_u16(), server.usage().held[Kind::Response]), (400, 0));
}

#[tokio::test(start_paused = true)]
async fn what_is_kept_for_resuming_never_costs_a_later_result() {
    let (_, [_, ada]) = world();
    let ada = ada.in_era(LEGACY).await;
    let calls = (0..40).map(async |nth| {
        sleep(nth * SECOND / 2).await;
        ada.rpc("tools/call", call(json!({ "seconds": 2, "kib": 500 }))).await
    });
    for reply in futures_util::future::join_all(calls).await {
        assert_eq!(reply["error"], Value::Null);
    }
}

#[tokio::test(start_paused = true)]
async fn sessions_whose_clients_have_gone_make_room() {
    for asks in [false, true] {
        let (server, [proxy, _]) = world();
        let (active, listening) = (proxy.open().await.unwrap(), proxy.open().await.unwrap());
        let (idle, _stream) = (proxy.open().await.unwrap(), listening.listen().await);
        let working = proxy.open().await.unwrap();
        let mut slow = working.request("tools/call", call(json!({ "seconds": 60 }))).await;
        frame(&mut slow).await;
        drop(slow);

        while server.usage().dropped[Kind::Session] < 2000 {
            let gone = proxy.open().await.expect("a newcomer is refused");
            if asks {
                let mut asking = gone.request("tools/call", call(json!({ "asks": true }))).await;
                assert_has(frame(&mut asking).await, "elicitation/create");
            }
            sleep(SECOND / 100).await;
            assert_eq!(active.status().await, 200);
        }
        assert_eq!(
            [idle.status().await, listening.status().await, working.status().await],
            [404, 200, 200]
        );
        assert!(server.usage().held.total() < BUDGET);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_whose_heads_came_while_there_was_room_are_still_refused() {
    let (server, [hog, _]) = world();
    let hog = hog.in_era(LEGACY).await;
    let posts = (0..1000).map(|id| {
        let body = stream::once(async move {
            sleep(SECOND).await;
            let params = call(json!({ "seconds": 5 }));
            let message =
                json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
            Ok::<_, Infallible>(Frame::data(Bytes::from(message.to_string())))
        });
        hog.send(hog.head("POST"), StreamBody::new(body))
    });
    let responses = futures_util::future::join_all(posts).await;
    assert!(responses.iter().any(|response| response.status() == 503));
    assert!(server.usage().held.total() < BUDGET);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_is_charged_for_its_head() {
    let (server, [hog, _]) = world();
    let hog = hog.in_era(LEGACY).await;
    let task = hog.start(json!({ "seconds": 600, "pad": "x".repeat(200 * KIB) })).await.unwrap();
    for id in 0..10 {
        let message =
            json!({ "jsonrpc": "2.0", "id": id, "method": "tasks/result", "params": task });
        let head = hog.head("POST").header("cookie", "x".repeat(50 * KIB));
        frame(&mut hog.send(head, message.to_string()).await).await;
    }
    assert!(server.usage().held[Kind::Session] > 500 * KIB);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_held_once_all_has_ended() {
    for revision in ERAS {
        let (server, [_, ada]) = world();
        let ada = ada.in_era(revision).await;
        let task = ada.start(json!({ "kib": 100 })).await.unwrap();
        messages(ada.fetch(&task).await).await;
        ada.start(json!({ "kib": 1 })).await.unwrap();
        drop(ada.request("tools/call", call(json!({ "asks": true }))).await);
        ada.rpc("tools/call", call(json!({ "seconds": 2, "kib": 100 }))).await;
        assert!(server.usage().held.total() > 100 * KIB);
        sleep(2 * 3600 * SECOND).await;
        assert_eq!(server.usage().callers, []);
    }
}
