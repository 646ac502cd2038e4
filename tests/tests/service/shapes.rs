//! One handler, through every way that a question can travel.

use std::future::pending;

use mcp_tokio::{Tool, types::*, *};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{sleep, timeout};

use self::{Kind::*, Reaction::*, Shape::*};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Request,
    LegacyTask,
    Rounds,
    ModernTask,
    TaskAfterRound,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Kind {
    Form,
    Url,
    Sample,
    Roots,
}

/// What the client does once it has been asked.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reaction {
    Accept,
    Decline,
    Cancel,
    /// Its callback gives an answer that the client will not send.
    AnswerBadly,
    /// A good answer is made bad on the wire.
    Forge,
    DropTheCall,
    AnswerTooLate,
}

const SHAPES: [(Revision, Shape); 8] = [
    (Revision::V2024_11_05, Request),
    (Revision::V2025_03_26, Request),
    (Revision::V2025_06_18, Request),
    (LEGACY, Request),
    (LEGACY, LegacyTask),
    (MODERN, Rounds),
    (MODERN, ModernTask),
    (MODERN, TaskAfterRound),
];

/// Each question, the first revision that has it, and the reactions that it allows.
const QUESTIONS: [(Kind, Revision, &[Reaction]); 4] = [
    (
        Form,
        Revision::V2025_06_18,
        &[Accept, Decline, Cancel, AnswerBadly, Forge, DropTheCall, AnswerTooLate],
    ),
    (Url, LEGACY, &[Accept, Decline, Cancel, Forge, DropTheCall, AnswerTooLate]),
    (
        Sample,
        Revision::V2024_11_05,
        &[Accept, Decline, AnswerBadly, Forge, DropTheCall, AnswerTooLate],
    ),
    (Roots, Revision::V2024_11_05, &[Accept, Decline, Forge, DropTheCall, AnswerTooLate]),
];

/// What the handler's question gives, if it ever returns, and what the caller gets.
fn expected(shape: Shape, kind: Kind, reaction: Reaction) -> (Option<&'static str>, &'static str) {
    let both = |text| (Some(text), text);
    match (reaction, kind, shape) {
        (Accept, Form, _) => both("Accept(Confirm { confirm: true })"),
        (Accept, Url, _) => both("Accept(())"),
        (Accept, Sample, _) => both("Snow"),
        (Accept, Roots, _) => both("file:///home"),
        (Decline, Form | Url, _) => both("Decline"),
        (Cancel, ..) => both("Cancel"),
        // Only a legacy client can send an error, and only a modern server can refuse an answer.
        (Decline, _, Request | LegacyTask) => (Some("error -1"), "isError"),
        (Decline, ..) => (None, "unanswered -1"),
        (AnswerBadly, _, Request | LegacyTask) => (Some("error -32603"), "isError"),
        (AnswerBadly, ..) => (None, "unanswered -32603"),
        (Forge, _, Request | LegacyTask) => (Some("misbehaved"), "isError"),
        (Forge, ..) => (None, "error -32602"),
        (DropTheCall, ..) => (None, "dropped"),
        (AnswerTooLate, _, Request) => (Some("timeout"), "isError"),
        (AnswerTooLate, _, Rounds) => (None, "error -32602"),
        // A task waits for as long as its client follows it.
        (AnswerTooLate, ..) => expected(shape, kind, Accept),
    }
}

#[tokio::test(start_paused = true)]
async fn one_handler_serves_every_shape_and_revision() {
    for (revision, shape) in SHAPES {
        for (kind, since, reactions) in QUESTIONS {
            if revision < since {
                let run = Run::new(revision, shape, kind, Accept).await;
                let lacking =
                    if kind == Url { "lacks elicitation.url" } else { "lacks elicitation" };
                assert_eq!(run.handler, ["started", lacking, "stopped"], "{revision} {kind:?}");
                assert_eq!((&*run.caller, run.shape), ("isError", None), "{revision} {kind:?}");
                continue;
            }
            for &reaction in reactions {
                let case = format!("{revision} {shape:?} {kind:?} {reaction:?}");
                let run = Run::new(revision, shape, kind, reaction).await;
                let (answer, caller) = expected(shape, kind, reaction);
                let handler = [Some("started"), answer, Some("stopped")].into_iter().flatten();
                assert_eq!(run.handler, handler.collect::<Vec<_>>(), "{case}");
                assert_eq!((&*run.caller, run.shape), (caller, Some(shape)), "{case}");

                // Nothing can tell a client that a round has expired.
                let withdrawn =
                    reaction == DropTheCall || (reaction == AnswerTooLate && shape == Request);
                let end = if withdrawn { "withdrawn" } else { "answered" };
                assert_eq!(run.callback, ["asked", end], "{case}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn revisions_without_tasks_say_so() {
    let server = asking_server(&Notes::new());
    for revision in Revisions::ALL.iter().filter(|revision| *revision < LEGACY) {
        let wire = Wire::new();
        let client = wire.link(client(revision), &server).await;
        let error =
            client.call_tool("ask", Arguments { kind: Roots }).with_task().await.unwrap_err();
        assert!(matches!(error, CallError::NotInRevision { revision: r, .. } if r == revision));
        assert!(wire.sent("tools/call").is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn questions_that_are_joined_make_one_round() {
    let joined = Tool::new("joined", |cx, ()| async move {
        let (form, sample, roots) = tokio::join!(ask(&cx, Form), ask(&cx, Sample), ask(&cx, Roots));
        Ok([form?, sample?, roots?].join(" "))
    });
    let serial = Tool::new("serial", |cx, ()| async move {
        Ok([ask(&cx, Form).await?, ask(&cx, Sample).await?, ask(&cx, Roots).await?].join(" "))
    });
    let server = server().tool(joined).tool(serial).build().unwrap();
    for (revision, tool, requests) in
        [(MODERN, "joined", 2), (MODERN, "serial", 4), (LEGACY, "joined", 1)]
    {
        let wire = Wire::new();
        let client = wire.link(reacting(revision, Accept, &Notes::new()), &server).await;
        let text = client.call_tool(tool, ()).await.unwrap().text();
        assert_eq!(text, "Accept(Confirm { confirm: true }) Snow file:///home");
        assert_eq!(wire.sent("tools/call").len(), requests, "{revision} {tool}");
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Arguments {
    kind: Kind,
}

/// Notes each start, so that running twice would show.
async fn handler(
    cx: Context,
    kind: Kind,
    late: bool,
    notes: Notes<String>,
) -> Result<String, Error> {
    notes.push("started".into());
    let _stopped = notes.on_drop("stopped".into());
    if late {
        cx.sample("Warm up").await?;
        cx.start_task()?;
    }
    let answer = ask(&cx, kind).await;
    notes.push(answer.clone().unwrap_or_else(describe));
    Ok(answer?)
}

async fn ask(cx: &Context, kind: Kind) -> Result<String, CallError> {
    Ok(match kind {
        Form => format!("{:?}", cx.elicit::<Confirm>("Sure?").await?),
        Url => format!("{:?}", cx.elicit_url("Sign in", "https://example.com/in").await?),
        Sample => cx.sample("A word for winter").await?.text(),
        Roots => cx.roots().await?.remove(0).uri,
    })
}

fn asking_server(notes: &Notes<String>) -> Server {
    let tool = |name, late| {
        let notes = notes.clone();
        Tool::new(name, move |cx, Arguments { kind }| handler(cx, kind, late, notes.clone()))
    };
    let (ask, late) = (tool("ask", false), tool("ask_late", true));
    let mut limits = Limits::default();
    (limits.question_timeout, limits.default_task_ttl) = (20 * SECOND, 30 * SECOND);
    server().tool(ask.task_optional()).tool(late.task_deferred()).limits(limits).build().unwrap()
}

fn reacting(revision: Revision, reaction: Reaction, notes: &Notes<&'static str>) -> ClientBuilder {
    let notes = notes.clone();
    let think = move |asker: Asker| {
        let notes = notes.clone();
        async move {
            notes.push("asked");
            let delay = if matches!(reaction, DropTheCall | AnswerTooLate) { 100 } else { 0 };
            let withdrawn = timeout(delay * SECOND, asker.withdrawn()).await.is_ok();
            notes.push(if withdrawn { "withdrawn" } else { "answered" });
            if withdrawn {
                pending::<()>().await;
            }
        }
    };
    let (for_form, for_sample) = (think.clone(), think.clone());
    let person = move |asker, _| {
        let thinking = for_form(asker);
        async move {
            thinking.await;
            Ok(match reaction {
                Decline => ElicitResult::decline(),
                Cancel => ElicitResult::cancel(),
                AnswerBadly => ElicitResult::accept(json!({ "confirm": "yes" })),
                _ => ElicitResult::accept(json!({ "confirm": true })),
            })
        }
    };
    let model = move |asker, request: CreateMessage| {
        let thinking = for_sample(asker);
        async move {
            if request.messages[0].content.text() == "Warm up" {
                return Ok(Content::text("Warm"));
            }
            thinking.await;
            match reaction {
                Decline => Err(RpcError::user_rejected().into()),
                AnswerBadly => Ok(ResourceContents::new("file:///snow").text("Snow").into()),
                _ => Ok(Content::text("Snow")),
            }
        }
    };
    let roots = move |asker| {
        let thinking = think(asker);
        async move {
            thinking.await;
            match reaction {
                Decline => Err(RpcError::user_rejected().into()),
                _ => Ok(vec![Root::new("file:///home")]),
            }
        }
    };
    client(revision).on_form(person.clone()).on_url(person).on_sample(model).on_roots(roots)
}

/// What each party made of one call.
struct Run {
    handler: Vec<String>,
    callback: Vec<&'static str>,
    caller: String,
    /// How the question travelled, going by the wire.
    shape: Option<Shape>,
}

impl Run {
    async fn new(revision: Revision, shape: Shape, kind: Kind, reaction: Reaction) -> Self {
        let wire = match (reaction, kind) {
            (Forge, Form) => Wire::forging(r#""confirm":true"#, r#""confirm":"yes""#),
            (Forge, Url) => Wire::forging(r#""action":"accept""#, r#""action":"maybe""#),
            (Forge, Sample) => Wire::forging(r#""text","text":"Snow""#, r#"7,"text":"Snow""#),
            (Forge, Roots) => Wire::forging(r#""uri":"file:///home""#, r#""uri":7"#),
            _ => Wire::new(),
        };
        let (handler, callback) = (Notes::new(), Notes::new());
        let client =
            wire.link(reacting(revision, reaction, &callback), &asking_server(&handler)).await;
        let call = match shape {
            Request | Rounds => client.call_tool("ask", Arguments { kind }).without_task(),
            LegacyTask | ModernTask => client.call_tool("ask", Arguments { kind }).with_task(),
            TaskAfterRound => client.call_tool("ask_late", Arguments { kind }),
        };
        let patience = if reaction == DropTheCall { 5 } else { 1000 };
        let caller = match timeout(patience * SECOND, call).await {
            Err(_) => "dropped".into(),
            Ok(Ok(result)) if result.failed() => "isError".into(),
            Ok(Ok(result)) => result.text(),
            Ok(Err(error)) => describe(error),
        };
        // Between rounds there is no request to cancel, so a parked handler stops when it expires.
        sleep(if shape == Rounds { 21 * SECOND } else { SECOND }).await;
        Self { handler: handler.take(), callback: callback.take(), caller, shape: shape_on(&wire) }
    }
}

fn shape_on(wire: &Wire) -> Option<Shape> {
    let messages = wire.messages.take();
    let sent = |method| messages.iter().any(|message| message["method"] == method);
    let got = |kind| messages.iter().any(|message| message["result"]["resultType"] == kind);
    let asked =
        ["elicitation/create", "sampling/createMessage", "roots/list"].into_iter().any(sent);
    match (asked, got("input_required"), got("task") || sent("tasks/result")) {
        (true, false, false) => Some(Request),
        (true, false, true) => Some(LegacyTask),
        (false, true, false) => Some(Rounds),
        (false, false, true) => Some(ModernTask),
        (false, true, true) => Some(TaskAfterRound),
        _ => None,
    }
}

fn describe(error: CallError) -> String {
    match error {
        CallError::Rpc(error) => format!("error {}", error.code),
        CallError::Unanswered(error) => format!("unanswered {}", error.code),
        CallError::MissingCapability(capability) => format!("lacks {capability}"),
        CallError::PeerMisbehaved(_) => "misbehaved".into(),
        CallError::Timeout(_) => "timeout".into(),
        CallError::TaskNotFound(_) => "task not found".into(),
        other => format!("{other:?}"),
    }
}
