//! What a client waits for: long tasks, and servers that are busy, restart or lose their store.

use std::time::Duration;

use crate::{script::*, support::*};

const PROBE: Duration = secs(15);
const TIMEOUT: Duration = secs(60);
/// The pauses between the attempts that span an outage.
const PAUSES: [u64; 17] = {
    let mut pauses = [5000; 17];
    (pauses[0], pauses[1], pauses[2]) = (100, 400, 1600);
    pauses
};

#[derive(Clone, Copy, Debug)]
enum Failure {
    Busy,
    Status(u16),
    Unconnected,
    Cut,
    Internal,
}

impl Failure {
    fn meet(self, script: &mut Script, sent: &Sent) {
        let mut refusal = error(sent.body["id"].clone(), -32603);
        match self {
            Self::Busy => {
                refusal["error"]["data"] = json!({ "retryAfterMs": 100 });
                script.respond(sent, 200, &[JSON], refusal)
            }
            Self::Status(status) => script.respond(sent, status, &[], ""),
            Self::Unconnected => script.refuse_connection(sent),
            Self::Cut => script.cut(sent),
            Self::Internal => script.respond(sent, 200, &[JSON], refusal),
        }
    }

    /// Fails a request and each repeat, for over a minute. Returns the last repeat.
    fn last(self, script: &mut Script, mut sent: Sent) -> Sent {
        let first = sent.body.clone();
        for pause in PAUSES {
            self.meet(script, &sent);
            sent = script.expect_after(millis(pause), first["method"].as_str().unwrap());
            assert_eq!(sent.body["params"], first["params"]);
        }
        sent
    }
}

fn task(status: &str) -> Value {
    json!({ "taskId": "t", "status": status })
}

/// A task that is to be polled at this interval.
fn working(interval: Duration) -> Value {
    let interval = interval.as_millis() as u64;
    merged(task("working"), json!({ "pollInterval": interval, "pollIntervalMs": interval }))
}

fn asked() -> Value {
    json!({ "q": { "method": "elicitation/create", "params": confirm_json() } })
}

/// A call that has become a task, and in 2025-11-25 its `tasks/result`.
fn follow(script: &mut Script, request: Request, task: Value) -> (CallId, Option<Sent>) {
    let (call, sent) = script.call(request.task_mode(TaskMode::Follow));
    if sent.header(SESSION).is_none() {
        script.reply(&sent, merged(task, json!({ "resultType": "task" })));
        return (call, None);
    }
    script.reply(&sent, json!({ "task": task }));
    let [wait] = script.expect(["tasks/result"]);
    (call, Some(wait))
}

fn answer_polls(script: &mut Script, interval: Duration, count: usize) {
    for _ in 0..count {
        let poll = script.expect_after(interval, "tasks/get");
        script.reply(&poll, working(interval));
    }
}

fn has_ended(script: &mut Script) -> bool {
    script.client.events().iter().any(|event| matches!(event, ClientEvent::Done { .. }))
}

#[test]
fn the_default_timeout_spares_a_task_until_its_server_falls_silent() {
    let intervals = [PROBE, 10 * TIMEOUT];
    cases(
        [LEGACY, MODERN].into_iter().flat_map(|era| intervals.map(|it| (era, it))),
        |(era, interval)| {
            let mut script = Script::ready(era);
            let (call, _) = follow(&mut script, tool_call(), working(interval));
            answer_polls(&mut script, interval, 100);

            script.expect_after(interval, "tasks/get");
            script.advance(TIMEOUT - PROBE - millis(1));
            assert!(!has_ended(&mut script));
            script.advance(PROBE + millis(1));
            assert_matches!(script.done(call), Err(CallError::Timeout(TIMEOUT)));
        },
    );
}

#[test]
fn a_wait_on_an_existing_task_is_spared_too() {
    cases([LEGACY, MODERN], |era| {
        let mut script = Script::ready(era);
        script.start(Request::new(&GetTaskResult::new("t")));
        if era.is_modern() {
            script.serve("tasks/get", working(PROBE));
        } else {
            script.expect(["tasks/result"]);
        }
        answer_polls(&mut script, PROBE, 100);
        assert!(!has_ended(&mut script));
    });
}

#[test]
fn a_chosen_timeout_cancels_a_task_whose_server_answers() {
    let limit = secs(100);
    let choices = [
        (client().timeout(limit), tool_call()),
        (client(), tool_call().timeout(limit)),
        (client(), tool_call().extend_on_progress(limit)),
    ];
    cases([LEGACY, MODERN], |era| {
        for (config, request) in choices.clone() {
            let mut script = Script::ready_with(config, era);
            let (call, _) = follow(&mut script, request, working(PROBE));
            answer_polls(&mut script, PROBE, 6);
            if era.is_modern() {
                script.expect_after(limit - 6 * PROBE, "tasks/cancel");
            } else {
                script.advance(limit - 6 * PROBE);
                script.expect(["notifications/cancelled", "tasks/cancel"]);
            }
            assert_eq!(script.done(call).unwrap_err(), CallError::Timeout(limit));
        }
    });
}

#[test]
fn a_legacy_result_that_is_withheld_from_a_finished_task_times_out() {
    let mut script = Script::ready(LEGACY);
    let (call, _) = follow(&mut script, tool_call(), task("working"));
    let probe = script.expect_after(PROBE, "tasks/get");
    script.reply(&probe, task("completed"));
    script.advance(TIMEOUT);
    assert_matches!(script.done(call), Err(CallError::Timeout(TIMEOUT)));
}

#[test]
fn a_legacy_wait_times_out_if_its_server_stays_busy() {
    let mut script = Script::ready(LEGACY);
    let (call, _) = follow(&mut script, tool_call(), task("working"));
    for _ in 0..8 {
        let probe = script.expect_after(PROBE, "tasks/get");
        Failure::Busy.meet(&mut script, &probe);
    }
    assert!(!has_ended(&mut script));
    script.advance(PROBE);
    assert_matches!(script.done(call), Err(CallError::Timeout(TIMEOUT)));
}

/// A call whose round has been answered, and the request with that answer.
fn answer_round(request: Request) -> (Script, CallId, Sent) {
    let mut script = Script::ready(MODERN);
    let (call, sent) = script.call(request);
    let round = json!({ "inputRequests": asked(), "requestState": "s" });
    script.reply(&sent, merged(round, json!({ "resultType": "input_required" })));
    script.client.answer(yes());
    let [retry] = script.expect(["tools/call"]);
    (script, call, retry)
}

#[test]
fn a_rounds_answer_outlasts_an_outage_if_it_cannot_run_twice() {
    use Failure::*;
    let unread = [Busy, Status(429), Unconnected].map(|it| (it, tool_call()));
    let harmless = [Cut, Status(502), Status(503)].map(|it| (it, tool_call().repeatable()));
    cases(unread.into_iter().chain(harmless), |(failure, request)| {
        let (mut script, call, retry) = answer_round(request);
        let retry = failure.last(&mut script, retry);
        script.reply(&retry, text_result("done"));
        assert_eq!(text_of(script.done(call)), "done");
        assert_eq!(script.client.all(pick::input), []);
    });
}

#[test]
fn a_rounds_answer_that_may_have_run_is_not_sent_again() {
    use Failure::*;
    cases([Cut, Status(502), Status(503), Status(504), Internal], |failure| {
        let (mut script, call, retry) = answer_round(tool_call());
        failure.meet(&mut script, &retry);
        script.done(call).unwrap_err();
        script.assert_at_rest();
    });
}

#[test]
fn a_rounds_answer_is_given_up_in_the_end_with_the_cause() {
    let (mut script, call, retry) = answer_round(tool_call());
    let retry = Failure::Busy.last(&mut script, retry);
    Failure::Busy.meet(&mut script, &retry);
    assert_matches!(script.done(call), Err(CallError::Rpc(e)) if e.retry_after().is_some());
    script.assert_at_rest();
}

#[test]
fn a_new_call_is_not_kept_waiting_by_a_busy_server() {
    cases([Failure::Busy, Failure::Status(503), Failure::Unconnected], |failure| {
        let mut script = Script::ready(MODERN);
        let (call, sent) = script.call(tool_call());
        failure.meet(&mut script, &sent);
        script.done(call).unwrap_err();
    });
}

#[test]
fn a_poll_outlasts_an_outage() {
    use Failure::*;
    cases([Busy, Status(503), Status(502), Status(429), Unconnected, Cut, Internal], |failure| {
        let mut script = Script::ready(MODERN);
        let (call, _) = follow(&mut script, tool_call(), working(PROBE));
        let poll = script.expect_after(PROBE, "tasks/get");
        let poll = failure.last(&mut script, poll);
        script.reply(&poll, merged(task("completed"), json!({ "result": text_result("done") })));
        assert_eq!(text_of(script.done(call)), "done");
    });
}

#[test]
fn an_update_outlasts_an_outage_however_often_the_task_is_polled() {
    let mut script = Script::ready(MODERN);
    let asking = json!({ "inputRequests": asked(), "pollIntervalMs": 500 });
    let asking = merged(task("input_required"), asking);
    follow(&mut script, tool_call(), asking.clone());
    script.serve("tasks/get", asking.clone());
    script.client.answer(yes());
    let [mut update] = script.expect(["tasks/update"]);
    for _ in 0..130 {
        Failure::Busy.meet(&mut script, &update);
        script.advance(millis(500));
        let [again, poll] = script.expect(["tasks/update", "tasks/get"]);
        script.reply(&poll, asking.clone());
        update = again;
    }
    assert!(!has_ended(&mut script));
}

#[test]
fn a_legacy_wait_is_taken_up_again_unless_the_error_was_the_tasks_own() {
    use Failure::*;
    let table =
        [(Busy, "working"), (Internal, "input_required"), (Busy, "completed"), (Busy, "failed")];
    cases(table, |(failure, status)| {
        let mut script = Script::ready(LEGACY);
        let (call, wait) = follow(&mut script, tool_call(), task("working"));
        failure.meet(&mut script, &wait.unwrap());
        let [follow_up] = script.expect(["tasks/get"]);
        failure.meet(&mut script, &follow_up);
        let follow_up = script.expect_after(millis(100), "tasks/get");
        script.reply(&follow_up, task(status));

        let wait = script.expect_after(millis(400), "tasks/result");
        failure.meet(&mut script, &wait);
        script.serve("tasks/get", task("failed"));
        if let (Busy, "working") = (failure, status) {
            let wait = script.expect_after(millis(1600), "tasks/result");
            failure.meet(&mut script, &wait);
            script.serve("tasks/get", task("failed"));
        }
        assert_matches!(script.done(call), Err(CallError::TaskFailed { .. }));
        script.assert_at_rest();
    });
}

#[test]
fn a_legacy_wait_may_break_any_number_of_times_while_the_server_answers_polls() {
    let mut script = Script::ready(LEGACY);
    let (call, wait) = follow(&mut script, tool_call(), task("working"));
    let mut wait = wait.unwrap();
    for _ in 0..50 {
        script.cut(&wait);
        wait = script.expect_after(millis(100), "tasks/result");
        let probe = script.expect_after(PROBE - millis(100), "tasks/get");
        script.reply(&probe, task("working"));
    }
    script.reply(&wait, text_result("done"));
    assert_eq!(text_of(script.done(call)), "done");
    script.assert_at_rest();
}

/// The event with which a 2025-11-25 task asks.
fn question(id: i64) -> String {
    let params = merged(confirm_json(), json!({ "_meta": { RELATED_TASK: { "taskId": "t" } } }));
    let request = json!({ "id": id, "method": "elicitation/create", "params": params });
    format!("data: {}\n\n", rpc(request))
}

/// A legacy task whose question is with the person, and the wait that brought it.
fn asking() -> (Script, CallId, Sent) {
    let mut script = Script::ready(LEGACY);
    let (call, wait) = follow(&mut script, tool_call(), task("working"));
    let wait = wait.unwrap();
    script.stream(&wait, question(1));
    (script, call, wait)
}

/// The wait breaks, and its repeat finds the session lost.
fn lose_session(script: &mut Script, wait: &Sent) {
    script.cut(wait);
    let again = script.expect_after(millis(100), "tasks/result");
    script.respond(&again, 404, &[], "");
}

/// The next session brings the question again, under the id 7.
fn ask_in_next_session(script: &mut Script) {
    let get = script.handshake("two");
    script.respond(&get, 405, &[], "");
    let [wait] = script.expect(["tasks/result"]);
    script.stream(&wait, question(7));
}

#[track_caller]
fn expect_the_one_answer(script: &mut Script) {
    let [answer] = script.expect(["POST"]);
    assert_has(&answer.body, json!({ "id": 7, "result": yes_json() }));
    assert_eq!(script.client.all(pick::input), []);
    assert_eq!(script.client.all(pick::withdrawn), []);
}

#[test]
fn a_tasks_question_stays_with_the_person_when_its_session_is_lost() {
    cases([true, false], |answers_meanwhile| {
        let (mut script, _, wait) = asking();
        lose_session(&mut script, &wait);
        script.advance(secs(10));
        if answers_meanwhile {
            script.client.answer(yes());
            ask_in_next_session(&mut script);
        } else {
            ask_in_next_session(&mut script);
            script.client.answer(yes());
        }
        expect_the_one_answer(&mut script);
    });
}

#[test]
fn an_answer_to_a_task_is_given_again_only_if_it_never_arrived() {
    let table = [
        (Some(503), true),
        (Some(404), true),
        (Some(502), false),
        (Some(202), false),
        (None, false),
    ];
    cases(table, |(status, is_reused)| {
        let (mut script, _, wait) = asking();
        script.client.answer(yes());
        let [answer] = script.expect(["POST"]);
        if status == Some(503) {
            script.respond(&answer, 503, &[], "");
        }
        lose_session(&mut script, &wait);
        match status {
            Some(503) => {}
            Some(status) => script.respond(&answer, status, &[], ""),
            None => script.cut(&answer),
        }
        ask_in_next_session(&mut script);
        if is_reused {
            expect_the_one_answer(&mut script);
        } else {
            script.expect([]);
            script.client.event(pick::input);
        }
    });
}

#[test]
fn the_next_session_waits_for_the_fate_of_an_answer() {
    let (mut script, _, wait) = asking();
    script.client.answer(yes());
    let [answer] = script.expect(["POST"]);
    lose_session(&mut script, &wait);
    let get = script.handshake("two");
    script.respond(&get, 405, &[], "");
    script.advance(secs(5));
    script.respond(&answer, 404, &[], "");
    let wait = script.expect_after(secs(1), "tasks/result");
    script.stream(&wait, question(7));
    expect_the_one_answer(&mut script);
}

#[test]
fn what_a_lost_session_says_late_is_not_taken_for_the_next_ones() {
    let mut script = Script::ready(LEGACY);
    let (_, wait) = follow(&mut script, tool_call(), task("working"));
    let (wait, (_, other), (_, refused)) =
        (wait.unwrap(), script.call(tool_call()), script.call(tool_call()));
    script.respond(&refused, 404, &[], "");
    let get = script.handshake("two");
    script.respond(&get, 405, &[], "");
    script.serve("tools/call", text_result("done"));

    script.stream(&wait, question(1));
    assert_eq!(script.client.all(pick::input), []);
    let wait = script.expect_after(millis(100), "tasks/result");
    script.stream(&wait, question(7));
    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 7 } });
    script.stream(&other, format!("data: {}\n\n", rpc(cancel)));
    script.client.answer(yes());
    expect_the_one_answer(&mut script);
}

#[test]
fn a_tasks_cancelled_question_is_withdrawn_unless_its_wait_breaks_too() {
    cases([true, false], |wait_breaks| {
        let (mut script, _, wait) = asking();
        let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
        script.data(&wait, format!("data: {}\n\n", rpc(cancel)));
        if !wait_breaks {
            script.advance(millis(500));
            return assert_eq!(script.client.all(pick::withdrawn).len(), 1);
        }
        script.cut(&wait);
        script.advance(secs(10));
        let [wait] = script.expect(["tasks/result"]);
        script.stream(&wait, question(7));
        script.client.answer(yes());
        expect_the_one_answer(&mut script);
    });
}

#[test]
fn a_tasks_answer_that_is_refused_for_good_ends_the_call() {
    let (mut script, call, _) = asking();
    script.client.answer(yes());
    let [answer] = script.expect(["POST"]);
    script.respond(&answer, 413, &[], "");
    assert_matches!(script.done(call), Err(CallError::Http { status: 413, .. }));
}
