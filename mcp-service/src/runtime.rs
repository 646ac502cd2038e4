//! What this crate needs of an async runtime.

use std::{
    io,
    net::{IpAddr, ToSocketAddrs},
    pin::Pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use mcp_proto::Now;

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

    /// Says that a handler may be about to block this thread. If the runtime has tasks or I/O that
    /// only this thread would attend to, it must pass them to another.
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

pub(crate) type SharedRuntime = Arc<dyn Runtime>;

/// A boxed future that can move between threads.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
