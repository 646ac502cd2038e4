//! Checks one value against one field.

use std::{cmp::Ordering, sync::LazyLock};

use regex_lite::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::{Number, Value};

use super::{Field, FieldKind, FormError, Format};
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

    /// Whether [`Self::check`] holds an answer to all that the field says.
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
        // Matching costs the pattern's size times the text's, and a peer's form could supply both.
        // The defaults of our own forms were matched when they were made.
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

impl Format {
    /// On failure, says what `text` should have been.
    pub(crate) fn check(self, text: &str) -> Result<(), &'static str> {
        // jiff reads more of ISO 8601 and less of RFC 3339 than we need, so it checks the day only.
        const DATE: &str = r"^\d{4}-\d\d-\d\d$";
        const TIME: &str = concat!(
            r"^\d{4}-\d\d-\d\d[Tt]([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?",
            r"([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$",
        );
        const EMAIL: &str = concat!(
            r"^[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*",
            r"@[[:alnum:]]+(-+[[:alnum:]]+)*(\.[[:alnum:]]+(-+[[:alnum:]]+)*)*$",
        );
        static SHAPES: LazyLock<[Regex; 3]> =
            LazyLock::new(|| [DATE, TIME, EMAIL].map(|it| compile(it).expect("it is valid")));
        let [date, time, email] = &*SHAPES;
        // RFC 5321 allows no longer address, and no date needs more.
        let shaped = |shape: &Regex| text.len() <= 254 && shape.is_match(text);
        let day_exists =
            || text.get(..10).is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok());
        let (valid, expected) = match self {
            Self::Email => (shaped(email), "an email address"),
            Self::Uri => (fluent_uri::Uri::parse(text).is_ok(), "an absolute URI"),
            Self::Date => (shaped(date) && day_exists(), "a date like 2026-07-28"),
            Self::DateTime => (
                shaped(time) && day_exists() && second_exists(text),
                "a time like 2026-07-28T09:30:00Z",
            ),
        };
        valid.then_some(()).ok_or(expected)
    }
}

/// RFC 3339, section 5.7: a leap second ends a day in UTC. `time` has the shape of a time stamp.
fn second_exists(time: &str) -> bool {
    const DAY: i32 = 24 * 60;
    let minutes = |clock: &str| {
        let (hours, minutes) = clock.get(..5)?.split_once(':')?;
        Some(hours.parse::<i32>().ok()? * 60 + minutes.parse::<i32>().ok()?)
    };
    let clock = &time["2026-07-28T".len()..];
    let offset = |sign| clock.split_once(sign).and_then(|(_, zone)| minutes(zone)).unwrap_or(0);
    let utc = minutes(clock).map(|local| (local - offset('+') + offset('-')).rem_euclid(DAY));
    !clock["09:30:".len()..].starts_with("60") || utc == Some(DAY - 1)
}

/// The pattern may be a peer's. Matching takes time in proportion to its size, and memory in
/// proportion to its size times its groups.
fn compile(pattern: &str) -> Result<Regex, String> {
    const MAX_GROUPS: usize = 64;
    // In ECMA-262 a dot does not match a carriage return either.
    match RegexBuilder::new(pattern).crlf(true).size_limit(1 << 18).build() {
        Ok(regex) if regex.captures_len() - 1 <= MAX_GROUPS => Ok(regex),
        Ok(_) => Err(format!("it has more than {MAX_GROUPS} capturing groups")),
        Err(error) => Err(error.to_string()),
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
