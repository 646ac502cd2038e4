//! Streamable HTTP: requests into a server, or with `!client` responses into a client.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::support::Script;

mod client;
mod served;
mod server;

/// Every message is valid and goes where it belongs, and every exchange and call ends.
pub fn run(data: &[u8]) {
    match Script(data) {
        script if script.has("client") => client::play(script),
        script => server::play(script),
    }
}

/// `!header name: value` sets a header for all that the peer goes on to send. No value removes it.
fn set_header(headers: &mut HeaderMap, line: &str) {
    let (name, value) = line.split_once(':').unwrap_or((line, ""));
    match (name.parse::<HeaderName>(), value.trim().parse::<HeaderValue>()) {
        (Ok(name), Ok(value)) if value.is_empty() => drop(headers.remove(name)),
        (Ok(name), Ok(value)) => drop(headers.insert(name, value)),
        _ => {}
    }
}
