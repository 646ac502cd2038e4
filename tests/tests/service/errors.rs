//! What a peer is told of an error, and what stays in the log.

use std::{borrow::Cow, fmt, future::ready, io};

use mcp_tokio::{
    Prompt, Resource, ResourceTemplate, Tool,
    types::{CallTool, EmptyResult, Reference},
    *,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

use crate::support::*;

const SECRET: &str = "s3cret";

/// An error whose cause has the secret.
#[derive(Debug)]
struct NoSuchOrder(io::Error);

impl fmt::Display for NoSuchOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("there is no such order")
    }
}

impl std::error::Error for NoSuchOrder {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

fn no_such_order() -> NoSuchOrder {
    NoSuchOrder(io::Error::other(format!("cannot reach\ndb://{SECRET}")))
}

fn leak<T>() -> Result<T, Error> {
    Err(no_such_order().into())
}

/// The peer was told a reference and not the secret, and one line of the log has both.
#[track_caller]
fn assert_withheld(told: impl fmt::Debug, log: &Log) {
    let (told, log) = (format!("{told:?}"), log.take());
    assert!(!told.contains(SECRET) && !told.contains("order"), "{told}");
    let reference = &told.split_once("reference ").expect(&told).1[..16];
    assert!(log.lines().any(|line| line.contains(reference) && line.contains(SECRET)), "{log}");
}

#[derive(Serialize, Deserialize)]
struct Custom {}

impl Method for Custom {
    const NAME: &str = "example.com/custom";
    type Result = EmptyResult;
}

#[derive(JsonSchema)]
struct Unwritable {}

impl Serialize for Unwritable {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom(SECRET))
    }
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_handler_keeps_its_error_home() {
    let boxed = || Box::<dyn std::error::Error + Send + Sync>::from(SECRET);
    let prompt = Prompt::new("prompt", |_, ()| ready(leak::<String>()));
    let server = server()
        .tool(Tool::new("tool", |_, ()| ready(leak::<()>())).task_optional())
        .tool(Tool::new("boxed", move |_, ()| ready(Err::<(), _>(boxed().into()))))
        .tool(Tool::new("output", |_, ()| ready(Ok(Structured(Unwritable {})))))
        .tool(Tool::new("hooked", |_, ()| ready(Ok(()))))
        .prompt(prompt.complete("a", |_, _| ready(leak())))
        .resource(Resource::new("a://b", "resource", |_, ()| ready(leak::<String>())))
        .resource_template(ResourceTemplate::new("t://{a}", "t", |_, ()| ready(leak::<String>())))
        .method(|_, Custom {}| ready(leak()))
        .around(|_, next| async move {
            if next.call().target().as_deref() == Some("hooked") {
                return leak();
            }
            next.run().await
        });
    let (server, log) = (server.build().unwrap(), Log::start());
    for revision in ERAS {
        let client = link(client(revision), &server).await;
        for tool in ["tool", "boxed", "output", "hooked"] {
            assert_withheld(failure(client.call_tool(tool, ()).without_task().await), &log);
        }
        assert_withheld(client.get_prompt("prompt", &[]).await.unwrap_err(), &log);
        assert_withheld(client.complete(Reference::prompt("prompt"), "a", "").await, &log);
        assert_withheld(client.read_resource("a://b").await.unwrap_err(), &log);
        assert_withheld(client.read_resource("t://b").await.unwrap_err(), &log);
        assert_withheld(client.request(&Custom {}).await.unwrap_err(), &log);

        let task = client.call_tool_as_task("tool", ()).await.unwrap();
        let result = task.result().await;
        assert_withheld((result, client.get_task(task.id().unwrap()).await), &log);
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_written_for_the_caller_reaches_it() {
    type Fail = fn() -> Error;
    let cases: [(Fail, &str); 4] = [
        (|| "a literal".into(), "a literal"),
        (|| String::from("a string").into(), "a string"),
        (|| Cow::from("either").into(), "either"),
        (|| Error::public(no_such_order()), "there is no such order"),
    ];
    for (error, message) in cases {
        let server = server()
            .tool(Tool::new("tool", move |_, ()| ready(Err::<(), _>(error()))))
            .prompt(Prompt::new("prompt", move |_, ()| ready(Err::<String, _>(error()))));
        let client = link(client(MODERN), &server.build().unwrap()).await;
        assert_eq!(failure(client.call_tool("tool", ()).await), message);
        let refused = client.get_prompt("prompt", &[]).await.unwrap_err();
        assert_eq!(refused, CallError::Rpc(RpcError::internal(message)));
    }
    assert!(Error::public(no_such_order()).downcast_ref::<NoSuchOrder>().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_hook_can_make_every_error_public() {
    let server = server()
        .tool(Tool::new("tool", |_, ()| ready(leak::<()>())))
        .around(|_, next| async { next.run().await.map_err(Error::public) });
    let client = link(client(MODERN), &server.build().unwrap()).await;
    assert_eq!(failure(client.call_tool("tool", ()).await), "there is no such order");
}

#[tokio::test(start_paused = true)]
async fn another_servers_error_is_not_the_callers() {
    let upstream =
        serving(Tool::new("tool", |_, ()| ready(Err::<(), _>(RpcError::internal(SECRET).into()))));
    let log = Log::start();
    for revision in ERAS {
        let upstream = link(client(revision), &upstream).await;
        let gateway = server().capability(Capability::Tools).capability(Capability::Prompts);
        let gateway = gateway.around(move |_, next| {
            let upstream = upstream.clone();
            async move {
                if next.call().method() == CallTool::NAME {
                    upstream.call_tool("tool", ()).await?;
                }
                upstream.get_prompt("lacking", &[]).await?;
                next.run().await
            }
        });
        let client = link(client(revision).look_up_tools(false), &gateway.build().unwrap()).await;
        assert_withheld(failure(client.call_tool("tool", ()).await), &log);
        // It is not the caller who lacks the capability.
        assert_has(client.get_prompt("any", &[]).await.unwrap_err(), "see reference");
        assert_has(log.take(), "did not declare the capability `prompts`");
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_about_the_caller_reaches_it() {
    let server = server()
        .tool(Tool::new("slow", |cx: Context, ()| async move {
            Ok(cx.elicit::<Confirm>("Sure?").timeout(SECOND).await.map(drop)?)
        }))
        .tool(Tool::new("refused", |cx: Context, ()| async move {
            Ok(cx.sample("Write").await?.text())
        }))
        .tool(Tool::new("lacking", |cx: Context, ()| async move {
            Ok(cx.client().require(Capability::ElicitationUrl)?)
        }));
    let client = client(LEGACY)
        .on_form(|_, _| std::future::pending())
        .on_sample(|_, _| ready(Err::<String, _>(RpcError::user_rejected().into())));
    let client = link(client, &server.build().unwrap()).await;
    for (tool, message) in
        [("slow", "no reply within 1s"), ("refused", "user rejected"), ("lacking", "must declare")]
    {
        assert_has(failure(client.call_tool(tool, ()).await), message);
    }
}

#[tokio::test(start_paused = true)]
async fn a_memo_gives_an_error_again_as_private_or_public_as_it_was() {
    let tool = |name, error: fn() -> Error| {
        let tool = Tool::new(name, move |cx: Context, ()| async move {
            let outcome = cx.memo("step", async { Err::<(), _>(error()) }).await;
            cx.elicit::<Confirm>("Go on?").await?;
            outcome
        });
        tool.replay()
    };
    let server = server()
        .replay_keys(ReplayKeys::new([1; 32]))
        .tool(tool("private", || no_such_order().into()))
        .tool(tool("public", || Error::public(no_such_order())));
    let (server, log) = (server.build().unwrap(), Log::start());
    for revision in ERAS {
        let client = link(confirming(revision), &server).await;
        assert_withheld(failure(client.call_tool("private", ()).await), &log);
        assert_eq!(failure(client.call_tool("public", ()).await), "there is no such order");
    }
}

#[tokio::test(start_paused = true)]
async fn a_callback_keeps_its_error_from_the_server() {
    let failures: [fn() -> Result<String, Error>; 3] =
        [leak, || Err(CallError::Unreachable(SECRET.into()).into()), || panic!("{SECRET}")];
    let log = Log::start();
    for fail in failures {
        let (wire, client) = (Wire::new(), client(LEGACY).on_sample(move |_, _| ready(fail())));
        let client = wire.link(client, &reference()).await;
        client.call_tool("write_haiku", json!({ "topic": "snow" })).await.unwrap();
        assert_withheld(wire.messages.take(), &log);
    }
}
