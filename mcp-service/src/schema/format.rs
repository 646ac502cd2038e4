//! The values of `format`.

use std::net::{Ipv4Addr, Ipv6Addr};

use mcp_proto::{Field, Format as FormFormat};

pub(super) struct Format {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) matches: fn(&str) -> bool,
}

/// Those that Rust's usual types have, which must work without the `json-schema` feature.
pub(super) static COMMON: [Format; 7] = [
    Format {
        name: "date",
        description: "a date like 2026-07-28",
        matches: |text| fits_form(FormFormat::Date, text),
    },
    Format {
        name: "date-time",
        description: "a time like 2026-07-28T09:30:00Z",
        matches: |text| fits_form(FormFormat::DateTime, text),
    },
    Format {
        name: "email",
        description: "an email address",
        matches: |text| fits_form(FormFormat::Email, text),
    },
    Format {
        name: "uri",
        description: "an absolute URI, with its special characters percent-encoded",
        matches: |text| fits_form(FormFormat::Uri, text),
    },
    Format {
        name: "ipv4",
        description: "an IPv4 address",
        matches: |text| text.parse::<Ipv4Addr>().is_ok(),
    },
    Format {
        name: "ipv6",
        description: "an IPv6 address",
        matches: |text| text.parse::<Ipv6Addr>().is_ok(),
    },
    Format { name: "uuid", description: "a UUID with hyphens", matches: is_uuid },
];

/// OpenAPI's, which say how a value is stored. JSON Schema has no check for them.
pub(super) const NOTES: [&str; 6] = ["int32", "int64", "float", "double", "byte", "binary"];

pub(super) fn common(name: &str) -> Option<&'static Format> {
    COMMON.iter().find(|format| format.name == name)
}

/// Whether every validator knows it. Ajv, in the TypeScript SDK, warns of any that it does not.
pub(super) fn is_widely_known(name: &str) -> bool {
    const OTHERS: [&str; 7] =
        ["time", "duration", "hostname", "uri-reference", "uri-template", "regex", "json-pointer"];
    common(name).is_some() || NOTES.contains(&name) || OTHERS.contains(&name)
}

fn fits_form(format: FormFormat, text: &str) -> bool {
    Field::string().format(format).check(&text.into()).is_ok()
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}
