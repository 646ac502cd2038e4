//! Standard input and output, for a reactor.
//!
//! Runtimes hand each read and write of these to a thread, which costs many times what a call does.
//! So pipes and sockets (Node gives its children sockets) go on the reactor. Files and terminals
//! cannot, or must not be made non-blocking under their shell.

use std::{fs::File, io};

use super::Pipe;

/// Makes a pipe of this process's standard input and output.
///
/// Each of the two functions gets a non-blocking file to register with the reactor, or `None` if it
/// must use a thread. The streams are made blocking again when the pipe is dropped.
pub fn stdio<R, W>(
    reader: impl FnOnce(Option<File>) -> io::Result<R>,
    writer: impl FnOnce(Option<File>) -> io::Result<W>,
) -> io::Result<Pipe>
where
    R: futures_io::AsyncRead + Send + Unpin + 'static,
    W: futures_io::AsyncWrite + Send + Unpin + 'static,
{
    #[cfg(unix)]
    {
        let (input, input_mode) = unix::non_blocking(io::stdin())?.unzip();
        let (output, output_mode) = unix::non_blocking(io::stdout())?.unzip();
        Ok(Pipe {
            _held: Some(Box::new((input_mode, output_mode))),
            ..Pipe::new(reader(input)?, writer(output)?)
        })
    }
    #[cfg(not(unix))]
    Ok(Pipe::new(reader(None)?, writer(None)?))
}

#[cfg(unix)]
mod unix {
    use std::{
        fs::{File, Metadata},
        io,
        os::{
            fd::AsFd,
            unix::{
                fs::{FileTypeExt, MetadataExt},
                net::UnixStream,
            },
        },
    };

    /// The mode is shared with every process that has the stream, so it is put back afterwards.
    pub(super) struct Mode(UnixStream);

    pub(super) fn non_blocking(stream: impl AsFd) -> io::Result<Option<(File, Mode)>> {
        let file = File::from(stream.as_fd().try_clone_to_owned()?);
        let ours = file.metadata()?;
        // Under `2>&1`, standard error would become non-blocking too, and `eprintln!` could panic.
        let stderr =
            io::stderr().as_fd().try_clone_to_owned().and_then(|fd| File::from(fd).metadata());
        let is_ours = |other: Metadata| (other.dev(), other.ino()) == (ours.dev(), ours.ino());
        if !(ours.file_type().is_fifo() || ours.file_type().is_socket())
            || stderr.is_ok_and(is_ours)
        {
            return Ok(None);
        }
        // std has this call only for sockets, but it is an `ioctl` that works on a pipe as well.
        let mode = Mode(stream.as_fd().try_clone_to_owned()?.into());
        Ok(mode.0.set_nonblocking(true).is_ok().then_some((file, mode)))
    }

    impl Drop for Mode {
        fn drop(&mut self) {
            let _ = self.0.set_nonblocking(false);
        }
    }
}
