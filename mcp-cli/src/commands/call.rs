//! `call`.

use std::time::Duration;

use mcp_tokio::{
    CallError, Capability, Client, ErrorCode, HostError, Hosted, HostedServer, Json, Response,
    TaskMode,
    types::{CallTool, CallToolResult, Task, TaskStatus, TaskSupport, Tool},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::tool;
use crate::{
    arguments,
    cli::Call,
    exit::{Failure, Status},
    output::{Report, content, screen, text::one_line},
    save::Save,
    session::{FOREVER, Session},
};

/// How long a call waits for the list of tools, if it needs no types or `taskSupport` from it.
const LOOKUP: Duration = Duration::from_secs(5);

pub(super) async fn call(session: &Session, call: Call) -> Result<Report, Failure> {
    call.save.make_folder()?;
    let server = tool::owner(session, &call.tool).await?;
    let client = server.client().await?;
    let tools = look_up(&server, &client, &call).await?;
    let tool = tools.iter().flatten().map(Hosted::item).find(|tool| tool.name == call.tool);
    // A server may run a tool that it does not list, so the name is blamed only if the call fails.
    let unlisted = tools.as_ref().filter(|_| tool.is_none());
    let unknown =
        unlisted.map(|tools| tool::unknown(&server, &call.tool, tools.iter().map(Hosted::name)));

    let needs_task = tool.is_some_and(|tool| *tool.task_support() == TaskSupport::Required);
    let as_task = call.detach || call.task || needs_task;
    let mut pending = session.request(&server, &params(&call, tool)?)?;
    let release = session.interrupt.hold(as_task && !client.server().revision.is_modern());
    if call.detach {
        pending = pending.task_mode(TaskMode::Detach);
    } else {
        if as_task {
            pending = pending.task_mode(TaskMode::Follow);
        }
        let release = release.clone();
        pending = pending
            .on_progress(screen::progress)
            .extend_on_progress(session.options.timeout.unwrap_or(FOREVER))
            .on_task(move |task| {
                release();
                note_status(task);
            });
    }

    let response = match pending.await {
        Ok(response) => response,
        Err(error) => {
            return Err(match unknown {
                Some(unknown) if may_mean_unknown(&error) => unknown.because(error.into()),
                _ => error.into(),
            });
        }
    };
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
    let report = tool_result(session, &response, &call.save)?;
    Ok(match unknown {
        Some(unknown) if status(&response)? == Status::ToolFailed => report.failing(unknown),
        _ => report,
    })
}

/// The server's tools, if they can be had. A call goes on without them, and guesses its types.
async fn look_up(
    server: &HostedServer,
    client: &Client,
    call: &Call,
) -> Result<Option<Vec<Hosted<Tool>>>, Failure> {
    let needs_types = !call.pairs.is_empty();
    let is_needed = needs_types || client.server().capabilities.has(Capability::TasksTools);
    match timeout(if is_needed { FOREVER } else { LOOKUP }, server.list_tools()).await {
        Ok(Ok(tools)) => return Ok(Some(tools)),
        Ok(Err(error @ HostError::Unavailable { .. })) => return Err(error.into()),
        Ok(Err(error)) if needs_types => {
            screen::note(format!("mcpctl: guessing the arguments' types: {error}"));
        }
        Ok(Err(_)) => {}
        Err(_) => screen::note("mcpctl: going on without the list of tools, which is slow to come"),
    }
    Ok(None)
}

fn params(call: &Call, tool: Option<&Tool>) -> Result<CallTool, Failure> {
    let schema = tool.map_or(Value::Null, |tool| json!(tool.input_schema));
    for key in arguments::unknown(&call.pairs, &schema) {
        screen::note(format!("mcpctl: the tool's schema does not mention `{key}`"));
    }
    let mut arguments = call.args.clone().unwrap_or_default();
    arguments.extend(arguments::typed(&call.pairs, &schema).map_err(Failure::usage)?);
    Ok(CallTool::new(&call.tool).arguments(Json::new(&arguments)?))
}

/// Servers refuse an unknown tool with all sorts of codes, but a few name another cause.
fn may_mean_unknown(error: &HostError) -> bool {
    const OTHER_CAUSES: [ErrorCode; 2] =
        [ErrorCode::URL_ELICITATION_REQUIRED, ErrorCode::MISSING_CAPABILITY];
    match error.call_error() {
        Some(CallError::Rpc(error) | CallError::TaskFailed { error, .. }) => {
            !OTHER_CAUSES.contains(&error.code) && error.retry_after().is_none()
        }
        Some(CallError::MissingCapability(_) | CallError::InvalidRequest(_)) => true,
        _ => false,
    }
}

pub(super) fn tool_result(
    session: &Session,
    response: &Response,
    save: &Save,
) -> Result<Report, Failure> {
    let report = session.show(response, |result: CallToolResult| {
        match (content::blocks(&result.content), result.structured_content) {
            (text, Some(data)) if text.trim().is_empty() => Report::text(&format!("{data:#}")),
            (text, _) => Report::text(&text),
        }
    })?;
    Ok(match save.write(|| Ok(response.parse::<CallToolResult>()?.content)) {
        Ok(()) => report.status(status(response)?),
        Err(failure) => report.failing(failure),
    })
}

/// The flag is read alone, since `--json` prints even content that cannot be read.
pub(super) fn status(response: &Response) -> Result<Status, Failure> {
    let flag = Json::from(json!({ "isError": response.json().get("isError") }));
    Ok(if flag.parse::<CallToolResult>()?.failed() { Status::ToolFailed } else { Status::Success })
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
