//! One node runs a handler, and the other serves its client.

use super::*;

#[test]
fn a_legacy_task_is_created_on_one_node_and_answered_on_the_other() {
    cases(unpleasant(), |faults| {
        let mut c = Cluster::new(LEGACY, faults);
        let (id, call) = c.task(json!({}));
        c.request(1, "wait", "tasks/result", &id);
        for _ in 0..2 {
            let ask = c.nodes[0].ask(call, confirm());
            let question = c.message(1, "method", "elicitation/create");
            c.nodes[1].reply(&question, yes_json());
            assert_eq!(c.event(0, pick::answered(ask)), Ok(yes().into()));
        }
        c.nodes[0].respond(call, "ok");
        let expected = merged(text_result("ok"), json!({ "_meta": { RELATED_TASK: id } }));
        assert_eq!(c.message(1, "id", "wait")["result"], expected);
        assert_eq!(c.sent[1], [] as [Value; 0]);
        c.finish();
    });
}

#[test]
fn a_modern_task_is_created_on_one_node_and_answered_on_the_other() {
    cases(unpleasant(), |faults| {
        let mut c = Cluster::new(MODERN, faults);
        let (id, call) = c.task(json!({}));
        // It is stored before it is announced.
        assert_eq!(c.rpc(1, "tasks/get", &id)["result"]["status"], "working");
        let asks = ["a", "b"].map(|key| c.nodes[0].ask(call, Ask::new(confirm()).key(key)));
        assert_has(
            &c.poll(&id, "input_required"),
            json!({ "inputRequests": { "a": {}, "b": {} } }),
        );

        // Two writers at once.
        for (at, key) in [(0, "a"), (1, "b")] {
            let answers = json!({ "inputResponses": { key: yes_json() } });
            c.request(at, "update", "tasks/update", &merged(id.clone(), answers));
        }
        for (at, ask) in asks.into_iter().enumerate() {
            assert_has(&c.message(at, "id", "update"), json!({ "error": null }));
            assert_eq!(c.event(0, pick::answered(ask)), Ok(yes().into()));
        }
        c.nodes[0].respond(call, "ok");
        assert_has(&c.poll(&id, "completed")["result"], text_result("ok"));
        c.finish();
    });
}

#[test]
fn a_parked_call_is_retried_on_the_other_node_and_reports_progress_there() {
    cases(unpleasant(), |faults| {
        let mut c = Cluster::new(MODERN, faults);
        let (mut retry, call, ask) = c.park();
        retry["_meta"] =
            merged(c.nodes[1].envelope["_meta"].clone(), json!({ "progressToken": "p" }));
        c.request(1, "retry", "tools/call", &retry);
        assert_eq!(c.event(0, pick::answered(ask)), Ok(yes().into()));
        c.nodes[0].session.progress(c.now, call, 1.0);
        c.nodes[0].respond(call, "ok");

        let reply = c.message(1, "id", "retry");
        assert_has(&reply["result"], text_result("ok"));
        assert_has(
            &json!(c.sent[1]),
            json!([{ "params": { "progressToken": "p", "progress": 1.0 } }]),
        );
        assert_eq!(c.rpc(0, "tools/call", &retry)["result"], reply["result"]);
        c.finish();
    });
}

#[test]
fn a_cancellation_on_the_other_node_stops_the_handler() {
    cases(unpleasant(), |faults| {
        for revision in [LEGACY, MODERN] {
            let mut c = Cluster::new(revision, faults);
            let (id, call) = c.task(json!({}));
            assert_has(&c.rpc(1, "tasks/cancel", &id), json!({ "error": null }));
            assert_eq!(c.event(0, pick::ended(call)), EndReason::Cancelled);
            c.finish();
        }
        let mut c = Cluster::new(MODERN, faults);
        let (retry, call, ask) = c.park();
        c.request(1, "retry", "tools/call", &retry);
        c.event(0, pick::answered(ask)).unwrap();
        c.run(secs(1));
        c.nodes[1].cancel("retry");
        assert_eq!(c.event(0, pick::ended(call)), EndReason::Cancelled);
        c.finish();
    });
}

#[test]
fn a_retry_that_is_cancelled_while_its_answers_are_stored_stops_the_handler() {
    let mut c = Cluster::new(MODERN, Faults { delays: [1, 7], ..Faults::default() });
    let (retry, call, ask) = c.park();
    c.request(1, "retry", "tools/call", &retry);
    c.event(0, pick::answered(ask)).unwrap();
    c.nodes[1].cancel("retry");
    assert_eq!(c.event(0, pick::ended(call)), EndReason::Cancelled);
    c.finish();
}

#[test]
fn a_cancelled_retry_that_was_not_let_in_harms_nothing() {
    let mut c = Cluster::new(MODERN, Faults { delays: [1, 7], ..Faults::default() });
    let (retry, call, _) = c.park();
    c.principal = Some("bob");
    c.request(1, "retry", "tools/call", &retry);
    c.nodes[1].cancel("retry");
    c.run(secs(5));
    assert!(c.nodes[0].session.is_open(call) && c.nodes[1].session.is_idle());
}

#[test]
fn a_race_of_cancellation_and_result_has_one_winner() {
    cases(unpleasant(), |faults| {
        let mut c = Cluster::new(LEGACY, faults);
        let (id, call) = c.task(json!({}));
        c.nodes[0].respond(call, "ok");
        let cancelled = c.rpc(1, "tasks/cancel", &id).get("result").is_some();
        c.run(secs(1));
        for at in 0..2 {
            let status = c.rpc(at, "tasks/get", &id)["result"]["status"].take();
            assert_eq!(status, if cancelled { "cancelled" } else { "completed" });
        }
        c.finish();
    });
}

#[test]
fn without_a_lease_a_home_puts_at_once_and_still_finds_a_cancellation_that_it_never_heard_of() {
    let mut c =
        Cluster::with_lease(LEGACY, Faults { loses_notices: true, ..Faults::default() }, None);
    let (id, call) = c.task(json!({}));
    assert_eq!(c.rpc(1, "tasks/cancel", &id)["result"]["status"], "cancelled");

    c.nodes[0].respond(call, "too late");
    let op = c.nodes[0].session.poll_store().unwrap();
    assert_matches!(&op, StoreOp::Put { .. });
    c.execute(0, op);
    for at in 0..2 {
        assert_eq!(c.rpc(at, "tasks/get", &id)["result"]["status"], "cancelled");
    }
    c.finish();
}

#[test]
fn a_cancellation_stands_though_it_took_the_revision_of_a_write_that_the_store_lost() {
    let mut c = Cluster::new(LEGACY, Faults::default());
    let (id, call) = c.task(json!({}));
    let first = c.store.load(c.now.unix, &[id["taskId"].as_str().unwrap().parse().unwrap()]);
    c.nodes[0].session.set_task_message(c.now, call, "lost");
    c.run(secs(1));
    c.store = MemoryStore::new(MemoryLimits::default());
    assert!(c.store.put(c.now.unix, first[0].clone()));

    assert_eq!(c.rpc(1, "tasks/cancel", &id)["result"]["status"], "cancelled");
    c.nodes[0].respond(call, "too late");
    c.run(secs(1));
    assert_eq!(c.rpc(1, "tasks/get", &id)["result"]["status"], "cancelled");
    c.finish();
}

#[test]
fn a_tools_rules_hold_for_a_call_that_is_a_task_already() {
    let mut optional = ToolRules::default();
    optional.task_support = Some(TaskSupport::Optional);
    let mut c = Cluster::new(LEGACY, Faults::default());
    c.request(0, "task", "tools/call", &merged(work(), json!({ "task": {} })));
    let (call, now) = (c.event(0, pick::call).id(), c.now);
    let session = &mut c.nodes[0].session;
    session.start_task(now, call).unwrap();

    let refusal = session.start_tool(now, call, &ToolRules::default()).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::METHOD_NOT_FOUND);
    assert_eq!(session.start_tool(now, call, &optional), Ok(ToolStart::OnceStored));
    c.event(0, |event| matches!(event, ServerEvent::TaskStored { .. }).then_some(()));
    assert_eq!(c.nodes[0].session.start_tool(c.now, call, &optional), Ok(ToolStart::Now));
}

#[test]
fn a_parked_call_that_becomes_a_task_is_no_longer_heard_on_its_retry() {
    let mut c = Cluster::new(MODERN, Faults::default());
    let (retry, call, ask) = c.park();
    c.request(0, "retry", "tools/call", &retry);
    c.event(0, pick::answered(ask)).unwrap();
    let (session, note) = (&mut c.nodes[0].session, Notification::raw("a/b", Json::default()));
    assert_eq!(session.notify(Some(call), &note), Ok(()));
    session.start_task(c.now, call).unwrap();
    assert!(matches!(session.notify(Some(call), &note), Err(CallError::InvalidRequest(_))));
}

#[test]
fn a_foreign_principal_gets_the_reply_for_an_unknown_task() {
    cases([LEGACY, MODERN], |revision| {
        let mut c = Cluster::new(revision, Faults::default());
        let mut empty = Cluster::new(revision, Faults::default());
        let (id, call) = c.task(json!({}));
        let params = merged(id.clone(), json!({ "inputResponses": {} }));
        let own = if revision.is_modern() { "tasks/update" } else { "tasks/result" };
        for principal in [Some("bob"), None] {
            c.principal = principal;
            for method in ["tasks/get", "tasks/cancel", own] {
                let reply = c.rpc(1, method, &params);
                assert_eq!(reply["error"]["code"], -32602);
                assert_eq!(reply, empty.rpc(1, method, &params));
            }
        }
        c.nodes[0].respond(call, "ok");
        c.finish();
    });
}

#[test]
fn without_a_principal_a_node_lists_only_the_tasks_that_it_was_shown() {
    let mut c = Cluster::new(LEGACY, Faults::default());
    c.principal = None;
    let (id, _) = c.task(json!({}));
    assert_eq!(c.rpc(1, "tasks/list", &json!({}))["result"], json!({ "tasks": [] }));
    c.poll(&id, "working");
    assert_has(&c.rpc(1, "tasks/list", &json!({}))["result"], json!({ "tasks": [id] }));
}

#[test]
fn expired_records_that_a_store_still_holds_are_hidden_and_do_not_cut_a_list_short() {
    let mut c = Cluster::new(LEGACY, Faults { lazy: true, ..Faults::default() });
    let finish = |_| {
        let (id, call) = c.task(json!({ "ttl": 1000 }));
        c.nodes[0].respond(call, "ok");
        id
    };
    let expired = Vec::from_iter((0..10).map(finish)).remove(9);
    (0..101).for_each(|_| drop(c.task(json!({}))));
    c.run(secs(1));
    assert_eq!(c.rpc(1, "tasks/get", &expired)["error"]["code"], -32602);

    let first = c.rpc(1, "tasks/list", &json!({}))["result"].take();
    let second = c.rpc(1, "tasks/list", &json!({ "cursor": first["nextCursor"] }))["result"].take();
    assert_has(&second, json!({ "nextCursor": null }));
    assert_eq!(
        [first, second].iter().map(|page| page["tasks"].as_array().unwrap().len()).sum::<usize>(),
        101
    );
}

#[test]
fn a_subscription_that_opens_during_an_outage_hears_of_its_task_afterwards() {
    // The task's home has seen its record, and the other node has not.
    cases([0, 1], |at| {
        let mut c = Cluster::new(MODERN, Faults::default());
        let (id, call) = c.task(json!({}));
        c.faults.down = true;
        let filter = json!({ "notifications": { "taskIds": [id["taskId"]] } });
        for listener in ["stays", "leaves"] {
            c.request(at, listener, Listen::NAME, &filter);
        }
        c.run(secs(3));
        c.nodes[at].cancel("leaves");
        c.nodes[0].respond(call, "ok");
        c.faults.down = false;
        while c.message(at, "method", TaskChanged::NAME)["params"]["status"] != "completed" {}
        c.nodes[at].cancel("stays");
        c.finish();
    });
}
