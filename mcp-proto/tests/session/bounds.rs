//! The limits that are not about admission: each holds at its edge, and can be set where it says so.

use mcp_proto::store::{MemoryLimits, MemoryStore, StoreEvent, StoreOp};

use crate::support::*;

fn limited(revision: Revision, edit: impl FnOnce(&mut Limits)) -> Raw<ServerSession> {
    raw_server_with(server().limits(limits(edit)), revision)
}

#[test]
fn depth() {
    let mut server = limited(LEGACY, |limits| limits.max_depth = 5);
    assert_eq!(server.rpc("ping", json!({ "a": [[[]]] }))["result"], json!({}));
    assert_eq!(server.rpc("ping", json!({ "a": [[[[]]]] }))["error"]["code"], -32600);
}

#[test]
fn the_wait_for_an_answer() {
    let mut server = limited(LEGACY, |limits| limits.question_timeout = secs(7));
    let call = server.call(1, json!({}));
    let ask = server.ask(call, confirm());
    server.advance(secs(7) - millis(1));
    assert!(server.events().is_empty());
    server.advance(millis(1));
    assert_eq!(server.event(pick::answered(ask)), Err(CallError::Timeout(secs(7))));
}

#[test]
fn a_tasks_time_and_its_poll_interval() {
    let mut server = limited(LEGACY, |limits| {
        (limits.default_task_ttl, limits.max_task_ttl) = (secs(2), secs(3));
        limits.poll_interval = millis(4);
    });
    for (asked, given) in [(json!({}), 2000), (json!({ "ttl": 3001 }), 3000)] {
        let call = server.call(1, json!({ "task": asked }));
        server.session.start_task(START, call).unwrap();
        assert_has(&server.sent()["result"]["task"], json!({ "ttl": given, "pollInterval": 4 }));
    }
}

#[test]
fn the_wait_for_a_store() {
    let config = server().external_store(None).limits(limits(|l| l.store_timeout = secs(2)));
    let mut server = raw_server_with(config, MODERN);
    server.request(1, "tasks/get", json!({ "taskId": "0".repeat(32) }));
    server.advance(secs(2) - millis(1));
    server.expect_silence();
    server.advance(millis(1));
    assert!(server.sent()["error"]["message"].as_str().unwrap().contains("no reply within 2s"));
}

#[test]
fn the_time_to_finish_after_the_end_of_input() {
    let mut server = limited(LEGACY, |limits| limits.drain_timeout = secs(9));
    server.call(1, json!({}));
    server.close(0);
    server.advance(secs(9) - millis(1));
    server.expect_silence();
    server.advance(millis(1));
    assert_eq!(server.sent()["error"]["code"], -32603);
}

#[test]
fn the_bytes_in_a_store() {
    let mut limits = MemoryLimits::default();
    limits.max_bytes = 10_000;
    let mut store = MemoryStore::new(limits);
    let mut server = raw_server_with(server().external_store(None), MODERN);
    let mut failures = Vec::new();
    for id in 0..3 {
        let call = server.call(id, json!({}));
        server.session.start_task(START, call).unwrap();
        server.respond(call, &"x".repeat(6000));
        while let Some(op) = server.session.poll_store() {
            store.execute(START.unix, &(), op, |(), event| {
                failures.extend(matches!(event, StoreEvent::Refused(..)).then_some(id));
                server.session.handle_store(START, event);
            });
        }
    }
    assert_eq!((store.len(), failures), (2, vec![2]));
}

#[test]
fn the_messages_in_a_batch() {
    let mut server = raw_server(Revision::V2025_03_26);
    let ping = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" });
    let batch = |size: i64| format!("{}\n", (0..size).map(ping).collect::<Value>());
    server.write(batch(1024));
    assert_eq!(server.sent().as_array().unwrap().len(), 1024);
    server.write(batch(1025));
    assert_eq!(server.sent()["error"]["code"], -32600);
}

#[test]
fn the_events_that_wait_in_a_server() {
    let mut server = raw_server(LEGACY);
    for _ in 0..4096 {
        assert!(server.session.wants_read());
        server.notify("x/own", json!({}));
    }
    assert!(!server.session.wants_read());
    server.session.poll_event().unwrap();
    assert!(server.session.wants_read());
}

#[test]
fn the_events_that_wait_in_a_client() {
    let mut client = raw_client(LEGACY);
    let (call, request) = client.call(tool_call());
    client.write("{\"jsonrpc\":\"2.0\",\"method\":\"x/own\"}\n".repeat(17_000));
    client.reply(&request, text_result("ok"));
    assert_eq!(text_of(client.done(call)), "ok");
    let events = client.events();
    assert!(matches!(events.pop(), Some(ClientEvent::Dropped { count: 616, .. })));
    assert_eq!(events.len(), 16_384);
}

#[test]
fn the_changes_that_wait_for_a_client_to_read() {
    let mut server = limited(LEGACY, |limits| limits.max_backlog_bytes = 1);
    let uris = Vec::from_iter((0..4100).map(|n| format!("a:{n}")));
    for uri in &uris {
        server.request(1, Subscribe::NAME, json!({ "uri": uri }));
        server.allow_reads();
        server.sent();
    }
    uris.into_iter().for_each(|uri| server.session.publish(&Change::Resource(uri)));
    assert_eq!(server.output().len(), 1 + 4096);
}

#[test]
fn the_resources_in_all_subscriptions() {
    let mut server = limited(MODERN, |limits| limits.max_waiting = 3);
    let filter = |uris: &[&str]| json!({ "notifications": { "resourceSubscriptions": uris } });
    server.request(1, Listen::NAME, filter(&["a:1", "a:2"]));
    server.allow_reads();
    server.expect(ListenAcknowledged::NAME);
    assert_eq!(server.rpc(Listen::NAME, filter(&["a:3", "a:4"]))["error"]["code"], -32603);
    server.cancel(1);
    server.request(2, Listen::NAME, filter(&["a:1", "a:2", "a:3"]));
    server.allow_reads();
    server.expect(ListenAcknowledged::NAME);
}

#[test]
fn the_tasks_that_began_as_parked_calls() {
    let mut limits = MemoryLimits::default();
    limits.max_records = 2;
    let mut store = MemoryStore::new(limits);
    let mut server = raw_server_with(server().external_store(None), MODERN);
    for id in 0..10 {
        let call = server.call(id, json!({}));
        server.ask(call, confirm());
        serve(&mut store, &mut server);
        let _ = server.session.start_task(START, call);
        server.respond(call, "ok");
        serve(&mut store, &mut server);
    }
    assert_eq!(store.len(), 2);
}

#[test]
fn the_conflicts_over_one_record() {
    let mut store = MemoryStore::new(MemoryLimits::default());
    let mut server = raw_server_with(server().external_store(None), MODERN);
    let call = server.call(1, json!({}));
    let id = server.session.start_task(START, call).unwrap();
    serve(&mut store, &mut server);
    server.sent();
    server.request(2, "tasks/cancel", json!({ "taskId": id }));
    let mut puts = 0;
    while let Some(op) = server.session.poll_store() {
        let mut reply = |(): &(), event| server.session.handle_store(START, event);
        match op {
            StoreOp::Put { op, .. } => {
                puts += 1;
                reply(&(), StoreEvent::Conflict(op));
            }
            op => store.execute(START.unix, &(), op, reply),
        }
    }
    assert_eq!((puts, &server.sent()["error"]["code"]), (1 + 64, &json!(-32603)));
}

#[test]
fn the_reports_that_wait_to_cross_a_store() {
    let mut server = raw_server_with(server().external_store(None), MODERN);
    let call = server.call(1, json!({}));
    server.ask(call, confirm());
    serve(&mut MemoryStore::new(MemoryLimits::default()), &mut server);
    (0..2000).for_each(|step| server.session.log(call, LogMessage::new(LogLevel::Info, step)));
    assert_eq!(std::iter::from_fn(|| server.session.poll_store()).count(), 1024);
}

fn serve(store: &mut MemoryStore<()>, server: &mut Raw<ServerSession>) {
    while let Some(op) = server.session.poll_store() {
        store.execute(START.unix, &(), op, |(), event| server.session.handle_store(START, event));
    }
}

#[test]
fn the_replies_that_a_client_owes_a_server_which_does_not_read() {
    let mut client = raw_client_with(client().limits(limits(|l| l.max_held_bytes = 1000)), LEGACY);
    (100..1000).for_each(|id| client.request(id, "ping", json!({})));
    assert_eq!(
        client.output().len(),
        1000 / r#"{"jsonrpc":"2.0","id":100,"result":{}} "#.len() + 1
    );
}

#[test]
fn the_questions_of_a_task_that_a_client_follows() {
    let mut client = raw_client_with(client().limits(limits(|l| l.max_questions = 2)), MODERN);
    let (call, mut poll) = client.call(Request::new(&GetTaskResult::new("t")));
    for key in ["a", "b", "c"] {
        assert!(client.all(pick::done(call)).is_empty());
        let asks = json!({ key: { "method": Elicit::NAME, "params": confirm_json() } });
        client.reply(
            &poll,
            json!({ "taskId": "t", "status": "input_required", "inputRequests": asks }),
        );
        for (input, _) in client.all(pick::input) {
            client.session.answer(client.now, input, yes()).unwrap();
        }
        client.advance(millis(500));
        poll = client.output().pop().unwrap_or_default();
    }
    assert_eq!(client.done(call).unwrap_err(), CallError::Limit("max_questions"));
}

#[test]
fn the_tasks_that_a_session_remembers_for_listing() {
    let mut server = raw_server_with(server().limits(limits(|l| l.max_list_items = 2)), LEGACY);
    (0..3).for_each(|_| drop(server.task()));
    assert_eq!(server.rpc("tasks/list", json!({}))["result"]["tasks"].as_array().unwrap().len(), 2);
}

#[test]
fn the_bytes_of_requests_that_wait_for_a_task() {
    let mut server =
        raw_server_with(server().limits(limits(|l| l.max_held_bytes = 10_000)), LEGACY);
    let padded = merged(server.task().0, json!({ "padding": "x".repeat(10_000) }));
    server.request(1, "tasks/result", padded.clone());
    server.expect_silence();
    let refusal = server.rpc("tasks/result", padded);
    assert!(refusal["error"]["message"].as_str().unwrap().contains("max_held_bytes"));
}
