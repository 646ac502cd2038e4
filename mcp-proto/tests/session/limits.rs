//! Admission and backpressure: every table is bounded, and answers still get through.

use crate::support::*;

fn limited(revision: Revision, edit: impl FnOnce(&mut Limits)) -> Raw<ServerSession> {
    raw_server_with(server().limits(limits(edit)), revision)
}

#[track_caller]
fn assert_busy(reply: &Value, limit: &str) {
    assert_eq!(reply["error"]["code"], -32603);
    assert!(reply["error"]["message"].as_str().unwrap().contains(limit), "{reply}");
}

#[test]
fn calls_beyond_the_limit_queue_in_order_and_may_be_cancelled_unseen() {
    let mut server = limited(LEGACY, |limits| limits.max_running = 1);
    let first = server.call(1, json!({}));
    (2..=4).for_each(|id| server.request(id, "tools/call", work()));
    server.cancel(2);
    assert_eq!(server.rpc("ping", json!({}))["result"], json!({}));
    assert!(server.events().is_empty() && server.session.wants_read());
    server.respond(first, "ok");
    assert_eq!(server.all(|event| pick::call(event)?.request_id().as_i64()), [3]);
}

#[test]
fn a_call_that_waits_for_an_answer_gives_up_its_slot() {
    each_with(client(), server().limits(limits(|l| l.max_running = 1)), elicits, |w| {
        let (waiting, waiting_job) = w.start();
        let ask = w.ask(waiting_job, confirm());
        let (input, _) = w.input();
        let (call, job) = w.start();
        w.answer(input, yes()).unwrap();
        assert_eq!(w.answered(ask), Ok(yes().into()));
        w.complete(waiting, waiting_job);
        w.complete(call, job);
    });
}

#[test]
fn a_full_backlog_refuses_new_calls_until_there_is_room() {
    let mut server = limited(LEGACY, |limits| limits.max_held_bytes = 1000);
    let call = server.call(1, json!({ "arguments": { "a": "x".repeat(1000) } }));
    assert_busy(&server.rpc("tools/call", work()), "max_held_bytes");
    server.respond(call, "ok");
    server.call(2, json!({}));
}

#[test]
fn when_too_many_calls_wait_the_new_question_fails_and_none_is_evicted() {
    let server = server().limits(limits(|limits| limits.max_waiting = 1));
    each_with(
        client(),
        server,
        |shape| elicits(shape) && !shape.task,
        |w| {
            let ((oldest, oldest_job), (call, job)) = (w.start(), w.start());
            let ask = w.ask(oldest_job, confirm());
            let (input, _) = w.input();
            assert_eq!(w.unaskable(job, confirm()), CallError::Limit("max_waiting"));
            w.complete(call, job);
            w.answer(input, yes()).unwrap();
            assert_eq!(w.answered(ask), Ok(yes().into()));
            w.complete(oldest, oldest_job);
        },
    );
}

#[test]
fn waits_for_a_task_are_capped_but_its_cancellation_gets_through() {
    let mut server = limited(LEGACY, |limits| limits.max_waiting = 1);
    let (id, call) = server.task();
    let second = server.call(1, json!({ "task": {} }));
    assert_eq!(server.session.start_task(START, second), Err(CallError::Limit("max_waiting")));
    server.request(2, "tasks/result", id.clone());
    assert_busy(&server.rpc("tasks/result", id.clone()), "max_waiting");
    assert_eq!(server.rpc("tasks/cancel", id)["result"]["status"], "cancelled");
    assert_eq!(server.event(pick::ended(call)), EndReason::Cancelled);
}

#[test]
fn thousands_of_unanswered_questions_do_not_stop_the_server_reading() {
    let mut server = raw_server(LEGACY);
    let asked = (0..5000).map(|id| {
        let call = server.call(id, json!({}));
        (call, server.ask(call, confirm()), server.expect("elicitation/create"))
    });
    let (call, ask, question) = asked.collect::<Vec<_>>().swap_remove(0);
    assert!(server.session.wants_read());
    server.reply(&question, yes_json());
    assert_eq!(server.event(pick::answered(ask)), Ok(yes().into()));
    server.respond(call, "ok");
    (1..5000).for_each(|id| server.cancel(id));
    assert_eq!(server.events().len(), 4999);
    assert!(server.session.is_idle());
    assert_eq!(server.session.poll_timeout(), None);
}

#[test]
fn of_a_thousand_calls_those_not_cancelled_succeed_once_each() {
    let mut server = raw_server(LEGACY);
    let calls = (0..1000).map(|id| server.call(id, json!({}))).collect::<Vec<_>>();
    (0..500).for_each(|half| server.cancel(half * 2));
    calls.into_iter().for_each(|call| server.respond(call, "ok"));
    let ids = server.output().into_iter().map(|reply| reply["id"].as_i64().unwrap());
    assert!(ids.eq((1..1000).step_by(2)));
    assert!(server.session.is_idle());
}

#[test]
fn a_backed_up_server_stops_reading_keeps_results_and_thins_the_rest() {
    let mut server = limited(LEGACY, |limits| limits.max_backlog_bytes = 1000);
    let (big, call) =
        (server.call(1, json!({})), server.call(2, json!({ "_meta": { "progressToken": 0 } })));
    let logger = server.call(3, json!({}));
    server.respond(big, &"x".repeat(1000));
    assert!(!server.session.wants_read());
    for step in 1..=3 {
        server.session.progress(START, call, f64::from(step));
        server.session.publish(&Change::Tools);
        server.session.log(logger, LogMessage::new(LogLevel::Info, step));
    }
    server.respond(call, "ok");
    let expected = json!([{ "id": 1 }, { "params": { "progress": 3.0 } }, { "method": ToolsChanged::NAME }, { "id": 2 }]);
    assert_has(&json!(server.output()), expected);
    assert!(server.session.wants_read());

    server.session.log(logger, LogMessage::new(LogLevel::Info, 4));
    let note = "3 log messages were dropped: the client was not reading";
    assert_has(
        &json!(server.output()),
        json!([{ "params": { "data": note } }, { "params": { "data": 4 } }]),
    );
}

#[test]
fn held_back_progress_does_not_follow_a_tasks_last_status() {
    let mut server = limited(LEGACY, |limits| limits.max_backlog_bytes = 1000);
    let call = server.call(1, json!({ "task": {}, "_meta": { "progressToken": 0 } }));
    server.session.start_task(START, call).unwrap();
    let big = server.call(2, json!({}));
    server.respond(big, &"x".repeat(1000));
    server.ask(call, confirm());
    server.events();
    server.session.progress(START, call, 1.0);
    server.respond(call, "ok");
    server.events();
    let output = server.output();
    let expected =
        json!([{ "params": { "progress": 1.0 } }, { "params": { "status": "completed" } }]);
    assert_has(&json!(output[output.len() - 2..]), expected);
}

#[test]
fn slow_calls_keep_their_deadlines_however_many_pass_them() {
    let mut client = raw_client(LEGACY);
    let ping = |seconds| Request::new(&Ping::new()).timeout(secs(seconds));
    let slow = [9, 5].map(|seconds| client.call(ping(seconds)).0);
    for _ in 0..2000 {
        let (call, request) = client.call(ping(5));
        client.reply(&request, json!({}));
        client.done(call).unwrap();
    }
    for (call, wait, allowed) in [(slow[1], 5, 5), (slow[0], 4, 9)] {
        let due = client.now.mono + secs(wait);
        assert_eq!(client.session.poll_timeout(), Some(due));
        client.advance(secs(wait));
        assert_eq!(client.done(call).unwrap_err(), CallError::Timeout(secs(allowed)));
    }
    assert_eq!(client.session.poll_timeout(), None);
}

#[test]
fn subscriptions_are_capped() {
    let filter = json!({ "notifications": {} });
    let table =
        [(LEGACY, Subscribe::NAME, json!({ "uri": "a:b" })), (MODERN, Listen::NAME, filter)];
    cases(table, |(revision, method, params)| {
        let mut server = limited(revision, |limits| limits.max_waiting = 1);
        server.request(1, method, params.clone());
        server.allow_reads();
        assert_busy(&server.rpc(method, merged(params, json!({ "uri": "a:c" }))), "max_waiting");
    });
}

#[test]
fn a_call_has_only_so_many_questions_or_rounds() {
    let two = limits(|limits| limits.max_questions = 2);
    each_with(
        client(),
        server().limits(two.clone()),
        |shape| shape.task || shape.modern(),
        |w| {
            let (call, job) = w.start();
            (0..2).for_each(|_| drop(w.exchange(job, confirm(), yes())));
            assert_eq!(w.unaskable(job, confirm()), CallError::Limit("max_questions"));
            w.complete(call, job);
        },
    );

    let mut client = raw_client_with(client().limits(two), MODERN);
    let call = client.session.request(START, tool_call());
    for _ in 0..3 {
        let request = client.expect("tools/call");
        client.reply(&request, json!({ "resultType": "input_required", "requestState": "again" }));
    }
    assert_eq!(client.done(call).unwrap_err(), CallError::Limit("max_questions"));
}

#[test]
fn a_client_bounds_its_calls_and_its_lists_and_always_reads() {
    let small = limits(|l| (l.max_waiting, l.max_list_items, l.max_backlog_bytes) = (1, 2, 1));
    let mut client = raw_client_with(client().limits(small), LEGACY);
    let [list, second] =
        [(); 2].map(|()| client.session.request(START, Request::new(&ListPrompts::new())));
    assert_eq!(client.done(second).unwrap_err(), CallError::Limit("max_waiting"));
    assert!(client.session.wants_read());
    let request = client.sent();
    client.reply(&request, json!({ "prompts": [{}, {}, {}] }));
    assert_eq!(client.done(list).unwrap_err(), CallError::Limit("max_list_items"));
}

#[test]
fn a_queued_question_is_put_as_soon_as_an_earlier_one_is_withdrawn() {
    let client = client().limits(limits(|limits| limits.max_running = 1));
    let mut client = raw_client_with(client.stream_per_message(), LEGACY);
    let call = client.session.request(START, tool_call());
    let stream = client.session.poll_ready().unwrap().0;
    for (stream, message) in [(stream, "first"), (0, "second")] {
        let params = merged(confirm_json(), json!({ "message": message }));
        client.send_via(stream, None, client.message(message, Elicit::NAME, params));
    }
    let message = |event: &_| Some(value(&pick::input(event)?.1.params())["message"].take());
    assert_eq!(client.all(message), ["first"]);
    client.session.cancel(START, call);
    assert_eq!(client.all(message), ["second"]);
}

/// Two large replies fill it.
fn cramped(revision: Revision) -> (Raw<ServerSession>, String) {
    (limited(revision, |limits| limits.max_held_bytes = 100_000), "x".repeat(60_000))
}

#[test]
fn reads_of_a_task_are_refused_while_too_much_is_unsent() {
    cases([(MODERN, GetTask::NAME), (LEGACY, GetTaskResult::NAME)], |(revision, method)| {
        let (mut server, large) = cramped(revision);
        let (id, call) = server.task();
        server.respond(call, &large);
        server.output();
        (0..20).for_each(|n| server.request(n, method, id.clone()));
        let replies = server.output();
        assert_eq!(replies.len(), 20);
        assert!(replies[..2].iter().all(|reply| reply["error"].is_null()));
        replies[2..].iter().for_each(|reply| assert_busy(reply, "max_held_bytes"));
        assert!(server.rpc(method, id)["error"].is_null());
    });
}

#[test]
fn subscriptions_to_a_task_do_not_multiply_it_without_limit() {
    let small = |l: &mut Limits| (l.max_held_bytes, l.max_backlog_bytes) = (100_000, 1);
    let mut server = limited(MODERN, small);
    let (id, call) = server.task();
    server.session.set_task_message(START, call, "x".repeat(60_000));
    server.output();
    let filter = json!({ "notifications": { "taskIds": [id["taskId"]] } });
    (0..20).for_each(|n| server.request(n, Listen::NAME, filter.clone()));
    assert_eq!(server.output().iter().filter(|m| m["method"] == TaskChanged::NAME).count(), 2);
}

#[test]
fn too_much_unsent_stops_new_calls_but_no_result_or_cancellation() {
    let (mut server, large) = cramped(LEGACY);
    let [(done, task), (unwanted, _)] = [(); 2].map(|()| server.task());
    server.request(0, "tasks/result", done);
    let calls = [1, 2, 3].map(|id| server.call(id, json!({})));
    server.request(4, "tools/call", work());
    calls.into_iter().chain([task]).for_each(|call| server.respond(call, &large));
    server.request(5, "tasks/cancel", unwanted);
    assert!(server.all(pick::call).is_empty());

    let mut replies = server.output();
    replies.retain(|message| message["method"].is_null());
    replies.sort_by_key(|reply| reply["id"].as_i64());
    assert!(replies[..4].iter().all(|reply| reply["result"]["content"][0]["text"] == large));
    assert_busy(&replies[4], "max_held_bytes");
    assert_eq!(replies[5]["result"]["status"], "cancelled");
}

#[test]
fn replies_that_wait_for_their_batch_count_as_held() {
    let (mut server, large) = cramped(Revision::V2025_03_26);
    let batch = |ids: &[i64]| {
        let call =
            |id| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": work() });
        format!("{}\n", ids.iter().map(call).collect::<Value>())
    };
    server.write(batch(&[1, 2, 3]));
    server.all(pick::call)[1..].iter().for_each(|call| server.respond(call.id(), &large));
    assert!(server.session.wants_read());
    server.write(batch(&[4]));
    assert_busy(&server.sent()[0], "max_held_bytes");
    server.cancel(1);
    assert_has(&server.sent(), json!([{ "id": 2 }, { "id": 3 }]));
    server.call(5, json!({}));
}

#[test]
fn an_elicitation_id_is_recognized_without_being_kept() {
    let mut client = raw_client(LEGACY);
    let id = "x".repeat(100_000);
    let url =
        json!({ "mode": "url", "message": "Go", "url": "https://a.example", "elicitationId": id });
    client.request(1, Elicit::NAME, url);
    client.answer(Answer::Other(json!({ "action": "accept" }).into()));
    client.sent();
    assert!(format!("{:?}", client.session).len() < id.len());
    for (id, heard) in [(&id[1..], 0), (&id, 1)] {
        client.notify(ElicitationComplete::NAME, json!({ "elicitationId": id }));
        assert_eq!(client.all(pick::notification).len(), heard);
    }
}
