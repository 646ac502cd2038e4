use std::{fmt::Display, io::Write};

use crate::{Era, Result, check};

const INFO: &str = r#"{"name":"load","version":"0"}"#;

/// What a client puts around its requests in one era.
pub struct Envelope {
    pub era: Era,
    capabilities: &'static str,
    meta: String,
    last_id: u64,
}

impl Envelope {
    pub fn new(era: Era, capabilities: &'static str) -> Self {
        let ns = "io.modelcontextprotocol";
        let meta = match era {
            Era::Legacy => String::new(),
            Era::Modern => format!(
                r#","_meta":{{"{ns}/protocolVersion":"2026-07-28","{ns}/clientInfo":{INFO},"{ns}/clientCapabilities":{capabilities}}}"#
            ),
        };
        Self { era, capabilities, meta, last_id: 0 }
    }

    /// Does the era's handshake. `exchange` sends a message, and returns so many replies.
    pub fn open(&self, mut exchange: impl FnMut(&[u8], usize) -> Result<Vec<u8>>) -> Result {
        if self.era == Era::Modern {
            return Ok(());
        }
        let initialize = format!(
            r#"{{"jsonrpc":"2.0","id":0,"method":"initialize","params":{{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{INFO}}}}}"#,
            self.capabilities
        );
        let reply = exchange((initialize + "\n").as_bytes(), 1)?;
        check(&reply, |reply| (reply["result"]["protocolVersion"] == "2025-11-25").then_some(()))?;
        exchange(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n", 0).map(drop)
    }

    pub fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    /// Appends a request whose `params` have these members, and returns its id.
    pub fn request(&mut self, method: &str, members: impl Display, out: &mut Vec<u8>) -> u64 {
        self.last_id += 1;
        let Self { last_id: id, meta, .. } = self;
        let _ = writeln!(
            out,
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{members}{meta}}}}}"#
        );
        *id
    }
}
