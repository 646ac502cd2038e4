//! How often each caller may call.

use std::{
    num::NonZeroU32,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use hashlink::LinkedHashMap;
use mcp_proto::{RpcError, budget::Caller};

use crate::{runtime::SharedRuntime, sync::lock};

/// Beyond this many, the caller who has been quiet for longest starts afresh.
const MAX_CALLERS: usize = 65_536;

/// A later round of a replayed call is no new call, but a client can send one again and again. So
/// rounds have an allowance of their own, this many times as large.
const ROUNDS_PER_CALL: NonZeroU32 = NonZeroU32::new(32).unwrap();

/// How often each caller may call a tool. Needs the `rate-limit` feature.
///
/// A caller may make all its calls at once, and gets them back one by one over the period. A call
/// that is refused gets an error whose [`retry_after`](RpcError::retry_after) says how long to wait.
///
/// ```
/// use mcp_service::{RateLimit, Tool};
///
/// let tool = Tool::new("export", |_, ()| async { Ok("Done") }).rate_limit(RateLimit::per_minute(5));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    calls: NonZeroU32,
    period: Duration,
}

impl RateLimit {
    /// This many calls in each `period`, and at least one. A period is at most a year.
    pub fn new(calls: u32, period: Duration) -> Self {
        const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
        Self { calls: NonZeroU32::new(calls).unwrap_or(NonZeroU32::MIN), period: period.min(YEAR) }
    }

    /// This many calls each second.
    pub fn per_second(calls: u32) -> Self {
        Self::new(calls, Duration::from_secs(1))
    }

    /// This many calls each minute.
    pub fn per_minute(calls: u32) -> Self {
        Self::new(calls, Duration::from_secs(60))
    }

    /// This many calls each hour.
    pub fn per_hour(calls: u32) -> Self {
        Self::new(calls, Duration::from_secs(60 * 60))
    }

    /// It is `None` if a call comes back in less than a nanosecond.
    fn quota(self, is_round: bool) -> Option<Quota> {
        let calls = if is_round { self.calls.saturating_mul(ROUNDS_PER_CALL) } else { self.calls };
        Some(Quota::with_period(self.period / calls.get())?.allow_burst(calls))
    }
}

/// A limit, and what each caller has used of it.
pub(super) struct Limiter {
    limit: RateLimit,
    /// Each connection's runtime may count from another moment, so the first is kept.
    clock: OnceLock<RuntimeClock>,
    /// By caller, and whether it is for rounds. The least recently used is first.
    allowances: Mutex<LinkedHashMap<(Caller, bool), Allowance>>,
}

struct Allowance {
    limiter: RateLimiter<NotKeyed, InMemoryState, RuntimeClock, NoOpMiddleware<Duration>>,
    last_used: Duration,
}

impl Limiter {
    pub(super) fn new(limit: RateLimit) -> Arc<Self> {
        Arc::new(Self { limit, clock: OnceLock::new(), allowances: Mutex::default() })
    }

    /// Counts a call, or a later round of one that is replayed, unless it must be refused.
    pub(super) fn check(
        &self,
        runtime: &SharedRuntime,
        caller: &Caller,
        is_round: bool,
    ) -> Result<(), RpcError> {
        let RateLimit { calls, period } = self.limit;
        let Some(quota) = self.limit.quota(is_round) else { return Ok(()) };
        let clock = self.clock.get_or_init(|| RuntimeClock(runtime.clone()));
        let mut allowances = lock(&self.allowances);
        let (now, key) = (clock.now(), (caller.clone(), is_round));
        let limiter = match allowances.remove(&key) {
            Some(known) => known.limiter,
            None => RateLimiter::direct_with_clock(quota, clock.clone()),
        };
        let verdict = limiter.check();

        // One that has not been used for a whole period is as good as new.
        while allowances.front().is_some_and(|(_, oldest)| oldest.last_used + period <= now)
            || allowances.len() >= MAX_CALLERS
        {
            allowances.pop_front();
        }
        allowances.insert(key, Allowance { limiter, last_used: now });

        verdict.map_err(|refusal| {
            let wait = refusal.wait_time_from(now);
            let seconds = wait.as_nanos().div_ceil(1_000_000_000);
            let why =
                format!("rate limit reached ({calls} per {period:?}); try again in {seconds}s");
            RpcError::busy(why, wait)
        })
    }
}

#[derive(Clone)]
struct RuntimeClock(SharedRuntime);

impl Clock for RuntimeClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}
