//! What a store keeps, and what it refuses.

use super::*;

#[test]
fn a_full_store_refuses_new_records_and_evicts_only_parked_results() {
    let mut c = Cluster::new(MODERN, Faults::default());
    let mut limits = MemoryLimits::default();
    (limits.max_records, limits.max_cache_bytes) = (1, 1);
    c.store = MemoryStore::new(limits);
    let retries = [(); 2].map(|()| {
        let (retry, call, ask) = c.park();
        c.request(0, "more", "tools/call", &work());
        let more = c.event(0, pick::call).id();
        c.nodes[0].ask(more, confirm());
        assert_eq!(c.event(0, pick::ended(more)), EndReason::StoreFailed);

        c.request(1, "retry", "tools/call", &retry);
        c.event(0, pick::answered(ask)).unwrap();
        c.nodes[0].respond(call, "ok");
        assert_has(&c.message(1, "id", "retry")["result"], text_result("ok"));
        retry
    });
    assert_eq!(c.rpc(1, "tools/call", &retries[0])["error"]["code"], -32602);
    c.finish();
}

#[test]
fn a_full_store_keeps_a_result_until_it_has_been_fetched() {
    let mut c = Cluster::new(MODERN, Faults::default());
    let mut limits = MemoryLimits::default();
    limits.max_records = 1;
    c.store = MemoryStore::new(limits);
    let (id, call) = c.task(json!({}));
    c.nodes[0].respond(call, "ok");

    c.request(0, "more", "tools/call", &work());
    let more = c.event(0, pick::call).id();
    c.nodes[0].session.start_task(c.now, more).unwrap();
    assert!(
        c.message(0, "id", "more")["error"]["message"].as_str().unwrap().contains("max_records")
    );
    c.poll(&id, "completed");
    assert!(c.park().0["requestState"].is_string());
    assert_eq!(c.rpc(1, "tasks/get", &id)["error"]["code"], -32602);
}

#[test]
fn a_full_store_may_be_told_to_evict_the_tasks_that_finished_first() {
    let mut c = Cluster::new(MODERN, Faults::default());
    let mut limits = MemoryLimits::default();
    (limits.max_records, limits.evict_finished_tasks) = (3, true);
    c.store = MemoryStore::new(limits);
    let tasks = [(); 3].map(|()| c.task(json!({})));
    for (id, call) in [&tasks[2], &tasks[1]] {
        c.nodes[0].respond(*call, "ok");
        c.poll(id, "completed");
    }
    for expected in [[true, true, false], [true, false, false]] {
        c.task(json!({}));
        let kept = tasks.each_ref().map(|(id, _)| c.rpc(1, "tasks/get", id)["error"].is_null());
        assert_eq!(kept, expected);
    }
}

#[test]
fn a_subscriber_hears_of_each_change_once_and_of_no_lease() {
    let mut c = Cluster::new(MODERN, Faults::default());
    let (id, call) = c.task(json!({}));
    let filter = |times| json!({ "notifications": { "taskIds": vec![&id["taskId"]; times] } });
    c.request(1, "listen", Listen::NAME, &filter(100));
    assert_has(&c.message(1, "method", ListenAcknowledged::NAME)["params"], filter(1));
    c.run(2 * LEASE);
    c.nodes[0].session.set_task_message(c.now, call, "Half way");
    c.run(2 * LEASE);
    let shown = |message| json!({ "params": { "status": "working", "statusMessage": message } });
    assert_has(&json!(c.sent[1]), json!([shown(None), shown(Some("Half way"))]));
}
