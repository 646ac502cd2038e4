//! JSON objects that an option gives in place, as `@FILE`, or as `-` for standard input.

use std::{
    fs,
    io::{self, Read},
};

use crate::arguments::Arguments;

/// An error never quotes what was read, which may be a secret.
pub(crate) fn object(value: &str) -> Result<Arguments, String> {
    let text = match value.strip_prefix('@') {
        Some(path) => decode(fs::read(path))?,
        None if value == "-" => decode(standard_input())?,
        None => value.to_owned(),
    };
    serde_json::from_str(&text).map_err(|error| {
        if error.is_data() {
            return "expected a JSON object, such as {\"key\": 1}".into();
        }
        format!("expected a JSON object: {error}")
    })
}

fn standard_input() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// UTF-8, or whatever a byte order mark says.
fn decode(read: io::Result<Vec<u8>>) -> Result<String, String> {
    let bytes = read.map_err(|error| format!("it cannot be read: {error}"))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err("it is not UTF-8 text; save it as that".into());
    }
    Ok(text.into_owned())
}
