//! A store that fails, and a session with a lease of its own that vanishes.

use super::*;

#[test]
fn a_task_lives_while_its_home_renews_the_lease_and_fails_once_that_lapses() {
    let mut c = Cluster::new(LEGACY, Faults::default());
    let (id, call) = c.task(json!({}));
    c.request(1, "wait", "tasks/result", &id);
    c.run(4 * LEASE);
    assert_eq!(c.rpc(1, "tasks/get", &id)["result"]["status"], "working");

    c.alive[0] = false;
    assert_eq!(c.message(1, "id", "wait")["error"]["code"], -32603);
    c.poll(&id, "failed");

    // A home that had only stalled learns that its task was given up.
    c.alive[0] = true;
    c.nodes[0].now = c.now;
    assert_eq!(c.event(0, pick::ended(call)), EndReason::StoreFailed);
    c.finish();
}

#[test]
fn a_task_that_is_only_ever_listed_fails_too_once_its_lease_has_lapsed() {
    let mut c = Cluster::new(LEGACY, Faults::default());
    let (id, _) = c.task(json!({}));
    c.rpc(1, "tasks/get", &id);
    c.alive[0] = false;
    c.run(2 * LEASE);
    c.rpc(1, "tasks/list", &json!({}));
    c.run(LEASE);
    assert_eq!(c.rpc(1, "tasks/list", &json!({}))["result"]["tasks"][0]["status"], "failed");
}

#[test]
fn a_retry_for_a_call_whose_home_has_vanished_fails() {
    let mut c = Cluster::new(MODERN, Faults::default());
    let (retry, ..) = c.park();
    c.alive[0] = false;
    assert_eq!(c.rpc(1, "tools/call", &retry)["error"]["code"], -32603);
    c.finish();
}

#[test]
fn an_outage_fails_requests_but_loses_no_answer_and_no_result() {
    let mut c = Cluster::new(LEGACY, Faults::default());
    let (id, call) = c.task(json!({}));
    let ask = c.nodes[0].ask(call, confirm());
    c.request(1, "wait", "tasks/result", &id);
    let question = c.message(1, "method", "elicitation/create");

    c.faults.down = true;
    c.nodes[1].reply(&question, yes_json());
    for method in ["tasks/get", "tasks/list", "tasks/cancel"] {
        assert_eq!(c.rpc(1, method, &id)["error"]["code"], -32603);
    }
    c.run(secs(5));
    c.faults.down = false;
    assert_eq!(c.event(0, pick::answered(ask)), Ok(yes().into()));

    c.faults.down = true;
    c.nodes[0].respond(call, "ok");
    c.run(secs(5));
    assert!(!c.nodes[0].session.is_idle());
    c.faults.down = false;
    assert_has(&c.message(1, "id", "wait")["result"], text_result("ok"));
    c.finish();
}

#[test]
fn a_round_s_answer_that_met_an_outage_can_be_sent_again() {
    let down = Faults { down: true, ..Faults::default() };
    let ambiguous = Faults { ambiguous: true, ..Faults::default() };
    cases([(down, 0), (down, 1), (ambiguous, 0), (ambiguous, 1)], |(faults, at)| {
        let mut c = Cluster::of_replicas(MODERN, Faults::default());
        let (retry, call, ask) = c.park();
        c.faults = faults;
        let refusal = c.rpc(at, "tools/call", &retry);
        assert_has(&refusal["error"], json!({ "code": -32603, "data": { "retryAfterMs": 1000 } }));
        c.run(2 * LEASE);

        c.faults.down = false;
        c.request(at, "again", "tools/call", &retry);
        assert_eq!(c.event(0, pick::answered(ask)), Ok(yes().into()));
        c.nodes[0].respond(call, "ok");
        assert_has(&c.message(at, "id", "again")["result"], text_result("ok"));
        c.finish();
    });
}

#[test]
fn a_cancelled_retry_stops_the_handler_once_an_outage_is_over() {
    let mut c = Cluster::new(MODERN, Faults::default());
    let (retry, call, ask) = c.park();
    c.request(1, "retry", "tools/call", &retry);
    c.event(0, pick::answered(ask)).unwrap();
    c.run(secs(1));
    c.faults.down = true;
    c.nodes[1].cancel("retry");
    c.run(secs(3));
    c.faults.down = false;
    assert_eq!(c.event(0, pick::ended(call)), EndReason::Cancelled);
    c.finish();
}

#[test]
fn a_write_that_took_effect_despite_its_error_is_not_made_twice() {
    let mut c = Cluster::new(MODERN, Faults::default());
    let (id, call) = c.task(json!({}));
    c.faults.ambiguous = true;
    c.nodes[0].ask(call, confirm());
    c.run(secs(3));
    assert_eq!(c.poll(&id, "input_required")["inputRequests"].as_object().unwrap().len(), 1);
    c.faults.ambiguous = true;
    c.nodes[0].respond(call, "ok");
    assert_has(&c.poll(&id, "completed")["result"], text_result("ok"));
    c.finish();
}

#[test]
fn a_call_whose_record_cannot_be_created_fails() {
    let down = Faults { down: true, ..Faults::default() };
    let stalled = Faults { delays: [1000, 0], ..Faults::default() };
    cases([(LEGACY, down), (MODERN, down), (LEGACY, stalled)], |(revision, faults)| {
        let mut c = Cluster::new(revision, faults);
        c.request(0, "call", "tools/call", &merged(work(), json!({ "task": {} })));
        let call = c.event(0, pick::call).id();
        c.nodes[0].ask(call, confirm());
        assert_eq!(c.message(0, "id", "call")["error"]["code"], -32603);
        assert_eq!(c.event(0, pick::ended(call)), EndReason::StoreFailed);
        c.run(secs(30));
        c.finish();
    });
}

#[test]
fn a_tools_handler_starts_only_once_its_task_is_stored() {
    let mut rules = ToolRules::default();
    rules.task_support = Some(TaskSupport::Optional);
    cases(
        [(LEGACY, false), (LEGACY, true), (MODERN, false), (MODERN, true)],
        |(revision, down)| {
            let mut c =
                Cluster::new(revision, Faults { delays: [7, 7], down, ..Faults::default() });
            c.request(0, "task", "tools/call", &merged(work(), json!({ "task": {} })));
            let call = c.event(0, pick::call);
            assert!(rules.bear_on(&call));
            assert_eq!(
                c.nodes[0].session.start_tool(c.now, call.id(), &rules),
                Ok(ToolStart::OnceStored)
            );
            c.tick();
            assert_matches!(&c.nodes[0].events()[..], []);

            if down {
                assert_eq!(c.event(0, pick::ended(call.id())), EndReason::StoreFailed);
            } else {
                c.event(0, |event| matches!(event, ServerEvent::TaskStored { .. }).then_some(()));
                c.nodes[0].respond(call.id(), "ok");
            }
            assert_eq!(c.message(0, "id", "task").get("error").is_some(), down);
            c.finish();
        },
    );
}

#[test]
fn a_subscription_that_ends_during_an_outage_leaves_nothing_to_retry() {
    let mut c = Cluster::new(MODERN, Faults { down: true, ..Faults::default() });
    let filter = json!({ "notifications": { "taskIds": ["0".repeat(32)] } });
    c.request(1, "listen", Listen::NAME, &filter);
    c.run(secs(3));
    c.nodes[1].cancel("listen");
    c.finish();
}

#[test]
fn a_question_is_not_lost_when_a_write_in_doubt_is_made_again() {
    let mut store = MemoryStore::new(MemoryLimits::default());
    let mut server = raw_server_with(server().external_store(None), MODERN);
    let mut serve = |server: &mut Raw<ServerSession>, is_put_in_doubt: bool| {
        while let Some(op) = server.session.poll_store() {
            store.execute(START.unix, &(), op, |(), event| match event {
                StoreEvent::Stored(op) if is_put_in_doubt => {
                    server.session.handle_store(START, StoreEvent::Failed(op, "lost".into()));
                }
                event => server.session.handle_store(START, event),
            });
        }
    };
    let call = server.call(1, json!({}));
    let id = server.session.start_task(START, call).unwrap();
    serve(&mut server, false);
    server.sent();

    // The second question comes while the first is on its way to the store.
    for _ in 0..2 {
        server.ask(call, confirm());
        server.expect_silence();
    }
    serve(&mut server, true);
    server.request(2, "tasks/get", json!({ "taskId": id }));
    serve(&mut server, false);
    assert_eq!(server.sent()["result"]["inputRequests"].as_object().unwrap().len(), 2);
}
