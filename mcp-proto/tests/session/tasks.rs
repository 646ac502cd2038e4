//! Tool calls that run as tasks, in 2025-11-25 and in the extension.

use crate::support::*;

fn status(w: &mut World, id: &str) -> Value {
    w.call(&GetTask::new(id)).unwrap()["status"].take()
}

fn attach(w: &mut World, id: &str) -> CallId {
    w.request(Request::new(&GetTaskResult::new(id)))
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
            true => json!({ "ttlMs": 3_601_000, "pollIntervalMs": 500, "ttl": null }),
            false => json!({ "ttl": 3_601_000, "pollInterval": 500, "resultType": null }),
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
        w.respond(job, text("ok"));
        w.advance(secs(3600));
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
        let (call, job) = (w.request(tool_call().task_mode(TaskMode::Follow)), w.served().id());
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
        let (call, served) = (w.request(tool_call().task_mode(TaskMode::Follow)), w.served());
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
