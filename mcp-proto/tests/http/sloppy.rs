//! Servers and proxies that bend the rules of HTTP, or of the transport.

use crate::{script::*, support::*};

const HTML: (&str, &str) = ("content-type", "text/html");
const TEXT: (&str, &str) = ("content-type", "text/plain");

/// A client with a call that waits, and its `initialized` notification.
fn greeting() -> (Script, Sent) {
    let mut script = Script::new(client().revisions(LEGACY));
    script.start(tool_call());
    script.serve("initialize", initialized(LEGACY.as_str()));
    let [notice] = script.expect(["notifications/initialized"]);
    (script, notice)
}

#[track_caller]
fn assert_fails(script: &mut Script, call: CallId, why: &str) {
    let error = script.done(call).unwrap_err().to_string();
    assert!(error.contains(why), "{error}");
}

#[test]
fn any_success_acknowledges_a_notice_at_its_head() {
    let table: [(_, Headers<'_>, _); _] = [
        (200, &[EVENTS], ": open\n\n"),
        (200, &[JSON], r#"{"jsonrpc":"2.0","id":null,"result":{}}"#),
        (202, &[TEXT], "Accepted"),
        (204, &[], ""),
    ];
    cases(table, |(status, headers, body)| {
        let (mut script, notice) = greeting();
        script.head(&notice, status, headers);
        script.data(&notice, body);
        let [get] = script.expect(["GET"]);
        script.respond(&get, 405, &[], "");
        script.serve("tools/call", text_result("done"));
        script.advance(secs(1));
        script.assert_at_rest();
    });
}

#[test]
fn calls_do_not_wait_long_for_a_notice_that_gets_no_response() {
    let (mut script, notice) = greeting();
    let get = script.expect_after(millis(3500), "GET");
    script.stream(&get, "");
    script.serve("tools/call", text_result("done"));
    script.respond(&notice, 202, &[], "");
    script.expect([]);
}

#[test]
fn initialized_is_sent_again_only_after_a_passing_failure() {
    cases(
        [(None, true), (Some(503), true), (Some(500), false), (Some(400), false)],
        |(status, again)| {
            let (mut script, notice) = greeting();
            match status {
                Some(status) => script.respond(&notice, status, &[], ""),
                None => script.cut(&notice),
            }
            if again {
                let notice = script.expect_after(millis(500), "notifications/initialized");
                script.respond(&notice, 202, &[], "");
            }
            script.expect(["GET"]);
        },
    );
}

#[test]
fn a_connection_that_was_closed_after_the_probe_costs_one_more_attempt() {
    let mut script = Script::new(client());
    let [probe] = script.expect(["server/discover"]);
    script.respond(&probe, 400, &[], "");
    let [first] = script.expect(["initialize"]);
    script.cut(&first);
    let second = script.expect_after(secs(1), "initialize");
    script.cut(&second);
    assert_eq!(script.closed(), CallError::Unreachable("reset".into()));
}

#[test]
fn closing_waits_for_no_body() {
    let mut script = Script::ready(LEGACY);
    script.call(tool_call());
    script.close();
    for name in ["notifications/cancelled", "DELETE"] {
        let [sent] = script.expect([name]);
        script.stream(&sent, "");
    }
    script.assert_at_rest();
    assert!(script.transport.is_finished());
}

#[test]
fn a_reply_is_taken_under_any_label_and_before_its_body_ends() {
    let labels: [Headers<'_>; _] = [&[JSON], &[EVENTS], &[TEXT], &[HTML], &[]];
    let bodies = [
        "REPLY",
        "\u{feff}\r\n  REPLY\n",
        "{\"jsonrpc\":\"2.0\",\"method\":\"x\"}\nREPLY",
        "data: REPLY\n\n",
        "\u{feff}event: message\rdata: REPLY\r\r",
        "data: ping\n\ndata: {\"id\":\"a\",\"type\":\"beat\"}\n\ndata: REPLY\n\ndata: [DONE]\n\n",
    ];
    let text = r#"} ] \" \\"#;
    cases(bodies, |body| {
        for (headers, status) in labels.into_iter().zip([200, 200, 201, 200, 202]) {
            let mut script = Script::ready(MODERN);
            let (call, sent) = script.call(tool_call());
            script.head(&sent, status, headers);
            script.data(&sent, body.replace("REPLY", &sent.result(text_result(text)).to_string()));
            assert_eq!(text_of(script.done(call)), text);
            script.advance(secs(2));
            script.assert_at_rest();
        }
    });
}

#[test]
fn a_reply_needs_no_id_and_its_event_no_blank_line() {
    cases(["", "\n", "\r"], |end| {
        let mut script = Script::ready(LEGACY);
        let (call, sent) = script.call(tool_call());
        let reply = rpc(json!({ "id": null, "result": text_result("done") }));
        script.respond(&sent, 200, &[EVENTS], format!("data: {reply}{end}"));
        assert_eq!(text_of(script.done(call)), "done");
    });
}

#[test]
fn a_body_that_is_no_reply_fails_its_call_even_if_it_never_ends() {
    let table: [(_, Headers<'_>, _, _); _] = [
        (500, &[TEXT], "it broke".into(), "500: \"it broke\""),
        (400, &[EVENTS], format!("data: {}\n\n", error(Value::Null, -32602)), "with an error"),
        (200, &[HTML], "<!doctype html>".into(), "a web page"),
        (200, &[TEXT], "OK".into(), "not the reply"),
        (200, &[JSON], r#"{"status":"up"}"#.into(), "not the reply"),
        (200, &[JSON], rpc(json!({ "id": 99, "result": {} })).to_string(), "not the reply"),
        (202, &[], String::new(), "no stream is open"),
    ];
    cases(table, |(status, headers, body, why)| {
        let mut script = Script::ready(LEGACY);
        let (call, sent) = script.call(tool_call());
        script.head(&sent, status, headers);
        script.data(&sent, body);
        script.advance(secs(2));
        assert_fails(&mut script, call, why);
        script.assert_at_rest();
    });
}

#[test]
fn the_reply_to_a_202_is_awaited_for_as_long_as_the_get_stream_lasts() {
    let (mut script, get) = Script::listening();
    let [(first, sent), (second, other)] = [(); 2].map(|()| script.call(tool_call()));
    script.respond(&sent, 202, &[], "");
    script.respond(&other, 202, &[JSON], r#"{"status":"queued"}"#);
    script.data(&get, "id: a\n\n");
    script.cut(&get);
    let get = script.expect_after(secs(1), "GET");
    script.head(&get, 200, &[]);
    script.data(&get, format!("data: {}\n\n", sent.result(text_result("done"))));
    assert_eq!(text_of(script.done(first)), "done");

    script.cut(&get);
    let get = script.expect_after(secs(1), "GET");
    script.respond(&get, 400, &[], "");
    assert_fails(&mut script, second, "no stream is open");
}

#[test]
fn a_server_without_a_get_stream_is_not_asked_again() {
    let table: [(_, Headers<'_>, _); _] = [
        (200, &[HTML], "<html>"),
        (200, &[JSON], "{}"),
        (200, &[TEXT], "dev"),
        (204, &[], ""),
        (501, &[], ""),
    ];
    cases(table, |(status, headers, body)| {
        let mut script = Script::new(client().revisions(LEGACY));
        let get = script.handshake("one");
        script.respond(&get, status, headers, body);
        script.assert_at_rest();
    });
}

#[test]
fn a_lost_session_is_known_by_other_statuses_too() {
    let blaming = |id: Value| {
        let error = json!({ "code": -32000, "message": "No valid session ID" });
        rpc(json!({ "id": id, "error": error })).to_string()
    };
    let table = [
        (400, blaming(Value::Null), true),
        (400, "Unknown Session".into(), true),
        (410, String::new(), true),
        (400, blaming(3.into()), false),
        (400, "bad JSON".into(), false),
    ];
    cases(table, |(status, body, is_lost)| {
        let mut script = Script::ready(LEGACY);
        let (call, sent) = script.call(tool_call());
        script.respond(&sent, status, &[], body);
        if is_lost {
            let get = script.handshake("two");
            script.respond(&get, 405, &[], "");
            script.serve("tools/call", text_result("done"));
        }
        assert_eq!(script.done(call).is_ok(), is_lost);
        script.assert_at_rest();
    });
}

#[test]
fn an_answer_that_is_refused_ends_the_call_that_asked() {
    cases([400, 404, 413], |status| {
        let mut script = Script::ready(LEGACY);
        let [(call, sent), (_, other)] = [(); 2].map(|()| script.call(tool_call()));
        script.stream(&other, format!("data: {}\n\n", rpc(json!({ "id": 8, "method": "ping" }))));
        let [pong] = script.expect(["POST"]);
        script.respond(&pong, 400, &[], "");
        script.stream(
            &sent,
            format!("data: {}\n\n", rpc(json!({ "id": 9, "method": "roots/list" }))),
        );
        let [answer] = script.expect(["POST"]);
        script.respond(&answer, status, &[], "");
        let ended = if status == 404 { "the session has ended: " } else { "" };
        assert_fails(
            &mut script,
            call,
            &format!("not taken: {ended}the server answered with HTTP status {status}"),
        );
        assert_eq!([script.is_open(&sent), script.is_open(&other)], [false, true]);
        if status != 404 {
            let [cancel] = script.expect(["notifications/cancelled"]);
            assert_eq!(cancel.body["params"]["requestId"], sent.body["id"]);
        }
    });
}

#[test]
fn every_step_of_connecting_follows_every_kind_of_redirect() {
    cases([301, 302, 303, 307, 308], |status| {
        let mut script = Script::new(client().revisions(LEGACY));
        let follow = |script: &mut Script, name, to: &str| {
            let [first] = script.expect([name]);
            script.respond(&first, status, &[("location", to)], "");
            let [second] = script.expect([name]);
            assert_eq!((second.request.uri().path(), &second.body), (to, &first.body));
            second
        };
        let initialize = follow(&mut script, "initialize", "/a");
        let result = initialize.result(initialized(LEGACY.as_str()));
        script.respond(&initialize, 200, &[JSON, (SESSION, "one")], result);
        let notice = follow(&mut script, "notifications/initialized", "/b");
        script.respond(&notice, 202, &[], "");
        follow(&mut script, "GET", "/c");
        script.close();
        follow(&mut script, "DELETE", "/d");
    });
}

#[test]
fn a_redirect_that_leads_to_no_server_says_where_but_shows_no_key() {
    let key = "0123456789abcdef";
    let mut script = Script::new(client());
    script.transport = mcp_proto::http::Transport::new(format!("{URL}/{key}").parse().unwrap());
    let [probe] = script.expect(["server/discover"]);
    let location = format!("https://me:{key}@new.test/{key}/mcp/?key={key}");
    script.respond(&probe, 301, &[("location", &location)], "");
    let error = script.closed().to_string();
    assert!(error.contains("\"https://new.test/.../mcp/\"") && !error.contains(key), "{error}");

    let mut script = Script::new(client());
    for name in ["server/discover", "initialize"] {
        let [first] = script.expect([name]);
        assert_eq!(first.request.uri(), URL);
        script.respond(&first, 302, &[("location", "/login")], "");
        let [second] = script.expect([name]);
        script.respond(&second, 200, &[HTML], "<form>");
    }
    let error = script.closed().to_string();
    assert!(error.contains("a web page") && error.contains("mcp.test/login"), "{error}");
}

#[test]
fn http_with_sse_is_found_behind_any_verb_or_redirect() {
    let endpoint = "event: endpoint\ndata: messages?id=a|b\n\n";
    let mut script = Script::new(client());
    for name in ["server/discover", "initialize"] {
        let [sent] = script.expect([name]);
        script.stream(&sent, endpoint);
        assert!(!script.is_open(&sent));
    }
    let [get] = script.expect(["GET"]);
    script.respond(&get, 301, &[("location", "/sse/")], "");
    let [get] = script.expect(["GET"]);
    script.head(&get, 200, &[]);
    script.data(&get, endpoint);

    let [initialize] = script.expect(["initialize"]);
    assert_eq!(initialize.request.uri(), "https://mcp.test/sse/messages?id=a%7Cb");
    script.head(&initialize, 200, &[JSON]);
    script.data(&initialize, initialize.result(json!({ "ack": true })));
    script.advance(secs(10));
    script.data(&get, format!("data: {}\n\n", initialize.result(initialized("2024-11-05"))));
    let [notice] = script.expect(["notifications/initialized"]);
    script.respond(&notice, 202, &[], "");

    let (call, sent) = script.call(tool_call());
    script.respond(&sent, 200, &[JSON], error(sent.body["id"].clone(), -32602));
    assert_matches!(script.done(call), Err(CallError::Rpc(_)));
}

#[test]
fn a_stream_that_names_no_endpoint_does_not_hide_the_refusal() {
    let mut script = Script::new(client().revisions(LEGACY));
    let [initialize] = script.expect(["initialize"]);
    script.respond(&initialize, 400, &[], "no tenant");
    let [get] = script.expect(["GET"]);
    script.stream(&get, ": open\n\n");
    script.advance(secs(6));
    let error = script.closed().to_string();
    assert!(error.contains("no tenant") && error.contains("no endpoint"), "{error}");
    script.assert_at_rest();
}

#[test]
fn a_refusal_about_some_other_session_does_not_repeat_the_call() {
    let mut script = Script::ready(LEGACY);
    let (call, sent) = script.call(tool_call());
    script.respond(&sent, 400, &[JSON], r#"{"detail":"conference session 12 is full"}"#);
    assert_fails(&mut script, call, "is full");
    script.expect([]);
}

#[test]
fn a_body_that_is_no_reply_is_not_quoted() {
    let mut script = Script::ready(LEGACY);
    let (call, sent) = script.call(tool_call());
    script.respond(&sent, 200, &[JSON], r#"{"ok":false,"error":"bad token sesame"}"#);
    assert!(!script.done(call).unwrap_err().to_string().contains("sesame"));
}

#[test]
fn a_reply_is_taken_whatever_its_event_is_called() {
    let mut script = Script::ready(LEGACY);
    let (call, sent) = script.call(tool_call());
    script.stream(&sent, format!("event: done\ndata: {}\n\n", sent.result(text_result("ok"))));
    assert_eq!(text_of(script.done(call)), "ok");
}

#[test]
fn an_offer_of_revisions_is_followed_though_it_names_no_request() {
    let mut script = Script::new(client().revisions(Revisions::LEGACY));
    let [first] = script.expect(["initialize"]);
    let error = json!({ "code": -32602, "message": "no", "data": { "supported": ["2025-03-26"] } });
    script.respond(&first, 400, &[JSON], rpc(json!({ "id": null, "error": error })));
    script.serve("initialize", initialized("2025-03-26"));
    script.expect(["notifications/initialized"]);
}

#[test]
fn a_modern_server_that_was_restarting_is_probed_again() {
    let mut script = Script::new(client());
    let [probe] = script.expect(["server/discover"]);
    script.respond(&probe, 502, &[], "");
    let [handshake] = script.expect(["initialize"]);
    let error = json!({ "id": 2, "error": { "code": -32601, "message": "no" } });
    script.respond(&handshake, 404, &[JSON], rpc(error));
    script.expect(["server/discover"]);
}
