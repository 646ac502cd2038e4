//! Testing a handler without a server.

use mcp_tokio::{types::*, *};
use serde_json::json;

use crate::support::*;

async fn write(cx: Context) -> Result<String, CallError> {
    cx.progress(1.0);
    cx.log(LogLevel::Info, "goes nowhere");
    match cx.elicit("Write?").await? {
        Elicited::Accept(Confirm { confirm: true }) => Ok(cx.sample("Write").await?.text()),
        other => Ok(format!("{other:?}")),
    }
}

fn yes() -> ElicitResult {
    ElicitResult::accept(json!({ "confirm": true }))
}

struct Minimal(ElicitResult);

impl ClientRequester for Minimal {
    fn sample(&self, _: CreateMessage) -> BoxFuture<'_, Result<CreateMessageResult, CallError>> {
        Box::pin(async { Ok("Snow".into()) })
    }

    fn elicit(&self, _: Elicit) -> BoxFuture<'_, Result<ElicitResult, CallError>> {
        Box::pin(async { Ok(self.0.clone()) })
    }
}

#[tokio::test]
async fn a_requester_needs_only_two_methods() {
    let cx = Context::detached(Minimal(yes()));
    assert_eq!(write(cx.clone()).await.unwrap(), "Snow");
    assert_has(cx.roots().await.unwrap_err(), "roots/list");
    assert_has(cx.get_task_info("t").await.unwrap_err(), "tasks/get");
    assert_has(cx.get_task_result("t").await.unwrap_err(), "tasks/result");
    assert_has(cx.list_tasks_page(None).await.unwrap_err(), "tasks/list");
    assert_has(cx.cancel_task("t").await.unwrap_err(), "tasks/cancel");

    let careless = Context::detached(Minimal(ElicitResult::accept(json!({ "confirm": "yes" }))));
    assert!(matches!(write(careless).await, Err(CallError::PeerMisbehaved(_))));
}

#[tokio::test]
async fn a_channel_requester_follows_its_script() {
    let (requester, mut questions) = ChannelClientRequester::new();
    let cx = Context::detached(requester.script(yes()).script(CreateMessageResult::from("Snow")));
    assert_eq!(write(cx).await.unwrap(), "Snow");
    for method in [Elicit::NAME, CreateMessage::NAME] {
        assert_eq!(questions.next().await.unwrap().question().method(), method);
    }
    assert!(questions.next().await.is_none());
}

#[tokio::test]
async fn a_channel_requester_waits_for_the_test() {
    let run = async |react: fn(PendingQuestion)| {
        let (requester, mut questions) = ChannelClientRequester::new();
        let handler = tokio::spawn(write(Context::detached(requester)));
        react(questions.next().await.unwrap());
        handler.await.unwrap()
    };
    assert_eq!(run(|question| question.answer(ElicitResult::decline())).await.unwrap(), "Decline");
    assert_eq!(
        code(run(|question| question.refuse(RpcError::user_rejected())).await),
        ErrorCode::USER_REJECTED
    );
    let unfit = run(|question| question.answer(ElicitResult::consent())).await;
    assert!(matches!(unfit, Err(CallError::PeerMisbehaved(why)) if why.contains("confirm")));
    assert!(matches!(run(drop).await, Err(CallError::Closed(_))));
}

#[tokio::test]
async fn a_channel_requester_carries_other_requests() {
    let task = Task::new("t", TaskStatus::Working, "", "", None);
    let (requester, mut questions) = ChannelClientRequester::new();
    let cx = Context::detached(requester.script(Answer::Other(Json::new(&task).unwrap())));
    assert_eq!(cx.get_task_info("t").await, Ok(task));
    assert_eq!(
        questions.next().await.unwrap().question().params(),
        json!({ "taskId": "t" }).into()
    );
}

#[tokio::test]
async fn a_default_that_a_function_gives_is_computed_for_each_question() {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    static TODAY: AtomicU32 = AtomicU32::new(0);
    fn today() -> u32 {
        TODAY.load(Relaxed)
    }
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct When {
        #[serde(default = "today")]
        day: u32,
    }

    for day in [1, 2] {
        TODAY.store(day, Relaxed);
        let (requester, mut questions) = ChannelClientRequester::new();
        let cx = Context::detached(requester.script(ElicitResult::accept(json!({ "day": 9 }))));
        assert_eq!(cx.elicit::<When>("When?").await.unwrap().accepted().unwrap().day, 9);
        let params = questions.next().await.unwrap().question().params();
        let params = params.parse::<serde_json::Value>().unwrap();
        assert_eq!(params["requestedSchema"]["properties"]["day"]["default"], day);
    }
}
