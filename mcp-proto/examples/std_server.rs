//! A server on stdio with no async runtime. Its one tool asks before it acts, as a plain call or as
//! a task. No file is touched.

#![expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "a driver does the I/O")]

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use common::{Inbox, entropy, now};
use mcp_proto::{Capability::*, types::*, *};
use serde_json::{Value, json};

#[expect(dead_code, reason = "the rest is for the clients")]
mod common;

/// The file that each unanswered call would delete.
type Waiting = BTreeMap<CallId, String>;

fn main() -> io::Result<()> {
    let offered = [Tools, TasksTools, TasksList, TasksCancel, TasksExtension];
    let config = ServerConfig::new(Implementation::new("std_server", "1.0"), entropy());
    let mut server = ServerSession::new(config.capabilities(offered.into_iter().collect()));
    let (inbox, mut stdout, mut waiting) = (Inbox::new(io::stdin()), io::stdout(), Waiting::new());

    loop {
        while let Some(event) = server.poll_event() {
            handle(&mut server, &mut waiting, event);
        }
        let mut output = Vec::new();
        server.poll_transmit(StreamId::MAIN, &mut output);
        if !output.is_empty() {
            // While this blocks nothing is read, which holds back a client that does not read.
            stdout.write_all(&output)?;
            stdout.flush()?;
        } else if server.is_drained() {
            return Ok(());
        } else {
            inbox.wait(&mut server);
        }
    }
}

fn handle(server: &mut ServerSession, waiting: &mut Waiting, event: ServerEvent) {
    match event {
        ServerEvent::Call(call) => {
            if let Some(outcome) = start(server, waiting, &call).transpose() {
                server.respond(now(), call.id(), outcome);
            }
        }
        ServerEvent::Answered { call, answer, .. } => {
            let Some(filename) = waiting.remove(&call) else { return };
            let result = match answer {
                Ok(Answer::Elicit(ElicitResult { content: Some(form), .. }))
                    if form["confirm"] == true =>
                {
                    format!("Deleted '{filename}'").into()
                }
                Ok(_) => "Deletion cancelled".into(),
                Err(error) => CallToolResult::error(error.to_string()),
            };
            server.respond(now(), call, Ok(result.into()));
        }
        ServerEvent::Ended { call, .. } => drop(waiting.remove(&call)),
        _ => {}
    }
}

/// Gives the reply, unless that has to wait for an answer.
fn start(
    server: &mut ServerSession,
    waiting: &mut Waiting,
    call: &Call,
) -> Result<Option<Reply>, RpcError> {
    match (call.method(), call.target().as_deref()) {
        (ListTools::NAME, _) => return Ok(Some(ListToolsResult::new([tool()]).into())),
        (CallTool::NAME, Some("confirm_delete")) => {}
        (CallTool::NAME, _) => return Err(RpcError::invalid_params("no such tool")),
        (method, _) => return Err(RpcError::method_not_found(method)),
    }
    server.apply_task_support(now(), call.id(), &TaskSupport::Optional)?;
    let params: Value = call.parse()?;
    let Some(filename) = params["arguments"]["filename"].as_str() else {
        return Ok(Some(CallToolResult::error("`filename` must be a string").into()));
    };

    let form = Form::builder().required("confirm", Field::boolean()).build().expect("a flat form");
    let message = format!("Are you sure you want to delete '{filename}'?");
    server.ask(now(), call.id(), Elicit::form(message, form));
    waiting.insert(call.id(), filename.into());
    Ok(None)
}

fn tool() -> Tool {
    let schema = json!({
        "type": "object",
        "properties": { "filename": { "type": "string" } },
        "required": ["filename"],
    });
    Tool::new("confirm_delete", schema.as_object().cloned().unwrap_or_default())
        .description("Delete a file, after asking")
        .execution(ToolExecution::new().task_support(TaskSupport::Optional))
}
