//! A shutdown takes no new work, but all that the work under way needs.

use mcp_service::adapter::{self, Pipe};
use mcp_tokio::{HttpOptions, Server, http_service, store::LocalStore};
use serde_json::{Value, json};
use tokio::{
    runtime::Handle,
    task::JoinHandle,
    time::{Instant, sleep},
};

use crate::{connections::Listener, service::*, support::*};

fn sharing(store: &LocalStore) -> Server {
    mcp_tests::reference_server().store(store.clone()).build().unwrap()
}

fn in_either_store() -> [Server; 2] {
    [reference(), sharing(&LocalStore::new())]
}

/// Gives the whole seconds that it takes.
async fn shut_down(caller: &Caller) -> JoinHandle<u64> {
    let (service, start) = (caller.service.clone(), Instant::now());
    let seconds = tokio::spawn(async move {
        service.shut_down().await;
        start.elapsed().as_secs()
    });
    settle().await;
    seconds
}

fn delete() -> Value {
    json!({ "name": "confirm_delete", "arguments": { "filename": "a" } })
}

fn accept() -> Value {
    json!({ "action": "accept", "content": { "confirm": true } })
}

/// The answers to the one question in a round or a task.
fn answers(asked: &Value) -> Value {
    json!({ asked["inputRequests"].as_object().unwrap().keys().next().unwrap(): accept() })
}

#[tokio::test(start_paused = true)]
async fn closing_ends_streams_and_gives_calls_time_to_finish() {
    for revision in ERAS {
        let caller = Caller::new(reference(), HttpOptions::new()).in_era(revision).await;
        let (stream, slow) = (caller.listen().await, caller.sleep(600).await);
        let (quick, start) = (caller.sleep(4).await, Instant::now());
        assert_eq!(caller.service.begin_shutdown(), 5 * SECOND);
        assert_eq!((caller.status().await, caller.open().await.err()), (503, Some(503)));

        messages(stream).await;
        assert_eq!(start.elapsed().as_secs(), 0);
        assert_eq!(text(&messages(quick).await[0]), "slept");
        assert_eq!(messages(slow).await[0]["error"]["code"], -32603);
        assert_eq!(start.elapsed().as_secs(), 5);
        settle().await;
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 0, "{revision}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_with_nothing_under_way_ends_at_once() {
    for (server, revision) in ERAS.into_iter().flat_map(|era| in_either_store().map(|it| (it, era)))
    {
        let caller = Caller::new(server, HttpOptions::new()).in_era(revision).await;
        let (task, _stream) = (caller.task(1).await, caller.listen().await);
        sleep(2 * SECOND).await;
        caller.rpc(if revision == LEGACY { "tasks/result" } else { "tasks/get" }, task).await;
        assert_eq!(shut_down(&caller).await.await.unwrap(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_gets_the_time_that_a_call_gets_and_can_be_polled_or_cancelled() {
    for (server, revision) in ERAS.into_iter().flat_map(|era| in_either_store().map(|it| (it, era)))
    {
        let caller = Caller::new(server, HttpOptions::new()).in_era(revision).await;
        let (quick, unwanted, _endless) =
            (caller.task(2).await, caller.task(60).await, caller.task(60).await);
        let seconds = shut_down(&caller).await;
        assert_eq!(caller.sleep(0).await.status(), 503);
        caller.rpc("tasks/cancel", unwanted.clone()).await;
        sleep(3 * SECOND).await;
        for (task, status) in [(quick, "completed"), (unwanted, "cancelled")] {
            assert_eq!(caller.rpc("tasks/get", task).await["result"]["status"], status);
        }
        assert_eq!(seconds.await.unwrap(), 5);
        assert_eq!(caller.request("ping", json!({})).await.status(), 503);
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_in_memory_waits_to_be_fetched_and_no_longer() {
    for (revision, fetch) in [(LEGACY, "tasks/result"), (MODERN, "tasks/get")] {
        let caller = Caller::new(reference(), HttpOptions::new()).in_era(revision).await;
        let task = caller.task(1).await;
        let seconds = shut_down(&caller).await;
        sleep(3 * SECOND).await;
        assert_has(caller.rpc(fetch, task).await, "slept");
        assert_eq!(seconds.await.unwrap(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_modern_question_can_still_be_answered() {
    for server in in_either_store() {
        let (caller, mut retry, mut as_task) =
            (Caller::new(server, HttpOptions::new()), delete(), delete());
        let round = &caller.rpc("tools/call", delete()).await["result"];
        as_task["task"] = json!({});
        let task = json!({ "taskId": caller.rpc("tools/call", as_task).await["result"]["taskId"] });
        let seconds = shut_down(&caller).await;
        sleep(2 * SECOND).await;

        let mut update = task.clone();
        update["inputResponses"] = answers(&caller.rpc("tasks/get", task.clone()).await["result"]);
        caller.rpc("tasks/update", update).await;
        settle().await;
        assert_has(caller.rpc("tasks/get", task).await, "Deleted 'a'");
        retry["requestState"] = round["requestState"].clone();
        retry["inputResponses"] = answers(round);
        assert_eq!(text(&caller.rpc("tools/call", retry).await), "Deleted 'a'");
        assert_eq!(seconds.await.unwrap(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_call_can_still_be_answered_and_its_stream_resumed() {
    let caller = Caller::new(reference(), HttpOptions::new()).in_era(LEGACY).await;
    let mut asking = caller.request("tools/call", delete()).await;
    let events = frame(&mut asking).await;
    let seconds = shut_down(&caller).await;
    drop(asking);
    sleep(SECOND).await;
    assert_eq!(caller.post(json!({ "id": 1, "result": accept() })).await.status(), 202);
    sleep(SECOND).await;

    let mut disguised = delete();
    disguised["requestState"] = "a".into();
    assert_eq!(caller.request("tools/call", disguised).await.status(), 503);
    assert_eq!(caller.listen().await.status(), 503);
    let id = events.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    let resumed = caller.send(caller.head("GET").header("last-event-id", id), String::new()).await;
    assert_eq!(text(messages(resumed).await.last().unwrap()), "Deleted 'a'");
    assert_eq!(seconds.await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_listener_takes_polls_on_old_and_new_connections() {
    for server in in_either_store() {
        let caller = Caller::new(server, HttpOptions::new());
        let mut listener = Listener::serving(caller.service.clone());
        let (task, mut old) = (caller.task(60).await, listener.connect(1).await);
        listener.stop().await;
        let start = Instant::now();
        for socket in [&mut old, &mut listener.connect(1).await] {
            assert_has(socket.sleep(0).await, "shutting down");
            assert_has(socket.request("tasks/get", task.clone()).await, "working");
        }
        listener.serving.await.unwrap();
        assert_eq!((start.elapsed().as_secs_f32().round(), old.is_closed().await), (5.0, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_stops_listening_at_once_and_serves_what_was_on_its_way() {
    let store = LocalStore::new();
    let caller = Caller::new(sharing(&store), HttpOptions::new().replica("a"));
    let mut listener = Listener::serving(caller.service.clone());
    let (task, mut used, mut idle) =
        (caller.task(3).await, listener.connect(1).await, listener.connect(1).await);
    listener.stop().await;
    assert!(!listener.is_listening());
    let response = used.sleep(0).await;
    assert_has(&response, "slept");
    assert_has(&response, "connection: close");
    sleep(SECOND).await;
    assert!(idle.is_closed().await);

    listener.serving.await.unwrap();
    let other = Caller::new(sharing(&store), HttpOptions::new());
    assert_has(other.rpc("tasks/get", task).await, "slept");
}

#[tokio::test(start_paused = true)]
async fn a_replica_listens_while_a_legacy_call_needs_it_and_sends_other_sessions_away() {
    let modern = Caller::new(sharing(&LocalStore::new()), HttpOptions::new().replica("a"));
    let mut listener = Listener::serving(modern.service.clone());
    let (busy, idle) = (modern.open().await.unwrap(), modern.open().await.unwrap());
    let (asking, _task) = (busy.request("tools/call", delete()).await, modern.task(60).await);
    listener.stop().await;
    sleep(SECOND).await;
    assert!(listener.is_listening());
    assert_eq!([busy.status().await, idle.status().await], [503, 404]);

    busy.post(json!({ "id": 1, "result": accept() })).await;
    assert_eq!(text(messages(asking).await.last().unwrap()), "Deleted 'a'");
    sleep(SECOND).await;
    assert!(!listener.is_listening() && !listener.serving.is_finished());
}

#[tokio::test(start_paused = true)]
async fn at_the_end_of_stdio_tasks_get_their_time_unless_they_wait_for_an_answer() {
    let sleep = |ms: u64| json!({ "name": "sleep", "arguments": { "ms": ms } });
    let serve = async |server: &Server, mut params: Value| {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities":
                { "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } },
        });
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let pipe = Pipe::new(smol::io::Cursor::new(format!("{call}\n")), smol::io::sink());
        let start = Instant::now();
        adapter::serve_and_drain(server, Paused::current(), pipe).await.unwrap();
        start.elapsed().as_secs()
    };
    for (ms, seconds) in [(2000, 2), (60_000, 5)] {
        for server in in_either_store() {
            assert_eq!(serve(&server, sleep(ms)).await, seconds);
        }
    }
    assert_eq!(serve(&reference(), delete()).await, 0);

    // The process lives on for its other clients, and so do the tasks.
    let server = reference();
    let _elsewhere = http_service(server.clone(), HttpOptions::new());
    assert_eq!(serve(&server, sleep(2000)).await, 0);
}
