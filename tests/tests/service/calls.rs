//! A client's calls: many at once, timeouts, giving up, and closing.

use mcp_tokio::{types::*, *};
use serde_json::json;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn calls_run_at_once_and_each_gets_its_own_answer() {
    for revision in ERAS {
        // The later a question is asked, the sooner it is answered.
        let person = client(revision).on_form(|_, elicit| async move {
            let number = elicit.message.rsplit(' ').next().unwrap().parse::<u32>()?;
            sleep((200 - number) * SECOND).await;
            Ok(ElicitResult::accept(json!({ "answer": number.to_string() })))
        });
        let (client, start) = (link(person, &reference()).await, Instant::now());
        let mut calls = JoinSet::new();
        for number in 0..200 {
            let call =
                client.clone().call_tool("ask_user", json!({ "prompt": number.to_string() }));
            calls.spawn(async move {
                assert_eq!(call.await.unwrap().text(), format!("User answered: {number}"))
            });
        }
        calls.join_all().await;
        assert_eq!(start.elapsed(), 200 * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn large_messages_in_both_directions_do_not_deadlock() {
    let client = link(client(MODERN), &reference()).await;
    let text = "é".repeat(300_000);
    let echo = || client.call_tool("echo", json!({ "text": text })).into_future();
    for result in (0..6).map(|_| echo()).collect::<JoinSet<_>>().join_all().await {
        assert!(result.unwrap().text() == text);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_or_a_dropped_future_stops_the_handler() {
    let handler = Notes::new();
    let server = serving(endless(&handler).task_optional());
    for revision in ERAS {
        let client = link(client(revision).timeout(9 * SECOND), &server).await;
        for mode in [PendingCall::without_task, PendingCall::with_task] {
            let call = || mode(client.call_tool("endless", ()));
            assert_eq!(call().await, Err(CallError::Timeout(9 * SECOND)));
            assert_eq!(call().timeout(SECOND).await, Err(CallError::Timeout(SECOND)));
            assert!(timeout(SECOND, call()).await.is_err());
            drop(call());
            settle().await;
            let mut notes = handler.take();
            notes.sort_unstable();
            assert_eq!(notes, [["started"; 3], ["stopped"; 3]].concat(), "{revision}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_timeout_is_not_held_up_by_a_long_one() {
    let client = link(client(MODERN), &serving(endless(&Notes::new()))).await;
    let start = Instant::now();
    let after = async |delay, limit| {
        sleep(delay * SECOND).await;
        client.call_tool("endless", ()).timeout(limit * SECOND).await.unwrap_err();
        start.elapsed().as_secs()
    };
    assert_eq!(tokio::join!(after(0, 50), after(10, 2), after(11, 20)), (50, 12, 31));
}

#[tokio::test(start_paused = true)]
async fn progress_extends_a_timeout_up_to_a_limit() {
    for revision in ERAS {
        let client = link(client(revision), &reference()).await;
        let call = || client.call_tool("sleep", json!({ "ms": 8000 })).timeout(3 * SECOND);
        assert_eq!(call().extend_on_progress(9 * SECOND).await.unwrap().text(), "slept");
        assert!(matches!(call().extend_on_progress(7 * SECOND).await, Err(CallError::Timeout(_))));
        assert_eq!(call().on_progress(drop).await, Err(CallError::Timeout(3 * SECOND)));
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_timeout_is_allowed() {
    let forever = std::time::Duration::MAX;
    let client = link(client(MODERN).timeout(forever), &reference()).await;
    let call = client.call_tool("sleep", json!({ "ms": 100 })).extend_on_progress(forever);
    assert_eq!(call.await.unwrap().text(), "slept");
}

#[tokio::test(start_paused = true)]
async fn only_legacy_servers_are_pinged() {
    assert_eq!(link(client(LEGACY), &reference()).await.ping().await, Ok(()));
    let pinged = link(client(MODERN), &reference()).await.ping().await;
    assert!(matches!(pinged, Err(CallError::NotInRevision { .. })));
}

#[tokio::test(start_paused = true)]
async fn a_client_finds_the_servers_revision() {
    for revision in Revisions::ALL.iter() {
        let server = server().revisions(revision).build().unwrap();
        let client = connect_in_process(Client::builder("any", "1.0"), server).await.unwrap();
        assert_eq!(client.server().revision, revision);
    }
    let legacy = server().revisions(Revisions::LEGACY).build().unwrap();
    let error = connect_in_process(client(MODERN), legacy).await.unwrap_err();
    assert!(matches!(error, CallError::NoCommonRevision { .. }), "{error}");
}

#[tokio::test(start_paused = true)]
async fn connecting_to_a_silent_or_vanished_server_fails() {
    let (ours, _silent) = tokio::io::duplex(4096);
    let error = connect(client(LEGACY).timeout(SECOND), ours).await.unwrap_err();
    assert_eq!(error, CallError::Timeout(SECOND));
    let (ours, _) = tokio::io::duplex(4096);
    assert!(matches!(connect(client(LEGACY), ours).await, Err(CallError::Closed(_))));
}

#[tokio::test(start_paused = true)]
async fn closing_ends_every_call_on_both_sides() {
    let closed = CallError::Closed("the client was closed".into());
    for revision in ERAS {
        for mode in [PendingCall::without_task, PendingCall::with_task] {
            let handler = Notes::new();
            let client = link(client(revision), &serving(endless(&handler).task_optional())).await;
            let call = tokio::spawn(mode(client.call_tool("endless", ())).into_future());
            settle().await;
            client.clone().close().await;
            settle().await;

            assert_eq!(call.await.unwrap().unwrap_err(), closed);
            assert_eq!(handler.take(), ["started", "stopped"]);
            assert_eq!(client.list_tools().await.unwrap_err(), closed);
            assert_eq!(client.closed().await, closed);
            client.close().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_stops_ends_its_calls_on_both_sides() {
    for revision in ERAS {
        let (handler, (ours, theirs)) = (Notes::new(), tokio::io::duplex(4096));
        let server = tokio::spawn(serve(serving(endless(&handler)), theirs));
        let client = connect(client(revision), ours).await.unwrap();
        let (outcome, ()) = tokio::join!(client.call_tool("endless", ()), async {
            settle().await;
            server.abort();
        });
        assert_eq!(outcome, Err(CallError::Closed("the server's output ended".into())));
        assert_eq!(handler.take(), ["started", "stopped"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_is_not_looking_keeps_the_latest_reports() {
    let report = mcp_tokio::Tool::new("report", |cx: Context, ()| async move {
        (1..=1500).for_each(|step| cx.progress(step));
        Ok(())
    });
    let client = link(client(LEGACY).look_up_tools(false), &serving(report)).await;
    let seen = Notes::new();
    let call =
        client.call_tool("report", ()).on_progress(seen.of(|report: Progress| report.progress));
    let mut call = call.into_future();
    assert!(futures_util::poll!(&mut call).is_pending());
    settle().await;
    call.await.unwrap();
    assert_eq!(seen.take(), Vec::from_iter((1500 - 1023..=1500).map(f64::from)));
}

#[tokio::test(start_paused = true)]
async fn notifications_that_the_listeners_cannot_keep_up_with_are_dropped_with_a_warning() {
    use tokio::io::AsyncWriteExt;

    let (log, seen, (ours, mut theirs)) = (Log::start(), Notes::new(), tokio::io::duplex(1 << 20));
    let result =
        json!({ "protocolVersion": LEGACY, "capabilities": {}, "serverInfo": { "name": "" } });
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "result": result });
    let flood = "{\"jsonrpc\":\"2.0\",\"method\":\"x\"}\n".repeat(5000);
    theirs.write_all(format!("{hello}\n{flood}").as_bytes()).await.unwrap();
    let listener = seen.of_some(|_: &Notification| Some(()));
    let _client = connect(client(LEGACY).on_notification(listener), ours).await.unwrap();
    settle().await;
    assert!((4096..=4097).contains(&seen.take().len()));
    assert_has(log.take(), "a notification was dropped");
}

#[tokio::test(start_paused = true)]
async fn a_server_reads_on_while_a_large_result_waits_for_the_client() {
    use tokio::io::AsyncWriteExt;

    let release = std::sync::Arc::new(tokio::sync::Notify::new());
    let released = release.clone();
    let large = mcp_tokio::Tool::new("large", move |_, ()| {
        let released = released.clone();
        async move {
            released.notified().await;
            Ok("x".repeat(2 << 20))
        }
    });
    let (mut ours, theirs) = tokio::io::duplex(4096);
    tokio::spawn(serve(serving(large), theirs));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": "large", "_meta": meta });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    ours.write_all(format!("{call}\n").as_bytes()).await.unwrap();
    settle().await;
    // The result and the next input come at once.
    release.notify_one();
    assert!(timeout(SECOND, ours.write_all(&[b' '; 100_000])).await.is_ok());
}
