//! Tasks that go on at another replica when theirs stops.

use std::time::{Duration, UNIX_EPOCH};

use mcp_tokio::{Context, Error, ServerBuilder, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Effects, tools::Answered};

/// Adds `steps` and `interview`, which note each of their steps in `effects`.
pub fn add_resumable_tools(server: ServerBuilder, effects: Effects) -> ServerBuilder {
    let shared = effects.clone();
    let steps = Tool::new("steps", move |cx, arguments| steps(cx, arguments, shared.clone()))
        .description("Work in steps");
    let interview =
        Tool::new("interview", move |cx, arguments| interview(cx, arguments, effects.clone()))
            .description("Work in four steps, with a question after each");
    server.tool(steps.task_optional().resumable()).tool(interview.task_optional().resumable())
}

#[derive(Deserialize, JsonSchema)]
struct Steps {
    count: u32,
    ms: u64,
}

async fn steps(cx: Context, Steps { count, ms }: Steps, effects: Effects) -> Result<String, Error> {
    for n in 1..=count {
        let step = async {
            effects.note(format_args!("step {n}"))?;
            cx.sleep(Duration::from_millis(ms)).await;
            Ok(())
        };
        cx.memo("step", step).await?;
    }
    Ok(format!("{count} steps"))
}

#[derive(Deserialize, JsonSchema)]
struct Interview {
    label: String,
}

/// Gives the answers. The times in its notes show whether a step began after it had finished.
async fn interview(
    cx: Context,
    Interview { label }: Interview,
    effects: Effects,
) -> Result<String, Error> {
    let mut answers = Vec::new();
    for n in 1..=4 {
        let note = |event| -> Result<(), Error> {
            let time = UNIX_EPOCH.elapsed()?.as_nanos();
            Ok(effects.note(format_args!("step {n} {label} {event} {time}"))?)
        };
        let step = async {
            note("began")?;
            cx.sleep(Duration::from_secs(1)).await;
            Ok(())
        };
        cx.memo("step", step).await?;
        note("finished")?;
        let answer = cx.elicit::<Answered>(format!("{label} question {n}")).await?.accepted();
        answers.push(answer.ok_or("the question was not answered")?.answer);
    }
    Ok(answers.join(", "))
}
