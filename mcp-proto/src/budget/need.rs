//! Whether a caller may hold more.

use super::{Kind, SMALL};
use crate::RpcError;

/// What more bytes are wanted for.
///
/// Any need is met within the caller's share, which shrinks as the budget fills. Each need but
/// the first is also met beyond that share, if it leaves a certain part of the budget free. Those
/// parts get smaller down the list, so a caller that has used up one need still has the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// A new task, or a large call.
    Work,
    /// Keeping what work under way has produced. It leaves 5/16 free.
    Result,
    /// A large message on its way in or out. It leaves 4/16 free.
    Transfer,
    /// A small call, or a round of questions. It leaves 3/16 free.
    Small,
    /// A poll, an answer or a cancellation: what ends work. It leaves 1/16 free.
    Finish,
}

impl Need {
    /// The need of a new call whose request has this many bytes.
    pub fn of_call(bytes: usize) -> Self {
        if bytes > SMALL { Self::Work } else { Self::Small }
    }

    /// Whether what is held of this kind counts towards the caller's share. Its tasks and results
    /// do not keep it from making small calls, nor from ending those tasks and fetching the results.
    pub(super) fn counts(self, kind: Kind) -> bool {
        !(self.is_small() && matches!(kind, Kind::Task | Kind::Unfetched | Kind::Fetched))
    }

    pub(super) fn is_small(self) -> bool {
        matches!(self, Self::Small | Self::Finish)
    }

    /// Whether a caller may hold `held` of the `total` that would then be held.
    #[inline]
    pub(super) fn allows(self, held: usize, total: usize, limit: usize) -> bool {
        let Some(free) = limit.checked_sub(total) else { return false };
        let sixteenths = match self {
            Self::Work => 8,
            Self::Result => 5,
            Self::Transfer => 4,
            Self::Small => 3,
            Self::Finish => 1,
        };
        free >= limit / 16 * sixteenths || held <= share(free, limit)
    }
}

/// What one caller may hold while `free` bytes are left. With half of the budget free that is all of
/// it, and each time that the free part halves it falls to an eighth.
///
/// Running work cannot be taken back, so room must be kept for callers who have yet to come. On this
/// curve the first who takes all it can gets 58% of the budget, and the thirtieth still gets 0.08%.
pub(super) fn share(free: usize, limit: usize) -> usize {
    let part = 2.0 * free as f64 / limit as f64;
    (limit as f64 * part * part * part) as usize
}

/// There is no room for something, and none could be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Busy {
    /// The caller has had its share.
    #[error(
        "the caller's share of the server's `budget` of {limit} bytes has no room for this; fetch \
         results, end other work, or try again later"
    )]
    #[non_exhaustive]
    Budget {
        /// The size of the budget.
        limit: usize,
    },
    /// The named one of the [`MemoryLimits`](crate::store::MemoryLimits) was reached.
    #[error("the store's limit `{0}` was reached; try again later, or raise it")]
    Store(&'static str),
}

impl From<Busy> for RpcError {
    fn from(busy: Busy) -> Self {
        Self::transient(format!("busy: {busy}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;
    const LIMIT: usize = 256 * MIB;

    /// What a caller gets by asking for 4 KiB at a time.
    fn take(need: Need, others: usize) -> usize {
        let fits = |held: &usize| need.allows(*held, others + held, LIMIT);
        (0..).step_by(4096).take_while(fits).last().unwrap_or(0)
    }

    #[test]
    fn each_need_has_room_beyond_the_one_before() {
        use Need::*;
        let ceilings = [Work, Result, Transfer, Small, Finish].map(|need| take(need, 0) / MIB);
        assert_eq!(ceilings, [149, 176, 192, 208, 240]);
    }

    #[test]
    fn greedy_callers_leave_room_for_the_next() {
        let mut total = 0;
        let taken = Vec::from_iter((0..30).map(|_| {
            let taken = take(Need::Work, total);
            total += taken;
            taken >> 10
        }));
        assert_eq!(
            [taken[0], taken[1], taken[2], taken[9], taken[29]],
            [152_680, 39_636, 17_080, 1600, 240]
        );
    }
}
