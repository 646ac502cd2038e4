//! Which failures may pass, and for how long and after what pause a request is then sent again.

use std::time::Duration;

use crate::{CallError, ErrorCode, Now, RpcError};

/// How long a server may be busy, restart or be without its store before work is given up.
pub(super) const OUTAGE: Duration = Duration::from_secs(75);
const FEW_REPEATS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The failures in a row. Each method counts one, and returns the pause before the next attempt,
/// if one is left.
#[derive(Debug, Default)]
pub(super) struct Backoff {
    failures: u32,
    /// When the first of them came.
    since: Duration,
}

impl Backoff {
    /// For a request that the application can simply make again.
    pub(super) fn retry_briefly(&mut self, now: Now) -> Option<Duration> {
        Some(self.fail(now)).filter(|_| self.failures <= FEW_REPEATS)
    }

    /// For a request without which a task or a person's answer would be lost.
    pub(super) fn retry_in_outage(&mut self, now: Now, error: &CallError) -> Option<Duration> {
        let asked = if let CallError::Rpc(error) = error { error.retry_after() } else { None };
        let pause = self.fail(now).max(asked.unwrap_or_default());
        (now.after(pause) <= self.since.saturating_add(OUTAGE)).then_some(pause)
    }

    fn fail(&mut self, now: Now) -> Duration {
        if self.failures == 0 {
            self.since = now.mono;
        }
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * 4_u32.pow(self.failures.min(4)));
        self.failures = self.failures.saturating_add(1);
        pause
    }
}

/// Whether the server has declined the request for now, and invites it again.
pub(super) fn is_busy(error: &CallError) -> bool {
    match error {
        CallError::Rpc(error) => error.retry_after().is_some(),
        CallError::Http { status, .. } => matches!(status, 429 | 503),
        _ => false,
    }
}

/// Whether the request or its reply was lost on the way.
pub(super) fn is_broken(error: &CallError) -> bool {
    matches!(
        error,
        CallError::Transport(_)
            | CallError::Unreachable(_)
            | CallError::Http { status: 408 | 500.., .. }
    )
}

/// Other servers say no more than this when their store fails, or when they stop.
pub(super) fn is_internal(error: &CallError) -> bool {
    matches!(error, CallError::Rpc(RpcError { code: ErrorCode::INTERNAL_ERROR, .. }))
}
