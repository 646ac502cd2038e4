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
pub use self::stdio::stdio;
use crate::{BoxFuture, process::Group};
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
mod stdio;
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
}

/// A server that runs as a child process.
pub struct Child {
    pub(crate) pipe: Pipe,
    pub(crate) stderr: Reader,
    pub(crate) group: Group,
}

impl Child {
    /// Takes a process that has just been spawned, with its id and its three pipes.
    pub fn new(
        id: Option<u32>,
        stdin: Option<impl AsyncWrite + Send + Unpin + 'static>,
        stdout: Option<impl AsyncRead + Send + Unpin + 'static>,
        stderr: Option<impl AsyncRead + Send + Unpin + 'static>,
        process: impl Process,
    ) -> io::Result<Self> {
        let group = Group::new(id, Box::new(process));
        let pipes = stdin.zip(stdout).zip(stderr);
        let ((stdin, stdout), stderr) =
            pipes.ok_or_else(|| io::Error::other("its standard streams are not piped"))?;
        Ok(Self { pipe: Pipe::new(stdout, stdin), stderr: Box::new(stderr), group })
    }
}

/// A child process.
pub trait Process: Send + 'static {
    /// Waits for it to exit. The future may be dropped, and this called again afterwards.
    fn wait(&mut self) -> BoxFuture<'_, io::Result<ExitStatus>>;

    /// Kills it.
    fn kill(&mut self);

    /// Signals the process group that it leads, and returns whether any process was in that.
    /// Where there are no process groups there is nothing to implement.
    fn signal_group(&self, group: i32, signal: Signal) -> bool {
        let _ = (group, signal);
        false
    }
}

/// What is sent to a child's process group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// Nothing, to learn whether it is empty.
    Probe,
    /// `SIGTERM`.
    Terminate,
    /// `SIGKILL`.
    Kill,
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
