//! Time and chance, which the session is given rather than taking.

use std::{fmt, ops::Add, sync::Arc, time::Duration};

/// The current time on two clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Time since any fixed moment, never going back. Timeouts use it.
    pub mono: Duration,
    /// Time since the Unix epoch. Tasks are stamped with it, and expire by it.
    pub unix: Duration,
}

impl Now {
    pub(crate) fn after(self, wait: Duration) -> Duration {
        self.mono.saturating_add(wait)
    }
}

impl Add<Duration> for Now {
    type Output = Self;

    fn add(self, elapsed: Duration) -> Self {
        Self { mono: self.after(elapsed), unix: self.unix.saturating_add(elapsed) }
    }
}

/// A source of random bytes, for task ids and request state.
///
/// Without authentication a task's id is its only protection, so outside tests the bytes must come
/// from the operating system or a cryptographic generator.
#[derive(Clone)]
pub struct Entropy(Arc<Fill>);

type Fill = dyn Fn(&mut [u8]) + Send + Sync;

impl Entropy {
    /// A source that calls `fill` to fill a buffer.
    pub fn new(fill: impl Fn(&mut [u8]) + Send + Sync + 'static) -> Self {
        Self(Arc::new(fill))
    }

    pub(crate) fn next(&self) -> u128 {
        let mut bytes = [0; 16];
        self.fill(&mut bytes);
        u128::from_le_bytes(bytes)
    }

    pub(crate) fn fill(&self, bytes: &mut [u8]) {
        (self.0)(bytes);
    }
}

impl fmt::Debug for Entropy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Entropy")
    }
}
