//! Legacy sessions are shared out among callers.

use mcp_tokio::{HttpOptions, proto::budget::Kind};
use serde_json::json;
use tokio::time::sleep;

use crate::{service::*, support::*};

fn with_sessions(count: usize) -> Caller {
    Caller::new(reference(), HttpOptions::new().max_sessions(count))
}

impl Caller {
    fn at(&self, address: &str) -> Self {
        Self { address: address.parse().ok(), ..self.clone() }
    }

    async fn open_many(&self, count: usize) -> Vec<Self> {
        let mut sessions = Vec::new();
        for _ in 0..count {
            sessions.push(self.open().await.unwrap());
        }
        sessions
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_session_evicts_the_longest_idle_or_is_refused() {
    let modern = Caller::new(reference(), HttpOptions::new().max_sessions(2));
    let (first, second) = (modern.open().await.unwrap(), modern.open().await.unwrap());
    settle().await;
    first.status().await;
    let third = modern.open().await.unwrap();
    assert_eq!(
        [first.status().await, second.status().await, third.status().await],
        [200, 404, 200]
    );

    let _busy = (first.listen().await, third.sleep(60).await);
    assert_eq!(modern.open().await.err(), Some(503));
    assert_eq!((modern.status().await, modern.service.session_count()), (200, 2));

    assert_eq!(first.bare("DELETE").await.status(), 200);
    assert_eq!(first.bare("DELETE").await.status(), 404);
    assert!(modern.open().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn an_idle_session_is_taken_from_the_caller_who_holds_the_most() {
    let anyone = with_sessions(8);
    let named = |name| Caller { principal: Some(name), ..anyone.at("192.0.2.1") };
    for (modest, greedy) in [
        (named("ada"), vec![named("bob")]),
        (anyone.at("192.0.2.1"), vec![anyone.at("192.0.2.2")]),
        (
            anyone.at("2001:db8:1::1"),
            (1..9).map(|n| anyone.at(&format!("2001:db8::{n}"))).collect(),
        ),
    ] {
        let service = with_sessions(8).service;
        let oldest = Caller { service: service.clone(), ..modest }.open().await.unwrap();
        for greedy in greedy.into_iter().cycle().take(20) {
            Caller { service: service.clone(), ..greedy }.open().await.unwrap();
        }
        assert_eq!((oldest.status().await, service.session_count()), (200, 8));
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_session_is_found_behind_any_number_of_busy_ones() {
    let (caller, mut streams) = (with_sessions(301), Vec::new());
    let busy = caller.open_many(250).await;
    for session in &busy {
        streams.push(session.listen().await);
    }
    let idle = caller.open_many(60).await;
    assert_eq!([busy[0].status().await, idle[8].status().await], [200, 404]);
    assert_eq!(idle[9].status().await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_session_whose_only_business_is_a_task_makes_room_and_the_task_goes_on() {
    let caller = with_sessions(1);
    let first = caller.open().await.unwrap();
    let task = first.task(60).await;
    let second = caller.open().await.unwrap();
    assert_eq!(first.status().await, 404);
    assert_eq!(text(&second.rpc("tasks/result", task).await), "slept");
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_holds_far_more_gives_up_a_stream_and_takes_nothing_back() {
    let (anyone, mut streams) = (with_sessions(8), Vec::new());
    let (greedy, modest) = (anyone.at("192.0.2.1"), anyone.at("192.0.2.2"));
    let sessions = greedy.open_many(8).await;
    let working = sessions[0].sleep(60).await;
    for session in &sessions[1..] {
        streams.push(session.listen().await);
    }
    let newcomer = modest.open().await.unwrap();
    messages(streams.remove(0)).await;
    assert_eq!(sessions[1].status().await, 404);

    assert_eq!(greedy.open().await.err(), Some(503));
    anyone.at("192.0.2.3").open().await.unwrap();
    assert_eq!(newcomer.status().await, 200);
    assert_eq!(text(&messages(working).await[0]), "slept");
}

#[tokio::test(start_paused = true)]
async fn a_call_keeps_its_session_without_a_connection_but_only_until_it_ends() {
    let server = reference();
    let caller = Caller::new(server.clone(), HttpOptions::new().max_sessions(1));
    drop(caller.open().await.unwrap().sleep(10).await);
    let params = json!({ "protocolVersion": LEGACY, "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    let refused = caller.post(json!({ "id": 0, "method": "initialize", "params": params })).await;
    assert_eq!((refused.status().as_u16(), &refused.headers()["retry-after"]), (503, &1.into()));
    assert_has(&messages(refused).await[0], "max_sessions");
    sleep(10 * SECOND).await;
    assert!(caller.open().await.is_ok());
    let usage = server.usage();
    assert_eq!([usage.refused[Kind::Session], usage.dropped[Kind::Session]], [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn one_caller_cannot_fill_every_session_with_running_calls() {
    let (anyone, mut statuses) = (with_sessions(32), Vec::new());
    for session in anyone.at("192.0.2.1").open_many(32).await {
        statuses.push(session.sleep(600).await.status().as_u16());
    }
    assert_eq!(statuses[29..], [200, 503, 503]);
    let newcomer = anyone.at("192.0.2.2").open().await.unwrap();
    assert_eq!(text(&messages(newcomer.sleep(2).await).await[0]), "slept");
}
