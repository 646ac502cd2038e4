use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::InvalidRecord;

/// The id of a record, which for a task is the task's id: 128 random bits, shown in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RecordId(pub(crate) u128);

impl RecordId {
    pub(crate) fn from_request_state(state: &str) -> Option<(Self, u64)> {
        let (id, nonce) = state.split_once('.')?;
        Some((id.parse().ok()?, hex(nonce, 16)? as u64))
    }

    /// The cursor of the page after this record. Its check digits tell it from one that is made up.
    pub(crate) fn to_cursor(self) -> String {
        format!("{self}.{:04x}", (self.0 % 0xfff1) ^ 0x5a5a)
    }

    pub(crate) fn from_cursor(cursor: &str) -> Option<Self> {
        cursor.get(..32)?.parse().ok().filter(|id: &Self| id.to_cursor() == cursor)
    }
}

/// Accepts only the one spelling that we write.
fn hex(text: &str, digits: usize) -> Option<u128> {
    let digit = |byte| match byte {
        b'0'..=b'9' => Some(byte - b'0'),
        b'a'..=b'f' => Some(byte - b'a' + 10),
        _ => None,
    };
    let bytes = (text.len() == digits).then(|| text.bytes());
    bytes?.try_fold(0, |value, byte| Some(value << 4 | u128::from(digit(byte)?)))
}

impl FromStr for RecordId {
    type Err = InvalidRecord;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex(text, 32).map(Self).ok_or_else(|| InvalidRecord("its id is not 32 hex digits".into()))
    }
}

impl TryFrom<String> for RecordId {
    type Error = InvalidRecord;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<RecordId> for String {
    fn from(id: RecordId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
