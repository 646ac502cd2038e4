//! What a session is charged for.

use std::sync::Arc;

use mcp_proto::{
    Now,
    budget::{Busy, Caller, Kind, Need},
};

#[cfg(feature = "http")]
use crate::server::budget::Holder;
use crate::server::budget::{Budget, Charge, Fill};

/// What any session holds.
const SESSION_BYTES: usize = 3 << 10;

/// A session has one caller: the client of a pipe, of a legacy session, or of one modern request.
#[derive(Default)]
pub(super) struct Account {
    pub(super) caller: Caller,
    /// There is none until the session first holds something.
    charge: Option<Charge>,
    bytes: usize,
    is_tight: bool,
    is_offered: bool,
}

impl Account {
    pub(super) fn new(caller: Caller) -> Self {
        Self { caller, ..Self::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Charges for the `bytes` that the session now holds.
    #[inline]
    pub(super) fn set(&mut self, budget: &Arc<Budget>, bytes: usize) {
        if std::mem::replace(&mut self.bytes, bytes) != bytes {
            let charged = if bytes > 0 { SESSION_BYTES + bytes } else { 0 };
            self.is_tight = self.charge(budget).set(charged) == Fill::Tight;
            self.is_offered = false;
        }
    }

    /// Whether the caller may hold what it has been charged for.
    #[inline]
    pub(super) fn check(&self, now: Now, need: impl FnOnce() -> Need) -> Result<(), Busy> {
        match &self.charge {
            Some(charge) if self.is_tight => charge.make_room(now.unix, 0, need()),
            _ => Ok(()),
        }
    }

    /// Makes room for a large reply, and charges for it.
    pub(super) fn grant(
        &mut self,
        budget: &Arc<Budget>,
        now: Now,
        more: usize,
    ) -> Result<(), Busy> {
        self.charge(budget).make_room(now.unix, more, Need::Transfer)?;
        self.set(budget, self.bytes + more);
        Ok(())
    }

    #[cfg(feature = "http")]
    pub(super) fn is_offered(&self) -> bool {
        self.is_offered
    }

    /// Lets the budget evict the whole session, until its charge next changes.
    #[cfg(feature = "http")]
    pub(super) fn offer(&mut self, now: Now, holder: &Arc<dyn Holder>) {
        if let Some(charge) = self.charge.as_mut().filter(|_| self.bytes > 0) {
            charge.offer(now.unix, Arc::downgrade(holder));
            self.is_offered = true;
        }
    }

    /// The budget has evicted its charge, but the session stays, and must be charged anew.
    #[cfg(feature = "http")]
    pub(super) fn reset(&mut self) {
        (self.bytes, self.is_offered) = (0, false);
    }

    fn charge(&mut self, budget: &Arc<Budget>) -> &mut Charge {
        self.charge.get_or_insert_with(|| budget.charge(&self.caller, Kind::Session))
    }
}
