use std::{sync::Arc, time::Duration};

use mcp_service::{BoxFuture, adapter::Runtime};
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    time::Instant,
};

/// If this many empty tasks have not run yet, no worker is free, and more would not help.
const MAX_NUDGES: usize = 1024;

pub(crate) struct Tokio {
    handle: Handle,
    start: Instant,
    /// Held by each empty task that `hand_off` has spawned, until it runs.
    nudges: Arc<()>,
}

impl Tokio {
    pub(crate) fn current() -> Arc<Self> {
        Arc::new(Self { handle: Handle::current(), start: Instant::now(), nudges: Arc::default() })
    }
}

impl Runtime for Tokio {
    fn spawn(&self, future: BoxFuture<'static, ()>) {
        self.handle.spawn(future);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.handle.spawn_blocking(work);
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let _runtime = self.handle.enter();
        Box::pin(tokio::time::sleep(duration))
    }

    fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    fn is_single_threaded(&self) -> bool {
        self.handle.runtime_flavor() == RuntimeFlavor::CurrentThread
    }

    /// A tokio worker keeps the task that it woke last where no other can steal it, and while it runs
    /// a task all the others may sleep, with none watching for I/O. Spawning two empty tasks ends
    /// both: the first pushes the kept task into the shared queue, and the second wakes a worker.
    fn hand_off(&self) {
        if !self.is_single_threaded() && Arc::strong_count(&self.nudges) < MAX_NUDGES {
            for nudge in [self.nudges.clone(), self.nudges.clone()] {
                self.handle.spawn(async { drop(nudge) });
            }
        }
    }
}
