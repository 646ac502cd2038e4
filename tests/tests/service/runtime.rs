//! Threads, and what is left on a runtime afterwards.

use std::{future::pending, io::Cursor};

use mcp_tokio::{Tool, types::*, *};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, join, sink},
    runtime::{Builder, Handle},
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::support::*;

#[tokio::test]
async fn a_blocking_handler_waits_for_answers_on_its_own_thread() {
    let test_thread = std::thread::current().id();
    let server = serving(Tool::new(
        "ask",
        blocking(move |cx, ()| {
            assert_ne!(std::thread::current().id(), test_thread);
            Ok(format!("{:?} {:?}", cx.elicit::<Confirm>("Sure?").wait()?, cx.roots().wait()?))
        }),
    ));
    for revision in ERAS {
        let client = connect_in_process(confirming(revision), server.clone()).await.unwrap();
        let result = client.call_tool("ask", ()).await.unwrap();
        assert_eq!(result.text(), "Accept(Confirm { confirm: true }) []");
    }
}

#[tokio::test]
async fn cancelling_frees_a_blocking_handler_that_waits() {
    let (report, mut reports) = mpsc::unbounded_channel();
    let server = serving(Tool::new(
        "ask",
        blocking(move |cx, ()| {
            Ok(report.send((cx.elicit::<Confirm>("Sure?").wait(), cx.is_cancelled()))?)
        }),
    ));
    let (tell, mut asked) = mpsc::unbounded_channel();
    let silent = client(LEGACY).on_form(move |_, _| {
        tell.send(()).unwrap();
        pending()
    });
    let client = connect_in_process(silent, server).await.unwrap();
    tokio::select! {
        outcome = client.call_tool("ask", ()) => panic!("{outcome:?}"),
        _ = asked.recv() => {}
    }
    assert_eq!(reports.recv().await, Some((Err(CallError::Cancelled), true)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn many_threads_share_a_server_and_its_clients() {
    let mut limits = Limits::default();
    limits.poll_interval = SECOND / 100;
    let server = mcp_tests::reference_server().limits(limits).build().unwrap();
    let mut calls = JoinSet::new();
    for revision in ERAS {
        let client = connect_in_process(confirming(revision), server.clone()).await.unwrap();
        for number in 0..300 {
            let call =
                client.call_tool("confirm_delete", json!({ "filename": number.to_string() }));
            let call = if number % 2 == 0 { call.with_task() } else { call.without_task() };
            calls.spawn(async move {
                assert_eq!(call.await.unwrap().text(), format!("Deleted '{number}'"))
            });
        }
    }
    timeout(60 * SECOND, calls.join_all()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn joined_questions_make_one_round_on_many_threads() {
    let server = serving(Tool::new("both", |cx: Context, ()| async move {
        Ok(tokio::try_join!(cx.elicit::<Confirm>("One?"), cx.elicit::<Confirm>("Two?"))
            .map(drop)?)
    }));
    let wire = Wire::new();
    let client = wire.link(confirming(MODERN), &server).await;
    let calls = (0..200).map(|_| client.call_tool("both", ()).into_future());
    for result in calls.collect::<JoinSet<_>>().join_all().await {
        assert!(!result.unwrap().failed());
    }
    assert_eq!(wire.sent(CallTool::NAME).len(), 2 * 200);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_left_once_client_and_server_are_gone() {
    for revision in ERAS {
        let listening = confirming(revision)
            .on_sample(|_, _| pending::<Result<String, _>>())
            .on_notification(|_| {});
        let client = connect_in_process(listening, reference()).await.unwrap();
        let delete = || client.call_tool("confirm_delete", json!({ "filename": "a" }));
        tokio::try_join!(delete().with_task(), delete().without_task()).unwrap();
        let haiku = client.call_tool("write_haiku", json!({ "topic": "snow" }));
        assert!(timeout(SECOND, haiku).await.is_err());
        let changes = client.subscribe(SubscriptionFilter::lists()).await.unwrap();

        drop((changes, client));
        settle().await;
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 0, "{revision}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_left_of_a_forsaken_task_or_round_once_it_expires() {
    for revision in ERAS {
        let client = link(client(revision).on_form(|_, _| pending()), &reference()).await;
        let file = json!({ "filename": "a" });
        client.call_tool_as_task("confirm_delete", &file).await.unwrap();
        assert!(
            timeout(SECOND, client.call_tool("confirm_delete", &file).without_task())
                .await
                .is_err()
        );

        drop(client);
        sleep(Limits::default().default_task_ttl).await;
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 0, "{revision}");
    }
}

#[test]
fn a_client_that_outlives_its_runtime_fails_instead_of_hanging() {
    let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
    let client = runtime().block_on(connect_in_process(client(MODERN), reference())).unwrap();
    let outcome = runtime().block_on(client.list_tools().into_future());
    assert_eq!(outcome, Err(CallError::Closed("the runtime has shut down".into())));
}

#[test]
fn a_runtime_can_shut_down_while_a_blocking_handler_waits_for_its_answer() {
    let outcomes = Notes::new();
    let keep = outcomes.of(|outcome: Result<Elicited<Confirm>, CallError>| outcome);
    let tool = Tool::new(
        "ask",
        blocking(move |cx, ()| {
            keep(cx.elicit("Sure?").wait());
            Ok(())
        }),
    );
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (asked, mut questions) = mpsc::unbounded_channel();
        let client = client(MODERN).on_form(move |_, _| {
            asked.send(()).unwrap();
            pending()
        });
        let client = connect_in_process(client, serving(tool)).await.unwrap();
        tokio::spawn(client.call_tool("ask", ()).into_future());
        questions.recv().await;
    });
    drop(runtime);
    assert_eq!(outcomes.take(), [Err(CallError::Cancelled)]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_is_cancelled_before_its_task_starts_does_not_go_on() {
    let notes = Notes::new();
    let steps = notes.clone();
    let server = serving(Tool::new("steps", move |_, ()| {
        let steps = steps.clone();
        async move {
            steps.push("first");
            tokio::task::yield_now().await;
            steps.push("second");
            Ok(())
        }
    }));
    let hello = json!({
        "protocolVersion": LEGACY.as_str(),
        "capabilities": {},
        "clientInfo": { "name": "test", "version": "1" },
    });
    let [open, call, cancel] = [
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "steps" } }),
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } }),
    ]
    .map(|message| Cursor::new(format!("{message}\n")));
    // Each is a read of its own, and none has to wait.
    serve(server, join(open.chain(call).chain(cancel), sink())).await.unwrap();
    settle().await;
    assert_eq!(notes.take(), ["first"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn reports_from_a_handler_that_never_waits_do_not_pile_up_tasks() {
    let server = serving(Tool::new("count", |cx: Context, ()| async move {
        (0..10_000).for_each(|step| cx.progress(f64::from(step)));
        Ok(Handle::current().metrics().num_alive_tasks().to_string())
    }));
    let client = connect_in_process(client(LEGACY), server).await.unwrap();
    let tasks = client.call_tool("count", ()).await.unwrap().text().parse::<usize>().unwrap();
    assert!(tasks < 2000, "{tasks}");
}
