//! In 2025-11-25 a client may run a question as a task, which the server follows.

use crate::support::*;

fn runner() -> ClientConfig {
    use Capability::*;
    let declared = [Elicitation, Sampling, TasksElicitation, TasksSampling, TasksList, TasksCancel];
    client().capabilities(declare(&declared))
}

fn in_legacy(shape: Shape) -> bool {
    shape.revision == LEGACY
}

fn sample_as_task() -> Question {
    CreateMessage::from("Hello").task(TaskParams::new().ttl(secs(30))).into()
}

fn confirm_as_task() -> Question {
    let mut elicit = confirm();
    elicit.task = Some(TaskParams::new());
    elicit.into()
}

/// Returns the parameters that name the new task, and the question that the client has open.
fn create(w: &mut World, job: CallId, question: Question) -> (Value, InputId) {
    let ask = w.ask(job, question);
    let Ok(Answer::Task(task)) = w.answered(ask) else { panic!("no task") };
    assert_eq!(task.status, TaskStatus::Working);
    let (input, question) = w.input();
    assert_has(&value(&question.params()), json!({ "task": null }));
    (json!({ "taskId": task.task_id }), input)
}

fn ask(w: &mut World, job: CallId, method: &str, params: &Value) -> AskId {
    w.ask(job, Question::from_request(method, &params.clone().into()).unwrap())
}

fn outcome(w: &mut World, ask: AskId) -> Result<Value, i64> {
    match w.answered(ask) {
        Err(CallError::Rpc(error)) => Err(error.code.0),
        other => Ok(value(&other.unwrap().to_json())),
    }
}

fn rpc(w: &mut World, job: CallId, method: &str, params: &Value) -> Result<Value, i64> {
    let ask = ask(w, job, method, params);
    outcome(w, ask)
}

/// The code with which the client refuses a request, and what the server makes of that.
fn refusal(w: &mut World, job: CallId, method: &str, params: &Value) -> (i64, CallError) {
    w.drive();
    let before = w.pair.client_sent.len();
    let ask = ask(w, job, method, params);
    let error = w.answered(ask).unwrap_err();
    (value(&w.pair.client_sent[before])["error"]["code"].as_i64().unwrap(), error)
}

#[test]
fn a_server_gets_lists_and_awaits_a_clients_task() {
    let table: [(_, Answer); 2] = [
        (sample_as_task(), CreateMessageResult::from("Hi").into()),
        (confirm_as_task(), yes().into()),
    ];
    cases(table, |(question, answer)| {
        each_with(runner(), server(), in_legacy, |w| {
            let (call, job) = w.start();
            let (id, input) = create(w, job, question.clone());
            assert_eq!(rpc(w, job, "tasks/get", &id).unwrap()["status"], "working");
            assert_has(&rpc(w, job, "tasks/list", &json!({})).unwrap(), json!({ "tasks": [id] }));

            let wait = ask(w, job, "tasks/result", &id);
            w.advance(secs(5));
            w.answer(input, answer.clone()).unwrap();
            let related = json!({ "_meta": { RELATED_TASK: id } });
            assert_has(&outcome(w, wait).unwrap(), merged(value(&answer.to_json()), related));
            assert_eq!(w.client_sent(TaskStatusChanged::NAME)[0]["status"], "completed");
            assert_matches!(
                refusal(w, job, "tasks/cancel", &id),
                (-32602, CallError::TaskFinished { .. })
            );
            w.complete(call, job);
        });
    });
}

#[test]
fn cancelling_a_clients_task_withdraws_its_question() {
    each_with(runner(), server(), in_legacy, |w| {
        let (call, job) = w.start();
        let (id, input) = create(w, job, confirm_as_task());
        assert_eq!(rpc(w, job, "tasks/cancel", &id).unwrap()["status"], "cancelled");
        assert_eq!(w.withdrawn(), input);
        w.complete(call, job);
    });
}

#[test]
fn a_refusal_fails_the_task_and_is_its_result() {
    each_with(runner(), server(), in_legacy, |w| {
        let (call, job) = w.start();
        let (id, input) = create(w, job, sample_as_task());
        w.refuse(input, RpcError::user_rejected());
        assert_eq!(rpc(w, job, "tasks/get", &id).unwrap()["status"], "failed");
        assert_matches!(refusal(w, job, "tasks/result", &id), (-1, CallError::TaskFailed { .. }));
        w.complete(call, job);
    });
}

#[test]
fn a_clients_task_outlives_its_call_and_is_kept_for_its_ttl_once_answered() {
    each_with(runner(), server(), in_legacy, |w| {
        let (call, job) = w.start();
        let (id, input) = create(w, job, sample_as_task());
        w.complete(call, job);
        w.advance(secs(60));
        assert_eq!(w.heard(pick::withdrawn), []);
        w.answer(input, CreateMessageResult::from("Hi")).unwrap();
        w.advance(secs(30));

        let (call, job) = w.start();
        assert_matches!(refusal(w, job, "tasks/get", &id), (-32602, CallError::TaskNotFound(_)));
        w.complete(call, job);
    });
}

#[test]
fn a_task_is_not_asked_of_a_client_that_runs_none() {
    each(any, |w| {
        let (call, job) = w.start();
        match w.unaskable(job, sample_as_task()) {
            CallError::MissingCapability(Capability::TasksSampling) if in_legacy(w.shape) => {}
            other => assert_matches!(other, CallError::NotInRevision { .. } if !in_legacy(w.shape)),
        }
        w.complete(call, job);
    });
}

#[test]
fn a_client_that_runs_no_tasks_answers_as_if_none_was_asked_for() {
    let mut client = raw_client(LEGACY);
    client.request(1, Elicit::NAME, value(&confirm_as_task().params()));
    client.answer(yes());
    assert_eq!(client.sent()["result"], yes_json());
    assert_eq!(client.rpc("tasks/list", json!({}))["error"]["code"], -32601);
}

#[test]
fn replies_about_a_clients_task_resolve_to_typed_errors() {
    use CallError::*;
    let no = || RpcError::invalid_params("no");
    let refused = || json!({ "error": no() });
    let task = |status| Some(json!({ "result": { "taskId": "a", "status": status } }));
    let (gone, cancelled) = (Err(TaskNotFound("a".into())), Err(TaskCancelled("a".into())));
    let resolve = |method, reply: Value, follow_up: Option<Value>| {
        let mut server = Raw::new(ServerSession::new(server()));
        server.rpc("initialize", initialize(LEGACY.as_str(), json!({ "tasks": { "cancel": {} } })));
        let call = server.call(1, json!({}));
        server.ask(call, Question::from_request(method, &json!({ "taskId": "a" }).into()).unwrap());
        let replies = [(method, reply)].into_iter().chain(follow_up.map(|it| ("tasks/get", it)));
        for (method, mut reply) in replies {
            let request = server.expect(method);
            assert_eq!(request["params"], json!({ "taskId": "a" }));
            reply["id"] = request["id"].clone();
            server.send(reply);
        }
        server.expect_silence();
        let answer = server.event(|event| match event {
            ServerEvent::Answered { answer, .. } => Some(answer.clone()),
            _ => None,
        });
        answer.map(|answer| answer.to_json())
    };

    let table = [
        ("tasks/get", refused(), None, gone.clone()),
        ("tasks/result", refused(), Some(refused()), gone.clone()),
        ("tasks/cancel", refused(), Some(refused()), gone),
        ("tasks/result", refused(), task("cancelled"), cancelled.clone()),
        ("tasks/result", json!({ "result": {} }), task("cancelled"), cancelled),
        ("tasks/result", json!({ "result": yes_json() }), None, Ok(yes_json().into())),
        ("tasks/cancel", refused(), task("working"), Err(Rpc(no()))),
    ];
    cases(table, |(method, reply, follow_up, expected)| {
        assert_eq!(resolve(method, reply, follow_up), expected)
    });
    assert_matches!(resolve("tasks/result", refused(), task("failed")), Err(TaskFailed { error, .. }) if error.message == "no");
    assert_matches!(
        resolve("tasks/cancel", refused(), task("failed")),
        Err(TaskFinished { status: TaskStatus::Failed, .. })
    );
}

#[test]
fn a_task_that_the_client_creates_for_a_withdrawn_question_is_cancelled() {
    for (cancel, in_task) in [(true, false), (true, true), (false, false)] {
        let mut tasks = json!({ "requests": { "sampling": { "createMessage": {} } } });
        tasks.as_object_mut().unwrap().extend(cancel.then(|| ("cancel".into(), json!({}))));
        let mut server = Raw::new(ServerSession::new(server()));
        server.rpc(
            "initialize",
            initialize(LEGACY.as_str(), json!({ "sampling": {}, "tasks": tasks })),
        );
        let call = if in_task {
            let (id, call) = server.task();
            server.request(1, "tasks/result", id);
            call
        } else {
            server.call(1, json!({}))
        };
        let methods = |sent: Vec<Value>| {
            sent.into_iter().filter(|m| m["method"] != TaskStatusChanged::NAME).collect::<Vec<_>>()
        };
        let ask = server.ask(call, sample_as_task());
        let question = methods(server.output()).remove(0);
        server.session.withdraw(START, ask);
        assert_eq!(methods(server.output()), [] as [Value; 0]);

        server.reply(&question, json!({ "task": { "taskId": "t", "status": "working" } }));
        let expected =
            cancel.then(|| json!({ "method": "tasks/cancel", "params": { "taskId": "t" } }));
        assert_has(&json!(server.output()), json!(Vec::from_iter(expected)));
    }
}
