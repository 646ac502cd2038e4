//! All of JSON Schema, through jsonschema.

use jsonschema::{
    ValidationError,
    error::{TypeKind, ValidationErrorKind},
};
use mcp_proto::JsonObject;
use serde_json::Value;

use super::{
    format, gates,
    problem::{MAX_ALTERNATIVES, Problem},
    validator::Formats,
};

pub(super) struct Full(Box<jsonschema::Validator>);

impl Full {
    pub(super) fn new(schema: &JsonObject, formats: Formats) -> Result<Self, String> {
        let mut schema = Value::Object(schema.clone());
        gates::gate_references(&mut schema, false)?;
        let mut options = jsonschema::options()
            .offline()
            .with_keyword(gates::KEYWORD, |_, _, _| Ok(Box::new(gates::Spent)));
        if formats == Formats::Checked {
            options = options.should_validate_formats(true);
            // A format must mean the same whatever else its schema has.
            for format in &format::COMMON {
                options = options.with_format(format.name, format.matches);
            }
        }
        Ok(Self(options.build(&schema).map_err(|error| error.to_string())?.into()))
    }

    pub(super) fn is_valid(&self, value: &Value) -> bool {
        self.0.is_valid(value)
    }

    pub(super) fn problem(&self, value: &Value) -> Option<Problem> {
        self.0.validate(value).err().map(|error| explain(&error))
    }
}

fn explain<'a>(error: &'a ValidationError<'a>) -> Problem {
    let error = gates::behind_gates(error);
    let steps = error.instance_path().as_str().split('/').skip(1);
    let path = Vec::from_iter(steps.map(|step| step.replace("~1", "/").replace("~0", "~")));
    let problem = match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            let alternatives = context.iter().take(MAX_ALTERNATIVES).filter_map(|errors| {
                let problems = errors.iter().map(|error| explain(error));
                problems.min_by_key(|problem| problem.progress(path.len()))
            });
            return Problem::of_alternatives(path.len(), alternatives.collect());
        }
        ValidationErrorKind::Type { kind: TypeKind::Single(kind) } => {
            Problem::wrong_type([kind.to_string()])
        }
        ValidationErrorKind::Type { kind: TypeKind::Multiple(kinds) } => {
            Problem::wrong_type(kinds.iter().map(|kind| kind.to_string()))
        }
        ValidationErrorKind::Constant { expected_value } => Problem::wrong_constant(expected_value),
        ValidationErrorKind::Enum { options } => {
            Problem::wrong_choice(options.as_array().map_or(&[], Vec::as_slice))
        }
        ValidationErrorKind::Required { property } => {
            Problem::missing(property.as_str().unwrap_or_default())
        }
        _ => Problem::other(error.masked_with("the value").to_string()),
    };
    path.iter().rev().fold(problem, Problem::inside)
}
