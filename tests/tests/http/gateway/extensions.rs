//! Extensions through a gateway: one that it knows, and one that it does not.

use mcp_tokio::{extension::Spec, types::SubscriptionFilter};
use serde_json::Value;

use super::*;
use crate::extensions::*;

fn queues(revision: Revision, names: &'static [&str]) -> Behind {
    Behind::new(revision, || with_queues(names))
}

fn aware(servers: &[(&str, &Behind)]) -> Front {
    Front::new(gateway_of(Client::builder("gateway", "1").extension(&SPEC), servers))
}

/// It declares the extension, as `mcpctl serve` does for its one server, and has none of its rules.
fn unaware(gateway: GatewayBuilder) -> Front {
    let settings = extension::ServerExtension::settings(&Queues(Vec::new()));
    Front::mount(server().declare_extension(SPEC.name(), settings), start_gateway(gateway))
}

#[tokio::test(start_paused = true)]
async fn items_are_listed_together_and_each_call_goes_to_its_server() {
    for (ours, theirs) in pairs() {
        let (north, south) = (queues(theirs, &["a", "both"]), queues(theirs, &["b", "both"]));
        let front =
            aware(&[("north", &north), ("plain", &Behind::reference(theirs)), ("south", &south)]);
        for client in [front.pipe(knowing(ours)).await, front.http(knowing(ours)).await] {
            assert_eq!(names(&client).await, ["a", "b"]);
            assert_eq!(client.request(&peek("b")).await.unwrap()["of"], "b");
            assert_eq!(code(client.request(&peek("unknown")).await), NO_QUEUE);
            assert_has(client.request(&peek("both")).await.unwrap_err(), "serve them apart");

            let (mut a, mut b) = (watch(&client, "a", 2, 0).await, watch(&client, "b", 3, 0).await);
            tokio::time::sleep(5 * SECOND).await;
            assert_eq!(drain(&mut b).await, (vec![0, 1, 2], None), "{ours} {theirs}");
            assert_eq!(drain(&mut a).await, (vec![0, 1], None));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_only_an_item_refers_to_is_read_from_that_server() {
    let with_logs = |name: &'static str| {
        Behind::new(MODERN, move || {
            let read = move |_, read: types::ReadResource| {
                ready(Ok(types::ReadResourceResult::new([
                    types::ResourceContents::new(read.uri).text(name)
                ])))
            };
            with_queues(&[name]).capability(Capability::Resources).method(read)
        })
    };
    let client = aware(&[("north", &with_logs("a")), ("south", &with_logs("b"))])
        .pipe(knowing(MODERN))
        .await;
    let read = client.read_resource("log://b").await.unwrap();
    assert_eq!(read.contents[0].text.as_deref(), Some("b"));
    assert!(client.read_resource("log://c").await.is_err());

    let rival = Behind::new(MODERN, || {
        server().resource(Resource::new("log://a", "log", |_, ()| ready(Ok("other"))))
    });
    let client =
        aware(&[("north", &with_logs("a")), ("rival", &rival)]).pipe(knowing(MODERN)).await;
    assert_has(client.read_resource("log://a").await.unwrap_err(), "serve them apart");
}

#[tokio::test(start_paused = true)]
async fn the_filters_of_the_gateway_hold_for_items() {
    let gateway = gateway_of(
        Client::builder("gateway", "1").extension(&SPEC),
        &[("one", &queues(MODERN, &["a", "b"]))],
    );
    let server = server().filter(|_, items: Vec<Item>| {
        ready(Ok(items.into_iter().filter(|it| it.name() != "a").collect()))
    });
    let server = server.declare_extension(SPEC.name(), JsonObject::new());
    let client = Front::mount(server, start_gateway(gateway)).pipe(knowing(MODERN)).await;
    assert_eq!(names(&client).await, ["b"]);
    assert_eq!(code(client.request(&peek("a")).await), NO_QUEUE);
    let smuggled =
        client.request_raw(Peek::NAME, json!({ "name": "b", "Name": "a", "arguments": {} })).await;
    assert_has(smuggled.unwrap_err(), "another case");
}

#[tokio::test(start_paused = true)]
async fn a_topic_passes_through() {
    for (ours, theirs) in pairs() {
        let behind = queues(theirs, &[]);
        let client = aware(&[("one", &behind)]).pipe(knowing(ours)).await;
        let mut changes =
            client.subscribe(SubscriptionFilter::new().topic("queuesChanged")).await.unwrap();
        assert!(names(&client).await.is_empty());
        settle().await;
        behind.started()[0].add_item(queue("new")).unwrap();
        assert_eq!(changes.next().await, Some(Ok(Change::Extension("queuesChanged".into()))));
        assert_eq!(names(&client).await, ["new"]);
    }
}

#[tokio::test(start_paused = true)]
async fn headers_are_made_anew_for_an_http_server() {
    let remote = InMemory::new(&with_queues(&["a"]).build().unwrap());
    let gateway = |client| {
        let remote = remote.clone();
        Gateway::builder(client).server("remote", move |it| remote.clone().connect("gateway", it))
    };
    let known = Front::new(gateway(knowing(MODERN))).pipe(knowing(LEGACY)).await;
    known
        .request(&Peek { name: "a".into(), arguments: json!({ "region": "north" }) })
        .await
        .unwrap();
    assert_eq!(remote.last_header("mcp-param-region").unwrap(), "north");

    unaware(gateway(client(MODERN))).pipe(knowing(LEGACY)).await.request(&peek("a")).await.unwrap();
    assert_eq!(remote.last_header("mcp-name").unwrap(), "a");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_extension_of_the_one_server_works() {
    for (ours, theirs) in pairs() {
        let behind = Behind::new(theirs, || with_queues(&["a", "b", "c"]).page_size(2));
        let front = unaware(gateway(&[("one", &behind)]));
        for client in [front.pipe(knowing(ours)).await, front.http(knowing(ours)).await] {
            assert_eq!(names(&client).await, ["a", "b", "c"]);
            let (mut two, mut three) =
                (watch(&client, "a", 2, 0).await, watch(&client, "a", 3, 0).await);
            tokio::time::sleep(5 * SECOND).await;
            assert_eq!(drain(&mut three).await, (vec![0, 1, 2], None));
            assert_eq!(drain(&mut two).await, (vec![0, 1], None));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn rounds_of_an_unknown_method_pass_between_modern_peers_and_otherwise_fail() {
    let front = unaware(gateway(&[("one", &queues(MODERN, &["a"]))]));
    let purge = Purge { name: "a".into(), keep: 1 };
    for client in [front.pipe(knowing(MODERN)).await, front.http(knowing(MODERN)).await] {
        assert_eq!(client.request(&purge).await.unwrap()["purged"], true);
    }
    let legacy = front.pipe(knowing(LEGACY)).await;
    assert_has(legacy.request(&purge).await.unwrap_err(), "connect to its server directly");
}

#[tokio::test(start_paused = true)]
async fn a_server_is_told_only_of_the_extensions_that_can_work() {
    static OTHER: Spec = Spec::new("com.example/other", &[]);
    static SIGN_IN: Spec = Spec::new("io.modelcontextprotocol/oauth-client-credentials", &[]);
    let behind = Behind::with_tool(LEGACY, || {
        Tool::new("declared", |cx: Context, ()| {
            let names = cx.client().capabilities.extensions().map(|(name, _)| name.to_owned());
            ready(Ok(names.collect::<Vec<_>>().join(" ")))
        })
    });
    let full = || knowing(MODERN).extension(&OTHER).extension(&SIGN_IN);

    let alone = aware(&[("one", &behind)]);
    assert_eq!(
        text(&alone.http(full()).await, "declared").await,
        "com.example/queues com.example/other"
    );
    assert_eq!(text(&alone.http(confirming(MODERN)).await, "declared").await, "");
    let several = aware(&[("one", &behind), ("two", &behind)]);
    assert_eq!(text(&several.http(full()).await, "one__declared").await, "com.example/queues");
    let shared = Front::new(gateway(&[("one", &behind)]).danger_share_connections());
    assert_eq!(text(&shared.http(full()).await, "declared").await, "");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_read_gets_no_gap_but_an_error() {
    use http_body_util::BodyExt;
    let behind = queues(MODERN, &["a"]);
    for front in [aware(&[("one", &behind)]), unaware(gateway(&[("one", &behind)]))] {
        let response =
            front.http.send(post_watch(5000, 1000, "application/json, text/event-stream")).await;
        tokio::time::sleep(10 * SECOND).await;
        let body = response.unwrap().into_body().collect().await.unwrap().to_bytes();
        let data =
            std::str::from_utf8(&body).unwrap().lines().filter_map(|it| it.strip_prefix("data: "));
        let mut messages = Vec::from_iter(data.map(|it| it.parse::<Value>().unwrap()));
        assert_has(&messages.pop().unwrap()["error"]["message"], "faster than they were read");
        assert!((500..5000).contains(&messages.len()));
        assert!(messages.iter().enumerate().all(|(number, it)| it["params"]["number"] == number));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_stream_carries_nothing_once_its_credentials_have_expired() {
    use http_body_util::BodyExt;
    let ticking = |cx: Context, _: Watch| async move {
        loop {
            cx.send(&message(0, 0)).await?;
            cx.sleep(60 * SECOND).await;
        }
    };
    let behind = Behind::new(MODERN, move || with_queues(&[]).item(queue("a").method(ticking)));
    let http = InMemory::with(&unaware(gateway(&[("one", &behind)])).server, HttpOptions::new());
    let mut request = post_watch(0, 0, "application/json, text/event-stream");
    let now = adapter::Runtime::now(&*Paused::current()).unix;
    request.extensions_mut().insert(User::new("ada").with_expiry(now + 150 * SECOND));
    let body = http.send(request).await.unwrap().into_body().collect().await.unwrap().to_bytes();
    let body = String::from_utf8_lossy(&body);
    assert_eq!(body.matches("notifications/queues/message").count(), 3);
    assert_has(body, "credentials have expired");
}
