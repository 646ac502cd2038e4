//! Servers that stop answering, and those that only seem to.

use mcp_tokio::types::ElicitResult;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};

use super::*;

async fn connected(host: HostBuilder) -> HostedServer {
    let server = start_host(host).server(0).unwrap();
    server.list_tools().await.unwrap();
    settle().await;
    server
}

async fn time_out(server: &HostedServer) {
    let error = server.call_tool("x", ()).timeout(SECOND).await.unwrap_err();
    assert_eq!(error.call_error(), Some(&CallError::Timeout(SECOND)));
}

fn restarts(rig: &Rig) -> usize {
    rig.attempts.take().len() - 1
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_is_restarted() {
    for revision in ERAS {
        let rig = Rig::with_tools(revision, "A", &["x"]);
        let server = connected(builder(&[("one", &rig)])).await;
        rig.freeze(true);
        time_out(&server).await;
        sleep(33 * SECOND).await;
        assert_eq!(server.call_tool("x", ()).await.unwrap().text(), "A x");
        assert_eq!(restarts(&rig), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn steady_calls_on_the_client_that_are_dropped_find_it_out() {
    for revision in ERAS {
        let rig = Rig::with_tools(revision, "A", &["x"]);
        let server = connected(builder(&[("one", &rig)])).await;
        rig.freeze(true);
        let mut calls = JoinSet::new();
        for _ in 0..60 {
            let call = server.client().await.unwrap().call_tool("x", ()).timeout(Duration::MAX);
            calls.spawn(timeout(10 * SECOND, call.into_future()));
            sleep(SECOND).await;
        }
        let errors = calls.join_all().await.into_iter().filter_map(|call| call.ok()?.err());
        assert_has(errors.last().unwrap(), "raise `max_silence`");
        assert_eq!(restarts(&rig), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_may_block_for_as_long_as_a_caller_waits() {
    for revision in ERAS {
        let rig = Rig::with_tools(revision, "A", &["x"]);
        let server = connected(builder(&[("one", &rig)])).await;
        rig.freeze(true);
        let long = tokio::spawn(server.call_tool("x", ()).timeout(Duration::MAX).into_future());
        time_out(&server).await;
        sleep(600 * SECOND).await;
        rig.freeze(false);
        assert_eq!(long.await.unwrap().unwrap().text(), "A x");
        sleep(600 * SECOND).await;
        assert_eq!(restarts(&rig), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_may_block_while_a_person_is_asked() {
    let client = client(LEGACY).on_form(|_, _| async {
        sleep(600 * SECOND).await;
        Ok(ElicitResult::decline())
    });
    let rig = Rig::new(LEGACY, mcp_tests::reference_server());
    let server = connected(hosting(client, &[("one", &rig)])).await;
    let asking = server.call_tool("ask_user", json!({ "prompt": "Who?" })).into_future();
    let freeze = async {
        settle().await;
        rig.freeze(true);
    };
    assert!(tokio::join!(timeout(SECOND, asking), freeze).0.is_err());
    sleep(500 * SECOND).await;
    assert_eq!(restarts(&rig), 0);
}

#[tokio::test(start_paused = true)]
async fn a_server_is_probed_only_after_a_call_was_given_up_and_an_error_will_do() {
    let wire = Wire::forging(r#""ping""#, r#""unknown""#);
    let link = wire.clone();
    let server = connected(builder(&[]).server("one", move |client| {
        let (wire, server) = (link.clone(), serving(endless(&Notes::new())));
        async move { Ok(wire.link(client.revisions(LEGACY), &server).await) }
    }))
    .await;
    let client = server.client().await.unwrap();
    sleep(600 * SECOND).await;
    assert_eq!(wire.sent("unknown").len(), 0);
    client.call_tool("endless", ()).await.unwrap_err();
    sleep(600 * SECOND).await;
    assert_eq!(wire.sent("unknown").len(), 1);
    client.list_tools().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_limit_differs_by_server_and_can_be_turned_off() {
    let [quick, spared] = ERAS.map(|revision| Rig::with_tools(revision, "A", &["x"]));
    let host = builder(&[("quick", &quick), ("spared", &spared)]).max_silence(Duration::MAX);
    let host = start_host(host.max_silence_of("quick", SECOND));
    host.list_tools().await;
    for (server, rig) in host.servers().zip([&quick, &spared]) {
        rig.freeze(true);
        time_out(&server).await;
    }
    sleep(5 * SECOND).await;
    assert_eq!(restarts(&quick), 1);
    sleep(600 * SECOND).await;
    assert_eq!(restarts(&spared), 0);
}

#[tokio::test]
async fn an_http_server_that_hangs_is_connected_to_again() {
    for revision in ERAS {
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (front, back, frozen) = (bind().await, bind().await, watch::Sender::new(false));
        let url = format!("http://{}/mcp", front.local_addr().unwrap());
        let (address, gate) = (back.local_addr().unwrap(), frozen.clone());
        let service = http_service(serving(tool("A", "x")), HttpOptions::new());
        tokio::spawn(serve_http_with(service, back, std::future::pending::<()>()));
        tokio::spawn(async move {
            while let Ok((mut near, _)) = front.accept().await {
                let mut far = TcpStream::connect(address).await.unwrap();
                let relay = async move { tokio::io::copy_bidirectional(&mut near, &mut far).await };
                tokio::spawn(unless_frozen(gate.subscribe(), relay));
            }
        });
        let host = Host::builder(client(revision)).max_silence(SECOND / 20);
        let host = start_host(host.server("web", move |client| connect_http(client, url.clone())));
        assert_eq!(text(&host, "x").await, "A x");

        let mut changes = host.state_changes();
        frozen.send_replace(true);
        host.server(0).unwrap().call_tool("x", ()).timeout(SECOND / 20).await.unwrap_err();
        while !matches!(changes.next().await, Some((_, ServerState::Connecting))) {}
        frozen.send_replace(false);
        assert_eq!(text(&host, "x").await, "A x");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_that_hangs_has_gone_before_the_next_one_starts() {
    use std::process::{Command, Stdio};

    let folder = folder(&[("pid", "")]);
    let pid_file = folder.path().join("pid");
    let shell = move |script| {
        let mut command = Command::new("sh");
        command.args(["-c", script, env!("CARGO_BIN_EXE_reference-server")]).arg(&pid_file);
        command
    };
    let signal = shell.clone();
    let succeeds = |script| signal(script).stderr(Stdio::null()).status().unwrap().success();
    // It fails if the last child is still there.
    let start = r#"kill -0 $(cat "$1") 2>/dev/null && exit 1; echo $$ > "$1"; exec "$0""#;
    let host = Host::builder(client(MODERN)).max_silence(SECOND / 20);
    let host = start_host(host.server("child", move |client| connect_child(client, shell(start))));
    let server = host.server(0).unwrap();
    server.list_tools().await.unwrap();

    let mut changes = host.state_changes();
    assert!(succeeds(r#"kill -STOP $(cat "$1")"#));
    server.call_tool("sleep", json!({ "ms": 60_000 })).timeout(SECOND / 20).await.unwrap_err();
    assert!(matches!(changes.next().await, Some((_, ServerState::Connected(_)))));
    assert!(matches!(changes.next().await, Some((_, ServerState::Connecting))));
    assert!(matches!(changes.next().await, Some((_, ServerState::Connected(_)))));

    server.restart().await.unwrap();
    host.remove_server("child").await.unwrap();
    assert!(!succeeds(r#"kill -0 $(cat "$1")"#));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_still_sends_anything_is_left_alone() {
    let server = serving(endless(&Notes::new()));
    let (attempts, served) = (Notes::new(), server.clone());
    let noted = attempts.clone();
    let host = start_host(builder(&[]).server("busy", move |client| {
        noted.push(());
        // It takes a ping for a response, and so never answers one.
        let (wire, server) =
            (Wire::forging(r#""method":"ping""#, r#""result":{}"#), served.clone());
        async move { Ok(wire.link(client.revisions(LEGACY), &server).await) }
    }));
    assert!(host.call_tool("endless", ()).timeout(SECOND).await.is_err());
    for _ in 0..20 {
        sleep(10 * SECOND).await;
        server.notify(&Notification::raw("acme/working", json!({})));
    }
    assert_eq!(attempts.take().len(), 1);
}
