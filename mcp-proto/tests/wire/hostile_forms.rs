//! A small form from a peer must not cost much time or memory.

use std::time::Duration;

use mcp_proto::{Field, Form, JsonObject};
use serde_json::{Value, json};

use crate::decode;

/// The limit suits a debug build on a busy machine.
#[expect(clippy::disallowed_types, reason = "the time taken is what is tested")]
fn promptly<T>(work: impl FnOnce() -> T) -> T {
    let start = std::time::Instant::now();
    let result = work();
    assert!(start.elapsed() < Duration::from_secs(10), "took {:?}", start.elapsed());
    result
}

fn repeated(count: usize, value: &Value) -> JsonObject {
    (0..count).map(|index| (index.to_string(), value.clone())).collect()
}

#[test]
fn expansion_is_cut_short() {
    let reference = json!({ "$ref": "#/$defs/x" });
    let large = json!({ "type": "string", "description": "a".repeat(500_000) });
    let wrapped = (0..15).fold(large.clone(), |inner, _| json!({ "allOf": [inner] }));
    let mut doubling = (0..15)
        .map(|level| (level.to_string(), json!({ "$ref": format!("#/$defs/{}", level + 1) })))
        .map(|(name, next)| (name, json!({ "anyOf": vec![next; 50] })))
        .collect::<JsonObject>();
    doubling.insert("3".into(), json!({ "const": "a" }));

    for (case, schema) in [
        ("loop", json!({ "$defs": { "x": reference }, "properties": { "a": reference } })),
        ("fan", json!({ "$defs": doubling, "properties": { "a": { "$ref": "#/$defs/0" } } })),
        ("copies", json!({ "$defs": { "x": large }, "properties": repeated(5000, &reference) })),
        ("wrappers", json!({ "properties": { "a": wrapped } })),
        ("fields", json!({ "properties": repeated(20_000, &json!({ "type": "string" })) })),
        ("size", json!({ "properties": {}, "description": "a".repeat(5 << 20) })),
    ] {
        let error = promptly(|| decode::<Form>(&schema)).err().map(|error| error.to_string());
        assert!(error.is_some_and(|error| error.contains("too large")), "{case}");
    }
}

#[test]
fn a_long_list_of_required_names_is_read_once() {
    let properties = repeated(10_000, &json!({ "type": ["string", "null"] }));
    let schema = json!({ "properties": properties, "required": vec!["9999"; 300_000] });
    promptly(|| {
        let form = decode::<Form>(&schema).unwrap();
        assert!(form.fields().all(|(name, _)| !form.is_required(name)));
    });
}

#[test]
fn a_peer_cannot_supply_both_a_pattern_and_the_text_to_match() {
    let (pattern, text) = ("(?:a?){2000}b", "a".repeat(100_000));
    for field in [
        json!({ "type": "string", "pattern": pattern, "default": text }),
        json!({ "type": "string", "pattern": pattern, "enum": [text] }),
    ] {
        let field = decode::<Field>(&field).unwrap();
        assert_eq!(promptly(|| field.check(&text.as_str().into())), Ok(()));
    }
}

#[test]
fn a_costly_pattern_is_not_run() {
    for pattern in ["(?:(?:a{999}){999}){999}".into(), "()".repeat(2000) + "a", "(".repeat(100_000)]
    {
        let field = Field::string().pattern(&pattern);
        assert_eq!(promptly(|| field.check(&"b".into())), Ok(()));
        assert!(Form::builder().required("a", field).build().is_err());
    }
    let backtracking = Field::string().pattern("^(a+)+$");
    assert!(promptly(|| backtracking.check(&("a".repeat(10_000) + "b").into())).is_err());
}

#[test]
fn errors_stay_short() {
    let field = Field::select((0..100).map(|index| format!("{index}{}", "a".repeat(5000))));
    assert!(field.check(&"b".into()).unwrap_err().to_string().len() < 5000);
}
