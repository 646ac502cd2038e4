//! Errors as JSON, and tools that are not there.

use std::future::ready;

use mcp_tokio::{Error, ErrorCode, JsonObject, RpcError, Tool, types};
use serde_json::json;

use crate::support::{Config, ERAS, HOSTILE, Served, run};

#[tokio::test]
async fn with_json_an_error_is_json_and_keeps_its_data() {
    let server = Served::with(|server| {
        server.around(|_, next| async move {
            if next.call().target().as_deref() == Some("echo") {
                let refusal = RpcError::new(ErrorCode(7), "over quota");
                return Err(refusal.data(json!({ "why": HOSTILE })).into());
            }
            next.run().await
        })
    })
    .await;
    for era in ERAS {
        let ran = server.run(&["--json", "--protocol", era, "call", "echo", "text=x"]).await;
        let error = ran.error(3);
        assert_eq!((&error["code"], &error["data"]), (&json!(7), &json!({ "why": HOSTILE })));
        assert!(server.url.contains(error["server"].as_str().unwrap()));
        assert!(ran.stdout.is_empty() && !ran.stderr.contains(['\x1b', '\u{9b}']), "{ran:?}");
    }
}

#[tokio::test]
async fn a_mistake_in_the_command_line_is_json_too() {
    for (args, cause) in [(&["tools"][..], "name a server"), (&["tools", "--typo"], "--typo")] {
        let error = run(&[args, &["--json"]].concat()).await.error(2);
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
        assert_eq!(error.get("code"), None);
    }
    assert!(run(&["--json", "--help"]).await.text().contains("Usage:"));
}

#[tokio::test]
async fn an_unknown_tool_has_one_status_and_a_suggestion() {
    let (one, other) = (Served::start().await, Served::start().await);
    let config = Config::new(json!({ "one": { "url": one.url }, "other": { "url": other.url } }));
    for era in ERAS {
        for command in [&["call"][..], &["call", "--task"], &["call", "--detach"], &["tools"]] {
            let args = [command, &["ecoh", "--protocol", era]].concat();
            one.run(&args).await.assert_failed(2, r#"did you mean "echo"?"#);
            config.run(&args).await.assert_failed(2, r#"did you mean "echo"?"#);
        }
    }
    one.run(&["call", "zzz"]).await.assert_failed(2, "`mcpctl tools` shows the names");
    assert_eq!(one.run(&["call", "zzz", "--json"]).await.error(2)["code"], -32602);
}

#[tokio::test]
async fn an_unlisted_tool_is_unknown_only_if_its_call_fails() {
    let fails = Tool::new("ehco", |_, ()| async { Err::<(), Error>("Unknown tool".into()) });
    let server = Served::with(|server| {
        let listed = types::Tool::new("echo", JsonObject::new());
        server.tool(fails).method(move |_, _: types::ListTools| {
            ready(Ok(types::ListToolsResult::new(vec![listed.clone()])))
        })
    })
    .await;
    for era in ERAS {
        let hidden = server.run(&["--protocol", era, "call", "add", "a=1", "b=2", "--json"]).await;
        assert_eq!(hidden.json()["structuredContent"]["sum"], 3);

        let failed = server.run(&["--protocol", era, "call", "ehco"]).await;
        failed.assert_failed(2, r#"did you mean "echo"?"#);
        assert_eq!(failed.stdout, b"Unknown tool\n");
    }
}
