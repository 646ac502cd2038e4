//! Reads a handler's arguments into its type.

use std::collections::BTreeMap;

use mcp_proto::{Json, JsonObject, RpcError};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::schema;

#[derive(Clone)]
pub(super) struct Arguments {
    pub(super) schema: JsonObject,
    /// The handler takes `()`, which serde reads from null but not from `{}`.
    is_unit: bool,
}

impl Arguments {
    pub(super) fn of<A: JsonSchema>() -> Self {
        let mut schema = schema::for_input::<A>();
        let is_unit = schema.get("type").is_some_and(|kind| kind == "null");
        if is_unit || !schema.contains_key("type") {
            schema.insert("type".into(), "object".into());
        }
        // Some model providers refuse a tool whose schema lacks this.
        schema.entry("properties").or_insert_with(|| JsonObject::new().into());
        Self { schema, is_unit }
    }

    /// On failure, names the field.
    pub(super) fn read<A: DeserializeOwned>(&self, arguments: Option<&Json>) -> Result<A, String> {
        let mut value = match arguments {
            _ if self.is_unit => Value::Null,
            Some(arguments) => match arguments.parse() {
                Ok(arguments) => return Ok(arguments),
                // A `Value` and tracking the path cost time, so only a failure is read again.
                Err(_) => arguments.parse().map_err(|error| error.to_string())?,
            },
            None => JsonObject::new().into(),
        };
        schema::respell_integers(&mut value);
        serde_path_to_error::deserialize(value)
            .map_err(|error| error.to_string().chars().take(1000).collect())
    }

    /// Prompts and templates get only strings, so those for number and boolean fields are parsed.
    pub(super) fn read_strings<A: DeserializeOwned>(
        &self,
        strings: BTreeMap<String, String>,
    ) -> Result<A, RpcError> {
        let typed = strings.into_iter().map(|(name, text)| {
            let kinds =
                self.schema.get("properties").map_or(&Value::Null, |all| &all[&name]["type"]);
            let kinds = kinds.as_array().map_or(std::slice::from_ref(kinds), Vec::as_slice);
            let is_text = kinds.iter().any(|kind| kind == "string" || kind.is_null());
            let value = (!is_text).then(|| text.parse().ok()).flatten();
            (name, value.unwrap_or(Value::String(text)))
        });
        let read = self.read(Some(&typed.collect::<JsonObject>().into()));
        read.map_err(|why| RpcError::invalid_params(format!("invalid arguments: {why}")))
    }
}
