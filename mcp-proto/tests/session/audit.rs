//! Each request is reported once, when it or its call has ended.

use crate::support::*;

fn audited(revision: Revision) -> Raw<ServerSession> {
    let mut server = raw_server_with(server().audit(), revision);
    server.session.set_user(User::new("ada"));
    entries(&mut server);
    server
}

fn entries(server: &mut Raw<ServerSession>) -> Vec<AuditEntry> {
    server.all(picker!(ServerEvent::Audit(entry) => (**entry).clone()))
}

fn lines(server: &mut Raw<ServerSession>) -> Vec<String> {
    entries(server).iter().map(AuditEntry::to_string).collect()
}

#[test]
fn a_session_that_does_not_audit_reports_nothing() {
    let mut server = raw_server(LEGACY);
    server.rpc(Ping::NAME, json!({}));
    assert!(server.events().is_empty());
}

#[test]
fn what_the_session_answers_by_itself_is_reported() {
    let mut server = Raw::new(ServerSession::new(server().audit()));
    server.rpc(ListTools::NAME, json!({}));
    server.rpc(Initialize::NAME, initialize(LEGACY.as_str(), json!({})));
    server.rpc(GetTask::NAME, json!({ "taskId": "x\ny and the secret rest" }));
    server.send(json!({ "id": 7, "method": 3 }));
    let entries = entries(&mut server);
    let ends = entries.iter().map(|entry| match &entry.end {
        RequestEnd::Error(error) => (&*entry.method, error.code.0),
        other => (&*entry.method, i64::from(*other != RequestEnd::Answered)),
    });
    let expected =
        [(ListTools::NAME, -32602), (Initialize::NAME, 0), (GetTask::NAME, -32602), ("", -32600)];
    assert_eq!(Vec::from_iter(ends), expected);
    let shown = format!("{0} {0:?}", entries[2]);
    assert!(!shown.contains('\n') && !shown.contains("secret"), "{shown}");
}

#[test]
fn a_call_is_reported_with_its_user_its_time_and_its_end() {
    cases([LEGACY, MODERN], |revision| {
        let mut server = audited(revision);
        let [done, failed, _] =
            [1, 2, 3].map(|id| server.call(id, json!({ "arguments": { "pin": 1234 } })));
        server.advance(secs(3));
        assert!(entries(&mut server).is_empty());
        server.respond(done, "done");
        server.session.respond(server.now, failed, Ok(CallToolResult::error("no").into()));
        server.cancel(3);

        let entries = entries(&mut server);
        let ends = [
            RequestEnd::Answered,
            RequestEnd::ToolFailed,
            RequestEnd::Stopped(EndReason::Cancelled),
        ];
        assert_eq!(Vec::from_iter(entries.iter().map(|it| it.end.clone())), ends);
        for entry in entries {
            assert!(entry.user.is("ada") && entry.call.is_some());
            assert_eq!((entry.duration, entry.revision), (secs(3), Some(revision)));
            assert!(!format!("{entry} {entry:?}").contains("1234"));
        }
    });
}

#[test]
fn a_task_s_call_is_reported_when_the_task_ends() {
    cases([LEGACY, MODERN], |revision| {
        let mut server = audited(revision);
        let (task, _) = server.task();
        assert!(entries(&mut server).is_empty());
        server.rpc(GetTask::NAME, task.clone());
        server.rpc(CancelTask::NAME, task.clone());

        let mut entries = entries(&mut server);
        entries.sort_by_key(|entry| entry.method.clone());
        let [cancel, get, call] = entries.try_into().unwrap();
        for entry in [cancel, get] {
            assert!(!format!("{entry} {entry:?}").contains(task["taskId"].as_str().unwrap()));
            assert_eq!(
                (entry.target().as_deref(), &entry.end),
                (task["taskId"].as_str(), &RequestEnd::Answered)
            );
        }
        assert_eq!(call.task_id.as_deref(), task["taskId"].as_str());
        assert_eq!(call.end, RequestEnd::Stopped(EndReason::Cancelled));
    });
}

#[test]
fn a_retry_is_a_request_of_its_own() {
    let mut server = audited(MODERN);
    let call = server.call(1, json!({}));
    let ask = server.ask(call, Ask::new(confirm()).key("sure"));
    let state = server.sent()["result"]["requestState"].clone();
    assert!(entries(&mut server).is_empty());

    let retry = json!({ "requestState": state, "inputResponses": { "sure": yes_json() } });
    server.request(2, CallTool::NAME, merged(work(), retry));
    server.event(pick::answered(ask)).unwrap();
    server.respond(call, "done");
    let seen = entries(&mut server)
        .into_iter()
        .map(|it| (it.id.unwrap().as_i64(), it.call, it.is_continuation));
    assert_eq!(Vec::from_iter(seen), [(Some(1), Some(call), false), (Some(2), None, true)]);
}

#[test]
fn a_subscription_is_reported_once_and_its_reads_are_not() {
    let mut server = audited(MODERN);
    server.request(
        1,
        Listen::NAME,
        json!({ "notifications": { "resourceSubscriptions": ["a:1", "a:2"] } }),
    );
    server.allow_reads();
    assert!(entries(&mut server).is_empty());
    server.cancel(1);
    assert_eq!(lines(&mut server), [r#""ada" "subscriptions/listen": stopped (Cancelled)"#]);
}
