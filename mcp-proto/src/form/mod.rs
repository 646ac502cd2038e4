//! Elicitation forms: the flat subset of JSON Schema that a client can show to a person.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

pub use self::{
    field::{Choice, Field, FieldKind},
    format::Format,
};
use crate::{Json, JsonObject, Revision, collections::Map, revision::Feature, rpc::Quoted};

mod check;
mod field;
mod format;
mod lower;

/// A flat object of strings, numbers, booleans and choices. Holding one proves that it is flat.
///
/// Clones share one form, so build it once and clone it for each question.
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
#[derive(Clone)]
pub struct Form(Arc<Shared>);

/// A form's text, to send, and what has been read from it, to check answers with.
struct Shared {
    text: Box<RawValue>,
    fields: Map<String, Field>,
    required: Vec<String>,
    /// Whether an answer may hold nothing but the fields.
    is_closed: bool,
    schema: OnceLock<JsonObject>,
    /// The form as 2025-06-18 spells it.
    simplified: OnceLock<Form>,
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
        let schema = lower::form(schema)?;
        check::refuse_unchecked(&schema)
            .map_err(|problem| FormError::whole(format!("the schema {problem}")))?;
        let form = Self::new(schema);
        for (name, field) in form.fields() {
            field.check_enforceable().map_err(|problem| FormError::new(name, problem))?;
        }
        Ok(form)
    }

    fn new(lowered: JsonObject) -> Self {
        let text = to_raw_value(&lowered).expect("a `JsonObject` always serializes");
        let (mut fields, mut required, mut is_closed) = (Map::default(), Vec::new(), false);
        for (keyword, value) in lowered {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(all)) => {
                    for (name, field) in all {
                        let Value::Object(field) = field else { continue };
                        fields.insert(name, Field(field));
                    }
                }
                ("required", names) => required = Vec::deserialize(names).unwrap_or_default(),
                ("additionalProperties", others) => is_closed = others == false,
                _ => {}
            }
        }
        let (schema, simplified) = Default::default();
        Self(Arc::new(Shared { text, fields, required, is_closed, schema, simplified }))
    }

    /// The fields, in order.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Field)> {
        self.0.fields.iter().map(|(name, field)| (name.as_str(), field))
    }

    /// Whether the field `name` must be filled in.
    pub fn is_required(&self, name: &str) -> bool {
        self.0.required.iter().any(|required| required == name)
    }

    /// The form as JSON Schema.
    pub fn as_schema(&self) -> &JsonObject {
        self.0.schema.get_or_init(|| Json::share(self.0.text.get()).parse().unwrap_or_default())
    }

    /// Checks an answer's content. Nothing is coerced: `"yes"` is not `true`.
    pub fn check(&self, content: &Value) -> Result<(), FormError> {
        let Value::Object(content) = content else {
            return Err(FormError::whole("the content must be an object"));
        };
        if let Some(name) = self.0.required.iter().find(|name| !content.contains_key(*name)) {
            return Err(FormError::new(name, "is required"));
        }
        for (name, field) in self.fields() {
            if let Some(value) = content.get(name) {
                field.check(value).map_err(|error| FormError::new(name, error.problem))?;
            }
        }
        if self.0.is_closed
            && let Some(name) = content.keys().find(|name| !self.0.fields.contains_key(*name))
        {
            return Err(FormError::new(name, "is not in the form"));
        }
        Ok(())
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
        if let Some((name, _)) = self.fields().find(|(_, it)| it.kind() == FieldKind::MultiSelect) {
            return Err(format!("multi-select fields, such as {}", Quoted(name)));
        }
        *self = self.0.simplified.get_or_init(|| self.simplified()).clone();
        Ok(())
    }

    fn simplified(&self) -> Self {
        let fields = self.fields().map(|(name, field)| (name, field.clone().simplified().0));
        let mut schema = self.as_schema().clone();
        schema.shift_remove("$schema");
        schema.insert("properties".into(), fields.collect());
        Self::new(schema)
    }
}

impl PartialEq for Form {
    fn eq(&self, other: &Self) -> bool {
        self.as_schema() == other.as_schema()
    }
}

impl fmt::Debug for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Form({})", self.0.text)
    }
}

impl Serialize for Form {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.text.serialize(serializer)
    }
}

/// Reads a peer's form. Unlike [`Form::from_schema`] it accepts constraints that we cannot check,
/// such as a pattern with look-ahead: the server that wrote them checks the answer again.
impl<'de> Deserialize<'de> for Form {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        lower::form(&Value::deserialize(deserializer)?).map(Self::new).map_err(de::Error::custom)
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

impl fmt::Display for FormError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "form field {} {}", Quoted(field), self.problem),
            None => f.write_str(&self.problem),
        }
    }
}
