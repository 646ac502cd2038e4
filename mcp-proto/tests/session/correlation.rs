//! Ids, timeouts, cancellation and progress.

use crate::support::*;

#[test]
fn results_and_errors_reach_their_own_calls_in_any_order() {
    each(any, |w| {
        let [first, second, third] = [(); 3].map(|()| w.start());
        let sent = RpcError::new(ErrorCode(7), "no").data(json!({ "why": [1] }));
        w.complete(third.0, third.1);
        w.respond(second.1, Err(sent.clone()));
        match w.done(second.0).unwrap_err() {
            CallError::TaskFailed { error, .. } if w.shape.task => assert_eq!(error, sent),
            other => assert_eq!((other, w.shape.task), (CallError::Rpc(sent), false)),
        }
        w.complete(first.0, first.1);
    });
}

#[test]
fn a_timeout_cancels_at_the_server() {
    each(any, |w| {
        let (call, job) = w.start_with(tool_call().timeout(secs(10)));
        w.advance(millis(9999));
        assert!(w.is_pending(call));
        w.advance(millis(1));
        assert!(!w.is_pending(call));
        assert_eq!(w.done(call).unwrap_err(), CallError::Timeout(secs(10)));
        assert_eq!(w.ended(job), EndReason::Cancelled);
        assert_eq!(w.client_sent("tasks/cancel").len(), usize::from(w.shape.task));
    });
}

#[test]
fn acting_on_a_call_that_has_ended_does_nothing() {
    each(any, |w| {
        let (call, job) = w.start_with(tool_call().progress());
        w.cancel(call);
        assert_eq!(w.done(call).unwrap_err(), CallError::Cancelled);
        assert_eq!(w.ended(job), EndReason::Cancelled);

        let sent = (w.pair.client_sent.len(), w.pair.server_sent.len());
        w.cancel(call);
        w.progress(job, 1.0);
        w.ask(job, Question::Roots);
        w.respond(job, text("late"));
        w.drive();
        assert_eq!((w.pair.client_sent.len(), w.pair.server_sent.len()), sent);
    });
}

#[test]
fn a_cancelled_calls_question_is_withdrawn_and_its_answer_dropped() {
    each(any, |w| {
        let (call, job) = w.start();
        w.ask(job, CreateMessage::from("Hello"));
        let (input, _) = w.input();
        w.cancel(call);
        assert_eq!(w.done(call).unwrap_err(), CallError::Cancelled);
        assert_eq!(w.withdrawn(), input);
        w.answer(input, CreateMessageResult::from("late")).unwrap();
        w.expect_abandoned(job);
        assert!(!w.pair.client_sent.iter().any(|message| message.as_str().contains("late")));
    });
}

#[test]
fn the_clock_stops_while_a_person_is_asked() {
    each(elicits, |w| {
        let (call, job) = w.start_with(tool_call().timeout(secs(10)));
        w.advance(secs(4));
        let ask = w.ask(job, confirm());
        let (input, _) = w.input();
        let left = secs(10) - w.pair.now.mono;
        w.advance(secs(600));
        w.answer(input, yes()).unwrap();
        w.answered(ask).unwrap();

        w.advance(left - millis(1));
        assert!(w.is_pending(call));
        w.advance(millis(1));
        assert!(!w.is_pending(call));
        assert_eq!(w.done(call).unwrap_err(), CallError::Timeout(secs(10)));
        assert_eq!(w.ended(job), EndReason::Cancelled);
    });
}

#[test]
fn a_call_that_is_paused_just_before_its_timeout_does_not_spin() {
    each(
        |shape| elicits(shape) && !modern_task(shape),
        |w| {
            let (call, job) = w.start_with(tool_call().timeout(secs(10)));
            w.advance(secs(10) - millis(1));
            let ask = w.ask(job, confirm());
            let (input, _) = w.input();
            w.advance(millis(1));
            assert!(w.is_pending(call));
            assert!(w.pair.client.poll_timeout().unwrap() >= w.pair.now.mono + millis(100));
            w.answer(input, yes()).unwrap();
            w.answered(ask).unwrap();
            w.complete(call, job);
        },
    );
}

#[test]
fn questions_that_overlap_stop_the_clock_once() {
    each(legacy_task, |w| {
        let (call, job) = w.start_with(tool_call().timeout(secs(10)));
        // On one pipe, a plain call's question does not say whose it is.
        let (other, other_job) = (w.request(tool_call()), w.served().id());
        w.advance(secs(4));
        w.ask(job, confirm());
        w.ask(other_job, confirm());
        let inputs = [w.input().0, w.input().0];
        w.advance(secs(100));
        inputs.into_iter().for_each(|input| w.answer(input, yes()).unwrap());
        w.complete(other, other_job);

        w.advance(secs(5));
        assert!(w.is_pending(call));
        w.advance(secs(1));
        assert_eq!(w.done(call).unwrap_err(), CallError::Timeout(secs(10)));
    });
}

#[test]
fn a_question_does_not_stop_the_clock_of_a_call_that_cannot_have_asked_it() {
    each(elicits, |w| {
        let (call, job) = w.start();
        w.ask(job, confirm());
        let (input, _) = w.input();
        let list = w.request(Request::new(&ListTools::new()).timeout(secs(3)));
        w.advance(secs(3));
        assert_eq!(w.done(list).unwrap_err(), CallError::Timeout(secs(3)));
        w.answer(input, yes()).unwrap();
        w.complete(call, job);
    });
}

#[test]
fn progress_extends_a_timeout_only_on_request_and_up_to_the_overall_deadline() {
    let table = [(tool_call().progress(), 10), (tool_call().extend_on_progress(secs(25)), 25)];
    cases(table, |(request, allowed)| {
        each(
            |shape| !modern_task(shape),
            |w| {
                let (call, job) = w.start_with(request.clone().timeout(secs(10)));
                for second in 0..allowed {
                    assert!(w.is_pending(call));
                    w.progress(job, second as f64);
                    w.advance(secs(1));
                }
                assert_eq!(w.done(call).unwrap_err(), CallError::Timeout(secs(allowed)));
            },
        );
    });
}

#[test]
fn progress_rises_survives_a_question_and_ends_with_its_call() {
    each(
        |shape| !modern_task(shape),
        |w| {
            let (call, job) = w.start_with(tool_call().progress());
            let (quiet, quiet_job) = w.start();
            w.progress(quiet_job, 9.0);
            [1.0, 1.0, 0.5, f64::NAN].into_iter().for_each(|progress| w.progress(job, progress));
            w.exchange(job, CreateMessage::from("Hello"), CreateMessageResult::from("Hi"));
            w.progress(job, 2.0);
            w.complete(call, job);
            w.progress(job, 3.0);
            w.complete(quiet, quiet_job);
            assert_eq!(w.heard(pick::progress), [(call, 1.0), (call, 2.0)]);
            assert_eq!(w.server_sent("notifications/progress").len(), 2);
        },
    );
}

#[test]
fn the_progress_token_joins_the_callers_meta_and_not_the_arguments() {
    each(plain, |w| {
        let params = CallTool::new("work").arguments(json!({ "a": 1 })).meta("mine", 1);
        let trace = TraceContext::new("00-1-2-01");
        let request = Request::new(&params.meta("progressToken", "theirs")).meta("added", 2);
        let call = w.request(request.trace_context(trace.clone()).progress());
        let served = w.served();
        let token = served.request_id();
        assert_has(
            &value(&served.meta().unwrap()),
            json!({ "mine": 1, "added": 2, "progressToken": token }),
        );
        assert_eq!(value(&served.arguments().unwrap()), json!({ "a": 1 }));
        assert_eq!(served.trace_context(), Some(trace));
        w.complete(call, served.id());
    });
}

#[test]
fn closing_the_client_ends_every_call_on_both_sides() {
    each(any, |w| {
        let ((asked, asking), (call, job)) = (w.start(), w.start());
        w.ask(asking, CreateMessage::from("Hello"));
        let (input, _) = w.input();
        w.pair.client.close(w.pair.now, "bye");
        let late = w.request(tool_call());
        for call in [asked, call, late] {
            assert_eq!(w.done(call).unwrap_err(), CallError::Closed("bye".into()));
        }
        assert_eq!(w.withdrawn(), input);
        assert_eq!(w.ended(job), EndReason::Cancelled);
        w.expect_abandoned(asking);
        assert!(w.pair.client.is_drained());
    });
}

#[test]
fn shutting_the_server_down_ends_every_call() {
    each(
        |shape| !shape.task,
        |w| {
            let (call, job) = w.start();
            w.pair.server.shut_down(w.pair.now);
            assert_matches!(w.done(call), Err(CallError::Rpc(e)) if e.code.0 == -32603);
            assert_eq!(w.ended(job), EndReason::Closed);
            assert!(w.pair.server.is_drained());
        },
    );
}

#[test]
fn a_reply_has_the_id_of_its_request_in_value_and_type() {
    let ids = json!(["7", "007", "", 0, -1, 1u64 << 31, (1u64 << 53) - 1, u64::MAX, 1.5]);
    cases(ids.as_array().unwrap(), |id| {
        let mut server = raw_server(LEGACY);
        let call = server.call(id.clone(), json!({}));
        server.respond(call, "ok");
        assert_eq!(server.sent()["id"], *id);
    });
}

#[test]
fn a_cancelled_request_gets_no_reply_and_a_second_cancel_does_nothing() {
    cases([(json!(0), json!("0")), (json!("a"), json!("b"))], |(id, other)| {
        let mut server = raw_server(LEGACY);
        let (call, kept) =
            (server.call(id.clone(), json!({})), server.call(other.clone(), json!({})));
        let ask = server.ask(call, confirm());
        let question = server.expect("elicitation/create");
        server.cancel(id.clone());
        server.cancel(id);
        assert_eq!(server.all(pick::ended(call)), [EndReason::Cancelled]);
        assert_eq!(server.expect("notifications/cancelled")["params"]["requestId"], question["id"]);

        server.reply(&question, yes_json());
        assert_eq!(server.all(pick::answered(ask)), []);
        server.respond(call, "late");
        server.respond(kept, "kept");
        server.cancel(other.clone());
        assert_eq!(server.sent()["id"], other);
        assert!(server.events().is_empty() && server.session.is_idle());
    });
}

#[test]
fn progress_goes_under_the_exact_token() {
    let mut server = raw_server(LEGACY);
    let calls = [(1, json!(0)), (2, json!("0"))].map(|(id, token)| {
        (server.call(id, json!({ "_meta": { "progressToken": token } })), token)
    });
    for (call, token) in calls {
        server.session.progress(START, call, 1.0);
        assert_eq!(server.sent()["params"], json!({ "progress": 1.0, "progressToken": token }));
    }
}

#[test]
fn an_id_used_twice_at_once_gets_each_reply_on_its_own_stream() {
    let mut server = raw_server(LEGACY);
    let calls = [1, 2].map(|stream| {
        server.send_via(stream, None, server.message(1, "tools/call", work()));
        (stream, server.event(pick::call).id())
    });
    for (stream, call) in calls {
        server.respond(call, &stream.to_string());
        let (messages, transmit) = server.output_on(stream);
        assert_has(
            &json!(messages),
            json!([{ "id": 1, "result": text_result(&stream.to_string()) }]),
        );
        assert!(transmit.finished);
    }
    assert!(server.session.is_idle());
}

#[test]
fn a_question_takes_its_calls_stream_and_losing_that_cancels_only_a_modern_call() {
    let mut legacy = raw_server(LEGACY);
    legacy.send_via(1, None, legacy.message(1, "tools/call", work()));
    let call = legacy.event(pick::call).id();
    let ask = legacy.ask(call, confirm());
    assert_eq!(legacy.output_on(1).0[0]["method"], "elicitation/create");
    legacy.close(1);
    assert_matches!(legacy.event(pick::answered(ask)), Err(CallError::Closed(_)));
    assert!(legacy.session.is_open(call));

    let mut modern = raw_server(MODERN);
    modern.send_via(1, None, modern.message(1, "tools/call", work()));
    let call = modern.event(pick::call).id();
    modern.close(1);
    assert_eq!(modern.event(pick::ended(call)), EndReason::Cancelled);
}

#[test]
fn closing_a_stream_ends_what_came_in_on_it_and_nothing_else() {
    let mut server = raw_server(MODERN);
    let calls = [1, 2].map(|stream| {
        let listen = json!({ "notifications": { "toolsListChanged": true } });
        server.send_via(stream, None, server.message(stream + 10, Listen::NAME, listen));
        server.send_via(stream, None, server.message(stream, CallTool::NAME, work()));
        server.event(pick::call).id()
    });
    server.close(1);
    assert_eq!(calls.map(|call| server.session.is_open(call)), [false, true]);
    server.session.publish(&Change::Tools);
    assert_eq!(server.output_on(2).0.pop().unwrap()["method"], ToolsChanged::NAME);
    server.close(2);
    assert_eq!(server.session.leftovers(), [""; 0]);
}

#[test]
fn a_stream_that_ends_without_its_reply_fails_that_call_at_once() {
    cases([LEGACY, MODERN], |revision| {
        let mut client = raw_client_with(client().stream_per_message(), revision);
        let call = client.session.request(START, tool_call());
        let stream = client.session.poll_ready().unwrap().0;
        client.output_on(stream);
        client.close(stream);
        assert_matches!(client.done(call), Err(CallError::Transport(_)));
        assert!(client.session.server().is_some() && client.session.is_idle());
    });
}

#[test]
fn a_servers_request_with_the_id_of_our_call_is_not_its_reply() {
    let mut client = raw_client(LEGACY);
    let (call, request) = client.call(tool_call());
    client.request(request["id"].clone(), "elicitation/create", confirm_json());
    client.answer(yes());
    assert_has(&client.sent(), json!({ "id": request["id"], "result": yes_json() }));
    client.reply(&request, text_result("ok"));
    assert_eq!(text_of(client.done(call)), "ok");
}

#[test]
fn a_client_drops_what_is_for_nothing_and_answers_pings() {
    let mut client = raw_client(LEGACY);
    let (call, request) = client.call(tool_call().progress());
    let token = &request["params"]["_meta"]["progressToken"];
    client.notify("notifications/progress", json!({ "progressToken": 99, "progress": 1 }));
    client.reply(&json!({ "id": 99 }), json!({}));
    assert_eq!(client.rpc("ping", json!({}))["result"], json!({}));

    client.session.cancel(START, call);
    assert_eq!(client.expect("notifications/cancelled")["params"]["requestId"], request["id"]);
    client.notify("notifications/progress", json!({ "progressToken": token, "progress": 1 }));
    // Python servers answer a request even after its cancellation.
    client.reply_error(&request, 0);
    assert_matches!(
        &client.events()[..],
        [ClientEvent::Done { result: Err(CallError::Cancelled), .. }]
    );
    client.expect_silence();
}

#[test]
fn batches_are_served_in_one_revision_only() {
    let batch = json!([
        { "jsonrpc": "2.0", "id": 1, "method": "ping" },
        { "jsonrpc": "2.0", "method": "notifications/other" },
        { "jsonrpc": "2.0", "id": 2, "method": "ping" },
    ]);
    let replies = json!([{ "id": 1, "result": {} }, { "id": 2, "result": {} }]);
    cases(Revisions::ALL.iter(), |revision| {
        let (mut server, mut client) = (raw_server(revision), raw_client(revision));
        server.write(format!("{batch}\n"));
        client.write(format!("{batch}\n"));
        if revision == Revision::V2025_03_26 {
            assert_has(&server.sent(), replies.clone());
            assert_has(&client.sent(), replies.clone());
        } else {
            assert_eq!(server.sent()["error"]["code"], -32600);
            let refusals = [1, 2].map(|id| json!({ "id": id, "error": { "code": -32600 } }));
            let owed = if revision.is_modern() { json!([]) } else { json!(refusals) };
            assert_has(&json!(client.output()), owed);
        }
    });
}

#[test]
fn a_batch_is_answered_once_each_of_its_calls_has_ended() {
    let mut server = raw_server(Revision::V2025_03_26);
    let call = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": work() });
    server.write(format!("{}\n", json!([call(1), 42, call(2)])));
    let first = server.event(pick::call).id();
    server.respond(first, "ok");
    server.expect_silence();
    server.cancel(2);
    assert_has(&server.sent(), json!([{ "error": { "code": -32600 } }, { "id": 1 }]));
}

#[test]
fn a_batch_that_needs_no_reply_opens_no_stream() {
    let mut client = raw_client_with(client().stream_per_message(), Revision::V2025_03_26);
    client.write(format!("{}\n", json!([{ "jsonrpc": "2.0", "method": "notifications/other" }])));
    assert_eq!(client.event(pick::notification).method(), "notifications/other");
    assert_eq!(client.session.poll_ready(), None);
}

#[test]
fn a_legacy_request_that_is_repeated_gets_a_new_progress_token() {
    let mut client = raw_client_with(client().stream_per_message(), LEGACY);
    let call = client.session.request(START, tool_call().progress().repeatable());
    let tokens = [(); 2].map(|()| {
        let stream = std::iter::from_fn(|| client.session.poll_ready()).last().unwrap().0;
        let token = client.output_on(stream).0[0]["params"]["_meta"]["progressToken"].clone();
        client.close(stream);
        client.advance(millis(100));
        token
    });
    assert_ne!(tokens[0], tokens[1]);
    client.session.cancel(START, call);
}

#[test]
fn nothing_is_heard_of_a_withdrawn_question_even_if_its_answer_had_come() {
    let mut server = raw_server(LEGACY);
    let call = server.call(1, json!({}));
    let [kept, withdrawn] = [(); 2].map(|()| server.ask(call, confirm()));
    server.output().iter().for_each(|question| server.reply(question, yes_json()));
    server.session.withdraw(START, withdrawn);
    assert_eq!(server.event(pick::answered(kept)), Ok(yes().into()));
    assert!(server.events().is_empty());
}
