//! Takes standard input and output away from the rest of the process.

use std::{
    collections::VecDeque,
    io::{self, Read},
    pin::Pin,
    sync::atomic::{AtomicBool, Ordering},
    task::{Context, Poll},
};

use futures_io::{AsyncRead, AsyncWrite};
use mcp_service::adapter::Pipe;

use crate::Stream;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

/// Makes a pipe of this process's standard input and output, which nothing else can then reach.
///
/// For the rest of the process and its later children, standard output becomes standard error and
/// standard input is at its end. That is never undone, since a handler may outlive its connection.
/// Dropping the pipe closes the real streams, and a second call fails.
pub fn stdio<R, W>(
    reader: impl FnOnce(Stream) -> io::Result<R>,
    writer: impl FnOnce(Stream) -> io::Result<W>,
) -> io::Result<Pipe>
where
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err(io::Error::new(
            io::ErrorKind::ResourceBusy,
            "standard input and output carry one connection, and an earlier call has taken them; \
             call `serve_stdio` or `connect_stdio` only once in a process",
        ));
    }
    // std's buffer of output is not flushed first, so what it holds goes to standard error too.
    let (input, output, held) = platform::take().map_err(|error| {
        io::Error::new(error.kind(), format!("cannot take standard input and output: {error}"))
    })?;
    // All that std can still give is what it had read ahead, which is the start of our input.
    let mut read_ahead = Vec::new();
    io::stdin().read_to_end(&mut read_ahead)?;
    let input = Input { read_ahead: read_ahead.into(), reader: reader(input)?, _held: held };
    Ok(Pipe::new(input, writer(output)?))
}

struct Input<R, H> {
    read_ahead: VecDeque<u8>,
    reader: R,
    /// What the platform needs kept for as long as the pipe.
    _held: H,
}

impl<R: AsyncRead + Unpin, H: Unpin> AsyncRead for Input<R, H> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        if self.read_ahead.is_empty() {
            Pin::new(&mut self.reader).poll_read(cx, buffer)
        } else {
            Poll::Ready(self.read_ahead.read(buffer))
        }
    }
}
