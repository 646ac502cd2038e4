//! JSON text, kept unparsed until someone wants a type.

use std::{borrow::Cow, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Value, value::RawValue};

pub(crate) use self::{
    canonical::canonical,
    scan::{Malformed, Scanner, Span},
    write::Object,
};

mod canonical;
pub(crate) mod lenient;
mod scan;
mod write;

/// How deeply a value may nest, unless a session is set up otherwise.
pub(crate) const DEFAULT_DEPTH: usize = 128;

/// A JSON object with its members in order.
pub type JsonObject = serde_json::Map<String, Value>;

/// One JSON value as text: valid, on one line, and cheap to clone.
///
/// A value that came from a peer shares the buffer of the message that carried it.
#[derive(Clone)]
pub struct Json {
    buffer: Arc<str>,
    span: Span,
}

impl Json {
    /// Serializes `value`.
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self, serde_json::Error> {
        Ok(Self::share(&serde_json::to_string(value)?))
    }

    /// Deserializes the text.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, serde_json::Error> {
        let mut deserializer = serde_json::Deserializer::from_str(self.as_str());
        // `Limits::max_depth` has been applied, and may be above serde_json's own limit.
        deserializer.disable_recursion_limit();
        T::deserialize(&mut deserializer)
    }

    /// The text.
    #[inline]
    pub fn as_str(&self) -> &str {
        self.span.of(&self.buffer)
    }

    /// The member `name`, if this is an object that has it.
    pub fn get(&self, name: &str) -> Option<Self> {
        let mut found = None;
        self.for_each_member(|key, value| {
            if key == name {
                found = Some(value);
            }
        });
        found
    }

    /// Serializes one of our own types, whose maps all have string keys.
    pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Self {
        Self::new(value).expect("wire types always serialize")
    }

    pub(crate) fn object(members: impl FnOnce(&mut Object<'_>)) -> Self {
        let mut out = Vec::new();
        Object::write(&mut out, members);
        Self::share(&String::from_utf8_lossy(&out))
    }

    /// Wraps valid JSON. A line break can only be white space there, so it becomes a space.
    pub(crate) fn share(text: &str) -> Self {
        let buffer = match memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
            Some(_) => text.replace(['\n', '\r'], " ").into(),
            None => text.into(),
        };
        Self { buffer, span: Span::new(0, text.len().min(Span::MAX)) }
    }

    /// A `RawValue` may nest without limit, and [`Self::parse`] would then overflow the stack.
    fn from_raw<E: de::Error>(raw: &RawValue, max_depth: usize) -> Result<Self, E> {
        let mut scanner = Scanner::new(raw.get(), max_depth);
        match scanner.value() {
            Ok(_) if !scanner.went_too_deep() => Ok(Self::share(raw.get())),
            _ => Err(E::custom("the value is nested too deeply")),
        }
    }

    /// The value at a `span` that [`Self::scanner`] gave.
    pub(crate) fn at(self, span: Span) -> Self {
        Self { span, ..self }
    }

    /// The text that the spans of [`Self::scanner`] index.
    #[inline]
    pub(crate) fn buffer(&self) -> &str {
        &self.buffer
    }

    pub(crate) fn scanner(&self) -> Scanner<'_> {
        Scanner::trusted_at(&self.buffer, self.span)
    }

    /// The size of the buffer that this value keeps alive.
    pub(crate) fn held_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// The same object with one member set or left out. The others stay as they were written, so
    /// that no number is rounded.
    pub(crate) fn with_member(&self, name: &str, value: Option<&Self>) -> Self {
        Self::object(|out| {
            out.spread_raw(self, |key| key != name);
            if let Some(value) = value {
                out.entry(name, value);
            }
        })
    }

    pub(crate) fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    /// Whether it is a tool's result with `isError`.
    pub(crate) fn has_error_flag(&self) -> bool {
        self.get("isError").is_some_and(|flag| flag.as_str() == "true")
    }

    pub(crate) fn is_empty_object(&self) -> bool {
        self.as_str().strip_prefix('{').is_some_and(|rest| rest.trim_ascii_start() == "}")
    }

    /// Visits nothing unless this is an object.
    pub(crate) fn for_each_member(&self, mut visit: impl FnMut(&str, Self)) {
        // The scanner is large, and is compiled once for all visitors.
        fn scan(json: &Json, visit: &mut dyn FnMut(&str, Json)) {
            let _ = json.scanner().object(|scanner, key| {
                visit(key, json.clone().at(scanner.value()?));
                Ok(())
            });
        }
        scan(self, &mut visit);
    }

    /// Visits nothing unless this is an array.
    pub(crate) fn for_each_item(&self, mut visit: impl FnMut(Self)) {
        let _ = self.scanner().array(|scanner| {
            visit(self.clone().at(scanner.value()?));
            Ok(())
        });
    }
}

/// The empty object.
impl Default for Json {
    fn default() -> Self {
        Self::share("{}")
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::encode(&value)
    }
}

impl From<JsonObject> for Json {
    fn from(object: JsonObject) -> Self {
        Self::encode(&object)
    }
}

impl FromStr for Json {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::from_raw(serde_json::from_str(text)?, DEFAULT_DEPTH)
    }
}

/// Compares values, so spacing and the order of members do not matter.
impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        if self.is_empty_object() || other.is_empty_object() {
            return self.is_empty_object() == other.is_empty_object();
        }
        self.as_str() == other.as_str()
            || matches!((self.parse::<Value>(), other.parse::<Value>()), (Ok(a), Ok(b)) if a == b)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parse::<&RawValue>().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // This may be part of a message that a session allowed more than the default depth.
        const MAX_DEPTH: usize = 1024;
        Self::from_raw(&Box::<RawValue>::deserialize(deserializer)?, MAX_DEPTH)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The text that a JSON string stands for, or `None` for any other value.
#[inline]
pub(crate) fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    if inside.bytes().any(|byte| byte == b'\\') {
        return serde_json::from_str(json).ok().map(Cow::Owned);
    }
    Some(Cow::Borrowed(inside))
}

/// Valid JSON with U+FFFD for each surrogate that lacks its other half, or `None` if none does.
pub(crate) fn mend_surrogates(json: &str) -> Option<String> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let (mut mended, mut from) = (None, 0);
    while let Some(at) = json[from..].find('\\').map(|at| from + at) {
        from = match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at + 12,
            (Some(0xd800..0xe000), _) => {
                mended.get_or_insert_with(|| json.to_owned()).replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    mended
}
