//! Our client against servers built on the official SDKs.
//!
//! `tests/peers/run` installs them and runs these tests. For each server it sets `MCP_PEER_NAME` to
//! a command, as a JSON array, and `MCP_PEER_NAME_URL` to a running copy.

use std::{env, process::Command, time::Duration};

use mcp_tokio::{
    Client, ClientBuilder, Revision,
    types::{ElicitMode, ElicitResult, ElicitationComplete},
};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

const LEGACY: &str = "2025-11-25";
const MODERN: &str = "2026-07-28";
const PATIENCE: Duration = Duration::from_secs(30);

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use tests/peers/run"))
}

/// A client whose answers show that it understood the question.
fn client() -> ClientBuilder {
    Client::builder("peer-tests", "1.0")
        .timeout(PATIENCE)
        .run_tasks()
        .on_form(|_, _| async { Ok(ElicitResult::accept(json!({ "confirm": true }))) })
        .on_sample(|_, request| async move {
            let prompt = &json!(request)["messages"][0]["content"]["text"];
            Ok(format!("Re: {}", prompt.as_str().ok_or("there is no prompt")?))
        })
        .on_url(|_, visit| async move {
            let ElicitMode::Url { url, .. } = visit.mode else { return Err("no URL".into()) };
            assert_eq!(url, "https://example.invalid/sign-in");
            Ok(ElicitResult::consent())
        })
}

async fn stdio(peer: &str, client: ClientBuilder) -> Client {
    let words: Vec<String> = serde_json::from_str(&variable(&format!("MCP_PEER_{peer}"))).unwrap();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    mcp_tokio::connect_child(client, command).await.unwrap()
}

async fn http(peer: &str, client: ClientBuilder) -> Client {
    mcp_tokio::connect_http(client, variable(&format!("MCP_PEER_{peer}_URL"))).await.unwrap()
}

async fn call(client: &Client, tool: &str, arguments: Value) -> String {
    client.call_tool(tool, arguments).without_task().await.unwrap().text()
}

/// A plain call, an elicitation and sampling, in the era that the client found by itself.
async fn calls(client: &Client, revision: &str) {
    assert_eq!(client.server().revision, revision.parse::<Revision>().unwrap());
    assert_eq!(call(client, "echo", json!({ "text": "héllo" })).await, "héllo");
    assert_eq!(call(client, "confirm_delete", json!({ "filename": "a" })).await, "Deleted 'a'");
    let haiku = call(client, "write_haiku", json!({ "topic": "rain" })).await;
    assert_eq!(haiku, "Haiku:\nRe: Write a haiku about rain");
}

async fn interactive_task(client: &Client) {
    let task =
        client.call_tool_as_task("confirm_delete", json!({ "filename": "b" })).await.unwrap();
    assert!(task.id().is_some(), "the server answered directly");
    assert_eq!(task.result().await.unwrap().text(), "Deleted 'b'");
}

async fn url_elicitation(client: &Client) {
    assert_eq!(call(client, "sign_in", json!({ "ticket": "t1" })).await, "Signed in");
}

/// The SDK asks with `task`, and accepts only a task, which it then follows to its result.
async fn client_run_tasks(client: &Client) {
    assert_eq!(call(client, "delegate", json!({})).await, "true, Re: Go on");
}

/// Makes a test for each transport out of each check.
macro_rules! peers {
    ($($module:ident $peer:literal: $($check:ident $(($argument:expr))?),*;)*) => {$(
        mod $module {$(
            mod $check {
                peers!(@ stdio $peer $check $($argument)?);
                peers!(@ http $peer $check $($argument)?);
            }
        )*}
    )*};
    (@ $transport:ident $peer:literal $check:ident $($argument:expr)?) => {
        #[tokio::test]
        #[ignore = "needs tests/peers/run"]
        async fn $transport() {
            let client = crate::$transport($peer, crate::client()).await;
            crate::$check(&client $(, $argument)?).await;
            client.close().await;
        }
    };
}

peers! {
    py1 "PY1": calls(crate::LEGACY), interactive_task, url_elicitation, client_run_tasks;
    ts1 "TS1": calls(crate::LEGACY), interactive_task, url_elicitation;
    py2 "PY2": calls(crate::MODERN);
    ts2 "TS2": calls(crate::MODERN), interactive_task, url_elicitation;
}

#[tokio::test]
#[ignore = "needs tests/peers/run"]
async fn ts1_announces_that_a_url_elicitation_is_complete() {
    let (heard, mut notes) = mpsc::unbounded_channel();
    let listening = client().on_notification(move |note| drop(heard.send(note.parse())));
    let client = http("TS1", listening).await;
    url_elicitation(&client).await;
    let note = timeout(PATIENCE, notes.recv()).await.unwrap().flatten();
    assert_eq!(note, Some(ElicitationComplete::new("t1")));
    client.close().await;
}

#[tokio::test]
#[ignore = "needs tests/peers/run"]
async fn ts1_is_reached_by_falling_back_to_http_and_sse() {
    let url = variable("MCP_PEER_TS1_URL").replace("/mcp", "/sse");
    let client = mcp_tokio::connect_http(client(), url).await.unwrap();
    assert_eq!(call(&client, "posted_to", json!({})).await, "/messages");
    calls(&client, LEGACY).await;
    client.close().await;
}

/// The server closes the stream, stores a progress report, and answers only once it has been asked
/// to replay that stream.
#[tokio::test]
#[ignore = "needs tests/peers/run"]
async fn ts1_resumes_a_stream_that_it_closed() {
    let client = http("TS1", client()).await;
    let (heard, mut reports) = mpsc::unbounded_channel();
    let call = client.call_tool("test_reconnection", json!({}));
    let result = call.on_progress(move |report| drop(heard.send(report))).await;
    assert_eq!(result.unwrap().text(), "Reconnected");
    assert_eq!(reports.len(), 1);
    assert_eq!(reports.try_recv().unwrap().message.as_deref(), Some("While you were away"));
    client.close().await;
}
