//! Standard input and output.

use std::{fs::File, io};

use mcp_service::adapter::{self, Pipe};
use tokio::io::{AsyncRead, AsyncWrite};
#[cfg(unix)]
use tokio::net::unix::pipe;

use crate::compat::Compat;

pub(crate) fn stdio() -> io::Result<Pipe> {
    adapter::stdio(|file| reader(file).map(Compat), |file| writer(file).map(Compat))
}

fn reader(file: Option<File>) -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    Ok(match file {
        #[cfg(unix)]
        Some(file) => Box::new(pipe::Receiver::from_file_unchecked(file)?),
        _ => Box::new(tokio::io::stdin()),
    })
}

fn writer(file: Option<File>) -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
    Ok(match file {
        #[cfg(unix)]
        Some(file) => Box::new(pipe::Sender::from_file_unchecked(file)?),
        _ => Box::new(tokio::io::stdout()),
    })
}
