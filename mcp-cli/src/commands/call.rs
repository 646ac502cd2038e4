//! `call`.

use std::time::Duration;

use mcp_tokio::{
    Capability, HostError, Hosted, Json, PendingCall, Response, TaskMode,
    types::{CallTool, CallToolResult, Task, TaskStatus, TaskSupport},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{FOREVER, Session, request};
use crate::{
    arguments,
    cli::Call,
    exit::{Failure, Status},
    output::{Report, content, screen, text::one_line},
};

/// How long Ctrl-C waits for a task's id.
const GRACE: Duration = Duration::from_secs(5);
/// How long a call waits for the list of tools, if it needs no types or `taskSupport` from it.
const LOOKUP: Duration = Duration::from_secs(5);

impl Session {
    pub(super) async fn call(&self, call: Call) -> Result<Report, Failure> {
        let server = self.route(self.host.list_tools(), self.host.find_tool(&call.tool)).await?;
        let client = server.client().await?;
        // A tool that cannot be looked up can still be called, with its arguments' types guessed.
        let is_needed =
            !call.pairs.is_empty() || client.server().capabilities.has(Capability::TasksTools);
        let tools = match timeout(if is_needed { FOREVER } else { LOOKUP }, server.list_tools())
            .await
        {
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
            request(&server, &CallTool::new(call.tool).arguments(Json::new(&arguments)?))?;
        let pending = if call.detach {
            pending.task_mode(TaskMode::Detach)
        } else {
            let pending = if as_task { pending.task_mode(TaskMode::Follow) } else { pending };
            let pending = self.follow(pending).on_progress(screen::progress);
            pending.extend_on_progress(self.timeout.unwrap_or(FOREVER))
        };

        self.awaits_task_id.send_replace(as_task && !client.server().revision.is_modern());
        let response = pending.await?;
        if let Some(task) = response.task().filter(|_| self.is_interrupted.get()) {
            server.cancel_task(&task.task_id).await?;
            return Ok(Report::text(""));
        }
        self.awaits_task_id.send_replace(false);
        if let Some(task) = response.task() {
            if !client.is_over_http() {
                screen::note("mcpctl: a stdio server exits with mcpctl, and the task dies with it");
            }
            return self.show(&response, |_: Json| Report::text(&task.task_id));
        }
        if call.detach {
            screen::note("mcpctl: the server answered at once, so there is no task");
        }
        self.tool_result(&response)
    }

    /// Lets `work` go on until dropping it will cancel it. In 2025-11-25 only `tasks/cancel` stops
    /// a task, and that needs the id in the server's reply.
    pub(crate) async fn interrupt(&self, work: impl Future<Output = Result<Status, Failure>>) {
        if !*self.awaits_task_id.borrow() {
            return;
        }
        self.is_interrupted.set(true);
        screen::note("mcpctl: waiting for the task's id, to cancel it");
        let mut awaits = self.awaits_task_id.subscribe();
        tokio::select! {
            outcome = work => { _ = outcome.map_err(Failure::report); }
            _ = awaits.wait_for(|awaits| !awaits) => {}
            () = tokio::time::sleep(GRACE) => screen::note("mcpctl: the task may still be running"),
        }
    }

    /// Shows the status of any task that the call waits for.
    pub(super) fn follow(
        &self,
        pending: PendingCall<Response, HostError>,
    ) -> PendingCall<Response, HostError> {
        let awaits_task_id = self.awaits_task_id.clone();
        pending.on_task(move |task| {
            awaits_task_id.send_replace(false);
            note_status(task);
        })
    }

    pub(super) fn tool_result(&self, response: &Response) -> Result<Report, Failure> {
        let report = self.show(response, |result: CallToolResult| {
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
}

fn note_status(task: &Task) {
    // The question says so itself, and this note would be held until it had been answered.
    if task.status == TaskStatus::InputRequired {
        return;
    }
    let detail = task.status_message.as_ref().map(|message| format!(": {message}"));
    let Task { task_id, status, .. } = task;
    screen::note(one_line(&format!("task {task_id} {status}{}", detail.unwrap_or_default())));
}
