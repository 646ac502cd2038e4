//! Checks one value against one field.

use std::cmp::Ordering;

use serde::Deserialize;
use serde_json::{Number, Value};

use super::{Field, FieldKind, FormError, Format, format::compile};
use crate::{JsonObject, collections::Set, rpc::Quoted};

/// A keyword, what a value that breaks it must be instead, and the orderings that satisfy it.
type Bound = (&'static str, &'static str, fn(Ordering) -> bool);

const RANGE: &[Bound] = &[
    ("minimum", "be at least", Ordering::is_ge),
    ("maximum", "be at most", Ordering::is_le),
    ("exclusiveMinimum", "be more than", Ordering::is_gt),
    ("exclusiveMaximum", "be less than", Ordering::is_lt),
];
const LENGTH: &[Bound] = &[
    ("minLength", "have a length of at least", Ordering::is_ge),
    ("maxLength", "have a length of at most", Ordering::is_le),
];
const COUNT: &[Bound] = &[
    ("minItems", "have a number of choices of at least", Ordering::is_ge),
    ("maxItems", "have a number of choices of at most", Ordering::is_le),
];

/// Keywords that constrain a value, and that neither forms nor this module have.
#[rustfmt::skip]
const UNCHECKED: &[&str] = &[
    "multipleOf", "not", "if", "allOf", "const", "contains", "prefixItems", "$dynamicRef",
    "minProperties", "maxProperties", "propertyNames", "dependentRequired", "dependentSchemas",
    "dependencies", "unevaluatedProperties",
];

pub(super) fn refuse_unchecked(schema: &JsonObject) -> Result<(), String> {
    match schema.keys().find(|keyword| UNCHECKED.contains(&keyword.as_str())) {
        Some(keyword) => Err(format!("uses `{keyword}`, which forms do not have")),
        None => Ok(()),
    }
}

impl Field {
    /// Checks a value for this field alone, as a user interface does while the person types.
    pub fn check(&self, value: &Value) -> Result<(), FormError> {
        let checked = match (self.kind(), value) {
            (FieldKind::String, Value::String(text)) => self.check_text(text),
            (FieldKind::Select, Value::String(_)) => self.check_choices([value]),
            (FieldKind::String | FieldKind::Select, _) => Err("must be a string".into()),
            (FieldKind::Number, Value::Number(number)) => self.check_bounds(RANGE, number),
            (FieldKind::Number, _) => Err("must be a number".into()),
            (FieldKind::Integer, Value::Number(number)) if is_whole(number) => {
                self.check_bounds(RANGE, number)
            }
            (FieldKind::Integer, _) => Err("must be an integer".into()),
            (FieldKind::Boolean, Value::Bool(_)) => Ok(()),
            (FieldKind::Boolean, _) => Err("must be true or false".into()),
            (FieldKind::MultiSelect, Value::Array(picked)) => self.check_list(picked),
            (FieldKind::MultiSelect, _) => Err("must be a list of choices".into()),
        };
        checked.map_err(FormError::whole)
    }

    /// Fails if the field contradicts itself, or has a rule that [`Self::check`] would not apply.
    pub(super) fn check_enforceable(&self) -> Result<(), String> {
        refuse_unchecked(&self.0)?;
        let has_choices = ["enum", "oneOf", "anyOf"].iter().any(|key| self.0.contains_key(*key));
        if has_choices && (self.kind() != FieldKind::Select || self.choices().is_empty()) {
            return Err("must offer strings as its choices, and at least one".into());
        }
        let mut bounds = [RANGE, LENGTH, COUNT].into_iter().flatten();
        if let Some((keyword, ..)) = bounds
            .find(|(keyword, ..)| self.0.get(*keyword).is_some_and(|bound| !bound.is_number()))
        {
            return Err(format!("has a `{keyword}` that is not a number"));
        }
        if let Some(Err(error)) = self.text("pattern").map(compile) {
            return Err(format!("has a pattern that cannot be used: {error}"));
        }
        let mut plain = self.clone();
        if let Some(Err(error)) = plain.0.shift_remove("default").map(|it| plain.check(&it)) {
            return Err(format!("has a default that {error}"));
        }

        // An answer is only looked up among the choices, so each must keep the rules beside it.
        let rules = match (self.kind(), self.0.get("items")) {
            (FieldKind::MultiSelect, Some(Value::Object(items))) => Self(items.clone()),
            _ => plain,
        };
        refuse_unchecked(&rules.0)?;
        self.offered().try_for_each(|(value, _)| {
            rules.check_text(value).map_err(|why| format!("offers {}, which {why}", Quoted(value)))
        })
    }

    fn check_text(&self, text: &str) -> Result<(), String> {
        self.check_bounds(LENGTH, &text.chars().count().into())?;
        // A default is not matched against the pattern. That costs the product of their sizes, and a
        // peer's form could supply both. `check_enforceable` has matched those of our own forms.
        if let Some(pattern) = self.text("pattern")
            && self.text("default") != Some(text)
            && compile(pattern).is_ok_and(|regex| !regex.is_match(text))
        {
            return Err(format!("must match the pattern {}", Quoted(pattern)));
        }
        match self.0.get("format").and_then(|format| Format::deserialize(format).ok()) {
            Some(format) => format.check(text).map_err(|what| format!("must be {what}")),
            None => Ok(()),
        }
    }

    fn check_list(&self, picked: &[Value]) -> Result<(), String> {
        self.check_choices(picked)?;
        let distinct = picked.iter().map(Value::as_str).collect::<Set<_>>().len();
        if distinct < picked.len() && self.0.get("uniqueItems") == Some(&Value::Bool(true)) {
            return Err("must not repeat a choice".into());
        }
        self.check_bounds(COUNT, &picked.len().into())
    }

    fn check_choices<'a>(&self, picked: impl IntoIterator<Item = &'a Value>) -> Result<(), String> {
        let offered = self.offered().map(|(value, _)| value).collect::<Set<_>>();
        if picked.into_iter().all(|value| value.as_str().is_some_and(|it| offered.contains(&it))) {
            return Ok(());
        }
        let some = offered.iter().take(20).map(|choice| Quoted(choice).to_string());
        Err(format!("must be among [{}]", some.collect::<Vec<_>>().join(", ")))
    }

    fn check_bounds(&self, bounds: &[Bound], value: &Number) -> Result<(), String> {
        for (keyword, demand, satisfied) in bounds {
            if let Some(Value::Number(bound)) = self.0.get(*keyword)
                && !compare(value, bound).is_some_and(satisfied)
            {
                return Err(format!("must {demand} {bound}"));
            }
        }
        Ok(())
    }
}

/// As in JSON Schema, `2.0` is an integer.
fn is_whole(number: &Number) -> bool {
    number.as_f64().is_some_and(|number| number.fract() == 0.0)
}

fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    // Beyond 2^53 several integers round to one float, so they settle a tie.
    let key = |number: &Number| {
        let rounded = number.as_f64()?;
        Some((rounded, number.as_i128().unwrap_or(rounded as i128)))
    };
    key(a)?.partial_cmp(&key(b)?)
}
