//! The keywords of JSON Schema that say something to a model. Any other is dropped.

use std::collections::HashSet;

use mcp_proto::JsonObject;
use serde_json::Value;

const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
const MAX_DATA_DEPTH: usize = 8;

pub(super) struct Keyword {
    pub(super) shape: Shape,
    /// The types of value that it constrains, if not all.
    pub(super) types: &'static [&'static str],
    /// Whether Gemini takes it.
    pub(super) in_subset: bool,
}

impl Keyword {
    pub(super) fn find(name: &str) -> Option<Self> {
        use Shape::*;
        const NUMBERS: &[&str] = &["integer", "number"];
        let (shape, types, in_subset): (_, &[_], _) = match name {
            "type" => (Data(is_type), &[], true),
            "title" | "description" => (Data(Value::is_string), &[], true),
            "enum" => (Data(|v| v.get(0).is_some() && is_shallow(v)), &[], true),
            "const" | "default" => (Data(is_shallow), &[], false),
            "examples" => (Data(|v| v.is_array() && is_shallow(v)), &[], false),
            "format" => (Data(Value::is_string), &[], false),
            "deprecated" | "readOnly" | "writeOnly" => (Data(Value::is_boolean), &[], false),
            "anyOf" | "oneOf" => (List, &[], true),
            "allOf" => (List, &[], false),

            "minimum" | "maximum" => (Data(Value::is_number), NUMBERS, true),
            "exclusiveMinimum" | "exclusiveMaximum" => (Data(Value::is_number), NUMBERS, false),
            "multipleOf" => (Data(|v| v.as_f64() > Some(0.0)), NUMBERS, false),
            "minLength" | "maxLength" => (Data(Value::is_u64), &["string"], false),

            "items" => (Schema, &["array"], true),
            "prefixItems" => (List, &["array"], true),
            // Gemini lists these, but refuses a request in which they add up to much.
            "minItems" | "maxItems" => (Data(Value::is_u64), &["array"], false),
            "uniqueItems" => (Data(Value::is_boolean), &["array"], false),

            "properties" => (Map, &["object"], true),
            "additionalProperties" => (Schema, &["object"], true),
            "required" => (Data(is_names), &["object"], true),
            "minProperties" | "maxProperties" => (Data(Value::is_u64), &["object"], false),

            // OpenAI compiles patterns, in a dialect that is not JSON Schema's.
            "pattern" | "patternProperties" => (Text, &[], false),
            // Changing a subschema of these could turn their meaning around.
            "not" | "if" | "then" | "else" => (Text, &[], false),
            "unevaluatedItems" | "unevaluatedProperties" => (Text, &[], false),
            // Rare, and as useful to a model in one form as in the other.
            "additionalItems" | "contains" | "minContains" | "maxContains" => (Text, &[], false),
            "dependencies" | "dependentRequired" | "dependentSchemas" => (Text, &[], false),
            "propertyNames" | "contentEncoding" | "contentMediaType" => (Text, &[], false),
            "$dynamicRef" | "$recursiveRef" => (Text, &[], false),
            _ => return None,
        };
        Some(Self { shape, types, in_subset })
    }
}

/// What a keyword's value has to be. One malformed value would fail the whole request.
pub(super) enum Shape {
    Schema,
    /// Of schemas, and not empty.
    List,
    /// From names to schemas.
    Map,
    Data(fn(&Value) -> bool),
    /// Whatever it is, it is only noted.
    Text,
}

/// Keeps as text what cannot stay a keyword. Returns the bytes that this took.
pub(super) fn note(node: &mut JsonObject, keyword: &str, value: &Value) -> usize {
    describe(node, &format!("{keyword}: {value}"))
}

/// Adds a line to the description, and returns its length.
pub(super) fn describe(node: &mut JsonObject, line: &str) -> usize {
    match node.get_mut("description") {
        _ if line.is_empty() => {}
        Some(Value::String(text)) => text.extend(["\n", line]),
        _ => drop(node.insert("description".into(), line.into())),
    }
    line.len()
}

/// Removes the object under `key`. It is empty if there was none.
pub(super) fn take_object(node: &mut JsonObject, key: &str) -> JsonObject {
    match node.shift_remove(key) {
        Some(Value::Object(members)) => members,
        _ => JsonObject::new(),
    }
}

/// The items of the list under `key`, if there is one.
pub(super) fn list<'a>(node: &'a JsonObject, key: &str) -> &'a [Value] {
    node.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub(super) fn is_one_type(value: &Value) -> bool {
    value.as_str().is_some_and(|name| TYPES.contains(&name))
}

fn is_type(value: &Value) -> bool {
    match value {
        Value::Array(types) => {
            !types.is_empty() && types.iter().all(is_one_type) && is_names(value)
        }
        _ => is_one_type(value),
    }
}

fn is_names(value: &Value) -> bool {
    let mut seen = HashSet::new();
    value.as_array().is_some_and(|names| names.iter().all(|n| n.is_string() && seen.insert(n)))
}

fn is_shallow(value: &Value) -> bool {
    fn within(value: &Value, depth: usize) -> bool {
        match value {
            Value::Array(items) => depth > 0 && items.iter().all(|v| within(v, depth - 1)),
            Value::Object(members) => depth > 0 && members.values().all(|v| within(v, depth - 1)),
            _ => true,
        }
    }
    within(value, MAX_DATA_DEPTH)
}
