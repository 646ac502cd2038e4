//! Bounds the operations that sessions have under way, so that after an outage thousands of retries
//! neither time each other out nor hold up the renewal of the lease, which does not pass here.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use event_listener::Event;

const WIDTH: usize = 256;

#[derive(Default)]
pub(super) struct Gate {
    inside: AtomicUsize,
    left: Event,
}

impl Gate {
    pub(super) async fn enter(&self) -> Pass<'_> {
        let mut listener = None;
        while self.inside.fetch_update(SeqCst, SeqCst, |n| (n < WIDTH).then_some(n + 1)).is_err() {
            // It tries once more after it has begun to listen, so that no departure is missed.
            match listener.take() {
                None => listener = Some(self.left.listen()),
                Some(listener) => listener.await,
            }
        }
        Pass(self)
    }

    /// Whether work that can wait should.
    pub(super) fn is_busy(&self) -> bool {
        self.inside.load(SeqCst) > WIDTH / 4
    }
}

pub(super) struct Pass<'a>(&'a Gate);

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.0.inside.fetch_sub(1, SeqCst);
        self.0.left.notify_additional(1);
    }
}
