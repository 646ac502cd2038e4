//! hyper's timer, on any runtime.

use std::{
    pin::Pin,
    sync::Mutex,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use hyper::rt::{Sleep, Timer};

use crate::{
    runtime::{BoxFuture, SharedRuntime},
    sync::lock,
};

pub(super) struct RuntimeTimer {
    runtime: SharedRuntime,
    /// hyper wants `Instant`s, and the runtime's clock gives durations. They are added to this.
    origin: Instant,
}

impl RuntimeTimer {
    pub(super) fn new(runtime: SharedRuntime) -> Self {
        Self { runtime, origin: Instant::now() }
    }
}

impl Timer for RuntimeTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        Box::pin(SyncSleep(Mutex::new(self.runtime.sleep(duration))))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        self.sleep(deadline.saturating_duration_since(self.now()))
    }

    fn now(&self) -> Instant {
        self.origin + self.runtime.elapsed()
    }
}

/// hyper wants a sleep to be `Sync`, though it never shares one.
struct SyncSleep(Mutex<BoxFuture<'static, ()>>);

impl Sleep for SyncSleep {}

impl Future for SyncSleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        lock(&self.0).as_mut().poll(cx)
    }
}
