//! Each failure ends in the same typed error on every runtime, and leaves nothing behind.

use std::{fs, net::Shutdown, process::Command};

use mcp_tokio::{
    CallError, Context, Error, ErrorCode, JsonObject, Tool, blocking, types::ElicitResult,
};
use serde_json::json;
use smol::{
    channel::unbounded,
    future::{FutureExt, zip},
};

use crate::runners::*;

/// A legacy server that gives its own process id as its name.
fn script(before: &str, after: &str) -> Command {
    let info = r#"{"name":"'$$'","version":"1"}"#;
    let result =
        format!(r#"{{"protocolVersion":"2025-11-25","capabilities":{{}},"serverInfo":{info}}}"#);
    let handshake =
        format!(r#"read -r _; echo '{{"jsonrpc":"2.0","id":1,"result":{result}}}'; read -r _"#);
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("{before}\n{handshake}\n{after}"));
    command
}

fn why_closed<T: std::fmt::Debug>(outcome: Result<T, CallError>) -> String {
    match outcome {
        Err(CallError::Closed(why)) => why,
        other => panic!("not closed: {other:?}"),
    }
}

#[test]
fn a_program_that_is_missing() {
    on_each(async |runner| {
        let missing = runner.connect_child(runner.client(ERAS[0]), Command::new("no-such-server"));
        assert!(why_closed(missing.await).starts_with(r#"cannot start "no-such-server""#));
    });
}

#[test]
fn a_child_that_dies() {
    on_each(async |runner| {
        let command = script("", "read -r _; echo 'out of cheese' >&2; exit 7");
        let client = runner.connect_child(runner.client(ERAS[0]), command).await.unwrap();
        let why = why_closed(client.ping().await);
        assert!(why.contains("exit status: 7") && why.contains("out of cheese"), "{why}");
        assert_eq!(client.closed().await, CallError::Closed(why));
    });
}

#[test]
fn a_child_that_never_exits() {
    on_each(async |runner| {
        // Reading this pipe ends when all who have opened it are gone, reaped or not.
        let folder = tempfile::tempdir().unwrap();
        let alive = folder.path().join("alive");
        assert!(Command::new("mkfifo").arg(&alive).status().unwrap().success());
        let all_gone = smol::unblock(|| fs::read_to_string(alive));

        let before = "trap '' TERM; exec 3> alive; sleep 600 & echo started >&3";
        let mut command = script(before, "exec sleep 600");
        command.current_dir(&folder);
        let client = runner.connect_child(runner.client(ERAS[0]), command).await.unwrap();
        let pid = client.server().info.clone().unwrap().name;
        assert!(process_exists(&pid) && !all_gone.is_finished());

        let (ping, ()) = zip(client.ping().into_future(), client.close()).await;
        assert_eq!(why_closed(ping), "the client was closed");
        assert!(!process_exists(&pid), "the child was not reaped");
        assert_eq!(all_gone.await.unwrap(), "started\n");
    });
}

#[test]
fn a_pipe_that_closes() {
    on_each(async |runner| {
        for revision in ERAS {
            let ((near, far), (tool, running)) = (socket_pair(), endless());
            let plug = near.try_clone().unwrap();
            let serving = runner.serve(runner.server().tool(tool).build().unwrap(), far);
            let client = runner.connect(runner.client(revision), near).await.unwrap();
            let (outcome, ()) = zip(client.call_tool("endless", ()).into_future(), async {
                assert_eq!(running.recv().await, Ok(true));
                plug.shutdown(Shutdown::Both).unwrap();
            })
            .await;
            why_closed(outcome);
            drop(serving);
            assert_eq!(running.recv().await, Ok(false));
        }
    });
}

#[test]
fn a_handler_or_a_callback_that_panics() {
    fn crash(_: Context, (): ()) -> Result<(), Error> {
        panic!("on a blocking thread")
    }

    on_each(async |runner| {
        for revision in ERAS {
            let server =
                runner.server().tool(Tool::new("crash_blocking", blocking(crash))).build().unwrap();
            let client = runner
                .client(revision)
                .on_form(|_, _| async { panic!("in a callback") as Result<ElicitResult, _> });
            let client = runner.connect_in_process(client, server).await.unwrap();
            for tool in ["crash", "crash_blocking"] {
                let failed = client.call_tool(tool, ()).await;
                assert!(
                    matches!(failed, Err(CallError::Rpc(e)) if e.code == ErrorCode::INTERNAL_ERROR)
                );
            }
            match client.call_tool("confirm_delete", json!({ "filename": "a" })).await {
                Ok(result) => assert!(
                    !revision.is_modern() && result.failed() && result.text().contains("panicked")
                ),
                Err(error) => {
                    assert!(revision.is_modern() && matches!(error, CallError::Unanswered(_)))
                }
            }
            assert_eq!(
                client.call_tool("echo", json!({ "text": "well" })).await.unwrap().text(),
                "well"
            );
            client.close().await;
        }
    });
}

#[test]
fn a_handler_that_blocks_its_thread_delays_nothing_else() {
    on_pair([Kind::Smol, Kind::TokioPool], async |near, pool| {
        let ((started, has_started), (release, released)) = (unbounded(), unbounded());
        let (reported, handler) = (started.clone(), (started, released));
        let block = Tool::new("block", move |cx: Context, steps: JsonObject| {
            let (started, released) = handler.clone();
            async move {
                if steps.contains_key("ask") {
                    cx.sample("Write").await?;
                }
                if steps.contains_key("publish") {
                    cx.server().unwrap().publish(&mcp_tokio::Change::Tools);
                }
                if steps.contains_key("withdraw") {
                    async { drop(cx.sample("Write").await) }.or(smol::future::yield_now()).await;
                }
                match steps.contains_key("report") {
                    true => cx.progress(1.0),
                    false => started.try_send(())?,
                }
                Ok(released.recv_blocking()?)
            }
        });
        let server = pool.server().tool(block).build().unwrap();
        let (address, _stop, _serving) = pool.serve_http(server.clone());
        for revision in ERAS {
            let (socket, far) = socket_pair();
            let _serving = pool.serve(server.clone(), far);
            let url = format!("http://{address}/mcp");
            let client = || near.client(revision);
            for client in [near.connect(client(), socket), near.connect_http(client(), url)] {
                let client = client.await.unwrap();
                for step in ["block", "ask", "report", "publish", "withdraw"] {
                    let reported = reported.clone();
                    let blocked = (client.call_tool("block", json!({ step: true })))
                        .on_progress(move |_| reported.try_send(()).unwrap());
                    let others = async {
                        has_started.recv().await.unwrap();
                        if !revision.is_modern() {
                            client.ping().await.unwrap();
                        }
                        assert_eq!(client.call_tool("runtime", ()).await.unwrap().text(), "tokio");
                        release.send(()).await.unwrap();
                    };
                    assert!(!zip(blocked.into_future(), others).await.0.unwrap().failed());
                }
                client.close().await;
            }
        }
    });
}

#[test]
fn a_call_that_is_dropped() {
    on_each(async |runner| {
        let (tool, running) = endless();
        let server = runner.server().tool(tool).build().unwrap();
        let (address, _stop, _serving) = runner.serve_http(server.clone());
        for revision in ERAS {
            let piped = runner.connect_in_process(runner.client(revision), server.clone());
            for client in [
                piped,
                runner.connect_http(runner.client(revision), format!("http://{address}/mcp")),
            ] {
                let client = client.await.unwrap();
                let call = async { client.call_tool("endless", ()).await.is_err() };
                assert!(call.or(async { running.recv().await.unwrap() }).await);
                assert_eq!(running.recv().await, Ok(false));
                client.close().await;
            }
        }
    });
}

#[test]
fn a_server_that_is_dropped() {
    on_each(async |runner| {
        for revision in ERAS {
            let (tool, running) = endless();
            let (address, _stop, serving) =
                runner.serve_http(runner.server().tool(tool).build().unwrap());
            let client = runner
                .connect_http(runner.client(revision), format!("http://{address}/mcp"))
                .await
                .unwrap();
            let (outcome, ()) = zip(client.call_tool("endless", ()).into_future(), async {
                assert_eq!(running.recv().await, Ok(true));
                drop(serving);
            })
            .await;
            assert!(matches!(outcome, Err(CallError::Transport(_))), "{outcome:?}");
            assert_eq!(running.recv().await, Ok(false));
        }
    });
}

#[test]
fn connecting_that_is_dropped() {
    on_each(async |runner| {
        let (near, far) = socket_pair();
        let (connecting, mut far) =
            (runner.connect(runner.client(ERAS[0]), near), smol::Async::new(far).unwrap());
        far.readable().await.unwrap();
        drop(connecting);
        let mut sent = String::new();
        smol::io::AsyncReadExt::read_to_string(&mut far, &mut sent).await.unwrap();
        assert_eq!(sent.lines().count(), 1, "only the handshake, and then the end: {sent}");
    });
}
