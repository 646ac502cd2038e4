//! A task's TTL, which counts from its end.

use crate::support::*;

const ERAS: [Revision; 2] = [LEGACY, MODERN];
const HOUR: u64 = 3600;

fn ttl(server: &mut Raw<ServerSession>, id: &Value) -> Option<u64> {
    let task = server.rpc("tasks/get", id.clone())["result"].take();
    task["ttl"].as_u64().or(task["ttlMs"].as_u64()).map(|millis| millis / 1000)
}

#[test]
fn it_stops_no_work_and_what_is_reported_grows_to_match() {
    cases(ERAS, |revision| {
        let mut server = raw_server(revision);
        let (id, call) = server.task();
        let mut age = 0;
        for wait in [0, 1, HOUR, 48 * HOUR, 1000 * 24 * HOUR] {
            server.advance(secs(wait));
            age += wait;
            assert_eq!(ttl(&mut server, &id), Some(age + HOUR));
        }
        assert_matches!(&server.events()[..], []);

        server.respond(call, "ok");
        server.advance(secs(HOUR) - millis(1));
        assert_eq!(ttl(&mut server, &id), Some(age + HOUR));
        server.advance(millis(1));
        assert_eq!(ttl(&mut server, &id), None);
    });
}

#[test]
fn a_tool_s_own_is_the_default_and_raises_the_limit() {
    let mut rules = ToolRules::default();
    (rules.task_support, rules.task_ttl) = (Some(TaskSupport::Optional), Some(secs(48 * HOUR)));
    let asked = |seconds: u64| json!({ "ttl": seconds * 1000 });
    let all = [
        (MODERN, json!({}), 48 * HOUR),
        (LEGACY, json!({}), 48 * HOUR),
        (LEGACY, asked(5), 5),
        (LEGACY, asked(100 * HOUR), 48 * HOUR),
    ];
    cases(all, |(revision, task, granted)| {
        // A hook may have made it a task before its tool is known.
        for is_task_already in [false, true] {
            let mut server = raw_server(revision);
            let call = server.call(1, json!({ "task": task }));
            if is_task_already {
                server.session.start_task(START, call).unwrap();
            }
            _ = server.session.start_tool(START, call, &rules).unwrap();
            let id = json!({ "taskId": server.session.task_id(call) });
            server.output();
            assert_eq!(ttl(&mut server, &id), Some(granted));
        }
    });
}

#[test]
fn one_without_end_keeps_no_timer_busy() {
    let endless =
        limits(|it| (it.default_task_ttl, it.max_task_ttl) = (secs(u64::MAX), secs(u64::MAX)));
    let mut server = raw_server_with(server().limits(endless), MODERN);
    server.task();
    assert!(server.session.poll_timeout() > Some(START.mono + secs(HOUR)));
}

#[test]
fn a_task_s_question_waits_for_as_long_as_a_client_looks_at_it() {
    cases(ERAS, |revision| {
        let mut server = raw_server(revision);
        let (id, call) = server.task();
        let ask = server.ask(call, confirm());
        if revision == LEGACY {
            server.request("wait", "tasks/result", id.clone());
            server.advance(secs(100 * HOUR));
            server.cancel("wait");
        }
        for _ in 0..10 {
            server.advance(secs(HOUR / 2));
            assert_eq!(server.rpc("tasks/get", id.clone())["result"]["status"], "input_required");
        }

        // Once nobody does, the question fails. The handler goes on.
        server.advance(secs(HOUR) - millis(1));
        assert_matches!(&server.events()[..], []);
        server.advance(millis(1));
        assert_eq!(server.event(pick::answered(ask)), Err(CallError::Timeout(secs(HOUR))));
        assert_eq!(server.rpc("tasks/get", id)["result"]["status"], "working");
    });
}

#[test]
fn a_parked_call_that_is_working_is_kept() {
    let mut server = raw_server(MODERN);
    let call = server.call(1, json!({}));
    let ask = server.ask(call, Ask::new(confirm()).key("q"));
    let state = server.sent()["result"]["requestState"].take();
    let retry = json!({ "requestState": state, "inputResponses": { "q": yes_json() } });
    server.request(2, "tools/call", merged(work(), retry));
    server.event(pick::answered(ask)).unwrap();
    server.advance(secs(1000 * 24 * HOUR));
    server.respond(call, "ok");
    assert_has(&server.sent()["result"], text_result("ok"));
}

#[test]
fn a_task_is_listed_for_as_long_as_it_is_kept() {
    let mut server = raw_server(LEGACY);
    let (id, call) = server.task();
    server.advance(secs(1000 * 24 * HOUR));
    server.respond(call, "ok");
    server.advance(secs(HOUR - 1));
    assert_has(&server.rpc("tasks/list", json!({}))["result"], json!({ "tasks": [id] }));
    server.advance(secs(1));
    assert_eq!(server.rpc("tasks/list", json!({}))["result"], json!({ "tasks": [] }));
}
