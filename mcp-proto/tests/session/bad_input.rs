//! Framing, broken envelopes and the end of input. The session lives on, and no call is lost.

use crate::support::*;

const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
const ODD_TEXT: &str = "é 世界 🎉 \u{2028} \u{2029} \u{85}";

#[track_caller]
fn expect_alive(server: &mut Raw<ServerSession>) {
    server.write(format!("{PING}\n"));
    assert_eq!(server.sent(), json!({ "jsonrpc": "2.0", "id": 1, "result": {} }));
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

fn call_line(arguments: &str) -> String {
    let params = format!(r#"{{"name":"work","arguments":{{"a":{arguments}}}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{params}}}"#) + "\n"
}

#[test]
fn line_ends_empty_lines_and_a_byte_order_mark_are_tolerated() {
    let mut server = Raw::new(ServerSession::new(server()));
    server.write(format!("\u{feff}{PING}\r\n\r\n\n  \n{PING}\r\n{PING}"));
    server.close(0);
    assert_has(
        &json!(server.output()),
        json!([{ "result": {} }, { "result": {} }, { "result": {} }]),
    );
}

#[test]
fn text_is_unchanged_however_it_is_cut_and_however_large() {
    for (text, piece) in [(ODD_TEXT.to_owned(), 1), ("x".repeat(8 << 20), 1 << 16)] {
        let mut server = raw_server(LEGACY);
        call_line(&format!("\"{text}\""))
            .as_bytes()
            .chunks(piece)
            .for_each(|bytes| server.write(bytes));
        assert!(value(&server.event(pick::call).arguments().unwrap())["a"] == text);

        let mut client = raw_client(LEGACY);
        let (call, request) = client.call(tool_call());
        let reply = json!({ "result": text_result(&text), "jsonrpc": "2.0", "id": request["id"] });
        format!("{reply}\r\n").as_bytes().chunks(piece).for_each(|bytes| client.write(bytes));
        assert!(text_of(client.done(call)) == text);
    }
}

#[test]
fn a_line_that_is_no_message_gets_an_error_before_or_after_the_handshake() {
    let table: [(&[u8], _); 7] = [
        (b"starting up...", -32700),
        (br#"{"jsonrpc":"2.0","meth"#, -32700),
        (b"\xff\xfe", -32700),
        (b"42", -32600),
        (b"null", -32600),
        (b"[]", -32600),
        (b"{}", -32600),
    ];
    cases(table, |(line, code)| {
        for mut server in [Raw::new(ServerSession::new(server())), raw_server(LEGACY)] {
            server.write([line, b"\n"].concat());
            let reply = server.sent();
            assert_eq!(
                (reply.get("id"), &reply["error"]["code"]),
                (Some(&Value::Null), &json!(code))
            );
            assert_matches!(&server.events()[..], [ServerEvent::PeerMisbehaved { .. }]);
            expect_alive(&mut server);
        }
    });
}

#[test]
fn a_bad_request_gets_an_error_under_its_own_id() {
    let call = |params| json!({ "jsonrpc": "2.0", "method": "tools/call", "params": params });
    let table = [
        (json!({ "method": "ping" }), -32600),
        (json!({ "jsonrpc": "1.0", "method": "ping" }), -32600),
        (json!({ "jsonrpc": "2.0", "method": 12345 }), -32600),
        (call(json!("oops")), -32600),
        (call(json!({})), -32602),
        (call(json!({ "name": 3 })), -32602),
        (call(json!({ "name": "work", "arguments": "text" })), -32602),
        (call(json!({ "name": "work", "task": { "ttl": "long" } })), -32602),
        (
            json!({ "jsonrpc": "2.0", "method": "logging/setLevel", "params": { "level": "loud" } }),
            -32602,
        ),
        (json!({ "jsonrpc": "2.0", "method": "resources/subscribe" }), -32602),
        (json!({ "jsonrpc": "2.0", "method": "tasks/get" }), -32602),
        (json!({ "jsonrpc": "2.0", "method": "initialize" }), -32600),
    ];
    cases(table, |(message, code)| {
        let mut server = raw_server(LEGACY);
        server.write(format!("{}\n", merged(message, json!({ "id": "x" }))));
        assert_has(&server.sent(), json!({ "id": "x", "error": { "code": code } }));
        expect_alive(&mut server);
        assert!(server.session.is_idle());
    });
}

#[test]
fn null_counts_as_absent() {
    let mut server = raw_server(LEGACY);
    server.send(json!({ "id": 1, "method": "ping", "params": null }));
    assert_eq!(server.sent()["result"], json!({}));
    for params in [Value::Null, json!({ "cursor": null, "_meta": null })] {
        server.send(json!({ "id": 2, "method": "tools/list", "params": params }));
        assert_eq!(server.event(pick::call).parse(), Ok(ListTools::new()));
    }
    server.request(3, "tools/call", json!({ "name": "work", "arguments": null, "task": null }));
    let call = server.event(pick::call);
    assert_eq!((call.arguments(), call.wants_task()), (None, false));
}

#[test]
fn what_is_not_a_request_gets_no_reply() {
    let messages = [
        json!({ "method": "notifications/unknown" }),
        json!({ "method": "notifications/cancelled" }),
        json!({ "method": "notifications/cancelled", "params": "oops" }),
        json!({ "method": "notifications/cancelled", "params": { "requestId": {} } }),
        json!({ "method": "notifications/cancelled", "params": { "requestId": 99 } }),
        json!({ "method": "notifications/progress", "params": { "progressToken": 9, "progress": 1 } }),
        json!({ "id": 99, "result": {} }),
        json!({ "id": 99, "result": "done" }),
        json!({ "id": null, "error": { "code": -32700, "message": "no" } }),
    ];
    cases(messages, |message| {
        let mut server = raw_server(LEGACY);
        server.send(message);
        expect_alive(&mut server);
    });
}

#[test]
fn deep_nesting_is_served_up_to_the_limit_and_then_refused_under_its_id() {
    let mut server = raw_server(LEGACY);
    server.write(call_line(&nested(120)));
    assert_eq!(
        server.event(pick::call).arguments().unwrap().get("a").unwrap().as_str(),
        nested(120)
    );
    server.write(call_line(&nested(100_000)));
    assert_has(&server.sent(), json!({ "id": 2, "error": { "code": -32600 } }));
    expect_alive(&mut server);
}

#[test]
fn a_line_over_the_size_limit_is_refused_once_and_skipped() {
    let small = limits(|limits| limits.max_message_size = 1000);
    let mut server = raw_server_with(server().limits(small.clone()), LEGACY);
    let line = call_line(&format!("\"{}\"", "x".repeat(10_000)));
    line.as_bytes().chunks(100).for_each(|bytes| server.write(bytes));
    assert_has(&server.sent(), json!({ "id": 2, "error": { "code": -32600 } }));
    expect_alive(&mut server);

    let mut client = raw_client_with(client().limits(small), LEGACY);
    let (call, request) = client.call(tool_call());
    client.reply(&request, text_result(&"x".repeat(10_000)));
    assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(how)) if how.contains("1000 bytes"));
}

#[test]
fn calls_that_were_read_before_the_end_of_input_get_five_seconds_to_finish() {
    let mut server = raw_server(LEGACY);
    let [quick, asking, slow] = [1, 2, 3].map(|id| server.call(id, json!({})));
    let ask = server.ask(asking, confirm());
    server.sent();
    server.close(0);
    for ask in [ask, server.ask(asking, confirm())] {
        assert_matches!(server.event(pick::answered(ask)), Err(CallError::Closed(_)));
    }
    server.advance(millis(4999));
    server.respond(quick, "ok");
    server.respond(asking, "ok");
    assert_has(
        &json!(server.output()),
        json!([{ "id": 1, "result": {} }, { "id": 2, "result": {} }]),
    );
    assert!(!server.session.is_drained());

    server.advance(millis(1));
    assert_eq!(server.event(pick::ended(slow)), EndReason::Closed);
    assert_has(&server.sent(), json!({ "id": 3, "error": { "code": -32603 } }));
    assert!(server.session.is_drained() && server.session.is_idle());
}

#[test]
fn a_task_does_not_keep_a_server_from_draining() {
    cases([LEGACY, MODERN], |revision| {
        let mut server = raw_server(revision);
        let (_, call) = server.task();
        server.close(0);
        assert!(server.session.is_drained() && !server.session.is_idle());
        server.session.shut_down(START);
        assert_eq!(server.all(pick::ended(call)), [EndReason::Closed]);
        server.expect_silence();
        assert!(server.session.is_idle());
    });
}

#[test]
fn a_client_skips_a_servers_stray_output_and_sends_nothing_back() {
    let noise = "Listening...\n\x1b[32mINFO\x1b[0m up\n\n{\"level\":\"info\"}\n[1]\n\
        {\"error\":\"disk\"}\n{\"id\":1,\"msg\":\"a\"}\n{\"id\":2,\"method\":\"GET\"}\n";
    let mut client = Raw::new(ClientSession::new(START, client()));
    let (call, probe) = client.call(tool_call());
    client.write(noise);
    client.expect_silence();
    client.reply(&probe, discovered());
    let request = client.expect("tools/call");
    client.write(noise);
    client.reply(&request, text_result("ok"));
    assert_eq!(text_of(client.done(call)), "ok");
    client.expect_silence();
}

#[test]
fn a_malformed_response_fails_its_call_at_once() {
    let responses =
        [json!({ "result": "done" }), json!({ "result": null }), json!({ "error": "no" })];
    cases(responses, |response| {
        let mut client = raw_client(LEGACY);
        let (call, request) = client.call(tool_call());
        client.send(merged(json!({ "id": request["id"] }), response));
        assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(_)));
        client.expect_silence();
    });
}

#[test]
fn a_server_that_exits_half_way_through_a_reply_fails_the_call_at_once() {
    let mut client = raw_client(LEGACY);
    let (call, request) = client.call(tool_call());
    client.write(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{"con"#, request["id"]));
    client.close(0);
    assert_matches!(client.done(call), Err(CallError::Closed(_)));
    assert!(client.session.is_idle() && client.session.fallback().is_none());
}

#[test]
fn a_client_answers_a_legacy_servers_bad_request_and_ignores_any_from_a_modern_one() {
    let mut legacy = raw_client(LEGACY);
    assert_eq!(legacy.rpc("x/unknown", json!({}))["error"]["code"], -32601);
    legacy.send(json!({ "id": 5, "method": "roots/list", "params": "oops" }));
    assert_has(&legacy.sent(), json!({ "id": 5, "error": { "code": -32600 } }));

    let mut modern = raw_client(MODERN);
    modern.request(1, "elicitation/create", confirm_json());
    assert_matches!(&modern.events()[..], [ClientEvent::PeerMisbehaved { .. }]);
    modern.expect_silence();
}

#[test]
fn an_oversized_line_is_refused_under_an_id_that_comes_last() {
    let small = limits(|limits| limits.max_message_size = 1000);
    let large = format!(r#"{{"text":"{}","id":99}}"#, r#",\"id\":98}"#.repeat(1000));
    let ends = [r#""jsonrpc":"2.0","id":2}"#, "\"id\" : 2, \"jsonrpc\":\"2.0\" }\r"];
    cases(ends.into_iter().flat_map(|end| [(end, 7), (end, usize::MAX)]), |(end, piece)| {
        let request = format!("{{\"method\":\"ping\",\"params\":{large},{end}\n");
        let mut server = raw_server_with(server().limits(small.clone()), LEGACY);
        request.as_bytes().chunks(piece).for_each(|bytes| server.write(bytes));
        assert_has(&server.sent(), json!({ "id": 2, "error": { "code": -32600 } }));
        expect_alive(&mut server);

        let mut client = raw_client_with(client().limits(small.clone()), LEGACY);
        let (call, _) = client.call(tool_call());
        let both = format!("{request}{{\"result\":{large},{end}\n");
        both.as_bytes().chunks(piece).for_each(|bytes| client.write(bytes));
        assert_has(&client.sent(), json!({ "id": 2, "error": { "code": -32600 } }));
        assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(how)) if how.contains("1000 bytes"));
    });
}

#[test]
fn an_endless_line_is_not_kept_and_a_nested_id_is_not_its_own() {
    let small = limits(|limits| limits.max_message_size = 1000);
    let mut server = raw_server_with(server().limits(small), LEGACY);
    server.write(r#"{"jsonrpc":"2.0","method":"ping","params":{"a":""#);
    (0..1000).for_each(|_| server.write("x".repeat(1000)));
    assert!(format!("{:?}", server.session).len() < 100_000);
    server.write("\",\"id\":2}}\n");
    assert_eq!(server.sent().get("id"), Some(&Value::Null));
}

#[test]
fn a_log_line_with_an_id_and_an_error_is_no_response() {
    let mut client = raw_client(LEGACY);
    let (call, request) = client.call(tool_call());
    for line in [json!({ "level": "error", "error": "retrying" }), json!({ "result": "ok" })] {
        client.write(format!("{}\n", merged(line, json!({ "id": request["id"] }))));
    }
    assert!(client.all(pick::done(call)).is_empty());
    client.write(format!("{}\n", json!({ "id": request["id"], "result": {} })));
    assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(_)));
}

#[test]
fn a_peers_text_is_shown_escaped_once_and_cut_short() {
    let text = format!("é\x1b[2J\n\u{9b}{}", "x".repeat(100_000));
    let mut client = raw_client(LEGACY);
    let (call, request) = client.call(tool_call());
    client.send(json!({ "id": request["id"], "error": { "code": 1, "message": text } }));
    let error = client.done(call).unwrap_err();
    assert_matches!(&error, CallError::Rpc(error) if error.message == text);
    client.notify(LogMessage::NAME, json!({ "level": text, "data": 1 }));
    let event = client.event(picker!(ClientEvent::PeerMisbehaved { how, .. } => how.clone()));

    let errors = [error, CallError::PeerMisbehaved(event.clone()), CallError::TaskNotFound(text)];
    cases(errors.iter().map(CallError::to_string).chain([event]), |shown| {
        assert!(shown.contains(r"é\u{1b}[2J\n\u{9b}x") && shown.len() < 2100);
    });
}
