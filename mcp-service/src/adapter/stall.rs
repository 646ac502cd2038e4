//! A client that stops reading must not hold its response's memory for ever.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper::rt::{Read, ReadBufCursor, Write};

use crate::{
    runtime::{BoxFuture, SharedRuntime},
    server::http::Connection,
};

const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

/// A connection whose writes fail once they have made no progress for a while. It also tells its
/// [`Connection`] of a stall, and of the size of the buffer that it reads into.
pub(super) struct FailsOnStall<Io> {
    io: Io,
    connection: Arc<Connection>,
    runtime: SharedRuntime,
    stalled: Option<BoxFuture<'static, ()>>,
    largest_read: usize,
}

impl<Io> FailsOnStall<Io> {
    pub(super) fn new(io: Io, connection: Arc<Connection>, runtime: SharedRuntime) -> Self {
        Self { io, connection, runtime, stalled: None, largest_read: 0 }
    }
}

impl<Io: Read + Unpin> Read for FailsOnStall<Io> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if buffer.remaining() > self.largest_read {
            self.largest_read = buffer.remaining();
            self.connection.grow_read_buffer(self.largest_read);
        }
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl<Io: Write + Unpin> Write for FailsOnStall<Io> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { io, connection, runtime, stalled, .. } = self.get_mut();
        let written = Pin::new(io).poll_write_vectored(cx, slices);
        if written.is_pending() != stalled.is_some() {
            connection.set_stalled(written.is_pending());
        }
        if written.is_ready() {
            *stalled = None;
            return written;
        }
        ready!(stalled.get_or_insert_with(|| runtime.sleep(WRITE_TIMEOUT)).as_mut().poll(cx));
        *stalled = None;
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
