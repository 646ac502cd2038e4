//! Tools' timeouts and rate limits.

use std::time::Duration;

use mcp_tokio::{
    CallError, Client, ClientBuilder, Context, Module, RateLimit, ReplayKeys, Revision, Tool, User,
    types::ElicitResult,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

fn tool(name: &str) -> Tool {
    Tool::new(name, |_, ()| async { Ok("done") })
}

/// A person who takes five minutes over each answer.
fn slow(revision: Revision) -> ClientBuilder {
    client(revision).on_form(|_, _| async {
        sleep(300 * SECOND).await;
        Ok(ElicitResult::accept(json!({ "confirm": true })))
    })
}

#[tokio::test(start_paused = true)]
async fn a_timeout_stops_the_handler_in_a_call_and_in_a_task() {
    let notes = Notes::new();
    let server = serving(endless(&notes).timeout(10 * SECOND).task_optional());
    for revision in ERAS {
        let client = link(client(revision), &server).await;
        for call in [
            client.call_tool("endless", ()).without_task(),
            client.call_tool("endless", ()).with_task(),
        ] {
            let start = Instant::now();
            assert_has(failure(call.await), "did not finish within 10s");
            assert_eq!((start.elapsed().as_secs(), notes.take()), (10, vec!["started", "stopped"]));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_clock_stands_still_while_a_person_is_asked_and_then_goes_on() {
    for (revision, is_task) in ERAS.into_iter().flat_map(|era| [(era, false), (era, true)]) {
        for (rest, is_in_time) in [(3, true), (5, false)] {
            let work = Tool::new("work", move |cx: Context, ()| async move {
                cx.sleep(6 * SECOND).await;
                let ask = || cx.elicit::<Confirm>("Sure?");
                tokio::try_join!(ask(), ask())?;
                ask().await?;
                cx.sleep(rest * SECOND).await;
                Ok("done")
            });
            let client =
                link(slow(revision), &serving(work.timeout(10 * SECOND).task_optional())).await;
            let call = client.call_tool("work", ());
            let result =
                if is_task { call.with_task() } else { call.without_task() }.await.unwrap();
            assert_eq!(result.text() == "done", is_in_time, "{revision} {is_task}: {result:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_nearest_timeout_counts_and_covers_hooks() {
    let stuck = |name| tool(name).around(|_, _| std::future::pending());
    let module = Module::new("m").tool(stuck("own").timeout(30 * SECOND)).tool(stuck("module"));
    let server =
        server().merge(module.tool_timeout(20 * SECOND)).tool_timeout(10 * SECOND).build().unwrap();
    server.add_tool(stuck("server")).unwrap();
    let client = link(client(MODERN), &server).await;
    for (name, limit) in [("own", "30s"), ("module", "20s"), ("server", "10s")] {
        assert_has(failure(client.call_tool(name, ()).await), limit);
    }
}

/// How long the caller is told to wait, if it is refused.
async fn wait(client: &Client, name: &str) -> Option<Duration> {
    match client.call_tool(name, ()).await {
        Ok(_) => None,
        Err(CallError::Rpc(error)) => Some(error.retry_after().unwrap()),
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_for_each_caller_and_tool_and_says_how_long_to_wait() {
    for revision in ERAS {
        let limited = |name| tool(name).rate_limit(RateLimit::per_minute(2));
        let server = server().tool(limited("a")).tool(limited("b")).build().unwrap();
        let connect = |name: &str| link_as(User::new(name), client(revision), &server);
        let (ada, again, bob) = (connect("ada").await, connect("ada").await, connect("bob").await);
        assert_eq!([wait(&ada, "a").await, wait(&again, "a").await], [None; 2]);
        sleep(10 * SECOND).await;
        for _ in 0..3 {
            assert_eq!(wait(&again, "a").await, Some(20 * SECOND));
        }
        assert_has(ada.call_tool("a", ()).await.unwrap_err(), "try again in 20s");
        assert_eq!([wait(&ada, "b").await, wait(&bob, "a").await], [None; 2]);

        sleep(20 * SECOND).await;
        assert_eq!([wait(&ada, "a").await, wait(&ada, "a").await], [None, Some(30 * SECOND)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_module_s_tools_share_its_limit_and_a_refused_call_uses_none_of_it() {
    let module =
        Module::new("m").tool(tool("a").rate_limit(RateLimit::per_hour(1))).tool(tool("b"));
    let server =
        server().merge(module.rate_limit(RateLimit::per_hour(2))).tool(tool("c")).build().unwrap();
    let client = link(client(MODERN), &server).await;
    for (name, is_refused) in [("a", false), ("a", true), ("b", false), ("b", true), ("c", false)] {
        assert_eq!(wait(&client, name).await.is_some(), is_refused, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_shared_limit_refuses_keeps_its_own_allowance() {
    let server = server().tool(tool("rare").rate_limit(RateLimit::per_hour(1))).tool(tool("any"));
    let client =
        link(client(MODERN), &server.rate_limit(RateLimit::per_second(1)).build().unwrap()).await;
    assert_eq!([wait(&client, "any").await, wait(&client, "rare").await], [None, Some(SECOND)]);
    sleep(SECOND).await;
    assert_eq!(
        [wait(&client, "rare").await, wait(&client, "rare").await],
        [None, Some(3600 * SECOND)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_counts_once_however_many_rounds_it_has() {
    for edit in [std::convert::identity, Tool::replay] {
        let work = Tool::new("work", |cx: Context, ()| async move {
            for _ in 0..3 {
                cx.elicit::<Confirm>("Sure?").await?;
            }
            Ok("done")
        });
        let work = edit(work).rate_limit(RateLimit::per_hour(1));
        let server = server().replay_keys(ReplayKeys::new([1; 32])).tool(work).build().unwrap();
        let client = link(confirming(MODERN), &server).await;
        assert_eq!(
            [wait(&client, "work").await, wait(&client, "work").await],
            [None, Some(3600 * SECOND)]
        );
    }
}
