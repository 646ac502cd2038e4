//! A model's calls, run on a host's servers.

use mcp_tokio::{
    CallError, Functions, Host, Provider, RpcError, Tool,
    types::{CallToolResult, ToolAnnotations},
};
use serde_json::{Value, json};

use super::{Health, Rig, host, timed};
use crate::support::{Confirm, ERAS, Log, MODERN, SECOND, assert_has, server, settle};

#[test]
fn the_manual_shows_the_loop_of_the_example() {
    let example = include_str!("../../../../mcp-tokio/examples/agent.rs");
    let start = example.find("const MAX_TURNS").unwrap();
    let (the_loop, _) = example[start..].split_once("\n}\n").unwrap();
    assert_has(include_str!("../../../../docs/export.md"), the_loop);
}

#[tokio::test(start_paused = true)]
async fn each_call_gets_its_result_whatever_becomes_of_the_others() {
    for revision in ERAS {
        let tools = server()
            .tool(Tool::new("confirm", async |_, _: Confirm| Ok("confirmed")))
            .tool(Tool::new("task", async |_, ()| Ok("finished")).task_required())
            .tool(Tool::new("fail", async |_, ()| Ok(CallToolResult::error("out of paper"))))
            .tool(Tool::new("refuse", async |_, ()| {
                Err::<(), _>(RpcError::invalid_params("not on Sundays").into())
            }));
        let functions = export(&host(&[("one", &Rig::new(revision, tools))])).await;
        let calls = [
            ("confirm", json!({}), true, "needs the argument"),
            ("confirm", json!({ "confirm": 7 }), true, "confirm"),
            ("confirm", json!([true]), true, "must be a JSON object"),
            ("made_up", json!({}), true, r#"no function "made_up""#),
            ("fail", json!({}), true, "out of paper"),
            ("refuse", json!({}), true, "not on Sundays"),
            ("task", json!({}), false, "finished"),
            ("confirm", json!({ "confirm": true }), false, "confirmed"),
        ];
        let response = calling(calls.iter().map(|(name, input, ..)| (*name, input.clone())));
        // An agent may be a task of its own.
        let messages =
            tokio::spawn(async move { functions.answer(&response).await }).await.unwrap();

        let results = messages[0]["content"].as_array().unwrap();
        assert_eq!(results.len(), calls.len());
        for (index, (result, (_, _, failed, text))) in results.iter().zip(calls).enumerate() {
            assert_eq!(result["tool_use_id"], index.to_string());
            assert_eq!(result["is_error"], failed, "{result}");
            assert_has(result["content"].as_str().unwrap(), text);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_neighbours_that_read_run_at_once() {
    let slow = |name| {
        Tool::new(name, async |_, ()| {
            tokio::time::sleep(SECOND).await;
            Ok(())
        })
    };
    let read = slow("read").annotations(ToolAnnotations::new().read_only_hint(true));
    let rig = Rig::new(MODERN, server().tool(read).tool(slow("write")));
    let functions = export(&host(&[("one", &rig)])).await;
    for (names, seconds) in [
        (["read", "read", "read"], 1),
        (["read", "read", "write"], 2),
        (["read", "write", "read"], 3),
        (["write", "write", "write"], 3),
    ] {
        let response = calling(names.map(|name| (name, json!({}))));
        assert_eq!(timed(functions.answer(&response)).await.1.as_secs(), seconds, "{names:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_model_learns_whether_a_lost_call_may_have_run() {
    let rig = Rig::with_tools(MODERN, "one", &["a"]);
    let functions = export(&host(&[("one", &rig)])).await;
    let response = calling([("a", json!({}))]);

    rig.set(Health::Stuck);
    assert_has(&functions.answer(&response).await[0], "timed out, and may have been run");

    let (lost, ()) = tokio::join!(functions.answer(&response), async {
        tokio::time::sleep(SECOND).await;
        rig.set(Health::Down).kill();
    });
    assert_has(&lost[0], "failed, and the call may have been run");

    settle().await;
    let log = Log::start();
    let unsent = functions.answer(&response).await[0].to_string();
    assert_has(&unsent, "the call was not run");
    assert!(!unsent.contains("it is down"), "{unsent}");
    assert_has(log.take(), "it is down");
}

#[tokio::test(start_paused = true)]
async fn private_details_go_to_the_log_and_not_to_the_model() {
    let functions = export(&host(&[])).await;
    let secret = || "https://wiki.example/mcp?key=hunter2".to_owned();
    let of_a_call = [
        CallError::Closed,
        CallError::Unreachable,
        CallError::Transport,
        CallError::PeerMisbehaved,
        CallError::Unauthorized,
        CallError::SignInFailed,
    ];
    let errors = of_a_call.map(|error| error(secret()).into());
    for error in errors.into_iter().chain([std::io::Error::other(secret()).into()]) {
        let (log, mut error) = (Log::start(), Some(error));
        let fail = |_| std::future::ready(Err(error.take().unwrap()));
        let messages = functions.answer_with(&calling([("a", json!({}))]), fail).await;
        let result = &messages[0]["content"][0];
        assert_eq!(result["is_error"], true);
        assert!(!result.to_string().contains("hunter2"), "{result}");
        assert_has(log.take(), "hunter2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_program_can_refuse_a_call_and_serve_functions_of_its_own() {
    let rig = Rig::with_tools(MODERN, "one", &["look", "delete"]);
    let functions = export(&host(&[("one", &rig)])).await;
    let response = calling(["delete", "clock", "look"].map(|name| (name, json!({}))));
    let answering = tokio::spawn(async move {
        functions
            .answer_with(&response, async |call| match call.name() {
                "delete" => Err("the user declined".into()),
                "clock" => Ok("noon".into()),
                _ => call.run().await,
            })
            .await
    });
    let expected = json!([
        { "type": "tool_result", "tool_use_id": "0", "content": "the user declined", "is_error": true },
        { "type": "tool_result", "tool_use_id": "1", "content": "noon", "is_error": false },
        { "type": "tool_result", "tool_use_id": "2", "content": "one look", "is_error": false },
    ]);
    assert_eq!(answering.await.unwrap()[0]["content"], expected);
    assert_eq!(rig.count("tools/call"), 1);
}

async fn export(host: &Host) -> Functions<mcp_tokio::Hosted<mcp_tokio::types::Tool>> {
    Functions::new(Provider::Anthropic, host.list_tools().await.items)
}

/// A response of Anthropic's, whose calls have their positions as ids.
fn calling<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let block = |(id, (name, input)): (usize, (&str, Value))| json!({ "type": "tool_use", "id": id.to_string(), "name": name, "input": input });
    json!({ "content": Vec::from_iter(calls.into_iter().enumerate().map(block)) })
}
