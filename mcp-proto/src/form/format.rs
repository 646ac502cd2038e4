//! What a string may be held to: a format, or a pattern.

use std::sync::LazyLock;

use regex_lite::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

/// The formats that a string field may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// An email address.
    Email,
    /// An absolute URI.
    Uri,
    /// A date such as `2026-07-28`.
    Date,
    /// An RFC 3339 time stamp.
    DateTime,
}

impl Format {
    /// Checks that `text` has this format. The error says what was expected: "an email address".
    pub fn check(self, text: &str) -> Result<(), &'static str> {
        // jiff takes spellings that RFC 3339 forbids and refuses some that it allows. So patterns check
        // the spelling, and jiff only that the day exists.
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
/// proportion to its size times its groups, so both are limited.
pub(super) fn compile(pattern: &str) -> Result<Regex, String> {
    const MAX_GROUPS: usize = 64;
    // In ECMA-262 a dot does not match a carriage return either.
    match RegexBuilder::new(pattern).crlf(true).size_limit(1 << 18).build() {
        Ok(regex) if regex.captures_len() - 1 <= MAX_GROUPS => Ok(regex),
        Ok(_) => Err(format!("it has more than {MAX_GROUPS} capturing groups")),
        Err(error) => Err(error.to_string()),
    }
}
