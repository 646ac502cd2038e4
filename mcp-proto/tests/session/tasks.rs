//! Tool calls that run as tasks, in 2025-11-25 and in the extension.

use crate::support::*;

fn status(w: &mut World, id: &str) -> Value {
    w.call(&GetTask::new(id)).unwrap()["status"].take()
}

fn attach(w: &mut World, id: &str) -> CallId {
    w.request(Request::new(&GetTaskResult::new(id)))
}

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
    let (call, request) = client.call(tool_call().task(TaskMode::Follow));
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
fn the_status_follows_the_questions_and_the_outcome() {
    each(as_task, |w| {
        let (id, job) = w.detach(tool_call());
        assert_eq!(status(w, &id), "working");
        assert!(!w.pair.server.is_idle());
        let ask = w.ask(job, confirm());
        w.drive();
        assert_eq!(status(w, &id), "input_required");
        // Only a call that waits for the task is asked its questions.
        assert_eq!(w.heard(pick::input), []);

        let call = attach(w, &id);
        let (input, _) = w.input();
        w.answer(input, yes()).unwrap();
        assert_eq!(w.answered(ask), Ok(yes().into()));
        assert_eq!(status(w, &id), "working");
        w.complete(call, job);
        assert_eq!(status(w, &id), "completed");

        let again = attach(w, &id);
        assert_eq!(text_of(w.done(again)), format!("result of {job}"));
    });
}

#[test]
fn a_task_is_written_in_its_own_dialect() {
    each(as_task, |w| {
        let (id, job) = w.detach(tool_call());
        assert!(id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        w.advance(millis(1500));
        w.pair.server.set_task_message(w.pair.now, job, "Half way");
        let expected = json!({
            "taskId": id,
            "statusMessage": "Half way",
            "createdAt": "2026-01-01T00:00:00.000Z",
            "lastUpdatedAt": "2026-01-01T00:00:01.500Z",
        });
        let dialect = match w.shape.modern() {
            true => json!({ "ttlMs": 3_600_000, "pollIntervalMs": 500, "ttl": null }),
            false => json!({ "ttl": 3_600_000, "pollInterval": 500, "resultType": null }),
        };
        assert_has(&w.call(&GetTask::new(&id)).unwrap(), merged(expected, dialect));
        w.respond(job, text("ok"));
    });
}

#[test]
fn a_follower_hears_each_change_of_status_once() {
    use TaskStatus::*;
    each(as_task, |w| {
        let (call, job) = w.start();
        w.exchange(job, confirm(), yes());
        w.advance(secs(2));
        w.complete(call, job);
        let seen = w.heard(picker!(ClientEvent::Task { task, .. } => task.status));
        assert_eq!(seen, [Working, InputRequired, Working, Completed]);
    });
}

#[test]
fn an_error_result_is_failed_in_legacy_and_completed_in_modern() {
    each(as_task, |w| {
        let (id, job) = w.detach(tool_call());
        w.respond(job, Ok(CallToolResult::error("no").into()));
        assert_eq!(status(w, &id), if w.shape.modern() { "completed" } else { "failed" });
        let call = attach(w, &id);
        assert!(w.done(call).unwrap().parse::<CallToolResult>().unwrap().failed());
    });
}

#[test]
fn cancellation_is_final_whatever_the_handler_does_later() {
    each(as_task, |w| {
        let (id, job) = w.detach(tool_call());
        let call = attach(w, &id);
        w.ask(job, confirm());
        let (input, _) = w.input();
        w.call(&CancelTask::new(&id)).unwrap();
        assert_eq!(w.ended(job), EndReason::Cancelled);
        assert_eq!(w.done(call).unwrap_err(), CallError::TaskCancelled(id.clone()));
        assert_eq!(w.withdrawn(), input);
        w.respond(job, text("late"));
        assert_eq!(status(w, &id), "cancelled");
    });
}

#[test]
fn the_reply_to_a_cancellation_is_the_last_word_on_a_legacy_task() {
    let mut server = raw_server(LEGACY);
    let (task, _) = server.task();
    server.request("cancel", "tasks/cancel", task);
    let [notice, reply] = server.output().try_into().unwrap();
    assert_eq!([&notice["params"]["status"], &reply["result"]["status"]], ["cancelled"; 2]);
}

#[test]
fn cancelling_a_finished_task_is_an_error_in_legacy_and_acknowledged_in_modern() {
    each(as_task, |w| {
        let (id, job) = w.detach(tool_call());
        w.respond(job, text("ok"));
        match w.call(&CancelTask::new(&id)) {
            result if w.shape.modern() => assert_has(&result.unwrap(), json!({ "status": null })),
            result => assert_matches!(
                result,
                Err(CallError::TaskFinished { status: TaskStatus::Completed, .. })
            ),
        }
        assert_eq!(status(w, &id), "completed");
    });
}

#[test]
fn an_unknown_an_expired_and_a_foreign_task_are_all_not_found() {
    each(as_task, |w| {
        w.pair.principal = Some(Principal::new("ada"));
        let (expired, job) = w.detach(tool_call());
        w.advance(secs(3600));
        assert_eq!(w.ended(job), EndReason::Expired);
        let (foreign, job) = w.detach(tool_call());
        let unknown = [("ada", "nonsense"), ("ada", &expired), ("bob", &foreign)];
        for (principal, id) in
            unknown.map(|(name, id)| (Some(name), id)).into_iter().chain([(None, &*foreign)])
        {
            w.pair.principal = principal.map(Principal::new);
            let expected = Err(CallError::TaskNotFound(id.into()));
            assert_eq!(w.call(&GetTask::new(id)), expected);
            assert_eq!(w.call(&GetTaskResult::new(id)), expected);
            assert_eq!(w.call(&CancelTask::new(id)), expected);
        }
        assert!(w.pair.server.is_open(job));
        w.respond(job, text("ok"));
    });
}

#[test]
fn giving_up_a_wait_leaves_the_task_and_its_question_for_the_next() {
    each(as_task, |w| {
        let (id, job) = w.detach(tool_call());
        let ask = w.ask(job, confirm());
        let wait = attach(w, &id);
        let (input, _) = w.input();
        w.cancel(wait);
        assert_eq!(w.withdrawn(), input);
        assert_eq!(status(w, &id), "input_required");

        let wait = attach(w, &id);
        let (input, _) = w.input();
        w.answer(input, yes()).unwrap();
        assert_eq!(w.answered(ask), Ok(yes().into()));
        w.complete(wait, job);
    });
}

#[test]
fn a_task_that_is_created_after_its_caller_gave_up_is_cancelled() {
    each(as_task, |w| {
        let (call, job) = (w.request(tool_call().task(TaskMode::Follow)), w.served().id());
        w.pair.server.start_task(w.pair.now, job).unwrap();
        w.cancel(call);
        assert_eq!(w.ended(job), EndReason::Cancelled);
    });
}

#[test]
fn a_legacy_caller_chooses_the_ttl_up_to_a_limit() {
    each(legacy_task, |w| {
        for (asked, granted) in [(secs(5), secs(5)), (secs(1 << 30), secs(24 * 3600))] {
            let (id, job) = w.detach(tool_call().task_ttl(asked));
            w.respond(job, text("ok"));
            w.advance(granted - millis(1));
            assert_eq!(w.call(&GetTask::new(&id)).unwrap()["ttl"], json!(Millis::from(granted)));
            w.advance(millis(1));
            assert_eq!(w.call(&GetTask::new(&id)), Err(CallError::TaskNotFound(id)));
        }
    });
}

#[test]
fn a_legacy_request_for_a_task_gets_one_even_if_the_handler_just_responds() {
    each(legacy_task, |w| {
        let (call, served) = (w.request(tool_call().task(TaskMode::Follow)), w.served());
        assert!(served.wants_task());
        w.complete(call, served.id());
        assert_eq!(w.client_sent("tasks/result").len(), 1);
    });
}

#[test]
fn a_legacy_tasks_questions_and_result_name_it() {
    each(legacy_task, |w| {
        let (call, job) = w.start();
        let related = json!({ RELATED_TASK: { "taskId": w.pair.server.task_id(job) } });
        let meta = merged(related, json!({ "mine": 1 }));
        w.exchange(job, confirm().meta("mine", 1), yes());
        assert_eq!(w.server_sent("elicitation/create")[0]["_meta"], meta);
        w.respond(job, Ok(CallToolResult::from("ok").meta("mine", 1).into()));
        let expected = merged(text_result("ok"), json!({ "_meta": meta }));
        assert_eq!(value(w.done(call).unwrap().json()), expected);
    });
}

#[test]
fn a_detached_legacy_task_reports_progress_until_it_ends() {
    each(legacy_task, |w| {
        let (id, job) = w.detach(tool_call().progress());
        w.progress(job, 1.0);
        w.drive();
        let call = attach(w, &id);
        w.progress(job, 2.0);
        w.complete(call, job);
        let heard =
            w.heard(picker!(ClientEvent::TaskProgress { progress, .. } => progress.progress));
        assert_eq!((heard, w.heard(pick::progress)), (vec![1.0, 2.0], vec![(call, 2.0)]));
    });
}

#[test]
fn legacy_tasks_are_listed_in_pages_and_only_to_their_owner() {
    cases([None, Some(Principal::new("ada"))], |owner| {
        each(legacy_task, |w| {
            let create = |w: &mut World| {
                let (id, job) = w.detach(tool_call());
                w.respond(job, text("ok"));
                id
            };
            w.pair.principal = Some(Principal::new("bob"));
            create(w);
            w.pair.principal.clone_from(&owner);
            let mut ids = (0..101).map(|_| create(w)).collect::<Vec<_>>();
            ids.sort();

            let call = w.request(Request::new(&ListTasks::new()).all_pages());
            let listed = w.done(call).unwrap().parse::<ListTasksResult>().unwrap().tasks;
            assert_eq!(listed.into_iter().map(|task| task.task_id).collect::<Vec<_>>(), ids);
            assert_eq!(w.client_sent("tasks/list").len(), 2);
            assert_matches!(w.call(&ListTasks::new().cursor("x")), Err(CallError::Rpc(e)) if e.code.0 == -32602);
        });
    });
}

#[test]
fn listing_and_cancelling_each_need_their_own_capability() {
    let server =
        server_config().capabilities(declare(&[Capability::Tools, Capability::TasksTools]));
    each_with(client(), server, legacy_task, |w| {
        let list = w.refused(Request::new(&ListTasks::new()));
        assert_eq!(list, CallError::MissingCapability(Capability::TasksList));
        let cancel = w.refused(Request::new(&CancelTask::new("t")));
        assert_eq!(cancel, CallError::MissingCapability(Capability::TasksCancel));
        let (call, job) = w.start();
        w.cancel(call);
        assert_eq!(w.client_sent("tasks/cancel").len(), 0);
        w.respond(job, text("ok"));
    });
}

#[test]
fn the_server_applies_task_support_as_each_revision_requires() {
    use TaskSupport::*;
    let (asks, undeclared) = (json!({ "task": {} }), modern_meta("2026-07-28", json!({})));
    let without_tasks = server_config().capabilities(declare(&[Capability::Tools]));
    // Whether the call becomes a task, or the code that refuses it.
    let table = [
        (server(), LEGACY, json!({}), [Ok(false), Ok(false), Err(-32601)]),
        (server(), LEGACY, asks.clone(), [Err(-32601), Ok(true), Ok(true)]),
        (without_tasks.clone(), LEGACY, asks.clone(), [Ok(false); 3]),
        (server(), Revision::V2025_06_18, asks.clone(), [Ok(false); 3]),
        (server(), MODERN, json!({}), [Ok(false), Ok(true), Ok(true)]),
        (server(), MODERN, merged(undeclared, asks), [Ok(false), Ok(false), Err(-32021)]),
        (without_tasks, MODERN, json!({}), [Ok(false); 3]),
    ];
    cases(table, |(config, revision, params, expected)| {
        let mut server = raw_server_with(config, revision);
        let outcomes = [Forbidden, Optional, Required].map(|support| {
            let call = server.call(1, params.clone());
            let applied = server.session.apply_task_support(START, call, &support);
            applied.map(|()| server.session.task_id(call).is_some()).map_err(|error| error.code.0)
        });
        assert_eq!(outcomes, expected);
    });
}

#[test]
fn a_task_outlives_the_stream_that_started_it_and_the_one_that_waits() {
    let mut server = raw_server(LEGACY);
    server.send_via(
        1,
        None,
        server.message(1, "tools/call", merged(work(), json!({ "task": {} }))),
    );
    let call = server.event(pick::call).id();
    let ask = server.ask(call, confirm());
    let id = json!({ "taskId": server.output_on(1).0[0]["result"]["task"]["taskId"] });
    server.close(1);

    let [_, question] = [2, 3].map(|stream| {
        server.close(stream - 1);
        server.send_via(stream, None, server.message(stream, "tasks/result", id.clone()));
        let [question] = server.output_on(stream).0.try_into().unwrap();
        question
    });
    // Most clients leave the related task out of their answer.
    server.reply(&question, yes_json());
    assert_eq!(server.event(pick::answered(ask)), Ok(yes().into()));
    server.respond(call, "slept");
    let (messages, transmit) = server.output_on(3);
    assert_has(messages.last().unwrap(), json!({ "id": 3, "result": text_result("slept") }));
    assert!(transmit.finished && server.session.is_idle());
}

#[test]
fn a_task_cannot_be_reached_from_the_other_era() {
    let mut server = raw_server(LEGACY);
    let (id, _) = server.task();
    server.envelope = raw_server(MODERN).envelope;
    assert_eq!(server.rpc("tasks/get", id)["error"]["code"], -32602);
}

#[test]
fn each_modern_request_about_a_task_must_declare_the_extension() {
    let mut server = raw_server(MODERN);
    let (id, _) = server.task();
    let more = json!({ "inputResponses": {}, "notifications": { "taskIds": [id["taskId"]] } });
    server.envelope = modern_meta("2026-07-28", json!({}));
    let needed = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    for method in ["tasks/get", "tasks/update", "tasks/cancel", "subscriptions/listen"] {
        let reply = server.rpc(method, merged(id.clone(), more.clone()));
        assert_has(
            &reply["error"],
            json!({ "code": -32021, "data": { "requiredCapabilities": needed } }),
        );
    }
}

#[test]
fn an_update_answers_each_open_key_once_and_ignores_the_rest() {
    let mut server = raw_server(MODERN);
    let (id, call) = server.task();
    let [first, second] = [(); 2].map(|()| server.ask(call, Ask::new(confirm()).key("q")));
    let update = |server: &mut Raw<ServerSession>, answers| {
        server.rpc("tasks/update", merged(id.clone(), json!({ "inputResponses": answers })))
    };
    server.expect_silence();
    assert_eq!(update(&mut server, json!({ "q": yes_json(), "q-2": 7 }))["error"]["code"], -32602);
    for answers in [
        json!({ "unknown-key": { "ignored": true } }),
        json!({ "q": yes_json() }),
        json!({ "q": 7 }),
    ] {
        assert_eq!(update(&mut server, answers)["result"]["resultType"], "complete");
    }
    assert_eq!(server.all(pick::answered(first)), [Ok(yes().into())]);
    assert_eq!(server.all(pick::answered(second)), []);
    let shown = json!({ "status": "input_required", "inputRequests": { "q": null, "q-2": {} } });
    assert_has(&server.rpc("tasks/get", id.clone())["result"], shown);

    server.respond(call, "ok");
    let result = merged(text_result("ok"), json!({ "resultType": "complete" }));
    let shown = json!({ "status": "completed", "result": result, "inputRequests": null });
    assert_has(&server.rpc("tasks/get", id)["result"], shown);
}

#[test]
fn a_modern_task_shows_progress_as_its_message_and_a_subscription_pushes_it() {
    each(modern_task, |w| {
        let (id, job) = w.detach(tool_call());
        let listen = w.request(Request::new(&Listen::new(SubscriptionFilter::new().task(&id))));
        let call = attach(w, &id);
        w.drive();
        w.progress(job, Progress::new(1.0).message("Half way"));
        w.drive();
        w.complete(call, job);
        assert_eq!(w.pair.now, START, "the result had to be polled for");

        let pushed = w.heard(
            picker!(ClientEvent::Changed { change: Change::Task(task), .. } => task.clone()),
        );
        let expected = json!([{ "status": "working" }, { "statusMessage": "Half way" }, { "status": "completed" }]);
        assert_has(&json!(pushed), expected);
        assert_eq!(w.server_sent("notifications/progress").len(), 0);
        w.cancel(listen);
    });
}

#[test]
fn a_call_that_wants_progress_takes_a_task_only_if_the_server_insists() {
    each(modern_task, |w| {
        let (call, job) = (w.request(tool_call().progress()), w.served().id());
        let refusal = w.pair.server.apply_task_support(START, job, &TaskSupport::Required);
        w.respond(job, Err(refusal.unwrap_err()));
        let job = w.served().id();
        w.pair.server.start_task(START, job).unwrap();
        w.complete(call, job);
    });
}

#[test]
fn a_server_may_answer_a_request_for_a_task_directly() {
    cases([LEGACY, MODERN], |revision| {
        let mut client = raw_client(revision);
        let (call, request) = client.call(tool_call().task(TaskMode::Detach));
        client.reply(&request, text_result("ok"));
        let response = client.done(call);
        assert_eq!(response.as_ref().unwrap().task(), None);
        assert_eq!(text_of(response), "ok");
    });
}

#[test]
fn a_legacy_status_may_precede_the_task_which_may_start_out_asking() {
    let mut client = raw_client(LEGACY);
    let (call, request) = client.call(tool_call().task(TaskMode::Follow));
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
    assert_eq!(client.all(picker!(ClientEvent::PeerMisbehaved(_) => ())).len(), 0);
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
        client.reply_error(&request, -32603);
        if revision.is_modern() {
            for pause in [100, 400, 1600] {
                client.advance(millis(pause));
                let poll = client.expect("tasks/get");
                client.reply_error(&poll, -32603);
            }
        } else {
            let get = client.expect("tasks/get");
            client.reply(&get, task("working", json!({})));
        }
        assert_matches!(client.done(call), Err(CallError::Rpc(e)) if e.code.0 == -32603);
        client.expect("tasks/cancel");
    });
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
fn a_request_for_a_task_gets_one_when_its_error_becomes_a_result() {
    let mut server = raw_server(LEGACY);
    let call = server.call(1, json!({ "task": {} }));
    server.session.respond(START, call, Err(RpcError::missing_capability(Capability::Roots)));
    let reply = server.output().into_iter().find(|message| message["id"] == 1).unwrap();
    let id = json!({ "taskId": reply["result"]["task"]["taskId"].as_str().unwrap() });
    assert_eq!(server.rpc("tasks/result", id)["result"]["isError"], true);
}

#[test]
fn a_poll_needs_only_the_extension_to_see_a_modern_tasks_questions() {
    let mut server = raw_server(MODERN);
    let (id, call) = server.task();
    server.ask(call, Ask::new(confirm()).key("q"));
    server.expect_silence();
    let tasks = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    server.envelope = modern_meta(MODERN.as_str(), tasks);
    assert_eq!(server.rpc("tasks/get", id)["result"]["inputRequests"]["q"]["method"], Elicit::NAME);
}

#[test]
fn a_cursor_for_tasks_that_was_made_up_is_refused() {
    let mut server = raw_server(LEGACY);
    for cursor in ["f".repeat(32), format!("{}.0000", "0".repeat(32)), "é".repeat(17)] {
        assert_eq!(server.rpc("tasks/list", json!({ "cursor": cursor }))["error"]["code"], -32602);
    }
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
        let (call, request) = client.call(tool_call().task(mode));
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

#[test]
fn each_of_a_legacy_tasks_questions_is_sent_once() {
    let mut server = raw_server(LEGACY);
    let (id, call) = server.task();
    server.request(1, "tasks/result", id);
    for _ in 0..3 {
        server.ask(call, confirm());
        assert_eq!(server.output().iter().filter(|sent| sent["method"] == Elicit::NAME).count(), 1);
    }
}

#[test]
fn a_modern_task_that_asks_nothing_has_no_input_requests() {
    let mut server = raw_server(MODERN);
    let (id, _) = server.task();
    let task = &server.rpc("tasks/get", id)["result"];
    assert_eq!((&task["status"], task.get("inputRequests")), (&json!("working"), None));
}
