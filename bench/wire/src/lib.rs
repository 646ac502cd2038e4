//! The other end of every benchmark, without I/O. Each message is written as one line, and each
//! that is read is parsed in full and checked.

use serde_json::Value;

pub use crate::{caller::Caller, envelope::Envelope, responder::Responder};

mod caller;
mod envelope;
mod responder;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Era {
    /// 2025-11-25
    Legacy,
    /// 2026-07-28
    Modern,
}

impl Era {
    /// The headers of a POST that calls `echo`, but for the session's id.
    pub fn headers(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let own: &[_] = match self {
            Self::Legacy => &[("mcp-protocol-version", "2025-11-25")],
            Self::Modern => &[
                ("mcp-protocol-version", "2026-07-28"),
                ("mcp-method", "tools/call"),
                ("mcp-name", "echo"),
            ],
        };
        let accept = ("accept", "application/json, text/event-stream");
        [accept, ("content-type", "application/json")].into_iter().chain(own.iter().copied())
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Tool {
    /// Returns its text
    Echo,
    /// Asks for a confirmation, and then returns its text
    Ask,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Echo => "echo",
            Self::Ask => "ask",
        }
    }
}

/// The message in an HTTP response: the last event's data, or else the whole body.
pub fn payload(body: &[u8]) -> &[u8] {
    let lines = body.rsplit(|&byte| byte == b'\n');
    let mut data = lines.filter_map(|line| Some(line.strip_prefix(b"data:")?.trim_ascii()));
    data.find(|data| !data.is_empty()).unwrap_or(body)
}

pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

/// Fails, quoting `message`, unless it is JSON-RPC from which `read` gets something.
pub fn check<T>(message: &[u8], read: impl FnOnce(&Value) -> Option<T>) -> Result<T> {
    let value = serde_json::from_slice(message).ok();
    let found = value.filter(|value: &Value| value["jsonrpc"] == "2.0").and_then(|it| read(&it));
    let excerpt = || String::from_utf8_lossy(&message[..message.len().min(400)]);
    found.ok_or_else(|| format!("unexpected message: {}", excerpt().trim_end()).into())
}
