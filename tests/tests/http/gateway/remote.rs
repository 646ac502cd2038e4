//! A gateway between a client of one era and an HTTP server of the other.

use futures_util::future::try_join_all;
use mcp_tokio::types::{Content, ElicitResult, LogLevel, Resource};
use tokio::sync::{Barrier, mpsc};

use super::*;
use crate::sockets::*;

/// The client's revision, and the server's.
const CROSSINGS: [(Revision, Revision); 2] = [(LEGACY, MODERN), (MODERN, LEGACY)];

async fn proxy_to(revision: Revision, server: Server) -> (Server, Running) {
    let running = Running::start(server).await;
    let url = url(running.address);
    let gateway = Gateway::builder(client(revision))
        .server("remote", move |it| connect_http(it, url.clone()));
    (Server::builder("gateway", "1").gateway(&start_gateway(gateway)).build().unwrap(), running)
}

async fn through(client: ClientBuilder, revision: Revision, server: Server) -> (Client, Running) {
    let (proxy, running) = proxy_to(revision, server).await;
    (connect_in_process(client, proxy).await.unwrap(), running)
}

#[tokio::test]
async fn each_question_reaches_its_own_caller() {
    patiently(async {
        for (ours, theirs) in CROSSINGS {
            let builder = confirming(ours).on_sample(|_, _| async { Ok("Rain") });
            let (client, _running) = through(builder, theirs, reference()).await;
            let calls = (0..50).map(|n| {
                let call = client.call_tool("ask_user", json!({ "prompt": "Which?" }));
                let answer = move |_, _| async move {
                    Ok(ElicitResult::accept(json!({ "answer": n.to_string() })).into())
                };
                call.on_question(answer).into_future()
            });
            // A legacy question on a pipe names no call, so a caller cannot answer its own.
            if ours.is_modern() {
                for (n, result) in try_join_all(calls).await.unwrap().iter().enumerate() {
                    assert_eq!(result.text(), format!("User answered: {n}"));
                }
            }
            let calls = (0..50).map(|n| {
                client
                    .call_tool("confirm_delete", json!({ "filename": n.to_string() }))
                    .into_future()
            });
            for (n, result) in try_join_all(calls).await.unwrap().iter().enumerate() {
                assert_eq!(result.text(), format!("Deleted '{n}'"));
            }
            let haiku = client.call_tool("write_haiku", json!({ "topic": "sky" })).await;
            assert_eq!(haiku.unwrap().text(), "Haiku:\nRain");
        }
    })
    .await;
}

#[tokio::test]
async fn progress_comes_in_order_around_a_question() {
    patiently(async {
        for (ours, theirs) in CROSSINGS {
            let tool = Tool::new("work", |cx: Context, ()| async move {
                cx.progress(1);
                let meanwhile = async {
                    tokio::task::yield_now().await;
                    cx.progress(2);
                };
                tokio::join!(cx.elicit::<Confirm>("Sure?"), meanwhile).0?;
                cx.progress(3);
                Ok(())
            });
            let (client, _running) = through(confirming(ours), theirs, serving(tool)).await;
            let heard = Notes::new();
            client
                .call_tool("work", ())
                .on_progress(heard.of(|it: mcp_tokio::types::Progress| it.progress))
                .await
                .unwrap();
            assert_eq!(heard.take(), [1.0, 2.0, 3.0], "from {theirs}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_cancellation_stops_the_handler_behind() {
    patiently(async {
        for (ours, theirs) in CROSSINGS {
            let (tell, mut told) = mpsc::unbounded_channel();
            let tool = Tool::new("endless", move |cx: Context, ()| {
                let tell = tell.clone();
                tokio::spawn(async move {
                    _ = tell.send("started");
                    cx.cancelled().await;
                    _ = tell.send("stopped");
                });
                std::future::pending::<Result<(), mcp_tokio::Error>>()
            });
            let (client, _running) = through(client(ours), theirs, serving(tool)).await;
            tokio::select! {
                outcome = client.call_tool("endless", ()) => panic!("{outcome:?}"),
                _ = told.recv() => {}
            }
            assert_eq!(told.recv().await, Some("stopped"));
        }
    })
    .await;
}

#[tokio::test]
async fn errors_and_results_are_put_in_the_caller_s_terms() {
    patiently(async {
        let refusal = || RpcError::new(ErrorCode(7), "no").data(json!({ "why": 1 }));
        let link = || Content::from(Resource::new("file:///a", "a"));
        for (ours, theirs) in CROSSINGS.into_iter().chain([(Revision::V2025_03_26, MODERN)]) {
            let server = mcp_tests::reference_server()
                .tool(Tool::new(
                    "refuse",
                    move |_, ()| async move { Err::<(), _>(refusal().into()) },
                ))
                .tool(Tool::new("link", move |_, ()| async move { Ok(link()) }).task_required());
            let (proxy, _running) = proxy_to(theirs, server.build().unwrap()).await;
            let client = connect_in_process(client(ours), proxy.clone()).await.unwrap();
            assert_eq!(
                client.call_tool("refuse", ()).await.unwrap_err(),
                CallError::Rpc(refusal())
            );
            let unchecked =
                connect_in_process(crate::support::client(ours).look_up_tools(false), proxy).await;
            assert_has(failure(unchecked.unwrap().call_tool("echo", ()).await), "text");
            let missing = code(client.read_resource("test://nothing").await);
            assert_eq!(missing.0, if ours.is_modern() { -32602 } else { -32002 });
            let content = client.call_tool("link", ()).await.unwrap().content;
            assert_eq!(content == [link()], ours >= LEGACY, "{content:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_modern_server_s_logs_reach_their_callers_over_one_connection() {
    patiently(async {
        let all_have_begun = Arc::new(Barrier::new(5));
        let tool = Tool::new("log", move |cx: Context, arguments: JsonObject| {
            let barrier = all_have_begun.clone();
            async move {
                barrier.wait().await;
                cx.log(LogLevel::Info, arguments["n"].clone());
                Ok(())
            }
        });
        let running = Running::start(serving(tool)).await;
        let url = url(running.address);
        let front =
            Front::new(gateway(&[]).server("remote", move |it| connect_http(it, url.clone())));
        try_join_all((0..5).map(async |n| {
            let logs = Notes::new();
            let client = front.http(client(MODERN).on_notification(logs.of_some(log_of))).await;
            client.set_log_level(LogLevel::Info).await?;
            client.call_tool("log", json!({ "n": n })).await?;
            tokio::task::yield_now().await;
            assert_eq!(logs.take(), [n]);
            Ok::<_, CallError>(())
        }))
        .await
        .unwrap();
        assert_eq!(front.gateway.connections(), 1);
    })
    .await;
}
