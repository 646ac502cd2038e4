//! Schemas from Rust types.

use mcp_proto::JsonObject;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

use super::format;

/// JavaScript rounds any integer beyond this, and would pass a wrong bound on to its model.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// The schema of what a `T` is read from.
pub(crate) fn for_input<T: JsonSchema>() -> JsonObject {
    derive::<T>(SchemaSettings::draft2020_12().for_deserialize(), make_portable)
}

/// The schema of what a `T` is written as.
pub(crate) fn for_output<T: JsonSchema>() -> JsonObject {
    let mut schema = derive::<T>(SchemaSettings::draft2020_12().for_serialize(), |schema| {
        make_portable(schema);
        // A `Url` keeps characters such as `[` that `uri` forbids, and clients refuse the result.
        if schema.get("format").is_some_and(|format| format == "uri") {
            schema.remove("format");
        }
    });
    // Legacy revisions take only a schema that says so at its root, which an enum's does not.
    let variants = schema.get("oneOf").or(schema.get("anyOf")).and_then(Value::as_array);
    if variants.is_some_and(|all| all.iter().all(|variant| variant["type"] == "object")) {
        schema.entry("type").or_insert("object".into());
    }
    schema
}

/// As [`for_input`], with every integer's range, so that a person can correct one that is too large.
pub(crate) fn for_form<T: JsonSchema>() -> JsonObject {
    derive::<T>(SchemaSettings::draft2020_12().for_deserialize(), |schema| {
        if let Some((minimum, maximum)) = integer_range(schema) {
            schema.ensure_object().entry("minimum").or_insert(minimum.into());
            schema.ensure_object().entry("maximum").or_insert(maximum.into());
        }
    })
}

fn derive<T: JsonSchema>(mut settings: SchemaSettings, edit_each: fn(&mut Schema)) -> JsonObject {
    // MCP's default dialect needs no naming, and not every model follows references.
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let generator = settings.with_transform(RecursiveTransform(edit_each)).into_generator();
    let mut schema = std::mem::take(generator.into_root_schema_for::<T>().ensure_object());
    if schema.get("title").is_some_and(|title| *title == *T::schema_name()) {
        schema.shift_remove("title");
    }
    schema
}

/// Says the same in terms that every client's validator knows.
fn make_portable(schema: &mut Schema) {
    let range = integer_range(schema);
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some((minimum, maximum)) = range {
        let has = |keyword| schema.get(keyword).and_then(Value::as_f64);
        let (least, most) = (has("minimum"), has("maximum"));
        if minimum.unsigned_abs() <= MAX_SAFE_INTEGER && least.is_none_or(|it| it < minimum as f64)
        {
            schema.insert("minimum".into(), minimum.into());
        }
        if maximum <= MAX_SAFE_INTEGER && most.is_none_or(|it| it > maximum as f64) {
            schema.insert("maximum".into(), maximum.into());
        }
    }

    let name = schema.get("format").and_then(Value::as_str);
    if let Some(name) = name.filter(|name| !format::is_widely_known(name)).map(str::to_owned) {
        schema.shift_remove("format");
        // No keyword says what `ip` or `partial-time` does, but a model can still use the hint.
        if range.is_none() {
            let description = match schema.get("description").and_then(Value::as_str) {
                Some(description) => format!("{description} (format: {name})"),
                None => format!("Format: {name}"),
            };
            schema.insert("description".into(), description.into());
        }
    }

    // A `serde_json::Value` is `true`, where many clients want an object.
    for (keyword, inner) in schema {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(all)) => all.values_mut().for_each(spell_out),
            ("prefixItems", Value::Array(all)) => all.iter_mut().for_each(spell_out),
            ("items", items @ Value::Bool(true)) => spell_out(items),
            _ => {}
        }
    }
}

fn spell_out(schema: &mut Value) {
    if let Ok(schema) = <&mut Schema>::try_from(schema) {
        schema.ensure_object();
    }
}

/// The range of the integer type that `format` names, cut to what a `Value` can hold.
fn integer_range(schema: &Schema) -> Option<(i64, u64)> {
    Some(match schema.get("format")?.as_str()? {
        "int8" => (i8::MIN.into(), i8::MAX as u64),
        "uint8" => (0, u8::MAX.into()),
        "int16" => (i16::MIN.into(), i16::MAX as u64),
        "uint16" => (0, u16::MAX.into()),
        "int32" => (i32::MIN.into(), i32::MAX as u64),
        "uint32" => (0, u32::MAX.into()),
        "int" => (isize::MIN as i64, isize::MAX as u64),
        "uint" => (0, usize::MAX as u64),
        "int64" | "int128" => (i64::MIN, i64::MAX as u64),
        "uint64" | "uint128" => (0, u64::MAX),
        _ => return None,
    })
}
