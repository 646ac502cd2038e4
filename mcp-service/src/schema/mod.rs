//! JSON Schemas: deriving them from Rust types, and checking values against them.

use mcp_proto::{CallError, JsonObject, types::CallToolResult};

pub(crate) use self::{
    derive::{for_form, for_input, for_output},
    input::Input,
    text::respell_integers,
};
use self::{format::Formats, validator::Validator};

mod aliases;
mod budget;
mod derive;
mod flat;
mod format;
#[cfg(feature = "json-schema")]
mod full;
#[cfg(feature = "json-schema")]
mod gates;
mod input;
pub(crate) mod keyword;
mod plain;
mod problem;
mod text;
mod validator;

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

/// Holds a tool's results to its output schema.
pub(crate) struct OutputCheck {
    tool: String,
    validator: Result<Validator, String>,
}

impl OutputCheck {
    pub(crate) fn new(tool: &str, schema: &JsonObject) -> Self {
        Self { tool: tool.to_owned(), validator: Validator::new(schema, Formats::Noted) }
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
