//! Lowers general JSON Schema, as schemars, pydantic and zod write it, to a form.
//!
//! A schema that is a form already comes out unchanged.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::{Choice, Field, FormError, Format};
use crate::{JsonObject, collections::Set};

const FLAT: &str = "a form holds only strings, numbers, booleans, enums and lists of an enum";

/// How many subschemas, and how many of their bytes, one form may have us copy. References can
/// loop, and can name one large definition many times.
const MAX_STEPS: usize = 16_384;
const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 16;

pub(super) fn form(schema: &Value) -> Result<JsonObject, FormError> {
    let mut lowering = Lowering::new(schema);
    let mut form =
        lowering.copy(schema, 0).map_err(|why| FormError::whole(format!("the schema {why}")))?;
    let combined =
        ["oneOf", "anyOf", "allOf", "not", "if", "enum"].iter().any(|key| form.contains_key(*key));
    if combined || form.get("type").is_some_and(|kind| kind != "object") {
        return Err(FormError::whole(format!("the schema must be a plain object: {FLAT}")));
    }
    if is_map(&form) {
        return Err(FormError::whole(format!("the schema is a map: {FLAT}")));
    }
    let mut properties = match form.get_mut("properties").map(Value::take) {
        None => JsonObject::new(),
        Some(Value::Object(properties)) => properties,
        Some(_) => return Err(FormError::whole("the schema's `properties` must be an object")),
    };

    let mut never_null = Set::default();
    for (name, schema) in &mut properties {
        let (field, may_be_null) =
            lowering.field(schema.take()).map_err(|why| FormError::new(name, why))?;
        never_null.extend((!may_be_null).then(|| name.clone()));
        *schema = field.0.into();
    }
    if let Some(required) = form.get_mut("required") {
        let names = Vec::<String>::deserialize(required.take())
            .map_err(|_| FormError::whole("the schema's `required` must be a list of names"))?;
        if let Some(name) = names.iter().find(|name| !properties.contains_key(*name)) {
            return Err(FormError::new(name, "is required, but is not in the form"));
        }
        // Taking each name out of the set drops repeats too.
        *required = names.iter().filter(|name| never_null.remove(*name)).cloned().collect();
    }
    form.retain(|key, _| !matches!(key.as_str(), "$defs" | "definitions"));
    form.insert("type".into(), "object".into());
    form.insert("properties".into(), properties.into());
    Ok(form)
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let schema = Value::deserialize(deserializer)?;
        let (field, _) = Lowering::new(&schema).field(schema.clone()).map_err(de::Error::custom)?;
        Ok(field)
    }
}

/// A struct may allow other members too, but it has `properties` and gives the others no schema.
fn is_map(schema: &JsonObject) -> bool {
    schema.contains_key("patternProperties")
        || match schema.get("additionalProperties") {
            None | Some(Value::Bool(false)) => false,
            Some(Value::Object(values)) if !values.is_empty() => true,
            Some(_) => !schema.contains_key("properties"),
        }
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
    fn field(&mut self, schema: Value) -> Result<(Field, bool), String> {
        self.saw_null = false;
        let mut field = Field(self.inline(schema, 0)?);
        let nullable = self.saw_null;
        field.0.retain(|key, value| key != "format" || Format::deserialize(&*value).is_ok());

        let field = match field.text("type") {
            Some("number" | "integer" | "boolean") => field,
            Some("object") => return Err(format!("is a map or a nested type: {FLAT}")),
            Some("array") => {
                let items = self.copy(field.0.get("items").unwrap_or(&Value::Null), 0);
                match items.and_then(|items| self.string(Field(items), "anyOf")) {
                    Ok(items) if !items.choices().is_empty() => field.set("items", items.0),
                    _ => return Err(format!("is a list of something other than an enum: {FLAT}")),
                }
            }
            _ => self.string(field, "oneOf")?.set("type", "string"),
        };
        Ok((field, nullable))
    }

    /// Lowers a string or an enum. An enum is respelled as `enum`, or under `titled_key`.
    fn string(&mut self, mut field: Field, titled_key: &str) -> Result<Field, String> {
        let mut choices = Vec::new();
        self.gather(&field.0, &mut choices, 0)?;
        match field.text("type") {
            Some("string") => {}
            None if !choices.is_empty() => {}
            _ => return Err(format!("has no single type: {FLAT}")),
        }
        if !["oneOf", "anyOf", "const"].iter().any(|key| field.0.contains_key(*key)) {
            return Ok(field.set("type", "string"));
        }
        let spellings = ["oneOf", "anyOf", "const", "enum", "enumNames"];
        field.0.retain(|key, _| !spellings.contains(&key.as_str()));
        Ok(field.with_choices(choices, titled_key))
    }

    /// Collects the choices of an enum, whose alternatives may be enums in turn.
    fn gather(
        &mut self,
        schema: &JsonObject,
        into: &mut Vec<Choice>,
        depth: usize,
    ) -> Result<(), String> {
        let not_strings = || format!("has alternatives that are not all fixed strings: {FLAT}");
        let list = |key| schema.get(key).and_then(Value::as_array).into_iter().flatten();
        let start = into.len();
        for alternative in list("oneOf").chain(list("anyOf")) {
            let (alternative, before) = (self.copy(alternative, depth + 1)?, into.len());
            self.gather(&alternative, into, depth + 1)?;
            if into.len() == before {
                return Err(not_strings());
            }
        }
        // Some schemas repeat their alternatives, or their `const`, as an `enum`.
        if into.len() > start {
            return Ok(());
        }
        let only = schema.get("const");
        // schemars gives a variant's doc comment as its description.
        let title = schema.get("title").or(schema.get("description")).and_then(Value::as_str);
        let title = title.filter(|_| depth > 0 && only.is_some());
        for value in list("enum").filter(|_| only.is_none()).chain(only) {
            let value = value.as_str().ok_or_else(not_strings)?.to_owned();
            into.push(Choice { value, title: title.map(str::to_owned) });
        }
        Ok(())
    }

    /// Inlines a copy of `schema`.
    fn copy(&mut self, schema: &Value, depth: usize) -> Result<JsonObject, String> {
        self.bytes += schema.to_string().len();
        self.inline(schema.clone(), depth)
    }

    /// Replaces references, and wrappers around one schema, with that schema. Takes null out.
    fn inline(&mut self, schema: Value, depth: usize) -> Result<JsonObject, String> {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.bytes > MAX_BYTES || depth > MAX_DEPTH {
            return Err(format!("is recursive or too large: {FLAT}"));
        }
        let Value::Object(mut schema) = schema else { return Err(format!("has no type: {FLAT}")) };
        self.remove_null(&mut schema);

        let single = ["anyOf", "oneOf", "allOf"].into_iter().find(|key| {
            matches!(schema.get(*key).and_then(Value::as_array).map(Vec::as_slice),
                Some([only]) if only.get("const").is_none())
        });
        let mut inner = if let Some(reference) = schema.shift_remove("$ref") {
            let pointer = reference.as_str().and_then(|reference| reference.strip_prefix('#'));
            let pointer = pointer.map(|pointer| percent_decode_str(pointer).decode_utf8_lossy());
            let target = pointer.and_then(|pointer| self.root.pointer(&pointer));
            let target = target.ok_or("has a `$ref` that leads outside the schema")?;
            self.copy(target, depth + 1)?
        } else if let Some(wrapped) = single.and_then(|key| schema.shift_remove(key)) {
            self.copy(&wrapped[0], depth + 1)?
        } else {
            return Ok(schema);
        };
        inner.extend(schema);
        Ok(inner)
    }

    fn remove_null(&mut self, schema: &mut JsonObject) {
        schema.retain(|key, value| !value.is_null() || key == "const");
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
