//! A JSON object from an OAuth server. Each member is read by itself, so that an odd one costs no other.

use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub(crate) struct Document(pub(crate) Value);

impl Document {
    pub(crate) fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_str(&encoding_rs::UTF_8.decode(bytes).0).map(Self)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        !self.0[name].is_null()
    }

    /// An empty text counts as none. A whole number, as some ids are, counts as its digits.
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        match &self.0[name] {
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            Value::Number(number) if !number.is_f64() => Some(number.to_string()),
            _ => None,
        }
    }

    /// A list of texts, or one text with spaces between them.
    pub(crate) fn words(&self, name: &str) -> Vec<String> {
        let items = match &self.0[name] {
            Value::Array(items) => items,
            item => std::slice::from_ref(item),
        };
        let texts = items.iter().filter_map(Value::as_str);
        texts.flat_map(str::split_whitespace).map(str::to_owned).collect()
    }

    pub(crate) fn lists(&self, name: &str, word: &str) -> bool {
        self.words(name).iter().any(|listed| listed == word)
    }

    pub(crate) fn is_true(&self, name: &str) -> bool {
        self.0[name] == true || self.text(name).is_some_and(|it| it.eq_ignore_ascii_case("true"))
    }

    pub(crate) fn number(&self, name: &str) -> Option<f64> {
        self.0[name].as_f64().or_else(|| self.text(name)?.trim().parse().ok())
    }
}
