//! Standard streams and a child's pipes, on tokio.

use std::io;

use futures_io::{AsyncRead, AsyncWrite};
use mcp_service_os::Stream;
use tokio::fs::File;
#[cfg(unix)]
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::compat::Compat;

pub(crate) fn reader(stream: Stream) -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    Ok(match stream {
        #[cfg(unix)]
        Stream::NonBlocking(file) => Box::new(Compat(Receiver::from_file_unchecked(file)?)),
        Stream::Blocking(file) => Box::new(Compat(File::from_std(file))),
    })
}

pub(crate) fn writer(stream: Stream) -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
    Ok(match stream {
        #[cfg(unix)]
        Stream::NonBlocking(file) => Box::new(Compat(Sender::from_file_unchecked(file)?)),
        Stream::Blocking(file) => Box::new(Compat(File::from_std(file))),
    })
}
