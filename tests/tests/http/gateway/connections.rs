//! How many connections there are, and when they end.

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_connection_opens_on_demand_and_ends_when_idle_or_with_its_session() {
    let front = Front::of(&Behind::reference(LEGACY));
    let (modern, legacy) = (front.http(client(MODERN)).await, front.http(client(LEGACY)).await);
    assert_eq!(front.gateway.connections(), 0);
    assert_eq!([text(&modern, "count").await, text(&legacy, "count").await], ["1", "1"]);
    legacy.close().await;
    sleep(2 * SECOND).await;
    assert_eq!(front.gateway.connections(), 1);

    sleep(890 * SECOND).await;
    assert_eq!(text(&modern, "count").await, "2");
    sleep(902 * SECOND).await;
    assert_eq!(front.gateway.connections(), 0);
    assert_eq!(text(&modern, "count").await, "1");
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_quick_calls_stays_on_one_process() {
    for (ours, theirs) in [(MODERN, LEGACY), (MODERN, MODERN), (LEGACY, MODERN)] {
        let behind = Behind::reference(theirs);
        let front = Front::of(&behind);
        let calls =
            (0..100).map(async |_| text(&front.http(confirming(ours)).await, "count").await);
        assert!(join_all(calls).await.contains(&"100".into()), "{ours} to {theirs}");
        assert_eq!(behind.started().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn one_user_cannot_take_all_connections() {
    let front = Front::new(gateway(&[("behind", &Behind::reference(LEGACY))]).max_connections(8));
    let (ada, bob) = (front.http(client(MODERN)).await, front.http_as("bob", client(MODERN)).await);
    let long =
        || ada.call_tool("sleep", json!({ "ms": 100_000 })).without_task().timeout(999 * SECOND);
    let (results, ()) = tokio::join!(join_all((0..20).map(|_| long().into_future())), async {
        sleep(5 * SECOND).await;
        assert_eq!(front.gateway.connections(), 7);
        assert_eq!(timeout(SECOND, text(&bob, "count")).await.unwrap(), "1");
    });
    let refusals = Vec::from_iter(results.into_iter().filter_map(Result::err));
    assert_eq!(refusals.len(), 13);
    assert_has(&refusals[0], "raise `max_connections`");
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_of_the_user_who_has_most_makes_room() {
    let front = Front::new(gateway(&[("behind", &Behind::reference(LEGACY))]).max_connections(3));
    let mut clients = Vec::new();
    for user in ["bob", "ada", "ada", "eve"] {
        clients.push(front.http_as(user, client(LEGACY)).await);
        let start = Instant::now();
        assert_eq!(text(clients.last().unwrap(), "count").await, "1");
        assert!(start.elapsed() < SECOND && front.gateway.connections() <= 3);
        settle().await;
    }
    for (kept, client) in [(true, &clients[0]), (true, &clients[2]), (false, &clients[1])] {
        assert_eq!(text(client, "count").await, if kept { "2" } else { "1" });
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_were_abandoned_between_rounds_lock_nobody_out() {
    let front = Front::new(gateway(&[("behind", &Behind::reference(LEGACY))]).max_connections(2));
    let client = front.http(undecided(MODERN)).await;
    join_all([1, 2].map(|n| timeout(5 * SECOND, ask_user(&client, n)))).await;
    sleep(30 * SECOND).await;
    assert_eq!(text(&client, "count").await, "1");
}

#[tokio::test(start_paused = true)]
async fn closing_ends_calls_and_processes() {
    let notes = Notes::new();
    let noted = notes.clone();
    let front = Front::of(&Behind::with_tool(LEGACY, move || endless(&noted)));
    let client = front.pipe(client(LEGACY)).await;
    let (result, ()) = tokio::join!(client.call_tool("endless", ()), async {
        sleep(SECOND).await;
        front.gateway.close().await;
    });
    assert_has(failure(result), "\"behind\" failed");
    settle().await;
    assert_eq!((notes.take(), front.gateway.connections()), (vec!["started", "stopped"], 0));
    assert_has(failure(client.call_tool("endless", ()).await), "is not available");
}

#[tokio::test(start_paused = true)]
async fn sessions_that_never_answer_and_tasks_lock_nobody_out() {
    let front = Front::new(gateway(&[("behind", &Behind::reference(LEGACY))]).max_connections(4));
    let (modern, delete) = (front.http(undecided(MODERN)).await, json!({ "filename": "a" }));
    for _ in 0..3 {
        let task = modern.call_tool_as_task("confirm_delete", &delete).await.unwrap();
        assert!(task.id().is_some());
    }
    let no_task = timeout(5 * SECOND, modern.call_tool_as_task("confirm_delete", &delete));
    assert!(no_task.await.is_err());
    sleep(60 * SECOND).await;

    let legacy = front.http(undecided(LEGACY)).await;
    let (asked, counted) = tokio::join!(ask_user(&legacy, "?"), async {
        sleep(61 * SECOND).await;
        text(&modern, "count").await
    });
    assert_has(failure(asked), "failed during the call");
    assert_eq!(counted, "1");
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_needs_one_connection_closes_only_one() {
    let front = Front::new(gateway(&[("behind", &Behind::reference(LEGACY))]).max_connections(4));
    let sessions = join_all((0..4).map(|_| front.http(client(LEGACY)))).await;
    join_all(sessions.iter().map(|session| text(session, "count"))).await;
    let modern = front.http(client(MODERN).look_up_tools(false)).await;
    join_all((0..6).map(|_| text(&modern, "count"))).await;
    assert_eq!(front.gateway.connections(), 4);
}

#[tokio::test(start_paused = true)]
async fn all_kinds_of_clients_can_share_one_process() {
    for theirs in ERAS {
        let behind = Behind::reference(theirs);
        let front = Front::new(
            gateway(&[("behind", &behind)]).danger_share_connections().max_connections(1),
        );
        for (n, builder) in
            [client(LEGACY), confirming(MODERN), confirming(LEGACY)].into_iter().enumerate()
        {
            let client = front.http_as(&n.to_string(), builder).await;
            client.set_log_level(types::LogLevel::Debug).await.unwrap();
            assert_eq!(text(&client, "count").await, (n + 1).to_string());
        }
    }
}
