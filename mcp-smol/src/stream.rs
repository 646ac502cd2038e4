//! Standard streams and a child's pipes, on smol.

use std::io::{self, Read};

use mcp_service_os::Stream;
use smol::{
    Unblock,
    io::{AsyncRead, AsyncWrite},
};

pub(crate) fn reader(stream: Stream) -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    Ok(match stream {
        #[cfg(unix)]
        Stream::NonBlocking(file) => Box::new(smol::Async::new_nonblocking(file)?),
        // A terminal reports its end only once, and `Unblock` would miss it. A chain remembers.
        Stream::Blocking(file) => Box::new(Unblock::new(file.chain(io::empty()))),
    })
}

pub(crate) fn writer(stream: Stream) -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
    Ok(match stream {
        #[cfg(unix)]
        Stream::NonBlocking(file) => Box::new(smol::Async::new_nonblocking(file)?),
        Stream::Blocking(file) => Box::new(Unblock::new(file)),
    })
}
