//! Peers that bend the rules. We take what has one meaning, and what we cannot take ends in a cause.

use crate::support::*;

fn reply_line(to: &Value, result: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": to["id"], "result": result }).to_string()
}

fn list_tools(revision: Revision, page: Value) -> (Raw<ClientSession>, Result<Value, CallError>) {
    let mut client = raw_client(revision);
    let (call, request) = client.call(Request::new(&ListTools::new()).all_pages());
    client.reply(&request, page);
    let list = client.done(call).map(|list| json!(list.parse::<ListToolsResult>().unwrap()));
    (client, list)
}

/// A client whose one call has followed another that was answered.
fn calling() -> (Raw<ClientSession>, CallId, Value) {
    let mut client = raw_client(LEGACY);
    let (_, ping) = client.call(Request::new(&Ping::new()));
    client.reply(&ping, json!({}));
    let (call, request) = client.call(tool_call());
    (client, call, request)
}

#[test]
fn our_ids_and_tokens_may_come_back_in_another_spelling() {
    cases([r#""2""#, "2.0"], |two| {
        let mut client = raw_client(LEGACY);
        let (call, request) = client.call(tool_call().progress());
        assert_eq!(request["id"], 2);
        let two: Value = two.parse().unwrap();
        client
            .notify(Progress::NAME, json!({ "progressToken": two, "progress": "5", "total": {} }));
        client.send(json!({ "id": two, "result": text_result("ok") }));
        let progress = picker!(ClientEvent::Progress { progress, .. } => progress.clone());
        assert_eq!(client.event(progress), Progress::new(5));
        assert_eq!(text_of(client.done(call)), "ok");
    });

    let mut server = raw_server(LEGACY);
    let call = server.call(1, json!({}));
    let ask = server.ask(call, confirm());
    let id = server.sent()["id"].to_string();
    server.send(json!({ "id": id, "result": yes_json() }));
    assert_eq!(server.event(pick::answered(ask)), Ok(yes().into()));
}

#[test]
fn a_reply_is_taken_from_a_line_that_stray_output_runs_into() {
    let notice = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;
    let around = [
        ("\x1b]2;busy\x07", ""),
        ("\x1b[0m", "\x1b[0m"),
        ("[###] 50%\r", ""),
        ("{loading}...", ""),
        ("", "done"),
        (notice, notice),
    ];
    cases(around, |(before, after)| {
        let (mut client, call, request) = calling();
        client.write(format!("{before}{}{after}\n", reply_line(&request, text_result("ok"))));
        assert_eq!(text_of(client.done(call)), "ok");
        client.expect_silence();
    });
}

#[test]
fn a_question_is_taken_from_such_a_line_but_an_echo_of_our_request_is_not() {
    let (mut client, call, request) = calling();
    client.write(format!("*{request}\nreceived: {request}\n"));
    client.advance(secs(30));
    client.expect_silence();
    assert!(client.all(pick::done(call)).is_empty());

    client.write("\x07{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"roots/list\"}\n");
    assert_has(&client.sent(), json!({ "id": 7, "result": { "roots": [] } }));
}

#[test]
fn a_reply_behind_a_label_is_never_the_result_and_ends_the_call_unless_one_follows() {
    cases(["upstream said: ", "\x1b[2mout:\x1b[0m", "[upstream]", "收到："], |label| {
        let (mut client, call, request) = calling();
        let logged = format!("{label}{}\n", reply_line(&request, text_result("logged")));
        client.write(&logged);
        client.advance(millis(1999));
        client.reply(&request, text_result("real"));
        assert_eq!(text_of(client.done(call)), "real");

        let (mut client, call, _) = calling();
        client.write(&logged);
        client.advance(secs(2));
        assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(how)) if how.contains("standard error"));
    });
}

#[test]
fn a_log_of_a_question_and_our_answer_harms_no_call_with_the_same_id() {
    let (mut client, call, request) = calling();
    let question = json!({ "jsonrpc": "2.0", "id": request["id"], "method": "roots/list" });
    client.write(format!("sending {question}\n{question}\n"));
    let answer = client.sent();
    client.write(format!("received {answer}\n"));
    client.advance(secs(30));
    client.reply(&request, text_result("ok"));
    assert_eq!(text_of(client.done(call)), "ok");
}

#[test]
fn what_cannot_be_taken_from_behind_stray_output_ends_the_call() {
    let lines: [&[u8]; 4] = [
        b"Charg\xe9...{\"jsonrpc\":\"2.0\",\"id\":3,\"result\":{}}\n",
        b"\x1b[0m{\"jsonrpc\":\"2.0\",\"id\":3,\"error\":\"boom\"}\n",
        b"\x1b[0m{\"jsonrpc\":\"2.0\",\"id\":3,\"result\":{\"n\":NaN}}\n",
        b"Working... {\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"roots/list\"}\n",
    ];
    cases(lines, |line| {
        let (mut client, call, _) = calling();
        client.write(line);
        client.advance(secs(2));
        assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(_)));
    });
}

#[test]
fn a_question_without_its_version_or_in_a_batch_is_refused() {
    let lines =
        [r#"{"id":7,"method":"roots/list"}"#, r#"[{"jsonrpc":"2.0","id":7,"method":"ping"}]"#];
    cases(lines, |line| {
        let mut client = raw_client(LEGACY);
        client.write(format!("{line}\n"));
        assert_has(&client.sent(), json!({ "id": 7, "error": { "code": -32600 } }));
    });
}

#[test]
fn an_empty_list_stands_for_no_arguments() {
    let mut server = raw_server(LEGACY);
    server.request(1, CallTool::NAME, json!({ "name": "work", "arguments": [] }));
    assert_eq!(server.event(pick::call).arguments(), None);
    let refusal = server.rpc(CallTool::NAME, json!({ "name": "work", "arguments": [1] }));
    assert_eq!(refusal["error"]["code"], -32602);
}

#[test]
fn a_reply_that_is_not_json_ends_its_call_though_the_id_comes_after_the_fault() {
    let (mut client, call, request) = calling();
    let id = &request["id"];
    client.write(format!("{{\"result\":{{\"n\":NaN}},\"jsonrpc\":\"2.0\",\"id\":{id}}}\n"));
    assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(how)) if how.contains("NaN"));
}

#[test]
fn a_server_that_indents_its_messages_is_told_so() {
    let mut client = Raw::new(ClientSession::new(START, client().revisions(LEGACY)));
    let (call, request) = client.call(tool_call());
    let reply =
        json!({ "jsonrpc": "2.0", "id": request["id"], "result": initialized("2025-11-25") });
    client.write(format!("{reply:#}\n"));
    client.advance(secs(2));
    assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(how)) if how.contains("several lines"));
}

#[test]
fn a_server_that_writes_no_newline_is_told_so() {
    let mut client = Raw::new(ClientSession::new(START, client()));
    let (call, probe) = client.call(tool_call());
    client.write(reply_line(&probe, discovered()));
    client.advance(secs(5));
    assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(how)) if how.contains("newline"));
}

#[test]
fn an_error_without_an_id_ends_a_call_only_if_it_can_be_about_nothing_else() {
    let error = json!({ "id": null, "error": { "code": -32700, "message": "too long" } });
    let (mut client, call, _) = calling();
    client.send(error.clone());
    client.advance(secs(2));
    assert_matches!(client.done(call), Err(CallError::Rpc(error)) if error.message == "too long");

    let others: [fn(&mut ClientSession); 2] =
        [ClientSession::roots_changed, |session| _ = session.request(START, tool_call())];
    cases(others, |send_other| {
        let (mut client, call, _) = calling();
        send_other(&mut client.session);
        client.send(error.clone());
        client.advance(secs(30));
        assert!(client.all(pick::done(call)).is_empty());
    });
}

#[test]
fn a_result_without_an_id_is_taken_only_where_it_can_answer_nothing_else() {
    let mut client = Raw::new(ClientSession::new(START, client().revisions(LEGACY)));
    client.send(json!({ "result": initialized("2025-11-25") }));
    assert!(client.session.server().is_some());

    let (mut client, call, _) = calling();
    client.send(json!({ "id": null, "result": text_result("whose?") }));
    client.advance(secs(2));
    assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(how)) if how.contains("no id"));
}

#[test]
fn a_notification_may_have_a_null_id_and_a_first_page_an_empty_cursor() {
    let mut server = raw_server(LEGACY);
    let call = server.call(1, json!({}));
    server.send(json!({ "id": null, "method": Cancelled::NAME, "params": { "requestId": 1 } }));
    assert_eq!(server.event(pick::ended(call)), EndReason::Cancelled);
    server.expect_silence();
    assert_eq!(server.rpc("tasks/list", json!({ "cursor": "" }))["result"]["tasks"], json!([]));
}

#[test]
fn a_subscription_with_a_stream_of_its_own_need_not_be_named() {
    let mut client = raw_client_with(client().stream_per_message(), MODERN);
    client.session.request(START, Request::new(&Listen::new(SubscriptionFilter::lists())));
    client.send_via(2, None, json!({ "method": ListenAcknowledged::NAME }));
    client.send_via(2, None, json!({ "method": ToolsChanged::NAME }));
    let change = client.event(picker!(ClientEvent::Changed { change, .. } => change.clone()));
    assert_eq!(change, Change::Tools);
}

#[test]
fn a_modern_server_that_waits_for_a_response_ends_the_call() {
    let mut client = raw_client(MODERN);
    let (call, _) = client.call(tool_call());
    client.request(1, Elicit::NAME, confirm_json());
    client.advance(secs(2));
    assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(how)) if how.contains(Elicit::NAME));
}

#[test]
fn a_response_in_a_batch_that_the_revision_lacks_fails_at_once() {
    let (mut client, call, request) = calling();
    client.write(format!("[{}]\n", reply_line(&request, text_result("ok"))));
    assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(how)) if how.contains("batches"));

    let mut server = raw_server(LEGACY);
    let call = server.call(1, json!({}));
    let ask = server.ask(call, confirm());
    let question = server.sent();
    server.write(format!("[{}]\n", reply_line(&question, yes_json())));
    assert_matches!(server.event(pick::answered(ask)), Err(CallError::PeerMisbehaved(_)));
}

#[test]
fn an_empty_result_may_be_null_or_a_list_where_nothing_is_expected_in_it() {
    cases([Value::Null, json!([])], |empty| {
        let (mut client, call, request) = calling();
        client.reply(&request, empty.clone());
        assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(_)));
        let (call, request) = client.call(Request::new(&SetLevel::new(LogLevel::Info)));
        client.reply(&request, empty);
        assert_eq!(client.done(call).unwrap().json().as_str(), "{}");
    });
}

#[test]
fn an_odd_error_keeps_what_it_says() {
    let table = [
        (json!({ "code": "-32601", "message": "no" }), "no (code -32601)"),
        (json!({ "code": 7 }), "(code 7)"),
        (json!({ "message": "disk full" }), "disk full"),
        (json!("disk full"), "disk full"),
    ];
    cases(table, |(error, shown)| {
        let (mut client, call, request) = calling();
        client.send(json!({ "id": request["id"], "error": error }));
        assert!(client.done(call).unwrap_err().to_string().contains(shown));
    });
}

#[test]
fn half_of_a_character_in_a_result_is_replaced_and_in_arguments_is_not() {
    let (mut client, call, request) = calling();
    let line = reply_line(&request, text_result("TEXT"));
    client.write(line.replace("TEXT", r"\ud83d\ude00 \uD83D \ude00 \\ud83d \ud83d") + "\n");
    assert_eq!(text_of(client.done(call)), "😀 \u{fffd} \u{fffd} \\ud83d \u{fffd}");

    let mut server = raw_server(LEGACY);
    let params = r#"{"name":"work","arguments":{"a":"\ud83d"}}"#;
    server.write(
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#) + "\n",
    );
    assert_eq!(server.event(pick::call).params().as_str(), params);
}

#[test]
fn a_refusal_of_initialize_that_lists_revisions_is_an_offer() {
    let refusal = |to: &Value, supported| {
        let error =
            json!({ "code": -32602, "message": "no", "data": { "supported": [supported] } });
        json!({ "id": to["id"], "error": error })
    };
    cases([secs(0), secs(5)], |silence| {
        let mut client = Raw::new(ClientSession::new(START, client()));
        let probe = client.sent();
        client.advance(silence);
        client.reply_error(&probe, -32601);
        let first = client.expect("initialize");
        client.send(refusal(&first, "2025-03-26"));
        let second = client.expect("initialize");
        assert_eq!(second["params"]["protocolVersion"], "2025-03-26");
        client.reply(&second, initialized("2025-03-26"));
        assert_eq!(client.session.server().unwrap().revision, Revision::V2025_03_26);
    });

    cases(["1999-01-01", "2025-11-25"], |offered| {
        let mut client = Raw::new(ClientSession::new(START, client().revisions(Revisions::LEGACY)));
        let call = client.session.request(START, tool_call());
        (1..=3).for_each(|id| client.send(refusal(&json!({ "id": id }), offered)));
        assert_matches!(client.done(call), Err(CallError::NoCommonRevision { .. }));
    });
}

#[test]
fn a_refusal_of_initialize_that_lists_something_else_keeps_its_cause() {
    let mut client = Raw::new(ClientSession::new(START, client().revisions(LEGACY)));
    let call = client.session.request(START, tool_call());
    let error = json!({ "code": 1, "message": "set a key", "data": { "supported": ["oauth"] } });
    client.send(json!({ "id": 1, "error": error }));
    assert_matches!(client.done(call), Err(CallError::Rpc(error)) if error.message == "set a key");
}

#[test]
fn a_handshake_needs_only_a_revision() {
    let odd = json!({ "name": "n", "version": 1.5, "icons": [{ "sizes": 3 }], "title": {} });
    let table = [
        (json!({}), None, false),
        (json!({ "capabilities": null, "instructions": 1, "_meta": [] }), None, false),
        (json!({ "capabilities": [], "serverInfo": "n", "clientInfo": "n" }), None, false),
        (
            json!({ "capabilities": { "tools": [], "sampling": [] }, "serverInfo": odd, "clientInfo": odd }),
            Some(Implementation::new("n", "1.5")),
            true,
        ),
    ];
    cases(table, |(members, info, declares)| {
        let members = merged(members, json!({ "protocolVersion": LEGACY }));
        let mut client = Raw::new(ClientSession::new(START, client().revisions(LEGACY)));
        client.reply(&json!({ "id": 1 }), members.clone());
        let peer = client.session.server().unwrap();
        assert_eq!((&peer.info, peer.capabilities.has(Capability::Tools)), (&info, declares));

        let mut server = Raw::new(ServerSession::new(server()));
        server.rpc("initialize", members);
        server.send(json!({ "id": 1, "method": "tools/list", "params": [] }));
        let peer = server.event(pick::call).client().clone();
        assert_eq!((peer.info, peer.capabilities.has(Capability::Sampling)), (info, declares));
    });
}

#[test]
fn a_modern_clients_description_cannot_cost_its_request() {
    let mut server = raw_server(MODERN);
    server.envelope["_meta"]["io.modelcontextprotocol/clientInfo"] = "agent".into();
    server.request(1, "tools/list", json!({}));
    assert_eq!(server.event(pick::call).client().info, None);
}

#[test]
fn an_item_that_cannot_be_read_is_named_and_costs_no_other() {
    let tools =
        json!([{ "name": "a" }, { "title": "nameless" }, null, { "name": "b", "icons": 3 }]);
    let (mut client, list) = list_tools(LEGACY, json!({ "tools": tools }));
    assert_has(&list.unwrap(), json!({ "tools": [{ "name": "a" }, { "name": "b" }] }));
    let complaints = client.all(picker!(ClientEvent::PeerMisbehaved { how, .. } => how.clone()));
    assert_matches!(&complaints[..], [first, _] if first.contains("nameless") && first.contains("`name`"));
}

#[test]
fn an_empty_list_may_be_null_or_left_out_but_not_misnamed() {
    cases([json!({ "tools": null }), json!({ "tools": {} }), json!({})], |page| {
        assert_eq!(list_tools(LEGACY, page).1, Ok(json!({ "tools": [] })));
    });
    cases([json!({ "error": { "message": "down" } }), json!({ "tools": { "a": {} } })], |page| {
        assert_matches!(list_tools(LEGACY, page).1, Err(CallError::PeerMisbehaved(_)));
    });
}

#[test]
fn a_legacy_list_ends_at_an_empty_cursor_and_a_cursor_may_be_a_number() {
    cases([json!(""), json!(false)], |end| {
        let (mut client, list) = list_tools(LEGACY, json!({ "tools": [], "nextCursor": end }));
        assert_eq!(list, Ok(json!({ "tools": [] })));
        client.expect_silence();
    });

    let mut client = raw_client(LEGACY);
    let (_, first) = client.call(Request::new(&ListTools::new()).all_pages());
    client.reply(&first, json!({ "tools": [], "nextCursor": 20 }));
    assert_eq!(client.sent()["params"]["cursor"], "20");
}

#[test]
fn a_task_is_followed_in_whichever_dialect_it_is_announced() {
    let task =
        json!({ "taskId": 7, "status": "input_required", "ttl": 1, "ttlMs": 1, "createdAt": 0 });
    let table = [
        (LEGACY, task.clone(), "tasks/result"),
        (MODERN, json!({ "resultType": "task", "task": task }), "tasks/get"),
    ];
    cases(table, |(revision, reply, next)| {
        let mut client = raw_client(revision);
        let (_, request) = client.call(tool_call().task_mode(TaskMode::Follow));
        client.reply(&request, reply);
        assert_eq!(client.expect(next)["params"]["taskId"], "7");
    });
}

#[test]
fn a_long_queue_of_questions_is_answered_without_recursion() {
    const QUEUED: usize = 20_000;
    type Release = fn(&mut Raw<ClientSession>, InputId);
    let releases: [Release; 4] = [
        |client, input| client.session.answer(START, input, yes()).unwrap(),
        |client, input| client.session.refuse(START, input, RpcError::user_rejected()),
        |client, _| client.notify(Cancelled::NAME, json!({ "requestId": "first" })),
        |client, _| client.advance(secs(1)),
    ];
    cases(releases, |release| {
        let one_at_a_time = limits(|it| (it.max_running, it.question_timeout) = (1, secs(1)));
        let mut client = raw_client_with(client().limits(one_at_a_time), LEGACY);
        client.request("first", Elicit::NAME, confirm_json());
        (0..QUEUED).for_each(|id| client.request(id, ListRoots::NAME, json!({})));
        client.expect_silence();
        let (input, _) = client.event(pick::input);
        release(&mut client, input);
        let replies = client.output();
        assert_eq!(replies.iter().filter(|it| it["result"]["roots"].is_array()).count(), QUEUED);
        assert!(client.session.is_idle());
    });
}
