//! Finding the era, agreeing on a revision, and keeping to what was declared.

use crate::support::*;

const OLDEST: Revision = Revision::V2024_11_05;

fn probing() -> (Raw<ClientSession>, Value) {
    let mut client = Raw::new(ClientSession::new(START, client()));
    let probe = client.expect("server/discover");
    (client, probe)
}

#[track_caller]
fn expect_ready(client: &mut Raw<ClientSession>, revision: Revision) {
    assert_eq!(client.event(picker!(ClientEvent::Ready(server) => server.revision)), revision);
}

#[track_caller]
fn expect_fallback(client: &mut Raw<ClientSession>) {
    let request = client.expect("initialize");
    assert_eq!(request["params"]["protocolVersion"], "2025-11-25");
    client.reply(&request, initialized("2025-06-18"));
    client.expect("notifications/initialized");
    expect_ready(client, Revision::V2025_06_18);
    assert!(client.session.is_idle());
}

fn closed(client: &mut Raw<ClientSession>) -> CallError {
    client.event(picker!(ClientEvent::Closed(error) => error.clone()))
}

fn unsupported(to: &Value, supported: Value) -> Value {
    let data = json!({ "supported": supported });
    json!({ "id": to["id"], "error": { "code": -32022, "message": "no", "data": data } })
}

#[test]
fn the_newest_common_revision_is_agreed_or_both_sides_are_named() {
    let single = Revisions::ALL.iter().map(Revisions::from);
    let sets = single.chain([Revisions::ALL, Revisions::LEGACY]).collect::<Vec<_>>();
    let pairs = sets.iter().flat_map(|ours| sets.iter().map(|theirs| (*ours, *theirs)));
    cases(pairs.flat_map(|pair| [(pair, false), (pair, true)]), |((ours, theirs), streams)| {
        let config = if streams { client().stream_per_message() } else { client() };
        let mut pair = Pair::new(config.revisions(ours), server().revisions(theirs));
        let event = pair.client_event().unwrap();
        match ours.iter().find(|revision| theirs.contains(*revision)) {
            Some(best) => {
                assert_matches!(&event, ClientEvent::Ready(peer) if peer.revision == best)
            }
            None => assert_matches!(
                &event,
                ClientEvent::Closed(CallError::NoCommonRevision { ours: named, .. }) if *named == ours
            ),
        }
        assert!(pair.client.is_idle() && pair.server.is_idle());
    });
}

#[test]
fn an_offer_that_the_client_lacks_ends_its_calls_with_both_revisions_named() {
    let mut client = Raw::new(ClientSession::new(START, client().revisions(LEGACY)));
    let (call, request) = client.call(tool_call());
    client.reply(&request, initialized("1999-01-01"));
    let error = client.done(call).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"no protocol revision in common: we speak 2025-11-25 and the server offers "1999-01-01""#
    );
    assert_eq!(closed(&mut client), error);
    client.expect_silence();
    assert!(client.session.is_drained());
}

#[test]
fn any_reply_to_the_probe_that_is_not_modern_means_legacy() {
    let error =
        |id, code| json!({ "id": id, "error": { "code": code, "message": "no", "data": "" } });
    let replies = [
        error(json!(1), -32601),
        error(json!(1), -32602),
        error(json!("server-error"), -32600),
        error(Value::Null, -32000),
        json!({ "id": 1, "result": {} }),
        json!({ "id": 1, "result": "done" }),
        unsupported(&json!({ "id": 1 }), json!(["2025-11-25"])),
    ];
    cases(replies, |reply| {
        let (mut client, _) = probing();
        client.send(reply);
        expect_fallback(&mut client);
    });
}

#[test]
fn an_error_without_our_id_belongs_to_the_stream_that_it_came_on() {
    cases([json!("server-error"), Value::Null], |id| {
        let mut client = Raw::new(ClientSession::new(START, client().stream_per_message()));
        assert_eq!(client.output_on(1).0[0]["method"], "server/discover");
        client.send_via(1, None, json!({ "id": id, "error": { "code": -32000, "message": "no" } }));
        client.close(1);
        assert_eq!(client.output_on(2).0[0]["method"], "initialize");
    });
}

#[test]
fn a_silent_probe_falls_back_uncancelled_and_its_late_reply_is_ignored() {
    let (mut client, probe) = probing();
    client.advance(millis(4999));
    client.expect_silence();
    client.advance(millis(1));
    client.reply(&probe, discovered());
    expect_fallback(&mut client);
}

#[test]
fn a_slow_server_that_refuses_the_fallback_is_modern_after_all() {
    let (mut client, probe) = probing();
    client.advance(secs(5));
    let handshake = client.expect("initialize");
    client.reply(&probe, discovered());
    client.send(unsupported(&handshake, json!([MODERN])));
    let probe = client.expect("server/discover");
    client.reply(&probe, discovered());
    expect_ready(&mut client, MODERN);
}

#[test]
fn a_server_that_exits_on_the_probe_is_tried_again_without_one() {
    cases([secs(0), secs(5)], |lived| {
        let (mut client, _) = probing();
        client.advance(lived);
        client.close(0);
        assert_matches!(closed(&mut client), CallError::Closed(_));

        let mut second = Raw::new(ClientSession::new(START, client.session.fallback().unwrap()));
        second.expect("initialize");
        second.close(0);
        assert!(second.session.fallback().is_none());
    });
}

#[test]
fn a_server_that_never_answers_times_out() {
    let (mut client, _) = probing();
    client.advance(secs(65));
    assert_eq!(closed(&mut client), CallError::Timeout(secs(60)));
}

#[test]
fn a_refusal_that_lists_our_own_revision_is_retried_but_not_for_ever() {
    let (mut client, probe) = probing();
    client.send(unsupported(&probe, json!([MODERN])));
    let probe = client.expect("server/discover");
    client.reply(&probe, discovered());

    let (call, request) = client.call(tool_call());
    client.send(unsupported(&request, json!([MODERN])));
    let request = client.expect("tools/call");
    client.send(unsupported(&request, json!([MODERN])));
    assert_matches!(client.done(call), Err(CallError::Rpc(e)) if e.code.0 == -32022);

    let (mut client, _) = probing();
    (1..=3).for_each(|id| client.send(unsupported(&json!({ "id": id }), json!([MODERN]))));
    assert_matches!(closed(&mut client), CallError::NoCommonRevision { .. });
}

#[test]
fn initialize_is_offered_the_newest_legacy_revision_for_any_other() {
    cases(["2025-01-01", "2026-07-28", ""], |asked| {
        let reply =
            Raw::new(ServerSession::new(server())).rpc("initialize", initialize(asked, json!({})));
        assert_eq!(reply["result"]["protocolVersion"], "2025-11-25");
    });
}

#[test]
fn a_server_serves_both_eras_at_once() {
    let mut server = raw_server(MODERN);
    let found = server.rpc("server/discover", json!({}));
    let all = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
    let expected = json!({ "supportedVersions": all, "resultType": "complete", "ttlMs": 0 });
    assert_has(&found["result"], expected);
    let modern = server.call(1, json!({}));

    server.envelope = json!({});
    assert_has(
        &server.rpc("initialize", initialize("2025-11-25", json!({}))),
        json!({ "error": null }),
    );
    let legacy = server.call(2, json!({}));
    server.respond(legacy, "old");
    assert_eq!(server.sent()["result"], text_result("old"));
    server.respond(modern, "new");
    assert_has(&server.sent(), json!({ "id": 1, "result": { "resultType": "complete" } }));
}

#[test]
fn a_request_that_cannot_be_placed_in_a_revision_is_refused() {
    let no_capabilities = json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": MODERN } });
    let unknown =
        json!({ "code": -32022, "data": { "requested": "2099-01-01", "supported": [MODERN] } });
    let table = [
        ("tools/list", json!({}), json!({ "code": -32602 })),
        ("tools/list", no_capabilities, json!({ "code": -32602 })),
        ("tools/list", modern_meta("2026-07-28", json!(3)), json!({ "code": -32602 })),
        ("tools/list", modern_meta("2099-01-01", json!({})), unknown),
        ("ping", modern_meta("2026-07-28", json!({})), json!({ "code": -32601 })),
        ("initialize", initialize("2025-11-25", json!({})), json!({ "code": -32022 })),
    ];
    cases(table, |(method, params, error)| {
        let mut server = Raw::new(ServerSession::new(server().revisions(MODERN)));
        assert_has(&server.rpc(method, params)["error"], error);
    });
}

#[test]
fn modern_capabilities_belong_to_each_request() {
    let mut server = raw_server(MODERN);
    for (capabilities, elicits) in [(json!({ "elicitation": {} }), true), (json!({}), false)] {
        server.request(1, "tools/call", merged(work(), modern_meta("2026-07-28", capabilities)));
        let call = server.event(pick::call);
        assert_eq!(call.client().capabilities.has(Capability::ElicitationForm), elicits);
    }
}

#[test]
fn a_client_declares_what_it_has_in_the_terms_of_its_revision() {
    let roots = json!({ "listChanged": true });
    let all = json!({ "elicitation": { "form": {}, "url": {} }, "sampling": { "tools": {} } });
    let url_only = client_config().capabilities(declare(&[Capability::ElicitationUrl]));
    let table = [
        (client_config(), LEGACY, json!({ "roots": roots })),
        (client(), OLDEST, json!({ "roots": roots, "sampling": {} })),
        (
            client(),
            Revision::V2025_06_18,
            json!({ "roots": roots, "sampling": {}, "elicitation": {} }),
        ),
        (client(), LEGACY, merged(all.clone(), json!({ "roots": roots }))),
        (client(), MODERN, merged(all, json!({ "roots": {} }))),
        (url_only.clone(), LEGACY, json!({ "roots": roots, "elicitation": { "url": {} } })),
        (url_only, Revision::V2025_06_18, json!({ "roots": roots })),
    ];
    cases(table, |(config, revision, expected)| {
        let mut pair = Pair::new(config.revisions(revision).look_up_tools(false), server());
        pair.client.request(START, tool_call().task_mode(TaskMode::Never));
        let call = std::iter::from_fn(|| pair.server_event()).find_map(|e| pick::call(&e)).unwrap();
        assert_eq!(json!(call.client().capabilities), expected);
    });
}

#[test]
fn a_server_declares_tasks_in_the_dialect_of_each_revision() {
    each(plain, |w| {
        let declared = json!(w.pair.client.server().unwrap().capabilities);
        let revision = w.shape.revision;
        assert_eq!(declared.get("tasks").is_some(), revision == LEGACY);
        assert_eq!(declared.get("extensions").is_some(), revision == MODERN);
        assert_eq!(declared.get("completions").is_some(), revision != OLDEST);
    });
}

#[test]
fn each_side_learns_the_others_description_as_far_as_the_revision_allows() {
    let info = Implementation::new("host", "2")
        .title("Host")
        .description("Hosts")
        .website_url("https://example.com")
        .icons([Icon::new("https://example.com/i.png")]);
    let client = ClientConfig::new(info.clone(), entropy(1)).look_up_tools(false);
    let server = ServerConfig::new(info.clone(), entropy(2)).capabilities(everything());
    each_with(client, server.instructions("Be kind"), plain, |w| {
        let expected = match w.shape {
            shape if recent(shape) => info.clone(),
            shape if elicits(shape) => Implementation::new("host", "2").title("Host"),
            _ => Implementation::new("host", "2"),
        };
        let (call, served) = (w.request(tool_call()), w.served());
        let server = w.pair.client.server().unwrap();
        assert_eq!(server.instructions.as_deref(), Some("Be kind"));
        assert_eq!([&server.info, &served.client().info], [&Some(expected); 2]);
        w.complete(call, served.id());
    });
}

#[test]
fn nothing_is_sent_that_the_server_did_not_declare() {
    each_with(client(), server_config(), plain, |w| {
        let listen = Listen::new(SubscriptionFilter::new().resource("a:b"));
        for (request, needed) in [
            (tool_call(), Capability::Tools),
            (Request::new(&ListPrompts::new()), Capability::Prompts),
            (Request::new(&ReadResource::new("a:b")), Capability::Resources),
            (Request::new(&SetLevel::new(LogLevel::Info)), Capability::Logging),
            (Request::new(&listen), Capability::ResourcesSubscribe),
        ] {
            assert_eq!(w.refused(request), CallError::MissingCapability(needed));
        }
    });
}

#[test]
fn nothing_is_sent_that_the_revision_lacks() {
    each(plain, |w| {
        let lacking = match w.shape.revision {
            MODERN => vec![Request::new(&Ping::new()), Request::new(&ListTasks::new())],
            LEGACY => vec![Request::new(&UpdateTask::new("t", Json::default()))],
            _ => vec![
                tool_call().task_mode(TaskMode::Follow),
                Request::new(&GetTask::new("t")),
                Request::new(&GetTaskResult::new("t")),
                Request::new(&Discover::new()),
            ],
        };
        for request in lacking {
            let ours = w.shape.revision;
            assert_matches!(w.refused(request), CallError::NotInRevision { revision, .. } if revision == ours);
        }
    });
}

#[test]
fn a_server_refuses_what_it_did_not_declare() {
    cases([LEGACY, MODERN], |revision| {
        let mut server = raw_server_with(server_config(), revision);
        for method in ["tools/list", "prompts/get", "tasks/get", "logging/setLevel", "roots/list"] {
            assert_eq!(server.rpc(method, work())["error"]["code"], -32601, "{method}");
        }
    });
}

#[test]
fn an_error_that_only_a_modern_server_gives_ends_the_probe_without_a_fallback() {
    cases([ErrorCode::HEADER_MISMATCH, ErrorCode::MISSING_CAPABILITY], |code| {
        let (mut client, probe) = probing();
        client.reply_error(&probe, code.0);
        assert_matches!(closed(&mut client), CallError::Rpc(error) if error.code == code);
        client.expect_silence();
    });
}
