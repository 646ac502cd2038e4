//! Standard streams and a child's pipes, on tokio.

use std::io;

use futures_io::{AsyncRead, AsyncWrite};
use mcp_service_os::Stream;
use tokio::fs::File;
#[cfg(unix)]
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

pub(crate) fn reader(stream: Stream) -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    Ok(match stream {
        #[cfg(unix)]
        Stream::NonBlocking(file) => Box::new(Receiver::from_file_unchecked(file)?.compat()),
        Stream::Blocking(file) => Box::new(File::from_std(file).compat()),
    })
}

pub(crate) fn writer(stream: Stream) -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
    Ok(match stream {
        #[cfg(unix)]
        Stream::NonBlocking(file) => Box::new(Sender::from_file_unchecked(file)?.compat_write()),
        Stream::Blocking(file) => Box::new(File::from_std(file).compat_write()),
    })
}
