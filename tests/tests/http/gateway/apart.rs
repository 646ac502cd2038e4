//! What one client's call causes reaches no other client.

use futures_util::future::join_all;
use mcp_tokio::types::{ElicitResult, LogLevel, Root};
use tokio::{
    sync::Barrier,
    time::{sleep, timeout},
};

use super::*;

/// A client that notes its questions, and answers each with `answer` once `barrier` lets it.
fn answering(
    revision: Revision,
    answer: usize,
    asked: &Notes<String>,
    barrier: &Arc<Barrier>,
) -> ClientBuilder {
    let (asked, barrier) = (asked.clone(), barrier.clone());
    client(revision).on_form(move |_, form| {
        asked.push(form.message);
        let barrier = barrier.clone();
        async move {
            barrier.wait().await;
            Ok(ElicitResult::accept(json!({ "answer": answer.to_string() })))
        }
    })
}

#[tokio::test(start_paused = true)]
async fn fifty_clients_that_ask_at_once_each_get_only_their_own_question() {
    for (ours, theirs) in pairs() {
        for is_shared in [false, true] {
            let gateway = gateway(&[("behind", &Behind::reference(theirs))]);
            let front =
                Front::new(if is_shared { gateway.danger_share_connections() } else { gateway });
            let all_are_asked = Arc::new(Barrier::new(50));
            let each = (0..50).map(async |n| {
                let asked = Notes::new();
                let client = front.http(answering(ours, n, &asked, &all_are_asked)).await;
                assert_eq!(
                    ask_user(&client, n).await.unwrap().text(),
                    format!("User answered: {n}")
                );
                assert_eq!(asked.take(), [format!("Tool wants to ask: {n}")]);
            });
            timeout(10 * SECOND, join_all(each)).await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_client_s_calls_share_its_process_and_are_all_answered() {
    for ours in ERAS {
        let behind = Behind::reference(LEGACY);
        let echoing = client(ours).on_form(|_, form| async move {
            // The answers come in another order than the questions.
            let n = form.message.rsplit(' ').next().unwrap().parse::<u32>()?;
            sleep(SECOND * (n * 7 % 20)).await;
            Ok(ElicitResult::accept(json!({ "answer": n.to_string() })))
        });
        let front = Front::of(&behind);
        let client = front.pipe(echoing).await;
        let slow = client.call_tool("sleep", json!({ "ms": 500 })).without_task().into_future();
        let asking = join_all((0..20).map(|n| ask_user(&client, n).into_future()));
        let (slept, results) = tokio::join!(slow, asking);
        assert_eq!(slept.unwrap().text(), "slept");
        for (n, result) in results.into_iter().enumerate() {
            assert_eq!(result.unwrap().text(), format!("User answered: {n}"));
        }
        assert_eq!(behind.started().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_outlives_another_call_of_its_client_that_is_cancelled() {
    let front = Front::of(&Behind::reference(LEGACY));
    let slow = client(LEGACY).on_form(|_, _| async {
        sleep(5 * SECOND).await;
        Ok(ElicitResult::accept(json!({ "answer": "yes" })))
    });
    let client = front.pipe(slow).await;
    let given_up = timeout(2 * SECOND, client.call_tool("sleep", json!({ "ms": 60_000 })));
    let (given_up, asked) = tokio::join!(given_up, async {
        sleep(SECOND).await;
        ask_user(&client, "?").await
    });
    assert!(given_up.is_err());
    assert_eq!(asked.unwrap().text(), "User answered: yes");
}

#[tokio::test(start_paused = true)]
async fn a_late_question_of_a_cancelled_call_reaches_nobody() {
    let behind = Behind::new(LEGACY, || {
        let late = Tool::new("late", |cx: Context, ()| async move {
            cx.sleep(5 * SECOND).await;
            Ok(format!("{:?}", cx.elicit::<Confirm>("For the first").await))
        });
        mcp_tests::reference_server().tool(late)
    });
    // The server never hears of the cancellation.
    let deaf = gateway(&[]).server("behind", move |client| {
        let (wire, server) = (Wire::forging("notifications/cancelled", "x/y"), (behind.make)());
        async move { Ok(wire.link(client.revisions(LEGACY), &server.build().unwrap()).await) }
    });
    let (front, asked) = (Front::new(deaf), Notes::new());
    let first = front.http(confirming(MODERN)).await;
    let second = front.http(answering(MODERN, 0, &asked, &Arc::new(Barrier::new(1)))).await;
    assert!(timeout(SECOND, first.call_tool("late", ())).await.is_err());
    let call = second.call_tool("sleep", json!({ "ms": 10_000 })).without_task();
    assert_eq!(call.await.unwrap().text(), "slept");
    assert_eq!(asked.take(), [""; 0]);
}

fn logging(revision: Revision) -> Behind {
    Behind::with_tool(revision, || {
        Tool::new("log", |cx: Context, arguments: JsonObject| async move {
            cx.sleep(3 * SECOND).await;
            cx.log(LogLevel::Warning, arguments["n"].clone());
            cx.sleep(3 * SECOND).await;
            Ok(())
        })
    })
}

#[tokio::test(start_paused = true)]
async fn each_client_gets_only_its_own_logs() {
    for (ours, theirs) in pairs() {
        let front = Front::of(&logging(theirs));
        join_all((0..5).map(async |n| {
            let logs = Notes::new();
            let client = front.http(client(ours).on_notification(logs.of_some(log_of))).await;
            client.set_log_level(LogLevel::Info).await.unwrap();
            client.call_tool("log", json!({ "n": n })).await.unwrap();
            assert_eq!(logs.take(), [n], "{ours} to {theirs}");
        }))
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_that_nobody_asked_for_is_passed_on_only_if_its_client_is_certain() {
    let (front, logs) = (Front::of(&logging(MODERN)), Notes::new());
    let listening = client(LEGACY).on_notification(logs.of_some(log_of));
    let (first, second) = (front.http(listening.clone()).await, front.http(listening).await);
    let log = |client: &Client, n| client.call_tool("log", json!({ "n": n })).into_future();
    join_all([log(&first, 1), log(&second, 2)]).await;
    log(&first, 3).await.unwrap();
    assert!(timeout(SECOND, log(&first, 4)).await.is_err());
    log(&second, 5).await.unwrap();
    assert_eq!(logs.take(), [3]);
    assert_eq!(front.gateway.connections(), 1);
}

#[tokio::test(start_paused = true)]
async fn users_never_share_a_process_unless_told_to() {
    for (ours, theirs) in pairs() {
        for (is_shared, counts) in [(false, ["1", "1", "2"]), (true, ["1", "2", "3"])] {
            let gateway = gateway(&[("behind", &Behind::reference(theirs))]);
            let front =
                Front::new(if is_shared { gateway.danger_share_connections() } else { gateway });
            let (ada, bob) =
                (front.http(client(ours)).await, front.http_as("bob", client(ours)).await);
            let seen =
                [text(&ada, "count").await, text(&bob, "count").await, text(&ada, "count").await];
            assert_eq!(seen, counts, "{ours} to {theirs}");
        }
    }
}

/// A legacy server that asks for the roots at its start and on each notice, and keeps them.
async fn caching_roots(client: ClientBuilder) -> Result<Client, CallError> {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    let (ours, theirs) = tokio::io::duplex(4096);
    tokio::spawn(async move {
        let (mut pipe, mut roots, mut line) = (BufReader::new(theirs), json!(null), String::new());
        while pipe.read_line(&mut line).await.unwrap() > 0 {
            let message: serde_json::Value = std::mem::take(&mut line).parse().unwrap();
            let reply = |result| json!({ "jsonrpc": "2.0", "id": message["id"], "result": result });
            let out = match message["method"].as_str() {
                Some("initialize") => {
                    reply(json!({ "protocolVersion": LEGACY, "capabilities": { "tools": {} } }))
                }
                Some("notifications/initialized" | "notifications/roots/list_changed") => {
                    json!({ "jsonrpc": "2.0", "id": "roots", "method": "roots/list" })
                }
                Some("tools/call") => {
                    reply(json!({ "content": [{ "type": "text", "text": roots }] }))
                }
                Some(_) => reply(json!({ "tools": [] })),
                None => {
                    roots = message["result"]["roots"][0]["uri"].clone();
                    continue;
                }
            };
            pipe.write_all(format!("{out}\n").as_bytes()).await.unwrap();
        }
    });
    connect(client.revisions(LEGACY), ours).await
}

#[tokio::test(start_paused = true)]
async fn a_server_that_keeps_the_roots_has_those_of_its_caller() {
    for ours in ERAS {
        let front = Front::new(gateway(&[]).server("files", caching_roots));
        let rooted = |uri| client(ours).roots(vec![Root::new(uri)]);
        // Its call is the first that the server gets.
        let first = front.http(rooted("file:///first").look_up_tools(false)).await;
        let second = front.http(rooted("file:///second")).await;
        assert_eq!(text(&first, "roots").await, "file:///first", "{ours}");
        assert_eq!(text(&second, "roots").await, "file:///second", "{ours}");
        first.set_roots(vec![Root::new("file:///moved")]);
        settle().await;
        assert_eq!(text(&first, "roots").await, "file:///moved", "{ours}");
        // A server may be slow to take up new roots, so it is never handed from client to client.
        assert_eq!(front.gateway.connections(), if ours == LEGACY { 2 } else { 3 });
    }
}

#[tokio::test(start_paused = true)]
async fn on_a_pipe_or_a_shared_connection_one_process_is_given_each_call_s_roots() {
    for ours in ERAS {
        let front =
            Front::new(gateway(&[]).server("files", caching_roots).danger_share_connections());
        let rooted = |uri| client(ours).roots(vec![Root::new(uri)]);
        for uri in ["file:///first", "file:///second", "file:///first"] {
            let client = front.pipe(rooted(uri)).await;
            client.list_tools().await.unwrap();
            assert_eq!(text(&client, "roots").await, uri, "{ours}");
        }
        assert_eq!(front.gateway.connections(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_does_not_wait_long_for_the_question_of_another_call() {
    let front = Front::of(&Behind::reference(LEGACY));
    let client = front.pipe(undecided(LEGACY)).await;
    let sleeping = client.call_tool("sleep", json!({ "ms": 1000 })).into_future();
    tokio::select! {
        biased;
        slept = timeout(32 * SECOND, sleeping) => assert_eq!(slept.unwrap().unwrap().text(), "slept"),
        asked = ask_user(&client, "?") => panic!("{asked:?}"),
    }
}
