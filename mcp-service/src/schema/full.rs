//! All of JSON Schema, through jsonschema.

use std::sync::LazyLock;

use jsonschema::{
    ValidationError,
    error::{TypeKind, ValidationErrorKind},
};
use mcp_proto::JsonObject;
use serde_json::Value;

use super::{
    DIALECT, budget,
    format::{self, Formats},
    gates,
    keyword::{Keyword, Shape},
    problem::{MAX_ALTERNATIVES, Problem},
};

type Compiled = Result<Box<jsonschema::Validator>, String>;

/// The first schema that jsonschema compiles costs some 3.5 million instructions, for its meta-schema.
/// So that a server starts without that, a schema that is sure to compile waits for its first use.
pub(super) struct Full(LazyLock<Compiled, Box<dyn FnOnce() -> Compiled + Send>>);

impl Full {
    pub(super) fn new(schema: &JsonObject, formats: Formats) -> Result<Self, String> {
        let mut schema = Value::Object(schema.clone());
        let can_wait = is_sure_to_compile(&schema, &schema);
        gates::gate_references(&mut schema, false)?;
        let full = Self(LazyLock::new(Box::new(move || compile(&schema, formats))));
        if !can_wait {
            full.0.as_ref()?;
        }
        Ok(full)
    }

    pub(super) fn check(&self, value: &Value) -> Result<(), String> {
        let validator = self.0.as_ref()?;
        let problem = || validator.validate(value).err().map(|error| explain(&error));
        budget::check(value, || validator.is_valid(value), problem)
    }
}

fn compile(schema: &Value, formats: Formats) -> Compiled {
    let mut options = jsonschema::options()
        .offline()
        .with_keyword(gates::KEYWORD, |_, _, _| Ok(Box::new(gates::Spent)));
    if formats == Formats::Checked {
        options = options.should_validate_formats(true);
        // A format must mean the same here as in a plain schema.
        for (name, check) in format::COMMON {
            options = options.with_format(name, move |text| check(text).is_ok());
        }
    }
    options.build(schema).map(Box::new).map_err(|error| error.to_string())
}

/// Says no whenever in doubt, as for a pattern, which only jsonschema can judge.
fn is_sure_to_compile(root: &Value, schema: &Value) -> bool {
    let Value::Object(members) = schema else { return schema.is_boolean() };
    let is_sure = |inner| is_sure_to_compile(root, inner);
    let is_word = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    members.iter().all(|(name, value)| {
        match (name.as_str(), Keyword::find(name).map(|keyword| keyword.shape), value) {
            ("$schema", ..) => value == DIALECT,
            ("$anchor", _, Value::String(anchor)) => is_word(anchor),
            ("$ref", _, Value::String(to)) => match to.strip_prefix("#/$defs/") {
                Some(name) => is_word(name) && root["$defs"].get(name).is_some(),
                None => to == "#",
            },
            ("$defs", _, Value::Object(all)) | (_, Some(Shape::Map), Value::Object(all)) => {
                all.values().all(is_sure)
            }
            (_, Some(Shape::List), Value::Array(all)) => !all.is_empty() && all.iter().all(is_sure),
            (_, Some(Shape::Schema | Shape::Condition), _) => is_sure(value),
            (_, Some(Shape::Data(is_valid)), _) => is_valid(value),
            _ => name.starts_with("x-"),
        }
    })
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
