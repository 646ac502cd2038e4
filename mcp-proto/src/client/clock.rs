//! A call's timeout, which stands still while a person is being asked.

use std::time::Duration;

/// Adds up the time during which anything holds it.
#[derive(Debug, Default)]
pub(super) struct Stopwatch {
    total: Duration,
    since: Duration,
    holds: usize,
}

impl Stopwatch {
    pub(super) fn hold(&mut self, now: Duration) {
        (self.total, self.since) = (self.read(now), now);
        self.holds += 1;
    }

    pub(super) fn release(&mut self, now: Duration) {
        (self.total, self.since) = (self.read(now), now);
        self.holds = self.holds.saturating_sub(1);
    }

    pub(super) fn is_held(&self) -> bool {
        self.holds > 0
    }

    fn read(&self, now: Duration) -> Duration {
        match self.holds {
            0 => self.total,
            _ => self.total + now.saturating_sub(self.since),
        }
    }
}

/// Deadlines are kept on the call's own time, which is the session's less every pause. So pausing
/// all calls at once costs nothing: each finds out when its timer next fires.
#[derive(Debug)]
pub(super) struct Clock {
    /// Runs on the time that the shared pauses leave, so that an overlap with one counts once.
    paused: Stopwatch,
    timeout: Duration,
    overall: Duration,
    start: Duration,
    deadline: Duration,
    /// Whether a question that names no call could be this call's.
    may_ask: bool,
}

impl Clock {
    /// How often a paused call looks again, at the most.
    const RECHECK: Duration = Duration::from_millis(100);

    pub(super) fn new(
        now: Duration,
        shared: &Stopwatch,
        may_ask: bool,
        timeout: Duration,
        overall: Option<Duration>,
    ) -> Self {
        let (start, deadline) = (Duration::ZERO, Duration::ZERO);
        let overall = overall.unwrap_or(timeout);
        let mut clock =
            Self { paused: Stopwatch::default(), timeout, overall, start, deadline, may_ask };
        clock.start = clock.time(now, shared);
        clock.extend(now, shared);
        clock
    }

    /// Restarts the timeout, within the overall limit.
    pub(super) fn extend(&mut self, now: Duration, shared: &Stopwatch) {
        let limit = self.start.saturating_add(self.overall);
        self.deadline = self.time(now, shared).saturating_add(self.timeout).min(limit);
    }

    pub(super) fn pause(&mut self, now: Duration, shared: &Stopwatch) {
        self.paused.hold(self.less_shared(now, shared));
    }

    pub(super) fn resume(&mut self, now: Duration, shared: &Stopwatch) {
        self.paused.release(self.less_shared(now, shared));
    }

    /// When to look again, or else how long the call was allowed.
    pub(super) fn check(&self, now: Duration, shared: &Stopwatch) -> Result<Duration, Duration> {
        let left = self.deadline.saturating_sub(self.time(now, shared));
        match self.paused.is_held() || (self.may_ask && shared.is_held()) {
            true => Ok(now.saturating_add(left.max(Self::RECHECK))),
            false if left.is_zero() => Err(self.deadline.saturating_sub(self.start)),
            false => Ok(now.saturating_add(left)),
        }
    }

    fn time(&self, now: Duration, shared: &Stopwatch) -> Duration {
        let now = self.less_shared(now, shared);
        now.saturating_sub(self.paused.read(now))
    }

    fn less_shared(&self, now: Duration, shared: &Stopwatch) -> Duration {
        if self.may_ask { now.saturating_sub(shared.read(now)) } else { now }
    }
}
