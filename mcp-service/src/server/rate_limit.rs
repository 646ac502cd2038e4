//! How often each caller may call.

use std::{
    num::NonZeroU32,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use governor::{
    Quota, RateLimiter, clock::Clock, middleware::NoOpMiddleware, nanos::Nanos, state::StateStore,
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
    /// For calls, and for rounds. Each is made with the clock of its first use, since the runtimes of
    /// two connections may count from different moments.
    governors: [OnceLock<Option<Governor>>; 2],
}

type Governor = RateLimiter<Use, Callers, RuntimeClock, NoOpMiddleware<Duration>>;

impl Limiter {
    pub(super) fn new(limit: RateLimit) -> Arc<Self> {
        Arc::new(Self { limit, governors: Default::default() })
    }

    /// Counts a call, or a later round of one that is replayed, against all of `limiters`. If any
    /// refuses it, it counts against none, and is told to wait for the slowest.
    pub(super) fn check_all(
        limiters: &[Arc<Self>],
        runtime: &SharedRuntime,
        caller: Caller,
        is_round: bool,
    ) -> Result<(), RpcError> {
        let mut attempt = Use { caller, is_trial: true };
        for is_trial in [true, false] {
            attempt.is_trial = is_trial;
            let waits = limiters
                .iter()
                .filter_map(|it| Some((it.wait(runtime, &attempt, is_round)?, it.limit)));
            if let Some((wait, RateLimit { calls, period })) = waits.max_by_key(|(wait, _)| *wait) {
                let seconds = wait.as_nanos().div_ceil(1_000_000_000);
                let why =
                    format!("rate limit reached ({calls} per {period:?}); try again in {seconds}s");
                return Err(RpcError::busy(why, wait));
            }
        }
        Ok(())
    }

    fn wait(&self, runtime: &SharedRuntime, attempt: &Use, is_round: bool) -> Option<Duration> {
        let governor = self.governors[usize::from(is_round)].get_or_init(|| {
            let callers = Callers { period: self.limit.period, due: Mutex::default() };
            Some(RateLimiter::new(
                self.limit.quota(is_round)?,
                callers,
                RuntimeClock(runtime.clone()),
            ))
        });
        let governor = governor.as_ref()?;
        Some(governor.check_key(attempt).err()?.wait_time_from(governor.clock().now()))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Use {
    caller: Caller,
    /// It only asks whether the call would be let in.
    is_trial: bool,
}

/// Governor's own stores have no bound, and cannot be asked without being changed.
struct Callers {
    period: Duration,
    /// When each will have all its calls back. The one who called longest ago is first.
    due: Mutex<LinkedHashMap<Caller, Nanos>>,
}

impl StateStore for Callers {
    type Key = Use;

    fn measure_and_replace<T, F, E>(&self, attempt: &Use, measure: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let mut all = lock(&self.due);
        let (verdict, due) = measure(all.get(&attempt.caller).copied())?;
        if !attempt.is_trial {
            all.insert(attempt.caller.clone(), due);
            // `due` is at most a period from now, so whoever is due a period before it has all back.
            let past = due.saturating_sub(self.period.into());
            while all.len() > MAX_CALLERS || all.front().is_some_and(|(_, due)| *due < past) {
                all.pop_front();
            }
        }
        Ok(verdict)
    }
}

struct RuntimeClock(SharedRuntime);

impl Clock for RuntimeClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}
