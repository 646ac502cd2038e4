//! Tool lists as function definitions.

use std::collections::HashSet;

use mcp_service::{Functions, Provider, types::Tool};
use serde_json::{Value, json};

use Provider::*;

const PROVIDERS: [Provider; 4] = [OpenAi, OpenAiResponses, Anthropic, Gemini];

#[test]
fn each_provider_has_its_envelope() {
    let s = object(json!({ "q": { "type": "string" } }));
    let function = json!({ "name": "find", "description": "Finds.", "parameters": s });
    let expected = [
        json!({ "type": "function", "function": function }),
        json!({ "type": "function", "name": "find", "description": "Finds.", "parameters": s, "strict": false }),
        json!({ "name": "find", "description": "Finds.", "input_schema": s }),
        json!({ "name": "find", "description": "Finds.", "parametersJsonSchema": s }),
    ];
    for (provider, expected) in PROVIDERS.into_iter().zip(expected) {
        let functions = Functions::new(provider, [tool("find", &s).description("Finds.")]);
        assert_eq!(functions.definitions(), [expected]);
        assert!(functions.resolve("lose").is_none());
    }
}

#[test]
fn a_name_changes_only_where_it_is_refused() {
    let cases = [
        ("get-user_2".into(), [true, true, true, true]),
        ("a.b:c".into(), [false, false, false, true]),
        ("2fa".into(), [true, true, true, false]),
        ("x".repeat(64), [true, true, true, true]),
        ("x".repeat(65), [false, false, true, true]),
        ("x".repeat(128), [false, false, true, true]),
        ("x".repeat(129), [false; 4]),
        ("天気 /".repeat(50), [false; 4]),
        (String::new(), [false; 4]),
    ];
    for (name, kept) in cases {
        for (provider, kept) in PROVIDERS.into_iter().zip(kept) {
            let exported = names(provider, &[named(&name)]);
            assert_eq!(exported[0] == name, kept, "{provider:?} {name}");
            assert_eq!(names(provider, &[named(&exported[0])]), exported, "it is valid");
        }
    }
}

#[test]
fn names_depend_on_neither_order_nor_other_tools() {
    let twin = |text| named("twin").description(text);
    let mut tools = vec![named("a.b"), named("a/b"), named("a_b"), twin("one"), twin("two")];
    let mut before = names(OpenAi, &tools);
    assert_eq!([&before[0], &before[2]], ["a_b_8b6acad5", "a_b"]);
    assert_eq!(names(OpenAi, &tools[..1]), before[..1]);
    tools.reverse();
    before.reverse();
    tools.push(named("other"));
    assert_eq!(names(OpenAi, &tools)[..5], before);
}

#[test]
fn copies_and_lookalikes_get_names_of_their_own() {
    let mut tools = vec![named("a.b"); 5_000];
    tools.extend(names(OpenAi, &tools).iter().map(|name| named(name)));
    assert_eq!(HashSet::<_>::from_iter(names(OpenAi, &tools)).len(), 10_000);
}

#[test]
fn a_long_description_goes_on_in_the_schema() {
    let long = named("t").description("é".repeat(1024) + "rest");
    let functions = Functions::new(OpenAi, [long]);
    let function = &functions.definitions()[0]["function"];
    assert_eq!(function["description"], "é".repeat(1024));
    assert_eq!(function["parameters"]["description"], "rest");
}

#[test]
fn every_provider_gets_a_well_formed_schema() {
    let cases = json!([
        [true, {}],
        [false, { "description": "Not allowed." }],
        [{ "type": "array" }, { "type": "array", "items": {} }],
        [{ "type": "object", "x-a": 1, "$id": "b" }, { "type": "object", "properties": {} }],
        [{ "type": "array", "items": [{}] }, { "type": "array", "prefixItems": [{}], "items": {} }],
        [{ "type": "any", "required": true }, { "description": "type: \"any\"\nrequired: true" }],
        [{ "pattern": "^a", "description": "Id." }, { "description": "Id.\npattern: \"^a\"" }],
        [{ "$ref": "#/nowhere" }, { "description": "$ref: \"#/nowhere\"" }],
        [{ "anyOf": [], "enum": 1 }, { "description": "anyOf: []\nenum: 1" }],
        [
            { "patternProperties": {}, "additionalProperties": false },
            { "description": "patternProperties: {}\nadditionalProperties: false" },
        ],
    ]);
    for provider in PROVIDERS {
        check_properties(provider, &cases);
        assert_eq!(export(provider, &json!({})), object(json!({})));
    }
}

#[test]
fn gemini_gets_its_subset_and_the_others_the_original() {
    let cases = json!([
        [{ "required": ["a"] }, { "type": "object", "properties": { "a": {} }, "required": ["a"] }],
        [{ "const": "a" }, { "type": "string", "enum": ["a"] }],
        [{ "type": "integer", "enum": [1, 2] }, { "type": "integer", "description": "enum: [1,2]" }],
        [{ "format": "uri", "maxItems": 9 }, { "description": "format: \"uri\"\nmaxItems: 9" }],
        [
            { "type": ["array", "null"], "items": { "type": "string" }, "title": "T" },
            { "title": "T", "anyOf": [{ "type": "array", "items": { "type": "string" } }, { "type": "null" }] },
        ],
        [
            { "allOf": [{ "minimum": 1 }, { "minimum": 2, "maximum": 3 }] },
            { "minimum": 1, "maximum": 3, "description": "minimum: 2" },
        ],
    ]);
    check_properties(Gemini, &cases);
    let same = cases.as_array().unwrap().iter().map(|case| json!([case[0], case[0]])).collect();
    [OpenAi, OpenAiResponses, Anthropic].into_iter().for_each(|p| check_properties(p, &same));
}

#[test]
fn properties_may_be_named_like_keywords() {
    let schema = object(json!({ "$ref": {}, "type": {}, "const": {}, "description": {} }));
    assert_eq!(export(Gemini, &schema), schema);
}

#[test]
fn recursion_is_kept_or_cut() {
    let node = object(json!({ "next": { "$ref": "#/$defs/Node" } }));
    let mut schema = node.clone();
    schema["$defs"] = json!({ "Node": node });
    assert_eq!(export(Anthropic, &schema), schema);

    let cut = &export(Gemini, &schema)["properties"]["next"]["properties"]["next"];
    assert_eq!(cut["type"], "object");
    assert!(cut["description"].as_str().unwrap().contains("Recursive"));
}

#[test]
fn references_lead_to_definitions_that_exist() {
    let mut schema =
        object(json!({ "a": { "$ref": "#/definitions/A" }, "b": { "$ref": "#/$defs/Loop" } }));
    schema["definitions"] = json!({ "A": { "type": "array" } });
    schema["$defs"] = json!({ "Loop": { "$ref": "#/$defs/Loop" } });
    let exported = export(OpenAi, &schema);
    assert_eq!(exported["properties"]["a"]["$ref"], "#/$defs/ref.0");
    assert_eq!(exported["$defs"]["ref.0"], json!({ "type": "array", "items": {} }));
    assert!(exported["$defs"]["Loop"].get("$ref").is_none());
}

#[test]
fn the_top_is_one_object() {
    let variant = |kind: &str| {
        let properties = json!({ "kind": { "type": "string", "enum": [kind] }, kind: {} });
        json!({ "properties": properties, "required": ["kind", kind] })
    };
    let schema = json!({
        "allOf": [{ "properties": { "id": {} }, "required": ["id"] }],
        "oneOf": [{ "$ref": "#/$defs/A" }, variant("b")],
        "$defs": { "A": variant("a") },
    });
    let kinds = ["a", "b"].map(|kind| variant(kind)["properties"]["kind"].take());
    let mut expected = object(json!({ "id": {}, "kind": { "anyOf": kinds }, "a": {}, "b": {} }));
    expected["required"] = json!(["id", "kind"]);
    expected["description"] = format!("oneOf: {}", json!([variant("a"), variant("b")])).into();
    for provider in PROVIDERS {
        assert_eq!(export(provider, &schema), expected);
    }
}

#[test]
fn anthropic_is_told_of_arguments_that_it_would_refuse() {
    let mut schema = object(json!({ "a.b": {}, "filter[id]": { "type": "string" } }));
    schema["additionalProperties"] = false.into();
    let mut expected = object(json!({ "a.b": {} }));
    expected["description"] = r#"Further properties: {"filter[id]":{"type":"string"}}"#.into();
    assert_eq!(export(Anthropic, &schema), expected);
    assert_eq!(export(OpenAi, &schema), schema);
}

#[test]
fn expansion_is_bounded_and_spares_the_other_arguments() {
    let links: [fn(Value) -> Value; 4] = [
        |next| next,
        |next| object(json!({ "a": next, "b": next, "c": next })),
        |next| json!({ "allOf": [next, next, next] }),
        // A note of a note doubles its backslashes.
        |next| json!({ "anyOf": [{ "pattern": "\\" }], "allOf": [{ "anyOf": [next] }] }),
    ];
    for link in links {
        let to = |n: usize| json!({ "$ref": format!("#/$defs/{n}") });
        let mut schema = object(json!({ "first": to(0), "last": { "type": "string" } }));
        schema["$defs"] = (0..500).map(|n| (n.to_string(), link(to(n + 1)))).collect();
        for provider in PROVIDERS {
            let exported = export(provider, &schema);
            assert!(exported.to_string().len() < 512 << 10);
            assert_eq!(exported["properties"]["last"]["type"], "string");
        }
    }
}

#[test]
fn a_huge_tool_is_exported_in_outline() {
    let huge = "x".repeat(1 << 20);
    let tools = [tool("t", &object(json!({ &huge: {} }))).description(huge)];
    for provider in PROVIDERS {
        assert!(
            Functions::new(provider, tools.clone()).definitions()[0].to_string().len() < 20_000
        );
    }
}

/// Each case is the schema of a property, and what becomes of it.
fn check_properties(provider: Provider, cases: &Value) {
    for case in cases.as_array().unwrap() {
        let exported = export(provider, &object(json!({ "p": case[0] })));
        assert_eq!(exported["properties"]["p"], case[1], "{provider:?} {}", case[0]);
    }
}

fn export(provider: Provider, schema: &Value) -> Value {
    let functions = Functions::new(provider, [tool("t", schema)]);
    let path = match provider {
        OpenAi => "/function/parameters",
        OpenAiResponses => "/parameters",
        Anthropic => "/input_schema",
        _ => "/parametersJsonSchema",
    };
    functions.definitions()[0].pointer(path).unwrap().clone()
}

/// Also checks that each leads back to its tool.
fn names(provider: Provider, tools: &[Tool]) -> Vec<String> {
    let functions = Functions::new(provider, tools.to_vec());
    let name = |(definition, tool): (&Value, &Tool)| {
        let name = definition.get("function").unwrap_or(definition)["name"].as_str().unwrap();
        assert_eq!(functions.resolve(name), Some(tool));
        name.to_owned()
    };
    functions.definitions().iter().zip(tools).map(name).collect()
}

fn named(name: &str) -> Tool {
    tool(name, &json!({}))
}

fn tool(name: &str, schema: &Value) -> Tool {
    Tool::new(name, schema.as_object().unwrap().clone())
}

fn object(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}
