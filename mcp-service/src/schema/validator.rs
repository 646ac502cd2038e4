//! Checks a value against a schema.

use mcp_proto::JsonObject;
use serde_json::Value;

#[cfg(feature = "json-schema")]
use super::full::Full;
use super::{budget, plain::Plain, problem::Problem};

/// A compiled schema.
pub(super) enum Validator {
    Plain(Plain),
    #[cfg(feature = "json-schema")]
    Full(Full),
}

/// What `format` means, which JSON Schema leaves to us.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Formats {
    Checked,
    Noted,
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
        let is_valid = budget::within(budget::count(value), || self.is_valid(value));
        if is_valid.ok_or("checking it takes too much work")? {
            return Ok(());
        }
        // Each step of an explanation takes memory, so a large value gets no more of them.
        let problem = budget::within(0, || self.problem(value)).flatten();
        Err(problem.ok_or("it is wrong, but finding where takes too much work")?.to_string())
    }

    fn is_valid(&self, value: &Value) -> bool {
        match self {
            Self::Plain(plain) => plain.is_valid(value),
            #[cfg(feature = "json-schema")]
            Self::Full(full) => full.is_valid(value),
        }
    }

    fn problem(&self, value: &Value) -> Option<Problem> {
        match self {
            Self::Plain(plain) => plain.problem(value),
            #[cfg(feature = "json-schema")]
            Self::Full(full) => full.problem(value),
        }
    }
}
