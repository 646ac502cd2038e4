//! A subscription opens only once each of its resources has been read.

use crate::support::*;

fn listen(uris: &[&str]) -> Value {
    json!({ "notifications": { "resourceSubscriptions": uris, "toolsListChanged": true } })
}

fn open(server: &mut Raw<ServerSession>, revision: Revision) -> Call {
    match revision {
        MODERN => server.request(1, Listen::NAME, listen(&["a:b"])),
        _ => server.request(1, Subscribe::NAME, json!({ "uri": "a:b" })),
    }
    server.event(pick::call)
}

fn read() -> Result<Reply, RpcError> {
    Ok(ReadResourceResult::new([ResourceContents::new("a:b").text("secret")]).into())
}

fn is_subscribed(server: &mut Raw<ServerSession>, uri: &str) -> bool {
    server.output();
    server.session.publish(&Change::Resource(uri.into()));
    !server.output().is_empty()
}

#[test]
fn nothing_of_the_read_reaches_the_client() {
    cases([LEGACY, MODERN], |revision| {
        let mut server = raw_server(revision);
        server.envelope["_meta"]["progressToken"] = json!(1);
        let call = open(&mut server, revision);
        assert_eq!((call.method(), call.target().as_deref()), (ReadResource::NAME, Some("a:b")));
        assert!(call.is_subscribing() && call.meta().is_some());

        server.session.progress(START, call.id(), 1);
        server.session.log(call.id(), LogMessage::new(LogLevel::Emergency, "secret"));
        server.session.notify(Some(call.id()), &Notification::raw("x/y", json!({}))).unwrap();
        let ask = server.ask(call.id(), confirm());
        assert_matches!(server.event(pick::answered(ask)), Err(CallError::InvalidRequest(_)));
        assert!(server.session.start_task(START, call.id()).is_err());
        server.expect_silence();
        assert!(!is_subscribed(&mut server, "a:b"));

        server.session.respond(START, call.id(), read());
        assert!(!server.sent().to_string().contains("secret"));
        assert!(is_subscribed(&mut server, "a:b"));
    });
}

#[test]
fn a_resource_that_is_not_found_is_left_out_of_the_acknowledgement() {
    let mut server = raw_server(MODERN);
    server.request(1, Listen::NAME, listen(&["a:1", "a:2", "a:1", "a:3"]));
    for outcome in [read(), Err(RpcError::resource_not_found("a:2")), read()] {
        server.expect_silence();
        let call = server.event(pick::call);
        server.session.respond(START, call.id(), outcome);
    }
    assert_has(&server.expect(ListenAcknowledged::NAME)["params"], listen(&["a:1", "a:3"]));
    assert_eq!(["a:1", "a:2"].map(|uri| is_subscribed(&mut server, uri)), [true, false]);
}

#[test]
fn any_other_failure_is_the_reply() {
    let missing = RpcError::resource_not_found("a:b");
    let table = [
        (LEGACY, missing, -32002),
        (LEGACY, RpcError::internal("no"), -32603),
        (MODERN, RpcError::internal("no"), -32603),
    ];
    cases(table, |(revision, error, code)| {
        let mut server = raw_server(revision);
        let call = open(&mut server, revision);
        server.session.respond(START, call.id(), Err(error));
        assert_has(&server.sent(), json!({ "id": 1, "error": { "code": code } }));
        assert!(!is_subscribed(&mut server, "a:b"));
        assert_eq!(server.session.leftovers(), [""; 0]);
    });
}

#[test]
fn cancelling_stops_the_read() {
    cases([LEGACY, MODERN], |revision| {
        let mut server = raw_server(revision);
        let call = open(&mut server, revision);
        server.cancel(1);
        assert_eq!(server.event(pick::ended(call.id())), EndReason::Cancelled);
        server.session.respond(START, call.id(), read());
        server.expect_silence();
        assert!(!is_subscribed(&mut server, "a:b"));
        assert_eq!((server.session.leftovers(), server.session.is_idle()), (vec![], true));
    });
}

#[test]
fn an_unsubscription_overtakes_only_what_came_before_it() {
    let mut server = raw_server(LEGACY);
    let first = open(&mut server, LEGACY);
    assert_eq!(server.rpc(Unsubscribe::NAME, json!({ "uri": "a:b" }))["result"], json!({}));
    let second = open(&mut server, LEGACY);
    for (call, expected) in [(first, false), (second, true)] {
        server.session.respond(START, call.id(), read());
        assert_eq!(server.sent()["result"], json!({}));
        assert_eq!(is_subscribed(&mut server, "a:b"), expected);
    }
}

#[test]
fn one_that_opens_after_input_has_ended_is_closed_at_once() {
    let mut server = raw_server(MODERN);
    let call = open(&mut server, MODERN);
    server.close(0);
    server.session.respond(START, call.id(), read());
    let expected = json!([{ "method": ListenAcknowledged::NAME }, { "id": 1, "result": {} }, { "method": Cancelled::NAME }]);
    assert_has(&json!(server.output()), expected);
    assert!(server.session.is_drained() && server.session.is_idle());
}

#[test]
fn the_limits_hold_for_those_that_open_at_once() {
    let config = server().limits(limits(|limits| limits.max_waiting = 1));
    cases([(1, -32600), (2, -32603)], |(second, code)| {
        let mut server = raw_server_with(config.clone(), MODERN);
        for id in [1, second] {
            server.request(id, Listen::NAME, listen(&["a:b"]));
        }
        server.allow_reads();
        let expected =
            json!([{ "method": ListenAcknowledged::NAME }, { "error": { "code": code } }]);
        assert_has(&json!(server.output()), expected);
    });
}
