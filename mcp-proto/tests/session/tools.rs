//! What the client learns from a list of tools, and what becomes of results on their way.

use crate::support::*;

fn looking() -> ClientConfig {
    client().look_up_tools(true)
}

fn tool(name: &str, more: Value) -> Value {
    merged(json!({ "name": name, "inputSchema": { "type": "object" } }), more)
}

fn needs_text() -> Value {
    json!({ "tools": [tool("work", json!({ "inputSchema": { "type": "object", "required": ["text"] } }))] })
}

fn serve_list(w: &mut World, result: Value) {
    let list = w.served();
    assert_eq!(list.method(), "tools/list");
    w.respond(list.id(), Ok(Reply::raw(merged(result, json!({ "ttlMs": 60_000 })))));
}

fn lacks_text() -> CallError {
    CallError::InvalidRequest(r#"tool "work" needs the argument "text""#.into())
}

#[test]
fn calls_share_one_lookup_and_one_that_lacks_an_argument_is_not_sent() {
    each_with(looking(), server(), plain, |w| {
        let bad = w.request(tool_call());
        let good = w.request(Request::new(&CallTool::new("work").arguments(json!({ "text": "" }))));
        serve_list(w, needs_text());
        assert_eq!(w.done(bad).unwrap_err(), lacks_text());
        let job = w.served().id();
        w.complete(good, job);
        assert_eq!(w.refused(tool_call()), lacks_text());
        assert_eq!((w.client_sent("tools/list").len(), w.client_sent("tools/call").len()), (1, 1));
    });
}

#[test]
fn a_result_comes_with_its_tools_definition_even_from_a_detached_task() {
    let listed =
        json!({ "outputSchema": { "type": "object" }, "execution": { "taskSupport": "optional" } });
    each_with(looking(), server(), as_task, |w| {
        let list = w.request(Request::new(&ListTools::new()));
        serve_list(w, json!({ "tools": [tool("work", listed.clone())] }));
        w.done(list).unwrap();

        let followed = w.start();
        let (id, job) = w.detach(tool_call());
        for (call, job) in [followed, (w.request(Request::new(&GetTaskResult::new(id))), job)] {
            w.respond(job, text("ok"));
            assert_has(&json!(w.done(call).unwrap().tool()), listed.clone());
        }
    });
}

#[test]
fn task_support_is_enforced_locally_only_with_the_capability() {
    let required = json!({ "execution": { "taskSupport": "required" } });
    let tools = json!({ "tools": [tool("work", required), tool("quick", json!({}))] });
    let quick = Request::new(&CallTool::new("quick")).task_mode(TaskMode::Follow);
    each_with(looking(), server(), legacy_task, |w| {
        let call = w.request(tool_call());
        serve_list(w, tools.clone());
        assert_eq!(
            w.done(call).unwrap_err().to_string(),
            r#"tool "work" must be called as a task"#
        );
        assert_eq!(
            w.refused(quick.clone()).to_string(),
            r#"tool "quick" cannot be called as a task"#
        );
    });
    each_with(
        looking(),
        server_config().capabilities(declare(&[Capability::Tools])),
        legacy_task,
        |w| {
            let call = w.request(tool_call());
            serve_list(w, tools.clone());
            let job = w.served().id();
            w.complete(call, job);
            assert_eq!(
                w.refused(quick.clone()),
                CallError::MissingCapability(Capability::TasksTools)
            );
        },
    );
}

#[test]
fn a_lookup_that_fails_or_stalls_does_not_stop_the_call() {
    cases([true, false], |fails| {
        each_with(looking(), server(), plain, |w| {
            let (call, list) = (w.request(tool_call()), w.served().id());
            match fails {
                true => w.respond(list, Err(RpcError::internal("no"))),
                false => w.advance(secs(5)),
            }
            let job = w.served().id();
            w.complete(call, job);
        });
    });
}

#[test]
fn a_definition_that_changed_or_went_stale_is_looked_up_again() {
    cases([LEGACY, MODERN], |revision| {
        let mut client = raw_client_with(looking(), revision);
        let (call, list) = client.call(tool_call());
        client.reply(&list, merged(needs_text(), json!({ "ttlMs": 1000 })));
        assert_eq!(client.done(call).unwrap_err(), lacks_text());
        match revision.is_modern() {
            true => client.advance(secs(1)),
            false => client.notify(ToolsChanged::NAME, json!({})),
        }
        let (_, list) = client.call(tool_call());
        client.reply(&list, json!({ "tools": [tool("work", json!({}))] }));
        client.expect("tools/call");
    });
}

#[test]
fn a_lookup_that_crossed_a_change_is_repeated_for_the_next_call() {
    let mut client = raw_client_with(looking(), LEGACY);
    let (_, list) = client.call(tool_call());
    client.notify(ToolsChanged::NAME, json!({}));
    client.reply(&list, needs_text());
    client.expect("tools/call");
    assert_eq!(client.call(tool_call()).1["method"], "tools/list");
}

#[test]
fn pages_are_followed_through_an_empty_cursor_to_a_null_one() {
    let mut client = raw_client(MODERN);
    let (call, first) = client.call(Request::new(&ListTools::new()).all_pages());
    client.reply(&first, json!({ "tools": [tool("a", json!({}))], "nextCursor": "" }));
    let second = client.sent();
    assert_eq!(second["params"]["cursor"], "");
    client.reply(&second, json!({ "tools": [tool("b", json!({}))], "nextCursor": null }));
    let expected = json!({ "tools": [{ "name": "a" }, { "name": "b" }], "nextCursor": null });
    assert_has(&value(client.done(call).unwrap().json()), expected);
}

#[test]
fn a_cursor_that_comes_back_stops_the_listing() {
    let mut client = raw_client(LEGACY);
    let (call, first) = client.call(Request::new(&ListTools::new()).all_pages());
    let page = json!({ "tools": [], "nextCursor": "same" });
    client.reply(&first, page.clone());
    let second = client.sent();
    client.reply(&second, page);
    assert_matches!(client.done(call), Err(CallError::PeerMisbehaved(_)));
    client.expect_silence();
}

#[test]
fn a_result_reaches_the_caller_unchanged() {
    let result = json!({
        "content": [
            { "type": "video", "frames": 3 },
            { "type": "text", "text": "a", "extra": 1, "annotations": { "audience": ["system"] } },
        ],
        "structuredContent": { "none": null, "big": i64::MAX },
        "extra": true,
        "_meta": { "a": 1 },
    });
    let mut client = raw_client(LEGACY);
    let (call, request) = client.call(tool_call());
    client.reply(&request, result.clone());
    let response = client.done(call).unwrap();
    assert_eq!(response.json().as_str(), result.to_string());
    assert_eq!(json!(response.parse::<CallToolResult>().unwrap()), result);
}

#[test]
fn a_result_is_fitted_to_the_callers_revision() {
    each(any, |w| {
        let (call, job) = w.start();
        let blocks = [Content::audio(b"x", "audio/wav"), Resource::new("a:b", "b").into()];
        w.respond(
            job,
            Ok(CallToolResult::new(blocks).structured_content(json!({ "a": 1 })).into()),
        );
        let expected = json!({
            "content": [
                { "type": if w.shape.revision == Revision::V2024_11_05 { "text" } else { "audio" } },
                { "type": if elicits(w.shape) { "resource_link" } else { "text" } },
            ],
            "structuredContent": elicits(w.shape).then(|| json!({ "a": 1 })),
            "resultType": w.shape.modern().then_some("complete"),
        });
        assert_has(&value(w.done(call).unwrap().json()), expected);
    });
}

#[test]
fn cache_hints_and_the_code_for_a_missing_resource_depend_on_the_era() {
    each_with(client(), server().list_cache(secs(2), CacheScope::Public), plain, |w| {
        let modern = w.shape.modern();
        let (call, job) = (w.request(Request::new(&ListTools::new())), w.served().id());
        w.respond(job, Ok(ListToolsResult::new([]).into()));
        let hints =
            json!({ "ttlMs": modern.then_some(2000), "cacheScope": modern.then_some("public") });
        assert_has(&value(w.done(call).unwrap().json()), hints);

        let (call, job) = (w.request(Request::new(&ReadResource::new("a:b"))), w.served().id());
        w.respond(job, Err(RpcError::resource_not_found("a:b")));
        let code = if modern { -32602 } else { -32002 };
        assert_matches!(w.done(call), Err(CallError::Rpc(e)) if e.code.0 == code);
    });
}

#[test]
fn what_is_not_an_object_is_never_sent_as_one() {
    each(plain, |w| {
        for params in [json!([]), json!({}), json!({ "name": "work", "arguments": "text" })] {
            assert_matches!(
                w.refused(Request::raw("tools/call", params)),
                CallError::InvalidRequest(_)
            );
        }
        let (call, job) = w.start();
        w.respond(job, Ok(Reply::raw(json!("done"))));
        assert_matches!(w.done(call), Err(CallError::Rpc(e)) if e.code.0 == -32603);
    });
}

/// Calls the tool `name`, and returns whether that took a lookup. With no `listing` one fails.
fn looks_up(client: &mut Raw<ClientSession>, name: &str, listing: Option<&Value>) -> bool {
    let (call, mut request) = client.call(Request::new(&CallTool::new(name)));
    let looked_up = request["method"] == "tools/list";
    if looked_up {
        match listing {
            Some(listing) => client.reply(&request, listing.clone()),
            None => client.reply_error(&request, -32603),
        }
        request = client.expect("tools/call");
    }
    client.reply(&request, text_result("ok"));
    assert_eq!(text_of(client.done(call)), "ok");
    looked_up
}

#[test]
fn a_failed_lookup_is_tried_again_after_a_minute() {
    cases([LEGACY, MODERN], |revision| {
        let mut client = raw_client_with(looking(), revision);
        for (wait, expected) in [(0, true), (59, false), (1, true), (0, false)] {
            client.advance(secs(wait));
            assert_eq!(looks_up(&mut client, "work", None), expected);
        }
    });
}

#[test]
fn a_stale_listing_is_renewed_for_a_new_name_or_after_a_minute() {
    cases([json!({ "ttlMs": 0 }), json!({})], |ttl| {
        let listing = merged(json!({ "tools": [tool("work", json!({}))] }), ttl);
        let mut client = raw_client_with(looking(), MODERN);
        let steps = [
            (0, "work", true),
            (0, "work", false),
            (0, "other", true),
            (0, "other", false),
            (59, "work", false),
            (1, "work", true),
            (60, "other", true),
        ];
        for (wait, name, expected) in steps {
            client.advance(secs(wait));
            assert_eq!(looks_up(&mut client, name, Some(&listing)), expected, "{wait} {name}");
        }
    });
}

#[test]
fn a_completions_context_is_sent_from_the_revision_that_has_it() {
    let context = CompletionContext::new().arguments([("a".into(), "b".into())]);
    let request =
        Complete::new(Reference::prompt("p"), CompletionArgument::new("c", "")).context(context);
    cases(
        [(Revision::V2025_03_26, false), (Revision::V2025_06_18, true)],
        |(revision, is_sent)| {
            let (_, sent) = raw_client(revision).call(Request::new(&request));
            assert_eq!(sent["params"].get("context").is_some(), is_sent);
        },
    );
}

#[test]
fn a_calls_own_log_level_comes_before_the_sessions() {
    const KEY: &str = "io.modelcontextprotocol/logLevel";
    let mut client = raw_client(MODERN);
    client.session.request(START, Request::new(&SetLevel::new(LogLevel::Error)));
    let raw = Request::raw("tools/call", merged(work(), json!({ "_meta": { KEY: "debug" } })));
    for (request, level) in
        [(raw, "debug"), (tool_call().meta(KEY, "info"), "info"), (tool_call(), "error")]
    {
        assert_eq!(client.call(request).1["params"]["_meta"][KEY], level);
    }
}

#[test]
fn a_member_named_task_makes_no_task_of_a_plain_result() {
    cases([(LEGACY, TaskMode::Allow), (MODERN, TaskMode::Follow)], |(revision, mode)| {
        let mut client = raw_client(revision);
        let (call, request) = client.call(tool_call().task_mode(mode));
        let task = json!({ "task": { "taskId": "t", "status": "working" } });
        client.reply(&request, merged(text_result("ok"), task));
        assert_eq!(text_of(client.done(call)), "ok");
    });
}

#[test]
fn a_proxys_meta_loses_what_the_session_writes_itself() {
    let meta = json!({ "_meta": { "progressToken": "theirs", "kept": 1 } });
    let (_, sent) = raw_client(LEGACY).call(Request::raw("tools/call", merged(work(), meta)));
    assert_eq!(sent["params"]["_meta"], json!({ "kept": 1 }));
}

#[test]
fn the_next_pages_cursor_takes_the_place_of_the_one_given() {
    let mut client = raw_client(LEGACY);
    let (_, first) = client.call(Request::new(&ListTools::new().cursor("given")).all_pages());
    client.reply(&first, json!({ "tools": [], "nextCursor": "next" }));
    let mut line = Vec::new();
    client.session.poll_transmit(StreamId::MAIN, &mut line);
    let line = String::from_utf8(line).unwrap();
    assert!(line.contains("next") && !line.contains("given"), "{line}");
}
