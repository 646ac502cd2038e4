//! A client that follows the task of a server played by hand.

use crate::support::*;

fn task(status: &str, more: Value) -> Value {
    merged(json!({ "taskId": "a:b", "status": status }), more)
}

fn asking(key: &str) -> Value {
    let asked = json!({ key: { "method": "elicitation/create", "params": confirm_json() } });
    task("input_required", json!({ "inputRequests": asked, "pollIntervalMs": 5000 }))
}

/// A client that follows a task of the test's, and its first request about that task.
fn following(revision: Revision) -> (Raw<ClientSession>, CallId, Value) {
    let mut client = raw_client(revision);
    let (call, request) = client.call(tool_call().task_mode(TaskMode::Follow));
    if revision.is_modern() {
        // The stray `content` is what one SDK sends.
        let more = json!({ "resultType": "task", "content": [], "pollIntervalMs": 5000 });
        client.reply(&request, task("working", more));
        client.advance(millis(4999));
        client.expect_silence();
        client.advance(millis(1));
    } else {
        client.reply(&request, json!({ "task": task("working", json!({})) }));
    }
    let next = client.expect(if revision.is_modern() { "tasks/get" } else { "tasks/result" });
    (client, call, next)
}

#[test]
fn a_server_may_answer_a_request_for_a_task_directly() {
    cases([LEGACY, MODERN], |revision| {
        let mut client = raw_client(revision);
        let (call, request) = client.call(tool_call().task_mode(TaskMode::Detach));
        client.reply(&request, text_result("ok"));
        let response = client.done(call);
        assert_eq!(response.as_ref().unwrap().task(), None);
        assert_eq!(text_of(response), "ok");
    });
}

#[test]
fn a_legacy_status_may_precede_the_task_which_may_start_out_asking() {
    let mut client = raw_client(LEGACY);
    let (call, request) = client.call(tool_call().task_mode(TaskMode::Follow));
    assert_eq!(request["params"]["task"], json!({}));
    let asking = task(
        "input_required",
        json!({ "ttl": null, "createdAt": "2026-12-01T08:54:24.646234+00:00" }),
    );
    client.notify(TaskStatusChanged::NAME, asking.clone());
    client.reply(&request, json!({ "task": asking }));
    client.notify(TaskStatusChanged::NAME, asking);
    let wait = client.expect("tasks/result");

    let related = json!({ "_meta": { RELATED_TASK: { "taskId": "a:b" } } });
    client.request("x".repeat(90), "elicitation/create", merged(confirm_json(), related));
    client.answer(yes());
    assert_has(&client.sent(), json!({ "id": "x".repeat(90), "result": yes_json() }));
    client.reply(&wait, text_result("ok"));
    assert_eq!(text_of(client.done(call)), "ok");
    assert_eq!(client.all(picker!(ClientEvent::Task { .. } => ())).len(), 1);
    assert_eq!(client.all(picker!(ClientEvent::PeerMisbehaved { .. } => ())).len(), 0);
}

#[test]
fn a_legacy_status_that_the_last_one_overtook_is_not_reported() {
    let (mut client, ..) = following(LEGACY);
    for status in ["completed", "input_required"] {
        client.notify(TaskStatusChanged::NAME, task(status, json!({})));
    }
    let heard = client.all(picker!(ClientEvent::Task { task, .. } => task.status));
    assert_eq!(heard, [TaskStatus::Working, TaskStatus::Completed]);
}

#[test]
fn a_refused_cancellation_does_not_take_the_tasks_questions_from_its_follower() {
    let (mut client, call, _) = following(LEGACY);
    let (_, cancel) = client.call(Request::new(&CancelTask::new("a:b")));
    client.reply_error(&cancel, -32602);
    client.expect("tasks/get");

    let related = json!({ "_meta": { RELATED_TASK: { "taskId": "a:b" } } });
    client.request("q", "elicitation/create", merged(confirm_json(), related));
    assert_eq!(client.event(picker!(ClientEvent::Input { call, .. } => *call)), Some(call));
}

#[test]
fn a_legacy_result_that_says_little_is_explained_by_the_tasks_status() {
    let error = |code| json!({ "error": { "code": code, "message": "cancelled, or not found" } });
    let with = |status| json!({ "result": task(status, json!({})) });
    let table = [
        (json!({ "result": { "_meta": {} } }), with("cancelled"), r#"task "a:b" was cancelled"#),
        (error(-32603), with("cancelled"), r#"task "a:b" was cancelled"#),
        (error(-32602), with("failed"), r#"task "a:b" failed"#),
        (error(-32602), error(-32602), r#"task "a:b" was not found"#),
    ];
    cases(table, |(result, status, expected)| {
        let (mut client, call, wait) = following(LEGACY);
        client.send(merged(json!({ "id": wait["id"] }), result));
        let get = client.expect("tasks/get");
        client.send(merged(json!({ "id": get["id"] }), status));
        assert_matches!(client.done(call), Err(e) if e.to_string().starts_with(expected));
        client.expect_silence();
    });
}

#[test]
fn a_task_that_can_no_longer_be_followed_is_cancelled() {
    cases([LEGACY, MODERN], |revision| {
        let (mut client, call, request) = following(revision);
        let code = if revision.is_modern() { -32603 } else { -32600 };
        client.reply_error(&request, code);
        if revision.is_modern() {
            for pause in [100, 400, 1600].into_iter().chain([5000; 14]) {
                client.advance(millis(pause));
                let poll = client.expect("tasks/get");
                client.reply_error(&poll, -32603);
            }
        } else {
            let get = client.expect("tasks/get");
            client.reply(&get, task("working", json!({})));
        }
        assert_matches!(client.done(call), Err(CallError::Rpc(e)) if e.code.0 == code);
        client.expect("tasks/cancel");
    });
}

#[test]
fn an_answer_that_meets_an_outage_goes_again_with_the_next_poll() {
    let (mut client, _, poll) = following(MODERN);
    client.reply(&poll, asking("q"));
    client.answer(yes());
    let update = client.expect("tasks/update");
    client.reply_error(&update, -32603);
    client.advance(secs(5));
    let [again, poll] = client.output().try_into().unwrap();
    assert_eq!(again["params"], update["params"]);
    client.reply(&again, json!({}));
    client.reply(&poll, asking("q"));
    client.advance(secs(5));
    client.expect("tasks/get");
}

#[test]
fn a_key_that_is_still_shown_is_not_answered_again() {
    let (mut client, call, poll) = following(MODERN);
    client.reply(&poll, asking("q"));
    client.answer(yes());
    let update = client.expect("tasks/update");
    assert_has(
        &update["params"],
        json!({ "taskId": "a:b", "inputResponses": { "q": yes_json() } }),
    );
    client.reply(&update, json!({}));

    for next in [asking("q"), task("completed", json!({ "result": text_result("ok") }))] {
        client.advance(secs(5));
        let poll = client.expect("tasks/get");
        client.reply(&poll, next);
    }
    assert_eq!(client.all(pick::input), []);
    assert_eq!(text_of(client.done(call)), "ok");
    assert!(client.session.is_idle());
}

#[test]
fn a_question_is_not_lost_to_a_poll_that_a_push_overtook() {
    let (mut client, _, poll) = following(MODERN);
    client.notify(TaskChanged::NAME, asking("q"));
    let (input, _) = client.event(pick::input);
    client.reply(&poll, task("working", json!({})));
    assert_eq!(client.event(pick::withdrawn), input);

    client.advance(secs(5));
    let poll = client.expect("tasks/get");
    client.reply(&poll, asking("q"));
    client.answer(yes());
    client.expect("tasks/update");
}

#[test]
fn a_refused_update_is_explained_by_the_tasks_status() {
    let table = [
        (json!({ "error": { "code": -32602, "message": "no" } }), r#"task "a:b" was not found"#, 0),
        (json!({ "result": task("cancelled", json!({})) }), r#"task "a:b" was cancelled"#, 0),
        (json!({ "result": asking("q") }), "the peer answered with an error", 1),
    ];
    cases(table, |(status, expected, cancellations)| {
        let (mut client, call, poll) = following(MODERN);
        client.reply(&poll, asking("q"));
        client.answer(yes());
        let update = client.expect("tasks/update");
        client.reply_error(&update, -32602);
        client.advance(secs(5));
        let poll = client.expect("tasks/get");
        client.send(merged(json!({ "id": poll["id"] }), status));
        assert_matches!(client.done(call), Err(e) if e.to_string().starts_with(expected));
        assert_eq!(client.output().len(), cancellations);
    });
}

#[test]
fn a_finished_modern_task_without_its_outcome_ends_the_call() {
    cases(["completed", "failed"], |status| {
        let (mut client, call, poll) = following(MODERN);
        client.reply(&poll, task(status, json!({})));
        assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(_)));
        client.expect_silence();
    });
}

#[test]
fn a_modern_task_that_crosses_its_calls_cancellation_is_cancelled_and_nothing_else_is() {
    let table = [
        (TaskMode::Allow, "task", true),
        (TaskMode::Allow, "complete", false),
        (TaskMode::Never, "task", false),
    ];
    cases(table, |(mode, result_type, is_cancelled)| {
        let mut client = raw_client(MODERN);
        let (call, request) = client.call(tool_call().task_mode(mode));
        client.session.cancel(START, call);
        client.expect(Cancelled::NAME);
        assert_eq!(client.session.is_idle(), mode == TaskMode::Never);
        client.reply(
            &request,
            json!({ "resultType": result_type, "taskId": "t", "status": "working" }),
        );
        let expected = is_cancelled.then(|| json!({ "method": "tasks/cancel" }));
        assert_has(&json!(client.output()), json!(Vec::from_iter(expected)));
    });
}
