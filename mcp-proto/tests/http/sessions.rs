//! A client's legacy session: its opening, its GET stream, its loss and its end.

use crate::{script::*, support::*};

fn question() -> String {
    let request = json!({ "id": 1, "method": "elicitation/create", "params": confirm_json() });
    format!("data: {}\n\n", rpc(request))
}

#[test]
fn calls_wait_for_the_get_stream_but_not_for_long() {
    cases([Some(200), Some(404), Some(405), Some(503), None], |status| {
        let mut script = Script::new(client().revisions(LEGACY));
        script.start(tool_call());
        let get = script.handshake("one");
        assert_eq!(get.header("accept"), Some("text/event-stream"));
        match status {
            Some(200) => script.stream(&get, ""),
            Some(status) => script.respond(&get, status, &[], ""),
            None => return drop(script.expect_after(millis(500), "tools/call")),
        }
        script.serve("tools/call", text_result("done"));
        if status != Some(503) {
            script.advance(secs(600));
            script.expect([]);
        }
    });
}

#[test]
fn a_dropped_get_stream_is_opened_again_with_growing_pauses() {
    let (mut script, mut get) = Script::listening();
    script.data(&get, "id: a\nretry: 100\n\n");
    for pause in [100, 500, 1000, 2000] {
        script.cut(&get);
        get = script.expect_after(millis(pause), "GET");
        assert_eq!(get.header("last-event-id"), Some("a"));
    }
    script.respond(&get, 200, &[EVENTS], "");
    get = script.expect_after(millis(100), "GET");

    // A server that no longer has the event may still have a stream.
    script.respond(&get, 400, &[], "");
    get = script.expect_after(millis(500), "GET");
    assert_eq!(get.header("last-event-id"), None);
    script.respond(&get, 400, &[], "");
    script.assert_at_rest();
}

#[test]
fn a_question_on_either_stream_is_answered_by_a_post() {
    cases([true, false], |on_get| {
        let (mut script, get) = Script::listening();
        let (call, post) = script.call(tool_call());
        script.stream(&post, "");
        script.data(if on_get { &get } else { &post }, question());
        let pick = picker!(ClientEvent::Input { input, call, .. } => (*input, *call));
        let (input, owner) = script.client.event(pick);
        assert_eq!(owner, (!on_get).then_some(call));
        script.client.session.answer(START, input, yes()).unwrap();
        let [answer] = script.expect(["POST"]);
        assert_eq!(answer.body, rpc(json!({ "id": 1, "result": yes_json() })));
        assert_eq!(answer.header(SESSION), Some("one"));
    });
}

#[test]
fn a_new_session_is_told_what_the_lost_one_knew() {
    let (mut script, old_get) = Script::listening();
    script.start(Request::new(&SetLevel::new(LogLevel::Error)));
    script.serve("logging/setLevel", json!({}));
    script.start(Request::new(&Listen::new(SubscriptionFilter::new().resource("file:///a"))));
    script.serve("resources/subscribe", json!({}));
    script.data(&old_get, format!("id: a\n{}", question()));

    let (call, refused) = script.call(tool_call());
    script.respond(&refused, 404, &[], "");
    script.client.event(picker!(ClientEvent::InputWithdrawn { .. } => ()));
    let get = script.handshake("two");
    assert_eq!((script.is_open(&old_get), get.header("last-event-id")), (false, None));
    script.stream(&get, "");
    let [level, subscribe, again] =
        script.expect(["logging/setLevel", "resources/subscribe", "tools/call"]);
    assert_eq!(level.body["params"]["level"], "error");
    assert_eq!(subscribe.body["params"]["uri"], "file:///a");
    assert_eq!((again.header(SESSION), &again.body), (Some("two"), &refused.body));
    script.reply(&again, text_result("done"));
    assert_eq!(text_of(script.done(call)), "done");
}

#[test]
fn requests_that_lose_one_session_share_the_next_and_are_repeated_once() {
    let mut script = Script::ready(LEGACY);
    let [first, second, late] = [(); 3].map(|()| script.call(tool_call()));
    script.respond(&first.1, 404, &[], "");
    script.respond(&second.1, 404, &[JSON], error(Value::Null, -32001));
    let get = script.handshake("two");
    script.respond(&get, 405, &[], "");
    script.respond(&late.1, 404, &[], "");
    for (again, (call, sent)) in script.expect(["tools/call"; 3]).iter().zip([first, second, late])
    {
        assert_eq!((again.header(SESSION), &again.body), (Some("two"), &sent.body));
        script.respond(again, 404, &[], "");
        assert_matches!(script.done(call), Err(CallError::Http { status: 404, .. }));
    }
    script.assert_at_rest();
}

#[test]
fn a_stream_of_a_lost_session_is_not_resumed_in_the_next() {
    let mut script = Script::ready(LEGACY);
    let ((broken, stream), (_, refused)) = (script.call(tool_call()), script.call(tool_call()));
    script.respond(&stream, 200, &[EVENTS], "id: 1-1\n\n");
    script.respond(&refused, 404, &[], "");
    let get = script.handshake("two");
    script.respond(&get, 405, &[], "");
    script.serve("tools/call", text_result("done"));
    script.advance(secs(1));
    script.assert_at_rest();
    assert_matches!(script.done(broken), Err(CallError::Transport(_)));
}

#[test]
fn a_client_that_only_listens_comes_back_by_itself() {
    let (mut script, get) = Script::listening();
    script.cut(&get);
    let get = script.expect_after(secs(1), "GET");
    script.respond(&get, 404, &[], "");
    let initialize = script.expect_after(secs(5), "initialize");
    script.cut(&initialize);
    script.advance(secs(5));
    script.handshake("two");
}

#[test]
fn a_new_session_may_have_no_route_for_get() {
    let (mut script, _) = Script::listening();
    let (_, refused) = script.call(tool_call());
    script.respond(&refused, 404, &[], "");
    let get = script.handshake("two");
    script.respond(&get, 404, &[], "");
    script.serve("tools/call", text_result("done"));
    script.assert_at_rest();
}

#[test]
fn a_failed_renewal_fails_the_calls_that_wait_and_another_revision_ends_the_client() {
    let mut script = Script::ready(LEGACY);
    let (call, refused) = script.call(tool_call());
    script.respond(&refused, 404, &[], "");
    let [initialize] = script.expect(["initialize"]);
    script.respond(&initialize, 503, &[], "");
    assert_matches!(script.done(call), Err(CallError::Http { status: 503, .. }));
    script.assert_at_rest();

    let call = script.start(tool_call());
    script.serve("initialize", initialized("2025-06-18"));
    assert_matches!(script.done(call), Err(CallError::Closed(e)) if e.contains("another revision"));
    script.assert_at_rest();
}

#[test]
fn a_session_before_2025_06_18_is_left_to_expire() {
    let mut script = Script::new(client().revisions(Revision::V2025_03_26));
    let [initialize] = script.expect(["initialize"]);
    let result = initialize.result(initialized("2025-03-26"));
    script.respond(&initialize, 200, &[JSON, (SESSION, "one")], result);
    let [initialized] = script.expect(["notifications/initialized"]);
    script.respond(&initialized, 202, &[], "");
    script.expect(["GET"]);
    script.close();
    script.assert_at_rest();
    assert!(script.transport.is_finished());
}

#[test]
fn closing_cancels_then_deletes_and_leaves_nothing() {
    cases([Some(200), Some(404), Some(405), None], |status| {
        let (mut script, _) = Script::listening();
        script.call(tool_call());
        script.close();
        let [cancel] = script.expect(["notifications/cancelled"]);
        script.respond(&cancel, 202, &[], "");
        let [moved] = script.expect(["DELETE"]);
        script.respond(&moved, 307, &[("location", "/v2")], "");
        let [delete] = script.expect(["DELETE"]);
        assert_eq!([moved.header(SESSION), delete.header(SESSION)], [Some("one"); 2]);
        assert!(!script.transport.is_finished());
        match status {
            Some(status) => script.respond(&delete, status, &[], ""),
            None => script.advance(secs(30)),
        }
        script.assert_at_rest();
        assert!(script.transport.is_finished());
    });

    let mut script = Script::ready(MODERN);
    script.call(tool_call());
    script.close();
    script.assert_at_rest();
    assert!(script.transport.is_finished());
}

/// A client that has just answered a question, and the POST of its answer.
fn answering() -> (Script, Sent) {
    let (mut script, get) = Script::listening();
    script.data(&get, question());
    let input = script.client.event(picker!(ClientEvent::Input { input, .. } => *input));
    script.client.session.answer(START, input, yes()).unwrap();
    let [answer] = script.expect(["POST"]);
    (script, answer)
}

#[test]
fn an_answer_that_does_not_arrive_is_sent_again_a_few_times() {
    cases([None, Some(429), Some(503)], |status| {
        let (mut script, mut answer) = answering();
        for pause in [Some(1), Some(1), Some(2), None] {
            match status {
                Some(status) => script.respond(&answer, status, &[], ""),
                None => script.cut(&answer),
            }
            if let Some(pause) = pause {
                answer = script.expect_after(secs(pause), "POST");
                assert_eq!(answer.body["result"], yes_json());
            }
        }
        script.advance(secs(600));
        script.expect([]);
    });
}

#[test]
fn an_answer_that_is_refused_is_followed_by_one_error_so_that_the_server_stops_waiting() {
    cases([400, 413, 422], |status| {
        let (mut script, answer) = answering();
        script.respond(&answer, status, &[], "");
        let [instead] = script.expect(["POST"]);
        assert_eq!((&instead.body["id"], instead.body.get("result")), (&answer.body["id"], None));
        assert_eq!(instead.body["error"]["code"], -32603);
        let message = instead.body["error"]["message"].as_str().unwrap();
        assert!(message.contains(&format!("refused with HTTP status {status}")), "{message}");

        script.respond(&instead, status, &[], "");
        script.advance(secs(600));
        script.expect([]);
    });
}

#[test]
fn an_answer_is_not_carried_into_the_next_session() {
    let (mut script, answer) = answering();
    script.cut(&answer);
    let (_, refused) = script.call(tool_call());
    script.respond(&refused, 404, &[], "");
    let get = script.handshake("two");
    script.respond(&get, 405, &[], "");
    script.serve("tools/call", text_result("done"));
    script.advance(secs(600));
    script.assert_at_rest();
}

#[test]
fn a_get_stream_outlasts_credentials_that_lapse() {
    let (mut script, get) = Script::listening();
    script.cut(&get);
    for pause in [1, 1, 1, 2] {
        let get = script.expect_after(secs(pause), "GET");
        script.respond(&get, 401, &[], "");
    }
}
