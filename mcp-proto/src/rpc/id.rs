use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Number, Value};

use crate::json::unquote;

/// The id of a request, or a progress token: a string or a number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(Repr);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Repr {
    Integer(i64),
    String(Arc<str>),
    /// A fraction, or beyond `i64`. We never send one, but whoever does still gets a reply.
    OtherNumber(Arc<str>),
}

/// Every request's id is hashed twice, and the derived form takes twice as long.
impl Hash for Repr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Integer(id) => state.write_i64(*id),
            Self::String(id) | Self::OtherNumber(id) => state.write(id.as_bytes()),
        }
    }
}

impl RequestId {
    /// The id as an integer, if it is one.
    pub fn as_i64(&self) -> Option<i64> {
        match self.0 {
            Repr::Integer(id) => Some(id),
            _ => None,
        }
    }

    /// The number that we sent, if this may be a peer's copy of it. We send only integers, so `"3"`
    /// and `3.0` can mean only 3.
    #[inline]
    pub(crate) fn as_ours(&self) -> Option<i64> {
        match &self.0 {
            Repr::Integer(id) => Some(*id),
            Repr::String(id) | Repr::OtherNumber(id) => id.trim_end_matches(".0").parse().ok(),
        }
    }

    pub(crate) fn from_json(json: &str) -> Option<Self> {
        if let Ok(id) = json.parse() {
            return Some(Self(Repr::Integer(id)));
        }
        match unquote(json) {
            Some(id) => Some(Self(Repr::String(id.into()))),
            None => json.parse::<Number>().ok().map(|_| Self(Repr::OtherNumber(json.into()))),
        }
    }
}

impl From<i64> for RequestId {
    fn from(id: i64) -> Self {
        Self(Repr::Integer(id))
    }
}

impl From<&str> for RequestId {
    fn from(id: &str) -> Self {
        Self(Repr::String(id.into()))
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Integer(id) => id.fmt(f),
            Repr::String(id) => write!(f, "{id:?}"),
            Repr::OtherNumber(id) => id.fmt(f),
        }
    }
}

impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Repr::Integer(id) => id.serialize(serializer),
            Repr::String(id) => id.serialize(serializer),
            Repr::OtherNumber(id) => crate::Json::share(id).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for RequestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(deserializer)?.to_string())
            .ok_or_else(|| de::Error::custom("an id must be a string or a number"))
    }
}
