//! Which failures may pass, and how long to wait after one.

use std::time::Duration;

use mcp_proto::CallError;

use crate::events::errors;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The failures in a row.
#[derive(Debug)]
pub(super) struct Backoff {
    pub(super) failures: u32,
    random: u64,
}

impl Backoff {
    pub(super) fn new(random: u64) -> Self {
        Self { failures: 0, random }
    }

    /// Counts a failure. Half of the pause is left to chance, so that a server that has restarted
    /// does not get all its clients back at once.
    pub(super) fn fail(&mut self) -> Duration {
        let longest = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << self.failures.min(5)));
        self.failures = self.failures.saturating_add(1);
        // Knuth's linear congruential generator, whose high bits are the good ones.
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        longest / 2048 * (1024 + (self.random >> 54) as u32)
    }
}

pub(super) fn may_pass(error: &CallError) -> bool {
    match error {
        CallError::Rpc(error) => errors::is_transient(error),
        CallError::Http { status, .. } => matches!(status, 408 | 429 | 500..),
        CallError::Transport(_) | CallError::Unreachable(_) | CallError::Timeout(_) => true,
        // The same request would bring the same message or list again.
        CallError::Limit("max_message_size" | "max_list_items") => false,
        // A stream that overflowed, and one that the server cancelled.
        CallError::Limit(_) | CallError::Cancelled => true,
        _ => false,
    }
}
