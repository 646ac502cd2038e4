//! The order in which a ledger makes room, and what a session does when there is none.

use std::net::IpAddr;

use mcp_proto::{budget::*, store::*};

use crate::support::*;

const MIB: usize = 1 << 20;

fn user(name: &str) -> Caller {
    Caller::Principal(Principal::new(name))
}

fn hold(ledger: &mut Ledger, name: &str, kind: Kind, mib: usize) -> ChargeId {
    let charge = ledger.open(&user(name), kind);
    ledger.set(charge, mib * MIB);
    charge
}

fn spare(ledger: &mut Ledger, name: &str, kind: Kind, mib: usize, since: u64) -> ChargeId {
    let charge = hold(ledger, name, kind, mib);
    ledger.offer(charge, secs(since));
    charge
}

/// What is evicted, at 100 seconds, so that `name` may start work of this size.
fn ask(ledger: &mut Ledger, name: &str, mib: usize) -> Option<Vec<ChargeId>> {
    let charge = ledger.open(&user(name), Kind::Task);
    let verdict = ledger.make_room(secs(100), charge, mib * MIB, Need::Work);
    let evicted = Vec::from_iter(std::iter::from_fn(|| ledger.poll_evicted()));
    assert!(verdict.is_ok() || evicted.is_empty(), "something was dropped in vain");
    verdict.ok().map(|()| evicted)
}

#[test]
fn room_is_made_from_fetched_results_and_then_from_the_largest_caller() {
    let mut ledger = Ledger::new(256 * MIB);
    let ledger = &mut ledger;
    hold(ledger, "hog", Kind::Task, 100);
    let newer_call = spare(ledger, "hog", Kind::Parked, 30, 2);
    let older_call = spare(ledger, "hog", Kind::Parked, 30, 1);
    let unread = spare(ledger, "hog", Kind::Response, 30, 3);
    let newer_result = spare(ledger, "hog", Kind::Fetched, 10, 5);
    let older_result = spare(ledger, "ada", Kind::Fetched, 10, 4);
    spare(ledger, "ada", Kind::Parked, 1, 0);
    hold(ledger, "ada", Kind::Unfetched, 1);

    assert_eq!(ask(ledger, "bob", 1), Some(vec![]));
    assert_eq!(ask(ledger, "bob", 100), None);
    assert_eq!(ask(ledger, "bob", 7), Some(vec![older_result]));
    assert_eq!(ask(ledger, "bob", 45), Some(vec![newer_result, unread, older_call]));
    assert_eq!(ask(ledger, "hog", 40), Some(vec![newer_call]));
    assert_eq!(ask(ledger, "hog", 48), None);

    let usage = ledger.usage();
    let totals =
        usage.callers.iter().map(|(caller, held)| (caller.to_string(), held.total() / MIB));
    assert_eq!(Vec::from_iter(totals), [("hog".into(), 100), ("ada".into(), 2)]);
    let dropped = [Kind::Fetched, Kind::Response, Kind::Parked].map(|kind| usage.dropped[kind]);
    assert_eq!((dropped, usage.refused.total()), ([2, 1, 2], 2));
}

#[test]
fn a_response_that_is_being_read_is_not_dropped() {
    let mut ledger = Ledger::new(256 * MIB);
    let response = spare(&mut ledger, "ada", Kind::Response, 140, 100);
    assert_eq!(ask(&mut ledger, "ada", 20), None);
    ledger.offer(response, secs(99));
    assert_eq!(ask(&mut ledger, "ada", 20), Some(vec![response]));
}

#[test]
fn a_caller_loses_nothing_to_a_larger_one() {
    let mut ledger = Ledger::new(256 * MIB);
    hold(&mut ledger, "hog", Kind::Task, 140);
    spare(&mut ledger, "ada", Kind::Parked, 10, 0);
    assert_eq!(ask(&mut ledger, "hog", 5), None);

    // Nor when the larger one has left so little that it is beyond its share too.
    let hog = hold(&mut ledger, "hog", Kind::Session, 90);
    assert!(ledger.make_room(secs(100), hog, MIB, Need::Finish).is_err());
    assert_eq!(ledger.poll_evicted(), None);
}

#[test]
fn the_last_of_the_budget_is_used_only_if_nothing_can_be_dropped() {
    let mut ledger = Ledger::new(256 * MIB);
    let hog = hold(&mut ledger, "hog", Kind::Session, 204);
    let idle = spare(&mut ledger, "hog", Kind::Connection, 4, 0);
    for (mib, evicted) in [(1, Some(idle)), (10, None)] {
        assert_eq!(ledger.make_room(secs(100), hog, mib * MIB, Need::Finish), Ok(()));
        assert_eq!(ledger.poll_evicted(), evicted);
    }
}

#[test]
fn a_callers_tasks_and_results_do_not_keep_it_from_small_calls() {
    let mut ledger = Ledger::new(256 * MIB);
    hold(&mut ledger, "hog", Kind::Task, 238);
    let result = hold(&mut ledger, "ada", Kind::Unfetched, 3);
    assert_eq!(ledger.make_room(secs(0), result, 20 << 10, Need::Small), Ok(()));
    assert_eq!(ask(&mut ledger, "ada", 0), None);
}

#[test]
fn a_response_in_the_last_eighth_gives_way_at_once_to_a_smaller_caller() {
    let mut ledger = Ledger::new(256 * MIB);
    hold(&mut ledger, "hog", Kind::Unfetched, 200);
    let response = spare(&mut ledger, "hog", Kind::Response, 36, 100);
    assert_eq!(ask(&mut ledger, "ada", 2), Some(vec![response]));
}

#[test]
fn many_small_callers_do_not_shut_out_one_more() {
    let mut ledger = Ledger::new(256 * MIB);
    for n in 0..16_384 {
        let charge = ledger.open(&user(&n.to_string()), Kind::Parked);
        ledger.set(charge, 16 << 10);
        ledger.offer(charge, secs(0));
    }
    let late = ledger.open(&user("late"), Kind::Request);
    assert_eq!(ledger.make_room(secs(1), late, 64 << 10, Need::Small), Ok(()));
}

#[test]
fn small_questions_do_not_give_way_to_their_callers_large_work() {
    let mut ledger = Ledger::new(256 * MIB);
    for _ in 0..256 {
        let charge = ledger.open(&user("proxy"), Kind::Parked);
        ledger.set(charge, 16 << 10);
        ledger.offer(charge, secs(0));
    }
    let large = spare(&mut ledger, "proxy", Kind::Parked, 140, 50);
    assert_eq!(ask(&mut ledger, "proxy", 148), None);
    assert_eq!(ask(&mut ledger, "proxy", 140), Some(vec![large]));
    let upload = ledger.open(&user("proxy"), Kind::Request);
    assert!(ledger.make_room(secs(100), upload, 190 * MIB, Need::Transfer).is_err());
}

#[test]
fn an_ipv6_host_is_one_caller() {
    let caller = |address: &str| Caller::address(address.parse::<IpAddr>().unwrap());
    assert_eq!(caller("2001:db8:0:1::5"), caller("2001:db8:0:1:ffff::"));
    assert_ne!(caller("2001:db8:0:1::5"), caller("2001:db8:0:2::5"));
    assert_eq!(caller("::ffff:192.0.2.1"), caller("192.0.2.1"));
    assert_ne!(caller("::ffff:192.0.2.1"), caller("::ffff:192.0.2.2"));
}

/// A session, and a store with a budget of 4 MiB.
struct Tight {
    server: Raw<ServerSession>,
    store: MemoryStore<()>,
}

impl Tight {
    fn new() -> Self {
        let mut store = MemoryStore::new(MemoryLimits::default());
        store.budget().ledger.set_limit(4 * MIB);
        Self { server: raw_server_with(server().external_store(None), MODERN), store }
    }

    /// What the session sends next, once the store has done its part.
    fn sent(&mut self) -> Value {
        self.settle();
        self.server.sent()
    }

    fn settle(&mut self) {
        while let Some(op) = self.server.session.poll_store() {
            let tell = |(): &(), event| self.server.session.handle_store(START, event);
            self.store.execute(START.unix, &(), op, tell);
        }
    }

    fn start_task(&mut self, argument_bytes: usize) -> (CallId, Value) {
        let call = self.server.call(1, json!({ "arguments": { "a": "x".repeat(argument_bytes) } }));
        self.server.session.start_task(START, call).unwrap();
        (call, self.sent())
    }

    /// Has the same caller hold other things, until the total is this.
    fn fill_to(&mut self, total: usize) -> ChargeId {
        let ledger = &mut self.store.budget().ledger;
        let rest = ledger.open(&Caller::Anonymous, Kind::Session);
        ledger.set(rest, total - ledger.total());
        rest
    }

    fn finished_task(&mut self, result_bytes: usize) -> Value {
        let (call, reply) = self.start_task(0);
        self.server.respond(call, &"x".repeat(result_bytes));
        self.settle();
        json!({ "taskId": reply["result"]["taskId"] })
    }

    fn rpc(&mut self, method: &str, params: &Value) -> Value {
        self.server.request(2, method, params.clone());
        let reply = self.sent();
        self.settle();
        reply
    }
}

#[test]
fn a_task_beyond_the_budget_is_refused_as_busy_and_a_question_still_goes_out() {
    let mut tight = Tight::new();
    let mut replies = std::iter::repeat_with(|| tight.start_task(0).1);
    let refusal = replies.find(|reply| reply.get("error").is_some()).unwrap();
    let error = serde_json::from_value::<RpcError>(refusal["error"].clone()).unwrap();
    assert!(error.message.contains("`budget` of 4194304 bytes"), "{error}");
    assert_eq!(error.retry_after(), Some(secs(1)));

    let call = tight.server.call(3, json!({}));
    tight.server.ask(call, confirm());
    assert_eq!(tight.sent()["result"]["resultType"], "input_required");
}

#[test]
fn results_make_room_only_once_they_have_been_fetched() {
    let mut tight = Tight::new();
    let tasks = [(); 4].map(|()| tight.finished_task(MIB / 2));
    assert_eq!(tight.start_task(MIB / 4).1["error"]["code"], -32603);
    assert_eq!(tight.rpc("tasks/get", &tasks[2])["result"]["status"], "completed");
    assert_eq!(tight.start_task(MIB / 4).1["result"]["status"], "working");
    let kept = tasks.map(|task| tight.rpc("tasks/get", &task).get("result").is_some());
    assert_eq!(kept, [true, true, false, true]);
}

#[test]
fn a_result_that_cannot_fit_fails_its_task_and_says_why() {
    let mut tight = Tight::new();
    let task = tight.finished_task(3 * MIB);
    let state = &tight.rpc("tasks/get", &task)["result"];
    assert_eq!(state["status"], "failed");
    assert!(state["error"]["message"].as_str().unwrap().contains("`budget`"), "{state}");
}

#[test]
fn a_task_can_be_read_and_cancelled_however_full_the_budget_is() {
    let mut tight = Tight::new();
    let (call, reply) = tight.start_task(0);
    let task = json!({ "taskId": reply["result"]["taskId"] });
    tight.server.ask(call, CreateMessage::from(&*"x".repeat(MIB / 10)));
    tight.settle();
    let rest = tight.fill_to(MIB * 7 / 2);
    assert_eq!(tight.rpc("tasks/get", &task)["result"]["status"], "input_required");

    tight.store.budget().ledger.set(rest, 4 * MIB);
    assert_eq!(tight.rpc("tasks/get", &task)["error"]["code"], -32603);
    assert!(tight.rpc("tasks/cancel", &task)["result"].is_object());
    assert!(!tight.server.session.is_open(call));
}

#[test]
fn a_large_question_waits_for_room_but_not_for_ever() {
    for (seconds, status) in [(100, "input_required"), (125, "failed")] {
        let mut tight = Tight::new();
        let (call, reply) = tight.start_task(0);
        let rest = tight.fill_to(3 * MIB);
        tight.server.ask(call, CreateMessage::from(&*"x".repeat(MIB / 10)));
        for second in 0..=seconds {
            if second == seconds - 1 {
                tight.store.budget().ledger.close(rest);
            }
            tight.settle();
            tight.server.advance(secs(1));
        }
        let task = json!({ "taskId": reply["result"]["taskId"] });
        assert_eq!(tight.rpc("tasks/get", &task)["result"]["status"], status);
    }
}

#[test]
fn a_parked_call_waits_for_room_to_become_a_task() {
    let mut tight = Tight::new();
    let rest = tight.fill_to(3 * MIB);
    let call = tight.server.call(1, json!({}));
    tight.server.ask(call, confirm());
    tight.sent();
    tight.server.session.start_task(START, call).unwrap();
    for is_task in [false, true] {
        tight.server.advance(secs(1));
        tight.settle();
        let ledger = &mut tight.store.budget().ledger;
        assert_eq!(ledger.usage().held[Kind::Task] > 0, is_task);
        ledger.close(rest);
    }
}

#[test]
fn a_record_cannot_outgrow_the_budget_in_small_steps() {
    let mut tight = Tight::new();
    let (call, _) = tight.start_task(0);
    for _ in 0..500 {
        tight.server.ask(call, CreateMessage::from(&*"x".repeat(10 << 10)));
        tight.settle();
    }
    assert!(tight.store.budget().ledger.total() < 3 * MIB);
}

#[test]
fn a_plain_result_that_is_not_granted_gives_way_to_an_error() {
    let mut server = raw_server(LEGACY);
    let mut ledger = Ledger::new(MIB);
    let charge = ledger.open(&Caller::Anonymous, Kind::Session);
    for (bytes, fits) in [(MIB / 2, true), (MIB, false)] {
        let (call, result) = (server.call(1, json!({})), CallToolResult::from("x".repeat(bytes)));
        let grant = |bytes| ledger.make_room(secs(0), charge, bytes, Need::Transfer);
        server.session.respond_within(START, call, Ok(result.into()), grant);
        assert_eq!(server.session.held_bytes() > MIB / 2, fits);
        let reply = server.sent();
        assert_eq!(reply.get("result").is_some(), fits);
        assert_eq!(reply["error"]["message"].to_string().contains("the call has run"), !fits);
    }
}

#[test]
fn abandoned_rounds_give_way_to_new_ones_and_a_late_retry_is_told() {
    let mut tight = Tight::new();
    let params = json!({ "name": "work", "arguments": { "a": "x".repeat(MIB / 4) } });
    let rounds = [(); 8].map(|()| {
        let call = tight.server.call(1, params.clone());
        tight.server.ask(call, confirm());
        (call, tight.sent()["result"]["requestState"].clone())
    });
    let open = rounds.each_ref().map(|(call, _)| tight.server.session.is_open(*call));
    assert_eq!(open, [false, false, false, false, true, true, true, true]);
    assert_eq!(tight.server.event(pick::ended(rounds[0].0)), EndReason::Expired);

    let mut retry = params;
    retry["requestState"] = rounds[0].1.clone();
    let error = &tight.rpc("tools/call", &retry)["error"];
    assert!(error["message"].as_str().unwrap().contains("dropped to make room"), "{error}");
}

#[test]
fn large_calls_and_unanswered_questions_leave_room_for_a_small_call() {
    for (revision, asks) in [(MODERN, false), (MODERN, true), (LEGACY, true)] {
        let config = server().limits(limits(|limits| limits.max_held_bytes = MIB));
        let mut server = raw_server_with(config, revision);
        for id in 0..20 {
            let arguments = json!({ "a": "x".repeat(MIB / 10) });
            server.request(id, "tools/call", json!({ "name": "work", "arguments": arguments }));
            for call in server.all(pick::call).into_iter().filter(|_| asks) {
                server.ask(call.id(), confirm());
            }
            server.output();
        }
        let small = server.call("small", json!({}));
        server.respond(small, "ok");
        assert_has(&server.sent()["result"], text_result("ok"));
    }
}

#[test]
fn neither_abandoned_rounds_nor_tasks_keep_a_session_from_asking() {
    let mut server = raw_server_with(server().limits(limits(|it| it.max_waiting = 32)), MODERN);
    let park = |server: &mut Raw<ServerSession>| {
        let call = server.call(1, json!({}));
        server.ask(call, confirm());
        assert_eq!(server.sent()["result"]["resultType"], "input_required");
        call
    };
    let parked = [(); 33].map(|()| park(&mut server));
    assert_eq!(parked.map(|call| server.session.is_open(call)).iter().position(|it| *it), Some(8));

    let tasks = std::iter::from_fn(|| {
        let call = server.call(1, json!({}));
        server.session.start_task(START, call).ok().map(|_| server.sent())
    });
    assert_eq!(tasks.count(), 27);
    assert!(server.session.is_open(parked[32]));
    (0..20).for_each(|_| _ = park(&mut server));
}

#[test]
fn a_handlers_own_busy_error_does_not_invite_its_retry_again() {
    let mut server = raw_server(MODERN);
    let call = server.call(1, json!({}));
    server.ask(call, confirm());
    let state = server.sent()["result"]["requestState"].clone();
    let busy = RpcError::internal("upstream").data(json!({ "retryAfterMs": 5 }));
    server.session.respond(START, call, Err(busy));
    let reply = server.rpc("tools/call", merged(work(), json!({ "requestState": state })));
    assert_eq!(reply["error"], json!({ "code": -32603, "message": "upstream" }));
}

#[test]
fn a_client_whose_name_would_take_too_much_memory_is_refused() {
    let mut server = Raw::new(ServerSession::new(server()));
    let capabilities = json!({ "experimental": { "x": { "y": vec![[0]; 5000] } } });
    server.request(1, Initialize::NAME, initialize(LEGACY.as_str(), capabilities));
    assert_eq!(server.sent()["error"]["code"], -32602);

    let capabilities = json!({ "experimental": { "x": { "y": "\\\",".repeat(5000) } } });
    server.request(2, Initialize::NAME, initialize(LEGACY.as_str(), capabilities));
    assert!(server.sent()["result"].is_object());
    assert!(server.session.held_bytes() < 100 << 10);
}
