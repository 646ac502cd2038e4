//! The members of a JSON object, read as the types that they must have.

use jsonc_parser::{
    ParseOptions,
    ast::{Object, Value},
    parse_to_ast,
};

use super::error::{ConfigError, Result, wrong};

/// Names and their values, where `None` stands for null.
pub(super) type Pairs = Vec<(String, Option<String>)>;

pub(super) fn parse(text: &str) -> Result<Option<Value<'_>>> {
    // The first would make `"a""b"` two arguments, and the second drop a Windows path's backslashes.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(text, &Default::default(), &options);
    Ok(parsed.map_err(|error| ConfigError::new(format!("it is not valid JSON: {error}")))?.value)
}

/// A field's name may be a path, such as `mcp.allowed`, which finds nested objects and dotted keys.
/// Case, `_` and `-` do not count, so that no restriction is lost to another app's spelling.
#[derive(Clone, Default)]
pub(super) struct Fields<'a> {
    pub(super) members: Vec<(&'a str, &'a Value<'a>)>,
}

impl<'a> Fields<'a> {
    pub(super) fn of(value: &'a Value<'a>) -> Option<Self> {
        let Object { properties, .. } = value.as_object()?;
        Some(Self { members: properties.iter().map(|it| (it.name.as_str(), &it.value)).collect() })
    }

    /// Every value that the field is given, but for nulls.
    pub(super) fn all(&self, field: &str) -> Vec<&'a Value<'a>> {
        let (field, mut found) = (fold(field), Vec::new());
        for (key, value) in &self.members {
            match field.strip_prefix(&fold(key)) {
                Some("") if value.as_null_keyword().is_none() => found.push(*value),
                Some(rest) if rest.starts_with('.') => {
                    found.extend(Self::of(value).unwrap_or_default().all(&rest[1..]));
                }
                _ => {}
            }
        }
        found
    }

    pub(super) fn get<T>(
        &self,
        field: &str,
        expected: &str,
        read: impl Fn(&'a Value<'a>) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut values = self.all(field);
        values.dedup_by(|a, b| scalar(a).is_some() && scalar(a) == scalar(b));
        match values[..] {
            [] => Ok(None),
            [value] => {
                read(value).map(Some).ok_or_else(|| wrong(field, format!("must be {expected}")))
            }
            _ => Err(wrong(field, "is there twice")),
        }
    }

    pub(super) fn flag(&self, field: &str) -> Result<Option<bool>> {
        self.get(field, "true or false", |value| Some(value.as_boolean_lit()?.value))
    }

    /// An empty string counts as left out, as in a template that has not been filled in.
    pub(super) fn text(&self, field: &str) -> Result<Option<String>> {
        let text =
            self.get(field, "a string", |value| Some(value.as_string_lit()?.value.trim()))?;
        Ok(text.filter(|text| !text.is_empty()).map(String::from))
    }

    /// The first of several names for one field that has any text.
    pub(super) fn first_text(&self, fields: &[&str]) -> Result<Option<String>> {
        fields.iter().find_map(|field| self.text(field).transpose()).transpose()
    }

    pub(super) fn list(&self, field: &str) -> Result<Option<Vec<String>>> {
        self.get(field, "a list of strings", |value| {
            value.as_array()?.elements.iter().map(scalar).collect()
        })
    }

    /// A list of the names of tools or servers.
    pub(super) fn names(&self, field: &str) -> Result<Option<Vec<String>>> {
        let Some(items) = self.list(field)? else { return Ok(None) };
        let names = items.iter().map(|item| item.trim().to_owned()).collect::<Vec<_>>();
        // `"a, b"` would match neither `a` nor `b`, and so forbid nothing. `tool(a, b)` is one name.
        if names.iter().any(|name| name.contains(',') && !name.ends_with(')')) {
            return Err(wrong(field, "must have one name in each string"));
        }
        Ok(Some(names))
    }

    pub(super) fn object(&self, field: &str) -> Result<Self> {
        Ok(self.get(field, "an object", Self::of)?.unwrap_or_default())
    }

    pub(super) fn objects(&self, field: &str) -> Result<Option<Vec<Self>>> {
        self.get(field, "a list of objects", |value| {
            value.as_array()?.elements.iter().map(Self::of).collect()
        })
    }

    pub(super) fn pairs(&self, field: &str) -> Result<Pairs> {
        let pair = |(name, value): (&str, &Value<'_>)| {
            let not_text = || wrong(&format!("{field}.{name}"), "must be a string");
            let text =
                value.as_null_keyword().is_none().then(|| scalar(value).ok_or_else(not_text));
            Ok((name.trim().to_owned(), text.transpose()?))
        };
        self.object(field)?.members.into_iter().map(pair).collect()
    }
}

/// People write `8080` and `true` without quotes. A number is kept as it was written.
pub(super) fn scalar(value: &Value<'_>) -> Option<String> {
    match value {
        Value::StringLit(text) => Some(text.value.to_string()),
        Value::NumberLit(number) => Some(number.value.into()),
        Value::BooleanLit(flag) => Some(flag.value.to_string()),
        _ => None,
    }
}

/// Drops the differences of case, `_` and `-` between two spellings of a name.
pub(super) fn fold(word: &str) -> String {
    let word = word.trim().to_ascii_lowercase();
    // `_command` is how people comment a field out.
    if word.starts_with(['_', '-']) || word.ends_with(['_', '-']) {
        return word;
    }
    word.replace(['_', '-'], "")
}
