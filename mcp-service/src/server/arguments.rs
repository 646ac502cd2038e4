//! Reads a handler's arguments into its type.

use std::{collections::BTreeMap, fmt, marker::PhantomData};

use mcp_proto::{Json, JsonObject, RpcError};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    BuildError,
    schema::{self, Input},
};

/// Reads an extension's arguments as a tool's are: against the whole schema of `A`, and then into it.
pub struct Arguments<A> {
    reader: Reader,
    schema: JsonObject,
    of: PhantomData<fn() -> A>,
}

impl<A: DeserializeOwned + JsonSchema> Arguments<A> {
    /// Fails unless `A` is a struct or `()`, with a schema that can be checked.
    pub fn new() -> Result<Self, BuildError> {
        let signature = Signature::of::<A>();
        let schema = signature.schema.clone();
        if schema.get("type").is_none_or(|kind| kind != "object") {
            return Err(BuildError::new("arguments must be a struct"));
        }
        Ok(Self { reader: signature.compile().map_err(BuildError)?, schema, of: PhantomData })
    }

    /// The schema to publish.
    pub fn schema(&self) -> &JsonObject {
        &self.schema
    }

    /// The error names the field that is wrong. No arguments count as an empty object.
    pub fn read(&self, arguments: Option<Json>) -> Result<A, RpcError> {
        self.reader.read(arguments).map_err(invalid)
    }
}

impl<A> fmt::Debug for Arguments<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Arguments").field(&self.schema).finish()
    }
}

/// What a handler takes, before its schema is compiled.
pub(super) struct Signature {
    pub(super) schema: JsonObject,
    /// The handler takes `()`, which serde reads from null but not from `{}`.
    pub(super) is_unit: bool,
}

impl Signature {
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

    pub(super) fn compile(self) -> Result<Reader, String> {
        let input = Input::new(self.schema);
        let input = input.map_err(|why| format!("its input schema cannot be checked: {why}"))?;
        Ok(Reader { input, is_unit: self.is_unit })
    }
}

pub(super) struct Reader {
    input: Input,
    is_unit: bool,
}

impl Reader {
    /// The error names the field that is wrong.
    pub(super) fn read<A: DeserializeOwned>(&self, arguments: Option<Json>) -> Result<A, String> {
        let arguments = arguments.unwrap_or_default();
        if self.is_unit {
            self.input.check(&arguments)?;
            return A::deserialize(Value::Null).map_err(|error| error.to_string());
        }
        self.input.read(&arguments)
    }

    /// Prompts and templates get only strings, so those for number and boolean fields are parsed.
    pub(super) fn read_strings<A: DeserializeOwned>(
        &self,
        strings: BTreeMap<String, String>,
    ) -> Result<A, RpcError> {
        let typed = strings.into_iter().map(|(name, text)| {
            let kinds = &self.input.schema()["properties"][&name]["type"];
            let kinds = kinds.as_array().map_or(std::slice::from_ref(kinds), Vec::as_slice);
            let is_text = kinds.iter().any(|kind| kind == "string" || kind.is_null());
            let value = (!is_text).then(|| text.parse().ok()).flatten();
            (name, value.unwrap_or(Value::String(text)))
        });
        self.read(Some(typed.collect::<JsonObject>().into())).map_err(invalid)
    }
}

fn invalid(why: String) -> RpcError {
    RpcError::invalid_params(format!("invalid arguments: {why}"))
}
