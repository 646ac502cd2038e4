//! Multi round-trip requests: how a modern server asks, and how a client comes back.

use crate::support::*;

/// A server whose one call has asked under the key `confirm`, and the state that it gave out.
fn parked() -> (Raw<ServerSession>, CallId, AskId, Value) {
    let mut server = raw_server(MODERN);
    let call = server.call(1, json!({ "arguments": { "a": 1, "b": 2 } }));
    let ask = server.ask(call, Ask::new(confirm()).key("confirm"));
    let mut reply = server.sent();
    let asked = json!({ "confirm": { "method": "elicitation/create", "params": confirm_json() } });
    assert_has(&reply["result"], json!({ "resultType": "input_required", "inputRequests": asked }));
    (server, call, ask, reply["result"]["requestState"].take())
}

fn retry(state: &Value, answers: Value) -> Value {
    let arguments = json!({ "b": 2, "a": 1 });
    json!({ "name": "work", "arguments": arguments, "requestState": state, "inputResponses": answers })
}

fn keys(reply: &Value) -> Vec<&str> {
    reply["result"]["inputRequests"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn questions_asked_together_share_one_round() {
    each(Shape::rounds, |w| {
        let (call, job) = w.start();
        let asks = [
            w.ask(job, confirm()),
            w.ask(job, CreateMessage::from("Hi")),
            w.ask(job, Question::Roots),
        ];
        let (form, model) = (w.input().0, w.input().0);
        w.answer(model, CreateMessageResult::from("Hello")).unwrap();
        assert_eq!(w.client_sent("tools/call").len(), 1);
        w.answer(form, yes()).unwrap();
        assert_matches!(
            asks.map(|ask| w.answered(ask).unwrap()),
            [Answer::Elicit(_), Answer::Sample(_), Answer::Roots(_)]
        );
        w.complete(call, job);
        assert_eq!(w.client_sent("tools/call").len(), 2);
    });
}

#[test]
fn each_round_has_a_new_state_and_a_repeated_key_gets_a_suffix() {
    each(Shape::rounds, |w| {
        let (call, job) = w.start();
        (0..2).for_each(|_| drop(w.exchange(job, Ask::new(confirm()).key("confirm"), yes())));
        w.complete(call, job);
        let [_, first, second] = w.client_sent("tools/call").try_into().unwrap();
        assert_eq!(first["inputResponses"], json!({ "confirm": yes_json() }));
        assert_eq!(second["inputResponses"], json!({ "confirm-2": yes_json() }));
        assert_ne!(first["requestState"], second["requestState"]);
    });
}

#[test]
fn prompts_and_resources_may_ask_but_lists_may_not() {
    each(Shape::rounds, |w| {
        for request in [Request::new(&GetPrompt::new("p")), Request::new(&ReadResource::new("a:b"))]
        {
            let (call, job) = (w.request(request), w.served().id());
            assert_eq!(w.exchange(job, confirm(), yes()).1, yes().into());
            w.respond(job, Ok(Reply::raw(json!({ "ok": true }))));
            assert_has(&value(w.done(call).unwrap().json()), json!({ "ok": true }));
        }
        let (call, job) = (w.request(Request::new(&ListTools::new())), w.served().id());
        assert_matches!(w.unaskable(job, confirm()), CallError::NotInRevision { .. });
        w.cancel(call);
    });
}

#[test]
fn an_answer_without_state_counts_only_under_a_key_that_the_author_named() {
    let mut server = raw_server(MODERN);
    let answers =
        json!({ "named": yes_json(), "bad": { "action": 3 }, "input-3": yes_json(), "other": 1 });
    let call = server.call(1, json!({ "inputResponses": answers }));
    let named = server.ask(call, Ask::new(confirm()).key("named"));
    assert_eq!(server.event(pick::answered(named)), Ok(yes().into()));
    server.ask(call, Ask::new(confirm()).key("bad"));
    server.ask(call, confirm());
    assert_eq!(keys(&server.sent()), ["bad", "input-3"]);
}

#[test]
fn a_missing_answer_is_asked_again_and_unknown_keys_are_ignored() {
    let (mut server, call, ask, state) = parked();
    for answers in [Value::Null, json!({}), json!({ "other": 42 })] {
        assert_eq!(keys(&server.rpc("tools/call", retry(&state, answers))), ["confirm"]);
    }
    server.request(2, "tools/call", retry(&state, json!({ "other": 42, "confirm": yes_json() })));
    assert_eq!(server.event(pick::answered(ask)), Ok(yes().into()));
    server.respond(call, "ok");
    assert_has(&server.sent(), json!({ "id": 2, "result": text_result("ok") }));
    assert!(server.session.is_idle());
}

#[test]
fn a_malformed_answer_is_an_error_that_the_handler_never_sees() {
    let (mut server, _, ask, state) = parked();
    let wrong_type = json!({ "action": "accept", "content": { "sure": "yes" } });
    for answers in [json!({ "confirm": wrong_type }), json!({ "confirm": 12 }), json!("all")] {
        assert_eq!(server.rpc("tools/call", retry(&state, answers))["error"]["code"], -32602);
    }
    assert!(server.events().is_empty());
    server.request(2, "tools/call", retry(&state, json!({ "confirm": yes_json() })));
    assert_eq!(server.event(pick::answered(ask)), Ok(yes().into()));
}

#[test]
fn state_is_good_only_for_its_own_request_and_caller() {
    let (mut server, call, _, state) = parked();
    let good = retry(&state, json!({ "confirm": yes_json() }));
    let (id, nonce) = state.as_str().unwrap().split_once('.').unwrap();
    let table = [
        ("tools/call", None, json!({ "requestState": format!("{id}.{:016x}", 0) })),
        ("tools/call", None, json!({ "requestState": format!("{:032x}.{nonce}", 0) })),
        ("tools/call", None, json!({ "requestState": format!("{id}.{nonce}-TAMPERED") })),
        ("tools/call", None, json!({ "requestState": 7 })),
        ("tools/call", None, json!({ "name": "other" })),
        ("tools/call", None, json!({ "arguments": { "a": 2, "b": 2 } })),
        ("prompts/get", None, json!({})),
        ("tools/call", Some("someone"), json!({})),
        // A parked call is not a task.
        ("tasks/get", None, json!({ "taskId": id })),
        ("tasks/cancel", None, json!({ "taskId": id })),
    ];
    cases(table, |(method, principal, change)| {
        server.send_via(0, principal, server.message(2, method, merged(good.clone(), change)));
        assert_eq!(server.sent()["error"]["code"], -32602);
        assert!(server.events().is_empty() && server.session.is_open(call));
    });
}

#[test]
fn a_repeated_retry_gets_the_same_outcome_and_cannot_answer_a_later_round() {
    let (mut server, call, _, state) = parked();
    server.request(2, "tools/call", retry(&state, json!({ "confirm": yes_json() })));
    server.events().clear();
    let later = server.ask(call, Ask::new(confirm()).key("later"));
    let next = server.sent()["result"]["requestState"].take();

    let ahead = retry(&state, json!({ "later": yes_json() }));
    assert_eq!(keys(&server.rpc("tools/call", ahead)), ["later"]);
    assert!(server.events().is_empty());

    let last = retry(&next, json!({ "later": yes_json() }));
    server.request(3, "tools/call", last.clone());
    server.event(pick::answered(later)).unwrap();
    server.respond(call, "once");
    assert_eq!(server.sent()["result"], server.rpc("tools/call", last)["result"]);
    assert!(server.events().is_empty() && server.session.is_idle());
}

#[test]
fn state_expires() {
    let (mut server, call, _, state) = parked();
    server.advance(secs(900));
    assert_eq!(server.event(pick::ended(call)), EndReason::Expired);
    let reply = server.rpc("tools/call", retry(&state, json!({ "confirm": yes_json() })));
    assert_eq!(reply["error"]["code"], -32602);
    assert!(server.session.is_idle());
}

#[test]
fn cancelling_a_retry_stops_the_handler() {
    each(Shape::rounds, |w| {
        let (call, job) = w.start();
        w.exchange(job, confirm(), yes());
        w.cancel(call);
        assert_eq!(w.ended(job), EndReason::Cancelled);
    });
}

#[test]
fn a_call_may_become_a_task_after_a_round_and_ask_again() {
    each(modern_task, |w| {
        let (call, job) = (w.request(tool_call()), w.served().id());
        w.exchange(job, confirm(), yes());
        let id = w.pair.server.start_task(w.pair.now, job).unwrap();
        let task = w.client_event(picker!(ClientEvent::Task { task, .. } => task.clone()));
        assert_eq!((task.task_id, task.ttl), (id, Some(secs(3600).into())));
        w.exchange(job, confirm(), yes());
        w.complete(call, job);
        assert_eq!(
            (w.client_sent("tools/call").len(), w.client_sent("tasks/update").len()),
            (2, 1)
        );
    });
}

#[test]
fn a_retry_has_a_new_id_and_carries_only_what_the_last_round_gave() {
    let mut client = raw_client(MODERN);
    let (call, first) = client.call(tool_call());
    let state = r#""a\u0062\/é""#;
    let result = format!(r#"{{"resultType":"input_required","requestState":{state}}}"#);
    client.write(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, first["id"]) + "\n");
    let mut bytes = Vec::new();
    client.session.poll_transmit(StreamId::MAIN, &mut bytes);
    assert!(str::from_utf8(&bytes).unwrap().contains(&format!(r#""requestState":{state}"#)));
    let second = serde_json::from_slice::<Value>(&bytes).unwrap();
    assert_has(&second["params"], json!({ "name": "work", "inputResponses": null }));

    let asked =
        json!({ "__main__:ask": { "method": "elicitation/create", "params": confirm_json() } });
    client.reply(&second, json!({ "resultType": "input_required", "inputRequests": asked }));
    client.answer(yes());
    let third = client.sent();
    let answers = json!({ "__main__:ask": yes_json() });
    assert_has(&third["params"], json!({ "requestState": null, "inputResponses": answers }));
    assert!(first["id"] != second["id"] && second["id"] != third["id"]);

    // With no `resultType` a result is complete.
    client.reply(&third, text_result("ok"));
    assert_eq!(text_of(client.done(call)), "ok");
}

#[test]
fn a_result_that_cannot_be_followed_ends_the_call_at_once() {
    let table = [
        (tool_call(), json!({ "resultType": "input_required" })),
        (tool_call(), json!({ "resultType": "input_required", "inputRequests": [] })),
        (tool_call(), json!({ "resultType": "input_required", "inputRequests": { "q": 1 } })),
        (tool_call(), json!({ "resultType": "task" })),
        (tool_call(), json!({ "resultType": "other" })),
        (
            tool_call().task_mode(TaskMode::Never),
            json!({ "resultType": "task", "taskId": "t", "status": "working" }),
        ),
        (
            Request::new(&ListTools::new()),
            json!({ "resultType": "input_required", "requestState": "s" }),
        ),
    ];
    cases(table, |(request, result)| {
        let mut client = raw_client(MODERN);
        let (call, request) = client.call(request);
        client.reply(&request, result);
        assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(_)));
        assert!(client.session.is_idle());
    });
}

#[test]
fn a_retry_is_shown_no_question_that_it_did_not_declare() {
    let (mut server, _, _, state) = parked();
    let bare = merged(retry(&state, json!({})), modern_meta(MODERN.as_str(), json!({})));
    let data = json!({ "requiredCapabilities": { "elicitation": {} } });
    assert_has(&server.rpc("tools/call", bare)["error"], json!({ "code": -32021, "data": data }));
    assert_eq!(keys(&server.rpc("tools/call", retry(&state, json!({})))), ["confirm"]);
}

#[test]
fn a_call_goes_on_with_the_capabilities_of_its_latest_retry() {
    let mut server = raw_server(MODERN);
    server.envelope = modern_meta(MODERN.as_str(), json!({ "elicitation": {}, "sampling": {} }));
    let call = server.call(1, json!({}));
    let ask = server.ask(call, Ask::new(confirm()).key("q"));
    let state = server.sent()["result"]["requestState"].take();
    let tasks = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    server.envelope = modern_meta(MODERN.as_str(), tasks);
    let retry = json!({ "requestState": state, "inputResponses": { "q": yes_json() } });
    server.request(2, "tools/call", merged(work(), retry));
    server.event(pick::answered(ask)).unwrap();

    let sample = server.ask(call, CreateMessage::from("Hello"));
    let missing = CallError::MissingCapability(Capability::Sampling);
    assert_eq!(server.event(pick::answered(sample)), Err(missing));
    server.session.start_task(START, call).unwrap();
    assert_has(&server.sent(), json!({ "id": 2, "result": { "resultType": "task" } }));
}

#[test]
fn a_proxys_own_state_and_answers_go_with_its_first_request() {
    let params = merged(work(), json!({ "requestState": "theirs", "inputResponses": { "q": {} } }));
    let (_, sent) = raw_client(MODERN).call(Request::raw("tools/call", params.clone()));
    assert_has(&sent["params"], params);
}

#[test]
fn a_question_that_is_withdrawn_before_its_round_parks_nothing() {
    let mut server = raw_server(MODERN);
    let call = server.call(1, json!({}));
    let ask = server.ask(call, confirm());
    server.session.withdraw(START, ask);
    server.expect_silence();
    assert!(!server.session.leftovers().contains(&"records"));
}
