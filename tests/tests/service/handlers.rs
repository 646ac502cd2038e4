//! How a server runs the application's code, and what that code can report.

use std::fmt;

use mcp_tokio::{Tool, types::*, *};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::support::*;

#[derive(Serialize, Deserialize)]
struct Double {
    n: i64,
}

impl Method for Double {
    const NAME: &str = "example.com/double";
    type Result = Self;
}

#[tokio::test(start_paused = true)]
async fn a_custom_method_is_called_typed_or_raw() {
    let server = server().method(|_, Double { n }| async move { Ok(Double { n: 2 * n }) });
    let server = server.build().unwrap();
    for revision in ERAS {
        let client = link(client(revision), &server).await;
        assert_eq!(client.request(&Double { n: 2 }).await.unwrap().n, 4);
        let raw = client.request_raw(Double::NAME, json!({ "n": 3 })).await.unwrap();
        assert_eq!(raw.json().get("n").unwrap().as_str(), "6");
        assert_eq!(
            code(client.request_raw(Double::NAME, json!({})).await),
            ErrorCode::INVALID_PARAMS
        );
        assert_eq!(
            code(client.request_raw("example.com/halve", json!({})).await),
            ErrorCode::METHOD_NOT_FOUND
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_sends_a_custom_request_to_a_legacy_client_only() {
    let server = serving(Tool::new("ask", |cx: Context, ()| async move {
        Ok(cx.request(&Double { n: 4 }).await?.n.to_string())
    }));
    for (revision, text) in [(LEGACY, "8"), (MODERN, "does not have requests from a server")] {
        let doubling =
            client(revision).on_request(|_, Double { n }| async move { Ok(Double { n: 2 * n }) });
        assert_has(link(doubling, &server).await.call_tool("ask", ()).await.unwrap().text(), text);
    }
}

#[tokio::test(start_paused = true)]
async fn custom_notifications_go_both_ways() {
    let note = |method| Notification::raw(method, json!({}));
    let custom = |n: &Notification| n.method().strip_prefix("example.com/").map(String::from);
    for (revision, expected) in [(LEGACY, &["up", "call", "all"][..]), (MODERN, &["up", "call"])] {
        let heard = Notes::new();
        let tool = Tool::new("tell", move |cx: Context, ()| async move {
            Ok(cx.notify(&note("example.com/call"))?)
        });
        let server = server()
            .tool(tool)
            .on_notification(|_| panic!("a listener's panic harms no other"))
            .on_notification(heard.of_some(custom))
            .build()
            .unwrap();
        let client = link(client(revision).on_notification(heard.of_some(custom)), &server).await;
        client.notify(&note("example.com/up")).unwrap();
        client.call_tool("tell", ()).await.unwrap();
        server.notify(&note("example.com/all"));
        settle().await;
        assert_eq!(heard.take(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_is_a_result_unless_it_is_the_protocols() {
    let server = server()
        .tool(Tool::new("parse", |_, ()| async {
            Ok("x".parse::<u8>().map_err(Error::public)?.to_string())
        }))
        .tool(Tool::new("rpc", |_, ()| async {
            Err::<(), _>(RpcError::new(ErrorCode(7), "seven").into())
        }))
        .build()
        .unwrap();
    for revision in ERAS {
        let client = link(client(revision), &server).await;
        assert_eq!(failure(client.call_tool("parse", ()).await), "invalid digit found in string");
        assert_eq!(code(client.call_tool("rpc", ()).await), ErrorCode(7));
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_its_own_call_and_no_other() {
    #[derive(Debug)]
    struct Unprintable;

    impl fmt::Display for Unprintable {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            panic!("secret")
        }
    }

    impl std::error::Error for Unprintable {}

    fn crash() -> Result<(), Error> {
        panic!("secret")
    }

    let late = |_, ()| async {
        sleep(SECOND).await;
        crash()
    };
    let server = mcp_tests::reference_server()
        .tool(Tool::new("early", |_, ()| std::future::ready(crash())))
        .tool(Tool::new("late", late))
        .tool(Tool::new("thread", blocking(|_, ()| crash())))
        .tool(Tool::new("message", |_, ()| async { Err::<(), _>(Unprintable.into()) }))
        .build()
        .unwrap();
    let log = Log::start();
    for revision in ERAS {
        let client = link(client(revision), &server).await;
        for tool in ["early", "late", "thread", "message"] {
            let other = client.call_tool("sleep", json!({ "ms": 2000 }));
            let (other, crashed) = tokio::join!(other, client.call_tool(tool, ()));
            assert!(!format!("{crashed:?}").contains("secret"));
            assert_eq!(code(crashed), ErrorCode::INTERNAL_ERROR, "{tool}");
            assert_eq!(other.unwrap().text(), "slept");
            assert_has(log.take(), "a handler panicked: secret");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_wrap_a_call_once_however_it_travels() {
    let seen = Notes::new();
    let hook = |name: &'static str| {
        let seen = seen.clone();
        move |_, next: Next| {
            let seen = seen.clone();
            async move {
                seen.push(format!("{name} {}", next.call().target().unwrap()));
                let reply = next.run().await?;
                seen.push(format!("{name} {}", reply.as_tool_result().unwrap().text()));
                Ok(reply)
            }
        }
    };
    let server = mcp_tests::reference_server().around(hook("outer")).around(hook("inner"));
    let server = server.build().unwrap();
    for revision in ERAS {
        let client = link(confirming(revision).look_up_tools(false), &server).await;
        let call = || client.call_tool("confirm_delete", json!({ "filename": "a" }));
        for call in [call().without_task(), call().with_task()] {
            call.await.unwrap();
            let expected = [
                "outer confirm_delete",
                "inner confirm_delete",
                "inner Deleted 'a'",
                "outer Deleted 'a'",
            ];
            assert_eq!(seen.take(), expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_refuses_a_call_before_it_starts() {
    let handler = Notes::new();
    let server = server().tool(endless(&handler).task_optional()).around(|cx, next| async move {
        match next.call().method() {
            CallTool::NAME => {
                Err(RpcError::invalid_params(&cx.client().info.as_ref().unwrap().name).into())
            }
            _ => next.run().await,
        }
    });
    let server = server.build().unwrap();
    for revision in ERAS {
        let refused = link(client(revision), &server).await.call_tool_as_task("endless", ()).await;
        assert_eq!(refused.unwrap_err(), CallError::Rpc(RpcError::invalid_params("test-client")));
    }
    assert!(handler.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn work_outside_the_handler_learns_of_a_cancellation() {
    for revision in ERAS {
        let contexts = Notes::new();
        let keep = contexts.of(|cx: Context| cx);
        let server = serving(Tool::new("wait", move |cx, ()| {
            keep(cx);
            std::future::pending::<Result<(), Error>>()
        }));
        let client = link(client(revision), &server).await;
        let call = tokio::spawn(client.call_tool("wait", ()).into_future());
        settle().await;
        let cx = contexts.take().remove(0);
        assert!(!cx.is_cancelled());

        call.abort();
        timeout(SECOND, cx.cancelled()).await.unwrap();
        assert!(cx.is_cancelled());
        assert_eq!(cx.roots().await, Err(CallError::Cancelled));
    }
}

#[tokio::test(start_paused = true)]
async fn progress_comes_in_order_and_only_when_asked_for() {
    for revision in Revisions::ALL.iter() {
        let (wire, seen) = (Wire::new(), Notes::new());
        let client = wire.link(client(revision), &reference()).await;
        let call = || client.call_tool("sleep", json!({ "ms": 400 }));
        call().await.unwrap();
        assert!(wire.sent(Progress::NAME).is_empty());

        call().on_progress(seen.of(|p: Progress| (p.progress, p.total))).await.unwrap();
        assert_eq!(seen.take(), [0.0, 1.0, 2.0, 3.0].map(|step| (step, Some(4.0))));
        assert_eq!(call().on_progress(|_| panic!("harmless")).await.unwrap().text(), "slept");
    }
}

#[tokio::test(start_paused = true)]
async fn logs_follow_the_level_that_the_client_sets() {
    let server = serving(Tool::new("log", |cx: Context, ()| async move {
        cx.log(LogLevel::Debug, "debug");
        cx.log(LogLevel::Info, "info");
        cx.log_message(LogMessage::new(LogLevel::Error, "error").logger("db"));
        Ok(())
    }));
    for (revision, at_first) in [(LEGACY, &["info", "error"][..]), (MODERN, &[])] {
        let logs = Notes::new();
        let listener = logs.of_some(|n: &Notification| Some(n.parse::<LogMessage>()?.data));
        let client = link(client(revision).on_notification(listener), &server).await;
        for (level, expected) in [
            (None, at_first),
            (Some(LogLevel::Debug), &["debug", "info", "error"]),
            (Some(LogLevel::Warning), &["error"]),
        ] {
            if let Some(level) = level {
                client.set_log_level(level).await.unwrap();
            }
            client.call_tool("log", ()).await.unwrap();
            settle().await;
            assert_eq!(logs.take(), expected, "{revision} {level:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn trace_context_and_meta_reach_the_handler() {
    let server = serving(Tool::new("trace", |cx: Context, ()| async move {
        let tenant = cx.call().unwrap().meta().unwrap().get("tenant");
        Ok(format!("{} {tenant:?}", cx.trace_context().unwrap().traceparent))
    }));
    for revision in ERAS {
        let tracing = client(revision).trace_context(|| Some(TraceContext::new("ambient")));
        let client = link(tracing, &server).await;
        assert_eq!(client.call_tool("trace", ()).await.unwrap().text(), "ambient None");
        let call = client.call_tool("trace", ()).trace_context(TraceContext::new("own"));
        assert_eq!(call.meta("tenant", 7).await.unwrap().text(), "own Some(7)");
    }
}

#[tokio::test(start_paused = true)]
async fn each_call_has_a_span_of_its_own() {
    let log = Log::start();
    let tool = Tool::new("work", |cx: Context, ()| async move {
        sleep(SECOND).await;
        cx.progress(1.0);
        tracing::info!("working");
        Ok(())
    });
    // The second call then starts as the first one ends.
    let mut limits = Limits::default();
    limits.max_running = 1;
    let client = link(client(MODERN), &server().tool(tool).limits(limits).build().unwrap()).await;
    let call = |parent| {
        let call = client.call_tool("work", ()).trace_context(TraceContext::new(parent));
        call.on_progress(|_| tracing::info!("watching"))
    };
    tokio::try_join!(call("one"), call("two")).unwrap();

    let log = log.take();
    let spans = log
        .lines()
        .map(|line| line.trim_start_matches(" INFO ").split_once(": service::").unwrap().0);
    let serve = |parent| {
        format!(r#"mcp.serve{{method="tools/call" target="work" traceparent="{parent}"}}"#)
    };
    let call = r#"mcp.call{method="tools/call"}"#;
    assert_eq!(spans.collect::<Vec<_>>(), [&serve("one"), call, &serve("two"), call]);
}
