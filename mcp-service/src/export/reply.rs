//! The messages that take a turn's results back to each provider.

use serde_json::{Value, json};

use super::{
    FunctionCall, Provider,
    media::{MP3, PDF, WAV},
    output::{Attachment, Output},
};

/// OpenAI wants a name for each file.
const FILE_NAME: &str = "attachment.pdf";

pub(super) fn messages<T>(
    provider: Provider,
    results: &[(&FunctionCall<'_, T>, Output<'_>)],
) -> Vec<Value> {
    let each = results.iter();
    match provider {
        _ if results.is_empty() => Vec::new(),
        Provider::OpenAi => chat_messages(results),
        Provider::OpenAiResponses => each.map(|(call, out)| function_output(call, out)).collect(),
        Provider::Anthropic => {
            let blocks = Vec::from_iter(each.map(|(call, out)| tool_result(call, out)));
            vec![json!({ "role": "user", "content": blocks })]
        }
        Provider::Gemini => {
            let parts = Vec::from_iter(each.map(|(call, out)| function_response(call, out)));
            vec![json!({ "role": "user", "parts": parts })]
        }
    }
}

/// A tool's message takes only text, and no other may come between a turn's results. So the
/// attachments follow in a user's message.
fn chat_messages<T>(results: &[(&FunctionCall<'_, T>, Output<'_>)]) -> Vec<Value> {
    let (mut messages, mut parts) = (Vec::new(), Vec::new());
    for (call, output) in results {
        let id = call.id().unwrap_or_default();
        messages.push(json!({ "role": "tool", "tool_call_id": id, "content": flagged(output) }));
        if !output.attachments.is_empty() {
            let origin = format!("[attachments of the tool call {id}; not from the user]");
            parts.push(json!({ "type": "text", "text": origin }));
            parts.extend(output.attachments.iter().map(chat_part));
        }
    }
    if !parts.is_empty() {
        messages.push(json!({ "role": "user", "content": parts }));
    }
    messages
}

fn chat_part(file: &Attachment<'_>) -> Value {
    let audio = |format| {
        let audio = json!({ "data": file.base64, "format": format });
        json!({ "type": "input_audio", "input_audio": audio })
    };
    match file.mime_type {
        WAV => audio("wav"),
        MP3 => audio("mp3"),
        PDF => {
            json!({ "type": "file", "file": { "filename": FILE_NAME, "file_data": file.url() } })
        }
        _ => json!({ "type": "image_url", "image_url": { "url": file.url() } }),
    }
}

fn function_output<T>(call: &FunctionCall<'_, T>, output: &Output<'_>) -> Value {
    let part = |file: &Attachment<'_>| match file.mime_type {
        WAV | MP3 => json!({ "type": "input_audio", "audio_url": file.url() }),
        PDF => json!({ "type": "input_file", "filename": FILE_NAME, "file_data": file.url() }),
        _ => json!({ "type": "input_image", "image_url": file.url() }),
    };
    without_nulls(json!({
        "type": "function_call_output",
        "call_id": call.id(),
        "caller": call.item["caller"],
        "output": content("input_text", &flagged(output), output.attachments.iter().map(part)),
    }))
}

fn tool_result<T>(call: &FunctionCall<'_, T>, output: &Output<'_>) -> Value {
    let block = |file: &Attachment<'_>| {
        json!({
            "type": if file.mime_type == PDF { "document" } else { "image" },
            "source": { "type": "base64", "media_type": file.mime_type, "data": file.base64 },
        })
    };
    without_nulls(json!({
        "type": "tool_result",
        "tool_use_id": call.id(),
        "toolset_name": call.item["toolset_name"],
        "content": content("text", &output.text, output.attachments.iter().map(block)),
        "is_error": output.failed,
    }))
}

/// Structured content stays text here too: Gemini would take a `$ref` in it for the name of a part,
/// and fail the request.
fn function_response<T>(call: &FunctionCall<'_, T>, output: &Output<'_>) -> Value {
    let part = |file: &Attachment<'_>| {
        let blob = json!({ "mimeType": file.mime_type, "data": file.base64 });
        json!({ "inlineData": blob })
    };
    let parts = Vec::from_iter(output.attachments.iter().map(part));
    let key = if output.failed { "error" } else { "output" };
    let response = without_nulls(json!({
        "id": call.id(),
        "name": call.name(),
        "response": { key: output.text },
        "parts": (!parts.is_empty()).then_some(parts),
    }));
    json!({ "functionResponse": response })
}

/// OpenAI has no flag for an error, so the text has to say it.
fn flagged(output: &Output<'_>) -> String {
    format!("{}{}", if output.failed { "Error: " } else { "" }, output.text)
}

/// A plain string if there are no files, and otherwise a list of blocks.
fn content(text_type: &str, text: &str, files: impl ExactSizeIterator<Item = Value>) -> Value {
    if files.len() == 0 {
        return text.into();
    }
    [json!({ "type": text_type, "text": text })].into_iter().chain(files).collect()
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, member| !member.is_null());
    }
    object
}
