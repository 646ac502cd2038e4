//! `call`.

use std::time::Duration;

use mcp_tokio::{
    Capability, HostError, Hosted, Json, Response, TaskMode,
    types::{CallTool, CallToolResult, Task, TaskStatus, TaskSupport},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    arguments,
    cli::Call,
    exit::{Failure, Status},
    output::{Report, content, screen, text::one_line},
    session::{FOREVER, Session},
};

/// How long a call waits for the list of tools, if it needs no types or `taskSupport` from it.
const LOOKUP: Duration = Duration::from_secs(5);

pub(super) async fn call(session: &Session, call: Call) -> Result<Report, Failure> {
    let server =
        session.route(session.host.list_tools(), session.host.find_tool(&call.tool)).await?;
    let client = server.client().await?;
    // A tool that cannot be looked up can still be called, with its arguments' types guessed.
    let is_needed =
        !call.pairs.is_empty() || client.server().capabilities.has(Capability::TasksTools);
    let tools = match timeout(if is_needed { FOREVER } else { LOOKUP }, server.list_tools()).await {
        Ok(Err(error @ HostError::Unavailable { .. })) => return Err(error.into()),
        Ok(Err(error)) if !call.pairs.is_empty() => {
            screen::note(format!("mcpctl: guessing the arguments' types: {error}"));
            Vec::new()
        }
        Ok(tools) => tools.unwrap_or_default(),
        Err(_) => {
            screen::note("mcpctl: going on without the list of tools, which is slow to come");
            Vec::new()
        }
    };
    let tool = tools.iter().map(Hosted::item).find(|tool| tool.name == call.tool);
    let schema = tool.map_or(Value::Null, |tool| json!(tool.input_schema));
    for key in arguments::unknown(&call.pairs, &schema) {
        screen::note(format!("mcpctl: the tool's schema does not mention `{key}`"));
    }
    let mut arguments = call.args.unwrap_or_default();
    arguments.extend(arguments::typed(&call.pairs, &schema).map_err(Failure::usage)?);

    let needs_task = tool.is_some_and(|tool| *tool.task_support() == TaskSupport::Required);
    let as_task = call.detach || call.task || needs_task;
    let pending =
        session.request(&server, &CallTool::new(call.tool).arguments(Json::new(&arguments)?))?;
    let release = session.interrupt.hold(as_task && !client.server().revision.is_modern());
    let pending = if call.detach {
        pending.task_mode(TaskMode::Detach)
    } else {
        let pending = if as_task { pending.task_mode(TaskMode::Follow) } else { pending };
        let release = release.clone();
        let pending = pending.on_progress(screen::progress).on_task(move |task| {
            release();
            note_status(task);
        });
        pending.extend_on_progress(session.options.timeout.unwrap_or(FOREVER))
    };

    let response = pending.await?;
    if let Some(task) = response.task().filter(|_| session.interrupt.is_pending()) {
        server.cancel_task(&task.task_id).await?;
        return Ok(Report::text(""));
    }
    release();
    if let Some(task) = response.task() {
        if !client.is_over_http() {
            screen::note("mcpctl: a stdio server exits with mcpctl, and the task dies with it");
        }
        return session.show(&response, |_: Json| Report::text(&task.task_id));
    }
    if call.detach {
        screen::note("mcpctl: the server answered at once, so there is no task");
    }
    tool_result(session, &response)
}

pub(super) fn tool_result(session: &Session, response: &Response) -> Result<Report, Failure> {
    let report = session.show(response, |result: CallToolResult| {
        match (content::blocks(&result.content), result.structured_content) {
            (text, Some(data)) if text.trim().is_empty() => Report::text(&format!("{data:#}")),
            (text, _) => Report::text(&text),
        }
    })?;
    // The flag is read alone, since `--json` prints even content that cannot be read.
    let flag = Json::from(json!({ "isError": response.json().get("isError") }));
    let failed = flag.parse::<CallToolResult>()?.failed();
    Ok(report.status(if failed { Status::ToolFailed } else { Status::Success }))
}

pub(super) fn note_status(task: &Task) {
    // The question says so itself, and this note would be held until it had been answered.
    if task.status == TaskStatus::InputRequired {
        return;
    }
    let detail = task.status_message.as_ref().map(|message| format!(": {message}"));
    let Task { task_id, status, .. } = task;
    screen::note(one_line(&format!("task {task_id} {status}{}", detail.unwrap_or_default())));
}
