//! Tasks that a client holds by their handle or id, and those that it runs for a server.

use std::future::pending;

use mcp_tokio::{Tool, types::*, *};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

async fn nap(client: &Client, seconds: u64) -> TaskHandle {
    client.call_tool_as_task("sleep", json!({ "ms": seconds * 1000 })).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_handle_comes_before_the_work_and_gives_its_result_again_and_again() {
    for revision in ERAS {
        let (client, start) = (link(client(revision), &reference()).await, Instant::now());
        let handle = nap(&client, 10).await;
        assert!(start.elapsed().is_zero() && !handle.was_finished());
        let id = handle.id().unwrap();
        assert_eq!(client.get_task(id).await.unwrap().status, TaskStatus::Working);

        // Neither way of giving up a wait cancels the task.
        assert_eq!(handle.result().timeout(SECOND).await, Err(CallError::Timeout(SECOND)));
        assert!(timeout(SECOND, handle.result()).await.is_err());
        let (first, second) = tokio::try_join!(handle.result(), handle.result()).unwrap();
        assert_eq!(
            [first.text(), second.text(), handle.result().await.unwrap().text()],
            ["slept"; 3]
        );
        assert_eq!(client.get_task(id).await.unwrap().status, TaskStatus::Completed);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_chosen_timeout_ends_a_long_task() {
    for revision in ERAS {
        let (usual, long) = (link(client(revision), &reference()).await, json!({ "ms": 300_000 }));
        assert_eq!(usual.call_tool("sleep", &long).with_task().await.unwrap().text(), "slept");
        assert_eq!(nap(&usual, 300).await.result().await.unwrap().text(), "slept");

        let strict = link(client(revision).timeout(60 * SECOND), &reference()).await;
        let outcome = strict.call_tool("sleep", &long).with_task().await;
        assert_eq!(outcome, Err(CallError::Timeout(60 * SECOND)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_modern_server_may_answer_directly() {
    let echo = async |revision| {
        let client = link(client(revision), &reference()).await;
        client.call_tool_as_task("echo", json!({ "text": "hi" })).await
    };
    let handle = echo(MODERN).await.unwrap();
    assert!(handle.was_finished() && handle.id().is_none() && handle.task().is_none());
    assert_eq!(handle.cancel().await, Ok(()));
    assert_eq!(handle.result().await.unwrap().text(), "hi");
    assert!(matches!(echo(LEGACY).await, Err(CallError::InvalidRequest(_))));
}

#[tokio::test(start_paused = true)]
async fn a_task_is_kept_for_its_ttl_from_its_end() {
    let slow = || {
        Tool::new("slow", |cx: Context, ()| async move {
            cx.sleep(100 * SECOND).await;
            Ok("done")
        })
    };
    for (revision, ttl) in [(LEGACY, 5 * SECOND), (MODERN, 9 * SECOND)] {
        let server = serving(slow().task_optional().task_ttl(9 * SECOND));
        let client = link(client(revision), &server).await;
        let handle = client.call_tool_as_task("slow", ()).task_ttl(5 * SECOND).await.unwrap();
        assert_eq!(handle.task().unwrap().ttl, Some(ttl.into()));
        let id = handle.id().unwrap().to_owned();
        drop(handle);

        sleep(99 * SECOND + ttl).await;
        assert_eq!(client.get_task_result(&id).await.unwrap().text(), "done");
        sleep(2 * SECOND).await;
        assert_eq!(client.get_task(&id).await, Err(CallError::TaskNotFound(id)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_task_reports_progress_while_its_handle_lives() {
    let (client, seen) = (link(client(LEGACY), &reference()).await, Notes::new());
    let call = client.call_tool_as_task("sleep", json!({ "ms": 8000 }));
    let handle = call.on_progress(seen.of(|p: Progress| p.progress)).await.unwrap();
    sleep(3 * SECOND).await;
    drop(handle);
    sleep(9 * SECOND).await;
    assert_eq!(seen.take(), [0.0, 1.0]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_sees_its_task_change() {
    let tool = Tool::new("steps", |cx: Context, ()| async move {
        sleep(SECOND).await;
        cx.set_task_message("halfway");
        sleep(SECOND).await;
        Ok(cx.task_id().unwrap())
    });
    let server = serving(tool.task_required());
    for revision in ERAS {
        let (client, seen) = (link(client(revision), &server).await, Notes::new());
        let call = client.call_tool("steps", ()).with_task();
        let id = call.on_task(seen.of_some(|task: &Task| Some(task.clone()))).await.unwrap().text();
        let seen = seen.take();
        assert_eq!((&seen[0].task_id, seen[0].status), (&id, TaskStatus::Working));
        assert_eq!(seen.last().unwrap().status, TaskStatus::Completed, "{revision}");
        // A legacy server announces a new status, but not a new message.
        let told = seen.iter().any(|task| task.status_message.as_deref() == Some("halfway"));
        assert_eq!(told, revision == MODERN);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deferred_task_goes_on_as_a_plain_call_for_a_caller_that_cannot_follow() {
    let tool =
        Tool::new("defer", |cx: Context, ()| async move { Ok(cx.start_task().map(|_| "task")?) });
    let server = serving(tool.task_deferred());
    let (legacy, modern) =
        (link(client(LEGACY), &server).await, link(client(MODERN), &server).await);
    assert_eq!(legacy.call_tool("defer", ()).with_task().await.unwrap().text(), "task");
    assert_eq!(modern.call_tool("defer", ()).await.unwrap().text(), "task");
    assert_has(failure(legacy.call_tool("defer", ()).await), "did not ask for");
    assert_eq!(
        code(modern.call_tool("defer", ()).without_task().await),
        ErrorCode::MISSING_CAPABILITY
    );
}

#[tokio::test(start_paused = true)]
async fn each_way_for_a_task_to_end_has_its_own_error() {
    for revision in ERAS {
        let client = link(client(revision), &reference()).await;
        let unknown = CallError::TaskNotFound("unknown".into());
        assert_eq!(client.get_task("unknown").await.unwrap_err(), unknown);
        assert_eq!(client.get_task_result("unknown").await.unwrap_err(), unknown);
        assert_eq!(client.cancel_task("unknown").await.unwrap_err(), unknown);

        let cancelled = nap(&client, 10).await;
        cancelled.cancel().await.unwrap();
        let id = cancelled.id().unwrap().to_owned();
        assert_eq!(cancelled.result().await, Err(CallError::TaskCancelled(id)));
        match cancelled.cancel().await {
            Ok(()) if revision == MODERN => {}
            Err(CallError::TaskFinished { status: TaskStatus::Cancelled, .. })
                if revision == LEGACY => {}
            other => panic!("{revision}: {other:?}"),
        }

        let broken = client.call_tool("protocol_error_job", ()).with_task().await.unwrap_err();
        assert!(
            matches!(broken, CallError::TaskFailed { error, .. } if error.message == "The job broke")
        );
        assert_eq!(
            failure(client.call_tool("failing_job", ()).with_task().await),
            "The job failed"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_client_lists_its_own_tasks() {
    let server = reference();
    let (ours, theirs) = (link(client(LEGACY), &server).await, link(client(LEGACY), &server).await);
    let (handle, _other) = (nap(&ours, 10).await, nap(&theirs, 10).await);
    assert_eq!(ours.list_tasks().await.unwrap(), [handle.task().unwrap().clone()]);
    let listed = link(client(MODERN), &server).await.list_tasks().await;
    assert!(matches!(listed, Err(CallError::NotInRevision { .. })));
}

#[tokio::test(start_paused = true)]
async fn a_task_outlives_its_connection_and_is_answered_on_another() {
    for revision in ERAS {
        let server = reference();
        let first = link(client(revision).on_form(|_, _| pending()), &server).await;
        let call = first.call_tool_as_task("confirm_delete", json!({ "filename": "a" }));
        let handle = call.await.unwrap();
        let (waited, ()) = tokio::join!(handle.result(), async {
            sleep(SECOND).await;
            first.close().await;
        });
        assert!(matches!(waited, Err(CallError::Closed(_))));
        sleep(60 * SECOND).await;

        let second = link(confirming(revision), &server).await;
        let id = handle.id().unwrap();
        assert_eq!(second.get_task(id).await.unwrap().status, TaskStatus::InputRequired);
        assert_eq!(second.attach_task(id).result().await.unwrap().text(), "Deleted 'a'");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_is_cancelled_from_another_connection() {
    for revision in ERAS {
        let handler = Notes::new();
        let server = serving(endless(&handler).task_optional());
        let handle =
            link(client(revision), &server).await.call_tool_as_task("endless", ()).await.unwrap();
        let id = handle.id().unwrap().to_owned();
        drop(handle);
        sleep(60 * SECOND).await;
        assert_eq!(handler.take(), ["started"]);

        link(client(revision), &server).await.cancel_task(&id).await.unwrap();
        settle().await;
        assert_eq!(handler.take(), ["stopped"]);
    }
}

/// Gives the test the context of a call that stays open.
async fn context_for(client: ClientBuilder) -> Context {
    let contexts = Notes::new();
    let keep = contexts.of(|cx: Context| cx);
    let server = serving(Tool::new("hold", move |cx, ()| {
        keep(cx);
        pending::<Result<(), Error>>()
    }));
    tokio::spawn(link(client, &server).await.call_tool("hold", ()).into_future());
    settle().await;
    contexts.take().remove(0)
}

#[tokio::test(start_paused = true)]
async fn a_client_runs_questions_as_tasks() {
    let slow = confirming(LEGACY).run_tasks().on_sample(|_, _| async {
        sleep(10 * SECOND).await;
        Ok("Snow")
    });
    let cx = context_for(slow).await;
    let sampling = cx.sample("Write").into_task(Some(30 * SECOND)).await.unwrap();
    assert_eq!(sampling.task().ttl, Some(Millis(30_000)));
    assert!(!cx.get_task_info(sampling.id()).await.unwrap().status.is_final());
    assert_eq!(cx.list_tasks_page(None).await.unwrap().tasks[0].task_id, sampling.id());
    assert_eq!(sampling.result().await.unwrap().text(), "Snow");
    assert_eq!(cx.get_task_info(sampling.id()).await.unwrap().status, TaskStatus::Completed);

    let form = cx.elicit("Sure?").into_task(None).await.unwrap();
    assert_eq!(form.result().await, Ok(Elicited::Accept(Confirm { confirm: true })));
    assert!(matches!(cx.roots().into_task(None).await, Err(CallError::InvalidRequest(_))));
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_clients_task_withdraws_its_question() {
    let askers = Notes::new();
    let keep = askers.of(|asker: Asker| asker);
    let cx = context_for(client(LEGACY).run_tasks().on_form(move |asker, _| {
        keep(asker);
        pending()
    }))
    .await;
    let form = cx.elicit::<Confirm>("Sure?").into_task(None).await.unwrap();
    cx.cancel_task(form.id()).await.unwrap();
    assert!(askers.take()[0].is_withdrawn());
    assert_eq!(cx.get_task_info(form.id()).await.unwrap().status, TaskStatus::Cancelled);
    assert_eq!(form.result().await, Err(CallError::TaskCancelled(form.id().into())));
    assert!(matches!(cx.cancel_task(form.id()).await, Err(CallError::TaskFinished { .. })));
    let unknown = CallError::TaskNotFound("other".into());
    assert_eq!(cx.get_task_info("other").await, Err(unknown.clone()));
    assert_eq!(cx.cancel_task("other").await, Err(unknown));
}

#[tokio::test(start_paused = true)]
async fn a_client_that_runs_no_tasks_is_not_asked_to() {
    let ask =
        async |client| context_for(client).await.elicit::<Confirm>("Sure?").into_task(None).await;
    let missing = CallError::MissingCapability(Capability::TasksElicitation);
    assert_eq!(ask(confirming(LEGACY)).await.unwrap_err(), missing);
    assert!(matches!(
        ask(confirming(MODERN).run_tasks()).await,
        Err(CallError::NotInRevision { .. })
    ));
}

#[tokio::test(start_paused = true)]
async fn a_tool_does_not_run_if_its_task_cannot_be_stored() {
    for revision in ERAS {
        let runs = Notes::new();
        let ran = runs.of(|()| ());
        let tool = Tool::new("charge", move |_, ()| {
            ran(());
            async { Ok(()) }
        });
        let mut limits = proto::store::MemoryLimits::default();
        limits.max_records = 0;
        let server = server().store_limits(limits).tool(tool.task_optional()).build().unwrap();
        let refused = link(client(revision), &server).await.call_tool_as_task("charge", ()).await;
        assert_has(refused.unwrap_err(), "`max_records`");
        assert_eq!(runs.take(), []);
    }
}
