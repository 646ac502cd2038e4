//! Elicitation forms: the flat subset of JSON Schema that a client can show to a person.

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, json};

pub use self::field::{Choice, Field, FieldKind, Format};
use crate::{JsonObject, Revision, revision::Feature, rpc::Quoted};

mod check;
mod field;
mod lower;

/// A flat object of strings, numbers, booleans and choices. Holding one proves that it is flat.
///
/// ```
/// use mcp_proto::{Field, Form, Format};
/// use serde_json::json;
///
/// let form = Form::builder()
///     .required("email", Field::string().format(Format::Email))
///     .optional("seats", Field::integer().minimum(1).default(2))
///     .build()?;
/// assert!(form.check(&json!({ "email": "ada@example.com" })).is_ok());
/// assert_eq!(form.check(&json!({ "email": true })).unwrap_err().field(), Some("email"));
/// # Ok::<(), mcp_proto::FormError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Form {
    schema: JsonObject,
}

impl Form {
    /// Starts a form by hand.
    pub fn builder() -> FormBuilder {
        FormBuilder::default()
    }

    /// Makes a form from a JSON Schema, such as one derived from a Rust type.
    ///
    /// Local `$ref`s are followed, a field that may be null becomes optional, and formats that
    /// forms lack are dropped. Anything else that a form cannot say is an error naming the field.
    pub fn from_schema(schema: &Value) -> Result<Self, FormError> {
        let form = Self { schema: lower::form(schema)? };
        check::refuse_unchecked(&form.schema)
            .map_err(|problem| FormError::whole(format!("the schema {problem}")))?;
        for (name, field) in form.fields() {
            field.check_enforceable().map_err(|problem| FormError::new(name, problem))?;
        }
        Ok(form)
    }

    /// For the schema of an earlier form.
    pub(crate) fn lowered(schema: JsonObject) -> Self {
        Self { schema }
    }

    /// The fields, in order.
    pub fn fields(&self) -> impl Iterator<Item = (&str, Field)> {
        let fields = self.properties().into_iter().flatten();
        fields.filter_map(|(name, field)| Some((name.as_str(), Field(field.as_object()?.clone()))))
    }

    /// Whether the field `name` must be filled in.
    pub fn is_required(&self, name: &str) -> bool {
        self.required().any(|required| required == name)
    }

    /// The form as JSON Schema.
    pub fn as_schema(&self) -> &JsonObject {
        &self.schema
    }

    /// Checks an answer's content. Nothing is coerced: `"yes"` is not `true`.
    pub fn check(&self, content: &Value) -> Result<(), FormError> {
        let content =
            content.as_object().ok_or(FormError::whole("the content must be an object"))?;
        if let Some(name) = self.required().find(|name| !content.contains_key(*name)) {
            return Err(FormError::new(name, "is required"));
        }
        for (name, field) in self.fields() {
            if let Some(value) = content.get(name) {
                field.check(value).map_err(|error| FormError::new(name, error.problem))?;
            }
        }

        let closed = self.schema.get("additionalProperties") == Some(&Value::Bool(false));
        let known = |name: &str| self.properties().is_some_and(|fields| fields.contains_key(name));
        match content.keys().find(|name| closed && !known(name)) {
            Some(name) => Err(FormError::new(name, "is not in the form")),
            None => Ok(()),
        }
    }

    pub(crate) fn fill_defaults(&self, content: &mut JsonObject) {
        for (name, field) in self.fields() {
            if let Some(default) = field.default_value() {
                content.entry(name).or_insert_with(|| default.clone());
            }
        }
    }

    /// Rewrites the form in the simpler dialect of 2025-06-18, if that is what the peer reads.
    /// Fails with the feature that the revision lacks.
    pub(crate) fn fit(&mut self, revision: Revision) -> Result<(), String> {
        if revision.has(Feature::RichForms) {
            return Ok(());
        }
        self.schema.shift_remove("$schema");
        let fields = self.schema.get_mut("properties").and_then(Value::as_object_mut);
        for (name, slot) in fields.into_iter().flatten() {
            let mut field = Field(slot.as_object_mut().map(std::mem::take).unwrap_or_default());
            match field.kind() {
                FieldKind::MultiSelect => {
                    return Err(format!("multi-select fields, such as {}", Quoted(name)));
                }
                FieldKind::Boolean => {}
                _ => drop(field.0.shift_remove("default")),
            }
            if field.kind() == FieldKind::Select && field.0.contains_key("oneOf") {
                let choices = field.choices();
                field.0.shift_remove("oneOf");
                field.0.insert("enum".into(), choices.iter().map(|c| &*c.value).collect());
                field.0.insert("enumNames".into(), choices.iter().map(Choice::label).collect());
            }
            *slot = field.0.into();
        }
        Ok(())
    }

    fn properties(&self) -> Option<&JsonObject> {
        self.schema.get("properties")?.as_object()
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        let required = self.schema.get("required").and_then(Value::as_array);
        required.into_iter().flatten().filter_map(Value::as_str)
    }
}

/// Reads a peer's form. Unlike [`Form::from_schema`] it accepts constraints that we cannot check,
/// such as a pattern with look-ahead: the server that wrote them checks the answer again.
impl<'de> Deserialize<'de> for Form {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let schema = lower::form(&Value::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(Self { schema })
    }
}

/// Builds a [`Form`] field by field. A field replaces an earlier one of the same name.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FormBuilder {
    properties: JsonObject,
    required: Vec<String>,
}

impl FormBuilder {
    /// Adds a field that must be filled in.
    pub fn required(mut self, name: &str, field: Field) -> Self {
        self = self.optional(name, field);
        self.required.push(name.to_owned());
        self
    }

    /// Adds a field that may be left out.
    pub fn optional(mut self, name: &str, field: Field) -> Self {
        if self.properties.insert(name.to_owned(), field.0.into()).is_some() {
            self.required.retain(|required| required != name);
        }
        self
    }

    /// Fails if a pattern is not valid, a select is empty, or a default does not fit its field.
    pub fn build(self) -> Result<Form, FormError> {
        let mut schema = json!({ "type": "object", "properties": self.properties });
        if !self.required.is_empty() {
            schema["required"] = self.required.into();
        }
        Form::from_schema(&schema)
    }
}

/// A schema cannot be a form, or an answer does not fit its form.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct FormError {
    field: Option<String>,
    problem: String,
}

impl FormError {
    /// The field at fault, unless it is the whole.
    pub fn field(&self) -> Option<&str> {
        self.field.as_deref()
    }

    pub(crate) fn new(field: &str, problem: impl Into<String>) -> Self {
        Self { field: Some(field.to_owned()), problem: problem.into() }
    }

    fn whole(problem: impl Into<String>) -> Self {
        Self { field: None, problem: problem.into() }
    }
}

impl std::fmt::Display for FormError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.field {
            Some(field) => write!(f, "form field {} {}", Quoted(field), self.problem),
            None => f.write_str(&self.problem),
        }
    }
}
