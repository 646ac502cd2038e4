//! JSON Schemas: deriving them from Rust types, and checking values against them.

use mcp_proto::{CallError, JsonObject, types::CallToolResult};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;

/// The schema of what a `T` is read from.
pub(crate) fn for_input<T: JsonSchema>() -> JsonObject {
    derive::<T>(SchemaSettings::draft2020_12().for_deserialize())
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
}

#[cfg(feature = "json-schema")]
impl Validator {
    /// How many subschemas a schema may unfold to. A few references can stand for billions.
    const MAX_NODES: usize = 100_000;
    const MAX_DEPTH: usize = 256;

    /// Fails, with the reason, for a schema that cannot be evaluated in full.
    pub(crate) fn new(schema: &JsonObject) -> Result<Self, String> {
        let schema = Value::Object(schema.clone());
        let mut budget = Self::MAX_NODES;
        Self::unfold(&schema, &schema, &mut Vec::new(), 0, &mut budget).ok_or("it is too large")?;
        let compiled = jsonschema::options().offline().build(&schema);
        compiled.map(|compiled| Self { compiled }).map_err(|error| error.to_string())
    }

    /// On failure, names the field. Values are left out of the message: they may be large or secret.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        self.compiled.validate(value).map_err(|error| {
            let problem = error.masked_with("the value");
            match error.instance_path().as_str().trim_start_matches('/') {
                "" => problem.to_string(),
                path => format!("{}: {problem}", path.replace('/', ".")),
            }
        })
    }

    fn unfold<'a>(
        root: &'a Value,
        node: &'a Value,
        inside: &mut Vec<&'a str>,
        depth: usize,
        budget: &mut usize,
    ) -> Option<()> {
        *budget = budget.checked_sub(1).filter(|_| depth < Self::MAX_DEPTH)?;
        if let Some(pointer) =
            node["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'))
            && let Some(target) = root.pointer(pointer).filter(|_| !inside.contains(&pointer))
        {
            inside.push(pointer);
            Self::unfold(root, target, inside, depth + 1, budget)?;
            inside.pop();
        }
        let members = node.as_object().into_iter().flatten();
        let members = members.filter(|(key, _)| !matches!(key.as_str(), "$defs" | "definitions"));
        let children = members.map(|(_, child)| child).chain(node.as_array().into_iter().flatten());
        children
            .filter(|child| child.is_object() || child.is_array())
            .try_for_each(|child| Self::unfold(root, child, inside, depth + 1, budget))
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
