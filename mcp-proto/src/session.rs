//! What the two roles have in common, as their driver sees it.

use std::{fmt, time::Duration};

use crate::{ErrorCode, Message, Now, collections::Slot};

/// One side of the protocol, as a state machine that does no I/O.
///
/// Tell it what happened with the `handle_*` methods, and ask it what to do with the `poll_*`
/// ones. Any order is safe. Bad input is never an error or a panic: the session replies as the
/// protocol requires, reports it as an event, and carries on. The crate's documentation has a
/// complete driver.
pub trait Session: sealed::Sealed + Send {
    /// What the session tells the application.
    type Event;

    /// Takes newline-delimited messages on [`StreamId::MAIN`], cut anywhere.
    fn handle_bytes(&mut self, now: Now, bytes: &[u8]);

    /// Takes one message from a transport that does its own framing. Whatever belongs to that
    /// message, such as its reply, will be sent on `stream`.
    fn handle_message(&mut self, now: Now, stream: StreamId, message: Message);

    /// A stream has ended. For [`StreamId::MAIN`] that is the end of input.
    fn handle_stream_closed(&mut self, now: Now, stream: StreamId);

    /// The time that [`Self::poll_timeout`] named has come. Calling early does no harm.
    fn handle_timeout(&mut self, now: Now);

    /// The next event. Ignoring one of an unknown kind is safe.
    fn poll_event(&mut self) -> Option<Self::Event>;

    /// A stream for which [`Self::poll_transmit`] has something new.
    fn poll_ready(&mut self) -> Option<StreamId>;

    /// Appends a stream's pending messages to `out`, each on one line that ends in `\n`.
    fn poll_transmit(&mut self, stream: StreamId, out: &mut Vec<u8>) -> Option<Transmit>;

    /// When to call [`Self::handle_timeout`], on the scale of [`Now::mono`].
    fn poll_timeout(&self) -> Option<Duration>;

    /// Whether to read more input. A server says no while its output is backed up; a client always
    /// reads, so that two full pipes cannot deadlock.
    fn wants_read(&self) -> bool;

    /// Whether the session has ended and has nothing more to send.
    fn is_drained(&self) -> bool;
}

/// Names a call for as long as it lasts, across rounds of questions and polls of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(crate) Slot);

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.serial.fmt(f)
    }
}

pub(crate) mod sealed {
    pub trait Sealed {}
}

/// A channel that messages travel on: the one pipe of stdio, or one HTTP exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub u64);

impl StreamId {
    /// The stream that lasts as long as the session, and carries whatever has no other.
    pub const MAIN: Self = Self(0);
}

/// The state of a stream after [`Session::poll_transmit`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transmit {
    /// Nothing more will be sent on this stream. Never set for [`StreamId::MAIN`].
    pub finished: bool,
    /// A client no longer wants this stream's reply, so the transport should drop the stream.
    pub aborted: bool,
    /// The code of the reply that finished the stream, if that was an error.
    pub error: Option<ErrorCode>,
    /// That error's [`retry_after`](crate::RpcError::retry_after).
    pub retry_after: Option<Duration>,
}
