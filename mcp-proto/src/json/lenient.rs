//! Reads members as peers really write them, where that has only one meaning.

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::{Value, json};

use crate::JsonObject;

/// For a member that matters: it may be spelled oddly, but is an error if it cannot be read.
pub(crate) fn respelled<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    member: D,
) -> Result<T, D::Error> {
    read(Value::deserialize(member)?).map_err(Error::custom)
}

/// For a member that must not fail its message: one that cannot be read counts as left out.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    member: D,
) -> Result<T, D::Error> {
    Ok(read(Value::deserialize(member)?).unwrap_or_default())
}

/// For `_meta`, which [`or_default`] would copy.
pub(crate) fn meta<'de, D: Deserializer<'de>>(member: D) -> Result<Option<JsonObject>, D::Error> {
    match Value::deserialize(member)? {
        Value::Object(object) => Ok(Some(object)),
        _ => Ok(None),
    }
}

/// For members where null is a value, not a way to leave them out.
pub(crate) fn even_null<'de, D: Deserializer<'de>>(member: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(member).map(Some)
}

/// `T` must not be recursive, or each level would multiply the attempts.
fn read<T: DeserializeOwned>(value: Value) -> serde_json::Result<T> {
    T::deserialize(&value).or_else(|error| {
        respellings(value).into_iter().find_map(|other| T::deserialize(other).ok()).ok_or(error)
    })
}

/// What a value may stand for, the likeliest first.
fn respellings(value: Value) -> Vec<Value> {
    match &value {
        // Go writes an empty list as null, and PHP an empty object as a list.
        Value::Null => vec![json!([])],
        Value::Array(list) if list.is_empty() => vec![json!({})],
        Value::Array(_) => Vec::new(),
        Value::Object(_) => vec![vec![value].into()],
        Value::String(text) => text.parse().into_iter().chain([vec![value].into()]).collect(),
        Value::Bool(flag) => vec![flag.to_string().into()],
        Value::Number(number) => {
            let whole = number.as_f64().filter(|n| n.fract() == 0.0 && *n >= 0.0).map(|n| n as u64);
            let flag = whole.filter(|n| *n <= 1).map(|n| n == 1);
            let others =
                [Some(number.to_string().into()), whole.map(Value::from), flag.map(Value::from)];
            others.into_iter().flatten().collect()
        }
    }
}
