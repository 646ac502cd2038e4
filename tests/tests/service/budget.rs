//! The budget on a pipe, and over a store that replicas share.

use std::time::Duration;

use mcp_tokio::{
    CallError, Context, Server, ServerBuilder, Tool,
    budget::Kind,
    store::{LocalStore, RecordId, Store},
};
use serde_json::json;

use crate::support::*;

const KIB: usize = 1 << 10;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Work {
    #[serde(default)]
    seconds: u64,
    #[serde(default)]
    kib: usize,
}

fn with_budget(kib: usize) -> ServerBuilder {
    let work = async |cx: Context, Work { seconds, kib }| {
        cx.sleep(Duration::from_secs(seconds)).await;
        Ok("x".repeat(kib * KIB))
    };
    let ask =
        async |cx: Context, _: Work| Ok(cx.elicit::<Confirm>("Go on?").await.map(|_| "ok")?);
    let tools =
        [Tool::new("task", work).task_optional(), Tool::new("plain", work), Tool::new("ask", ask)];
    tools.into_iter().fold(server().budget(kib * KIB), ServerBuilder::tool)
}

fn replica(store: &LocalStore, kib: usize) -> Server {
    with_budget(kib).store(store.clone()).build().unwrap()
}

async fn is_stored(store: &LocalStore, id: &str) -> bool {
    !store.load(&[id.parse::<RecordId>().unwrap()]).await.unwrap().is_empty()
}

#[tokio::test(start_paused = true)]
async fn a_pipe_that_is_full_of_large_calls_still_serves_a_small_one() {
    for revision in ERAS {
        let server = with_budget(4096).build().unwrap();
        let client = link(client(revision), &server).await;
        let large = json!({ "seconds": 30, "pad": "x".repeat(200 * KIB) });
        let calls = (0..10).map(async |_| client.call_tool("plain", &large).await);
        let small = async {
            settle().await;
            assert!(server.usage().held[Kind::Session] > 2000 * KIB);
            client.call_tool("plain", json!({})).await.unwrap();
        };
        let (outcomes, ()) = tokio::join!(futures_util::future::join_all(calls), small);
        let refusals = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
        assert_eq!(refusals.len(), 5);
        assert_has(&refusals[0], "`budget`");
    }
}

#[tokio::test(start_paused = true)]
async fn results_that_another_replica_has_delivered_are_deleted_to_make_room() {
    let store = LocalStore::new();
    let (home, other) = (replica(&store, 4096), replica(&store, 4096));
    let (starter, fetcher) =
        (link(client(MODERN), &home).await, link(client(MODERN), &other).await);
    let start = async || {
        let task = starter.call_tool_as_task("task", json!({ "kib": 500 })).await?;
        settle().await;
        Ok::<_, CallError>(task.id().unwrap().to_owned())
    };
    let mut tasks = Vec::new();
    let refusal = loop {
        match start().await {
            Ok(id) => tasks.push(id),
            Err(refusal) => break refusal,
        }
    };
    assert_has(refusal, "`budget`");
    assert_eq!(tasks.len(), 5);

    fetcher.get_task(&tasks[3]).await.unwrap();
    settle().await;
    start().await.unwrap();
    for (nth, id) in tasks.iter().enumerate() {
        assert_eq!(is_stored(&store, id).await, nth != 3);
    }
}

#[tokio::test(start_paused = true)]
async fn abandoned_rounds_are_deleted_from_a_shared_store() {
    let store = LocalStore::new();
    let server = replica(&store, 4096);
    let (wire, absent) = (Wire::new(), client(MODERN).on_form(|_, _| std::future::pending()));
    let client = wire.link(absent, &server).await;
    for _ in 0..12 {
        let (client, arguments) = (client.clone(), json!({ "pad": "x".repeat(200 * KIB) }));
        tokio::spawn(async move { client.call_tool("ask", arguments).await });
        settle().await;
    }
    let replies = wire.messages.take();
    let states = replies.iter().filter_map(|reply| reply["result"]["requestState"].as_str());
    let states = Vec::from_iter(states.map(|state| &state[..32]));
    assert_eq!(states.len(), 12);
    for (nth, id) in states.iter().enumerate() {
        assert_eq!(is_stored(&store, id).await, nth >= 8, "{nth}");
    }
    assert_eq!(server.usage().dropped[Kind::Parked], 8);
}

#[tokio::test(start_paused = true)]
async fn a_record_is_not_read_from_a_shared_store_without_room_for_it() {
    let store = LocalStore::new();
    let (home, small) = (replica(&store, 4096), replica(&store, 1024));
    let starter = link(client(MODERN), &home).await;
    let task = starter.call_tool_as_task("task", json!({ "kib": 500 })).await.unwrap();
    settle().await;
    let reader = link(client(MODERN), &small).await;
    assert_has(reader.get_task(task.id().unwrap()).await.unwrap_err(), "`budget`");
    assert_eq!(task.result().await.unwrap().text().len(), 500 * KIB);
}
