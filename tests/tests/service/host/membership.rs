//! Servers that come, go and restart while the host runs.

use mcp_tokio::types::{ElicitResult, SubscriptionFilter};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::*;

fn add(host: &Host, name: &str, rig: &Rig) -> HostedServer {
    let rig = rig.clone();
    host.add_server(name, move |client| rig.clone().connect(client))
}

/// The changes that are waiting, as `name State`.
async fn drain(changes: &mut StateChanges) -> Vec<String> {
    let mut seen = Vec::new();
    while let Ok(Some((name, state))) = timeout(Duration::ZERO, changes.next()).await {
        seen.push(format!("{name} {}", format!("{state:?}").split('(').next().unwrap()));
    }
    seen
}

#[tokio::test(start_paused = true)]
async fn a_server_is_added_and_removed() {
    let (a, b) = (Rig::with_tools(LEGACY, "A", &["x"]), Rig::with_tools(MODERN, "B", &["x", "y"]));
    let host = host(&[("a", &a)]);
    assert_eq!(text(&host, "x").await, "A x");
    add(&host, "b", &b);
    assert_eq!(text(&host, "y").await, "B y");
    assert_has(text(&host, "x").await, "several servers");

    host.remove_server("a").await.unwrap();
    assert_eq!(text(&host, "x").await, "B x");
    assert_eq!(names(&host.list_tools().await), ["x", "y"]);
    assert_eq!(host.server(1).unwrap().name(), "b");
    assert!(matches!(host.remove_server(0).await, Err(HostError::UnknownServer { .. })));

    host.close().await;
    assert_has(add(&host, "late", &a).client().await.unwrap_err(), "the host was closed");
    settle().await;
    assert_eq!(a.attempts.take().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn removal_ends_calls_and_handles_never_reach_a_successor() {
    for revision in ERAS {
        let notes = Notes::new();
        let old = Rig::new(revision, server().tool(endless(&notes)));
        let new = Rig::with_tools(revision, "B", &["endless"]);
        let host = start_host(builder(&[("one", &old)]).prefix_names());
        let server = host.server("one").unwrap();
        let tool = host.list_tools().await.items.remove(0);
        let filter = SubscriptionFilter::new().tools_list_changed(true);
        let mut changes = server.subscribe(filter).await.unwrap();
        let client = server.client().await.unwrap();
        let (running, unsent) =
            (tokio::spawn(tool.call(()).into_future()), host.call_tool("one__endless", ()));
        settle().await;

        add(&host, "one", &new);
        for error in [
            running.await.unwrap().unwrap_err(),
            unsent.await.unwrap_err(),
            tool.call(()).await.unwrap_err(),
            server.list_tools().await.unwrap_err(),
            server.restart().await.unwrap_err(),
            changes.next().await.unwrap().unwrap_err(),
        ] {
            assert_has(error, "the server was removed");
        }
        assert_has(client.list_tools().await.unwrap_err(), "the server was removed");
        assert!(matches!(server.state(), ServerState::Removed));
        assert_eq!(text(&host, "one__endless").await, "B endless");
        assert_eq!((new.count("tools/call"), notes.take()), (1, vec!["started", "stopped"]));
    }
}

#[tokio::test(start_paused = true)]
async fn removing_a_server_that_is_connecting_frees_those_who_wait_for_it() {
    let host = host(&[("one", Rig::new(MODERN, server()).set(Health::Silent))]);
    let call = host.server(0).unwrap().call_tool("x", ()).into_future();
    let remove = async {
        settle().await;
        host.remove_server("one").await.unwrap();
    };
    let ((call, listing, ()), took) =
        timed(async { tokio::join!(call, host.list_tools(), remove) }).await;
    assert!(matches!(call, Err(HostError::Unavailable { .. })));
    assert!(listing.failures.is_empty() && took < SECOND, "{listing:?} after {took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_restart_ends_calls_and_keeps_handles() {
    for revision in ERAS {
        let rig = Rig::new(revision, server().tool(endless(&Notes::new())).tool(tool("A", "x")));
        let host = host(&[("one", &rig)]);
        let server = host.server(0).unwrap();
        let filter = SubscriptionFilter::new().tools_list_changed(true);
        let mut changes = server.subscribe(filter).await.unwrap();
        let running = tokio::spawn(host.call_tool("endless", ()).into_future());
        settle().await;

        server.restart().await.unwrap();
        assert_has(running.await.unwrap().unwrap_err(), "the server was restarted");
        assert_eq!(changes.next().await, Some(Ok(Change::Tools)));
        assert_eq!(server.call_tool("x", ()).await.unwrap().text(), "A x");
        assert_eq!(rig.attempts.take().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_tries_a_server_that_was_given_up() {
    let rig = Rig::with_tools(MODERN, "A", &["x"]);
    let host = start_host(builder(&[("one", rig.set(Health::Down))]).reconnect(false));
    host.settled().await;
    assert_has(host.server(0).unwrap().restart().await.unwrap_err(), "it is down");
    rig.set(Health::Up);
    host.server(0).unwrap().restart().await.unwrap();
    assert_eq!(text(&host, "x").await, "A x");
}

#[tokio::test(start_paused = true)]
async fn a_new_server_takes_no_prefix_from_another() {
    let (a, b) = (Rig::with_tools(MODERN, "A", &["x"]), Rig::with_tools(MODERN, "B", &["x"]));
    let host = start_host(builder(&[("my files", &a)]).prefix_names());
    let newcomer = add(&host, "my_files", &b).list_tools().await.unwrap();
    assert_eq!(text(&host, "my_files__x").await, "A x");
    assert_eq!(text(&host, newcomer[0].name()).await, "B x");
}

#[tokio::test(start_paused = true)]
async fn states_come_in_order_until_the_host_closes() {
    let (a, b) = (Rig::new(LEGACY, server()), Rig::new(MODERN, server()));
    let host = host(&[("a", &a)]);
    host.settled().await;
    let mut changes = host.state_changes();
    host.server("a").unwrap().restart().await.unwrap();
    assert_eq!(drain(&mut changes).await, ["a Connected", "a Connecting", "a Connected"]);

    add(&host, "b", b.set(Health::Down));
    sleep(60 * SECOND).await;
    host.remove_server("b").await.unwrap();
    drop(host);
    assert_eq!(drain(&mut changes).await, ["b Connecting", "b Failed", "b Removed", "a Closed"]);
    assert!(changes.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn churn_leaves_nothing_behind_and_a_slow_reader_gets_the_latest_states() {
    let rig = Rig::with_tools(MODERN, "A", &["x"]);
    let host = host(&[("stays", &rig), ("goes", &rig)]);
    let mut changes = host.state_changes();
    host.settled().await;
    drain(&mut changes).await;
    host.remove_server("goes").await.unwrap();
    host.server("stays").unwrap().restart().await.unwrap();
    settle().await;

    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let before = tasks();
    for n in 0..400 {
        add(&host, &format!("s{n}"), &rig).list_tools().await.unwrap();
        host.remove_server(&format!("s{n}")).await.unwrap();
    }
    settle().await;
    assert!(tasks() <= before, "{} tasks after {before}", tasks());
    assert_eq!(text(&host, "x").await, "A x");
    let seen = drain(&mut changes).await;
    assert_eq!(seen[..2], ["goes Removed", "stays Connected"]);
    assert!(seen.len() < 300 && seen.last().unwrap() == "s399 Removed", "{seen:?}");
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_applied_again_touches_only_what_has_changed() {
    let file = |servers| json!({ "mcpServers": servers }).to_string().parse().unwrap();
    let (rig, run) = (Rig::with_tools(MODERN, "A", &["x"]), json!({ "command": "run" }));
    let first = file(json!({ "same": run, "limited": run, "dropped": run, "off": run }));
    let host = configured(builder(&[("code", &rig)]).config(first), &rig, &Notes::new());
    host.settled().await;
    let mut changes = host.state_changes();
    drain(&mut changes).await;

    let (limited, off) = (json!({ "command": "run", "tools": [] }), json!({ "disabled": true }));
    let second = json!({ "same": run, "limited": limited, "off": off, "new": run });
    host.apply_config(file(second.clone()));
    assert_eq!(
        drain(&mut changes).await[..6].join(", "),
        "dropped Removed, limited Removed, limited Connecting, off Removed, off Disabled, \
         new Connecting"
    );
    let tools = host.list_tools().await.items;
    assert!(tools.iter().map(|tool| tool.server().name()).eq(["code", "same", "new"]));

    drain(&mut changes).await;
    host.apply_config(file(second));
    let other = folder(&[("mcp.json", r#"{ "mcpServers": {} }"#)]);
    host.apply_config(HostConfig::load(other.path().join("mcp.json")).unwrap());
    assert_eq!(drain(&mut changes).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn timeouts_and_callbacks_differ_by_server() {
    let rig = Rig::new(MODERN, mcp_tests::reference_server());
    let host = builder(&[("plain", &rig)]).configure(|name, client| match name {
        "special" => client
            .timeout(SECOND)
            .on_form(|_, _| async { Ok(ElicitResult::accept(json!({ "answer": "me" }))) }),
        _ => client,
    });
    let host = configured(host, &rig, &Notes::new());
    host.apply_config(r#"{ "mcpServers": { "special": { "command": "run" } } }"#.parse().unwrap());
    let call = async |on: &str, tool, arguments| {
        let outcome = host.server(on).unwrap().call_tool(tool, arguments).await;
        outcome.map_or_else(|error| error.to_string(), |result| result.text())
    };
    assert_eq!(call("plain", "sleep", json!({ "ms": 5000 })).await, "slept");
    assert_has(call("special", "sleep", json!({ "ms": 5000 })).await, "no reply within 1s");
    let who = json!({ "prompt": "Who?" });
    assert_eq!(call("special", "ask_user", who.clone()).await, "User answered: me");
    assert_ne!(call("plain", "ask_user", who).await, "User answered: me");
}
