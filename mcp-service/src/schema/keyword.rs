//! The keywords of JSON Schema that describe a value, and what each must be given.

use std::collections::HashSet;

use serde_json::Value;

const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
const MAX_DATA_DEPTH: usize = 8;

pub(crate) struct Keyword {
    pub(crate) shape: Shape,
    /// The types of value that it constrains, if not all.
    pub(crate) types: &'static [&'static str],
}

impl Keyword {
    pub(crate) fn find(name: &str) -> Option<Self> {
        use Shape::*;
        const NUMBERS: &[&str] = &["integer", "number"];
        let (shape, types): (_, &[_]) = match name {
            "type" => (Data(is_type), &[]),
            "title" | "description" | "format" => (Data(Value::is_string), &[]),
            "enum" => (Data(|v| v.get(0).is_some() && is_shallow(v)), &[]),
            "const" | "default" => (Data(is_shallow), &[]),
            "examples" => (Data(|v| v.is_array() && is_shallow(v)), &[]),
            "deprecated" | "readOnly" | "writeOnly" => (Data(Value::is_boolean), &[]),
            "allOf" | "anyOf" | "oneOf" => (List, &[]),
            "not" | "if" | "then" | "else" => (Condition, &[]),

            "minimum" | "maximum" => (Data(Value::is_number), NUMBERS),
            "exclusiveMinimum" | "exclusiveMaximum" => (Data(Value::is_number), NUMBERS),
            "multipleOf" => (Data(|v| v.as_f64() > Some(0.0)), NUMBERS),
            "minLength" | "maxLength" => (Data(Value::is_u64), &["string"]),

            "items" => (Schema, &["array"]),
            "prefixItems" => (List, &["array"]),
            "minItems" | "maxItems" => (Data(Value::is_u64), &["array"]),
            "uniqueItems" => (Data(Value::is_boolean), &["array"]),

            "properties" => (Map, &["object"]),
            "additionalProperties" => (Schema, &["object"]),
            "required" => (Data(is_names), &["object"]),
            "minProperties" | "maxProperties" => (Data(Value::is_u64), &["object"]),

            // Which patterns are valid differs between validators, and OpenAI has a dialect of its own.
            "pattern" | "patternProperties" => (Opaque, &[]),
            // These are rare.
            "additionalItems" | "contains" | "minContains" | "maxContains" => (Opaque, &[]),
            "dependencies" | "dependentRequired" | "dependentSchemas" => (Opaque, &[]),
            "propertyNames" | "contentEncoding" | "contentMediaType" => (Opaque, &[]),
            "unevaluatedItems" | "unevaluatedProperties" => (Opaque, &[]),
            "$dynamicRef" | "$recursiveRef" => (Opaque, &[]),
            _ => return None,
        };
        Some(Self { shape, types })
    }
}

/// What a keyword's value has to be.
pub(crate) enum Shape {
    Schema,
    /// A schema that must stay as it is, since loosening it could tighten the whole.
    Condition,
    /// A list of schemas, not empty.
    List,
    /// An object whose members are schemas.
    Map,
    Data(fn(&Value) -> bool),
    /// We do not look into it.
    Opaque,
}

pub(crate) fn is_one_type(value: &Value) -> bool {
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
