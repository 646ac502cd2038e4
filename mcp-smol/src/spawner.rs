use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use mcp_service::{BoxFuture, adapter::Runtime};
use smol::{Executor, Timer};

/// Where handlers, callbacks and connections are spawned. It has the crate's functions as methods.
///
/// ```
/// use std::sync::Arc;
///
/// use mcp_smol::{Client, Server, Spawner};
///
/// let executor = Arc::new(smol::Executor::new());
/// let spawner = Spawner::executor(&executor).single_threaded();
/// smol::block_on(executor.run(async {
///     let server = Server::builder("empty", "1.0").build()?;
///     let client = spawner.connect_in_process(Client::builder("test", "1.0"), server).await?;
///     client.close().await;
///     Ok::<_, mcp_smol::Error>(())
/// }))?;
/// # Ok::<_, mcp_smol::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Spawner {
    target: Target,
    is_single_threaded: bool,
}

#[derive(Clone, Debug)]
enum Target {
    Global,
    /// Its tasks hold spawners, so a strong reference would keep it from ever being dropped.
    Executor(Weak<Executor<'static>>),
    #[cfg(feature = "async-std")]
    AsyncStd,
}

impl Spawner {
    /// smol's global executor, which has one thread unless `SMOL_THREADS` says otherwise.
    pub fn global() -> Self {
        Self { target: Target::Global, is_single_threaded: false }
    }

    /// An executor that the application runs. Dropping it stops everything that was spawned.
    pub fn executor(executor: &Arc<Executor<'static>>) -> Self {
        Self { target: Target::Executor(Arc::downgrade(executor)), ..Self::global() }
    }

    /// async-std's executor. Needs the `async-std` feature.
    #[cfg(feature = "async-std")]
    pub fn async_std() -> Self {
        Self { target: Target::AsyncStd, ..Self::global() }
    }

    /// Says that one thread runs everything, so that a handler need be spawned only once it has to
    /// wait. That is cheaper, but a handler that blocks then stalls its whole connection.
    #[must_use]
    pub fn single_threaded(self) -> Self {
        Self { is_single_threaded: true, ..self }
    }

    pub(crate) fn runtime(&self) -> Arc<dyn Runtime> {
        Arc::new(Smol { spawner: self.clone(), start: Instant::now() })
    }
}

struct Smol {
    spawner: Spawner,
    start: Instant,
}

/// async-std shares smol's reactor and its pool of blocking threads, so only spawning differs.
impl Runtime for Smol {
    fn spawn(&self, future: BoxFuture<'static, ()>) {
        match &self.spawner.target {
            Target::Global => smol::spawn(future).detach(),
            Target::Executor(executor) => {
                if let Some(executor) = executor.upgrade() {
                    executor.spawn(future).detach();
                }
            }
            #[cfg(feature = "async-std")]
            Target::AsyncStd => drop(async_std::task::spawn(future)),
        }
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        smol::unblock(work).detach();
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let timer = Timer::after(duration);
        Box::pin(async {
            timer.await;
        })
    }

    fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    fn is_single_threaded(&self) -> bool {
        self.spawner.is_single_threaded
    }
}
