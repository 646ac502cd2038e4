//! Schemas from Rust types.

use mcp_proto::JsonObject;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Number, Value};

/// The schema of what a `T` is read from.
pub(crate) fn for_input<T: JsonSchema>() -> JsonObject {
    derive::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

/// As [`for_input`], with each integer's range spelt out: a form has no `"format": "uint32"`.
pub(crate) fn for_form<T: JsonSchema>() -> JsonObject {
    let settings = SchemaSettings::draft2020_12().for_deserialize();
    derive::<T>(settings.with_transform(RecursiveTransform(bound_integer)))
}

/// The schema of what a `T` is written as.
pub(crate) fn for_output<T: JsonSchema>() -> JsonObject {
    derive::<T>(SchemaSettings::draft2020_12().for_serialize())
}

fn derive<T: JsonSchema>(mut settings: SchemaSettings) -> JsonObject {
    // MCP's default dialect needs no naming, and not every model follows references.
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let mut schema =
        std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object());
    if schema.get("title").is_some_and(|title| *title == *T::schema_name()) {
        schema.shift_remove("title");
    }
    schema
}

fn bound_integer(schema: &mut Schema) {
    // schemars bounds the narrower types by itself, and a `Value` holds nothing wider.
    let (minimum, maximum): (i64, u64) = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => (i32::MIN.into(), i32::MAX as u64),
        Some("uint32") => (0, u32::MAX.into()),
        Some("int") => (isize::MIN as i64, isize::MAX as u64),
        Some("uint") => (0, usize::MAX as u64),
        Some("int64" | "int128") => (i64::MIN, i64::MAX as u64),
        Some("uint64" | "uint128") => (0, u64::MAX),
        _ => return,
    };
    schema.ensure_object().entry("minimum").or_insert(minimum.into());
    schema.ensure_object().entry("maximum").or_insert(maximum.into());
}

/// Turns `2.0` into `2`. It is an integer to JSON Schema, but not to serde.
pub(crate) fn respell_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(respell_integers),
        Value::Object(members) => members.values_mut().for_each(respell_integers),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0);
            if let Some(integer) = whole.and_then(|whole| Number::from_i128(whole as i128)) {
                *number = integer;
            }
        }
        _ => {}
    }
}

/// Whether the schema of a `T` says nothing that deserializing one does not check.
pub(crate) fn serde_checks_all_of<T: JsonSchema>() -> bool {
    // Not inlined, a Rust enum is a definition, and so can be told from an `enum` that an attribute
    // has put on a plain field.
    let schema = schemars::schema_for!(T);
    is_enforced(schema.as_value(), false)
}

fn is_enforced(schema: &Value, is_definition: bool) -> bool {
    let natural_bounds = match schema["format"].as_str() {
        Some("uint8") => (Some(0), Some(u8::MAX.into())),
        Some("uint16") => (Some(0), Some(u16::MAX.into())),
        Some("int8") => (Some(i8::MIN.into()), Some(i8::MAX.into())),
        Some("int16") => (Some(i16::MIN.into()), Some(i16::MAX.into())),
        Some(format) if format.starts_with("uint") => (Some(0), None),
        _ => (None, None),
    };
    let all = |schemas: &Value, is_definition| {
        let named = schemas.as_object().into_iter().flat_map(JsonObject::values);
        named
            .chain(schemas.as_array().into_iter().flatten())
            .all(|one| is_enforced(one, is_definition))
    };
    schema.as_object().into_iter().flatten().all(|(keyword, value)| match keyword.as_str() {
        "$schema" | "$ref" | "type" | "required" | "format" | "title" | "description"
        | "default" | "examples" | "deprecated" => true,
        "enum" | "const" => is_definition,
        "minimum" => natural_bounds.0.is_some_and(|bound: i64| *value == bound),
        "maximum" => natural_bounds.1.is_some_and(|bound: i64| *value == bound),
        "items" | "additionalProperties" => is_enforced(value, false),
        "properties" => all(value, false),
        "$defs" => all(value, true),
        "oneOf" | "anyOf" => all(value, is_definition),
        other => other.starts_with("x-"),
    })
}
