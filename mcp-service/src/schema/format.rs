//! The values of `format`.

use std::net::{Ipv4Addr, Ipv6Addr};

use mcp_proto::Format;

/// JSON Schema lets a validator either check `format` or take it as a mere note.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Formats {
    Checked,
    Noted,
}

/// On failure, says what the text should have been.
pub(super) type Check = fn(&str) -> Result<(), &'static str>;

/// The formats of Rust's usual types, which must work without the `json-schema` feature.
pub(super) const COMMON: [(&str, Check); 7] = [
    ("date", |text| Format::Date.check(text)),
    ("date-time", |text| Format::DateTime.check(text)),
    ("email", |text| Format::Email.check(text)),
    ("uri", |text| Format::Uri.check(text).or(Err(URI))),
    ("ipv4", |text| text.parse::<Ipv4Addr>().map(drop).or(Err("an IPv4 address"))),
    ("ipv6", |text| text.parse::<Ipv6Addr>().map(drop).or(Err("an IPv6 address"))),
    ("uuid", |text| is_uuid(text).then_some(()).ok_or("a UUID with hyphens")),
];
const URI: &str = "an absolute URI, with its special characters percent-encoded";

/// OpenAPI's, which say how a value is stored. JSON Schema has no check for them.
pub(super) const NOTES: [&str; 6] = ["int32", "int64", "float", "double", "byte", "binary"];

pub(super) fn common(name: &str) -> Option<Check> {
    COMMON.into_iter().find(|(known, _)| *known == name).map(|(_, check)| check)
}

/// Whether every validator knows it. Ajv, in the TypeScript SDK, warns of any that it does not.
pub(super) fn is_widely_known(name: &str) -> bool {
    const OTHERS: [&str; 7] =
        ["time", "duration", "hostname", "uri-reference", "uri-template", "regex", "json-pointer"];
    common(name).is_some() || NOTES.contains(&name) || OTHERS.contains(&name)
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}
