//! Parts of a modern request's body that are repeated in its headers, for load balancers to read.

use std::{borrow::Cow, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::{Json, JsonObject, json::unquote, rpc::Quoted};

pub(crate) const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(crate) const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub(crate) const NAME: HeaderName = HeaderName::from_static("mcp-name");

const ANNOTATION: &str = "x-mcp-header";
const MAX_SAFE_INTEGER: f64 = ((1_u64 << 53) - 1) as f64;

/// The arguments of a tool that its schema marks with `x-mcp-header`.
#[derive(Clone, Debug, Default)]
pub struct Mirrors(Vec<(HeaderName, Vec<Name>)>);

/// An `x-mcp-header` annotation breaks the rules.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidMirror(String);

/// A property's name. Paths share it, so that a peer's long name is not copied into each of them.
type Name = Arc<str>;

impl Mirrors {
    /// Fails if an annotation breaks the rules. Such a tool must not be used.
    pub fn of(input_schema: &JsonObject) -> Result<Self, InvalidMirror> {
        let mut mirrors = Self::default();
        mirrors.gather(input_schema, Some(&[])).map_err(InvalidMirror)?;
        Ok(mirrors)
    }

    /// Whether the schema marks none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn write(&self, arguments: Option<&Json>, headers: &mut HeaderMap) {
        for (name, value) in self.values(arguments) {
            headers.extend(value.map(|value| (name.clone(), encode(&spell(&value)))));
        }
    }

    pub(crate) fn check(
        &self,
        arguments: Option<&Json>,
        headers: &HeaderMap,
    ) -> Result<(), String> {
        self.values(arguments).try_for_each(|(name, value)| {
            let Some(value) = value else { return check(headers, name, None) };
            // `42.0` and `42` are the same integer.
            let number = |text: &str| text.parse::<serde_json::Number>().ok()?.as_f64();
            let same_number =
                decode(headers, name)?.and_then(|given| number(&given)).zip(number(value.as_str()));
            match same_number {
                Some((given, wanted)) if given == wanted && wanted.abs() <= MAX_SAFE_INTEGER => {
                    Ok(())
                }
                _ => check(headers, name, Some(&spell(&value))),
            }
        })
    }

    fn values(
        &self,
        arguments: Option<&Json>,
    ) -> impl Iterator<Item = (&HeaderName, Option<Json>)> {
        self.0.iter().map(move |(name, path)| {
            let value = arguments
                .cloned()
                .and_then(|all| path.iter().try_fold(all, |json, key| json.get(key)));
            (name, value.filter(|value| value.as_str() != "null"))
        })
    }

    /// `path` is `None` once the way from the root has led through anything but `properties`.
    fn gather(&mut self, schema: &JsonObject, path: Option<&[Name]>) -> Result<(), String> {
        if let Some(annotation) = schema.get(ANNOTATION) {
            self.add(annotation, schema, path)?;
        }
        for (keyword, value) in schema {
            match (keyword.as_str(), value) {
                ("default" | "const" | "enum" | "examples", _) => {}
                (
                    "properties" | "patternProperties" | "$defs" | "definitions",
                    Value::Object(named),
                ) => {
                    for (name, inner) in named {
                        let Value::Object(inner) = inner else { continue };
                        let path = path.filter(|_| keyword == "properties");
                        let path = path.map(|path| [path, &[name.as_str().into()]].concat());
                        self.gather(inner, path.as_deref())?;
                    }
                }
                (_, Value::Object(inner)) => self.gather(inner, None)?,
                (_, Value::Array(all)) => {
                    for inner in all.iter().filter_map(Value::as_object) {
                        self.gather(inner, None)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        annotation: &Value,
        schema: &JsonObject,
        path: Option<&[Name]>,
    ) -> Result<(), String> {
        let refuse = |why| Err(format!("`{ANNOTATION}` {} {why}", Quoted(&annotation.to_string())));
        let name = annotation.as_str().filter(|name| !name.is_empty());
        let Some(name) =
            name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok())
        else {
            return refuse("is not a header's name");
        };
        let Some(path) = path.filter(|path| !path.is_empty()) else {
            return refuse("is not on a property that `properties` alone leads to");
        };
        let kinds = schema.get("type").unwrap_or(&Value::Null);
        let kinds = kinds.as_array().map_or(std::slice::from_ref(kinds), Vec::as_slice);
        let is_simple =
            |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean" | "null"));
        if !kinds.iter().all(is_simple) {
            return refuse("is on a property that is not a string, an integer or a boolean");
        }
        if self.0.len() >= 100 {
            return refuse("is one of more than 100");
        }
        if self.0.iter().any(|(other, _)| *other == name) {
            return refuse("is used twice");
        }
        self.0.push((name, path.to_vec()));
        Ok(())
    }
}

fn spell(value: &Json) -> Cow<'_, str> {
    unquote(value.as_str()).unwrap_or(Cow::Borrowed(value.as_str()))
}

/// Any text as a header's value, in base64 unless it is safe as it stands.
pub(crate) fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let is_safe = is_plain && text.trim().len() == text.len() && unwrap_base64(text).is_none();
    let value = if is_safe {
        HeaderValue::try_from(text)
    } else {
        HeaderValue::try_from(format!("=?base64?{}?=", BASE64_STANDARD.encode(text)))
    };
    value.expect("printable ASCII is a valid header value")
}

/// Fails unless the header says just what the body does.
pub(crate) fn check(
    headers: &HeaderMap,
    name: &HeaderName,
    body: Option<&str>,
) -> Result<(), String> {
    match (decode(headers, name)?.as_deref(), body) {
        (given, wanted) if given == wanted => Ok(()),
        (None, _) => Err(format!("the header `{name}` is missing")),
        (Some(_), None) => Err(format!("the header `{name}` has no counterpart in the body")),
        (Some(given), Some(wanted)) => Err(format!(
            "the header `{name}` is {}, but the body has {}",
            Quoted(given),
            Quoted(wanted)
        )),
    }
}

fn decode<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<Cow<'a, str>>, String> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    // A balancer may have routed the request by a value other than the one that we check.
    if values.any(|other| other != value) {
        return Err(format!("the header `{name}` has more than one value"));
    }
    let Ok(text) = value.to_str().map(str::trim_ascii) else {
        return Err(format!("the header `{name}` is not printable ASCII"));
    };
    // Only names and parameters have an encoded form.
    let may_be_encoded = || *name != METHOD && *name != PROTOCOL_VERSION;
    let Some(encoded) = unwrap_base64(text).filter(|_| may_be_encoded()) else {
        return Ok(Some(text.into()));
    };
    match BASE64_STANDARD.decode(encoded).map(String::from_utf8) {
        Ok(Ok(text)) => Ok(Some(text.into())),
        _ => Err(format!("the header `{name}` is not valid base64")),
    }
}

fn unwrap_base64(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}
