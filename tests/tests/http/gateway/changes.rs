//! Changes behind a gateway, and to its configuration.

use mcp_service::adapter::Endpoint;
use mcp_tokio::types::SubscriptionFilter;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::*;

const URI: &str = "test://watched";

fn watched(revision: Revision) -> Behind {
    Behind::new(revision, || {
        mcp_tests::reference_server().resource(Resource::new(URI, "it", |_, ()| ready(Ok(""))))
    })
}

async fn next(subscription: &mut Subscription) -> Option<Change> {
    Some(timeout(20 * SECOND, subscription.next()).await.ok()?.unwrap().unwrap())
}

#[tokio::test(start_paused = true)]
async fn changes_reach_the_user_whose_process_has_changed() {
    for (ours, theirs) in pairs() {
        let behind = watched(theirs);
        let (front, filter) = (Front::of(&behind), SubscriptionFilter::lists().resource(URI));
        let (ada, bob) = (front.http(client(ours)).await, front.http_as("bob", client(ours)).await);
        let mut adas = ada.subscribe(filter.clone()).await.unwrap();
        let mut bobs = bob.subscribe(filter).await.unwrap();

        // A subscription keeps its connection from being idle.
        sleep(1000 * SECOND).await;
        behind.started()[0].publish(&Change::Resource(URI.into()));
        assert_eq!(next(&mut adas).await, Some(Change::Resource(URI.into())), "{ours} to {theirs}");
        behind.started()[0].add_tool(constant("new", "")).unwrap();
        assert_eq!(next(&mut adas).await, Some(Change::Tools));
        assert!(tool_names(&ada).await.contains(&"new".into()));
        assert_eq!(next(&mut bobs).await, None);

        drop(adas);
        sleep(1000 * SECOND).await;
        assert_eq!(front.gateway.connections(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_goes_on_after_a_crash_and_needs_a_resource() {
    for (ours, theirs) in pairs() {
        let behind = watched(theirs);
        let front = Front::of(&behind);
        let client = front.pipe(client(ours)).await;
        let missing = client.subscribe(SubscriptionFilter::new().resource("test://none")).await;
        assert_eq!(missing.map_or(0, |it| it.filter().changes().count()), 0);

        let mut changes = client.subscribe(SubscriptionFilter::new().resource(URI)).await.unwrap();
        behind.kill();
        assert_eq!(next(&mut changes).await, Some(Change::Resource(URI.into())));
        assert_eq!(next(&mut changes).await, None);
        behind.started()[1].publish(&Change::Resource(URI.into()));
        assert_eq!(next(&mut changes).await, Some(Change::Resource(URI.into())));
    }
}

/// Each `label` becomes the argument of a program that exists.
fn config(mut servers: Value) -> HostConfig {
    for entry in servers.as_object_mut().unwrap().values_mut().filter(|it| it["label"].is_string())
    {
        entry["args"] = json!([entry["label"]]);
        entry["command"] = json!(std::env::current_exe().unwrap());
    }
    json!({ "mcpServers": servers }).to_string().parse().unwrap()
}

/// A gateway of a file's servers, each of which is `behind`. `started` notes their labels.
fn configured(servers: Value, behind: &Behind, started: &Notes<String>) -> Front {
    let (behind, started) = (behind.clone(), started.clone());
    let connect = move |client: ClientBuilder, endpoint| {
        let Endpoint::Child(command) = endpoint else { panic!() };
        started.push(command.get_args().next().unwrap().to_str().unwrap().to_owned());
        let ((ours, theirs), server) = (tokio::io::duplex(4096), (behind.make)().build().unwrap());
        behind.servers.lock().unwrap().push(server.clone());
        tokio::spawn(serve(server, theirs));
        connect(client, ours)
    };
    let start_host = move |host| adapter::start_host(host, Paused::current(), connect.clone());
    let gateway = gateway(&[]).config(config(servers));
    Front::mount(server(), adapter::start_gateway(gateway, Paused::current(), start_host))
}

#[tokio::test(start_paused = true)]
async fn an_edit_touches_only_what_has_changed_and_loses_no_call() {
    for ours in ERAS {
        let (started, only) =
            (Notes::new(), |label| json!({ "label": label, "includeTools": ["count"] }));
        let servers = json!({ "kept": only("k"), "gone": { "label": "g" }, "changed": only("c1") });
        let front = configured(servers, &Behind::reference(MODERN), &started);
        let client = front.http(client(ours)).await;
        let mut lists = client.subscribe(SubscriptionFilter::lists()).await.unwrap();
        assert_eq!(
            [text(&client, "kept__count").await, text(&client, "changed__count").await],
            ["1", "1"]
        );
        started.take();

        let under_way = client.call_tool("gone__sleep", json!({ "ms": 5000 })).without_task();
        let (slept, changed) = tokio::join!(under_way, async {
            sleep(SECOND).await;
            let servers = json!({ "kept": only("k"), "changed": only("c2"), "added": only("a") });
            front.gateway.reconfigure(config(servers)).unwrap()
        });
        assert_eq!(slept.unwrap().text(), "slept");
        assert_eq!(changed, ["changed", "added", "gone"]);
        assert_eq!(next(&mut lists).await, Some(Change::Tools));
        assert_eq!(tool_names(&client).await, ["kept__count", "changed__count", "added__count"]);
        assert_eq!(
            [text(&client, "kept__count").await, text(&client, "changed__count").await],
            ["2", "1"]
        );
        assert_eq!(
            (started.take(), front.gateway.connections()),
            (vec!["c2".into(), "a".into()], 3)
        );

        let bad = json!({ "changed": only("c2"), "added": { "args": [] } });
        assert_has(
            front.gateway.reconfigure(config(bad)).unwrap_err(),
            r#"server "added": `command`"#,
        );
        let typo = config(json!({ "kept": { "command": "no-such-program" } }));
        assert_has(front.gateway.reconfigure(typo).unwrap_err(), "`command` is not a program");
        assert_eq!(text(&client, "kept__count").await, "3");
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_moves_to_a_server_that_an_edit_has_restarted() {
    let behind = watched(MODERN);
    let front = configured(json!({ "s": { "label": "1" } }), &behind, &Notes::new());
    let client = front.pipe(client(MODERN)).await;
    let mut changes = client.subscribe(SubscriptionFilter::new().resource(URI)).await.unwrap();
    front.gateway.reconfigure(config(json!({ "s": { "label": "2" } }))).unwrap();
    assert_eq!(next(&mut changes).await, Some(Change::Resource(URI.into())));
    assert_eq!(next(&mut changes).await, None);
    behind.started()[1].publish(&Change::Resource(URI.into()));
    assert_eq!(next(&mut changes).await, Some(Change::Resource(URI.into())));
    assert_eq!(front.gateway.connections(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_file_s_restrictions_timeout_and_revision_hold() {
    let behind = Behind::new(MODERN, || {
        let revision = |cx: Context, ()| ready(Ok(cx.client().revision.to_string()));
        mcp_tests::reference_server().tool(Tool::new("revision", revision))
    });
    let entry =
        json!({ "label": "s", "excludeTools": ["echo"], "timeout": 100, "protocol": "2025-06-18" });
    let front = configured(json!({ "s": entry }), &behind, &Notes::new());
    for ours in ERAS {
        let client = front.pipe(client(ours).timeout(999 * SECOND)).await;
        assert!(!tool_names(&client).await.contains(&"echo".into()));
        assert_has(client.call_tool("echo", json!({ "text": "" })).await.unwrap_err(), "not allow");
        assert_eq!(text(&client, "revision").await, "2025-06-18");
        let slow = client.call_tool("sleep", json!({ "ms": 200_000 })).await;
        assert_has(failure(slow), "no reply within 100s");
    }
    let unknown = config(json!({ "s": { "label": "s", "protocol": "2025-01-01" } }));
    assert_has(front.gateway.reconfigure(unknown).unwrap_err(), "`protocol` is not valid");
}
