use std::fs::File;
#[cfg(unix)]
use std::{
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
};

/// One direction of a connection, for a runtime to read or write.
#[derive(Debug)]
pub enum Stream {
    /// A pipe or a socket, to register with the reactor.
    #[cfg(unix)]
    NonBlocking(File),
    /// A file, a terminal, or anything on Windows. Each read or write needs a thread.
    Blocking(File),
}

#[cfg(unix)]
impl Stream {
    pub(crate) fn pipe(end: impl Into<OwnedFd>) -> io::Result<Self> {
        // std has this call only for sockets, but it is an `ioctl` that works on a pipe as well.
        let end = UnixStream::from(end.into());
        end.set_nonblocking(true)?;
        Ok(Self::NonBlocking(OwnedFd::from(end).into()))
    }
}

#[cfg(all(windows, feature = "process"))]
impl Stream {
    pub(crate) fn pipe(end: impl Into<std::os::windows::io::OwnedHandle>) -> std::io::Result<Self> {
        Ok(Self::Blocking(end.into().into()))
    }
}
