//! Checks a value against a schema.

use mcp_proto::JsonObject;
use serde_json::Value;

#[cfg(feature = "json-schema")]
use super::full::Full;
use super::{budget, format::Formats, plain::Plain};

/// A compiled schema.
pub(super) enum Validator {
    Plain(Plain),
    #[cfg(feature = "json-schema")]
    Full(Full),
}

impl Validator {
    /// Fails, with the reason, for a schema that cannot be evaluated in full.
    pub(super) fn new(schema: &JsonObject, formats: Formats) -> Result<Self, String> {
        match Plain::new(schema, formats) {
            Ok(plain) => Ok(Self::Plain(plain)),
            #[cfg(feature = "json-schema")]
            Err(_) => Full::new(schema, formats).map(Self::Full),
            #[cfg(not(feature = "json-schema"))]
            Err(keyword) => Err(format!("its {keyword:?} needs the `json-schema` feature")),
        }
    }

    /// On failure, names the field. Values are left out of the message: they may be large or secret.
    pub(super) fn check(&self, value: &Value) -> Result<(), String> {
        match self {
            Self::Plain(plain) => {
                budget::check(value, || plain.is_valid(value), || plain.problem(value))
            }
            #[cfg(feature = "json-schema")]
            Self::Full(full) => full.check(value),
        }
    }
}
