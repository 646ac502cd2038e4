use mcp_tokio::types::{LogLevel, Root, SubscriptionFilter};
use tokio::{net::TcpListener, time::sleep};

use super::*;

fn pauses(rig: &Rig) -> Vec<Duration> {
    rig.attempts.take().windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[track_caller]
fn assert_doubling(pauses: &[Duration]) {
    assert!(pauses.len() > 10, "{pauses:?}");
    for (pause, n) in pauses.iter().zip(0..) {
        let full = (SECOND / 10 * 2_u32.pow(n)).min(30 * SECOND);
        assert!((full * 3 / 4..=full + SECOND / 200).contains(pause), "{pauses:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn attempts_back_off_and_calls_meanwhile_fail_at_once() {
    let rig = Rig::with_tools(MODERN, "A", &["x"]);
    let host = host(&[("one", rig.set(Health::Down))]);
    sleep(200 * SECOND).await;
    assert_doubling(&pauses(&rig));
    let server = host.server("one").unwrap();
    assert!(matches!(server.state(), ServerState::Failed(CallError::Closed(_))));
    let (outcome, took) = timed(server.call_tool("x", ())).await;
    assert!(matches!(outcome, Err(HostError::Unavailable { .. })) && took.is_zero());

    rig.set(Health::Up);
    sleep(31 * SECOND).await;
    assert_eq!(text(&host, "x").await, "A x");
}

#[tokio::test(start_paused = true)]
async fn only_a_connection_that_lasts_resets_the_pauses() {
    let rig = Rig::with_tools(LEGACY, "A", &["x"]);
    let host = host(&[("one", &rig)]);
    let server = host.server(0).unwrap();
    for crashes in 0..13 {
        assert_eq!(server.client().await.is_ok(), crashes <= 4);
        while server.client().await.is_err() {
            settle().await;
        }
        if crashes < 12 {
            rig.kill();
            settle().await;
        }
    }
    assert_doubling(&pauses(&rig));

    sleep(30 * SECOND).await;
    rig.kill();
    settle().await;
    let (result, took) = timed(text(&host, "x")).await;
    assert!(result == "A x" && took <= SECOND / 10, "{result} after {took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_loses_its_server_is_not_made_again() {
    for revision in ERAS {
        let notes = Notes::new();
        let rig = Rig::new(revision, server().tool(endless(&notes)));
        let host = host(&[("one", &rig)]);
        let call = tokio::spawn(host.call_tool("endless", ()).into_future());
        settle().await;
        rig.kill();
        assert_has(call.await.unwrap().unwrap_err(), "server \"one\": the connection is closed");
        sleep(60 * SECOND).await;
        assert_eq!(rig.count("tools/call"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_down_keeps_its_names() {
    let (a, b) = (Rig::with_tools(LEGACY, "A", &["x"]), Rig::with_tools(LEGACY, "B", &["x"]));
    let host = host(&[("a", &a), ("b", &b)]);
    host.list_tools().await;
    a.set(Health::Down).kill();
    settle().await;
    let listing = host.list_tools().await;
    assert_eq!((listing.items.len(), listing.failures[0].server()), (1, Some("a")));
    assert_has(text(&host, "x").await, "several servers");
}

#[tokio::test(start_paused = true)]
async fn a_new_connection_has_the_subscriptions_roots_and_log_level_of_the_old() {
    for revision in ERAS {
        let report = Tool::new("report", |cx: Context, ()| async move {
            cx.log(LogLevel::Info, "quiet");
            cx.log(LogLevel::Error, "loud\u{1b}[2J");
            Ok(cx.roots().await?[0].uri.clone())
        });
        let file = Resource::new("file:///a", "a", |_, ()| async { Ok("") });
        let rig = Rig::new(revision, server().tool(report).resource(file));
        let (log, host) = (Log::start(), host(&[("one", &rig)]));
        let filter = SubscriptionFilter::new().resource("file:///a");
        let mut changes = host.server(0).unwrap().subscribe(filter).await.unwrap();
        host.set_roots(vec![Root::new("file:///work")]);
        assert_eq!(host.set_log_level(LogLevel::Warning).await, []);

        let changed = Change::Resource("file:///a".into());
        for _ in 0..3 {
            assert_eq!(text(&host, "report").await, "file:///work");
            settle().await;
            let log = log.take();
            assert_has(&log, r#"mcp::server: server="one" text="loud\u{1b}[2J""#);
            assert!(!log.contains("quiet"));
            rig.server.publish(&changed);
            assert_eq!(changes.next().await, Some(Ok(changed.clone())));

            rig.kill();
            assert_eq!(changes.next().await, Some(Ok(changed.clone())), "one may have been missed");
        }
        host.close().await;
        assert_has(changes.next().await.unwrap().unwrap_err(), "the host was closed");
        assert_eq!(changes.next().await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_on_a_pipe_is_not_restarted_for_its_errors() {
    let refuse = |_, _| async { Err(RpcError::new(ErrorCode(-32000), "no").into()) };
    let rig = Rig::new(LEGACY, server().tool(tool("", "x")).around(refuse));
    let wire = Wire::new();
    let seen = wire.clone();
    let host = start_host(builder(&[]).server("one", move |client| {
        let (wire, server) = (seen.clone(), rig.server.clone());
        async move { Ok(wire.link(client.revisions(LEGACY), &server).await) }
    }));
    assert_has(host.server(0).unwrap().call_tool("x", ()).await.unwrap_err(), "-32000");
    settle().await;
    assert_eq!(wire.sent("ping").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn reconnecting_can_be_turned_off() {
    let rig = Rig::with_tools(MODERN, "A", &["x"]);
    let host = start_host(builder(&[("one", &rig)]).reconnect(false));
    host.settled().await;
    rig.kill();
    sleep(60 * SECOND).await;
    assert!(matches!(host.server(0).unwrap().state(), ServerState::Failed(_)));
    assert_eq!(rig.attempts.take().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_function_that_panics_on_connecting_fails_its_server_alone() {
    let broken = |_| async { panic!("no such luck") };
    let host = builder(&[("good", &Rig::with_tools(MODERN, "A", &["x"]))]).server("bad", broken);
    let listing = start_host(host).list_tools().await;
    assert_eq!(names(&listing), ["x"]);
    assert_has(&listing.failures[0], "panicked");
}

#[tokio::test(start_paused = true)]
async fn closing_or_dropping_a_host_ends_its_calls_and_tasks() {
    let notes = Notes::new();
    let (busy, silent) =
        (Rig::new(MODERN, server().tool(endless(&notes))), Rig::new(LEGACY, server()));
    let rigs = [("busy", &busy), ("silent", silent.set(Health::Silent))];
    let host = host(&rigs);
    let calls = host.servers().map(|on| tokio::spawn(on.call_tool("endless", ()).into_future()));
    let calls = calls.collect::<Vec<_>>();
    settle().await;
    host.close().await;
    for call in calls {
        assert_has(call.await.unwrap().unwrap_err(), "the host was closed");
    }
    assert!(host.servers().all(|server| matches!(server.state(), ServerState::Closed)));
    assert_eq!(host.list_tools().await.failures.len(), 2);

    self::host(&rigs).list_tools().await;
    sleep(10 * SECOND).await;
    assert_eq!(notes.take(), ["started", "stopped"]);
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test]
async fn an_http_server_that_returns_in_another_era_is_connected_to_again() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let host = builder(&[]).server("web", move |client| connect_http(client, url.clone()));
    let host = start_host(host);
    let mut changes = None;
    for revision in [MODERN, LEGACY, MODERN] {
        let server =
            server().revisions(revision).tool(tool(revision.as_str(), "x")).build().unwrap();
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let listener = TcpListener::from_std(listener.try_clone().unwrap()).unwrap();
        let service = http_service(server, HttpOptions::new());
        let serving = tokio::spawn(serve_http_with(service, listener, async { _ = stopped.await }));

        let filter = SubscriptionFilter::new().tools_list_changed(true);
        match &mut changes {
            None => changes = Some(host.server(0).unwrap().subscribe(filter).await.unwrap()),
            Some(changes) => {
                // A legacy subscription is not a request, so only a call finds out.
                _ = host.server(0).unwrap().call_tool("x", ()).await;
                assert_eq!(changes.next().await, Some(Ok(Change::Tools)));
            }
        }
        assert_eq!(text(&host, "x").await, format!("{revision} x"));
        drop(stop);
        serving.await.unwrap();
    }
}
