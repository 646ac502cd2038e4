//! What survives decoding and encoding again.

use std::time::Duration;

use mcp_proto::{testing::*, types::*, *};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::decode;

type Recode = fn(&Value) -> Result<Value, serde_json::Error>;

fn recode<T: Serialize + DeserializeOwned>(value: &Value) -> Result<Value, serde_json::Error> {
    Json::new(&decode::<T>(value)?)?.parse()
}

#[test]
fn what_we_do_not_know_survives() {
    let x = json!({ "deep": [1, null, 2.5, { "é": "\n" }] });
    let text = json!({ "type": "text", "text": "a", "x": x, "annotations": { "x": x } });
    let video = json!({ "type": "video", "frames": x, "_meta": null });
    let form =
        json!({ "type": "object", "properties": { "a": { "type": "string", "x": x } }, "x": x });
    let cases: &[(Recode, Value)] = &[
        (
            recode::<CallToolResult>,
            json!({ "content": [text, video], "x": x, "_meta": { "x": x } }),
        ),
        (recode::<CallTool>, json!({ "name": "t", "arguments": x, "task": { "x": x }, "x": null })),
        (
            recode::<Content>,
            json!({ "type": "resource", "resource": { "uri": "a:b", "x": x }, "x": x }),
        ),
        (recode::<Content>, json!({ "type": "resource_link", "uri": "a:b", "name": "n", "x": x })),
        (recode::<Content>, json!({ "type": "tool_result", "toolUseId": "1", "content": [video] })),
        (recode::<SamplingMessage>, json!({ "role": "system", "content": video })),
        (recode::<SamplingMessage>, json!({ "role": "user", "content": [video] })),
        (
            recode::<CreateMessageResult>,
            json!({ "role": "user", "content": [], "model": "m", "stopReason": "bored" }),
        ),
        (
            recode::<Tool>,
            json!({ "name": "t", "inputSchema": x, "execution": { "taskSupport": "often" } }),
        ),
        (recode::<Icon>, json!({ "src": "a:b", "theme": "sepia", "x": x })),
        (recode::<Elicit>, json!({ "message": "m", "requestedSchema": form, "x": x })),
        (recode::<Elicit>, json!({ "mode": "url", "message": "m", "url": "a:b", "x": x })),
        (recode::<ElicitResult>, json!({ "action": "decline", "x": x })),
        (recode::<Reference>, json!({ "type": "ref/tool", "x": x })),
        (recode::<SubscriptionFilter>, json!({ "x": x })),
        (recode::<Capabilities>, json!({ "x": x, "tools": { "x": x } })),
        (recode::<RpcError>, json!({ "code": 7, "message": "m", "data": x })),
        (recode::<Task>, task(json!({ "ttl": null, "result": x, "x": x }))),
    ];
    for (recode, value) in cases {
        assert_eq!(&recode(value).unwrap(), value);
    }
}

#[test]
fn null_reads_as_absent_and_is_not_written() {
    let cases: &[(Recode, Value, &[&str])] = &[
        (recode::<CallTool>, json!({ "name": "t" }), &["arguments", "task", "_meta"]),
        (recode::<CallToolResult>, json!({ "content": [] }), &["content", "isError", "_meta"]),
        (recode::<ListToolsResult>, json!({ "tools": [] }), &["nextCursor", "ttlMs", "cacheScope"]),
        (
            recode::<Tool>,
            json!({ "name": "t", "inputSchema": {} }),
            &["title", "outputSchema", "icons"],
        ),
        (recode::<Content>, json!({ "type": "text", "text": "" }), &["annotations", "_meta"]),
        (recode::<Implementation>, json!({ "name": "n", "version": "" }), &["version", "title"]),
        (recode::<Progress>, json!({ "progress": 0.5 }), &["total", "message", "progressToken"]),
        (recode::<ElicitResult>, json!({ "action": "cancel" }), &["content"]),
        (
            recode::<Elicit>,
            json!({ "message": "m", "requestedSchema": { "type": "object", "properties": {} } }),
            &["mode", "url", "elicitationId", "task", "_meta"],
        ),
        (
            recode::<Form>,
            json!({ "type": "object", "properties": {} }),
            &["properties", "required"],
        ),
        (
            recode::<Field>,
            json!({ "type": "string" }),
            &["title", "default", "minLength", "enum", "format"],
        ),
        (recode::<RpcError>, json!({ "code": 1, "message": "m" }), &["data"]),
        (
            recode::<Task>,
            task(json!({ "ttl": 5 })),
            &["createdAt", "lastUpdatedAt", "pollIntervalMs", "inputRequests", "result", "error"],
        ),
    ];
    for (recode, bare, members) in cases {
        for member in *members {
            let mut value = bare.clone();
            value[member] = Value::Null;
            assert_eq!(recode(&value).ok().as_ref(), Some(bare), "{value}");
        }
    }
}

#[test]
fn null_is_kept_where_it_is_a_value() {
    let cases: &[(Recode, Value)] = &[
        (recode::<CallToolResult>, json!({ "content": [], "structuredContent": null })),
        (
            recode::<ToolResult>,
            json!({ "toolUseId": "1", "content": [], "structuredContent": null }),
        ),
        (recode::<LogMessage>, json!({ "level": "info", "data": null })),
    ];
    for (recode, value) in cases {
        assert_eq!(&recode(value).unwrap(), value);
    }
}

#[test]
fn a_response_may_have_null_for_the_envelopes_other_members() {
    for nulls in [r#""error":null"#, r#""method":null,"params":null,"error":null"#] {
        let mut pair = Pair::new(client_config().revisions(Revisions::LEGACY), server_config());
        assert!(matches!(pair.client_event(), Some(ClientEvent::Ready(_))));
        pair.client.request(pair.now, Request::raw("example/slow", Json::default()));
        pair.drive();
        let id = pair.client_sent.last().unwrap().get("id").unwrap();
        let line = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},{nulls},\"result\":{{}}}}\n");
        pair.client.handle_bytes(pair.now, line.as_bytes());
        let event = pair.client_event();
        assert!(matches!(event, Some(ClientEvent::Done { result: Ok(_), .. })), "{event:?}");
    }
}

#[test]
fn a_decorative_member_that_cannot_be_read_counts_as_absent() {
    let cases: &[(Recode, Value, &str)] = &[
        (
            recode::<Implementation>,
            json!({ "name": "n", "version": "" }),
            "version title description websiteUrl icons",
        ),
        (recode::<Icon>, json!({ "src": "a:b" }), "mimeType sizes theme"),
        (recode::<Annotations>, json!({}), "audience priority lastModified"),
        (
            recode::<Tool>,
            json!({ "name": "t", "inputSchema": {} }),
            "inputSchema title description annotations execution icons _meta",
        ),
        (
            recode::<ToolAnnotations>,
            json!({}),
            "title readOnlyHint destructiveHint idempotentHint openWorldHint",
        ),
        (recode::<ListToolsResult>, json!({ "tools": [] }), "ttlMs cacheScope _meta"),
        (recode::<Prompt>, json!({ "name": "p" }), "title description arguments icons _meta"),
        (recode::<PromptArgument>, json!({ "name": "a" }), "title description required"),
        (recode::<GetPromptResult>, json!({ "messages": [] }), "description _meta"),
        (
            recode::<Resource>,
            json!({ "uri": "a:b", "name": "" }),
            "name title description mimeType size annotations icons",
        ),
        (
            recode::<ResourceTemplate>,
            json!({ "uriTemplate": "a:b", "name": "" }),
            "name title mimeType annotations icons",
        ),
        (recode::<ResourceContents>, json!({ "uri": "", "text": "a" }), "uri mimeType _meta"),
        (recode::<Content>, json!({ "type": "text", "text": "a" }), "annotations _meta"),
        (recode::<Completion>, json!({ "values": [] }), "total hasMore"),
        (recode::<Progress>, json!({ "progress": 0.5 }), "total message"),
        (recode::<Cancelled>, json!({ "requestId": 1 }), "reason _meta"),
        (recode::<Root>, json!({ "uri": "file:///" }), "name _meta"),
        (
            recode::<CreateMessage>,
            json!({ "messages": [], "maxTokens": 1 }),
            "modelPreferences _meta",
        ),
        (
            recode::<CreateMessageResult>,
            json!({ "role": "user", "content": [], "model": "" }),
            "model stopReason",
        ),
        (recode::<Elicit>, json!({ "mode": "url", "message": "m", "url": "a:b" }), "_meta"),
        (
            recode::<Task>,
            task(json!({ "ttl": null })),
            "createdAt lastUpdatedAt ttl statusMessage pollIntervalMs error",
        ),
    ];
    for (recode, bare, members) in cases {
        for member in members.split(' ') {
            let mut value = bare.clone();
            value[member] = json!([[null]]);
            assert_eq!(recode(&value).ok().as_ref(), Some(bare), "{value}");
        }
    }
}

#[test]
fn an_odd_spelling_with_one_meaning_is_taken() {
    let text = |text| json!({ "type": "text", "text": text });
    let broken = json!({ "type": "image", "data": "" });
    let cases: &[(Recode, Value, Value)] = &[
        (
            recode::<Icon>,
            json!({ "src": "a:b", "sizes": "48x48" }),
            json!({ "src": "a:b", "sizes": ["48x48"] }),
        ),
        (
            recode::<Annotations>,
            json!({ "audience": "user", "priority": "0.5" }),
            json!({ "audience": ["user"], "priority": 0.5 }),
        ),
        (
            recode::<Completion>,
            json!({ "values": null, "total": 3.0, "hasMore": 0 }),
            json!({ "values": [], "total": 3, "hasMore": false }),
        ),
        (
            recode::<Tool>,
            json!({ "name": "t", "inputSchema": r#"{"type":"object"}"# }),
            json!({ "name": "t", "inputSchema": { "type": "object" } }),
        ),
        (
            recode::<CallToolResult>,
            json!({ "content": "a", "isError": "true" }),
            json!({ "content": [text("a")], "isError": true }),
        ),
        (
            recode::<CallToolResult>,
            json!({ "content": text("a") }),
            json!({ "content": [text("a")] }),
        ),
        (
            recode::<CallToolResult>,
            json!({ "content": ["a", { "text": "b" }, { "type": "text", "text": [1] }, broken] }),
            json!({ "content": [text("a"), text("b"), text("[1]"), broken] }),
        ),
        (
            recode::<ReadResourceResult>,
            json!({ "contents": { "text": "a" } }),
            json!({ "contents": [{ "uri": "", "text": "a" }] }),
        ),
        (
            recode::<CreateMessageResult>,
            json!({ "content": "a" }),
            json!({ "role": "assistant", "content": text("a"), "model": "" }),
        ),
        (recode::<ListRootsResult>, json!({ "roots": null }), json!({ "roots": [] })),
        (
            recode::<LogMessage>,
            json!({ "level": "WARN" }),
            json!({ "level": "warning", "data": null }),
        ),
        (
            recode::<Tool>,
            json!({ "name": "t", "outputSchema": "x" }),
            json!({ "name": "t", "inputSchema": {}, "outputSchema": { "allOf": ["x"] } }),
        ),
        (
            recode::<GetPrompt>,
            json!({ "name": "p", "arguments": [] }),
            json!({ "name": "p", "arguments": {} }),
        ),
        (recode::<TaskStatus>, json!("canceled"), json!("cancelled")),
    ];
    for (recode, odd, meant) in cases {
        assert_eq!(&recode(odd).unwrap(), meant);
    }
}

#[test]
fn malformed_values_are_refused_with_the_reason() {
    let cases: &[(Recode, Value, &str)] = &[
        (recode::<Content>, json!({ "type": "tool_use", "name": "t", "input": {} }), "`id`"),
        (recode::<CallToolResult>, json!({ "isError": "partly" }), "a boolean"),
        (recode::<GetPrompt>, json!({ "name": "p", "arguments": { "n": 1 } }), "a string"),
        (recode::<ListTools>, json!({ "cursor": {} }), "a string"),
        (recode::<SetLevel>, json!({ "level": "warn" }), "`warn`"),
        (recode::<CallTool>, json!(["t"]), "sequence"),
        (recode::<Elicit>, json!({ "mode": "voice", "message": "m" }), "\"voice\""),
        (recode::<Elicit>, json!({ "mode": "url", "message": "m" }), "`url`"),
        (recode::<Elicit>, json!({ "message": "m" }), "`requestedSchema`"),
        (recode::<ElicitResult>, json!({ "action": "maybe" }), "`maybe`"),
        (recode::<Cancelled>, json!({ "requestId": [1] }), "a string or a number"),
    ];
    for (recode, value, reason) in cases {
        let error = recode(value).unwrap_err().to_string();
        assert!(error.contains(reason), "{value}: {error}");
    }
}

#[test]
fn a_task_reads_both_dialects() {
    let legacy = decode::<Task>(&task(json!({ "ttl": 9, "pollInterval": 2 }))).unwrap();
    let modern = decode::<Task>(&task(json!({ "ttlMs": 9.0, "pollIntervalMs": 2 }))).unwrap();
    assert_eq!((legacy.ttl, legacy.poll_interval), (Some(Millis(9)), Some(Millis(2))));
    assert_eq!(legacy, modern);
}

#[test]
fn required_visits_are_urls() {
    let form = Elicit::form("m", Form::builder().build().unwrap());
    let given = [Elicit::url("m", "a:1").id("one"), form, Elicit::url("m", "a:2")];
    let sent = RpcError::url_elicitation_required("m", &given).url_elicitations();
    assert_eq!(sent, [given[0].clone(), given[2].clone()]);
}

#[test]
fn a_failure_is_passed_on_without_what_is_known_of_the_connection() {
    let kinds = [
        CallError::Closed,
        CallError::Unreachable,
        CallError::Transport,
        CallError::Unauthorized,
        CallError::PeerMisbehaved,
        CallError::Store,
    ];
    for kind in kinds {
        assert!(!RpcError::from(kind("sesame".into())).message.contains("sesame"));
    }
}

#[test]
fn durations_saturate() {
    assert_eq!(decode::<Millis>(&json!(-5)).unwrap(), Millis(0));
    assert_eq!(decode::<Millis>(&json!(1e300)).unwrap(), Millis(u64::MAX));
    assert_eq!(Millis::from(Duration::MAX), Millis((1 << 53) - 1));
}

#[test]
fn content_may_nest_as_deep_as_a_message() {
    let nest = |inner, _| json!({ "type": "tool_result", "toolUseId": "1", "content": [inner] });
    let value = (0..63).fold(json!({ "type": "text", "text": "a" }), nest);
    assert_eq!(recode::<Content>(&value).unwrap(), value);
}

fn task(mut members: Value) -> Value {
    for (key, text) in
        [("taskId", "1"), ("status", "working"), ("createdAt", ""), ("lastUpdatedAt", "")]
    {
        members[key] = text.into();
    }
    members
}
