//! All that is printed. A server's text passes through [`text::printable`] on its way to a person.

use std::io::{self, IsTerminal};

use tokio::io::AsyncWriteExt;

use crate::exit::{Failure, Status};

pub(crate) mod content;
pub(crate) mod log;
pub(crate) mod screen;
pub(crate) mod table;
pub(crate) mod text;

/// What a command has for standard output.
pub(crate) struct Report {
    bytes: Vec<u8>,
    status: Status,
}

impl Report {
    /// Text for a person. It is made printable even for a pipe, which often ends at a terminal.
    pub(crate) fn text(text: &str) -> Self {
        let mut text = text::printable(text);
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        Self::bytes(text.into())
    }

    pub(crate) fn json(json: impl std::fmt::Display) -> Self {
        match io::stdout().is_terminal() {
            true => Self::text(&json.to_string()),
            false => Self::bytes(format!("{json}\n").into()),
        }
    }

    /// Bytes that are our own, or are not going to a terminal.
    pub(crate) fn bytes(bytes: Vec<u8>) -> Self {
        Self { bytes, status: Status::Success }
    }

    pub(crate) fn status(self, status: Status) -> Self {
        Self { status, ..self }
    }

    pub(crate) async fn print(self) -> Result<Status, Failure> {
        let mut stdout = tokio::io::stdout();
        match stdout.write_all(&self.bytes).await.and(stdout.flush().await) {
            // A reader such as `head` may have seen enough.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::new(Status::Failed, format!("cannot write the output: {error}")))
            }
            _ => Ok(self.status),
        }
    }
}
