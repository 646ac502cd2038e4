//! JSON Schemas: deriving them from Rust types, and checking values against them.

use mcp_proto::{CallError, JsonObject, types::CallToolResult};

pub(crate) use self::derive::{
    for_form, for_input, for_output, respell_integers, serde_checks_all_of,
};
#[cfg(feature = "json-schema")]
pub(crate) use self::validator::Validator;

#[cfg(feature = "json-schema")]
mod budget;
mod derive;
#[cfg(feature = "json-schema")]
mod validator;

/// Holds a tool's results to its output schema.
pub(crate) struct OutputCheck {
    tool: String,
    validator: Result<Validator, String>,
}

impl OutputCheck {
    pub(crate) fn new(tool: &str, schema: &JsonObject) -> Self {
        Self { tool: tool.to_owned(), validator: Validator::new(schema) }
    }

    /// A result that does not match, or cannot be checked, is a warning unless `strict`.
    pub(crate) fn apply(&self, result: &CallToolResult, strict: bool) -> Result<(), CallError> {
        let problem = match (&result.structured_content, &self.validator) {
            _ if result.failed() => return Ok(()),
            (None, _) => {
                "has no structured content, though the tool has an output schema".to_owned()
            }
            (_, Err(why)) => format!("cannot be checked against its output schema: {why}"),
            (Some(content), Ok(validator)) => match validator.check(content) {
                Ok(()) => return Ok(()),
                Err(why) => format!("does not match its output schema: {why}"),
            },
        };
        unverified(format!("the result of tool {:?} {problem}", self.tool), strict)
    }
}

pub(crate) fn unverified(problem: String, strict: bool) -> Result<(), CallError> {
    if strict {
        return Err(CallError::OutputMismatch(problem));
    }
    tracing::warn!(?problem, "a tool's output was not verified");
    Ok(())
}

/// Without the feature, no schema compiles.
#[cfg(not(feature = "json-schema"))]
pub(crate) enum Validator {}

#[cfg(not(feature = "json-schema"))]
impl Validator {
    pub(crate) fn new(_: &JsonObject) -> Result<Self, String> {
        Err("the `json-schema` feature is turned off".into())
    }

    pub(crate) fn check(&self, _: &serde_json::Value) -> Result<(), String> {
        match *self {}
    }
}
