use mcp_tokio::{Functions, Host, Provider, types::{CallToolResult, Content}};
use serde_json::{Value, json};

/// One step of an agent. `model` sends a request, and gives the tool use in the reply.
async fn step(host: &Host, model: impl AsyncFn(Value) -> Value) -> Value {
    let functions = Functions::new(Provider::Anthropic, host.list_tools().await.items);
    let used = model(json!({ "tools": functions.definitions() })).await;

    // A failure goes back to the model, which can often correct its call.
    let result = match used["name"].as_str().and_then(|name| functions.resolve(name)) {
        Some(tool) => match tool.call(&used["input"]).task_if_required().await {
            Ok(result) => result,
            Err(error) => CallToolResult::error(error.to_string()),
        },
        None => CallToolResult::error(format!("there is no function {}", used["name"])),
    };
    json!({
        "type": "tool_result",
        "tool_use_id": used["id"],
        "content": as_text(&result),
        "is_error": result.failed(),
    })
}

fn as_text(result: &CallToolResult) -> String {
    let block = |block: &Content| match block {
        Content::Text(block) => block.text.clone(),
        Content::Resource(block) => match &block.resource.text {
            Some(text) => text.clone(),
            None => format!("[binary resource {}]", block.resource.uri),
        },
        Content::ResourceLink(link) => format!("[resource {}]", link.uri),
        Content::Image(media) | Content::Audio(media) => format!("[{}]", media.mime_type),
        _ => "[other content]".into(),
    };
    let mut lines = Vec::from_iter(result.content.iter().map(block));
    if result.text().is_empty() {
        lines.extend(result.structured_content.as_ref().map(Value::to_string));
    }
    lines.join("\n")
}
