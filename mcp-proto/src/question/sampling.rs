//! The rules for a sampling request and its result.

use crate::{
    CallError, Capability, Revision, collections::Set, fit::Fit, revision::Feature, rpc::Quoted,
    types::*,
};

pub(super) fn validate(request: &CreateMessage) -> Result<(), String> {
    request.messages.iter().try_for_each(|message| check_role(&message.role))?;
    check_tool_pairs(&request.messages)
}

/// Capabilities without which a server must not send the request, though a client would take it.
pub(super) fn content_needs(
    request: &CreateMessage,
    revision: Revision,
) -> [Option<Capability>; 2] {
    let uses_tools = request.messages.iter().any(|it| tool_uses(&it.content).next().is_some());
    let wants_context =
        request.include_context.as_ref().is_some_and(|it| *it != IncludeContext::None);
    [
        uses_tools.then_some(Capability::SamplingTools),
        Some(Capability::SamplingContext).filter(|it| wants_context && it.exists_in(revision)),
    ]
}

pub(super) fn fit(request: &mut CreateMessage, revision: Revision) -> Result<(), CallError> {
    request.tools.fit(revision);
    for message in &mut request.messages {
        fit_blocks(&mut message.content, revision)?;
        message.meta.take_if(|_| !revision.has(Feature::SamplingBlockLists));
    }
    Ok(())
}

/// Checks our own result, fits it to `revision`, and gives it a stop reason.
pub(super) fn complete(result: &mut CreateMessageResult, revision: Revision) -> Result<(), String> {
    check_role(&result.role)?;
    fit_blocks(&mut result.content, revision).map_err(|error| error.to_string())?;
    let uses_tools = tool_uses(&result.content).next().is_some();
    let reason = if uses_tools { StopReason::ToolUse } else { StopReason::EndTurn };
    result.stop_reason.get_or_insert(reason);
    Ok(())
}

fn check_role(role: &Role) -> Result<(), String> {
    match role {
        Role::Other(role) => {
            Err(format!("the role {} is neither `user` nor `assistant`", Quoted(role)))
        }
        _ => Ok(()),
    }
}

/// A block that the revision lacks is an error, since a placeholder would mislead the model.
fn fit_blocks(blocks: &mut Blocks, revision: Revision) -> Result<(), CallError> {
    let lists = revision.has(Feature::SamplingBlockLists);
    for block in blocks.as_slice() {
        match block {
            Content::Audio(_) if !revision.has(Feature::Audio) => {
                return Err(CallError::not_in(revision, "audio"));
            }
            Content::ToolUse(_) | Content::ToolResult(_) if !lists => {
                return Err(CallError::not_in(revision, "tools in sampling"));
            }
            Content::Resource(_) | Content::ResourceLink(_) => {
                return Err(CallError::not_in(revision, "resources in sampled messages"));
            }
            _ => {}
        }
    }
    if let Blocks::Many(list) = blocks
        && !lists
    {
        let [only] = <[_; 1]>::try_from(std::mem::take(list))
            .map_err(|_| CallError::not_in(revision, "sampled messages of several blocks"))?;
        *blocks = only.into();
    }
    match blocks {
        Blocks::One(block) => block.fit(revision),
        Blocks::Many(list) => list.fit(revision),
    }
    Ok(())
}

fn tool_uses(blocks: &Blocks) -> impl Iterator<Item = &str> {
    blocks.as_slice().iter().filter_map(|block| match block {
        Content::ToolUse(tool_use) => Some(tool_use.id.as_str()),
        _ => None,
    })
}

/// Each message with tool uses must be followed by a user's message of just their results.
fn check_tool_pairs(messages: &[SamplingMessage]) -> Result<(), String> {
    let unanswered =
        |id: &&str| format!("tool use {} has no result in the next message", Quoted(id));
    let mut open = Set::default();
    for message in messages {
        let expects_results = !open.is_empty();
        for block in message.content.as_slice() {
            match block {
                Content::ToolResult(result) if !open.remove(&result.tool_use_id.as_str()) => {
                    let id = Quoted(&result.tool_use_id);
                    return Err(format!("tool result {id} has no tool use in the message before"));
                }
                Content::ToolResult(_) if message.role == Role::User => {}
                _ if expects_results => {
                    return Err(
                        "tool uses must be followed by a user message of only their results".into(),
                    );
                }
                _ => {}
            }
        }
        if let Some(id) = open.iter().next() {
            return Err(unanswered(id));
        }
        open.extend(tool_uses(&message.content));
    }
    open.iter().next().map_or(Ok(()), |id| Err(unanswered(id)))
}
