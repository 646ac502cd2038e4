//! Two servers over one store that is slow, conflicts, fails and loses notices.

use std::{collections::VecDeque, time::Duration};

use mcp_proto::store::*;

use crate::support::*;

const LEASE: Duration = secs(30);
const TICK: Duration = millis(10);

#[derive(Clone, Copy, Debug, Default)]
struct Faults {
    /// How many ticks each node's operations take to reach the store, and its events to come back.
    delays: [u32; 2],
    /// Every other change of a record meets a conflict.
    conflicts: bool,
    loses_notices: bool,
    /// Every operation fails.
    down: bool,
    /// The next put takes effect, but is reported as failed.
    ambiguous: bool,
    /// The store's clock stands still, so it keeps what has expired.
    lazy: bool,
}

/// Each way in which a store that works may be unpleasant.
fn unpleasant() -> impl Iterator<Item = Faults> {
    [[0, 0], [1, 7], [7, 1]].into_iter().flat_map(|delays| {
        [(false, false), (true, false), (true, true)].map(|(conflicts, loses_notices)| Faults {
            delays,
            conflicts,
            loses_notices,
            ..Faults::default()
        })
    })
}

struct Cluster {
    nodes: [Raw<ServerSession>; 2],
    /// A node that has vanished neither acts nor hears.
    alive: [bool; 2],
    faults: Faults,
    store: MemoryStore<usize>,
    ops: [VecDeque<(Duration, StoreOp)>; 2],
    events: [VecDeque<(Duration, StoreEvent)>; 2],
    sent: [Vec<Value>; 2],
    conflicted: [bool; 2],
    principal: Option<&'static str>,
    now: Now,
}

impl Cluster {
    fn new(revision: Revision, faults: Faults) -> Self {
        Self::with_lease(revision, faults, Some(LEASE))
    }

    fn with_lease(revision: Revision, faults: Faults, lease: Option<Duration>) -> Self {
        let node = |seed| {
            let config = ServerConfig::new(Implementation::new("node", "1"), entropy(seed));
            raw_server_with(config.capabilities(everything()).external_store(lease), revision)
        };
        Self {
            nodes: [node(10), node(20)],
            alive: [true; 2],
            faults,
            store: MemoryStore::new(MemoryLimits::default()),
            ops: Default::default(),
            events: Default::default(),
            sent: Default::default(),
            conflicted: [false; 2],
            principal: Some("ada"),
            now: START,
        }
    }

    fn tick(&mut self) {
        self.now = self.now + TICK;
        let (now, alive) = (self.now, self.alive);
        for at in (0..2).filter(|at| alive[*at]) {
            let node = &mut self.nodes[at];
            node.advance(TICK);
            while let Some((_, event)) = self.events[at].pop_front_if(|(due, _)| *due <= now.mono) {
                node.session.handle_store(now, event);
            }
            let due = now.mono + TICK * self.faults.delays[at];
            self.ops[at]
                .extend(std::iter::from_fn(|| node.session.poll_store()).map(|op| (due, op)));
            self.sent[at].extend(node.output());
            while let Some((_, op)) = self.ops[at].pop_front_if(|(due, _)| *due <= now.mono) {
                self.execute(at, op);
            }
        }
    }

    fn execute(&mut self, from: usize, mut op: StoreOp) {
        let Self { faults, events, now, conflicted, .. } = self;
        let Faults { delays, loses_notices, .. } = *faults;
        let mut tell =
            |to: usize, event| events[to].push_back((now.mono + TICK * delays[to], event));
        match &mut op {
            StoreOp::Load { op, .. } | StoreOp::Put { op, .. } | StoreOp::List { op, .. }
                if faults.down =>
            {
                return tell(from, StoreEvent::Failed(*op, "it is down".into()));
            }
            StoreOp::Put { op, record, .. } => {
                *record = Record::from_bytes(&record.to_bytes()).unwrap();
                conflicted[from] = faults.conflicts && record.revision() > 1 && !conflicted[from];
                if conflicted[from] {
                    return tell(from, StoreEvent::Conflict(*op));
                }
            }
            _ => {}
        }
        let clock = if faults.lazy { START } else { *now };
        self.store.execute(clock.unix, &from, op, |to, event| match event {
            StoreEvent::Changed(..) if loses_notices => {}
            StoreEvent::Stored(op) if std::mem::take(&mut faults.ambiguous) => {
                tell(*to, StoreEvent::Failed(op, "the reply was lost".into()));
            }
            event => tell(*to, event),
        });
    }

    fn run(&mut self, duration: Duration) {
        (0..duration.as_millis() / TICK.as_millis()).for_each(|_| self.tick());
    }

    #[track_caller]
    fn until<T>(&mut self, mut found: impl FnMut(&mut Self) -> Option<T>) -> T {
        let end = self.now.mono + 2 * LEASE;
        loop {
            if let Some(found) = found(self) {
                return found;
            }
            assert!(self.now.mono < end, "it never came; the nodes sent {:#?}", self.sent);
            self.tick();
        }
    }

    #[track_caller]
    fn event<T>(&mut self, at: usize, pick: impl Fn(&ServerEvent) -> Option<T>) -> T {
        self.until(|cluster| take(cluster.nodes[at].events(), &pick))
    }

    /// The next message from a node whose `member` is `wanted`.
    #[track_caller]
    fn message(&mut self, at: usize, member: &str, wanted: &str) -> Value {
        self.until(|cluster| {
            take(&mut cluster.sent[at], |m| (m[member] == wanted).then(|| m.clone()))
        })
    }

    fn request(&mut self, at: usize, id: &str, method: &str, params: &Value) {
        let message = self.nodes[at].message(id, method, params.clone());
        self.nodes[at].send_via(0, self.principal, message);
    }

    #[track_caller]
    fn rpc(&mut self, at: usize, method: &str, params: &Value) -> Value {
        self.request(at, "rpc", method, params);
        self.message(at, "id", "rpc")
    }

    /// Starts a task on node 0. Returns the parameters that name it, and its call.
    fn task(&mut self, task: Value) -> (Value, CallId) {
        self.request(0, "task", "tools/call", &merged(work(), json!({ "task": task })));
        let call = self.event(0, pick::call).id();
        let id = self.nodes[0].session.start_task(self.now, call).unwrap();
        assert_has(&self.message(0, "id", "task"), json!({ "error": null }));
        (json!({ "taskId": id }), call)
    }

    /// Parks a call on node 0. Returns the retry that answers it, the call and its question.
    fn park(&mut self) -> (Value, CallId, AskId) {
        self.request(0, "call", "tools/call", &work());
        let call = self.event(0, pick::call).id();
        let ask = self.nodes[0].ask(call, Ask::new(confirm()).key("q"));
        let state = self.message(0, "id", "call")["result"]["requestState"].take();
        let retry = json!({ "requestState": state, "inputResponses": { "q": yes_json() } });
        (merged(work(), retry), call, ask)
    }

    /// Polls node 1 until the task has `status`.
    #[track_caller]
    fn poll(&mut self, id: &Value, status: &str) -> Value {
        self.until(|cluster| {
            Some(cluster.rpc(1, "tasks/get", id)["result"].take())
                .filter(|task| task["status"] == status)
        })
    }

    /// Checks that each node comes to rest, with no event that the test did not expect.
    #[track_caller]
    fn finish(mut self) {
        self.until(|cluster| {
            (0..2).all(|at| !cluster.alive[at] || cluster.nodes[at].session.is_idle()).then_some(())
        });
        for (node, _) in self.nodes.iter_mut().zip(self.alive).filter(|(_, alive)| *alive) {
            assert_matches!(&node.events()[..], []);
            assert_eq!(node.session.poll_timeout(), None);
        }
    }
}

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
    assert_eq!(session.notify(Some(call), &note), Err(CallError::Cancelled));
}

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
    let expired = (0..10).map(|_| c.task(json!({ "ttl": 1000 })).0).last().unwrap();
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

#[test]
fn a_subscription_that_ends_during_an_outage_leaves_nothing_to_retry() {
    let mut c = Cluster::new(MODERN, Faults { down: true, ..Faults::default() });
    let filter = json!({ "notifications": { "taskIds": ["0".repeat(32)] } });
    c.request(1, "listen", Listen::NAME, &filter);
    c.run(secs(3));
    c.nodes[1].cancel("listen");
    c.finish();
}
