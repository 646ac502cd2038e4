//! Sampling, with the person in the model's place.

use mcp_tokio::types::{CreateMessage, ElicitAction};

use super::dialog::{Answered, Dialog};
use crate::output::content;

pub(super) fn transcript(request: &CreateMessage) -> String {
    let system = request.system_prompt.iter().map(|prompt| format!("system: {prompt}"));
    let messages = request.messages.iter().map(|m| content::message(&m.role, m.content.as_slice()));
    system.chain(messages).collect::<Vec<_>>().join("\n")
}

pub(super) async fn reply(dialog: &mut Dialog<'_>) -> Answered<String> {
    dialog.hint("Type the reply, and an empty line to send it. No reply, or :decline, refuses.");
    let mut lines = Vec::new();
    loop {
        match dialog.ask("", |line| Ok(line.to_owned())).await? {
            line if !line.is_empty() => lines.push(line),
            _ if lines.is_empty() => return Err(ElicitAction::Decline),
            _ => return Ok(lines.join("\n")),
        }
    }
}
