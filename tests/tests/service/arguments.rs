//! A tool runs if and only if its arguments match the schema that it publishes.

#![expect(dead_code, reason = "the fields are there for their schemas")]

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    net::{IpAddr, Ipv4Addr},
    num::NonZeroI8,
};

use mcp_tokio::{Client, ErrorCode, Prompt, ResourceTemplate, Structured, Tool};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Debug, Deserialize, JsonSchema)]
struct One<T> {
    a: T,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Unit {
    A,
    B,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Mixed {
    /// A comment changes how a variant is spelt.
    A,
    B(u8),
    C {
        a: bool,
    },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "t")]
enum Tagged {
    A,
    B { a: u8 },
    C { a: Box<Tagged> },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Untagged {
    Number(u8),
    List(Vec<Untagged>),
    Struct { a: Unit },
}

/// A tool that shows what it has read.
fn showing<A: DeserializeOwned + JsonSchema + Debug>() -> Tool {
    Tool::new("tool", |_, arguments: A| std::future::ready(Ok(format!("{arguments:?}"))))
}

async fn calling<A: DeserializeOwned + JsonSchema + Debug>() -> Client {
    link(client(MODERN).look_up_tools(false), &serving(showing::<A>())).await
}

/// What the tool read, or why it did not. The arguments are sent as they are written.
async fn read<A: DeserializeOwned + JsonSchema + Debug>(arguments: &str) -> String {
    let params = format!(r#"{{"name":"tool","arguments":{arguments}}}"#);
    let params = params.parse::<mcp_tokio::Json>().unwrap();
    let response = calling::<A>().await.request_raw("tools/call", params).await.unwrap();
    let result = response.json().parse::<mcp_tokio::types::CallToolResult>().unwrap();
    assert_eq!(result.failed(), result.text().starts_with("invalid arguments: "));
    result.text().replace("invalid arguments: ", "")
}

fn samples() -> Vec<Value> {
    let values = json!([
        null, true, 0, 1, 1.0, 1.5, -1, 255, 256, 4_294_967_296_u64, "", "A", "Z", "1", "10.0.0.1",
        [], [1], [1, 1], [1, 2], [1.0, true], ["A"], [[1]], [true],
        {}, { "a": 1 }, { "a": 256 }, { "a": "A" }, { "a": null }, { "a": true }, { "a": 1, "z": 1 },
        { "1": 1 }, { "A": null }, { "A": 1 }, { "B": 1 }, { "B": 1, "C": 1 }, { "C": { "a": true } },
        { "C": [true] }, { "t": "A" }, { "t": "B", "a": 1.0 }, { "t": "B" }, { "t": 1, "a": 1 },
        { "t": "C", "a": { "t": "A" } }, { "t": "C", "a": ["A"] },
    ]);
    let values = values.as_array().unwrap();
    let alone = values.iter().filter(|value| value.is_object()).cloned();
    let inside = values.iter().flat_map(|it| [json!({ "a": it }), json!({ "a": 1, "b": it })]);
    alone.chain(inside).collect()
}

async fn agrees_with_the_validator(tool: Tool, case: &str) {
    // A client that knew the tool would not send some of the samples.
    let server = serving(tool);
    let tools = link(client(MODERN), &server).await.list_tools().await.unwrap();
    let client = link(client(MODERN).look_up_tools(false), &server).await;
    let schema = json!(tools[0].input_schema);
    let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
    let mut verdicts = BTreeSet::new();
    for arguments in samples() {
        let params = json!({ "name": "tool", "arguments": arguments });
        let result = client.request_raw("tools/call", params).await.unwrap();
        let ran = result.json().get("isError").is_none();
        assert_eq!(ran, validator.is_valid(&arguments), "{case}: {arguments}: {}", result.json());
        verdicts.insert(ran);
    }
    assert_eq!(verdicts.len(), 2, "{case}: the samples are all valid, or none is");
}

macro_rules! agree {
    ($($type:ty),* $(,)?) => {
        for (tool, case) in [$((showing::<$type>(), stringify!($type))),*] {
            agrees_with_the_validator(tool, case).await;
        }
    };
}

#[tokio::test(start_paused = true)]
async fn types_take_what_their_schemas_do() {
    agree! {
        One<bool>, One<u8>, One<u32>, One<i32>, One<u64>, One<i128>, One<f64>, One<String>,
        One<char>, One<NonZeroI8>, One<Ipv4Addr>, One<Value>, One<Option<u8>>, One<Vec<u8>>,
        One<[u8; 2]>, One<(u8, bool)>, One<BTreeSet<u8>>, One<BTreeMap<u32, u8>>,
        One<BTreeMap<String, u8>>, One<One<u8>>, One<Option<One<u8>>>, One<Vec<One<u8>>>,
        One<Unit>, One<Option<Unit>>, One<Mixed>, One<Option<Mixed>>, One<Tagged>, One<Untagged>,
        Tagged, BTreeMap<String, u8>,
    }
}

fn anything<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    Value::deserialize(deserializer).map(|_| 0)
}

#[derive(Debug, Deserialize)]
struct ByHand(String);

impl JsonSchema for ByHand {
    fn schema_name() -> Cow<'static, str> {
        "ByHand".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": ["A"] })
    }
}

#[tokio::test(start_paused = true)]
async fn every_attribute_is_enforced() {
    macro_rules! structs {
        ($($(#[$outer:meta])* $name:ident $fields:tt)*) => {
            $(#[derive(Debug, Deserialize, JsonSchema)] $(#[$outer])* struct $name $fields)*
            agree!($($name),*);
        };
    }

    fn require_a(schema: &mut Schema) {
        schema.insert("required".into(), json!(["a"]));
    }

    #[derive(Debug, Deserialize, JsonSchema)]
    enum Open {
        #[serde(alias = "Z")]
        A,
        #[serde(other)]
        Unknown,
    }

    structs! {
        Required { #[schemars(required)] a: Option<u8> }
        #[schemars(deny_unknown_fields)] Closed { a: u8 }
        With { #[schemars(with = "Unit")] a: String }
        SchemaWith { #[schemars(schema_with = "u8::json_schema")] a: Value }
        Extended { #[schemars(extend("const" = 1))] a: u8 }
        #[schemars(transform = require_a)] Transformed { a: Option<u8> }
        Named { a: ByHand }
        Ranged { #[schemars(range(min = 1, max = 255))] a: u32 }
        Formatted { #[schemars(extend("format" = "ipv4"))] a: String }
        Defaulted { #[serde(default)] #[schemars(!default)] a: u8 }
        Aliased { #[serde(alias = "B")] a: u8 }
        Other { a: Open }
        Lax { #[serde(deserialize_with = "anything")] a: u8 }
        Flattened { #[serde(flatten)] inner: One<u8>, b: Option<bool> }
        OptionallyFlattened { #[serde(flatten)] inner: Option<One<u8>> }
        Rest { a: u8, #[serde(flatten)] rest: BTreeMap<String, bool> }
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_says_what_the_field_may_be() {
    assert_eq!(read::<One<u8>>("{}").await, r#""a" is required"#);
    assert_eq!(read::<One<u32>>(r#"{"a":5e9}"#).await, "a: must be at most 4294967295");
    assert_eq!(read::<One<Option<bool>>>(r#"{"a":1}"#).await, "a: must be a boolean or null");
    assert_eq!(read::<One<One<u8>>>(r#"{"a":[1]}"#).await, "a: must be an object");
    assert_eq!(read::<One<Unit>>(r#"{"a":{"A":null}}"#).await, r#"a: must be "A" or "B""#);
    assert_eq!(read::<One<Ipv4Addr>>(r#"{"a":"x"}"#).await, "a: must be an IPv4 address");
    assert_eq!(read::<One<IpAddr>>(r#"{"a":"x"}"#).await, "a: invalid IP address syntax");

    // A `char` has a length, which brings in the other validator.
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Rich<T> {
        a: T,
        b: Option<char>,
    }

    for (value, why) in [
        (r#"{"t":"D"}"#, r#"a.t: must be "A", "B" or "C""#),
        (r#"{}"#, r#"a: "t" is required"#),
        (r#"{"t":"B"}"#, r#"a: "a" is required"#),
        (r#"{"t":"C","a":{"t":"B","a":"1"}}"#, "a.a.a: must be an integer"),
        ("1", "a: must be an object or null"),
    ] {
        let arguments = format!(r#"{{"a":{value}}}"#);
        assert_eq!(read::<One<Option<Tagged>>>(&arguments).await, why);
        assert_eq!(read::<Rich<Option<Tagged>>>(&arguments).await, why);
    }
    assert_eq!(read::<One<Mixed>>(r#"{"a":"D"}"#).await, r#"a: must be "A" or an object"#);
    assert_eq!(read::<Rich<Mixed>>(r#"{"a":{"D":1}}"#).await, r#"a: "B" or "C" is required"#);
}

#[tokio::test(start_paused = true)]
async fn a_member_given_twice_is_refused() {
    let twice = r#""a" must be given only once"#;
    assert_eq!(read::<One<u8>>(r#"{"a":1,"\u0061":2}"#).await, twice);
    assert_eq!(read::<One<u8>>(r#"{"a":1,"a":2}"#).await, twice);
    assert_eq!(read::<One<Value>>(r#"{"a":[{"a":1,"a":2}]}"#).await, format!("a[0]: {twice}"));
}

#[tokio::test(start_paused = true)]
async fn an_object_cannot_pass_for_the_json_in_its_string() {
    let wire = Wire::forging(r#"{"x":1}"#, r#"{"\u0024serde_json::private::RawValue":"null"}"#);
    for tool in [showing::<One<Option<u8>>>(), showing::<One<Option<One<Option<u8>>>>>()] {
        let client = wire.link(client(MODERN), &serving(tool)).await;
        let result = client.call_tool("tool", json!({ "a": { "x": 1 } })).await;
        assert_has(failure(result), "not allowed");
    }
}

#[tokio::test(start_paused = true)]
async fn an_integer_is_read_exactly_however_it_is_written() {
    for (written, meant) in [
        ("-0.0", "0"),
        ("1200e-2", "12"),
        ("9007199254740993.0", "9007199254740993"),
        ("-1E+30", "-1000000000000000000000000000000"),
        ("170141183460469231731687303715884105727", "170141183460469231731687303715884105727"),
    ] {
        let read = read::<One<(String, i128)>>(&format!(r#"{{"a":["\"1.0\\",{written}]}}"#)).await;
        assert_eq!(read, format!(r#"One {{ a: ("\"1.0\\", {meant}) }}"#));
    }
    for beyond in ["-9223372036854775809", "9223372036854775808", "1e300"] {
        assert_has(read::<One<i64>>(&format!(r#"{{"a":{beyond}}}"#)).await, "expected i64");
    }
}

#[tokio::test(start_paused = true)]
async fn an_alias_is_held_to_the_schema_of_its_field() {
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Page {
        #[serde(alias = "count")]
        #[schemars(range(max = 9))]
        limit: Option<u8>,
        #[serde(alias = "then")]
        next: Option<Box<Page>>,
    }

    #[derive(Debug, Deserialize, JsonSchema)]
    struct Search {
        #[serde(flatten)]
        page: Page,
    }

    assert_eq!(read::<Page>(r#"{"count":9,"z":0}"#).await, "Page { limit: Some(9), next: None }");
    assert_eq!(read::<Page>(r#"{"z":0,"count":10}"#).await, "limit: must be at most 9");
    assert_eq!(read::<Page>(r#"{"then":{"count":10}}"#).await, "next.limit: must be at most 9");
    assert_eq!(read::<Search>(r#"{"count":10}"#).await, "limit: must be at most 9");
    let in_list = read::<One<Vec<Page>>>(r#"{"a":[{},{"count":10}]}"#).await;
    assert_eq!(in_list, "a.1.limit: must be at most 9");

    #[derive(Debug, Deserialize, JsonSchema)]
    #[serde(tag = "t")]
    enum Action {
        Read(Page),
        Stat { count: u8 },
    }

    assert_eq!(read::<Action>(r#"{"t":"Read","count":10}"#).await, "limit: must be at most 9");
}

#[tokio::test(start_paused = true)]
async fn a_deep_enum_is_checked_without_trying_every_variant_at_every_level() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[serde(tag = "t")]
    enum Term {
        Not { of: Box<Term> },
        Maybe { of: Box<Term> },
        True,
    }

    let deep = (0..40).fold(json!({ "t": "True" }), |of, _| json!({ "of": of, "t": "Maybe" }));
    assert_eq!(read::<Term>(&deep.to_string()).await.matches("Maybe").count(), 40);
}

#[tokio::test(start_paused = true)]
async fn explaining_a_mistake_does_not_copy_it_for_every_variant_at_every_level() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[serde(tag = "t")]
    enum Term {
        Not { of: Box<Term> },
        Maybe { of: Box<Term> },
        Letter { letter: char },
    }

    let wrong = json!({ "t": "Letter", "letter": vec![0; 1000] });
    let deep = (0..8).fold(wrong, |of, _| json!({ "of": of, "t": "Maybe" }));
    assert_has(read::<Term>(&deep.to_string()).await, "finding where takes too much work");
}

#[tokio::test(start_paused = true)]
async fn prompts_and_templates_keep_to_their_types_schemas() {
    #[derive(Deserialize, JsonSchema)]
    struct Name {
        #[schemars(required, regex(pattern = "^[a-z]+$"))]
        name: Option<String>,
    }

    let greet = |_, Name { name }| async { Ok(name.unwrap()) };
    let server = server()
        .prompt(Prompt::new("greet", greet))
        .resource_template(ResourceTemplate::new("user://{name}", "user", greet));
    let client = link(client(MODERN), &server.build().unwrap()).await;
    client.get_prompt("greet", &[("name", "ann")]).await.unwrap();
    client.read_resource("user://ann").await.unwrap();
    assert_eq!(code(client.get_prompt("greet", &[]).await), ErrorCode::INVALID_PARAMS);
    assert_has(client.read_resource("user://..%2F").await.unwrap_err(), "name: ");
}

#[tokio::test(start_paused = true)]
async fn derived_schemas_say_only_what_every_client_understands() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct All {
        small: i8,
        #[schemars(range(min = 1))]
        medium: u32,
        large: u64,
        huge: i128,
        address: IpAddr,
        any: Value,
        list: Vec<Value>,
    }

    #[derive(Serialize, JsonSchema)]
    #[serde(tag = "t")]
    enum Outcome {
        Found { count: u16 },
    }

    let server = server()
        .tool(Tool::new("all", |_, all: All| async { Ok(Structured(all)) }))
        .tool(Tool::new("enum", |_, ()| async { Ok(Structured(Outcome::Found { count: 1 })) }));
    let expected = json!({
        "small": { "type": "integer", "minimum": -128, "maximum": 127 },
        "medium": { "type": "integer", "minimum": 1, "maximum": u32::MAX },
        "large": { "type": "integer", "minimum": 0 },
        "huge": { "type": "integer" },
        "address": { "type": "string", "description": "Format: ip" },
        "any": {},
        "list": { "type": "array", "items": {} },
    });
    let server = server.build().unwrap();
    for revision in ERAS {
        let tools = json!(link(client(revision), &server).await.list_tools().await.unwrap());
        assert_eq!(tools[0]["inputSchema"]["properties"], expected);
        assert_eq!(tools[0]["outputSchema"]["properties"], expected);
        assert_eq!(tools[1]["outputSchema"]["type"], "object");
    }
}
