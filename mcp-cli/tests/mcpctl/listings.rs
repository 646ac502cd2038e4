//! The commands that only look.

use mcp_tokio::{Server, Tool};
use serde_json::json;

use crate::support::{ERAS, HOSTILE_SHOWN, Served, command, run, serve, soon};

#[tokio::test]
async fn info_names_the_server_and_its_revision() {
    let server = Served::start().await;
    for era in ERAS {
        let info = server.run(&["info", "--json", "--protocol", era]).await.json();
        assert_eq!(info["protocolVersion"], era);
        assert_eq!(info["serverInfo"]["name"], "reference-server");
    }
    assert!(server.run(&["info"]).await.text().contains("\nProtocol      2026-07-28\n"));
}

#[tokio::test]
async fn lists_are_tables() {
    let server = Served::start().await;
    for (args, row) in [
        (&["tools"][..], "add a b Add two integers"),
        (&["tools"], "slow_compute [seconds] [label]"),
        (&["prompts"], "test_prompt_with_arguments arg1 arg2 A fixture"),
        (&["resources"], "test://static-binary image/png A fixture"),
        (&["resources", "--templates"], "test://template/{id}/data application/json A fixture"),
    ] {
        let table = server.run(args).await;
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(table.text().lines().any(|line| words(line).starts_with(row)), "{}", table.text());
    }
}

#[tokio::test]
async fn a_server_without_prompts_has_none() {
    let tool = Tool::new("only", |_, ()| async { Ok("") });
    let url = serve(Server::builder("bare", "1").tool(tool)).await;
    assert_eq!(run(&["--json", "prompts", "--url", &url]).await.json(), json!([]));
}

#[tokio::test]
async fn resources_and_prompts_are_fetched() {
    let server = Served::start().await;
    assert_eq!(server.run(&["read", "test://template/7/data"]).await.text(), r#"{"id":"7"}"#);
    assert!(server.run(&["read", "test://static-binary"]).await.stdout.starts_with(b"\x89PNG"));
    let prompt = server.run(&["prompt", "test_prompt_with_arguments", "arg1=1", "arg2=b"]).await;
    assert_eq!(prompt.text(), "user: Given 1 and b\n");
    server.run(&["prompt", "p", "a=1", "a=2"]).await.assert_failed(2, "`a` is given twice");
}

#[tokio::test]
async fn a_closed_pipe_is_no_failure() {
    let server = Served::start().await;
    let (_, writer) = std::io::pipe().unwrap();
    let mut command = command(&["--trace", "tools", "--url", &server.url]);
    let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status();
    assert_eq!(soon("mcpctl to exit", status).await.unwrap().code(), Some(0));
}

#[tokio::test]
async fn completions_need_no_server() {
    assert!(run(&["completions", "bash"]).await.text().contains("--sample-text"));
}

#[tokio::test]
async fn one_tool_is_shown_with_its_schemas() {
    let server = Served::start().await;
    let shown = server.run(&["tools", "add"]).await;
    let (input, output) = shown.text().split_once("\n\nOutput schema:\n{\n").unwrap();
    assert!(input.starts_with("add\n\nAdd two integers"), "{input}");
    assert!(input.contains(r#""a": {"#) && output.contains(r#""sum": {"#), "{shown:?}");

    let all = server.run(&["tools", "--json"]).await.json();
    assert_eq!(server.run(&["tools", "echo", "--json"]).await.json(), all[0]);
    assert!(server.run(&["tools", "hostile"]).await.text().contains(HOSTILE_SHOWN));
}
