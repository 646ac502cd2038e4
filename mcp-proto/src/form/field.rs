use serde::Serialize;
use serde_json::{Value, json};

use super::Format;
use crate::{JsonObject, collections::Set};

/// One field of a [`Form`](super::Form).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
#[must_use]
pub struct Field(pub(super) JsonObject);

impl Field {
    /// A line of text.
    pub fn string() -> Self {
        Self::of_type("string")
    }

    /// Any number.
    pub fn number() -> Self {
        Self::of_type("number")
    }

    /// A whole number.
    pub fn integer() -> Self {
        Self::of_type("integer")
    }

    /// Yes or no.
    pub fn boolean() -> Self {
        Self::of_type("boolean")
    }

    /// One of `choices`: strings, or pairs of a value and its title.
    pub fn select(choices: impl IntoIterator<Item: Into<Choice>>) -> Self {
        Self::string().with_choices(choices.into_iter().map(Into::into).collect(), "oneOf")
    }

    /// Any number of `choices`, from 2025-11-25.
    pub fn multi_select(choices: impl IntoIterator<Item: Into<Choice>>) -> Self {
        let choices = choices.into_iter().map(Into::into).collect();
        Self::of_type("array")
            .set("items", Self(JsonObject::new()).with_choices(choices, "anyOf").0)
    }

    /// Sets the label.
    pub fn title(self, title: &str) -> Self {
        self.set("title", title)
    }

    /// Sets the help text.
    pub fn description(self, description: &str) -> Self {
        self.set("description", description)
    }

    /// Sets the value that the client fills in if the person gives none.
    pub fn default(self, value: impl Into<Value>) -> Self {
        self.set("default", value)
    }

    /// Sets a string's format.
    pub fn format(self, format: Format) -> Self {
        self.set("format", json!(format))
    }

    /// Sets a regular expression that must match somewhere in a string.
    pub fn pattern(self, pattern: &str) -> Self {
        self.set("pattern", pattern)
    }

    /// Sets a string's least length, in characters.
    pub fn min_length(self, length: u64) -> Self {
        self.set("minLength", length)
    }

    /// Sets a string's greatest length, in characters.
    pub fn max_length(self, length: u64) -> Self {
        self.set("maxLength", length)
    }

    /// Sets a number's least value.
    pub fn minimum(self, minimum: impl Into<Value>) -> Self {
        self.set("minimum", minimum)
    }

    /// Sets a number's greatest value.
    pub fn maximum(self, maximum: impl Into<Value>) -> Self {
        self.set("maximum", maximum)
    }

    /// Sets how many choices must be picked.
    pub fn min_items(self, count: u64) -> Self {
        self.set("minItems", count)
    }

    /// Sets how many choices may be picked.
    pub fn max_items(self, count: u64) -> Self {
        self.set("maxItems", count)
    }

    /// What sort of value it takes.
    pub fn kind(&self) -> FieldKind {
        match self.text("type") {
            Some("number") => FieldKind::Number,
            Some("integer") => FieldKind::Integer,
            Some("boolean") => FieldKind::Boolean,
            Some("array") => FieldKind::MultiSelect,
            _ if self.0.contains_key("enum") || self.0.contains_key("oneOf") => FieldKind::Select,
            _ => FieldKind::String,
        }
    }

    /// The label, if it has one.
    pub fn label(&self) -> Option<&str> {
        self.text("title")
    }

    /// The help text, if it has one.
    pub fn help(&self) -> Option<&str> {
        self.text("description")
    }

    /// The default, if it has one.
    pub fn default_value(&self) -> Option<&Value> {
        self.0.get("default")
    }

    /// What a select or a multi-select offers, however its schema spells that.
    pub fn choices(&self) -> Vec<Choice> {
        let choice = |(value, title): (&str, Option<&str>)| Choice {
            value: value.to_owned(),
            title: title.map(str::to_owned),
        };
        self.offered().map(choice).collect()
    }

    /// The field as JSON Schema, with its bounds.
    pub fn as_schema(&self) -> &JsonObject {
        &self.0
    }

    /// The value and the title of each choice.
    pub(super) fn offered(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let items = self.0.get("items").filter(|_| self.kind() == FieldKind::MultiSelect);
        let schema = items.and_then(Value::as_object).unwrap_or(&self.0);
        let list = |key| schema.get(key).and_then(Value::as_array).into_iter().flatten();

        let mut titles = list("enumNames");
        let plain = list("enum").map(move |value| (value, titles.next()));
        let titled = list("oneOf").chain(list("anyOf")).map(|it| (&it["const"], it.get("title")));
        let choices = plain.chain(titled);
        choices.filter_map(|(value, title)| Some((value.as_str()?, title.and_then(Value::as_str))))
    }

    /// In 2025-06-18 only a boolean has a default, and the titles of choices are in `enumNames`.
    pub(super) fn simplified(mut self) -> Self {
        if self.kind() != FieldKind::Boolean {
            self.0.shift_remove("default");
        }
        if self.kind() != FieldKind::Select || !self.0.contains_key("oneOf") {
            return self;
        }
        let choices = self.choices();
        self.0.shift_remove("oneOf");
        self.set("enum", choices.iter().map(|choice| &*choice.value).collect::<Value>())
            .set("enumNames", choices.iter().map(Choice::label).collect::<Value>())
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    /// Writes `choices` as `enum`, or under `titled_key` if any has a title.
    pub(super) fn with_choices(self, mut choices: Vec<Choice>, titled_key: &str) -> Self {
        // A value that two members of a `oneOf` have would fit neither.
        let mut seen = Set::default();
        choices.retain(|choice| seen.insert(choice.value.clone()));
        if choices.iter().all(|choice| choice.title.is_none()) {
            let values = choices.into_iter().map(|choice| choice.value).collect::<Value>();
            return self.set("type", "string").set("enum", values);
        }
        let titled = |choice: &Choice| json!({ "const": choice.value, "title": choice.label() });
        self.set(titled_key, choices.iter().map(titled).collect::<Value>())
    }

    pub(super) fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.to_owned(), value.into());
        self
    }

    fn of_type(name: &str) -> Self {
        Self(JsonObject::new()).set("type", name)
    }
}

/// What sort of value a [`Field`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldKind {
    /// A string.
    String,
    /// Any number.
    Number,
    /// A whole number.
    Integer,
    /// `true` or `false`.
    Boolean,
    /// The value of one choice.
    Select,
    /// A list of choices' values.
    MultiSelect,
}

/// One option of a select or a multi-select.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// What the answer holds.
    pub value: String,
    /// What the person sees, if not the value.
    pub title: Option<String>,
}

impl Choice {
    /// The title, or else the value.
    pub fn label(&self) -> &str {
        self.title.as_deref().unwrap_or(&self.value)
    }
}

impl From<String> for Choice {
    fn from(value: String) -> Self {
        Self { value, title: None }
    }
}

impl From<&str> for Choice {
    fn from(value: &str) -> Self {
        value.to_owned().into()
    }
}

impl<V: Into<String>, T: Into<String>> From<(V, T)> for Choice {
    fn from((value, title): (V, T)) -> Self {
        Self { value: value.into(), title: Some(title.into()) }
    }
}
