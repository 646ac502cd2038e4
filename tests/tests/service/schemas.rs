//! Tools' arguments and results against their schemas.

use mcp_tokio::{Tool, types::*, *};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Debug, Deserialize, JsonSchema)]
struct Order {
    /// How many.
    #[schemars(range(min = 1, max = 9))]
    count: u32,
    #[schemars(regex(pattern = "^[A-Z]{3}$"))]
    sku: String,
    to: Option<Address>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Address {
    floor: u8,
}

#[derive(Serialize, JsonSchema)]
struct Total {
    total: u32,
}

fn taking(schema: Value) -> Tool {
    Tool::new("tool", |_, _: Value| async { Ok("ran") }).input_schema(schema)
}

/// A tool whose result is its argument `result`.
fn returning(schema: Value) -> Tool {
    let tool = Tool::new("tool", |_, arguments: Value| async move {
        Ok(serde_json::from_value::<CallToolResult>(arguments["result"].clone())?)
    });
    tool.output_schema(schema).task_optional()
}

#[tokio::test(start_paused = true)]
async fn schemas_come_from_the_handlers_types() {
    let total = Tool::new("total", |_, order: Order| async move {
        Ok(Structured(Total { total: order.count }))
    });
    let server = server().tool(total).tool(Tool::new("bare", |_, ()| async { Ok(()) }));
    let client = link(client(MODERN), &server.build().unwrap()).await;

    let tools = json!(client.list_tools().await.unwrap());
    let input = &tools[0]["inputSchema"];
    assert_eq!(input["required"], json!(["count", "sku"]));
    assert_eq!(input["properties"]["count"]["description"], "How many.");
    assert_eq!(input["properties"]["to"]["properties"]["floor"]["maximum"], 255);
    assert_eq!(tools[0]["outputSchema"]["required"], json!(["total"]));
    assert_eq!(tools[1]["inputSchema"], json!({ "type": "object", "properties": {} }));

    let result = client.call_tool("total", json!({ "count": 2, "sku": "ABC" })).await.unwrap();
    assert_eq!(result.text(), r#"{"total":2}"#);
    assert_eq!(result.structured_content, Some(json!({ "total": 2 })));
    assert_eq!(client.call_tool("bare", json!({})).await.unwrap().content, []);
}

#[tokio::test(start_paused = true)]
async fn a_bad_argument_is_named() {
    let order = Tool::new("order", |_, Order { sku, .. }| async { Ok(sku) });
    let plain = Tool::new("plain", |_, Address { floor }| async move { Ok(floor.to_string()) });
    let by_hand = taking(
        json!({ "type": "object", "properties": { "tags": { "items": { "maxLength": 2 } } } }),
    );
    let server = server().tool(order).tool(plain).tool(by_hand).build().unwrap();
    let client = link(client(LEGACY).look_up_tools(false), &server).await;
    for (tool, arguments, field) in [
        ("order", json!({ "count": 0, "sku": "ABC" }), "count: "),
        ("order", json!({ "count": 10, "sku": "ABC" }), "count: "),
        ("order", json!({ "count": "1", "sku": "ABC" }), "count: "),
        ("order", json!({ "count": 1, "sku": "abc" }), "sku: "),
        ("order", json!({ "count": 1 }), "sku"),
        ("order", json!({ "count": 1, "sku": "ABC", "to": { "floor": -1 } }), "to.floor: "),
        ("plain", json!({ "floor": 256 }), "floor: "),
        ("plain", json!({ "floor": 1.5 }), "floor: "),
        ("plain", json!(null), "floor"),
        ("tool", json!({ "tags": ["ok", "long"] }), "tags.1: "),
    ] {
        assert_has(failure(client.call_tool(tool, arguments).await), field);
    }
}

#[tokio::test(start_paused = true)]
async fn a_whole_number_is_an_integer_however_it_is_written() {
    let tool = Tool::new("order", |_, Order { count, to, .. }| async move {
        Ok(format!("{count} to {}", to.unwrap().floor))
    });
    let client = link(client(MODERN), &serving(tool)).await;
    let arguments = json!({ "count": 2.0, "sku": "ABC", "to": { "floor": 1e1 } });
    assert_eq!(client.call_tool("order", arguments).await.unwrap().text(), "2 to 10");
}

#[tokio::test(start_paused = true)]
async fn a_client_refuses_arguments_that_cannot_be_right() {
    let wire = Wire::new();
    let client = wire.link(client(MODERN), &reference()).await;
    for (arguments, why) in [(json!({}), "\"text\""), (json!("hello"), "must be an object")] {
        let error = client.call_tool("echo", arguments).await.unwrap_err();
        assert!(matches!(&error, CallError::InvalidRequest(text) if text.contains(why)), "{error}");
    }
    assert!(wire.sent("tools/call").is_empty());
}

#[test]
fn a_schema_that_cannot_be_checked_is_refused() {
    let with = |field| json!({ "type": "object", "properties": { "a": field } });
    for (schema, why) in [
        (with(json!({ "$ref": "https://example.invalid/a.json" })), "example.invalid"),
        (with(json!({ "$ref": "#/$defs/missing" })), "missing"),
        (with(json!({ "pattern": "(" })), "cannot be checked"),
        (json!({ "type": "object", "$schema": "https://example.invalid/dialect" }), "dialect"),
        (with(json!({ "const": { "$ref": "#" } })), "reference inside a constant"),
        (json!({ "type": "string" }), r#""type": "object""#),
        (json!(true), r#""type": "object""#),
    ] {
        let error = server().tool(taking(schema)).build().unwrap_err();
        assert_has(&error, r#"tool "tool""#);
        assert_has(&error, why);
    }
    let error = server().tool(returning(json!("object"))).build().unwrap_err();
    assert_has(error, "output schema");
}

/// Most schemas are compiled only at their first use, which must not hide a mistake from `build`.
#[test]
fn a_schema_is_refused_exactly_if_jsonschema_cannot_compile_it() {
    let keywords = "$schema $anchor $ref $defs $id type title description format enum const default \
        examples deprecated allOf anyOf oneOf not if then else minimum exclusiveMaximum multipleOf \
        minLength pattern items prefixItems maxItems uniqueItems properties additionalProperties \
        required minProperties contains x-own";
    let texts = json!(["", "a", "(", "1a", "string", "#", "#/$defs/a", "#/$defs/b", "#/$defs/a%"]);
    let lists = json!([[], [1], [{}], ["a"], ["a", "a"], ["null", "null"], [{ "type": 1 }]]);
    let others = json!([null, true, -1, 0, 2, 0.5, {}, { "type": 1 }, { "a": {} }, { "a": 1 }]);
    for keyword in keywords.split(' ') {
        for value in [&texts, &lists, &others].into_iter().flat_map(|it| it.as_array().unwrap()) {
            let schema = json!({
                "type": "object",
                "minProperties": 0,
                "properties": { "field": { keyword: value } },
                "$defs": { "a": { "$anchor": "a" }, "twin": { "$anchor": "a" } },
            });
            let compiles = jsonschema::options().offline().build(&schema).is_ok();
            assert_eq!(server().tool(taking(schema.clone())).build().is_ok(), compiles, "{schema}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_named_dialect_is_followed() {
    let draft_7 = "http://json-schema.org/draft-07/schema#";
    let schema = json!({ "$schema": draft_7, "type": "object", "dependencies": { "a": ["b"] } });
    let client = link(client(MODERN), &serving(taking(schema))).await;
    assert_has(failure(client.call_tool("tool", json!({ "a": 1 })).await), "\"b\"");
}

/// A schema of `levels` definitions, each of which refers `width` times to the next.
fn tower(keyword: &str, prefix: &str, levels: usize, width: usize) -> Value {
    let to = |level| json!({ "$ref": format!("{prefix}d{level}") });
    let mut schema = json!({ "type": "object", "properties": { "a": to(0) }, "$defs": {} });
    for level in 0..=levels {
        let name = format!("d{level}");
        schema["$defs"][&name] = match level < levels {
            true => json!({ "$anchor": name, keyword: vec![to(level + 1); width] }),
            false => json!({ "$anchor": name, "type": "integer" }),
        };
    }
    schema
}

/// A server chooses both the schema and the value, so neither may hang or crash its client.
#[tokio::test(start_paused = true)]
async fn a_schema_that_blows_up_or_loops_does_no_harm() {
    let mut cases = vec![
        ("pointers", tower("allOf", "#/$defs/", 60, 2), json!("text")),
        ("escaped pointers", tower("anyOf", "#/%24defs/", 60, 2), json!("text")),
        ("anchors", tower("oneOf", "#", 60, 2), json!("text")),
        ("chain", tower("allOf", "#", 3000, 1), json!("text")),
    ];
    let again = json!({ "$ref": "#/properties/a" });
    let list = json!({ "type": "array", "items": again });
    let deep = (0..100).fold(json!("text"), |inner, _| json!([inner]));
    for (name, field, value) in [
        ("loop", json!({ "allOf": [again, again], "type": "integer" }), json!("text")),
        ("fork", json!({ "anyOf": [list, list] }), deep),
    ] {
        cases.push((name, json!({ "type": "object", "properties": { "a": field } }), value));
    }

    for (name, schema, value) in cases {
        let client = link(client(MODERN).strict_output(), &serving(returning(schema))).await;
        let result = CallToolResult::structured(json!({ "a": value }));
        let outcome = client.call_tool("tool", json!({ "result": result })).without_task().await;
        assert!(matches!(outcome, Err(CallError::OutputMismatch(_))), "{name}: {outcome:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn definitions_may_refer_to_each_other() {
    let names = || (0..12).map(|number| format!("d{number}"));
    let fields = names().map(|name| (name.clone(), json!({ "$ref": format!("#/$defs/{name}") })));
    let mut schema = json!({ "type": "object", "properties": fields.collect::<JsonObject>() });
    schema["$defs"] = names().map(|name| (name, schema.clone())).collect();

    let client = link(client(MODERN), &serving(taking(schema))).await;
    let result = client.call_tool("tool", json!({ "d1": { "d7": {} } })).await;
    assert_eq!(result.unwrap().text(), "ran");
    assert_has(failure(client.call_tool("tool", json!({ "d1": { "d7": 0 } })).await), "d1.d7: ");
}

#[tokio::test(start_paused = true)]
async fn references_are_followed_through_a_large_or_deep_value() {
    let tree = json!({ "$ref": "#/$defs/tree" });
    let schema = json!({
        "type": "object",
        "properties": { "enum": tree },
        "$defs": { "tree": { "type": ["array", "integer"], "items": tree } },
    });
    let client = link(client(MODERN), &serving(taking(schema))).await;
    let deep = |leaf| (0..120).fold(leaf, |inner, _| json!([inner]));
    for value in [json!(vec![0; 60_000]), deep(json!(0))] {
        assert_eq!(client.call_tool("tool", json!({ "enum": value })).await.unwrap().text(), "ran");
    }
    let wrong = client.call_tool("tool", json!({ "enum": [0, [0, "one"]] })).await;
    assert_has(failure(wrong), "enum.1.1: must be an integer or an array");
}

#[tokio::test(start_paused = true)]
async fn a_wrong_result_is_a_warning_or_in_strict_mode_an_error() {
    let log = Log::start();
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let remote = json!({ "type": "object", "$ref": "https://example.invalid/a.json" });
    let structured = |n| CallToolResult::structured(json!({ "n": n }));
    let cases = [
        (&schema, structured(json!(1)), None),
        (&schema, CallToolResult::error("no"), None),
        (&schema, structured(json!("one")), Some("does not match its output schema: n: ")),
        (&schema, CallToolResult::from("1"), Some("has no structured content")),
        (&remote, structured(json!(1)), Some("cannot be checked")),
    ];
    let ways =
        ERAS.into_iter().flat_map(|era| ["plain", "followed", "detached"].map(|way| (era, way)));
    for (revision, way) in ways {
        for (schema, result, problem) in &cases {
            for strict in ["nobody", "server", "client"] {
                let case = format!("{revision} {way} {problem:?}, with {strict} strict");
                let (server, client) =
                    (server().tool(returning((*schema).clone())), client(revision));
                let server = if strict == "server" { server.strict_output() } else { server };
                let client = if strict == "client" { client.strict_output() } else { client };
                let client = link(client, &server.build().unwrap()).await;

                let arguments = json!({ "result": result });
                let outcome = match way {
                    "plain" => client.call_tool("tool", arguments).without_task().await,
                    "followed" => client.call_tool("tool", arguments).with_task().await,
                    _ => client.call_tool_as_task("tool", arguments).await.unwrap().result().await,
                };
                let log = log.take();
                match (problem, strict, outcome) {
                    (None, _, Ok(got)) | (_, "nobody", Ok(got)) => {
                        assert_eq!(got.structured_content, result.structured_content, "{case}");
                        let warnings = log.matches(problem.unwrap_or("WARN")).count();
                        assert_eq!(warnings, if problem.is_some() { 2 } else { 0 }, "{case}");
                    }
                    (Some(problem), "client", Err(CallError::OutputMismatch(why))) => {
                        assert_has(why, problem)
                    }
                    (
                        Some(problem),
                        "server",
                        Err(CallError::Rpc(error) | CallError::TaskFailed { error, .. }),
                    ) => {
                        assert_eq!(error.code, ErrorCode::INTERNAL_ERROR);
                        assert_has(error, problem);
                    }
                    (.., outcome) => panic!("{case}: {outcome:?}"),
                }
            }
        }
    }
}

#[tokio::test]
async fn choices_that_only_the_schema_knows_are_enforced() {
    #[derive(Deserialize, JsonSchema)]
    struct Open {
        #[schemars(extend("enum" = ["read", "write"]))]
        mode: String,
    }

    let tool = Tool::new("open", |_, Open { mode }| async { Ok(mode) });
    let client = link(client(MODERN), &serving(tool)).await;
    assert_eq!(client.call_tool("open", json!({ "mode": "read" })).await.unwrap().text(), "read");
    assert_has(failure(client.call_tool("open", json!({ "mode": "erase" })).await), "mode");
}

#[tokio::test(start_paused = true)]
async fn an_attached_tasks_result_is_checked_or_said_not_to_be() {
    let tool =
        Tool::new("count", |_, ()| async { Ok(CallToolResult::structured(json!({ "n": 1 }))) });
    let schema = json!({ "type": "object", "required": ["total"] });
    let server = serving(tool.output_schema(schema).task_optional());
    for revision in ERAS {
        let started =
            link(client(revision), &server).await.call_tool_as_task("count", ()).await.unwrap();
        let strict = link(client(revision).strict_output(), &server).await;
        let attached = strict.attach_task(started.id().unwrap());
        assert_has(attached.result().await.unwrap_err(), "cannot be checked");
        let attached = attached.for_tool(strict.list_tools().await.unwrap().remove(0));
        assert_has(attached.result().await.unwrap_err(), "total");
    }
}
