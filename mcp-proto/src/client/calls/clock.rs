//! A call's timeout, which stands still while a person is being asked, or is signing in.

use std::time::Duration;

use crate::client::config::Timeout;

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

/// The pauses that calls share.
#[derive(Debug, Default)]
pub(super) struct Pauses {
    /// Runs while a question that names no call is open, or a person is signing in.
    pub(super) asking: Stopwatch,
    pub(super) signing_in: Stopwatch,
}

/// Deadlines are kept on the call's own time, which is the session's less every pause. So pausing
/// all calls at once costs nothing: each finds out when its timer next fires.
#[derive(Debug)]
pub(super) struct Clock {
    /// Runs on the time that the shared pauses leave, so that an overlap with one counts once.
    paused: Stopwatch,
    timeout: Timeout,
    /// With this, progress restarts the timeout too.
    overall: Option<Duration>,
    start: Duration,
    allowed: Duration,
    /// Whether a question that names no call could be this call's.
    may_ask: bool,
}

impl Clock {
    /// The least time between two checks of a paused call.
    const RECHECK: Duration = Duration::from_millis(100);

    pub(super) fn new(
        now: Duration,
        shared: &Pauses,
        may_ask: bool,
        timeout: Timeout,
        overall: Option<Duration>,
    ) -> Self {
        let (paused, start) = (Stopwatch::default(), Duration::ZERO);
        let allowed = timeout.duration().min(overall.unwrap_or(Duration::MAX));
        let clock = Self { paused, timeout, overall, start, allowed, may_ask };
        Self { start: clock.less_shared(now, shared), ..clock }
    }

    pub(super) fn restart(&mut self, now: Duration, shared: &Pauses) {
        self.start = self.time(now, shared);
        self.allowed = self.timeout.duration().min(self.overall.unwrap_or(Duration::MAX));
    }

    /// Restarts the timeout after `pause`, if there is an overall limit, and within that.
    pub(super) fn extend(&mut self, now: Duration, shared: &Pauses, pause: Duration) {
        if let Some(overall) = self.overall {
            let more = self.timeout.duration().saturating_add(pause);
            let wanted = self.elapsed(now, shared).saturating_add(more);
            self.allowed = self.allowed.max(wanted).min(overall);
        }
    }

    /// Restarts the default timeout, from when the server is next asked: after `pause`.
    pub(super) fn renew(&mut self, now: Duration, shared: &Pauses, pause: Duration) {
        match (self.timeout, self.overall) {
            (Timeout::Chosen(_), _) => {}
            (Timeout::Default, Some(_)) => self.extend(now, shared, pause),
            (Timeout::Default, None) => self.start = self.time(now, shared).saturating_add(pause),
        }
    }

    pub(super) fn pause(&mut self, now: Duration, shared: &Pauses) {
        self.paused.hold(self.less_shared(now, shared));
    }

    pub(super) fn resume(&mut self, now: Duration, shared: &Pauses) {
        self.paused.release(self.less_shared(now, shared));
    }

    /// How long the call may take, as it has been extended so far.
    pub(super) fn allowed(&self) -> Duration {
        self.allowed
    }

    /// When to look at the clock again, unless the time is up.
    pub(super) fn next_check(&self, now: Duration, shared: &Pauses) -> Option<Duration> {
        let mut left = self.allowed.saturating_sub(self.elapsed(now, shared));
        if self.paused.is_held() || self.share_of(shared).is_held() {
            left = left.max(Self::RECHECK);
        }
        (!left.is_zero()).then(|| now.saturating_add(left))
    }

    fn elapsed(&self, now: Duration, shared: &Pauses) -> Duration {
        self.time(now, shared).saturating_sub(self.start)
    }

    fn time(&self, now: Duration, shared: &Pauses) -> Duration {
        let now = self.less_shared(now, shared);
        now.saturating_sub(self.paused.read(now))
    }

    fn less_shared(&self, now: Duration, shared: &Pauses) -> Duration {
        now.saturating_sub(self.share_of(shared).read(now))
    }

    fn share_of<'a>(&self, shared: &'a Pauses) -> &'a Stopwatch {
        if self.may_ask { &shared.asking } else { &shared.signing_in }
    }
}
