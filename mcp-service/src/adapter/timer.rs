//! hyper's timer, on any runtime.

use std::{
    pin::Pin,
    sync::{Mutex, PoisonError},
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use hyper::rt::{Sleep, Timer};

use crate::runtime::{BoxFuture, SharedRuntime};

#[derive(Clone)]
pub(super) struct RuntimeTimer {
    runtime: SharedRuntime,
    /// Only the time since this counts, on the runtime's own clock.
    origin: Instant,
}

impl RuntimeTimer {
    pub(super) fn new(runtime: SharedRuntime) -> Self {
        Self { runtime, origin: Instant::now() }
    }
}

impl Timer for RuntimeTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        self.sleep_until(self.now() + duration)
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        Box::pin(Alarm { timer: self.clone(), deadline, sleep: Mutex::new(None) })
    }

    fn now(&self) -> Instant {
        self.origin + self.runtime.elapsed()
    }

    /// hyper puts a connection's deadline off with every request. Ringing early is much cheaper
    /// than moving the runtime's timer each time.
    fn reset(&self, sleep: &mut Pin<Box<dyn Sleep>>, deadline: Instant) {
        match sleep.as_mut().downcast_mut_pin::<Alarm>() {
            Some(mut alarm) if alarm.deadline <= deadline => alarm.deadline = deadline,
            _ => *sleep = self.sleep_until(deadline),
        }
    }
}

struct Alarm {
    timer: RuntimeTimer,
    deadline: Instant,
    /// hyper wants a sleep to be `Sync`, though it never shares one.
    sleep: Mutex<Option<BoxFuture<'static, ()>>>,
}

impl Sleep for Alarm {}

impl Future for Alarm {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { timer, deadline, sleep } = self.get_mut();
        let sleep = sleep.get_mut().unwrap_or_else(PoisonError::into_inner);
        loop {
            if let Some(running) = sleep {
                ready!(running.as_mut().poll(cx));
            }
            let left = deadline.saturating_duration_since(timer.now());
            *sleep = (!left.is_zero()).then(|| timer.runtime.sleep(left));
            if sleep.is_none() {
                return Poll::Ready(());
            }
        }
    }
}
