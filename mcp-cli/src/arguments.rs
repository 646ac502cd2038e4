//! Gives `key=value` arguments the types that a tool's schema asks for.

use std::{collections::BTreeMap, slice};

use mcp_tokio::{Json, JsonObject};
use serde_json::Value;

/// Values stay as text, so that a number of any size reaches the server as it was written.
pub(crate) type Arguments = BTreeMap<String, Json>;

/// A schema may refer to itself.
const MAX_BRANCHES: usize = 256;

pub(crate) fn typed(pairs: &[(String, String)], schema: &Value) -> Result<Arguments, String> {
    let mut arguments = JsonObject::new();
    for (key, text) in pairs {
        let shape = Shape::property(schema, key);
        let value = shape.read(text).or_else(|| Some(vec![shape.item().read(text)?].into()));
        let value = value.filter(|value| shape.admits(value)).ok_or_else(|| {
            format!("the argument `{key}` takes {}, which {text:?} is not", shape.describe())
        })?;
        match (arguments.get_mut(key), value) {
            (None, value) => _ = arguments.insert(key.clone(), value),
            (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
            (Some(_), _) => return Err(format!("the argument `{key}` is given twice")),
        }
    }
    Ok(arguments.into_iter().map(|(key, value)| (key, value.into())).collect())
}

/// Keys that may be misspelt. Most servers would ignore them in silence.
pub(crate) fn unknown<'a>(pairs: &'a [(String, String)], schema: &Value) -> Vec<&'a str> {
    let is_open = schema.get("additionalProperties").is_some_and(|others| *others != false);
    if is_open || schema.get("properties").is_none() {
        return Vec::new();
    }
    let keys = pairs.iter().map(|(key, _)| key.as_str());
    keys.filter(|key| Shape::property(schema, key).branches.is_empty()).collect()
}

/// The schemas that a value may follow, with references and alternatives spread out.
struct Shape<'a> {
    root: &'a Value,
    branches: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    fn new(root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut branches = Vec::from_iter(schemas);
        for next in 0..MAX_BRANCHES {
            let Some(&schema) = branches.get(next) else { break };
            let target =
                schema["$ref"].as_str().and_then(|uri| root.pointer(uri.strip_prefix('#')?));
            let parts = ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array());
            branches.extend(target.into_iter().chain(parts.flatten()).take(MAX_BRANCHES));
        }
        Self { root, branches }
    }

    fn property(root: &'a Value, key: &str) -> Self {
        Self::new(root, [root]).part(|object| object.get("properties")?.get(key))
    }

    fn part(&self, select: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        Self::new(self.root, self.branches.iter().copied().filter_map(select))
    }

    fn item(&self) -> Self {
        self.part(|list| list.get("items"))
    }

    /// JSON where the schema admits that, and otherwise a string.
    fn read(&self, text: &str) -> Option<Value> {
        let string = Some(text.into()).filter(|string| self.admits(string));
        match serde_json::from_str(text).ok().filter(|json| self.admits(json)) {
            // Quotes and the word "null" are ordinary text too.
            Some(json @ (Value::String(_) | Value::Null)) => string.or(Some(json)),
            json => json.or(string),
        }
    }

    fn admits(&self, value: &Value) -> bool {
        let (types, own) = (self.types(), type_of(value));
        types.is_empty() || types.contains(&own) || (own == "integer" && types.contains(&"number"))
    }

    fn types(&self) -> Vec<&'a str> {
        let mut types = Vec::new();
        for schema in &self.branches {
            types.extend(one_or_many(&schema["type"]).iter().filter_map(Value::as_str));
            let constants = schema.get("enum").into_iter().flat_map(one_or_many);
            types.extend(constants.chain(schema.get("const")).map(type_of));
        }
        types.sort_unstable();
        types.dedup();
        types
    }

    fn describe(&self) -> String {
        let words = self.types().into_iter().map(|name| match name {
            "array" => format!("a list of {}s", self.item().types().join("s or ")),
            "boolean" => "true or false".into(),
            "integer" => "an integer".into(),
            "object" => "a JSON object".into(),
            "null" => name.into(),
            _ => format!("a {name}"),
        });
        words.collect::<Vec<_>>().join(" or ")
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(slice::from_ref(value), Vec::as_slice)
}

fn type_of(value: &Value) -> &str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(property: Value, texts: &[&str]) -> Result<Value, String> {
        let definitions = json!({ "n": { "type": "integer" }, "loop": { "$ref": "#/$defs/loop" } });
        let schema = json!({ "properties": { "k": property }, "$defs": definitions });
        let pairs = texts.iter().map(|text| ("k".into(), text.to_string())).collect::<Vec<_>>();
        Ok(json!(typed(&pairs, &schema)?["k"]))
    }

    #[test]
    fn a_value_takes_its_schemas_type() {
        let optional = |schema| json!({ "anyOf": [schema, { "type": "null" }] });
        for (schema, text, expected) in [
            (json!({ "type": "string" }), "42", json!("42")),
            (json!({ "type": "string" }), "", json!("")),
            (json!({ "type": "string" }), "\"q\"", json!("\"q\"")),
            (json!({ "type": ["string", "null"] }), "null", json!("null")),
            (json!({ "type": ["string", "integer"] }), "7", json!(7)),
            (json!({ "type": ["string", "integer"] }), "007", json!("007")),
            (json!({ "type": "number" }), "-2", json!(-2)),
            (json!({ "type": "number" }), "2.5", json!(2.5)),
            (json!({ "type": "boolean" }), "false", json!(false)),
            (json!({ "type": "object" }), r#"{"a":1}"#, json!({ "a": 1 })),
            (json!({ "enum": ["1", "2"] }), "1", json!("1")),
            (optional(json!({ "$ref": "#/$defs/n" })), "3", json!(3)),
            (optional(json!({ "$ref": "#/$defs/n" })), "null", json!(null)),
            (json!({ "$ref": "#/$defs/loop" }), "true", json!(true)),
            (json!({}), "words", json!("words")),
        ] {
            assert_eq!(read(schema.clone(), &[text]), Ok(expected), "{text} as {schema}");
        }
    }

    #[test]
    fn a_repeated_key_makes_a_list() {
        let list = |item| json!({ "type": "array", "items": { "type": item } });
        assert_eq!(read(list("string"), &["1"]), Ok(json!(["1"])));
        assert_eq!(read(list("integer"), &["1", "[2,3]"]), Ok(json!([1, 2, 3])));
        assert_eq!(
            read(list("integer"), &["x"]).unwrap_err(),
            "the argument `k` takes a list of integers, which \"x\" is not"
        );
    }

    #[test]
    fn mistakes_name_the_argument() {
        let integer = || json!({ "type": "integer" });
        assert_eq!(
            read(integer(), &["1.5"]).unwrap_err(),
            "the argument `k` takes an integer, which \"1.5\" is not"
        );
        assert_eq!(read(integer(), &["1", "2"]).unwrap_err(), "the argument `k` is given twice");
    }
}
