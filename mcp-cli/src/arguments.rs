//! Gives `key=value` arguments the types that a tool's schema asks for.

use std::{collections::BTreeMap, slice};

use mcp_tokio::Json;
use serde_json::Value;

/// Values stay as text, so that a number of any size reaches the server as it was written.
pub(crate) type Arguments = BTreeMap<String, Json>;

/// A schema may refer to itself.
const MAX_BRANCHES: usize = 256;

pub(crate) fn typed(pairs: &[(String, String)], schema: &Value) -> Result<Arguments, String> {
    let mut texts = BTreeMap::<&str, Vec<&str>>::new();
    pairs.iter().for_each(|(key, text)| texts.entry(key).or_default().push(text));
    let each =
        texts.into_iter().map(|(key, texts)| match Shape::property(schema, key).read_all(&texts) {
            Ok(value) => Ok((key.into(), value)),
            Err(problem) => Err(format!("the argument `{key}` {problem}")),
        });
    each.collect()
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

    /// One value, or else a list, to which each text adds an item or a list of them.
    fn read_all(&self, texts: &[&str]) -> Result<Json, String> {
        if let [text] = texts
            && let Some(value) = self.read(text)
        {
            return Ok(value);
        }
        let misfit = |text| format!("takes {}, which {text:?} is not", self.describe());
        if !self.allows("array") {
            return Err(if let [text] = texts { misfit(text) } else { "is given twice".into() });
        }
        let mut items = Vec::new();
        for text in texts {
            match self.read(text).and_then(|list| list.parse::<Vec<Json>>().ok()) {
                Some(more) => items.extend(more),
                None => items.push(self.item().read(text).ok_or_else(|| misfit(text))?),
            }
        }
        Json::new(&items).map_err(|error| error.to_string())
    }

    /// JSON where the schema admits that, and otherwise a string.
    fn read(&self, text: &str) -> Option<Json> {
        let string = self.allows("string").then(|| Value::from(text).into());
        match text.parse::<Json>().ok().filter(|json| self.admits(json)) {
            // Quotes and the word "null" are ordinary text too.
            Some(json) if matches!(type_of(json.as_str()), "string" | "null") => {
                string.or(Some(json))
            }
            json => json.or(string),
        }
    }

    fn admits(&self, json: &Json) -> bool {
        // In a list of lists, `[1,2]` is one item.
        let is_too_flat = |items: Vec<Json>| {
            self.item().types() == ["array"] && items.iter().any(|i| type_of(i.as_str()) != "array")
        };
        self.allows(type_of(json.as_str())) && !json.parse().is_ok_and(is_too_flat)
    }

    fn allows(&self, name: &str) -> bool {
        let types = self.types();
        types.is_empty()
            || types.contains(&name)
            || (name == "integer" && types.contains(&"number"))
    }

    fn types(&self) -> Vec<&'a str> {
        let mut types = Vec::new();
        for schema in &self.branches {
            types.extend(one_or_many(&schema["type"]).iter().filter_map(Value::as_str));
            let constants = schema.get("enum").into_iter().flat_map(one_or_many);
            let constants = constants.chain(schema.get("const"));
            types.extend(constants.map(|constant| type_of(&constant.to_string())));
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

/// Goes by the text, since parsing would make a float of a long integer.
fn type_of(json: &str) -> &'static str {
    match json.chars().next() {
        Some('n') => "null",
        Some('t' | 'f') => "boolean",
        Some('"') => "string",
        Some('[') => "array",
        Some('{') => "object",
        _ if json.contains(['.', 'e', 'E']) => "number",
        _ => "integer",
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
    fn a_number_is_sent_as_written() {
        for (kind, text) in [
            ("integer", "123456789012345678901234567890"),
            ("number", "0.12345678901234567890123"),
            ("object", r#"{"id":123456789012345678901234567890}"#),
            ("array", "[1.10]"),
        ] {
            let schema = json!({ "properties": { "k": { "type": kind } } });
            assert_eq!(typed(&[("k".into(), text.into())], &schema).unwrap()["k"].as_str(), text);
        }
    }

    #[test]
    fn a_repeated_key_makes_a_list() {
        let list = |item| json!({ "type": "array", "items": { "type": item } });
        assert_eq!(read(list("string"), &["1"]), Ok(json!(["1"])));
        assert_eq!(read(list("integer"), &["1", "[2,3]"]), Ok(json!([1, 2, 3])));
        assert_eq!(read(list("array"), &["[1]", "[[2],[3]]"]), Ok(json!([[1], [2], [3]])));
        let one_or_more = json!({ "anyOf": [{ "type": "string" }, list("string")] });
        assert_eq!(read(one_or_more.clone(), &["a"]), Ok(json!("a")));
        assert_eq!(read(one_or_more, &["a", "1"]), Ok(json!(["a", "1"])));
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
