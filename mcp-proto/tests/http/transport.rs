//! A client's requests: finding the server's era, and what each response does to a call.

use crate::{script::*, support::*};

fn unsupported(id: &Value, supported: &[Revision]) -> Value {
    let mut reply = error(id.clone(), -32022);
    reply["error"]["data"] = json!({ "supported": supported, "requested": MODERN });
    reply
}

#[test]
fn whatever_an_old_server_makes_of_the_probe_leads_to_the_handshake() {
    let table: [(_, Headers<'_>, _); _] = [
        (400, &[JSON, (SESSION, "stray")], error("server-error", -32600).to_string()),
        (400, &[JSON], error(Value::Null, -32000).to_string()),
        (400, &[JSON], unsupported(&json!(1), &[LEGACY]).to_string()),
        (200, &[JSON, (SESSION, "stray")], error(1, -32601).to_string()),
        (200, &[EVENTS], format!("id: 1\ndata: {}\n\n", error(1, -32602))),
        (200, &[EVENTS], "id: 1\n\n".into()),
        (200, &[], "<html>".into()),
        (202, &[], String::new()),
        (400, &[], "Bad Request: no session".into()),
        (404, &[], String::new()),
        (500, &[], String::new()),
    ];
    cases(table, |(status, headers, body)| {
        let mut script = Script::new(client());
        let [probe] = script.expect(["server/discover"]);
        script.respond(&probe, status, headers, body);
        script.handshake("one");
        assert_eq!(script.client.session.server().unwrap().revision, LEGACY);
    });

    let mut script = Script::new(client());
    let [probe] = script.expect(["server/discover"]);
    script.expect_after(secs(5), "initialize");
    assert!(!script.is_open(&probe));
}

#[test]
fn a_failure_that_says_nothing_of_the_era_ends_the_connection() {
    let table = [(401, -32000), (429, -32000), (503, -32603), (400, -32020)];
    cases(table, |(status, code)| {
        let mut script = Script::new(client());
        let [probe] = script.expect(["server/discover"]);
        script.respond(&probe, status, &[JSON], error(1, code));
        match script.closed() {
            CallError::Http { status: got, .. } => assert_eq!(got, status),
            other => assert_matches!(other, CallError::Rpc(e) if (status, e.code.0) == (400, code)),
        }
        script.assert_at_rest();
        assert!(script.transport.is_finished());
    });
}

#[test]
fn a_probe_that_is_blocked_or_crashes_its_server_leads_to_initialize() {
    cases([403, 502], |status| {
        let mut script = Script::new(client());
        let [probe] = script.expect(["server/discover"]);
        script.respond(&probe, status, &[], "no");
        let [handshake] = script.expect(["initialize"]);
        script.respond(&handshake, status, &[], "no");
        assert_matches!(script.closed(), CallError::Http { status: got, .. } if got == status);
    });
}

#[test]
fn a_request_has_the_headers_of_its_era() {
    let names = [VERSION, SESSION, "mcp-method", "mcp-name"];
    let table = [
        (LEGACY, [Some("2025-11-25"), Some("one"), None, None]),
        (MODERN, [Some("2026-07-28"), None, Some("resources/read"), Some("file:///a")]),
    ];
    cases(table, |(revision, values)| {
        let mut script = Script::ready(revision);
        for _ in 0..2 {
            let (_, sent) = script.call(Request::new(&ReadResource::new("file:///a")));
            assert_eq!(names.map(|name| sent.header(name)), values);
            assert_eq!(sent.header("accept"), Some("application/json, text/event-stream"));
            assert_eq!(sent.header("content-type"), Some("application/json"));
            script.respond(&sent, 200, &[JSON, (SESSION, "stray")], sent.result(json!({})));
        }
        script.assert_at_rest();
    });
}

#[test]
fn a_reply_is_found_among_whatever_else_a_stream_has() {
    cases([LEGACY, MODERN], |revision| {
        let mut script = Script::ready(revision);
        let (call, sent) = script.call(tool_call());
        script
            .stream(&sent, ": hello\r\n\r\nid: 1\r\ndata:\r\n\r\nevent: other\r\ndata: x\r\n\r\n");
        script.data(&sent, format!("data: {}\n\n", rpc(json!({ "method": "x", "params": 1 }))));
        let reply = format!("{:#}", sent.result(text_result("done")));
        script.data(&sent, format!("data:{}\r\n\r\n", reply.replace('\n', "\r\ndata:")));
        assert_eq!(text_of(script.done(call)), "done");

        // The stream gets a moment to end by itself, which saves its connection.
        assert!(script.is_open(&sent));
        script.advance(secs(1));
        script.assert_at_rest();
    });
}

#[test]
fn a_bad_response_ends_a_tool_call_at_once_and_for_good() {
    let large = "x".repeat(2000);
    let table: [(_, Headers<'_>, _, _); _] = [
        (500, &[], "it broke".into(), "HTTP status 500"),
        (500, &[JSON], error(Value::Null, -32603).to_string(), "answered with an error"),
        (400, &[JSON], error("server-error", -32600).to_string(), "answered with an error"),
        (200, &[JSON], error(Value::Null, -32600).to_string(), "answered with an error"),
        (401, &[], String::new(), "401: Unauthorized"),
        (200, &[], "<html>".into(), "a web page"),
        (200, &[JSON], r#"{"jsonrpc":"2.0","result":{"#.into(), "malformed"),
        (202, &[], String::new(), "ended without a reply"),
        (200, &[EVENTS], ": nothing\n\n".into(), "ended without a reply"),
        (200, &[JSON], format!("[{large}"), "max_message_size"),
        (200, &[EVENTS], format!("id: 1\ndata: {large}\n\n"), "max_message_size"),
    ];
    cases(table, |(status, headers, body, why)| {
        for revision in [LEGACY, MODERN] {
            let config = client().limits(limits(|limits| limits.max_message_size = 1000));
            let mut script = Script::ready_with(config, revision);
            let (call, sent) = script.call(tool_call());
            script.respond(&sent, status, headers, &body);
            assert_matches!(script.done(call), Err(error) if error.to_string().contains(why));
            script.assert_at_rest();
        }
    });
}

#[test]
fn a_broken_stream_repeats_only_what_is_harmless_to_run_twice() {
    let table = [
        (Request::new(&ListTools::new()), true),
        (Request::new(&ReadResource::new("file:///a")), true),
        (tool_call().repeatable(), true),
        (tool_call(), false),
        (Request::raw("custom", Json::default()), false),
    ];
    cases(table, |(request, is_repeated)| {
        // A modern stream is not resumed, even if it has ids.
        for (revision, events) in [(LEGACY, ""), (MODERN, "id: 1\n\n")] {
            let mut script = Script::ready(revision);
            let (call, mut sent) = script.call(request.clone());
            for pause in [100, 400, 1600].into_iter().filter(|_| is_repeated) {
                script.stream(&sent, events);
                script.cut(&sent);
                let again = script.expect_after(millis(pause), request.method());
                assert_ne!(again.body["id"], sent.body["id"]);
                sent = again;
            }
            script.cut(&sent);
            assert_eq!(script.done(call).unwrap_err(), CallError::Transport("reset".into()));
            script.assert_at_rest();
        }
    });
}

#[test]
fn a_legacy_stream_is_resumed_after_its_retry_time() {
    let mut script = Script::ready(LEGACY);
    let (call, mut sent) = script.call(tool_call());
    for (events, last) in
        [("id: a\nretry: 700\ndata:\n\n", "a"), ("", "a"), ("id: b\n\nid: c", "b")]
    {
        script.respond(&sent, 200, &[EVENTS], events);
        sent = script.expect_after(millis(700), "GET");
        assert_eq!([sent.header("last-event-id"), sent.header(SESSION)], [Some(last), Some("one")]);
    }
    let reply = rpc(json!({ "id": 3, "result": text_result("done") }));
    script.respond(&sent, 200, &[EVENTS], format!("id: d\ndata: {reply}\n\n"));
    assert_eq!(text_of(script.done(call)), "done");
    script.assert_at_rest();
}

#[test]
fn resuming_is_given_up_when_refused_or_after_a_few_failures() {
    cases([(400, 1), (404, 1), (405, 1), (503, 4)], |(status, attempts)| {
        let mut script = Script::ready(LEGACY);
        let (call, sent) = script.call(tool_call());
        script.respond(&sent, 200, &[EVENTS], "id: a\n\n");
        for _ in 0..attempts {
            script.advance(secs(2));
            let [get] = script.expect(["GET"]);
            script.respond(&get, status, &[], "");
        }
        assert_matches!(script.done(call), Err(CallError::Transport(e)) if e.contains("resumed"));
        script.assert_at_rest();
    });
}

#[test]
fn a_request_refused_for_a_revision_that_is_on_offer_is_repeated_once() {
    let mut script = Script::ready(MODERN);
    let call = script.start(tool_call());
    for _ in 0..2 {
        let [sent] = script.expect(["tools/call"]);
        script.respond(&sent, 400, &[JSON], unsupported(&sent.body["id"], &[MODERN]));
    }
    assert_matches!(script.done(call), Err(CallError::Rpc(e)) if e.code.0 == -32022);
    script.assert_at_rest();
}

#[test]
fn cancelling_drops_the_exchange_and_tells_a_legacy_server() {
    cases([(MODERN, false), (LEGACY, false), (LEGACY, true)], |(revision, is_resting)| {
        let mut script = Script::ready(revision);
        let (call, sent) = script.call(tool_call());
        script.stream(&sent, "id: a\nretry: 18446744073709551615\n\n");
        if is_resting {
            script.cut(&sent);
        }
        script.client.session.cancel(START, call);
        if revision == LEGACY {
            let [cancel] = script.expect(["notifications/cancelled"]);
            assert_eq!(cancel.body["params"]["requestId"], sent.body["id"]);
            script.respond(&cancel, 202, &[], "");
        }
        script.assert_at_rest();
    });
}

#[test]
fn redirects_are_followed_within_the_origin_only() {
    let table = [
        (307, "mcp/", Some("https://mcp.test/v1/mcp/")),
        (308, "https://MCP.test:443/v2?a=b", Some("https://MCP.test:443/v2?a=b")),
        (307, "//other.test/mcp", None),
        (307, "https://mcp.test@other.test/mcp", None),
        (307, "https://mcp.test:444/mcp", None),
        (307, "http://mcp.test/mcp", Some("https://mcp.test/mcp")),
        (307, "http://mcp.test:8000/mcp", None),
        (301, "/a b#c", Some("https://mcp.test/a%20b")),
        (302, "/v2", Some("https://mcp.test/v2")),
        (303, "/v2", None),
    ];
    cases(table, |(status, location, target)| {
        let mut script = Script::ready(MODERN);
        for (call, sent) in [script.call(tool_call()), script.call(tool_call())] {
            script.respond(&sent, status, &[("location", location)], "");
            let Some(target) = target else {
                assert_matches!(script.done(call), Err(CallError::Http { status: s, .. }) if s == status);
                continue;
            };
            let moved = script.serve("tools/call", text_result("done"));
            assert_eq!((moved.request.uri().to_string(), moved.body), (target.into(), sent.body));
        }
        script.assert_at_rest();
    });
}

#[test]
fn only_a_redirect_of_the_handshake_moves_the_endpoint_and_a_loop_ends() {
    let mut script = Script::new(client());
    let [probe] = script.expect(["server/discover"]);
    script.respond(&probe, 307, &[("location", "/v2")], "");
    script.serve("server/discover", discovered());
    let call = script.start(tool_call());
    for path in ["/v2", "/away", "/away", "/away"] {
        let [sent] = script.expect(["tools/call"]);
        assert_eq!(sent.request.uri().path(), path);
        script.respond(&sent, 307, &[("location", "/away")], "");
    }
    assert_matches!(script.done(call), Err(CallError::Http { status: 307, .. }));
    assert_eq!(script.call(tool_call()).1.request.uri().path(), "/v2");
}

/// A client whose POSTs have been refused, and its GET for the stream of HTTP+SSE.
fn seeking(status: u16) -> (Script, Sent) {
    let mut script = Script::new(client());
    for method in ["server/discover", "initialize"] {
        let [sent] = script.expect([method]);
        script.respond(&sent, status, &[], "");
    }
    let [get] = script.expect(["GET"]);
    (script, get)
}

#[test]
fn the_client_falls_back_to_http_with_sse() {
    cases([(400, true), (404, true), (405, false)], |(status, server_leaves)| {
        let (mut script, get) = seeking(status);
        let call = script.start(tool_call());
        script.stream(&get, "event: endpoint\r\ndata: /messages?session=1\r\n\r\n");
        for (method, result) in [
            ("initialize", Some(initialized("2024-11-05"))),
            ("notifications/initialized", None),
            ("tools/call", Some(text_result("done"))),
        ] {
            let [sent] = script.expect([method]);
            assert_eq!(sent.request.uri(), "https://mcp.test/messages?session=1");
            script.respond(&sent, 202, &[], "Accepted");
            if let Some(result) = result {
                script.data(&get, format!("event: message\ndata: {}\n\n", sent.result(result)));
            }
        }
        assert_eq!(text_of(script.done(call)), "done");

        if server_leaves {
            script.cut(&get)
        } else {
            script.close()
        }
        assert_matches!(script.closed(), CallError::Closed(_));
        script.assert_at_rest();
        assert!(script.transport.is_finished());
    });
}

#[test]
fn a_fallback_that_leads_nowhere_says_why() {
    let table: [(_, Headers<'_>, _, _); _] = [
        (200, &[EVENTS], "event: endpoint\ndata: https://other.test/\n\n", "its own origin"),
        (200, &[], "<html>", "status 404"),
        (405, &[], "", "status 404"),
        (401, &[], "", "status 401"),
    ];
    cases(table, |(status, headers, body, why)| {
        let (mut script, get) = seeking(404);
        script.respond(&get, status, headers, body);
        assert_matches!(script.closed(), error if error.to_string().contains(why));
        script.assert_at_rest();
    });
}

#[test]
fn a_modern_server_is_not_taken_for_one_on_http_with_sse() {
    cases([json!(1), json!(null)], |id| {
        let mut script = Script::new(client().revisions(LEGACY));
        let [initialize] = script.expect(["initialize"]);
        script.respond(&initialize, 400, &[JSON], unsupported(&id, &[MODERN]));
        script.assert_at_rest();
        assert_matches!(script.closed(), CallError::NoCommonRevision { .. });
    });
}

#[test]
fn a_server_that_never_responds_is_unreachable() {
    cases([(MODERN, "server/discover"), (LEGACY, "initialize")], |(revision, method)| {
        let mut script = Script::new(client().revisions(revision));
        let [sent] = script.expect([method]);
        script.cut(&sent);
        assert_eq!(script.closed(), CallError::Unreachable("reset".into()));
        script.assert_at_rest();
    });
}

#[test]
fn an_oversized_reply_on_a_shared_stream_fails_its_call_only() {
    let mut limits = Limits::default();
    limits.max_message_size = 1000;
    let mut script = Script::new(client().revisions(LEGACY).limits(limits));
    let get = script.handshake("one");
    script.stream(&get, "");
    let (call, sent) = script.call(tool_call());
    script.data(&get, format!("data: {}\n\n", sent.result(text_result(&"x".repeat(2000)))));
    assert!(script.done(call).unwrap_err().to_string().contains("larger than 1000 bytes"));
    assert!(script.is_open(&get));
}
