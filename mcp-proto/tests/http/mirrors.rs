//! Arguments and names that are repeated in headers.

use mcp_proto::http::{Gate, Mirrors};

use crate::{script::*, support::*};

fn mirrors(schema: &Value) -> Result<Mirrors, String> {
    Mirrors::of(schema.as_object().unwrap()).map_err(|error| error.to_string())
}

fn marked(kind: impl Into<Value>, name: impl Into<Value>) -> Value {
    json!({ "type": kind.into(), "x-mcp-header": name.into() })
}

fn object(property: Value) -> Value {
    json!({ "type": "object", "properties": { "a": property } })
}

fn listing(tools: &[(&str, &Value)]) -> Value {
    let tools = tools.iter().map(|(name, schema)| json!({ "name": name, "inputSchema": schema }));
    json!({ "tools": Value::from_iter(tools), "ttlMs": 60_000 })
}

fn call(name: &str, arguments: Value) -> Request {
    let params = json!({ "name": name, "arguments": arguments });
    Request::raw("tools/call", Json::new(&params).unwrap())
}

#[test]
fn the_client_encodes_values_as_specified_and_the_gate_agrees() {
    let table = [
        (json!("us-west1"), Some("us-west1")),
        (json!("Hello, 世界"), Some("=?base64?SGVsbG8sIOS4lueVjA==?=")),
        (json!(" padded "), Some("=?base64?IHBhZGRlZCA=?=")),
        (json!("line1\nline2"), Some("=?base64?bGluZTEKbGluZTI=?=")),
        (json!("=?base64?literal?="), Some("=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?=")),
        (json!("=?BASE64?literal?="), Some("=?BASE64?literal?=")),
        (json!("a \"b\""), Some("a \"b\"")),
        (json!("null"), Some("null")),
        (json!(""), Some("")),
        (json!(-7), Some("-7")),
        (json!(false), Some("false")),
        (json!(null), None),
    ];
    let schema = object(object(marked(json!(["string", "integer", "boolean", "null"]), "Val")));
    cases(table, |(argument, header)| {
        let mut script = Script::ready_with(client_config(), MODERN);
        script.start(call("é", json!({ "a": { "a": argument } })));
        script.serve("tools/list", listing(&[("é", &schema)]));
        let [sent] = script.expect(["tools/call"]);
        assert_eq!(sent.header("mcp-param-val"), header);
        assert_eq!(sent.header("mcp-name"), Some("=?base64?w6k=?="));

        let (head, body) = sent.request.into_parts();
        Gate::new(&server()).route(&head, &body, |_| mirrors(&schema).ok()).unwrap();
    });
}

#[test]
fn an_annotation_that_breaks_a_rule_is_refused_with_the_reason() {
    let good = || marked("string", "A");
    let many = (0..101).map(|n| (n.to_string(), marked("string", n.to_string())));
    let table = [
        (object(marked("string", "")), "not a header's name"),
        (object(marked("string", "a b")), "not a header's name"),
        (object(marked("string", "a\r\nb")), "not a header's name"),
        (object(marked("string", "é")), "not a header's name"),
        (object(marked("string", 1)), "not a header's name"),
        (object(marked("number", "A")), "not a string"),
        (object(marked(json!(["string", "array"]), "A")), "not a string"),
        (object(json!({ "x-mcp-header": "A" })), "not a string"),
        (json!({ "properties": { "a": good(), "b": marked("string", "a") } }), "twice"),
        (json!({ "properties": JsonObject::from_iter(many) }), "more than 100"),
        (good(), "alone leads to"),
        (object(json!({ "items": good() })), "alone leads to"),
        (json!({ "oneOf": [object(good())] }), "alone leads to"),
        (json!({ "then": object(good()) }), "alone leads to"),
        (json!({ "$defs": { "default": object(good()) } }), "alone leads to"),
    ];
    cases(table, |(schema, why)| assert_matches!(mirrors(&schema), Err(e) if e.contains(why)));

    let lookalikes =
        [object(json!({ "default": good() })), json!({ "properties": { "x-mcp-header": {} } })];
    cases(lookalikes, |schema| assert_matches!(mirrors(&schema), Ok(_)));
}

#[test]
fn a_modern_client_leaves_invalid_tools_out() {
    let (good, bad) = (object(marked("string", "A")), object(marked("number", "A")));
    cases([(MODERN, &["good"][..]), (LEGACY, &["bad", "good"])], |(revision, names)| {
        let mut script = Script::ready(revision);
        let list = script.start(Request::new(&ListTools::new()));
        script.serve("tools/list", listing(&[("bad", &bad), ("good", &good)]));
        let tools = script.done(list).unwrap().parse::<ListToolsResult>().unwrap().tools;
        assert_eq!(Vec::from_iter(tools.iter().map(|tool| &tool.name)), names);

        let (_, sent) = script.call(call("good", json!({ "a": "x" })));
        assert_eq!(sent.header("mcp-param-a"), revision.is_modern().then_some("x"));
    });
}

#[test]
fn a_mismatch_has_the_tools_listed_again_once() {
    let mut script = Script::ready_with(client_config(), MODERN);
    let call = script.start(call("work", json!({ "a": "x" })));
    for name in ["old", "new"] {
        script.serve("tools/list", listing(&[("work", &object(marked("string", name)))]));
        let [sent] = script.expect(["tools/call"]);
        assert_eq!(sent.header(&format!("mcp-param-{name}")), Some("x"));
        script.respond(&sent, 400, &[JSON], error(sent.body["id"].clone(), -32020));
    }
    assert_matches!(script.done(call), Err(CallError::Rpc(e)) if e.code.0 == -32020);
    script.assert_at_rest();
}

#[test]
fn a_legacy_error_with_the_code_of_a_mismatch_repeats_nothing() {
    let mut script = Script::ready(LEGACY);
    let (call, sent) = script.call(tool_call());
    script.respond(&sent, 200, &[JSON], error(sent.body["id"].clone(), -32020));
    assert_matches!(script.done(call), Err(CallError::Rpc(e)) if e.code.0 == -32020);
    script.assert_at_rest();
}

#[test]
fn a_long_name_is_not_copied_for_each_property_below_it() {
    let mut below = JsonObject::from_iter((0..50_000).map(|n| (n.to_string(), json!({}))));
    below.insert("a".into(), marked("string", "A"));
    let schema = json!({ "properties": { "x".repeat(8 << 20): { "properties": below } } });
    assert!(mirrors(&schema).is_ok());
}
