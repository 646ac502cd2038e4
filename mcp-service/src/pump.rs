//! Moves bytes between a session and a pipe.

use std::{
    fmt,
    future::poll_fn,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_lite::{AsyncRead, AsyncWrite, AsyncWriteExt};
use mcp_proto::{Session, StreamId};

use crate::{
    hub::{Hub, Role},
    trace::Tap,
};

const READ_SIZE: usize = 64 << 10;
/// How many reads and writes it does before letting other futures run.
const TURNS: usize = 32;

/// A byte stream in each direction.
pub struct Pipe {
    reader: Reader,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
}

pub(crate) type Reader = Box<dyn AsyncRead + Send + Unpin>;

impl Pipe {
    /// Joins two halves.
    pub fn new(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self { reader: Box::new(reader), writer: Box::new(writer) }
    }
}

impl fmt::Debug for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipe").finish_non_exhaustive()
    }
}

/// Reads from a pipe into a session, and writes the session's output to it.
pub(crate) struct Pump<R> {
    hub: Arc<Hub<R>>,
    pipe: Pipe,
    input: Box<[u8]>,
    received: Tap,
    input_ended: bool,
    output: Vec<u8>,
    writing: Writing,
}

#[derive(Clone, Copy, PartialEq)]
enum Writing {
    Idle,
    /// This much of the output is written. It is flushed before more is taken.
    Busy(usize),
    /// Output is still taken, so that the session can end, but is discarded.
    Failed,
}

/// Why [`Pump::run`] returned. It can be run again after either half has ended.
pub(crate) enum Stop {
    /// The caller must tell the session.
    InputEnded(io::Result<()>),
    OutputFailed(io::Error),
    Drained,
}

impl<R: Role> Pump<R> {
    pub(crate) fn new(hub: Arc<Hub<R>>, pipe: Pipe) -> Self {
        Self {
            hub,
            pipe,
            input: vec![0; READ_SIZE].into(),
            received: Tap::RECEIVED,
            input_ended: false,
            output: Vec::new(),
            writing: Writing::Idle,
        }
    }

    pub(crate) async fn run(&mut self) -> Stop {
        let mut has_yielded = false;
        poll_fn(|cx| {
            // A thread pool runs the pump right after the handler that woke it, which would cost a
            // write for each reply. So the other handlers that are ready go first.
            has_yielded = !has_yielded
                && !self.hub.runtime.is_single_threaded()
                && self.hub.peek(|role| role.has_many_calls());
            if has_yielded {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            for _ in 0..TURNS {
                // Reading first lets one write carry the replies to all that one read brought.
                let read = self.poll_read(cx);
                if let Poll::Ready(Some(stop)) = read {
                    return Poll::Ready(stop);
                }
                match self.poll_write(cx) {
                    Poll::Ready(Some(stop)) => return Poll::Ready(stop),
                    Poll::Pending if read.is_pending() => return Poll::Pending,
                    _ => {}
                }
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await
    }

    pub(crate) async fn close_output(&mut self) {
        let _ = self.pipe.writer.close().await;
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Option<Stop>> {
        // No waker is needed: only a write can make the session want to read again, and `run` comes
        // back here after each.
        if self.input_ended || !self.hub.peek(|role| role.session().wants_read()) {
            return Poll::Pending;
        }
        let ended = match ready!(Pin::new(&mut self.pipe.reader).poll_read(cx, &mut self.input)) {
            Ok(0) => Ok(()),
            Ok(read) => {
                self.received.feed(&self.input[..read]);
                self.hub.receive(|role, now| role.session().handle_bytes(now, &self.input[..read]));
                return Poll::Ready(None);
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Poll::Ready(None),
            Err(error) => Err(error),
        };
        self.input_ended = true;
        Poll::Ready(Some(Stop::InputEnded(ended)))
    }

    /// Sends what it can, and takes more output from the session once all is sent.
    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<Option<Stop>> {
        let was_busy = matches!(self.writing, Writing::Busy(_));
        if !was_busy {
            self.output.clear();
            let transmit = ready!(self.hub.poll_transmit(cx, StreamId::MAIN, &mut self.output));
            Tap::SENT.whole(&self.output);
            if transmit.is_none() || self.writing == Writing::Failed {
                return Poll::Ready(transmit.is_none().then_some(Stop::Drained));
            }
            self.writing = Writing::Busy(0);
        }
        match self.poll_send(cx) {
            Poll::Ready(Ok(())) => self.writing = Writing::Idle,
            Poll::Ready(Err(error)) if error.kind() != io::ErrorKind::Interrupted => {
                self.writing = Writing::Failed;
                return Poll::Ready(Some(Stop::OutputFailed(error)));
            }
            Poll::Pending if was_busy => return Poll::Pending,
            // Taking the output may have made the session want to read, so `run` must go on.
            Poll::Pending | Poll::Ready(Err(_)) => {}
        }
        Poll::Ready(None)
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut writer = Pin::new(&mut self.pipe.writer);
        while let Writing::Busy(written) = &mut self.writing
            && *written < self.output.len()
        {
            match ready!(writer.as_mut().poll_write(cx, &self.output[*written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                more => *written += more,
            }
        }
        writer.poll_flush(cx)
    }
}
