//! Standard input and output.
//!
//! tokio's own hand each read and write to a thread, which costs many times what a call does. So
//! pipes and sockets (Node gives its children sockets) go on the reactor. Files and terminals
//! cannot, or must not be made non-blocking under their shell.

use std::io;

use mcp_service::adapter::Pipe;
use tokio::io::{AsyncRead, AsyncWrite, stdin, stdout};

use crate::compat::Compat;

#[cfg_attr(not(unix), expect(unused_mut))]
pub(crate) fn open() -> io::Result<Pipe> {
    let mut reader: Box<dyn AsyncRead + Send + Unpin> = Box::new(stdin());
    let mut writer: Box<dyn AsyncWrite + Send + Unpin> = Box::new(stdout());
    let mut modes = Vec::<Box<dyn Send>>::new();
    #[cfg(unix)]
    {
        use tokio::net::unix::pipe::{Receiver, Sender};

        if let Some(file) = unix::pollable(io::stdin())? {
            modes.push(Box::new(unix::NonBlocking::new(&file)?));
            reader = Box::new(Receiver::from_file_unchecked(file)?);
        }
        if let Some(file) = unix::pollable(io::stdout())? {
            modes.push(Box::new(unix::NonBlocking::new(&file)?));
            writer = Box::new(Sender::from_file_unchecked(file)?);
        }
    }
    Ok(Pipe::new(Compat(reader), Compat(writer)).holding(modes))
}

#[cfg(unix)]
mod unix {
    use std::{
        fs::{File, Metadata},
        io,
        os::{
            fd::{AsFd, AsRawFd},
            unix::fs::{FileTypeExt, MetadataExt},
        },
    };

    pub(super) fn pollable(stream: impl AsFd) -> io::Result<Option<File>> {
        let file = File::from(stream.as_fd().try_clone_to_owned()?);
        let ours = file.metadata()?;
        // Under `2>&1`, standard error would become non-blocking too, and `eprintln!` could panic.
        let stderr =
            io::stderr().as_fd().try_clone_to_owned().and_then(|fd| File::from(fd).metadata());
        let is_ours = |other: Metadata| (other.dev(), other.ino()) == (ours.dev(), ours.ino());
        let is_stream = ours.file_type().is_fifo() || ours.file_type().is_socket();
        Ok((is_stream && !stderr.is_ok_and(is_ours)).then_some(file))
    }

    /// The mode is shared with every process that has the stream, so it is put back afterwards.
    pub(super) struct NonBlocking {
        file: File,
        was_blocking: bool,
    }

    impl NonBlocking {
        pub(super) fn new(file: &File) -> io::Result<Self> {
            Ok(Self { file: file.try_clone()?, was_blocking: set_blocking(file, false)? })
        }
    }

    impl Drop for NonBlocking {
        fn drop(&mut self) {
            if self.was_blocking {
                let _ = set_blocking(&self.file, true);
            }
        }
    }

    /// Returns whether it was blocking before.
    #[expect(unsafe_code, reason = "std has no way to make a pipe non-blocking")]
    fn set_blocking(file: &File, blocking: bool) -> io::Result<bool> {
        let checked =
            |result| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
        // SAFETY: the descriptor is open, and the call takes no pointer.
        let flags = checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETFL) })?;
        let wanted = if blocking { flags & !libc::O_NONBLOCK } else { flags | libc::O_NONBLOCK };
        // SAFETY: as above.
        checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, wanted) })?;
        Ok(flags & libc::O_NONBLOCK == 0)
    }
}
