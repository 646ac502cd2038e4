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
    outcome: Result<Status, Failure>,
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
        Self { bytes, outcome: Ok(Status::Success) }
    }

    pub(crate) fn status(self, status: Status) -> Self {
        Self { outcome: Ok(status), ..self }
    }

    /// Fails the command, but only after printing what it got.
    pub(crate) fn failing(self, failure: Failure) -> Self {
        Self { outcome: Err(failure), ..self }
    }

    pub(crate) async fn print(self) -> Result<Status, Failure> {
        self.write().await?;
        self.outcome
    }

    pub(crate) async fn write(&self) -> Result<Reader, Failure> {
        let mut stdout = tokio::io::stdout();
        match stdout.write_all(&self.bytes).await.and(stdout.flush().await) {
            Ok(()) => Ok(Reader::There),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Reader::Gone),
            Err(error) => {
                Err(Failure::new(Status::Failed, format!("cannot write the output: {error}")))
            }
        }
    }
}

/// Whoever reads standard output. It is no failure if one such as `head` has seen enough.
#[derive(PartialEq)]
pub(crate) enum Reader {
    There,
    Gone,
}
