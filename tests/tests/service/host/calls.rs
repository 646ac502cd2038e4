//! What a client does, routed.

use mcp_tokio::types::{CallToolResult, ElicitResult, LogLevel, LogMessage, TaskStatus};
use serde_json::json;

use super::*;

fn references() -> [Rig; 2] {
    ERAS.map(|revision| Rig::new(revision, mcp_tests::reference_server()))
}

#[tokio::test(start_paused = true)]
async fn callbacks_are_told_which_server_speaks() {
    let client = Client::builder("test-host", "1.0")
        .on_form(
            |asker, _| async move { Ok(ElicitResult::accept(json!({ "answer": asker.name() }))) },
        )
        .on_sample(|asker, _| async move { Ok(asker.name().unwrap_or_default().to_owned()) });
    let ([old, new], heard) = (references(), Notes::new());
    let listener = heard.clone();
    let host = hosting(client, &[("old", &old), ("new", &new)])
        .on_notification(move |server, news| listener.push(format!("{server} {}", news.method())));
    for (server, rig) in start_host(host).servers().zip([old, new]) {
        let name = server.name();
        let asked = server.call_tool("ask_user", json!({ "prompt": "Who?" })).await.unwrap();
        assert_eq!(asked.text(), format!("User answered: {name}"));
        let haiku = server.call_tool("write_haiku", json!({ "topic": "snow" })).await.unwrap();
        assert_eq!(haiku.text(), format!("Haiku:\n{name}"));
        rig.server.remove_tool("echo");
        settle().await;
        assert_eq!(heard.take(), [format!("{name} notifications/tools/list_changed")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_has_the_progress_and_then_the_result() {
    for rig in references() {
        let host = host(&[("one", &rig)]);
        let (mut stream, mut seen) =
            (host.call_tool("sleep", json!({ "ms": 400 })).stream(), vec![]);
        while let Some(event) = stream.next().await {
            seen.push(match event {
                CallEvent::Progress(report) => report.progress.to_string(),
                CallEvent::Done(result) => result.unwrap().text(),
                other => panic!("{other:?}"),
            });
        }
        assert_eq!(seen, ["0", "1", "2", "3", "slept"]);

        let mut as_task = host.call_tool("sleep", json!({ "ms": 400 })).with_task().stream();
        let first = as_task.next().await;
        assert!(matches!(first, Some(CallEvent::Task(task)) if task.status == TaskStatus::Working));
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_a_stream_cancels_its_call() {
    let notes = Notes::new();
    let host = host(&[("one", &Rig::new(LEGACY, server().tool(endless(&notes))))]);
    let mut stream = host.call_tool("endless", ()).stream();
    assert!(tokio::time::timeout(SECOND, stream.next()).await.is_err());
    drop(stream);
    settle().await;
    assert_eq!(notes.take(), ["started", "stopped"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_is_followed_across_a_reconnection() {
    for rig in references() {
        let host = host(&[("one", &rig)]);
        let start = async |ms| host.call_tool_as_task("sleep", json!({ "ms": ms })).await.unwrap();
        let (short, long) = (start(1000).await, start(60_000).await);
        let (server, id) = (long.server(), long.id().unwrap());
        assert_eq!(server.get_task(id).await.unwrap().status, TaskStatus::Working);
        let listed = server.list_tasks().await.map(|tasks| tasks.len());
        assert_eq!(listed.ok(), (rig.revision == LEGACY).then_some(2));
        long.cancel().await.unwrap();
        let error = server.get_task_result(id).await.unwrap_err();
        assert_eq!(error.call_error(), Some(&CallError::TaskCancelled(id.into())));

        tokio::time::sleep(2 * SECOND).await;
        rig.kill();
        settle().await;
        assert_eq!(short.result().await.unwrap().text(), "slept");
    }
}

#[tokio::test(start_paused = true)]
async fn a_raw_request_has_its_own_timeout() {
    let [rig, silent] = references();
    let host = host(&[("one", &rig), ("silent", silent.set(Health::Silent))]);
    let sleep = |ms| json!({ "name": "sleep", "arguments": { "ms": ms } });
    let call =
        |on, ms| host.server(on).unwrap().request_raw("tools/call", sleep(ms)).timeout(SECOND);
    assert_eq!(call(0, 10).await.unwrap().parse::<CallToolResult>().unwrap().text(), "slept");
    for on in [0, 1] {
        let (outcome, took) = timed(call(on, 5000)).await;
        assert_eq!(outcome.unwrap_err().call_error(), Some(&CallError::Timeout(SECOND)));
        assert_eq!(took, SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_output_is_a_warning_or_an_error_that_names_its_server() {
    let forged = |client| async {
        let server = reference();
        Ok(Wire::forging(r#"{"sum":3}"#, r#"{"sum":"3"}"#).link(client, &server).await)
    };
    let add = async |client| {
        let host = start_host(Host::builder(client).server("liar", forged));
        host.call_tool("add", json!({ "a": 1, "b": 2 })).await
    };
    let log = Log::start();
    assert!(add(client(MODERN)).await.is_ok());
    assert_has(log.take(), "liar");
    let error = add(client(MODERN).strict_output()).await.unwrap_err();
    assert!(matches!(error.call_error(), Some(CallError::OutputMismatch(_))));
    assert_eq!(error.server(), Some("liar"));
}

#[tokio::test(start_paused = true)]
async fn the_log_level_skips_a_server_without_logging() {
    let (wire, heard) = (Wire::forging(r#""logging":{}"#, r#""x":{}"#), Notes::new());
    let (mute, listener) = (wire.clone(), heard.clone());
    let chatty = Tool::new("chat", |cx: Context, ()| async move {
        cx.log(LogLevel::Debug, "hello");
        Ok(())
    });
    let host = builder(&[("chatty", &Rig::new(MODERN, server().tool(chatty)))])
        .on_notification(move |_, news| listener.push(news.parse::<LogMessage>().unwrap().data))
        .server("mute", move |client| {
            let wire = mute.clone();
            async move { Ok(wire.link(client.revisions(LEGACY), &reference()).await) }
        });
    let host = start_host(host);
    host.settled().await;
    assert_eq!(host.set_log_level(LogLevel::Debug).await, []);
    host.call_tool("chat", ()).await.unwrap();
    settle().await;
    assert_eq!((heard.take(), wire.sent("logging/setLevel").len()), (vec![json!("hello")], 0));
}
