use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use mcp_service::{BoxFuture, adapter::Runtime, proto::Now};
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    time::Instant,
};

pub(crate) struct Tokio {
    handle: Handle,
    start: Instant,
}

impl Tokio {
    pub(crate) fn current() -> Arc<Self> {
        Arc::new(Self { handle: Handle::current(), start: Instant::now() })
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

    fn now(&self) -> Now {
        Now {
            mono: self.start.elapsed(),
            unix: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    fn is_single_threaded(&self) -> bool {
        self.handle.runtime_flavor() == RuntimeFlavor::CurrentThread
    }
}
