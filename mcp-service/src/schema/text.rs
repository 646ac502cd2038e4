//! What JSON text can say and a `Value` cannot.

use std::{collections::BTreeSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, MapAccess, SeqAccess, Visitor},
};

type ParseError = serde_path_to_error::Error<serde_json::Error>;

/// For JSON that has passed `Limits::max_depth`, which may be above serde_json's own limit.
pub(super) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, ParseError> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    deserializer.disable_recursion_limit();
    serde_path_to_error::deserialize(&mut deserializer)
}

/// Names the field, and not its line and column in a text that the caller may never have seen.
pub(super) fn describe(error: ParseError) -> String {
    let place = format!(" at line {} column {}", error.inner().line(), error.inner().column());
    error.to_string().trim_end_matches(&place).chars().take(1000).collect()
}

/// Turns `2.0` and `1e3` into `2` and `1000`. They are integers to JSON Schema, but not to serde.
pub(crate) fn respell_integers(json: &str) -> String {
    let (mut respelt, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(start) = rest.find(|c| matches!(c, '"' | '-' | '0'..='9')) {
        let (before, token) = rest.split_at(start);
        respelt.push_str(before);
        let (token, after) = token.split_at(token_length(token));
        respelt.push_str(as_integer(token).as_deref().unwrap_or(token));
        rest = after;
    }
    respelt + rest
}

/// The length of the string or the number that `json` starts with.
fn token_length(json: &str) -> usize {
    let Some(string) = json.strip_prefix('"') else {
        let end = json.find(|c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
        return end.unwrap_or(json.len());
    };
    let mut is_escaped = false;
    let end = string.bytes().position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    });
    end.map_or(json.len(), |end| end + 2)
}

/// Works on the digits, since a float would round them.
fn as_integer(token: &str) -> Option<String> {
    const MAX_DIGITS: i64 = u128::MAX.ilog10() as i64 + 1;
    if token.starts_with('"') {
        return None;
    }
    let (sign, number) = token.strip_prefix('-').map_or(("", token), |number| ("-", number));
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        return Some("0".into());
    }
    let trailing = digits.len() - digits.trim_end_matches('0').len();
    let zeros = i64::from(exponent.parse::<i32>().ok()?) + trailing as i64 - fraction.len() as i64;
    let fits = zeros >= 0 && zeros + significant.len() as i64 <= MAX_DIGITS;
    fits.then(|| [sign, significant, &"0".repeat(zeros as usize)].concat())
}

/// Counts the values in a text. It refuses one that the validator and a handler's type might read
/// differently, such as an object that has a member twice.
pub(super) struct Unambiguous(pub(super) usize);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(1))
    }
}

impl<'de> Visitor<'de> for Unambiguous {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        let mut names = BTreeSet::new();
        while let Some((name, Self(count))) = map.next_entry::<String, Self>()? {
            self.0 += count;
            // A `Value` takes an object with this member for the JSON in its string.
            if name == "$serde_json::private::RawValue" {
                return Err(Error::custom(format_args!("{name:?} is not allowed")));
            }
            if let Some(name) = names.replace(name) {
                return Err(Error::custom(format_args!("{name:?} must be given only once")));
            }
        }
        Ok(self)
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut items: S) -> Result<Self, S::Error> {
        while let Some(Self(count)) = items.next_element()? {
            self.0 += count;
        }
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}
