//! From each provider's function calls to its results.

use futures_lite::future::block_on;
use mcp_service::{
    Functions, JsonObject, Provider,
    types::{CallToolResult, Content, MediaContent, Resource, ResourceContents, Tool},
};
use serde_json::{Value, json};

use Provider::*;

const PROVIDERS: [Provider; 4] = [OpenAi, OpenAiResponses, Anthropic, Gemini];

#[test]
fn chat_completions_gets_a_message_for_each_call_and_then_the_attachments() {
    let expected = json!([
        { "role": "tool", "tool_call_id": "0", "content": ATTACHED },
        { "role": "tool", "tool_call_id": "1", "content": "Error: no" },
        { "role": "tool", "tool_call_id": "2", "content": "[no output]" },
        { "role": "user", "content": [
            { "type": "text", "text": "[attachments of the tool call 0; not from the user]" },
            { "type": "image_url", "image_url": { "url": "data:image/gif;base64,R0lGODlhAQABAA==" } },
            { "type": "file", "file": { "filename": "attachment.pdf", "file_data": PDF_URL } },
        ] },
    ]);
    assert_eq!(three_results(OpenAi), expected);
}

#[test]
fn responses_gets_an_item_for_each_call() {
    let expected = json!([
        { "type": "function_call_output", "call_id": "0", "output": [
            { "type": "input_text", "text": ATTACHED },
            { "type": "input_image", "image_url": "data:image/gif;base64,R0lGODlhAQABAA==" },
            { "type": "input_file", "filename": "attachment.pdf", "file_data": PDF_URL },
        ] },
        { "type": "function_call_output", "call_id": "1", "output": "Error: no" },
        { "type": "function_call_output", "call_id": "2", "output": "[no output]" },
    ]);
    assert_eq!(three_results(OpenAiResponses), expected);
}

#[test]
fn anthropic_gets_one_message() {
    let source = |kind, data| json!({ "type": "base64", "media_type": kind, "data": data });
    let expected = json!([{ "role": "user", "content": [
        { "type": "tool_result", "tool_use_id": "0", "is_error": false, "content": [
            { "type": "text", "text": ATTACHED },
            { "type": "image", "source": source("image/gif", "R0lGODlhAQABAA==") },
            { "type": "document", "source": source("application/pdf", "JVBERi0x") },
        ] },
        { "type": "tool_result", "tool_use_id": "1", "is_error": true, "content": "no" },
        { "type": "tool_result", "tool_use_id": "2", "is_error": false, "content": "[no output]" },
    ] }]);
    assert_eq!(three_results(Anthropic), expected);
}

#[test]
fn gemini_gets_one_part_for_each_call_and_no_gif() {
    let text = format!("{}\n[resource a://b]\n[attachment 1: application/pdf]", unfit("image/gif"));
    let pdf = json!({ "inlineData": { "mimeType": "application/pdf", "data": "JVBERi0x" } });
    let expected = json!([{ "role": "user", "parts": [
        { "functionResponse": { "id": "0", "name": "f", "response": { "output": text }, "parts": [pdf] } },
        { "functionResponse": { "id": "1", "name": "f", "response": { "error": "no" } } },
        { "functionResponse": { "id": "2", "name": "f", "response": { "output": "[no output]" } } },
    ] }]);
    assert_eq!(three_results(Gemini), expected);
}

#[test]
fn a_result_repeats_only_what_its_call_has() {
    let messages = echo(Gemini, &json!({ "parts": [{ "functionCall": { "name": "f" } }] }));
    let expected = json!({ "name": "f", "response": { "output": "{}" } });
    assert_eq!(messages[0]["parts"][0]["functionResponse"], expected);

    let caller = json!({ "type": "program", "caller_id": "p" });
    let call = json!([{ "type": "function_call", "call_id": "0", "name": "f", "caller": caller }]);
    assert_eq!(echo(OpenAiResponses, &call)[0]["caller"], caller);

    let call = json!([{ "type": "tool_use", "id": "0", "name": "f", "toolset_name": "set" }]);
    assert_eq!(echo(Anthropic, &call)[0]["content"][0]["toolset_name"], "set");
}

#[test]
fn the_message_serves_as_well_as_the_whole_response() {
    let messages = ["/choices/0/message", "/output", "/content", "/candidates/0/content"];
    for (provider, message) in PROVIDERS.into_iter().zip(messages) {
        let response = response(provider, &[json!({})]);
        assert_eq!(echo(provider, &response).len(), 1);
        assert_eq!(echo(provider, response.pointer(message).unwrap()), echo(provider, &response));
    }
}

#[test]
fn a_turn_without_calls_gets_no_message() {
    for provider in PROVIDERS {
        for response in [response(provider, &[]), json!({ "content": "Hello" }), json!(null)] {
            assert_eq!(echo(provider, &response), [Value::Null; 0]);
        }
    }
}

#[test]
fn arguments_are_an_object_or_a_mistake() {
    for provider in PROVIDERS {
        for (arguments, expected) in [
            (json!({ "a": 17 }), "17}"),
            (json!(r#"{"a":17}"#), "17}"),
            (json!(""), r#""{}""#),
            (json!(null), r#""{}""#),
            (json!(r#"{"a":"#), "must be a JSON object: EOF"),
            (json!("[1]"), "must be a JSON object: invalid type"),
            (json!(7), "must be a JSON object: invalid type"),
        ] {
            let message = echo(provider, &response(provider, &[arguments]))[0].to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}

#[test]
fn a_call_that_was_cut_off_is_not_run() {
    let ends = [
        ("/choices/0", "finish_reason", "length"),
        ("", "status", "incomplete"),
        ("", "stop_reason", "max_tokens"),
        ("/candidates/0", "finishReason", "MAX_TOKENS"),
    ];
    for (provider, (place, key, reason)) in PROVIDERS.into_iter().zip(ends) {
        let mut response = response(provider, &[json!({ "whole": 1 }), json!({ "partial": 1 })]);
        response.pointer_mut(place).unwrap()[key] = reason.into();
        let messages = json!(echo(provider, &response)).to_string();
        assert!(messages.contains("whole") && messages.contains("cut off"), "{messages}");
        assert!(!messages.contains("partial"), "{messages}");
    }
}

#[test]
fn structured_content_is_said_once() {
    for (texts, data, expected) in [
        (&[][..], json!({ "a": 1 }), r#"{"a":1}"#),
        (&[r#"{ "b": 2, "a": 1 }"#], json!({ "a": 1, "b": 2 }), r#"{ "b": 2, "a": 1 }"#),
        (&["hello"], json!({ "result": "hello" }), "hello"),
        (&["1", "two"], json!({ "result": [1, "two"] }), "1\ntwo"),
        (&[], json!({ "result": [] }), r#"{"result":[]}"#),
        (&["Found one"], json!({ "id": 7 }), "Found one\n{\"id\":7}"),
    ] {
        let content = Vec::from_iter(texts.iter().copied().map(Content::text));
        assert_eq!(text(CallToolResult::new(content).structured_content(data)), expected);
    }

    let schema = CallToolResult::structured(json!({ "$ref": "#/a" }));
    let part = &answer(functions(Gemini), Gemini, [schema])[0]["parts"][0];
    assert_eq!(part["functionResponse"]["response"]["output"], r##"{"$ref":"#/a"}"##);
}

#[test]
fn every_other_block_becomes_text() {
    let link = Resource::new("a://b", "b").description("A bee");
    let csv = ResourceContents::from_bytes("a://b", "1,2").mime_type("text/csv");
    let unknown = Content::Unknown(JsonObject::new());
    for (block, expected) in [
        (Content::text(" \n"), "[no output]".to_owned()),
        (link.into(), "[link to the resource a://b; b; A bee]".into()),
        (ResourceContents::new("a://b").text("inside").into(), "[resource a://b]\ninside".into()),
        (csv.into(), "[resource a://b]\n1,2".into()),
        (blob(&[0]), format!("[resource a://b]\n{}", unfit("binary data"))),
        (Content::image("<svg/>", "image/svg+xml"), unfit("image/svg+xml")),
        (Content::image("", "image/png"), unfit("image/png")),
        (Content::Image(MediaContent::new("not base64", "image/png")), unfit("image/png")),
        (unknown, "[left out: content of an unknown kind]".into()),
    ] {
        assert_eq!(text(block.into()), expected);
    }
}

#[test]
fn content_for_the_user_only_is_kept_from_the_model() {
    let annotated = |block: &Content, audience: Value| {
        let mut block = json!(block);
        block["annotations"] = json!({ "audience": audience });
        CallToolResult::from(serde_json::from_value::<Content>(block).unwrap())
    };
    let note = "[left out: content for the user only]";
    let link = Resource::new("a://b", "b").into();
    for block in [Content::text("hello"), image(&png(1)), blob(b"%PDF-1"), link] {
        assert_eq!(text(annotated(&block, json!(["user"]))), note);
        for audience in [json!(["user", "assistant"]), json!([])] {
            assert_eq!(text(annotated(&block, audience)), text(block.clone().into()));
        }
    }
    let pin = json!({ "pin": 1234 });
    let twice = annotated(&Content::text(pin.to_string()), json!(["user"])).structured_content(pin);
    assert_eq!(text(twice), note);
}

#[test]
fn an_image_goes_by_its_bytes_and_within_the_limits() {
    for (side, fits) in [(8000, true), (8001, false)] {
        for (mime_type, bytes) in headers(side) {
            let expected = if fits {
                format!("[attachment 1: {mime_type}]")
            } else {
                "[left out: image/wrong, which is too large]".into()
            };
            assert_eq!(text(image(&bytes).into()), expected);
            for end in 0..bytes.len() {
                assert_eq!(text(image(&bytes[..end]).into()), unfit("image/wrong"));
            }
        }
    }
    let heavy = [png(1), vec![0; 4 << 20]].concat();
    assert_eq!(text(image(&heavy).into()), "[left out: image/wrong, which is too large]");

    let wide = answer(functions(OpenAi), OpenAi, [image(&png(8001)).into()]);
    assert_eq!(wide[0]["content"], "[attachment 1: image/png]");
}

#[test]
fn only_anthropic_takes_no_image_with_an_error() {
    for provider in PROVIDERS {
        let failure = CallToolResult::from(image(&png(1))).is_error(true);
        let messages = answer(functions(provider), provider, [failure]).to_string();
        assert_eq!(messages.contains("iVBOR"), provider != Anthropic);
        assert_eq!(messages.contains("cannot be sent with an error"), provider == Anthropic);
    }
}

#[test]
fn sound_goes_only_to_openai_and_only_on_request() {
    let sounds = || {
        let both = [&b"RIFF0000WAVE"[..], b"ID3"].map(|bytes| Content::audio(bytes, "audio/x"));
        [CallToolResult::new(both)]
    };
    let with_audio = |provider| answer(functions(provider).with_audio(), provider, sounds());
    for provider in PROVIDERS {
        let plain = answer(functions(provider), provider, sounds());
        assert!(plain.to_string().contains(&unfit("audio/x")), "{plain}");
        assert_eq!(with_audio(provider) == plain, matches!(provider, Anthropic | Gemini));
    }
    let parts = &with_audio(OpenAi)[1]["content"];
    assert_eq!(parts[1]["input_audio"]["format"], "wav");
    assert_eq!(parts[2]["input_audio"], json!({ "data": "SUQz", "format": "mp3" }));
    let part = json!({ "type": "input_audio", "audio_url": "data:audio/mpeg;base64,SUQz" });
    assert_eq!(with_audio(OpenAiResponses)[0]["output"][2], part);
}

#[test]
fn a_model_can_be_limited_to_text_and_to_less_of_it() {
    let messages = answer(functions(OpenAi).text_only(), OpenAi, [image(&png(1)).into()]);
    let expected =
        json!([{ "role": "tool", "tool_call_id": "0", "content": unfit("image/wrong") }]);
    assert_eq!(messages, expected);

    let messages = answer(functions(OpenAi).max_text(2), OpenAi, ["æø".into(), "æøåäö".into()]);
    assert_eq!(messages[0]["content"], "æø");
    assert_eq!(messages[1]["content"], "æø\n[left out: 3 more characters; ask for less]");
    assert!(text("a".repeat(100_002).into()).ends_with("2 more characters; ask for less]"));
}

const ATTACHED: &str =
    "[attachment 1: image/gif]\n[resource a://b]\n[attachment 2: application/pdf]";
const PDF_URL: &str = "data:application/pdf;base64,JVBERi0x";

/// The answer to three calls: one with attachments, one that failed, and one with nothing.
fn three_results(provider: Provider) -> Value {
    let files = [Content::image(b"GIF89a\x01\0\x01\0", "image/gif"), blob(b"%PDF-1")];
    let results =
        [CallToolResult::new(files), CallToolResult::error("no"), CallToolResult::new([])];
    answer(functions(provider), provider, results)
}

/// The text that Anthropic gets of a result.
fn text(result: CallToolResult) -> String {
    let messages = answer(functions(Anthropic), Anthropic, [result]);
    let content = &messages[0]["content"][0]["content"];
    content.as_str().or(content[0]["text"].as_str()).unwrap().into()
}

fn answer<const N: usize>(
    functions: Functions<Tool>,
    provider: Provider,
    results: [CallToolResult; N],
) -> Value {
    let response = response(provider, &vec![json!({}); N]);
    let answering = functions.answer_with(&response, async |call| {
        Ok(results[call.id().unwrap().parse::<usize>()?].clone())
    });
    block_on(answering).into()
}

/// Answers each call with its arguments.
fn echo(provider: Provider, response: &Value) -> Vec<Value> {
    block_on(functions(provider).answer_with(response, async |call| {
        assert_eq!(call.tool()?.name, "f");
        Ok(json!(call.arguments()?).to_string().into())
    }))
}

fn functions(provider: Provider) -> Functions<Tool> {
    Functions::new(provider, [Tool::new("f", JsonObject::new())])
}

/// A response with something that is no function call, and then a call for each of `arguments`.
fn response(provider: Provider, arguments: &[Value]) -> Value {
    let items = |other: Value, call: fn(String, &Value) -> Value| -> Value {
        let calls = arguments.iter().enumerate().map(|(id, each)| call(id.to_string(), each));
        [other].into_iter().chain(calls).collect()
    };
    match provider {
        OpenAi => {
            let calls = items(
                json!({ "id": "x", "type": "custom", "custom": {} }),
                |id, each| json!({ "id": id, "type": "function", "function": { "name": "f", "arguments": each } }),
            );
            json!({ "choices": [{ "message": { "content": null, "tool_calls": calls } }] })
        }
        OpenAiResponses => {
            let output = items(
                json!({ "type": "reasoning", "id": "x" }),
                |id, each| json!({ "type": "function_call", "id": "x", "call_id": id, "name": "f", "arguments": each }),
            );
            json!({ "output": output })
        }
        Anthropic => {
            let content = items(
                json!({ "type": "server_tool_use", "id": "x" }),
                |id, each| json!({ "type": "tool_use", "id": id, "name": "f", "input": each }),
            );
            json!({ "content": content })
        }
        _ => {
            let parts = items(
                json!({ "text": "Let me see." }),
                |id, each| json!({ "functionCall": { "id": id, "name": "f", "args": each } }),
            );
            json!({ "candidates": [{ "content": { "role": "model", "parts": parts } }] })
        }
    }
}

fn unfit(label: &str) -> String {
    format!("[left out: {label}, which is damaged or in a format that this model cannot take]")
}

fn blob(bytes: &[u8]) -> Content {
    ResourceContents::from_bytes("a://b", bytes).into()
}

fn image(bytes: &[u8]) -> Content {
    Content::image(bytes, "image/wrong")
}

fn png(height: u16) -> Vec<u8> {
    [&b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR\0\0\0\x01\0\0"[..], &height.to_be_bytes()].concat()
}

/// Each format's header, as far as the size, for an image that is one pixel wide.
fn headers(height: u16) -> [(&'static str, Vec<u8>); 6] {
    let webp = |chunk: &[u8], size: &[u8]| [b"RIFF\0\0\0\0WEBP", chunk, size].concat();
    let jpeg = b"\xff\xd8\xff\xe1\0\x04\xff\xc0\xff\xff\xc2\0\x0b\x08";
    let less_one = u32::from(height - 1);
    [
        ("image/png", png(height)),
        ("image/gif", [&b"GIF89a\x01\0"[..], &height.to_le_bytes()].concat()),
        ("image/jpeg", [&jpeg[..], &height.to_be_bytes(), b"\0\x01"].concat()),
        ("image/webp", webp(b"VP8 \0\0\0\0\0\0\0\x9d\x01\x2a\x01\0", &height.to_le_bytes())),
        ("image/webp", webp(b"VP8L\0\0\0\0\x2f", &(less_one << 14).to_le_bytes())),
        ("image/webp", webp(b"VP8X\0\0\0\0\0\0\0\0\0\0\0", &less_one.to_le_bytes()[..3])),
    ]
}
