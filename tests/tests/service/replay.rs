//! Handlers that run again for each round.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use mcp_tokio::{CallError, Context, Error, ReplayKeys, Revision, Tool, types::ElicitResult};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

/// Counts, and gives the count.
#[derive(Clone, Default)]
struct Counter(Arc<AtomicU32>);

impl Counter {
    async fn step(&self) -> Result<u32, Error> {
        let count = self.0.fetch_add(1, SeqCst) + 1;
        sleep(SECOND).await;
        Ok(count)
    }
}

/// Gives the result, the questions that the person saw, and how often the handler started.
async fn play<F>(
    revision: Revision,
    handler: fn(Context, Counter) -> F,
) -> (Result<String, CallError>, Vec<String>, usize)
where
    F: Future<Output = Result<String, Error>> + Send + 'static,
{
    let (counter, runs, seen) = (Counter::default(), Notes::new(), Notes::new());
    let (started, shown) = (runs.clone(), seen.clone());
    let tool = Tool::new("work", move |cx, ()| {
        started.push(());
        handler(cx, counter.clone())
    });
    let server = server().replay_keys(ReplayKeys::new([1; 32])).tool(tool.replay().task_deferred());
    let person = client(revision).on_form(move |_, form| {
        shown.push(form.message);
        async {
            sleep(10 * SECOND).await;
            Ok(ElicitResult::accept(json!({ "confirm": true })))
        }
    });
    let result = link(person, &server.build().unwrap()).await.call_tool("work", ()).await;
    (result.map(|result| result.text()), seen.take(), runs.take().len())
}

async fn ask(cx: &Context, message: &str) -> Result<(), Error> {
    Ok(cx.elicit::<Confirm>(message).await.map(drop)?)
}

#[tokio::test(start_paused = true)]
async fn memos_and_questions_happen_once_in_both_eras() {
    for (revision, expected_runs) in [(LEGACY, 1), (MODERN, 4)] {
        let (result, seen, runs) = play(revision, |cx, counter| async move {
            let mut counts = Vec::new();
            for _ in 0..3 {
                counts.push(cx.memo("count", counter.step()).await?);
                cx.memo("null", async { counter.step().await.map(drop) }).await?;
                ask(&cx, "Again?").await?;
            }
            Ok(format!("{counts:?}"))
        })
        .await;
        assert_eq!((result.unwrap().as_str(), seen.len(), runs), ("[1, 3, 5]", 3, expected_runs));
    }
}

#[tokio::test(start_paused = true)]
async fn a_round_waits_for_a_memo_that_runs_beside_its_questions() {
    let (result, seen, runs) = play(MODERN, |cx, counter| async move {
        let (_, count, _) =
            tokio::try_join!(ask(&cx, "a"), cx.memo("count", counter.step()), ask(&cx, "b"))?;
        Ok(count.to_string())
    })
    .await;
    assert_eq!((result.unwrap().as_str(), seen.len(), runs), ("1", 2, 2));
}

#[tokio::test(start_paused = true)]
async fn a_memo_cannot_ask_in_either_era() {
    for revision in ERAS {
        let (result, seen, _) = play(revision, |cx, _| async move {
            cx.memo("step", ask(&cx, "inside")).await.map(|()| "asked".into())
        })
        .await;
        assert_has(result.unwrap(), "cannot be asked inside `memo`");
        assert!(seen.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn memos_that_share_a_key_keep_their_own_results() {
    let (result, ..) = play(MODERN, |cx, counter| async move {
        let failed = cx.memo("k", async { Err::<u32, _>("no".into()) }).await.is_err();
        let slow = cx.memo("k", cx.memo("inner", counter.step()));
        let both = tokio::try_join!(slow, cx.memo("k", async { Ok(9) }))?;
        ask(&cx, "Go on?").await?;
        Ok(format!("{failed} {both:?} {}", cx.memo("inner", counter.step()).await?))
    })
    .await;
    assert_eq!(result.unwrap(), "true (1, 9) 2");
}

#[tokio::test(start_paused = true)]
async fn a_memo_that_was_retried_until_it_worked_does_not_run_again() {
    let (result, ..) = play(MODERN, |cx, counter| async move {
        let flaky = || async { Ok(Some(counter.step().await?).filter(|n| *n > 1).ok_or("busy")?) };
        let error = cx.memo("charge", flaky()).await.err().ok_or("it worked")?;
        let count = cx.memo("charge", flaky()).await?;
        ask(&cx, "Go on?").await.map(|()| format!("{error} {count}"))
    })
    .await;
    assert_eq!(result.unwrap(), "busy 2");
}

#[tokio::test(start_paused = true)]
async fn a_question_that_has_changed_is_asked_again_even_under_its_own_key() {
    let (result, seen, _) = play(MODERN, |cx, counter| async move {
        let price = counter.step().await?.min(2);
        cx.elicit::<Confirm>(format!("Pay {price}?")).key("pay").await?;
        Ok(price.to_string())
    })
    .await;
    assert_eq!((result.unwrap().as_str(), seen), ("2", vec!["Pay 1?".into(), "Pay 2?".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_is_a_timeout_in_every_later_round() {
    let (result, seen, _) = play(MODERN, |cx, _| async move {
        let hasty = cx.elicit::<Confirm>("Quick").timeout(9 * SECOND).await;
        let patient = cx.elicit::<Confirm>("Slow").timeout(11 * SECOND).await;
        ask(&cx, "Last").await.map(|()| format!("{:?} {}", hasty.err(), patient.is_ok()))
    })
    .await;
    assert_eq!((result.unwrap().as_str(), seen.len()), ("Some(Timeout(9s)) true", 3));
}

#[tokio::test(start_paused = true)]
async fn a_replayed_call_may_go_on_as_a_task() {
    let (result, seen, runs) = play(MODERN, |cx, _| async move {
        ask(&cx, "a").await?;
        cx.start_task()?;
        ask(&cx, "b").await.map(|()| "done".into())
    })
    .await;
    assert_eq!((result.unwrap().as_str(), seen.len(), runs), ("done", 2, 2));
}

#[tokio::test(start_paused = true)]
async fn rounds_and_size_are_capped() {
    let (result, seen, _) = play(MODERN, |cx, counter| async move {
        ask(&cx, &counter.step().await?.to_string()).await.map(|()| "never".into())
    })
    .await;
    assert_has(result.unwrap_err(), "max_replay_rounds");
    assert_eq!(seen.len(), 32);

    let (result, ..) = play(MODERN, |cx, _| async move {
        let large = cx.memo("large", async { Ok("x".repeat(256 << 10)) }).await?;
        ask(&cx, "a").await.map(|()| large)
    })
    .await;
    assert_has(result.unwrap_err(), "max_replay_bytes");
}

#[test]
fn a_replayed_tool_needs_keys() {
    let tool = || Tool::new("work", |_, ()| async { Ok(()) }).replay();
    assert_has(server().tool(tool()).build().unwrap_err(), "replay_keys");
    assert_has(reference().add_tool(tool()).unwrap_err(), "replay_keys");
}
