use std::time::Duration;

use crate::{random::fill_randomly, runtime::Runtime};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Pauses that double.
pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) fn new() -> Self {
        Self(FIRST_PAUSE)
    }

    /// Starts the pauses afresh if a connection lasted long. If any connection did that, a server
    /// that crashes just after connecting would be restarted ten times a second.
    pub(super) fn lasted(&mut self, time: Duration) {
        if time >= LONGEST_PAUSE {
            *self = Self::new();
        }
    }

    pub(super) fn is_short(&self) -> bool {
        self.0 < Duration::from_secs(1)
    }

    /// Each is up to a quarter shorter, so that hosts which lost one server do not return together.
    pub(super) async fn pause(&mut self, runtime: &dyn Runtime) {
        let mut chance = [0];
        fill_randomly(&mut chance);
        runtime.sleep(self.0 - self.0 * u32::from(chance[0]) / 1024).await;
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
    }
}
