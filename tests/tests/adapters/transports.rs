//! The same work over every transport.

use std::process::Command;

use mcp_tokio::{Change, Client, Limits, Server, Tool, blocking, types::SubscriptionFilter};
use serde_json::json;
use smol::future::zip;

use crate::runners::*;

/// Polls quickly, since these tests run in real time.
fn build(runner: &Runner) -> Server {
    let mut limits = Limits::default();
    limits.poll_interval = std::time::Duration::from_millis(10);
    let wait = Tool::new("wait", blocking(|cx, ()| Ok(cx.sample("Write").wait()?.text())));
    runner.server().limits(limits).tool(wait).build().unwrap()
}

async fn work(client: &Client) {
    let text = "é".repeat(200_000);
    assert_eq!(client.call_tool("echo", json!({ "text": text })).await.unwrap().text(), text);

    let delete = || client.call_tool("confirm_delete", json!({ "filename": "a" }));
    let (plain, task) =
        zip(delete().without_task().into_future(), delete().with_task().into_future()).await;
    assert_eq!([plain.unwrap().text(), task.unwrap().text()], ["Deleted 'a'"; 2]);

    let (sender, reports) = smol::channel::unbounded();
    let sleep = client.call_tool("sleep", json!({ "ms": 4 }));
    sleep.on_progress(move |report| sender.try_send(report.progress).unwrap()).await.unwrap();
    assert_eq!(
        std::iter::from_fn(|| reports.try_recv().ok()).collect::<Vec<_>>(),
        [0.0, 1.0, 2.0, 3.0]
    );

    let mut changes = client.subscribe(SubscriptionFilter::lists()).await.unwrap();
    client.call_tool("test_trigger_prompt_change", ()).await.unwrap();
    assert_eq!(changes.next().await, Some(Ok(Change::Prompts)));
}

async fn work_and_close(client: Client, server: &Runner) {
    work(&client).await;
    assert_eq!(client.call_tool("wait", ()).await.unwrap().text(), "Snow");
    assert_eq!(client.call_tool("runtime", ()).await.unwrap().text(), server.name());
    client.close().await;
}

#[test]
fn in_process() {
    on_each(async |runner| {
        for revision in ERAS {
            work_and_close(
                runner.connect_in_process(runner.client(revision), build(runner)).await.unwrap(),
                runner,
            )
            .await;
        }
    });
}

#[test]
fn a_socket_between_any_two_runtimes() {
    on_each_pair(async |client, server| {
        for revision in ERAS {
            let (near, far) = socket_pair();
            let serving = server.serve(build(server), far);
            work_and_close(client.connect(client.client(revision), near).await.unwrap(), server)
                .await;
            serving.await.unwrap();
        }
    });
}

#[test]
fn http_between_any_two_runtimes() {
    on_each_pair(async |client, server| {
        let (address, stop, serving) = server.serve_http(build(server));
        for revision in ERAS {
            let connected =
                client.connect_http(client.client(revision), format!("http://{address}/mcp"));
            work_and_close(connected.await.unwrap(), server).await;
        }
        drop(stop);
        serving.await;
    });
}

#[test]
fn a_child_on_any_runtime() {
    on_each(async |runner| {
        for runtime in ["tokio", "smol", "async-std"] {
            let mut command = Command::new(env!("CARGO_BIN_EXE_reference-server"));
            command.args(["--runtime", runtime]);
            let client = runner.connect_child(runner.client(ERAS[0]), command).await.unwrap();
            work(&client).await;
            client.close().await;
        }
    });
}
