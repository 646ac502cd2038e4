//! Lowers general JSON Schema, as schemars, pydantic and zod write it, to a form.
//!
//! A schema that is a form already comes out unchanged.

use serde::Deserialize;
use serde_json::Value;

use super::{Choice, Field, FormError, Format};
use crate::JsonObject;

const FLAT: &str = "a form holds only strings, numbers, booleans, enums and lists of an enum";

/// How many subschemas, and how many of their bytes, one form may expand to. References can loop,
/// and can name one large definition many times.
const MAX_STEPS: usize = 16_384;
const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 16;

pub(super) fn form(schema: &Value) -> Result<JsonObject, FormError> {
    let mut lowering = Lowering::new(schema);
    let mut form =
        lowering.inline(schema, 0).map_err(|why| FormError::whole(format!("the schema {why}")))?;
    let combined =
        ["oneOf", "anyOf", "allOf", "not", "if"].iter().any(|key| form.contains_key(*key));
    if combined || form.get("type").is_some_and(|kind| kind != "object") {
        return Err(FormError::whole(format!("the schema must be a plain object: {FLAT}")));
    }
    if form.get("additionalProperties").and_then(Value::as_object).is_some_and(|s| !s.is_empty()) {
        return Err(FormError::whole(format!("the schema is a map: {FLAT}")));
    }

    let mut properties = JsonObject::new();
    let mut nullable = Vec::new();
    for (name, schema) in form.get("properties").and_then(Value::as_object).into_iter().flatten() {
        let (field, may_be_null) =
            lowering.field(schema).map_err(|why| FormError::new(name, why))?;
        nullable.extend(may_be_null.then(|| Value::from(name.as_str())));
        properties.insert(name.clone(), field.0.into());
    }
    if let Some(Value::Array(required)) = form.get_mut("required") {
        required.retain(|name| !nullable.contains(name));
    }
    form.retain(|key, _| !matches!(key.as_str(), "$defs" | "definitions"));
    form.insert("type".into(), "object".into());
    form.insert("properties".into(), properties.into());
    Ok(form)
}

pub(super) fn lone_field(schema: &Value) -> Result<Field, String> {
    Ok(Lowering::new(schema).field(schema)?.0)
}

struct Lowering<'a> {
    root: &'a Value,
    steps: usize,
    bytes: usize,
    saw_null: bool,
}

impl<'a> Lowering<'a> {
    fn new(root: &'a Value) -> Self {
        Self { root, steps: 0, bytes: 0, saw_null: false }
    }

    /// The field, and whether its schema allowed null.
    fn field(&mut self, schema: &Value) -> Result<(Field, bool), String> {
        self.saw_null = false;
        let mut field = Field(self.inline(schema, 0)?);
        let nullable = self.saw_null;
        field.0.retain(|key, value| match key.as_str() {
            "default" => !value.is_null(),
            "format" => Format::deserialize(&*value).is_ok(),
            _ => true,
        });

        if field.text("type") == Some("array") {
            let items = self.inline(field.0.get("items").unwrap_or(&Value::Null), 0);
            let items = items.and_then(|items| self.select(Field(items), "anyOf"));
            return match items {
                Ok(items) if !items.choices().is_empty() => {
                    Ok((field.set("items", items.0), nullable))
                }
                _ => Err(format!("is a list of something other than an enum: {FLAT}")),
            };
        }
        let field = self.select(field, "oneOf")?;
        match field.text("type") {
            _ if !field.choices().is_empty() => Ok((field.set("type", "string"), nullable)),
            Some("string" | "number" | "integer" | "boolean") => Ok((field, nullable)),
            Some("object") => Err(format!("is a map or a nested type: {FLAT}")),
            _ => Err(format!("has no single type: {FLAT}")),
        }
    }

    /// Respells an enum of any style in one that forms have. Other schemas pass through.
    fn select(&mut self, mut field: Field, titled_key: &str) -> Result<Field, String> {
        let mut choices = Vec::new();
        self.gather(&field.0, &mut choices, 0)?;
        if field.0.contains_key("enum") || choices.is_empty() {
            return Ok(field);
        }
        field.0.retain(|key, _| !matches!(key.as_str(), "oneOf" | "anyOf" | "const"));
        Ok(field.with_choices(choices, titled_key))
    }

    fn gather(
        &mut self,
        schema: &JsonObject,
        into: &mut Vec<Choice>,
        depth: usize,
    ) -> Result<(), String> {
        let not_strings = || format!("has alternatives that are not all fixed strings: {FLAT}");
        let list = |key| schema.get(key).and_then(Value::as_array).into_iter().flatten();
        // schemars gives a variant's doc comment as its description.
        let title = schema.get("title").or(schema.get("description")).and_then(Value::as_str);
        let title = title.filter(|_| depth > 0 && schema.contains_key("const"));
        for value in list("enum").chain(schema.get("const")) {
            let value = value.as_str().ok_or_else(not_strings)?.to_owned();
            into.push(Choice { value, title: title.map(str::to_owned) });
        }
        for alternative in list("oneOf").chain(list("anyOf")) {
            let (alternative, before) = (self.inline(alternative, depth + 1)?, into.len());
            self.gather(&alternative, into, depth + 1)?;
            if into.len() == before {
                return Err(not_strings());
            }
        }
        Ok(())
    }

    /// Replaces references, and wrappers around one schema, with that schema. Takes null out.
    fn inline(&mut self, schema: &Value, depth: usize) -> Result<JsonObject, String> {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.bytes > MAX_BYTES || depth > MAX_DEPTH {
            return Err(format!("is recursive or too large: {FLAT}"));
        }
        let mut schema = schema.as_object().ok_or_else(|| format!("has no type: {FLAT}"))?.clone();
        self.remove_null(&mut schema);

        let single = ["anyOf", "oneOf", "allOf"].into_iter().find(|key| {
            matches!(schema.get(*key).and_then(Value::as_array).map(Vec::as_slice),
                Some([only]) if only.get("const").is_none())
        });
        let mut inner = if let Some(reference) = schema.shift_remove("$ref") {
            let pointer = reference.as_str().and_then(|reference| reference.strip_prefix('#'));
            let target = pointer.and_then(|pointer| self.root.pointer(pointer));
            let target = target.ok_or("has a `$ref` that leads outside the schema")?;
            self.bytes += target.to_string().len();
            self.inline(target, depth + 1)?
        } else if let Some(wrapped) = single.and_then(|key| schema.shift_remove(key)) {
            self.inline(&wrapped[0], depth + 1)?
        } else {
            return Ok(schema);
        };
        inner.extend(schema);
        Ok(inner)
    }

    fn remove_null(&mut self, schema: &mut JsonObject) {
        for (key, value) in schema.iter_mut() {
            let is_null: fn(&Value) -> bool = match key.as_str() {
                "type" => |kind| kind == "null",
                "enum" => Value::is_null,
                "anyOf" | "oneOf" => {
                    |one| one["type"] == "null" || one.get("const") == Some(&Value::Null)
                }
                _ => continue,
            };
            let Value::Array(list) = value else { continue };
            self.saw_null |= list.iter().any(is_null);
            list.retain(|item| !is_null(item));
            if let ("type", [only]) = (key.as_str(), list.as_mut_slice()) {
                *value = only.take();
            }
        }
    }
}
