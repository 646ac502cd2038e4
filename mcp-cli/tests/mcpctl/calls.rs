//! `call` and `task`, with nobody at a terminal.

use mcp_tokio::{Context, Tool, types::LogLevel};
use serde_json::json;

use crate::support::{ERAS, HOSTILE, HOSTILE_SHOWN, LEGACY, Served};

#[tokio::test]
async fn arguments_are_typed_by_the_schema() {
    let server = Served::start().await;
    let sum = server.run(&["--json", "call", "add", "a=40", "--args", r#"{"a":0,"b":2}"#]).await;
    assert_eq!(sum.json()["structuredContent"], json!({ "sum": 42 }));
    let echo = server.run(&["call", "echo", "text=007=x", "txet=y"]).await;
    assert_eq!(echo.text(), "007=x\n");
    assert_eq!(echo.stderr, "mcpctl: the tool's schema does not mention `txet`\n");
}

#[tokio::test]
async fn the_exit_status_says_whose_fault_it_is() {
    let server = Served::start().await;
    let overflow = server.run(&["call", "add", "a=1", &format!("b={}", i64::MAX)]).await;
    assert_eq!(
        (overflow.status, &*overflow.stdout),
        (1, &b"the sum does not fit in 64 bits\n"[..])
    );

    for (args, status, cause) in [
        (&["call", "add", "a=one", "b=2"][..], 2, "`a` takes an integer"),
        (&["call", "add", "a=1"], 2, "needs the argument \"b\""),
        (&["call", "add", "1"], 2, "expected KEY=VALUE"),
        (&["call", "add", "--args", "[]"], 2, "expected a JSON object"),
        (&["call", "add", "--timeout", "0"], 2, "seconds above 0"),
        (&["call", "add", "--protocol", "1999"], 2, "1999"),
        (&["call", "nothing"], 2, "nothing"),
        (&["task", "get", "-none"], 3, "was not found"),
    ] {
        server.run(args).await.assert_failed(status, cause);
    }
}

#[tokio::test]
async fn questions_are_answered_from_flags_or_refused() {
    let server = Served::start().await;
    for era in ERAS {
        let call =
            async |args: &[&str]| server.run(&[&["--protocol", era, "call"], args].concat()).await;
        let answers = ["--answer", r#"{"name":"Ada"}"#, "--answer", r#"{"color":"red"}"#];
        let rounds =
            call(&[&["test_input_required_result_multi_round"], &answers[..]].concat()).await;
        assert_eq!(rounds.text(), "Ada likes red\n");
        assert_eq!(call(&["ask_user", "prompt=?"]).await.text(), "User declined to answer\n");
        assert_eq!(call(&["sign_in", "ticket=t"]).await.text(), "Not signed in\n");

        let haiku = call(&["write_haiku", "topic=x", "--task", "--sample-text", "Frog"]).await;
        assert_eq!(haiku.text(), "Haiku:\nFrog\n");
        let refused = call(&["write_haiku", "topic=x"]).await;
        assert!(refused.status != 0 && refused.stderr.contains("--sample-text"), "{refused:?}");
    }
}

#[tokio::test]
async fn a_detached_task_is_picked_up_by_later_runs() {
    let mut server = Served::start().await;
    let id = server.run(&["call", "confirm_delete", "filename=f", "--detach"]).await;
    let id = id.text().trim();
    assert_eq!(server.run(&["--json", "task", "get", id]).await.json()["taskId"], id);
    let result = server.run(&["task", "result", id, "--answer", r#"{"confirm":true}"#]).await;
    assert_eq!(result.text(), "Deleted 'f'\n");

    let id = server.run(&["call", "hang", "--detach"]).await;
    let id = id.text().trim();
    assert_eq!(server.run(&["task", "cancel", id]).await.text(), "");
    server.handler_stopped().await;
    assert!(server.run(&["task", "get", id]).await.text().contains("  cancelled  "));
    server.run(&["task", "result", id]).await.assert_failed(3, "was cancelled");
}

#[tokio::test]
async fn only_a_legacy_server_lists_tasks() {
    let server = Served::start().await;
    assert_eq!(
        server.run(&["--json", "--protocol", LEGACY, "task", "list"]).await.json(),
        json!([])
    );
    server.run(&["task", "list"]).await.assert_failed(3, "tasks/list");
}

#[tokio::test]
async fn a_tool_that_requires_a_task_gets_one() {
    let failed = Served::start().await.run(&["--protocol", LEGACY, "call", "failing_job"]).await;
    assert_eq!((failed.status, &*failed.stdout), (1, &b"The job failed\n"[..]));
}

#[tokio::test]
async fn control_characters_are_spelled_out_except_in_data() {
    let server = Served::start().await;
    let traced = server.run(&["--trace", "call", "hostile"]).await;
    assert_eq!(traced.text(), format!("{HOSTILE_SHOWN}\n"));
    let has = |arrow, text| traced.stderr.lines().any(|l| l.starts_with(arrow) && l.contains(text));
    assert!(has("-> ", r#""method":"tools/call""#) && has("<- ", HOSTILE_SHOWN), "{traced:?}");
    assert!(!traced.stderr.contains(['\x1b', '\u{9b}', '\u{202e}']));

    assert!(server.run(&["tools"]).await.text().contains(HOSTILE_SHOWN));
    assert_eq!(
        server.run(&["--json", "call", "hostile"]).await.json()["content"][0]["text"],
        HOSTILE
    );
    assert_eq!(server.run(&["read", "test://hostile"]).await.text(), HOSTILE);
}

#[tokio::test]
async fn line_ends_reach_a_pipe_as_they_are() {
    let echo = Served::start().await.run(&["call", "echo", "text=a,b\r\n1,2\r\n"]).await;
    assert_eq!(echo.text(), "a,b\r\n1,2\r\n");
}

#[tokio::test]
async fn too_few_answers_and_too_many_are_both_pointed_out() {
    let server = Served::start().await;
    for era in ERAS {
        for mode in ["--json", "--task"] {
            let call = ["--protocol", era, "call", "confirm_delete", "filename=f", mode];
            let said = async |answers: &[&str]| server.run(&[&call, answers].concat()).await.stderr;
            let answer = ["--answer", r#"{"confirm":true}"#];
            assert!(said(&[]).await.contains("for want of an --answer: Are you sure"));
            assert!(!said(&answer).await.contains("--answer"));
            assert!(said(&answer.repeat(3)).await.contains("2 --answer left over"));
        }
    }
}

#[tokio::test]
async fn a_trace_shows_the_servers_logs_in_both_eras() {
    let chatty = Tool::new("chatty", |cx: Context, ()| async move {
        cx.log(LogLevel::Debug, "thinking");
        Ok("done")
    });
    let server = Served::with(|server| server.tool(chatty)).await;
    for era in ERAS {
        let traced = server.run(&["--trace", "--protocol", era, "call", "chatty"]).await;
        assert!(traced.stderr.contains(": debug: thinking"), "{traced:?}");
    }
}

#[tokio::test]
async fn the_log_level_chooses_which_logs_are_shown() {
    let chatty = Tool::new("chatty", |cx: Context, ()| async move {
        cx.log(LogLevel::Debug, "thinking");
        cx.log(LogLevel::Info, "working");
        Ok("done")
    });
    let server = Served::with(|server| server.tool(chatty)).await;
    for era in ERAS {
        let ran = server.run(&["--log-level", "info", "--protocol", era, "call", "chatty"]).await;
        assert_eq!(ran.text(), "done\n");
        assert!(ran.stderr.ends_with(": info: working\n"), "{ran:?}");
        assert_eq!(ran.stderr.lines().count(), 1, "{ran:?}");
    }
    server.run(&["--log-level", "loud", "tools"]).await.assert_failed(2, "expected debug, info");
}

#[tokio::test]
async fn meta_reaches_the_handler() {
    let tell =
        Tool::new("tell", |cx: Context, ()| async move { Ok(cx.meta().unwrap().to_string()) });
    let server = Served::with(|server| server.tool(tell)).await;
    let meta = ["--meta", "a/id=x=1", "--meta", r#"n={"k":1}"#, "--meta", "v=1.10"];
    for era in ERAS {
        let seen = server.run(&[&["call", "tell", "--protocol", era], &meta[..]].concat()).await;
        let seen = seen.json();
        assert_eq!(json!([seen["a/id"], seen["n"], seen["v"]]), json!(["x=1", { "k": 1 }, "1.10"]));
    }
}

#[tokio::test]
async fn any_request_can_be_sent() {
    let server = Served::start().await;
    for era in ERAS {
        let request = async |args: &[&str]| {
            server.run(&[&["--protocol", era, "request"], args].concat()).await
        };
        assert_eq!(request(&["tools/list"]).await.json()["tools"][0]["name"], "echo");
        let echo = request(&["tools/call", r#"{"name":"echo","arguments":{"text":"x"}}"#]).await;
        assert_eq!(echo.json()["content"][0]["text"], "x");
        assert_eq!(request(&["tools/call", r#"{"name":"test_error_handling"}"#]).await.status, 1);
        assert_eq!(request(&["acme/none", "--json"]).await.error(3)["code"], -32601);
    }
}
