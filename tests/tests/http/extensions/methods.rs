use http_body_util::BodyExt;
use mcp_service::adapter::HttpStack;

use super::*;

#[tokio::test(start_paused = true)]
async fn both_sides_are_told_of_it_in_each_era_that_has_it() {
    static MODERN_ONLY: Spec = Spec::new("com.example/new", &[]).revisions(Revisions::MODERN);
    let declared = |cx: Context, ()| {
        let names = cx.client().capabilities.extensions().map(|(name, _)| name.to_owned());
        ready(Ok(names.filter(|name| name.starts_with("com.")).collect::<Vec<_>>().join(" ")))
    };
    let server = with_queues(&[]).extension(&MODERN_ONLY).tool(Tool::new("declared", declared));
    let server = server.build().unwrap();
    for (era, expected) in
        [(LEGACY, "com.example/queues"), (MODERN, "com.example/queues com.example/new")]
    {
        let client = link(knowing(era).extension(&MODERN_ONLY), &server).await;
        assert_eq!(client.call_tool("declared", ()).await.unwrap().text(), expected);
        assert_eq!(client.extension(&SPEC).unwrap()["purge"], true);
        assert_eq!(
            client.server().capabilities.extension("com.example/new").is_some(),
            era == MODERN
        );
    }
    assert_has(
        link(client(MODERN), &server).await.extension(&SPEC).unwrap_err(),
        "client's builder",
    );
}

#[tokio::test(start_paused = true)]
async fn a_gate_holds_on_both_sides() {
    let (bare, plain) =
        (server().build().unwrap(), server().extension(&SPEC).item(queue("a")).build().unwrap());
    let cases = [
        (&bare, MODERN, "queues/list", "the extension `com.example/queues` was not declared;"),
        (&plain, MODERN, Purge::NAME, "was not declared with `purge`"),
        (&plain, LEGACY, "queues/modern", "2025-11-25 does not have `queues/modern`"),
        (&plain, LEGACY, Ack::NAME, "does not have `queues/ack`"),
    ];
    for (server, era, method, why) in cases {
        let (wire, params) = (Wire::new(), json!({ "name": "a", "keep": 0 }));
        let ours = wire.link(knowing(era), server).await;
        assert_has(ours.request_raw(method, params.clone()).await.unwrap_err(), why);
        assert!(wire.sent(method).is_empty());
        let careless = link(client(era), server).await;
        assert_eq!(code(careless.request_raw(method, params).await), ErrorCode::METHOD_NOT_FOUND);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_is_told_which_extension_it_must_declare() {
    let server = with_queues(&[]).build().unwrap();
    let ask =
        async |client| link(client, &server).await.request_raw("queues/mutual", json!({})).await;
    let Err(CallError::Rpc(error)) = ask(client(MODERN)).await else { panic!("it was let in") };
    assert!(error.required_capabilities().unwrap().extension(SPEC.name()).is_some());
    assert_has(ask(client(LEGACY)).await.unwrap_err(), "must declare the extension");
    // It gets past the gate, to a server that has no handler for it.
    assert_has(ask(knowing(MODERN)).await.unwrap_err(), "not found");
}

#[tokio::test(start_paused = true)]
async fn a_server_asks_only_a_legacy_client_that_has_declared_it() {
    let ask = |cx: Context, ()| async move { Ok(cx.request(&Ack {}).await?.to_string()) };
    let server = with_queues(&[]).tool(Tool::new("ask", ask)).build().unwrap();
    let answering = |client: ClientBuilder| client.on_request(|_, Ack {}| ready(Ok(json!({}))));
    let call = async |client| link(answering(client), &server).await.call_tool("ask", ()).await;
    assert_eq!(call(knowing(LEGACY)).await.unwrap().text(), "{}");
    assert_has(failure(call(client(LEGACY)).await), "was not declared");
    assert_has(failure(call(knowing(MODERN)).await), "does not have");
}

#[tokio::test(start_paused = true)]
async fn pages_are_joined_with_a_rule_or_without() {
    let server = with_queues(&["a", "b", "c"]).page_size(2).build().unwrap();
    for client in [knowing(MODERN), client(LEGACY)] {
        let client = link(client, &server).await;
        assert_eq!(names(&client).await, ["a", "b", "c"]);
        assert_eq!(client.request(&Log {}).await.unwrap()["lines"], json!([0, 1]));
        assert_eq!(
            client.request(&Log {}).all_pages().await.unwrap()["lines"],
            json!([0, 1, 2, 3, 4])
        );
        let forged = client.request_raw(Log::NAME, json!({ "cursor": "2" })).await;
        assert_eq!(code(forged), ErrorCode::INVALID_PARAMS);
    }
}

#[tokio::test(start_paused = true)]
async fn pages_that_cannot_be_joined_fail() {
    let result = json!({ "a": [1], "b": [2], "nextCursor": "more" });
    let server = server().method(move |_, Log {}| ready(Ok(result.clone()))).build().unwrap();
    let client = link(client(MODERN), &server).await;
    assert_has(client.request(&Log {}).all_pages().await.unwrap_err(), "not just one list");
}

#[tokio::test(start_paused = true)]
async fn only_a_list_that_all_callers_share_may_be_cached_in_public() {
    let hints = async |server: ServerBuilder, era, method| {
        let server = server.list_cache(SECOND, types::CacheScope::Public).build().unwrap();
        let client = link(knowing(era), &server).await;
        let result = client.request_raw(method, json!(peek("a"))).await.unwrap();
        let result = result.parse::<Value>().unwrap();
        json!([result["ttlMs"], result["cacheScope"]])
    };
    let open = || with_queues(&["a"]);
    assert_eq!(hints(open(), MODERN, "queues/list").await, json!([1000, "public"]));
    assert_eq!(hints(open(), MODERN, Peek::NAME).await, json!([0, "private"]));
    assert_eq!(hints(open(), MODERN, Log::NAME).await, json!([null, null]));
    assert_eq!(hints(open(), LEGACY, "queues/list").await, json!([null, null]));
    let personal = open().item(queue("b").only_for(|user| user.is("ada")));
    assert_eq!(hints(personal, MODERN, "queues/list").await, json!([1000, "private"]));
}

#[tokio::test(start_paused = true)]
async fn a_handler_asks_in_either_era_and_is_heard_before_and_after() {
    for client in every_way(&with_queues(&["a"]).build().unwrap(), knowing).await {
        let heard = Notes::new();
        let call = client.request(&Purge { name: "a".into(), keep: 7 });
        let result = call.on_notification(heard.of_some(|it| Some(number(it)))).await.unwrap();
        assert_eq!((&result["purged"], &result["kept"]), (&json!(true), &json!(7)));
        assert_eq!(heard.take(), [0, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_must_repeat_every_parameter() {
    let server = with_queues(&["a"]).build().unwrap();
    let wire = Wire::forging(r#""keep":7,"requestState""#, r#""keep":0,"requestState""#);
    let client = wire.link(knowing(MODERN), &server).await;
    let purged = client.request(&Purge { name: "a".into(), keep: 7 }).await;
    assert_eq!(code(purged), ErrorCode::INVALID_PARAMS);
}

#[tokio::test(start_paused = true)]
async fn a_name_and_marked_arguments_are_in_headers_and_are_checked() {
    let http = InMemory::new(&with_queues(&["a"]).build().unwrap());
    let ours = http.clone().connect("ada", knowing(MODERN)).await.unwrap();
    let in_region = Peek { name: "a".into(), arguments: json!({ "region": "north" }) };
    let list = ours.request_raw("queues/list", json!({})).await.unwrap().parse::<Value>().unwrap();
    let schema = list["queues"][0]["inputSchema"].as_object().unwrap();

    ours.request(&peek("a")).await.unwrap();
    assert_eq!(http.last_header("mcp-name").unwrap(), "a");
    ours.request(&in_region).input_schema(schema).await.unwrap();
    assert_eq!(http.last_header("mcp-param-region").unwrap(), "north");
    assert_eq!(code(ours.request(&in_region).await), ErrorCode::HEADER_MISMATCH);

    let careless = http.clone().connect("ada", client(MODERN)).await.unwrap();
    assert_eq!(code(careless.request(&peek("a")).await), ErrorCode::HEADER_MISMATCH);
    // Its rule does not ask for the header, so a client need not send one.
    assert_eq!(drain(&mut watch(&careless, "a", 1, 0).await).await.0, [0]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_refused_to_a_client_that_takes_only_json() {
    let http = InMemory::new(&with_queues(&["a"]).build().unwrap());
    let response = http.send(post_watch(1, 0, "application/json")).await.unwrap();
    assert_eq!(response.status(), 406);
    let body = response.into_body().collect().await.unwrap().to_bytes();
    assert_has(String::from_utf8_lossy(&body), "text/event-stream");
}

#[test]
fn a_table_with_a_mistake_is_named() {
    static STANDARD: Spec = Spec::new("a.b/c", &[Rule::request("tools/list")]);
    static TWICE: Spec = Spec::new("a.b/c", &[Rule::request("queues/list")]);
    static RELISTED: Spec = Spec::new("a.b/c", &[Rule::request("c/list").lists(&QUEUES)]);
    static NAMELESS: Spec = Spec::new("a.b/c", &[Rule::request("c/do").in_headers()]);
    static BOTH: Spec = Spec::new("a.b/c", &[Rule::request("c/do").streams().rounds()]);
    static MISNAMED: Spec = Spec::new("c", &[]);
    for (spec, why) in [
        (&STANDARD, "is not its own"),
        (&TWICE, "is defined twice"),
        (&RELISTED, "that another method lists"),
        (&NAMELESS, "no name or URI"),
        (&BOTH, "cannot have rounds"),
        (&MISNAMED, "com.example/feature"),
    ] {
        assert_has(with_queues(&[]).extension(spec).build().unwrap_err(), why);
    }
}
