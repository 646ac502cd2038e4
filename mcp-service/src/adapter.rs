//! What a runtime crate provides, and the entry points that it wraps. Applications need none of it.

use std::{fmt, io, process::ExitStatus, sync::Arc, time::Duration};

use futures_io::{AsyncRead, AsyncWrite};
use mcp_proto::{Entropy, Now};

use crate::BoxFuture;
pub use crate::{
    client::connection::{connect, connect_child},
    server::connection::serve,
};

#[cfg(feature = "http")]
pub use crate::client::http::{HttpSettings, HttpStack, connect_http};

/// The services of an async runtime.
pub trait Runtime: Send + Sync + 'static {
    /// Runs a future in the background.
    fn spawn(&self, future: BoxFuture<'static, ()>);

    /// Runs a function on a thread that may block.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);

    /// Completes after `duration`.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    /// The current time.
    fn now(&self) -> Now;

    /// Whether all futures share one thread. If so, a handler is spawned only once it has to wait:
    /// that is cheaper, and one that blocks would stall the others in any case.
    fn is_single_threaded(&self) -> bool {
        false
    }
}

/// A byte stream in each direction.
pub struct Pipe {
    pub(crate) reader: Reader,
    pub(crate) writer: Box<dyn AsyncWrite + Send + Unpin>,
    _held: Option<Box<dyn Send>>,
}

pub(crate) type Reader = Box<dyn AsyncRead + Send + Unpin>;

impl Pipe {
    /// Joins two halves.
    pub fn new(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self { reader: Box::new(reader), writer: Box::new(writer), _held: None }
    }

    /// Drops `guard` once the pipe is no longer in use.
    #[must_use]
    pub fn holding(self, guard: impl Send + 'static) -> Self {
        Self { _held: Some(Box::new(guard)), ..self }
    }
}

/// A server that runs as a child process.
pub struct Child {
    pub(crate) pipe: Pipe,
    pub(crate) stderr: Reader,
    pub(crate) process: Box<dyn Process>,
}

impl Child {
    /// Takes the pipe to its standard input and output, its standard error, and the process.
    pub fn new(
        pipe: Pipe,
        stderr: impl AsyncRead + Send + Unpin + 'static,
        process: impl Process,
    ) -> Self {
        Self { pipe, stderr: Box::new(stderr), process: Box::new(process) }
    }
}

/// A child process and whatever it has started. Dropping it must kill them all.
pub trait Process: Send + 'static {
    /// Waits for the child to exit. It may be dropped midway, and called again afterwards.
    fn wait(&mut self) -> BoxFuture<'_, io::Result<ExitStatus>>;

    /// Whether any of them is left, once the child itself has exited.
    fn has_survivors(&self) -> bool;

    /// Asks them all to exit.
    fn terminate(&mut self);

    /// Makes them all exit.
    fn kill(&mut self);
}

impl fmt::Debug for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipe").finish_non_exhaustive()
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").finish_non_exhaustive()
    }
}

pub(crate) type SharedRuntime = Arc<dyn Runtime>;

pub(crate) fn system_entropy() -> Entropy {
    Entropy::new(fill_randomly)
}

#[cfg(feature = "http")]
pub(crate) fn random_id() -> String {
    let mut bytes = [0; 16];
    fill_randomly(&mut bytes);
    format!("{:032x}", u128::from_le_bytes(bytes))
}

fn fill_randomly(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the system has no source of randomness");
}
