//! What a runtime crate provides, and the entry points that it wraps. Applications need none of it.

use std::{
    fmt, io,
    net::{IpAddr, ToSocketAddrs},
    process::ExitStatus,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_io::{AsyncRead, AsyncWrite};
pub use mcp_proto::Now;

// hyper's traits are in its signature, and are not ours to keep stable.
#[cfg(feature = "hyper")]
#[doc(hidden)]
pub use self::listener::serve_http;
use crate::BoxFuture;
pub use crate::{
    client::connection::{connect, connect_child},
    host::{Endpoint, start_host},
    server::connection::serve,
};

#[cfg(feature = "http")]
pub use crate::{
    client::http::connect_http,
    web::{HttpSettings, HttpStack},
};

#[cfg(feature = "hyper")]
mod listener;
#[cfg(feature = "hyper")]
mod stall;
#[cfg(feature = "hyper")]
mod timer;

/// The services of an async runtime.
pub trait Runtime: Send + Sync + 'static {
    /// Runs a future in the background.
    fn spawn(&self, future: BoxFuture<'static, ()>);

    /// Runs a function on a thread that may block.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);

    /// Completes after `duration`.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    /// The time since any fixed moment, on the clock that [`Self::sleep`] uses.
    fn elapsed(&self) -> Duration;

    /// The current time.
    fn now(&self) -> Now {
        Now { mono: self.elapsed(), unix: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() }
    }

    /// Whether all futures share one thread. If so, a handler is spawned only once it has to wait:
    /// that is cheaper, and one that blocks would stall the others in any case.
    fn is_single_threaded(&self) -> bool {
        false
    }

    /// A handler is about to run, or is running, on this thread, and may block it. A runtime that
    /// could leave other work waiting for this very thread passes that on to another.
    fn hand_off(&self) {}

    /// The addresses of a host, by the system's resolver.
    fn resolve(&self, host: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        let (host, (sender, receiver)) = (host.to_owned(), futures_channel::oneshot::channel());
        self.spawn_blocking(Box::new(move || _ = sender.send((host, 0).to_socket_addrs())));
        Box::pin(async {
            Ok(receiver.await.map_err(io::Error::other)??.map(|found| found.ip()).collect())
        })
    }
}

/// A byte stream in each direction.
pub struct Pipe {
    pub(crate) reader: Reader,
    pub(crate) writer: Box<dyn AsyncWrite + Send + Unpin>,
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

/// A server that runs as a child process.
pub struct Child {
    pub(crate) pipe: Pipe,
    pub(crate) stderr: Reader,
    pub(crate) process: Box<dyn Process>,
}

impl Child {
    /// Takes a process that has just been spawned, with the pipes to its standard streams.
    pub fn new(
        pipe: Pipe,
        stderr: impl AsyncRead + Send + Unpin + 'static,
        process: impl Process,
    ) -> Self {
        Self { pipe, stderr: Box::new(stderr), process: Box::new(process) }
    }
}

/// A child process and all that it has started. Dropping it must kill them.
pub trait Process: Send + 'static {
    /// Waits for the child itself to exit, and gives its status if that can be had. The future may
    /// be dropped, and this called again afterwards.
    fn wait(&mut self) -> BoxFuture<'_, Option<ExitStatus>>;

    /// Asks them all to exit.
    fn terminate(&mut self);

    /// Whether any is left, after they were asked to exit and the child itself has done so.
    fn has_survivors(&self) -> bool;

    /// Kills them all.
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
