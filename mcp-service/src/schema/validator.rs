use mcp_proto::JsonObject;
use serde_json::Value;

use super::budget;

/// A compiled schema.
pub(crate) struct Validator {
    compiled: jsonschema::Validator,
    has_references: bool,
}

impl Validator {
    /// Fails, with the reason, for a schema that cannot be evaluated in full.
    pub(crate) fn new(schema: &JsonObject) -> Result<Self, String> {
        let mut schema = Value::Object(schema.clone());
        let has_references = budget::gate_references(&mut schema, false)?;
        let options = jsonschema::options().offline();
        let options = options.with_keyword(budget::KEYWORD, |_, _, _| Ok(Box::new(budget::Spent)));
        let compiled = options.build(&schema).map_err(|error| error.to_string())?;
        Ok(Self { compiled, has_references })
    }

    /// On failure, names the field. Values are left out of the message: they may be large or secret.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        let size = if self.has_references { budget::count(value) } else { 0 };
        let is_valid = budget::within(size, || self.compiled.is_valid(value));
        if is_valid.ok_or("checking it takes too much work")? {
            return Ok(());
        }
        // Each step of an explanation takes memory, so a large value gets no more of them.
        let verdict = budget::within(0, || self.compiled.validate(value));
        let verdict = verdict.ok_or("it is wrong, but finding where takes too much work")?;
        verdict.map_err(|error| {
            let error = budget::behind_gates(&error);
            let problem = error.masked_with("the value");
            match error.instance_path().as_str().trim_start_matches('/') {
                "" => problem.to_string(),
                path => format!("{}: {problem}", path.replace('/', ".")),
            }
        })
    }
}
