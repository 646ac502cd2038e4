//! How often a failed request is sent again, and after what pause.

use std::time::Duration;

/// For a request whose stream broke.
pub(super) const MAX_REPEATS: u32 = 3;
/// About a minute's worth, for a server that is there but cannot reach its store or a replica.
pub(super) const MAX_REPEATS_IN_OUTAGE: u32 = 13;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Counts the failures in a row.
#[derive(Debug, Default)]
pub(super) struct Backoff(u32);

impl Backoff {
    /// Counts a failure, and returns the pause before the next attempt, if one is left.
    pub(super) fn fail(&mut self, max_repeats: u32) -> Option<Duration> {
        if self.0 >= max_repeats {
            return None;
        }
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * 4_u32.pow(self.0.min(4)));
        self.0 += 1;
        Some(pause)
    }
}
