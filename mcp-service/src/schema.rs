//! JSON Schemas: deriving them from Rust types, and checking values against them.

use mcp_proto::{CallError, JsonObject, types::CallToolResult};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Number, Value};

/// The schema of what a `T` is read from.
pub(crate) fn for_input<T: JsonSchema>() -> JsonObject {
    derive::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

/// As [`for_input`], with each integer's range spelt out: a form has no `"format": "uint32"`.
pub(crate) fn for_form<T: JsonSchema>() -> JsonObject {
    let settings = SchemaSettings::draft2020_12().for_deserialize();
    derive::<T>(settings.with_transform(RecursiveTransform(bound_integer)))
}

/// The schema of what a `T` is written as.
pub(crate) fn for_output<T: JsonSchema>() -> JsonObject {
    derive::<T>(SchemaSettings::draft2020_12().for_serialize())
}

fn derive<T: JsonSchema>(mut settings: SchemaSettings) -> JsonObject {
    // MCP's default dialect needs no naming, and not every model follows references.
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let mut schema =
        std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object());
    if schema.get("title").is_some_and(|title| *title == *T::schema_name()) {
        schema.shift_remove("title");
    }
    schema
}

fn bound_integer(schema: &mut Schema) {
    // schemars bounds the narrower types by itself, and a `Value` holds nothing wider.
    let (minimum, maximum): (i64, u64) = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => (i32::MIN.into(), i32::MAX as u64),
        Some("uint32") => (0, u32::MAX.into()),
        Some("int") => (isize::MIN as i64, isize::MAX as u64),
        Some("uint") => (0, usize::MAX as u64),
        Some("int64" | "int128") => (i64::MIN, i64::MAX as u64),
        Some("uint64" | "uint128") => (0, u64::MAX),
        _ => return,
    };
    schema.ensure_object().entry("minimum").or_insert(minimum.into());
    schema.ensure_object().entry("maximum").or_insert(maximum.into());
}

/// Turns `2.0` into `2`. It is an integer to JSON Schema, but not to serde.
pub(crate) fn respell_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(respell_integers),
        Value::Object(members) => members.values_mut().for_each(respell_integers),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0);
            if let Some(integer) = whole.and_then(|whole| Number::from_i128(whole as i128)) {
                *number = integer;
            }
        }
        _ => {}
    }
}

/// Whether a derived schema says nothing that deserializing its type does not check.
pub(crate) fn serde_checks_all_of(schema: &JsonObject) -> bool {
    let covers = |schema: &Value| schema.as_object().is_none_or(serde_checks_all_of);
    let natural_bounds = match schema.get("format").and_then(Value::as_str) {
        Some("uint8") => (Some(0), Some(u8::MAX.into())),
        Some("uint16") => (Some(0), Some(u16::MAX.into())),
        Some("int8") => (Some(i8::MIN.into()), Some(i8::MAX.into())),
        Some("int16") => (Some(i16::MIN.into()), Some(i16::MAX.into())),
        Some(format) if format.starts_with("uint") => (Some(0), None),
        _ => (None, None),
    };
    schema.iter().all(|(keyword, value)| match keyword.as_str() {
        "type" | "enum" | "const" | "required" | "$ref" | "format" | "title" | "description"
        | "default" | "examples" | "deprecated" => true,
        "minimum" => natural_bounds.0.is_some_and(|bound: i64| *value == bound),
        "maximum" => natural_bounds.1.is_some_and(|bound: i64| *value == bound),
        "items" | "additionalProperties" => covers(value),
        "properties" | "$defs" => value.as_object().is_some_and(|all| all.values().all(covers)),
        "oneOf" | "anyOf" => value.as_array().is_some_and(|all| all.iter().all(covers)),
        other => other.starts_with("x-"),
    })
}

/// A compiled schema.
pub(crate) struct Validator {
    #[cfg(feature = "json-schema")]
    compiled: jsonschema::Validator,
    #[cfg(feature = "json-schema")]
    has_references: bool,
}

#[cfg(feature = "json-schema")]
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

/// Bounds the work of following references. A few of them can stand for billions of steps, or
/// overflow the stack, and jsonschema has no limit of its own.
///
/// Each reference is put behind a gate, `"anyOf": [spent, reference]`, so once the budget is spent
/// none is followed and validation soon ends.
#[cfg(feature = "json-schema")]
mod budget {
    use std::cell::Cell;

    use jsonschema::{Keyword, ValidationError, error::ValidationErrorKind};
    use serde_json::{Value, json};

    pub(super) const KEYWORD: &str = "x-mcp-budget-spent";
    const BASE_STEPS: usize = 50_000;
    const STEPS_PER_VALUE: usize = 16;
    const STACK_BYTES: usize = 512 << 10;

    thread_local! {
        static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
        static STACK_START: Cell<usize> = const { Cell::new(0) };
    }

    /// Returns whether there were any. `is_map` says that the keys are names, not keywords.
    pub(super) fn gate_references(node: &mut Value, is_map: bool) -> Result<bool, &'static str> {
        let mut found = false;
        for item in node.as_array_mut().into_iter().flatten() {
            found |= gate_references(item, false)?;
        }
        let Some(members) = node.as_object_mut() else { return Ok(found) };
        for (key, member) in members.iter_mut() {
            let keyword = if is_map { "" } else { key.as_str() };
            let holds_names = matches!(
                keyword,
                "properties"
                    | "patternProperties"
                    | "dependentSchemas"
                    | "dependencies"
                    | "$defs"
                    | "definitions"
            );
            let gated = gate_references(member, holds_names)?;
            // A gate would change the constant, and without one it could be referred to freely.
            if gated && matches!(keyword, "const" | "enum") {
                return Err("it has a reference inside a constant");
            }
            found |= gated;
        }
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            if members.get(keyword).is_some_and(Value::is_string) {
                let reference = json!({ keyword: members.shift_remove(keyword) });
                let all = members.entry("allOf").or_insert(json!([])).as_array_mut();
                let gate = json!({ "anyOf": [{ KEYWORD: true }, reference] });
                all.ok_or("its `allOf` is not a list")?.push(gate);
                found = true;
            }
        }
        Ok(found)
    }

    /// What `validate` returns, unless it needed more than a value of `size` is allowed.
    pub(super) fn within<T>(size: usize, validate: impl FnOnce() -> T) -> Option<T> {
        STEPS_LEFT.set(BASE_STEPS + STEPS_PER_VALUE * size);
        STACK_START.set(stack_position());
        Some(validate()).filter(|_| STEPS_LEFT.get() > 0)
    }

    /// The error that the schema would have given without its gates.
    pub(super) fn behind_gates<'a>(mut error: &'a ValidationError<'a>) -> &'a ValidationError<'a> {
        while let ValidationErrorKind::AnyOf { context } = error.kind()
            && let [gate, reference] = &context[..]
            && gate.first().is_some_and(|gate| gate.schema_path().as_str().ends_with(KEYWORD))
            && let Some(cause) = reference.first()
        {
            error = cause;
        }
        error
    }

    /// Takes a step, and matches any value once there is none left.
    pub(super) struct Spent;

    impl<'i> Keyword<'i> for Spent {
        fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
            self.is_valid(value).then_some(()).ok_or_else(|| ValidationError::custom(""))
        }

        fn is_valid(&self, _: &'i Value) -> bool {
            let too_deep = stack_position().abs_diff(STACK_START.get()) > STACK_BYTES;
            STEPS_LEFT.set(if too_deep { 0 } else { STEPS_LEFT.get().saturating_sub(1) });
            STEPS_LEFT.get() == 0
        }
    }

    /// How many values it is made of.
    pub(super) fn count(value: &Value) -> usize {
        1 + match value {
            Value::Array(items) => items.iter().map(count).sum(),
            Value::Object(members) => members.values().map(count).sum(),
            _ => 0,
        }
    }

    /// A keyword is not told how deep it is, but the address of a local says so.
    fn stack_position() -> usize {
        let local = 0_u8;
        (&raw const local).addr()
    }
}

#[cfg(not(feature = "json-schema"))]
impl Validator {
    const WHY: &str = "the `json-schema` feature is turned off";

    pub(crate) fn new(_: &JsonObject) -> Result<Self, String> {
        Err(Self::WHY.into())
    }

    pub(crate) fn check(&self, _: &Value) -> Result<(), String> {
        Err(Self::WHY.into())
    }
}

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
        let problem = format!("the result of tool {:?} {problem}", self.tool);
        if strict {
            return Err(CallError::OutputMismatch(problem));
        }
        tracing::warn!(?problem, "a tool's output was not verified");
        Ok(())
    }
}
